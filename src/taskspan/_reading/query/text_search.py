"""Looking for a text, whatever its case, accents and spacing."""

import re
import unicodedata
from bisect import bisect_right
from itertools import accumulate

from msgspec import Struct

from taskspan._base.environment import variable
from taskspan._content import marks

_BEFORE, _AFTER = 24, 60
# Letters whose stroke is no combining mark, and the quotes and dashes that a model prefers to the typed ones.
_PLAIN = str.maketrans("øłđħı‘’“”‐‑–—", "oldhi''\"\"----")


class Excerpt(Struct):
    before: str
    match: str
    after: str

    def __str__(self) -> str:
        return self.before + self.match + self.after


class TextSearch:
    """With `TASKSPAN_MASK_KEY` set, it also finds the pseudonyms that the text would have been given."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.words = folded(text).split()
        forms = [self.words, *(folded(each).split() for each in _masked_forms(text))]
        self._pattern = re.compile("|".join(r"\s+".join(map(re.escape, words)) for words in forms))
        self.masks: dict[str, None] = {}
        """The kinds of pseudonym in the texts searched so far."""

    def search(self, text: str) -> Excerpt | None:
        self.masks.update(dict.fromkeys(marks.PSEUDONYM.findall(text)))
        if not (found := self._pattern.search(folded(text))):
            return None
        start, end = found.span()
        if not text.isascii():
            ends = list(accumulate(len(folded(character)) for character in text))
            start, end = bisect_right(ends, start), max(bisect_right(ends, end), bisect_right(ends, end - 1) + 1)
        before = ("…" if start > _BEFORE else "") + text[max(0, start - _BEFORE) : start]
        after = text[end : end + _AFTER] + ("…" if len(text) > end + _AFTER else "")
        return Excerpt(*(re.sub(r"\s+", " ", each) for each in (before, text[start:end], after)))

    def may_be_masked(self) -> bool:
        """Whether one of the pseudonyms seen could stand for the text. An e-mail address cannot hide `customs`."""
        if marks.PSEUDONYM.fullmatch(self.text.strip()):
            return False
        digits = sum(character.isdigit() for character in self.text)
        possible = dict.fromkeys(marks.NUMBER_LABELS, digits >= 4)
        possible[marks.EMAIL] = "@" in self.text or "." in self.text.strip(".")
        return any(possible.get(kind, True) for kind in self.masks)


def _masked_forms(text: str) -> set[str]:
    """The text under the default rules, and as one of an agent's `sensitive` values."""
    if not (text := text.strip()) or not variable("TASKSPAN_MASK_KEY"):
        return set()
    from taskspan._content.encoder import ContentEncoder
    from taskspan._content.masker import Masker

    masker = Masker()
    return {masker(text), ContentEncoder(masker, 10_000, (text,)).text(text)} - {text, marks.WITHHELD}


def folded(text: str) -> str:
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text).casefold().translate(_PLAIN)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))
