"""Turns a call of the Messages API into a record.

The SDK's `request` runs once for each call of every kind of client. Its `_attempt_request` runs once for each HTTP
request, below retries and middleware, and so it sees every response that was billed.
"""

import copy
import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any
from weakref import WeakValueDictionary

import anthropic
from opentelemetry import context, trace

from taskspan import semconv
from taskspan._base.guard import guarded
from taskspan._messages.reply import RawResponse, Reply
from taskspan._messages.request import Request
from taskspan._records.steps import Attempt, Failure, ModelRecord
from taskspan._sources.anthropic import chat_span, clients, other_tracers, streams, twins
from taskspan._sources.anthropic.chat_span import SDK_HAS_TRACING as SDK_HAS_TRACING
from taskspan._sources.anthropic.interception import Interception
from taskspan._sources.anthropic.runner import Loop
from taskspan._sources.anthropic.sdk_values import failure_in, failure_of, is_lost, message_data, request_data
from taskspan._tracing import hooks, settings
from taskspan._tracing.context import current_agent, scope_of
from taskspan._tracing.models.model_span import ModelSpan
from taskspan._tracing.settings import Settings
from taskspan._tracing.wrapping import enter, leave

patched: set[str] = set()
"""The names of the SDK's methods that were found and patched."""

current: ContextVar["Call | None"] = ContextVar("taskspan_call", default=None)
"""The innermost call, for the other patches that the SDK passes through while it makes it."""

_Method = Callable[..., Any]
_HEADERS = {
    b"request-id": semconv.ANTHROPIC_REQUEST_ID,
    b"anthropic-organization-id": "anthropic.organization.id",
    b"anthropic-workspace-id": "anthropic.workspace.id",
}

_calls_with_middleware: WeakValueDictionary[str, "Call"] = WeakValueDictionary()
"""By idempotency key. `current` is unset for a request that middleware sends from a thread or during a stream."""


