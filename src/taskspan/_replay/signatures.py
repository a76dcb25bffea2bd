"""What a function of the application declares."""

import inspect
import typing
from collections import abc
from typing import Any

from taskspan._core.guard import ignoring_errors
from taskspan._core.hashes import canonical
from taskspan._replay.values import bare, encode

_YIELDING = (abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


def signature_of(function: Any) -> inspect.Signature:
    """Annotations that cannot be resolved stay strings, and so declare nothing."""
    function = function.func if hasattr(type(function), "to_dict") and hasattr(function, "func") else function
    for resolve in (True, False):
        with ignoring_errors():
            return inspect.signature(function, eval_str=resolve)
    return inspect.Signature()


def declared(annotation: Any) -> Any:
    return Any if annotation is inspect.Signature.empty or isinstance(annotation, str) else annotation


def result_type(function: Any, of_items: bool) -> Any:
    whole = declared(signature_of(function).return_annotation)
    if not of_items:
        return whole
    return next(iter(typing.get_args(whole)), Any) if typing.get_origin(whole) in _YIELDING else Any


def encode_arguments(function: Any, arguments: Any) -> Any:
    """Without those that repeat a default, since a model gives them on one run and not on the next."""
    if not isinstance(arguments, dict):
        return encode(arguments)
    defaults = {
        name: canonical(bare(encode(each.default)))
        for name, each in signature_of(function).parameters.items()
        if name in arguments and each.default is not each.empty
    }
    same = {name for name, default in defaults.items() if canonical(bare(encode(arguments[name]))) == default}
    return encode({name: value for name, value in arguments.items() if name not in same})
