"""The prompts, tool calls and subagents of a CLI process, each from its start to its end."""

import inspect
import time
from collections.abc import Callable
from typing import Any

from opentelemetry.context import Context

from taskspan import semconv
from taskspan._base.parameters import unevaluated_signature
from taskspan._messages.hashes import fingerprint
from taskspan._messages.request import Block, field
from taskspan._records.steps import NOTHING, TOOL_ERROR, AgentRecord, Failure, ToolRecord
from taskspan._sources.agent_sdk.transcript import Frame, Process, Transcript
from taskspan._tracing import symptoms
from taskspan._tracing.agents.agent_span import AgentSpan
from taskspan._tracing.context import scope_of
from taskspan._tracing.hooks import Invocation
from taskspan._tracing.models.unattributed import Unattributed
from taskspan._tracing.spans import short_text
from taskspan._tracing.tools import pending
from taskspan._tracing.tools.decorators import ToolStep
from taskspan._tracing.tools.tool_span import ToolSpan

NAME = "claude_agent"
VERTEX = "gcp.vertex_ai"


class Prompt:
    """Directly inside an agent a prompt is that agent's loop. Anywhere else it is an agent of its own.

    It lasts beyond its first result while it has subagents in the background, since their end starts another turn.
    """

    def __init__(self, process: Process, within: Context, text: Any, sent_at: int) -> None:
        self._process = process
        scope = scope_of(within)
        self._own: AgentSpan | None = None
        if scope.run is None or scope.run.has_ended or scope.tool is not None:
            self._own = AgentSpan(AgentRecord(NAME, brief=text, started_at=sent_at), process.output, within)
            within = self._own.context
        self.transcript = Transcript(process, within, text, sent_at)
        self.usage = Unattributed(process.output, within, process.provider, process.region)
        # A regional endpoint costs more than the global one.
        self.usage.is_lower_bound = process.provider == VERTEX and not process.region
        self.result: Any = None
        self.failure: Failure | None = None
        self.is_cancelled = False
        """Whether the application stopped it before its answer."""

        self.is_owed_usage = False
        """Whether a background subagent has ended since the last result, which is what reports its usage."""

    def end(self) -> None:
        self.usage.is_lower_bound |= self.is_owed_usage
        self.usage.settle()
        if own := self._own:
            if self._process.session_id and not own.record.conversation_id:
                own.record.attributes[semconv.GEN_AI_CONVERSATION_ID] = self._process.session_id
            if self.is_cancelled and not self.failure:
                own.record.attributes[semconv.TASKSPAN_AGENT_STOPPED] = semconv.TASKSPAN_AGENT_STOPPED_CANCELLED
            own.run.public.result, own.record.failure = self.result, self.failure
            own.end()


class FrameToolCall(ToolStep):
    """A tool call, from the frame that asks for it to the frame with its result.

    As a step it is the context of a subagent or of an in-process tool. Its span ends with `end`, and not with them.
    """

    def __init__(self, process: Process, prompt: Prompt, transcript: Transcript, block: Block) -> None:
        self.prompt, self.transcript, self.input = prompt, transcript, block.get("input")
        self.name, self._id = str(block.get("name")), str(block.get("id"))
        self.handler_name: str | None = None
        """The name of the in-process tool that is answering the call, until its function has joined it."""

        run = scope_of(transcript.within).run
        asked = pending.find_by_id(run, self._id)
        record = ToolRecord(self.name, semconv.TASKSPAN_TOOL_SOURCE_INFERRED, self._id, self.input)
        call = ToolSpan(record, process.output, run, transcript.within, asked)
        # No request is seen, so nothing says which names are those of real tools.
        call.metric_name = self.name
        if asked:
            asked.is_claimed, asked.call = True, call
        symptoms.check_for_loop(call, fingerprint(self.input))
        super().__init__(call, Invocation(None, None), is_owner=True, is_dispatcher=True)

    def is_same_call(self, record: ToolRecord, function: Any) -> bool:
        """The function of an in-process tool is a coroutine with one parameter, and need not have the tool's name."""
        if self.handler_name is None or record.call_id:
            return record.call_id == self._id
        is_handler = record.name == self.handler_name or (
            inspect.iscoroutinefunction(function) and len(unevaluated_signature(function).parameters) == 1
        )
        if is_handler:
            self.handler_name = None
        return is_handler

    def body(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def finish(self, result: object, error: BaseException | None) -> None:
        pass

    def end(self, result: Block | None) -> None:
        """`result` is `None` for a call that was never answered."""
        for place in pending.places(self.call.run):
            place.pop(self._id)
        self.call.stop()
        self.transcript.ready_at = time.time_ns()
        if result is None:
            self.call.sent_to_model(NOTHING, None)
        else:
            self.call.sent_to_model(result.get("content"), Failure(TOOL_ERROR) if result.get("is_error") else None)


class Subagent:
    def __init__(self, process: Process, prompt: Prompt, tool: FrameToolCall | None, frame: Frame) -> None:
        """`tool` is the call that started it, if that is still open, and `frame` is the first that tells of it."""
        self.prompt = prompt
        asked = tool.input if tool else None
        name = field(asked, "subagent_type") or frame.get("subagent_type") or "general-purpose"
        brief = field(asked, "prompt") or frame.get("prompt")
        record = AgentRecord(short_text(name), brief=brief)
        if tool:
            record.started_at = tool.call.record.started_at
        self._call = AgentSpan(record, process.output, tool.context if tool else prompt.transcript.within)
        self.transcript = Transcript(process, self._call.context, brief, record.started_at)
        self.task_id: str | None = None
        self.is_in_background = False
        self.outcome: Frame | None = None
        """The `status` and `summary` of its task, once that has ended."""

        self.ended_at: int | None = None

    def end(self, result: Any = None, failure: Failure | None = None, *, is_cut_off: bool = False) -> None:
        self.transcript.end_call(None if is_cut_off else "end_turn")
        self._call.run.public.result, self._call.record.failure = result, failure
        self._call.end(self.ended_at if self.is_in_background else None)
