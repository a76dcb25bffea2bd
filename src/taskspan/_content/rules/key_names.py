"""What a key's name says of the value under it."""

import re
import string
from collections.abc import Iterable

from taskspan._content.rules import key_words, personal
from taskspan._content.rules.key_words import squeezed
from taskspan._content.rules.people import name_keys_inside
from taskspan._content.rules.text import shape_of

# The start of a data frame's row, such as "\n12  ".
_INDEX_SHAPE = re.compile(rb"\n0++  ")
_MOST_REMEMBERED = 4096
_LONGEST_KEY = 100
_START_OF_A_TEXT = 400

# Headers, form fields, changes and environment variables are often listed as `{"name": ..., "value": ...}`.
NAMING_KEYS = ("name", "key", "field", "label", "attribute", "property", "column", "header", "path", "type", "system")
VALUE_KEYS = frozenset(
    {"value", "Value", "values", "Values", "old_value", "new_value", "oldValue", "newValue", "OldValue", "NewValue"}
)

# For a shape: `_INSIDE_A_KEY` is dropped, and `_APART` turns whatever cannot be in a key into a space.
_KEY_BYTES = (string.ascii_lowercase + "?").encode()
_INSIDE_A_KEY = b" _.-0"
_APART = bytes(byte if byte in _KEY_BYTES else ord(" ") for byte in range(256))


def key_ends(shape: bytes) -> set[bytes]:
    """Return the last five letters of everything in a text that could be a key."""
    # Two spaces part the columns of a table, while one may stand inside a key.
    pieces = shape.replace(b"  ", b",").translate(_APART, _INSIDE_A_KEY).split()
    ends = {piece[-5:] for piece in pieces}
    if b"\n" in shape and b"  " in shape:
        # A data frame has single spaces between its columns' names. One with no index is looked for at the start.
        part = shape if _INDEX_SHAPE.search(shape) else shape[:_START_OF_A_TEXT]
        ends.update([word[-5:] for word in part.translate(_APART, b"_.-0").split()])
    return ends


class KeyNames:
    """Gives each key its kind. `extra` are the user's own keys, whose values count as secrets.

    The `may_` methods are quick tests on a text's shape, which compare only the last letters of a key. They let many
    texts through that have no such key.
    """

    def __init__(self, extra: Iterable[str]) -> None:
        self._extra = {squeezed(key) for key in extra}
        self._kinds: dict[str, str] = {}
        words = [*key_words.SECRET_ENDINGS, *key_words.SECRET_WORDS, *self._extra, "value", "values"]
        words += (*key_words.WORDS, *key_words.PHONE_WORDS)
        words += (ending for endings in key_words.ENDINGS.values() for ending in endings)
        words += (word + after for word in key_words.PHONE_WORDS for after in key_words.AFTER_PHONE)
        # The question mark of `PASSWORD ?= x` looks like a letter in a shape. Too much prose ends as "pin?" does.
        words += (f"{word}?" for word in (*key_words.SECRET_ENDINGS, *key_words.SECRET_WORDS) if word != "pin")
        words += [f"{word}?" for word in self._extra]
        shapes = {shape_of(word).translate(None, _INSIDE_A_KEY) for word in words}
        self._last_five = {shape[-5:] for shape in shapes if len(shape) >= 5}
        self._last_three = {shape[-3:] for shape in shapes if len(shape) < 5}
        self._has_tiny_key = any(len(shape) < 3 for shape in shapes)

    def may_be_among(self, ends: set[bytes]) -> bool:
        """Whether one of a text's `key_ends` is that of a key with a kind. Only the few texts that pass are parsed."""
        if self._has_tiny_key or not self._last_five.isdisjoint(ends):
            return True
        return not self._last_three.isdisjoint([end[-3:] for end in ends])

    def may_end(self, shape: bytes) -> bool:
        """Whether `shape` ends as a key with a kind does."""
        end = shape.translate(None, _INSIDE_A_KEY)
        return self._has_tiny_key or end[-5:] in self._last_five or end[-3:] in self._last_three

    def kind_of(self, key: str) -> str:
        """`SECRET`, one of the kinds in `personal`, or an empty string for a key that says nothing of its value."""
        kind = self._kinds.get(key)
        if kind is None:
            end = key[-_LONGEST_KEY:]
            kind = "SECRET" if self.is_extra(end) else key_words.kind_of(end)
            if len(self._kinds) >= _MOST_REMEMBERED:
                self._kinds = {}
            if len(key) <= _LONGEST_KEY:
                self._kinds[key] = kind
        return kind

    def kind_inside(self, outer: str, key: str) -> tuple[str, bool]:
        """The kind of `key` in an object under a key of the kind `outer`, and whether it is a part, as `zip` is."""
        kind = self.kind_of(key)
        if kind:
            return kind, False
        name = squeezed(key[-_LONGEST_KEY:]).rstrip("0123456789")
        is_part = name in personal.PARTS
        if name in personal.NOT_PERSONAL:
            return "", is_part
        return outer, is_part

    def kind_below(self, outer: str, outer_key: str, key: str) -> tuple[str, bool]:
        """As `kind_inside`, for an object under any `outer_key`, which may be a secret or a person's record."""
        if outer == "SECRET":
            return outer, False
        if key.lower() in name_keys_inside(outer_key):
            return "NAME", False
        return self.kind_inside(outer, key)

    def kind_at(self, path: Iterable[str]) -> str:
        """The kind of the value that the keys in `path` lead to."""
        kind = ""
        outer_key = ""
        for key in path:
            kind, _ = self.kind_below(kind, outer_key, key)
            # An index into a list leaves the list's own key in force.
            if not key.isdigit():
                outer_key = key
        return kind

    def is_certain(self, key: str) -> bool:
        """Whether `key` names a secret even in prose, where a word such as "token" may mean something else."""
        return self.is_extra(key) or key_words.is_certainly_secret(key)

    def is_extra(self, key: str) -> bool:
        return squeezed(key) in self._extra
