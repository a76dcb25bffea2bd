"""Carries a task into another process: `carrier()` writes the headers, and `read_carrier` reads them there."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import quote, unquote

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from taskspan._base.guard import guarded, warn_once
from taskspan._content.choices import choice_in, mode_from_text
from taskspan._records.steps import Labels
from taskspan._tracing import labels
from taskspan._tracing.context import current_scope
from taskspan._tracing.spans import short_text, with_choice

Carrier = Mapping[str, str]

# Keys of our own, not baggage: the SDK sends baggage to the API.
_TASK_ID = "taskspan-task-id"
_DEPTH = "taskspan-depth"
_CONVERSATION_ID = "taskspan-conversation-id"
_USER_ID = "taskspan-user-id"
_LABELS = "taskspan-labels"
_CONTENT = "taskspan-content"
_STARTED_AT = "taskspan-started-at"

_W3C = TraceContextTextMapPropagator()


class Remote(NamedTuple):
    """An agent in another process, as its carrier describes it. `context` has that agent's span and content limit."""

    context: Context
    task_id: str | None
    depth: int
    conversation_id: str | None
    user_id: str | None
    labels: Labels
    started_at: int | None = None
    """When that agent started, in Unix nanoseconds."""


def carrier() -> dict[str, str]:
    """Describe the current trace and task, so that another process can carry them on.

    It holds the task's ids, user and labels, and no content. A mode from `agent(content=...)` goes along as a limit:
    the other process records no more than that, and no more than it would have otherwise.

    Returns:
        Text by name, which is safe to send as HTTP headers. Pass it to `agent(parent=...)` or `score(task=...)`.

    Example:
        ```python
        queue.put({"question": question, "parent": taskspan.carrier()})

        # In the worker:
        with taskspan.agent("researcher", parent=job["parent"]):
            research(job["question"])
        ```
    """
    return _write() or {}


@guarded
def _write() -> dict[str, str]:
    # Imported late: the module raises when the environment names a propagator that is not installed.
    from opentelemetry import propagate

    fields: dict[str, str] = {}
    _W3C.inject(fields)
    propagate.inject(fields)
    ceiling = choice_in(context.get_current()).ceiling
    if ceiling != "raw":
        fields[_CONTENT] = ceiling
    run = current_scope().run
    if run is None:
        return fields
    fields[_TASK_ID] = quote(run.task.id)
    fields[_DEPTH] = str(run.depth)
    fields[_STARTED_AT] = str(run.record.started_at)
    if run.record.conversation_id:
        fields[_CONVERSATION_ID] = quote(run.record.conversation_id)
    if run.record.user_id:
        fields[_USER_ID] = quote(run.record.user_id)
    if run.record.labels:
        fields[_LABELS] = quote(json.dumps(run.record.labels, ensure_ascii=False, separators=(",", ":")))
    return fields


@guarded
def read_carrier(given: Carrier | None, parent_context: Context) -> Remote | None:
    """Read what `carrier()` wrote, or any trace headers. Gives `None` if they name neither a span nor a task."""
    if not given:
        return None
    if not hasattr(given, "items"):
        message = "agent(parent=...) is ignored: it must be a mapping from taskspan.carrier(), and is a %s."
        warn_once("parent", message, type(given).__name__)
        return None
    from opentelemetry import propagate

    # Headers come back in any case, and from some queues as bytes.
    fields = {_text(key).lower(): _text(value) for key, value in given.items()}
    remote_context = propagate.extract(fields, _W3C.extract(fields, parent_context))
    task_id = _id(fields, _TASK_ID)
    if not task_id and trace.get_current_span(remote_context) is trace.get_current_span(parent_context):
        return None
    limit = mode_from_text(fields.get(_CONTENT, "raw"))
    return Remote(
        context=with_choice(choice_in(parent_context).limited_to(limit), remote_context),
        task_id=task_id,
        depth=_number(fields, _DEPTH, below=10**8) or 0,
        conversation_id=_id(fields, _CONVERSATION_ID),
        user_id=_id(fields, _USER_ID),
        labels=_labels(fields.get(_LABELS)),
        started_at=_number(fields, _STARTED_AT, below=2**63),
    )


def _number(fields: Mapping[str, str], key: str, below: int) -> int | None:
    digits = fields.get(key, "")
    if digits.isdecimal() and len(digits) < 20 and int(digits) < below:
        return int(digits)
    return None


def _id(fields: Mapping[str, str], key: str) -> str | None:
    return short_text(unquote(fields.get(key, ""))) or None


def _labels(text: str | None) -> Labels:
    """The labels in a header. A damaged header gives none."""
    if text:
        with suppress(ValueError, RecursionError):
            return labels.checked(json.loads(unquote(text)))
    return {}


def _text(value: object) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)
