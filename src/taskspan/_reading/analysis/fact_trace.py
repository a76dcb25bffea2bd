"""Follows a fact through a run, to the first step that received it and did not pass it on.

A model call that had the fact has not dropped it while a later call of the same agent still has it. A tool has not
dropped its arguments by not repeating them. An agent or a tool drops what it was told, or what a step inside it gave
back, if its result lacks it.

The page's search box applies the same rules, in `_views/html/templates/find.js`. A browser test compares the two.
"""

from collections import defaultdict
from typing import Literal

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._reading.query.text_search import Excerpt, TextSearch
from taskspan._reading.tree import content
from taskspan._reading.tree.content import NOT_RECORDED, Content, Message, Part, gap_in, part_text
from taskspan._reading.tree.inputs import Input, Inputs
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree

Verdict = Literal["dropped", "answered", "never_returned", "unknown"]

SIDES = {"agent": ("brief", "agent result"), "tool": ("tool arguments", "tool result")}
_NOT_PASSED_ON = {"reasoning": "thinking", "server_tool_call_response": "server tool result"}


class Sighting(Struct):
    """One place where the fact appears. `where` names the part of the step, such as `tool result`."""

    step: Node
    where: str
    time: int
    excerpt: Excerpt


class ContentGap(Struct):
    """A part of a step that could not be searched in full, and so may hide the fact."""

    step: Node
    where: str
    reason: str


class FactTrace(Struct):
    """Where a fact appeared in a run, and what became of it."""

    verdict: Verdict
    sightings: list[Sighting]
    drops: list[Node]
    """The steps that received the fact and did not pass it on. The first step is the one to blame."""
    not_sent_to: Node | None
    """The same agent's next model call after the turn to blame. Its input no longer had the fact."""
    uninformed: list[Node]
    """Subagents that started after the fact appeared, with a brief that lacks it."""
    gaps: list[ContentGap]
    masks: list[str]
    may_be_masked: bool


class _Flow(Struct):
    """Whether the fact went into a step and came out. `passed` is `None` where the trace cannot tell."""

    received: bool = False
    passed: bool | None = None
    only_in_prompt: bool = False
    """Whether a model call had the fact in its system prompt and nowhere else. Such a call is blamed last."""
    in_brief: bool = False
    """Whether an agent was told the fact in its brief."""


def trace_fact(task: TaskTree, steps: list[Node], wanted: TextSearch) -> FactTrace:
    """Follow the text that `wanted` looks for through `steps`, which are the steps of `task`."""
    return _FactTracer(task, steps, wanted).run()


