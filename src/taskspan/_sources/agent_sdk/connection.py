"""Follows the frames of one CLI process, and gives each turn to the prompt that caused it."""

import time
from collections import deque
from typing import Any, NamedTuple

from opentelemetry import context
from opentelemetry.context import Context

from taskspan import semconv
from taskspan._base.guard import guarded
from taskspan._content.snapshot import snapshot
from taskspan._messages.request import Block, blocks, field
from taskspan._messages.usage import iterations, read_usage
from taskspan._records.steps import TOOL_ERROR, Failure
from taskspan._sources.agent_sdk.prompts import FrameToolCall, Prompt, Subagent
from taskspan._sources.agent_sdk.running_total import Remainder, model_name, read_total
from taskspan._sources.agent_sdk.transcript import Frame, Process, Transcript
from taskspan._sources.counts import Counts
from taskspan._tracing import settings, symptoms
from taskspan._tracing.spans import short_text

_RESUMES_ITS_TOTAL_SINCE = (2, 1, 277)
_TASK_HAS_ENDED = ("completed", "failed", "stopped", "killed")
_MAX_WAITING = 1000


class _Sent(NamedTuple):
    parent_context: Context
    text: Any
    at: int


class Connection:
    """All of it runs in the event loop of the SDK's client, so it needs no lock."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._waiting: deque[_Sent] = deque(maxlen=_MAX_WAITING)
        """Prompts that were sent while another was being answered."""

        self._has_queued_turns = False
        self._turn: Prompt | None = None
        """The prompt whose turn is under way."""

        self._open: list[Prompt] = []
        self._follows: Prompt | Context = context.get_current()
        """Whose turn it is when the CLI starts one by itself."""

        self._tools: dict[str, FrameToolCall] = {}
        self._subagents: dict[str, Subagent] = {}
        """By the id of the tool call that started each."""

        self._has_had_result = False

    @guarded
    def sent(self, text: Any, parent_context: Context) -> None:
        copy = text if type(text) is str else snapshot(text, self._process.destination.settings.max_content_bytes)
        is_idle = self._turn is None and not self._has_queued_turns
        if is_idle:
            # The CLI may answer a prompt within the turn that is under way, and then starts none for it.
            self._waiting.clear()
        self._waiting.append(_Sent(parent_context, copy, time.time_ns()))
        if is_idle:
            self._current()

    @guarded
    def read(self, frame: Frame) -> None:
        if settings.active is None:
            return self.end(None)
        kind = frame.get("type")
        if frame.get("subtype") != "task_notification":
            self._end_finished_tasks()
        if kind in ("assistant", "stream_event", "result") or frame.get("subtype") == "init":
            self._process.session_id = short_text(frame.get("session_id") or "") or self._process.session_id
        if kind == "stream_event":
            self._agent_of(frame)[1].read_stream_event(frame.get("event") or {})
        elif kind == "assistant":
            prompt, transcript = self._agent_of(frame)
            for block in transcript.read_assistant(frame):
                if str(block.get("id")) not in self._tools:
                    self._tools[str(block.get("id"))] = FrameToolCall(self._process, prompt, transcript, block)
        elif kind == "user":
            for block in blocks(frame.get("message")):
                if block.get("type") == "tool_result":
                    self._read_tool_result(block, frame.get("tool_use_result"))
        elif kind == "system":
            self._read_system(frame)
        elif kind == "result":
            self._read_result(frame)
        elif kind == "conversation_reset":
            self._process.total.start_from_zero()

    @guarded
    def in_process_tool(self, server: str, request: Frame) -> FrameToolCall | None:
        """The call that a request to an in-process MCP server is for."""
        if request.get("method") != "tools/call":
            return None
        name, call_id = field(request, "params", "name"), field(request, "params", "_meta", "claudecode/toolUseId")
        block = {"id": call_id, "name": f"mcp__{server}__{name}", "input": field(request, "params", "arguments")}
        if call_id and call_id not in self._tools:
            # The request has overtaken the frame that asks for the tool.
            prompt = self._turn or (self._open[-1] if self._open else self._current())
            self._tools[call_id] = FrameToolCall(self._process, prompt, prompt.transcript, block)
        alike = (each for each in self._tools.values() if (each.name, each.input) == (block["name"], block["input"]))
        if tool := self._tools[call_id] if call_id else next(alike, None):
            tool.handler_name = name
        return tool

    @guarded
    def end(self, error: BaseException | None, *, is_closed: bool = False) -> None:
        """The process has gone, or `is_closed` by the application. What it had not reported by now stays unknown."""
        self._end_finished_tasks()
        for prompt in list(self._open):
            if prompt is self._turn or self._in_background(prompt):
                prompt.usage.is_lower_bound, prompt.failure = True, Failure.of(error) or prompt.failure
                prompt.is_cancelled = is_closed
            self._end_steps(prompt, is_final=True)
            prompt.transcript.end_call(None)
            self._end_prompt(prompt)
        self._turn = None
        self._waiting.clear()

    def _current(self) -> Prompt:
        if self._turn is None:
            follows = self._follows
            if self._waiting:
                self._turn = Prompt(self._process, *self._waiting.popleft())
            elif isinstance(follows, Prompt) and follows in self._open:
                self._turn = follows
                follows.transcript.ready_at = time.time_ns()
            else:
                parent_context = follows.transcript.parent_context if isinstance(follows, Prompt) else follows
                self._turn = Prompt(self._process, parent_context, None, time.time_ns())
            if self._turn not in self._open:
                self._open.append(self._turn)
        return self._turn

    def _agent_of(self, frame: Frame) -> tuple[Prompt, Transcript]:
        if call_id := frame.get("parent_tool_use_id"):
            subagent = self._subagent(str(call_id), frame)
            return subagent.prompt, subagent.transcript
        prompt = self._current()
        return prompt, prompt.transcript

    def _subagent(self, call_id: str, frame: Frame) -> Subagent:
        if call_id not in self._subagents:
            tool = self._tools.get(call_id)
            prompt = tool.prompt if tool else self._open[-1] if self._open else self._current()
            self._subagents[call_id] = Subagent(self._process, prompt, tool, frame)
        return self._subagents[call_id]

    def _read_tool_result(self, block: Block, report: Any) -> None:
        call_id, report = str(block.get("tool_use_id")), report if isinstance(report, dict) else {}
        if call_id not in self._tools:
            return
        is_launched = report.get("status") == "async_launched"
        if call_id in self._subagents or (report.get("agentId") and (is_launched or report.get("usage"))):
            subagent = self._subagent(call_id, report)
            subagent.task_id = subagent.task_id or report.get("agentId")
            if is_launched:
                subagent.is_in_background = True
            else:
                subagent.transcript.add_last_call(report)
                failure = Failure(TOOL_ERROR) if block.get("is_error") else None
                self._subagents.pop(call_id).end(_text_of(report.get("content") or block.get("content")), failure)
        self._tools.pop(call_id).end(block)

    def _read_system(self, frame: Frame) -> None:
        subtype = frame.get("subtype")
        if subtype == "init":
            self._process.model = model_name(frame.get("model") or "")
            version = tuple(int(part) for part in str(frame.get("claude_code_version")).split(".") if part.isdecimal())
            if len(version) == 3 and version < _RESUMES_ITS_TOTAL_SINCE and not self._has_had_result:
                self._process.total.start_from_zero()
            self._current()
        elif subtype == "task_started" and frame.get("task_type") == "local_agent" and frame.get("tool_use_id"):
            call_id = str(frame["tool_use_id"])
            subagent = self._subagent(call_id, frame)
            subagent.task_id = frame.get("task_id")
            subagent.is_in_background = call_id not in self._tools
        elif subtype in ("task_notification", "task_updated"):
            self._read_task_end(frame.get("task_id"), frame.get("patch") or frame)
        elif subtype == "session_state_changed" and frame.get("state") == "idle" and self._turn is None:
            self._end_finished_prompts()

    def _read_task_end(self, task_id: object, outcome: Frame) -> None:
        for subagent in self._subagents.values():
            if task_id and subagent.task_id == task_id and outcome.get("status") in _TASK_HAS_ENDED:
                subagent.outcome, subagent.ended_at = outcome, time.time_ns()
        # After a `task_updated`, a notification with the subagent's answer may follow, or may not.
        if "summary" in outcome:
            self._end_finished_tasks()

    def _end_finished_tasks(self) -> None:
        for call_id, subagent in list(self._subagents.items()):
            if subagent.is_in_background and subagent.outcome:
                self._end_in_background(call_id)

    def _end_in_background(self, call_id: str) -> None:
        subagent = self._subagents.pop(call_id)
        outcome = subagent.outcome or {}
        for tool_id in [each for each, tool in self._tools.items() if tool.transcript is subagent.transcript]:
            self._tools.pop(tool_id).end(None)
        failure = Failure("failed", outcome.get("error")) if outcome.get("status") == "failed" else None
        subagent.end(outcome.get("summary"), failure, is_cut_off=outcome.get("status") != "completed")
        self._follows, subagent.prompt.is_owed_usage = subagent.prompt, True

    def _read_result(self, frame: Frame) -> None:
        prompt, self._has_had_result = self._current(), True
        reason = str(frame.get("terminal_reason") or "")
        is_cut_off = reason == "aborted_streaming" or frame.get("subtype") == "error_during_execution"
        try:
            self._end_steps(prompt, is_final=False)
            _end_last_call(prompt.transcript, frame, is_cut_off)
            prompt.usage.is_lower_bound |= is_cut_off and reason != "aborted_tools"
            self._add_rest(prompt, frame)
        except BaseException:
            prompt.usage.is_lower_bound = True
            raise
        finally:
            # An interrupt is the application stopping, and no failure.
            prompt.is_cancelled = reason.startswith("aborted")
            prompt.failure = _failure(frame) if frame.get("is_error") and not prompt.is_cancelled else None
            if prompt.failure:
                _report_error(prompt, prompt.failure.type)
            prompt.result = None if frame.get("is_error") else frame.get("structured_output") or frame.get("result")
            prompt.transcript.counted.clear()
            self._turn, self._follows = None, prompt
            self._has_queued_turns = bool(frame.get("queued_turn_count"))
            self._end_finished_prompts()

    def _add_rest(self, prompt: Prompt, frame: Frame) -> None:
        """Add what the running total has grown by, beyond what the calls have shown."""
        total, reported = self._process.total, read_total(frame.get("modelUsage"))
        others = [
            each for each in self._open if each is not prompt and (each.is_owed_usage or self._in_background(each))
        ]
        is_known = total.has_grown_to(reported)
        if others or not is_known:
            # Only the result's own `usage` is sure to be this prompt's. It leaves out subagents and side calls.
            own, counted = Counts.of(read_usage(_sum_in(frame))), prompt.transcript.counted
            if len(counted) == 1:
                ((model, shown),) = counted.items()
                _add(prompt, [total.rest_of(model, own.beyond(shown))])
            for each in (prompt, *others):
                each.usage.is_lower_bound |= bool(reported or counted or any(own) or others)
        if is_known:
            rests, is_exact = total.advance_to(reported, is_busy=bool(self._subagents))
            prompt.usage.is_lower_bound |= not is_exact
            _add(others[0] if others else prompt, rests)
        else:
            total.skip_to(reported)
        for each in self._open:
            each.is_owed_usage = False

    def _in_background(self, prompt: Prompt) -> bool:
        return any(each.prompt is prompt and each.is_in_background for each in self._subagents.values())

    def _end_steps(self, prompt: Prompt, *, is_final: bool) -> None:
        """End the subagents and tool calls that got no result. Those in the background go on, unless `is_final`."""
        if not is_final and self._in_background(prompt):
            # Another subagent or tool call may belong to one that is in the background.
            ended = [each for each, tool in self._tools.items() if tool.transcript is prompt.transcript]
        else:
            steps: dict[str, Subagent | FrameToolCall] = {**self._subagents, **self._tools}
            ended = [each for each, step in steps.items() if step.prompt is prompt]
        for call_id in reversed(ended):
            if subagent := self._subagents.pop(call_id, None):
                subagent.end(is_cut_off=True)
            if tool := self._tools.pop(call_id, None):
                tool.end(None)

    def _end_finished_prompts(self) -> None:
        for prompt in [each for each in self._open if not self._in_background(each)]:
            self._end_steps(prompt, is_final=True)
            self._end_prompt(prompt)

    def _end_prompt(self, prompt: Prompt) -> None:
        self._open.remove(prompt)
        prompt.end()


def _end_last_call(transcript: Transcript, result: Frame, is_cut_off: bool) -> None:
    """A result's `usage` is that of the last call if there was only one, and its last iteration may be."""
    call, usage = transcript.call, result.get("usage")
    if call and not call.record.has_output_tokens and isinstance(usage, dict):
        own = next((each for each in (_sum_in(result), *iterations(usage)[-1:]) if call.is_described_by(each)), None)
        if own:
            call.set_final_usage({"output_tokens": own.get("output_tokens"), "speed": usage.get("speed")})
    stop_reason = None if is_cut_off else result.get("stop_reason") or "end_turn"
    transcript.end_call(stop_reason, is_last_turn=result.get("subtype") == "error_max_turns")


