"""Finds the call that a request continues, and what the request has added to it or changed.

Histories are compared by their digests where those are known already, and otherwise as they are. Nothing is hashed
here, so a call that nothing continues costs almost nothing.
"""

from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from taskspan._messages.cache_breaks import cached_parameters
from taskspan._messages.hashes import message_essence
from taskspan._messages.reply import Reply
from taskspan._messages.request import Request, blocks, field
from taskspan._messages.sizes import Additions, measure_additions, size_of, tool_names_in

HISTORY = "history"
ANSWER = "answer"
SETTINGS = "settings"

_CONVERSATIONS = 8
_ANSWER_TOLERANCE = 0.1
"""An answer counts as the same if its size is within this share, since applications trim white space."""


@dataclass(slots=True, eq=False)
class _Turn:
    """The last call of one conversation."""

    trace_id: int
    span_id: int
    messages: list[Any]
    digests: list[int] | None
    settings: tuple[object, ...]
    response_id: object
    tool_names: dict[Any, str]
    answer: list[Any] | None
    """The reply's content, or `None` for a stream whose text was never parsed."""


class Continuation(NamedTuple):
    """How a request follows from an earlier call."""

    span_id: int | None
    """The earlier call's span, or `None` if the request begins a conversation as far as is known."""

    changes: list[str]
    """Which of `HISTORY`, `ANSWER` and `SETTINGS` did not come back as they were."""

    added: Additions


class LatestCalls:
    """The last call of each of a few recent conversations."""

    def __init__(self) -> None:
        self._turns: deque[_Turn] = deque(maxlen=_CONVERSATIONS)

    def follow(
        self, request: Request, digests: list[int] | None, reply: Reply, trace_id: int, span_id: int
    ) -> Continuation:
        """Find the earlier call of this trace that `request` continues, and return how the two differ.

        The new call is then remembered in place of the earlier one.
        """
        earlier, new_messages, is_edited = self._find(request, digests, trace_id)
        answer = None if reply.deltas else reply.outline
        tool_names = tool_names_in(reply.outline)
        messages = request.messages
        if earlier and not is_edited and not request.previous_message_id:
            # The SDK copies the whole history for each call. Keeping the older copies lets the new ones go at once.
            messages = earlier.messages + new_messages
        turn = _Turn(
            trace_id, span_id, messages, digests, _settings(request), reply.message.get("id"), tool_names, answer
        )
        if earlier:
            # Another thread may have continued the same call.
            with suppress(ValueError, IndexError, RuntimeError):
                self._turns.remove(earlier)
        self._turns.appendleft(turn)
        if earlier is None:
            return Continuation(None, [], measure_additions(new_messages, {}))

        added = measure_additions(new_messages, earlier.tool_names)
        changes = []
        if is_edited or field(reply.message, "context_management", "applied_edits"):
            changes.append(HISTORY)
        if not request.previous_message_id and _is_rewritten(earlier.answer, added.answer_bytes):
            changes.append(ANSWER)
        if turn.settings != earlier.settings:
            changes.append(SETTINGS)
        return Continuation(earlier.span_id, changes, added)

    def _find(self, request: Request, digests: list[int] | None, trace_id: int) -> tuple[_Turn | None, list[Any], bool]:
        """Return the turn that `request` continues, the messages since then, and whether the earlier ones differ."""
        messages = request.messages
        answer_at = _last_answer_at(messages)
        if answer_at is None and not request.previous_message_id:
            return None, messages, False
        since_answer = messages[answer_at:]
        # The deque is copied because another thread may add a turn meanwhile.
        turns = [turn for turn in tuple(self._turns) if turn.trace_id == trace_id]
        if request.previous_message_id:
            named = (turn for turn in turns if turn.response_id == request.previous_message_id)
            return next(named, None), since_answer, False

        extended = [turn for turn in turns if _extends(turn, messages, digests)]
        if extended:
            longest = max(extended, key=lambda turn: len(turn.messages))
            return longest, messages[len(longest.messages) :], False

        # The history was trimmed or edited. The answer, or the message that it answered, still tells the turn.
        call_ids = tool_names_in(blocks(since_answer[0])).keys()
        answered = messages[:answer_at][-1:]
        for turn in turns:
            has_same_calls = not call_ids.isdisjoint(turn.tool_names)
            if has_same_calls or _starts_with(answered, turn.messages[-1:]):
                return turn, since_answer, True
        return None, since_answer, False


def _last_answer_at(messages: list[Any]) -> int | None:
    for index in range(len(messages) - 1, -1, -1):
        if field(messages[index], "role") == "assistant":
            return index
    return None


def _extends(turn: _Turn, messages: list[Any], digests: list[int] | None) -> bool:
    """Whether `messages` start with all that `turn` sent."""
    if digests and turn.digests:
        return digests[: len(turn.digests)] == turn.digests
    return _starts_with(messages, turn.messages)


def _starts_with(messages: list[Any], earlier: list[Any]) -> bool:
    """Whether the model sees `earlier` at the start of `messages`. A cache marker that has moved is no difference."""
    if not 0 < len(earlier) <= len(messages):
        return False
    if messages[: len(earlier)] == earlier:
        return True
    for before, now in zip(earlier, messages, strict=False):
        if before != now and message_essence(before) != message_essence(now):
            return False
    return True


def _is_rewritten(answer: list[Any] | None, resent_bytes: int | None) -> bool:
    """Whether the application left the model's answer out, or sent it back changed. Only sizes are compared."""
    if resent_bytes is None:
        return True
    if answer is None:
        return False
    original_bytes = size_of(answer).bytes
    return abs(resent_bytes - original_bytes) > _ANSWER_TOLERANCE * original_bytes


def _settings(request: Request) -> tuple[object, ...]:
    """All that a request has before its messages, and that may change their tokens."""
    return request.model, request.prompt_hash, request.tools_hash, cached_parameters(request)
