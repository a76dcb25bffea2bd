"""The application's values as JSON, and back.

JSON's own types stand as they are; any other is an object with the key `$`. Reading imports nothing and calls no
constructor that a tape names: a class is used only if the program has already defined it.
"""

import base64
import dataclasses
import datetime
import enum
import hashlib
import math
import re
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any
from uuid import UUID

import pydantic
import pydantic_core

from taskspan._base.guard import ignoring_errors

TAG = "$"

_Text = tuple[type, Callable[[Any], str], Callable[[str], Any]]
_AS_TEXT: dict[str, _Text] = {
    "bytes": (bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "bytearray": (bytearray, lambda value: base64.b64encode(value).decode(), lambda s: bytearray(base64.b64decode(s))),
    "float": (float, repr, float),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "path": (PurePath, str, Path),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (datetime.timedelta, lambda v: repr(v.total_seconds()), lambda s: datetime.timedelta(0, float(s))),
}
_AS_ITEMS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAX_DEPTH = 100


class NotStored(Exception):
    """A value of this type was not written, as no connection or open file can be."""


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def encode(value: Any, above: tuple[int, ...] = ()) -> Any:
    """Neither changes nor consumes `value`."""
    if value is None or type(value) in (str, bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    if id(value) not in above and len(above) < _MAX_DEPTH:
        with ignoring_errors():
            return _encode(value, lambda item: encode(item, (*above, id(value))))
    return {TAG: "opaque", "class": name_of(type(value)), "digest": _digest(value), "state": _state(value)}


def _encode(value: Any, inner: Callable[[Any], Any]) -> Any:
    if isinstance(value, enum.Enum):
        return {TAG: "enum", "class": name_of(type(value)), "value": inner(value.value)}
    if (fields := _fields(value)) is not None:
        return {TAG: "object", "class": name_of(type(value)), "value": {k: inner(item) for k, item in fields.items()}}
    if isinstance(value, Mapping):
        if TAG not in value and all(type(key) is str for key in value):
            return {key: inner(item) for key, item in value.items()}
        return {TAG: "dict", "value": [[inner(key), inner(item)] for key, item in value.items()]}
    if isinstance(value, list):
        return [inner(item) for item in value]
    for tag, kind in _AS_ITEMS.items():
        if isinstance(value, kind) and isinstance(value, Iterable):
            return {TAG: tag, "value": [inner(item) for item in value]}
    for tag, (kind, write, _) in _AS_TEXT.items():
        if isinstance(value, kind):
            return {TAG: tag, "value": write(value)}
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Iterator) or hasattr(value, "get_secret_value"):
        raise NotStored
    return {TAG: "json", "value": inner(pydantic_core.to_jsonable_python(value))}


def _fields(value: Any) -> dict[str, Any] | None:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
    if isinstance(value, pydantic.BaseModel):
        fields = type(value).model_fields
        unset = {name for name in fields.keys() - value.model_fields_set if not fields[name].default_factory}
        return {name: item for name, item in value if name not in unset}
    return value._asdict() if isinstance(value, tuple) and hasattr(value, "_asdict") else None


def _digest(value: object) -> str:
    """Tells such arguments apart without writing their `repr`, which may show a credential."""
    with ignoring_errors():
        return hashlib.sha256(re.sub("0x[0-9a-fA-F]+", "", ascii(value)).encode()).hexdigest()[:12]
    return ""


def _state(value: object) -> str:
    """A digest of its plain attributes. It is only a hint, since those of a client or a connection vary by run."""
    with ignoring_errors():
        state: Any = object.__getstate__(value)
        # With `__slots__` there are two mappings.
        items = [item for part in (state if isinstance(state, tuple) else [state]) if part for item in part.items()]
        return _digest(sorted(item for item in items if isinstance(item[1], str | int | float | Decimal | UUID)))
    return ""


def states_in(data: Any) -> list[str]:
    """The `state` of each value in encoded data that is no data."""
    if isinstance(data, dict) and data.get(TAG) == "opaque":
        return [data.get("state", "")]
    items = [data[key] for key in sorted(data)] if isinstance(data, dict) else data if isinstance(data, list) else ()
    return [state for item in items for state in states_in(item)]


def untagged(data: Any) -> Any:
    """Encoded data without its types, to compare and to show. Equal calls give equal data."""
    if isinstance(data, list):
        return [untagged(item) for item in data]
    if not isinstance(data, dict):
        return int(data) if isinstance(data, float) and data.is_integer() else data
    match data.get(TAG):
        case None:
            return {key: untagged(item) for key, item in data.items()}
        case "opaque":
            return f"<{data['class'].rpartition(':')[2]} {data['digest']}>"
        case "dict":
            return {str(untagged(key)): untagged(item) for key, item in data["value"]}
        case "set" | "frozenset":
            return sorted(untagged(data["value"]), key=repr)
    return untagged(data["value"])


def decode(data: Any, declared: Any = Any) -> Any:
    """Raises `NotStored`. A value that is not of the `declared` classes is converted to them where it can be."""
    reader = _ValueDecoder(declared)
    value = reader.read(data)
    if reader.is_loose or (reader.declared and not reader.used_declared):
        with suppress(ValueError):
            return fit(_ValueDecoder(Any, as_dicts=True).read(data), declared)
    return value


def fit(value: Any, declared: Any) -> Any:
    """Plain data as the `declared` type. Raises `ValueError` if it does not fit."""
    # A model refuses a config from outside, so it is wrapped.
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    try:
        return pydantic.TypeAdapter(list[declared], config=config).validate_python([value], by_name=True)[0]
    except pydantic.ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc'][1:]))} {each['msg']}".strip() for each in error.errors())
        raise ValueError("; ".join(faults)) from None
    except (TypeError, NameError, pydantic.PydanticUserError) as error:
        raise ValueError(f"pydantic cannot build {declared}") from error


def defined_class(name: str, base: type = object) -> type | None:
    """The latest subclass of `base` that has this name. A script's classes are in `__main__` only when it is run."""
    module, _, qualified = name.partition(":")
    classes, seen = [base], {id(base)}
    for kind in classes:
        below: list[type] = type.__subclasses__(kind)
        fresh = [each for each in below if id(each) not in seen]
        seen.update(map(id, fresh))
        classes += fresh
    named = [kind for kind in classes if kind.__qualname__ == qualified]
    exact = [kind for kind in named if kind.__module__ == module]
    return next(reversed(exact or [kind for kind in named if "__main__" in (module, kind.__module__)]), None)


class _ValueDecoder:
    def __init__(self, declared: Any, as_dicts: bool = False) -> None:
        self.declared = {kind.__name__: kind for kind in _classes_in(declared, [])}
        self.is_loose = self.used_declared = False
        self._as_dicts = as_dicts
        self._found: dict[str, type | None] = {}

    def read(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.read(item) for item in data]
        if not isinstance(data, dict):
            return data
        tag = data.get(TAG)
        if tag is None:
            return {key: self.read(item) for key, item in data.items()}
        if tag == "opaque":
            raise NotStored(data["class"].rpartition(":")[2])
        if tag in _AS_TEXT:
            return _AS_TEXT[tag][2](data["value"])
        value = self.read(data["value"])
        if tag == "dict" or tag in _AS_ITEMS:
            return _AS_ITEMS.get(tag, dict)(value)
        kind = None if tag == "json" or self._as_dicts else self._class(data["class"])
        if kind is not None:
            with suppress(TypeError, ValueError, AttributeError):
                return build(kind, value)
        self.is_loose = True
        return value

    def _class(self, name: str) -> type | None:
        if kind := self.declared.get(re.split("[:.]", name.partition("[")[0])[-1]):
            self.used_declared = True
            return kind
        if name not in self._found:
            self._found[name] = defined_class(name)
        return self._found[name]


def build(kind: Any, value: Any) -> Any:
    if issubclass(kind, enum.Enum):
        return kind(value)
    if issubclass(kind, pydantic.BaseModel):
        # Validators have already run once, and need not give the same value twice.
        if all(name in value or not field.is_required() for name, field in kind.model_fields.items()):
            return kind.model_construct(**value)
    elif issubclass(kind, tuple) and tuple(value) == kind._fields:
        return tuple.__new__(kind, value.values())
    elif {each.name for each in dataclasses.fields(kind)} == set(value):
        made = object.__new__(kind)
        for name, item in value.items():
            object.__setattr__(made, name, item)
        return made
    raise ValueError("the class has changed since the recording")


def _classes_in(declared: Any, found: list[type]) -> list[type]:
    inner = list(typing.get_args(declared))
    if isinstance(declared, type) and declared not in found:
        if issubclass(declared, pydantic.BaseModel):
            found.append(declared)
            inner += [field.annotation for field in declared.model_fields.values()]
        elif dataclasses.is_dataclass(declared) or issubclass(declared, enum.Enum) or hasattr(declared, "_fields"):
            found.append(declared)
            with ignoring_errors():
                inner += typing.get_type_hints(declared).values()
    for each in inner:
        _classes_in(each, found)
    return found
