"""The model calls of one agent, put together from the CLI's frames.

A call comes as one frame for each block, and no frame says that it was the last. So a call is held open until the
agent's next one begins, and its span then ends at the time of its last frame.
"""

import time
from dataclasses import dataclass
from typing import Any

from opentelemetry.context import Context

from taskspan import semconv
from taskspan._messages.reply import Reply
from taskspan._messages.request import Block, Request, blocks, field
from taskspan._messages.usage import read_usage
from taskspan._records.steps import Attempt, Attributes, Failure, ModelRecord
from taskspan._sources.agent_sdk.running_total import RunningTotal, model_name
from taskspan._sources.counts import Counts
from taskspan._tracing import reporting
from taskspan._tracing.context import scope_of
from taskspan._tracing.models.model_span import ModelSpan
from taskspan._tracing.spans import Destination, short_text

Frame = dict[str, Any]

_NOT_FROM_A_MODEL = "<synthetic>"


@dataclass
class Process:
    """What the agents of one CLI process share."""

    destination: Destination
    provider: str
    total: RunningTotal
    region: str | None = None
    """On Vertex AI, the region of all its calls, if that is known."""

    model: str = ""
    """The main agent's model, as it was asked for."""

    session_id: str | None = None


def _begin_call(record: ModelRecord, process: Process, parent_context: Context) -> ModelSpan:
    """Begin a model call's span. The CLI's session is the call's conversation, unless its agent has one."""
    run = scope_of(parent_context).run
    attributes: Attributes = {}
    if process.session_id and not (run and run.record.conversation_id):
        attributes[semconv.GEN_AI_CONVERSATION_ID] = process.session_id
    return reporting.begin_model_call(record, process.destination, parent_context, attributes)


class FrameModelCall:
    """A model call, built from frames. Its output tokens are known only if a later frame gives them."""

    def __init__(self, process: Process, parent_context: Context, message: Frame, started_at: int, prompt: Any) -> None:
        self.model = str(message.get("model") or process.model)
        # On Bedrock the id that was asked for says which region's rate applies.
        requested = process.model if "anthropic." in process.model else self.model
        self.reply = Reply({**message, "content": [], "usage": None})
        self.reply.complete = False
        record = ModelRecord(process.provider, Request.unseen(self.model), started_at=started_at, region=process.region)
        record.attempts = [Attempt(requested, reply=self.reply)]
        record.reply = self.reply
        record.prompt = prompt
        record.has_output_tokens = False
        self.record = record
        self._total = process.total
        self.counts = Counts()
        self.last_frame_at = time.time_ns()
        self._traced = _begin_call(record, process, parent_context)
        usage = message.get("usage")
        if isinstance(usage, dict):
            # The count of output tokens here is a placeholder.
            self._set_usage({**usage, "output_tokens": 0, "output_tokens_details": None, "iterations": None})

    def add_block(self, block: Block) -> Block:
        """Record a copy of a block and return it. The application may change the original's input."""
        block = dict(block)
        if "input" in block:
            block["input"] = self._traced.copy(block["input"])
        self.reply.outline.append(block)
        if block.get("type") == "tool_use":
            self._traced.saw_tool_use(block)
        return block

    def set_final_usage(self, usage: Any) -> None:
        """Update the call's usage, if `usage` has the true count of output tokens."""
        if isinstance(usage, dict) and usage.get("output_tokens") is not None:
            given = {name: value for name, value in usage.items() if value is not None}
            self._set_usage({**(self.reply.message["usage"] or {}), **given})
            self.record.has_output_tokens = True

    def is_described_by(self, usage: Any) -> bool:
        """Whether `usage` is this call's, judged by its three counts of input tokens."""
        parsed = read_usage(usage)
        return parsed is not None and Counts.of(parsed).prompt == self.counts.prompt

    def finish(self, stop_reason: str | None, is_last_turn: bool = False) -> None:
        """End the call's span at the time of its last frame.

        `stop_reason` is for a call whose frames show none. With `None`, such a call was cut off.
        """
        message = self.reply.message
        asks_for_tools = any(block.get("type") == "tool_use" for block in self.reply.outline)
        if not message.get("stop_reason"):
            message["stop_reason"] = "tool_use" if asks_for_tools else stop_reason
        self.reply.complete = message["stop_reason"] is not None
        if is_last_turn:
            self.record.is_last_turn = True
        self._traced.end(self.last_frame_at)

    def _set_usage(self, usage: dict[str, Any]) -> None:
        self.reply.message["usage"] = usage
        before = self.counts
        self.counts = Counts.of(self.reply.usage())
        self._total.saw(self.model, self.counts.beyond(before), self.reply.usage())


class Transcript:
    """The model calls of one agent. At most one is open, and only the first is given the agent's prompt."""

    def __init__(self, process: Process, parent_context: Context, prompt: Any, started_at: int) -> None:
        self._process = process
        self.parent_context = parent_context
        self._prompt = prompt
        self.call: FrameModelCall | None = None
        self.ready_at = started_at
        """When the agent last had all that it needed for a call, which is taken for that call's start."""

        self.counted: dict[str, Counts] = {}
        """What the calls that have ended have shown, by model."""

    def read_assistant(self, frame: Frame) -> list[Block]:
        """Add an `assistant` frame to its model call, and return the frame's `tool_use` blocks."""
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
        recorded = [call.add_block(block) for block in blocks(message)]
        return [block for block in recorded if block.get("type") == "tool_use"]

    def read_stream_event(self, event: Frame) -> None:
        """Read the timing and the final usage from a stream event.

        Stream events come only with `include_partial_messages`. The content still comes in `assistant` frames.
        """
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
        """Add or complete a subagent's last call, from the report in its tool's result.

        That call has no frame by default, but the report has its usage.
        """
        usage = report.get("usage")
        model = self.call.model if self.call else report.get("resolvedModel")
        if not model or not any(Counts.of(read_usage(usage))):
            return
        if self.call is None or not self.call.is_described_by(usage):
            call = self._call_for({"model": model_name(model), "usage": usage})
            for block in blocks(report):
                call.add_block(block)
        assert self.call
        self.call.set_final_usage(usage)

    def end_call(self, stop_reason: str | None = "end_turn", is_last_turn: bool = False) -> None:
        call = self.call
        if call is None:
            return
        self.call = None
        self.ready_at = max(self.ready_at, call.last_frame_at)
        self.counted[call.model] = call.counts.plus(self.counted.get(call.model, Counts()))
        call.finish(stop_reason, is_last_turn)

    def _call_for(self, message: Frame) -> FrameModelCall:
        """Return the call that a message belongs to. A new message id ends the open call and begins another."""
        if self.call is None or self.call.reply.message.get("id") != message.get("id"):
            self.end_call()
            self.call = FrameModelCall(self._process, self.parent_context, message, self.ready_at, self._prompt)
            self._prompt = None
        self.call.last_frame_at = time.time_ns()
        return self.call

    def _add_failed_call(self, kind: str, message: Frame) -> None:
        """Record a failed call, which the CLI reports as a message that it wrote itself."""
        self.end_call()
        words = " ".join(str(block.get("text", "")) for block in blocks(message))
        record = ModelRecord(self._process.provider, Request.unseen(self._process.model), started_at=self.ready_at)
        record.prompt = self._prompt
        call = _begin_call(record, self._process, self.parent_context)
        call.fail(Failure(kind, words))
        call.end()
        self.ready_at = time.time_ns()
