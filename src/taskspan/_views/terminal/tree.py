"""A run as a tree in the terminal."""

from collections.abc import Iterable, Iterator

from rich.cells import cell_len

from taskspan._reading.tree.inputs import Inputs
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import wording
from taskspan._views.as_json import describe_content
from taskspan._views.terminal.console import Piece, Terminal, fitted
from taskspan._views.time_scale import TimeScale
from taskspan._views.units import escaped

_COLORS = {"agent": "magenta", "model": "cyan", "tool": "green"}
_MAX_INDENT = 8
_MIN_BAR, _MAX_BAR = 8, 40
_MAX_STOP = 13
_MAX_ERROR = 300


def print_heading(out: Terminal, task: TaskTree) -> None:
    out.say((wording.title(task), "bold"))
    out.say((wording.subtitle(task), "dim"))
    if facts := wording.facts(task):
        out.say(", ".join(f"{name}={value}" for name, value in facts))
    out.say(", ".join(wording.summary(task)))
    for score in task.scores:
        out.say((f"score {wording.score_line(score)}", "red" if score.value is False else "cyan"))
    for caution in wording.cautions(task):
        out.say((caution, "yellow"))


def print_steps(out: Terminal, task: TaskTree, steps: list[Node], *, full: bool) -> None:
    rows = [wording.columns(step) for step in steps]
    names = wording.Columns("time", "in→out", "cost", "stop")
    widths = [max(map(len, column)) for column in zip(names, *rows, strict=True)]
    widths[-1] = min(widths[-1], _MAX_STOP)
    id_width = len(steps[0].id) + 1
    room = max(20, out.width - id_width - sum(widths) - len(widths) - 1)
    guides = list(_guides(steps))
    labels = [escaped(step.span.label) for step in steps]
    longest = max(len(guide) + cell_len(label) for (guide, _), label in zip(guides, labels, strict=True))
    label_width = max(4, min(longest, room - _MIN_BAR))
    bar_width = min(room - label_width, _MAX_BAR)
    scale = TimeScale(task, [step.span for step in steps])
    inputs = Inputs(task.trace)

    out.row(("step".ljust(id_width + label_width + 1 + bar_width) + "".join(_figures(names, widths)), "dim"))
    for step, row, (guide, below), label in zip(steps, rows, guides, labels, strict=True):
        span = step.span
        color = "red" if span.failed else _COLORS.get(span.kind, "dim")
        style = f"bold {color}" if span.kind == "agent" or span.failed else color
        margin = " " * id_width + below
        head: list[Piece] = [(f"{step.id} {guide}", "dim"), (fitted(label, max(1, label_width - len(guide))), style)]
        if len(guide) + cell_len(label) > label_width:
            # The figures move down a line, since the end of a name is often what tells two apart.
            out.row(head[0], (fitted(label, out.width - id_width - len(guide)).rstrip(), style))
            head = [(fitted(margin[: id_width + label_width], id_width + label_width), "dim")]
        figures, stop = _figures(row, widths)
        bar = _bar(*scale.extent(span), bar_width)
        out.row(
            *head, " ", (bar, color), figures if stop else figures.rstrip(), (stop, "bold red" if span.failed else "")
        )
        if len(row.stop) > _MAX_STOP:
            out.say(f"stop: {row.stop}", indent=margin)
        if span.failed:
            error = wording.error_line(step)
            out.say(
                (f"✗ {error if full or len(error) <= _MAX_ERROR else error[:_MAX_ERROR] + '…'}", "red"), indent=margin
            )
        for name, detail in span.symptom_events():
            out.say((f"! {name}", "bold yellow"), (f": {detail}" if detail else "", "yellow"), indent=margin)
        if full:
            print_sections(out, wording.sections(describe_content(step, inputs, whole=False), whole=False), margin)


def print_sections(out: Terminal, sections: Iterable[wording.Section], margin: str = "") -> None:
    for section in sections:
        out.say((section.title, "bold yellow" if section.is_alert else "bold"), indent=margin)
        if section.text:
            out.block(section.text, indent=margin + "  ")


def _figures(row: wording.Columns, widths: list[int]) -> tuple[str, str]:
    figures = "".join(f" {text:>{width}}" for text, width in zip(row[:-1], widths, strict=False))
    return figures, f" {fitted(escaped(row.stop), widths[-1])}".rstrip()


def _guides(steps: list[Node]) -> Iterator[tuple[str, str]]:
    """The lines before each step's label, and before whatever is printed below it."""
    above: dict[Node | None, str] = {None: ""}
    for index, step in enumerate(steps):
        stem = above.get(step.parent, "")
        if step.depth > _MAX_INDENT:
            above[step], guide = stem, f"{stem}({step.depth}) "
        elif step.parent:
            above[step], guide = stem + ("  " if step.is_last else "│ "), stem + ("└ " if step.is_last else "├ ")
        else:
            above[step] = guide = ""
        has_children = index + 1 < len(steps) and steps[index + 1].parent is step
        yield guide, above[step] + ("│ " if has_children else "  ")


def _bar(start: float, end: float, width: int) -> str:
    """In half cells, and never empty."""
    first = min(int(start * width * 2), width * 2 - 1)
    halves = range(first, max(first + 1, round(end * width * 2)))
    return "".join(" ▌▐█"[(2 * cell in halves) + 2 * (2 * cell + 1 in halves)] for cell in range(width))
