"""Reads one of the application's objects without running any of the application's code.

A method, a property, `__getattr__`, `__class__` or a metaclass can do anything: a Django QuerySet runs its SQL to make
its `repr`. So this module looks at an object only through the built-in types' own methods and descriptors, and never
uses `isinstance`, `getattr` or `==` on it, or hashes its class.
"""

import dataclasses
import datetime
import enum
import gc
import math
import sys
from collections import UserDict, UserList, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import lru_cache, partial
from types import GetSetDescriptorType, MappingProxyType, MemberDescriptorType, SimpleNamespace
from typing import Any, NamedTuple

from taskspan._content.rules.key_words import kind_of

_MAX_INT_BITS = 4096
_MISSING: Any = object()

_kind_of = lru_cache(maxsize=1024)(kind_of)
# These read a class through `type`'s own descriptors, which a metaclass cannot override.
_name_of = type.__dict__["__name__"].__get__
_bases_of = type.__dict__["__mro__"].__get__
_namespace_of = type.__dict__["__dict__"].__get__

# Classes are known by name, so that no module is imported only to recognise its values.
_WRITTEN_AS_TEXT = {
    "builtins": ("complex", "range"),
    "uuid": ("UUID",),
    "fractions": ("Fraction",),
    "pathlib": ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath"),
    "ipaddress": ("IPv4Address", "IPv6Address", "IPv4Network", "IPv6Network", "IPv4Interface", "IPv6Interface"),
    "pydantic.networks": ("AnyUrl", "AnyHttpUrl", "HttpUrl"),
}
_TIME_ZONES = {"datetime": ("timezone",), "zoneinfo": ("ZoneInfo",), "pydantic_core": ("TzInfo",)}
_SEQUENCES: tuple[Any, ...] = (list, tuple, deque, *map(type, ({}.keys(), {}.values(), {}.items())))


class Container(NamedTuple):
    """A way to read some of a container's items. A mapping's items are pairs of key and value."""

    length: int
    forwards: Callable[[], Iterator[Any]]
    backwards: Callable[[], Iterator[Any]] | None
    """`None` for a set, which has no order."""

    is_mapping: bool = False


def class_name(value: object) -> str:
    return f"<{str.__str__(_name_of(type(value)))}>"


def read(value: Any) -> Any:
    """A `Container`, or a string, a finite number, a boolean or `None`. An unknown object is its class's name."""
    value = _unwrapped(value)
    kind = type(value)
    if value is None or kind is str or kind is bool:
        return value
    if issubclass(kind, dict):
        return _mapping(value)
    if issubclass(kind, str):
        return str.__str__(value)
    if issubclass(kind, int):
        bits = int.bit_length(value)
        if bits > _MAX_INT_BITS:
            return f"<int of {bits} bits>"
        return int.__int__(value)
    if issubclass(kind, float):
        number = float.__float__(value)
        return number if math.isfinite(number) else str(number)
    fields = _fields(value)
    if fields is not None:
        return _mapping(fields)
    for base in _SEQUENCES:
        # The views of an OrderedDict are left out, since they hash each key again.
        if kind is base or (issubclass(kind, base) and base in (list, tuple, deque)):
            reverse = _tuple_backwards if base is tuple else base.__reversed__
            backwards = partial(reverse, value)
            return Container(base.__len__(value), partial(base.__iter__, value), backwards)
    for base in (set, frozenset):
        if issubclass(kind, base):
            return Container(base.__len__(value), partial(base.__iter__, value), None)
    return _as_text(value)


def field_keys(value: object, names: Iterable[str]) -> dict[str, str | None]:
    """Of the fields that `names` lists, those that `read` gives under another key, or leaves out (`None`)."""
    fields = _fields(value)
    if fields is None:
        return {}
    declared = _class_attribute(type(value), "__pydantic_fields__")
    keys: dict[str, str | None] = {}
    for name in names:
        if name in fields:
            continue
        keys[name] = None
        if type(declared) is dict and name in declared:
            aliases = (alias for alias in _aliases(declared[name]) if alias in fields and alias not in declared)
            keys[name] = next(aliases, None)
    return keys


def _unwrapped(value: Any) -> Any:
    """What one of the standard library's wrappers holds."""
    kind = type(value)
    if kind is MappingProxyType:
        # The proxy's own methods would call those of the mapping behind it.
        return gc.get_referents(value)[0]
    for base, name in ((enum.Enum, "_value_"), (UserDict, "data"), (UserList, "data")):
        if type.__subclasscheck__(base, kind):
            inner = _attribute(value, name)
            if inner is not _MISSING:
                return inner
    return value


def _mapping(value: dict[Any, Any]) -> Container:
    items = dict.items(value)
    return Container(len(items), items.__iter__, items.__reversed__, is_mapping=True)


def _tuple_backwards(value: tuple[Any, ...]) -> Iterator[Any]:
    return (tuple.__getitem__(value, index) for index in reversed(range(tuple.__len__(value))))


