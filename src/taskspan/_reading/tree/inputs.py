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
    """The whole input is the first `skipped` messages of the whole input of `previous`, then `own`."""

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
        pieces = [self.own or []]
        wanted, earlier = self.skipped, self.previous
        while wanted and earlier:
            if wanted > earlier.skipped:
                pieces.append(_first(earlier.own or [], wanted - earlier.skipped))
                wanted = earlier.skipped
            earlier = earlier.previous
        pieces.append(_first([], wanted))
        return [message for piece in reversed(pieces) for message in piece]

    @property
    def lacks_system(self) -> bool:
        return self.system is None and sc.TASKSPAN_PROMPT_HASH in self.span.attributes

    @property
    def lacks_start(self) -> bool:
        """Whether the model saw an unknown number of messages before the first of `whole()`."""
        return sc.TASKSPAN_INPUT_PREVIOUS_MESSAGE_ID in self.span.attributes

    def gaps(self, whole: list[Message]) -> list[str]:
        """In words, what the model saw that the trace does not hold."""
        if self.own is None and not self.skipped:
            return ["the input is not recorded: content was off"]
        found = ["this turn's new messages are not recorded"] if self.own is None else []
        if self.lacks_start:
            found.append(UNKNOWN_START)
        for name, content, key in (
            ("the system prompt", self.system, sc.TASKSPAN_PROMPT_HASH),
            ("the list of tools", self.tools, sc.TASKSPAN_TOOLS_HASH),
        ):
            if gap := content.gap if content else key in self.span.attributes and "missing":
                found.append(f"{name} is {gap}")
        for first, last, message in numbered(whole):
            if gap := gap_in(message):
                found.append(f"message {first} is {gap}" if first == last else f"messages {first} to {last} are {gap}")
        return found


class Inputs:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.known: dict[str, Input] = {}
        """By span id. An input comes after the one that it continues."""

    def of(self, span: Span) -> Input:
        chain: dict[str, Span] = {}
        earlier: Span | None = span
        while earlier and earlier.id not in self.known and earlier.id not in chain:
            chain[earlier.id] = earlier
            earlier = self._trace.spans.get(_previous_id(earlier))
        for each in reversed(chain.values()):
            self.known[each.id] = _input(each, self.known.get(_previous_id(each)))
        return self.known[span.id]


def numbered(whole: list[Message], start: int = 0) -> Iterator[tuple[int, int, Message]]:
    """Each message with the numbers, from 1, of the first and last message that it stands for."""
    for message in whole:
        yield start + 1, (start := start + _stands_for(message)), message


def _previous_id(span: Span) -> str:
    return span.text(sc.TASKSPAN_INPUT_PREVIOUS_SPAN_ID) or ""


def _input(span: Span, previous: Input | None) -> Input:
    system, tools = recorded(span, sc.GEN_AI_SYSTEM_INSTRUCTIONS), recorded(span, sc.GEN_AI_TOOL_DEFINITIONS)
    if previous and _is_unchanged(sc.TASKSPAN_PROMPT_HASH, previous.span, span):
        system = system or previous.system
    if previous and _is_unchanged(sc.TASKSPAN_TOOLS_HASH, previous.span, span):
        tools = tools or previous.tools
    skipped = span.number(sc.TASKSPAN_INPUT_SKIPPED_MESSAGES)
    return Input(span, previous, skipped, messages(span, sc.GEN_AI_INPUT_MESSAGES), system, tools)


def _is_unchanged(key: str, earlier: Span, span: Span) -> bool:
    return key in span.attributes and span.text(key) == earlier.text(key)


def _stands_for(message: Message) -> int:
    match message["parts"]:
        case [{"type": kind, "messages": int(count)}] if kind in (marks.CUT_PART, MISSING_PART):
            return max(1, count)
    return 1


def _first(own: list[Message], count: int) -> list[Message]:
    """Messages that stand for exactly `count`."""
    taken = []
    for message in own:
        if count <= 0:
            break
        size = _stands_for(message)
        taken.append(message if size <= count else {**message, "parts": [{**message["parts"][0], "messages": count}]})
        count -= size
    if count > 0:
        taken.append({"role": "unknown", "parts": [{"type": MISSING_PART, "messages": count}]})
    return taken
