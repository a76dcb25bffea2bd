"""Divides a call's input tokens into stretches, by what first added them to the conversation.

The input's growth since the continued call is the model's answer, sent back, and the new messages. The answer's
tokens are known, so the new messages have the rest. Where the growth cannot be trusted, they are estimated from bytes.
"""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from taskspan import semconv as sc
from taskspan._messages.continuations import ANSWER, HISTORY, SETTINGS
from taskspan._messages.sizes import Size
from taskspan._reading.analysis.cost import causes
from taskspan._reading.analysis.cost.calls import Call
from taskspan._reading.analysis.cost.causes import Cause

# These figures are from recorded traffic.
_TOKENS_PER_BYTE = 0.3
_FEWEST_TOKENS_PER_BYTE = 1 / 8
_MOST_TOKENS_PER_BLOCK = 60
_RESULT_OVERHEAD_BYTES = 40
_USER_OVERHEAD_BYTES = 15
_TOKENS_PER_MEDIA = 1000


class Origin(NamedTuple):
    """What the tokens of several stretches are summed by: their cause, and whether it is an estimate."""

    cause: Cause
    is_estimated: bool


class Stretch(NamedTuple):
    """Consecutive tokens that have one cause."""

    cause: Cause
    tokens: float
    is_estimated: bool = False


class Context:
    """A call's input as stretches, in the order in which the model reads them.

    Running sums are kept, so that pricing a long conversation does not walk all of it for each call.
    """

    def __init__(self, stretches: Iterable[Stretch] = ()) -> None:
        self.stretches: list[Stretch] = []
        self._ends: list[float] = []
        self._sums: list[dict[Origin, float]] = []
        """For each stretch, the tokens of each origin up to its end."""

        self.extend(stretches)

    @property
    def tokens(self) -> float:
        return self._ends[-1] if self._ends else 0.0

    def extend(self, stretches: Iterable[Stretch]) -> None:
        for stretch in stretches:
            if stretch.tokens <= 0:
                continue
            sums = dict(self._sums[-1]) if self._sums else {}
            origin = Origin(stretch.cause, stretch.is_estimated)
            sums[origin] = sums.get(origin, 0.0) + stretch.tokens
            self._ends.append(self.tokens + stretch.tokens)
            self._sums.append(sums)
            self.stretches.append(stretch)

    def followed_by(self, stretches: Iterable[Stretch]) -> "Context":
        """Return a longer copy. This context stays as it is, since several calls may continue it."""
        longer = Context()
        longer.stretches = list(self.stretches)
        longer._ends = list(self._ends)
        longer._sums = list(self._sums)
        longer.extend(stretches)
        return longer

    def between(self, start: float, end: float) -> dict[Origin, float]:
        """How many tokens of each origin lie between two positions."""
        before = self._up_to(start)
        return {origin: tokens - before.get(origin, 0.0) for origin, tokens in self._up_to(end).items()}

    def _up_to(self, position: float) -> dict[Origin, float]:
        """Count the tokens of each origin before a position, which may lie inside a stretch."""
        if position <= 0 or not self._ends:
            return {}
        index = bisect_left(self._ends, position)
        if index == len(self._ends):
            return self._sums[-1]
        stretch = self.stretches[index]
        sums = dict(self._sums[index])
        sums[Origin(stretch.cause, stretch.is_estimated)] -= self._ends[index] - position
        return sums


class Divided(NamedTuple):
    """A call's input before any server tool ran, and the stretches that the call added to its conversation."""

    context: Context
    added: list[Stretch]


def divide(call: Call, earlier_context: Context | None) -> Divided:
    """Divide the input of `call`. `earlier_context` is that of the call which it continues."""
    earlier = call.earlier
    if earlier is None or earlier_context is None or call.is_compacted:
        return Divided(Context([_beginning(call)]), [])

    messages = _estimated_messages(call)
    size = _first_pass(call)
    if size is None:
        added = [Stretch(causes.OUTPUT_RESENT, _answer_readings(call, earlier)[0], True), *messages]
        estimate = min(call.tokens.input, earlier_context.tokens + _total(added))
        return Divided(_fitted(earlier_context, added, estimate), added)

    growth = size - earlier_context.tokens
    answer = _resent_answer(call, earlier, growth, _total(messages))
    rest = growth - answer.tokens
    if _is_growth_of_messages(call, earlier, rest):
        is_sure = not (call.changes or call.is_guess or answer.is_estimated)
        added = [answer, *_scaled(messages, rest, is_sure)]
        return Divided(earlier_context.followed_by(added), added)

    added = [answer._replace(is_estimated=True), *messages]
    excess = growth - _total(added)
    if excess > 0 and earlier.has_server_tools:
        # The results of server tools come back as part of the answer, and are not counted as output.
        added.insert(1, Stretch(causes.SERVER_TOOLS, excess, True))
    elif SETTINGS in call.changes and (excess > 0 or HISTORY not in call.changes):
        earlier_context = _with_first_request_changed(earlier_context, excess)
    return Divided(_fitted(earlier_context, added, size), added)


def estimated_tokens(size: Size) -> float:
    """Estimate tokens from bytes of text. Each image or document counts the same, whatever its size."""
    return size.bytes * _TOKENS_PER_BYTE + size.media * _TOKENS_PER_MEDIA


