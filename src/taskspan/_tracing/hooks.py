"""The one way in which other code can watch a step or answer a call. Record and replay are built on it."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from taskspan._messages.reply import RawResponse
from taskspan._records.steps import AgentRecord, ModelRecord, Record, ToolRecord

MESSAGES = "/v1/messages"
COUNT_TOKENS = "/v1/messages/count_tokens"


class RawRequest(NamedTuple):
    """One HTTP request that the SDK is about to send."""

    path: str
    body: dict[str, Any] | None
    """As the application gave it. `None` unless it is a request for a message or a token count."""

    agent: AgentRecord | None
    call: ModelRecord | None


class Invocation(NamedTuple):
    """A tool's function and its arguments by name, as the application's own objects."""

    function: Any
    arguments: Any


class Overrides(NamedTuple):
    """What to change in a model call. `None` leaves the application's own value."""

    model: str | None = None
    max_retries: int | None = None


class Hooks(Protocol):
    """What tracing tells, and asks of, the installed hooks.

    Only `started` and `ended` run inside the guard, so a fault in tracing never runs a real tool or request.
    """

    def started(self, record: Record) -> None:
        """Called when a step begins. An agent's `brief` is not copied yet, and a model call has no span yet."""

    def ended(self, record: Record) -> None:
        """Called just before the span ends, so `links` and `attributes` can still be added."""

    def substitute(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        """Gives what to call in place of `function`."""

    def overrides(self, agent: AgentRecord | None) -> Overrides:
        """Gives what to change in a model call that `agent` is about to make."""

    def respond(self, request: RawRequest) -> RawResponse | None:
        """Gives the response, or `None` to have the request sent."""

    def inspects(self, request: RawRequest) -> bool:
        """Whether the whole response must pass through `inspect` before the application sees any of it."""

    def inspect(self, request: RawRequest, response: RawResponse) -> None:
        """May raise, to keep the response from the application."""

    def cannot_tape(self, source: str, agent: AgentRecord | None) -> None:
        """A source whose calls the hooks cannot answer is about to run. May raise, to keep it from running."""


installed: Hooks | None = None
"""Most processes never have any, and pay only for this check."""

decorated_tools: set[str] = set()
"""The names given to `@tool` so far. A call of such a tool is sure to pass through `substitute`."""
