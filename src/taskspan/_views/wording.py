"""What the terminal and the page both say about a task, its steps, and the figures of many tasks."""

from collections.abc import Iterator
from typing import NamedTuple

from taskspan import semconv as sc
from taskspan._reading.analysis.statistics import Figures, Statistics
from taskspan._reading.times import iso, zone_name
from taskspan._reading.tree.content import is_recorded
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.score import Score
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._reading.tree.totals import totals_of
from taskspan._records.totals import Totals, lacks_model_calls
from taskspan._records.values import value_text
from taskspan._views import units
from taskspan._views.reasons import failure_reason
from taskspan._views.sections import sections as sections
from taskspan._views.units import Cost

_MOST_STEPS = 5
_STOPPED = {
    "disconnected": "The client disconnected: the answer's stream was closed before its end.",
    "cancelled": "The task was cancelled.",
}


def status(task: TaskTree) -> str | None:
    """Return the task's status for a list, or `None` if the task simply ended well."""
    if task.status == "ok":
        return task.stopped
    if task.status == "failed":
        return f"failed: {task.error_type}"
    if task.status == "unfinished" and task.is_running is not None:
        return "unfinished: running" if task.is_running else "unfinished: process died"
    return task.status


def sentences(task: TaskTree) -> Iterator[str]:
    """Explain a task that is unfinished, paused or stopped. Any other task gives no sentence."""
    if not task.complete:
        yield f"{_why_unfinished(task)}. Totals cover the spans that arrived."
        yield from _waiting_sentences(task)
    if task.status == "paused":
        yield "The task is paused."
    if task.stopped in _STOPPED:
        yield _STOPPED[task.stopped]


def _why_unfinished(task: TaskTree) -> str:
    if task.is_running:
        return "The task is still running"
    if task.is_running is not None:
        return "The task's process died before it ended"
    if task.head:
        return "The task has not ended: the run crashed or is still going"
    return "The root span is missing: the run crashed or is still going"


def _waiting_sentences(task: TaskTree) -> Iterator[str]:
    open_spans = task.waiting_on
    for span in open_spans[:_MOST_STEPS]:
        what, seconds = _waiting_on(task, span)
        if task.is_running:
            yield f"It has been waiting on {what} for {units.duration(seconds)}."
        else:
            yield f"When last seen, it had been waiting on {what} for {units.duration(seconds)}."
    left_out = len(open_spans) - _MOST_STEPS
    if left_out > 0:
        verb = "are" if task.is_running else "were"
        yield f"There {verb} {left_out:,} more such steps."


def _waiting_on(task: TaskTree, span: Span) -> tuple[str, float]:
    """Say what an open span is waiting on, and for how many seconds it has waited."""
    if span.kind == "model":
        return f"a call to {span.subject}", span.seconds
    if span.kind != "agent":
        return span.label, span.seconds
    children = task.trace.children.get(span.id, ())
    last_child = max(children, key=lambda child: child.end, default=None)
    idle_since = last_child.end if last_child else span.start
    seconds = max(0, span.end - idle_since) / 1e9
    # A tool that is not decorated has no span until its result is sent to the model.
    if last_child and last_child.requested_tools:
        tools = ", ".join(last_child.requested_tools)
        return f"the tools that {span.label} was asked for ({tools})", seconds
    return f"the code of {span.label}", seconds


CONTENT_OFF = "This run has no content. If taskspan traced it with content off, TASKSPAN_CONTENT=masked records it."


class Columns(NamedTuple):
    """The texts that stand beside a step in a time line."""

    duration: str
    tokens: str
    cost: str
    stop: str


def title(task: TaskTree) -> str:
    """Name a task by its agent and its id, or count the tasks if `task` holds several."""
    if len(task.members) > 1:
        return f"{len(task.members)} tasks"
    if task.members:
        task = task.members[0]
    name = task.task_id and f"task {task.task_id}"
    return units.joined(task.agent, name, separator=" ") or "run"


def subtitle(task: TaskTree) -> str:
    start = iso(task.start)[:19].replace("T", " ")
    return f"trace {task.trace.id}, {start} {zone_name()}"


