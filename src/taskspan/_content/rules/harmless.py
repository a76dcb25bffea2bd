"""What looks like a secret or a card and is neither: the results of a test run, and barcodes."""

import re
from collections.abc import Iterable

from stdnum import ean

from taskspan._content.rules.text import before

OUTCOME_KEYS = frozenset({"pass", "Pass", "PASS"})
"""These may name a test's outcome as well as a password."""

_OTHER_OUTCOME = re.compile(r"(?<![a-z])(?:fail(?:s|ed|ures?)?|skip(?:ped)?)\\*[\"']?(?:[:=]|\Z)", re.IGNORECASE)
_COUNT = re.compile(r"[0-9]+(?:\.[0-9]+|/[0-9]+)?%?")
# A longer number may be a PIN, so it is a count only beside a count of failures.
_LONGEST_COUNT_ALONE = 3
# Such as test_login, TestRefund, tests/cart.py::test_total or cart.spec.ts, but not the password test123.
_TEST_NAME = re.compile(r"[Tt]ests?(?:[_/.-][A-Za-z]|[A-Z])|\S*(?:::|[a-z]Tests?\b|[_./-](?:test|spec)s?\b)")

BARCODE_KEY_ENDINGS = tuple(
    spelling(word + ending)
    for word in ("ean", "ean13", "gtin", "gtin13", "gtin14", "upc", "isbn", "isbn13", "barcode", "sku")
    for ending in ("", "s")
    for spelling in (str.lower, str.upper, str.title)
)
_BARCODE_WORD = r"(?:(?<![A-Za-z])|(?=[A-Z]))(?i:ean|gtin|upc|isbn|barcode|sku)(?:[-_]?1[234])?s?(?![a-z])"
_BARCODE_KEY = re.compile(rf"{_BARCODE_WORD}(?i:[ _-]?(?:code|number|no))?[\s\\\"':=>|#*\[]{{1,12}}\Z")
_BARCODE_MENTION = re.compile(_BARCODE_WORD)
_START_OF_A_TEXT = 400


def has_other_outcome(keys: Iterable[str]) -> bool:
    """Tell whether one of `keys` is another outcome of a test, such as `failed`."""
    return any(map(_OTHER_OUTCOME.search, keys))


def is_count(value: str, neighbours: Iterable[str]) -> bool:
    """Tell whether the value of `pass` is a number of tests. `neighbours` are the keys, or the text, around it."""
    if not _COUNT.fullmatch(value):
        return False
    return len(value) <= _LONGEST_COUNT_ALONE or has_other_outcome(neighbours)


def is_test_result(view: str, key: str, start: int, end: int) -> bool:
    """Tell whether `key` and the value from `start` to `end` are as in `PASS: test_login` or `"pass": 12`."""
    if key not in OUTCOME_KEYS:
        return False
    value = view[start : min(end, start + 200)]
    if view.endswith("PASS: ", 0, start) and (_TEST_NAME.match(value) or view.endswith("--- PASS: ", 0, start)):
        return True
    is_quoted = view[start - 1] in "\"'"
    return not is_quoted and is_count(value, [before(view, start, 60) + view[end : end + 60]])


def is_barcode(view: str, start: int, digits: str) -> bool:
    """Tell whether the number at `start` is a product's barcode. One in ten of those passes a card's checksum."""
    if not 12 <= len(digits) <= 14:
        return False
    if _BARCODE_KEY.search(before(view, start)):
        return True
    # In a list or a column the key is further away, so the number must also have a barcode's check digit.
    nearby = view[:_START_OF_A_TEXT] + " " + before(view, start, _START_OF_A_TEXT)
    return len(digits) == 13 and ean.is_valid(digits) and _BARCODE_MENTION.search(nearby) is not None
