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
from taskspan._records.steps import NOTHING, Failure, ToolRecord
from taskspan._tracing.run import RunState
from taskspan._tracing.spans import Destination
from taskspan._tracing.tools.arguments import fingerprint_if_small, is_same, passes_on, value_hashes

MAX_PENDING = 2048
MAX_SECONDS = 3600
_MAX_CANDIDATES = 16


class StartedCall(Protocol):
    """A tool call that has a span, which may be held open until the result is sent to the model."""

    record: ToolRecord
    tool_use: "PendingCall | None"
    fingerprint: int | None
    is_guess: bool

    def stop(self, at: int | None = None) -> None: ...
    def sent_to_model(self, result: Any, failure: Failure | None) -> None: ...
    def end(self) -> None: ...


@dataclass(slots=True, eq=False)
class PendingCall:
    """One `tool_use` block."""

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

    task_id: str | None = None
    sensitive: tuple[str, ...] = ()
    """Those of its task, once its agent has ended."""

    state: Literal["waiting", "guessed", "claimed"] = "waiting"
    call: StartedCall | None = None
    """The call that answers it. It is `None` for a moment after `claim`, while the call's span starts."""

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
        """Name the call for which the block was claimed."""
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
        for each in (self, other):
            if each.call:
                each.call.tool_use = each
                each.call.record.call_id = each.id


class PendingCalls:
    """Pending calls by id. Some gateways give several calls of one response the same id, and those queue up."""

    def __init__(self) -> None:
        self._by_id = Recent[list[PendingCall]](MAX_PENDING, MAX_SECONDS)

    def __len__(self) -> int:
        return len(self._by_id)

    def put(self, pending: PendingCall) -> list[PendingCall]:
        """Gives the calls that this replaced or pushed out."""
        with state_lock:
            if (queue := self._by_id.get(pending.id)) and queue[0].response == pending.response:
                queue.append(pending)
                return []
            return _flat(self._by_id.put(pending.id, [pending]))

    def with_id(self, call_id: str) -> list[PendingCall]:
        return self._by_id.get(call_id) or []

    def pop(self, call_id: str) -> PendingCall | None:
        with state_lock:
            queue = self.with_id(call_id)
            if len(queue) == 1:
                self._by_id.pop(call_id)
            return queue.pop(0) if queue else None

    def values(self) -> list[PendingCall]:
        return _flat(self._by_id.values())

    def of_task(self, task_id: str) -> list[PendingCall]:
        return [each for each in self.values() if each.task_id == task_id]

    def candidates(self, run: RunState | None, name: str, arguments: Any, trace_id: int) -> list[PendingCall]:
        """The blocks that a call of `name` may answer, oldest first."""
        return [each for each in self.values() if each.name == name and _is_free(each)]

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
        name, hashes = pending.name, value_hashes(pending.arguments)
        keys: set[Hashable] = {("trace", name, pending.chat.trace_id)}
        keys.add(("task", pending.task_id) if pending.task_id else ("no task", name))
        with state_lock:
            if pending.arguments:
                keys.add(("values", name, hash(frozenset(hashes))))
            if hashes:
                keys.add(min((("value", name, each) for each in hashes), key=self._index.count))
            self._index.add(pending, keys)
            return self._removed(super().put(pending))

    def pop(self, call_id: str) -> PendingCall | None:
        with state_lock:
            if pending := super().pop(call_id):
                self._index.discard([pending])
            return pending

    def of_task(self, task_id: str) -> list[PendingCall]:
        with state_lock:
            return list(self._index.newest_first(("task", task_id)))[::-1]

    def candidates(self, run: RunState | None, name: str, arguments: Any, trace_id: int) -> list[PendingCall]:
        hashes = value_hashes(arguments)
        keys: list[Hashable] = [("values", name, hash(frozenset(hashes)))]
        keys += [("value", name, each) for each in hashes]
        if trace_id:
            keys.append(("trace", name, trace_id))
        if run is None:
            keys.append(("no task", name))
        found = {each for key in keys for each in self._newest_free(key)}
        if run:
            found.update(each for each in self.of_task(run.task.id) if each.name == name and _is_free(each))
        # Every call passes on empty arguments, so those do not show that it answers another task's block.
        return self._index.in_order(each for each in found if each.arguments or _is_related(each, run, trace_id))

    def _newest_free(self, key: Hashable) -> list[PendingCall]:
        """Stops only between responses, since the blocks of one response are answered in order."""
        free: list[PendingCall] = []
        finished = []
        for each in self._index.newest_first(key):
            if len(free) >= _MAX_CANDIDATES and each.response != free[-1].response:
                break
            if _is_free(each):
                free.append(each)
            elif each.call and each.call.record.ended_at is not None:
                finished.append(each)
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
    with state_lock:
        run = next((each for each in pending.run.and_above() if not each.has_ended), None) if pending.run else None
        if run and run.pending is None:
            calls = run.pending = PendingCalls()
            # The result may still come in a later task, as when a person has to approve the call.
            run.at_end(lambda: _move_outside(calls))
        gone = (_outside if run is None or run.pending is None else run.pending).put(pending)
    _end_calls(gone)


def reachable_from(run: RunState | None) -> list[PendingCalls]:
    """Where a call in `run` may be pending, nearest first. Only those that hold any are given."""
    found = [each.pending for each in run.and_above() if each.pending] if run else []
    return [*found, _outside] if _outside else found


