"""Reads a text as it was before a tool printed it: without colour codes, line numbers, or marks of diffs and quotes.

Colour codes are never data, so the rules do not see them. A *margin*, the mark at the start of each line, may be data,
as the plus of a phone number is. So the rules read the text with its margins, and then each block of lines without.
"""

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import groupby

from taskspan._content.rules.text import Hit

Span = tuple[int, int]

# A quoted diff of a numbered file has three margins.
_MOST_MARGINS = 4

_TERMINAL_CODE = re.compile(
    r"""
    (?: \x1b | (?P<backslashes>\\{1,15}) (?:u001[bB] | x1[bB] | 033 | e) | \^\[ )     # ESC, as it may be written
    (?:
        \[ \?? (?:[0-9]{0,4}[;:]){0,20} [0-9]{0,4} [mKJhl]          # ESC[01;31m sets a colour, and ESC[K erases
        | \(B                                                       # tput writes this to end a colour
        | (?P<move> \[ [0-9;]{0,9} [A-Hdf] )                        # ESC[2C moves the cursor
    )
    """,
    re.VERBOSE,
)

_AFTER_NUMBER = r"\t | \\+t | → | \\+u2192 | [ ]{0,4}[|│] | (?=[ ][ +-])"


class _Margin:
    """One kind of margin. Neighbouring lines that have it make a block, if on one of them it is `sure`.

    So lists, dates, times, IPv6 addresses and ruled lines, which only look as if they had a margin, are read once.
    """

    def __init__(self, *, possible: str, sure: str) -> None:
        self.possible = re.compile(possible, re.VERBOSE)
        self.sure = re.compile(sure, re.VERBOSE)


_MARGINS = [
    # Line numbers, as in "    12\t" and "12:". grep writes "12-" before the lines around a match.
    _Margin(
        possible=rf"[ ]{{0,8}}+ [0-9]{{1,7}}+ (?: {_AFTER_NUMBER} | [:-] )",
        sure=rf"[ ]{{0,8}}+ [0-9]{{1,7}}+ (?: {_AFTER_NUMBER} | :(?![0-9]{{2}}[: ] | (?:[0-9a-fA-F]{{0,4}}:){{2}}) )",
    ),
    # Padded line numbers with only a space after them, as pagers and editors show them.
    _Margin(possible=r"[ ]{0,8}+ [0-9]{1,7}+ (?![^ ])", sure=r"[ ]{2,8}+ [0-9]{1,7}+ [ ]\S"),
    # File names, as in "users.csv:12:", "users.csv-12-" and "users.csv:".
    _Margin(
        possible=r"[\w./-]{1,200}? (?: :[0-9]{1,7}: | -[0-9]{1,7}- | \.[A-Za-z]{1,8}:(?![0-9]+:) )",
        sure=r"[\w/-]{0,200}+ (?:\.[\w/-]{0,200}+){1,6}+ : (?![ ])",
    ),
    # Quotes, and the two sides of a plain diff.
    _Margin(possible=r">+ | <(?=[ ])", sure=r"> | <[ ]"),
    # A unified diff. The line that opens a hunk is left out, so that a header counts in the next hunk too.
    _Margin(possible=r"[ +-] | @@[ ]", sure=r"\+(?![-=]{2}) | -(?![ ]\S | -) | -[ ]\w{1,40}[,;\t]\w"),
]
_SURE = "|".join(margin.sure.pattern for margin in _MARGINS)
_SURE_AT_START = re.compile(_SURE, re.VERBOSE)
_SURE_AFTER_LINE = re.compile(rf"\n(?:{_SURE})", re.VERBOSE)
_SURE_AFTER_ESCAPED_LINE = re.compile(rf"\\n(?:{_SURE})", re.VERBOSE)
# At the start of a value in JSON, a plus before a digit is that of a phone number.
_SURE_IN_VALUE = re.compile(rf':[ ]"(?![\w ]*+" | \+[1-9][0-9 ])(?:{_SURE})', re.VERBOSE)


_LINE = re.compile(r"(?P<line>[^\n]*+)\n?")
# A line inside a JSON string or a repr. It ends at an escaped line end, or at a quote that opens or closes the string.
_ESCAPED_LINE = re.compile(
    r"""
    (?P<line> (?: [^"'\\\n] | \\++[^n\n] | (?<![(\[=]) (?<![:,][ ]) (?<!^) (?<!\bb) ' | ' (?![ ]*[0-9>+-]) )*+ )
    (?: \\++n? | ["'\n] )?
    """,
    re.VERBOSE,
)


