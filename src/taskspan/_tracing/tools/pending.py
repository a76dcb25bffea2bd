"""Keeps each pending call with the right agent, and finds the one that a starting tool answers.

`pending_call.py` has a call's states, and `pending_store.py` the collections that hold the calls.
"""

import atexit
import os
from collections.abc import Iterable
from typing import Any
from weakref import WeakSet

from opentelemetry.trace import Tracer

from taskspan._base.guard import guarded
from taskspan._base.locks import state_lock
from taskspan._content import choices
from taskspan._records.steps import NOTHING, ToolRecord
from taskspan._tracing.run import RunState
from taskspan._tracing.tools.arguments import is_same, passes_on
from taskspan._tracing.tools.pending_call import PendingCall, StartedCall, is_related
from taskspan._tracing.tools.pending_store import PendingCalls, SharedPendingCalls

_outside: PendingCalls = SharedPendingCalls()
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
    """Drop the blocks that have waited for too long, and end their held spans."""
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
            if calls is nearest and (open_run or is_related(best, run, trace_id)):
                return best, True
            # A block from before a pause has only its name to go by, wherever in the task it is run.
            if best.arguments is NOTHING and is_related(best, run, trace_id):
                return best, True
    return None, False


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
