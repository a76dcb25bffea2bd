"""What is said about a task that has not ended, or that was paused or stopped."""

from collections.abc import Iterator

from taskspan._reading.span import Span
from taskspan._reading.tasks import TaskTree
from taskspan._views import units

_MOST_STEPS = 5
_STOPPED = {
    "disconnected": "The client disconnected: the answer's stream was closed before its end.",
    "cancelled": "The task was cancelled.",
}


def status(task: TaskTree) -> str | None:
    """For a list. `None` for a task that simply ended well."""
    if task.status == "unfinished":
        return {True: "unfinished: running", False: "unfinished: process died", None: "unfinished"}[task.is_running]
    return {"ok": task.stopped, "failed": f"failed: {task.error_type}"}.get(task.status, task.status)


def sentences(task: TaskTree) -> Iterator[str]:
    if not task.complete:
        if task.is_running is None:
            cause = "The task has not ended" if task.head else "The root span is missing"
            cause += ": the run crashed or is still going"
        else:
            cause = "The task is still running" if task.is_running else "The task's process died before it ended"
        yield f"{cause}. Totals cover the spans that arrived."
        waits = task.waiting_on
        for span in waits[:_MOST_STEPS]:
            what, seconds = _wait(task, span)
            if task.is_running:
                yield f"It has been waiting on {what} for {units.duration(seconds)}."
            else:
                yield f"When last seen, it had been waiting on {what} for {units.duration(seconds)}."
        if len(waits) > _MOST_STEPS:
            yield f"There {'are' if task.is_running else 'were'} {len(waits) - _MOST_STEPS:,} more such steps."
    if task.status == "paused":
        yield "The task is paused."
    if task.stopped in _STOPPED:
        yield _STOPPED[task.stopped]


def _wait(task: TaskTree, span: Span) -> tuple[str, float]:
    if span.kind != "agent":
        return f"a call to {span.subject}" if span.kind == "model" else span.label, span.seconds
    last = max(task.trace.children.get(span.id, ()), key=lambda child: child.end, default=None)
    seconds = max(0, span.end - (last.end if last else span.start)) / 1e9
    # A tool that is not decorated has no span until its result is sent to the model.
    if last and last.requested_tools:
        return f"the tools that {span.label} was asked for ({', '.join(last.requested_tools)})", seconds
    return f"the code of {span.label}", seconds
