"""What differs between two runs: in how their agents were set up, and in what they then did."""

import difflib
import json
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._content import marks
from taskspan._reading.tree import content
from taskspan._reading.tree.content import Content, as_parts, part_text
from taskspan._reading.tree.inputs import Inputs
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.task_tree import TaskTree


class Change(Struct):
    agent: str | None
    what: str
    a: list[str]
    b: list[str]
    details: list[str]
    """Changed lines of the prompt, or the tools that were added, removed or changed."""


class Divergence(Struct):
    what: str
    step_a: Node | None
    step_b: Node | None
    a: str | None = None
    b: str | None = None


def narrowed(task: TaskTree, other: TaskTree) -> TaskTree:
    """The one subagent of `task` that `other` is a lone run of, as after a replay. Otherwise the whole task."""
    if other.head is None or task.agent == other.agent:
        return task
    named = [span for span in task.spans if span.kind == "agent" and span.subject == other.agent]
    return TaskTree(task.trace, named, named[0]) if len(named) == 1 else task


def pseudonyms_of(task: TaskTree) -> set[str]:
    texts = (value for span in task.spans for value in span.attributes.values() if isinstance(value, str))
    return {found[0] for text in texts for found in marks.PSEUDONYM.finditer(text)}


class Side:
    """One of the two runs. Unless both were masked with the `same_key`, pseudonyms are compared by kind alone."""

    def __init__(self, task: TaskTree, steps: list[Node], same_key: bool) -> None:
        self.task, self._same_key = task, same_key
        self._inputs = Inputs(task.trace)
        self.inside: defaultdict[Node | None, list[Node]] = defaultdict(list)
        self.turns: defaultdict[str | None, list[Node]] = defaultdict(list)
        for step in sorted(steps, key=lambda step: step.span.start):
            if step.span.kind in ("agent", "model", "tool"):
                self.inside[step.owner].append(step)
            if step.span.kind == "model":
                self.turns[step.agent].append(step)

    def values(self, agent: str | None, key: str) -> list[str]:
        return list(dict.fromkeys(filter(None, (step.span.text(key) for step in self.turns[agent]))))

    def prompt(self, agent: str | None) -> list[str] | None:
        found = self._distinct([self._inputs.of(step.span).system for step in self.turns[agent]])
        texts = dict.fromkeys(self._comparable("\n".join(map(part_text, as_parts(each.value)))) for each in found)
        return [line for text in texts for line in text.splitlines()] if found else None

    def tools(self, agent: str | None) -> dict[str, str] | None:
        found = self._distinct([self._inputs.of(step.span).tools for step in self.turns[agent]])
        tools = (tool for each in found for tool in as_parts(each.value))
        return {str(tool.get("name")): self._comparable(tool) for tool in tools} if found else None

    def _comparable(self, value: Any) -> str:
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
        return text if self._same_key else marks.PSEUDONYM.sub(r"<\1>", text)

    @staticmethod
    def _distinct(contents: list[Content | None]) -> list[Content]:
        return list({id(each): each for each in contents if each}.values())

    def given(self, step: Node) -> dict[str, str | None]:
        """What went into a step. `None` where it is not recorded."""
        if step.span.kind != "model":
            name = "brief" if step.span.kind == "agent" else "arguments"
            return {name: self._comparable(found.value) if (found := content.received(step.span)) else None}
        # The earlier messages were compared on the turn that added them.
        last = (self._inputs.of(step.span).own or [])[-1:]
        return {"input": self._comparable("\n".join(map(part_text, last[0]["parts"]))) if last else None}

    def outcome(self, step: Node) -> dict[str, str | None]:
        span = step.span
        error = {"error": span.error_type or "none"}
        if span.kind != "model":
            return error | {"result": self._comparable(found.value) if (found := content.returned(span)) else None}
        output = content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES)
        parts = [part for message in output or () for part in message["parts"]]
        calls = [f"{part.get('name')} {self._comparable(part.get('arguments'))}" for part in parts if _is_call(part)]
        text = self._comparable("".join(part_text(part) for part in parts if part.get("type") == "text"))
        return error | {
            "requested tools": ", ".join(span.requested_tools) or "none" if span.ours else None,
            "stop reason": span.stop_reason,
            "tool calls": None if output is None else "\n".join(calls) or "none",
            # What a model says while it calls tools varies from run to run, and decides nothing.
            "output": None if output is None or calls else text,
        }


