"""Plays recorded exchanges through the real clients, and reads them independently of taskspan."""

import json
import re
from contextlib import suppress
from urllib.parse import unquote

import anthropic

from support import data_path
from support.api import Api, response


def exchanges(name):
    return json.loads(data_path(name).read_bytes())["exchanges"]


def is_call(exchange):
    return "count_tokens" not in exchange["path"]


def requested_model(exchange):
    in_path = re.search(r"/models?/([^/]+?)(/invoke|:rawPredict|:streamRawPredict)", exchange["path"])
    return unquote(in_path[1]) if in_path else exchange["request"]["model"]


def transport(exchange):
    data = exchange["body"].encode()
    pieces = [data[at : at + 1000] for at in range(0, len(data), 1000)]
    return Api(response(pieces, exchange["content_type"], exchange["status"], **exchange["response_headers"]))


def play(exchange, api=None, **client_options):
    """Gives the message, the list of events, or the API's error."""
    path, body = exchange["path"], dict(exchange["request"])
    kind = anthropic.Anthropic
    if "/invoke" in path or "Predict" in path:
        kind = anthropic.AnthropicBedrock if "/invoke" in path else anthropic.AnthropicVertex
    client = (api or transport(exchange)).client(kind, **client_options)
    messages = client.beta.messages if "beta=true" in path else client.messages
    named = {name: body.pop(name) for name in ("messages", "max_tokens", "stream") if name in body}
    body.pop("model", None)
    method = messages.create if is_call(exchange) else messages.count_tokens
    try:
        result = method(model=requested_model(exchange), **named, extra_body=body, timeout=60)
        return list(result) if named.get("stream") else result
    except anthropic.APIStatusError as error:
        return error


def final_message(exchange):
    """The response as one message. Of a streamed block, only what its first event holds."""
    if "event-stream" not in exchange["content_type"]:
        return json.loads(exchange["body"])
    message = {}
    for line in exchange["body"].splitlines():
        with suppress(ValueError):
            event = json.loads(line.removeprefix("data:"))
            if event["type"] == "message_start":
                message = event["message"]
            elif event["type"] == "content_block_start":
                message["content"].append(event["content_block"])
                message["model"] = event["content_block"].get("to", message)["model"]
            elif event["type"] == "message_delta":
                message["stop_reason"] = event["delta"]["stop_reason"]
                message["usage"].update({name: value for name, value in event["usage"].items() if value is not None})
    return message
