"""Converts an exception to data and back. Its own `__init__` is never called, since that may take anything."""

from typing import Any

import pydantic_core

from taskspan._base.guard import ignoring_errors
from taskspan._replay.tape.entries import Raised
from taskspan._replay.tape.values import NotStored, decode, defined_class, encode, name_of, untagged

_FAULT_FIELDS = ("type", "msg", "loc", "input")


def describe(error: Exception) -> Raised:
    """Store an exception's classes, wording, arguments and attributes."""
    classes = [name_of(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)]
    # Unlike `args`, this has an OSError's file name.
    arguments = _builtin_base(type(error)).__reduce__(error)[1]
    if isinstance(error, pydantic_core.ValidationError):
        faults = [{name: dict(fault)[name] for name in _FAULT_FIELDS} for fault in error.errors()]
        arguments = (error.title, faults)
    attributes = {name: encode(value) for name, value in vars(error).items()}
    return Raised(
        classes, _text_of(str, error), _text_of(repr, error), [encode(argument) for argument in arguments], attributes
    )


def rebuild(raised: Raised) -> Exception:
    """Make an exception of the recorded class, with the recorded `str` and `repr`.

    If the program lacks that class, or the class now words the error differently, the result is of a new class with
    the same name, derived from the nearest class that the program has.
    """
    name = "Exception"
    if raised.classes:
        qualified_name = raised.classes[0].rpartition(":")[2]
        name = qualified_name.rpartition(".")[2]
    wording = {"__str__": lambda _: raised.text, "__repr__": lambda _: raised.shown}
    for index, class_name in enumerate(raised.classes):
        kind = defined_class(class_name, Exception)
        if not kind:
            continue
        with ignoring_errors():
            error = _build(kind, raised)
            if index == 0 and _text_of(str, error) == raised.text and _text_of(repr, error) == raised.shown:
                return error
        with ignoring_errors():
            return _build(type(name, (kind,), wording), raised)
    return _build(type(name, (Exception,), wording), raised)


def _build(kind: Any, raised: Raised) -> Exception:
    """Make an instance of `kind` through its nearest built-in base, and restore its attributes."""
    arguments = [_decoded(argument) for argument in raised.arguments]
    if issubclass(kind, pydantic_core.ValidationError):
        return _validation_error(kind, *arguments)
    base = _builtin_base(kind)
    error: Exception = base.__new__(kind, *arguments)
    base.__init__(error, *arguments)
    vars(error).update({name: _decoded(value) for name, value in raised.attributes.items()})
    return error


def _validation_error(kind: Any, title: str, faults: list[dict[str, Any]]) -> Exception:
    """Make pydantic's error, which has its own constructor. Frameworks catch it when a tool's arguments are wrong."""
    details = []
    for fault in faults:
        fault_type = pydantic_core.PydanticCustomError(fault["type"], fault["msg"])
        details.append({"type": fault_type, "loc": tuple(fault["loc"]), "input": fault["input"]})
    error: Exception = kind.from_exception_data(title, details)
    return error


def _decoded(data: Any) -> Any:
    """Decode an argument or an attribute. An opaque value becomes placeholder text."""
    try:
        return decode(data)
    except NotStored:
        return untagged(data)


def _builtin_base(kind: type) -> Any:
    return next(base for base in kind.__mro__ if base.__module__ == "builtins" and issubclass(base, Exception))


def _text_of(convert: Any, error: Exception) -> str:
    """Apply `str` or `repr` to an error. The result is empty if the error's own method raises."""
    with ignoring_errors():
        return str(convert(error))
    return ""
