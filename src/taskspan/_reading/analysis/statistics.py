"""Figures over many tasks. `measure` is the way in."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from taskspan._reading.analysis.sampling import Sampling, sampling_of
from taskspan._reading.diagnostics import ReadError
from taskspan._reading.times import iso
from taskspan._reading.tree.score import Score
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._reading.tree.totals import totals_of
from taskspan._records.steps import ERROR_IN_RESULT
from taskspan._records.totals import Totals, lacks_model_calls
from taskspan._records.values import value_text

Key = tuple[str | None, ...]
"""A group's name and, for a prompt, its version."""

IN_ORDER_OF_TIME = ("day", "month", "prompt", "version", "release")
"""The groupings that are listed oldest first. The others are listed dearest first."""

_GROUP_KEYS: dict[str, Callable[[TaskTree], str | None] | None] = {
    "day": lambda task: iso(task.start)[:10],
    "month": lambda task: iso(task.start)[:7],
    "service": lambda task: task.service,
    "release": lambda task: task.release,
    "agent": lambda task: task.agent,
    "model": None,
    "prompt": None,
    "version": lambda task: task.version,
    "user": lambda task: task.user_id,
}


@dataclass(frozen=True)
class Spread:
    """The mean, the median and the 95th percentile. Each figure is `None` if there were no values."""

    mean: float | None
    p50: float | None
    p95: float | None


@dataclass(frozen=True)
class ScoreFigures:
    """The figures of all the scores that have one name."""

    count: int
    mean: float | None
    """The mean of the `mean_count` booleans and numbers."""
    mean_count: int
    values: dict[str, int]
    """How often each boolean and each word was given."""


@dataclass(frozen=True)
class ToolFigures:
    name: str
    calls: int
    errors: int
    duration_s: Spread


@dataclass(frozen=True)
class Figures:
    """The figures of all tasks, or of one group. `stats --json` prints these fields under their own names."""

    tasks: int
    cost_usd: Spread
    """Leaves out the `inexact_cost_tasks`."""
    turns: Spread
    tool_error_rate: float | None
    tool_errors_from_results: int
    """The failed tool calls that neither raised nor were sent with `is_error`."""
    duration_s: Spread
    cache_hit_rate: float | None
    symptoms: dict[str, int]
    """How many tasks have each symptom, the commonest first."""
    scores: dict[str, ScoreFigures]
    tasks_with_symptoms: int
    paused_tasks: int
    failed_tasks: int
    unfinished_tasks: int
    unpriced_tasks: int
    cost_is_lower_bound: bool
    """Whether a call is unpriced or partial, a task is incomplete, or tasks were not read or not sampled."""
    inexact_cost_tasks: int
    """Tasks with an unpriced or a partial call, and the `tasks_without_model_calls`."""
    tasks_without_model_calls: int
    incomplete_tasks: int
    """Tasks that have not ended, or that lack spans."""
    partial_tasks: int
    """Tasks with a partial call, or that lack spans."""
    first_seen: str | None
    last_seen: str | None
    totals: Totals


@dataclass(frozen=True)
class Group:
    key: str | None
    agents: list[str]
    version: str | None
    """The prompt's version, where the tasks are grouped by prompt."""
    figures: Figures


@dataclass(frozen=True)
class Statistics:
    """All that `stats` shows: the overall figures, those of each tool, and those of each group under `by`."""

    overall: Figures
    played_back_tasks: int
    """Tasks that were answered from a tape. No other figure counts them."""
    sampled_share: float | None
    sampled_services: dict[str, float]
    tools: list[ToolFigures]
    by: str | None
    groups: list[Group]


