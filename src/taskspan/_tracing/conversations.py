"""The conversations of one run, within which repeated tool calls and repeated failures are counted.

An agent may hold many conversations, such as one for each ticket of a batch. The same call in each is no loop.
"""

from collections.abc import Hashable

from taskspan._base.locks import state_lock
from taskspan._base.recent import Recent
from taskspan._messages.hashes import digest
from taskspan._messages.request import Request, field

_MOST_CONVERSATIONS = 256
_MOST_FAILED_CALLS = 256
_MAX_SECONDS = 24 * 3600


class Conversation:
    """Counts the tool calls of one conversation. A call is identified by its tool and its arguments."""

    def __init__(self) -> None:
        self._last_call: Hashable = None
        self._times_in_a_row = 0
        self._failures = Recent[int](_MOST_FAILED_CALLS, _MAX_SECONDS)

    def count_call(self, call: Hashable) -> int:
        """Return how many times in a row the call has now been made. `None` ends a streak, and starts none."""
        with state_lock:
            if call is not None and call == self._last_call:
                self._times_in_a_row += 1
            else:
                self._times_in_a_row = 1
            self._last_call = call
            return self._times_in_a_row

    def count_failure(self, call: Hashable) -> int:
        """Return how many times the call has now failed."""
        with state_lock:
            times = (self._failures.get(call) or 0) + 1
            self._failures.put(call, times)
            return times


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
