"""All that a model saw on one turn, rebuilt from spans that each hold only what was new."""

from collections.abc import Iterator

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._content import marks
from taskspan._reading.tree.content import MISSING_PART, Content, Message, gap_in, messages, recorded
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.trace import Trace

UNKNOWN_START = "the call continues a thread on the server, whose earlier messages are not recorded"


class Input(Struct, eq=False):
    """What one model call saw: the first `skipped` messages of the whole input of `previous`, and then `own`.

    `own` is `None` if the span has no content. One placeholder message may stand for several cut or missing messages.
    """

    span: Span
    previous: "Input | None"
    skipped: int
    own: list[Message] | None
    system: Content | None
    tools: Content | None

    def positions(self) -> Iterator[tuple[int, Message]]:
        """Each own message, with its index in the whole input."""
        position = self.skipped
        for message in self.own or ():
            yield position, message
            position += _stands_for(message)

    def whole(self) -> list[Message]:
        """Return every message, going back through the earlier calls. A placeholder stands for what none holds."""
        pieces = [self.own or []]
        wanted = self.skipped
        earlier = self.previous
        while wanted and earlier:
            if wanted > earlier.skipped:
                pieces.append(_first(earlier.own or [], wanted - earlier.skipped))
                wanted = earlier.skipped
            earlier = earlier.previous
        pieces.append(_first([], wanted))
        return [message for piece in reversed(pieces) for message in piece]

    @property
    def lacks_system(self) -> bool:
        """Whether the call had a system prompt, as its hash shows, that the trace does not hold."""
        return self.system is None and sc.TASKSPAN_PROMPT_HASH in self.span.attributes

    @property
    def lacks_start(self) -> bool:
        """Whether the model saw an unknown number of messages before the first of `whole()`."""
        return sc.TASKSPAN_INPUT_PREVIOUS_MESSAGE_ID in self.span.attributes

    def gaps(self, whole: list[Message]) -> list[str]:
        """In words, what the model saw that the trace does not hold."""
        if self.own is None and not self.skipped:
            return ["the input is not recorded: content was off"]
        gaps = []
        if self.own is None:
            gaps.append("this turn's new messages are not recorded")
        if self.lacks_start:
            gaps.append(UNKNOWN_START)
        for name, content, hash_key in (
            ("the system prompt", self.system, sc.TASKSPAN_PROMPT_HASH),
            ("the list of tools", self.tools, sc.TASKSPAN_TOOLS_HASH),
        ):
            if content and content.gap:
                gaps.append(f"{name} is {content.gap}")
            elif not content and hash_key in self.span.attributes:
                gaps.append(f"{name} is missing")
        for first, last, message in numbered(whole):
            gap = gap_in(message)
            if gap and first == last:
                gaps.append(f"message {first} is {gap}")
            elif gap:
                gaps.append(f"messages {first} to {last} are {gap}")
        return gaps


class Inputs:
    """Builds the `Input` of each model call in a trace, at most once."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.known: dict[str, Input] = {}
        """By span id. An input comes after the one that it continues."""

    def of(self, span: Span) -> Input:
        """Return the input of a model call, first building the inputs of the earlier calls that it continues."""
        chain: dict[str, Span] = {}
        earlier: Span | None = span
        while earlier and earlier.id not in self.known and earlier.id not in chain:
            chain[earlier.id] = earlier
            earlier = self._trace.spans.get(_previous_id(earlier))
        for call in reversed(chain.values()):
            self.known[call.id] = _input(call, self.known.get(_previous_id(call)))
        return self.known[span.id]


def numbered(whole: list[Message], start: int = 0) -> Iterator[tuple[int, int, Message]]:
    """Each message with the numbers, from 1, of the first and last message that it stands for."""
    for message in whole:
        last = start + _stands_for(message)
        yield start + 1, last, message
        start = last


def _previous_id(span: Span) -> str:
    return span.text(sc.TASKSPAN_INPUT_PREVIOUS_SPAN_ID) or ""


def _input(span: Span, previous: Input | None) -> Input:
    """Read a call's input. A system prompt or tools that the span omits come from `previous`, if the hash agrees."""
    system = recorded(span, sc.GEN_AI_SYSTEM_INSTRUCTIONS)
    tools = recorded(span, sc.GEN_AI_TOOL_DEFINITIONS)
    if previous and _is_unchanged(sc.TASKSPAN_PROMPT_HASH, previous.span, span):
        system = system or previous.system
    if previous and _is_unchanged(sc.TASKSPAN_TOOLS_HASH, previous.span, span):
        tools = tools or previous.tools
    skipped = span.number(sc.TASKSPAN_INPUT_SKIPPED_MESSAGES)
    return Input(span, previous, skipped, messages(span, sc.GEN_AI_INPUT_MESSAGES), system, tools)


def _is_unchanged(key: str, earlier: Span, span: Span) -> bool:
    return key in span.attributes and span.text(key) == earlier.text(key)


def _stands_for(message: Message) -> int:
    """Return how many messages this one stands for, which is more than 1 only for a placeholder."""
    match message["parts"]:
        case [{"type": kind, "messages": int(count)}] if kind in (marks.CUT_PART, MISSING_PART):
            return max(1, count)
    return 1


def _first(own: list[Message], count: int) -> list[Message]:
    """Return the start of `own` that stands for exactly `count` messages, shrinking or adding a placeholder to fit."""
    taken = []
    for message in own:
        if count <= 0:
            break
        size = _stands_for(message)
        if size <= count:
            taken.append(message)
        else:
            placeholder = {**message["parts"][0], "messages": count}
            taken.append({**message, "parts": [placeholder]})
        count -= size
    if count > 0:
        taken.append({"role": "unknown", "parts": [{"type": MISSING_PART, "messages": count}]})
    return taken
