"""What the terminal and the page both say about a task, its steps, and the figures of many tasks."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from taskspan import semconv as sc
from taskspan._reading.analysis.statistics import Figures, Statistics
from taskspan._reading.times import iso
from taskspan._reading.tree.content import Message, Part, as_parts, as_text, is_recorded
from taskspan._reading.tree.inputs import numbered
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.score import Score
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._reading.tree.totals import totals_of
from taskspan._records.values import value_text
from taskspan._views import units
from taskspan._views.parts import fields_without_type, read_part
from taskspan._views.units import Cost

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


CONTENT_OFF = "This run has no content. If taskspan traced it with content off, TASKSPAN_CONTENT=masked records it."


class Section(NamedTuple):
    title: str
    text: str
    is_alert: bool = False


class Columns(NamedTuple):
    duration: str
    tokens: str
    cost: str
    stop: str


def title(task: TaskTree) -> str:
    if len(task.members) > 1:
        return f"{len(task.members)} tasks"
    task = task.members[0] if task.members else task
    return " ".join(filter(None, (task.agent, task.task_id and f"task {task.task_id}"))) or "run"


def subtitle(task: TaskTree) -> str:
    return f"trace {task.trace.id}, {iso(task.start)[:19].replace('T', ' ')} UTC"


def facts(task: TaskTree) -> list[tuple[str, str]]:
    """Whose task it was: its user, conversation, prompt version and labels, each with its name."""
    known = {"user": task.user_id, "conversation": task.conversation_id, "version": task.version}
    labels = ((name, value_text(value)) for name, value in task.labels.items())
    return [*((name, value) for name, value in known.items() if value), *labels]


def score_line(score: Score) -> str:
    by = f" by {score.scorer}" if score.scorer else ""
    return f"{score}{by}{f': {score.comment}' if score.comment else ''}"


def summary(task: TaskTree) -> list[str]:
    totals = task.totals()
    failed = f" ({totals.tool_errors:,} failed)" if totals.tool_errors else ""
    cached = f" ({totals.cache_read_tokens:,} cached)" if totals.cache_read_tokens else ""
    return [
        units.counted(totals.turns, "turn"),
        units.counted(totals.tool_calls, "tool call") + failed,
        units.cost(totals),
        units.duration(task.seconds)
        + (f" worked, {units.duration(task.paused_seconds)} paused" if task.pauses else ""),
        f"{totals.input_tokens:,} tokens in{cached}",
        f"{totals.output_tokens:,} out",
    ]


def cautions(task: TaskTree) -> Iterator[str]:
    yield from sentences(task)
    if missing := task.missing_calls:
        yield f"The trace lacks the spans of {units.counted(missing, 'call')}, which the totals leave out."
    if still_open := max(span.number(sc.TASKSPAN_AGENT_OPEN_CALLS) for span in task.spans):
        yield f"An agent ended with {units.counted(still_open, 'model call')} still running."
    totals = task.totals()
    if unpriced := totals.unpriced_calls:
        yield f"The cost leaves out {units.counted(unpriced, 'unpriced call')}."
    unattributed = totals_of(span for span in task.spans if span.unattributed)
    if unattributed.input_tokens or unattributed.output_tokens:
        tokens = f"{unattributed.input_tokens:,} tokens in and {unattributed.output_tokens:,} out"
        yield f"{tokens} are on no model call: their source reports only sums."
    if unattributed.partial_calls:
        yield "The cost is a lower bound: its source did not report all of the usage, or not enough to price it."
    if open_calls := sum(span.unfinished and span.kind == "model" for span in task.spans):
        yield f"The cost leaves out {units.counted(open_calls, 'model call')} that had not ended."
    if (partial := totals.partial_calls - unattributed.partial_calls - open_calls) > 0:
        yield f"{units.counted(partial, 'response')} ended early: the cost covers the usage seen until then."
    if task.played_back:
        yield "Calls answered from a tape count as no tokens and no cost."
    if task.symptoms:
        yield f"Symptoms: {', '.join(task.symptoms)}."


def has_content(task: TaskTree) -> bool:
    return any(map(is_recorded, task.spans))


def columns(step: Node) -> Columns:
    span, totals = step.span, step.totals
    used = totals.input_tokens or totals.output_tokens
    state = "unfinished" if span.unfinished else "paused" if span.paused else span.stopped
    stop = state or ("tape" if span.played_back else span.stop_reason or "")
    output = units.at_least(units.tokens(totals.output_tokens), step.lacks_output)
    if step.lacks_output and not totals.output_tokens:
        output = "?"
    cost = Cost.of(totals, is_incomplete=step.lacks_output)
    return Columns(
        units.duration(span.seconds),
        f"{units.tokens(totals.input_tokens)}→{output}" if used else "",
        str(cost) if used or totals.is_lower_bound or totals.cost_usd else "",
        "ERROR" if span.failed else stop,
    )


def error_line(step: Node) -> str:
    return ": ".join(filter(None, (step.span.error_type, step.span.error_message)))


def sections(content: dict[str, Any], *, whole: bool) -> Iterator[Section]:
    """The result of `describe_content`, for reading."""
    for name in ("brief", "arguments", "result"):
        if name in content:
            yield Section(name, _shown(content[name]))
    if content.get("system") is not None:
        yield Section("system", "\n".join(map(_part, as_parts(content["system"]))))
    if content.get("tools"):
        tools = as_parts(content["tools"])
        names = ", ".join(str(tool.get("name") or _part(tool)) for tool in tools)
        yield Section("tools", "\n".join(map(_shown, tools)) if whole else names)
    if skipped := content.get("skipped_messages", 0):
        yield Section(f"{units.counted(skipped, 'earlier message')}, as before", "")
    for first, last, message in numbered(content.get("messages") or [], skipped):
        yield Section(f"{first}{f'-{last}' if last > first else ''}. {message['role']}", _message(message))
    for message in content.get("output") or ():
        yield Section("output", _message(message))
    # In the tree, a brief or a result shows its own cuts.
    if whole or "messages" in content:
        yield from (Section(f"Incomplete: {gap}.", "", is_alert=True) for gap in content.get("gaps", ()))


def _message(message: Message) -> str:
    return "\n".join(map(_part, message["parts"]))


def _part(part: Part) -> str:
    shown = read_part(part)
    if shown.is_server_tool:
        return f"[{part['type']}] {_shown(fields_without_type(part))}"
    match shown.kind:
        case "text":
            return _shown(shown.value)
        case "thinking":
            return f"[thinking] {as_text(shown.value)}"
        case "call":
            return f"[calls {shown.name}] {_shown(shown.value)}"
        case "result" | "error":
            return f"[tool {shown.kind}] {_shown(shown.value)}"
        case "gap":
            sizes = ", ".join(f"{unit}: {part[unit]}" for unit in ("messages", "items", "bytes") if unit in part)
            return f"[{shown.name}; {sizes}]" if sizes else f"[{shown.name}]"
    return f"[{shown.name}] {_shown(shown.value)}"


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def period(figures: Figures) -> str:
    """When the first and the last of the tasks started, in UTC. It is empty if there are no tasks."""
    if not (figures.first_seen and figures.last_seen):
        return ""
    return f"{units.minute(figures.first_seen)} to {units.minute(figures.last_seen)}"


def statistics_cautions(statistics: Statistics) -> Iterator[str]:
    """What the figures leave out, or count only in part."""
    figures = statistics.overall
    for count, words in (
        (figures.paused_tasks, "paused: counted as far as they got"),
        (figures.unpriced_tasks, "with an unpriced call: left out of the cost per task, and the sum is a lower bound"),
        (figures.unfinished_tasks, "unfinished, crashed or still going: counted as far as they got"),
        (figures.partial_tasks, "with usage that is not all known, or with spans missing: counted as far as recorded"),
        (statistics.played_back_tasks, "answered from a tape: left out"),
    ):
        if count:
            yield f"{units.counted(count, 'task')} {words}."
    if partial := figures.totals.partial_calls:
        yield (
            f"{units.counted(partial, 'response')} ended early or did not report all usage: the sum is a lower bound, "
            "and such tasks are left out of the cost per task."
        )
    if share := statistics.sampled_share:
        yield (
            f"These traces were sampled: about {units.percent(share)} were kept. Counts and sums cover only those, "
            "so take the whole from the metrics."
        )
