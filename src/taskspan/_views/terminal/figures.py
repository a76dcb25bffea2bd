"""The figures of `stats` in the terminal."""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from taskspan._reading.analysis.statistics import IN_ORDER_OF_TIME
from taskspan._views import units
from taskspan._views.terminal.console import Piece, Terminal, chart_bar

_TOP_TOOLS = 5
_MAX_GROUPS = 60
_SCORES_TO_A_TABLE = 3
_CHART = 10


def print_figures(out: Terminal, figures: dict[str, Any], *, is_partial: bool) -> None:
    """`figures` is what `measure` gives."""
    _print_overall(out, figures)
    print_cautions(out, figures)
    if is_partial:
        out.say(("These figures cover only part of the data: see the warnings.", "yellow"))
    _print_scores(out, figures["scores"])
    _print_symptoms(out, figures)
    _print_tools(out, figures["tools"])
    if "by" in figures:
        _print_groups(out, figures["by"], figures["groups"])


def _print_overall(out: Terminal, figures: dict[str, Any]) -> None:
    totals = figures["totals"]
    out.say(
        (units.counted(figures["tasks"], "task"), "bold"),
        f", {units.minute(figures['first_seen'])} to {units.minute(figures['last_seen'])} UTC",
    )
    out.row()

    def spread(name: str, key: str, unit: Callable[[Any], str], remark: str = "") -> list[Piece]:
        return [(name, "bold"), *map(unit, figures[key].values()), (remark, "dim")]

    def rate(name: str, key: str, remark: str) -> list[Piece]:
        return [(name, "bold"), units.percent(figures[key]), "", "", (remark, "dim")]

    out.table(
        ("=", ">mean", ">p50", ">p95", ""),
        [
            spread("cost per task", "cost_usd", units.dollars, f"{total_cost(figures)} in all"),
            spread("turns per task", "turns", lambda turns: f"{turns:.1f}"),
            rate("tool error rate", "tool_error_rate", f"{totals['tool_errors']:,} of {totals['tool_calls']:,} calls"),
            spread("duration", "duration_s", units.duration),
            rate("cache hit rate", "cache_hit_rate", f"of {totals['input_tokens']:,} input tokens"),
        ],
    )


def total_cost(figures: dict[str, Any]) -> str:
    """With a plus where it is a lower bound."""
    if (usd := figures["totals"]["cost_usd"]) is None:
        return "unpriced" if figures["unpriced_tasks"] else "unknown"
    return units.dollars(usd) + ("+" if figures["cost_is_lower_bound"] or figures["incomplete_tasks"] else "")


def cautions(figures: dict[str, Any]) -> Iterator[str]:
    for key, words in (
        ("failed_tasks", "failed"),
        ("paused_tasks", "paused: counted as far as they got"),
        ("unpriced_tasks", "with an unpriced call: left out of the cost per task, and the sum is a lower bound"),
        ("unfinished_tasks", "unfinished, crashed or still going: counted as far as they got"),
        ("partial_tasks", "with usage that is not all known, or with spans missing: counted as far as recorded"),
        ("played_back_tasks", "answered from a tape: left out"),
    ):
        if figures[key]:
            yield f"{units.counted(figures[key], 'task')} {words}."
    if partial := figures["totals"]["partial_calls"]:
        yield (
            f"{units.counted(partial, 'response')} ended early or did not report all usage: the sum is a lower bound, "
            "and such tasks are left out of the cost per task."
        )
    if share := figures["sampled_share"]:
        yield (
            f"These traces were sampled: about {units.percent(share)} were kept. Counts and sums cover only those, "
            "so take the whole from the metrics."
        )


def print_cautions(out: Terminal, figures: dict[str, Any]) -> None:
    for caution in cautions(figures):
        out.say((caution, "yellow"))


def score_summary(score: dict[str, Any]) -> str:
    """The share that passed, the mean of numbers, or the most frequent word."""
    values = Counter[str](score["values"])
    if score["mean"] is None:
        word, count = values.most_common(1)[0]
        return f"{count / score['count']:.0%} {word}"
    if values["true"] + values["false"] == score["mean_count"]:
        return f"{score['mean']:.0%} pass"
    return f"{score['mean']:,.2f}"


def score_basis(score: dict[str, Any]) -> str:
    """How many scores the summary covers. Words among booleans or numbers are no part of their mean."""
    count = score["mean_count"] or score["count"]
    words = score["count"] - count
    return f"of {count:,}" + (f" (+{units.counted(words, 'word')})" if words else "")


def score_beside_count(score: dict[str, Any]) -> str:
    """For a row that gives the count of all the scores, which may not be the count that the summary covers."""
    is_mixed = 0 < score["mean_count"] < score["count"]
    return f"{score_summary(score)} {score_basis(score)}" if is_mixed else score_summary(score)


