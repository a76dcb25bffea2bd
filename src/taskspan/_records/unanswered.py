"""Finds the tool calls that a model asked for, and of which neither a run nor a result was seen.

`capture()`, `read()` and the tree all use `find_unanswered`. A trace with content off has the names of the tools that
a response asked for but not their ids, so a call is matched by its id where that is known, and otherwise by its name.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple


@dataclass(eq=False, slots=True)
class ToolUse:
    """One `tool_use` block of a response."""

    name: str
    id: str | None
    arguments: Any
    agent: str | None
    asked_at: int
    """When the model call started."""


class SeenCall(NamedTuple):
    """A tool call that has a step of its own."""

    name: str
    id: str | None
    agent: str | None
    started_at: int


def find_unanswered(responses: Sequence[Sequence[ToolUse]], calls: Iterable[SeenCall]) -> dict[ToolUse, int]:
    """Return the blocks that no call answers, each with a time that gives its place among the calls.

    That time is the start of its model call, or of the last call that the same response asked for before it.
    """
    blocks = sorted((block for response in responses for block in response), key=attrgetter("asked_at"))
    answered_at = _match(blocks, sorted(calls, key=attrgetter("started_at")))
    unanswered = {}
    for response in responses:
        time = 0
        for block in response:
            time = max(time, answered_at.get(block, block.asked_at))
            if block not in answered_at:
                unanswered[block] = time
    return unanswered


def _match(blocks: list[ToolUse], calls: list[SeenCall]) -> dict[ToolUse, int]:
    """Give each block that was answered the start of its call. Both lists are in order of time."""
    by_id: defaultdict[str | None, list[ToolUse]] = defaultdict(list)
    for block in blocks:
        if block.id:
            by_id[block.id].append(block)
    answered_at: dict[ToolUse, int] = {}
    unmatched = []
    for call in calls:
        if call.id in by_id:
            _answer(by_id[call.id], call, answered_at)
        else:
            unmatched.append(call)

    by_name: defaultdict[str, list[ToolUse]] = defaultdict(list)
    for block in blocks:
        if block not in answered_at:
            by_name[block.name].append(block)
    # A call without an id may be one that the application made of its own accord, so those with an id choose first.
    for call in sorted(unmatched, key=lambda call: call.id is None):
        _answer(by_name[call.name], call, answered_at)
    return answered_at


def _answer(waiting: list[ToolUse], call: SeenCall, answered_at: dict[ToolUse, int]) -> None:
    """Take from `waiting` the block that the call answers: its own agent's if possible, and of the latest response."""
    earlier = waiting[: bisect_right(waiting, call.started_at, key=attrgetter("asked_at"))]
    if earlier:
        block = max(earlier, key=lambda block: (block.agent == call.agent, block.asked_at))
        waiting.remove(block)
        answered_at[block] = call.started_at
