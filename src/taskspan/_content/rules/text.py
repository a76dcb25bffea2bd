"""The forms of a text that rules read, and what a rule gives back.

A *view* is a text with typographic spaces, dashes and digits made plain. Its *shape* is the view as lower-case ASCII
with every digit as `0`. Both keep the text's offsets. The shape is what makes masking cheap: `re` skips quickly to a
literal first character but not to a class such as `\\d`, so a rule looks for `0` in the shape, and reads the view only
where it found something.
"""

import html
import re
import string
import unicodedata
from bisect import bisect_right
from typing import NamedTuple
from urllib.parse import unquote

from taskspan._content.marks import PSEUDONYM

UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
"""For a character class: Thai, Lao, Japanese, Chinese and Korean, in which no space need end a word."""


class Hit(NamedTuple):
    """A value that a rule found: its offsets in the text, and the label of its pseudonym."""

    start: int
    end: int
    label: str
    value: str
    """The same for every spelling of one value. The pseudonym is made from it."""

    written: str = ""
    """The value as it was written, if only its key or the words around it gave it away."""


_SPACES = "\u00a0\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a\u202f\u205f\u3000"
_HYPHENS = "\u2010\u2011\u2012\u2212\ufe63"
_LONG_DASHES = "\u2013\u2014\u2015"
_DIGITS = "\u0660-\u0669\u06f0-\u06f9\u0966-\u096f\u09e6-\u09ef\u0e50-\u0e59"
# Without the comma, the semicolon and the question and exclamation marks: no rule reads them, and Chinese has many.
_FULL_WIDTH = "\uff02-\uff0b\uff0d-\uff1a\uff1c-\uff1e\uff20-\uff5e"
# The borders of a table that is drawn in a terminal.
_BARS = "\u2502\u2503\u2551"
_TYPOGRAPHIC = re.compile(f"[{_SPACES}{_HYPHENS}{_LONG_DASHES}{_DIGITS}{_FULL_WIDTH}{_BARS}]")
_SHAPE = bytes.maketrans(
    (string.ascii_uppercase + string.digits + "=").encode(), (string.ascii_lowercase + "0" * 10 + ":").encode()
)

_INVISIBLE = "\u00ad\u200b-\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff"
# By first sign, the ways to write a character indirectly: \u0040, %40, &commat;, [at] and (at).
_ESCAPES = {
    "\\": r"\\\\{0,7}(?:u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|/)",
    "%": r"%(?i:(?:25)?(?:0[9ad]|2[0-9a-f]|3[a-f]|40|5[b-f]|7[b-e])|[c-e][0-9a-f](?:%[89ab][0-9a-f]){1,2})",
    "&": r"&(?:#[0-9]{2,5}|#x[0-9a-fA-F]{2,4}|nbsp|commat|quot|amp|[a-zA-Z](?:acute|grave|tilde|uml|circ|cedil));",
    "[": r" ?\[(?:at|AT|dot|DOT|[.@])\] ?",
    "(": r" ?\((?:at|AT|dot|DOT|@)\) ?",
}
_HIDDEN = re.compile(f"[{_INVISIBLE}]")
_ESCAPE = re.compile("|".join([*_ESCAPES.values(), _HIDDEN.pattern]))
# A pattern is only quick to search for when it starts with its sign.
_ESCAPE_SIGNS = [(sign, re.compile(pattern.removeprefix(" ?"))) for sign, pattern in _ESCAPES.items()]
QUOTED = r"(?P<quote>(?P<escaped>\\{1,7})?[\"'`])(?P<quoted>.*?)(?:(?<!\\)(?P=quote)|\Z|(?(escaped)(?<!\\)(?=\")|(?!)))"
"""A string, however often it was escaped. If it was cut, it ends with the text or with the string that it is in."""

LINE = re.compile(r"[^\r\n]+")
LINE_IN_STRING = re.compile(r"(?:\\+\"|'(?![,)\]}]|\Z)|[^\"'\r\n])+")
"""A line that ends at the closing quote of the string around it, but not at an apostrophe or an escaped quote."""

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def view_of(text: str) -> str:
    """Return `text` with typographic characters made plain, at the same offsets. An escaped line end becomes two."""
    if not text.isascii():
        text = _TYPOGRAPHIC.sub(_plain_character, text)
    if "\\" in text:
        # In JSON or a repr, the letter of an escape is no part of the word after it.
        text = text.replace("\\n", "\n\n").replace("\\r", "\r\r").replace("\\t", "\t\t")
    return text


