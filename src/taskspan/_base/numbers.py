"""Turns the number types of other libraries into Python's own."""

import sys
from decimal import Decimal
from numbers import Integral, Real
from typing import Any


def builtin_number(value: Any) -> bool | int | float | None:
    """Any real number or boolean as a built-in one. Anything else, or a number that does not convert, gives `None`."""
    kind = type(value)
    if kind is bool:
        return bool(value)
    # Whoever has one of numpy's values has imported it.
    numpy = sys.modules.get("numpy")
    try:
        if numpy and issubclass(kind, numpy.generic | numpy.ndarray):
            return _from_numpy(value)
        if issubclass(kind, Integral):
            return int(value)
        if issubclass(kind, Real | Decimal):
            return float(value)
    except (TypeError, ValueError, ArithmeticError):
        return None
    return None


def _from_numpy(value: Any) -> bool | int | float | None:
    if value.ndim != 0:
        return None
    if value.dtype.kind == "f":
        # By way of its digits a float32 of 0.1 stays 0.1, where `float()` gives 0.10000000149.
        return float(str(value))
    return builtin_number(value.item()) if value.dtype.kind in "biu" else None
