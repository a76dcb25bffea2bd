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
    """Give the current task a user or labels, on its open spans and on all that follow. They are never masked.

    A task can have 32 labels. A label that cannot be recorded is left out with a warning.

    Args:
        user_id: The user for whom the task works.
        **labels: Text, numbers or booleans by name. A name that the task already has gets the new value.

    Example:
        ```python
        with taskspan.agent("support"):
            customer = sign_in(request)
            taskspan.label(user_id=customer.id, plan=customer.plan)
        ```
    """
    _label(user_id, labels)


@guarded
def _label(user_id: object, labels: Mapping[str, object]) -> None:
    current = current_scope().run
    if current is None:
        if settings.active:
            warn_once("label outside", "taskspan.label() was called outside any task, so it labels nothing.")
        return
    user = None if user_id is None else short_text(user_id)
    new_labels = checked(labels)
    with state_lock:
        # An enclosing run may have ended already, and is then no longer among the open runs.
        runs = list(dict.fromkeys((*current.and_above(), *current.task.open_runs)))
    for run in runs:
        add(run, user, new_labels)


def add(run: RunState, user_id: str | None, labels: Labels) -> None:
    """Give one run a user and labels that are already checked. Labels past the limit are left out with a warning."""
    record = run.record
    merged = {**record.labels, **labels}
    for name in list(merged)[MAX_LABELS:]:
        _leave_out(name, f"a task can have {MAX_LABELS} labels")
    with state_lock:
        record.user_id = user_id or record.user_id
        # The labels are merged again, since another thread may have added some before the lock was taken.
        merged = {**record.labels, **labels}
        record.labels = dict(islice(merged.items(), MAX_LABELS))
        # This is a new dict, by which an open span can tell at its end that it started with other values.
        attributes = run.attributes | label_attributes(record.labels)
        if record.user_id:
            attributes[semconv.USER_ID] = record.user_id
        run.attributes = attributes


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
        name = read(key)
        value = scalar(item)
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
    if not issubclass(type(given), str | int | float | Decimal):
        number = builtin_number(given)
        if number is not None:
            given = number
    value = read(given)
    if value is None or type(value) is Container:
        return None
    if type(value) is str:
        # `read` gives text for a float that is not finite, and a name such as "<Order>" for an unknown object.
        is_not_finite = issubclass(type(given), float)
        is_unknown_object = not issubclass(type(given), str) and value.startswith("<")
        if is_not_finite or is_unknown_object or len(value) > MAX_LENGTH:
            return None
        return well_formed(value)
    is_in_range = -(2**63) <= value < 2**63 and math.isfinite(value)
    return value if is_in_range else None


def _leave_out(name: str, reason: str) -> None:
    warn_once(("label", name[:MAX_LENGTH], reason), "The label %r is left out: %s.", name[:40], reason)
