"""Replaces personal data and credentials in text with keyed pseudonyms."""

import hashlib
import json
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING

from taskspan._base.guard import is_interruption, warn_once
from taskspan._content.blobs import without_base64
from taskspan._content.marks import PSEUDONYM, WITHHELD
from taskspan._content.rules.decoration import has_codes, without_codes
from taskspan._content.rules.learned import LearnedValues
from taskspan._content.rules.text import Decoded, Hit, disjoint, has_escapes

if TYPE_CHECKING:
    from taskspan._content.rules.scanner import Rules

_CACHE_BYTES = 4_000_000
_CACHE_ENTRY_BYTES = 220
_STRING_OR_BARE_PSEUDONYM = re.compile(
    rf"""
    "[^"\\]* (?:\\.[^"\\]*)*"                                               # a JSON string, which is skipped
    | (?P<bare> [^\s",:\[\]{{}}<]* (?:{PSEUDONYM.pattern} [-+.\d]*)+ )      # -<CARD:3f9a1c>.5
    | [-+.\w]+                                                              # any other number or word, skipped too
    """,
    re.VERBOSE,
)

_Masked = tuple[str, tuple[tuple[str, str], ...]]
"""A masked text, and the label and spelling of each value in it that the task should remember."""

_in_function: ContextVar[bool] = ContextVar("taskspan_in_masker_function", default=False)


class TextMasker:
    """The rules, the key and the cache behind a `Masker`, which checks the arguments and documents them."""

    def __init__(
        self,
        *,
        regions: tuple[str, ...],
        numbers: tuple[str, ...],
        patterns: dict[str, re.Pattern[str]],
        keys: tuple[str, ...],
        function: Callable[[str], str] | None,
        hash_key: bytes,
    ) -> None:
        self._regions = regions
        self._numbers = numbers
        self._patterns = patterns
        self._keys = keys
        self._key = hashlib.blake2s(hash_key).digest()
        self.function = function
        self.rules: Rules | None = None
        """`None` until `load_rules` is called."""
        self.cache: dict[object, _Masked] = {}
        """What the rules made of recent texts. A text that was masked with no further argument is its own key.

        With a task's `LearnedValues.revision` beside that key, an entry has the task's learned values masked too.
        """
        self._cached_bytes = 0

    def load_rules(self) -> "Rules":
        """Load the rules and their libraries, which takes a tenth of a second that no request should wait for."""
        if self.rules is None:
            from taskspan._content.rules.scanner import Rules

            self.rules = Rules(self._regions, self._numbers, self._patterns, self._keys)
        return self.rules

    def mask(
        self,
        text: str,
        sensitive: tuple[str, ...],
        learned: LearnedValues,
        kind: str = "",
        is_part: bool = False,
        *,
        keeps_base64: bool,
    ) -> str:
        """Mask `text` with the rules, then with the task's learned values, then with the user's function.

        `kind` is that of the key that `text` stands under or, with `is_part`, of a key further out.
        """
        entry: object = text
        if sensitive or kind or keeps_base64:
            entry = (text, sensitive, kind, is_part, keeps_base64)
        known = self.cache.get((entry, learned.revision))
        if known:
            masked, _ = known
        else:
            result = self.cache.get(entry)
            if result is None:
                result = self._apply_rules(text, sensitive, kind, is_part, keeps_base64)
                self._remember(entry, text, result)
            masked, values = result
            if values:
                learned.add(values)
            revision = learned.revision
            if revision:
                masked = self._apply_learned(masked, learned)
                self._remember((entry, revision), text, (masked, ()))
        # The user's function is not cached: what it knows may change from one call to the next.
        if self.function is None or not masked or (kind and PSEUDONYM.fullmatch(masked)):
            return masked
        return _apply_function(self.function, masked)

    def _apply_rules(
        self, text: str, sensitive: tuple[str, ...], kind: str, is_part: bool, keeps_base64: bool
    ) -> _Masked:
        if not keeps_base64 and len(text) >= 24:
            text = without_base64(text)
        rules = self.rules or self.load_rules()
        hits = rules.hits(text, sensitive, kind, is_part)
        if not hits:
            return text, ()
        to_learn = [(hit.label, hit.written) for hit in hits if hit.written]
        return self.replace(text, hits), tuple(to_learn)

    def _apply_learned(self, text: str, learned: LearnedValues) -> str:
        hits = _learned_hits(text, learned)
        if not hits:
            return text
        return self.replace(text, disjoint(text, hits))

    def replace(self, text: str, hits: list[Hit]) -> str:
        """`text` with a pseudonym for each of `hits`, which are in order and do not overlap."""
        pieces: list[str] = []
        done = 0
        for hit in hits:
            pieces += text[done : hit.start], self._pseudonym(hit.label, hit.value)
            done = hit.end
        masked = "".join(pieces) + text[done:]
        # JSON that is still valid has every pseudonym inside a string.
        if not _is_json(masked) and _is_json(text):
            return _STRING_OR_BARE_PSEUDONYM.sub(_as_json_string, masked)
        return masked

    def _pseudonym(self, label: str, value: str) -> str:
        keyed = hashlib.blake2s(value.encode("utf-8", "surrogatepass"), key=self._key, digest_size=3)
        return f"<{label}:{keyed.hexdigest()}>"

    def secret(self, text: str, sensitive: tuple[str, ...]) -> str:
        """One pseudonym for all of `text`. A value that a rule knows keeps the one that it has everywhere else."""
        masked = self.replace(text, self.load_rules().hits(text, sensitive))
        if PSEUDONYM.fullmatch(masked):
            return masked
        return self._pseudonym("SECRET", text)

    def _remember(self, entry: object, text: str, result: _Masked) -> None:
        """Cache `result`, and empty the cache first if it is full.

        A text is usually masked twice in quick succession: as a result, then as part of the next request. So forgetting
        everything loses little, and needs no lock that a fork could leave held.
        """
        masked, values = result
        size = _CACHE_ENTRY_BYTES * (1 + len(values)) + text.__sizeof__()
        if masked is not text:
            size += masked.__sizeof__()
        if size > _CACHE_BYTES // 4:
            return
        if self._cached_bytes + size > _CACHE_BYTES:
            self.cache = {}
            self._cached_bytes = 0
        self._cached_bytes += size
        self.cache[entry] = result


