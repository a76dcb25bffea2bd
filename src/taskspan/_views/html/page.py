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
from taskspan._views.html.rendering import write_html
from taskspan._views.time_scale import TimeScale
from taskspan._views.units import Cost


class Tile(NamedTuple):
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
    extent: tuple[float, float]
    error: str
    values: list[tuple[str, list[Field]]]
    messages: list[Message]
    notes: list[str]
    previous: Node | None
    """The model call whose input this one continues."""
    gaps_before: list[str]
    """What the time line leaves out just before this step."""


@dataclass
class TaskView:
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
    write_html(path, "page.html", view=task_view(task, steps), warnings=warnings)


def task_view(task: TaskTree, steps: list[Node], max_steps: int | None = None) -> TaskView:
    """Past `max_steps`, the steps in the middle are left out: a task's start and its end explain the most."""
    cautions = [*wording.cautions(task), *([] if wording.has_content(task) else [wording.CONTENT_OFF])]
    omitted = range(max_steps // 2, len(steps) - max_steps // 2) if max_steps else range(0)
    if omitted:
        cautions.append(f"The time line and the conversation leave out {units.counted(len(omitted), 'step')}.")
    scale = TimeScale(task, task.spans)
    pause_before = {later: later.start - earlier.end for earlier, later in pairwise(task.parts)}
    inputs = Inputs(task.trace)
    conversation = Conversation(inputs)
    shown: dict[Span, Node] = {}
    rows = []
    for index, step in enumerate(steps):
        if index in omitted:
            conversation.skip(step)
            continue
        span, columns, previous = step.span, wording.columns(step), inputs.of(step.span).previous
        shown[span] = step
        gaps = [f"{units.counted(len(omitted), 'step')} left out"] if index - 1 in omitted else []
        if pause_before.get(span, 0) > 0:
            gaps.append(f"paused for {units.duration(pause_before[span] / 1e9)}")
        row = Row(
            step=step,
            columns=columns._replace(stop="unfinished") if span.unfinished else columns,
            extent=scale.extent(span),
            error=wording.error_line(step),
            values=_values(step),
            messages=conversation.add(step),
            notes=_notes(step, inputs),
            previous=shown.get(previous.span) if previous else None,
            gaps_before=gaps,
        )
        rows.append(row)
    outcome = {} if len(task.members) > 1 else {"Question": dialogue.question(task), "Answer": dialogue.answer(task)}
    return TaskView(
        task=task,
        title=wording.title(task),
        subtitle=wording.subtitle(task),
        facts=_facts(task),
        tiles=_tiles(task),
        cautions=cautions,
        outcome=[(name, fields_of(text)) for name, text in outcome.items() if text],
        ticks=time_ticks(scale.seconds),
        rows=rows,
        threads=conversation.threads,
    )


def task_cost(task: TaskTree) -> Cost:
    return Cost.of(task.totals(), is_incomplete=not task.is_whole)


def cost_tile(name: str, cost: Cost) -> Tile:
    is_lower_bound = cost.is_lower_bound and cost.usd is not None
    return Tile(name, str(cost), "a lower bound" if is_lower_bound else "")


def _facts(task: TaskTree) -> list[Fact]:
    facts = [Fact(name, value) for name, value in wording.facts(task)]
    for score in task.scores:
        remark = ": ".join(filter(None, (score.scorer and f"by {score.scorer}", score.comment)))
        kind = ("pass" if score.value else "fail") if isinstance(score.value, bool) else ""
        facts.append(Fact(score.name, value_text(score.value), remark, kind))
    return facts


def _tiles(task: TaskTree) -> list[Tile]:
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
    span = step.span
    if span.kind == "model":
        tools = content.recorded(span, sc.GEN_AI_TOOL_DEFINITIONS)
        names = (str(tool.get("name") or tool.get("type")) for tool in content.as_parts(tools and tools.value))
        return [("Tools offered", [Field("", text)])] if (text := ", ".join(names)) else []
    if span.kind not in ("agent", "tool"):
        return []
    sides = {"Brief" if span.kind == "agent" else "Arguments": content.received(span), "Result": content.returned(span)}
    return [(name, fields_of(side.value)) for name, side in sides.items() if side]


def _notes(step: Node, inputs: Inputs) -> list[str]:
    """What the step's content lacks, where the content itself shows no mark of it."""
    span = step.span
    if span.kind in ("agent", "tool"):
        is_broken = any(side and side.broken for side in (content.received(span), content.returned(span)))
        return ["Incomplete: this content was cut."] if is_broken else []
    return [f"Incomplete: {UNKNOWN_START}."] if inputs.of(span).lacks_start else []
