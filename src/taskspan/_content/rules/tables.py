"""Tables in text, whose header says what each column holds, and pairs such as `("Authorization", "Basic ...")`.

`cells` is the way in. It reads three layouts: lines with a delimiter (`_in_lines`), lines without one, such as a data
frame (`_without_delimiters`), and nested lists (`_in_lists`). The `kind_of` argument gives a column's name its kind.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, pairwise, zip_longest
from typing import NamedTuple

from taskspan._content.marks import PSEUDONYM
from taskspan._content.rules.key_words import word_set
from taskspan._content.rules.text import QUOTED

KindOf = Callable[[str], str]
Span = tuple[int, int]


class TableField(NamedTuple):
    """A cell whose column has a kind, by its offsets in the text."""

    kind: str
    start: int
    end: int
    header: Span = (0, 0)
    """The start of its table: the header and the first row."""

    is_certain: bool = True
    """False in a row with too few or too many cells."""


# Up to four words, such as "date of birth".
_COLUMN_NAME = re.compile(r"[^\W\d][\w.-]{0,40}(?: [\w.-]{1,20}){0,3}")
_COMMON_COLUMNS = word_set("""
    id name nombre user username user_id login email mail role type status city country age date created_at host url
    account key value
""")

_LINE = re.compile(r"[^\r\n]+")
_DELIMITERS = ("\t", "|", ",", ";", "  ")
# What may stand before a header on its line: the opening of a string, or prose that ends in a colon.
_BEFORE_STRING = re.compile(r".*(?:(?<!\\)\"|[:=(\[,] ?'|: )")
_BEFORE_HEADER = re.compile(r"[^,;|\t\"]*: ")
# The line ends between two rows, with any ruled lines such as "|---|---|" among them.
_RULE = re.compile(r"(?:[\r\n]+[ |+:=-]*[-=]{2}[ |+:=-]*(?![^\r\n]))*[\r\n]+")
_EMPTY_LINE = re.compile(r"\n\r?\n|\\n(?:\\r)?\\n")
_LONGEST_HEADER = 4000

# A header without delimiters: "first_name last_name", or one name between bars or quotes.
_ONLY_NAMES = re.compile(r"[\w .\ufeff-]+| ?[|\"][\w .-]+[|\"]")
# A line that ends at the closing quote of the string around it, but not at an apostrophe or an escaped quote.
_LINE_IN_STRING = re.compile(r"(?:\\+\"|'(?![,)\]}]|\Z)|[^\"'\r\n])+")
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

# The bracket that opens a list of strings, or the columns of SQL's "(a, b) VALUES".
_FIRST_LIST = re.compile(r"[\[(](?=\s*[bu]?\\*[\"']|\w[\w, `]{1,1000}\)\s*(?i:values)\b)")
_ANY_LIST = re.compile(r"[\[(](?!\s*[\[({])")
_BEFORE_ROWS = re.compile(
    r"""
    [\s,]* (?=[\[(])                            # the next list, right after the header
    | \s* (?i:values) \s* (?=\()                # VALUES (
    | [^\[\]()]{0,120} \[ \s* (?=[\[(])         # , "rows": [[
    """,
    re.VERBOSE,
)
_BETWEEN_ROWS = re.compile(r"\s*,|(?:\r?\n|\n\n)[\[(]")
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


def column_kinds(names: list[str], kind_of: KindOf) -> list[str]:
    """The kind of each column, or an empty list if `names` is no header or no column has a kind."""
    kinds = [kind_of(name) if _COLUMN_NAME.fullmatch(name) else "" for name in names]
    if not any(kinds):
        return []
    if len(names) == 2 and pair_kind(names[0], names[1], kind_of):
        return []
    return kinds


def pair_kind(name: str, value: object, kind_of: KindOf) -> str:
    """Return the kind of `value` in the list `[name, value]`. There is none if `value` names another column."""
    kind = kind_of(name) if _COLUMN_NAME.fullmatch(name) else ""
    if kind and type(value) is str and _COLUMN_NAME.fullmatch(value):
        # A password may well end with "secret", so only a personal key beside it makes this a header.
        other = kind_of(value)
        if value.lower() in _COMMON_COLUMNS or (other and not kind == other == "SECRET"):
            return ""
    return kind


def header_in(line: str, kind_of: KindOf) -> tuple[str, list[str]] | None:
    """The delimiter and the kind of each column, if `line` is the header of a table with something to mask."""
    if len(line) > _LONGEST_HEADER:
        return None
    delimiter = _delimiter_in(line)
    line = line.strip()
    if not delimiter or "\n" in line:
        return None
    kinds = column_kinds(_names(line, delimiter), kind_of)
    if not kinds:
        return None
    return delimiter, kinds


def _delimiter_in(line: str) -> str:
    for delimiter in _DELIMITERS:
        if delimiter in line:
            return delimiter
    return ""


def may_hold_one(view: str) -> bool:
    """Tell quickly whether `view` may hold a table: it has several lines, or a bracket and a quote."""
    if "\n" in view or "\r" in view:
        return True
    return ("[" in view or "(" in view) and ('"' in view or "'" in view)


def cells(text: str, view: str, kind_of: KindOf) -> Iterator[TableField]:
    """The cells whose column has a kind."""
    if "\n" in view or "\r" in view:
        yield from _in_lines(text, view, kind_of)
    if ("[" in view or "(" in view) and ('"' in view or "'" in view):
        yield from _in_lists(view, kind_of)


def _in_lines(text: str, view: str, kind_of: KindOf) -> Iterator[TableField]:
    """Find the cells of CSV, TSV, Markdown, and what database shells print, by trying each line as a header."""
    done = 0
    previous_layout = ("", 0)
    lines_alike = 0
    for line in _LINE.finditer(view):
        if line.start() < done:
            continue
        header = line[0][-_LONGEST_HEADER:]
        is_escaped = text[line.end() : line.end() + 1] == "\\"
        # A table in a JSON string starts after its quote, and one in prose may start after a colon.
        before_header = _BEFORE_STRING if is_escaped else _BEFORE_HEADER
        opening = before_header.match(header)
        if opening:
            header = header[opening.end() :]
        fields = _without_delimiters(text, view, header, line.end(), kind_of)
        if fields:
            yield from fields
            done = fields[-1].end
            continue

        header = header.strip()
        delimiter = _delimiter_in(header)
        layout = (delimiter, header.count(delimiter))
        lines_alike = lines_alike + 1 if layout == previous_layout else 0
        previous_layout = layout
        # Further down in a run of lines with the same layout, a line is a row and no header.
        if not delimiter or lines_alike > 1:
            continue
        rule = _RULE.match(view, line.end())
        if not rule:
            continue
        # In the view, an escaped tab is two tabs.
        separator = delimiter
        if is_escaped and delimiter == "\t":
            separator = "\t\t"
        names = _names(header, separator)
        if _is_code(header if opening else line[0], names):
            continue
        if not any(kind_of(name) for name in names if _COLUMN_NAME.fullmatch(name)):
            continue

        pattern = _cell_pattern(delimiter, is_escaped)
        row, done = _row(view, rule.end(), pattern, delimiter)
        kinds = column_kinds(names, kind_of) if len(row) > 1 else []
        if _EMPTY_LINE.search(text, *rule.span()) and not _goes_on(view, names, row, header, delimiter, kind_of):
            kinds = []
        if not kinds:
            done = 0
            continue
        if len(row) == len(names) + 1 and delimiter == "  ":
            # A data frame's index has no name.
            kinds.insert(0, "")

        table_start = (line.end() - min(len(line[0]), _LONGEST_HEADER), done)
        while len(row) > 1:
            for kind, span in zip(kinds, row, strict=False):
                if kind:
                    yield TableField(kind, *span, table_start, len(row) == len(kinds))
            rule = _RULE.match(view, done)
            if not rule:
                break
            above = row
            row, end = _row(view, rule.end(), pattern, delimiter)
            if _EMPTY_LINE.search(text, *rule.span()):
                values = [view[start:stop] for start, stop in above]
                if not _goes_on(view, values, row, header, delimiter, kind_of):
                    break
            if len(row) > 1:
                done = end


def _goes_on(view: str, above: list[str], row: list[Span], header: str, delimiter: str, kind_of: KindOf) -> bool:
    """Whether `row`, which follows an empty line, is more of the same CSV, and neither prose nor another header."""
    if delimiter in ("|", "  ") or len(row) != header.count(delimiter) + 1:
        return False
    # Prose has a space after each comma, and this table has none.
    if f"{delimiter} " not in header and any(view[start - 1] == " " for start, _ in row[1:]):
        return False
    values = [view[start:end] for start, end in row]
    if not all(map(_COLUMN_NAME.fullmatch, values)):
        return True
    return all(map(_COLUMN_NAME.fullmatch, above)) and not any(_is_column(value, kind_of) for value in values)


def _is_column(name: str, kind_of: KindOf) -> bool:
    return name.lower() in _COMMON_COLUMNS or bool(_COLUMN_NAME.fullmatch(name) and kind_of(name))


def _without_delimiters(text: str, view: str, header: str, end: int, kind_of: KindOf) -> list[TableField]:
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
    pattern = _LINE_IN_STRING if text[position : position + 1] == "\\" else _LINE
    while rule := _RULE.match(view, position):
        if _EMPTY_LINE.search(text, *rule.span()):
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
    if PSEUDONYM.search(view, start, end):
        # The frame was masked before, and is no longer aligned.
        return []

    header = header.rjust(width)
    lines = [view[start:end] + " " for start, end in first_rows if end - start == width]
    columns = _frame_columns(header, lines, kind_of)
    names = [header[left:right].strip() for left, right in columns]
    is_indented = all(line.startswith("  ") for line in (header, *lines))
    if not has_index and (is_indented or len(names) < 2 or not all(map(_COLUMN_NAME.fullmatch, names))):
        return []
    kinds = column_kinds(names, kind_of)
    if not kinds:
        return []

    fields = []
    for start, end in rows:
        if end - start != width:
            break
        index = _INDEX.match(view, start, end)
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
    if not _COLUMN_NAME.fullmatch(name) or header.startswith("  "):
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
        if value.lower() in _COMMON_COLUMNS:
            break
        # Another column's name ends the table, except among secrets, which may be any word.
        if _is_column(value, kind_of) and not (fields and kind == "SECRET"):
            break
        start = view.index(value, start)
        is_plain_word = kind == "SECRET" and value.isalpha() and not (fields or name.islower())
        if _ALONE.get(kind, _WITH_DIGIT).fullmatch(value) and not is_plain_word:
            fields.append((kind, (start, start + len(value))))
        elif not fields:
            break
    return fields


def _is_code(line: str, names: list[str]) -> bool:
    """Tell whether `line` is code. Arguments and lists that are wrapped over several lines have commas too."""
    is_wrapped = ", " in line and (line[0] in " \t" or line.endswith(",")) and "|" not in line
    has_open_bracket = any(name.count(left) != name.count(right) for name in names for left, right in ("()", "[]"))
    return is_wrapped or has_open_bracket or " = " in line


def _names(line: str, delimiter: str) -> list[str]:
    """Split a header into its columns' names, without borders, quotes or Markdown's emphasis."""
    if delimiter == "|":
        if line.endswith("|"):
            line = line.partition("|")[2]
        line = line.removesuffix("|")
    separator = "  +" if delimiter == "  " else re.escape(delimiter)
    names = re.split(separator, line)
    return [name.strip(" \"'`*\\\ufeff") for name in names]


@cache
def _cell_pattern(delimiter: str, is_escaped: bool) -> re.Pattern[str]:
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


def _row(view: str, position: int, pattern: re.Pattern[str], delimiter: str) -> tuple[list[Span], int]:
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


def _in_lists(view: str, kind_of: KindOf) -> Iterator[TableField]:
    """Find the cells in lists and tuples as JSON, Python and SQL write them."""
    # These two describe the table being read. Outside a table, `kinds` is empty.
    kinds: list[str] = []
    table_start = (0, 0)
    position = 0
    while True:
        list_opening = _ANY_LIST if kinds else _FIRST_LIST
        opening = list_opening.search(view, position)
        if not opening:
            return
        row, position = _items(view, opening.end())
        if len(row) < 2:
            continue
        if len(row) == len(kinds):
            for kind, span in zip(kinds, row, strict=True):
                if kind:
                    yield TableField(kind, *span, table_start)
            is_last_row = view[position - 1] in "])" and not _BETWEEN_ROWS.match(view, position)
            if is_last_row:
                kinds = []
            # A row of two may be a pair as well.
            if len(row) > 2:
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
            if len(first_row) == len(row):
                kinds = header_kinds
                table_start = (opening.start(), end)


def _in_list_of_lines(view: str, lines: list[Span], delimiter: str, kinds: list[str]) -> Iterator[TableField]:
    """Find the cells in a list of strings, each of which is one row of a table."""
    for start, end in lines:
        line = view[start:end]
        is_escaped = "\t\t" in line or '\\"' in line
        row, _ = _row(line, 0, _cell_pattern(delimiter, is_escaped), delimiter)
        if len(row) < 2:
            continue
        for kind, (left, right) in zip(kinds, row, strict=False):
            if kind:
                yield TableField(kind, start + left, start + right, is_certain=len(row) == len(kinds))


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
