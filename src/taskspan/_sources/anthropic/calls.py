"""Turns a call of the Messages API into a record.

The SDK's `request` runs once for each call of every kind of client. Its `_attempt_request` runs once for each HTTP
request, below retries and middleware, and so it sees every response that was billed.

One `client.messages.create(...)` goes through this file in these steps:

1. `wrap_request`, the patch on `request`, makes a `Call` and puts it in `current`, where the other patches find it.
2. The SDK asks for its tracer. `tracer.py` answers that there is none, so the SDK makes no span of its own.
3. The SDK copies the body in `_copy_and_prepare`. `Call.begin` then makes the `ModelRecord` and starts its span.
4. `wrap_attempt`, the patch on `_attempt_request`, makes an `_HttpAttempt` for each HTTP request. `Call.sending` adds
   an `Attempt` to the record, and `Call.received` fills that in from the response.
5. `request` returns to `Call.returned`, or its exception goes to `Call._raised`.
6. `Call._end` hands the reply to the `ModelSpan`, which prices the call and ends the span. For a whole message that
   happens in step 5. For a stream it happens later, when `streams.Body` sees the body end.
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
    """Fills in the record of one model call from what the SDK does.

    A `Call` is a context manager around the SDK's `request`. Leaving the block ends the call only if `request`
    raised, since a stream is read afterwards.
    """

    def __init__(self, client: Any, options: Any, settings: Settings) -> None:
        self.client = client
        self.options = options
        self._settings = settings
        self.model_span: ModelSpan | None = None
        """The call's record and span. It is `None` until `begin` has run."""

        self._has_middleware = bool(getattr(client, "_middleware", None))
        if self._has_middleware:
            # The SDK would make this key itself a moment later. Every request of the call carries it.
            self.options = copy.copy(options)
            self.options.idempotency_key = options.idempotency_key or client._idempotency_key()
            _calls_with_middleware[self.options.idempotency_key] = self
        self._bodies: list[streams.Body] = []
        """The responses that were still being read when they were received."""

        self._span_token: Any = None
        self._parent_context = context.get_current()
        self._span_context = self._parent_context
        """The context in which the call's own span is current, once it has started."""

        self._tracer = clients.destination_of(client, settings).tracer
        if SDK_HAS_TRACING:
            # The tracer is `None` if the client's tracing is off, or if the SDK's own span cannot be switched off.
            self._tracer = getattr(client._tracer, "real", None)  # type: ignore[assignment]
        self.hides_tracer = True
        """Whether the SDK has yet to ask for its tracer. It is then told that it has none, and makes no span."""

    def __enter__(self) -> None:
        self._token = current.set(self)
        if "_copy_and_prepare" not in patched:
            # An older SDK makes no copy of the body, so there is nothing to wait for.
            self.begin(None)

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if self._span_token:
            leave(self._span_token)
        leave(self._token)
        if error is not None:
            self._raised(error)

    @guarded
    def begin(self, prepared: Any) -> None:
        """Make the record, and start the span as the current one. A second call does nothing.

        `prepared` is the SDK's own deep copy of the options, with generators read and `extra_body` merged. It is
        `None` for an SDK that makes no such copy.
        """
        body = prepared.json_data if prepared else request_data(self.options)
        if self.model_span or not isinstance(body, dict):
            return
        other_tracers.warn_of_new(self.client)
        other_tracers.warn_of_parent(self._parent_context)

        parent_context = self._parent_context
        record = ModelRecord(clients.provider_of(self.client), Request.read(body))
        record.region = getattr(self.client, "region", None)
        loop = scope_of(parent_context).loop
        record.is_last_turn = isinstance(loop, Loop) and loop.is_last_turn()
        destination = clients.destination_of(self.client, self._settings)
        self.model_span = ModelSpan(record, destination, parent_context)
        if self._tracer:
            name = chat_span.SDK_NAME if self._settings.span_names == "sdk" else None
            attributes = chat_span.start_attributes(self.client, self.options, self.model_span)
            self.model_span.start(attributes, name, self._tracer)
            self._span_context = trace.set_span_in_context(self.model_span.span, parent_context)
            self._span_token = enter(self._span_context)

    @guarded
    def sending(self, options: Any, keywords: dict[str, Any]) -> Attempt | None:
        """Add an attempt to the record, for an HTTP request that is about to be sent.

        `keywords` are the keyword arguments of the SDK's `_attempt_request`. This method may put a listener in
        them.
        """
        if self.model_span is None:
            return None
        retry = keywords.get("retries_taken", 0)
        # The body is read now, since a cloud client moves the model into the URL as it sends it.
        body = options.json_data
        if options.extra_json:
            body = {**body, **options.extra_json}
        record = self.model_span.record
        model = str(body.get("model") or record.request.model)
        is_fast = body.get("speed") == "fast"
        attempt = Attempt(model, is_fast, retry)
        record.attempts.append(attempt)

        if record.attributes and retry:
            # These attributes describe the response before, and this attempt may get none.
            for name in (semconv.HTTP_RESPONSE_STATUS_CODE, *_HEADERS.values()):
                record.attributes.pop(name, None)

        # An SDK with tracing passes `call=None` when it has no span. An older SDK has no such argument.
        if self._tracer and keywords.get("call", False) is None:
            propagates = self.client._open_telemetry["propagation"]
            keywords["call"] = chat_span.listener(self.model_span, self._span_context, propagates)
        return attempt

    @guarded
    def received(self, attempt: Attempt, response: Any) -> None:
        """Record a response's status and ids. Read its body now if that has arrived, or else as it is read."""
        assert self.model_span
        record = self.model_span.record
        attempt.status = response.status_code
        record.attributes[semconv.HTTP_RESPONSE_STATUS_CODE] = response.status_code
        for name, value in response.headers.raw:
            attribute = _HEADERS.get(name.lower())
            if attribute and value:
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
        if self.model_span is None:
            return
        record = self.model_span.record
        response = None
        is_stream = False
        # Asking a pydantic model for an attribute that it lacks is slow.
        if not isinstance(result, anthropic.BaseModel):
            is_stream = isinstance(result, anthropic.Stream | anthropic.AsyncStream)
            response = result.response if is_stream else getattr(result, "http_response", None)
        if response is None and record.attempts and not self._has_middleware:
            # This is the usual case: a whole message, which `received` has already read.
            self._end(record.attempts[-1].reply)
            return

        body = None if response is None else streams.body_of(response)
        # What middleware has made of the attempts is read as well, but it is not billed again.
        final = body.attempt if body else Attempt(record.request.model, status=200)
        # Middleware can answer with no request, as a cache does. Otherwise a request was sent and not seen.
        may_have_sent_nothing = self._has_middleware and "_attempt_request" in patched
        if not record.attempts and not may_have_sent_nothing:
            record.attempts.append(final)

        if response is None:
            message = message_data(result)
            final.reply = Reply(message if isinstance(message, dict) else None)
            self._end(final.reply)
            return

        # The application reads the body itself, so the call ends when the body does.
        asked_for_stream = bool(record.request.body.get("stream"))
        if body is None:
            body = streams.Body(final, response, self.client, asked_for_stream)
        record.reply = final.reply
        body.on_end = self._end
        body.on_tool_use = self.model_span.saw_tool_use
        if is_stream:
            streams.end_when_dropped(result, body)
        if response.is_closed and not asked_for_stream:
            body.end()

    @guarded
    def _raised(self, error: BaseException) -> None:
        """End the call with the exception that the SDK's `request` raised."""
        if self.model_span:
            for body in self._bodies:
                body.end()
            # A response may have come and been billed, as when `parse()` finds that it does not fit its type.
            attempts = self.model_span.record.attempts
            reply = attempts[-1].reply if attempts else None
            self._end(reply if reply and reply.complete else None, failure_of(error))

    def _end(self, reply: Reply | None, failure: Failure | None = None) -> None:
        """End the call. `reply` is what the application got, while each attempt keeps what was billed."""
        assert self.model_span
        while self._bodies:
            self._bodies.pop().end()
        record = self.model_span.record
        record.failure = failure or failure_in(reply)
        record.reply = reply
        self.model_span.end()


