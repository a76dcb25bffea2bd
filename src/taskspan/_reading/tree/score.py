"""Scores: reading one from its span or from what a person types, and choosing those that count."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._reading.diagnostics import ReadError
from taskspan._records.task import Value

BOOLEANS = {"true": True, "pass": True, "yes": True, "false": False, "fail": False, "no": False}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)


class Score(Struct, frozen=True, gc=False):
    span_id: str
    time: int
    name: str
    value: Value
    scorer: str | None
    comment: str | None

    def __str__(self) -> str:
        return f"{self.name}={value_text(self.value)}"


def read_score(span_id: str, time: int, attributes: Mapping[str, Any]) -> Score | None:
    """`None` if the span has no value, as when the evaluation itself failed."""
    number = as_number(attributes.get(sc.GEN_AI_EVALUATION_SCORE_VALUE))
    word, scorer, comment = (
        None if (value := attributes.get(key)) is None else str(value)
        for key in (sc.GEN_AI_EVALUATION_SCORE_LABEL, sc.TASKSPAN_SCORE_SCORER, sc.GEN_AI_EVALUATION_EXPLANATION)
    )
    is_boolean = (number, word) in ((1, "pass"), (0, "fail"))
    value = word if number is None else bool(number) if is_boolean else number
    name = str(attributes[sc.GEN_AI_EVALUATION_NAME])
    return None if value is None else Score(span_id, time, name, value, scorer, comment)


def latest(scores: Iterable[Score]) -> list[Score]:
    """The last score of each name and scorer, oldest first."""
    by_time = sorted(scores, key=lambda score: (score.time, score.span_id))
    last = {(score.name, score.scorer): score for score in by_time}
    return [score for score in dict.fromkeys(by_time) if last[score.name, score.scorer] == score]


def as_number(value: object) -> float | None:
    """A finite number, given as one or as its digits. A boolean is 1 or 0."""
    if not (isinstance(value, int | float) or (isinstance(value, str) and _NUMBER.fullmatch(value))):
        return None
    try:
        return number if math.isfinite(number := float(value)) else None
    except OverflowError:
        return None


def typed_score(text: str) -> Value:
    """A score as it is typed on a command line: a boolean, a number or a word."""
    text = text.strip()
    if not text or re.fullmatch(r"[-+]?(\d+,\d+|nan|inf|infinity)", text, re.IGNORECASE):
        raise ReadError(f"a score is true, false, a word, or a number such as 0.5, not {text!r}")
    number = as_number(text)
    return BOOLEANS.get(text.lower(), text) if number is None else number


def value_text(value: Value) -> str:
    """A label or a score as it is shown, and as a filter accepts it."""
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
