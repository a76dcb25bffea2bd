"""Replaces personal data and credentials in text with keyed pseudonyms."""

import functools
import hashlib
import inspect
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, final

from taskspan._base.environment import variable
from taskspan._base.guard import is_interruption, warn_once
from taskspan._content.blobs import without_base64
from taskspan._content.marks import PSEUDONYM, WITHHELD
from taskspan._content.rules.learned import LearnedValues
from taskspan._content.rules.text import Decoded, Hit, disjoint, has_escapes

if TYPE_CHECKING:
    from taskspan._content.rules.scanner import Rules

_KEY_VARIABLE = "TASKSPAN_MASK_KEY"
# Made at import, so that the workers which a server forks agree with each other.
_PROCESS_KEY = os.urandom(32)
_CACHE_BYTES = 4_000_000
_CACHE_ENTRY_BYTES = 220
_STRING_OR_BARE_PSEUDONYM = re.compile(
    rf'"[^"\\]*(?:\\.[^"\\]*)*"|(?P<bare>[^\s",:\[\]{{}}<]*(?:{PSEUDONYM.pattern}[-+.\d]*)+)|[-+.\w]+'
)

_Masked = tuple[str, tuple[tuple[str, str], ...]]
"""A masked text, and the label and spelling of each value in it that the task should remember."""

_in_function: ContextVar[bool] = ContextVar("taskspan_in_masker_function", default=False)


@final
class Masker:
    """The default masking rules, and more. Call it on a text, or give it to `instrument(masker=...)`.

    Args:
        regions: Countries whose phone numbers are masked in national form too, such as `["ES", "US"]`.
        numbers: More kinds of number, by the name of their `python-stdnum` module, such as `["pl.pesel"]`.
        patterns: Regular expressions by the label of their pseudonyms, such as `{"CUSTOMER": r"C-\\d{6}"}`.
        keys: More keys whose values are masked whole, such as `["diagnosis"]`.
        function: Gets each text after all other rules, and returns it masked. If it fails, the text is withheld.

    Raises:
        ValueError: If an argument is wrong.
    """

    def __init__(
        self,
        *,
        regions: Iterable[str] = (),
        numbers: Iterable[str] = (),
        patterns: Mapping[str, str | re.Pattern[str]] | None = None,
        keys: Iterable[str] = (),
        function: Callable[[str], str] | None = None,
    ) -> None:
        if function is not None and not callable(function):
            raise ValueError(f"function must be a callable from str to str, or None, not {type(function).__name__}")
        if inspect.iscoroutinefunction(function):
            raise ValueError("function must be a plain function, not an async one: masking cannot await")
        self._regions = _names("regions", regions)
        self._numbers = _names("numbers", numbers)
        self._patterns = _compiled(patterns)
        self._keys = _names("keys", keys)
        self._function = function
        self._key = hashlib.blake2s(_shared_key() or _PROCESS_KEY).digest()
        self._rules: Rules | None = None
        self._cache: dict[object, _Masked] = {}
        self._cached_bytes = 0
        if self._regions or self._numbers:
            # Only the libraries know whether these names are right.
            self._prepare()

    def __init_subclass__(cls) -> None:
        # Tracing does not go through `__call__`, so what an override hid would leave in clear.
        raise TypeError("Masker cannot be subclassed: give it your own step with Masker(function=...)")

    def __call__(self, text: str) -> str:
        """`text` with a pseudonym such as `<EMAIL:3f9a1c>` for each value that a rule finds."""
        if not isinstance(text, str):
            raise TypeError(f"text must be a str, not {type(text).__name__}")
        return self._mask(text, (), LearnedValues(bounded=False), keeps_base64=True)

    def _prepare(self) -> "Rules":
        """Load the rules and their libraries, which takes a tenth of a second that no request should wait for."""
        if self._rules is None:
            from taskspan._content.rules.scanner import Rules

            self._rules = Rules(self._regions, self._numbers, self._patterns, self._keys)
        return self._rules

    def _mask(
        self,
        text: str,
        sensitive: tuple[str, ...],
        found: LearnedValues,
        kind: str = "",
        is_part: bool = False,
        *,
        keeps_base64: bool,
    ) -> str:
        """`kind` is that of the key that `text` stands under, or with `is_part`, of a key further out."""
        entry = (text, sensitive, kind, is_part, keeps_base64) if sensitive or kind or keeps_base64 else text
        result = self._cache.get(entry)
        if result is None:
            shorter = text if keeps_base64 or len(text) < 24 else without_base64(text)
            result = shorter, ()
            if hits := (self._rules or self._prepare()).hits(shorter, sensitive, kind, is_part):
                result = self._replace(shorter, hits), tuple([(hit.label, hit.written) for hit in hits if hit.written])
            self._remember(entry, text, result)
        masked, values = result
        if values:
            found.add(values)
        # The next two steps are not cached: what they know may change from one call to the next.
        if found.additions:
            hits = found.hits(masked)
            if has_escapes(masked):
                decoded = Decoded(masked)
                hits += map(decoded.locate, found.hits(decoded.text))
            masked = self._replace(masked, disjoint(masked, hits)) if hits else masked
        if self._function is None or not masked or (kind and PSEUDONYM.fullmatch(masked)):
            return masked
        return _apply_function(self._function, masked)

    def _replace(self, text: str, hits: list[Hit]) -> str:
        pieces: list[str] = []
        done = 0
        for hit in hits:
            pieces += text[done : hit.start], self._pseudonym(hit.label, hit.value)
            done = hit.end
        masked = "".join(pieces) + text[done:]
        return _STRING_OR_BARE_PSEUDONYM.sub(_as_json_string, masked) if _is_json(text) else masked

    def _pseudonym(self, label: str, value: str) -> str:
        keyed = hashlib.blake2s(value.encode("utf-8", "surrogatepass"), key=self._key, digest_size=3)
        return f"<{label}:{keyed.hexdigest()}>"

    def _secret(self, text: str, sensitive: tuple[str, ...]) -> str:
        """One pseudonym for all of `text`. A value that a rule knows keeps the one that it has everywhere else."""
        masked = self._replace(text, self._prepare().hits(text, sensitive))
        return masked if PSEUDONYM.fullmatch(masked) else self._pseudonym("SECRET", text)

    def _remember(self, entry: object, text: str, result: _Masked) -> None:
        """A text is usually masked twice in quick succession: as a result, then as part of the next request.

        So forgetting everything when full loses little, and needs no lock that a fork could leave held.
        """
        masked, values = result
        size = (
            _CACHE_ENTRY_BYTES * (1 + len(values)) + text.__sizeof__() + (0 if masked is text else masked.__sizeof__())
        )
        if size > _CACHE_BYTES // 4:
            return
        if self._cached_bytes + size > _CACHE_BYTES:
            self._cache = {}
            self._cached_bytes = 0
        self._cached_bytes += size
        self._cache[entry] = result


