"""Splits a line of a table into its cells."""

import re
from functools import cache

from taskspan._content.rules.tables.columns import KindOf, Span, TableField, column_kinds, is_words, kinds_of_names

_DELIMITERS = ("\t", "|", ",", ";", "  ")
# The line ends between two rows, with any ruled lines such as "|---|---|" among them.
RULE = re.compile(r"(?:[\r\n]++(?:[ |+:=-]*[-=]{2}[ |+:=-]*|[ \u2500-\u257f]{3,})(?![^\r\n]))*[\r\n]+")
EMPTY_LINE = re.compile(r"\n\r?\n|\\n(?:\\r)?\\n")
LONGEST_HEADER = 4000


AROUND_A_NAME = " \"'`*\\\ufeff"


def header_in(line: str, kind_of: KindOf) -> tuple[str, list[str]] | None:
    """The delimiter and the kind of each column, if `line` is the header of a table with something to mask."""
    if len(line) > LONGEST_HEADER:
        return None
    delimiter = delimiter_in(line)
    line = line.strip()
    if not delimiter or "\n" in line:
        return None
    names = names_in(line, delimiter)
    kinds = kinds_of_names(names, kind_of) if all(map(is_words, names)) else column_kinds(names, kind_of)
    if not kinds:
        return None
    return delimiter, kinds


def delimiter_in(line: str) -> str:
    for delimiter in _DELIMITERS:
        if delimiter in line:
            return delimiter
    return ""


def fields_in(row: list[Span], span: Span, kinds: list[str], table_start: Span = (0, 0)) -> list[TableField]:
    """Return the cells of `row` that have a kind, or all of its `span` if it has too few cells or too many."""
    if len(row) != len(kinds):
        return [TableField("SECRET", *span, table_start)]
    return [TableField(kind, *cell, table_start) for kind, cell in zip(kinds, row, strict=True) if kind]


def names_in(line: str, delimiter: str, is_escaped: bool = False) -> list[str]:
    """Split a header into its columns' names, without borders, quotes or Markdown's emphasis."""
    row, _ = row_at(line, 0, cell_pattern(delimiter, is_escaped), delimiter)
    return [line[start:end].strip(AROUND_A_NAME) for start, end in row]


@cache
def cell_pattern(delimiter: str, is_escaped: bool) -> re.Pattern[str]:
    """Return a pattern for one cell, `quoted` or `bare`, with the delimiter after it as `more`.

    A table that `is_escaped` is inside a JSON string. Its quotes are escaped, and a bare quote ends the table.
    """
    if delimiter == "  ":
        sign = "  +"
    elif delimiter == "\t":
        sign = "\t\t" if is_escaped else "\t"
    else:
        sign = re.escape(delimiter)
    if is_escaped:
        quoted = r'\\+"(?P<quoted>(?:[^"\\]|\\+[^"\\]|\\+"\\+")*+)\\+"'
        character = r'(?:\\+"|[^"\r\n])'
    else:
        quoted = r'"(?P<quoted>(?:[^"]|"")*+)"'
        character = r"[^\r\n]"
    ends = rf'(?=\s|{sign}|"|\Z)'
    return re.compile(rf" *+(?:{quoted}{ends}|(?P<bare>(?:(?!{sign}){character})*+))(?P<more> *?{sign})?")


def row_at(view: str, position: int, pattern: re.Pattern[str], delimiter: str) -> tuple[list[Span], int]:
    """Return the cells of the row that starts at `position`, and where the row ends."""
    has_border = delimiter == "|" and view[position : position + 8].lstrip(" ").startswith("|")
    if has_border:
        position = view.index("|", position) + 1
    row = []
    while match := pattern.match(view, position):
        start, end = match.span("bare" if match["quoted"] is None else "quoted")
        row.append((start, start + len(view[start:end].rstrip())))
        position = match.end()
        if not match["more"]:
            break
    if has_border or delimiter == "  ":
        # A closing border or trailing spaces leave an empty last cell.
        start, end = row[-1]
        if start == end:
            row.pop()
    return row, position
