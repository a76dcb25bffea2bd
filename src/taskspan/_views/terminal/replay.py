"""What `taskspan replay` prints: the agents on a tape, and how their trials went."""

import json
from typing import Any

from taskspan._evals.trials import TrialOutcome
from taskspan._replay.tape.reader import RecordedAgent, Tape
from taskspan._replay.tape.values import untagged
from taskspan._views import units
from taskspan._views.terminal.console import Terminal
from taskspan._views.trials import TrialSummary, interval_text
from taskspan._views.units import Cost

_SHOWN_CHARACTERS = 400


def describe_agent(node: RecordedAgent) -> dict[str, Any]:
    """The figures include its subagents."""
    below = list(node.and_below())
    calls = [each.response for part in below for each in part.exchanges if each.request.path == "/v1/messages"]
    costs = [call.cost_usd for call in calls if call and call.model]
    return {
        "agent": node.label,
        "parent": node.parent.label if node.parent else None,
        "trace_id": node.entry.span and node.entry.span[:32],
        "turns": len(calls),
        "tool_calls": sum(len(part.tools) for part in below),
        "cost_usd": None if None in costs else round(sum(usd or 0.0 for usd in costs), 12),
        "finished": node.result is not None,
        "brief": untagged(node.entry.brief),
        "result": untagged(node.result.result) if node.result else None,
        "error": node.result.raised.shown if node.result and node.result.raised else None,
    }


def print_agents(terminal: Terminal, recording: Tape) -> None:
    for top in (node for node in recording.agents if node.parent is None):
        depths: dict[RecordedAgent | None, int] = {None: -1}
        for node in top.and_below():
            depth = depths[node] = depths[node.parent] + 1
            agent, indent = describe_agent(node), "  " * min(depth, 10)
            terminal.say((node.label, "bold"), f"  {figures(agent)}", indent=indent)
            terminal.say(("brief: ", "dim"), _short(agent["brief"]), indent=f"{indent}  ")
            if agent["error"] or not agent["finished"]:
                terminal.say((_short(agent["error"] or "never finished"), "red"), indent=f"{indent}  ")
    if recording.outside.calls or not recording.agents:
        terminal.say(f"Outside any agent: {figures(describe_agent(recording.outside))}")
    if names := sorted({name for _, name in recording.inferred}):
        terminal.say((f"Only inferred, so a replay needs --live-tool: {', '.join(names)}", "yellow"))


def figures(agent: dict[str, Any]) -> str:
    counts = f"{units.counted(agent['turns'], 'turn')}, {units.counted(agent['tool_calls'], 'tool call')}"
    return f"{counts}, {_dollars(agent['cost_usd'])}"


def print_trial(terminal: Terminal, trial: TrialOutcome, count: str, judged: bool) -> None:
    word = "miss " if trial.missed else "error" if trial.error else "ran  " if not judged else "pass "
    verdict = (word, "green") if trial.passed else (word if trial.error else "fail ", "red")
    terminal.say(
        (f"{count} ", "dim"),
        verdict,
        f" {trial.trace_id}  {units.counted(trial.turns, 'turn')}, ",
        _dollars(trial.cost_usd, trial.cost_is_lower_bound),
    )


def print_summary(
    terminal: Terminal, summary: TrialSummary, recorded: dict[str, Any], judged: bool, source: str
) -> None:
    """`recorded` describes the agent on the tape, and `source` is the `--from` option that finds the new traces."""
    outcomes = summary.outcomes
    last = outcomes[-1]
    terminal.say("")
    for error in list(dict.fromkeys(each.error for each in outcomes if each.error))[:3]:
        terminal.block(error, "red", indent="  ")
    if last.result is not None:
        terminal.say("Result:" if summary.runs == 1 else "Last result:")
        terminal.block(last.result, indent="  ")
    if judged or summary.runs > 1:
        interval = interval_text(summary.passed, summary.runs)
        rate = f"{summary.passed} of {summary.runs} ({summary.pass_rate:.0%}; 95% interval {interval})"
        terminal.say((f"{'Passed' if judged else 'Ran without error'}: {rate}", "bold"))
        spent = _dollars(summary.cost_usd, summary.cost_is_lower_bound)
        terminal.say(f"Turns: {summary.mean_turns:.1f} a run. Spent: {spent} in all.")
    paths = summary.tool_paths
    if any(path.tools for path in paths):
        terminal.say("Tool paths:")
        for path in paths:
            terminal.say(path.text(is_judged=judged), indent="  ")
    # A pass beside a failure shows the most. Without both, the last trial is compared with the recording.
    by_verdict = {each.passed: each.trace_id for each in outcomes}
    pair = list(by_verdict.values()) if len(by_verdict) == 2 else [recorded["trace_id"], last.trace_id]
    if all(pair):
        terminal.row(f"Compare: taskspan diff {pair[0][:8]} {pair[1][:8]}{source}")


def _dollars(usd: float | None, is_lower_bound: bool = False) -> str:
    """A tape or a trial has no cost only if one of its calls has no price."""
    return str(Cost(usd, is_lower_bound, has_unpriced_call=usd is None))


def _short(value: Any) -> str:
    text = "none" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}… ({len(text):,} characters)"
