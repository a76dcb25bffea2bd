"""A task's user and labels: checking them, and `label()`."""

import math
from collections.abc import Mapping
from decimal import Decimal
from itertools import islice

from taskspan import semconv
from taskspan._base.guard import guarded, warn_once
from taskspan._base.locks import state_lock
from taskspan._content.objects import Container, class_name, read
from taskspan._content.plain import well_formed
from taskspan._records.steps import Labels
from taskspan._records.values import MAX_LENGTH, NAME_RULE, builtin_number, is_name, label_attributes
from taskspan._tracing import settings
from taskspan._tracing.context import current_scope
from taskspan._tracing.run import RunState
from taskspan._tracing.spans import short_text

MAX_LABELS = 32


def label(*, user_id: object = None, **labels: object) -> None:
    """Give the current task a user or labels, on its open spans and on all that follow. They are never masked."""
    _label(user_id, labels)


@guarded
def _label(user_id: object, labels: Mapping[str, object]) -> None:
    if (here := current_scope().run) is None:
        if settings.active:
            warn_once("label outside", "taskspan.label() was called outside any task, so it labels nothing.")
        return
    user, new = None if user_id is None else short_text(user_id), checked(labels)
    with state_lock:
        runs = list(dict.fromkeys((*here.and_above(), *here.task.open_runs)))
    for run in runs:
        add(run, user, new)


def add(run: RunState, user_id: str | None, labels: Labels) -> None:
    record = run.record
    merged = {**record.labels, **labels}
    for name in list(merged)[MAX_LABELS:]:
        _leave_out(name, f"a task can have {MAX_LABELS} labels")
    with state_lock:
        record.user_id = user_id or record.user_id
        record.labels = dict(islice({**record.labels, **labels}.items(), MAX_LABELS))
        own = label_attributes(record.labels)
        # A new dict, by which an open span can tell at its end that it started with other values.
        run.attributes = run.attributes | own | ({semconv.USER_ID: record.user_id} if record.user_id else {})


def checked(given: object) -> Labels:
    """The labels that can be recorded. The others are left out, with a warning unless their value is `None`."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        warn_once("labels", "labels must map names to values, so this %s is left out.", type(given).__name__)
        return {}
    labels: Labels = {}
    # A few more than fit are read, so that there is a warning.
    for key, item in islice(given.items(), 2 * MAX_LABELS):
        name, value = read(key), scalar(item)
        if not is_name(name):
            _leave_out(str(name) if type(name) is str else class_name(key), NAME_RULE)
        elif value is not None:
            labels[name] = value
        elif item is not None:
            _leave_out(name, f"its value must be a number, a boolean or text of up to {MAX_LENGTH} characters")
    return labels


def scalar(given: object) -> str | int | float | bool | None:
    """`given` as an attribute's value, or `None` if it cannot be one.

    An enum counts as its value. A UUID counts as text, and so does a `Decimal`, which keeps all its digits that way.
    """
    if not issubclass(type(given), str | int | float | Decimal) and (number := builtin_number(given)) is not None:
        given = number
    value = read(given)
    if type(value) is Container or (issubclass(type(given), float) and type(value) is str):
        return None
    if type(value) is str:
        is_unread = not issubclass(type(given), str) and value.startswith("<")
        return well_formed(value) if len(value) <= MAX_LENGTH and not is_unread else None
    return value if value is not None and -(2**63) <= value < 2**63 and math.isfinite(value) else None


def _leave_out(name: str, reason: str) -> None:
    warn_once(("label", name[:MAX_LENGTH], reason), "The label %r is left out: %s.", name[:40], reason)
