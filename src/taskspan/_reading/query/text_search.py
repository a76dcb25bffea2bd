"""Looking for a text, whatever its case, accents and spacing."""

import re
import unicodedata
from bisect import bisect_right
from itertools import accumulate

from msgspec import Struct

from taskspan._base.environment import variable
from taskspan._content import marks

# How many characters an excerpt shows on each side of the match.
_BEFORE = 24
_AFTER = 60
# Letters whose stroke is no combining mark, and the quotes and dashes that a model prefers to the typed ones.
_PLAIN = str.maketrans("øłđħı‘’“”‐‑–—", "oldhi''\"\"----")


class Excerpt(Struct):
    """A match, with a little of the text on each side."""

    before: str
    match: str
    after: str

    def __str__(self) -> str:
        return self.before + self.match + self.after


class TextSearch:
    """Looks for one text in many others.

    With `TASKSPAN_MASK_KEY` set, the search also finds the pseudonyms that the text would have been given.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.words = folded(text).split()
        forms = [self.words] + [folded(masked).split() for masked in _masked_forms(text)]
        alternatives = [r"\s+".join(map(re.escape, words)) for words in forms]
        self._pattern = re.compile("|".join(alternatives))
        self.masks: dict[str, None] = {}
        """The kinds of pseudonym in the texts searched so far."""

    def search(self, text: str) -> Excerpt | None:
        """Return the first match in `text`, and add the kinds of pseudonym that `text` holds to `masks`."""
        self.masks.update(dict.fromkeys(marks.PSEUDONYM.findall(text)))
        match = self._pattern.search(folded(text))
        if not match:
            return None
        start, end = match.span()
        if not text.isascii():
            start, end = _original_range(text, start, end)
        before = text[max(0, start - _BEFORE) : start]
        if start > _BEFORE:
            before = "…" + before
        after = text[end : end + _AFTER]
        if len(text) > end + _AFTER:
            after += "…"
        return Excerpt(_single_spaced(before), _single_spaced(text[start:end]), _single_spaced(after))

    def may_be_masked(self) -> bool:
        """Whether one of the pseudonyms seen could stand for the text. An e-mail address cannot hide `customs`."""
        if marks.PSEUDONYM.fullmatch(self.text.strip()):
            return False
        digits = sum(character.isdigit() for character in self.text)
        possible = dict.fromkeys(marks.NUMBER_LABELS, digits >= 4)
        possible[marks.EMAIL] = "@" in self.text or "." in self.text.strip(".")
        return any(possible.get(kind, True) for kind in self.masks)


def _original_range(text: str, start: int, end: int) -> tuple[int, int]:
    """Convert a range of `folded(text)` to a range of `text`. Folding drops accents, and expands `ß` to `ss`."""
    folded_ends = list(accumulate(len(folded(character)) for character in text))
    after_accents = bisect_right(folded_ends, end)
    after_last_letter = bisect_right(folded_ends, end - 1) + 1
    return bisect_right(folded_ends, start), max(after_accents, after_last_letter)


def _single_spaced(text: str) -> str:
    return re.sub(r"\s+", " ", text)


def _masked_forms(text: str) -> set[str]:
    """Return what masking makes of the text: under the default rules, and as one of an agent's `sensitive` values."""
    text = text.strip()
    if not text or not variable("TASKSPAN_MASK_KEY"):
        return set()
    from taskspan._content.encoder import ContentEncoder
    from taskspan._content.masker import Masker

    masker = Masker()
    by_rules = masker(text)
    as_sensitive = ContentEncoder(masker, 10_000, (text,)).text(text)
    return {by_rules, as_sensitive} - {text, marks.WITHHELD}


def folded(text: str) -> str:
    """Return the text in lower case, without accents, and with plain quotes and dashes."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
