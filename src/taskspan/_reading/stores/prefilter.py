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
    """True also for a file that cannot be read, so that parsing it reports the cause."""
    try:
        copied = copies.read(path)
        with open(path, "rb", buffering=0) as file:
            return test(file.readall() + copied)
    except OSError:
        return True


def has_text(text: str) -> Test:
    # Writers differ in how they escape other characters, so look for the longest plain part.
    part = max(_AS_IS_IN_JSON.findall(text), key=len, default="").encode()
    # A NUL near the start means UTF-16, in which the bytes would not match.
    return lambda data: part in data or b"\0" in data[:4]


def has_terms(terms: Sequence[Term]) -> Test:
    """Only our own exporter's JSON has a known layout, so any other file passes."""
    patterns = [[_attribute(name, term.value) for name in term.names] for term in terms]
    return lambda data: (
        not data.startswith(TRACES.opening) or all(any(each.search(data) for each in names) for names in patterns)
    )


def has_task(task_ids: Collection[str]) -> Test:
    """Like `has_terms`, for any one of many task ids."""
    value = re.compile(rf'"{_in_json(sc.TASKSPAN_TASK_ID)}",\s*"value":\s*\{{\s*"\w+":\s*("(?:[^"\\]|\\.)*")'.encode())
    forms = {
        json.dumps(each, ensure_ascii=escape).encode(errors="replace") for each in task_ids for escape in (False, True)
    }
    return lambda data: not data.startswith(TRACES.opening) or not forms.isdisjoint(value.findall(data))


def _attribute(name: str, value: str) -> re.Pattern[bytes]:
    spellings = {value, value.lower()}
    if (number := as_number(value)) is not None:
        spellings |= {value_text(number), repr(number)}
    return re.compile(
        rf'"{_in_json(name)}",\s*"value":\s*\{{\s*"\w+":\s*"?(?:{"|".join(map(_in_json, spellings))})["\s}}]'.encode(
            errors="replace"
        )
    )


def _in_json(text: str) -> str:
    """A pattern for `text` inside a JSON string, with or without escapes for what is not ASCII."""
    # A byte that is no UTF-8 becomes "?" before the pattern is made, where that would have a meaning.
    text = text.encode(errors="replace").decode()
    forms = {re.escape(json.dumps(text, ensure_ascii=escape)[1:-1]) for escape in (False, True)}
    return forms.pop() if len(forms) == 1 else f"(?:{'|'.join(forms)})"
