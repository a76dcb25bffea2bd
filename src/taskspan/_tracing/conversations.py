"""The conversations of one run, within which repeated tool calls and repeated failures are counted.

An agent may hold many conversations, such as one for each ticket of a batch. The same call in each is no loop.
"""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from taskspan._base.clock import DAY_SECONDS
from taskspan._base.locks import state_lock
from taskspan._base.recent import Recent
from taskspan._messages.hashes import digest
from taskspan._messages.request import Request, field

_MOST_CONVERSATIONS = 256
_MOST_FAILED_CALLS = 256
_MAX_SECONDS = DAY_SECONDS


class Conversation:
    """Counts the tool calls of one conversation. A call is identified by its tool and its arguments."""

    def __init__(self) -> None:
        self._last_call: Hashable = None
        self._times_in_a_row = 0
        self.last_turn: ToolTurn | None = None
        """The turn that asked for the latest call, if one did."""
        self._failures = Recent[int](_MOST_FAILED_CALLS, _MAX_SECONDS)

    def count_call(self, call: Hashable) -> int:
        """Return how many times in a row the call has now been made. `None` ends a streak, and starts none."""
        with state_lock:
            if call is not None and call == self._last_call:
                self._times_in_a_row += 1
            else:
                self._times_in_a_row = 1
            self._last_call = call
            self.last_turn = None
            return self._times_in_a_row

    def count_failure(self, call: Hashable) -> int:
        """Return how many times the call has now failed."""
        with state_lock:
            times = (self._failures.get(call) or 0) + 1
            self._failures.put(call, times)
            return times


@dataclass(slots=True, eq=False)
class AskedCall:
    """One tool call of a turn."""

    turn: "ToolTurn"
    name: str
    arguments_hash: int
    times_in_a_row: int = 0
    """It is 0 until the call has been counted."""

    has_started: bool = False

    @property
    def key(self) -> Hashable:
        return self.name, self.arguments_hash


class ToolTurn:
    """The tool calls that one response asks for.

    They are counted in the order in which the model asked, since parallel calls start in any order. Nothing is counted
    until one of them starts, since the application may discard the response.
    """

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self.calls: list[AskedCall] = []
        self._counted = 0
        self._previous = conversation.last_turn
        self._turns_in_a_row = 1

    def add(self, name: str, arguments_hash: int) -> AskedCall:
        call = AskedCall(self, name, arguments_hash)
        self.calls.append(call)
        return call

    def count_start(self, call: AskedCall) -> int:
        """Return how many times in a row a call that is starting has been made. Each retry of it is one more."""
        with state_lock:
            for asked in self.calls[self._counted :]:
                asked.times_in_a_row = self._conversation.count_call(asked.key)
                self._counted += 1
            if call.has_started and call is self.calls[-1]:
                call.times_in_a_row = self._conversation.count_call(call.key)
            elif call.has_started:
                call.times_in_a_row += 1
            call.has_started = True
            self._conversation.last_turn = self
            return call.times_in_a_row

    def finish(self) -> int:
        """Return how many turns in a row have asked for these same calls in any order, now that all are known."""
        previous = self._previous
        # Otherwise each turn would keep all the earlier ones in memory.
        self._previous = None
        if previous and previous.keys() == self.keys():
            self._turns_in_a_row = previous._turns_in_a_row + 1
        return self._turns_in_a_row

    def keys(self) -> Counter[Hashable]:
        """Return how often the turn asks for each tool with the same arguments."""
        return Counter(call.key for call in self.calls)


class Conversations:
    """Finds the conversation of a request that answers no tool call, by the request's first message."""

    def __init__(self) -> None:
        self.unseen = Conversation()
        """Stands for the calls whose requests were not seen, or that no model asked for."""

        self._by_first_message = Recent[Conversation](_MOST_CONVERSATIONS, _MAX_SECONDS)

    def of(self, request: Request) -> Conversation:
        """Return the conversation that the request continues, or a new one if the model has not yet spoken in it."""
        if not request.messages or not request.whole:
            return self.unseen
        key = digest(request.messages[0])
        is_continued = any(field(message, "role") == "assistant" for message in request.messages)
        with state_lock:
            conversation = self._by_first_message.get(key)
            if conversation is None or not is_continued:
                conversation = Conversation()
            self._by_first_message.put(key, conversation)
            return conversation
