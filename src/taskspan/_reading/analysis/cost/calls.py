"""The facts of a task's model calls that explain their cost, and which call each continues.

taskspan's spans name the continued call and give the sizes of what was added. For older spans and those of other
libraries both are guessed, from the order of the calls and from the tools that ran between them.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from taskspan import semconv as sc
from taskspan._messages.sizes import Size
from taskspan._messages.usage import Tokens
from taskspan._reading.tree.span import Span, is_true, strings
from taskspan._reading.tree.spend import Spend, amount, listed_rates, price
from taskspan._reading.tree.task_tree import TaskTree

_COMPACTION_TOKENS = "anthropic.usage.compaction.input_tokens"


class Rates(NamedTuple):
    """US dollars a token."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float


class Result(NamedTuple):
    """A tool result that a request adds. `size` is `None` if it was not recorded."""

    tool: str
    size: Size | None


@dataclass(slots=True, eq=False)
class Call:
    """A span that has usage: a model call, or else an embedding or an agent of another library."""

    span: Span
    spend: Spend
    tokens: Tokens
    """Those of the passes that answered, without compaction, advisors and discarded attempts."""

    rates: Rates | None
    has_other_passes: bool
    has_server_tools: bool
    results: list[Result]
    changes: list[str]
    earlier: "Call | None" = None
    """The call that this one continues."""

    is_guess: bool = False
    """Whether `earlier` was guessed, and not named by the span."""

    failed_tools: frozenset[str] = frozenset()
    """The tools that failed between the call before it and this one."""

    @property
    def is_measured(self) -> bool:
        """Whether the span has the sizes of what the request added."""
        return sc.TASKSPAN_INPUT_USER_BYTES in self.span.attributes

    @property
    def user(self) -> Size:
        """The size of the user's new text and media. It is zero if the call is not measured."""
        return Size(self.span.number(sc.TASKSPAN_INPUT_USER_BYTES), self.span.number(sc.TASKSPAN_INPUT_USER_MEDIA))

    @property
    def cached_tokens(self) -> int:
        """The tokens that are in the cache after this call, whether it read them or wrote them."""
        return self.tokens.cache_read + self.tokens.cache_write

    @property
    def is_compacted(self) -> bool:
        return _COMPACTION_TOKENS in self.span.attributes

    @property
    def has_thinking(self) -> bool:
        return is_true(self.span.attributes.get(sc.TASKSPAN_OUTPUT_HAS_THINKING)) or bool(self.thinking_tokens)

    @property
    def thinking_tokens(self) -> int:
        return self.span.number(sc.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS)

    @property
    def cache_break_cause(self) -> str | None:
        """The cause that the span's `cache_break` symptom gives, or `None` if it has no such symptom."""
        for event in self.span.events:
            if event.attributes.get(sc.TASKSPAN_SYMPTOM_NAME) == sc.TASKSPAN_SYMPTOM_NAME_CACHE_BREAK:
                return str(event.attributes.get(sc.TASKSPAN_SYMPTOM_CAUSE, sc.TASKSPAN_SYMPTOM_CAUSE_UNKNOWN))
        return None

    @property
    def has_unused_cache_marker(self) -> bool:
        return is_true(self.span.attributes.get(sc.TASKSPAN_CACHE_MARKER_UNUSED))


@dataclass(slots=True)
class _Sequence:
    """The latest model call directly inside one agent or tool, and the tools that have run there since."""

    call: Call | None = None
    tools: list[Span] = field(default_factory=list)


def calls_of(task: TaskTree) -> Iterator[Call]:
    """Yield the task's calls in order of their start. The spans must still have their attributes."""
    owners = _owners(task)
    with_server_tools = {span.parent_id for span in task.spans if _is_server_tool(span)}
    sequences: defaultdict[Span | None, _Sequence] = defaultdict(_Sequence)
    by_id: dict[str | None, Call] = {}
    for span in sorted(task.spans, key=lambda span: span.start):
        sequence = sequences[owners[span.id]]
        if span.kind == "tool":
            if not _is_server_tool(span):
                sequence.tools.append(span)
            continue
        if span.spend is None or span.unattributed:
            continue
        call = _read_call(span, span.spend, has_server_tools=span.id in with_server_tools)
        if span.kind == "model" and call.tokens.input:
            call.earlier = by_id.get(span.text(sc.TASKSPAN_INPUT_CONTINUES))
            if call.earlier is None:
                named = by_id.get(span.text(sc.TASKSPAN_INPUT_PREVIOUS_SPAN_ID))
                _guess_earlier(call, named or sequence.call, [tool.subject for tool in sequence.tools])
            call.failed_tools = frozenset(tool.subject for tool in sequence.tools if tool.failed)
            by_id[span.id] = call
            sequence.call = call
            sequence.tools = []
        yield call


