"""The prompts, tool calls and subagents of a CLI process, each from its start to its end."""

import inspect
import time
from typing import Any

from opentelemetry.context import Context

from taskspan import semconv
from taskspan._base.parameters import unevaluated_signature
from taskspan._messages.request import Block, field
from taskspan._records.steps import TOOL_ERROR, AgentRecord, Failure, ToolRecord
from taskspan._sources.agent_sdk.transcript import Frame, Process, Transcript
from taskspan._tracing import reporting
from taskspan._tracing.agents.agent_span import AgentSpan
from taskspan._tracing.context import scope_of
from taskspan._tracing.models.unattributed import Unattributed
from taskspan._tracing.spans import short_text

NAME = "claude_agent"
VERTEX = "gcp.vertex_ai"


class Prompt:
    """One prompt of the application, until the CLI has finished with it.

    Directly inside an agent, a prompt is that agent's loop. Anywhere else it is an agent of its own. A prompt lasts
    beyond its first result while it has subagents in the background, since their end starts another turn.
    """

    def __init__(self, process: Process, parent_context: Context, text: Any, sent_at: int) -> None:
        self._process = process
        scope = scope_of(parent_context)
        self._own_agent: AgentSpan | None = None
        if scope.run is None or scope.run.has_ended or scope.tool is not None:
            record = AgentRecord(NAME, brief=text, started_at=sent_at)
            self._own_agent = reporting.begin_agent(record, process.destination, parent_context)
            parent_context = self._own_agent.context
        self.transcript = Transcript(process, parent_context, text, sent_at)
        self.usage = Unattributed(process.destination, parent_context, process.provider, process.region)
        # A regional endpoint costs more than the global one.
        self.usage.is_lower_bound = process.provider == VERTEX and not process.region
        self.result: Any = None
        self.failure: Failure | None = None
        self.is_cancelled = False
        """Whether the application stopped it before its answer."""

        self.is_paused = False
        """Whether its last turn ended with a tool call that a hook has deferred."""

        self.is_owed_usage = False
        """Whether a background subagent has ended since the last result, which is what reports its usage."""

    def end(self) -> None:
        """Settle the prompt's usage, and end its agent if it has one of its own."""
        self.usage.is_lower_bound |= self.is_owed_usage
        self.usage.settle()
        agent = self._own_agent
        if agent is None:
            return
        if self._process.session_id and not agent.record.conversation_id:
            agent.record.attributes[semconv.GEN_AI_CONVERSATION_ID] = self._process.session_id
        if self.failure:
            agent.fail(self.failure)
        elif self.is_paused:
            agent.run.public.pause()
        elif self.is_cancelled:
            agent.record.attributes[semconv.TASKSPAN_AGENT_STOPPED] = semconv.TASKSPAN_AGENT_STOPPED_CANCELLED
        agent.end(result=self.result)


class FrameToolCall:
    """A tool call, from the frame that asks for it to the frame with its result."""

    def __init__(self, process: Process, prompt: Prompt, transcript: Transcript, block: Block) -> None:
        self.prompt = prompt
        self.transcript = transcript
        self.name = str(block.get("name"))
        self.input = block.get("input")
        self.handler_name: str | None = None
        """The name of the in-process tool that is answering the call, until its function has joined it."""

        record = ToolRecord(self.name, semconv.TASKSPAN_TOOL_SOURCE_INFERRED, str(block.get("id")), self.input)
        self.traced = reporting.begin_tool_call(
            record, process.destination, transcript.parent_context, self._is_handler
        )

    def end(self, result: Block | None) -> None:
        """End the call with its `tool_result` block, or with `None` if it was never answered."""
        now = self.transcript.ready_at = time.time_ns()
        if result is None:
            self.traced.end(now)
            return
        if result.get("is_error"):
            self.traced.fail(Failure(TOOL_ERROR))
        self.traced.end(now, result=result.get("content"))

    def _is_handler(self, name: str, function: Any) -> bool:
        """Whether a traced function is the one that answers this call. Only the first match counts.

        The function of an in-process tool is a coroutine with one parameter, and need not have the tool's name.
        """
        if self.handler_name is None:
            return False
        is_handler = name == self.handler_name or (
            inspect.iscoroutinefunction(function) and len(unevaluated_signature(function).parameters) == 1
        )
        if is_handler:
            self.handler_name = None
        return is_handler


class Subagent:
    """An agent that the CLI starts for a tool call. In the background, it goes on after that call's result."""

    def __init__(self, process: Process, prompt: Prompt, tool: FrameToolCall | None, frame: Frame) -> None:
        """`tool` is the call that started it, if that is still open, and `frame` is the first that tells of it."""
        self.prompt = prompt
        arguments = tool.input if tool else None
        name = field(arguments, "subagent_type") or frame.get("subagent_type") or "general-purpose"
        brief = field(arguments, "prompt") or frame.get("prompt")
        record = AgentRecord(short_text(name), brief=brief)
        parent_context = prompt.transcript.parent_context
        if tool:
            record.started_at = tool.traced.record.started_at
            parent_context = tool.traced.context
        self._call = reporting.begin_agent(record, process.destination, parent_context)
        self.transcript = Transcript(process, self._call.context, brief, record.started_at)
        self.task_id: str | None = None
        self.is_in_background = False
        self.outcome: Frame | None = None
        """The `status` and `summary` of its task, once that has ended."""

        self.ended_at: int | None = None

    def end(self, result: Any = None, failure: Failure | None = None, *, is_cut_off: bool = False) -> None:
        self.transcript.end_call(None if is_cut_off else "end_turn")
        if failure:
            self._call.fail(failure)
        self._call.end(self.ended_at if self.is_in_background else None, result=result)
