"""Bounded collections of pending calls: a plain one for each agent, and an indexed one that all tasks share."""

from collections.abc import Hashable
from typing import Any

from taskspan._base.index import Index
from taskspan._base.locks import state_lock
from taskspan._base.recent import Recent
from taskspan._tracing.run import RunState
from taskspan._tracing.tools.arguments import value_hashes
from taskspan._tracing.tools.pending_call import PendingCall, is_free, is_related

MAX_PENDING = 2048
MAX_SECONDS = 3600
_MAX_CANDIDATES = 16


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
        return [block for block in self.values() if block.name == name and is_free(block)]

    def expire(self) -> list[PendingCall]:
        return _flat(self._by_id.expire())

    def clear(self) -> list[PendingCall]:
        return _flat(self._by_id.clear())


class SharedPendingCalls(PendingCalls):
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
            blocks.update(block for block in self.of_task(run.task.id) if block.name == name and is_free(block))
        # Every call passes on empty arguments, so those do not show that it answers another task's block.
        return self._index.in_order(block for block in blocks if block.arguments or is_related(block, run, trace_id))

    def _newest_free(self, key: Hashable) -> list[PendingCall]:
        """The latest free blocks under `key`. No response is cut short, since its blocks are answered in order."""
        free: list[PendingCall] = []
        finished = []
        for block in self._index.newest_first(key):
            if len(free) >= _MAX_CANDIDATES and block.response != free[-1].response:
                break
            if is_free(block):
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
