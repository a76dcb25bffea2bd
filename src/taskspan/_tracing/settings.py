"""Checks the settings that a user names, as arguments or as variables.

The settings in force, and what is made from them once.
"""

import difflib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypedDict

from opentelemetry import trace
from opentelemetry.metrics import MeterProvider, get_meter
from opentelemetry.trace import TracerProvider

from taskspan._base.environment import variable
from taskspan._base.guard import warn_once
from taskspan._content.masker import Masker
from taskspan._messages.cache_breaks import CacheWatch
from taskspan._messages.history import RecordedInputs
from taskspan._messages.request import Threads
from taskspan._pricing.prices import Prices, PriceSource, read_prices
from taskspan._tracing.metrics import Metrics

ContentMode = Literal["off", "masked", "raw"]
SpanNames = Literal["semconv", "sdk"]

SCOPE = "taskspan"


@dataclass(frozen=True)
class ConversationCaches:
    """What is remembered from call to call. It outlasts a change of settings."""

    threads: Threads = field(default_factory=Threads)
    caches: CacheWatch = field(default_factory=CacheWatch)


@dataclass(frozen=True)
class Settings:
    tracer_provider: trace.TracerProvider | None = None
    meter_provider: MeterProvider | None = None
    content: ContentMode | None = None
    """`None` is off, except for a client whose own content mode is on."""

    masker: Masker = field(default_factory=Masker)
    max_content_bytes: int = 60_000
    full_history: bool = False
    prices: Prices = field(default_factory=Prices)
    span_names: SpanNames = "semconv"
    loop_threshold: int = 5
    propagate_threads: bool = True
    metric_labels: tuple[str, ...] = ()
    control_flow: tuple[type[BaseException], ...] = ()
    conversation_caches: ConversationCaches = field(default_factory=ConversationCaches)
    inputs: RecordedInputs = field(default_factory=RecordedInputs)
    """Not kept over a change of settings: a span never points at one that was recorded under other rules."""

    @cached_property
    def tracer(self) -> trace.Tracer:
        return trace.get_tracer(SCOPE, tracer_provider=self.tracer_provider)

    @cached_property
    def metrics(self) -> Metrics:
        return Metrics(get_meter(SCOPE, meter_provider=self.meter_provider), self.metric_labels)


active: Settings | None = None
"""`None` until `instrument()`, and after `uninstrument()`."""


_STANDARD_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_SDK_CONTENT = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"
_BOOLEANS = {"true": True, "1": True, "yes": True, "on": True, "false": False, "0": False, "no": False, "off": False}


class SettingsArguments(TypedDict, total=False):
    tracer_provider: TracerProvider | None
    meter_provider: MeterProvider | None
    content: ContentMode
    masker: Masker
    max_content_bytes: int
    full_history: bool
    prices: PriceSource | None
    span_names: SpanNames
    loop_threshold: int
    propagate_threads: bool
    metric_labels: Sequence[str]
    control_flow: type[BaseException] | Sequence[type[BaseException]]


class _Rule(NamedTuple):
    allowed: str
    accepts: Callable[[Any], bool]
    from_text: Callable[[str], Any] | None = None
    """How its `TASKSPAN_*` variable is read, if it has one."""


def _one_of(*values: str) -> _Rule:
    return _Rule(" or ".join(map(repr, values)), lambda value: value in values, str.lower)


def _at_least(least: int) -> _Rule:
    return _Rule(
        f"a whole number of {least} or more",
        lambda value: type(value) is int and value >= least,
        lambda text: int(text) if text.replace("_", "").isdecimal() else text,
    )


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, list | tuple | set) else (value,)


