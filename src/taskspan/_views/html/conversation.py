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
    """A value to show, under a name if it has one."""

    name: str
    text: str
    is_json: bool = False


class MessageBlock(NamedTuple):
    """One part of a message. `kind` is `text`, `thinking`, `call`, `result`, `error` or `other`."""

    kind: str
    title: str
    fields: list[Field]


class Message(NamedTuple):
    """A message to show. `role` is the recorded one, but a user's message of only tool results has `tool`."""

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
    """Split a value into fields.

    An object's keys become fields, so that a text inside it is read and searched without JSON's escapes.
    """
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


def _join_cited_text(parts: list[content.Part]) -> list[content.Part]:
    """Citations split one sentence into several text parts, which this puts together again."""
    if not any(part.get("citations") for part in parts if part.get("type") == "text"):
        return parts
    joined: list[content.Part] = []
    for is_text, group in groupby(parts, lambda part: part.get("type") == "text"):
        if is_text:
            text = "".join(map(content.part_text, group))
            joined.append({"type": "text", "content": text})
        else:
            joined.extend(group)
    return joined


class _History:
    """What the conversation has shown of one agent so far."""

    def __init__(self) -> None:
        self.blocks: dict[int, list[MessageBlock]] = {}
        """The blocks of each message, by the message's number. The system prompt is number 0."""
        self.latest: Input | None = None
        """The input of the agent's latest model call."""


class Conversation:
    """Collects the messages of a task's model calls in `threads`, without repeating an agent's history.

    Pass every step to `add` or to `skip`, in the order of the tree.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.threads: list[Thread] = []
        self._inputs = inputs
        self._has_gap = False
        self._tool_names: dict[str, str] = {}
        self._agents: dict[Node | None, tuple[Node | None, int]] = {}
        self._histories: defaultdict[Node | None, _History] = defaultdict(_History)

    def skip(self, step: Node) -> None:
        """Leave a step out, so that later turns do not bring its messages back as their history."""
        agent, _ = self._enclosing_agent(step)
        self._has_gap = True
        if step.span.kind == "model":
            self._histories[agent].latest = self._inputs.of(step.span)

    def add(self, step: Node) -> list[Message]:
        """Add to the threads what the step's agent has not shown yet. Return the messages in the step's own span."""
        agent, depth = self._enclosing_agent(step)
        span = step.span
        if span.kind != "model":
            return []
        model_input = self._inputs.of(span)
        history = self._histories[agent]
        sent = self._input_messages(step, model_input, history)
        recorded_output = content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES) or ()
        output = [self._message(message, step)._replace(is_output=True) for message in recorded_output]

        new = [message for number, message in sent.items() if history.blocks.get(number) != message.blocks]
        new += output
        if span.failed and sent:
            failure = MessageBlock("error", "failed", [Field("", wording.error_line(step))])
            new.append(Message("assistant", [failure], step))
        if new:
            self._thread_for(agent, depth).messages.extend(new)

        history.latest = model_input
        for number, message in sent.items():
            history.blocks[number] = message.blocks
        # The next turn sends the output back, as the messages that follow this input.
        last_number = max([model_input.skipped, *sent])
        for number, message in enumerate(output, start=last_number + 1):
            history.blocks[number] = message.blocks

        in_span = []
        for number, message in sent.items():
            is_system_in_span = number == 0 and sc.GEN_AI_SYSTEM_INSTRUCTIONS in span.attributes
            if is_system_in_span or number > model_input.skipped:
                in_span.append(message)
        return in_span + output

    def _input_messages(self, step: Node, model_input: Input, history: _History) -> dict[int, Message]:
        """Return the system prompt and the input messages that may be new to the agent, by number."""
        # A span leaves out what any earlier span holds, and that may be another agent's.
        is_next_turn = model_input.previous is not None and model_input.previous is history.latest
        if is_next_turn:
            recorded = numbered(model_input.own or [], model_input.skipped)
        else:
            recorded = numbered(model_input.whole())
        messages = {number: self._message(message, step) for number, _, message in recorded}
        if not model_input.system:
            return messages
        system = self._message({"role": "system", "parts": content.as_parts(model_input.system.value)}, step)
        return {0: system, **messages}

    def _thread_for(self, agent: Node | None, depth: int) -> Thread:
        """Return the last thread if the agent can carry on in it, and otherwise start a thread."""
        if self._has_gap:
            remark = "after the steps that are left out"
        elif self.threads and self.threads[-1].agent is agent:
            return self.threads[-1]
        elif self._histories[agent].blocks:
            remark = "continues"
        else:
            remark = ""
        thread = Thread(agent, max(0, depth), remark)
        self.threads.append(thread)
        self._has_gap = False
        return thread

    def _enclosing_agent(self, step: Node) -> tuple[Node | None, int]:
        """Return the agent around a step, and that agent's depth. Also note them for the step's children."""
        agent, depth = self._agents.get(step.parent, (None, -1))
        if step.span.kind == "agent":
            self._agents[step] = (step, depth + 1)
        else:
            self._agents[step] = (agent, depth)
        return agent, depth

    def _message(self, message: content.Message, step: Node) -> Message:
        parts = message["parts"]
        is_results = parts and all(part.get("type") == "tool_call_response" for part in parts)
        role = message["role"]
        if is_results and role != "assistant":
            role = "tool"
        return Message(role, [self._block(part) for part in _join_cited_text(parts)], step)

    def _block(self, part: content.Part) -> MessageBlock:
        """Convert a part. A call's tool name is remembered, because its result carries only the call's id."""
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
