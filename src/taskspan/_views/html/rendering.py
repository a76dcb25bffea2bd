"""Fills a template and writes it as one HTML file that makes no request."""

import base64
import hashlib
import os
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import jinja2

from taskspan._views import units
from taskspan._views.html.direction import direction, stretches
from taskspan._views.units import escaped

# Every page can hold a task. The scripts run as one, so a script may use what an earlier one defines.
_TASK_SCRIPTS = ("page.js", "text.js", "find.js", "search.js")


def write_html(path: Path, template: str, *, scripts: Sequence[str] = (), **values: object) -> None:
    """Fill `template` with `values` and write the page, which only its owner can read.

    `scripts` are the page's own, which run after those of a task.
    """
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("taskspan._views.html"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.globals["units"] = units
    environment.filters["css_percent"] = lambda share: f"{100 * share:.2f}%"
    environment.filters["direction"] = direction
    environment.filters["stretches"] = stretches
    folder = files("taskspan._views.html").joinpath("templates")
    script = "\n".join(folder.joinpath(name).read_text(encoding="utf-8") for name in [*_TASK_SCRIPTS, *scripts])
    # The page's policy lets this one script run, so text that somehow became markup would still do nothing.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment.get_template(template).render(script=script, script_digest=digest, **values)
    # As private as the trace files that it is made from.
    with open(path, "w", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        # A file that was there keeps its mode. A device, such as /dev/stdout on a terminal, is not ours to change.
        if path.is_file():
            path.chmod(0o600)
        file.write(page)


def _visible(value: object) -> object:
    """Spell out control characters and marks that reorder text, which mislead in a page as in a terminal."""
    if not isinstance(value, str) or hasattr(value, "__html__"):
        return value
    lines = value.replace("\r\n", "\n").expandtabs(4).split("\n")
    return "\n".join(map(escaped, lines))
