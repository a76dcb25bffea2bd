"""Names, addresses and phone numbers that a key gave away, so that they are masked in the task's prose too."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from itertools import accumulate

from taskspan._base.locks import state_lock
from taskspan._content.rules.key_words import word_set
from taskspan._content.rules.text import UNSPACED, Hit, view_of

_MOST_ENTRIES = 4096
_LONGEST_VALUE = 120
# One word of a longer name. It counts only with a capital letter, since it may be "Shipping" of "Acme Shipping".
_PART_OF_NAME = "name"
_ACCENTS = re.compile("[\u0300-\u036f]")
# A script that is written without spaces is read one character at a time.
_WORD = re.compile(rf"[0-9]+|[{UNSPACED}]|(?:[^\W\d_{UNSPACED}][\u0300-\u036f\u0900-\u0dff]*)+")
# A curly quote or an emoji is outside ASCII too, but no part of a word.
_WORD_OUTSIDE_ASCII = re.compile(rf"[^\x00-\x7f](?<=[\w{UNSPACED}\u0300-\u036f\u0900-\u0dff])")
# These translation tables keep only the letters, in lower case, or only the digits, and make all else a space.
_LETTERS = bytes(ord(chr(byte).lower()) if chr(byte).isalpha() else 32 for byte in range(128)).ljust(256)
_DIGITS = bytes(byte if chr(byte).isdigit() else 32 for byte in range(128)).ljust(256)
_BETWEEN_WORDS = re.compile(r"[\s_.,+#/()'’\\-]{0,4}")
# File names are often in lower case, so a part of a name needs no capital letter in that of a document or a picture.
_REST_OF_FILE_NAME = re.compile(r"[\w-]{0,80}\.(?i:pdf|docx?|odt|rtf|txt|xlsx?|csv|eml|jpe?g|png|heic|tiff?|zip)\b")

# What a form holds in place of a name, and the parts of a name that are no name alone.
_NO_NAMES = word_set("""
    id value
    unknown none null nil undefined na test guest user customer anonymous admin name string redacted desconocido
    cliente the and for not del las los van von der den bin mr mrs ms miss dr sr sra jr don inc ltd llc
""")
# Names that are everyday words too count only with a capital letter.
_EVERYDAY = word_set("""
    will may mark bill grant rose hope page price long short young white black brown green gray grey king day case
    chase art ray pat rob sue max min guy jack frank rich bob joy dawn june april august summer bell hill wood stone
    field ford lane park cook baker carter hunter miller walker ward west north south east best good love low new
    small strong key cash card bank banks read call post power rice rivers story street way weeks wells can son sun
    man pan luz paz sol mar cruz flores blanco bueno campos calle nieves rosa alba pilar vega soto mesa casa
""")


def canonical(value: str) -> str:
    """One spelling for a value, whatever its case, accents, spaces and punctuation."""
    return "".join(_words(value)) or value


class LearnedValues:
    """The values found so far in one task, which its agents and threads share.

    When a `bounded` store is full, the older half goes. Writers hold `state_lock`. Readers need no lock, since they
    only look keys up, and no key is ever removed from a dict. `additions` only grows, so a caller can compare it to
    tell whether anything was learned.
    """

    __slots__ = ("_bounded", "_labels", "_older", "additions", "revision")

    def __init__(self, *, bounded: bool = True) -> None:
        self._bounded = bounded
        self._labels: dict[str, str] = {}
        """The label of each value by its canonical form, and an empty one for each start of a value."""

        self._older: dict[str, str] = {}
        self.additions = 0
        self.revision: object | None = None
        """Stands for exactly what this store knows now, as a cache's key. It is `None` while the store is empty."""

    def add(self, values: Iterable[tuple[str, str]]) -> None:
        """Learn pairs of a label and a value as it was written. A very long value is left out."""
        for label, value in values:
            if len(value) > _LONGEST_VALUE:
                continue
            words = _words(value)
            if label == "NAME":
                name_words = [word for word in words if word not in _NO_NAMES and not word.isdigit()]
                if name_words:
                    self._add(label, words)
                for word in name_words:
                    if len(word) > 2:
                        self._add(_PART_OF_NAME, [word])
            elif label == "PHONE":
                self._add(label, words)
            elif words:
                # Prose often has the street and leaves out the town.
                street = _words(value.partition(",")[0])
                for address in (words, street):
                    if len(address) > 1:
                        self._add(label, address)

    def _add(self, label: str, words: list[str]) -> None:
        whole = "".join(words)
        if len(whole) < 2 or whole in _NO_NAMES:
            return
        with state_lock:
            # A value keeps its first label, except that a part of a name gives way to any other.
            known_label = self._labels.get(whole)
            if known_label and (known_label != _PART_OF_NAME or label == known_label):
                return
            if self._bounded and len(self._labels) >= _MOST_ENTRIES:
                self._older, self._labels = self._labels, {}
            self._labels[whole] = label
            for start in accumulate(words[:-1]):
                self._labels.setdefault(start, "")
            self.additions += 1
            self.revision = object()

    def hits(self, text: str) -> list[Hit]:
        """Find the learned values in `text`. The hits are in no order, and may overlap."""
        view = view_of(text)
        hits: list[Hit] = []
        for labels in (self._labels, self._older):
            if labels:
                for start in _starts(labels, view):
                    hits += _hits_from(start, labels, view)
        return hits


def _starts(labels: dict[str, str], view: str) -> list[int]:
    """Return the offset of each word in `view` that is a learned value, or the start of one."""
    if not view.isascii() and _WORD_OUTSIDE_ASCII.search(view):
        return [word.start() for word in _WORD.finditer(view) if _folded(word[0]) in labels]
    # Few of a text's words are learned, and this finds them without a loop over the others in Python.
    written = view.encode("ascii", "replace")
    starts = []
    for table in (_LETTERS, _DIGITS):
        spaced = f" {written.translate(table).decode()} "
        start = -1
        for word in filter(labels.__contains__, spaced.split()):
            # With a space put in front, the space before a word has the offset that the word has in `view`.
            start = spaced.find(f" {word} ", start + 1)
            starts.append(start)
    return starts


def _hits_from(start: int, labels: dict[str, str], view: str) -> Iterator[Hit]:
    """Join the words from `start` onwards, for as long as they still spell the start of a value."""
    value = ""
    end = start
    for word in _WORD.finditer(view, start):
        if not _BETWEEN_WORDS.fullmatch(view, end, word.start()):
            return
        is_first = not value
        value += _folded(word[0])
        end = word.end()
        label = labels.get(value)
        if label is None:
            return
        is_part = label == _PART_OF_NAME and not _REST_OF_FILE_NAME.match(view, end)
        needs_capital = is_first and (is_part or len(value) < 3 or value in _EVERYDAY)
        if label and not (needs_capital and word[0].islower()):
            yield Hit(start, end, label.upper(), value)


def _words(value: str) -> list[str]:
    view = view_of(value)
    if view.isascii():
        return _WORD.findall(view.lower())
    return [_folded(word) for word in _WORD.findall(view)]


def _folded(word: str) -> str:
    """Return `word` in lower case and without accents."""
    if word.isascii():
        return word.lower()
    return _ACCENTS.sub("", unicodedata.normalize("NFD", word)).casefold()
