"""What a client's class and options say about its spans."""

from typing import Any, get_args

from anthropic.types import Model
from opentelemetry import trace

from taskspan._records.steps import Attributes
from taskspan._tracing.settings import Settings
from taskspan._tracing.spans import Destination

_CACHE = "_taskspan_destination"
_NO_SPANS = trace.NoOpTracer()


def options_of(client: Any) -> dict[str, Any]:
    """The client's `open_telemetry` option. An SDK with no tracing of its own has none."""
    return getattr(client, "open_telemetry", None) or {}


def destination_of(client: Any, settings: Settings) -> Destination:
    """Return where a client's spans go. The answer is cached on the client until the settings change."""
    destination: Destination | None = vars(client).get(_CACHE)
    if destination is None or destination.settings is not settings:
        options = options_of(client)
        traces = options.get("traces") or {}
        if traces.get("enabled") is False:
            destination = Destination(settings, _NO_SPANS, "off")
        else:
            wants_content = traces.get("content_mode") == "content"
            destination = Destination.of(settings, options.get("tracer_provider"), wants_content)
        vars(client)[_CACHE] = destination
    return destination


def provider_of(client: Any) -> str:
    """Return a client's `gen_ai.provider.name`. An older SDK shows it only in the names of its classes."""
    name = getattr(client, "_gen_ai_provider_name", None)
    if name:
        return str(name)
    class_names = " ".join(base.__name__ for base in type(client).__mro__)
    if "Bedrock" in class_names:
        return "aws.bedrock"
    if "Vertex" in class_names:
        return "gcp.vertex_ai"
    return "anthropic"


def sdk_models() -> list[str]:
    """The models that the installed SDK names."""
    return [name for literal in get_args(Model) for name in get_args(literal)]


def server_of(client: Any) -> Attributes:
    url = client.base_url
    default_port = 80 if url.scheme == "http" else 443
    return {"server.address": url.host, "server.port": url.port or default_port}
