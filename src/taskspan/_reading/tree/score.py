"""Scores: reading one from its span or from what a person types, and choosing those that count."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._base.clock import as_nanoseconds
from taskspan._reading.diagnostics import ReadError
from taskspan._records.task import Value
from taskspan._records.values import TYPED_BOOLEANS, as_number, score_from_text, stored_score, value_text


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
    """Return the score on a span, or `None` if the span has no value, as when the evaluation itself failed."""
    number = as_number(attributes.get(sc.GEN_AI_EVALUATION_SCORE_VALUE))
    word = _text(attributes, sc.GEN_AI_EVALUATION_SCORE_LABEL)
    value = stored_score(number, word)
    if value is None:
        return None
    return Score(
        span_id=span_id,
        time=_given_at(attributes) or time,
        name=str(attributes[sc.GEN_AI_EVALUATION_NAME]),
        value=value,
        scorer=_text(attributes, sc.TASKSPAN_SCORE_SCORER),
        comment=_text(attributes, sc.GEN_AI_EVALUATION_EXPLANATION),
    )


def _given_at(attributes: Mapping[str, Any]) -> int | None:
    """Return the real time of a score whose span is dated with its task."""
    try:
        return as_nanoseconds(datetime.fromisoformat(attributes[sc.TASKSPAN_SCORE_GIVEN_AT]))
    except (KeyError, TypeError, ValueError):
        return None


def _text(attributes: Mapping[str, Any], key: str) -> str | None:
    value = attributes.get(key)
    return None if value is None else str(value)


def latest(scores: Iterable[Score]) -> list[Score]:
    """The last score of each name and scorer, oldest first."""
    by_time = sorted(scores, key=lambda score: (score.time, score.span_id))
    last = {(score.name, score.scorer): score for score in by_time}
    return [score for score in dict.fromkeys(by_time) if last[score.name, score.scorer] == score]


def typed_score(text: str) -> Value:
    """A score as it is typed on a command line: a boolean, a number or a word."""
    text = text.strip()
    value = score_from_text(text, TYPED_BOOLEANS)
    has_decimal_comma = re.fullmatch(r"[-+]?\d+,\d+", text)
    if value is None or has_decimal_comma:
        raise ReadError(f"a score is true, false, a word, or a number such as 0.5, not {text!r}")
    return value
