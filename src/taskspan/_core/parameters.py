"""The parameters of a function of the application, whatever its annotations name."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

if sys.version_info >= (3, 14):
    from annotationlib import Format


def unevaluated_signature(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature`, for a function whose annotations may name what is not defined yet, or never is.

    Python 3.14 evaluates annotations only when they are asked for, so such a function is valid there.
    """
    if sys.version_info >= (3, 14):
        return inspect.signature(function, annotation_format=Format.STRING)
    return inspect.signature(function)