class _FactTracer:
    """Works out a `_Flow` for each step, noting sightings and gaps on the way, and then judges the flows."""

    def __init__(self, task: TaskTree, steps: list[Node], wanted: TextSearch) -> None:
        self._task = task
        self._wanted = wanted
        self._steps = [step for step in steps if step.span.kind in ("agent", "model", "tool")]
        self._inside: defaultdict[Node | None, list[Node]] = defaultdict(list)
        """The steps directly inside each agent or tool, by their end. `None` has the outermost steps."""
        for step in sorted(self._steps, key=lambda step: (step.span.end, -step.depth)):
            self._inside[step.owner].append(step)
        self._sightings: list[Sighting] = []
        self._gaps: list[ContentGap] = []
        self._flows: dict[Node, _Flow] = {}
        self._uninformed: list[Node] = []
        self._first_hit: dict[Input, tuple[int, Excerpt]] = {}
        """For each input that has the fact, the index of the first message with it, and the excerpt."""
        self._prompts: dict[int, Excerpt | None] = {}
        """The result of searching each system prompt and list of tools, by the `id` of its `Content`."""

    def run(self) -> FactTrace:
        inputs = Inputs(self._task.trace)
        for step in self._steps:
            if step.span.kind == "model":
                self._search_prompts(step, inputs.of(step.span))
        for model_input in inputs.known.values():
            self._search_history(model_input)
        # Children first, since an agent with no recorded result is judged by its last step.
        for step in reversed(self._steps):
            if step.span.kind == "model":
                self._flows[step] = self._model_flow(step, inputs.of(step.span))
            else:
                self._flows[step] = self._agent_or_tool_flow(step)
        self._sightings.sort(key=_in_order)
        self._gaps.sort(key=lambda gap: gap.step.span.start)
        drops = self._drops()
        may_be_masked = self._wanted.may_be_masked()
        verdict = self._verdict(drops, may_be_masked)
        first_seen = self._sightings[0].time if self._sightings else self._task.end + 1
        return FactTrace(
            verdict=verdict,
            sightings=self._sightings,
            drops=drops,
            not_sent_to=self._next_turn(drops[0]) if verdict == "dropped" else None,
            uninformed=[step for step in reversed(self._uninformed) if step.span.start >= first_seen],
            gaps=self._gaps,
            masks=list(self._wanted.masks),
            may_be_masked=may_be_masked,
        )

    def _verdict(self, drops: list[Node], may_be_masked: bool) -> Verdict:
        if not self._sightings:
            may_be_hidden = self._gaps or may_be_masked or not self._task.is_whole
            return "unknown" if may_be_hidden else "never_returned"
        if self._task.complete and self._last_passed(None):
            return "answered"
        return "dropped" if drops else "unknown"

    def _next_turn(self, step: Node) -> Node | None:
        """Return the model call that follows `step` in the same agent, if `step` is itself a model call."""
        if step.span.kind != "model":
            return None
        for sibling in self._inside[step.owner]:
            if sibling is not step and sibling.span.kind == "model" and sibling.span.start >= step.span.end:
                return sibling
        return None

    def _search_history(self, seen: Input) -> None:
        """Note the first message of an input that has the fact. Inherited messages are not searched again."""
        if seen.previous and seen.previous in self._first_hit:
            position, inherited = self._first_hit[seen.previous]
            if position < seen.skipped:
                self._first_hit[seen] = position, inherited
                return
        for position, message in seen.positions():
            excerpt = self._wanted.search("\n".join(map(part_text, message["parts"])))
            if excerpt:
                self._first_hit[seen] = position, excerpt
                return

    def _search_prompts(self, step: Node, seen: Input) -> None:
        """Search a model call's system prompt and tools. What several turns share counts on the first of them."""
        for where, prompt in (("system prompt", seen.system), ("tool definitions", seen.tools)):
            if prompt and id(prompt) not in self._prompts:
                self._prompts[id(prompt)] = self._search_content(step, where, step.span.start, prompt)

    def _model_flow(self, step: Node, seen: Input) -> _Flow:
        """Search a model call's messages and output."""
        span = step.span
        in_prompt = self._prompts.get(id(seen.system)) is not None
        in_messages = seen in self._first_hit
        if in_messages:
            _, excerpt = self._first_hit[seen]
            self._sightings.append(Sighting(step, "model input", span.start, excerpt))
        input_gap = _input_gap(seen)
        if input_gap:
            self._gaps.append(ContentGap(step, "model input", input_gap))

        output = content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES)
        output_gap = gap_in_output(span, output)
        if output_gap:
            self._gaps.append(ContentGap(step, "model output", output_gap))
        places = self._search_output(step, output or [])

        flow = _Flow(
            received=in_prompt or in_messages or bool(places),
            only_in_prompt=in_prompt and not in_messages and not places,
        )
        if "model output" in places:
            flow.passed = True
        elif not output_gap:
            flow.passed = False
        return flow

    def _search_output(self, step: Node, output: list[Message]) -> set[str]:
        """Return the places in the output that have the fact. Thinking of it or fetching it is not passing it on."""
        parts_by_place = defaultdict(list)
        for message in output:
            for part in message["parts"]:
                parts_by_place[place_in_output(part)].append(part)
        places = set()
        for where, parts in parts_by_place.items():
            excerpt = self._wanted.search(content.joined_text(parts))
            if excerpt:
                self._sightings.append(Sighting(step, where, step.span.end, excerpt))
                places.add(where)
        return places

    def _agent_or_tool_flow(self, step: Node) -> _Flow:
        """Search what an agent or a tool was given and what it gave back. An error message passes the fact on too."""
        span = step.span
        given = content.received(span)
        result = content.returned(span)
        into, out_of = SIDES[span.kind]
        told = bool(given and self._search_content(step, into, span.start, given))
        if given and not told and not given.gap and span.kind == "agent" and step.owner:
            self._uninformed.append(step)
        flow = _Flow(in_brief=told and span.kind == "agent")
        flow.received = flow.in_brief or any(self._flows[inner].passed for inner in self._inside[step])
        if span.failed and self._search_content(step, "error", span.end, Content(span.error_message)):
            flow.passed = True
        if result:
            if self._search_content(step, out_of, span.end, result):
                flow.passed = True
            elif not flow.passed and not result.gap:
                flow.passed = False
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

    def _search_content(self, step: Node, where: str, time: int, recorded: Content) -> Excerpt | None:
        """Search one recorded value, and note the sighting and the gap, if there is either."""
        excerpt = self._wanted.search(recorded.text)
        if excerpt:
            self._sightings.append(Sighting(step, where, time, excerpt))
        gap = recorded.gap
        if gap:
            self._gaps.append(ContentGap(step, where, gap))
        return excerpt

    def _drops(self) -> list[Node]:
        """Return the steps that dropped the fact, the one to blame first. Of an agent's turns, only the last can."""
        suspects = []
        for owner, inside in self._inside.items():
            # The code around a step may pass on what the step itself left out.
            if owner and self._flows[owner].passed:
                continue
            receivers = [step for step in inside if self._flows[step].received]
            turns = [step for step in receivers if step.span.kind == "model"]
            # Nor is the fact lost with a turn if the agent then puts it in a subagent's brief.
            briefed = max((step.span.start for step in receivers if self._flows[step].in_brief), default=-1)
            suspects += [step for step in receivers if step.span.kind != "model"]
            if turns and briefed < turns[-1].span.end and not is_waiting(self._task, turns[-1]):
                suspects.append(turns[-1])
        suspects = [step for step in suspects if self._flows[step].passed is False]
        suspects.sort(key=lambda step: (self._flows[step].only_in_prompt, step.span.end, -step.depth))
        return self._innermost(suspects)

    def _innermost(self, drops: list[Node]) -> list[Node]:
        """Keep the innermost drops. Leave out a step if a step inside it dropped the fact or cannot be judged."""
        explained = {step for step, flow in self._flows.items() if flow.received and flow.passed is None}
        explained |= {step for step in drops if not self._flows[step].only_in_prompt}
        above = set()
        for step in reversed(self._steps):
            if step in explained or step in above:
                above.add(step.owner)
        return [step for step in drops if step not in above]


