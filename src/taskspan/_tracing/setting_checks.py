"""Reads and checks the settings that a user gives, as arguments or as environment variables."""

import difflib
import inspect
import os
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from taskspan._base.environment import variable
from taskspan._base.guard import warn_once
from taskspan._content.choices import MODES, ContentMode
from taskspan._content.masker import Masker
from taskspan._pricing.prices import read_prices
from taskspan._tracing.settings import FRAMEWORKS

_STANDARD_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_SDK_CONTENT = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"
_BOOLEANS = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}


class _Rule(NamedTuple):
    """How one setting is checked. `allowed` describes the valid values, for the error message."""

    allowed: str
    accepts: Callable[[Any], bool]
    from_text: Callable[[str], Any] | None = None
    """Reads the setting's `TASKSPAN_*` variable, if any. Unreadable text is given back, for `accepts` to refuse."""


def _one_of(*values: str) -> _Rule:
    return _Rule(" or ".join(map(repr, values)), lambda value: value in values, str.lower)


def _at_least(least: int) -> _Rule:
    return _Rule(
        f"a whole number of {least} or more", lambda value: type(value) is int and value >= least, _read_integer
    )


def _read_integer(text: str) -> int | str:
    if text.replace("_", "").isdecimal():
        return int(text)
    return text


def _read_boolean(text: str) -> bool | str:
    return _BOOLEANS.get(text.lower(), text)


def _read_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _are_names(value: Any) -> bool:
    return isinstance(value, str | list | tuple | set) and all(isinstance(name, str) for name in value)


def _read_frameworks(text: str) -> bool | list[str]:
    return _BOOLEANS.get(text.lower(), _read_names(text.lower()))


def _are_frameworks(value: Any) -> bool:
    return isinstance(value, bool) or all(name in FRAMEWORKS for name in _as_tuple(value))


def _is_callable_name(entry: Any) -> bool:
    if not isinstance(entry, str):
        return False
    module, _, name = entry.partition(":")
    return all(part.isidentifier() for part in (*module.split("."), *name.split(".")))


def _are_callable_names(value: Any) -> bool:
    return all(_is_callable_name(entry) for entry in _as_tuple(value))


def _are_exception_classes(value: Any) -> bool:
    return all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in _as_tuple(value))


def _is_sync_function_or_none(value: Any) -> bool:
    return value is None or (callable(value) and not inspect.iscoroutinefunction(value))


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | set) else (value,)


_SWITCH = _Rule("True or False", lambda value: isinstance(value, bool), _read_boolean)
_RULES = {
    "tracer_provider": _Rule("a TracerProvider or None", lambda value: value is None or hasattr(value, "get_tracer")),
    "meter_provider": _Rule("a MeterProvider or None", lambda value: value is None or hasattr(value, "get_meter")),
    "content": _one_of(*MODES),
    "masker": _Rule("a taskspan.Masker; for a function, Masker(function=...)", lambda value: isinstance(value, Masker)),
    "max_content_bytes": _at_least(64),
    "full_history": _SWITCH,
    "prices": _Rule("a mapping or a TOML file", lambda _: True, str),
    "span_names": _one_of("semconv", "sdk"),
    "loop_threshold": _at_least(2),
    "tool_failed": _Rule("a sync function of a tool's name and result, or None", _is_sync_function_or_none),
    "propagate_threads": _SWITCH,
    "metric_labels": _Rule("a list of label names", _are_names, _read_names),
    "control_flow": _Rule("a list of exception classes", _are_exception_classes),
    "frameworks": _Rule(f"True, False or some of {', '.join(FRAMEWORKS)}", _are_frameworks, _read_frameworks),
    "agents": _Rule("a list of names such as 'module:name' or 'module:Class.method'", _are_callable_names, _read_names),
}
_OTHER_VARIABLES = (
    "MASK_KEY",
    "RECORD",
    "RETENTION_BYTES",
    "RETENTION_DAYS",
    "SPOOL_DIR",
    "SPOOL_MAX_BYTES",
    "SPOOL_MAX_DAYS",
    "TEST_DATA",
)
"""The `TASKSPAN_*` variables that other modules read."""

