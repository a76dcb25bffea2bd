"""Opening a store, and finding one run in it by its name."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.score_join import join_scores
from taskspan._reading.stores.files import Files
from taskspan._reading.stores.store import MAX_TRACES, Store
from taskspan._reading.tree.dialogue import short_question
from taskspan._reading.tree.duplicates import drop_repeated_results
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree, tasks_of
from taskspan._reading.tree.trace import MAX_SPANS, Trace

_URL = re.compile(r"https?://", re.IGNORECASE)
# Matches "http://localhost:16686/trace/4bf92f35?uiFind=chat".
_LINK = re.compile(
    r"""
    https?:// \S*? /traces?/
    ([0-9a-f]{1,32})  # the trace id
    (?:[/?\#]\S*)?    # the rest of the path, a query or a fragment
    """,
    re.IGNORECASE | re.VERBOSE,
)

_Traces = dict[str, dict[str, Span]]
"""Spans by trace id and then by span id."""


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def open_store(
    where: str,
    diagnostics: Diagnostics,
    headers: Sequence[str] = (),
    service: str | None = None,
    max_traces: int = MAX_TRACES,
) -> Store:
    """Return the store for a path or a URL. The HTTP client is imported only for a URL."""
    if not is_url(where):
        if service:
            diagnostics.note("--service applies only to a back end's search; all the files were read")
        return Files(where, diagnostics)
    from taskspan._reading.stores.back_ends import BackEnd

    return BackEnd(where, headers, service, diagnostics, max_traces)


def read_run(store: Store, name: str, diagnostics: Diagnostics) -> TaskTree:
    """Read one run with its content. `name` is a task id, a prefix of a trace id, a link to a trace, or `last`.

    The store is read twice: once to choose the trace, with content dropped, and then for all of that trace.
    """
    name = name.strip()
    task_ids_by_trace = traces_named(store, name)
    # The keys are trace ids, with the newest first.
    trace_id, *earlier = task_ids_by_trace
    if earlier:
        diagnostics.note(f"task {name} has {len(earlier) + 1} traces; this is the newest, after {_first_few(earlier)}")
    trace = _whole_trace(store, trace_id)
    is_task_id = name in task_ids_by_trace[trace_id]
    task = _run_in(trace, name, is_task_id, diagnostics)
    drop_repeated_results(task.spans)
    join_scores([task], store)
    task.question = short_question(task)
    diagnostics.drop_routine_notes()
    return task


def with_content(store: Store, tasks: Sequence[TaskTree]) -> Iterator[TaskTree | ReadError]:
    """Read again, with their content and in one pass, tasks that a search gave.

    One value is yielded for each task, in order: the task with its content, or the error that kept it from being read.
    """
    spans: dict[str, list[Span]] = {task.trace.id: [] for task in tasks}
    failure = None
    try:
        for span in chain.from_iterable(store.trace(*spans)):
            if span.trace_id in spans:
                spans[span.trace_id].append(span)
    except ReadError as error:
        failure = error
    task_of_span: dict[tuple[str, str], TaskTree] = {}
    for trace_id, trace_spans in spans.items():
        reread_tasks, _ = tasks_of(Trace(trace_id, trace_spans))
        for reread in reread_tasks:
            for span in reread.spans:
                task_of_span[trace_id, span.id] = reread
    for task in tasks:
        whole = task_of_span.get((task.trace.id, task.tops[0].id))
        if whole is None:
            yield failure or _gone(store, task.trace.id)
            continue
        drop_repeated_results(whole.spans)
        whole.scores = task.scores
        whole.question = short_question(whole)
        yield whole


def _whole_trace(store: Store, trace_id: str) -> Trace:
    spans = chain.from_iterable(store.trace(trace_id))
    trace = Trace(trace_id, (span for span in spans if span.trace_id == trace_id))
    if not trace.spans:
        raise _gone(store, trace_id)
    return trace


def _run_in(trace: Trace, name: str, is_task_id: bool, diagnostics: Diagnostics) -> TaskTree:
    """Choose what `name` means within the trace. If that is not exactly one task, return one tree over all of it."""
    tasks, outside = tasks_of(trace)
    if name == "last" and tasks:
        return max(tasks, key=lambda task: task.start)
    tops = trace.roots
    if is_task_id:
        tasks = [task for task in tasks if any(span.task_id == name for span in task.spans)]
        outside = []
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
    if name == "last":
        traces = _without_content(store.look_up(None))
        trace_ids = [_newest(store, traces)]
    else:
        traces = _without_content(store.look_up(name))
        trace_ids = _of_task(name, traces)
        if not trace_ids:
            trace_ids = [_by_prefix(store, name, traces)]
    return {trace_id: _task_ids(traces[trace_id].values()) for trace_id in trace_ids}


def _task_ids(spans: Iterable[Span]) -> set[str]:
    return {span.task_id for span in spans if span.task_id}


def _newest(store: Store, traces: _Traces) -> str:
    """Return the id of the trace with the task that started last."""
    starts: list[tuple[int, str]] = []
    for trace_id, spans in traces.items():
        tasks, _ = tasks_of(Trace(trace_id, list(spans.values())[:MAX_SPANS]))
        starts += [(task.start, trace_id) for task in tasks]
    if not starts:
        raise ReadError(f"{store.name} has no trace with an agent, a model call or a tool call{store.reach}")
    _, newest = max(starts)
    return newest


def _of_task(task_id: str, traces: _Traces) -> list[str]:
    """Return the ids of the traces in which the task ran, newest first."""
    starts = []
    for trace_id, spans in traces.items():
        times = [span.start for span in spans.values() if span.task_id == task_id]
        if times:
            starts.append((min(times), trace_id))
    return [trace_id for _, trace_id in sorted(starts, reverse=True)]


def _by_prefix(store: Store, name: str, traces: _Traces) -> str:
    """Return the only trace id that starts with `name`. Raises `ReadError` if there is none, or more than one."""
    prefix = name.lower()
    matches = sorted(trace_id for trace_id in traces if trace_id.startswith(prefix))
    if len(matches) > 1:
        raise ReadError(f"{name!r} is ambiguous: it starts {len(matches):,} trace ids, {_first_few(matches)}")
    if matches:
        return matches[0]
    # Back ends print an id without its leading zeros.
    if prefix.zfill(32) not in traces:
        raise ReadError(f"{store.name} has no task or trace {name!r}{store.reach}")
    return prefix.zfill(32)


def _without_content(batches: Iterable[list[Span]]) -> _Traces:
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


def _first_few(trace_ids: list[str]) -> str:
    return ", ".join(trace_ids[:3]) + (", ..." if len(trace_ids) > 3 else "")
