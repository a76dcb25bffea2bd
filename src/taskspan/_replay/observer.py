"""What the session passes records on to: a player, a recorder, or something that only watches."""

from collections.abc import Callable
from typing import Any

from taskspan._messages.reply import RawResponse
from taskspan._records.steps import Record, ToolRecord
from taskspan._tracing.hooks import Invocation, RawRequest


class Observer:
    """Each method means what it does in `Hooks`. Only a player may raise, and only `ReplayMiss`."""

    is_open = True

    def started(self, record: Record) -> None:
        pass

    def ended(self, record: Record) -> None:
        pass

    def invoked(self, tool: ToolRecord, invocation: Invocation) -> None:
        """Called before any `substitute`, and so also for a call that a player refuses."""

    def substitute(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def cannot_tape(self, source: str) -> None:
        pass

    def inspects(self, request: RawRequest) -> bool:
        return False

    def inspect(self, request: RawRequest, response: RawResponse) -> None:
        pass
