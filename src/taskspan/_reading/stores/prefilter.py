"""Telling from a file's bytes that it need not be parsed."""

import json
import re
from collections.abc import Callable, Collection, Sequence

from taskspan import semconv as sc
from taskspan._files import copies
from taskspan._files.folder import TRACES
from taskspan._reading.stores.store import Term
from taskspan._records.values import as_number, value_text

_AS_IS_IN_JSON = re.compile(r"[\w .:#@-]+", re.ASCII)

Test = Callable[[bytes], bool]
"""False if a file with these bytes cannot hold what is wanted."""


def may_hold(path: str, test: Test) -> bool:
    """Apply the test to a file and to the copies of its open spans.

    A file that cannot be read passes, so that parsing it reports the cause.
    """
    try:
        copied = copies.read(path)
        with open(path, "rb", buffering=0) as file:
            return test(file.readall() + copied)
    except OSError:
        return True


def has_text(text: str) -> Test:
    """Return a test for files that may contain `text` anywhere."""
    # Writers differ in how they escape other characters, so look for the longest plain part.
    part = max(_AS_IS_IN_JSON.findall(text), key=len, default="").encode()

    def test(data: bytes) -> bool:
        # A NUL near the start means UTF-16, in which the bytes would not match.
        return part in data or b"\0" in data[:4]

    return test


def has_terms(terms: Sequence[Term]) -> Test:
    """Return a test for files that may match every term.

    Only our own exporter's JSON has a known layout, so any other file passes.
    """
    patterns_by_term = [[_attribute(name, term.value) for name in term.names] for term in terms]

    def test(data: bytes) -> bool:
        if not data.startswith(TRACES.opening):
            return True
        return all(any(pattern.search(data) for pattern in patterns) for patterns in patterns_by_term)

    return test


def has_task(task_ids: Collection[str]) -> Test:
    """Like `has_terms`, for any one of many task ids."""
    json_string = r'("(?:[^"\\]|\\.)*")'
    pattern = re.compile((_up_to_value(sc.TASKSPAN_TASK_ID) + json_string).encode())
    spellings = set()
    for task_id in task_ids:
        for escape in (False, True):
            spellings.add(json.dumps(task_id, ensure_ascii=escape).encode(errors="replace"))

    def test(data: bytes) -> bool:
        if not data.startswith(TRACES.opening):
            return True
        return not spellings.isdisjoint(pattern.findall(data))

    return test


def _attribute(name: str, value: str) -> re.Pattern[bytes]:
    """Return a pattern for the attribute with this value, whether stored as a string, a number or a boolean."""
    spellings = {value, value.lower()}
    number = as_number(value)
    if number is not None:
        spellings |= {value_text(number), repr(number)}
    any_spelling = "|".join(map(_in_json, spellings))
    pattern = _up_to_value(name) + rf'"?(?:{any_spelling})["\s}}]'
    return re.compile(pattern.encode(errors="replace"))


def _up_to_value(name: str) -> str:
    """Return a pattern for an OTLP attribute up to its value, such as `"user.id", "value": {"stringValue": `."""
    return rf'"{_in_json(name)}",\s*"value":\s*\{{\s*"\w+":\s*'


def _in_json(text: str) -> str:
    """A pattern for `text` inside a JSON string, with or without escapes for what is not ASCII."""
    # A byte that is no UTF-8 becomes "?" before the pattern is made, where that would have a meaning.
    text = text.encode(errors="replace").decode()
    forms = {re.escape(json.dumps(text, ensure_ascii=escape)[1:-1]) for escape in (False, True)}
    if len(forms) == 1:
        return forms.pop()
    return f"(?:{'|'.join(forms)})"
