"""An exception as data, and back. Its own `__init__` is not called, since that may take anything."""

from typing import Any

from taskspan._base.guard import ignoring_errors
from taskspan._replay.tape.entries import Raised
from taskspan._replay.tape.values import NotStored, decode, defined_class, encode, name_of, untagged


def describe(error: Exception) -> Raised:
    classes = [name_of(kind) for kind in type(error).__mro__ if issubclass(kind, Exception)]
    # Unlike `args`, this has an OSError's file name.
    arguments = _builtin_base(type(error)).__reduce__(error)[1]
    attributes = {name: encode(value) for name, value in vars(error).items()}
    return Raised(classes, _said(str, error), _said(repr, error), [encode(each) for each in arguments], attributes)


def rebuild(raised: Raised) -> Exception:
    """Of the recorded class or, if the program has not defined that, of a namesake derived from its nearest base."""
    name = raised.classes[0].rpartition(":")[2].rpartition(".")[2] if raised.classes else "Exception"
    wording = {"__str__": lambda _: raised.text, "__repr__": lambda _: raised.shown}
    for index, class_name in enumerate(raised.classes):
        if kind := defined_class(class_name, Exception):
            with ignoring_errors():
                error = _build(kind, raised)
                if index == 0 and (_said(str, error), _said(repr, error)) == (raised.text, raised.shown):
                    return error
            with ignoring_errors():
                return _build(type(name, (kind,), wording), raised)
    return _build(type(name, (Exception,), wording), raised)


def _build(kind: Any, raised: Raised) -> Exception:
    arguments = [_value(each) for each in raised.arguments]
    base = _builtin_base(kind)
    error: Exception = base.__new__(kind, *arguments)
    base.__init__(error, *arguments)
    vars(error).update({name: _value(value) for name, value in raised.attributes.items()})
    return error


def _value(data: Any) -> Any:
    try:
        return decode(data)
    except NotStored:
        return untagged(data)


def _builtin_base(kind: type) -> Any:
    return next(base for base in kind.__mro__ if base.__module__ == "builtins" and issubclass(base, Exception))


def _said(say: Any, error: Exception) -> str:
    with ignoring_errors():
        return str(say(error))
    return ""