class Call:
    """The SDK's side of one model call."""

    def __init__(self, client: Any, options: Any, settings: Settings) -> None:
        self.client, self.options, self._settings = client, options, settings
        self.traced: ModelSpan | None = None
        self._has_middleware = bool(getattr(client, "_middleware", None))
        if self._has_middleware:
            # The SDK would make this key itself a moment later. Every request of the call carries it.
            self.options = copy.copy(options)
            self.options.idempotency_key = options.idempotency_key or client._idempotency_key()
            _calls_with_middleware[self.options.idempotency_key] = self
        self._bodies: list[streams.Body] = []
        self._span_token: Any = None
        self._parent_context = context.get_current()
        self._tracer = clients.destination_of(client, settings).tracer
        if SDK_HAS_TRACING:
            # It is `None` if the client's tracing is off, or if the SDK's own span cannot be switched off.
            self._tracer = getattr(client._tracer, "real", None)  # type: ignore[assignment]
        self.hides_tracer = True
        """Whether the SDK has yet to ask for its tracer. It is then told that it has none, and makes no span."""

    def __enter__(self) -> None:
        self._token = current.set(self)
        if "_copy_and_prepare" not in patched:
            self.begin(None)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._span_token:
            leave(self._span_token)
        leave(self._token)
        if error is not None:
            self._raised(error)

    @guarded
    def begin(self, prepared: Any) -> None:
        """`prepared` is the SDK's own deep copy of the options, with generators read and `extra_body` merged."""
        body = prepared.json_data if prepared else request_data(self.options)
        if self.traced or not isinstance(body, dict):
            return
        other_tracers.warn_of_new(self.client)
        other_tracers.warn_of_parent(self._parent_context)
        record, parent_context = ModelRecord(clients.provider_of(self.client), Request.read(body)), self._parent_context
        record.region = getattr(self.client, "region", None)
        loop = scope_of(parent_context).loop
        record.is_last_turn = isinstance(loop, Loop) and loop.is_last_turn()
        destination = clients.destination_of(self.client, self._settings)
        self.traced = ModelSpan(record, destination, parent_context)
        if self._tracer:
            name = chat_span.SDK_NAME if self._settings.span_names == "sdk" else None
            self.traced.start(chat_span.start_attributes(self.client, self.options, self.traced), name, self._tracer)
            self._parent_context = trace.set_span_in_context(self.traced.span, parent_context)
            self._span_token = enter(self._parent_context)

    @guarded
    def sending(self, options: Any, keywords: dict[str, Any]) -> Attempt | None:
        """`keywords` are those of the SDK's `_attempt_request`."""
        if self.traced is None:
            return None
        retry = keywords.get("retries_taken", 0)
        # The body is read now, since a cloud client moves the model into the URL as it sends it.
        body = {**options.json_data, **options.extra_json} if options.extra_json else options.json_data
        record = self.traced.record
        attempt = Attempt(str(body.get("model") or record.request.model), body.get("speed") == "fast", retry)
        record.attempts.append(attempt)
        if record.attributes and retry:
            for name in (semconv.HTTP_RESPONSE_STATUS_CODE, *_HEADERS.values()):
                record.attributes.pop(name, None)
        if self._tracer and keywords.get("call", False) is None:
            keywords["call"] = chat_span.listener(
                self.traced, self._parent_context, self.client._open_telemetry["propagation"]
            )
        return attempt

    @guarded
    def received(self, attempt: Attempt, response: Any) -> None:
        assert self.traced
        record = self.traced.record
        attempt.status = record.attributes[semconv.HTTP_RESPONSE_STATUS_CODE] = response.status_code
        for name, value in response.headers.raw:
            if (attribute := _HEADERS.get(name.lower())) and value:
                record.attributes[attribute] = value.decode("latin-1")
        if record.keeps_raw:
            organization = record.attributes.get("anthropic.organization.id")
            attempt.raw = RawResponse(response.status_code, organization=organization)
        is_stream = bool(record.request.body.get("stream")) and response.is_success
        if response.is_closed and not is_stream:
            streams.read_message(attempt, response.content)
        else:
            self._bodies.append(streams.Body(attempt, response, self.client, is_stream))

    @guarded
    def returned(self, result: Any) -> None:
        """Follow what the application was given to its end: a message, a stream, or a response that it reads."""
        if self.traced is None:
            return
        record = self.traced.record
        response, is_stream = None, False
        # Asking a pydantic model for an attribute that it lacks is slow.
        if not isinstance(result, anthropic.BaseModel):
            is_stream = isinstance(result, anthropic.Stream | anthropic.AsyncStream)
            response = result.response if is_stream else getattr(result, "http_response", None)
        if response is None and record.attempts and not self._has_middleware:
            return self._end(record.attempts[-1].reply)
        body = None if response is None else streams.body_of(response)
        # What middleware has made of the attempts is read as well, but it is not billed again.
        final = body.attempt if body else Attempt(record.request.model, status=200)
        if not record.attempts and not (self._has_middleware and "_attempt_request" in patched):
            record.attempts.append(final)
        if response is None:
            message = message_data(result)
            final.reply = Reply(message if isinstance(message, dict) else None)
            return self._end(final.reply)
        is_streamed = bool(record.request.body.get("stream"))
        body = body or streams.Body(final, response, self.client, is_streamed)
        record.reply, body.on_end, body.on_tool_use = final.reply, self._end, self.traced.saw_tool_use
        if is_stream:
            streams.end_when_dropped(result, body)
        if response.is_closed and not is_streamed:
            body.end()

    @guarded
    def _raised(self, error: BaseException) -> None:
        if self.traced:
            for body in self._bodies:
                body.end()
            # A response may have come and been billed, as when `parse()` finds that it does not fit its type.
            attempts = self.traced.record.attempts
            reply = attempts[-1].reply if attempts else None
            self._end(reply if reply and reply.complete else None, failure_of(error))

    def _end(self, reply: Reply | None, failure: Failure | None = None) -> None:
        assert self.traced
        while self._bodies:
            self._bodies.pop().end()
        self.traced.record.reply, self.traced.record.failure = reply, failure or failure_in(reply)
        self.traced.end()