class Reading:
    """Some pieces of a text, joined, and the way back to that text's offsets. With no `source`, it is a whole text."""

    __slots__ = ("_pieces", "_source", "_starts", "text")

    def __init__(self, text: str, source: "Reading | None" = None, pieces: tuple[Span, ...] = ()) -> None:
        self.text = text
        self._source = source
        self._pieces = pieces
        self._starts = [0]
        for start, end in pieces[:-1]:
            self._starts.append(self._starts[-1] + end - start)

    def keeping(self, pieces: list[Span]) -> "Reading":
        return Reading("".join(self.text[start:end] for start, end in pieces), self, tuple(pieces))

    def locate(self, hit: Hit) -> Hit:
        """Move a hit to its offsets in the whole text. Decoration at either end stays outside it."""
        if self._source is None:
            return hit
        return hit._replace(start=self.after_decoration(hit.start), end=self.before_decoration(hit.end))

    def after_decoration(self, position: int) -> int:
        """Return where `position` is in the whole text, after any decoration that was taken out there."""
        if self._source is None:
            return position
        index = bisect_right(self._starts, position) - 1
        return self._source.after_decoration(self._pieces[index][0] + position - self._starts[index])

    def before_decoration(self, position: int) -> int:
        """Return where `position` is in the whole text, before any decoration that was taken out there."""
        if self._source is None:
            return position
        index = max(bisect_left(self._starts, position) - 1, 0)
        return self._source.before_decoration(self._pieces[index][0] + position - self._starts[index])


def has_codes(text: str) -> bool:
    """Tell quickly whether `text` has a terminal's codes."""
    if "\x1b" in text:
        return True
    return ("\\" in text or "^" in text) and _TERMINAL_CODE.search(text) is not None


def may_be_decorated(text: str) -> bool:
    """Tell quickly whether `readings` may give more than `text` itself."""
    if "\x1b" in text or _SURE_AT_START.match(text):
        return True
    if "\n" in text and _SURE_AFTER_LINE.search(text):
        return True
    if "\\" in text or "^" in text:
        return _has_margins_in_strings(text) or has_codes(text)
    return '"' in text and _SURE_IN_VALUE.search(text) is not None


def _has_margins_in_strings(text: str) -> bool:
    if "\\" in text and _SURE_AFTER_ESCAPED_LINE.search(text):
        return True
    return '"' in text and _SURE_IN_VALUE.search(text) is not None


def without_codes(text: str) -> Reading:
    pieces = []
    done = 0
    for code in _TERMINAL_CODE.finditer(text):
        end = code.start()
        if code["move"]:
            # A move of the cursor may part two words, so its escape character stays between them.
            end = code.start("move")
        elif code["backslashes"]:
            # The code's own backslashes are 1, 2, 4 or 8, by how often it was escaped. Any others are the text's.
            count = len(code["backslashes"])
            end += count - math.gcd(count, 8)
        pieces.append((done, end))
        done = code.end()
    pieces.append((done, len(text)))
    return Reading(text).keeping(pieces)


def readings(text: str) -> Iterator[Reading]:
    """Yield `text` without a terminal's codes, and then its blocks without their margins, one margin at a time."""
    layer = [without_codes(text) if has_codes(text) else Reading(text)]
    yield from layer
    for _ in range(_MOST_MARGINS):
        layer = [reading.keeping(pieces) for reading in layer for pieces in _blocks(reading.text)]
        yield from layer


def _blocks(text: str) -> Iterator[list[Span]]:
    """Yield the pieces that are left of each block of lines without its margin."""
    # A text whose line ends are all escaped is not one long line.
    is_all_escaped = "\n" not in text and _SURE_AFTER_ESCAPED_LINE.search(text)
    patterns = []
    if not is_all_escaped and (_SURE_AT_START.match(text) or _SURE_AFTER_LINE.search(text)):
        patterns.append(_LINE)
    if _has_margins_in_strings(text) or (patterns and "\\n" in text and "\n" not in text):
        patterns.append(_ESCAPED_LINE)
    for pattern in patterns:
        lines = list(pattern.finditer(text))
        # One line may fit two kinds: " 12:" has a line number, and may be an unchanged line of a diff.
        for margin in _MARGINS:
            yield from _blocks_with(margin, text, lines)


def _blocks_with(margin: _Margin, text: str, lines: list[re.Match[str]]) -> Iterator[list[Span]]:
    if not any(margin.sure.match(text, line.start()) for line in lines):
        return
    marks = (margin.possible.match(text, *line.span("line")) for line in lines)
    for is_marked, group in groupby(zip(lines, marks, strict=True), key=lambda pair: pair[1] is not None):
        block = [(line, mark.end()) for line, mark in group if mark and not mark[0].startswith("@@")]
        if is_marked and any(margin.sure.match(text, line.start()) for line, _ in block):
            yield _without_margins(text, block)


def _without_margins(text: str, block: list[tuple[re.Match[str], int]]) -> list[Span]:
    """Return the pieces that are left of some lines, each of which is given with the end of its margin."""
    # A space belongs to the margin if every line that is not empty has it.
    rests = [text[start : line.end("line")] for line, start in block]
    is_spaced = all(rest.startswith(" ") for rest in rests if rest.strip())
    # An empty piece marks where the first margin starts.
    first_line, _ = block[0]
    pieces = [(first_line.start(), first_line.start())]
    for line, start in block:
        if is_spaced and text.startswith(" ", start):
            start += 1
        pieces.append((start, line.end()))
    return pieces
