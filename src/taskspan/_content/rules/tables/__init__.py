"""Tables in text, whose header says what each column holds, and pairs such as `("Authorization", "Basic ...")`.

`cells` is the way in. It reads three layouts: lines with a delimiter (`lines.py`), lines without one, such as a data
frame (`frames.py`), and nested lists (`lists.py`). The `kind_of` argument gives a column's name its kind.

A row that does not fit its header is masked whole, as one secret. So no dialect's way to quote or escape need be known.
"""

from collections.abc import Iterator

from taskspan._content.rules.tables.columns import KindOf, TableField
from taskspan._content.rules.tables.lines import in_lines, in_single_rows
from taskspan._content.rules.tables.lists import in_lists


def may_hold_one(view: str) -> bool:
    """Tell quickly whether `view` may hold a table: it has several lines, a bar, or a bracket and a quote."""
    if "\n" in view or "\r" in view or "|" in view:
        return True
    return ("[" in view or "(" in view) and ('"' in view or "'" in view)


def cells(text: str, view: str, kind_of: KindOf) -> Iterator[TableField]:
    """The cells whose column has a kind."""
    if "\n" in view or "\r" in view:
        yield from in_lines(text, view, kind_of)
    if "|" in view:
        yield from in_single_rows(view, kind_of)
    if ("[" in view or "(" in view) and ('"' in view or "'" in view):
        yield from in_lists(view, kind_of)
