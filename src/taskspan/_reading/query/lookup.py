"""Opening a store, and finding one run in it by its name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.score_join import join_scores
from taskspan._reading.stores.files import Files
from taskspan._reading.stores.store import Store
from taskspan._reading.tree.dialogue import short_question
from taskspan._reading.tree.duplicates import drop_repeated_results
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree, tasks_of
from taskspan._reading.tree.trace import MAX_SPANS, Trace

_URL = re.compile(r"https?://", re.IGNORECASE)
_LINK = re.compile(r"https?://\S*?/traces?/([0-9a-f]{1,32})(?:[/?#]\S*)?", re.IGNORECASE)

_Traces = dict[str, dict[str, Span]]


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def open_store(where: str, diagnostics: Diagnostics, headers: Sequence[str] = (), service: str | None = None) -> Store:
    if not is_url(where):
        if service:
            diagnostics.note("--service applies only to a back end's search; all the files were read")
        return Files(where, diagnostics)
    from taskspan._reading.stores.back_ends import BackEnd

    return BackEnd(where, headers, service, diagnostics)


def read_run(store: Store, name: str, diagnostics: Diagnostics) -> TaskTree:
    """The run with its content. `name` is a task id, a prefix of a trace id, a link to a trace, or `last`."""
    (trace_id, task_ids), *earlier = traces_named(store, name := name.strip()).items()
    if earlier:
        diagnostics.note(
            f"task {name} has {len(earlier) + 1} traces; this is the newest, after {_some([*dict(earlier)])}"
        )
    task = _run_in(_whole_trace(store, trace_id), name, name in task_ids, diagnostics)
    drop_repeated_results(task.spans)
    join_scores([task], store)
    task.question = short_question(task)
    return task


def with_content(store: Store, tasks: Sequence[TaskTree]) -> Iterator[TaskTree | ReadError]:
    """Read again, with their content and in one pass, tasks that a search gave. An error stands for each that fails."""
    spans: dict[str, list[Span]] = {task.trace.id: [] for task in tasks}
    failure = None
    try:
        for span in chain.from_iterable(store.trace(*spans)):
            if span.trace_id in spans:
                spans[span.trace_id].append(span)
    except ReadError as error:
        failure = error
    again = {
        (trace_id, span.id): whole
        for trace_id, each in spans.items()
        for whole in tasks_of(Trace(trace_id, each))[0]
        for span in whole.spans
    }
    for task in tasks:
        if whole := again.get((task.trace.id, task.tops[0].id)):
            drop_repeated_results(whole.spans)
            whole.scores, whole.question = task.scores, short_question(whole)
        yield whole or failure or _gone(store, task.trace.id)


def _whole_trace(store: Store, trace_id: str) -> Trace:
    trace = Trace(trace_id, (span for span in chain.from_iterable(store.trace(trace_id)) if span.trace_id == trace_id))
    if not trace.spans:
        raise _gone(store, trace_id)
    return trace


def _run_in(trace: Trace, name: str, is_task_id: bool, diagnostics: Diagnostics) -> TaskTree:
    tasks, outside = tasks_of(trace)
    if name == "last" and tasks:
        return max(tasks, key=lambda task: task.start)
    tops = trace.roots
    if is_task_id:
        tasks, outside = [task for task in tasks if any(span.task_id == name for span in task.spans)], []
        tops = [top for task in tasks for top in task.tops]
    if len(tasks) == 1 and not outside:
        return tasks[0]
    if len(tasks) > 1:
        diagnostics.note(f"these are {len(tasks)} tasks of one trace, taken together")
    if outside:
        diagnostics.note("this trace also has calls outside any agent, which count here but in no task")
    return TaskTree(trace, tops, None, members=tasks)


def traces_named(store: Store, name: str) -> dict[str, set[str]]:
    """The traces that a run's name stands for, newest first, each with its task ids. Only a task id has several."""
    if link := _LINK.fullmatch(name):
        name = link[1].zfill(32)
    elif is_url(name):
        raise ReadError("the link names no trace: it should end in /trace/ and an id")
    elif not name:
        raise ReadError("name a run by its task id, a prefix of its trace id, a Jaeger link, or 'last'")
    traces = _outlines(store.look_up(None if name == "last" else name))
    found = [_newest(store, traces)] if name == "last" else _of_task(name, traces) or [_by_prefix(store, name, traces)]
    return {each: {span.task_id for span in traces[each].values() if span.task_id} for each in found}


def _newest(store: Store, traces: _Traces) -> str:
    starts = [
        (task.start, each)
        for each, spans in traces.items()
        for task in tasks_of(Trace(each, list(spans.values())[:MAX_SPANS]))[0]
    ]
    if not starts:
        raise ReadError(f"{store.name} has no trace with an agent, a model call or a tool call{store.reach}")
    return max(starts)[1]


def _of_task(task_id: str, traces: _Traces) -> list[str]:
    starts = [
        (min(times), trace_id)
        for trace_id, spans in traces.items()
        if (times := [span.start for span in spans.values() if span.task_id == task_id])
    ]
    return [trace_id for _, trace_id in sorted(starts, reverse=True)]


def _by_prefix(store: Store, name: str, traces: _Traces) -> str:
    prefix = name.lower()
    matches = sorted(each for each in traces if each.startswith(prefix))
    if len(matches) > 1:
        raise ReadError(f"{name!r} is ambiguous: it starts {len(matches):,} trace ids, {_some(matches)}")
    if matches:
        return matches[0]
    # Back ends print an id without its leading zeros.
    if prefix.zfill(32) not in traces:
        raise ReadError(f"{store.name} has no task or trace {name!r}{store.reach}")
    return prefix.zfill(32)


def _outlines(batches: Iterable[list[Span]]) -> _Traces:
    """Spans by trace and by id, without their content. A score is no run, so scores are left out."""
    traces: _Traces = {}
    for span in chain.from_iterable(batches):
        if span.kind != "score":
            span.drop_details()
            spans = traces.setdefault(span.trace_id, {})
            if len(spans) <= MAX_SPANS:
                spans.setdefault(span.id, span)
    return traces


def _gone(store: Store, trace_id: str) -> ReadError:
    return ReadError(f"trace {trace_id} went from {store.name} while it was being read")


def _some(trace_ids: list[str]) -> str:
    return ", ".join(trace_ids[:3]) + (", ..." if len(trace_ids) > 3 else "")
