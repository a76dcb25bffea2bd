"""A task as a tree in the terminal, with a line for each step: its id, name, time bar and figures."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from rich.cells import cell_len

from taskspan._reading.tree.inputs import Inputs
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import wording
from taskspan._views.as_json import describe_content
from taskspan._views.sections import Section, sections
from taskspan._views.terminal.console import Piece, Terminal, fitted
from taskspan._views.time_scale import Extent, TimeScale
from taskspan._views.units import escaped

_COLORS = {"agent": "magenta", "model": "cyan", "tool": "green"}
_MAX_INDENT = 8
_MIN_BAR = 8
_MAX_BAR = 40
_MAX_STOP = 13
_MAX_ERROR = 300
_HEADINGS = wording.Columns("time", "in→out", "cost", "stop")
# A cell of a bar, by whether its left and its right half are filled.
_BAR_CELLS = {(False, False): " ", (True, False): "▌", (False, True): "▐", (True, True): "█"}


class _Guide(NamedTuple):
    """The tree's lines before a step's label, and before whatever is printed below the step."""

    before_label: str
    below: str


class _Line(NamedTuple):
    """What is printed on a step's line. `label` is already escaped."""

    step: Node
    guide: _Guide
    label: str
    columns: wording.Columns


class _Widths(NamedTuple):
    """The width of each part of a line, in cells. `label` includes the guide."""

    id: int
    label: int
    bar: int
    columns: list[int]


def print_heading(out: Terminal, task: TaskTree) -> None:
    """Print what stands above the tree: the task's title, totals, scores and cautions."""
    out.say((wording.title(task), "bold"))
    out.say((wording.subtitle(task), "dim"))
    facts = wording.facts(task)
    if facts:
        out.say(", ".join(f"{name}={value}" for name, value in facts))
    out.say(", ".join(wording.summary(task)))
    for score in task.scores:
        out.say((f"score {wording.score_line(score)}", "red" if score.value is False else "cyan"))
    for caution in wording.cautions(task):
        out.say((caution, "yellow"))


def print_steps(out: Terminal, task: TaskTree, steps: list[Node], *, full: bool) -> None:
    """Print one or more steps, which are in the order of the tree. `full` adds their content and whole errors."""
    lines = []
    for step, guide in zip(steps, _guides(steps), strict=True):
        lines.append(_Line(step, guide, escaped(step.span.label), wording.columns(step)))
    widths = _widths(lines, out.width)
    scale = TimeScale(task, [step.span for step in steps])
    inputs = Inputs(task.trace)

    heading = "step".ljust(widths.id + widths.label + 1 + widths.bar)
    out.row((heading + "".join(_figures(_HEADINGS, widths.columns)), "dim"))
    for line in lines:
        margin = " " * widths.id + line.guide.below
        _print_line(out, line, widths, scale.extent(line.step.span), margin)
        _print_remarks(out, line, margin, full=full)
        if full:
            content = describe_content(line.step, inputs, whole=False)
            print_sections(out, sections(content, whole=False), margin)


def _widths(lines: list[_Line], terminal_width: int) -> _Widths:
    """Give the figures the width that they need. The labels and then the bars share what is left."""
    rows = [line.columns for line in lines]
    columns = [max(map(len, column)) for column in zip(_HEADINGS, *rows, strict=True)]
    columns[-1] = min(columns[-1], _MAX_STOP)
    id_width = len(lines[0].step.id) + 1
    # There is a space before the bar and before each column.
    room = max(20, terminal_width - id_width - sum(columns) - len(columns) - 1)
    longest_label = max(len(line.guide.before_label) + cell_len(line.label) for line in lines)
    label_width = max(4, min(longest_label, room - _MIN_BAR))
    bar_width = min(room - label_width, _MAX_BAR)
    return _Widths(id_width, label_width, bar_width, columns)


