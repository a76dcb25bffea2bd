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
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from uuid import UUID

import pydantic
import pydantic_core

from taskspan._base.guard import ignoring_errors
from taskspan._content.objects import field_keys

TAG = "$"
IN_TRACE = "in_trace"
"""Under this key, an object lists the fields that a trace renames or leaves out. A masked copy does the same."""


class _TextForm(NamedTuple):
    """Says how the values of one type are stored as a string."""

    kind: type
    write: Callable[[Any], str]
    read: Callable[[str], Any]


def _base64(value: bytes) -> str:
    return base64.b64encode(value).decode()


# A datetime is also a date, so it must come first.
_AS_TEXT: dict[str, _TextForm] = {
    "bytes": _TextForm(bytes, _base64, base64.b64decode),
    "bytearray": _TextForm(bytearray, _base64, lambda text: bytearray(base64.b64decode(text))),
    "float": _TextForm(float, repr, float),
    "decimal": _TextForm(Decimal, str, Decimal),
    "uuid": _TextForm(UUID, str, UUID),
    "path": _TextForm(PurePath, str, Path),
    "datetime": _TextForm(datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": _TextForm(datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": _TextForm(datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": _TextForm(
        datetime.timedelta,
        lambda value: repr(value.total_seconds()),
        lambda text: datetime.timedelta(seconds=float(text)),
    ),
}
_AS_ITEMS: dict[str, type] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_MAX_DEPTH = 100


class NotStored(Exception):
    """The tape does not hold this value, such as a connection or an open file. The message is its type's name."""


def name_of(kind: type) -> str:
    return f"{kind.__module__}:{kind.__qualname__}"


def encode(value: Any, above: tuple[int, ...] = ()) -> Any:
    """Convert a value to JSON data, without changing or consuming it.

    A value that cannot be stored becomes an "opaque" object with digests of it. `above` has the ids of the containers
    around the value, so that a cycle ends.
    """
    if value is None or type(value) in (str, bool, int) or (type(value) is float and math.isfinite(value)):
        return value
    if id(value) not in above and len(above) < _MAX_DEPTH:
        with ignoring_errors():
            return _encode(value, lambda item: encode(item, (*above, id(value))))
    return {TAG: "opaque", "class": name_of(type(value)), "digest": _digest(value), "state": _state(value)}


def _encode(value: Any, inner: Callable[[Any], Any]) -> Any:
    """Encode a value that is not one of JSON's scalars, with `inner` for its parts. Raises if it cannot be stored."""
    if isinstance(value, enum.Enum):
        return {TAG: "enum", "class": name_of(type(value)), "value": inner(value.value)}
    fields = _fields(value)
    if fields is not None:
        encoded_fields = {name: inner(item) for name, item in fields.items()}
        encoded: dict[str, Any] = {TAG: "object", "class": name_of(type(value)), "value": encoded_fields}
        keys = field_keys(value, fields)
        if keys:
            encoded[IN_TRACE] = keys
        return encoded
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
    if isinstance(value, deque):
        return {TAG: "json", "value": [inner(item) for item in value]}
    # Reading an iterator would use it up, and a secret must stay off the tape.
    if isinstance(value, Iterator) or hasattr(value, "get_secret_value"):
        raise NotStored
    return {TAG: "json", "value": inner(pydantic_core.to_jsonable_python(value))}


def _fields(value: Any) -> dict[str, Any] | None:
    """Return the fields of a dataclass, a pydantic model or a named tuple, and `None` for any other value."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, pydantic.BaseModel):
        fields = type(value).model_fields
        # A default from a factory is stored, since the factory may give another value next time.
        unset = {name for name in fields.keys() - value.model_fields_set if not fields[name].default_factory}
        return {name: item for name, item in value if name not in unset}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return dict(value._asdict())
    return None


def _digest(value: object) -> str:
    """Hash a value's `repr`, which tells opaque arguments apart but may itself show a credential."""
    with ignoring_errors():
        without_addresses = re.sub("0x[0-9a-fA-F]+", "", ascii(value))
        return hashlib.sha256(without_addresses.encode()).hexdigest()[:12]
    return ""


def _state(value: object) -> str:
    """Hash an object's plain attributes. This is only a hint, since those of a client or a connection vary by run."""
    with ignoring_errors():
        if hasattr(value, "get_secret_value"):
            # Anyone could test guesses against its hash.
            return ""
        state: Any = object.__getstate__(value)
        # With `__slots__` there are two mappings.
        mappings = state if isinstance(state, tuple) else [state]
        attributes = []
        for mapping in filter(None, mappings):
            for name, item in mapping.items():
                if isinstance(item, str | int | float | Decimal | UUID):
                    attributes.append((name, item))
        return _digest(sorted(attributes))
    return ""


def states_in(data: Any) -> list[str]:
    """List the `state` of each opaque value in encoded data."""
    if isinstance(data, list):
        return [state for item in data for state in states_in(item)]
    if not isinstance(data, dict):
        return []
    if data.get(TAG) == "opaque":
        return [data.get("state", "")]
    return [state for key in sorted(data) for state in states_in(data[key])]


def without_digests(data: Any) -> Any:
    """Encoded data in which opaque values are known by their class alone, as they are on a masked tape."""
    if isinstance(data, list):
        return [without_digests(item) for item in data]
    if not isinstance(data, dict):
        return data
    if data.get(TAG) == "opaque":
        return data | {"digest": "", "state": ""}
    return {key: without_digests(item) for key, item in data.items()}


def untagged(data: Any) -> Any:
    """Encoded data without its types, to compare and to show. Equal calls give equal data."""
    if isinstance(data, list):
        return [untagged(item) for item in data]
    if isinstance(data, float) and data.is_integer():
        return int(data)
    if not isinstance(data, dict):
        return data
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
    """Rebuild an encoded value. Raises `NotStored` if any part of it is opaque.

    A value that is not of the `declared` classes is converted to them where it can be.
    """
    decoder = _ValueDecoder(declared)
    value = decoder.read(data)
    if decoder.lost_a_class or (decoder.declared and not decoder.used_declared):
        with suppress(ValueError):
            plain_value = _ValueDecoder(Any, as_dicts=True).read(data)
            return fit(plain_value, declared)
    return value


def fit(value: Any, declared: Any) -> Any:
    """Convert plain data to the `declared` type. Raises `ValueError` if the data does not fit."""
    # A model refuses a config from outside, so it is wrapped.
    config = pydantic.ConfigDict(arbitrary_types_allowed=True)
    try:
        return pydantic.TypeAdapter(list[declared], config=config).validate_python([value], by_name=True)[0]
    except pydantic.ValidationError as error:
        faults = []
        for fault in error.errors():
            # The first part of the location is the index in the wrapping list.
            location = ".".join(map(str, fault["loc"][1:]))
            faults.append(f"{location} {fault['msg']}".strip())
        raise ValueError("; ".join(faults)) from None
    except (TypeError, NameError, pydantic.PydanticUserError) as error:
        raise ValueError(f"pydantic cannot build {declared}") from error


def defined_class(name: str, base: type = object) -> type | None:
    """Find the latest subclass of `base` that has this `module:name`, without importing anything."""
    module, _, qualified = name.partition(":")
    named = [kind for kind in _with_subclasses(base) if kind.__qualname__ == qualified]
    matches = [kind for kind in named if kind.__module__ == module]
    if not matches:
        # A script's classes are in `__main__` when it is run, and in its own module when it is imported.
        matches = [kind for kind in named if "__main__" in (module, kind.__module__)]
    return matches[-1] if matches else None


def _with_subclasses(base: type) -> list[type]:
    classes = [base]
    seen = {id(base)}
    # The list grows during the loop, which makes the search breadth-first.
    for kind in classes:
        subclasses: list[type] = type.__subclasses__(kind)
        for subclass in subclasses:
            if id(subclass) not in seen:
                seen.add(id(subclass))
                classes.append(subclass)
    return classes


class _ValueDecoder:
    """Reads encoded data, and prefers the classes of the declared type. With `as_dicts`, objects stay plain data."""

    def __init__(self, declared: Any, as_dicts: bool = False) -> None:
        self.declared = {kind.__name__: kind for kind in _classes_in(declared, [])}
        self.used_declared = False
        self.lost_a_class = False
        """Whether any value was left as plain data, because its class could not be rebuilt."""

        self._as_dicts = as_dicts
        self._defined: dict[str, type | None] = {}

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
            return _AS_TEXT[tag].read(data["value"])
        value = self.read(data["value"])
        if tag == "dict":
            return dict(value)
        if tag in _AS_ITEMS:
            return _AS_ITEMS[tag](value)
        if tag != "json" and not self._as_dicts:
            kind = self._class(data["class"])
            if kind is not None:
                with suppress(TypeError, ValueError, AttributeError):
                    return build(kind, value)
        self.lost_a_class = True
        return value

    def _class(self, name: str) -> type | None:
        """Find the class for a stored name: a declared class of that short name, or else any defined class."""
        # The short name of `shop.models:Outer.Page[Order]` is `Page`.
        without_parameters = name.partition("[")[0]
        short_name = re.split("[:.]", without_parameters)[-1]
        kind = self.declared.get(short_name)
        if kind:
            self.used_declared = True
            return kind
        if name not in self._defined:
            self._defined[name] = defined_class(name)
        return self._defined[name]


def build(kind: Any, value: Any) -> Any:
    """Make an enum member, a pydantic model, a named tuple or a dataclass, without running its constructor."""
    if issubclass(kind, enum.Enum):
        return kind(value)
    if issubclass(kind, pydantic.BaseModel):
        # Validators have already run once, and need not give the same value twice.
        if all(name in value or not field.is_required() for name, field in kind.model_fields.items()):
            return kind.model_construct(**value)
    elif issubclass(kind, tuple) and tuple(value) == kind._fields:
        return tuple.__new__(kind, value.values())
    elif {field.name for field in dataclasses.fields(kind)} == set(value):
        instance = object.__new__(kind)
        for name, item in value.items():
            object.__setattr__(instance, name, item)
        return instance
    raise ValueError("the class has changed since the recording")


def _classes_in(declared: Any, found: list[type]) -> list[type]:
    """Add to `found` inner_type class in a declared type that `build` can make, with those in its fields."""
    inner = list(typing.get_args(declared))
    if isinstance(declared, type) and declared not in found:
        if issubclass(declared, pydantic.BaseModel):
            found.append(declared)
            inner += [field.annotation for field in declared.model_fields.values()]
        elif dataclasses.is_dataclass(declared) or issubclass(declared, enum.Enum) or hasattr(declared, "_fields"):
            found.append(declared)
            with ignoring_errors():
                inner += typing.get_type_hints(declared).values()
    for inner_type in inner:
        _classes_in(inner_type, found)
    return found
