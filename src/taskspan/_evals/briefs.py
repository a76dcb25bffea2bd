"""A recorded brief as the arguments of the function that is to run again."""

import dataclasses
import inspect
import typing
from collections.abc import Collection, Mapping
from contextlib import suppress
from types import UnionType
from typing import Any

import pydantic

from taskspan._content.marks import PSEUDONYM
from taskspan._replay.signatures import declared, signature_of
from taskspan._replay.tape.values import TAG, NotStored, build, decode, fit, untagged

UNCHANGED: Any = object()
"""Stands for no change to the brief, since `None` is a possible brief."""


def arguments_for(function: Any, recorded: Any, changed: Any = UNCHANGED) -> inspect.BoundArguments:
    """Bind a recorded brief to a function's parameters, with the types that the function declares.

    `changed` is plain data in the shape of the brief; an argument that it lacks keeps its recorded value.
    Raises `ValueError`, saying what does not fit.
    """
    signature = signature_of(function)
    parameters = signature.parameters
    old: dict[str, Any] = {}
    if recorded is not None:
        old = _by_name(recorded, parameters)
    new: dict[str, Any] = {}
    if changed is not UNCHANGED:
        new = _by_name(changed, parameters, strict=True)
    values: dict[str, Any] = {}
    for name, parameter in parameters.items():
        kind = declared(parameter.annotation)
        if parameter.kind is parameter.VAR_KEYWORD:
            rest = {key: _recorded_argument(key, data, kind) for key, data in old.items() if key not in parameters}
            values[name] = rest | {key: value for key, value in new.items() if key not in parameters}
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            kind = tuple[kind, ...]  # type: ignore[valid-type]
        # An argument that the user left as it was comes from the tape, which has its exact types.
        if name in new and (name not in old or new[name] != untagged(old[name])):
            is_whole_brief = new[name] is changed
            values[name] = _changed_argument(name, new[name], kind, parameters if is_whole_brief else ())
        elif name in old:
            values[name] = _recorded_argument(name, old[name], kind)
        elif _is_required(parameter):
            raise ValueError(f"the brief has no {name!r}, which the function needs")
    bound = signature.bind_partial()
    bound.arguments.update(values)
    bound.apply_defaults()
    return bound


def _by_name(brief: Any, parameters: Mapping[str, inspect.Parameter], strict: bool = False) -> dict[str, Any]:
    """Return a brief as arguments by name. A brief with no key that is a parameter becomes the first argument.

    A recorded brief may have arguments that the function lacks. In a `strict` brief, which a user typed, those raise.
    """
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    is_plain_dict = isinstance(brief, dict) and TAG not in brief
    if is_plain_dict and (takes_any or brief.keys() & parameters.keys()):
        unknown = brief.keys() - parameters.keys()
        if strict and unknown and not takes_any:
            raise ValueError(f"the function has no argument {min(unknown)!r}; it takes {', '.join(parameters)}")
        return dict(brief)
    if parameters:
        first = next(iter(parameters))
        return {first: brief}
    if strict:
        raise ValueError("the function takes no argument")
    return {}


def _recorded_argument(name: str, data: Any, kind: Any) -> Any:
    """Decode a recorded argument, as the type `kind` where that is possible."""
    try:
        value = decode(data, kind)
    except NotStored as stored:
        raise ValueError(
            f"the argument {name!r} held a {stored}, which a tape cannot hold: name an entry function that lacks "
            "that argument, makes the value and calls the agent"
        ) from None
    # A dict of one item may be the only recorded argument, for which the entry function has another name.
    only_values = []
    if isinstance(value, dict) and len(value) == 1:
        only_values = list(value.values())

    has_pseudonyms = type(value) in (dict, list) and PSEUDONYM.search(str(data))
    if has_pseudonyms and not _fits(value, kind):
        has_fields = bool(_field_types(kind))
        candidates = [value]
        if has_fields:
            candidates += only_values
        faults = []
        for candidate in candidates:
            try:
                return _fitted_around_pseudonyms(candidate, kind)
            except ValueError as error:
                faults.append(error)
        if isinstance(value, dict) and has_fields:
            raise ValueError(
                f"the brief's {name!r} has masked values, and cannot be made a {kind.__name__} ({faults[0]}): "
                "build that argument in the test, from trial.recorded.brief"
            )
    if only_values and not _fits(value, kind) and _fits(only_values[0], kind):
        return only_values[0]
    return value


def _fitted_around_pseudonyms(value: Any, kind: Any) -> Any:
    """Convert a value as `fit` does, except that a masked value stays a string, whatever type its field has."""
    try:
        return fit(value, kind)
    except ValueError:
        if not PSEUDONYM.search(str(value)):
            raise
        origin = typing.get_origin(kind)
        type_arguments = typing.get_args(kind)
        field_types = _field_types(kind)
        if isinstance(value, str) and not field_types:
            return value
        if isinstance(value, list) and origin is list and type_arguments:
            return [_fitted_around_pseudonyms(item, type_arguments[0]) for item in value]
        if isinstance(value, dict) and field_types and value.keys() <= field_types.keys():
            fields = {key: _fitted_around_pseudonyms(item, field_types[key]) for key, item in value.items()}
            return build(kind, fields)
        if origin in (typing.Union, UnionType):
            for option in type_arguments:
                with suppress(ValueError):
                    return _fitted_around_pseudonyms(value, option)
        raise


def _field_types(kind: Any) -> dict[str, Any]:
    """Return the type of each field of a pydantic model or a dataclass. Any other type has no fields."""
    if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
        return {name: field.annotation for name, field in kind.model_fields.items()}
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        with suppress(NameError, TypeError):
            return typing.get_type_hints(kind)
    return {}


def _fits(value: Any, kind: Any) -> bool:
    try:
        fit(value, kind)
    except ValueError:
        return False
    return True


def _changed_argument(name: str, value: Any, kind: Any, unnamed: Collection[str]) -> Any:
    """Convert an argument that a user typed. If the value is the whole brief, `unnamed` lists the parameters."""
    try:
        return fit(value, kind)
    except ValueError as error:
        if isinstance(value, dict) and unnamed:
            known = ", ".join(unnamed)
            raise ValueError(
                f"the brief names none of the arguments ({known}), nor does it fit {name!r}: {error}"
            ) from None
        raise ValueError(f"the brief's {name!r} does not fit its type: {error}") from None


def _is_required(parameter: inspect.Parameter) -> bool:
    return parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL
