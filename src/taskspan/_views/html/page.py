"""A task as HTML: a page of its own, or a part of the report."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from taskspan import semconv as sc
from taskspan._reading.tree import content, dialogue
from taskspan._reading.tree.inputs import UNKNOWN_START, Inputs
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._records.values import value_text
from taskspan._views import units, wording
from taskspan._views.html.charts import Tick, time_ticks
from taskspan._views.html.conversation import Conversation, Field, Message, Thread, fields_of
from taskspan._views.html.excerpt import omitted_steps
from taskspan._views.html.rendering import write_html
from taskspan._views.time_scale import Extent, TimeScale
from taskspan._views.units import Cost


class Tile(NamedTuple):
    """A headline figure at the top of a page."""

    name: str
    value: str
    remark: str = ""
    is_bad: bool = False


class Fact(NamedTuple):
    """The task's user or conversation, a label or a score. `kind` is `pass` or `fail` for a score that is either."""

    name: str
    value: str
    remark: str = ""
    kind: str = ""


class Row(NamedTuple):
    """One step of the time line, and what it opens into."""

    step: Node
    columns: wording.Columns
    extent: Extent
    error: str
    charges: list[str]
    unanswered: list[str]
    values: list[tuple[str, list[Field]]]
    messages: list[Message]
    notes: list[str]
    previous: Node | None
    """The model call whose input this one continues."""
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
    outcome: list[tuple[str, list[Field]]]
    """The task's question and answer, where they are recorded."""
    ticks: list[Tick]
    rows: list[Row]
    threads: list[Thread]


def write_page(path: Path, task: TaskTree, steps: list[Node], warnings: list[str]) -> None:
    """Write the page of `taskspan show --html`. `warnings` are shown above the task."""
    write_html(path, "page.html", view=task_view(task, steps), warnings=warnings)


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
        tiles=_tiles(task),
        cautions=cautions,
        outcome=_outcome(task),
        ticks=time_ticks(scale.seconds),
        rows=rows,
        threads=threads,
    )


def _rows_and_threads(
    task: TaskTree, steps: list[Node], omitted: set[int], scale: TimeScale
) -> tuple[list[Row], list[Thread]]:
    """Build the time line and the conversation in one pass, without the steps whose indexes are `omitted`."""
    pause_before = {later: later.start - earlier.end for earlier, later in pairwise(task.parts)}
    inputs = Inputs(task.trace)
    conversation = Conversation(inputs)
    shown: dict[Span, Node] = {}
    rows = []
    skipped = 0
    for index, step in enumerate(steps):
        if index in omitted:
            conversation.skip(step)
            skipped += 1
            continue
        span = step.span
        shown[span] = step
        previous = inputs.of(span).previous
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
            error=wording.error_line(step),
            charges=wording.charge_lines(span),
            unanswered=wording.unanswered_lines(step),
            values=_values(step),
            messages=conversation.add(step),
            notes=_notes(step, inputs),
            previous=shown.get(previous.span) if previous else None,
            gaps_before=gaps,
        )
        rows.append(row)
    return rows, conversation.threads


def _outcome(task: TaskTree) -> list[tuple[str, list[Field]]]:
    if len(task.members) > 1:
        # Several tasks have no single question or answer.
        return []
    texts = {"Question": dialogue.question(task), "Answer": dialogue.answer(task)}
    return [(name, fields_of(text)) for name, text in texts.items() if text]


def task_cost(task: TaskTree) -> Cost:
    """Return the task's cost, as a lower bound if the task is not whole."""
    return Cost.of(task.totals(), is_incomplete=not task.is_whole)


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


def _tiles(task: TaskTree) -> list[Tile]:
    """Make the task's headline figures. A count gets a plus if the task is not whole."""

    def count(number: int) -> str:
        return units.at_least(f"{number:,}", not task.is_whole)

    totals = task.totals()
    cached = f"{totals.cache_read_tokens:,} cached" if totals.cache_read_tokens else ""
    return [
        cost_tile("Cost", task_cost(task)),
        Tile("Duration", units.duration(task.seconds)),
        Tile("Turns", count(totals.turns)),
        Tile(
            "Tool calls",
            count(totals.tool_calls),
            f"{totals.tool_errors:,} failed" if totals.tool_errors else "",
            is_bad=bool(totals.tool_errors),
        ),
        Tile("Tokens in", count(totals.input_tokens), cached),
        Tile("Tokens out", count(totals.output_tokens)),
    ]


def _values(step: Node) -> list[tuple[str, list[Field]]]:
    """Return a step's content other than messages, with a title for each value."""
    span = step.span
    if span.kind == "model":
        definitions = content.recorded(span, sc.GEN_AI_TOOL_DEFINITIONS)
        tools = content.as_parts(definitions and definitions.value)
        names = ", ".join(str(tool.get("name") or tool.get("type")) for tool in tools)
        if not names:
            return []
        return [("Tools offered", [Field("", names)])]
    if span.kind not in ("agent", "tool"):
        return []
    input_title = "Brief" if span.kind == "agent" else "Arguments"
    by_title = {input_title: content.received(span), "Result": content.returned(span)}
    return [(title, fields_of(recorded.value)) for title, recorded in by_title.items() if recorded]


def _notes(step: Node, inputs: Inputs) -> list[str]:
    """What the step's content lacks, where the content itself shows no mark of it."""
    span = step.span
    if span.kind in ("agent", "tool"):
        for recorded in (content.received(span), content.returned(span)):
            if recorded and recorded.broken:
                return ["Incomplete: this content was cut."]
    elif inputs.of(span).lacks_start:
        return [f"Incomplete: {UNKNOWN_START}."]
    return []
