"""Tables in text, whose header says what each column holds, and pairs such as `("Authorization", "Basic ...")`."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import islice, pairwise, takewhile
from typing import NamedTuple

from taskspan._content.marks import PSEUDONYM
from taskspan._content.rules.key_words import word_set
from taskspan._content.rules.text import QUOTED

KindOf = Callable[[str], str]
Span = tuple[int, int]


class TableField(NamedTuple):
    kind: str
    start: int
    end: int
    header: Span = (0, 0)
    """The start of its table: the header and the first row."""

    is_certain: bool = True
    """False in a row with too few or too many cells."""


_COLUMN_NAME = re.compile(r"[^\W\d][\w.-]{0,40}(?: [\w.-]{1,20}){0,3}")
_COMMON_COLUMNS = word_set("""
    id name nombre user username user_id login email mail role type status city country age date created_at host url
    account key value
""")

_LINE = re.compile(r"[^\r\n]+")
_DELIMITERS = ("\t", "|", ",", ";", "  ")
_BEFORE_STRING = re.compile(r".*(?:(?<!\\)\"|[:=(\[,] ?'|: )")
_BEFORE_HEADER = re.compile(r"[^,;|\t\"]*: ")
_RULE = re.compile(r"(?:[\r\n]+[ |+:=-]*[-=]{2}[ |+:=-]*(?![^\r\n]))*[\r\n]+")
_EMPTY_LINE = re.compile(r"\n\r?\n|\\n(?:\\r)?\\n")
_LONGEST_HEADER = 4000

_ONLY_NAMES = re.compile(r"[\w .\ufeff-]+| ?[|\"][\w .-]+[|\"]")
_LINE_IN_STRING = re.compile(r"(?:\\+\"|'(?![,)\]}]|\Z)|[^\"'\r\n])+")
_WORD = re.compile(r"\S+")
_INDEX = re.compile(r"[0-9]+  ")
_INDEX_NAME = re.compile(r"\w+  +")
_ROWS_COMPARED = 5
_AROUND_A_CELL = ' |"\\\ufeff'
_NAME_WORD = r"[^\W\d_]+(?:['’-][^\W\d_]+)*"
_ALONE = {
    "SECRET": re.compile(r"(?![\w.]+[:(]|`)\S+"),
    "NAME": re.compile(rf"(?:(?:{_NAME_WORD}[.,]? ){{1,5}}(?![a-z]))?{_NAME_WORD}(?: [JS]r\.)?"),
}
_WITH_DIGIT = re.compile(r"(?=.*[0-9])[^\s:=]+(?: [^\s:=]+){0,9}")

_FIRST_LIST = re.compile(r"[\[(](?=\s*[bu]?\\*[\"']|\w[\w, `]{1,1000}\)\s*(?i:values)\b)")
_ANY_LIST = re.compile(r"[\[(](?!\s*[\[({])")
_BEFORE_ROWS = re.compile(r"[\s,]*(?=[\[(])|\s*(?i:values)\s*(?=\()|[^\[\]()]{0,120}\[\s*(?=[\[(])")
_BETWEEN_ROWS = re.compile(r"\s*,|(?:\r?\n|\n\n)[\[(]")
_ITEM = re.compile(
    rf"\s*+(?>[bu]?{QUOTED}"
    r"|(?P<bare>[\w.+-]*\([^()]*\)|[\w.+-]+|\{[^{}]*\}|\[[^\[\]]*\]))\s*(?:(?P<end>,?\s*[\])]|\Z|(?=\"))|,)",
    re.DOTALL,
)


def column_kinds(names: list[str], kind_of: KindOf) -> list[str]:
    """The kind of each column, or an empty list if `names` is no header or no column has a kind."""
    kinds = [kind_of(name) if _COLUMN_NAME.fullmatch(name) else "" for name in names]
    return kinds if any(kinds) and not (len(names) == 2 and pair_kind(names[0], names[1], kind_of)) else []


def pair_kind(name: str, value: object, kind_of: KindOf) -> str:
    """The kind of `value` in a list of two. It has none if it is the name of another column."""
    kind = kind_of(name) if _COLUMN_NAME.fullmatch(name) else ""
    if kind and type(value) is str and _COLUMN_NAME.fullmatch(value):
        # A password may well end with "secret", so only a personal key beside it makes this a header.
        other = kind_of(value)
        if value.lower() in _COMMON_COLUMNS or (other and not kind == other == "SECRET"):
            return ""
    return kind


def header_in(line: str, kind_of: KindOf) -> tuple[str, list[str]] | None:
    """The delimiter and the kind of each column, if `line` is the header of a table with something to mask."""
    if len(line) > _LONGEST_HEADER or not (delimiter := next((each for each in _DELIMITERS if each in line), "")):
        return None
    line = line.strip()
    kinds = [] if "\n" in line else column_kinds(_names(line, delimiter), kind_of)
    return (delimiter, kinds) if kinds else None


def may_hold_one(view: str) -> bool:
    return "\n" in view or "\r" in view or (("[" in view or "(" in view) and ('"' in view or "'" in view))


def cells(text: str, view: str, kind_of: KindOf) -> Iterator[TableField]:
    """The cells whose column has a kind."""
    if "\n" in view or "\r" in view:
        yield from _in_lines(text, view, kind_of)
    if ("[" in view or "(" in view) and ('"' in view or "'" in view):
        yield from _in_lists(view, kind_of)


def _in_lines(text: str, view: str, kind_of: KindOf) -> Iterator[TableField]:
    """CSV, TSV, Markdown, and what database shells print."""
    done = alike = 0
    last = ("", 0)
    for line in _LINE.finditer(view):
        if line.start() < done:
            continue
        written = line[0][-_LONGEST_HEADER:]
        is_escaped = text[line.end() : line.end() + 1] == "\\"
        # A table in a JSON string starts after its quote, and one in prose may start after a colon.
        opening = (_BEFORE_STRING if is_escaped else _BEFORE_HEADER).match(written)
        written = written[opening.end() if opening else 0 :]
        if found := _without_delimiters(text, view, written, line.end(), kind_of):
            yield from found
            done = found[-1].end
            continue
        written = written.strip()
        delimiter = next((each for each in _DELIMITERS if each in written), "")
        layout = (delimiter, written.count(delimiter))
        alike, last = alike + 1 if layout == last else 0, layout
        # Further down in a run of such lines, this one is a row.
        if not delimiter or alike > 1 or not (rule := _RULE.match(view, line.end())):
            continue
        names = _names(written, "\t\t" if is_escaped and delimiter == "\t" else delimiter)
        if _is_code(line[0] if not opening else written, names) or not any(
            kind_of(name) for name in names if _COLUMN_NAME.fullmatch(name)
        ):
            continue
        pattern = _cell_pattern(delimiter, is_escaped)
        row, done = _row(view, rule.end(), pattern, delimiter)
        kinds = column_kinds(names, kind_of) if len(row) > 1 else []
        if _EMPTY_LINE.search(text, *rule.span()) and not _goes_on(view, names, row, written, delimiter, kind_of):
            kinds = []
        if len(row) == len(names) + 1 and delimiter == "  " and kinds:
            # A data frame's index has no name.
            kinds.insert(0, "")
        if not kinds:
            done = 0
            continue
        header = (line.end() - min(len(line[0]), _LONGEST_HEADER), done)
        while len(row) > 1:
            for kind, span in zip(kinds, row, strict=False):
                if kind:
                    yield TableField(kind, *span, header, len(row) == len(kinds))
            if not (rule := _RULE.match(view, done)):
                break
            above = row
            row, end = _row(view, rule.end(), pattern, delimiter)
            if _EMPTY_LINE.search(text, *rule.span()):
                values = [view[start:stop] for start, stop in above]
                if not _goes_on(view, values, row, written, delimiter, kind_of):
                    break
            done = end if len(row) > 1 else done


def _goes_on(view: str, above: list[str], row: list[Span], header: str, delimiter: str, kind_of: KindOf) -> bool:
    """Whether `row`, which follows an empty line, is more of the same CSV, and neither prose nor another header."""
    if delimiter in ("|", "  ") or len(row) != header.count(delimiter) + 1:
        return False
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
    first = list(islice(_lines_below(text, view, end), _ROWS_COMPARED))
    if not first:
        return []
    start = (end - len(header), first[0][1])
    found = _in_frame(view, header, first, _lines_below(text, view, end), kind_of)
    found = found or _in_one_column(view, header, _lines_below(text, view, end), kind_of)
    return [TableField(kind, *span, start) for kind, span in found]


def _lines_below(text: str, view: str, position: int) -> Iterator[Span]:
    """Up to an empty line, which only `text` tells from an escaped line end, or to the end of a JSON string."""
    pattern = _LINE_IN_STRING if text[position : position + 1] == "\\" else _LINE
    while (rule := _RULE.match(view, position)) and not _EMPTY_LINE.search(text, *rule.span()):
        if not (line := pattern.match(view, rule.end())):
            return
        position = line.end()
        yield line.span()


def _in_frame(
    view: str, header: str, first: list[Span], rows: Iterator[Span], kind_of: KindOf
) -> list[tuple[str, Span]]:
    """pandas aligns columns to the right, and may leave one space between two. So a cell ends where its name does."""
    if len(first) > 1 and _INDEX_NAME.fullmatch(view, *first[0]):
        first, rows = first[1:], islice(rows, 1, None)
    width = first[0][1] - first[0][0]
    has_index = _INDEX.match(view, first[0][0]) is not None
    if not (width == len(header) or (has_index and width > len(header))) or "  " not in header + view[slice(*first[0])]:
        return []
    if PSEUDONYM.search(view, *first[0]):
        # It was masked before, and is no longer aligned.
        return []
    header = header.rjust(width)
    lines = [view[start:end] + " " for start, end in first if end - start == width]
    words = list(_WORD.finditer(header))
    edges = [
        word.end()
        for word, after in zip(words, [*words[1:], None], strict=True)
        if all(line[word.end()] == " " for line in lines)
        # The space in "Last Name" may stand above one in a value.
        and not (after and not kind_of(after[0]) and kind_of(header[word.start() : after.end()]))
    ]
    columns = list(pairwise([0, *edges]))
    names = [header[left:right].strip() for left, right in columns]
    is_indented = all(line.startswith("  ") for line in (header, *lines))
    if not has_index and (is_indented or len(names) < 2 or not all(map(_COLUMN_NAME.fullmatch, names))):
        return []
    kinds = column_kinds(names, kind_of)
    found = []
    for start, end in takewhile(lambda row: row[1] - row[0] == width, rows if kinds else ()):
        index = _INDEX.match(view, start, end)
        for kind, (left, right) in zip(kinds, columns, strict=True):
            value = view[max(start + left, index.end() if index else 0) : start + right].lstrip()
            if kind and value.strip(". ") not in ("", "NaN", "NaT"):
                found.append((kind, (start + right - len(value), start + right)))
    return found


def _in_one_column(view: str, header: str, rows: Iterator[Span], kind_of: KindOf) -> list[tuple[str, Span]]:
    """A heading above prose looks the same, so the first row must look like a value of the column's kind."""
    name = header.strip(_AROUND_A_CELL)
    kind = kind_of(name) if _COLUMN_NAME.fullmatch(name) and not header.startswith("  ") else ""
    if not kind or (" " in name and kind_of(name.partition(" ")[2]) and not name.istitle()):
        return []
    found: list[tuple[str, Span]] = []
    for start, end in rows:
        value = view[start:end].strip(_AROUND_A_CELL)
        if value.lower() in _COMMON_COLUMNS or (_is_column(value, kind_of) and not (found and kind == "SECRET")):
            break
        start = view.index(value, start)
        is_plain_word = kind == "SECRET" and value.isalpha() and not (found or name.islower())
        if _ALONE.get(kind, _WITH_DIGIT).fullmatch(value) and not is_plain_word:
            found.append((kind, (start, start + len(value))))
        elif not found:
            break
    return found