def _fields(value: Any) -> dict[Any, Any] | None:
    """The fields of a named tuple, a dataclass or a pydantic model. One kept out of `repr` is usually a secret."""
    kind = type(value)
    if kind is list or kind is tuple:
        return None
    if kind is SimpleNamespace:
        return _instance_dict(value)
    if issubclass(kind, tuple):
        names = _class_attribute(kind, "_fields")
        if type(names) is tuple and all(type(name) is str for name in names):
            return dict(zip(names, tuple.__iter__(value), strict=False))
        return None
    declared = _class_attribute(kind, "__dataclass_fields__")
    if type(declared) is dict:
        # Given the real object, `dataclasses.fields` could run its `__getattribute__`.
        stand_in: Any = SimpleNamespace(__dataclass_fields__=declared)
        fields = dataclasses.fields(stand_in)
        stored = {field.name: _attribute(value, field.name) for field in fields if field.repr}
        return {name: item for name, item in stored.items() if item is not _MISSING}
    declared = _class_attribute(kind, "__pydantic_fields__")
    if type(declared) is dict:
        return _model_fields(value, declared)
    return None


def _model_fields(model: Any, declared: dict[str, Any]) -> dict[Any, Any]:
    """Return a pydantic model's values by name, without those that it keeps out of its `repr` or its dumps."""
    stored = _instance_dict(model)
    fields = {name: field for name, field in declared.items() if field.repr and not field.exclude}
    module = _class_attribute(type(model), "__module__")
    given = _attribute(model, "__pydantic_fields_set__")
    if type(module) is str and module.startswith("anthropic.") and type(given) is set:
        # The SDK's models know which fields the API sent, and under which names. All fields would add nulls.
        values = {field.alias or name: stored.get(name) for name, field in fields.items() if name in given}
    else:
        values = {_telling_name(name, field, stored): stored[name] for name, field in fields.items() if name in stored}
    extra = _attribute(model, "__pydantic_extra__")
    if type(extra) is dict:
        return values | extra
    return values


def _telling_name(name: str, field: Any, taken: dict[str, Any]) -> str:
    """A field's name, or its alias if only that says that the value is to be masked."""
    for alias in _aliases(field):
        if alias not in taken and _kind_of(alias) and not _kind_of(name):
            return alias
    return name


def _aliases(field: Any) -> list[str]:
    return [alias for alias in (field.alias, field.validation_alias, field.serialization_alias) if type(alias) is str]


def _class_attribute(kind: type, name: str) -> Any:
    """Look `name` up in a class and its bases, without calling a descriptor or the metaclass."""
    for base in _bases_of(kind):
        attribute = _namespace_of(base).get(name, _MISSING)
        if attribute is not _MISSING:
            return attribute
    return _MISSING


def _instance_dict(value: object) -> dict[str, Any]:
    """Return the object's `__dict__`, or an empty one if it has none or its class overrides the attribute."""
    descriptor = _class_attribute(type(value), "__dict__")
    is_built_in = type(descriptor) is GetSetDescriptorType or type(descriptor) is MemberDescriptorType
    if not is_built_in:
        return {}
    attributes = descriptor.__get__(value)
    return attributes if type(attributes) is dict else {}


def _attribute(value: object, name: str) -> Any:
    """What is stored under `name` in a slot or in the instance's dictionary."""
    descriptor = _class_attribute(type(value), name)
    if type(descriptor) is not MemberDescriptorType:
        return _instance_dict(value).get(name, _MISSING)
    try:
        return descriptor.__get__(value)
    except AttributeError:
        return _MISSING


def _as_text(value: Any) -> str:
    """Write bytes as their size, a value of a well-known class as text, and any other as its class's name."""
    kind = type(value)
    base: Any
    for base in (bytes, bytearray):
        if issubclass(kind, base):
            return f"<{base.__len__(value)} bytes>"
    for base in (datetime.datetime, datetime.time):
        if issubclass(kind, base):
            return _time(value, base)
    if issubclass(kind, datetime.date):
        return datetime.date.isoformat(value)
    for base in (Decimal, datetime.timedelta):
        if issubclass(kind, base):
            return str(base.__str__(value))
    if _is_one_of(kind, _WRITTEN_AS_TEXT):
        return str(value)
    return class_name(value)


def _time(value: Any, base: Any) -> str:
    """Write a time or a datetime in ISO 8601. A zone of an unknown class is named, and not asked for its offset."""
    zone = base.tzinfo.__get__(value)
    if zone is None or _is_one_of(type(zone), _TIME_ZONES):
        return str(base.isoformat(value))
    # Only the zone's own code knows its offset.
    clock_fields = [getattr(base, name).__get__(value) for name in ("hour", "minute", "second", "microsecond")]
    clock = datetime.time(*clock_fields)
    day = f"{datetime.date.isoformat(value)}T" if base is datetime.datetime else ""
    return f"{day}{clock.isoformat()} {class_name(zone)}"


def _is_one_of(kind: type, classes: Mapping[str, tuple[str, ...]]) -> bool:
    """Tell whether `kind` is exactly one of `classes`, which are class names by module. A subclass does not count."""
    name = str.__str__(_name_of(kind))
    return any(
        name in names and getattr(sys.modules.get(module), name, None) is kind for module, names in classes.items()
    )
