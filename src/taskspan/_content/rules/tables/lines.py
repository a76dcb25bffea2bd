"""Tables whose lines have a delimiter, such as CSV and Markdown."""

import re
from collections.abc import Iterator

from taskspan._content.rules.key_words import word_set
from taskspan._content.rules.tables.columns import (
    COLUMN_NAME,
    KindOf,
    Span,
    TableField,
    column_kinds,
    is_column,
    is_words,
    kinds_of_names,
    pair_kind,
)
from taskspan._content.rules.tables.frames import without_delimiters
from taskspan._content.rules.tables.rows import (
    AROUND_A_NAME,
    EMPTY_LINE,
    LONGEST_HEADER,
    RULE,
    cell_pattern,
    delimiter_in,
    fields_in,
    names_in,
    row_at,
)
from taskspan._content.rules.text import LINE, before, has_pseudonym

# pg_dump names the columns in a statement, and parts the cells by tabs.
_COPY = re.compile(r"COPY \S+ \(([^()]+)\) FROM stdin;")
# The columns of a table in which each row is a field and its value.
_FIELD_COLUMN = re.compile(r"(?i:.*(?:field|key|name|setting|parameter|property|attribute|variable|option)|campo)")
_VALUE_COLUMN = re.compile(r"(?i:(?:.*[ _])?(?:value|valor))")
_DESCRIBING_COLUMNS = word_set("description type meaning required notes purpose")
# What may stand before a header on its line: the opening of a string, or prose that ends in a colon.
_BEFORE_STRING = re.compile(r".*(?:(?<!\\)\"|[:=(\[,] ?'|: )")
_BEFORE_HEADER = re.compile(r"[^,;|\t\"]*: ")
# The end of a sentence such as "Ask for the first name, last name, and date of birth."
_LIST_IN_PROSE = re.compile(r", (?:and|or) [^,|\t]*\Z")
_RULED_LINE = re.compile(r"[\r\n]+[ |+:]*[-=]{2}")
_DASHES = re.compile(r"[:-]*")
_SINGLE_ROW = re.compile(
    r"""
    \| (?P<name> [^|\r\n]{1,80}+ )              # | Password
    \| [ ]*+ (?P<value> [^|\r\n]++ ) \|         # | hunter2 |
    (?= [ ]*\Z | [\"'] )                        # the end of the text, or of the string that the row is in
    """,
    re.VERBOSE,
)
# What programs and people write directly under a table, and is no row that lost its delimiters.
_FOOTER = re.compile(
    r"""
    [\W_]* \Z                                   # a code fence, or the \. of pg_dump
    | [(\[]? [0-9,]+ [ ] (?:rows?|records?)\b   # (2 rows)
    | [$\#<\[]                                  # a prompt, a comment, a tag or the mark of a cut
    | \S+ (?:[ ]\S+){3}                         # a sentence of four words or more
    | .* [.:!?] \Z                              # or a shorter one
    | (?i:done|ok|end|eof|thanks) \Z
    """,
    re.VERBOSE,
)


def in_lines(text: str, view: str, kind_of: KindOf) -> Iterator[TableField]:
    """Find the cells of CSV, TSV, Markdown, and what database shells print, by trying each line as a header."""
    done = 0
    fields_done = 0
    previous_layout = ("", 0)
    lines_alike = 0
    for line in LINE.finditer(view):
        if line.start() < done:
            continue
        header = line[0][-LONGEST_HEADER:]
        is_escaped = text[line.end() : line.end() + 1] == "\\"
        # A table in a JSON string starts after its quote, and one in prose may start after a colon.
        before_header = _BEFORE_STRING if is_escaped else _BEFORE_HEADER
        opening = before_header.match(header)
        if opening:
            header = header[opening.end() :]
        fields = without_delimiters(text, view, header, line.end(), kind_of)
        if fields:
            yield from fields
            done = fields[-1].end
            continue

        header = header.strip()
        copy = _COPY.fullmatch(header)
        if copy:
            # In the view, an escaped tab is two tabs.
            header = copy[1].replace(", ", "\t\t" if is_escaped else "\t")
        delimiter = delimiter_in(header)
        layout = (delimiter, header.count(delimiter))
        lines_alike = lines_alike + 1 if layout == previous_layout else 0
        previous_layout = layout
        # Further down in a run of lines with the same layout, a line is a row and no header.
        if not delimiter or lines_alike > 1:
            continue
        names = names_in(header, delimiter, is_escaped)
        if len(names) < 2 or _is_code(header if opening else line[0], names) or _LIST_IN_PROSE.search(header):
            continue
        table = _Table(text, view, header, names, delimiter, is_escaped, line.span())
        if line.start() >= fields_done:
            fields, fields_done = table.values_of_fields(kind_of)
            yield from fields
        fields, done = table.cells_of_columns(kind_of, is_first_line=lines_alike == 0)
        yield from fields