_STANDARD_VARIABLES = {"ENDPOINT": "OTEL_EXPORTER_OTLP_ENDPOINT", "SERVICE_NAME": "OTEL_SERVICE_NAME"}
"""For the arguments of `configure()` that have a variable of OpenTelemetry's."""


def from_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Check and convert settings that were given as arguments. A wrong setting raises, naming what is allowed."""
    for name in arguments:
        if name not in _RULES:
            raise TypeError(f"taskspan has no setting {name!r}; the settings are {', '.join(_RULES)}")
    return {name: _checked(name, value) for name, value in arguments.items()}


def from_environment(overridden: Mapping[str, Any]) -> dict[str, Any]:
    """Read the settings that variables give, apart from those in `overridden`.

    A wrong variable only warns: under `opentelemetry-instrument`, raising would stop the host's other tracing.
    """
    _warn_of_unknown_variables()
    values: dict[str, Any] = {}
    if "content" not in overridden:
        content = _standard_content()
        if content:
            values["content"] = content
    for name, rule in _RULES.items():
        if rule.from_text is None or name in overridden:
            continue
        variable_name = f"TASKSPAN_{name.upper()}"
        text = variable(variable_name)
        if not text:
            continue
        try:
            values[name] = _checked(name, rule.from_text(text))
        except ValueError as error:
            warn_once((variable_name, text), "%s is ignored: %s", variable_name, error)
            if name == "content":
                # The user may have meant "off", so no other variable or default may turn content on.
                values[name] = "off"
    return values


def _checked(name: str, value: Any) -> Any:
    """The value in the form that `Settings` holds. Raises `ValueError` if the value is not allowed."""
    if not _RULES[name].accepts(value):
        raise ValueError(f"{name} must be {_RULES[name].allowed}, not {value!r}")
    if name in ("metric_labels", "control_flow", "agents"):
        return _as_tuple(value)
    if name == "frameworks":
        return tuple(framework for framework in FRAMEWORKS if value is True or framework in _as_tuple(value))
    if name == "prices":
        return read_prices(value)
    return value


def _warn_of_unknown_variables() -> None:
    """Warn of each variable that looks like one of taskspan's and is not, and suggest the nearest real one."""
    known = [name.upper() for name, rule in _RULES.items() if rule.from_text]
    known += _OTHER_VARIABLES
    for given in os.environ:
        prefix, _, name = given.partition("_")
        is_known = prefix == "TASKSPAN" and name in known
        if is_known or prefix.upper() != "TASKSPAN":
            continue
        (nearest,) = difflib.get_close_matches(name.upper(), [*known, *_STANDARD_VARIABLES], n=1, cutoff=0)
        meant = _STANDARD_VARIABLES.get(nearest, f"TASKSPAN_{nearest}")
        warn_once(given, "%s is no variable of taskspan's, and is ignored. Did you mean %s?", given, meant)


def _standard_content() -> ContentMode | None:
    """The content mode that OpenTelemetry's variable or the SDK's variable asks for, if any.

    Neither can ask for `raw`: whoever set the variable for another library did not choose that for taskspan.
    """
    standard = variable(_STANDARD_CONTENT).lower()
    if standard in ("true", "span_only", "span_and_event") or variable(_SDK_CONTENT).lower() == "content":
        return "masked"
    if standard not in ("", "false", "no_content", "event_only"):
        allowed = "NO_CONTENT, SPAN_ONLY, EVENT_ONLY or SPAN_AND_EVENT"
        warn_once((_STANDARD_CONTENT, standard), "%s is ignored: it must be %s", _STANDARD_CONTENT, allowed)
    return "off" if standard else None
