"""Which tapes are in force where. The `Session` is the process's hooks, and passes each record on to them."""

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
    player: Player | None = None
    observers: tuple[Observer, ...] = ()
    """Recorders, and whatever else only watches."""

    @property
    def all(self) -> tuple[Observer, ...]:
        return (self.player, *self.observers) if self.player else self.observers


NONE = Tapes()

here: ContextVar[Tapes | None] = ContextVar("taskspan_tapes", default=None)

open_players: list[Player] = []
"""The last one also answers threads that carry no context, which would otherwise run their tools for real."""

_everywhere: list[Observer] = []
"""The observers that see every thread and task of the process."""


def in_force(agent: AgentRecord | None) -> Tapes:
    of_agent: Tapes = (agent and agent.hook_state) or NONE
    tapes = here.get() or of_agent
    if of_agent is not tapes and of_agent.observers:
        tapes = tapes._replace(observers=tuple(dict.fromkeys((*of_agent.observers, *tapes.observers))))
    # Work that outlives its replay stays in it, until there is another.
    if open_players and not (tapes.player and tapes.player.is_open):
        tapes = tapes._replace(player=open_players[-1])
    if _everywhere:
        tapes = tapes._replace(observers=tuple(dict.fromkeys((*tapes.observers, *_everywhere))))
    return tapes


@contextmanager
def observing(observer: Observer, *, everywhere: bool = False) -> Iterator[None]:
    """Put a player, a recorder or another observer in force. The caller sees to it that a `Session` is installed."""
    tapes = in_force(current_agent())
    if isinstance(observer, Player):
        open_players.append(observer)
        token = here.set(tapes._replace(player=observer))
    else:
        token = here.set(tapes._replace(observers=(*tapes.observers, observer)))
    if everywhere:
        _everywhere.append(observer)
    raised = None
    try:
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
            # Whatever failed after a miss was swallowed, the first miss is its likely cause.
            if observer.missed and raised is not observer.missed[0] and isinstance(raised, Exception | None):
                raise observer.missed[0]


class Session:
    def __init__(self, recorder_for_task: Callable[[AgentRecord], Observer | None] | None = None) -> None:
        self._recorder_for_task = recorder_for_task

    def started(self, record: Record) -> None:
        tapes = in_force(record.agent)
        if self._recorder_for_task and isinstance(record, AgentRecord) and not (record.agent or tapes.player):
            own = self._recorder_for_task(record)
            tapes = tapes._replace(observers=(*tapes.observers, own)) if own else tapes
        record.hook_state = tapes
        if tapes.player:
            record.attributes[semconv.TASKSPAN_REPLAYED] = True
        for each in tapes.all:
            each.started(record)

    def ended(self, record: Record) -> None:
        for each in (record.hook_state or NONE).all:
            each.ended(record)

    def substitute(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        observers = (tool.hook_state or in_force(tool.agent)).all
        for each in observers:
            each.invoked(tool, invocation)
        for each in observers:
            function = each.substitute(tool, invocation, function)
        return function

    def cannot_tape(self, source: str, agent: AgentRecord | None) -> None:
        for each in in_force(agent).all:
            each.cannot_tape(source)

    def overrides(self, agent: AgentRecord | None) -> Overrides:
        player = in_force(agent).player
        return player.overrides(agent) if player else Overrides()

    def respond(self, request: RawRequest) -> RawResponse | None:
        player = _tapes_of(request).player
        return player.respond(request) if player else None

    def inspects(self, request: RawRequest) -> bool:
        return any(each.inspects(request) for each in _tapes_of(request).all)

    def inspect(self, request: RawRequest, response: RawResponse) -> None:
        for each in _tapes_of(request).all:
            if each.inspects(request):
                each.inspect(request, response)


def _tapes_of(request: RawRequest) -> Tapes:
    return (request.call and request.call.hook_state) or in_force(request.agent)


def carry_into_thread(start: Callable[..., R]) -> Callable[..., R]:
    """The tapes go in the thread's own context, so a shared worker that runs other contexts is not affected."""

    @functools.wraps(start)
    def starting(thread: threading.Thread, *args: Any, **kwargs: Any) -> R:
        if (tapes := here.get() or NONE) is not NONE:
            run = thread.run
            # It stays a method, because sentry-sdk takes the function out of it and calls that with the thread.
            thread.run = MethodType(lambda _: _run(tapes, run), thread)  # type: ignore[method-assign]
        return start(thread, *args, **kwargs)

    return starting


def carry_into_pool(submit: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
    """Work gets the tapes of whoever submits it, and not those of whoever caused the worker to start."""

    @functools.wraps(submit)
    def carrying(executor: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if not is_thread_pool(executor):
            return submit(executor, function, *args, **kwargs)
        work = functools.partial(_run, here.get() or NONE, function)
        return _run(NONE, submit, executor, work, *args, **kwargs)

    return carrying


def _run(tapes: Tapes, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> R:
    token = here.set(tapes)
    try:
        return function(*args, **kwargs)
    finally:
        leave(token)