def in_single_rows(view: str, kind_of: KindOf) -> Iterator[TableField]:
    """Find the value in `| Password | hunter2 |`, where that row ends a text or a string that has no other line."""
    for row in _SINGLE_ROW.finditer(view):
        ahead = before(view, row.start(), 200)
        if "\n" in ahead.rpartition('"')[2]:
            # The lines above may have a header that says what the row holds.
            continue
        value = row["value"].rstrip()
        kind = pair_kind(row["name"].strip(AROUND_A_NAME).removesuffix(":"), value, kind_of)
        if kind:
            yield TableField(kind, row.start("value"), row.start("value") + len(value))


class _Table:
    """The lines under a line that may be a header. `line` is its span, and `header` is its part with `names`."""

    def __init__(
        self, text: str, view: str, header: str, names: list[str], delimiter: str, is_escaped: bool, line: Span
    ) -> None:
        self._text = text
        self._view = view
        self._header = header
        self._names = names
        self._delimiter = delimiter
        self._pattern = cell_pattern(delimiter, is_escaped)
        self._start, self._end = line
        # Prose has commas too, but with a space after each.
        self._may_be_prose = delimiter == "  " or (delimiter in ",;" and f"{delimiter} " in header)

    def cells_of_columns(self, kind_of: KindOf, *, is_first_line: bool) -> tuple[list[TableField], int]:
        """Return the cells whose column has a kind, with the rows that do not fit, and where the table ends."""
        names = self._names
        kinds = column_kinds(names, kind_of)
        if not kinds and is_first_line and not self._may_be_prose and all(map(is_words, names)):
            # Such as "last_name,total", which may be a header as well as a field and its value.
            kinds = kinds_of_names(names, kind_of)
        if not kinds:
            return [], 0
        fields: list[TableField] = []
        table_start = None
        done = 0
        for row, span in self._rows(kind_of):
            if table_start is None:
                if len(row) == len(names) + 1 and self._delimiter == "  ":
                    # A data frame's index has no name.
                    kinds.insert(0, "")
                if len(row) != len(kinds) and not self._is_table_despite(span):
                    break
                table_start = (max(self._start, self._end - LONGEST_HEADER), span[1])
            fields += fields_in(row, span, kinds, table_start)
            _, done = span
        return fields, done

    def _is_table_despite(self, first_row: Span) -> bool:
        """Tell whether this is a table although its first row does not fit."""
        if not self._may_be_prose:
            return True
        # A table that was masked before is no longer aligned.
        return all(map(COLUMN_NAME.fullmatch, self._names)) and not has_pseudonym(self._view, *first_row)

    def values_of_fields(self, kind_of: KindOf) -> tuple[list[TableField], int]:
        """Return the values in a table in which each row names a field, and where the table ends."""
        names = self._names
        view = self._view
        field_columns = [index for index, name in enumerate(names) if _FIELD_COLUMN.fullmatch(name)]
        value_columns = [index for index, name in enumerate(names) if _VALUE_COLUMN.fullmatch(name)]
        has_header = bool(field_columns and value_columns)
        if not has_header and (len(names) != 2 or self._may_be_prose):
            return [], 0
        rows = list(self._rows(kind_of))
        if not rows and (has_header or not self._header.startswith("|")):
            return [], 0
        done = max((end for _, (_, end) in rows), default=self._end)
        if not has_header:
            if names[1].lower() in _DESCRIBING_COLUMNS or column_kinds(names, kind_of):
                return [], done
            field_columns, value_columns = [0], [1]
            start = view.rfind(self._header, self._start, self._end)
            is_ruled = _RULED_LINE.match(view, self._end)
            # In "last_name,total" the second word is a column's name, unless it may be a password.
            is_header = is_ruled or (is_words(names[1]) and names[1].islower() and kind_of(names[0]) != "SECRET")
            if start >= 0 and not is_header:
                row, end = row_at(view, start, self._pattern, self._delimiter)
                rows.insert(0, (row, (start, end)))
        if not rows:
            return [], done
        fields = []
        _, (_, first_row_end) = rows[0]
        table_start = (max(self._start, self._end - LONGEST_HEADER), first_row_end)
        for row, (_, end) in rows:
            if len(row) <= max(field_columns[0], value_columns[0]):
                continue
            name = view[slice(*row[field_columns[0]])].strip(AROUND_A_NAME).removesuffix(":")
            for column in value_columns:
                if column >= len(row):
                    break
                start, stop = row[column]
                kind = pair_kind(name, view[start:stop], kind_of)
                if kind:
                    # With too many cells, the value itself may hold the delimiter.
                    fields.append(TableField(kind, start, stop if len(row) <= len(names) else end, table_start))
        return fields, done

    def _rows(self, kind_of: KindOf) -> Iterator[tuple[list[Span], Span]]:
        """Yield the cells and the span of each row.

        A line of one cell is a row if a whole row follows it, or if it ends the table and is no footer.
        """
        view = self._view
        above = self._names
        position = self._end
        broken_row = None
        has_rows = False
        while rule := RULE.match(view, position):
            row, position = row_at(view, rule.end(), self._pattern, self._delimiter)
            is_apart = EMPTY_LINE.search(self._text, *rule.span())
            if is_apart and (broken_row or not _goes_on(view, above, row, self._header, self._delimiter, kind_of)):
                break
            span = (rule.end(), position)
            above = [view[start:end] for start, end in row]
            if broken_row:
                if len(row) > 1 and any(is_column(value, kind_of) for value in above):
                    # The line was the title of the next table.
                    return
                if len(row) != len(self._names):
                    break
                yield broken_row
                broken_row = None
            if len(row) > 1:
                # A ruled line is no row, even behind the mark of a quote.
                if not all(_DASHES.fullmatch(value) for value in above[1:]) or "--" not in above[1]:
                    has_rows = True
                    yield row, span
            elif self._may_be_prose:
                return
            else:
                broken_row = (row, span)
        if broken_row and has_rows and not _FOOTER.match(view[slice(*broken_row[1])].strip()):
            yield broken_row


def _goes_on(view: str, above: list[str], row: list[Span], header: str, delimiter: str, kind_of: KindOf) -> bool:
    """Whether `row`, which follows an empty line, is more of the same CSV, and neither prose nor another header."""
    if delimiter in ("|", "  ") or len(row) != header.count(delimiter) + 1:
        return False
    # Prose has a space after each comma, and this table has none.
    if f"{delimiter} " not in header and any(view[start - 1] == " " for start, _ in row[1:]):
        return False
    values = [view[start:end] for start, end in row]
    if not all(map(COLUMN_NAME.fullmatch, values)):
        return True
    return all(map(COLUMN_NAME.fullmatch, above)) and not any(is_column(value, kind_of) for value in values)


def _is_code(line: str, names: list[str]) -> bool:
    """Tell whether `line` is code. Arguments and lists that are wrapped over several lines have commas too."""
    is_wrapped = ", " in line and (line[0] in " \t" or line.endswith(",")) and "|" not in line
    has_open_bracket = any(name.count(left) != name.count(right) for name in names for left, right in ("()", "[]"))
    return is_wrapped or has_open_bracket or " = " in line
