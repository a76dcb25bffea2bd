"""Follows a fact through a run, to the first step that received it and did not pass it on.

A model call that had the fact has not dropped it while a later call of the same agent still has it. A tool has not
dropped its arguments by not repeating them. An agent or a tool drops what it was told, or what a step inside it gave
back, if its result lacks it.
"""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._reading.query.text_search import Excerpt, TextSearch
from taskspan._reading.tree import content
from taskspan._reading.tree.content import NOT_RECORDED, Content, Message, gap_in, part_text
from taskspan._reading.tree.inputs import Input, Inputs
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.task_tree import TaskTree

Verdict = Literal["dropped", "answered", "never_returned", "unknown"]

_SIDES = {"agent": ("brief", "agent result"), "tool": ("tool arguments", "tool result")}
_NOT_SAID = {"reasoning": "thinking", "server_tool_call_response": "server tool result"}


class Sighting(Struct):
    step: Node
    where: str
    time: int
    excerpt: Excerpt


class ContentGap(Struct):
    step: Node
    where: str
    reason: str


class FactTrace(Struct):
    verdict: Verdict
    sightings: list[Sighting]
    drops: list[Node]
    """The first is the one to blame. None of the others holds an earlier one."""
    not_sent_to: Node | None
    """The same agent's next model call after the turn to blame. Its input no longer had the fact."""
    uninformed: list[Node]
    """Subagents that started after the fact appeared, with a brief that lacks it."""
    gaps: list[ContentGap]
    masks: list[str]
    may_be_masked: bool


class _Flow(Struct):
    """What went into a step and came out. `passed` is `None` where the trace cannot tell."""

    received: bool = False
    passed: bool | None = None
    only_in_prompt: bool = False
    in_brief: bool = False


def trace_fact(task: TaskTree, steps: list[Node], wanted: TextSearch) -> FactTrace:
    return _FactTracer(task, steps, wanted).run()


