"""Values that the application names, such as a customer's name, in the spellings that people and programs give them."""

import functools
import re
import unicodedata
from collections.abc import Iterator

from taskspan._content.rules.text import Hit, view_of

_SEPARATOR = r"[\s_.,+()\u2010-\u2015-]"
_LETTER = "[A-Za-z\u00c0-\u024f\u0370-\u052f]"
_SHORT = 4
_ACCENTED = "".join(map(chr, range(0xC0, 0x180)))


def known_values(text: str, values: tuple[str, ...]) -> Iterator[Hit]:
    # One pattern each: joined, a value that overlaps the one before it would be missed.
    for value in values:
        if compiled := _compile(value):
            pattern, canonical = compiled
            for match in pattern.finditer(text):
                yield Hit(*match.span(), "SENSITIVE", canonical)


@functools.lru_cache(maxsize=2048)
def _compile(value: str) -> tuple[re.Pattern[str], str] | None:
    value = unicodedata.normalize("NFC", value).strip()
    if not value:
        return None
    words = [word for word in re.split(f"{_SEPARATOR}+", value) if word] or [value]
    source = f"{_SEPARATOR}*".join(map(_word, words))
    # Ann is not in "planning", nor 42 in 1420. A longer value is masked wherever it stands.
    if len(value) <= _SHORT:
        source = f"{_edge(value[0], '(?<!')}{source}{_edge(value[-1], '(?!')}"
    canonical = view_of("".join(map(_unaccented, "".join(words)))).casefold()
    return re.compile(source, re.IGNORECASE), canonical


def _edge(character: str, opening: str) -> str:
    return next((f"{opening}{kind})" for kind in (_LETTER, "[0-9]") if re.match(kind, character)), "")


def _word(word: str) -> str:
    pieces = []
    for index, character in enumerate(word):
        if index and (character.isdigit() or word[index - 1].isdigit()):
            pieces.append("[ .-]?")
        pieces.append(_spellings(character))
    return "".join(pieces)


@functools.lru_cache(maxsize=1024)
def _spellings(character: str) -> str:
    if character in "'’":
        return r"\\?['’]"
    if character in '"\\':
        return rf"\\{{0,3}}{re.escape(character)}"
    base = _unaccented(character)
    alike = {character, *(each for each in _ACCENTED if _unaccented(each) == base), *(base if len(base) == 1 else "")}
    single = f"[{re.escape(''.join(sorted(alike)))}]"
    longer = {each for each in (unicodedata.normalize("NFD", character), character.casefold()) if len(each) > 1}
    return f"(?:{'|'.join(map(re.escape, sorted(longer)))}|{single})" if longer else single


@functools.lru_cache(maxsize=1024)
def _unaccented(character: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", character)) or character
