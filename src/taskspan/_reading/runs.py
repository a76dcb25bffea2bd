"""From a source to its tasks, and from the name of a run to that run."""

import re
from collections.abc import Iterable, Iterator, Sequence

from taskspan._reading.errors import ReadError
from taskspan._reading.files import Files
from taskspan._reading.report import Report
from taskspan._reading.source import Query, Source
from taskspan._reading.span import Span
from taskspan._reading.tasks import TaskTree, Trace

MAX_SPANS = 100_000
"""In one trace. A conversation of 300 turns has about a thousand."""

_URL = re.compile(r"https?://", re.IGNORECASE)
_LINK = re.compile(r"https?://\S*?/traces?/([0-9a-f]{1,32})(?:[/?#]\S*)?", re.IGNORECASE)

_Traces = dict[str, dict[str, Span]]


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def open_source(where: str, report: Report, headers: Sequence[str] = (), service: str | None = None) -> Source:
    if not is_url(where):
        if service:
            report.note("--service applies only to a back end's search; all the files were read")
        return Files(where, report)
    from taskspan._reading.back_ends import BackEnd

    return BackEnd(where, headers, service, report)


def read_tasks(
    source: Source, report: Report, since: int | None = None, until: int | None = None
) -> Iterator[TaskTree]:
    """The tasks that started in the range, without their content."""
    traces = _gather(source.search(Query(since, until)))
    too_large = [trace_id for trace_id, spans in traces.items() if len(spans) > MAX_SPANS]
    for trace_id in too_large:
        if len(too_large) == len(traces):
            raise _too_large(trace_id)
        report.warn(f"{_too_large(trace_id)}, and was left out")
        del traces[trace_id]
    outside = 0
    # In order of time, since rates are looked up, and kept, by the hour.
    for trace_id in sorted(traces, key=lambda each: next(iter(traces[each].values())).start):
        tasks, calls = Trace(trace_id, traces.pop(trace_id)).tasks()
        outside += sum(call.kind == "model" and _within(call.start, since, until) for call in calls)
        yield from (task for task in tasks if _within(task.start, since, until))
    if outside:
        report.note(f"model calls outside any agent belong to no task, and are not counted: {outside:,}")


def read_run(source: Source, name: str, report: Report) -> TaskTree:
    """The run with its content. `name` is a task id, a prefix of a trace id, a link to a trace, or `last`."""
    (trace_id, task_ids), *earlier = traces_named(source, name := name.strip()).items()
    if earlier:
        report.note(f"task {name} has {len(earlier) + 1} traces; this is the newest, after {_some([*dict(earlier)])}")
    trace = Trace(trace_id, _gather(source.trace(trace_id), only=trace_id).get(trace_id, {}))
    tasks, outside = trace.tasks()
    if not trace.spans or (name == "last" and not tasks):
        raise ReadError(f"trace {trace_id} went from {source.name} while it was being read")
    if name == "last":
        return max(tasks, key=lambda task: task.start)
    tops = trace.roots
    if name in task_ids:
        tasks, outside = [task for task in tasks if any(span.task_id == name for span in task.spans)], []
        tops = [top for task in tasks for top in task.tops]
    if len(tasks) == 1 and not outside:
        return tasks[0]
    if len(tasks) > 1:
        report.note(f"these are {len(tasks)} tasks of one trace, taken together")
    if outside:
        report.note("this trace also has calls outside any agent, which count here but in no task")
    return TaskTree(trace, tops, None, parts=tasks)


def traces_named(source: Source, name: str) -> dict[str, set[str]]:
    """The traces that a run's name stands for, newest first, each with its task ids. Only a task id has several."""
    if link := _LINK.fullmatch(name):
        name = link[1].zfill(32)
    elif is_url(name):
        raise ReadError("the link names no trace: it should end in /trace/ and an id")
    elif not name:
        raise ReadError("name a run by its task id, a prefix of its trace id, a Jaeger link, or 'last'")
    traces = _gather(source.search(Query(newest=True) if name == "last" else Query(name=name)))
    found = (
        [_newest(source, traces)] if name == "last" else _of_task(name, traces) or [_by_prefix(source, name, traces)]
    )
    return {each: {span.task_id for span in traces[each].values() if span.task_id} for each in found}


def _newest(source: Source, traces: _Traces) -> str:
    starts = [(task.start, each) for each, spans in traces.items() for task in Trace(each, spans).tasks()[0]]
    if not starts:
        raise ReadError(f"{source.name} has no trace with a gen_ai span{source.reach}")
    return max(starts)[1]


def _of_task(task_id: str, traces: _Traces) -> list[str]:
    starts = [
        (min(times), trace_id)
        for trace_id, spans in traces.items()
        if (times := [span.start for span in spans.values() if span.task_id == task_id])
    ]
    return [trace_id for _, trace_id in sorted(starts, reverse=True)]


def _by_prefix(source: Source, name: str, traces: _Traces) -> str:
    prefix = name.lower()
    matches = sorted(each for each in traces if each.startswith(prefix))
    if len(matches) > 1:
        raise ReadError(f"{name!r} is ambiguous: it starts {len(matches):,} trace ids, {_some(matches)}")
    if matches:
        return matches[0]
    # Back ends print an id without its leading zeros.
    if prefix.zfill(32) not in traces:
        raise ReadError(f"{source.name} has no task or trace {name!r}{source.reach}")
    return prefix.zfill(32)


def _gather(batches: Iterable[list[Span]], only: str | None = None) -> _Traces:
    """Spans by trace and by id, so that one delivered twice counts once. Content is kept for the trace `only`."""
    traces: _Traces = {}
    for batch in batches:
        for span in batch:
            if only is None:
                span.drop_details()
            elif span.trace_id != only:
                continue
            spans = traces.get(span.trace_id) or traces.setdefault(span.trace_id, {})
            if len(spans) <= MAX_SPANS:
                spans.setdefault(span.id, span)
        if only and len(traces.get(only, ())) > MAX_SPANS:
            raise _too_large(only)
    return traces


def _within(start: int, since: int | None, until: int | None) -> bool:
    return (since is None or start >= since) and (until is None or start < until)


def _too_large(trace_id: str) -> ReadError:
    return ReadError(f"trace {trace_id} passes the limit of {MAX_SPANS:,} spans")


def _some(trace_ids: list[str]) -> str:
    return ", ".join(trace_ids[:3]) + (", ..." if len(trace_ids) > 3 else "")