class _FactTracer:
    def __init__(self, task: TaskTree, steps: list[Node], wanted: TextSearch) -> None:
        self._task = task
        self._wanted = wanted
        self._steps = [step for step in steps if step.span.kind in ("agent", "model", "tool")]
        self._inside: defaultdict[Node | None, list[Node]] = defaultdict(list)
        for step in sorted(self._steps, key=lambda step: (step.span.end, -step.depth)):
            self._inside[step.owner].append(step)
        self._sightings: list[Sighting] = []
        self._gaps: list[ContentGap] = []
        self._flows: dict[Node, _Flow] = {}
        self._uninformed: list[Node] = []
        self._first_hit: dict[Input, tuple[int, Excerpt]] = {}
        self._prompts: dict[int, Excerpt | None] = {}

    def run(self) -> FactTrace:
        inputs = Inputs(self._task.trace)
        for step in self._steps:
            if step.span.kind == "model":
                inputs.of(step.span)
        for each in inputs.known.values():
            self._search_history(each)
        # Children first, since an agent with no recorded result is judged by its last step.
        for step in reversed(self._steps):
            self._flows[step] = (
                self._model(step, inputs.of(step.span)) if step.span.kind == "model" else self._code(step)
            )
        self._sightings.sort(key=_in_order)
        self._gaps.sort(key=lambda gap: gap.step.span.start)
        drops, may_be_masked = self._drops(), self._wanted.may_be_masked()
        verdict: Verdict
        if not self._sightings:
            verdict = "unknown" if self._gaps or may_be_masked or not self._task.is_whole else "never_returned"
        elif self._task.complete and self._last_passed(None):
            verdict = "answered"
        else:
            verdict = "dropped" if drops else "unknown"
        first = self._sightings[0].time if self._sightings else self._task.end + 1
        uninformed = [step for step in reversed(self._uninformed) if step.span.start >= first]
        not_sent_to = self._next_turn(drops[0]) if verdict == "dropped" else None
        masks = [*self._wanted.masks]
        return FactTrace(verdict, self._sightings, drops, not_sent_to, uninformed, self._gaps, masks, may_be_masked)

    def _next_turn(self, step: Node) -> Node | None:
        turns = (each for each in self._inside[step.owner] if each.span.kind == step.span.kind == "model")
        return next((each for each in turns if each is not step and each.span.start >= step.span.end), None)

    def _search_history(self, each: Input) -> None:
        """Keep only the first message that has the fact, so that no message is searched twice."""
        inherited = self._first_hit.get(each.previous) if each.previous else None
        if inherited and inherited[0] < each.skipped:
            self._first_hit[each] = inherited
            return
        for position, message in each.positions():
            if excerpt := self._wanted.search("\n".join(map(part_text, message["parts"]))):
                self._first_hit[each] = position, excerpt
                return

    def _model(self, step: Node, seen: Input) -> _Flow:
        span, flow = step.span, _Flow()
        for where, prompt in (("system prompt", seen.system), ("tool definitions", seen.tools)):
            if prompt and id(prompt) not in self._prompts:
                self._prompts[id(prompt)] = self._look(step, where, span.start, prompt)
        if hit := self._first_hit.get(seen):
            self._sightings.append(Sighting(step, "model input", span.start, hit[1]))
        flow.only_in_prompt = not hit and self._prompts.get(id(seen.system)) is not None
        flow.received = bool(hit) or flow.only_in_prompt
        lost = (seen.skipped and not seen.previous) or seen.lacks_system or seen.lacks_start
        if reason := NOT_RECORDED if seen.own is None else "missing" if lost else gap_in(seen.own):
            self._gaps.append(ContentGap(step, "model input", reason))
        output = content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES)
        gap = gap_in(output) if output is not None else None if span.failed else NOT_RECORDED
        if gap:
            self._gaps.append(ContentGap(step, "model output", gap))
        places = self._search_output(step, output or [])
        flow.received = flow.received or bool(places)
        flow.only_in_prompt = flow.only_in_prompt and not places
        flow.passed = "model output" in places or (None if gap else False)
        return flow

    def _search_output(self, step: Node, output: list[Message]) -> set[str]:
        """Thinking about a fact, or fetching it, is not passing it on."""
        texts = defaultdict(list)
        for part in (part for message in output for part in message["parts"]):
            texts[_NOT_SAID.get(str(part.get("type")), "model output")].append(part)
        places = set()
        for where, parts in texts.items():
            # Citations split one sentence into several text parts.
            text = "".join(part_text(part) + ("" if part.get("type") == "text" else "\n") for part in parts)
            if excerpt := self._wanted.search(text):
                self._sightings.append(Sighting(step, where, step.span.end, excerpt))
                places.add(where)
        return places

    def _code(self, step: Node) -> _Flow:
        span = step.span
        given, result = content.received(span), content.returned(span)
        into, out_of = _SIDES[span.kind]
        told = bool(given and self._look(step, into, span.start, given))
        if given and not told and not given.gap and span.kind == "agent" and step.owner:
            self._uninformed.append(step)
        flow = _Flow(in_brief=told and span.kind == "agent")
        flow.received = flow.in_brief or any(self._flows[each].passed for each in self._inside[step])
        if span.failed and self._look(step, "error", span.end, Content(span.error_message)):
            flow.passed = True
        if result:
            flow.passed = (
                bool(self._look(step, out_of, span.end, result)) or flow.passed or (None if result.gap else False)
            )
        elif span.failed:
            flow.passed = bool(flow.passed)
        elif span.kind == "agent":
            flow.passed = self._last_passed(step)
        else:
            self._gaps.append(ContentGap(step, out_of, NOT_RECORDED))
        return flow

    def _last_passed(self, owner: Node | None) -> bool | None:
        """Whether the last answer inside `owner` has the fact. A tool's result is no answer."""
        answers = [step for step in self._inside[owner] if step.span.kind != "tool"]
        return self._flows[answers[-1]].passed if answers else None

    def _look(self, step: Node, where: str, time: int, found: Content) -> Excerpt | None:
        if excerpt := self._wanted.search(found.text):
            self._sightings.append(Sighting(step, where, time, excerpt))
        if gap := found.gap:
            self._gaps.append(ContentGap(step, where, gap))
        return excerpt

    def _drops(self) -> list[Node]:
        found = []
        for owner, inside in self._inside.items():
            # The code around a step may pass on what the step itself left out.
            if owner and self._flows[owner].passed:
                continue
            having = [step for step in inside if self._flows[step].received]
            turns = [step for step in having if step.span.kind == "model"]
            # Nor is the fact lost with a turn if the agent then puts it in a subagent's brief.
            briefed = max((step.span.start for step in having if self._flows[step].in_brief), default=-1)
            last_turn = [step for step in turns[-1:] if briefed < step.span.end and not self._is_waiting(step)]
            found += [step for step in having if step.span.kind != "model"] + last_turn
        found = [step for step in found if self._flows[step].passed is False]
        found.sort(key=lambda step: (self._flows[step].only_in_prompt, step.span.end, -step.depth))
        return self._innermost(found)

    def _is_waiting(self, turn: Node) -> bool:
        """Whether the turn asked for tools in an agent that has not ended, and so has yet to answer."""
        unfinished = turn.owner is None and not self._task.complete
        return unfinished and turn.span.stop_reason in ("tool_use", "tool_call", "tool_calls")

    def _innermost(self, drops: list[Node]) -> list[Node]:
        """An agent whose last turn dropped the fact is no second culprit, nor is one whose turn cannot be judged."""
        explained = {step for step in self._steps if self._flows[step].received and self._flows[step].passed is None}
        explained |= {step for step in drops if not self._flows[step].only_in_prompt}
        above = set()
        for step in reversed(self._steps):
            if step in explained or step in above:
                above.add(step.owner)
        return [step for step in drops if step not in above]


def _in_order(sighting: Sighting) -> tuple[int, bool, int]:
    """At one instant, what came out of a step precedes what went into the next."""
    goes_in = sighting.time == sighting.step.span.start != sighting.step.span.end
    return sighting.time, goes_in, sighting.step.depth if goes_in else -sighting.step.depth
