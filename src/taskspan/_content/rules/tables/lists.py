"""Tables and pairs that are written as lists or tuples, in JSON, Python or SQL."""

import re
from collections.abc import Iterator

from taskspan._content.rules.tables.columns import (
    KindOf,
    Span,
    TableField,
    column_kinds,
    is_words,
    pair_kind,
)
from taskspan._content.rules.tables.rows import (
    cell_pattern,
    fields_in,
    header_in,
    row_at,
)
from taskspan._content.rules.text import QUOTED, before

# The bracket that opens a list of strings, or the columns of SQL's "(a, b) VALUES".
_FIRST_LIST = re.compile(r"[\[(](?=\s*[bu]?\\*[\"']|\w[\w, `]{1,1000}\)\s*(?i:values)\b)")
_ANY_LIST = re.compile(r"[\[(](?!\s*[\[({])")
_BEFORE_ROWS = re.compile(
    r"""
    [\s,]* (?=[\[(])                            # the next list, right after the header
    | \s* (?P<values>(?i:values)) \s* (?=\()    # VALUES (
    | [^\[\]()]{0,120} \[ \s* (?=[\[(])         # , "rows": [[
    """,
    re.VERBOSE,
)
_BETWEEN_ROWS = re.compile(r"\s*,|(?:\r?\n|\n\n)[\[(]")
_BRACKET_OR_STRING = re.compile(rf"[\[\]()]|{QUOTED}", re.DOTALL)
# A string or a number, which a row of placeholders such as (?, $2, :name) does not have.
_LITERAL = re.compile(r"[\"']|(?<![\w$?:{])[0-9]")
_VALUES = re.compile(r"\s*(?i:values)\b")
_NEXT_ROW = re.compile(r"\s*,?\s*(?=[\[(])")
_ITEM = re.compile(
    rf"""
    \s*+
    (?>
        [bu]?{QUOTED}                                                               # 'Ana'
        | (?P<bare> [\w.+-]*\([^()]*\) | [\w.+-]+ | \{{[^{{}}]*\}} | \[[^\[\]]*\])  # date(1980, 5, 2), 42 or [1, 2]
    )
    \s* (?: (?P<end> ,?\s*[\])] | \Z | (?=\")) | , )                                # the list's end, or a comma
    """,
    re.DOTALL | re.VERBOSE,
)


def in_lists(view: str, kind_of: KindOf) -> Iterator[TableField]:
    """Find the cells in lists and tuples as JSON, Python and SQL write them."""
    # These two describe the table being read. Outside a table, `kinds` is empty.
    kinds: list[str] = []
    table_start = (0, 0)
    position = 0
    # Where the table's next row opens.
    next_row = -1
    while True:
        list_opening = _ANY_LIST if kinds else _FIRST_LIST
        opening = list_opening.search(view, position)
        if not opening:
            return
        row, position = _items(view, opening.end())
        is_misfit = bool(kinds) and len(row) != len(kinds) and opening.start() == next_row
        if is_misfit:
            end = _end_of_row(view, opening.end())
            if _LITERAL.search(view, opening.end(), end):
                yield TableField("SECRET", opening.end(), end, table_start)
            position = min(end + 1, len(view))
        elif not row or (len(row) == 1 and len(kinds) != 1 and not _VALUES.match(view, position)):
            continue
        elif len(row) == len(kinds):
            yield from fields_in(row, (opening.end(), position), kinds, table_start)
        if is_misfit or len(row) == len(kinds):
            gap = _NEXT_ROW.match(view, position)
            next_row = gap.end() if gap else -1
            is_last_row = view[position - 1] in "])" and not _BETWEEN_ROWS.match(view, position)
            if is_last_row:
                kinds = []
            # A row of two may be a pair as well.
            if is_misfit or len(row) > 2:
                continue

        # The list may be the lines of a table, a pair of a name and a value, or the header of the lists after it.
        names = [view[start : min(end, start + 200)] for start, end in row]
        start, end = row[0]
        table = header_in(view[start:end].replace("\t\t", "\t"), kind_of)
        if table:
            yield from _in_list_of_lines(view, row[1:], *table)
        elif len(row) == 2 and (kind := pair_kind(names[0], names[1], kind_of)):
            yield TableField(kind, *row[1])
        elif len(row) != len(kinds) and (gap := _BEFORE_ROWS.match(view, position)):
            header_kinds = column_kinds(names, kind_of)
            if not header_kinds:
                continue
            first_row, end = _items(view, gap.end() + 1)
            # Lists of any length stand side by side in code, so a first row that does not fit needs more evidence.
            is_first_of_a_list = before(view, opening.start()).rstrip().endswith("[")
            is_plain_header = is_first_of_a_list and all(map(is_words, names))
            if len(first_row) == len(row) or gap["values"] or is_plain_header:
                kinds = header_kinds
                next_row = gap.end()
                if not first_row:
                    end = _end_of_row(view, next_row + 1) + 1
                table_start = (opening.start(), end)


def _in_list_of_lines(view: str, lines: list[Span], delimiter: str, kinds: list[str]) -> Iterator[TableField]:
    """Find the cells in a list of strings, each of which is one row of a table."""
    for start, end in lines:
        line = view[start:end]
        is_escaped = "\t\t" in line or '\\"' in line
        row, _ = row_at(line, 0, cell_pattern(delimiter, is_escaped), delimiter)
        if len(row) > 1:
            yield from fields_in([(start + left, start + right) for left, right in row], (start, end), kinds)


def _end_of_row(view: str, position: int) -> int:
    """Return where the bracket that opened just before `position` closes, or the end of a text that was cut."""
    depth = 1
    for match in _BRACKET_OR_STRING.finditer(view, position):
        if match[0] in "[(":
            depth += 1
        elif match[0] in "])":
            depth -= 1
        if depth == 0:
            return match.start()
    return len(view)


def _items(view: str, position: int) -> tuple[list[Span], int]:
    """Return the items of the list that opened just before `position`, and where to go on reading.

    If what opened there is no list of plain items, no items are returned.
    """
    row = []
    opened = position
    while match := _ITEM.match(view, position):
        group = "bare" if match["quoted"] is None else "quoted"
        row.append(match.span(group))
        position = match.end()
        if match["end"] is not None:
            # A list inside this one may be a pair.
            last_start, _ = row[-1]
            if len(row) < 3 and view.startswith(("[", "(", "{"), last_start):
                return row, opened
            return row, position
    return [], position