def _is_code(line: str, names: list[str]) -> bool:
    """Arguments and lists that are wrapped over several lines have commas too."""
    is_wrapped = ", " in line and (line[0] in " \t" or line.endswith(",")) and "|" not in line
    has_open_bracket = any(name.count(left) != name.count(right) for name in names for left, right in ("()", "[]"))
    return is_wrapped or has_open_bracket or " = " in line


def _names(line: str, delimiter: str) -> list[str]:
    if delimiter == "|":
        line = (line.partition("|")[2] if line.endswith("|") else line).removesuffix("|")
    names = re.split("  +" if delimiter == "  " else re.escape(delimiter), line)
    return [name.strip(" \"'`*\\\ufeff") for name in names]


@cache
def _cell_pattern(delimiter: str, is_escaped: bool) -> re.Pattern[str]:
    """In a table that is itself inside a JSON string, quotes are escaped, and a bare one ends the table."""
    sign = {"  ": "  +", "\t": "\t\t" if is_escaped else "\t"}.get(delimiter, re.escape(delimiter))
    quoted = r'\\+"(?P<quoted>(?:[^"\\]|\\+[^"\\]|\\+"\\+")*+)\\+"' if is_escaped else r'"(?P<quoted>(?:[^"]|"")*+)"'
    character = r'(?:\\+"|[^"\r\n])' if is_escaped else r"[^\r\n]"
    ends = rf'(?=\s|{sign}|"|\Z)'
    return re.compile(rf" *+(?:{quoted}{ends}|(?P<bare>(?:(?!{sign}){character})*+))(?P<more> *?{sign})?")


