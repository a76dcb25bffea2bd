"""Cost by cause in words, which the terminal and the two pages share, and as JSON and CSV."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from taskspan import semconv as sc
from taskspan._reading.analysis.cost import causes
from taskspan._reading.analysis.cost.causes import Cause
from taskspan._reading.analysis.cost.savings import Saving
from taskspan._reading.analysis.cost.summary import Breakdown, CostChange, CostSummary
from taskspan._reading.analysis.statistics import Group
from taskspan._views import tables, units
from taskspan._views.as_csv import Row, csv_text, grouped_csv_text

_NAMES = {
    causes.FIRST_REQUEST: "the first request",
    causes.USER_TEXT: "later user messages",
    causes.OUTPUT_RESENT: "earlier output, sent again",
    causes.OUTPUT: "output",
    causes.CACHE_BREAK: "cache breaks",
    causes.SERVER_TOOLS: "server tools",
    causes.OTHER_PASSES: "compaction and other passes",
    causes.UNEXPLAINED: "unexplained",
}
_BREAKS = {
    sc.TASKSPAN_SYMPTOM_CAUSE_SYSTEM_PROMPT_CHANGED: ("the system prompt changed", "Keep it fixed in a conversation."),
    sc.TASKSPAN_SYMPTOM_CAUSE_TOOLS_CHANGED: ("the tools changed", "Send the same tools, in the same order."),
    sc.TASKSPAN_SYMPTOM_CAUSE_MODEL_CHANGED: ("the model changed", "Keep to one model in a conversation."),
    sc.TASKSPAN_SYMPTOM_CAUSE_PARAMETERS_CHANGED: (
        "tool_choice, thinking, effort or speed changed",
        "Keep them fixed in a conversation.",
    ),
    sc.TASKSPAN_SYMPTOM_CAUSE_HISTORY_EDITED: ("earlier messages were edited", "Edit the history less often."),
    sc.TASKSPAN_SYMPTOM_CAUSE_IDLE_PAST_TTL: ("it had expired", "A cache lifetime of an hour may cost less."),
}
_MOST_NAMED = 3
_SMALLEST_NAMED_SHARE = 0.1
"""After the first, a cause is named only if it makes at least this share of a change."""

_SHOWN_PLACES = 4

# A tool's longest result is named if it is this many times the usual one, and the tool has this share of the cost.
_LONG_RESULT_TIMES = 10
_LONG_RESULT_SHARE = 0.1

_CSV_HEADINGS = (
    *("cause", "name", "cost_usd", "cost_is_lower_bound"),
    *("tasks", "cost_per_task_usd", "usual_result_tokens"),
)


class CauseRow(NamedTuple):
    """One cause as a table shows it."""

    name: str
    cost: str
    share: str
    bar: float
    """The length of its bar, which is 1 for the largest cause."""

    per_task: str
    usual_result: str


def cause_name(cause: Cause) -> str:
    """Name a cause as it stands in the middle of a sentence."""
    if cause.kind == causes.TOOL:
        return f"the results of `{cause.name}`"
    if cause.kind == causes.CHARGE:
        return f"charges for `{cause.name}`"
    return _NAMES[cause]


def cause_rows(breakdown: Breakdown, most: int) -> list[CauseRow]:
    """Return at most `most` rows. If there are more causes, the last row sums the smallest."""
    if not breakdown.causes:
        return []
    largest = breakdown.causes[0].usd

    def row(name: str, usd: float, per_task: float | None, tokens: int | None) -> CauseRow:
        usual = "" if tokens is None else f"{units.tokens(tokens)} tokens"
        share = units.percent(usd / breakdown.usd)
        return CauseRow(name, units.dollars(usd), share, min(1.0, usd / largest), units.dollars(per_task), usual)

    count = most if len(breakdown.causes) <= most else most - 1
    rows = []
    for cost in breakdown.causes[:count]:
        name = cause_name(cost.cause).removeprefix("the ")
        rows.append(row(name, cost.usd, cost.usd_per_task, cost.usual_result_tokens))
    rest = breakdown.causes[count:]
    if rest:
        per_task = None
        if breakdown.figures.cost_usd.mean is not None:
            per_task = sum(cost.usd_per_task or 0.0 for cost in rest)
        rows.append(row(f"{len(rest):,} smaller causes", sum(cost.usd for cost in rest), per_task, None))
    return rows


def long_result_notes(breakdown: Breakdown) -> Iterator[str]:
    """Name each costly tool whose usual result hides some that are far longer."""
    for cost in breakdown.causes:
        usual, longest = cost.usual_result_tokens, cost.longest_result_tokens
        if not usual or not longest:
            continue
        if longest >= usual * _LONG_RESULT_TIMES and cost.usd >= breakdown.usd * _LONG_RESULT_SHARE:
            yield (
                f"A result of `{cost.cause.name}` usually has {units.tokens(usual)} tokens, "
                f"but the longest has {units.tokens(longest)}."
            )


def estimate_note(breakdown: Breakdown) -> str:
    """Say how much of the split rests on estimates."""
    if not breakdown.estimated_usd:
        return "No part of the split is estimated: it all follows from token counts."
    share = units.percent(breakdown.estimated_share)
    return f"For {share} of the cost the cause is estimated. The rest follows from token counts."


def group_name(group: Group, by: str) -> str:
    """Name a group at the start of a sentence, as in `Release 1.1`."""
    grouping = tables.grouping_name(by)
    if group.key is None:
        return f"The group with no {grouping}"
    version = f" ({group.version})" if group.version else ""
    return f"{grouping[:1].upper()}{grouping[1:]} {group.key}{version}"


def change_sentence(change: CostChange, by: str) -> str:
    """Say how much more or less one group costs than the other, and which causes make most of that."""
    name = group_name(change.group, by)
    total = abs(change.usd_per_task)
    if not total or not change.by_cause:
        return f"{name} costs the same a task."
    is_dearer = change.usd_per_task > 0
    lead = f"{name} costs {units.dollars(total)} {'more' if is_dearer else 'less'} a task"
    sign = 1 if is_dearer else -1
    (first, first_usd), *others = [(cause_name(cause), usd * sign) for cause, usd in change.by_cause[:_MOST_NAMED]]
    others = [(cause, usd) for cause, usd in others if usd >= total * _SMALLEST_NAMED_SHARE]

    if round(first_usd + sum(usd for _, usd in others) - total, _SHOWN_PLACES) > 0:
        parts = [f"{units.dollars(usd)} for {cause}" for cause, usd in [(first, first_usd), *others]]
        return f"{lead}: {_listed(parts)}, which other causes partly offset."
    parts = [f"{units.dollars(first_usd)} of that is {first}"]
    parts += [f"{units.dollars(usd)} is {cause}" for cause, usd in others]
    return f"{lead}: {_listed(parts)}."


def _listed(parts: list[str]) -> str:
    *leading, last = parts
    return f"{', '.join(leading)}, and {last}" if leading else last


def saving_sentence(saving: Saving) -> str:
    """Say what was paid for needlessly, and what to change."""
    about = f"About {units.dollars(saving.usd)}"
    calls = units.counted(saving.calls, "call")
    if saving.kind == "cache_break":
        if saving.cause not in _BREAKS:
            return f"{about}: the cache broke in {calls}, for no reason that the spans show."
        reason, advice = _BREAKS[saving.cause]
        return f"{about}: the cache broke in {calls} because {reason}. {advice}"

    of_agent = f" of `{saving.agent}`" if saving.agent else ""
    if saving.kind == "unused_caching":
        return f"{about}: {calls}{of_agent} did not use the prompt cache. Add cache_control to the requests."
    version = saving.version and f"version {saving.version}"
    where = units.joined(version, saving.release and f"release {saving.release}", separator="; ")
    if where:
        of_agent += f" ({where})"
    return (
        f"{about}: the system prompt{of_agent} was new in each of {saving.calls:,} tasks, so it was never read from "
        "the cache. Put what changes, such as the time, after the cache marker."
    )


def describe_costs(summary: CostSummary) -> dict[str, Any]:
    """Describe all that `cost --json` prints, apart from the warnings."""
    statistics = summary.statistics
    described = _describe_breakdown(summary.overall)
    described["savings"] = [_describe_saving(saving) for saving in summary.savings]
    described["sampled_share"] = statistics.sampled_share
    if statistics.by:
        described["by"] = statistics.by
        described["groups"] = []
        for group, breakdown in summary.groups:
            keys = {"key": group.key, "version": group.version} if statistics.by == "prompt" else {"key": group.key}
            described["groups"].append(keys | _describe_breakdown(breakdown))
        described["change"] = _describe_change(summary.change) if summary.change else None
    return described


def _describe_breakdown(breakdown: Breakdown) -> dict[str, Any]:
    cost = tables.total_cost(breakdown.figures)
    tools = [each for each in breakdown.causes if each.usual_result_tokens is not None]
    return {
        "tasks": breakdown.figures.tasks,
        "cost_usd": cost.usd,
        "cost_is_lower_bound": cost.is_lower_bound,
        "cost_per_task_usd": breakdown.figures.cost_usd.mean,
        "causes": [_describe_cause(each.cause) | {"cost_usd": each.usd} for each in breakdown.causes],
        "estimated_usd": breakdown.estimated_usd,
        "estimated_share": breakdown.estimated_share,
        "usual_result_tokens": {each.cause.name: each.usual_result_tokens for each in tools},
    }


def _describe_cause(cause: Cause) -> dict[str, Any]:
    return {"cause": cause.kind, "name": cause.name}


def _describe_saving(saving: Saving) -> dict[str, Any]:
    return saving._asdict() | {"usd": round(saving.usd, causes.PLACES), "advice": saving_sentence(saving)}


def _describe_change(change: CostChange) -> dict[str, Any]:
    return {
        "from": change.base.key,
        "to": change.group.key,
        "cost_per_task_usd": change.usd_per_task,
        "causes": [_describe_cause(cause) | {"cost_per_task_usd": usd} for cause, usd in change.by_cause],
    }


def costs_csv(summary: CostSummary) -> str:
    """Return a row for each cause, or for each cause of each group. There is no total, so a column can be summed."""
    by = summary.statistics.by
    if not by:
        return csv_text(_CSV_HEADINGS, _csv_rows(summary.overall))
    rows = []
    for group, breakdown in summary.groups:
        rows += [(group, row) for row in _csv_rows(breakdown)]
    return grouped_csv_text(by, _CSV_HEADINGS, rows)


def _csv_rows(breakdown: Breakdown) -> Iterator[Row]:
    for cost in breakdown.causes:
        yield _describe_cause(cost.cause) | {
            "cost_usd": cost.usd,
            "cost_is_lower_bound": breakdown.figures.cost_is_lower_bound,
            "tasks": breakdown.figures.tasks,
            "cost_per_task_usd": cost.usd_per_task,
            "usual_result_tokens": cost.usual_result_tokens,
        }
