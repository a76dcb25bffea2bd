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
from taskspan._reading.tree.content import Content, Part, as_parts, part_text
from taskspan._reading.tree.inputs import Inputs
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.task_tree import TaskTree

_LARGE_TOKENS = 50
_LARGE_SHARE = 0.1


class Change(Struct):
    """One setting in which an agent differs between the runs. `a` and `b` are its values in each run."""

    agent: str | None
    what: str
    a: list[str]
    b: list[str]
    details: list[str]
    """Changed lines of the prompt, or the tools that were added, removed or changed."""


class Divergence(Struct):
    """A difference in what two runs did. A step is `None` where only the other run has it."""

    what: str
    step_a: Node | None
    step_b: Node | None
    a: str | None = None
    b: str | None = None


class TokenDivergence(Struct):
    """A turn whose tokens differ between two runs. `what` is `input tokens` or `output tokens`."""

    what: str
    step_a: Node
    step_b: Node
    a: int
    b: int

    @property
    def is_large(self) -> bool:
        """Whether the difference is more than other words for the same thing would make."""
        return abs(self.a - self.b) >= max(_LARGE_TOKENS, _LARGE_SHARE * min(self.a, self.b))


def narrowed(task: TaskTree, other: TaskTree) -> TaskTree:
    """The one subagent of `task` that `other` is a lone run of, as after a replay. Otherwise the whole task."""
    if other.head is None or task.agent == other.agent:
        return task
    named = [span for span in task.spans if span.kind == "agent" and span.subject == other.agent]
    return TaskTree(task.trace, named, named[0]) if len(named) == 1 else task


def pseudonyms_of(task: TaskTree) -> set[str]:
    pseudonyms: set[str] = set()
    for span in task.spans:
        for value in span.attributes.values():
            if isinstance(value, str):
                pseudonyms.update(match[0] for match in marks.PSEUDONYM.finditer(value))
    return pseudonyms


class Side:
    """One of the two runs. Unless both were masked with the `same_key`, pseudonyms are compared by kind alone."""

    def __init__(self, task: TaskTree, steps: list[Node], same_key: bool) -> None:
        self.task = task
        self._same_key = same_key
        self._inputs = Inputs(task.trace)
        self.inside: defaultdict[Node | None, list[Node]] = defaultdict(list)
        """The steps directly inside each agent or tool, by their start. `None` has the outermost steps."""
        self.turns: defaultdict[str | None, list[Node]] = defaultdict(list)
        """The model calls of each agent, by the agent's name."""
        for step in sorted(steps, key=lambda step: step.span.start):
            if step.span.kind in ("agent", "model", "tool"):
                self.inside[step.owner].append(step)
            if step.span.kind == "model":
                self.turns[step.agent].append(step)

    def values(self, agent: str | None, key: str) -> list[str]:
        """Return the distinct values of an attribute on the agent's model calls, in order of first use."""
        texts = (step.span.text(key) for step in self.turns[agent])
        return list(dict.fromkeys(text for text in texts if text))

    def prompt(self, agent: str | None) -> list[str] | None:
        """Return the lines of the agent's distinct system prompts, or `None` if no prompt is recorded."""
        prompts = self._distinct([self._inputs.of(step.span).system for step in self.turns[agent]])
        if not prompts:
            return None
        texts = [self._comparable_text(as_parts(prompt.value)) for prompt in prompts]
        return [line for text in dict.fromkeys(texts) for line in text.splitlines()]

    def tools(self, agent: str | None) -> dict[str, str] | None:
        """Return the definition of each of the agent's tools by name, or `None` if no list of tools is recorded."""
        tool_lists = self._distinct([self._inputs.of(step.span).tools for step in self.turns[agent]])
        if not tool_lists:
            return None
        definitions = {}
        for tool_list in tool_lists:
            for tool in as_parts(tool_list.value):
                definitions[str(tool.get("name"))] = self._comparable(tool)
        return definitions

    def _comparable_text(self, parts: list[Part]) -> str:
        return self._comparable("\n".join(map(part_text, parts)))

    def _comparable_content(self, recorded: Content | None) -> str | None:
        return self._comparable(recorded.value) if recorded else None

    def _comparable(self, value: Any) -> str:
        """Return the value as text that is equal in both runs if the value is, whatever the order of its keys."""
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, sort_keys=True)
        return text if self._same_key else marks.PSEUDONYM.sub(r"<\1>", text)

    @staticmethod
    def _distinct(contents: list[Content | None]) -> list[Content]:
        """Drop the repeats and the `None`s. Turns that inherit a prompt or a list of tools share one object."""
        return list({id(recorded): recorded for recorded in contents if recorded}.values())

    def given(self, step: Node) -> dict[str, str | None]:
        """What went into a step. `None` where it is not recorded."""
        if step.span.kind != "model":
            name = "brief" if step.span.kind == "agent" else "arguments"
            return {name: self._comparable_content(content.received(step.span))}
        added = self._inputs.of(step.span).own
        if not added:
            return {"input": None}
        # The earlier messages were compared on the turn that added them.
        return {"input": self._comparable_text(added[-1]["parts"])}

    def outcome(self, step: Node) -> dict[str, str | None]:
        """What came out of a step, in the order in which it is compared. `None` where it is not recorded."""
        span = step.span
        outcome: dict[str, str | None] = {"error": span.error_type or "none"}
        if span.kind != "model":
            outcome["result"] = self._comparable_content(content.returned(span))
            return outcome
        outcome |= {"requested tools": None, "stop reason": span.stop_reason, "tool calls": None, "output": None}
        if span.ours:
            outcome["requested tools"] = ", ".join(span.requested_tools) or "none"
        output = content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES)
        if output is None:
            return outcome
        parts = [part for message in output for part in message["parts"]]
        calls = [f"{part.get('name')} {self._comparable(part.get('arguments'))}" for part in parts if _is_call(part)]
        outcome["tool calls"] = "\n".join(calls) or "none"
        # What a model says while it calls tools varies from run to run, and decides nothing.
        if not calls:
            text = "".join(part_text(part) for part in parts if part.get("type") == "text")
            outcome["output"] = self._comparable(text)
        return outcome


