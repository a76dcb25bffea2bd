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
"""`Messages.create`, the client's `request` and the `langchain_anthropic` module, as they were at the last check."""

_wrapping_libraries: set[str] = set()


def installed() -> list[str]:
    """Return the names of the other tracing libraries that are installed, whether or not they are in use."""
    return [name for name in _BY_MODULE.values() if next(iter(metadata.distributions(name=name)), None)]


@guarded
def warn_of_new(client: Any = None) -> None:
    """Warn once of each library that has wrapped the SDK's methods.

    This runs on every call, since another library may be set up after taskspan. It returns early if nothing has
    changed.
    """
    global _last_seen, _wrapping_libraries
    create = vars(Messages).get("create")
    request = None
    if client is not None:
        request = vars(client).get("request") or type(client).request
    langchain = sys.modules.get("langchain_anthropic")
    last_create, last_request, last_langchain = _last_seen
    if create is last_create and request is last_request and langchain is last_langchain:
        return
    _last_seen = (create, request, langchain)

    modules = _wrapping_modules(create) + _wrapping_modules(request)
    libraries = set()
    for prefix, name in _BY_MODULE.items():
        if any(module.startswith(prefix) for module in modules):
            libraries.add(name)
    _wrapping_libraries = libraries
    for name in sorted(_wrapping_libraries):
        _warn(name)
    if langchain and _langsmith_makes_spans():
        _warn("LangSmith")


def forget() -> None:
    """Make the next `warn_of_new` look at the methods again."""
    global _last_seen
    _last_seen = (None, None, None)


def warn_of_parent(parent_context: Context) -> None:
    """Warn of a framework, such as pydantic-ai, that wraps no method but opens a chat span around the call."""
    parent = trace.get_current_span(parent_context)
    scope = getattr(getattr(parent, "instrumentation_scope", None), "name", None)
    if scope and not scope.startswith(_OWN_SCOPES) and not _wrapping_libraries:
        attributes = getattr(parent, "attributes", None) or {}
        if attributes.get(semconv.GEN_AI_OPERATION_NAME) == semconv.SPAN_CHAT:
            _warn(scope)


def _langsmith_makes_spans() -> bool:
    """Whether LangSmith is set to make spans. They are never current, so only its settings show it."""

    def setting(name: str) -> str:
        return (os.environ.get(f"LANGSMITH_{name}") or os.environ.get(f"LANGCHAIN_{name}") or "").lower()

    mode = setting("TRACING_MODE")
    if mode:
        uses_otel = mode in ("otel", "hybrid")
    else:
        uses_otel = setting("OTEL_ENABLED") in ("true", "1") or setting("OTEL_ONLY") in ("true", "1")
    return uses_otel and "true" in (setting("TRACING"), setting("TRACING_V2"))


def _warn(name: str) -> None:
    warn_once(
        ("other tracer", name),
        "%s also traces anthropic, so each model call has two spans and a back end's token sums double. "
        "taskspan's own totals count each call once. Turn that library's anthropic tracing off.",
        name,
    )


def _wrapping_modules(method: Any) -> list[str]:
    """Return the name of the module that defines each layer of wrappers around a method."""
    modules = []
    for _ in range(_MAX_LAYERS):
        # `wrapt` keeps the wrapper beside the function, and `functools.wraps` copies `__module__` but not the globals.
        wrapper = getattr(method, "_self_wrapper", method)
        module = getattr(wrapper, "__globals__", {}).get("__name__") or type(wrapper).__module__
        modules.append(str(module))
        method = getattr(method, "__wrapped__", None)
    return modules
