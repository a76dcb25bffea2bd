"""Dreams, which are jobs that the API runs and bills by their tokens. They get no span.

A dream counts for the agent that created it. Each response that shows the dream adds what its usage has grown by, and
the agent's cost is a lower bound until a response shows that the dream has ended.
"""

from typing import Any

from opentelemetry import context

from taskspan._base.clock import WEEK_SECONDS
from taskspan._base.locks import state_lock
from taskspan._base.recent import Recent
from taskspan._messages.request import field
from taskspan._messages.usage import read_usage
from taskspan._sources.counts import Counts
from taskspan._tracing.models.unattributed import Unattributed
from taskspan._tracing.settings import Settings
from taskspan._tracing.spans import Destination

PATH = "/v1/dreams"

# A canceled dream is not among these, since its usage can go on growing.
_USAGE_IS_FINAL = ("completed", "failed")


class _Dream:
    """A dream that this process created, and how much of its usage has been counted."""

    def __init__(self, settings: Settings) -> None:
        self._usage = Unattributed(Destination.of(settings), context.get_current(), "anthropic")
        self._counted = Counts()

    def update(self, dream: dict[str, Any]) -> None:
        """Count what the usage has grown by. A response that is seen twice or out of order adds nothing."""
        usage = read_usage(dream.get("usage"))
        if usage is None:
            return
        growth = Counts.of(usage).beyond(self._counted)
        self._counted = self._counted.plus(growth)
        if growth.cache_write:
            # The usage does not say how long a cache write lasts, so it is priced as the cheaper kind.
            self._usage.is_lower_bound = True
        self._usage.add_sum(field(dream, "model", "id"), growth.as_usage())
        if dream.get("status") in _USAGE_IS_FINAL:
            self._usage.settle()


_dreams = Recent[_Dream](1024, WEEK_SECONDS)
_by_session = Recent[_Dream](1024, WEEK_SECONDS)


def forget() -> None:
    _dreams.clear()
    _by_session.clear()


def counts_session(session_id: str | None) -> bool:
    """Whether a session is the one that runs a dream, so that its usage is counted here."""
    return session_id is not None and _by_session.get(session_id) is not None


def read_response(settings: Settings, response: Any, *, is_creation: bool) -> None:
    """Read a response of the dreams API, which holds one dream or a page of them."""
    if not response.is_success:
        return
    created = _Dream(settings) if is_creation else None
    # The body is not read here if the application reads it itself.
    if not response.is_closed:
        return
    body = response.json()
    with state_lock:
        if created:
            _dreams.put(body["id"], created)
        for shown in body.get("data", [body]):
            dream = _dreams.get(shown["id"])
            if dream is None:
                continue
            dream.update(shown)
            if shown.get("session_id"):
                _by_session.put(shown["session_id"], dream)
