"""Telling from the traces themselves that a sampler dropped others."""

import re
from collections.abc import Iterable

from taskspan._reading.tasks import TaskTree

_THRESHOLD = re.compile(r"\bot(?:=|, value=)(?:[^,;]*;)*th:([0-9a-f]{1,14})")
_FALSE_ALARMS = 1e-4
# Ids that were counted up from 1, rather than drawn at random, are all tiny.
_LEAST_SHARE = 1e-6


def sampled_share(tasks: Iterable[TaskTree]) -> float | None:
    """About what share of the traces was kept, or `None` if nothing shows that any was dropped."""
    states = {task.trace.id: task.tops[0].trace_state for task in tasks}
    # OpenTelemetry's newer samplers write the threshold that they rejected traces below.
    thresholds = (found[1] if (found := _THRESHOLD.search(state)) else "0" for state in states.values())
    stands_for = sum(1 / (1 - int(each, 16) / 16 ** len(each)) for each in thresholds)
    if stands_for > len(states):
        return len(states) / stands_for
    # The SDK's ratio sampler keeps the ids whose low 64 bits are small, which random ids seldom all are.
    largest = max((int(trace_id[16:], 16) / 2**64 for trace_id in states), default=0)
    if largest > _LEAST_SHARE and largest ** len(states) < _FALSE_ALARMS:
        return min(1, largest * (len(states) + 1) / len(states))
    return None