def changes(a: Side, b: Side) -> Iterator[Change]:
    pairs = [(agent, agent) for agent in a.turns if agent in b.turns]
    if not pairs and len(a.turns) == len(b.turns) == 1:
        pairs = list(zip(a.turns, b.turns, strict=True))
    if a.turns.keys() != b.turns.keys():
        yield Change(None, "agents", [*filter(None, a.turns)], [*filter(None, b.turns)], [])
    for left, right in pairs:
        prompts, tools = (a.prompt(left), b.prompt(right)), (a.tools(left), b.tools(right))
        for what, key, details in (
            ("model", sc.GEN_AI_REQUEST_MODEL, []),
            ("answering model", sc.GEN_AI_RESPONSE_MODEL, []),
            ("max_tokens", sc.GEN_AI_REQUEST_MAX_TOKENS, []),
            ("effort", sc.GEN_AI_REQUEST_REASONING_LEVEL, []),
            ("thinking", sc.ANTHROPIC_THINKING_TYPE, []),
            ("prompt version", sc.GEN_AI_PROMPT_VERSION, []),
            ("prompt", sc.TASKSPAN_PROMPT_HASH, _changed_lines(*prompts)),
            ("tools", sc.TASKSPAN_TOOLS_HASH, _changed_tools(*tools)),
        ):
            before, after = a.values(left, key), b.values(right, key)
            if key == sc.GEN_AI_RESPONSE_MODEL and (
                not (before and after)
                or a.values(left, sc.GEN_AI_REQUEST_MODEL) != b.values(right, sc.GEN_AI_REQUEST_MODEL)
            ):
                continue
            # Other libraries write no hashes, so their content decides.
            if set(before) != set(after) or (details and not before):
                yield Change(left, what, before, after, details)


def _changed_lines(a: list[str] | None, b: list[str] | None) -> list[str]:
    lines = list(difflib.unified_diff(a, b, n=0, lineterm=""))[2:] if a is not None and b is not None else []
    return [f"{line[0]} {line[1:]}" for line in lines if line[0] != "@"]


def _changed_tools(a: dict[str, str] | None, b: dict[str, str] | None) -> list[str]:
    if a is None or b is None:
        return []
    found = [f"- {name}" for name in a if name not in b] + [f"+ {name}" for name in b if name not in a]
    found += [f"~ {name}" for name in a if a[name] != b.get(name, a[name])]
    return found or ([] if list(a) == list(b) else ["~ the order of the tools"])


def first_divergence(a: Side, b: Side) -> Divergence | None:
    """The earliest difference, by the first run's clock."""
    found: list[tuple[int, int, Divergence]] = []
    pending: list[tuple[Node | None, Node | None]] = [(None, None)]
    while pending:
        owner_a, owner_b = pending.pop()
        pairs = _paired(a, a.inside[owner_a], b, b.inside[owner_b])
        time = owner_a.span.start if owner_a else a.task.start
        for right in b.inside[owner_b]:
            if (left := pairs.get(right)) is None:
                found.append((time, 1, Divergence("only in the second run", None, right)))
                continue
            time = max(time, left.span.end)
            pending.append((left, right))
            # At one instant, an inner step's end comes first, and an outer step's start.
            found += [
                (left.span.start, left.depth, each) for each in _differing(left, a.given(left), right, b.given(right))
            ]
            found += [
                (left.span.end, -left.depth, each)
                for each in _differing(left, a.outcome(left), right, b.outcome(right))
            ]
        matched = set(pairs.values())
        found += [
            (left.span.start, left.depth, Divergence("only in the first run", left, None))
            for left in a.inside[owner_a]
            if left not in matched
        ]
    return min(found, key=lambda each: each[:2])[2] if found else None


def _differing(left: Node, a: dict[str, str | None], right: Node, b: dict[str, str | None]) -> list[Divergence]:
    known = (what for what in a if a[what] is not None and b[what] is not None)
    return [Divergence(what, left, right, a[what], b[what]) for what in known if a[what] != b[what]][:1]


def _paired(a: Side, lefts: list[Node], b: Side, rights: list[Node]) -> dict[Node, Node]:
    """The left step for each right one. Parallel steps start in any order, so those given the same come first."""
    pairs: dict[Node, Node] = {}
    for by_input in (True, False):
        waiting: defaultdict[object, deque[Node]] = defaultdict(deque)
        taken = set(pairs.values())
        for key, left in _keyed(a, lefts, by_input):
            if left not in taken:
                waiting[key].append(left)
        for key, right in _keyed(b, rights, by_input):
            if right not in pairs and waiting[key]:
                pairs[right] = waiting[key].popleft()
    return pairs


def _keyed(side: Side, steps: list[Node], by_input: bool) -> Iterator[tuple[object, Node]]:
    turn = 0
    for step in steps:
        kind = step.span.kind
        turn += kind == "model"
        # Two tasks are compared whatever their agents are called, and two turns whatever their models.
        name = "" if kind == "model" or (kind == "agent" and step.span is side.task.head) else step.span.subject
        yield (turn, kind, name, *(side.given(step).values() if by_input else ())), step


def _is_call(part: dict[str, Any]) -> bool:
    return part.get("type") == "tool_call"
