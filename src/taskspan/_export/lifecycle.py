"""Background threads, forks and exits.

A span can end in a finalizer or a signal handler, so at any point of any thread, even one that holds a lock of ours.
Threads therefore talk through deques and `SimpleQueue`, which may be re-entered, and never through an `Event`.

A `Worker` is in one of these states:

| state     | `running` | `busy` | what moves it on                                                                |
|-----------|-----------|--------|---------------------------------------------------------------------------------|
| new       | no        | no     | `start`, `wake` or `call` starts it. It stays new if Python refuses the thread. |
| stepping  | yes       | yes    | The step returns. The jobs queued before the step then run, and it sleeps.      |
| sleeping  | yes       | no     | It steps again after the step's pause, or at once on `wake` or `call`.          |
| stopping  | no        | yes    | `stop` came during a step. It is stopped when that step returns.                |
| stopped   | no        | no     | Nothing. `stop` leads here from any state, and the worker never starts again.   |
| inherited | any       | any    | Nothing. In a forked child it takes no more steps, and its owner makes another. |

The process tells each registered `Participant` of two events:

| event | noticed by                                                     | method called  | order        |
|-------|----------------------------------------------------------------|----------------|--------------|
| fork  | Python's fork hook, or the next `notice_fork()` in the child   | `_after_fork`  | oldest first |
| exit  | the hooks of `hook_exits()`, and `atexit` if metrics are sent  | `_before_exit` | newest first |
"""

import functools
import os
import queue
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any, Protocol

from opentelemetry import context

from taskspan._base import clock
from taskspan._base.guard import guarded
from taskspan._base.time_limits import time_limits

task_deadline: ContextVar[float | None] = ContextVar("taskspan_task_deadline", default=None)
"""Set while a thread of the application writes a task that has ended: when it must stop waiting for locks."""


def lock_deadline() -> float:
    """Return when this thread must stop waiting for a lock: at the task's deadline, or else in a second."""
    return task_deadline.get() or clock.monotonic() + 1


def start_thread(name: str, target: Callable[[], object]) -> bool:
    """Run `target` in a daemon thread that no instrumentation traces.

    Returns `False` if Python refuses to start the thread, as it does while it exits.
    """

    def run() -> None:
        context.attach(context.Context({context._SUPPRESS_INSTRUMENTATION_KEY: True}))
        task_deadline.set(None)
        target()

    try:
        threading.Thread(target=run, name=f"taskspan-{name}", daemon=True).start()
    except RuntimeError:
        return False
    return True


def succeeds(job: Callable[[], object]) -> bool:
    """Run `job`, and return whether it neither raised nor returned `False`.

    `None` counts as success, since many exporters' `force_flush` returns nothing. Use this in our own threads only,
    because it would swallow a time limit of the host.
    """
    try:
        return job() is not False
    except Exception:
        return False


class Worker:
    """A thread that calls `step`, sleeps for as many seconds as that returns or until it is woken, and repeats."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._name = name
        self._step = guarded(step)
        self._jobs: deque[tuple[Callable[[], object], list[bool]]] = deque()
        self._wakeups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._unstarted = threading.Lock()
        """Taken for good by whoever starts or stops the worker, so that at most one thread is ever started."""
        self._pid = os.getpid()
        self.running = False
        self.busy = False

    def start(self) -> None:
        """Start the thread, unless it has been started or stopped before."""
        if not self._unstarted.acquire(blocking=False):
            return
        # Made anew to match the thread: gevent may have patched both, and a real queue blocks all its greenlets.
        self._wakeups = queue.SimpleQueue()
        self.running = True
        if not start_thread(self._name, self._run):
            self.running = False
            self._unstarted.release()

    def wake(self) -> None:
        self.start()
        if self._wakeups.empty():
            self._wakeups.put(None)

    def stop(self, deadline: float = 0) -> None:
        """Stop the thread for good, and wait until `deadline` for a step that has begun."""
        self._unstarted.acquire(blocking=False)
        self.running = False
        self._wakeups.put(None)
        clock.wait_until(lambda: not self.busy, deadline)

    def call(self, job: Callable[[], object], deadline: float) -> bool:
        """Have the thread run one more step and then `job`. True if that succeeded in time."""
        results: list[bool] = []
        self._jobs.append((job, results))
        self.wake()
        clock.wait_until(lambda: results or not self.running, deadline)
        return results == [True]

    def _run(self) -> None:
        while self.running and self._pid == os.getpid():
            jobs = [self._jobs.popleft() for _ in range(len(self._jobs))]
            self.busy = True
            seconds = self._step() if self.running else 0
            self.busy = False
            for job, results in jobs:
                results.append(succeeds(job))
            if seconds is None:
                # The step raised, and its guard has logged that.
                seconds = 1.0
            with suppress(queue.Empty):
                self._wakeups.get(timeout=seconds)
        # A greenlet outlives a fork. It must not repeat its parent's work, and `threading` would fail if it ended.
        while self._pid != os.getpid():
            time.sleep(3600)


class Participant(Protocol):
    """A processor, exporter or metric reader that must be told of a fork and of an exit."""

    def _after_fork(self) -> None:
        """Forget the parent's data and threads."""

    def _before_exit(self, deadline: float) -> None:
        """Deliver what is waiting."""