def _print_line(out: Terminal, line: _Line, widths: _Widths, extent: Extent, margin: str) -> None:
    """Print a step's line, or two lines if its label is too long for its column."""
    span = line.step.span
    color = "red" if span.failed else _COLORS.get(span.kind, "dim")
    label_style = color
    if span.kind == "agent" or span.failed:
        label_style = f"bold {color}"

    guide = line.guide.before_label
    id_and_guide = (f"{line.step.id} {guide}", "dim")
    label_room = widths.label - len(guide)
    head: list[Piece]
    if cell_len(line.label) <= label_room:
        head = [id_and_guide, (fitted(line.label, max(1, label_room)), label_style)]
    else:
        # The figures move down a line, since the end of a name is often what tells two apart.
        label = fitted(line.label, out.width - widths.id - len(guide)).rstrip()
        out.row(id_and_guide, (label, label_style))
        head_width = widths.id + widths.label
        head = [(fitted(margin[:head_width], head_width), "dim")]

    figures, stop = _figures(line.columns, widths.columns)
    if not stop:
        figures = figures.rstrip()
    stop_style = "bold red" if span.failed else ""
    out.row(*head, " ", (_bar(extent, widths.bar), color), figures, (stop, stop_style))


def _print_remarks(out: Terminal, line: _Line, margin: str, *, full: bool) -> None:
    """Print what goes below a step's line: a stop reason too long for its column, charges, and what went amiss."""
    span = line.step.span
    if len(line.columns.stop) > _MAX_STOP:
        out.say(f"stop: {line.columns.stop}", indent=margin)
    for text in wording.charge_lines(span):
        out.say((text, "dim"), indent=margin)
    if span.failed:
        error = wording.error_line(line.step)
        if not full and len(error) > _MAX_ERROR:
            error = error[:_MAX_ERROR] + "…"
        out.say((f"✗ {error}", "red"), indent=margin)
    for text in wording.unanswered_lines(line.step):
        out.say((f"? {text}", "yellow"), indent=margin)
    for name, detail in span.symptom_events():
        out.say((f"! {name}", "bold yellow"), (f": {detail}" if detail else "", "yellow"), indent=margin)


def print_sections(out: Terminal, sections: Iterable[Section], margin: str = "") -> None:
    for section in sections:
        out.say((section.title, "bold yellow" if section.is_alert else "bold"), indent=margin)
        if section.text:
            out.block(section.text, indent=margin + "  ")


def _figures(row: wording.Columns, widths: list[int]) -> tuple[str, str]:
    """Align a row's columns. The stop reason is returned apart from the numbers, since it has its own style."""
    duration_width, tokens_width, cost_width, stop_width = widths
    numbers = f" {row.duration:>{duration_width}} {row.tokens:>{tokens_width}} {row.cost:>{cost_width}}"
    stop = " " + fitted(escaped(row.stop), stop_width)
    return numbers, stop.rstrip()


def _guides(steps: list[Node]) -> Iterator[_Guide]:
    """Yield each step's guide. Past `_MAX_INDENT` levels, the depth is written as a number."""
    # For each step, the lines that run past all of its children.
    stems: dict[Node | None, str] = {None: ""}
    for index, step in enumerate(steps):
        stem = stems.get(step.parent, "")
        if step.depth > _MAX_INDENT:
            before_label = f"{stem}({step.depth}) "
            stems[step] = stem
        elif not step.parent:
            before_label = ""
            stems[step] = ""
        elif step.is_last:
            before_label = stem + "└ "
            stems[step] = stem + "  "
        else:
            before_label = stem + "├ "
            stems[step] = stem + "│ "
        has_children = index + 1 < len(steps) and steps[index + 1].parent is step
        below = stems[step] + ("│ " if has_children else "  ")
        yield _Guide(before_label, below)


def _bar(extent: Extent, width: int) -> str:
    """Draw a step's time across `width` cells, in half cells. At least one half is filled."""
    halves = width * 2
    first = min(int(extent.start * width * 2), halves - 1)
    end = max(first + 1, round(extent.end * width * 2))
    filled = range(first, end)
    return "".join(_BAR_CELLS[left in filled, left + 1 in filled] for left in range(0, halves, 2))
