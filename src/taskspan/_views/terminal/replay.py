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
    """Describe a recorded agent as JSON. The figures include its subagents."""
    responses = []
    tool_calls = 0
    for agent in node.and_below():
        responses += [exchange.response for exchange in agent.exchanges if exchange.request.path == "/v1/messages"]
        tool_calls += len(agent.tools)
    costs = [response.cost_usd for response in responses if response and response.model]
    cost_usd = None
    if None not in costs:
        cost_usd = round(sum(usd or 0.0 for usd in costs), 12)
    result = None
    error = None
    if node.result:
        result = untagged(node.result.result)
        if node.result.raised:
            error = node.result.raised.shown
    return {
        "agent": node.label,
        "parent": node.parent.label if node.parent else None,
        "trace_id": node.entry.span and node.entry.span[:32],
        "turns": len(responses),
        "tool_calls": tool_calls,
        "cost_usd": cost_usd,
        "finished": node.result is not None,
        "brief": untagged(node.entry.brief),
        "result": result,
        "error": error,
    }


def print_agents(terminal: Terminal, recording: Tape) -> None:
    """Print the agents on a tape as a tree."""
    roots = [node for node in recording.agents if node.parent is None]
    for root in roots:
        depths: dict[RecordedAgent | None, int] = {None: -1}
        for node in root.and_below():
            depths[node] = depths[node.parent] + 1
            _print_agent(terminal, node, indent="  " * min(depths[node], 10))
    if recording.outside.calls or not recording.agents:
        terminal.say(f"Outside any agent: {figures(describe_agent(recording.outside))}")
    inferred_tools = sorted({name for _, name in recording.inferred})
    if inferred_tools:
        terminal.say((f"Only inferred, so a replay needs --live-tool: {', '.join(inferred_tools)}", "yellow"))


def _print_agent(terminal: Terminal, node: RecordedAgent, indent: str) -> None:
    agent = describe_agent(node)
    terminal.say((node.label, "bold"), f"  {figures(agent)}", indent=indent)
    terminal.say(("brief: ", "dim"), _short(agent["brief"]), indent=f"{indent}  ")
    if agent["error"] or not agent["finished"]:
        terminal.say((_short(agent["error"] or "never finished"), "red"), indent=f"{indent}  ")


def figures(agent: dict[str, Any]) -> str:
    """Format the turns, tool calls and cost in the result of `describe_agent`."""
    counts = f"{units.counted(agent['turns'], 'turn')}, {units.counted(agent['tool_calls'], 'tool call')}"
    return f"{counts}, {_dollars(agent['cost_usd'])}"


def print_trial(terminal: Terminal, trial: TrialOutcome, count: str, judged: bool) -> None:
    """Print one trial's line. `judged` says that a check decided whether the trial passed."""
    terminal.say(
        (f"{count} ", "dim"),
        (_verdict(trial, judged).ljust(5), "green" if trial.passed else "red"),
        f" {trial.trace_id}  {units.counted(trial.turns, 'turn')}, ",
        _dollars(trial.cost_usd, trial.cost_is_lower_bound),
    )


def _verdict(trial: TrialOutcome, judged: bool) -> str:
    if not trial.passed and not trial.error:
        return "fail"
    if trial.missed:
        return "miss"
    if trial.error:
        return "error"
    return "pass" if judged else "ran"


def print_summary(
    terminal: Terminal, summary: TrialSummary, recorded: dict[str, Any], judged: bool, source: str
) -> None:
    """Print what the trials add up to, and a command that compares two runs.

    `recorded` describes the agent on the tape, and `source` is the `--from` option that finds the new traces.
    """
    outcomes = summary.outcomes
    last = outcomes[-1]
    terminal.say("")
    errors = dict.fromkeys(outcome.error for outcome in outcomes if outcome.error)
    for error in list(errors)[:3]:
        terminal.block(error, "red", indent="  ")
    if last.result is not None:
        terminal.say("Result:" if summary.runs == 1 else "Last result:")
        terminal.block(last.result, indent="  ")
    if judged or summary.runs > 1:
        _print_pass_rate(terminal, summary, judged)
    paths = summary.tool_paths
    if any(path.tools for path in paths):
        terminal.say("Tool paths:")
        for path in paths:
            terminal.say(path.text(is_judged=judged), indent="  ")
    # A pass beside a failure shows the most. Without both, the last trial is compared with the recording.
    trace_by_verdict = {outcome.passed: outcome.trace_id for outcome in outcomes}
    if len(trace_by_verdict) == 2:
        first_id, second_id = trace_by_verdict.values()
    else:
        first_id, second_id = recorded["trace_id"], last.trace_id
    if first_id and second_id:
        terminal.row(f"Compare: taskspan diff {first_id[:8]} {second_id[:8]}{source}")


def _print_pass_rate(terminal: Terminal, summary: TrialSummary, judged: bool) -> None:
    title = "Passed" if judged else "Ran without error"
    interval = interval_text(summary.passed, summary.runs)
    rate = f"{summary.passed} of {summary.runs} ({summary.pass_rate:.0%}; 95% interval {interval})"
    terminal.say((f"{title}: {rate}", "bold"))
    spent = _dollars(summary.cost_usd, summary.cost_is_lower_bound)
    terminal.say(f"Turns: {summary.mean_turns:.1f} a run. Spent: {spent} in all.")


def _dollars(usd: float | None, is_lower_bound: bool = False) -> str:
    """Format a cost. A tape or a trial lacks its cost only if one of its calls has no price."""
    return str(Cost(usd, is_lower_bound, has_unpriced_call=usd is None))


def _short(value: Any) -> str:
    if value is None:
        return "none"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if len(text) <= _SHOWN_CHARACTERS:
        return text
    return f"{text[:_SHOWN_CHARACTERS]}… ({len(text):,} characters)"