def _learned_hits(text: str, learned: LearnedValues) -> list[Hit]:
    """Find the task's learned values in `text`, through its colour codes and escapes."""
    if text.isidentifier():
        # Most texts are keys, which can have neither.
        return learned.hits(text)
    if has_codes(text):
        plain = without_codes(text)
        return list(map(plain.locate, _hits_through_escapes(plain.text, learned)))
    return _hits_through_escapes(text, learned)


def _hits_through_escapes(text: str, learned: LearnedValues) -> list[Hit]:
    hits = learned.hits(text)
    if has_escapes(text):
        decoded = Decoded(text)
        hits += map(decoded.locate, learned.hits(decoded.text))
    return hits


def _apply_function(function: Callable[[str], str], text: str) -> str:
    """Run the user's masking function. If it fails, warn once and withhold the text."""
    if _in_function.get():
        # The function is asking a model, and masking that call's content would call the function again without end.
        return WITHHELD
    token = _in_function.set(True)
    try:
        masked: object = function(text)
        if isinstance(masked, str):
            return masked
        fault = f"returned {type(masked).__name__}, not str"
    except Exception as error:
        if is_interruption(error):
            raise
        # Its class only: the exception's text may quote the data.
        fault = f"raised {type(error).__name__}"
    finally:
        _in_function.reset(token)
    warn_once("masker function", "The masker's function %s. Each text that it fails on is withheld.", fault)
    return WITHHELD


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[")):
        return False
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


def _as_json_string(match: re.Match[str]) -> str:
    """A pseudonym in the place of a number needs quotes, if the JSON around it is to stay valid."""
    return f'"{match[0]}"' if match["bare"] else match[0]
