"""Does for a model call what the SDK's own span would: its request attributes, its URL and its `traceparent`.

The SDK's span is switched off for these calls, since even one that records nothing adds much to our CPU.
`tests/sources/anthropic/test_parity.py` holds the two to the same attributes.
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
    """Return the attributes that the span starts with. The client's part is cached for its base URL."""
    base_url, attributes = vars(client).get(_CACHE) or (None, {})
    if base_url is not client.base_url:
        attributes = _of_client(client)
        vars(client)[_CACHE] = (client.base_url, attributes)
    attributes = attributes | of_request(call.record.request)
    betas = _betas(options.headers) if options.headers else None
    if betas:
        attributes["anthropic.beta"] = betas
    elif betas is not None:
        # The request leaves out the client's default header.
        attributes.pop("anthropic.beta", None)
    return attributes


def _of_client(client: Any) -> Attributes:
    attributes = {**clients.server_of(client), "http.request.method": "POST", "http.route": "/v1/messages"}
    if (conversation_id := clients.options_of(client).get("conversation_id")) is not None:
        attributes[semconv.GEN_AI_CONVERSATION_ID] = conversation_id
    if SDK_HAS_TRACING and (betas := _betas(client.default_headers)):
        attributes["anthropic.beta"] = betas
    return attributes


def _betas(headers: Mapping[str, object]) -> list[str] | None:
    """Return the names in the `anthropic-beta` header: `None` if it is absent, and `[]` if it is set to `Omit`."""
    for name, value in headers.items():
        if name.lower() == "anthropic-beta":
            if not isinstance(value, str):
                return []
            return [beta.strip() for beta in value.split(",") if beta.strip()]
    return None


def listener(call: ModelSpan, parent_context: Context, propagates: bool) -> Any:
    """Return an object that the SDK tells of each HTTP request, after signing it and just before sending it."""
    sdk_call = _sdk_call_class()(call.span, call.record.started_at, propagation=False)
    sdk_call.sending = lambda request, options: _sending(call, parent_context if propagates else None, request, options)
    return sdk_call


@cache
def _sdk_call_class() -> Any:
    module = importlib.import_module("anthropic._tracing")
    return getattr(module, "APICall", None) or module.ApiCall


@guarded
def _sending(call: ModelSpan, parent_context: Context | None, request: Any, options: Any) -> None:
    """Record the request's URL or its resend count, and add the propagation headers if there is a context."""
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
    """Return the URL's attributes, without the application's own query parameters, which may hold a key."""
    path, _, whole_query = target.decode("ascii").partition("?")
    query = "&".join(pair for pair in whole_query.split("&") if pair.partition("=")[0] in known_parameters)
    full = f"{scheme}://{netloc.decode('ascii')}{path}"
    attributes: Attributes = {"url.scheme": scheme, "url.path": path, "url.full": full}
    if query:
        attributes["url.full"] = f"{full}?{query}"
        attributes["url.query"] = query
    return attributes


@cache
def _injector() -> Callable[[dict[str, str], Context], None] | None:
    # The module raises when the environment names a propagator that is not installed.
    with ignoring_errors():
        from opentelemetry.propagate import inject

        return inject
    return None
