"""The public `Masker` and `mask`, and the checks of their arguments. `text_masker.py` does the masking."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import final

from taskspan._base.environment import variable
from taskspan._content.rules.learned import LearnedValues
from taskspan._content.text_masker import TextMasker

_KEY_VARIABLE = "TASKSPAN_MASK_KEY"
# Made at import, so that the workers which a server forks agree with each other.
_PROCESS_KEY = os.urandom(32)


@final
class Masker:
    """Masks text with the default rules and with any that you add.

    Call a masker on a text, or give it to `instrument(masker=...)`. Pseudonyms are keyed by `TASKSPAN_MASK_KEY`, which
    is read when the masker is made. Without that variable, the key is random and lasts as long as the process.

    Args:
        regions: Countries whose phone numbers are masked in national form too, such as `["ES", "US"]`.
        numbers: More kinds of number, by the name of their `python-stdnum` module, such as `["pl.pesel"]`.
        patterns: Regular expressions by the label of their pseudonyms, such as `{"CUSTOMER": r"C-\\d{6}"}`.
        keys: More keys whose values are masked whole, such as `["diagnosis"]`.
        function: Gets each text after all other rules, and returns it masked. If it fails, the text is withheld.

    Raises:
        ValueError: If an argument is wrong.

    Example:
        ```python
        masker = taskspan.Masker(regions=["ES"], patterns={"CUSTOMER": r"C-[0-9]{6}"})
        masker("C-204817 called")  # Such as "<CUSTOMER:3f9a1c> called".
        taskspan.instrument(masker=masker)
        ```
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
        regions = _names("regions", regions)
        numbers = _names("numbers", numbers)
        self._text_masker = TextMasker(
            regions=regions,
            numbers=numbers,
            patterns=_compiled(patterns),
            keys=_names("keys", keys),
            function=function,
            hash_key=_shared_key() or _PROCESS_KEY,
        )
        if regions or numbers:
            # Only the libraries know whether these names are right.
            self._text_masker.load_rules()

    def __init_subclass__(cls) -> None:
        # Tracing does not go through `__call__`, so what an override hid would leave in clear.
        raise TypeError("Masker cannot be subclassed: give it your own step with Masker(function=...)")

    def __call__(self, text: str) -> str:
        """Replace each value that a rule finds with a pseudonym.

        Args:
            text: The text to mask, of any length.

        Returns:
            The text with pseudonyms such as `<EMAIL:3f9a1c>`, or a mark that it was withheld if `function` failed.

        Raises:
            TypeError: If `text` is not a string.

        Example:
            ```python
            masker = taskspan.Masker(keys=["diagnosis"])
            masker("diagnosis: asthma")  # Such as "diagnosis: <SECRET:3f9a1c>".
            ```
        """
        if not isinstance(text, str):
            raise TypeError(f"text must be a str, not {type(text).__name__}")
        return self._text_masker.mask(text, (), LearnedValues(bounded=False), keeps_base64=True)


def text_masker_of(masker: Masker) -> TextMasker:
    """The object that does a masker's work. This is a function so that `Masker` gains no public name."""
    return masker._text_masker


def mask(text: str) -> str:
    """Replace the personal data and credentials that the default rules find with pseudonyms.

    A value gets the same pseudonym here as in traces, provided that `TASKSPAN_MASK_KEY` is the same. The rules that
    you gave to `instrument(masker=...)` do not apply: call that `Masker` to use them.

    Args:
        text: The text to mask, of any length.

    Returns:
        The text with a pseudonym such as `<EMAIL:3f9a1c>` in place of each value.

    Raises:
        TypeError: If `text` is not a string.

    Example:
        ```python
        taskspan.mask("Write to ana@example.com")  # Such as "Write to <EMAIL:3f9a1c>".
        ```
    """
    return _default_masker(_shared_key())(text)


def _shared_key() -> bytes:
    return os.fsencode(variable(_KEY_VARIABLE))


@functools.lru_cache(maxsize=1)
def _default_masker(key: bytes) -> Masker:
    """Return the default masker. `key` is only the cache's key: a masker reads the variable itself when it is made."""
    return Masker()


def _names(argument: str, given: object) -> tuple[str, ...]:
    """Check that `given` is one name or several, and return them without the spaces around them."""
    names: tuple[object, ...] = (given,)
    if isinstance(given, Iterable) and not isinstance(given, str):
        names = tuple(given)
    if not all(isinstance(name, str) and re.search(r"[^\W_]", name) for name in names):
        raise ValueError(f"{argument} must be a list of names, not {given!r}")
    return tuple(str(name).strip() for name in names)


def _compiled(patterns: object) -> dict[str, re.Pattern[str]]:
    """Check the `patterns` argument, and return its compiled patterns by upper-case label."""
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
