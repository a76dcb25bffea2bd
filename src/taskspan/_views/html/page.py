"""A task as HTML: a page of its own, or a part of the report."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from taskspan import semconv as sc
from taskspan._content.plain import plain
from taskspan._reading.analysis.cost.summary import summarize_run
from taskspan._reading.analysis.fact_trace import SIDES
from taskspan._reading.tree import content, dialogue
from taskspan._reading.tree.inputs import Inputs
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._reading.tree.totals import totals_of
from taskspan._records.values import value_text
from taskspan._views import units, wording
from taskspan._views.html.charts import Tick, time_ticks
from taskspan._views.html.conversation import Conversation, Thread, Turn
from taskspan._views.html.costs import cost_view
from taskspan._views.html.excerpt import omitted_steps
from taskspan._views.html.messages import Field, fields_of
from taskspan._views.html.rendering import write_html
from taskspan._views.html.search import search_data
from taskspan._views.reasons import failure_reason, headline
from taskspan._views.time_scale import Extent, TimeScale
from taskspan._views.units import Cost


class Tile(NamedTuple):
    """A headline figure at the top of a page."""

    name: str
    value: str
    remark: str = ""
    is_bad: bool = False
    step_id: str = ""
    """The step to which the remark leads."""


class Fact(NamedTuple):
    """The task's user or conversation, a label or a score. `kind` is `pass` or `fail` for a score that is either."""

    name: str
    value: str
    remark: str = ""
    kind: str = ""


class Value(NamedTuple):
    """Content other than a message, such as a tool's result. `place` is what `taskspan find` calls it."""

    title: str
    fields: tuple[Field, ...]
    place: str = ""


class Row(NamedTuple):
    """One step of the time line, and what it opens into."""

    step: Node
    columns: wording.Columns
    extent: Extent
    error: str
    """Why the step failed, in a line."""
    traceback: str
    charges: list[str]
    unanswered: list[str]
    values: list[Value]
    turn: Turn | None
    notes: list[str]
    earlier: Node | None
    """The model call that this turn is compared with, if it is on the page."""
    gaps_before: list[str]
    """What the time line leaves out just before this step."""


@dataclass
class TaskView:
    """Everything that `templates/task.html` draws of one task."""

    task: TaskTree
    title: str
    subtitle: str
    facts: list[Fact]
    tiles: list[Tile]
    cautions: list[str]
    outcome: list[Value]
    """The task's question and answer, where they are recorded."""
    ticks: list[Tick]
    rows: list[Row]
    threads: list[Thread]
    search: dict[str, Any]


def write_page(path: Path, task: TaskTree, steps: list[Node], warnings: list[str]) -> None:
    """Write the page of `taskspan show --html`. `warnings` are shown above the task."""
    costs = cost_view(summarize_run(task))
    write_html(path, "page.html", view=task_view(task, steps), costs=costs, warnings=warnings)


def task_view(task: TaskTree, steps: list[Node], max_steps: int | None = None) -> TaskView:
    """Arrange a task for the page.

    Past `max_steps`, it keeps the steps that went wrong, and the task's start and its end.
    """
    omitted = omitted_steps(steps, max_steps)
    cautions = list(wording.cautions(task))
    if not wording.has_content(task):
        cautions.append(wording.CONTENT_OFF)
    if omitted:
        cautions.append(f"The time line and the conversation leave out {units.counted(len(omitted), 'step')}.")
    scale = TimeScale(task, task.spans)
    rows, threads = _rows_and_threads(task, steps, omitted, scale)
    return TaskView(
        task=task,
        title=wording.title(task),
        subtitle=wording.subtitle(task),
        facts=_facts(task),
        tiles=_tiles(task, rows),
        cautions=cautions,
        outcome=_outcome(task),
        ticks=time_ticks(scale.seconds),
        rows=rows,
        threads=threads,
        search=search_data(task, {row.step: row.turn for row in rows}, has_all_steps=not omitted),
    )


