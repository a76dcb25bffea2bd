"""Which run a score belongs to.

A score that has a parent belongs to the task in its own trace. One that was given only a task id belongs to the latest
run of that id that had started by then, whether or not that run is among the tasks being read. Such an id may also be
a trace's, which the writer cannot tell from a task id, and it then stands for the runs in that trace.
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
    """Set `scores` on each task, from its own trace and from the scores that the store holds under its ids."""
    members = [member for task in tasks for member in task.members or [task]]
    ids = {each for member in members for each in ids_of(member)}
    since = min((member.start for member in members), default=0)
    by_run: defaultdict[tuple[str | None, _Run | None], list[Score]] = defaultdict(list)
    for span, run in _with_runs(store, ids, since, members):
        if span.score:
            by_run[span.task_id, run].append(span.score)
    for task in tasks:
        scores = _in_own_trace(task)
        for member in task.members or [task]:
            for each in ids_of(member):
                scores += by_run.get((each, (member.start, member.trace.id)), ())
        if scores:
            task.scores = latest(scores)


def ids_of(task: TaskTree) -> set[str]:
    """The ids by which a score can name the task."""
    return {task.trace.id, task.task_id} if task.task_id else {task.trace.id}


def scores_of_traces(store: Store, task_ids: Collection[str], trace_ids: Collection[str]) -> list[Span]:
    """The scores given by these ids to runs in these traces, and those that are left from a run that is gone."""
    scores = _with_runs(store, {*task_ids, *trace_ids}, 0, ())
    return [span for span, run in scores if run is None or run[1] in trace_ids]


def _with_runs(
    store: Store, ids: Collection[str], since: int, known: Iterable[TaskTree]
) -> list[tuple[Span, _Run | None]]:
    """Pair each score that was given to one of these ids with its run, or with `None` if no run fits.

    `known` are tasks that were already read. Their traces tell when each run started, without asking the store.
    """
    scores = list(store.scores(ids, since)) if ids else []
    runs: dict[str | None, set[_Run]] = {span.task_id: set() for span in scores}
    if not runs:
        return []
    # A store tells only when each trace began on a task id, but a trace that is at hand may hold several runs of it.
    traces = {task.trace.id: task.trace for task in known if ids_of(task) & runs.keys()}
    for trace in traces.values():
        tasks, _ = tasks_of(trace)
        for task in tasks:
            for each in ids_of(task) & runs.keys():
                runs[each].add((task.start, trace.id))
    scored_ids = {task_id for task_id in runs if task_id and task_id not in traces}
    for (task_id, trace_id), start in store.starts(scored_ids, since).items():
        if trace_id not in traces:
            runs[task_id].add((start, trace_id))
    return [(span, _latest_run(runs[span.task_id], span.start)) for span in scores]


def _latest_run(runs: Iterable[_Run], time: int) -> _Run | None:
    """Return the last run that had started by `time`."""
    started = [(start, trace_id) for start, trace_id in runs if start <= time]
    return max(started, default=None)


def _in_own_trace(task: TaskTree) -> list[Score]:
    """Return the scores whose parent is in the task, or whose parent is missing and whose task id is the task's."""
    if not task.trace.scores:
        return []
    inside = {span.id for span in task.spans}
    task_ids = {member.task_id for member in task.members or [task]}
    scores = []
    for span in task.trace.scores:
        lacks_parent = span.parent_id not in task.trace.spans
        belongs = span.parent_id in inside or (lacks_parent and span.task_id in task_ids)
        if span.score and belongs:
            scores.append(span.score)
    return scores