def shape_of(view: str) -> bytes:
    """Return `view` as lower-case ASCII, with `0` for each digit, `:` for `=`, and `?` for any non-ASCII character."""
    return view.encode("ascii", "replace").translate(_SHAPE)


def _plain_character(match: re.Match[str]) -> str:
    character = match[0]
    if character in _LONG_DASHES:
        # Between words it is punctuation, and would join the word before it to an e-mail address.
        before = match.string[match.start() - 1 : match.start()]
        after = match.string[match.end() : match.end() + 1]
        if before.isalpha() and after.isalpha():
            return character
        return "-"
    if character in _HYPHENS:
        return "-"
    if character in _BARS:
        return "|"
    if character.isdecimal():
        return str(int(character))
    return unicodedata.normalize("NFKC", character)


def before(view: str, position: int, length: int = 40) -> str:
    return view[max(position - length, 0) : position]


def in_uuid(view: str, start: int, end: int) -> bool:
    uuids = _UUID.finditer(view, max(start - 35, 0), end + 35)
    return any(uuid.start() < end and start < uuid.end() for uuid in uuids)


def has_pseudonym(view: str, start: int, end: int) -> bool:
    return PSEUDONYM.search(view, start, end) is not None


def disjoint(text: str, hits: list[Hit]) -> list[Hit]:
    """Overlapping hits become one, so that no end of either shows. A pseudonym that is already there stays."""
    if len(hits) == 1 and "<" not in text:
        return hits
    # The pseudonyms take part as hits without a label, so that they swallow any hit inside them.
    present = [Hit(*match.span(), "", "") for match in PSEUDONYM.finditer(text)]
    merged: list[Hit] = []
    for hit in sorted(present + hits, key=lambda hit: (hit.start, -hit.end)):
        if not merged or hit.start >= merged[-1].end:
            merged.append(hit)
        elif hit.end > merged[-1].end:
            # The earlier hit gives the label, unless it is only a pseudonym that was already there.
            first = merged[-1] if merged[-1].label else hit
            merged[-1] = first._replace(start=merged[-1].start, end=hit.end)
    return [hit for hit in merged if hit.label]


def has_escapes(text: str) -> bool:
    if "\\" in text or "%" in text or "&" in text or "[" in text or "(" in text:
        for sign, pattern in _ESCAPE_SIGNS:
            if sign in text and pattern.search(text):
                return True
    return not text.isascii() and _HIDDEN.search(text) is not None


class Decoded:
    """A text without escapes (JSON, URL, HTML, `[at]`) or invisible characters, and the way back to its offsets."""

    def __init__(self, text: str) -> None:
        # From each position of the decoded text onwards, the original is ahead by the shift at the same index.
        self._positions = [0]
        self._shifts = [0]
        self.text = _ESCAPE.sub(self._decode, text)

    def locate(self, hit: Hit) -> Hit:
        """Move a hit in the decoded text to its offsets in the original."""
        return hit._replace(start=self._original(hit.start), end=self._original(hit.end))

    def _original(self, position: int) -> int:
        return position + self._shifts[bisect_right(self._positions, position) - 1]

    def _decode(self, match: re.Match[str]) -> str:
        escape = match[0]
        if escape[0] == "\\":
            code = escape.lstrip("\\")[1:]
            decoded = chr(int(code, 16)) if code else "/"
        elif escape[0] == "%":
            decoded = unquote(unquote(escape))
        elif escape[0] in " [(":
            decoded = "@" if escape.strip(" []()").lower() in ("at", "@") else "."
        else:
            decoded = html.unescape(escape)
        decoded = _HIDDEN.sub("", decoded)
        self._shifts.append(self._shifts[-1] + len(escape) - len(decoded))
        self._positions.append(match.end() - self._shifts[-1])
        return decoded