@guarded
def _new_call(client: Any, options: Any) -> Call | None:
    if not (settings.active and _is_for_a_message(options)):
        return None
    if hooks.installed and (changes := hooks.installed.overrides(current_agent())) != hooks.Overrides():
        options = copy.copy(options)
        if changes.max_retries is not None:
            options.max_retries = changes.max_retries
        if changes.model:
            options.json_data = {**options.json_data, "model": changes.model}
    return Call(client, options, settings.active)


def _is_for_a_message(options: Any) -> bool:
    return bool(options.url.partition("?")[0] == hooks.MESSAGES and options.method.lower() == "post")


def wrap_request(request: _Method) -> _Method:
    @functools.wraps(request)
    def traced(client: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _new_call(client, options)) is None:
            return request(client, cast_to, options, *args, **kwargs)
        with call:
            result = request(client, cast_to, call.options, *args, **kwargs)
        call.returned(result)
        return result

    return traced


def wrap_async_request(request: _Method) -> _Method:
    @functools.wraps(request)
    async def traced(client: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        if (call := _new_call(client, options)) is None:
            return await request(client, cast_to, options, *args, **kwargs)
        with call:
            result = await request(client, cast_to, call.options, *args, **kwargs)
        call.returned(result)
        return result

    return traced


def _prepared(prepared: Any, _client: Any, /, options: Any, *_: Any, **__: Any) -> None:
    if (call := current.get()) and call.options is options:
        call.begin(prepared)


wrap_prepare, wrap_async_prepare = twins.after(_prepared)


class _HttpAttempt:
    """One HTTP request, before and after it is sent."""

    def __init__(self, client: Any, options: Any, keywords: dict[str, Any]) -> None:
        call = None
        if _is_for_a_message(options):
            call = current.get()
            if call is None or call.client is not client:
                call = _calls_with_middleware.get(options.idempotency_key)
        self._call = call
        self._attempt = call.sending(options, keywords) if call else None
        record = call.traced.record if call and call.traced else None
        self.interception = Interception(hooks.installed, client, options, record) if hooks.installed else None

    def given_response(self) -> Any:
        """The hooks' response, or `None` if the request is to be sent. It then counts as lost until one comes."""
        response = self.interception.response() if self.interception else None
        if response is None and self._attempt:
            self._attempt.is_lost = True
        return response

    def failed(self, error: BaseException) -> None:
        if self._attempt:
            self._attempt.is_lost = is_lost(error)

    def received(self, response: Any) -> None:
        if self._attempt:
            self._attempt.is_lost = False
        if self.interception:
            self.interception.inspect(response, self._attempt)
        if self._call and self._attempt:
            self._call.received(self._attempt, response)


def wrap_attempt(send: _Method) -> _Method:
    @functools.wraps(send)
    def traced(client: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        sending = _HttpAttempt(client, options, kwargs)
        if (response := sending.given_response()) is None:
            try:
                response, options = send(client, options, *args, **kwargs)
            except BaseException as error:
                sending.failed(error)
                raise
            if sending.interception and sending.interception.must_read(response):
                response.read()
        sending.received(response)
        return response, options

    return traced


def wrap_async_attempt(send: _Method) -> _Method:
    @functools.wraps(send)
    async def traced(client: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        sending = _HttpAttempt(client, options, kwargs)
        if (response := sending.given_response()) is None:
            try:
                response, options = await send(client, options, *args, **kwargs)
            except BaseException as error:
                sending.failed(error)
                raise
            if sending.interception and sending.interception.must_read(response):
                await response.aread()
        sending.received(response)
        return response, options

    return traced
