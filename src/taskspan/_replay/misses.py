"""`ReplayMiss`, and the words that say how a call differs from the nearest recorded one."""

import difflib
import json
from typing import Any

from taskspan._messages.hashes import message_essence
from taskspan._messages.history import shared_length
from taskspan._replay.tape import entries
from taskspan._replay.tape.keys import RequestKey, compared_fields, value_key
from taskspan._replay.tape.reader import RecordedAgent
from taskspan._replay.tape.secrets import without_keys
from taskspan._replay.tape.values import untagged

_MAX_LINES = 30
_WIDTH = 160
_COMPARED_CHARACTERS = 400
_MAX_COMPARED = 200


class ReplayMiss(Exception):
    """A replay met a call that its tape cannot answer. The real tool did not run, and nothing was sent."""


def nearest_tool(
    name: str, arguments: Any, within: str | None, own: list[RecordedAgent], everyone: list[RecordedAgent]
) -> str:
    found = [(node, tool) for node in everyone for tool in node.tools]
    found.sort(key=lambda each: (each[1].name != name, each[0] not in own))
    if not found:
        return "The tape has no tool calls."
    wanted = f"{name}{value_key(arguments)}"[:_COMPARED_CHARACTERS]

    def likeness(each: tuple[RecordedAgent, entries.ToolLine]) -> tuple[bool, float, bool]:
        node, tool = each
        recorded = f"{tool.name}{value_key(tool.arguments)}"[:_COMPARED_CHARACTERS]
        return tool.name == name, difflib.SequenceMatcher(None, wanted, recorded).ratio(), node in own

    node, tool = max(found[:_MAX_COMPARED], key=likeness)
    lines = [f"The nearest recording is {shown(tool.name, tool.arguments)}, {where(node)}."]
    if tool.name == name and value_key(tool.arguments) != value_key(arguments):
        lines.append(_difference(untagged(tool.arguments), untagged(arguments)))
    elif tool.name == name and node not in own and node.entry.name:
        lines.append(f"To answer from that agent, pass agent={node.label!r}.")
    elif tool.name == name and tool.within != within:
        lines.append(f"That call was made inside the tool {tool.within!r}." if tool.within else "It was not nested.")
    return "\n".join(lines)


def nearest_request(key: RequestKey, body: dict[str, Any], nodes: list[RecordedAgent]) -> str:
    found = [(node, each) for node in nodes for each in node.exchanges if each.request.path == key.path]
    if not found:
        return "The tape has no such request."

    def likeness(pair: Any) -> tuple[int, int]:
        recorded = pair[1].message_keys
        return shared_length(recorded, key.messages), -abs(len(recorded) - len(key.messages))

    node, exchange = max(found, key=likeness)
    same = shared_length(exchange.message_keys, key.messages)

    def rest(request: dict[str, Any]) -> dict[str, Any]:
        messages = enumerate((request.get("messages") or ())[same : same + 2], same)
        return {**compared_fields(request), **{f"message {at}": message_essence(each) for at, each in messages}}

    difference = _difference(rest(exchange.body), rest(body)) or f"To answer from it, pass agent={node.label!r}."
    return f"The nearest recording has {len(exchange.message_keys)} message(s), {where(node)}.\n{difference}"


def stub_hint(name: str) -> str:
    return f"To answer it yourself, pass stubs={{{name!r}: function}}, or --stub {name}=MODULE:FUNCTION."


def shown(name: str, arguments: Any) -> str:
    return f"{name}({_short(value_key(arguments))})"


def where(node: RecordedAgent) -> str:
    return f"in the agent {node.label}" if node.entry.name else node.label


def _difference(recorded: Any, now: Any) -> str:
    before, after = (_lines(each) for each in (recorded, now))
    lines = [
        line for line in difflib.unified_diff(before, after, "recorded", "now", n=1, lineterm="") if line[0] != "@"
    ]
    return "\n".join(lines[:_MAX_LINES] + ["…"] * bool(lines[_MAX_LINES:]))


def _lines(value: Any) -> list[str]:
    text = without_keys(json.dumps(value, indent=1, sort_keys=True, ensure_ascii=False, default=str))
    # A long text is one line of JSON, in which the change would be hard to see.
    lines = text.replace("\\n", "\\n\n").replace(". ", ".\n").splitlines()
    return [line[at : at + _WIDTH] for line in lines for at in range(0, len(line), _WIDTH)]


def _short(text: str) -> str:
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]}…"
