"""The source of the test that `taskspan case` writes. Text from a trace is only ever a comment or a string literal."""

import itertools
import json
import re
import textwrap
from typing import Any

from taskspan._evals.case_options import patterns_to_ignore, tools_with_subagents
from taskspan._replay.tape import entries
from taskspan._replay.tape.values import untagged

_WIDTH = 110
_MAX_CALLS = 40
_IDS_OF_A_PROCESS = 2**28


def identifier(text: str) -> str:
    """Turn any text into a name that suits both a file and a test function."""
    return re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")[:80] or "task"


def source_of(name: str, tape: str, lines: list[entries.Entry], entry: str | None, notes: list[str]) -> str:
    """Return the test's source. `entry` is written as code, so it must be a checked `module:function`."""
    body = [_comment(line) for line in _summary(lines)]
    for note in notes:
        body += [_comment(line) for line in textwrap.wrap(note, _WIDTH)]
    imports = "import pytest"
    if entry:
        module, _, function = entry.partition(":")
        imports += f"\n\nimport {module}"
        body.append(f"trial.run({module}.{function})")
    else:
        body += ["# Import the agent's function, and call it with the recorded brief:", "# trial.run(function)"]
    body += [
        "",
        "# Replace the next line with what must hold, such as: assert trial.task.called('first_tool', 'second_tool')",
        'pytest.fail("this case has no assertion yet")',
    ]
    indented_body = textwrap.indent("\n".join(body), "    ")
    return f"{imports}\n\n\n{_marker(tape, lines)}\ndef test_{identifier(name)}(trial):\n{indented_body}\n"


def _marker(tape: str, lines: list[entries.Entry]) -> str:
    """Return the `trials` marker, with comments on how to change it."""
    comments = ["# If the fixed agent makes a call that the tape lacks, answer it with stubs={'tool_name': function}."]
    if any(isinstance(line, entries.ResponseLine) for line in lines):
        comments.append('# The model is live. To run offline, with no real key, add model="recorded".')
    arguments = ["times=5", "min_pass=0.8", f"tape={json.dumps(tape)}"]

    more = []
    live_tools = tools_with_subagents(lines)
    if live_tools:
        more.append("# These tools lead to subagents, so they run for real. The subagents' own tools are played.")
        more.append(f"live_tools={json.dumps(live_tools)},")
    patterns = patterns_to_ignore(lines)
    if patterns:
        more.append("# With the model recorded, this text in a prompt may differ from the tape.")
        more += ["ignore=[", *(f'    r"{pattern}",' for pattern in patterns), "],"]

    if not more:
        return "\n".join([*comments, f"@pytest.mark.trials({', '.join(arguments)})"])
    one_on_a_line = [f"{argument}," for argument in arguments] + more
    return "\n".join([*comments, "@pytest.mark.trials(", *(f"    {line}" for line in one_on_a_line), ")"])


def _summary(lines: list[entries.Entry]) -> list[str]:
    """Describe the recorded run: its brief, its tool calls and its result."""
    agents = {line.id: line for line in lines if isinstance(line, entries.AgentLine)}
    top = next(iter(agents.values()), None)
    top_ids = {agent.id for agent in agents.values() if top and _is_part(agent, top)}
    summary = []
    if top and top.brief is not None:
        summary.append(f"The brief: {_json(top.brief)}")

    tools = _in_order(lines)
    summary.append("The recorded path:" if tools else "The tape has no tool call.")
    for call in tools[:_MAX_CALLS]:
        name = call.name
        if call.agent and call.agent not in top_ids:
            name = f"{agents[call.agent].name}/{name}"
        summary.append(f"  {name}({_json(call.arguments)}) {_outcome(call)}")
    if len(tools) > _MAX_CALLS:
        summary.append(f"  and {len(tools) - _MAX_CALLS} more calls")

    results = [line for line in lines if isinstance(line, entries.ResultLine) and line.agent in top_ids]
    if results:
        last = results[-1]
        if last.raised:
            summary.append(f"It raised {last.raised.shown}")
        else:
            summary.append(f"The result: {_json(last.result)}")
    return summary


def _outcome(call: entries.ToolLine) -> str:
    if call.raised:
        return f"raised {call.raised.shown}"
    return f"-> {_json(call.items or call.result)}"


def _is_part(agent: entries.AgentLine, top: entries.AgentLine) -> bool:
    """Whether an agent is `top`, or `top` resumed. A task that paused has one line for each part, all in one trace."""
    if agent.parent is not None:
        return False
    return agent.name == top.name and agent.task_id == top.task_id and _trace_id(agent) == _trace_id(top)


def _trace_id(agent: entries.AgentLine) -> str:
    return (agent.span or "")[:32]


def _in_order(lines: list[entries.Entry]) -> list[entries.ToolLine]:
    """List the tool calls in order of start. Ids compare only within a process, as each counts from a random number."""
    calls = (line for line in lines if isinstance(line, entries.ToolLine))
    ordered: list[entries.ToolLine] = []
    for _, of_one_process in itertools.groupby(calls, key=lambda call: call.id // _IDS_OF_A_PROCESS):
        ordered += sorted(of_one_process, key=lambda call: call.id)
    return ordered


def _json(encoded: Any) -> str:
    return json.dumps(untagged(encoded), ensure_ascii=False)


def _comment(text: str) -> str:
    """Make a comment of one line, with any line breaks and control characters escaped."""
    visible = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text[: 2 * _WIDTH])
    if len(visible) > _WIDTH:
        visible = visible[: _WIDTH - 3] + "..."
    return f"# {visible}"
