"""Other tracing libraries for the SDK. Each adds a span of its own, so that a back end's token sums double."""

from importlib import metadata
from typing import Any

from anthropic.resources.messages import Messages

from taskspan._core.guard import guarded, warn_once

_BY_MODULE = {
    "opentelemetry.instrumentation.genai.anthropic": "opentelemetry-instrumentation-genai-anthropic",
    "opentelemetry.instrumentation.anthropic": "opentelemetry-instrumentation-anthropic",
    "openinference": "openinference-instrumentation-anthropic",
    "logfire": "logfire",
    "openlit": "openlit",
    "ddtrace": "ddtrace",
}
_MAX_LAYERS = 16

_last_seen: tuple[object, ...] = ()


def installed() -> list[str]:
    return [name for name in _BY_MODULE.values() if next(iter(metadata.distributions(name=name)), None)]


@guarded
def warn_of_new(client: Any = None) -> None:
    """Cheap enough for every call, which is needed: another library may be set up after us."""
    global _last_seen
    request = None if client is None else vars(client).get("request") or type(client).request
    methods = (vars(Messages).get("create"), request)
    if len(_last_seen) == len(methods) and methods[0] is _last_seen[0] and methods[1] is _last_seen[1]:
        return
    _last_seen = methods
    for module in {module for method in methods for module in _wrapping_modules(method)}:
        if name := next((name for prefix, name in _BY_MODULE.items() if module.startswith(prefix)), None):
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
