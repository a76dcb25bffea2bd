"""The real anthropic clients on a scripted transport."""

import itertools
import json

import anthropic
import pytest

from taskspan._sources.anthropic.transport import http

MODEL = "claude-sonnet-4-6"
"""$3 in, $15 out, $0.30 a cache read, $3.75 and $6 a cache write, for a million tokens."""

SDK_TRACES = hasattr(anthropic.Anthropic, "open_telemetry")
needs_sdk_tracing = pytest.mark.skipif(not SDK_TRACES, reason="this anthropic has no tracing of its own")

HELLO = [{"role": "user", "content": "Hello"}]

_ids = itertools.count(1)


def text(words):
    return {"type": "text", "text": words}


def tool_use(name, id=None, **arguments):
    return {"type": "tool_use", "id": id or f"toolu_{next(_ids)}", "name": name, "input": arguments}


def tool_result(block, content="ok", **fields):
    id = block["id"] if isinstance(block, dict) else block.id
    return {"type": "tool_result", "tool_use_id": id, "content": content, **fields}


def message(*content, stop=None, model=MODEL, input=10, output=5, read=0, write=0, **usage):
    blocks = [text(block) if isinstance(block, str) else block for block in content or ["Hi"]]
    tokens = {"input_tokens": input, "output_tokens": output}
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": write}
    return {
        "id": f"msg_{next(_ids)}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": blocks,
        "stop_reason": stop or ("tool_use" if any(block["type"] == "tool_use" for block in blocks) else "end_turn"),
        "stop_sequence": None,
        "usage": {**tokens, **cache, **usage},
    }


def events(reply):
    """The events that stream `reply`, with text and arguments in pieces of 8 characters."""
    start = {**reply, "content": [], "stop_reason": None, "usage": {**reply["usage"], "output_tokens": 1}}
    found = [{"type": "message_start", "message": start}]
    for index, block in enumerate(reply["content"]):
        kind, name, whole, empty = "", "", "", {}
        if block["type"] == "text":
            kind, name, whole, empty = "text_delta", "text", block["text"], {"text": ""}
        elif block.get("input"):
            kind, name, whole, empty = "input_json_delta", "partial_json", json.dumps(block["input"]), {"input": {}}
        found.append({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        for at in range(0, len(whole), 8):
            delta = {"type": kind, name: whole[at : at + 8]}
            found.append({"type": "content_block_delta", "index": index, "delta": delta})
        found.append({"type": "content_block_stop", "index": index})
    usage = {"output_tokens": reply["usage"]["output_tokens"]}
    found.append({"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": usage})
    return [*found, {"type": "message_stop"}]


class Chunks(http.SyncByteStream, http.AsyncByteStream):
    """A body that arrives in pieces, as from a socket. An exception among them is raised in its turn."""

    def __init__(self, pieces):
        self.pieces = pieces

    def __iter__(self):
        for piece in self.pieces:
            if isinstance(piece, Exception):
                raise piece
            yield piece

    async def __aiter__(self):
        for piece in self:
            yield piece


def response(pieces, content_type="application/json", status=200, **headers):
    return http.Response(status, stream=Chunks(pieces), headers={"content-type": content_type, **headers})


def sse(some_events, *then):
    pieces = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode() for event in some_events]
    return response([*pieces, *then], "text/event-stream")


def error(status, kind, words="It failed."):
    body = json.dumps({"type": "error", "error": {"type": kind, "message": words}}).encode()
    return response([body], status=status, **{"retry-after-ms": "1"})


class Api:
    """Answers with `replies` in turn, then with a greeting. A reply is a message, a response, or a function of the
    request's body that gives one; a function stays for all later requests."""

    def __init__(self, *replies):
        self.replies = list(replies)
        self.requests = []

    @property
    def bodies(self):
        return [json.loads(request.content) for request in self.requests]

    def handle(self, request):
        self.requests.append(request)
        body = json.loads(request.content)
        reply = self.replies[0] if self.replies else message()
        if callable(reply):
            reply = reply(body)
        else:
            del self.replies[:1]
        if not isinstance(reply, dict):
            return reply
        return sse(events(reply)) if body.get("stream") else response([json.dumps(reply).encode()])

    def client(self, kind=anthropic.Anthropic, **options):
        return kind(http_client=http.Client(transport=http.MockTransport(self.handle)), **_options(kind, options))

    def async_client(self, kind=anthropic.AsyncAnthropic, **options):
        return kind(http_client=http.AsyncClient(transport=http.MockTransport(self.handle)), **_options(kind, options))


def _options(kind, given):
    if "Bedrock" in kind.__name__:
        access = {"aws_access_key": "a", "aws_secret_key": "b", "aws_region": "eu-west-1"}
    elif "Vertex" in kind.__name__:
        access = {"access_token": "token", "project_id": "project", "region": "global"}
    else:
        access = {"api_key": "test-key"}
    return {**access, "base_url": "http://api.invalid", "max_retries": 0, **given}


def request(**fields):
    return {"model": MODEL, "max_tokens": 100, "messages": HELLO, **fields}


def ask(client, **fields):
    return client.messages.create(**request(**fields))


def turn(reply, *results):
    """The two messages that a loop appends after a response."""
    return [{"role": "assistant", "content": reply.content}, {"role": "user", "content": list(results) or "Go on"}]
