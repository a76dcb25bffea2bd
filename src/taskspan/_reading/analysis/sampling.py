"""Whether a sampler dropped some of the tasks, as far as the traces that it kept can show."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from taskspan._reading.tree.task_tree import TaskTree

# Matches "ot=th:c" or "ot=rv:5f;th:c" in a trace state. The console exporter prints "key=ot, value=th:c".
_THRESHOLD = re.compile(
    r"""
    \b ot (?: = | ,[ ]value= )
    (?: [^,;]* ; )*        # other fields
    th: ([0-9a-f]{1,14})   # the threshold, as a hex fraction
    """,
    re.VERBOSE,
)
# The accepted chance of taking ids that no sampler chose for sampled ones.
_FALSE_ALARMS = 1e-4
# Ids that were counted up from 1, rather than drawn at random, are all tiny.
_LEAST_SHARE = 1e-6

_TraceStates = dict[str, str]
"""The trace state of each trace, by its id."""


class Sampling(NamedTuple):
    share: float | None
    """About what share of all the traces was kept, or `None` if nothing shows that any was dropped."""
    by_service: dict[str, float]
    """The share that was kept in each named service that was sampled."""

    def may_have_dropped(self, service: str | None = None) -> bool:
        """Whether tasks of `service` may be missing. With no service, it is about any of the tasks."""
        if service and self.by_service:
            return service in self.by_service
        return bool(self.share)


def sampling_of(tasks: Iterable[TaskTree]) -> Sampling:
    """Judge each service by itself, since one that keeps everything would hide another's sampling."""
    services: defaultdict[str | None, _TraceStates] = defaultdict(dict)
    all_states: _TraceStates = {}
    for task in tasks:
        services[task.service][task.trace.id] = task.tops[0].trace_state
        all_states[task.trace.id] = task.tops[0].trace_state

    by_service = {}
    kept = 0
    made = 0.0
    for service, states in services.items():
        share = _share_kept(states)
        kept += len(states)
        made += len(states) / (share or 1)
        if share and service:
            by_service[service] = share
    if made > kept:
        return Sampling(kept / made, dict(sorted(by_service.items())))
    # Services with too few traces to judge may still show it together.
    return Sampling(_share_kept(all_states), {})


def _share_kept(states: _TraceStates) -> float | None:
    """Estimate the share that was kept from the trace states, or else from the ids. `None` means no sign of it."""
    stands_for = sum(_traces_stood_for(state) for state in states.values())
    if stands_for > len(states):
        return len(states) / stands_for
    # The SDK's ratio sampler keeps the ids whose low 64 bits are small, which random ids seldom all are.
    largest = max((int(trace_id[16:], 16) / 2**64 for trace_id in states), default=0)
    if largest > _LEAST_SHARE and largest ** len(states) < _FALSE_ALARMS:
        return min(1, largest * (len(states) + 1) / len(states))
    return None


def _traces_stood_for(trace_state: str) -> float:
    """Return how many traces a kept trace stands for. Newer samplers write the share that they reject."""
    match = _THRESHOLD.search(trace_state)
    if not match:
        return 1.0
    digits = match[1]
    rejected: float = int(digits, 16) / 16 ** len(digits)
    return 1 / (1 - rejected)
