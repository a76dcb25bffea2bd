"""Recorded support conversations, and a hand-written loop that holds one again with the real client.

The file has one conversation on each line: `messages` in OpenAI's chat format, and the `customer` whom they are about.
"""

import json
import os
import uuid
from pathlib import Path

import traffic

PATH = Path(os.environ.get("TASKSPAN_TEST_DATA", "."), "conversations", "airline.jsonl")
CHARACTERS_IN_A_TOKEN = 4


def is_available():
    """Without TASKSPAN_TEST_DATA, says that the recordings are skipped. With it, a missing file is an error."""
    if not os.environ.get("TASKSPAN_TEST_DATA"):
        print("The recorded conversations are skipped, since TASKSPAN_TEST_DATA does not name their folder.")
        return False
    if not PATH.exists():
        raise SystemExit(f"There is no file {PATH}. Check TASKSPAN_TEST_DATA.")
    return True


def read(path=PATH):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def tools_of(conversations):
    """The recordings have no tool definitions, so each is made from the arguments that the tool was called with."""
    properties = {}
    for conversation in conversations:
        for message in conversation["messages"]:
            for block in tool_uses(message):
                for argument in block["input"]:
                    properties.setdefault(block["name"], {})[argument] = {"description": traffic.prose(8, 0)}
    return [
        {"name": name, "description": traffic.prose(25, 0), "input_schema": {"type": "object", "properties": arguments}}
        for name, arguments in properties.items()
    ]


def tool_uses(message):
    """A message's tool calls as blocks. They get new ids, since the recorded ones repeat."""
    functions = [call["function"] for call in message.get("tool_calls") or ()]
    return [
        {
            "type": "tool_use",
            "id": f"toolu_{uuid.uuid4().hex[:24]}",
            "name": function["name"],
            "input": json.loads(function["arguments"]),
        }
        for function in functions
    ]


class Conversation:
    """One recording, with the prompt cache on. The scripted model gives the recorded replies."""

    def __init__(self, recording, tools, **options):
        system, *self.messages = recording["messages"]
        self.fields = {"system": system["content"], "tools": tools, "cache_control": {"type": "ephemeral"}}
        replies = [json.dumps(reply).encode() for reply in self.replies()]
        self.calls = len(replies)
        bodies = iter(replies)
        self.client = traffic.client(lambda: [next(bodies)], **options)

    def replies(self):
        """Each reply reads from the cache what the last request sent, and writes the rest."""
        cached = 0
        sent = tokens_in(self.fields)
        for message in self.messages:
            if message["role"] == "assistant":
                blocks = [traffic.said(message["content"])] if message.get("content") else []
                cache = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": sent - cached}
                yield traffic.reply(*blocks, *tool_uses(message), output_tokens=tokens_in(message), **cache)
                cached = sent
            sent += tokens_in(message)

    def run(self):
        history = []
        asked = []
        for message in self.messages:
            if message["role"] == "assistant":
                answer = self.client.messages.create(
                    model=traffic.MODEL, max_tokens=1000, messages=history, **self.fields
                )
                history.append({"role": "assistant", "content": answer.content})
                asked = [block.id for block in answer.content if block.type == "tool_use"]
            elif message["role"] == "tool":
                result = {"type": "tool_result", "tool_use_id": asked.pop(0), "content": message["content"]}
                history.append({"role": "user", "content": [result]})
            else:
                history.append({"role": "user", "content": message["content"]})


def tokens_in(data):
    return len(json.dumps(data)) // CHARACTERS_IN_A_TOKEN