def _print_scores(out: Terminal, scores: dict[str, dict[str, Any]]) -> None:
    if scores:
        out.row()
        out.table(
            ("score", ">count", "mean", ""),
            [
                (
                    (name, "cyan"),
                    f"{score['count']:,}",
                    score_beside_count(score),
                    (", ".join(f"{count:,} {value}" for value, count in Counter(score["values"]).most_common()), "dim"),
                )
                for name, score in scores.items()
            ],
        )


def _print_symptoms(out: Terminal, figures: dict[str, Any]) -> None:
    if symptoms := figures["symptoms"]:
        shares = {name: count / figures["tasks"] for name, count in symptoms.items()}
        most = max(shares.values())
        out.row()
        out.table(
            ("symptom", ">tasks", ">share", "="),
            [
                (
                    (name, "yellow"),
                    f"{symptoms[name]:,}",
                    units.percent(share),
                    (chart_bar(share / most, _CHART), "yellow"),
                )
                for name, share in shares.items()
            ],
        )


def _print_tools(out: Terminal, tools: list[dict[str, Any]]) -> None:
    failing = sorted((tool for tool in tools if tool["errors"]), key=lambda tool: -tool["errors"])
    slow = sorted(tools, key=lambda tool: -tool["duration_s"]["p95"])
    for heading, chosen in (("tools that fail", failing), ("slowest tools", slow)):
        if chosen:
            out.row()
            out.table(
                (heading, ">calls", ">errors", ">rate", ">p50", ">p95"),
                [
                    (
                        (tool["name"], "green"),
                        f"{tool['calls']:,}",
                        f"{tool['errors']:,}",
                        units.percent(tool["errors"] / tool["calls"]),
                        units.duration(tool["duration_s"]["p50"]),
                        units.duration(tool["duration_s"]["p95"]),
                    )
                    for tool in chosen[:_TOP_TOOLS]
                ],
            )


def _print_groups(out: Terminal, by: str, groups: list[dict[str, Any]]) -> None:
    shown = groups[-_MAX_GROUPS:] if by in IN_ORDER_OF_TIME else groups[:_MAX_GROUPS]
    dearest = max((group["cost_usd"]["mean"] or 0 for group in shown), default=0) or 1

    def table(columns: dict[str, Callable[[dict[str, Any]], Piece]], remarks: list[list[Piece]] | None = None) -> None:
        rows = ([(group["key"] or "(none)", "bold"), *(cell(group) for cell in columns.values())] for group in shown)
        out.row()
        out.table((" " + by.removeprefix("label:"), *columns), rows, remarks)

    def share(key: str) -> Callable[[dict[str, Any]], Piece]:
        return lambda group: f"{group[key] / group['tasks']:.1%} ({group[key]:,})"

    def score(name: str) -> Callable[[dict[str, Any]], Piece]:
        return lambda group: (
            f"{score_summary(each)} {score_basis(each)}" if (each := group["scores"].get(name)) else "-"
        )

    table(
        {
            ">tasks": lambda group: f"{group['tasks']:,}",
            ">cost": total_cost,
            ">cost/task": _cost_per_task,
            "=": lambda group: (chart_bar((group["cost_usd"]["mean"] or 0) / dearest, _CHART), "cyan"),
            ">turns": lambda group: f"{group['turns']['mean']:.1f}",
            ">task p50": lambda group: units.duration(group["duration_s"]["p50"]),
        },
        [[(_when_live(group), "yellow")] for group in shown] if by == "prompt" else None,
    )
    table(
        {">failed": share("failed_tasks"), ">with symptoms": share("tasks_with_symptoms"), ">tool errors": _tool_errors}
    )
    names = sorted({name for group in shown for name in group["scores"]})
    for start in range(0, len(names), _SCORES_TO_A_TABLE):
        table({f" {name}": score(name) for name in names[start : start + _SCORES_TO_A_TABLE]})
    if len(shown) < len(groups):
        out.say((f"{len(groups) - len(shown):,} more groups are left out here; --json has them all.", "dim"))


def _cost_per_task(group: dict[str, Any]) -> str:
    count = group["tasks"] - group["inexact_cost_tasks"]
    return units.dollars(group["cost_usd"]["mean"]) + (f" of {count:,}" if 0 < count < group["tasks"] else "")


def _tool_errors(group: dict[str, Any]) -> str:
    calls = group["totals"]["tool_calls"]
    return f"{units.percent(group['tool_error_rate'])} of {calls:,}" if calls else "-"


def _when_live(group: dict[str, Any]) -> str:
    version = [f"version {group['version']}"] if group["version"] else []
    live = f"{units.minute(group['first_seen'])} to {units.minute(group['last_seen'])}"
    return ", ".join([*group["agents"], *version, live])
