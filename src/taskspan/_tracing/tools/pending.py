"""The tool calls that a model has asked for, and whose results it has not been sent yet.

Each is a `PendingCall`, which is in one of three states. Only this file changes it.

    state    meaning                                         becomes
    waiting  Nothing has run it yet.                         guessed or claimed, when a tool starts
    guessed  A tool with its name but other arguments has    claimed, when a better match starts;
             started.                                        waiting, when the tool pauses
    claimed  A tool with its id or its arguments has         waiting, when the tool pauses;
             started, or was inferred from its result.       guessed or claimed, when a failed tool is tried again

After a pause the arguments are unknown, so calls are guessed by name until `recall_arguments` sorts them out.
"""

import atexit
import os
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol
from weakref import WeakSet

from opentelemetry.trace import SpanContext, Tracer

from taskspan._base.guard import guarded
from taskspan._base.index import Index
from taskspan._base.locks import state_lock
from taskspan._base.recent import Recent
from taskspan._content import choices
from taskspan._messages.hashes import fingerprint
from taskspan._records.steps import NOTHING, Failure, ToolRecord
from taskspan._tracing.conversations import AskedCall, Conversation
from taskspan._tracing.run import RunState
from taskspan._tracing.spans import Destination
from taskspan._tracing.tools.arguments import fingerprint_if_small, is_same, passes_on, value_hashes

MAX_PENDING = 2048
MAX_SECONDS = 3600
_MAX_CANDIDATES = 16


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


class PendingCalls:
    """Pending calls by id. Some gateways give several calls of one response the same id, and those queue up."""

    def __init__(self) -> None:
        self._by_id = Recent[list[PendingCall]](MAX_PENDING, MAX_SECONDS)

    def __len__(self) -> int:
        return len(self._by_id)

    def put(self, pending: PendingCall) -> list[PendingCall]:
        """Store a block. Gives the blocks that it replaced or pushed out, whose held spans the caller must end."""
        with state_lock:
            queue = self._by_id.get(pending.id)
            if queue and queue[0].response == pending.response:
                queue.append(pending)
                return []
            return _flat(self._by_id.put(pending.id, [pending]))

    def with_id(self, call_id: str) -> list[PendingCall]:
        return self._by_id.get(call_id) or []

    def pop(self, call_id: str) -> PendingCall | None:
        """Remove and give the oldest block with this id."""
        with state_lock:
            queue = self.with_id(call_id)
            if len(queue) == 1:
                self._by_id.pop(call_id)
            return queue.pop(0) if queue else None

    def values(self) -> list[PendingCall]:
        return _flat(self._by_id.values())

    def of_task(self, task_id: str) -> list[PendingCall]:
        return [block for block in self.values() if block.task_id == task_id]

    def candidates(self, run: RunState | None, name: str, arguments: Any, trace_id: int) -> list[PendingCall]:
        """The blocks that a call of `name` may answer, oldest first."""
        return [block for block in self.values() if block.name == name and _is_free(block)]

    def expire(self) -> list[PendingCall]:
        return _flat(self._by_id.expire())

    def clear(self) -> list[PendingCall]:
        return _flat(self._by_id.clear())


