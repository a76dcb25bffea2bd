"""Keeps track of the agent, tool and tool runner that the application is in, within the OpenTelemetry context.

The scope therefore travels wherever the current span does: into asyncio tasks, and from here into thread pools.
"""

import functools
import logging
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, cast

from opentelemetry import context, trace
from opentelemetry.context import Context

from taskspan._records.steps import AgentRecord
from taskspan._tracing import settings
from taskspan._tracing.run import RunState
from taskspan._tracing.wrapping import CallWrapper, enter, leave


class Scope(NamedTuple):
    """What a new step is inside of. `run` is the innermost agent, or `None` outside any agent."""

    run: RunState | None = None
    tool: CallWrapper | None = None
    """The tool that `run` is running, if any."""

    loop: CallWrapper | None = None
    """The tool runner that is making `run`'s model calls, if any."""


_KEY = context.create_key("taskspan.scope")
_NOWHERE = Scope()


def scope_of(parent_context: Context) -> Scope:
    return cast(Scope, parent_context.get(_KEY, _NOWHERE))


def current_scope() -> Scope:
    return scope_of(context.get_current())


def current_agent() -> AgentRecord | None:
    run = current_scope().run
    return run.record if run else None


def with_scope(scope: Scope, parent_context: Context, span: trace.Span | None = None) -> Context:
    """A context like `parent_context` that holds `scope`, and has `span` as its current span if one is given."""
    if span is not None:
        parent_context = trace.set_span_in_context(span, parent_context)
    return context.set_value(_KEY, scope, parent_context)


def carry_into_pool(submit: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
    """Wraps `ThreadPoolExecutor.submit`. Only the OpenTelemetry context travels, and only from inside an agent."""

    @functools.wraps(submit)
    def carrying(executor: ThreadPoolExecutor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        parent_context = context.get_current()
        is_enabled = settings.active and settings.active.propagate_threads
        if not is_enabled or not scope_of(parent_context).run or not is_thread_pool(executor):
            return submit(executor, function, *args, **kwargs)
        work = functools.partial(_run_in_context, parent_context, function)
        if getattr(sys.flags, "thread_inherit_context", False):
            # A worker that this call starts would stay in the agent for all of its later work.
            return _run_in_context(Context(), submit, executor, work, *args, **kwargs)
        return submit(executor, work, *args, **kwargs)

    return carrying


def is_thread_pool(executor: ThreadPoolExecutor) -> bool:
    """False for an `InterpreterPoolExecutor`, a subclass that pickles its work, which a context does not survive."""
    module = sys.modules.get("concurrent.futures.interpreter")
    return not isinstance(executor, getattr(module, "InterpreterPoolExecutor", ()))


def _run_in_context(parent_context: Context, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    token = enter(parent_context)
    try:
        return function(*args, **kwargs)
    finally:
        leave(token)


class LogFilter(logging.Filter):
    """A logging filter that adds `task_id`, `trace_id` and `span_id` to each record, so that logs lead to traces.

    An id is an empty string where there is none. Add the filter to a handler: a logger's own filters do not see the
    records of its children.

    Example:
        ```python
        handler = logging.StreamHandler()
        handler.addFilter(taskspan.LogFilter())
        handler.setFormatter(logging.Formatter("%(task_id)s %(message)s"))
        ```
    """

    def filter(self, record: logging.LogRecord) -> bool:
        """Add the ids that the record does not have yet.

        Args:
            record: The log record, which is changed in place.

        Returns:
            Always true, so that no record is dropped.
        """
        ids = {"task_id": "", "trace_id": "", "span_id": ""}
        run = current_scope().run
        if run:
            ids["task_id"] = run.task.id
        span = trace.get_current_span().get_span_context()
        if span.is_valid:
            ids["trace_id"] = f"{span.trace_id:032x}"
            ids["span_id"] = f"{span.span_id:016x}"
        for name, value in ids.items():
            # The application's own `extra` wins, and so do the ids that were added before the record was queued.
            vars(record).setdefault(name, value)
        return True
