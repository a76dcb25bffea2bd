"""Output. Everything printed here is escaped, and none of it is read as markup."""

import json
import os
import re
import sys
import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style
from rich.text import Text

from taskspan._reading.diagnostics import Diagnostics
from taskspan._views.units import escaped

if TYPE_CHECKING:
    from rich.progress import Progress

Piece = str | tuple[str, str]
"""A text, or a text and its style."""

_PROGRESS_AFTER_SECONDS = 0.5
_EIGHTHS = " ▏▎▍▌▋▊▉"
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Terminal(Console):
    def __init__(self, *, stderr: bool = False) -> None:
        # rich would keep bold and dim under NO_COLOR.
        colors = None if os.environ.get("NO_COLOR") else "auto"
        super().__init__(stderr=stderr, color_system=colors, markup=False, emoji=False, highlight=False)  # type: ignore[arg-type]

    def on_broken_pipe(self) -> None:
        """The reader has seen enough, as `head` has, which is no failure."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
        raise SystemExit(0)

    def row(self, *pieces: Piece) -> None:
        """One line that the caller has made to fit."""
        segments = [Segment(escaped(text), Style.parse(style) if style else None) for text, style in _styled(pieces)]
        self.print(Segments([*segments, Segment.line()]), crop=False)

    def say(self, *pieces: Piece, indent: str = "") -> None:
        """A paragraph, wrapped."""
        text = Text.assemble(*((escaped(text), style) for text, style in _styled(pieces)))
        for line in text.wrap(self, max(10, self.width - cell_len(indent))):
            line.rstrip()
            self.print(Segments([Segment(indent, Style(dim=True)), *line.render(self), Segment.line()]), crop=False)

    def block(self, text: str, style: str = "", indent: str = "") -> None:
        """Text with its own line breaks. The indent keeps it from passing for our own output."""
        for line in text.replace("\r\n", "\n").expandtabs(4).split("\n"):
            self.say((line, style), indent=indent)

    def table(
        self, headings: Sequence[str], rows: Iterable[Sequence[Piece]], remarks: Sequence[Sequence[Piece]] | None = None
    ) -> None:
        """A heading that starts with `>` aligns its column right. That, or `=`, keeps it from being narrowed.

        A space before a heading keeps its first character from being read in that way. `remarks` has one for each
        row. They follow their rows if all of them fit there, and otherwise go below.
        """
        lines = [[(escaped(each[1:] if each.startswith((">", "=", " ")) else each), "dim") for each in headings]]
        lines += [[(escaped(text), style) for text, style in _styled(row)] for row in rows]
        widths = [min(self.width, max(cell_len(text) for text, _ in column)) for column in zip(*lines, strict=True)]
        flexible = [index for index, heading in enumerate(headings) if not heading.startswith((">", "="))]
        while (room := self.width - sum(widths) - 2 * len(widths)) < -2 and any(widths[i] > 4 for i in flexible):
            widths[max(flexible, key=widths.__getitem__)] -= 1
        last = [[], *map(_styled, remarks)] if remarks else [[] for _ in lines]
        fit = all(sum(cell_len(escaped(text)) for text, _ in remark) <= max(0, room) for remark in last)
        for line, remark in zip(lines, last, strict=True):
            cells = [
                ((" " * (width - cell_len(text)) + text if heading[:1] == ">" else fitted(text, width)) + "  ", style)
                for (text, style), width, heading in zip(line, widths, headings, strict=True)
            ]
            cells += remark if fit else ()
            while len(cells) > 1 and not cells[-1][0].strip():
                cells.pop()
            self.row(*cells[:-1], (cells[-1][0].rstrip(), cells[-1][1]))
            if remark and not fit:
                self.say(*remark, indent="  ")

    def json(self, value: object) -> None:
        text = json.dumps(value, indent=2, ensure_ascii=not self.encoding.startswith("utf"))
        try:
            self.file.write(_UNSAFE_IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n")
            self.file.flush()
        except BrokenPipeError:
            self.on_broken_pipe()


class TerminalReport(Diagnostics):
    """Shows a long read's progress on standard error, and at the end what the read had to say."""

    def __init__(self) -> None:
        super().__init__()
        self._next_update = time.monotonic() + _PROGRESS_AFTER_SECONDS if sys.stderr.isatty() else float("inf")
        self._bar: Progress | None = None

    def progress(self, done: int, total: int | None) -> None:
        if time.monotonic() < self._next_update:
            return
        self._next_update = time.monotonic() + 0.1
        if self._bar is None:
            from rich.progress import Progress

            self._bar = Progress(console=Terminal(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task("Reading", total=total)
            self._bar.start()
        self._bar.update(self._bar.task_ids[0], completed=done, total=total)

    def __enter__(self) -> "TerminalReport":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar:
            self._bar.stop()
        for message in self.warnings:
            print(f"warning: {escaped(message)}", file=sys.stderr)
        for message in self.notes:
            print(f"note: {escaped(message)}", file=sys.stderr)


def fitted(text: str, width: int) -> str:
    """Exactly `width` cells wide. Escape the text first, since that makes it longer."""
    return set_cell_size(text, width) if cell_len(text) <= width else set_cell_size(text, max(0, width - 1)) + "…"


def chart_bar(share: float, width: int) -> str:
    whole, eighths = divmod(max(round(share * width * 8), share > 0), 8)
    return ("█" * whole + _EIGHTHS[eighths]).rstrip()


def _styled(pieces: Iterable[Piece]) -> list[tuple[str, str]]:
    return [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
