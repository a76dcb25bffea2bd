"""The names and values of labels and scores: which are allowed, and how they are typed, stored and shown.

`taskspan.score()`, `taskspan score` and the filters share these rules, so that a filter finds whatever was written.
"""

import math
import re
import sys
from collections.abc import Mapping
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from taskspan import semconv
from taskspan._base.clock import as_datetime
from taskspan._records.task import Value

MAX_LENGTH = 200
"""The most characters in a name, or in a value that is text."""

_MAX_AMOUNT = 10**12

NAME_RULE = "its name must be short text with no '='"

_BOOLEANS = {"true": True, "false": False}
TYPED_BOOLEANS = {**_BOOLEANS, "pass": True, "fail": False, "yes": True, "no": False}
"""On a command line, more words than `true` and `false` are booleans."""

# Matches "12", "-0.5", ".5" and "1e-3", but not "nan", "inf" or "1_000", which `float()` would accept.
_NUMBER = re.compile(
    r"""
    [-+]?
    ( \d+ \.? \d* | \. \d+ )  # digits, with or without a decimal point
    ( e [-+]? \d+ )?          # an exponent
    """,
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)


def is_name(name: object) -> bool:
    """Whether a label or a score can have this name. A filter is written as `NAME=VALUE`."""
    return type(name) is str and 0 < len(name) <= MAX_LENGTH and name.isprintable() and "=" not in name


def score_from_text(text: str, booleans: Mapping[str, bool] = _BOOLEANS) -> Value | None:
    """The boolean, number or word in `text`. Blank text, and a number that is not finite, give `None`."""
    text = text.strip()
    if not text:
        return None
    # `float()` would read a word such as "2024_01" as a number.
    if "_" in text:
        return text
    try:
        number = float(text)
    except ValueError:
        return booleans.get(text.lower(), text)
    return number if math.isfinite(number) else None


def score_number(value: Value) -> float | None:
    """The number that is stored for a score. A word has none."""
    return None if isinstance(value, str) else float(value)


def score_word(value: Value) -> str | None:
    """The word that is stored for a score. A number has none."""
    if isinstance(value, bool):
        return "pass" if value else "fail"
    return value if isinstance(value, str) else None


def stored_score(number: float | None, word: str | None) -> Value | None:
    """The value that was stored as this number and word."""
    if number is None:
        return word
    if number in (0, 1) and word == score_word(bool(number)):
        return bool(number)
    return number


def score_attributes(
    name: str,
    value: Value,
    *,
    scorer: str | None,
    task_id: str | None,
    user_id: str | None,
    labels: Mapping[str, Value],
    given_at: int | None,
) -> dict[str, Value]:
    """The attributes of a score's span, apart from its comment, which is content.

    `given_at` is the real time of a score whose span is dated with its task.
    """
    attributes = {
        semconv.GEN_AI_EVALUATION_NAME: name,
        semconv.GEN_AI_EVALUATION_SCORE_VALUE: score_number(value),
        semconv.GEN_AI_EVALUATION_SCORE_LABEL: score_word(value),
        semconv.TASKSPAN_SCORE_SCORER: scorer,
        semconv.TASKSPAN_SCORE_GIVEN_AT: as_datetime(given_at).isoformat() if given_at else None,
        semconv.TASKSPAN_TASK_ID: task_id,
        semconv.USER_ID: user_id,
        **label_attributes(labels),
    }
    return {key: attribute for key, attribute in attributes.items() if attribute is not None}


def label_attributes(labels: Mapping[str, Value]) -> dict[str, Value]:
    return {f"{semconv.TASKSPAN_LABEL}.{name}": value for name, value in labels.items()}


def value_text(value: Value) -> str:
    """A label or a score as it is shown, and as a filter accepts it."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return str(value).removesuffix(".0")
    return str(value)


def as_number(value: object) -> float | None:
    """Read a finite number from a number or its digits. A boolean is 1 or 0, and anything else gives `None`."""
    if not isinstance(value, int | float | str):
        return None
    if isinstance(value, str) and not _NUMBER.fullmatch(value):
        return None
    try:
        number = float(value)
    except OverflowError:
        return None
    return number if math.isfinite(number) else None


def builtin_number(value: Any) -> bool | int | float | None:
    """Any real number or boolean as a built-in one. Anything else, or a number that does not convert, gives `None`."""
    kind = type(value)
    if kind is bool:
        return bool(value)
    # Whoever has one of numpy's values has imported it.
    numpy = sys.modules.get("numpy")
    try:
        if numpy and issubclass(kind, numpy.generic | numpy.ndarray):
            return _from_numpy(value)
        if issubclass(kind, Integral):
            return int(value)
        if issubclass(kind, Real | Decimal):
            return float(value)
    except (TypeError, ValueError, ArithmeticError):
        return None
    return None


def amount(value: object) -> float | None:
    """A count or a sum of money as a float. Anything but a number from 0 up to a trillion gives `None`."""
    number = builtin_number(value)
    if number is None or type(number) is bool or not 0 <= number < _MAX_AMOUNT:
        return None
    return float(number)


def _from_numpy(value: Any) -> bool | int | float | None:
    if value.ndim != 0:
        return None
    if value.dtype.kind == "f":
        # By way of its digits a float32 of 0.1 stays 0.1, where `float()` gives 0.10000000149.
        return float(str(value))
    if value.dtype.kind in ("b", "i", "u"):  # A boolean, or a signed or unsigned integer.
        return builtin_number(value.item())
    return None
