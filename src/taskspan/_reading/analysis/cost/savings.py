"""What would have cost less. Each saving is about the prompt cache, and is given only where the numbers show it."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

from taskspan import semconv as sc
from taskspan._reading.analysis.cost import causes
from taskspan._reading.analysis.cost.calls import Call, Rates
from taskspan._reading.analysis.cost.causes import Split
from taskspan._reading.analysis.cost.context import estimated_tokens
from taskspan._reading.tree.task_tree import TaskTree

_CACHE_LIFETIME_NS = 300 * 10**9
_FEWEST_TASKS = 20
_MOST_TASKS = 0.9
_SMALLEST_SHARE = 0.01
"""A saving of less than this share of the cost is not worth a change."""


class Saving(NamedTuple):
    """One change that would have saved about `usd` on these tasks. `cost --json` prints these fields."""

    kind: Literal["changing_system_prompt", "unused_caching", "cache_break"]
    usd: float
    calls: int
    agent: str | None = None
    version: str | None = None
    release: str | None = None
    cause: str | None = None
    """For cache breaks, the symptom's cause."""


class _FirstCall(NamedTuple):
    """The first call of an agent in a task."""

    start: int
    version: str | None
    prompt_hash: str
    has_read_cache: bool
    prompt_tokens: float
    """Its input without the user's question."""

    fewest_cached: int
    saved_per_token: float
    """What a token would have cost less, had it been read from the cache."""


class CacheFacts:
    """What the calls of one task show about the cache."""

    __slots__ = ("breaks", "first_calls", "gains")

    def __init__(self) -> None:
        self.breaks: list[tuple[str, float]] = []
        """The cause and the cost of each cache break."""

        self.gains: dict[str | None, tuple[int, float]] = {}
        """For each agent, its calls that did not ask for the cache, and what asking would have saved, or lost."""

        self.first_calls: dict[str | None, _FirstCall] = {}

    def add(self, call: Call, split: Split) -> None:
        """Take note of a call, whose cost is `split`. Calls come in order of their start."""
        span = call.span
        wasted = split.by_cause.get(causes.CACHE_BREAK)
        if wasted:
            self.breaks.append((call.cache_break_cause or sc.TASKSPAN_SYMPTOM_CAUSE_UNKNOWN, wasted))
        rates = call.rates
        is_plain = span.kind == "model" and not (call.has_server_tools or span.is_batch_result)
        if not (is_plain and rates and call.spend.usd and "claude" in span.subject):
            return

        has_asked = call.cached_tokens or call.has_unused_cache_marker
        if not (has_asked or wasted) and call.tokens.input >= _fewest_cached(span.subject):
            calls, usd = self.gains.get(span.agent, (0, 0.0))
            self.gains[span.agent] = (calls + 1, usd + _gain_from_caching(call, rates))
        if span.prompt_hash and span.agent not in self.first_calls:
            paid = rates.cache_write if call.tokens.cache_write else rates.input
            self.first_calls[span.agent] = _FirstCall(
                start=span.start,
                version=span.prompt_version,
                prompt_hash=span.prompt_hash,
                has_read_cache=call.tokens.cache_read > 0,
                prompt_tokens=call.tokens.input - estimated_tokens(call.user),
                fewest_cached=_fewest_cached(span.subject),
                # The excess of a cache break is a saving of its own.
                saved_per_token=0.0 if wasted else paid - rates.cache_read,
            )


def _fewest_cached(model: str) -> int:
    """The shortest prompt that a model is sure to cache. Some versions cache shorter ones."""
    return 1024 if "sonnet" in model else 4096


def _gain_from_caching(call: Call, rates: Rates) -> float:
    """What a call would have saved by reading its predecessor's input and writing the rest. It can be a loss."""
    earlier = call.earlier
    read = 0
    if earlier and _would_read(call, earlier):
        read = earlier.tokens.input
    written = call.tokens.input - read
    return read * (rates.input - rates.cache_read) - written * (rates.cache_write - rates.input)


