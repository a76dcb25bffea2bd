"""`taskspan stats`."""

from collections.abc import Callable
from enum import StrEnum
from typing import Annotated, Any

import typer

from taskspan._cli import options
from taskspan._reading.runs import open_source, read_tasks
from taskspan._reading.stats import measure
from taskspan._reading.times import moment
from taskspan._views import units
from taskspan._views.terminal import Piece, Terminal, TerminalReport, chart_bar

_TOP_TOOLS = 5
_MAX_GROUPS = 60
_CHART = 10


class By(StrEnum):
    day = "day"
    agent = "agent"
    model = "model"
    prompt = "prompt"


def command(
    by: Annotated[By | None, typer.Option("--by", help="Add the figures of each group.")] = None,
    since: options.Since = None,
    until: options.Until = None,
    agent: Annotated[str | None, typer.Option("--agent", metavar="NAME", help="Only the tasks of this agent.")] = None,
    as_json: options.Json = False,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
) -> None:
    """Show cost per task, turns per task and the tool error rate."""
    with TerminalReport() as report:
        source = open_source(where or options.DEFAULT_FOLDER, report, headers or (), service)
        tasks = read_tasks(source, report, moment(since, "--since"), moment(until, "--until"))
        figures = measure((task for task in tasks if agent in (None, task.agent)), by and by.value)
    out = Terminal()
    if as_json:
        out.json(figures | {"complete": not report.warnings, "warnings": report.warnings})
        return
    if not figures["tasks"]:
        out.say("No tasks.")
        _print_cautions(out, figures)
        return
    _print_overall(out, figures)
    _print_cautions(out, figures)
    if report.warnings:
        out.say(("These figures cover only part of the data: see the warnings.", "yellow"))
    _print_symptoms(out, figures)
    _print_tools(out, figures["tools"])
    if by:
        _print_groups(out, by, figures["groups"])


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

    spent = "unpriced" if totals["cost_usd"] is None else units.dollars(totals["cost_usd"])
    out.table(
        ("=", ">mean", ">p50", ">p95", ""),
        [
            spread("cost per task", "cost_usd", units.dollars, f"{spent} in all"),
            spread("turns per task", "turns", lambda turns: f"{turns:.1f}"),
            rate("tool error rate", "tool_error_rate", f"{totals['tool_errors']:,} of {totals['tool_calls']:,} calls"),
            spread("duration", "duration_s", units.duration),
            rate("cache hit rate", "cache_hit_rate", f"of {totals['input_tokens']:,} input tokens"),
        ],
    )


def _print_cautions(out: Terminal, figures: dict[str, Any]) -> None:
    for key, words in (
        ("failed_tasks", "failed"),
        ("unpriced_tasks", "with an unpriced call: left out of the cost per task, and the sum is a lower bound"),
        ("unfinished_tasks", "with no root span, crashed or still going: counted as far as they got"),
        ("partial_tasks", "with a response that ended early, or with spans missing: counted as far as recorded"),
        ("played_back_tasks", "answered from a tape: left out"),
    ):
        if figures[key]:
            out.say((f"{units.counted(figures[key], 'task')} {words}.", "yellow"))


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


def _print_groups(out: Terminal, by: By, groups: list[dict[str, Any]]) -> None:
    shown = groups[-_MAX_GROUPS:] if by in (By.day, By.prompt) else groups[:_MAX_GROUPS]
    dearest = max((group["cost_usd"]["mean"] or 0 for group in shown), default=0) or 1
    rows = [
        (
            (group["key"] or "(none)", "bold"),
            f"{group['tasks']:,}",
            units.dollars(group["cost_usd"]["mean"]),
            (chart_bar((group["cost_usd"]["mean"] or 0) / dearest, _CHART), "cyan"),
            f"{group['turns']['mean']:.1f}",
            units.percent(group["tool_error_rate"]),
            units.duration(group["duration_s"]["p50"]),
        )
        for group in shown
    ]
    out.row()
    out.table(
        (by.value, ">tasks", ">cost/task", "=", ">turns", ">tool err", ">task p50"),
        rows,
        remarks=("", [_when_live(group) for group in shown]) if by is By.prompt else None,
    )
    if len(shown) < len(groups):
        out.say((f"{len(groups) - len(shown):,} more groups are left out here; --json has them all.", "dim"))


def _when_live(group: dict[str, Any]) -> str:
    version = [f"version {group['version']}"] if group["version"] else []
    live = f"{units.minute(group['first_seen'])} to {units.minute(group['last_seen'])}"
    return ", ".join([*group["agents"], *version, live])
