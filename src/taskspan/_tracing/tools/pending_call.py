"""One tool call that a model has asked for, and whose result it has not been sent yet.

A `PendingCall` is in one of three states. Only this file changes the state.

    state    meaning                                         becomes
    waiting  Nothing has run it yet.                         guessed or claimed, when a tool starts
    guessed  A tool with its name but other arguments has    claimed, when a better match starts;
             started.                                        waiting, when the tool pauses
    claimed  A tool with its id or its arguments has         waiting, when the tool pauses;
             started, or was inferred from its result.       guessed or claimed, when a failed tool is tried again

After a pause the arguments are unknown, so calls are guessed by name until `recall_arguments` sorts them out.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from opentelemetry.trace import SpanContext

from taskspan._base.locks import state_lock
from taskspan._messages.hashes import fingerprint
from taskspan._records.steps import NOTHING, Failure, ToolRecord
from taskspan._tracing.conversations import AskedCall, Conversation
from taskspan._tracing.run import RunState
from taskspan._tracing.spans import Destination
from taskspan._tracing.tools.arguments import fingerprint_if_small


class StartedCall(Protocol):
    """What this module needs of a `ToolSpan`, whose span may be held open until the result is sent to the model."""

    record: ToolRecord
    tool_use: "PendingCall | None"
    fingerprint: int | None
    is_guess: bool

    def stop(self, at: int | None = None) -> None: ...
    def sent_to_model(self, result: Any, failure: Failure | None) -> None: ...
    def end(self) -> None: ...


@dataclass(slots=True, eq=False)
class PendingCall:
    """One `tool_use` block that awaits its result.

    `chat` is the span of the model call that asked for the tool, and `at` is when that call's response ended.
    """

    id: str
    name: str
    arguments: Any
    """`NOTHING` for a block from before a pause, until a request shows them again."""

    metric_name: str
    destination: Destination
    chat: SpanContext
    parent: SpanContext
    """Where its span goes if it is inferred."""

    run: RunState | None
    """`None` outside any agent, and once its agent has ended."""

    at: int
    response: object
    """Equal for all blocks of one response."""

    conversation: Conversation | None = None
    asked: AskedCall | None = None
    """Its place in its turn, by which loops are found. It is `None` outside any agent, and after a pause."""

    task_id: str | None = None
    sensitive: tuple[str, ...] = ()
    """The sensitive values of its task, which are copied here when its agent ends."""

    state: Literal["waiting", "guessed", "claimed"] = "waiting"
    call: StartedCall | None = None
    """The call that answers it. It is `None` for a moment after `claim`, while the call's span starts."""

    def arguments_hash(self) -> int | None:
        if self.asked:
            return self.asked.arguments_hash
        return None if self.arguments is NOTHING else fingerprint(self.arguments)

    def claim(self, *, is_guess: bool = False) -> StartedCall | None:
        """Reserve the block for a call that is about to start. Gives the call that had it before."""
        with state_lock:
            replaced = self.call
            if replaced and replaced.is_guess:
                replaced.tool_use = None
                replaced.record.call_id = None
            self.state = "guessed" if is_guess else "claimed"
            self.call = None
        return replaced

    def attach(self, call: StartedCall) -> None:
        """Set the call for which the block was claimed."""
        self.call = call

    def release(self, call: StartedCall) -> None:
        """Make the block wait again, unless another call has taken it from `call`."""
        with state_lock:
            if self.call is call:
                self.state = "waiting"
                self.call = None
                call.tool_use = None

    def response_ended(self, at: int) -> None:
        """A streamed block is pending before its response ends, but an inferred call starts only after that."""
        self.at = at

    def _take_call_of(self, other: "PendingCall") -> None:
        """The call that was guessed for `other` has this block's arguments, so the two blocks swap their calls."""
        self.call, other.call = other.call, self.call
        other.state = "guessed" if other.call else "waiting"
        self.state = "claimed"
        for block in (self, other):
            if block.call:
                block.call.tool_use = block
                block.call.record.call_id = block.id


def is_free(pending: PendingCall) -> bool:
    """Whether a starting call may claim the block. A claimed block is free if its call failed, to allow a retry."""
    return pending.state != "claimed" or bool(pending.call and pending.call.record.failure)


def is_related(pending: PendingCall, run: RunState | None, trace_id: int) -> bool:
    """Whether the block and a call in `run` belong to the same work. A `trace_id` of 0 means that there is no trace."""
    if run and pending.task_id:
        return pending.task_id == run.task.id
    if run or pending.task_id:
        # Only one side is in a task, so nothing but a shared trace can connect the two.
        return trace_id != 0 and trace_id == pending.chat.trace_id
    return trace_id in (0, pending.chat.trace_id)


def recall_arguments(blocks: list[PendingCall], inputs: Mapping[str, Any]) -> None:
    """Give blocks from before a pause their arguments, by id, and with them the calls that really answer them."""
    with state_lock:
        for block in blocks:
            block.arguments = inputs.get(block.id, NOTHING)
        for block in blocks:
            if block.arguments is NOTHING or block.state == "claimed":
                continue
            wanted = fingerprint_if_small(block.arguments)
            for other in blocks:
                is_guess_for_same_tool = other.state == "guessed" and other.name == block.name
                if is_guess_for_same_tool and other.call and other.call.fingerprint == wanted:
                    block._take_call_of(other)
                    break
