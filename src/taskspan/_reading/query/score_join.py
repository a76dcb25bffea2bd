"""Which run a score belongs to.

A score that has a parent belongs to the task in its own trace. One that was given only a task id belongs to the latest
run of that id that had started by then, whether or not that run is among the tasks being read.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from taskspan._reading.stores.store import Store
from taskspan._reading.tree.score import Score, latest
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree, tasks_of

_Run = tuple[int, str]
"""A run's start and its trace id."""


def join_scores(tasks: Sequence[TaskTree], store: Store) -> None:
    """Give each task its scores."""
    members = [member for task in tasks for member in task.members or [task]]
    task_ids = {member.task_id for member in members if member.task_id}
    since = min((member.start for member in members), default=0)
    by_run: defaultdict[tuple[str | None, _Run | None], list[Score]] = defaultdict(list)
    for span, run in _with_runs(store, task_ids, since, members):
        if span.score:
            by_run[span.task_id, run].append(span.score)
    for task in tasks:
        found = _in_own_trace(task)
        for member in task.members or [task]:
            found += by_run.get((member.task_id, (member.start, member.trace.id)), ())
        if found:
            task.scores = latest(found)


def scores_of_traces(store: Store, task_ids: Collection[str], trace_ids: Collection[str]) -> list[Span]:
    """The scores given by these ids to runs in these traces, and those that are left from a run that is gone."""
    return [span for span, run in _with_runs(store, task_ids, 0, ()) if run is None or run[1] in trace_ids]


def _with_runs(
    store: Store, task_ids: Collection[str], since: int, known: Iterable[TaskTree]
) -> list[tuple[Span, _Run | None]]:
    """Each score that was given by one of these ids, with its run."""
    scores = list(store.scores(task_ids, since)) if task_ids else []
    runs: dict[str | None, set[_Run]] = {span.task_id: set() for span in scores}
    if not runs:
        return []
    # A store tells only when each trace began on a task id, but a trace that is at hand may hold several runs of it.
    traces = {task.trace.id: task.trace for task in known if task.task_id in runs}
    for trace in traces.values():
        for task in tasks_of(trace)[0]:
            if task.task_id in runs:
                runs[task.task_id].add((task.start, trace.id))
    for (task_id, trace_id), start in store.starts({each for each in runs if each}, since).items():
        if trace_id not in traces:
            runs[task_id].add((start, trace_id))
    return [(span, max((run for run in runs[span.task_id] if run[0] <= span.start), default=None)) for span in scores]


def _in_own_trace(task: TaskTree) -> list[Score]:
    if not task.trace.scores:
        return []
    inside = {span.id for span in task.spans}
    task_ids = {member.task_id for member in task.members or [task]}
    return [
        span.score
        for span in task.trace.scores
        if span.score
        and (span.parent_id in inside or (span.task_id in task_ids and span.parent_id not in task.trace.spans))
    ]
