"""Does for a model call what the SDK's own span would: its request attributes, its URL and its `traceparent`.

The SDK's span is switched off for these calls, since even one that records nothing adds much to our CPU.
`tests/tracing/test_parity.py` holds the two to the same attributes.
"""

import importlib
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

import anthropic
from opentelemetry.context import Context

from taskspan import semconv
from taskspan._base.guard import guarded, ignoring_errors
from taskspan._records.steps import Attributes
from taskspan._sources.anthropic import clients
from taskspan._tracing.models.attributes import of_request
from taskspan._tracing.models.model_span import ModelSpan

SDK_NAME = "anthropic.messages.create"
SDK_HAS_TRACING = hasattr(anthropic.Anthropic, "open_telemetry")

_CACHE = "_taskspan_attributes"


def start_attributes(client: Any, options: Any, call: ModelSpan) -> Attributes:
    base_url, attributes = vars(client).get(_CACHE) or (None, {})
    if base_url is not client.base_url:
        attributes = _of_client(client)
        vars(client)[_CACHE] = (client.base_url, attributes)
    attributes = attributes | of_request(call.record.request)
    if options.headers and (betas := _betas(options.headers)) is not None:
        attributes["anthropic.beta"] = betas
        if not betas:
            del attributes["anthropic.beta"]
    return attributes


def _of_client(client: Any) -> Attributes:
    attributes = {**clients.server_of(client), "http.request.method": "POST", "http.route": "/v1/messages"}
    if (conversation_id := clients.options_of(client).get("conversation_id")) is not None:
        attributes[semconv.GEN_AI_CONVERSATION_ID] = conversation_id
    if SDK_HAS_TRACING and (betas := _betas(client.default_headers)):
        attributes["anthropic.beta"] = betas
    return attributes


def _betas(headers: Mapping[str, object]) -> list[str] | None:
    """`None` if the header is not named, and empty if it is named to be left out."""
    for name, value in headers.items():
        if name.lower() == "anthropic-beta":
            return [each.strip() for each in value.split(",") if each.strip()] if isinstance(value, str) else []
    return None


def listener(call: ModelSpan, parent_context: Context, propagates: bool) -> Any:
    """An object of the SDK's that it tells of each HTTP request, after signing it and just before sending it."""
    made = _sdk_call_class()(call.span, call.record.started_at, propagation=False)
    made.sending = lambda request, options: _sending(call, parent_context if propagates else None, request, options)
    return made


@cache
def _sdk_call_class() -> Any:
    module = importlib.import_module("anthropic._tracing")
    return getattr(module, "APICall", None) or module.ApiCall


@guarded
def _sending(call: ModelSpan, parent_context: Context | None, request: Any, options: Any) -> None:
    record = call.record
    if len(record.attempts) > 1:
        record.attributes["http.request.resend_count"] = len(record.attempts) - 1
    else:
        url = request.url
        record.attributes |= _of_url(url.scheme, url.netloc, url.raw_path, tuple(options.span_query_params))
    if parent_context is not None and (inject := _injector()):
        fields: dict[str, str] = {}
        inject(fields, parent_context)
        headers = request.headers
        for name, value in fields.items():
            # Bedrock's signature covers a header that the application set, so that one has to stay.
            if record.provider != "aws.bedrock" or name not in headers:
                headers[name] = value


@lru_cache(maxsize=64)
def _of_url(scheme: str, netloc: bytes, target: bytes, known_parameters: tuple[str, ...]) -> Attributes:
    """The application's own query parameters are left out, since they may hold a key."""
    path, _, whole_query = target.decode("ascii").partition("?")
    query = "&".join(pair for pair in whole_query.split("&") if pair.partition("=")[0] in known_parameters)
    full = f"{scheme}://{netloc.decode('ascii')}{path}{'?' if query else ''}{query}"
    return {"url.scheme": scheme, "url.path": path, "url.full": full, **({"url.query": query} if query else {})}


@cache
def _injector() -> Callable[[dict[str, str], Context], None] | None:
    # The module raises when the environment names a propagator that is not installed.
    with ignoring_errors():
        from opentelemetry.propagate import inject

        return inject
    return None
