"""The base class of players, recorders and captures, to which the session passes records."""

from collections.abc import Callable
from typing import Any

from taskspan._messages.reply import RawResponse
from taskspan._records.steps import Record, ToolRecord
from taskspan._tracing.hooks import Invocation, RawRequest


class Observer:
    """Each method means what it does in `Hooks`. Only a player may raise, and only `ReplayMiss`."""

    is_open = True
    """False once the observer's block has ended. Work that began in the block may still send records."""

    def started(self, record: Record) -> None:
        pass

    def ended(self, record: Record) -> None:
        pass

    def invoked(self, tool: ToolRecord, invocation: Invocation) -> None:
        """Note a tool's arguments. This comes before any `substitute`, so it also sees calls that a player refuses."""

    def substitute(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def cannot_tape(self, source: str) -> None:
        pass

    def inspects(self, request: RawRequest) -> bool:
        return False

    def inspect(self, request: RawRequest, response: RawResponse) -> None:
        pass