def facts(task: TaskTree) -> list[tuple[str, str]]:
    """List whose task it was: the user, conversation, prompt version and labels, each with its name."""
    identity = {"user": task.user_id, "conversation": task.conversation_id, "version": task.version}
    known = [(name, value) for name, value in identity.items() if value]
    labels = [(name, value_text(value)) for name, value in task.labels.items()]
    return known + labels


def score_line(score: Score) -> str:
    """Format a score, followed by its scorer and its comment if it has them."""
    line = str(score)
    if score.scorer:
        line += f" by {score.scorer}"
    if score.comment:
        line += f": {score.comment}"
    return line


def task_cost(*tasks: TaskTree) -> Cost:
    """Return the cost of one or more tasks, as a lower bound if any of them is not whole."""
    totals = sum((task.totals() for task in tasks), Totals())
    return Cost.of(totals, is_incomplete=not all(task.is_whole for task in tasks))


def summary(task: TaskTree) -> list[str]:
    """Return a phrase for each of the task's totals."""
    totals = task.totals()
    tool_calls = units.counted(totals.tool_calls, "tool call")
    if totals.tool_errors:
        tool_calls += f" ({totals.tool_errors:,} failed)"
    duration = units.duration(task.seconds)
    if task.pauses:
        duration += f" worked, {units.duration(task.paused_seconds)} paused"
    tokens_in = f"{totals.input_tokens:,} tokens in"
    if totals.cache_read_tokens:
        tokens_in += f" ({totals.cache_read_tokens:,} cached)"
    tokens_out = f"{totals.output_tokens:,} out"
    cost = str(task_cost(task))
    return [units.counted(totals.turns, "turn"), tool_calls, cost, duration, tokens_in, tokens_out]


def cautions(task: TaskTree) -> Iterator[str]:
    """Yield what a reader must know before trusting the task's figures, and then its symptoms."""
    yield from sentences(task)
    if task.missing_calls:
        yield f"The trace lacks the spans of {units.counted(task.missing_calls, 'call')}, which the totals leave out."
    still_open = max(span.number(sc.TASKSPAN_AGENT_OPEN_CALLS) for span in task.spans)
    if still_open:
        yield f"An agent ended with {units.counted(still_open, 'model call')} still running."
    yield from _cost_cautions(task)
    if task.played_back:
        yield "Calls answered from a tape count as no tokens and no cost."
    if task.symptoms:
        yield f"Symptoms: {', '.join(task.symptoms)}."


def _cost_cautions(task: TaskTree) -> Iterator[str]:
    """Yield a sentence for each reason why the steps' costs may not add up to what was spent."""
    totals = task.totals()
    if lacks_model_calls(totals) and task.is_whole:
        yield "No model call was seen. For calls that bypass the anthropic SDK, see frameworks= and model_call()."
    if totals.unpriced_calls:
        yield f"The cost leaves out {units.counted(totals.unpriced_calls, 'unpriced call')}."
    unattributed = totals_of(span for span in task.spans if span.unattributed)
    if unattributed.input_tokens or unattributed.output_tokens:
        tokens = f"{unattributed.input_tokens:,} tokens in and {unattributed.output_tokens:,} out"
        yield f"{tokens} are on no model call: their source reports only sums."
    partial_sums = unattributed.partial_calls
    partial_sums += sum(span.spend.partial for span in task.spans if span.spend and span.kind == "agent")
    if partial_sums:
        yield "The cost is a lower bound: its source did not report all of the usage, or not enough to price it."
    open_calls = sum(span.unfinished and span.kind == "model" for span in task.spans)
    if open_calls:
        yield f"The cost leaves out {units.counted(open_calls, 'model call')} that had not ended."
    # The totals count the two cases above as partial calls too.
    ended_early = totals.partial_calls - partial_sums - open_calls
    if ended_early > 0:
        yield f"{units.counted(ended_early, 'response')} ended early: the cost covers the usage seen until then."


