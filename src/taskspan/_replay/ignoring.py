"""Text that may differ between a run and its tape, such as today's date in a prompt."""

import re
from collections.abc import Iterable
from typing import Any

Patterns = tuple[re.Pattern[str], ...]
Ignore = Iterable[str | re.Pattern[str]]
"""Regular expressions, as a user gives them."""

_PLACEHOLDER = "[ignored]"


def checked_patterns(ignore: Ignore) -> Patterns:
    """Compile what a user gave as `ignore`. A wrong value raises `TypeError` or `ValueError`."""
    if isinstance(ignore, str | re.Pattern):
        ignore = [ignore]
    patterns = []
    for expression in ignore:
        text = expression.pattern if isinstance(expression, re.Pattern) else expression
        if not isinstance(text, str):
            raise TypeError("ignore must be regular expressions")
        try:
            pattern = re.compile(expression)
        except re.error as error:
            raise ValueError(f"{text!r} in ignore is no regular expression: {error}") from None
        if pattern.fullmatch(""):
            raise ValueError(f"{text!r} in ignore matches an empty text: write + in place of *")
        patterns.append(pattern)
    return tuple(patterns)


def without_ignored(data: Any, patterns: Patterns) -> Any:
    """Return JSON data with a placeholder for each match in its strings. Keys stay as they are."""
    if not patterns:
        return data
    if isinstance(data, str):
        for pattern in patterns:
            data = pattern.sub(_PLACEHOLDER, data)
        return data
    if isinstance(data, dict):
        return {key: without_ignored(value, patterns) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [without_ignored(item, patterns) for item in data]
    return data
