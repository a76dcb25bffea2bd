"""Lets the hooks answer an HTTP request in place of the network, or see its response before the application."""

import json
from collections.abc import AsyncIterator, Iterator
from typing import Any

import anthropic

from taskspan._base.guard import guarded
from taskspan._messages.reply import RawResponse, event_stream
from taskspan._records.steps import Attempt, ModelRecord
from taskspan._sources.anthropic import streams
from taskspan._sources.anthropic.sdk_values import request_data
from taskspan._sources.anthropic.transport import http
from taskspan._tracing.context import current_agent
from taskspan._tracing.hooks import COUNT_TOKENS, MESSAGES, Hooks, RawRequest


class Interception:
    """Shows one HTTP request, and then its response, to the hooks."""

    def __init__(self, hooks: Hooks, client: Any, options: Any, call: ModelRecord | None) -> None:
        self._hooks = hooks
        self._client = client
        self._options = options
        path = options.url.partition("?")[0]
        # The body is read now, since a cloud client rewrites the options as it sends them.
        body: dict[str, Any] | None = None
        if call:
            body = call.request.body
        elif path in (MESSAGES, COUNT_TOKENS):
            body = _body_of(options)
        agent = call.agent if call else current_agent()
        self._request = RawRequest(path, body, agent, call)
        self._is_stream = bool(body and body.get("stream") is True)
        self._is_inspected = hooks.inspects(self._request)
        self._given: RawResponse | None = None

    def response(self) -> Any:
        """The hooks' response, or `None` if the request is to be sent."""
        given = self._hooks.respond(self._request)
        if given is None:
            return None
        self._given = given
        # The SDK's own way to build a request would ask for a key.
        headers = {name: value for name, value in (self._options.headers or {}).items() if isinstance(value, str)}
        request = http.Request("POST", self._client.base_url.join(self._request.path), headers=headers)
        if given.broken and not given.events:
            if given.broken == "client_timeout_error":
                raise anthropic.APITimeoutError(request)
            raise anthropic.APIConnectionError(request=request)
        return _http_response(given, request, self._is_stream)

    def must_read(self, response: Any) -> bool:
        """Whether the whole body has to be read now, so that `inspect` can show it to the hooks."""
        return bool(self._is_inspected and response.is_success)

    def inspect(self, response: Any, attempt: Attempt | None) -> None:
        """Show the response to the hooks, which may raise to keep it from the application."""
        if not self._is_inspected:
            return
        raw = self._given or self._raw(response)
        try:
            self._hooks.inspect(self._request, raw)
        except Exception:
            # The application never sees this response, but it was billed.
            if attempt:
                attempt.status = raw.status
                attempt.reply = raw.reply()
                attempt.raw = raw
            raise

    def _raw(self, response: Any) -> RawResponse:
        raw = RawResponse(response.status_code, organization=response.headers.get("anthropic-organization-id"))
        chunks = streams.already_read(response)
        if self._is_stream and response.is_success:
            raw.events = streams.events_in(chunks, response.headers.get("content-type", ""), self._client)
        else:
            raw.body = b"".join(chunks).decode(errors="replace") or None
        return raw


_body_of = guarded(request_data)


def _http_response(raw: RawResponse, request: Any, is_stream: bool) -> Any:
    """Build the HTTP response. A whole message can be given as a stream, and a stream as a whole message."""
    retry = {"x-should-retry": "true", "retry-after-ms": "1"} if raw.is_retried else {"x-should-retry": "false"}

    def response(content_type: str, **body: Any) -> Any:
        headers = {"content-type": content_type, **retry}
        extensions = {streams.PLAIN_EVENTS: True}
        return http.Response(raw.status, headers=headers, request=request, extensions=extensions, **body)

    if is_stream and raw.status < 300:
        pieces = []
        for name, data in raw.events:
            data_lines = data.replace("\n", "\ndata: ")
            pieces.append(f"event: {name or ''}\ndata: {data_lines}\n\n".encode(errors="replace"))
        if not pieces:
            pieces = [event_stream(raw.reply().message)]
        return response("text/event-stream", stream=_Events(pieces, raw.broken))
    reply = raw.reply()
    if raw.events and not reply.complete:
        raise anthropic.APIConnectionError(message="The recorded stream ended early.", request=request)
    body = raw.body or json.dumps({**reply.message, "content": reply.content()})
    return response("application/json", content=body.encode(errors="replace"))


class _Events(http.SyncByteStream, http.AsyncByteStream):  # type: ignore[misc]
    """The body of a replayed stream. If the recorded connection broke, this one breaks at the same place."""

    def __init__(self, pieces: list[bytes], broken: str | None) -> None:
        self._pieces, self._broken = pieces, broken

    def __iter__(self) -> Iterator[bytes]:
        yield from self._pieces
        if self._broken:
            kind = http.ReadTimeout if self._broken == "client_timeout_error" else http.ReadError
            raise kind("The recorded connection failed here.")

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self:
            yield piece