def charge_lines(span: Span) -> list[str]:
    """Return a line for each of the application's own charges on a step."""
    return [f"charged {units.dollars(charge.usd)} for {charge.name}" for charge in span.charges]


def has_content(task: TaskTree) -> bool:
    """Whether any span of the task has recorded content."""
    return any(map(is_recorded, task.spans))


def columns(step: Node) -> Columns:
    """Format a step's figures. Its tokens and cost are blank if it used nothing."""
    totals = step.totals
    tokens = ""
    if totals.input_tokens or totals.output_tokens:
        tokens = f"{units.tokens(totals.input_tokens)}→{_output_tokens(step)}"
    cost = ""
    if tokens or totals.is_lower_bound or totals.cost_usd:
        cost = str(Cost.of(totals, is_incomplete=step.lacks_output))
    return Columns(units.duration(step.span.seconds), tokens, cost, _how_it_stopped(step.span))


def _output_tokens(step: Node) -> str:
    """Format the output tokens, with `+` if some were not reported, or as `?` if none were."""
    count = step.totals.output_tokens
    if step.lacks_output and not count:
        return "?"
    return units.at_least(units.tokens(count), step.lacks_output)


def _how_it_stopped(span: Span) -> str:
    """Return the word for the `stop` column. A failure or an interruption wins over the model's stop reason."""
    if span.failed:
        return "ERROR"
    if span.unfinished:
        return "unfinished"
    if span.paused:
        return "paused"
    if span.stopped:
        return span.stopped
    if span.played_back:
        return "tape"
    return span.stop_reason or ""


def error_line(step: Node) -> str:
    return units.joined(step.span.error_type, failure_reason(step.span), separator=": ")


def unanswered_lines(step: Node) -> list[str]:
    """Return a line for each tool that a model call asked for, and that nothing answered."""
    return [f"asked for {block.name}: unanswered" for block in step.unanswered]


def period(figures: Figures) -> str:
    """Say when the first and the last of the tasks started. With no tasks the text is empty."""
    if not (figures.first_seen and figures.last_seen):
        return ""
    return f"{units.minute(figures.first_seen)} to {units.minute(figures.last_seen)}"


def tool_errors(figures: Figures) -> str:
    """Count the failed tool calls, and those among them whose failure was read from the result."""
    totals = figures.totals
    text = f"{totals.tool_errors:,} of {units.counted(totals.tool_calls, 'call')}"
    if figures.tool_errors_from_results:
        text += f", {figures.tool_errors_from_results:,} read from results"
    return text


def statistics_cautions(statistics: Statistics) -> Iterator[str]:
    """Yield a sentence for each thing that the figures leave out or count only in part."""
    figures = statistics.overall
    task_counts = (
        (figures.paused_tasks, "paused: counted as far as they got"),
        (figures.unpriced_tasks, "with an unpriced call: left out of the cost per task, and the sum is a lower bound"),
        (figures.tasks_without_model_calls, "with no model call that was seen: left out of the cost per task"),
        (figures.unfinished_tasks, "unfinished, crashed or still going: counted as far as they got"),
        (figures.partial_tasks, "with usage that is not all known, or with spans missing: counted as far as recorded"),
        (statistics.played_back_tasks, "answered from a tape: left out"),
    )
    for count, words in task_counts:
        if count:
            yield f"{units.counted(count, 'task')} {words}."
    partial = figures.totals.partial_calls
    if partial:
        yield (
            f"{units.counted(partial, 'response')} ended early or did not report all usage: the sum is a lower bound, "
            "and such tasks are left out of the cost per task."
        )
    for service, share in statistics.sampled_services.items():
        yield _sampling_note(f"The traces of {service}", share)
    if statistics.sampled_share and not statistics.sampled_services:
        yield _sampling_note("These traces", statistics.sampled_share)


def _sampling_note(traces: str, share: float) -> str:
    return (
        f"{traces} were sampled: about {units.percent(share)} were kept. Counts and sums cover only those, "
        "so take the whole from the metrics, or keep every task with taskspan.TaskSampler."
    )
