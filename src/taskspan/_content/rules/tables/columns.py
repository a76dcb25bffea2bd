"""What the names in a header, or the first item of a pair, say of the values."""

import re
from collections.abc import Callable
from typing import NamedTuple

from taskspan._content.rules import harmless
from taskspan._content.rules.key_words import word_set

KindOf = Callable[[str], str]
Span = tuple[int, int]


class TableField(NamedTuple):
    """A cell whose column has a kind, or a row that does not fit, by its offsets in the text."""

    kind: str
    start: int
    end: int
    header: Span = (0, 0)
    """The start of its table: the header and the first row."""


# Up to four words, such as "date of birth".
COLUMN_NAME = re.compile(r"[^\W\d][\w.-]{0,40}(?: [\w.-]{1,20}){0,3}")
COMMON_COLUMNS = word_set("""
    id name nombre user username user_id login email mail role type status city country age date created_at host url
    account key value
""")


def column_kinds(names: list[str], kind_of: KindOf) -> list[str]:
    """The kind of each column, or an empty list if `names` is no header or no column has a kind."""
    kinds = kinds_of_names(names, kind_of)
    if kinds and len(names) == 2 and pair_kind(names[0], names[1], kind_of):
        return []
    return kinds


def kinds_of_names(names: list[str], kind_of: KindOf) -> list[str]:
    """As `column_kinds`, even if the names may be a pair."""
    kinds = [kind_of(name) if COLUMN_NAME.fullmatch(name) else "" for name in names]
    if any(kinds) and harmless.has_other_outcome(names):
        kinds = ["" if name in harmless.OUTCOME_KEYS else kind for name, kind in zip(names, kinds, strict=True)]
    return kinds if any(kinds) else []


def pair_kind(name: str, value: object, kind_of: KindOf) -> str:
    """Return the kind of `value` in the list `[name, value]`. There is none if `value` names another column."""
    kind = kind_of(name) if COLUMN_NAME.fullmatch(name) else ""
    if name in harmless.OUTCOME_KEYS and type(value) in (str, int):
        written = str(value)
        if harmless.is_count(written, ()) or harmless.has_other_outcome([written]):
            return ""
    if kind and type(value) is str and COLUMN_NAME.fullmatch(value):
        # A password may well end with "secret", so only a personal key beside it makes this a header.
        other = kind_of(value)
        if value.lower() in COMMON_COLUMNS or (other and not kind == other == "SECRET"):
            return ""
    return kind


def is_column(name: str, kind_of: KindOf) -> bool:
    return name.lower() in COMMON_COLUMNS or bool(COLUMN_NAME.fullmatch(name) and kind_of(name))


def is_words(name: str) -> bool:
    """Tell whether `name` can name a column and has no digit, as most values have."""
    return COLUMN_NAME.fullmatch(name) is not None and not any(map(str.isdigit, name))