def mask(text: str) -> str:
    """`text` under the default rules: a pseudonym such as `<EMAIL:3f9a1c>` for each value that they find."""
    return _default_masker(_shared_key())(text)


def _shared_key() -> bytes:
    return os.fsencode(variable(_KEY_VARIABLE))


@functools.lru_cache(maxsize=1)
def _default_masker(key: bytes) -> Masker:
    """One for each `key`, since a masker reads the variable when it is made."""
    return Masker()


def _apply_function(function: Callable[[str], str], text: str) -> str:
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


def _names(argument: str, given: object) -> tuple[str, ...]:
    names = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not all(isinstance(name, str) and re.search(r"[^\W_]", name) for name in names):
        raise ValueError(f"{argument} must be a list of names, not {given!r}")
    return tuple(str(name).strip() for name in names)


def _compiled(patterns: object) -> dict[str, re.Pattern[str]]:
    if patterns is None:
        return {}
    if not isinstance(patterns, Mapping):
        raise ValueError("patterns must map a label to a regular expression, such as {'CUSTOMER': r'C-\\d{6}'}")
    compiled = {}
    for name, pattern in patterns.items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_ -]*", name):
            raise ValueError(f"a label in patterns must be a letter, then letters, digits or '_', not {name!r}")
        label = re.sub(r"[ -]", "_", name).upper()
        if label in compiled:
            raise ValueError(f"labels in patterns must differ in more than case, and {name!r} does not")
        if not isinstance(getattr(pattern, "pattern", pattern), str):
            raise ValueError(f"patterns[{name!r}] must be a regular expression for text, not {type(pattern).__name__}")
        try:
            compiled[label] = re.compile(pattern)
        except re.error as error:
            raise ValueError(f"patterns[{name!r}] must be a valid regular expression: {error}") from None
    return compiled