def changes(a: Side, b: Side) -> Iterator[Change]:
    """Yield the settings that differ. Agents are paired by name, unless each run has only one."""
    pairs = [(agent, agent) for agent in a.turns if agent in b.turns]
    if not pairs and len(a.turns) == len(b.turns) == 1:
        pairs = list(zip(a.turns, b.turns, strict=True))
    if a.turns.keys() != b.turns.keys():
        yield Change(None, "agents", [*filter(None, a.turns)], [*filter(None, b.turns)], [])
    for left, right in pairs:
        changed_lines = _changed_lines(a.prompt(left), b.prompt(right))
        changed_tools = _changed_tools(a.tools(left), b.tools(right))
        same_model = a.values(left, sc.GEN_AI_REQUEST_MODEL) == b.values(right, sc.GEN_AI_REQUEST_MODEL)
        for what, key, details in (
            ("model", sc.GEN_AI_REQUEST_MODEL, []),
            ("answering model", sc.GEN_AI_RESPONSE_MODEL, []),
            ("max_tokens", sc.GEN_AI_REQUEST_MAX_TOKENS, []),
            ("effort", sc.GEN_AI_REQUEST_REASONING_LEVEL, []),
            ("thinking", sc.ANTHROPIC_THINKING_TYPE, []),
            ("prompt version", sc.GEN_AI_PROMPT_VERSION, []),
            ("prompt", sc.TASKSPAN_PROMPT_HASH, changed_lines),
            ("tools", sc.TASKSPAN_TOOLS_HASH, changed_tools),
        ):
            before = a.values(left, key)
            after = b.values(right, key)
            # The answering model matters only if both runs asked for the same model and both got an answer.
            if key == sc.GEN_AI_RESPONSE_MODEL and not (same_model and before and after):
                continue
            # Other libraries write no hashes, so their content decides.
            if set(before) != set(after) or (details and not before):
                yield Change(left, what, before, after, details)


def _changed_lines(a: list[str] | None, b: list[str] | None) -> list[str]:
    if a is None or b is None:
        return []
    # The first two lines of a diff are its header.
    lines = list(difflib.unified_diff(a, b, n=0, lineterm=""))[2:]
    return [f"{line[0]} {line[1:]}" for line in lines if line[0] != "@"]