def _sum_in(result: Frame) -> Frame:
    """The main loop's usage. Its `iterations` are only those of the last call, and must not be taken for the sum."""
    return {**(result.get("usage") or {}), "iterations": None}


def _add(prompt: Prompt, rests: list[Remainder]) -> None:
    for rest in rests:
        prompt.usage.add_sum(*rest)


def _failure(result: Frame) -> Failure:
    """A failure of the API comes with the subtype `success`."""
    subtype, errors = result.get("subtype"), result.get("errors")
    kind = subtype if subtype not in (None, "success") else result.get("api_error_status") or "api_error"
    words = "; ".join(map(str, errors)) if errors and isinstance(errors, list) else result.get("result")
    return Failure(str(kind), words)


def _report_error(prompt: Prompt, kind: str) -> None:
    """An error comes as a message, so no exception need leave the application's agent."""
    # The last call has reported the turn limit.
    if kind != "error_max_turns":
        is_cost = kind == "error_max_budget_usd"
        name = semconv.TASKSPAN_SYMPTOM_NAME_COST_LIMIT if is_cost else semconv.TASKSPAN_SYMPTOM_NAME_ERROR_RESULT
        symptoms.report(prompt.usage, name, f"the prompt ended with {short_text(kind)}")


def _text_of(content: Any) -> Any:
    """A subagent's answer as text, if it is nothing else."""
    if isinstance(content, list) and all(field(block, "type") == "text" for block in content):
        return "\n".join(str(block.get("text")) for block in content)
    return content
