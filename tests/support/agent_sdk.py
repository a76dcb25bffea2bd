"""A stand-in for the Claude Agent SDK's CLI, and the frames that it sends."""

import asyncio
import itertools
import json

SONNET, HAIKU = "claude-sonnet-4-6", "claude-haiku-4-5"

_ids = itertools.count(1)
_AGENT_TASK = {"task_type": "local_agent", "description": "A task"}
_LAST_CALL = {"type": "message", "input_tokens": 7, "output_tokens": 7}


class FakeCli:
    """A `Transport` that answers each prompt with the next list of frames.

    An exception in a list is raised, as when the process dies. After a `control_request` it waits for the response.
    """

    def __init__(self, *turns):
        self.turns, self.written, self.is_connected = list(turns), [], False
        self._frames, self._responded = asyncio.Queue(), asyncio.Event()

    def send(self, *frames):
        for frame in frames:
            self._frames.put_nowait(frame)

    async def connect(self):
        self.is_connected = True

    async def write(self, data):
        self.written.append(message := json.loads(data))
        if message["type"] == "control_request":
            response = {"subtype": "success", "request_id": message["request_id"], "response": {}}
            self.send({"type": "control_response", "response": response})
        elif message["type"] == "control_response":
            self._responded.set()
        elif self.turns:
            self.send(*self.turns.pop(0))

    async def read_messages(self):
        while (frame := await self._frames.get()) is not None:
            if isinstance(frame, Exception):
                raise frame
            self._responded.clear()
            yield frame
            if frame["type"] == "control_request":
                await self._responded.wait()

    async def end_input(self):
        self.send(None)

    async def close(self):
        self.is_connected = False

    def is_ready(self):
        return self.is_connected


def system(subtype, **fields):
    return {"type": "system", "subtype": subtype, "session_id": "session-1", "uuid": str(next(_ids)), **fields}


def init(version="2.1.358", model=SONNET):
    return system("init", claude_code_version=version, model=model)


def task_started(call):
    return system("task_started", task_id=f"task-{call['id']}", tool_use_id=call["id"], **_AGENT_TASK)


def task_ended(call, status="completed"):
    task = {"task_id": f"task-{call['id']}", "tool_use_id": call["id"], "output_file": ""}
    return system("task_notification", **task, status=status, summary="Found it.")


def assistant(block, input=100, *, model=SONNET, within=None, id=None, **fields):
    """Its count of output tokens is a placeholder, as in the real frames."""
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    usage = {"input_tokens": input, "output_tokens": 1}
    message = {"id": id or f"msg_{next(_ids)}", "model": model, "content": [block], "stop_reason": None, "usage": usage}
    return {"type": "assistant", "message": message, **_place(within), **fields}


def stream_event(kind, **fields):
    return {"type": "stream_event", "uuid": str(next(_ids)), "event": {"type": kind, **fields}, **_place(None)}


def answered(call, content="ok", *, within=None, is_error=False, **report):
    block = {"type": "tool_result", "tool_use_id": call["id"], "content": content, "is_error": is_error}
    message = {"role": "user", "content": [block]}
    return {"type": "user", "message": message, "tool_use_result": report or None, **_place(within)}


def result(own, total=None, **fields):
    """`own` is the input and output of this prompt's main loop, and `total` the running total of each model."""
    by_model = {SONNET: own} if total is None else total
    names = ("inputTokens", "outputTokens", "cacheCreationInputTokens")
    return {
        "type": "result",
        "subtype": "success",
        "is_error": False,
        "result": "Done.",
        "session_id": "session-1",
        "duration_ms": 1,
        "duration_api_ms": 1,
        "num_turns": 1,
        "total_cost_usd": 99.0,
        "usage": {"input_tokens": own[0], "output_tokens": own[1], "iterations": [_LAST_CALL]},
        "modelUsage": {model: dict(zip(names, counts, strict=False)) for model, counts in by_model.items()},
        **fields,
    }


def mcp_request(method, **params):
    number = next(_ids)
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    message |= {} if method.startswith("notifications") else {"id": number}
    request = {"subtype": "mcp_message", "server_name": "shop", "message": message}
    return {"type": "control_request", "request_id": str(number), "request": request}


def _place(within):
    return {"parent_tool_use_id": within and within["id"], "session_id": "session-1"}
