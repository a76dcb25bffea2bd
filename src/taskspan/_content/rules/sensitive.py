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
    """Find each of `values` in `text`, whatever its case, its accents and the separators between its words."""
    # One pattern each: joined, a value that overlaps the one before it would be missed.
    for value in values:
        compiled = _compile(value)
        if compiled:
            pattern, canonical = compiled
            for match in pattern.finditer(text):
                yield Hit(*match.span(), "SENSITIVE", canonical)


@functools.lru_cache(maxsize=2048)
def _compile(value: str) -> tuple[re.Pattern[str], str] | None:
    """Return a pattern for every spelling of `value`, and its canonical spelling. A blank value gives `None`."""
    value = unicodedata.normalize("NFC", value).strip()
    if not value:
        return None
    words = [word for word in re.split(f"{_SEPARATOR}+", value) if word]
    if not words:
        words = [value]
    source = f"{_SEPARATOR}*".join(map(_word, words))
    # Ann is not in "planning", nor 42 in 1420. A longer value is masked wherever it stands.
    if len(value) <= _SHORT:
        source = _edge(value[0], "(?<!") + source + _edge(value[-1], "(?!")
    unaccented = "".join(map(_unaccented, "".join(words)))
    canonical = view_of(unaccented).casefold()
    return re.compile(source, re.IGNORECASE), canonical


def _edge(character: str, opening: str) -> str:
    """Return a lookaround that forbids a letter next to a letter, or a digit next to a digit."""
    for character_class in (_LETTER, "[0-9]"):
        if re.match(character_class, character):
            return f"{opening}{character_class})"
    return ""


def _word(word: str) -> str:
    """Return a pattern for `word`, in which a separator may stand next to any digit, as in "12 34-5"."""
    pieces = []
    for index, character in enumerate(word):
        if index and (character.isdigit() or word[index - 1].isdigit()):
            pieces.append("[ .-]?")
        pieces.append(_spellings(character))
    return "".join(pieces)


@functools.lru_cache(maxsize=1024)
def _spellings(character: str) -> str:
    """Return a pattern for `character` with any accent or none, composed or decomposed, and escaped or not."""
    if character in "'’":
        return r"\\?['’]"
    if character in '"\\':
        return rf"\\{{0,3}}{re.escape(character)}"
    base = _unaccented(character)
    alike = {accented for accented in _ACCENTED if _unaccented(accented) == base}
    alike.add(character)
    if len(base) == 1:
        alike.add(base)
    single = "[" + re.escape("".join(sorted(alike))) + "]"
    # Some spellings take several characters: a letter and its combining accent, or "ss" for "ß".
    forms = {unicodedata.normalize("NFD", character), character.casefold()}
    longer = [re.escape(form) for form in sorted(forms) if len(form) > 1]
    if not longer:
        return single
    return "(?:" + "|".join([*longer, single]) + ")"


@functools.lru_cache(maxsize=1024)
def _unaccented(character: str) -> str:
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", character)) or character