@guarded
def _new_call(client: Any, options: Any) -> Call | None:
    """Return a `Call` for a request to the Messages API, or `None` if the request is not traced."""
    if not (settings.active and _is_for_a_message(options)):
        return None
    if hooks.installed:
        options = _with_overrides(options, hooks.installed.overrides(current_agent()))
    return Call(client, options, settings.active)


def _with_overrides(options: Any, overrides: hooks.Overrides) -> Any:
    """Return the options with the changes that the hooks ask for. The original options are left as they were."""
    if overrides == hooks.Overrides():
        return options
    options = copy.copy(options)
    if overrides.max_retries is not None:
        options.max_retries = overrides.max_retries
    if overrides.model:
        options.json_data = {**options.json_data, "model": overrides.model}
    return options


def _is_for_a_message(options: Any) -> bool:
    path, _, _ = options.url.partition("?")
    return bool(path == hooks.MESSAGES and options.method.lower() == "post")


def wrap_request(request: _Method) -> _Method:
    """Patch the SDK's `request`. This is where every model call enters taskspan."""

    @functools.wraps(request)
    def traced(client: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        call = _new_call(client, options)
        if call is None:
            return request(client, cast_to, options, *args, **kwargs)
        with call:
            result = request(client, cast_to, call.options, *args, **kwargs)
        call.returned(result)
        return result

    return traced


def wrap_async_request(request: _Method) -> _Method:
    @functools.wraps(request)
    async def traced(client: Any, cast_to: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        call = _new_call(client, options)
        if call is None:
            return await request(client, cast_to, options, *args, **kwargs)
        with call:
            result = await request(client, cast_to, call.options, *args, **kwargs)
        call.returned(result)
        return result

    return traced


def _begin_when_prepared(prepared: Any, _client: Any, /, options: Any, *_: Any, **__: Any) -> None:
    """Begin the current call, if the options that the SDK has just copied are that call's."""
    call = current.get()
    if call and call.options is options:
        call.begin(prepared)


wrap_prepare, wrap_async_prepare = twins.after(_begin_when_prepared)


class _HttpAttempt:
    """Tells the call and the hooks of one HTTP request, before and after it is sent.

    A request to another endpoint has no call, but the hooks still see it. An attempt is lost if it was sent and no
    response came: it may have been billed.
    """

    def __init__(self, client: Any, options: Any, keywords: dict[str, Any]) -> None:
        call = None
        if _is_for_a_message(options):
            call = current.get()
            if call is None or call.client is not client:
                call = _calls_with_middleware.get(options.idempotency_key)
        self._call = call
        self._attempt = call.sending(options, keywords) if call else None
        record = call.model_span.record if call and call.model_span else None
        self.interception = Interception(hooks.installed, client, options, record) if hooks.installed else None

    def response_from_hooks(self) -> Any:
        """Return the hooks' response, or `None` if the request is to be sent.

        A request that is to be sent counts as lost until its response comes.
        """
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
    """Patch the SDK's `_attempt_request`. The network is not used if the hooks answer, as in a replay."""

    @functools.wraps(send)
    def traced(client: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        attempt = _HttpAttempt(client, options, kwargs)
        response = attempt.response_from_hooks()
        if response is None:
            try:
                response, options = send(client, options, *args, **kwargs)
            except BaseException as error:
                attempt.failed(error)
                raise
            if attempt.interception and attempt.interception.must_read(response):
                response.read()
        attempt.received(response)
        return response, options

    return traced


def wrap_async_attempt(send: _Method) -> _Method:
    @functools.wraps(send)
    async def traced(client: Any, options: Any, *args: Any, **kwargs: Any) -> Any:
        attempt = _HttpAttempt(client, options, kwargs)
        response = attempt.response_from_hooks()
        if response is None:
            try:
                response, options = await send(client, options, *args, **kwargs)
            except BaseException as error:
                attempt.failed(error)
                raise
            if attempt.interception and attempt.interception.must_read(response):
                await response.aread()
        attempt.received(response)
        return response, options

    return traced
