"""The model calls of one agent, put together from the CLI's frames.

A call comes as one frame for each block, and no frame says that it was the last. So a call is held open until the
agent's next one begins, and its span then ends at the time of its last frame.
"""

import time
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context

from taskspan import semconv
from taskspan._messages.reply import Reply
from taskspan._messages.request import Block, Request, blocks, field
from taskspan._messages.usage import read_usage
from taskspan._records.steps import Attempt, Attributes, Failure, ModelRecord
from taskspan._sources.agent_sdk.running_total import RunningTotal
from taskspan._sources.counts import Counts
from taskspan._tracing.models.model_span import ModelSpan
from taskspan._tracing.spans import Destination, short_text

if TYPE_CHECKING:
    from taskspan._content.encoder import ContentEncoder

Frame = dict[str, Any]

_NOT_FROM_A_MODEL = "<synthetic>"


@dataclass
class Process:
    """What the agents of one CLI process share."""

    output: Destination
    provider: str
    total: RunningTotal
    region: str | None = None
    """On Vertex AI, the region of all its calls, if that is known."""

    model: str = ""
    """The main agent's model, as it was asked for."""

    session_id: str | None = None


class _PromptedCall(ModelSpan):
    """No request is seen, so the input of an agent's first call is its prompt."""

    def __init__(self, record: ModelRecord, process: Process, within: Context, prompt: Any) -> None:
        super().__init__(record, process.output, within)
        self._prompt = prompt
        has_conversation = self.run and self.run.record.conversation_id
        session = None if has_conversation else process.session_id
        self.start({semconv.GEN_AI_CONVERSATION_ID: session} if session else {})

    def describe(self, content: "ContentEncoder | None") -> Attributes:
        attributes: Attributes = {}
        if content and self._prompt is not None:
            attributes[semconv.GEN_AI_INPUT_MESSAGES] = content.messages([{"role": "user", "content": self._prompt}])
        return attributes | super().describe(content)


class FrameModelCall(_PromptedCall):
    """A call whose output tokens are known only if a later frame gives them."""

    def __init__(self, process: Process, within: Context, message: Frame, started_at: int, prompt: Any) -> None:
        self.model = str(message.get("model") or process.model)
        # On Bedrock the id that was asked for says which region's rate applies.
        requested = process.model if "anthropic." in process.model else self.model
        self.reply = Reply({**message, "content": [], "usage": None})
        self.reply.complete = False
        record = ModelRecord(process.provider, Request.unseen(self.model), started_at=started_at, region=process.region)
        record.attempts, record.reply = [Attempt(requested, reply=self.reply)], self.reply
        self._total = process.total
        self.counts = Counts()
        self.has_output_tokens = False
        self.last_frame_at = time.time_ns()
        super().__init__(record, process, within, prompt)
        if isinstance(usage := message.get("usage"), dict):
            # The count of output tokens here is a placeholder.
            self._set_usage({**usage, "output_tokens": 0, "output_tokens_details": None, "iterations": None})

    def add_block(self, block: Block) -> Block:
        """Gives the block as it is recorded. The application gets the original, and may change its input."""
        block = {**block, "input": self.copy(block["input"])} if "input" in block else dict(block)
        self.reply.outline.append(block)
        if block.get("type") == "tool_use":
            self.saw_tool_use(block)
        return block

    def set_final_usage(self, usage: Any) -> None:
        if isinstance(usage, dict) and usage.get("output_tokens") is not None:
            given = {name: value for name, value in usage.items() if value is not None}
            self._set_usage({**(self.reply.message["usage"] or {}), **given})
            self.has_output_tokens = True

    def is_described_by(self, usage: Any) -> bool:
        return (read := read_usage(usage)) is not None and Counts.of(read).prompt == self.counts.prompt

    def finish(self, stop_reason: str | None, is_last_turn: bool = False) -> None:
        """`stop_reason` is for a call whose frames show none. With `None`, such a call was cut off."""
        message = self.reply.message
        asks_for_tools = any(block.get("type") == "tool_use" for block in self.reply.outline)
        message["stop_reason"] = message.get("stop_reason") or ("tool_use" if asks_for_tools else stop_reason)
        self.reply.complete = message["stop_reason"] is not None
        self._is_last_turn = self._is_last_turn or is_last_turn
        if not self.has_output_tokens:
            self.record.attributes[semconv.TASKSPAN_COST_STATUS] = semconv.TASKSPAN_COST_STATUS_INPUT_ONLY
        self.end(self.last_frame_at)

    def describe(self, content: "ContentEncoder | None") -> Attributes:
        attributes = super().describe(content)
        if not self.has_output_tokens:
            attributes.pop(semconv.GEN_AI_USAGE_OUTPUT_TOKENS, None)
            if attributes.get(semconv.TASKSPAN_COST_STATUS) == semconv.TASKSPAN_COST_STATUS_COMPLETE:
                attributes[semconv.TASKSPAN_COST_STATUS] = semconv.TASKSPAN_COST_STATUS_INPUT_ONLY
        return attributes

    def _set_usage(self, usage: dict[str, Any]) -> None:
        self.reply.message["usage"] = usage
        before, self.counts = self.counts, Counts.of(self.reply.usage())
        self._total.saw(self.model, self.counts.beyond(before), self.reply.usage())