class _Tally:
    """Collects tasks, one at a time, for their `Figures`."""

    def __init__(self) -> None:
        self.totals = Totals()
        self.costs: list[float] = []
        self.turns: list[int] = []
        self.seconds: list[float] = []
        self.first = 2**63
        self.last = 0
        self.counts: Counter[str] = Counter()
        self.symptoms: Counter[str] = Counter()
        self.agents: set[str] = set()
        self.scores: defaultdict[str, list[Score]] = defaultdict(list)

    def add(self, task: TaskTree, totals: Totals, spans: Sequence[Span]) -> None:
        """Add a task, or a share of one. `totals` are those of `spans`."""
        self.totals += totals
        self.turns.append(totals.turns)
        self.seconds.append(task.seconds)
        self.counts["no model call"] += lacks_model_calls(totals)
        if has_exact_cost(totals):
            self.costs.append(totals.cost_usd)
        if totals.tool_errors:
            self.counts["errors from results"] += sum(span.error_type == ERROR_IN_RESULT for span in spans)
        self.first = min(self.first, task.start)
        self.last = max(self.last, task.start)
        self.counts[task.status] += 1
        self.counts["incomplete"] += not task.is_whole
        self.counts["unpriced"] += bool(totals.unpriced_calls)
        self.counts["partial"] += bool(totals.partial_calls or task.missing_calls)
        symptoms = task.symptoms
        if symptoms:
            self.symptoms.update(symptoms)
            self.counts["with symptoms"] += 1
        for score in task.scores:
            self.scores[score.name].append(score)

    def figures(self, may_lack_tasks: bool) -> Figures:
        totals = self.totals
        return Figures(
            tasks=len(self.turns),
            cost_usd=_spread(self.costs),
            turns=_spread(self.turns),
            tool_error_rate=totals.tool_errors / totals.tool_calls if totals.tool_calls else None,
            tool_errors_from_results=self.counts["errors from results"],
            duration_s=_spread(self.seconds),
            cache_hit_rate=totals.cache_read_tokens / totals.input_tokens if totals.input_tokens else None,
            symptoms=dict(self.symptoms.most_common()),
            scores={name: _score_figures(scores) for name, scores in sorted(self.scores.items())},
            tasks_with_symptoms=self.counts["with symptoms"],
            paused_tasks=self.counts["paused"],
            failed_tasks=self.counts["failed"],
            unfinished_tasks=self.counts["unfinished"],
            unpriced_tasks=self.counts["unpriced"],
            cost_is_lower_bound=totals.is_lower_bound or bool(self.counts["incomplete"]) or may_lack_tasks,
            inexact_cost_tasks=len(self.turns) - len(self.costs),
            tasks_without_model_calls=self.counts["no model call"],
            incomplete_tasks=self.counts["incomplete"],
            partial_tasks=self.counts["partial"],
            first_seen=iso(self.first) if self.turns else None,
            last_seen=iso(self.last) if self.turns else None,
            totals=totals,
        )


def has_exact_cost(totals: Totals) -> bool:
    """Whether a cost counts in a mean. A lower bound, or a 0 for calls that were not seen, would pull that down."""
    return not (totals.is_lower_bound or lacks_model_calls(totals))


def is_all_played_back(task: TaskTree) -> bool:
    """Whether a tape answered all the task's model calls. No figure counts it, since it would pull every mean down."""
    return task.played_back and not totals_of(span for span in task.spans if not span.is_played_tool).input_tokens


def group_key(by: str) -> Callable[[TaskTree], str | None] | None:
    """What puts a whole task in a group. `None` for `model` and `prompt`, which divide a task among groups."""
    name = by.removeprefix("label:").strip()
    if by.startswith("label:") and name:
        return lambda task: _label_text(task, name)
    if by not in _GROUP_KEYS:
        raise ReadError(f"--by takes {', '.join(_GROUP_KEYS)} or label:NAME, not {by!r}")
    return _GROUP_KEYS[by]


def _label_text(task: TaskTree, name: str) -> str | None:
    value = task.labels.get(name)
    return None if value is None else value_text(value)


def measure(
    tasks: Iterable[TaskTree], by: str | None, *, is_partial: bool = False, is_one_run: bool = False
) -> Statistics:
    """The figures of `tasks`, overall and in groups. `by` is what `--by` takes.

    `is_partial` says that some traces could not be read. Any group may lack tasks then, so every sum is a lower bound.
    `is_one_run` says that no other task was asked for, so it does not matter whether a sampler dropped any.
    """
    tasks = list(tasks)
    key_of = group_key(by) if by else None
    overall = _Tally()
    groups: defaultdict[Key, _Tally] = defaultdict(_Tally)
    tool_seconds: defaultdict[str, list[float]] = defaultdict(list)
    tool_errors: Counter[str] = Counter()
    played_back = 0
    for task in tasks:
        if is_all_played_back(task):
            played_back += 1
            continue
        ran = [span for span in task.spans if not span.is_played_tool]
        totals = totals_of(ran)
        overall.add(task, totals, ran)
        for span in ran:
            if span.is_tool_call:
                tool_seconds[span.subject].append((span.end - span.start) / 1e9)
                if span.failed:
                    tool_errors[span.subject] += 1
        if key_of:
            group = groups[(key_of(task),)]
            group.add(task, totals, ran)
            if task.agent:
                group.agents.add(task.agent)
        elif by:
            for key, share in shares(task, by).items():
                groups[key].add(task, share.totals(), share.spans)
                groups[key].agents |= share.agents
    tools = [
        ToolFigures(name, calls=len(seconds), errors=tool_errors[name], duration_s=_spread(seconds))
        for name, seconds in sorted(tool_seconds.items())
    ]
    sampling = Sampling(None, {}) if is_one_run else sampling_of(tasks)
    return Statistics(
        overall=overall.figures(is_partial or sampling.may_have_dropped()),
        played_back_tasks=played_back,
        sampled_share=sampling.share,
        sampled_services=sampling.by_service,
        tools=tools,
        by=by,
        groups=_in_order(groups, by, is_partial, sampling),
    )