def _row(view: str, position: int, pattern: re.Pattern[str], delimiter: str) -> tuple[list[Span], int]:
    has_border = delimiter == "|" and view[position : position + 8].lstrip(" ").startswith("|")
    position = view.index("|", position) + 1 if has_border else position
    row = []
    while match := pattern.match(view, position):
        start, end = match.span("bare" if match["quoted"] is None else "quoted")
        row.append((start, start + len(view[start:end].rstrip())))
        position = match.end()
        if not match["more"]:
            break
    return row[:-1] if (has_border or delimiter == "  ") and row[-1][0] == row[-1][1] else row, position


def _in_lists(view: str, kind_of: KindOf) -> Iterator[TableField]:
    """Lists and tuples as JSON, Python and SQL write them."""
    kinds: list[str] = []
    header, position = (0, 0), 0
    while opening := (_ANY_LIST if kinds else _FIRST_LIST).search(view, position):
        row, position = _items(view, opening.end())
        if len(row) < 2:
            continue
        if len(row) == len(kinds):
            yield from (TableField(kind, *span, header) for kind, span in zip(kinds, row, strict=True) if kind)
            is_last = view[position - 1] in "])" and not _BETWEEN_ROWS.match(view, position)
            kinds = [] if is_last else kinds
            if len(row) > 2:
                continue
        names = [view[start : min(end, start + 200)] for start, end in row]
        if table := header_in(view[slice(*row[0])].replace("\t\t", "\t"), kind_of):
            yield from _in_list_of_lines(view, row[1:], *table)
        elif len(row) == 2 and (kind := pair_kind(names[0], names[1], kind_of)):
            yield TableField(kind, *row[1])
        elif len(row) != len(kinds) and (gap := _BEFORE_ROWS.match(view, position)):
            found = column_kinds(names, kind_of)
            first, end = _items(view, gap.end() + 1) if found else ([], 0)
            if len(first) == len(row):
                kinds, header = found, (opening.start(), end)


def _in_list_of_lines(view: str, lines: list[Span], delimiter: str, kinds: list[str]) -> Iterator[TableField]:
    for start, end in lines:
        line = view[start:end]
        row, _ = _row(line, 0, _cell_pattern(delimiter, "\t\t" in line or '\\"' in line), delimiter)
        for kind, (left, right) in zip(kinds, row if len(row) > 1 else (), strict=False):
            if kind:
                yield TableField(kind, start + left, start + right, is_certain=len(row) == len(kinds))


def _items(view: str, position: int) -> tuple[list[Span], int]:
    """The items of the list that opened just before `position`, and where to go on. None, if it is no such list."""
    row, opened = [], position
    while match := _ITEM.match(view, position):
        row.append(match.span("bare" if match["quoted"] is None else "quoted"))
        position = match.end()
        if match["end"] is not None:
            # A list inside this one may be a pair.
            return row, opened if len(row) < 3 and view[row[-1][0] : row[-1][0] + 1] in ("[", "(", "{") else position
    return [], position
