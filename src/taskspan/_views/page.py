"""A run as one HTML page that needs no script and makes no request."""

import os
from importlib.resources import files
from pathlib import Path

import jinja2

from taskspan._reading.describe import describe_content
from taskspan._reading.inputs import Inputs
from taskspan._reading.steps import Step
from taskspan._reading.tasks import TaskTree
from taskspan._views import wording
from taskspan._views.escaping import escaped

_MAX_INDENT = 12


def write_page(path: Path, task: TaskTree, steps: list[Step], warnings: list[str]) -> None:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True, finalize=_visible
    )
    template = environment.from_string(files("taskspan._views").joinpath("page.html").read_text(encoding="utf-8"))
    inputs = Inputs(task.trace)
    start, end = min(step.span.start for step in steps), max(step.span.end for step in steps)
    rows = [
        {
            "step": step,
            "indent": min(step.depth, _MAX_INDENT),
            "columns": wording.columns(step),
            "extent": wording.extent(step, start, end),
            "error": wording.error_line(step),
            "previous": inputs.of(step.span).previous,
            "sections": list(wording.sections(describe_content(step, inputs, whole=False), whole=False)),
        }
        for step in steps
    ]
    page = template.render(
        title=wording.title(task),
        subtitle=wording.subtitle(task),
        summary=wording.summary(task),
        cautions=[*warnings, *wording.cautions(task), *([] if wording.has_content(task) else [wording.CONTENT_OFF])],
        rows=rows,
    )
    # As private as the trace file that it is made from.
    with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(page)


def _visible(value: object) -> object:
    """Marks that reorder text would mislead in a page as they do in a terminal."""
    if not isinstance(value, str):
        return value
    return "\n".join(map(escaped, value.replace("\r\n", "\n").expandtabs(4).split("\n")))
