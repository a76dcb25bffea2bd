"""`charge()`: a cost of the application's own, which counts with the cost of the model calls."""

import os
from typing import Any

from opentelemetry import context, trace

from taskspan import semconv
from taskspan._base.guard import guarded, warn_once
from taskspan._base.locks import state_lock
from taskspan._content.plain import well_formed
from taskspan._records.steps import Attributes, Record
from taskspan._records.values import MAX_LENGTH, amount
from taskspan._tracing import settings, symptoms
from taskspan._tracing.context import scope_of
from taskspan._tracing.metrics import OTHER
from taskspan._tracing.run import RunState
from taskspan._tracing.spans import Destination, LiveSpan
from taskspan._tracing.tools.decorators import ToolWrapper

MAX_NAMES = 32
"""On one span. Charges under further names are summed under `_OTHER`."""


def charge(usd: float, name: str) -> None:
    """Add a cost of your own, such as a paid search, to the current tool call or agent.

    It counts in the totals, against `max_cost_usd` and in the cost metrics. Outside any tool call or agent it counts
    only in the metrics. An amount that is negative or no number is left out with a warning.

    Args:
        usd: The cost in US dollars.
        name: What was paid for. It is recorded with content off and is never masked, so keep personal data out of it.

    Example:
        ```python
        @taskspan.tool
        def search(query: str) -> list[str]:
            taskspan.charge(0.005, "web search")
            return search_engine.find(query)
        ```
    """
    _charge(usd, name)


@guarded
def _charge(given_usd: object, given_name: object) -> None:
    active = settings.active
    if active is None:
        return
    usd = amount(given_usd)
    if usd is None or not isinstance(given_name, str) or not given_name:
        warn_once(
            "bad charge",
            "A charge is left out: give a number of 0 or more and then a name, as in "
            'taskspan.charge(0.005, "web search").',
        )
        return
    name = well_formed(given_name[:MAX_LENGTH])
    current = context.get_current()
    run, tool, _ = scope_of(current)

    with state_lock:
        step: LiveSpan[Any]
        if isinstance(tool, ToolWrapper) and tool.call.record.ended_at is None and not tool.call.is_inherited:
            step = tool.call
            _write(step.record.attributes, name, usd)
        else:
            step = LiveSpan(Record(), Destination.of(active), _open_run(run), current)
            step.span = trace.get_current_span(current)
            if step.run:
                _write(step.run.record.attributes, name, usd)
        if step.run:
            step.run.count({"cost_usd": usd})

    if run and not step.run:
        warn_once(
            "late charge",
            "taskspan.charge() was called after its agent had ended, or in a forked child that has no agent of its "
            "own. The charge is in the metrics, and in no task's cost.",
        )
    active.metrics.charge(name, usd, run.record if run else None, step.span.get_span_context())
    symptoms.check_cost(step)


def _open_run(innermost: RunState | None) -> RunState | None:
    """The nearest run whose span this process has yet to end."""
    if innermost is None:
        return None
    for run in innermost.and_above():
        if run.record.ended_at is None and run.pid == os.getpid():
            return run
    return None


def _write(attributes: Attributes, name: str, usd: float) -> None:
    """Add a charge to a span's attributes, which hold one sum for each name."""
    names = attributes.get(semconv.TASKSPAN_CHARGE_NAMES, ())
    amounts = attributes.get(semconv.TASKSPAN_CHARGE_AMOUNTS, ())
    sums = dict(zip(names, amounts, strict=True))
    if name not in sums and len(sums) >= MAX_NAMES:
        name = OTHER
    sums[name] = round(sums.get(name, 0.0) + usd, 12)
    attributes.update(
        {
            semconv.TASKSPAN_CHARGE_NAMES: tuple(sums),
            semconv.TASKSPAN_CHARGE_AMOUNTS: tuple(sums.values()),
            semconv.TASKSPAN_CHARGE_USD: round(sum(sums.values()), 12),
        }
    )
