"""`agent()`: marks a piece of the application as one agent."""

import inspect
import math
import traceback
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from contextvars import Token
from types import TracebackType
from typing import Any

from opentelemetry import context
from opentelemetry.context import Context

from taskspan._base.guard import guarded, warn_once
from taskspan._records.steps import AgentRecord
from taskspan._tracing import settings
from taskspan._tracing.agents.agent_span import AgentSpan
from taskspan._tracing.carrier import Carrier, read_carrier
from taskspan._tracing.context import current_scope
from taskspan._tracing.labels import checked
from taskspan._tracing.run import Run, RunState
from taskspan._tracing.spans import Destination, short_text
from taskspan._tracing.wrapping import Arguments, F, Keywords, arguments_by_name, decorate, enter, leave, traced


def agent(
    name: str,
    *,
    brief: object = None,
    task_id: object = None,
    conversation_id: object = None,
    prompt_version: object = None,
    max_turns: int | None = None,
    max_cost_usd: float | None = None,
    sensitive: Iterable[object] = (),
    parent: Carrier | None = None,
    user_id: object = None,
    labels: Mapping[str, object] | None = None,
    resume: Mapping[str, Any] | str | bytes | None = None,
) -> "Agent":
    """Trace a block (`with`, `async with`) or a function of any kind as an agent.

    The outermost agent is the task. A `task_id` below it is ignored while the task runs, and starts a new task after.
    A decorated function's arguments are its brief unless `brief` is given.
    `max_turns` and `max_cost_usd` raise symptoms and never stop the agent.
    `sensitive` values are masked wherever they occur in the task. `parent` is a `carrier()` from another process.
    `user_id` and `labels` go on every span beneath, and like the other ids they are never masked.
    `resume` is a state from `Run.pause()`, whose task this agent then carries on.
    """
    if callable(name):
        raise TypeError('agent needs a name: write @taskspan.agent("name")')
    values = tuple(sensitive) if isinstance(sensitive, Iterable) and not isinstance(sensitive, str) else (sensitive,)

    @guarded
    def begin(arguments: Keywords | None) -> AgentSpan | None:
        if settings.active is None:
            return None
        record = AgentRecord(
            short_text(name),
            task_id=_given(task_id),
            conversation_id=_given(conversation_id),
            prompt_version=_given(prompt_version),
            user_id=_given(user_id),
            labels=checked(labels),
            max_turns=None if (turns := _limit("max_turns", max_turns)) is None else math.ceil(turns),
            max_cost_usd=_limit("max_cost_usd", max_cost_usd),
            brief=arguments if brief is None else brief,
        )
        if resume is not None:
            # Imported late, since most services never pause a task.
            from taskspan._tracing import pause_state

            if state := pause_state.read(resume):
                return AgentSpan(record, Destination.of(settings.active), sensitive=values, resumed=state)
        remote = read_carrier(parent, context.get_current()) if parent else None
        return AgentSpan(record, Destination.of(settings.active), remote=remote, sensitive=values)

    return Agent(begin, task_id)


class Agent:
    def __init__(self, begin: Callable[[Keywords | None], AgentSpan | None], task_id: object) -> None:
        self._begin, self._task_id = begin, task_id
        self._entered: dict[RunState, tuple[AgentSpan, Token[Context]]] = {}

    def __call__(self, function: F) -> F:
        def as_agent(inner: Callable[..., Any]) -> Callable[..., Any]:
            by_name = arguments_by_name(inner)

            def begin(args: Arguments, kwargs: Keywords) -> AgentSpan | None:
                return self._begin(by_name(args, kwargs) or None)

            return traced(inner, begin)

        return decorate(function, as_agent, '@taskspan.agent("name")')

    def __enter__(self) -> Run:
        if (call := self._begin(None)) is None:
            return Run(guarded(_given)(self._task_id) or uuid.uuid4().hex, "0" * 32)
        self._entered[call.run] = (call, enter(call.context))
        return call.run.public

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        run = None
        try:
            run = self._innermost()
            if run and _has_lost_context(run, error):
                self._entered[run][0].note_lost_context()
            self._end(run, error)
        except BaseException as interruption:
            # A job's time limit must not leave this agent current for the thread's next job.
            self._end(run or self._innermost(), interruption)
            raise

    def _innermost(self) -> RunState | None:
        """One `agent(...)` object may be open in several tasks at once, and a generator may be closed from outside."""
        here = current_scope().run
        candidates = [*(here.and_above() if here else ()), *reversed(list(self._entered))]
        return next(filter(self._entered.__contains__, candidates), None)

    def _end(self, run: RunState | None, error: BaseException | None) -> None:
        if run and run in self._entered:
            call, token = self._entered[run]
            leave(token)
            del self._entered[run]
            call.finish(None, error)

    async def __aenter__(self) -> Run:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, trace)


def _has_lost_context(run: RunState, error: BaseException | None) -> bool:
    """Whether the block of `run` may have gone on without it, as when each item of a generator gets a new context."""
    here = current_scope().run
    if here and run in here.and_above():
        return False
    if not isinstance(error, GeneratorExit):
        return True
    # The event loop closes an async generator in a task of its own, which says nothing of where it was read.
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return not any(frame.f_code.co_flags & (inspect.CO_ASYNC_GENERATOR | inspect.CO_COROUTINE) for frame in frames)


def _limit(name: str, value: Any) -> float | None:
    """Text counts too, since a limit often comes from a variable. An infinite limit is none."""
    if value is None:
        return None
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(value, bool) and (number := float(value)) >= 0:
            return number if math.isfinite(number) else None
    warn_once(("limit", name), "agent(%s=...) is ignored: it must be a number of 0 or more.", name)
    return None


def _given(value: object) -> str | None:
    return None if value is None else short_text(value)
