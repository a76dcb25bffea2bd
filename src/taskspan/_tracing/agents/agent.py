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
from taskspan._content.choices import MODES, ContentMode, mode_from_text
from taskspan._content.rules.sensitive import listed_values
from taskspan._records.steps import AgentRecord
from taskspan._tracing import settings
from taskspan._tracing.agents.agent_span import AgentSpan
from taskspan._tracing.carrier import Carrier, read_carrier
from taskspan._tracing.context import current_scope
from taskspan._tracing.decorating import arguments_by_name, decorate
from taskspan._tracing.labels import checked
from taskspan._tracing.run import Run, RunState
from taskspan._tracing.spans import Destination, short_text
from taskspan._tracing.wrapping import Arguments, F, Keywords, enter, leave, traced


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
    content: ContentMode | None = None,
) -> "Agent":
    """Trace a block (`with`, `async with`) or a function of any kind as an agent.

    The outermost agent is the task, and an agent inside another is a subagent. Ids and labels are never masked.

    Args:
        name: The agent's name, in spans and metrics.
        brief: What the agent was asked to do, recorded with content on. A decorated function's arguments are the
            default.
        task_id: The task's id, by default a random one. On a subagent it is ignored while the task runs, and starts
            a new task once that task has ended.
        conversation_id: The conversation that the agent is part of. Subagents inherit it.
        prompt_version: The version of the agent's prompt, which also goes on its model calls.
        max_turns: The turn at which a request for more tools is a `turn_limit` symptom. It never stops the agent.
        max_cost_usd: The cost above which there is a `cost_limit` symptom. It never stops the agent.
        sensitive: Values to mask wherever they occur in the task. Of a mapping, its values are taken, at any depth.
        parent: A `carrier()` from another process, whose task this agent joins.
        user_id: The user for whom the agent works, on every span beneath.
        labels: Text, numbers or booleans by name, on every span beneath.
        resume: A state from `Run.pause()`, or its JSON text. The agent carries on that task.
        content: `"off"`, `"masked"` or `"raw"` for this agent and all beneath it, in place of the process's setting.
            It cannot exceed the mode that an agent above it was given, here or by way of `parent` or `resume`.

    Returns:
        An object that is both a decorator and a context manager. As a context manager it gives a `Run`.

    Raises:
        TypeError: If it is used as a decorator without a name.

    Example:
        ```python
        with taskspan.agent("support", brief=question, max_cost_usd=0.50) as run:
            run.result = answer(question)
        print(run.totals.cost_usd)
        ```
    """
    if callable(name):
        raise TypeError('agent needs a name: write @taskspan.agent("name")')
    sensitive_values = listed_values(sensitive)

    @guarded
    def begin(arguments: Keywords | None) -> AgentSpan | None:
        """Start one run. `arguments` are those of a decorated function. Gives `None` if tracing is off or fails."""
        if settings.active is None:
            return None
        record = AgentRecord(
            short_text(name),
            task_id=_optional_text(task_id),
            conversation_id=_optional_text(conversation_id),
            prompt_version=_optional_text(prompt_version),
            user_id=_optional_text(user_id),
            labels=checked(labels),
            max_turns=_whole_limit("max_turns", max_turns),
            max_cost_usd=_limit("max_cost_usd", max_cost_usd),
            brief=arguments if brief is None else brief,
        )
        state = None
        if resume is not None:
            # Imported late, since most services never pause a task.
            from taskspan._tracing import pause_state

            state = pause_state.read(resume)
        remote = read_carrier(parent, context.get_current()) if parent and not state else None
        return AgentSpan(
            record,
            Destination.of(settings.active),
            remote=remote,
            sensitive=sensitive_values,
            resumed=state,
            content=_content_mode(content),
        )

    return Agent(begin, task_id)


class Agent:
    """What `agent()` returns. Each use, as a decorator or as a context manager, begins a run of its own."""

    def __init__(self, begin: Callable[[Keywords | None], AgentSpan | None], task_id: object) -> None:
        self._begin = begin
        self._task_id = task_id
        self._entered: dict[RunState, tuple[AgentSpan, Token[Context]]] = {}
        """For each open `with` block, its span and the token that restores the context outside."""

    def __call__(self, function: F) -> F:
        def as_agent(inner: Callable[..., Any]) -> Callable[..., Any]:
            by_name = arguments_by_name(inner)

            def begin(args: Arguments, kwargs: Keywords) -> AgentSpan | None:
                return self._begin(by_name(args, kwargs) or None)

            return traced(inner, begin)

        return decorate(function, as_agent, '@taskspan.agent("name")')

    def __enter__(self) -> Run:
        call = self._begin(None)
        if call is None:
            # Tracing is off or has failed, and the application still needs a `Run`.
            task_id = guarded(_optional_text)(self._task_id) or uuid.uuid4().hex
            return Run(task_id, "0" * 32)
        self._entered[call.run] = (call, enter(call.context))
        return call.run.public

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None) -> None:
        run = None
        try:
            run = self._innermost()
            if run and _has_lost_context(run, error):
                call, _token = self._entered[run]
                call.note_lost_context()
            self._end(run, error)
        except BaseException as interruption:
            # A job's time limit must not leave this agent current for the thread's next job.
            self._end(run or self._innermost(), interruption)
            raise

    def _innermost(self) -> RunState | None:
        """The run whose block is ending. One `agent(...)` object may be open in several tasks at once."""
        current = current_scope().run
        if current:
            for run in current.and_above():
                if run in self._entered:
                    return run
        # A generator may be closed from outside its context, and then the latest block is taken.
        return next(reversed(list(self._entered)), None)

    def _end(self, run: RunState | None, error: BaseException | None) -> None:
        """Restore the context from before the block of `run`, and end its span. Calling this again does nothing."""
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
    current = current_scope().run
    if current and run in current.and_above():
        return False
    if not isinstance(error, GeneratorExit):
        return True
    # The event loop closes an async generator in a task of its own, which says nothing of where it was read.
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    return not any(frame.f_code.co_flags & (inspect.CO_ASYNC_GENERATOR | inspect.CO_COROUTINE) for frame in frames)


def _content_mode(value: object) -> ContentMode | None:
    if value is None:
        return None
    if value not in MODES:
        warn_once("content", 'agent(content=...) must be "off", "masked" or "raw", so this agent records no content.')
    return mode_from_text(value)


def _limit(name: str, value: Any) -> float | None:
    """Read a limit as a number. Text counts, since a limit often comes from a variable. Infinity means no limit."""
    if value is None:
        return None
    if not isinstance(value, bool):
        with suppress(TypeError, ValueError, OverflowError):
            number = float(value)
            if number == math.inf:
                return None
            if number >= 0:
                return number
    warn_once(("limit", name), "agent(%s=...) is ignored: it must be a number of 0 or more.", name)
    return None


def _whole_limit(name: str, value: Any) -> int | None:
    limit = _limit(name, value)
    return None if limit is None else math.ceil(limit)


def _optional_text(value: object) -> str | None:
    return None if value is None else short_text(value)