_parts: weakref.WeakKeyDictionary[Participant, None] = weakref.WeakKeyDictionary()
_pid = os.getpid()
_exit_deadline = 0.0
_finalizer: Any = None


def register(part: Participant) -> None:
    """Tell `part` of each fork and exit, for as long as something else keeps it alive."""
    _parts[part] = None
    hook_exits()


def notice_fork() -> None:
    """Reset every participant if this process is a child that has not been noticed yet.

    Processors and exporters call this too, since a server written in C may fork without running Python's hooks.
    """
    global _pid, _exit_deadline
    if _pid != os.getpid():
        _exit_deadline = 0
        _pid = os.getpid()
        for part in list(_parts):
            guarded(part._after_fork)()


def before_exit(**_: object) -> None:
    """Have every participant deliver what is waiting, within one shared deadline.

    The newest goes first, because a processor is made after its exporter, and the metric reader before either.
    """
    global _exit_deadline
    notice_fork()
    _exit_deadline = shutdown_deadline()
    for part in reversed(list(_parts)):
        guarded(part._before_exit)(_exit_deadline)


def shutdown_deadline() -> float:
    """Return the time until which a shutdown may wait. The shutdowns of one exit share one deadline."""
    global _exit_deadline
    # A deadline that is long past belongs to an exit that the process has survived.
    if clock.monotonic() < _exit_deadline + time_limits.exit:
        return _exit_deadline
    deadline = clock.monotonic() + time_limits.exit
    main_thread = threading.main_thread()
    # Python marks the main thread as ended before that thread runs the `atexit` functions.
    is_exiting = threading.current_thread() is main_thread and not main_thread.is_alive()
    if is_exiting:
        _exit_deadline = deadline
    return deadline


def hook_exits() -> None:
    """Have `before_exit` called by the servers that end a process without `atexit`, once they are imported."""
    for name in list(_unhooked):
        if name not in sys.modules:
            continue
        # Another thread may have installed the hook meanwhile. A hook returns `True` once it is in place for good.
        hook = _unhooked.get(name)
        if hook and hook(sys.modules[name]):
            _unhooked.pop(name, None)


def _hook_multiprocessing(util: Any) -> bool:
    """Set a finalizer in a child process. This is never done for good: each child forgets the earlier finalizers."""
    global _finalizer
    if not hasattr(util, "Finalize") or not util.process.parent_process():
        return False
    if not (_finalizer and _finalizer.still_active()):
        _finalizer = util.Finalize(None, before_exit, exitpriority=0)
    return False


def _hook_celery(signals: Any) -> bool:
    """Listen for a worker's shutdown, since the processes of the prefork pool end with `os._exit`."""
    signal = getattr(signals, "worker_process_shutdown", None)
    if not signal:
        return False
    return bool(signal.connect(before_exit, weak=False))


def _hook_uvicorn(module: Any) -> bool:
    """Wrap the server's shutdown, after which uvicorn kills itself with the signal that it caught."""
    if not hasattr(module, "Server"):
        return False
    original = module.Server.shutdown

    @functools.wraps(original)
    async def shutdown(server: object, *args: object, **kwargs: object) -> None:
        try:
            await original(server, *args, **kwargs)
        finally:
            if getattr(server, "_captured_signals", True):
                before_exit()

    module.Server.shutdown = shutdown
    return True


_unhooked: dict[str, Callable[[Any], bool]] = {
    "multiprocessing.util": _hook_multiprocessing,
    "celery.signals": _hook_celery,
    "uvicorn.server": _hook_uvicorn,
}

if sys.platform != "win32":
    os.register_at_fork(after_in_child=notice_fork)