class Transcript:
    def __init__(self, process: Process, within: Context, prompt: Any, started_at: int) -> None:
        self._process, self.within, self._prompt = process, within, prompt
        self.call: FrameModelCall | None = None
        self.ready_at = started_at
        """When the agent last had all that it needed for a call, which is taken for that call's start."""

        self.counted: dict[str, Counts] = {}
        """What the calls that have ended have shown, by model."""

    def read_assistant(self, frame: Frame) -> list[Block]:
        """Gives the frame's `tool_use` blocks."""
        message = frame.get("message") or {}
        if message.get("model") == _NOT_FROM_A_MODEL:
            # The output limit is reported in this way too, but that is the last call's stop reason.
            if frame.get("error") == "max_output_tokens":
                self.end_call("max_tokens")
            elif frame.get("error"):
                self._add_failed_call(str(frame["error"]), message)
            return []
        call = self._call_for(message)
        if message.get("stop_reason"):
            call.reply.message["stop_reason"] = message["stop_reason"]
        if frame.get("request_id"):
            call.record.attributes[semconv.ANTHROPIC_REQUEST_ID] = short_text(frame["request_id"])
        return [block for block in map(call.add_block, blocks(message)) if block.get("type") == "tool_use"]

    def read_stream_event(self, event: Frame) -> None:
        """These come only with `include_partial_messages`. The content still comes in `assistant` frames."""
        kind = event.get("type")
        if kind == "message_start":
            self._call_for(event.get("message") or {})
        elif self.call and kind == "content_block_delta":
            self.call.reply.first_chunk_at = self.call.reply.first_chunk_at or time.time_ns()
        elif self.call and kind == "message_delta":
            self.call.set_final_usage(event.get("usage"))
            self.call.reply.message["stop_reason"] = field(event, "delta", "stop_reason")
            self.call.last_frame_at = time.time_ns()

    def add_last_call(self, report: Frame) -> None:
        """A subagent's last call has no frame by default. The report in its tool's result has that call's usage."""
        usage, model = report.get("usage"), self.call.model if self.call else report.get("resolvedModel")
        if not model or not any(Counts.of(read_usage(usage))):
            return
        if self.call is None or not self.call.is_described_by(usage):
            call = self._call_for({"model": str(model).partition("[")[0], "usage": usage})
            for block in blocks(report):
                call.add_block(block)
        assert self.call
        self.call.set_final_usage(usage)

    def end_call(self, stop_reason: str | None = "end_turn", is_last_turn: bool = False) -> None:
        if call := self.call:
            self.call, self.ready_at = None, max(self.ready_at, call.last_frame_at)
            self.counted[call.model] = call.counts.plus(self.counted.get(call.model, Counts()))
            call.finish(stop_reason, is_last_turn)

    def _call_for(self, message: Frame) -> FrameModelCall:
        if self.call is None or self.call.reply.message.get("id") != message.get("id"):
            self.end_call()
            self.call, self._prompt = (
                FrameModelCall(self._process, self.within, message, self.ready_at, self._prompt),
                None,
            )
        self.call.last_frame_at = time.time_ns()
        return self.call

    def _add_failed_call(self, kind: str, message: Frame) -> None:
        self.end_call()
        words = " ".join(str(block.get("text", "")) for block in blocks(message))
        record = ModelRecord(self._process.provider, Request.unseen(self._process.model), started_at=self.ready_at)
        record.failure = Failure(kind, words)
        _PromptedCall(record, self._process, self.within, self._prompt).end()
        self.ready_at = time.time_ns()