_SWITCH = _Rule("True or False", lambda value: isinstance(value, bool), lambda text: _BOOLEANS.get(text.lower(), text))
_RULES = {
    "tracer_provider": _Rule("a TracerProvider or None", lambda value: value is None or hasattr(value, "get_tracer")),
    "meter_provider": _Rule("a MeterProvider or None", lambda value: value is None or hasattr(value, "get_meter")),
    "content": _one_of("off", "masked", "raw"),
    "masker": _Rule("a taskspan.Masker; for a function, Masker(function=...)", lambda value: isinstance(value, Masker)),
    "max_content_bytes": _at_least(64),
    "full_history": _SWITCH,
    "prices": _Rule("a mapping or a TOML file", lambda _: True, str),
    "span_names": _one_of("semconv", "sdk"),
    "loop_threshold": _at_least(2),
    "propagate_threads": _SWITCH,
    "metric_labels": _Rule(
        "a list of label names",
        lambda value: isinstance(value, str | list | tuple | set) and all(isinstance(name, str) for name in value),
        lambda text: [name.strip() for name in text.split(",") if name.strip()],
    ),
    "control_flow": _Rule(
        "a list of exception classes",
        lambda value: all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in _as_tuple(value)),
    ),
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
_STANDARD_VARIABLES = {"ENDPOINT": "OTEL_EXPORTER_OTLP_ENDPOINT", "SERVICE_NAME": "OTEL_SERVICE_NAME"}
"""For the arguments of `configure()` that have a variable of OpenTelemetry's."""


def from_arguments(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Raises on a wrong one, naming what is allowed."""
    for name in arguments:
        if name not in _RULES:
            raise TypeError(f"taskspan has no setting {name!r}; the settings are {', '.join(_RULES)}")
    return {name: _checked(name, value) for name, value in arguments.items()}


def from_environment(overridden: Mapping[str, Any]) -> dict[str, Any]:
    """A wrong variable only warns: under `opentelemetry-instrument`, raising would stop the host's other tracing."""
    _warn_of_unknown_variables()
    found: dict[str, Any] = {}
    if "content" not in overridden and (content := _standard_content()):
        found["content"] = content
    for name, rule in _RULES.items():
        its_variable = f"TASKSPAN_{name.upper()}"
        if rule.from_text and name not in overridden and (text := variable(its_variable)):
            try:
                found[name] = _checked(name, rule.from_text(text))
            except ValueError as error:
                warn_once((its_variable, text), "%s is ignored: %s", its_variable, error)
                if name == "content":
                    found[name] = "off"
    return found


def _checked(name: str, value: Any) -> Any:
    if not _RULES[name].accepts(value):
        raise ValueError(f"{name} must be {_RULES[name].allowed}, not {value!r}")
    if name in ("metric_labels", "control_flow"):
        return _as_tuple(value)
    return read_prices(value) if name == "prices" else value


def _warn_of_unknown_variables() -> None:
    known = [*(name.upper() for name, rule in _RULES.items() if rule.from_text), *_OTHER_VARIABLES]
    for given in os.environ:
        prefix, _, name = given.partition("_")
        if prefix.upper() == "TASKSPAN" and not (prefix.isupper() and name in known):
            (nearest,) = difflib.get_close_matches(name.upper(), [*known, *_STANDARD_VARIABLES], n=1, cutoff=0)
            meant = _STANDARD_VARIABLES.get(nearest, f"TASKSPAN_{nearest}")
            warn_once(given, "%s is no variable of taskspan's, and is ignored. Did you mean %s?", given, meant)


def _standard_content() -> ContentMode | None:
    """Neither variable can ask for `raw`: whoever set them for another library did not choose that for this one."""
    standard = variable(_STANDARD_CONTENT).lower()
    if standard in ("true", "span_only", "span_and_event") or variable(_SDK_CONTENT).lower() == "content":
        return "masked"
    if standard not in ("", "false", "no_content", "event_only"):
        allowed = "NO_CONTENT, SPAN_ONLY, EVENT_ONLY or SPAN_AND_EVENT"
        warn_once((_STANDARD_CONTENT, standard), "%s is ignored: it must be %s", _STANDARD_CONTENT, allowed)
    return "off" if standard else None
