"""Values that the error messages of pydantic, SQLAlchemy, PostgreSQL and MySQL quote apart from their names."""

import re
from collections.abc import Iterator

from taskspan._content.rules.key_names import KeyNames
from taskspan._content.rules.text import QUOTED, Hit
from taskspan._content.rules.values import value_hits

_INPUT_VALUE = re.compile(
    r"""
    ,[ ]input_value=                            # , input_value='Ana', input_type=str
    (?P<value>
        (?s:.{0,600}?) (?=,[ ]input_type=)
        | [^\r\n\"]*                            # the rest of the line, if the message was cut
    )
    """,
    re.VERBOSE,
)
_LOCATION_LINE = re.compile(
    r"""
    [\r\n] (?:[ ]*\|[ ])?                       # an exception group puts a bar before each line
    ([^\s|][^\r\n]{0,200})                      # customer.last_name
    [\r\n]+ (?:[ ]*\|[ ])? [ ][ ]\S             # the indented message under it
    """,
    re.VERBOSE,
)
_ERROR_AS_DATA = re.compile(
    r"""
    loc\\*[\"']:\s* [\[(] (?P<location>[^\[\]()]{1,400}) [\])],\s*      # "loc": ["body", "pin"],
    \\*[\"']msg\\*[\"']: (?s:.{0,600}?)                                 # "msg": "Too short",
    [\"']input\\*[\"']:\s*                                              # "input":
    (?= (?P<bare>[-+.\d]+) | [bu]?\\*[\"'] ) [bu]?                      # before a number or a string
    """,
    re.VERBOSE,
)
_STRING = re.compile(QUOTED, re.DOTALL)
_WORD = re.compile(r"\w+")

_KEY = re.compile(
    r"""
    [Kk]ey[ ]\( (?P<columns>[^=\r\n]{1,400}) \)=\(      # Key (last_name, dob)=(
    (?P<values>                                         # Ruiz, 1980-05-02
        (?s:.{0,2000}?) (?=\) (?:[ ]already[ ] | [ ]is[ ] | [ ]conflicts[ ] | \.(?!\w)))
        | [^\r\n\"]*                                    # the rest of the line, if the message was cut
    )
    """,
    re.VERBOSE,
)
_COMMA = re.compile(r", |\Z")
_FAILING_ROW = re.compile(
    r"""
    Failing[ ]row[ ]contains[ ]\(                       # Failing row contains (7, Ana, null).
    (
        (?s:.{0,8000}?) (?=\)\. (?:[\r\n\"'\\] | \Z))
        | [^\r\n\"]*                                    # the rest of the line, if the message was cut
    )
    """,
    re.VERBOSE,
)
# MySQL's "Duplicate entry 'Ana' for key 'name'".
_DUPLICATE_ENTRY = re.compile(r"Duplicate entry \\*'((?s:.{1,400}?))\\*' for key ")
_PARAMETERS = re.compile(r"\[parameters: (?=[\[({])")
_BRACKET_OR_STRING = re.compile(rf"[\[\]]|{QUOTED}", re.DOTALL)


def hits(text: str, view: str, names: KeyNames) -> list[Hit]:
    """Find the personal and secret values that any of these messages quotes."""
    quoted_values: list[Hit] = []
    if "input" in view:
        quoted_values += _validation_messages(text, view, names)
        quoted_values += _validation_data(text, view, names)
    if ")=(" in view:
        quoted_values += _keys(text, view, names)
    # These values have no names, so any of them may be a secret.
    unnamed: list[tuple[int, int]] = []
    if "[parameters: " in view:
        unnamed += _parameters(view)
    if "Failing row" in view:
        unnamed += (match.span(1) for match in _FAILING_ROW.finditer(view))
    if "Duplicate entry" in view:
        unnamed += (match.span(1) for match in _DUPLICATE_ENTRY.finditer(view))
    for span in unnamed:
        quoted_values += value_hits("SECRET", text, view, *span)
    return quoted_values


def _validation_messages(text: str, view: str, names: KeyNames) -> Iterator[Hit]:
    """pydantic writes a field's location on one line, and its `input_value` on the next."""
    done = 0
    for match in _INPUT_VALUE.finditer(view):
        locations = _LOCATION_LINE.findall(view, done, match.start())
        kind = ""
        if locations:
            kind = names.kind_at(locations[-1].split("."))
        start, end = match.span("value")
        done = end
        quote_start = start + 1 if view.startswith("b", start) else start
        string = _STRING.fullmatch(view, quote_start, end)
        if string:
            start, end = string.span("quoted")
        if "..." in match["value"][20:-20]:
            # pydantic cut out the middle, and with it perhaps a key, or half of a card.
            kind = "SECRET"
        yield from _refused_value(kind, text, view, start, end)


def _validation_data(text: str, view: str, names: KeyNames) -> Iterator[Hit]:
    """Find the inputs in what `ValidationError.errors()` gives, which FastAPI sends with a 422."""
    for match in _ERROR_AS_DATA.finditer(view):
        kind = names.kind_at(_WORD.findall(match["location"]))
        string = _STRING.match(view, match.end())
        start, end = string.span("quoted") if string else match.span("bare")
        yield from _refused_value(kind, text, view, start, end)


def _refused_value(kind: str, text: str, view: str, start: int, end: int) -> list[Hit]:
    """A value that failed validation often does not look like its kind, and is personal all the same."""
    if not kind:
        return []
    hits_of_kind = list(value_hits(kind, text, view, start, end))
    if hits_of_kind:
        return hits_of_kind
    return list(value_hits("SECRET", text, view, start, end))


def _keys(text: str, view: str, names: KeyNames) -> Iterator[Hit]:
    """Find the values in PostgreSQL's `Key (a, b)=(1, 2)`."""
    for match in _KEY.finditer(view):
        kinds = [_column_kind(column, names) for column in match["columns"].split(", ")]
        start, end = match.span("values")
        commas = list(_COMMA.finditer(view, start, end))
        if len(commas) == len(kinds):
            for kind, comma in zip(kinds, commas, strict=True):
                yield from value_hits(kind, text, view, start, comma.start())
                start = comma.end()
        elif any(kinds):
            # Values are not quoted, so one with a comma leaves it open which column has which.
            kind = kinds[0] if len(kinds) == 1 else "SECRET"
            yield from value_hits(kind, text, view, start, end)


def _column_kind(column: str, names: KeyNames) -> str:
    """Return the kind of a column, which may be an expression such as `lower(last_name::text)`."""
    for name in [column.strip('"\\'), *_WORD.findall(column)]:
        kind = names.kind_of(name)
        if kind:
            return kind
    return ""


def _parameters(view: str) -> Iterator[tuple[int, int]]:
    """The inside of SQLAlchemy's `[parameters: ...]`, or up to the end if it was cut."""
    end = 0
    while opening := _PARAMETERS.search(view, end):
        depth = 1
        end = len(view)
        for match in _BRACKET_OR_STRING.finditer(view, opening.end()):
            if match[0] == "[":
                depth += 1
            elif match[0] == "]":
                depth -= 1
            if depth == 0:
                end = match.start()
                break
        yield opening.end(), end
