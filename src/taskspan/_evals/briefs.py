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


def arguments_for(function: Any, recorded: Any, changed: Any = UNCHANGED) -> inspect.BoundArguments:
    """`changed` is plain data in the shape of the brief; an argument that it lacks keeps its recorded value.

    Raises `ValueError`, saying what does not fit.
    """
    signature = signature_of(function)
    parameters = signature.parameters
    old = _by_name(recorded, parameters) if recorded is not None else {}
    new = _by_name(changed, parameters, strict=True) if changed is not UNCHANGED else {}
    values: dict[str, Any] = {}
    for name, parameter in parameters.items():
        kind = declared(parameter.annotation)
        if parameter.kind is parameter.VAR_KEYWORD:
            rest = {key: _stored(key, data, kind) for key, data in old.items() if key not in parameters}
            values[name] = rest | {key: value for key, value in new.items() if key not in parameters}
            continue
        if parameter.kind is parameter.VAR_POSITIONAL:
            kind = tuple[kind, ...]  # type: ignore[valid-type]
        if name in new and (name not in old or new[name] != untagged(old[name])):
            values[name] = _fitted(name, new[name], kind, parameters if new[name] is changed else ())
        elif name in old:
            values[name] = _stored(name, old[name], kind)
        elif _is_required(parameter):
            raise ValueError(f"the brief has no {name!r}, which the function needs")
    bound = signature.bind_partial()
    bound.arguments.update(values)
    bound.apply_defaults()
    return bound


def _by_name(brief: Any, parameters: Mapping[str, inspect.Parameter], strict: bool = False) -> dict[str, Any]:
    """A brief with a key that is a parameter names its arguments. Any other brief is the first argument.

    Recorded arguments that the function lacks are left out, but in a `strict` brief they would be a typing error.
    """
    takes_any = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    if isinstance(brief, dict) and TAG not in brief and (takes_any or brief.keys() & parameters.keys()):
        if strict and not takes_any and (unknown := sorted(brief.keys() - parameters.keys())):
            raise ValueError(f"the function has no argument {unknown[0]!r}; it takes {', '.join(parameters)}")
        return brief
    if strict and not parameters:
        raise ValueError("the function takes no argument")
    return dict.fromkeys(list(parameters)[:1], brief)


def _stored(name: str, data: Any, kind: Any) -> Any:
    try:
        value = decode(data, kind)
    except NotStored as stored:
        raise ValueError(
            f"the argument {name!r} held a {stored}, which a tape cannot hold: name an entry function that lacks "
            "that argument, makes the value and calls the agent"
        ) from None
    if type(value) in (dict, list) and PSEUDONYM.search(str(data)) and not _fits(value, kind):
        only = list(value.values()) if _field_types(kind) and isinstance(value, dict) and len(value) == 1 else []
        faults = []
        for each in (value, *only):
            try:
                return _fitted_around_pseudonyms(each, kind)
            except ValueError as error:
                faults.append(error)
        if isinstance(value, dict) and _field_types(kind):
            raise ValueError(
                f"the brief's {name!r} has masked values, and cannot be made a {kind.__name__} ({faults[0]}): "
                "build that argument in the test, from trial.recorded.brief"
            )
    # The one recorded argument, for an entry function that has another name for it.
    if isinstance(value, dict) and len(value) == 1 and not _fits(value, kind):
        return next(filter(lambda only: _fits(only, kind), value.values()), value)
    return value


def _fitted_around_pseudonyms(value: Any, kind: Any) -> Any:
    """As `fit`, but a masked value stays a string, whatever type its field has."""
    try:
        return fit(value, kind)
    except ValueError:
        if not PSEUDONYM.search(str(value)):
            raise
        origin, inner = typing.get_origin(kind), typing.get_args(kind)
        if isinstance(value, str) and not _field_types(kind):
            return value
        if isinstance(value, list) and origin is list and inner:
            return [_fitted_around_pseudonyms(each, inner[0]) for each in value]
        if isinstance(value, dict) and (types := _field_types(kind)) and value.keys() <= types.keys():
            return build(kind, {key: _fitted_around_pseudonyms(each, types[key]) for key, each in value.items()})
        for option in inner if origin in (typing.Union, UnionType) else ():
            with suppress(ValueError):
                return _fitted_around_pseudonyms(value, option)
        raise


def _field_types(kind: Any) -> dict[str, Any]:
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


def _fitted(name: str, value: Any, kind: Any, unnamed: Collection[str]) -> Any:
    """`unnamed` are the parameters, if the value is the whole brief."""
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
