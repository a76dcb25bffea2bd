"""Tables without delimiters: printed data frames, and tables of one column."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise, zip_longest

from taskspan._content.rules.tables.columns import (
    COLUMN_NAME,
    COMMON_COLUMNS,
    KindOf,
    Span,
    TableField,
    column_kinds,
    is_column,
)
from taskspan._content.rules.tables.rows import (
    EMPTY_LINE,
    RULE,
)
from taskspan._content.rules.text import LINE, LINE_IN_STRING, has_pseudonym

# A header without delimiters: "first_name last_name", or one name between bars or quotes.
_ONLY_NAMES = re.compile(r"[\w .\ufeff-]+| ?[|\"][\w .-]+[|\"]")
_WORD = re.compile(r"\S+")
# The row number that starts each line of a data frame.
_INDEX = re.compile(r"[0-9]+  ")
_INDEX_NAME = re.compile(r"\w+  +")
_ROWS_COMPARED = 5
_AROUND_A_CELL = ' |"\\\ufeff'
_NAME_WORD = r"[^\W\d_]+(?:['’-][^\W\d_]+)*"
# What a value must look like in a table of one column. Other kinds must have a digit.
_ALONE = {
    "SECRET": re.compile(r"(?![\w.]+[:(]|`)\S+"),
    "NAME": re.compile(rf"(?:(?:{_NAME_WORD}[.,]? ){{1,5}}(?![a-z]))?{_NAME_WORD}(?: [JS]r\.)?"),
}
_WITH_DIGIT = re.compile(r"(?=.*[0-9])[^\s:=]+(?: [^\s:=]+){0,9}")


def without_delimiters(text: str, view: str, header: str, end: int, kind_of: KindOf) -> list[TableField]:
    """The cells of a data frame, or of a table with one column, under the `header` that ends at `end`."""
    if not _ONLY_NAMES.fullmatch(header):
        return []
    first_rows = list(islice(_lines_below(text, view, end), _ROWS_COMPARED))
    if not first_rows:
        return []
    _, first_row_end = first_rows[0]
    table_start = (end - len(header), first_row_end)
    fields = _in_frame(view, header, first_rows, _lines_below(text, view, end), kind_of)
    if not fields:
        fields = _in_one_column(view, header, _lines_below(text, view, end), kind_of)
    return [TableField(kind, *span, table_start) for kind, span in fields]


def _lines_below(text: str, view: str, position: int) -> Iterator[Span]:
    """Yield the lines after `position`, up to an empty line or the end of a JSON string.

    The view writes an escaped line end as two, so only `text` tells it from an empty line.
    """
    pattern = LINE_IN_STRING if text[position : position + 1] == "\\" else LINE
    while rule := RULE.match(view, position):
        if EMPTY_LINE.search(text, *rule.span()):
            return
        line = pattern.match(view, rule.end())
        if not line:
            return
        position = line.end()
        yield line.span()


def _in_frame(
    view: str, header: str, first_rows: list[Span], rows: Iterator[Span], kind_of: KindOf
) -> list[tuple[str, Span]]:
    """Return the kind and span of each cell to mask in a printed data frame. `first_rows` decide its layout."""
    if len(first_rows) > 1 and _INDEX_NAME.fullmatch(view, *first_rows[0]):
        # A named index has a line of its own under the header.
        first_rows = first_rows[1:]
        rows = islice(rows, 1, None)
    start, end = first_rows[0]
    width = end - start
    has_index = _INDEX.match(view, start) is not None
    # The blank above an index may have been stripped from the header.
    is_aligned = width == len(header) or (has_index and width > len(header))
    if not is_aligned or "  " not in header + view[start:end]:
        return []
    if has_pseudonym(view, start, end):
        # The frame was masked before, and is no longer aligned.
        return []

    header = header.rjust(width)
    lines = [view[start:end] + " " for start, end in first_rows if end - start == width]
    columns = _frame_columns(header, lines, kind_of)
    names = [header[left:right].strip() for left, right in columns]
    is_indented = all(line.startswith("  ") for line in (header, *lines))
    if not has_index and (is_indented or len(names) < 2 or not all(map(COLUMN_NAME.fullmatch, names))):
        return []
    kinds = column_kinds(names, kind_of)
    if not kinds:
        return []

    fields = []
    for start, end in rows:
        index = _INDEX.match(view, start, end)
        if end - start != width:
            if not index:
                break
            fields.append(("SECRET", (index.end(), end)))
            continue
        after_index = index.end() if index else start
        for kind, (left, right) in zip(kinds, columns, strict=True):
            cell_end = start + right
            value = view[max(start + left, after_index) : cell_end].lstrip()
            if kind and value.strip(". ") not in ("", "NaN", "NaT"):
                fields.append((kind, (cell_end - len(value), cell_end)))
    return fields


def _frame_columns(header: str, lines: list[str], kind_of: KindOf) -> list[Span]:
    """Return where each column of a data frame starts and ends within a line.

    pandas aligns columns to the right, and may leave only one space between two. So a column ends where a word of the
    header does, if all of `lines` have a space there.
    """
    words = list(_WORD.finditer(header))
    edges = [0]
    for word, next_word in zip_longest(words, words[1:]):
        if not all(line[word.end()] == " " for line in lines):
            continue
        # The space in "Last Name" may stand above a space in every value.
        if next_word and not kind_of(next_word[0]) and kind_of(header[word.start() : next_word.end()]):
            continue
        edges.append(word.end())
    return list(pairwise(edges))


def _in_one_column(view: str, header: str, rows: Iterator[Span], kind_of: KindOf) -> list[tuple[str, Span]]:
    """Return the kind and span of each cell in a table of one column.

    A heading above prose looks the same, so the first row must look like a value of the column's kind.
    """
    name = header.strip(_AROUND_A_CELL)
    if not COLUMN_NAME.fullmatch(name) or header.startswith("  "):
        return []
    kind = kind_of(name)
    if not kind:
        return []
    # A phrase such as "Enter your password" only ends with a key.
    if " " in name and kind_of(name.partition(" ")[2]) and not name.istitle():
        return []
    fields: list[tuple[str, Span]] = []
    for start, end in rows:
        value = view[start:end].strip(_AROUND_A_CELL)
        if value.lower() in COMMON_COLUMNS:
            break
        # Another column's name ends the table, except among secrets, which may be any word.
        if is_column(value, kind_of) and not (fields and kind == "SECRET"):
            break
        start = view.index(value, start)
        is_plain_word = kind == "SECRET" and value.isalpha() and not (fields or name.islower())
        if _ALONE.get(kind, _WITH_DIGIT).fullmatch(value) and not is_plain_word:
            fields.append((kind, (start, start + len(value))))
        elif not fields:
            break
    return fields