def _in_order(tallies: dict[Key, _Tally], by: str | None, is_partial: bool, sampling: Sampling) -> list[Group]:
    """Turn the tallies into groups, the oldest first or the dearest first, as `IN_ORDER_OF_TIME` says."""
    if by in IN_ORDER_OF_TIME:
        keys = sorted(tallies, key=lambda key: tallies[key].first)
    else:
        keys = sorted(tallies, key=lambda key: -tallies[key].totals.cost_usd)
    groups = []
    for key in keys:
        version = key[1] if by == "prompt" else None
        service = key[0] if by == "service" else None
        figures = tallies[key].figures(is_partial or sampling.may_have_dropped(service))
        groups.append(Group(key[0], sorted(tallies[key].agents), version, figures))
    return groups


class _Share:
    """The spans of one task that belong to one model or prompt, and the agents that made them."""

    def __init__(self) -> None:
        self.spans: list[Span] = []
        self.agents: set[str] = set()
        self.charged_usd = 0.0
        """The application's own charges, which belong to no model or prompt and so have a share of their own."""

    def totals(self) -> Totals:
        totals = totals_of(self.spans, with_charges=False)
        if self.charged_usd:
            totals += Totals(cost_usd=self.charged_usd)
        # The output of such calls is in the group of unattributed usage.
        input_only = sum(span.spend.is_input_only for span in self.spans if span.spend)
        if input_only:
            totals += Totals(partial_calls=input_only)
        return totals


def share_key(span: Span, by: str, *, is_charge: bool = False) -> Key:
    """The group, by model or by prompt, of what a span cost or else of the charges on it."""
    if span.kind == "model" and not is_charge:
        return (span.subject,) if by == "model" else (span.prompt_hash, span.prompt_version)
    if by == "prompt":
        return (None, None)
    return ("charges",) if is_charge else ("unattributed",)


def shares(task: TaskTree, by: str) -> dict[Key, _Share]:
    """Divide a task among its models or prompts. Each gets its own calls, and the tool calls that followed them."""
    agent_of: dict[str | None, Span | None] = {}
    latest_key: dict[Span | None, Key] = {}
    by_key: defaultdict[Key, _Share] = defaultdict(_Share)
    for span in task.spans:
        agent = span if span.kind == "agent" else agent_of.get(span.parent_id)
        agent_of[span.id] = agent
        if span.unattributed:
            share = by_key[share_key(span, by)]
            share.spans.append(span)
            share.agents.add(span.subject)
        if span.charges:
            share = by_key[share_key(span, by, is_charge=True)]
            share.charged_usd += sum(charge.usd for charge in span.charges)
            if span.agent:
                share.agents.add(span.agent)
        if span.kind == "model":
            latest_key[agent] = share_key(span, by)
            share = by_key[latest_key[agent]]
            if span.agent:
                share.agents.add(span.agent)
            elif agent and agent.subject:
                share.agents.add(agent.subject)
        if span.kind in ("model", "tool") and agent in latest_key and not span.is_played_tool:
            by_key[latest_key[agent]].spans.append(span)
    return by_key


def _score_figures(scores: list[Score]) -> ScoreFigures:
    numbers = [float(score.value) for score in scores if not isinstance(score.value, str)]
    values = Counter(value_text(score.value) for score in scores if isinstance(score.value, bool | str))
    return ScoreFigures(
        count=len(scores),
        mean=_spread(numbers).mean,
        mean_count=len(numbers),
        values=dict(sorted(values.items())),
    )


def _spread(values: Sequence[float]) -> Spread:
    if not values:
        return Spread(None, None, None)
    ordered = sorted(values)
    # This mean is exact, where a sum of large scores would overflow.
    mean = float(statistics.mean(ordered))
    return Spread(round(mean, 12), p50=round(_quantile(ordered, 0.5), 12), p95=round(_quantile(ordered, 0.95), 12))


def _quantile(ordered: Sequence[float], share: float) -> float:
    """Interpolated between the two nearest values."""
    index, rest = divmod((len(ordered) - 1) * share, 1)
    below = ordered[int(index)]
    above = ordered[min(int(index) + 1, len(ordered) - 1)]
    return below + (above - below) * rest