def _first_pass(call: Call) -> int | None:
    """The tokens of the request itself. With server tools, the reported input is a sum over several passes."""
    if not call.has_server_tools:
        return call.tokens.input
    return min(call.span.number(sc.TASKSPAN_INPUT_FIRST_PASS_TOKENS), call.tokens.input) or None


def _beginning(call: Call) -> Stretch:
    """The input of a call that continues none."""
    if call.span.kind != "model":
        return Stretch(causes.UNEXPLAINED, call.tokens.input)
    size = _first_pass(call)
    if size is not None:
        return Stretch(causes.FIRST_REQUEST, size, is_estimated=not call.is_measured)
    request_bytes = call.span.number(sc.TASKSPAN_INPUT_REQUEST_BYTES)
    if not request_bytes:
        return Stretch(causes.UNEXPLAINED, call.tokens.input)
    estimate = estimated_tokens(Size(request_bytes, call.user.media))
    return Stretch(causes.FIRST_REQUEST, min(estimate, call.tokens.input), True)


def _estimated_messages(call: Call) -> list[Stretch]:
    """A stretch for each new tool result and one for new user text, with tokens estimated from their sizes."""
    messages = []
    for result in call.results:
        tokens = _RESULT_OVERHEAD_BYTES * _TOKENS_PER_BYTE
        if result.size:
            tokens += estimated_tokens(result.size)
        messages.append(Stretch(Cause(causes.TOOL, result.tool), tokens, True))
    if any(call.user) or not messages:
        tokens = _USER_OVERHEAD_BYTES * _TOKENS_PER_BYTE + estimated_tokens(call.user)
        messages.append(Stretch(causes.USER_TEXT, tokens, True))
    return messages


def _answer_readings(call: Call, earlier: Call) -> list[float]:
    """The tokens that the earlier answer may have in this request: as it was, and also without its thinking."""
    from_bytes = call.span.number(sc.TASKSPAN_INPUT_ANSWER_BYTES) * _TOKENS_PER_BYTE
    output = earlier.tokens.output
    if ANSWER in call.changes or not earlier.spend.has_output:
        return [from_bytes]
    if earlier.thinking_tokens:
        return [output, max(0, output - earlier.thinking_tokens)]
    if earlier.has_thinking:
        return [output, min(output, from_bytes)]
    return [output]


def _resent_answer(call: Call, earlier: Call, growth: float, expected_messages: float) -> Stretch:
    """Choose the reading of the answer that leaves the new messages nearest to their estimate."""
    readings = _answer_readings(call, earlier)
    tokens = readings[0]
    # Thinking is kept within a tool loop, and may be dropped once the user speaks.
    is_in_tool_loop = bool(call.results) and not any(call.user)
    if not (is_in_tool_loop and tokens < growth):
        tokens = min(readings, key=lambda reading: abs(growth - reading - expected_messages))
    is_counted = tokens in (earlier.tokens.output, earlier.tokens.output - earlier.thinking_tokens)
    return Stretch(causes.OUTPUT_RESENT, tokens, call.is_guess or not is_counted)


def _is_growth_of_messages(call: Call, earlier: Call, rest: float) -> bool:
    """Whether `rest`, the growth beyond the answer, can be taken for the tokens of the new messages."""
    if rest < 0 or earlier.has_server_tools or HISTORY in call.changes:
        return False
    if SETTINGS not in call.changes:
        return True
    # A changed prompt may be as long as it was, as with a timestamp. The growth holds if it fits the bytes.
    sizes = [call.user, *(result.size for result in call.results if result.size)]
    if any(size.media for size in sizes):
        return True
    text_bytes = sum(size.bytes for size in sizes)
    return text_bytes * _FEWEST_TOKENS_PER_BYTE <= rest <= text_bytes + _MOST_TOKENS_PER_BLOCK * len(sizes)


def _scaled(messages: list[Stretch], tokens: float, is_sure: bool) -> list[Stretch]:
    """Share `tokens` among the messages by their estimates. That is an estimate itself only if their causes differ."""
    is_estimated = not is_sure or len({message.cause for message in messages}) > 1
    total = _total(messages)
    return [Stretch(message.cause, tokens * (message.tokens / total), is_estimated) for message in messages]


def _with_first_request_changed(context: Context, change: float) -> Context:
    """Lengthen or shorten the first stretch, which holds the system prompt and the tools, by `change` tokens."""
    first, *others = context.stretches or [Stretch(causes.FIRST_REQUEST, 0)]
    return Context([Stretch(first.cause, first.tokens + change, True), *others])


def _fitted(earlier: Context, added: list[Stretch], size: float) -> Context:
    """Join the earlier input and the added stretches, and make them `size` tokens long.

    Trimming and context editing remove the oldest tool results first. Past those, all stretches shrink alike.
    """
    room = size - earlier.tokens
    if room >= _total(added) > 0:
        return earlier.followed_by(_scaled(added, room, is_sure=False))
    surplus = _total(added) - room
    stretches = []
    for stretch in earlier.stretches:
        if surplus > 0 and stretch.cause.kind == causes.TOOL:
            removed = min(surplus, stretch.tokens)
            surplus -= removed
            stretch = Stretch(stretch.cause, stretch.tokens - removed, True)
        stretches.append(stretch)
    stretches += added
    if surplus > 0:
        stretches = _scaled(stretches, size, is_sure=False)
    return Context(stretches)


def _total(stretches: list[Stretch]) -> float:
    return sum(stretch.tokens for stretch in stretches)
