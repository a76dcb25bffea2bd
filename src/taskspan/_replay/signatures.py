"""Reads the types and defaults that a function of the application declares."""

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
    """Return the signature with its annotations evaluated, as far as they can be resolved."""
    function = _inside_tool(function)
    with ignoring_errors():
        return inspect.signature(function, eval_str=True)
    with ignoring_errors():
        if sys.version_info >= (3, 14):
            return inspect.signature(function, annotation_format=Format.FORWARDREF)
        return inspect.signature(function)
    return _parameters_only(function)


def _parameters_only(function: Any) -> inspect.Signature:
    """Return the signature without evaluating annotations, or an empty signature if the function has none."""
    with ignoring_errors():
        return unevaluated_signature(_inside_tool(function))
    return inspect.Signature()


def _inside_tool(function: Any) -> Any:
    """Return the function that a `beta_tool` was made from, or else `function` itself."""
    if hasattr(type(function), "to_dict") and hasattr(function, "func"):
        return function.func
    return function


def declared(annotation: Any) -> Any:
    """Return the type that an annotation declares, or `Any` if it is missing or cannot be resolved."""
    if annotation is inspect.Signature.empty or isinstance(annotation, str) or _is_unresolved(annotation):
        return Any
    return annotation


def _is_unresolved(annotation: Any) -> bool:
    if isinstance(annotation, typing.ForwardRef):
        return True
    return any(_is_unresolved(argument) for argument in typing.get_args(annotation))


def result_type(function: Any, of_items: bool) -> Any:
    """Return the declared type of the function's result or, with `of_items`, of the items that it yields."""
    return_type = declared(signature_of(function).return_annotation)
    if not of_items:
        return return_type
    type_arguments = typing.get_args(return_type)
    if type_arguments and typing.get_origin(return_type) in _YIELDING:
        return type_arguments[0]
    return Any


def encode_arguments(function: Any, arguments: Any) -> Any:
    """Encode a call's arguments, leaving out any that equal their default.

    A model spells out a default on one run and omits it on the next, and both calls must match.
    """
    if not isinstance(arguments, dict):
        return encode(arguments)
    at_default = set()
    for name, parameter in _parameters_only(function).parameters.items():
        if name not in arguments or parameter.default is parameter.empty:
            continue
        if _comparable(parameter.default) == _comparable(arguments[name]):
            at_default.add(name)
    return encode({name: value for name, value in arguments.items() if name not in at_default})


def _comparable(value: Any) -> str:
    return canonical(untagged(encode(value)))
