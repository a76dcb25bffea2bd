"""Any Python value as plain JSON data, without changing or consuming it."""

import datetime
import enum
import sys
from collections.abc import Mapping
from typing import Any

from taskspan._content.objects import class_name, read
from taskspan._content.snapshot import Snapshot


def plain(value: object) -> Any:
    """A whole copy of `value` made of dicts, lists, strings, finite numbers, booleans and `None`.

    Unlike `snapshot`, this has no limit and may run the application's code, so it is not for a traced call's content.
    """
    return Snapshot(value, sys.maxsize, _read_any).data


def well_formed(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, one of which makes OTLP's encoder lose a whole batch."""
    if text.isascii():
        return text
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _read_any(value: Any) -> Any:
    """Like `read`, but an object that only its own methods can describe is asked through them."""
    try:
        if isinstance(value, Mapping):
            return read(dict(value.items()))
        if isinstance(value, enum.Enum):
            return _read_any(value.value)
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if isinstance(value, memoryview):
            return f"<{len(value)} bytes>"
        opened = read(value)
        is_unknown = type(opened) is str and not isinstance(value, str) and opened == class_name(value)
        # The default `repr` holds an address, which would make equal calls differ between runs.
        kind: Any = type(value)
        if is_unknown and kind.__repr__ is not object.__repr__:
            return repr(value)
        return opened
    except Exception:
        # The application's own method failed, which is no fault of ours.
        return class_name(value)
