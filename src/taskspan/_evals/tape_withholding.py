"""Takes the values of tools with `content="off"` off a case's tape, which still has to play.

A call keeps the names of its arguments, so that the tool can be called. Every value becomes the mark that a trace has.
"""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from taskspan._content.choices import is_withheld_tool
from taskspan._content.marks import WITHHELD_VALUE
from taskspan._replay.tape import entries
from taskspan._replay.tape.values import TAG


def placeholder(value: Any) -> Any:
    """What stands for a withheld tool's arguments or result in a message."""
    if isinstance(value, dict) and TAG not in value:
        return dict.fromkeys(value, WITHHELD_VALUE)
    return WITHHELD_VALUE


def is_withheld_call(line: entries.Entry, tools: Collection[str]) -> bool:
    return isinstance(line, entries.ToolLine) and is_withheld_tool(line.name, tools)


def with_emptied_calls(lines: list[entries.Entry], tools: Collection[str]) -> list[entries.Entry]:
    """Empty the lines of withheld tools, and their exceptions wherever they went."""
    calls = [line for line in lines if isinstance(line, entries.ToolLine) and is_withheld_call(line, tools)]
    errors = [call.raised for call in calls]
    results = [call.result for call in calls if call.result and isinstance(call.result, dict)]
    emptied = []
    for line in lines:
        if isinstance(line, entries.ToolLine | entries.ResultLine) and line.raised and line.raised in errors:
            line = replace(line, raised=_emptied_error(line.raised))
        if isinstance(line, entries.ToolLine) and is_withheld_call(line, tools):
            result = None if line.result is None else WITHHELD_VALUE
            items = line.items and [WITHHELD_VALUE] * len(line.items)
            line = replace(line, arguments=placeholder(line.arguments), result=result, items=items)
        elif isinstance(line, entries.ToolLine):
            line = replace(line, arguments=_without(results, line.arguments), result=_without(results, line.result))
        elif isinstance(line, entries.ResultLine):
            line = replace(line, result=_without(results, line.result))
        elif isinstance(line, entries.AgentLine):
            line = replace(line, brief=_without(results, line.brief))
        emptied.append(line)
    return emptied


def _without(results: list[Any], encoded: Any) -> Any:
    """`encoded` with the mark in place of each withheld result that was handed on whole."""
    if isinstance(encoded, list):
        return [_without(results, item) for item in encoded]
    if not isinstance(encoded, dict):
        return encoded
    if encoded in results:
        return WITHHELD_VALUE
    return {key: _without(results, item) for key, item in encoded.items()}


def _emptied_error(raised: entries.Raised) -> entries.Raised:
    """Keep only an exception's classes, so that the application still catches it in a replay."""
    return entries.Raised(raised.classes, WITHHELD_VALUE, WITHHELD_VALUE, [WITHHELD_VALUE])


def without_inner_steps(lines: list[entries.Entry]) -> list[entries.Entry]:
    """Drop the steps that ran inside a tool with their content off. A played tool runs none of them."""
    agents: set[int | None] = set()
    requests: set[int] = set()
    used_parts: set[int] = set()
    for line in lines:
        match line:
            case entries.AgentLine() if line.parent in agents or (line.content_off and line.within):
                agents.add(line.id)
            case entries.RequestLine() if line.agent in agents or line.in_withheld_tool:
                requests.add(line.id)
            case entries.RequestLine():
                used_parts.update(line.messages, line.parts.values())

    def is_inside(line: entries.Entry) -> bool:
        match line:
            case entries.AgentLine():
                return line.id in agents
            case entries.ToolLine():
                return line.agent in agents or line.in_withheld_tool
            case entries.PartLine():
                return line.id not in used_parts
            case entries.RequestLine():
                return line.id in requests
            case entries.ResponseLine():
                return line.request in requests
        return line.agent in agents

    return [line for line in lines if not is_inside(line)]
