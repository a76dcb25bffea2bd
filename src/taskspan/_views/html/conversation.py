"""Recorded content arranged for a page: values as fields, and model calls as a conversation."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from taskspan import semconv as sc
from taskspan._reading.tree import content
from taskspan._reading.tree.inputs import Input, Inputs, numbered
from taskspan._reading.tree.nodes import Node
from taskspan._views import wording
from taskspan._views.parts import read_part

_ONE_LINE = 100
_MAX_FIELDS = 30


class Field(NamedTuple):
    name: str
    text: str
    is_json: bool = False


class MessageBlock(NamedTuple):
    """One part of a message. `kind` is `text`, `thinking`, `call`, `result`, `error` or `other`."""

    kind: str
    title: str
    fields: list[Field]


class Message(NamedTuple):
    """`role` is the recorded one, except that a user's message made only of tool results has `tool`."""

    role: str
    blocks: list[MessageBlock]
    step: Node
    is_output: bool = False


@dataclass
class Thread:
    """Messages of one agent that follow each other with no other agent's between them."""

    agent: Node | None
    depth: int
    remark: str
    messages: list[Message] = field(default_factory=list)


def fields_of(value: Any) -> list[Field]:
    """An object's keys become fields, so that a text inside it is read and searched without JSON's escapes."""
    if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
        # A tool's result usually reaches the model as JSON inside a string.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    if isinstance(value, dict) and 0 < len(value) <= _MAX_FIELDS:
        return [_field(str(name), item) for name, item in value.items()]
    if isinstance(value, list) and value and all(map(_is_text_part, value)):
        return [_field("", part["content"]) for part in value]
    return [_field("", value)]


def _is_text_part(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"type", "content"} and value["type"] == "text"


def _field(name: str, value: Any) -> Field:
    if isinstance(value, str):
        return Field(name, value)
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > _ONE_LINE:
        # Indenting recurses in Python, where the compact form does not.
        with suppress(RecursionError):
            text = json.dumps(value, ensure_ascii=False, indent=2)
    return Field(name, text, is_json=True)


def _joined(parts: list[content.Part]) -> list[content.Part]:
    """Citations split one sentence into several text parts, which this puts together again."""
    if not any(part.get("citations") for part in parts if part.get("type") == "text"):
        return parts
    joined: list[content.Part] = []
    for is_text, group in groupby(parts, lambda part: part.get("type") == "text"):
        run = list(group)
        joined += [{"type": "text", "content": "".join(map(content.part_text, run))}] if is_text else run
    return joined


class _History:
    """What the conversation has shown of one agent so far."""

    def __init__(self) -> None:
        self.blocks: dict[int, list[MessageBlock]] = {}
        """By the message's number. The system prompt is 0."""
        self.latest: Input | None = None


class Conversation:
    """The messages of a task's model calls. Give it the steps in the order of the tree."""

    def __init__(self, inputs: Inputs) -> None:
        self.threads: list[Thread] = []
        self._inputs = inputs
        self._has_gap = False
        self._tool_names: dict[str, str] = {}
        self._agents: dict[Node | None, tuple[Node | None, int]] = {}
        self._histories: defaultdict[Node | None, _History] = defaultdict(_History)

    def skip(self, step: Node) -> None:
        """Leave a step out, so that later turns do not bring its messages back as their history."""
        agent, _ = self._place(step)
        self._has_gap = True
        if step.span.kind == "model":
            self._histories[agent].latest = self._inputs.of(step.span)

    def add(self, step: Node) -> list[Message]:
        """Gives what the step's own span holds. The threads get only what its agent has not shown before."""
        agent, depth = self._place(step)
        if step.span.kind != "model":
            return []
        seen, history = self._inputs.of(step.span), self._histories[agent]
        # A span leaves out what any earlier span holds, and that may be another agent's.
        is_next_turn = seen.previous is not None and seen.previous is history.latest
        messages = numbered(seen.own or [], seen.skipped) if is_next_turn else numbered(seen.whole())
        given = {number: self._message(message, step) for number, _, message in messages}
        if seen.system:
            given = {0: self._message({"role": "system", "parts": content.as_parts(seen.system.value)}, step)} | given
        produced = content.messages(step.span, sc.GEN_AI_OUTPUT_MESSAGES) or ()
        output = [self._message(each, step)._replace(is_output=True) for each in produced]
        new = [message for number, message in given.items() if history.blocks.get(number) != message.blocks] + output
        if step.span.failed and given:
            new.append(
                Message("assistant", [MessageBlock("error", "failed", [Field("", wording.error_line(step))])], step)
            )
        if new:
            if self._has_gap or not self.threads or self.threads[-1].agent is not agent:
                remark = "after the steps that are left out" if self._has_gap else "continues" if history.blocks else ""
                self.threads.append(Thread(agent, max(0, depth), remark))
                self._has_gap = False
            self.threads[-1].messages += new
        history.latest = seen
        for number, message in (*given.items(), *enumerate(output, start=max([seen.skipped, *given]) + 1)):
            history.blocks[number] = message.blocks
        has_system = sc.GEN_AI_SYSTEM_INSTRUCTIONS in step.span.attributes
        return [each for number, each in given.items() if number > seen.skipped or (has_system and not number)] + output

    def _place(self, step: Node) -> tuple[Node | None, int]:
        """The agent around a step, and how many agents are around that one."""
        agent, depth = self._agents.get(step.parent, (None, -1))
        self._agents[step] = (step, depth + 1) if step.span.kind == "agent" else (agent, depth)
        return agent, depth

    def _message(self, message: content.Message, step: Node) -> Message:
        parts = message["parts"]
        is_results = parts and all(part.get("type") == "tool_call_response" for part in parts)
        role = "tool" if is_results and message["role"] != "assistant" else message["role"]
        return Message(role, [self._block(part) for part in _joined(parts)], step)

    def _block(self, part: content.Part) -> MessageBlock:
        shown = read_part(part)
        match shown.kind:
            case "text":
                return MessageBlock("text", "", [_field("", shown.value)])
            case "thinking":
                return MessageBlock("thinking", "thinking", [_field("", shown.value)])
            case "call":
                self._tool_names[shown.call_id] = shown.name
                return MessageBlock("call", f"calls {shown.name}", fields_of(shown.value))
            case "result" | "error":
                name = self._tool_names.get(shown.call_id, "tool")
                verb = "failed" if shown.kind == "error" else "returned"
                return MessageBlock(shown.kind, f"{name} {verb}", fields_of(shown.value))
        return MessageBlock("other", shown.name, fields_of(shown.value) if shown.value else [])