def _changed_tools(a: dict[str, str] | None, b: dict[str, str] | None) -> list[str]:
    """Return a line for each tool that was removed (`-`), added (`+`) or changed (`~`)."""
    if a is None or b is None:
        return []
    lines = [f"- {name}" for name in a if name not in b]
    lines += [f"+ {name}" for name in b if name not in a]
    lines += [f"~ {name}" for name in a if name in b and a[name] != b[name]]
    if not lines and list(a) != list(b):
        return ["~ the order of the tools"]
    return lines


def first_divergence(a: Side, b: Side) -> Divergence | None:
    """Return the earliest difference, by the first run's clock, after pairing the steps of the runs level by level."""
    # Each has a time, then a rank: at one instant, an inner step's end comes first, and an outer step's start.
    candidates: list[tuple[tuple[int, int], Divergence]] = []
    pending: list[tuple[Node | None, Node | None]] = [(None, None)]
    while pending:
        owner_a, owner_b = pending.pop()
        pairs = _paired(a, a.inside[owner_a], b, b.inside[owner_b])
        time = owner_a.span.start if owner_a else a.task.start
        for right in b.inside[owner_b]:
            left = pairs.get(right)
            if left is None:
                candidates.append(((time, 1), Divergence("only in the second run", None, right)))
                continue
            time = max(time, left.span.end)
            pending.append((left, right))
            in_input = _first_difference(left, a.given(left), right, b.given(right))
            if in_input:
                candidates.append(((left.span.start, left.depth), in_input))
            in_outcome = _first_difference(left, a.outcome(left), right, b.outcome(right))
            if in_outcome:
                candidates.append(((left.span.end, -left.depth), in_outcome))
        matched = set(pairs.values())
        for left in a.inside[owner_a]:
            if left not in matched:
                candidates.append(((left.span.start, left.depth), Divergence("only in the first run", left, None)))
    if not candidates:
        return None
    _, earliest = min(candidates, key=lambda candidate: candidate[0])
    return earliest


def first_token_divergence(a: Side, b: Side) -> TokenDivergence | None:
    """Return the first turn whose tokens differ by much or, if there is none, the first whose tokens differ at all."""
    divergences = []
    for left, right in sorted(_paired_turns(a, b), key=lambda pair: pair[0].span.start):
        first = left.span.spend
        second = right.span.spend
        if not (first and second) or left.span.played_back or right.span.played_back:
            continue
        if first.has_input and second.has_input and first.input != second.input:
            divergences.append(TokenDivergence("input tokens", left, right, first.input, second.input))
        if first.has_output and second.has_output and first.output != second.output:
            divergences.append(TokenDivergence("output tokens", left, right, first.output, second.output))
    large = [divergence for divergence in divergences if divergence.is_large]
    return next(iter(large or divergences), None)


def _paired_turns(a: Side, b: Side) -> Iterator[tuple[Node, Node]]:
    """Yield each model call of run A with its counterpart in run B, subagents included, in no order of time."""
    pending: list[tuple[Node | None, Node | None]] = [(None, None)]
    while pending:
        owner_a, owner_b = pending.pop()
        for right, left in _paired(a, a.inside[owner_a], b, b.inside[owner_b]).items():
            pending.append((left, right))
            if left.span.kind == "model":
                yield left, right


def _first_difference(left: Node, a: dict[str, str | None], right: Node, b: dict[str, str | None]) -> Divergence | None:
    """Return the first field that both steps have recorded and in which they differ."""
    for what in a:
        if a[what] is not None and b[what] is not None and a[what] != b[what]:
            return Divergence(what, left, right, a[what], b[what])
    return None


def _paired(a: Side, lefts: list[Node], b: Side, rights: list[Node]) -> dict[Node, Node]:
    """Map each right step to its left step. Parallel steps start in any order, so equal inputs are paired first."""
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
    """Yield each step with the key that its counterpart must have: its turn, kind, name and perhaps its input."""
    turn = 0
    for step in steps:
        kind = step.span.kind
        turn += kind == "model"
        # Two tasks are compared whatever their agents are called, and two turns whatever their models.
        is_head = kind == "agent" and step.span is side.task.head
        name = "" if kind == "model" or is_head else step.span.subject
        given = tuple(side.given(step).values()) if by_input else ()
        yield (turn, kind, name, given), step


def _is_call(part: dict[str, Any]) -> bool:
    return part.get("type") == "tool_call"
