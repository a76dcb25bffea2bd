"""Values that the error messages of pydantic, SQLAlchemy, PostgreSQL and MySQL quote apart from their names."""

import re
from collections.abc import Iterator

from taskspan._content.rules.key_names import KeyNames
from taskspan._content.rules.key_values import value_hits
from taskspan._content.rules.text import QUOTED, Hit

_INPUT_VALUE = re.compile(r", input_value=(?P<value>(?s:.{0,600}?)(?=, input_type=)|[^\r\n\"]*)")
_LOCATION_LINE = re.compile(r"[\r\n](?: *\| )?([^\s|][^\r\n]{0,200})[\r\n]+(?: *\| )?  \S")
_ERROR_AS_DATA = re.compile(
    r"loc\\*[\"']:\s*[\[(](?P<location>[^\[\]()]{1,400})[\])],\s*\\*[\"']msg\\*[\"']:(?s:.{0,600}?)[\"']input\\*[\"']:\s*"
    r"(?=(?P<bare>[-+.\d]+)|[bu]?\\*[\"'])[bu]?"
)
_STRING = re.compile(QUOTED, re.DOTALL)
_WORD = re.compile(r"\w+")

_KEY = re.compile(
    r"[Kk]ey \((?P<columns>[^=\r\n]{1,400})\)=\("
    r"(?P<values>(?s:.{0,2000}?)(?=\)(?: already | is | conflicts |\.(?!\w)))|[^\r\n\"]*)"
)
_COMMA = re.compile(r", |\Z")
_FAILING_ROW = re.compile(r"Failing row contains \(((?s:.{0,8000}?)(?=\)\.(?:[\r\n\"'\\]|\Z))|[^\r\n\"]*)")
_DUPLICATE_ENTRY = re.compile(r"Duplicate entry \\*'((?s:.{1,400}?))\\*' for key ")
_PARAMETERS = re.compile(r"\[parameters: (?=[\[({])")
_BRACKET_OR_STRING = re.compile(rf"[\[\]]|{QUOTED}", re.DOTALL)


def hits(text: str, view: str, names: KeyNames) -> list[Hit]:
    found: list[Hit] = []
    if "input" in view:
        found += _validation_messages(text, view, names)
        found += _validation_data(text, view, names)
    if ")=(" in view:
        found += _keys(text, view, names)
    # These values have no names, so any of them may be a secret.
    unnamed = list(_parameters(view)) if "[parameters: " in view else []
    if "Failing row" in view:
        unnamed += (match.span(1) for match in _FAILING_ROW.finditer(view))
    if "Duplicate entry" in view:
        unnamed += (match.span(1) for match in _DUPLICATE_ENTRY.finditer(view))
    for span in unnamed:
        found += value_hits("SECRET", text, view, *span)
    return found


def _validation_messages(text: str, view: str, names: KeyNames) -> Iterator[Hit]:
    """pydantic writes a field's location on one line, and its `input_value` on the next."""
    done = 0
    for match in _INPUT_VALUE.finditer(view):
        locations = _LOCATION_LINE.findall(view, done, match.start())
        kind = names.kind_at(locations[-1].split(".")) if locations else ""
        start, end = match.span("value")
        done = end
        if string := _STRING.fullmatch(view, start + view.startswith("b", start), end):
            start, end = string.span("quoted")
        if "..." in match["value"][20:-20]:
            # pydantic cut out the middle, and with it perhaps a key, or half of a card.
            kind = "SECRET"
        yield from _refused_value(kind, text, view, start, end)


def _validation_data(text: str, view: str, names: KeyNames) -> Iterator[Hit]:
    """What `ValidationError.errors()` gives, and FastAPI sends with a 422."""
    for match in _ERROR_AS_DATA.finditer(view):
        kind = names.kind_at(_WORD.findall(match["location"]))
        string = _STRING.match(view, match.end())
        yield from _refused_value(kind, text, view, *(string.span("quoted") if string else match.span("bare")))


def _refused_value(kind: str, text: str, view: str, start: int, end: int) -> list[Hit]:
    """A value that failed validation often does not look like its kind, and is personal all the same."""
    if not kind:
        return []
    return list(value_hits(kind, text, view, start, end)) or list(value_hits("SECRET", text, view, start, end))


def _keys(text: str, view: str, names: KeyNames) -> Iterator[Hit]:
    """PostgreSQL's `Key (a, b)=(1, 2)`. A column may be an expression, such as `lower(last_name::text)`."""
    for match in _KEY.finditer(view):
        columns = [[column.strip('"\\'), *_WORD.findall(column)] for column in match["columns"].split(", ")]
        kinds = [next(filter(None, map(names.kind_of, words)), "") for words in columns]
        start, end = match.span("values")
        commas = list(_COMMA.finditer(view, start, end))
        if len(commas) == len(kinds):
            for kind, comma in zip(kinds, commas, strict=True):
                yield from value_hits(kind, text, view, start, comma.start())
                start = comma.end()
        elif any(kinds):
            # Values are not quoted, so one with a comma leaves it open which column has which.
            yield from value_hits(kinds[0] if len(kinds) == 1 else "SECRET", text, view, start, end)


def _parameters(view: str) -> Iterator[tuple[int, int]]:
    """The inside of SQLAlchemy's `[parameters: ...]`, or up to the end if it was cut."""
    end = 0
    while opening := _PARAMETERS.search(view, end):
        depth, end = 1, len(view)
        for match in _BRACKET_OR_STRING.finditer(view, opening.end()):
            depth += (match[0] == "[") - (match[0] == "]")
            if depth == 0:
                end = match.start()
                break
        yield opening.end(), end
