"""The SDK's HTTP library, which is `httpx` before anthropic 1.0 and `httpx2` from then on, and clients built on it."""

import importlib
import json
from collections.abc import Awaitable, Callable
from typing import Any

import anthropic

from taskspan._messages.reply import event_stream

http: Any = importlib.import_module("httpx" if anthropic.__version__.startswith("0.") else "httpx2")

Client = anthropic.AsyncAnthropic
ClientError = anthropic.AnthropicError


def scripted_client(answer: Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]) -> Client:
    """The real client, with `answer` in place of the network: it gets a request's body and gives the message."""

    async def handle(request: Any) -> Any:
        body = json.loads(request.content)
        message = await answer(body)
        if body.get("stream"):
            return http.Response(200, content=event_stream(message), headers={"content-type": "text/event-stream"})
        return http.Response(200, json=message)

    transport = http.AsyncClient(transport=http.MockTransport(handle))
    return Client(api_key="scripted", base_url="http://scripted.invalid", http_client=transport)