def _rows_and_threads(
    task: TaskTree, steps: list[Node], omitted: set[int], scale: TimeScale
) -> tuple[list[Row], list[Thread]]:
    """Build the time line and the conversation in one pass, without the steps whose indexes are `omitted`."""
    pause_before = {later: later.start - earlier.end for earlier, later in pairwise(task.parts)}
    inputs = Inputs(task.trace)
    conversation = Conversation(inputs)
    shown: set[Node] = set()
    rows = []
    skipped = 0
    for index, step in enumerate(steps):
        if index in omitted:
            conversation.skip(step)
            skipped += 1
            continue
        span = step.span
        shown.add(step)
        turn = conversation.add(step)
        earlier = turn.earlier.step if turn and turn.earlier else None
        columns = wording.columns(step)
        if span.unfinished:
            columns = columns._replace(stop="unfinished")
        gaps = []
        if skipped:
            gaps.append(f"{units.counted(skipped, 'step')} left out")
            skipped = 0
        if pause_before.get(span, 0) > 0:
            gaps.append(f"paused for {units.duration(pause_before[span] / 1e9)}")
        row = Row(
            step=step,
            columns=columns,
            extent=scale.extent(span),
            error=headline(failure_reason(span)),
            traceback=_traceback(step),
            charges=wording.charge_lines(span),
            unanswered=wording.unanswered_lines(step),
            values=_values(step),
            turn=turn,
            notes=_notes(step, inputs),
            earlier=earlier if earlier in shown else None,
            gaps_before=gaps,
        )
        rows.append(row)
    return rows, conversation.threads


def _outcome(task: TaskTree) -> list[Value]:
    if len(task.members) > 1:
        # Several tasks have no single question or answer.
        return []
    texts = {"Question": dialogue.question(task), "Answer": dialogue.answer(task)}
    return [Value(name, fields_of(text)) for name, text in texts.items() if text]


def cost_tile(name: str, cost: Cost) -> Tile:
    is_lower_bound = cost.is_lower_bound and cost.usd is not None
    return Tile(name, str(cost), "a lower bound" if is_lower_bound else "")


def _facts(task: TaskTree) -> list[Fact]:
    facts = [Fact(name, value) for name, value in wording.facts(task)]
    for score in task.scores:
        scorer = score.scorer and f"by {score.scorer}"
        remark = units.joined(scorer, score.comment, separator=": ")
        kind = ""
        if isinstance(score.value, bool):
            kind = "pass" if score.value else "fail"
        facts.append(Fact(score.name, value_text(score.value), remark, kind))
    return facts


def _tiles(task: TaskTree, rows: list[Row]) -> list[Tile]:
    """Make the task's headline figures. A count gets a plus if the task is not whole."""

    def count(number: int) -> str:
        return units.at_least(f"{number:,}", not task.is_whole)

    failed_tools = (row.step.id for row in rows if totals_of([row.step.span]).tool_errors)
    totals = task.totals()
    cached = f"{totals.cache_read_tokens:,} cached" if totals.cache_read_tokens else ""
    return [
        cost_tile("Cost", wording.task_cost(task)),
        Tile("Duration", units.duration(task.seconds)),
        Tile("Turns", count(totals.turns)),
        Tile(
            "Tool calls",
            count(totals.tool_calls),
            f"{totals.tool_errors:,} failed" if totals.tool_errors else "",
            is_bad=bool(totals.tool_errors),
            step_id=next(failed_tools, ""),
        ),
        Tile("Tokens in", count(totals.input_tokens), cached),
        Tile("Tokens out", count(totals.output_tokens)),
    ]


def _values(step: Node) -> list[Value]:
    """Return a step's content other than messages. For a span that is no agent and no call, that is its attributes."""
    span = step.span
    if span.kind == "model":
        return []
    if span.kind not in SIDES:
        return [Value("Attributes", fields_of(plain(span.attributes)), "attributes")] if span.attributes else []
    input_place, result_place = SIDES[span.kind]
    values = []
    received = content.received(span)
    if received:
        values.append(Value("Brief" if span.kind == "agent" else "Arguments", fields_of(received.value), input_place))
    returned = content.returned(span)
    if returned:
        values.append(Value("Result", fields_of(returned.value), result_place))
    return values


def _traceback(step: Node) -> str:
    tracebacks = (event.attributes.get(sc.EXCEPTION_STACKTRACE) for event in step.span.events)
    return str(next(filter(None, tracebacks), ""))


def _notes(step: Node, inputs: Inputs) -> list[str]:
    """What the step's content lacks, where the content itself shows no mark of it."""
    span = step.span
    if span.kind in ("agent", "tool"):
        for recorded in (content.received(span), content.returned(span)):
            if recorded and recorded.broken:
                return ["Incomplete: this content was cut."]
    elif span.kind == "model" and content.is_recorded(span):
        # No message is passed, since each shows its own gaps.
        return [f"Incomplete: {gap}." for gap in inputs.of(span).gaps([])]
    return []
