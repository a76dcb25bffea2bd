"""The parameters of a function of the application, whatever its annotations name."""

import inspect
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format


def unevaluated_signature(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature`, for the names, kinds and defaults of the parameters, and not for their annotations.

    Python 3.14 evaluates annotations only when asked for them, so they may name what is not defined, or run code.
    """
    function = _without_annotations(function)
    if sys.version_info >= (3, 14):
        # For other callables, such as classes, this is the one format that does not fail with an annotation.
        return inspect.signature(function, annotation_format=Format.STRING)
    return inspect.signature(function)


def _without_annotations(function: Any) -> Any:
    """Return a function or a method as a copy that has no annotations, and any other callable unwrapped.

    The copy is needed because even `Format.STRING` first tries to evaluate annotations.
    """
    function = inspect.unwrap(function, stop=_decides_signature)
    if type(function) is MethodType:
        return MethodType(_without_annotations(function.__func__), function.__self__)
    if type(function) is not FunctionType or hasattr(function, "__signature__"):
        return function
    copy = FunctionType(function.__code__, {}, argdefs=function.__defaults__, closure=function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _decides_signature(function: Any) -> bool:
    """Return whether `inspect.signature` would stop unwrapping at this callable."""
    return type(function) is MethodType or hasattr(function, "__signature__")