def expire(reachable: Iterable[PendingCalls]) -> None:
    for calls in reachable:
        _end_calls(calls.expire())


def _find_by_id(run: RunState | None, call_id: str) -> PendingCall | None:
    queue = next(filter(None, (calls.with_id(call_id) for calls in reachable_from(run))), [])
    return min(queue, key=lambda pending: pending.state != "waiting", default=None)


def is_pending(run: RunState | None, pending: PendingCall) -> bool:
    return any(pending in calls.with_id(pending.id) for calls in reachable_from(run))


def unclaimed(run: RunState, trace_id: int) -> list[PendingCall]:
    """The calls that `run` and its subagents were asked for, and that nothing has run yet."""
    with state_lock:
        below = [each.pending for each in {run: None, **run.task.open_runs} if each.pending and run in each.and_above()]
        found = [each for calls in below for each in calls.values()]
        found += [each for each in _outside.of_task(run.task.id) if each.chat.trace_id == trace_id]
    return [each for each in found if each.state == "waiting"]


def discard(run: RunState, call_ids: set[str]) -> None:
    """Forget these calls of `run`'s task, unless they are running: a paused task's state holds them."""
    with state_lock:
        for calls in reachable_from(run):
            for each in calls.of_task(run.task.id):
                if each.id in call_ids and each.state == "waiting":
                    calls.pop(each.id)


def claim(
    run: RunState | None, record: ToolRecord, arguments: Any, trace_id: int, *, may_guess: bool
) -> tuple[PendingCall | None, StartedCall | None]:
    """Claim the block that a starting call answers. Gives it, and the earlier call that was taken to answer it."""
    # The block is found and claimed under one lock, so that a call in another thread takes the next block.
    with state_lock:
        if record.call_id:
            found, is_guess = _find_by_id(run, record.call_id), False
        else:
            found, is_guess = _find_by_arguments(run, record.name, arguments, trace_id, may_guess)
        if found is None:
            return None, None
        return found, found.claim(is_guess=is_guess)


def recall_arguments(blocks: list[PendingCall], inputs: Mapping[str, Any]) -> None:
    """Give blocks from before a pause their arguments, by id, and with them the calls that really answer them."""
    with state_lock:
        for block in blocks:
            block.arguments = inputs.get(block.id, NOTHING)
        for block in blocks:
            if block.arguments is NOTHING or block.state == "claimed":
                continue
            wanted = fingerprint_if_small(block.arguments)
            guesses = (each for each in blocks if each.state == "guessed" and each.name == block.name)
            other = next((each for each in guesses if each.call and each.call.fingerprint == wanted), None)
            if other:
                block._take_call_of(other)


def _find_by_arguments(
    run: RunState | None, name: str, arguments: Any, trace_id: int, may_guess: bool
) -> tuple[PendingCall | None, bool]:
    """The block that a call of `name` answers, and whether it matches by name alone."""
    open_run = next((each for each in run.and_above() if not each.has_ended), None) if run else None
    nearest = open_run.pending if open_run else _outside
    with state_lock:
        for calls in reachable_from(run):
            free = calls.candidates(run, name, arguments, trace_id)
            # The latest response first, since an earlier one may have been abandoned; within it, in order.
            free.sort(key=lambda each: (each.chat.trace_id != trace_id, each.state != "waiting", -each.at))
            for matches in (is_same, passes_on):
                if found := next((each for each in free if matches(arguments, each.arguments)), None):
                    return found, False
            is_near = calls is nearest and free and (open_run or _is_related(free[0], run, trace_id))
            # A block from before a pause has only its name to go by, wherever in the task it is run.
            is_near = is_near or (free and free[0].arguments is NOTHING and _is_related(free[0], run, trace_id))
            if may_guess and is_near and free[0].state == "waiting":
                return free[0], True
    return None, False


def _is_free(pending: PendingCall) -> bool:
    """A call that failed may be tried again."""
    return pending.state != "claimed" or bool(pending.call and pending.call.record.failure)


def _is_related(pending: PendingCall, run: RunState | None, trace_id: int) -> bool:
    if pending.task_id or run:
        return pending.task_id == run.task.id if run and pending.task_id else 0 != trace_id == pending.chat.trace_id
    return trace_id in (0, pending.chat.trace_id)


def _move_outside(calls: PendingCalls) -> None:
    for pending in calls.clear():
        if pending.state == "waiting":
            pending.sensitive = pending.run.task.sensitive if pending.run else ()
            pending.run = None
            add(pending)


def _end_calls(gone: Iterable[PendingCall]) -> None:
    for pending in gone:
        if pending.call:
            pending.call.end()


@guarded
def end_held_outside() -> None:
    """End the spans that no agent's end will release."""
    _end_calls([each for each in _outside.values() if each.call and not each.call.record.agent])


def end_held_at_exit(tracer: Tracer) -> None:
    # Exit handlers run in reverse order, so this one runs before that of the tracer's provider, which exists by now.
    if tracer not in _tracers_with_exit_handler:
        _tracers_with_exit_handler.add(tracer)
        atexit.register(end_held_outside)


def forget() -> None:
    _outside.clear()


if hasattr(os, "register_at_fork"):
    # The held spans are the parent's to export.
    os.register_at_fork(after_in_child=forget)
