"""Other tracing libraries for the SDK. Each adds a span of its own, so that a back end's token sums double."""

import os
import sys
from importlib import metadata
from typing import Any

from anthropic.resources.messages import Messages
from opentelemetry import trace
from opentelemetry.context import Context

from taskspan import semconv
from taskspan._base.guard import guarded, warn_once

_BY_MODULE = {
    "opentelemetry.instrumentation.genai.anthropic": "opentelemetry-instrumentation-genai-anthropic",
    "opentelemetry.instrumentation.anthropic": "opentelemetry-instrumentation-anthropic",
    "openinference": "openinference-instrumentation-anthropic",
    "logfire": "logfire",
    "openlit": "openlit",
    "ddtrace": "ddtrace",
}
_MAX_LAYERS = 16

_OWN_SCOPES = ("taskspan", "com.anthropic")

_last_seen: tuple[object, ...] = (None, None, None)
_wrapping_libraries: set[str] = set()


def installed() -> list[str]:
    return [name for name in _BY_MODULE.values() if next(iter(metadata.distributions(name=name)), None)]


@guarded
def warn_of_new(client: Any = None) -> None:
    """Cheap enough for every call, which is needed: another library may be set up after us."""
    global _last_seen, _wrapping_libraries
    request = None if client is None else vars(client).get("request") or type(client).request
    methods = (vars(Messages).get("create"), request)
    langchain = sys.modules.get("langchain_anthropic")
    if methods[0] is _last_seen[0] and methods[1] is _last_seen[1] and langchain is _last_seen[2]:
        return
    _last_seen = (*methods, langchain)
    modules = {module for method in methods for module in _wrapping_modules(method)}
    _wrapping_libraries = {name for prefix, name in _BY_MODULE.items() for each in modules if each.startswith(prefix)}
    for name in sorted(_wrapping_libraries):
        _warn(name)
    if langchain and _langsmith_makes_spans():
        _warn("LangSmith")


def forget() -> None:
    global _last_seen
    _last_seen = (None, None, None)


def warn_of_parent(parent_context: Context) -> None:
    """A framework such as pydantic-ai wraps no method, but has a chat span of its own open around the call."""
    parent = trace.get_current_span(parent_context)
    scope = getattr(getattr(parent, "instrumentation_scope", None), "name", None)
    if scope and not scope.startswith(_OWN_SCOPES) and not _wrapping_libraries:
        attributes = getattr(parent, "attributes", None) or {}
        if attributes.get(semconv.GEN_AI_OPERATION_NAME) == semconv.SPAN_CHAT:
            _warn(scope)


def _langsmith_makes_spans() -> bool:
    """Its spans are never the current one, so only its settings show that it makes them."""

    def setting(name: str) -> str:
        return (os.environ.get(f"LANGSMITH_{name}") or os.environ.get(f"LANGCHAIN_{name}") or "").lower()

    is_legacy_on = setting("OTEL_ENABLED") in ("true", "1") or setting("OTEL_ONLY") in ("true", "1")
    uses_otel = mode in ("otel", "hybrid") if (mode := setting("TRACING_MODE")) else is_legacy_on
    return uses_otel and "true" in (setting("TRACING"), setting("TRACING_V2"))


def _warn(name: str) -> None:
    warn_once(
        ("other tracer", name),
        "%s also traces anthropic, so each model call has two spans and a back end's token sums double. "
        "taskspan's own totals count each call once. Turn that library's anthropic tracing off.",
        name,
    )


def _wrapping_modules(method: Any) -> list[str]:
    modules = []
    for _ in range(_MAX_LAYERS):
        # `wrapt` keeps the wrapper beside the function, and `functools.wraps` copies `__module__` but not the globals.
        wrapper = getattr(method, "_self_wrapper", method)
        modules.append(str(getattr(wrapper, "__globals__", {}).get("__name__") or type(wrapper).__module__))
        method = getattr(method, "__wrapped__", None)
    return modules