class _SharedPendingCalls(PendingCalls):
    """Holds what all tasks have left unanswered. It is indexed, so that no task has to read the blocks of the others.

    A block is found by its task, its trace, all its values together, or the rarest of them. The last serves a call
    that has more arguments than the model gave.
    """

    def __init__(self) -> None:
        super().__init__()
        self._index = Index[PendingCall]()

    def put(self, pending: PendingCall) -> list[PendingCall]:
        name = pending.name
        hashes = value_hashes(pending.arguments)
        keys: set[Hashable] = {("trace", name, pending.chat.trace_id)}
        if pending.task_id:
            keys.add(("task", pending.task_id))
        else:
            keys.add(("no task", name))
        with state_lock:
            if pending.arguments:
                keys.add(("values", name, hash(frozenset(hashes))))
            if hashes:
                value_keys = [("value", name, value_hash) for value_hash in hashes]
                rarest_key = min(value_keys, key=self._index.count)
                keys.add(rarest_key)
            self._index.add(pending, keys)
            return self._removed(super().put(pending))

    def pop(self, call_id: str) -> PendingCall | None:
        with state_lock:
            pending = super().pop(call_id)
            if pending:
                self._index.discard([pending])
            return pending

    def of_task(self, task_id: str) -> list[PendingCall]:
        with state_lock:
            return list(self._index.newest_first(("task", task_id)))[::-1]

    def candidates(self, run: RunState | None, name: str, arguments: Any, trace_id: int) -> list[PendingCall]:
        hashes = value_hashes(arguments)
        keys: list[Hashable] = [("values", name, hash(frozenset(hashes)))]
        keys += [("value", name, value_hash) for value_hash in hashes]
        if trace_id:
            keys.append(("trace", name, trace_id))
        if run is None:
            keys.append(("no task", name))
        blocks = {block for key in keys for block in self._newest_free(key)}
        if run:
            blocks.update(block for block in self.of_task(run.task.id) if block.name == name and _is_free(block))
        # Every call passes on empty arguments, so those do not show that it answers another task's block.
        return self._index.in_order(block for block in blocks if block.arguments or _is_related(block, run, trace_id))

    def _newest_free(self, key: Hashable) -> list[PendingCall]:
        """The latest free blocks under `key`. No response is cut short, since its blocks are answered in order."""
        free: list[PendingCall] = []
        finished = []
        for block in self._index.newest_first(key):
            if len(free) >= _MAX_CANDIDATES and block.response != free[-1].response:
                break
            if _is_free(block):
                free.append(block)
            elif block.call and block.call.record.ended_at is not None:
                finished.append(block)
        # A call that has succeeded only waits for its result to be sent, and that finds it by id.
        self._index.discard(finished)
        return free

    def expire(self) -> list[PendingCall]:
        with state_lock:
            return self._removed(super().expire())

    def clear(self) -> list[PendingCall]:
        with state_lock:
            return self._removed(super().clear())

    def _removed(self, gone: list[PendingCall]) -> list[PendingCall]:
        self._index.discard(gone)
        return gone


def _flat(queues: list[list[PendingCall]]) -> list[PendingCall]:
    return [pending for queue in queues for pending in queue]


_outside: PendingCalls = _SharedPendingCalls()
"""For calls outside any agent, and for those that outlast theirs."""

_tracers_with_exit_handler: WeakSet[Tracer] = WeakSet()


def add(pending: PendingCall) -> None:
    """Store a block with the nearest agent that is still running, or else with the blocks outside any agent."""
    if choices.is_withheld_tool(pending.name):
        # The application has the arguments from now on, though the tool may run much later or never.
        choices.tool_limits.lower(pending.chat.trace_id, "off")
    with state_lock:
        run = _nearest_open(pending.run)
        if run is None:
            calls = _outside
        elif run.pending is None:
            calls = run.pending = PendingCalls()
            # The result may still come in a later task, as when a person has to approve the call.
            run.at_end(lambda: _move_outside(calls))
        else:
            calls = run.pending
        pushed_out = calls.put(pending)
    _end_calls(pushed_out)


def _nearest_open(run: RunState | None) -> RunState | None:
    """The first run that has not ended, among `run` and the runs above it."""
    while run is not None and run.has_ended:
        run = run.parent
    return run


def reachable_from(run: RunState | None) -> list[PendingCalls]:
    """The collections in which a call made in `run` may be pending, nearest first. Empty ones are left out."""
    reachable = []
    if run:
        reachable = [enclosing.pending for enclosing in run.and_above() if enclosing.pending]
    if _outside:
        reachable.append(_outside)
    return reachable


def expire(reachable: Iterable[PendingCalls]) -> None:
    """Drop the blocks that have waited for longer than `MAX_SECONDS`, and end their held spans."""
    for calls in reachable:
        _end_calls(calls.expire())


def _find_by_id(run: RunState | None, call_id: str) -> PendingCall | None:
    """The nearest block with this id. If several share the id, the first that is still waiting is preferred."""
    for calls in reachable_from(run):
        queue = calls.with_id(call_id)
        if queue:
            return min(queue, key=lambda block: block.state != "waiting", default=None)
    return None


def is_pending(run: RunState | None, pending: PendingCall) -> bool:
    """Whether the block still awaits its result, in a collection that `run` can reach."""
    return any(pending in calls.with_id(pending.id) for calls in reachable_from(run))


def unclaimed(run: RunState, trace_id: int) -> list[PendingCall]:
    """The calls that `run` and its subagents were asked for, and that nothing has run yet."""
    with state_lock:
        blocks: list[PendingCall] = []
        for open_run in dict.fromkeys((run, *run.task.open_runs)):
            if open_run.pending and run in open_run.and_above():
                blocks += open_run.pending.values()
        blocks += [block for block in _outside.of_task(run.task.id) if block.chat.trace_id == trace_id]

    return [block for block in blocks if block.state == "waiting"]