def place_in_output(part: Part) -> str:
    """Name the place of a part of a model's output. Only what is in `model output` is passed on."""
    return _NOT_PASSED_ON.get(str(part.get("type")), "model output")


def gap_in_output(span: Span, output: list[Message] | None) -> str | None:
    """Return why a model call's output cannot be searched in full, or `None` if it can."""
    if output is not None:
        return gap_in(output)
    return None if span.failed else NOT_RECORDED


def is_waiting(task: TaskTree, turn: Node) -> bool:
    """Whether the turn asked for tools in an agent that has not ended, and so has yet to answer."""
    unfinished = turn.owner is None and not task.complete
    return unfinished and turn.span.stop_reason in ("tool_use", "tool_call", "tool_calls")


def _input_gap(seen: Input) -> str | None:
    """Return why a model call's input cannot be searched in full, or `None` if it can."""
    if seen.own is None:
        return NOT_RECORDED
    lacks_history = seen.skipped and not seen.previous
    if lacks_history or seen.lacks_system or seen.lacks_start:
        return "missing"
    return gap_in(seen.own)


def _in_order(sighting: Sighting) -> tuple[int, bool, int]:
    """Return a sort key by time. At one instant, what came out of a step precedes what went into the next."""
    step = sighting.step
    goes_in = sighting.time == step.span.start and step.span.start != step.span.end
    return sighting.time, goes_in, step.depth if goes_in else -step.depth
