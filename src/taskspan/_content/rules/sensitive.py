"""Values that the application names, such as a customer's name, in the spellings that people and programs give them.

Values and texts are compared *folded*: in lower case, and without accents or separators. No pattern is compiled for a
value, so each one adds only a substring search.
"""

import functools
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate

from taskspan._content.rules.text import Hit, view_of

_SEPARATORS = re.compile(r"[\s_.,+()\u2010-\u2015-]+")
_ACCENTS = re.compile("[\u0300-\u036f]*")
_LETTER = re.compile("[A-Za-z\u00c0-\u024f\u0370-\u052f]")
_SHORT = 4
_MOST_REMEMBERED = 8192


class _FoldedCharacters(dict[int, str]):
    """A table for `str.translate`, which is filled as characters are met."""

    def __missing__(self, code: int) -> str:
        folded = _unaccented(chr(code).casefold())
        folded = _SEPARATORS.sub("", folded).replace("\\", "").replace("’", "'").replace("\u0131", "i")
        if len(self) < _MOST_REMEMBERED:
            self[code] = folded
        return folded


_FOLDED = _FoldedCharacters()


def listed_values(given: object) -> tuple[object, ...]:
    """Return the values in a `sensitive` argument: one value, several, or a record with others inside it."""
    waiting = [given]
    if isinstance(given, Iterable) and not isinstance(given, str | Mapping):
        waiting = list(given)
    values = []
    # A record may hold itself. The containers are kept here so that no id is used twice.
    opened: dict[int, object] = {}
    for item in waiting:
        if isinstance(item, Mapping | list | tuple | set | frozenset):
            if id(item) not in opened:
                opened[id(item)] = item
                waiting.extend(item.values() if isinstance(item, Mapping) else item)
        elif not isinstance(item, bool):
            values.append(item)
    return tuple(values)


def known_values(text: str, values: tuple[str, ...]) -> Iterator[Hit]:
    """Find each of `values` in `text`, whatever its case, its accents and the separators between its words."""
    folded_text = text.translate(_FOLDED)
    present = [(value, folded) for value, folded in _folded_values(values) if folded in folded_text]
    if not present:
        return
    # For each character of the folded text, the offset of the character that it came from.
    offsets = [offset for offset, character in enumerate(text) for _ in _FOLDED[ord(character)]]
    for value, folded in present:
        if not folded:
            # The value is all punctuation, so it has only one spelling.
            for start in _occurrences(value, text):
                yield Hit(start, start + len(value), "SENSITIVE", view_of(value))
            continue
        canonical = view_of(_unaccented(_SEPARATORS.sub("", value))).casefold()
        for first in _occurrences(folded, folded_text):
            places = offsets[first : first + len(folded)]
            start = places[0]
            end = places[-1] + 1
            while end < len(text) and "\u0300" <= text[end] <= "\u036f":
                end += 1
            if _is_spelling(text, places, value, folded) and not _is_inside_word(text, start, end, value):
                yield Hit(start, end, "SENSITIVE", canonical)


@functools.lru_cache(maxsize=128)
def _folded_values(values: tuple[str, ...]) -> list[tuple[str, str]]:
    """Return each value that is not blank, with its folded form."""
    stripped = (unicodedata.normalize("NFC", value).strip() for value in values)
    return [(value, value.translate(_FOLDED)) for value in stripped if value]


def _occurrences(part: str, text: str) -> Iterator[int]:
    start = text.find(part)
    while start >= 0:
        yield start
        start = text.find(part, start + 1)


def _is_spelling(text: str, places: list[int], value: str, folded: str) -> bool:
    """Tell whether the characters at `places` are parted only where `value` may be. "Omar, I am" holds no Maria."""
    if text[places[0] : places[-1] + 1].translate(_FOLDED) != folded:
        # The match starts or ends inside a character that folds to several, such as a Korean syllable.
        return False
    words = _SEPARATORS.split(value.replace("\\", " "))
    word_starts = set(accumulate(len(word.translate(_FOLDED)) for word in words))
    for index in range(1, len(places)):
        gap = text[places[index - 1] + 1 : places[index]]
        if not gap or index in word_starts or _ACCENTS.fullmatch(gap):
            continue
        is_beside_digit = gap in (" ", ".", "-") and (folded[index - 1].isdigit() or folded[index].isdigit())
        is_escaped_quote = folded[index] in "'\"" and not gap.strip("\\")
        if not (is_beside_digit or is_escaped_quote):
            return False
    return True


def _is_inside_word(text: str, start: int, end: int, value: str) -> bool:
    """Ann is not in "planning", nor 42 in 1420. A longer value is masked wherever it stands."""
    if len(value) > _SHORT:
        return False
    for edge, neighbour in ((value[0], text[start - 1 : start]), (value[-1], text[end : end + 1])):
        if (_LETTER.match(edge) and _LETTER.match(neighbour)) or (edge.isdigit() and neighbour.isdigit()):
            return True
    return False


def _unaccented(text: str) -> str:
    return _ACCENTS.sub("", unicodedata.normalize("NFD", text))