def discard(run: RunState, call_ids: set[str]) -> None:
    """Forget these calls of `run`'s task, unless they are running: a paused task's state holds them."""
    with state_lock:
        for calls in reachable_from(run):
            for block in calls.of_task(run.task.id):
                if block.id in call_ids and block.state == "waiting":
                    calls.pop(block.id)


def claim(
    run: RunState | None, record: ToolRecord, arguments: Any, trace_id: int, *, may_guess: bool
) -> tuple[PendingCall | None, StartedCall | None]:
    """Claim the block that a starting call answers.

    Gives the block, and the earlier call that was taken to answer it, which the caller must end. With `may_guess`,
    the tool's name is enough if no block has the call's arguments.
    """
    # The block is found and claimed under one lock, so that a call in another thread takes the next block.
    with state_lock:
        if record.call_id:
            block = _find_by_id(run, record.call_id)
            is_guess = False
        else:
            block, is_guess = _find_by_arguments(run, record.name, arguments, trace_id, may_guess)
        if block is None:
            return None, None
        return block, block.claim(is_guess=is_guess)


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


def _find_by_arguments(
    run: RunState | None, name: str, arguments: Any, trace_id: int, may_guess: bool
) -> tuple[PendingCall | None, bool]:
    """The block that a call of `name` answers, and whether it matches by name alone."""
    open_run = _nearest_open(run)
    nearest = open_run.pending if open_run else _outside
    with state_lock:
        for calls in reachable_from(run):
            free = calls.candidates(run, name, arguments, trace_id)
            if not free:
                continue
            # This trace comes first, then waiting blocks, then the latest response, since an earlier response may
            # have been abandoned. The sort is stable, so the blocks of one response stay in order.
            free.sort(key=lambda block: (block.chat.trace_id != trace_id, block.state != "waiting", -block.at))
            for matches in (is_same, passes_on):
                for block in free:
                    if matches(arguments, block.arguments):
                        return block, False

            best = free[0]
            if not may_guess or best.state != "waiting":
                continue
            if calls is nearest and (open_run or _is_related(best, run, trace_id)):
                return best, True
            # A block from before a pause has only its name to go by, wherever in the task it is run.
            if best.arguments is NOTHING and _is_related(best, run, trace_id):
                return best, True
    return None, False


def _is_free(pending: PendingCall) -> bool:
    """Whether a starting call may claim the block. A claimed block is free if its call failed, to allow a retry."""
    return pending.state != "claimed" or bool(pending.call and pending.call.record.failure)


def _is_related(pending: PendingCall, run: RunState | None, trace_id: int) -> bool:
    """Whether the block and a call in `run` belong to the same work. A `trace_id` of 0 means that there is no trace."""
    if run and pending.task_id:
        return pending.task_id == run.task.id
    if run or pending.task_id:
        # Only one side is in a task, so nothing but a shared trace can connect the two.
        return trace_id != 0 and trace_id == pending.chat.trace_id
    return trace_id in (0, pending.chat.trace_id)


def _move_outside(calls: PendingCalls) -> None:
    """Move the waiting blocks of an agent that has ended to `_outside`, where a later task can answer them."""
    for pending in calls.clear():
        if pending.state == "waiting":
            pending.sensitive = pending.run.task.sensitive if pending.run else ()
            pending.run = None
            add(pending)


def _end_calls(gone: Iterable[PendingCall]) -> None:
    """End the held spans of blocks for which no result will be seen."""
    for pending in gone:
        if pending.call:
            pending.call.end()


@guarded
def end_held_outside() -> None:
    """End the spans that no agent's end will release."""
    held = [block for block in _outside.values() if block.call and not block.call.record.agent]
    _end_calls(held)


def end_held_at_exit(tracer: Tracer) -> None:
    """Have the held spans ended when the process exits, before the provider of `tracer` shuts down."""
    # Exit handlers run in reverse order, so this one runs before that of the tracer's provider, which exists by now.
    if tracer not in _tracers_with_exit_handler:
        _tracers_with_exit_handler.add(tracer)
        atexit.register(end_held_outside)


def forget() -> None:
    """Drop the blocks outside any agent, without ending their spans."""
    _outside.clear()


if hasattr(os, "register_at_fork"):
    # The held spans are the parent's to export.
    os.register_at_fork(after_in_child=forget)