def _would_read(call: Call, earlier: Call) -> bool:
    """Whether the input of `earlier` would have been long enough to cache, and still there unchanged for `call`."""
    if call.changes or earlier.has_server_tools or call.span.prompt_hash != earlier.span.prompt_hash:
        return False
    if call.span.start - earlier.span.start >= _CACHE_LIFETIME_NS:
        return False
    return _fewest_cached(earlier.span.subject) <= earlier.tokens.input <= call.tokens.input


def find_savings(tasks: Sequence[tuple[TaskTree, CacheFacts]], total_usd: float) -> list[Saving]:
    """Return the savings that are worth making on these tasks, the largest first."""
    facts = [each for _, each in tasks]
    savings = [*_changing_prompts(tasks), *_unused_caching(facts), *_cache_breaks(facts)]
    worthwhile = [saving for saving in savings if saving.usd > total_usd * _SMALLEST_SHARE]
    return sorted(worthwhile, key=lambda saving: -saving.usd)


def _cache_breaks(facts: list[CacheFacts]) -> Iterator[Saving]:
    """Yield one saving for each cause of cache breaks, summed over all the agents."""
    costs: defaultdict[str, list[float]] = defaultdict(list)
    for each in facts:
        for cause, usd in each.breaks:
            costs[cause].append(usd)
    for cause, amounts in costs.items():
        yield Saving("cache_break", sum(amounts), len(amounts), cause=cause)


def _unused_caching(facts: list[CacheFacts]) -> Iterator[Saving]:
    """Yield what each agent would have saved by asking for the cache. `find_savings` drops those that would lose."""
    calls: Counter[str | None] = Counter()
    gains: defaultdict[str | None, float] = defaultdict(float)
    for each in facts:
        for agent, (count, usd) in each.gains.items():
            calls[agent] += count
            gains[agent] += usd
    for agent, usd in gains.items():
        yield Saving("unused_caching", usd, calls[agent], agent)


def _changing_prompts(tasks: Sequence[tuple[TaskTree, CacheFacts]]) -> Iterator[Saving]:
    """Find the agents whose system prompt is new in nearly every task, and so is never read from the cache."""
    groups: defaultdict[tuple[str | None, ...], list[_FirstCall]] = defaultdict(list)
    for task, facts in tasks:
        for agent, call in facts.first_calls.items():
            groups[agent, call.version, task.release].append(call)
    # The versions of an agent make one saving, since one change mends them all.
    by_agent: defaultdict[tuple[str | None, ...], list[Saving]] = defaultdict(list)
    for (agent, version, release), calls in groups.items():
        uses = Counter(call.prompt_hash for call in calls)
        # A prompt that changes only after its cache marker is still read, and does no harm.
        missed = [call for call in calls if uses[call.prompt_hash] == 1 and not call.has_read_cache]
        if len(calls) >= _FEWEST_TASKS and len(missed) > _MOST_TASKS * len(calls):
            usd = _gain_from_one_prompt(sorted(missed, key=lambda call: call.start))
            by_agent[agent, release].append(Saving("changing_system_prompt", usd, len(missed), agent, version, release))
    for savings in by_agent.values():
        versions = ", ".join(sorted(saving.version for saving in savings if saving.version))
        usd = sum(saving.usd for saving in savings)
        yield savings[0]._replace(usd=usd, calls=sum(saving.calls for saving in savings), version=versions or None)


def _gain_from_one_prompt(calls: list[_FirstCall]) -> float:
    """What these calls would have saved by sharing a prompt. Only one soon after another would have found it cached."""
    # The shortest request is the one with the least history, and so the nearest to the prompt and the tools alone.
    shared_tokens = min(call.prompt_tokens for call in calls)
    usd = 0.0
    for before, call in pairwise(calls):
        if call.start - before.start < _CACHE_LIFETIME_NS and shared_tokens >= call.fewest_cached:
            usd += shared_tokens * call.saved_per_token
    return usd
