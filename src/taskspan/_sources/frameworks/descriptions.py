"""What an adapter says about a run or a tool call, as plain values. `steps.py` acts on them."""

from collections.abc import Callable, Collection, Hashable
from typing import Any, NamedTuple

from taskspan._records.steps import NOTHING, Failure

RUN_ERROR = "run_error"
"""The error type of a run whose framework reports a failure as a value, with no exception to name."""


class Outcome(NamedTuple):
    """What a value that a framework returned or yielded says about its step. The default says nothing."""

    result: Any = NOTHING
    failure: Failure | None = None
    is_paused: bool = False
    is_cancelled: bool = False
    text: str = ""
    """A piece of a streamed result. The pieces are joined, unless a whole `result` comes too."""

    pause_ids: Collection[Hashable] = ()
    """The framework's ids for what a paused run waits for. A run that `resumes` one of them is the same task."""


ReadOutcome = Callable[[Any], Outcome]


class AgentRun(NamedTuple):
    """A run that is about to begin."""

    name: str
    brief: Any
    read: ReadOutcome = Outcome
    """Reads the value that the run returns, or each item that it yields. The last result stands."""

    owner: object = None
    """The framework's agent. If it starts again directly inside its own run, as in a retry, that is the same run."""

    framework: str | None = None
    """The adapter's name in the `frameworks` setting."""

    resumes: Collection[Hashable] = ()
    """The ids that this run answers, among the `pause_ids` of an earlier run."""


class ToolCall(NamedTuple):
    """A tool call that is about to begin."""

    name: str
    arguments: Any
    id: str | None = None
    """The id of the `tool_use` block. Without it, the block is found by name and arguments."""

    read: ReadOutcome = Outcome
    """Reads the value that the tool returns, whether it ran or was played."""

    restore: Callable[[Any], Any] | None = None
    """Turns a result that `read` gave, or a stub's, into the framework's value, which is returned or yielded once.

    With it, a tape holds what `read` gave. Without it, a tape holds the returned value itself. Of a tool that yields,
    a tape holds what `read_item` gave.
    """

    function: Any = None
    """The application's own function, if known. A replay uses its types and its defaults."""

    read_item: ReadOutcome = Outcome
    """Reads each item, if the tool yields. The last result stands."""

    always_runs: bool = False
    """Whether the tool is part of the framework's own loop, as a handoff is, so that a replay must let it run."""
