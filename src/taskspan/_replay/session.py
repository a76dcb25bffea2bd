"""Tracks which players and recorders are active where, and passes them each record that the hooks receive."""

import functools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from types import MethodType
from typing import Any, NamedTuple, TypeVar

from taskspan import semconv
from taskspan._messages.reply import RawResponse
from taskspan._records.steps import AgentRecord, Record, ToolRecord
from taskspan._replay.observer import Observer
from taskspan._replay.player import Player
from taskspan._tracing.context import current_agent, is_thread_pool
from taskspan._tracing.hooks import Invocation, Overrides, RawRequest
from taskspan._tracing.wrapping import leave

R = TypeVar("R")


class Tapes(NamedTuple):
    """The observers that apply to one piece of work."""

    player: Player | None = None
    observers: tuple[Observer, ...] = ()
    """Recorders, and whatever else only watches."""

    @property
    def all(self) -> tuple[Observer, ...]:
        """Every observer. The player comes first, so that the others wrap the function which it substitutes."""
        if self.player:
            return (self.player, *self.observers)
        return self.observers

    def adding(self, *observers: Observer) -> "Tapes":
        return self._replace(observers=(*self.observers, *observers))


NONE = Tapes()

_context_tapes: ContextVar[Tapes | None] = ContextVar("taskspan_tapes", default=None)

open_players: list[Player] = []
"""The last player also answers threads that carry no context, which would otherwise run their tools for real."""

when_players_change: Callable[[], None] | None = None
"""Called after a replay has opened or closed. The set-up uses it to trace the frameworks of the open tapes."""

_everywhere: list[Observer] = []
"""The observers that see every thread and task of the process."""


def active_tapes(agent: AgentRecord | None) -> Tapes:
    """Combine the observers of the current context, of the agent and of the whole process."""
    of_agent = NONE
    if agent and agent.hook_state:
        of_agent = agent.hook_state
    tapes = _context_tapes.get() or of_agent
    if of_agent is not tapes and of_agent.observers:
        tapes = tapes._replace(observers=_distinct(*of_agent.observers, *tapes.observers))
    # Work that outlives its replay stays in that replay, until another replay opens.
    if open_players and not (tapes.player and tapes.player.is_open):
        tapes = tapes._replace(player=open_players[-1])
    if _everywhere:
        tapes = tapes._replace(observers=_distinct(*tapes.observers, *_everywhere))
    return tapes


def _distinct(*observers: Observer) -> tuple[Observer, ...]:
    return tuple(dict.fromkeys(observers))


@contextmanager
def observing(observer: Observer, *, everywhere: bool = False) -> Iterator[None]:
    """Activate an observer for the block. The caller must have installed a `Session`.

    A player's first miss is raised again at the end of the block, in case the application caught it.
    """
    tapes = active_tapes(current_agent())
    if isinstance(observer, Player):
        open_players.append(observer)
        token = _context_tapes.set(tapes._replace(player=observer))
    else:
        token = _context_tapes.set(tapes.adding(observer))
    if everywhere:
        _everywhere.append(observer)
    raised = None
    try:
        if isinstance(observer, Player) and when_players_change:
            when_players_change()
        yield
    except BaseException as error:
        raised = error
        raise
    finally:
        leave(token)
        observer.is_open = False
        if everywhere:
            _everywhere.remove(observer)
        if isinstance(observer, Player):
            open_players.remove(observer)
            if when_players_change:
                when_players_change()
            # Whatever failed after a miss was swallowed, the first miss is its likely cause.
            if observer.missed and raised is not observer.missed[0] and isinstance(raised, Exception | None):
                raise observer.missed[0]


class Session:
    """Implements `Hooks` by passing observer call on to the active observers.

    A step keeps its observers in `hook_state`, so that those which saw it start also see it end. With
    `recorder_for_task`, observer task outside a replay also gets a recorder of its own.
    """

    def __init__(self, recorder_for_task: Callable[[AgentRecord], Observer | None] | None = None) -> None:
        self._recorder_for_task = recorder_for_task

    def started(self, record: Record) -> None:
        tapes = active_tapes(record.agent)
        if self._recorder_for_task and isinstance(record, AgentRecord) and not (record.agent or tapes.player):
            recorder = self._recorder_for_task(record)
            if recorder:
                tapes = tapes.adding(recorder)
        record.hook_state = tapes
        if tapes.player:
            record.attributes[semconv.TASKSPAN_REPLAYED] = True
        for observer in tapes.all:
            observer.started(record)

    def ended(self, record: Record) -> None:
        for observer in (record.hook_state or NONE).all:
            observer.ended(record)

    def substitute(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        """Let each observer wrap or replace a tool's function. All of them see the arguments first."""
        observers = (tool.hook_state or active_tapes(tool.agent)).all
        for observer in observers:
            observer.invoked(tool, invocation)
        for observer in observers:
            function = observer.substitute(tool, invocation, function)
        return function

    def cannot_tape(self, source: str, agent: AgentRecord | None) -> None:
        for observer in active_tapes(agent).all:
            observer.cannot_tape(source)

    def overrides(self, agent: AgentRecord | None) -> Overrides:
        player = active_tapes(agent).player
        return player.overrides(agent) if player else Overrides()

    def respond(self, request: RawRequest) -> RawResponse | None:
        player = _tapes_of(request).player
        return player.respond(request) if player else None

    def inspects(self, request: RawRequest) -> bool:
        return any(observer.inspects(request) for observer in _tapes_of(request).all)

    def inspect(self, request: RawRequest, response: RawResponse) -> None:
        for observer in _tapes_of(request).all:
            if observer.inspects(request):
                observer.inspect(request, response)


def _tapes_of(request: RawRequest) -> Tapes:
    """Return the observers that saw a request's model call start, or else the active observers."""
    if request.call and request.call.hook_state:
        tapes: Tapes = request.call.hook_state
        return tapes
    return active_tapes(request.agent)


def carry_into_thread(start: Callable[..., R]) -> Callable[..., R]:
    """Wrap `Thread.start`, so that a new thread has the observers of the code that starts it.

    They are set in the thread's own context, so a shared worker that runs other contexts is not affected.
    """

    @functools.wraps(start)
    def starting(thread: threading.Thread, *args: Any, **kwargs: Any) -> R:
        tapes = _context_tapes.get() or NONE
        if tapes is not NONE:
            run = thread.run
            # It stays a method, because sentry-sdk takes the function out of it and calls that with the thread.
            thread.run = MethodType(lambda _: _run_with(tapes, run), thread)  # type: ignore[method-assign]
        return start(thread, *args, **kwargs)

    return starting


def carry_into_pool(submit: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
    """Wrap a pool's `submit`, so that work has the observers of the code that submits it."""

    @functools.wraps(submit)
    def carrying(executor: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not is_thread_pool(executor):
            return submit(executor, function, *args, **kwargs)
        work = functools.partial(_run_with, _context_tapes.get() or NONE, function)
        # Submitting may start a worker, which must not keep these observers for later work.
        return _run_with(NONE, submit, executor, work, *args, **kwargs)

    return carrying


def _run_with(tapes: Tapes, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    """Call a function with these observers set in the current context."""
    token = _context_tapes.set(tapes)
    try:
        return function(*args, **kwargs)
    finally:
        leave(token)
