"""A task's model calls as turns and as a conversation, in which an agent's history is not repeated."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from taskspan import semconv as sc
from taskspan._reading.tree import content
from taskspan._reading.tree.inputs import Input, Inputs
from taskspan._reading.tree.nodes import Node
from taskspan._views import units
from taskspan._views.html.changes import Changes, compare
from taskspan._views.html.messages import Message, Messages
from taskspan._views.reasons import headline


@dataclass(eq=False)
class Turn:
    """All that one model call saw and said, and how that differs from an earlier turn of its agent."""

    step: Node
    system: Message | None
    tools: Message | None
    sent: list[Message]
    output: list[Message]
    earlier: "Turn | None" = None
    added: list[Message] = field(default_factory=list)
    removed: list[Message] = field(default_factory=list)

    @property
    def name(self) -> str:
        """Such as `turn 2`. It is empty if the span has no number, as with another library's."""
        number = self.step.span.text(sc.TASKSPAN_TURN)
        return f"turn {number}" if number else ""

    @property
    def has_content(self) -> bool:
        return bool(self.system or self.sent or self.output)

    @property
    def error(self) -> str:
        span = self.step.span
        return units.joined(span.error_type, headline(span.error_message), separator=": ")

    @property
    def new_tools(self) -> Message | None:
        """The tools' definitions, or `None` if the earlier turn had the same."""
        if self.earlier and self.earlier.tools is self.tools:
            return None
        return self.tools

    @property
    def new_messages(self) -> list[Message]:
        """The input that the earlier turn did not have, with the system prompt if that has changed."""
        if not self.system or (self.earlier and self.earlier.system is self.system):
            return self.added
        return [self.system, *self.added]

    @property
    def whole_input(self) -> str:
        """The numbers of all that the model saw."""
        return as_ranges([self.system, self.tools, *self.sent])

    @property
    def removal(self) -> "Removal | None":
        """The note on what left the history since the earlier turn, or `None` if nothing did."""
        if not self.earlier or not self.removed:
            return None
        since = self.earlier.name or f"step {self.earlier.step.id}"
        count = units.counted(len(self.removed), "message")
        if len(self.added) == len(self.sent):
            note = f"A new history, without the {count} of {since}"
        elif len(self.added) > 1:
            # The last new message is the next question or result. Another may be an old message that was edited.
            note = f"Removed or changed since {since}: {count}"
        else:
            note = f"Removed since {since}: {count}"
        return Removal(note, as_ranges(self.removed))


class Removal(NamedTuple):
    """A note on the messages that left the history before a turn, and their numbers."""

    note: str
    messages: str


@dataclass
class Thread:
    """Turns of one agent that follow each other with no other agent's between them."""

    agent: Node | None
    depth: int
    remark: str
    turns: list[Turn] = field(default_factory=list)


def as_ranges(messages: Iterable[Message | None]) -> str:
    """Write the numbers of messages as `0-41 44-44`, so that a turn needs few bytes to refer to a long history."""
    ranges: list[list[int]] = []
    for message in filter(None, messages):
        if ranges and ranges[-1][1] == message.number - 1:
            ranges[-1][1] = message.number
        else:
            ranges.append([message.number, message.number])
    return " ".join(f"{first}-{last}" for first, last in ranges)


class _History:
    """The turns of one agent so far."""

    def __init__(self) -> None:
        self.latest: Turn | None = None
        self._by_input: dict[Input | None, Turn] = {}
        self._by_output: dict[int, Turn] = {}

    def add(self, turn: Turn, model_input: Input) -> None:
        self.latest = turn
        self._by_input[model_input] = turn
        for message in turn.output:
            self._by_output[message.number] = turn

    def closest(self, sent: list[Message], model_input: Input) -> tuple[Turn | None, Changes]:
        """Find the turn to which an input adds least. That need not be the latest, as an agent may make side calls."""
        answers = (self._by_output.get(message.number) for message in reversed(sent))
        last_answered = next(filter(None, answers), None)
        candidates = dict.fromkeys([self.latest, last_answered, self._by_input.get(model_input.previous)])
        changes = {turn: compare(turn.sent, turn.output, sent) for turn in candidates if turn}
        if not changes:
            return None, Changes(sent, [])
        closest = min(changes, key=lambda turn: len(changes[turn].added))
        return closest, changes[closest]


class Conversation:
    """Makes a `Turn` of each model call, and collects the turns in `threads`.

    Pass every step to `add` or to `skip`, in the order of the tree.
    """

    def __init__(self, inputs: Inputs) -> None:
        self.threads: list[Thread] = []
        self._inputs = inputs
        self._messages = Messages()
        self._has_gap = False
        self._agents_with_thread: set[Node | None] = set()
        self._agents: dict[Node | None, tuple[Node | None, int]] = {}
        self._histories: defaultdict[Node | None, _History] = defaultdict(_History)

    def skip(self, step: Node) -> None:
        """Leave a step out, so that later turns do not bring its messages back as their history."""
        agent, _ = self._enclosing_agent(step)
        self._has_gap = True
        if step.span.kind == "model":
            self._turn(step, self._histories[agent])

    def add(self, step: Node) -> Turn | None:
        """Return the step's turn if it is a model call, and add that to a thread if it has something to show."""
        agent, depth = self._enclosing_agent(step)
        if step.span.kind != "model":
            return None
        turn = self._turn(step, self._histories[agent])
        if turn.has_content:
            self._thread_for(agent, depth).turns.append(turn)
        return turn

    def _turn(self, step: Node, history: _History) -> Turn:
        """Build a model call's turn, compare it with the closest one in `history`, and add it there."""
        span = step.span
        model_input = self._inputs.of(span)
        turn = Turn(
            step,
            system=self._messages.system(model_input.system) if model_input.system else None,
            tools=self._messages.tools(model_input.tools) if model_input.tools else None,
            sent=list(map(self._messages.message, model_input.whole())),
            output=list(map(self._messages.message, content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES) or ())),
        )
        turn.earlier, changes = history.closest(turn.sent, model_input)
        turn.added = changes.added
        # Another library may record only a call's new messages, which would look like a new history.
        may_be_partial = not span.ours and len(turn.added) == len(turn.sent)
        if model_input.own and not model_input.lacks_start and not may_be_partial:
            turn.removed = changes.removed
        history.add(turn, model_input)
        return turn

    def _thread_for(self, agent: Node | None, depth: int) -> Thread:
        """Return the last thread if the agent can carry on in it, and otherwise start a thread."""
        if self._has_gap:
            remark = "after the steps that are left out"
        elif self.threads and self.threads[-1].agent is agent:
            return self.threads[-1]
        elif agent in self._agents_with_thread:
            remark = "continues"
        else:
            remark = ""
        thread = Thread(agent, max(0, depth), remark)
        self.threads.append(thread)
        self._agents_with_thread.add(agent)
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
