"""The source of the test that `taskspan case` writes. Text from a trace is only ever a comment or a string literal."""

import itertools
import json
import re
import textwrap
from typing import Any

from taskspan._replay.tape import entries
from taskspan._replay.tape.values import untagged

_WIDTH = 110
_MAX_CALLS = 40
_IDS_OF_A_PROCESS = 2**28


def identifier(text: str) -> str:
    return re.sub("[^a-z0-9]+", "_", text.lower()).strip("_")[:80] or "task"


def source_of(name: str, tape: str, lines: list[entries.Entry], entry: str | None, notes: list[str]) -> str:
    """`entry` must be a checked `module:function`."""
    agents = {line.id: line for line in lines if isinstance(line, entries.AgentLine)}
    top = next(iter(agents.values()), None)
    parts = {each.id for each in agents.values() if top and _is_part(each, top)}
    tools = _in_order(lines)
    story = [f"The brief: {_json(top.brief)}"] if top and top.brief is not None else []
    story.append("The recorded path:" if tools else "The tape has no tool call.")
    for call in tools[:_MAX_CALLS]:
        place = f"{agents[call.agent].name}/" if call.agent and call.agent not in parts else ""
        outcome = f"raised {call.raised.shown}" if call.raised else f"-> {_json(call.items or call.result)}"
        story.append(f"  {place}{call.name}({_json(call.arguments)}) {outcome}")
    if len(tools) > _MAX_CALLS:
        story.append(f"  and {len(tools) - _MAX_CALLS} more calls")
    results = [line for line in lines if isinstance(line, entries.ResultLine) and line.agent in parts]
    for line in results[-1:]:
        story.append(f"It raised {line.raised.shown}" if line.raised else f"The result: {_json(line.result)}")

    module, _, function = (entry or "").partition(":")
    imports = f"import pytest\n\nimport {module}" if entry else "import pytest"
    run = (
        [f"trial.run({module}.{function})"]
        if entry
        else ["# Import the agent's function, and call it with the recorded brief:", "# trial.run(function)"]
    )
    body = [
        *(_comment(line) for line in story),
        *(_comment(line) for note in notes for line in textwrap.wrap(note, _WIDTH)),
        *run,
        "",
        "# Replace the next line with what must hold, such as: assert trial.task.called('first_tool', 'second_tool')",
        'pytest.fail("this case has no assertion yet")',
    ]
    return (
        f"{imports}\n\n\n"
        "# If the fixed agent makes a call that the tape lacks, answer it with stubs={'tool_name': function}.\n"
        f"@pytest.mark.trials(times=5, min_pass=0.8, tape={json.dumps(tape)})\n"
        f"def test_{identifier(name)}(trial):\n{textwrap.indent(chr(10).join(body), '    ')}\n"
    )


def _is_part(agent: entries.AgentLine, top: entries.AgentLine) -> bool:
    """A task that paused has one line for each part, all in one trace."""
    is_same_trace = (agent.span or "")[:32] == (top.span or "")[:32]
    return agent.parent is None and (agent.name, agent.task_id) == (top.name, top.task_id) and is_same_trace


def _in_order(lines: list[entries.Entry]) -> list[entries.ToolLine]:
    """Ids give the order of start only within one process, since each counts from a random number."""
    calls = (line for line in lines if isinstance(line, entries.ToolLine))
    by_process = itertools.groupby(calls, key=lambda call: call.id // _IDS_OF_A_PROCESS)
    return [call for _, group in by_process for call in sorted(group, key=lambda call: call.id)]


def _json(encoded: Any) -> str:
    return json.dumps(untagged(encoded), ensure_ascii=False)


def _comment(text: str) -> str:
    """On one line, whatever line breaks and controls the text has."""
    visible = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text[: 2 * _WIDTH])
    return f"# {visible if len(visible) <= _WIDTH else visible[: _WIDTH - 3] + '...'}"
