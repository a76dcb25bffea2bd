"""Any Python value as plain JSON data, without changing or consuming it."""

import dataclasses
import datetime
import enum
import math
from collections import deque
from collections.abc import Mapping
from decimal import Decimal
from pathlib import PurePath
from typing import Any
from uuid import UUID

_MAX_DEPTH = 64
_MAX_INT_BITS = 4096


def plain(value: object) -> Any:
    """A copy of `value` made of dicts, lists, strings, finite numbers, booleans and `None`."""
    return _plain(value, ())


def well_formed(text: str) -> str:
    """`text` with U+FFFD for each lone surrogate, one of which makes OTLP's encoder lose a whole batch."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _plain(value: Any, above: tuple[int, ...]) -> Any:
    if value is None or type(value) in (str, bool):
        return value
    if id(value) in above:
        return "<cycle>"
    if len(above) >= _MAX_DEPTH:
        return "<nested too deep>"
    try:
        return _convert(value, (*above, id(value)))
    except Exception:
        # The application's own `__repr__`, property or serializer failed, which is no fault of ours.
        return f"<{type(value).__name__}>"


def _convert(value: Any, above: tuple[int, ...]) -> Any:
    match value:
        case dict() | Mapping():
            return {_key(key, above): _plain(item, above) for key, item in value.items()}
        case tuple() if hasattr(value, "_asdict"):
            return _plain(value._asdict(), above)
        case list() | tuple() | deque():
            return [_plain(item, above) for item in value]
        case enum.Enum():
            return _plain(value.value, above)
        case str():
            return str.__str__(value)
        case int():
            return int(value) if value.bit_length() <= _MAX_INT_BITS else f"<int of {value.bit_length()} bits>"
        case float():
            return float(value) if math.isfinite(value) else str(value)
        case set() | frozenset():
            return sorted((_plain(item, above) for item in value), key=repr)
        case bytes() | bytearray() | memoryview():
            return f"<{len(value)} bytes>"
        case datetime.date() | datetime.time():
            return value.isoformat()
        case Decimal() | UUID() | PurePath() | datetime.timedelta():
            return str(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        # A field kept out of `repr` is usually a secret or a connection.
        return {each.name: _plain(getattr(value, each.name), above) for each in dataclasses.fields(value) if each.repr}
    if hasattr(type(value), "model_dump"):
        return _pydantic(value, above)
    # The default `repr` holds an address, which would make equal calls differ between runs.
    kind: Any = type(value)
    return f"<{kind.__name__}>" if kind.__repr__ is object.__repr__ else repr(value)


def _pydantic(model: Any, above: tuple[int, ...]) -> Any:
    # The SDK's models know which fields the API sent; a dump of all fields would add nulls.
    if type(model).__module__.startswith("anthropic."):
        return _plain(model.to_dict(warnings=False), above)
    hidden = {name for name, field in type(model).model_fields.items() if field.exclude or not field.repr}
    return {name: _plain(item, above) for name, item in model if name not in hidden}


def _key(key: object, above: tuple[int, ...]) -> str:
    return key if type(key) is str else str(_plain(key, above))
