"""`ReplayMiss`, and the words that say how a call differs from the nearest recorded one."""

import difflib
import json
from typing import Any

from taskspan._messages.hashes import message_essence
from taskspan._messages.history import shared_length
from taskspan._replay.ignoring import Patterns, without_ignored
from taskspan._replay.tape import entries
from taskspan._replay.tape.keys import compared_fields, request_key, value_key
from taskspan._replay.tape.reader import RecordedAgent, RecordedExchange
from taskspan._replay.tape.secrets import without_keys
from taskspan._replay.tape.values import untagged

_MAX_LINES = 30
_WIDTH = 160
_COMPARED_CHARACTERS = 400
_MAX_COMPARED = 200


class ReplayMiss(Exception):
    """A replay met a call that its tape cannot answer. The real tool did not run, and nothing was sent.

    The message shows the nearest recorded call and how the new call differs. If the application catches the error,
    the `replay` block raises it again at its end.

    Example:
        ```python
        try:
            with taskspan.replay("refund.tape.jsonl"):
                support("Where is my order?")
        except taskspan.ReplayMiss as miss:
            print(miss)
        ```
    """


def nearest_tool(
    name: str, arguments: Any, within: str | None, candidates: list[RecordedAgent], all_agents: list[RecordedAgent]
) -> str:
    """Describe the most similar recorded tool call. `candidates` are the agents that the caller may stand for."""
    calls = [(agent, tool) for agent in all_agents for tool in agent.tools]
    if not calls:
        return "The tape has no tool calls."
    wanted = f"{name}{value_key(arguments)}"[:_COMPARED_CHARACTERS]

    def priority(call: tuple[RecordedAgent, entries.ToolLine]) -> tuple[bool, bool]:
        agent, tool = call
        return tool.name != name, agent not in candidates

    def similarity(call: tuple[RecordedAgent, entries.ToolLine]) -> tuple[bool, float, bool]:
        agent, tool = call
        recorded = f"{tool.name}{value_key(tool.arguments)}"[:_COMPARED_CHARACTERS]
        ratio = difflib.SequenceMatcher(None, wanted, recorded).ratio()
        return tool.name == name, ratio, agent in candidates

    # Comparing texts is slow, so only the likeliest calls are compared.
    calls.sort(key=priority)
    agent, tool = max(calls[:_MAX_COMPARED], key=similarity)
    nearest = f"The nearest recording is {shown(tool.name, tool.arguments)}, {where(agent)}."
    if tool.name != name:
        return nearest
    if value_key(tool.arguments) != value_key(arguments):
        return f"{nearest}\n{_difference(untagged(tool.arguments), untagged(arguments))}"
    if agent not in candidates and agent.entry.name:
        return f"{nearest}\nTo answer from that agent, pass agent={agent.label!r}."
    if tool.within == within:
        return nearest
    if tool.within:
        return f"{nearest}\nThat call was made inside the tool {tool.within!r}."
    return f"{nearest}\nIt was not nested."


def nearest_request(path: str, body: dict[str, Any], agents: list[RecordedAgent], ignore: Patterns) -> str:
    """Describe the recorded request that shares the most leading messages with this request, ignored text apart."""
    body = without_ignored(body, ignore)
    key = request_key(path, body)
    requests: list[tuple[RecordedAgent, RecordedExchange]] = []
    for agent in dict.fromkeys(agents):
        exchanges = [exchange for exchange in agent.exchanges if exchange.request.path == path]
        requests += [(agent, _without_ignored(exchange, ignore)) for exchange in exchanges]
    if not requests:
        return "The tape has no such request."

    def similarity(request: tuple[RecordedAgent, RecordedExchange]) -> tuple[int, int]:
        _, exchange = request
        length_difference = abs(len(exchange.message_keys) - len(key.messages))
        return shared_length(exchange.message_keys, key.messages), -length_difference

    agent, exchange = max(requests, key=similarity)
    shared = shared_length(exchange.message_keys, key.messages)
    difference = _difference(_excerpt(exchange.body, shared), _excerpt(body, shared))
    if not difference:
        difference = f"To answer from it, pass agent={agent.label!r}."
    return f"The nearest recording has {len(exchange.message_keys)} message(s), {where(agent)}.\n{difference}"


def _without_ignored(exchange: RecordedExchange, ignore: Patterns) -> RecordedExchange:
    """Copy a recorded request for comparison, with placeholders for its ignored text and with no response."""
    if not ignore:
        return exchange
    body = without_ignored(exchange.body, ignore)
    return RecordedExchange(exchange.request, body, request_key(exchange.request.path, body).messages)


def _excerpt(body: dict[str, Any], start: int) -> dict[str, Any]:
    """Return a request's compared fields, and its two messages from the index `start`."""
    excerpt = compared_fields(body)
    messages = body.get("messages") or ()
    for index, message in enumerate(messages[start : start + 2], start):
        excerpt[f"message {index}"] = message_essence(message)
    return excerpt


def stub_hint(name: str) -> str:
    return f"To answer it yourself, pass stubs={{{name!r}: function}}, or --stub {name}=MODULE:FUNCTION."


def shown(name: str, arguments: Any) -> str:
    """Write a tool call as `name(arguments)`, with long arguments cut short."""
    return f"{name}({_short(value_key(arguments))})"


def where(agent: RecordedAgent) -> str:
    """Say where on the tape a call was made. The calls outside any agent have a label but no name."""
    return f"in the agent {agent.label}" if agent.entry.name else agent.label


def _difference(recorded: Any, now: Any) -> str:
    """Return a short unified diff of two values, which is empty if they are equal."""
    diff = difflib.unified_diff(_lines(recorded), _lines(now), "recorded", "now", n=1, lineterm="")
    lines = [line for line in diff if not line.startswith("@")]
    if len(lines) > _MAX_LINES:
        lines = [*lines[:_MAX_LINES], "…"]
    return "\n".join(lines)


def _lines(value: Any) -> list[str]:
    """Write a value as short lines of JSON for a diff, with API keys hidden."""
    text = without_keys(json.dumps(value, indent=1, sort_keys=True, ensure_ascii=False, default=str))
    # A long text is one line of JSON, in which the change would be hard to see.
    lines = text.replace("\\n", "\\n\n").replace(". ", ".\n").splitlines()
    return [line[start : start + _WIDTH] for line in lines for start in range(0, len(line), _WIDTH)]


def _short(text: str) -> str:
    return text if len(text) <= _WIDTH else f"{text[:_WIDTH]}…"
