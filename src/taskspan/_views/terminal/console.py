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
_COLUMN_GAP = 2
_MIN_COLUMN_WIDTH = 4
# The characters that `units.escaped` spells out and that `json.dumps` may leave as they are, such as U+202E.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class Terminal(Console):
    """A rich console whose `row`, `say`, `block`, `table` and `json` are safe for untrusted text."""

    def __init__(self, *, stderr: bool = False) -> None:
        # rich would keep bold and dim under NO_COLOR.
        colors = None if os.environ.get("NO_COLOR") else "auto"
        super().__init__(stderr=stderr, color_system=colors, markup=False, emoji=False, highlight=False)  # type: ignore[arg-type]

    def on_broken_pipe(self) -> None:
        """Exit with success when the reader closes the pipe, as `head` does."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
        raise SystemExit(0)

    def row(self, *pieces: Piece) -> None:
        """Print one line without wrapping it. The caller makes it fit."""
        segments = []
        for text, style in _styled(pieces):
            parsed_style = Style.parse(style) if style else None
            segments.append(Segment(escaped(text), parsed_style))
        self.print(Segments([*segments, Segment.line()]), crop=False)

    def say(self, *pieces: Piece, indent: str = "") -> None:
        """Print a paragraph, wrapped to the terminal's width."""
        text = Text.assemble(*_escaped_pieces(pieces))
        for line in text.wrap(self, max(10, self.width - cell_len(indent))):
            line.rstrip()
            self.print(Segments([Segment(indent, Style(dim=True)), *line.render(self), Segment.line()]), crop=False)

    def block(self, text: str, style: str = "", indent: str = "") -> None:
        """Print text that has its own line breaks. The indent keeps it from passing for taskspan's own output."""
        for line in text.replace("\r\n", "\n").expandtabs(4).split("\n"):
            self.say((line, style), indent=indent)

    def table(
        self, headings: Sequence[str], rows: Iterable[Sequence[Piece]], remarks: Sequence[Sequence[Piece]] | None = None
    ) -> None:
        """Print a table, narrowing its text columns until it fits.

        The first character of a heading can be a mark, which is not printed:

        - `>` aligns the column right and keeps it whole.
        - `=` aligns the column left and keeps it whole.
        - A space changes nothing. It protects a heading that itself starts with a mark.

        `remarks` has an entry for each row. The remarks follow their rows if all of them fit, and otherwise go below.
        """
        lines = [[(escaped(_without_mark(heading)), "dim") for heading in headings]]
        lines += [_escaped_pieces(row) for row in rows]
        line_remarks: list[list[tuple[str, str]]] = [[] for _ in lines]
        if remarks:
            line_remarks[1:] = [_styled(remark) for remark in remarks]

        widths = self._column_widths(headings, lines)
        room = max(0, self.width - sum(widths) - _COLUMN_GAP * len(widths))
        remarks_fit = all(_printed_width(remark) <= room for remark in line_remarks)
        for line, remark in zip(lines, line_remarks, strict=True):
            cells = _padded(line, widths, headings)
            if remarks_fit:
                cells += remark
            self.row(*_without_trailing_space(cells))
            if remark and not remarks_fit:
                self.say(*remark, indent="  ")

    def _column_widths(self, headings: Sequence[str], lines: list[list[tuple[str, str]]]) -> list[int]:
        """Start from each column's longest text, then narrow the widest flexible column until the table fits."""
        widths = []
        for column in zip(*lines, strict=True):
            longest = max(cell_len(text) for text, _ in column)
            widths.append(min(self.width, longest))
        flexible = [index for index, heading in enumerate(headings) if not heading.startswith((">", "="))]
        available = self.width - _COLUMN_GAP * (len(widths) - 1)
        while flexible and sum(widths) > available:
            widest = max(flexible, key=lambda index: widths[index])
            if widths[widest] <= _MIN_COLUMN_WIDTH:
                break
            widths[widest] -= 1
        return widths

    def json(self, value: object) -> None:
        """Print `value` as indented JSON, with `\\u` escapes for the characters that a terminal would act on."""
        text = json.dumps(value, indent=2, ensure_ascii=not self.encoding.startswith("utf"))
        self.verbatim(_UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text) + "\n")

    def verbatim(self, text: str) -> None:
        """Print text for another program, without wrapping it. The caller has escaped it."""
        try:
            self.file.write(text)
            self.file.flush()
        except BrokenPipeError:
            self.on_broken_pipe()


class TerminalReport(Diagnostics):
    """Shows a long read's progress on standard error, and prints the read's warnings and notes on exit."""

    def __init__(self) -> None:
        super().__init__()
        self._next_update = time.monotonic() + _PROGRESS_AFTER_SECONDS if sys.stderr.isatty() else float("inf")
        self._bar: Progress | None = None

    def progress(self, done: int, total: int | None, unit: str = "") -> None:
        """Update the bar at most ten times a second. A short read, or one with no terminal, shows no bar."""
        if time.monotonic() < self._next_update:
            return
        self._next_update = time.monotonic() + 0.1
        if self._bar is None:
            from rich.progress import Progress

            self._bar = Progress(console=Terminal(stderr=True), transient=True, redirect_stdout=False)
            self._bar.add_task("Reading", total=total)
            self._bar.start()
        description = f"Read {done:,} {unit}" if unit else "Reading"
        self._bar.update(self._bar.task_ids[0], description=description, completed=done, total=total)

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
    """Pad or cut `text` to exactly `width` cells. Escape the text first, since escaping makes it longer."""
    if cell_len(text) <= width:
        return set_cell_size(text, width)
    return set_cell_size(text, max(0, width - 1)) + "…"


def chart_bar(share: float, width: int) -> str:
    """Draw a bar of up to `width` cells, in eighths of a cell. A share above zero is always visible."""
    eighths = max(0, round(share * width * 8))
    if share > 0:
        eighths = max(1, eighths)
    full_cells, remainder = divmod(eighths, 8)
    return ("█" * full_cells + _EIGHTHS[remainder]).rstrip()


def _styled(pieces: Iterable[Piece]) -> list[tuple[str, str]]:
    return [(piece, "") if isinstance(piece, str) else piece for piece in pieces]


def _escaped_pieces(pieces: Iterable[Piece]) -> list[tuple[str, str]]:
    return [(escaped(text), style) for text, style in _styled(pieces)]


def _printed_width(pieces: Iterable[Piece]) -> int:
    return sum(cell_len(text) for text, _ in _escaped_pieces(pieces))


def _without_mark(heading: str) -> str:
    return heading[1:] if heading.startswith((">", "=", " ")) else heading


def _padded(line: list[tuple[str, str]], widths: list[int], headings: Sequence[str]) -> list[tuple[str, str]]:
    """Align each cell of a table's line in its column, and add the gap after it."""
    cells = []
    for (text, style), width, heading in zip(line, widths, headings, strict=True):
        if heading.startswith(">"):
            padding = " " * (width - cell_len(text))
            aligned = padding + text
        else:
            aligned = fitted(text, width)
        cells.append((aligned + " " * _COLUMN_GAP, style))
    return cells


def _without_trailing_space(cells: list[tuple[str, str]]) -> list[tuple[str, str]]:
    *leading, (text, style) = cells
    while leading and not text.strip():
        text, style = leading.pop()
    return [*leading, (text.rstrip(), style)]
