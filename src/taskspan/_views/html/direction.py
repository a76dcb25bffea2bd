"""The direction in which a text is read.

A browser goes by the first letter, which is wrong for a Hebrew sentence that starts with "iPhone". This goes by
most of the words.
"""

import re
from itertools import groupby
from typing import NamedTuple

# Hebrew, Arabic and the scripts between them, and their presentation forms.
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_JSON_STRING = re.compile(r'("(?:[^"\\]|\\.)*")')


class Stretch(NamedTuple):
    """A piece of a text with one direction, which is `ltr` or `rtl`."""

    text: str
    direction: str


def direction(text: str) -> str:
    words = [word for word in text.split() if any(map(str.isalpha, word))]
    right_to_left = [word for word in words if _RIGHT_TO_LEFT.search(word)]
    return "rtl" if right_to_left and 2 * len(right_to_left) >= len(words) else "ltr"


def stretches(text: str, is_json: bool) -> list[Stretch]:
    """Divide a text where its direction changes: between the lines of prose, or around the strings of JSON."""
    if not _RIGHT_TO_LEFT.search(text):
        return [Stretch(text, "ltr")]
    pieces = _JSON_STRING.split(text) if is_json else text.splitlines(keepends=True)
    return [Stretch("".join(group), way) for way, group in groupby(pieces, direction)]
