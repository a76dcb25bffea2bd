"""A finished or running task as plain values, whether it was read from traces or captured in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from taskspan._records.totals import Totals

Status = Literal["ok", "failed", "paused", "unfinished"]
Value = str | int | float | bool
"""The value of a label or a score."""


class NotRecordedError(Exception):
    """A brief, arguments or a result was read from a trace that does not hold it whole.

    This happens when content was off, or when the value was cut to fit a size limit.

    Example:
        ```python
        try:
            print(task.result)
        except taskspan.NotRecordedError as error:
            print(error)
        ```
    """


@dataclass(frozen=True, slots=True)
class NotRecorded:
    """Takes the place of content that is not known. Reading it raises, so that no check on it passes by accident."""

    reason: str
    """Words that can follow "the result of tool x", such as "was cut"."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelCall:
    """One model call of a `Task`.

    Attributes:
        model: The model's id.
        agent: The name of the agent that made the call, if any.
        stop_reason: Why the model stopped, if the response said so.
        is_error: Whether the call failed.
        cost_usd: The cost in US dollars, or `None` if the call has no price or no usage. Where only the input
            tokens are known, this is their cost alone.
        input_tokens: The input tokens, including cache reads and writes, or `None` if they were not reported.
        output_tokens: The output tokens, or `None` if they were not reported.
        cache_read_tokens: The input tokens that were read from the prompt cache, or `None` if the input is not known.
        cache_write_tokens: The input tokens that were written to the prompt cache, or `None` likewise.

    Example:
        ```python
        for call in task.model_calls:
            print(call.model, call.stop_reason, call.cost_usd)
        ```
    """

    model: str
    agent: str | None
    stop_reason: str | None
    is_error: bool
    cost_usd: float | None
    input_tokens: int | None
    output_tokens: int | None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class ToolCall:
    """One tool call of a `Task`.

    Attributes:
        name: The tool's name.
        agent: The name of the agent that called the tool, if any.
        is_error: Whether the call failed.

    Example:
        ```python
        refunds = [call for call in task.tool_calls if call.name == "refund"]
        assert refunds[0].arguments == {"order_id": "A-17"}
        ```
    """

    name: str
    agent: str | None
    is_error: bool
    _arguments: Any = field(repr=False)
    _result: Any = field(repr=False)

    @property
    def arguments(self) -> Any:
        """The arguments that the tool was called with.

        Raises:
            NotRecordedError: If the trace does not hold the arguments whole.
        """
        return _require_recorded(self._arguments, f"the input of tool {self.name}")

    @property
    def result(self) -> Any:
        """What the tool returned.

        Raises:
            NotRecordedError: If the trace does not hold the result whole.
        """
        return _require_recorded(self._result, f"the result of tool {self.name}")


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """One run of an agent, as `capture()` and `read()` give it.

    Attributes:
        task_id: The task's id, or `None` in a trace that another library wrote.
        trace_id: The id of the task's trace, in hexadecimal.
        agent: The agent's name, if it is known.
        status: `"ok"`, `"failed"`, `"paused"` or `"unfinished"`.
        totals: What the agent and its subagents used.
        started_at: When the agent started, in UTC.
        duration_s: The seconds that the agent worked, without its pauses. An unfinished agent counts as far as it got.
        prompt_version: The version of the agent's own prompt, if one was given.
        service: The `service.name` of the process in which the agent started, if it is known.
        release: The `service.version` of that process, if it has one.
        user_id: The user whom the task was for, if one was given.
        conversation_id: The conversation that the task belongs to, if one was given.
        labels: The labels by name. A subagent also has the labels of the agents above it.
        scores: The value of each score, by name. A subagent has no scores.
        symptoms: The names of the symptoms seen in the agent or its subagents, each once.
        model_calls: The model calls of the agent and its subagents, in order of start.
        tool_calls: The tool calls of the agent and its subagents, in order of start.
        unanswered: The tool calls that a model asked for, and of which neither a run nor a result was seen. They may
            never have run, so they are in neither `tool_calls` nor `totals`, and have no `result`. A call whose tool
            paused is among them until it is run again or answered.
        subagents: The agents that this agent started directly, in order of start.

    Example:
        ```python
        assert task.status == "ok"
        assert task.called("find_order", "refund")
        assert task.totals.cost_usd < 0.05
        ```
    """

    task_id: str | None
    trace_id: str
    agent: str | None
    status: Status
    totals: Totals
    started_at: datetime
    duration_s: float
    prompt_version: str | None = None
    service: str | None = None
    release: str | None = None
    user_id: str | None = None
    conversation_id: str | None = None
    labels: Mapping[str, Value] = field(default_factory=dict)
    scores: Mapping[str, Value] = field(default_factory=dict)
    symptoms: tuple[str, ...] = ()
    model_calls: tuple[ModelCall, ...] = field(default=(), repr=False)
    tool_calls: tuple[ToolCall, ...] = field(default=(), repr=False)
    unanswered: tuple[ToolCall, ...] = field(default=(), repr=False)
    subagents: tuple["Task", ...] = field(default=(), repr=False)
    _asked_for: tuple[str, ...] = field(default=(), repr=False)
    """The names of `tool_calls` and `unanswered` together, in order."""

    _span_id: str = field(repr=False)
    """The id of the outermost agent's span, in hexadecimal. It tells this run from others in the same trace."""

    _brief: Any = field(repr=False)
    _result: Any = field(repr=False)

    @property
    def brief(self) -> Any:
        """What the agent was asked to do.

        Raises:
            NotRecordedError: If the trace does not hold the brief whole.
        """
        return _require_recorded(self._brief, f"the brief of agent {self.agent}")

    @property
    def result(self) -> Any:
        """What the agent returned.

        Raises:
            NotRecordedError: If the trace does not hold the result whole.
        """
        return _require_recorded(self._result, f"the result of agent {self.agent}")

    def called(self, *names: str) -> bool:
        """Check that the agent and its subagents called some tools in a given order.

        Args:
            *names: One or more tool names. Repeat a name to require several calls of that tool.

        Returns:
            Whether the tools were called in this order, with any other calls between them.

        Raises:
            TypeError: If there is no name, or a name is not a string.

        Example:
            ```python
            assert task.called("find_order", "refund")
            assert not task.called("refund", "refund")
            ```
        """
        return _has_in_order((call.name for call in self.tool_calls), names, "called")

    def asked_for(self, *names: str) -> bool:
        """Check for some tools in a given order, as `called` does, with the `unanswered` calls included.

        Args:
            *names: One or more tool names. Repeat a name to require several calls of that tool.

        Returns:
            Whether the tools were called or asked for in this order, with any other calls between them.

        Raises:
            TypeError: If there is no name, or a name is not a string.

        Example:
            ```python
            assert task.asked_for("find_order", "transfer_to_human")
            ```
        """
        return _has_in_order(self._asked_for, names, "asked_for")


def _has_in_order(tools: Iterable[str], names: tuple[str, ...], method: str) -> bool:
    if not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f'{method}() takes one or more tool names, as in {method}("find_order", "refund")')
    remaining = iter(tools)
    # Each `in` consumes the iterator up to its match, so the next name is sought only in later calls.
    return all(name in remaining for name in names)


def span_of(task: Task) -> tuple[int, int]:
    """The trace id and the span id of the task's outermost agent. Both are 0 if there was no tracer provider."""
    return int(task.trace_id, 16), int(task._span_id, 16)


def _require_recorded(value: Any, what: str) -> Any:
    if isinstance(value, NotRecorded):
        raise NotRecordedError(f"{what} {value.reason}")
    return value