def _owners(task: TaskTree) -> dict[str, Span | None]:
    """The nearest agent or tool above each span, by id. All parts of a resumed task stand as its first."""
    parts = set(task.parts)
    owners: dict[str, Span | None] = {}
    for span in task.spans:
        parent = task.trace.spans.get(span.parent_id or "")
        if parent is None or parent.id not in owners:
            owners[span.id] = None
        elif parent in parts:
            owners[span.id] = task.head
        elif parent.kind in ("agent", "tool"):
            owners[span.id] = parent
        else:
            owners[span.id] = owners[parent.id]
    return owners


def _is_server_tool(span: Span) -> bool:
    return span.kind == "tool" and span.text(sc.TASKSPAN_TOOL_SOURCE) == sc.TASKSPAN_TOOL_SOURCE_SERVER


def _read_call(span: Span, spend: Spend, *, has_server_tools: bool) -> Call:
    """Read a call's own facts, and price it if its span has no cost. `calls_of` links it to the earlier call."""
    price(spend, span.start)
    attributes = span.attributes
    has_other_passes = sc.TASKSPAN_BILLED_INPUT_TOKENS in attributes or _COMPACTION_TOKENS in attributes
    tokens = _answering_tokens(span, spend, has_other_passes)
    if sc.TASKSPAN_INPUT_FIRST_PASS_TOKENS in attributes or sc.TASKSPAN_INPUT_REQUEST_BYTES in attributes:
        has_server_tools = True
    changes = list(strings(attributes.get(sc.TASKSPAN_INPUT_CHANGES)))
    rates = _rates(span, tokens)
    return Call(span, spend, tokens, rates, has_other_passes, has_server_tools, results_of(span), changes)


def _answering_tokens(span: Span, spend: Spend, has_other_passes: bool) -> Tokens:
    """Return the tokens of the passes that answered. `spend` has all that was billed, which may be more."""
    tokens = Tokens(spend.input, spend.output, spend.cache_read, spend.cache_write)
    if has_other_passes:
        cache_read = span.number(sc.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS)
        cache_write = span.number(sc.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS)
        all_input = max(span.number(sc.GEN_AI_USAGE_INPUT_TOKENS), cache_read + cache_write)
        tokens = Tokens(all_input, span.number(sc.GEN_AI_USAGE_OUTPUT_TOKENS), cache_read, cache_write)
    one_hour = span.number(sc.ANTHROPIC_USAGE_CACHE_CREATION_EPHEMERAL_1H_INPUT_TOKENS)
    return tokens._replace(cache_write_1h=min(one_hour, tokens.cache_write))


def _rates(span: Span, tokens: Tokens) -> Rates | None:
    """The span's own rates, or else the list prices. A cache rate that is unknown is taken to be that of input."""
    recorded = [amount(text) or 0.0 for text in strings(span.attributes.get(sc.TASKSPAN_COST_RATES))]
    per_million = recorded or list(listed_rates(span.attributes, tokens, span.start))
    if len(per_million) < 2:
        return None
    padded = per_million + [per_million[0]] * len(Rates._fields)
    return Rates(*(rate / 1e6 for rate in padded[: len(Rates._fields)]))


def results_of(span: Span) -> list[Result]:
    """The tool results that a model call's request added, as far as its span tells."""
    tools = strings(span.attributes.get(sc.TASKSPAN_INPUT_RESULT_TOOLS))
    sizes = _counts(span, sc.TASKSPAN_INPUT_RESULT_BYTES)
    if len(sizes) != len(tools):
        return [Result(tool, None) for tool in tools]
    media = _counts(span, sc.TASKSPAN_INPUT_RESULT_MEDIA)
    if len(media) != len(tools):
        media = [0] * len(tools)
    return [Result(tool, Size(size, count)) for tool, size, count in zip(tools, sizes, media, strict=True)]


def _counts(span: Span, name: str) -> list[int]:
    """Read an array of counts. An item that is no count gives 0, so the others keep their positions."""
    return [int(amount(text) or 0) for text in strings(span.attributes.get(name))]


def _guess_earlier(call: Call, candidate: Call | None, tools_run: list[str]) -> None:
    """Take `candidate` as the call that `call` continues, if the spans bear that out."""
    if candidate is None:
        return
    requested = list(candidate.span.requested_tools)
    if call.is_measured:
        # The writer did not see the earlier call, as when a task is resumed in another process.
        is_continued = bool(requested) and sorted(requested) == sorted(result.tool for result in call.results)
    else:
        tools = requested or tools_run
        has_grown = call.tokens.input > candidate.tokens.input
        if tools:
            is_continued = has_grown or candidate.has_server_tools or bool(requested)
        else:
            has_same_prompt = call.span.prompt_hash == candidate.span.prompt_hash
            is_continued = has_same_prompt and call.tokens.input > candidate.tokens.input + candidate.tokens.output
        if is_continued:
            call.results = [Result(tool, None) for tool in tools]
    if is_continued:
        call.earlier = candidate
        call.is_guess = True
