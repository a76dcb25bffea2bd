"""A finished or running task as plain values, whether it was read from traces or captured in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from taskspan._records.totals import Totals

Status = Literal["ok", "failed", "paused", "unfinished"]
Value = str | int | float | bool
"""The value of a label or a score."""


class NotRecordedError(Exception):
    """A brief, arguments or a result was read from a trace that does not hold it."""


@dataclass(frozen=True, slots=True)
class NotRecorded:
    """Takes the place of content that is not known. Reading it raises, so that no check on it passes by accident."""

    reason: str
    """Words that can follow "the result of tool x", such as "was cut"."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelCall:
    """One model call. A count of tokens that it did not report is `None`, and so is a cost with no price or no usage.

    Where only the input tokens are known, `cost_usd` is their cost alone.
    """

    model: str
    agent: str | None
    stop_reason: str | None
    is_error: bool
    cost_usd: float | None
    input_tokens: int | None
    output_tokens: int | None


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    """One tool call. `arguments` and `result` raise `NotRecordedError` where the trace does not hold them whole."""

    name: str
    agent: str | None
    is_error: bool
    _arguments: Any = field(repr=False)
    _result: Any = field(repr=False)

    @property
    def arguments(self) -> Any:
        return _known(self._arguments, f"the input of tool {self.name}")

    @property
    def result(self) -> Any:
        return _known(self._result, f"the result of tool {self.name}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """One run of an agent. Totals, symptoms and calls include its subagents', and calls are in order of start.

    `brief` and `result` raise `NotRecordedError` where the trace does not hold them whole.
    """

    task_id: str | None
    """`None` in a trace that another library wrote."""
    trace_id: str
    agent: str | None
    status: Status
    totals: Totals
    user_id: str | None = None
    conversation_id: str | None = None
    labels: Mapping[str, Value] = field(default_factory=dict)
    scores: Mapping[str, Value] = field(default_factory=dict)
    symptoms: tuple[str, ...] = ()
    model_calls: tuple[ModelCall, ...] = field(default=(), repr=False)
    tool_calls: tuple[ToolCall, ...] = field(default=(), repr=False)
    subagents: tuple["Task", ...] = field(default=(), repr=False)
    _brief: Any = field(repr=False)
    _result: Any = field(repr=False)

    @property
    def brief(self) -> Any:
        return _known(self._brief, f"the brief of agent {self.agent}")

    @property
    def result(self) -> Any:
        return _known(self._result, f"the result of agent {self.agent}")

    def called(self, *names: str) -> bool:
        """Whether these tools were called in this order, with any others between."""
        if not names or not all(isinstance(name, str) for name in names):
            raise TypeError('called() takes one or more tool names, as in called("find_order", "refund")')
        remaining = (call.name for call in self.tool_calls)
        return all(name in remaining for name in names)


def _known(value: Any, what: str) -> Any:
    if isinstance(value, NotRecorded):
        raise NotRecordedError(f"{what} {value.reason}")
    return value
