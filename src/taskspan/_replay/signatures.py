"""What a function of the application declares."""

import inspect
import sys
import typing
from collections import abc
from typing import Any

from taskspan._base.guard import ignoring_errors
from taskspan._base.parameters import unevaluated_signature
from taskspan._messages.hashes import canonical
from taskspan._replay.tape.values import encode, untagged

if sys.version_info >= (3, 14):
    from annotationlib import Format

_YIELDING = (abc.Iterator, abc.Iterable, abc.Generator, abc.AsyncIterator, abc.AsyncIterable, abc.AsyncGenerator)


def signature_of(function: Any) -> inspect.Signature:
    """With the types that values from a tape are to have. An annotation that cannot be resolved declares nothing."""
    function = _inside_tool(function)
    with ignoring_errors():
        return inspect.signature(function, eval_str=True)
    with ignoring_errors():
        if sys.version_info >= (3, 14):
            return inspect.signature(function, annotation_format=Format.FORWARDREF)
        return inspect.signature(function)
    return _parameters_only(function)


def _parameters_only(function: Any) -> inspect.Signature:
    with ignoring_errors():
        return unevaluated_signature(_inside_tool(function))
    return inspect.Signature()


def _inside_tool(function: Any) -> Any:
    """The function that a `beta_tool` was made from, or else `function` itself."""
    return function.func if hasattr(type(function), "to_dict") and hasattr(function, "func") else function


def declared(annotation: Any) -> Any:
    if annotation is inspect.Signature.empty or isinstance(annotation, str) or _is_unresolved(annotation):
        return Any
    return annotation


def _is_unresolved(annotation: Any) -> bool:
    if isinstance(annotation, typing.ForwardRef):
        return True
    return any(_is_unresolved(each) for each in typing.get_args(annotation))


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
        name: canonical(untagged(encode(each.default)))
        for name, each in _parameters_only(function).parameters.items()
        if name in arguments and each.default is not each.empty
    }
    same = {name for name, default in defaults.items() if canonical(untagged(encode(arguments[name]))) == default}
    return encode({name: value for name, value in arguments.items() if name not in same})
