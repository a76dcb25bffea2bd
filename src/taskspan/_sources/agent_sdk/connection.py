"""Follows the frames of one CLI process, and gives each turn to the prompt that caused it.

A turn is the CLI's work up to a `result` frame. One turn is under way at a time. A prompt is in one of these states:

| State      | Held in             | Entered when                                    | Next state            |
|------------|---------------------|-------------------------------------------------|-----------------------|
| waiting    | `_waiting`          | it is sent during a turn, or turns are queued   | answering, or dropped |
| answering  | `_open` and `_turn` | it is sent to an idle CLI, or its turn begins   | background, or ended  |
| background | `_open` only        | its result comes while a subagent still runs    | answering, or ended   |
| ended      |                     | its turn is over and no background work is left |                       |
| dropped    |                     | it still waits when an idle CLI gets a prompt   |                       |

A waiting prompt has no span yet. It is dropped because the CLI answered it within another prompt's turn. A prompt in
the background answers again when the end of its subagent makes the CLI start a turn by itself.

`Connection.end` ends every open prompt and drops the waiting ones. A prompt ends once, after its tool calls and
subagents. Where usage may be missing or may be another prompt's, the prompt's cost is marked as a lower bound.
"""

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
from taskspan._sources.agent_sdk.running_total import Remainder, canonical_names, model_name, read_total
from taskspan._sources.agent_sdk.transcript import Frame, Process, Transcript
from taskspan._sources.counts import Counts
from taskspan._tracing import settings, symptoms
from taskspan._tracing.spans import short_text

_RESUMES_ITS_TOTAL_SINCE = (2, 1, 277)
_TASK_HAS_ENDED = ("completed", "failed", "stopped", "killed")
_MAX_WAITING = 1000


class _Sent(NamedTuple):
    """A prompt that has been sent and whose turn has not begun."""

    parent_context: Context
    text: Any
    at: int


class Connection:
    """The state of one CLI process. It runs in the event loop of the SDK's client, so it needs no lock."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._waiting: deque[_Sent] = deque(maxlen=_MAX_WAITING)
        """Prompts that were sent while another was being answered."""

        self._has_queued_turns = False
        self._turn: Prompt | None = None
        """The prompt whose turn is under way."""

        self._open: list[Prompt] = []
        """The prompts that have begun and not ended, oldest first."""

        self._follows: Prompt | Context = context.get_current()
        """Whose turn it is when the CLI starts one by itself."""

        self._tools: dict[str, FrameToolCall] = {}
        self._subagents: dict[str, Subagent] = {}
        """By the id of the tool call that started each."""

        self._has_had_result = False

    @guarded
    def sent(self, text: Any, parent_context: Context) -> None:
        """Note a prompt that the application sends. Its turn begins at once if the CLI is idle."""
        copy = text if type(text) is str else snapshot(text, self._process.destination.settings.max_content_bytes)
        is_idle = self._turn is None and not self._has_queued_turns
        if is_idle:
            # The CLI may answer a prompt within the turn that is under way, and then starts none for it.
            self._waiting.clear()
        self._waiting.append(_Sent(parent_context, copy, time.time_ns()))
        if is_idle:
            self._current_prompt()

    @guarded
    def read(self, frame: Frame) -> None:
        """Read one frame of the CLI, just before the SDK does."""
        if settings.active is None:
            return self.end(None)
        kind = frame.get("type")
        if frame.get("subtype") != "task_notification":
            self._end_finished_tasks()
        if kind in ("assistant", "stream_event", "result") or frame.get("subtype") == "init":
            self._process.session_id = short_text(frame.get("session_id") or "") or self._process.session_id
        if kind == "stream_event":
            _, transcript = self._agent_of(frame)
            transcript.read_stream_event(frame.get("event") or {})
        elif kind == "assistant":
            prompt, transcript = self._agent_of(frame)
            for block in transcript.read_assistant(frame):
                call_id = str(block.get("id"))
                if call_id not in self._tools:
                    self._tools[call_id] = FrameToolCall(self._process, prompt, transcript, block)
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
        name = field(request, "params", "name")
        call_id = field(request, "params", "_meta", "claudecode/toolUseId")
        full_name = f"mcp__{server}__{name}"
        arguments = field(request, "params", "arguments")
        block = {"id": call_id, "name": full_name, "input": arguments}
        if call_id and call_id not in self._tools:
            # The request has overtaken the frame that asks for the tool.
            prompt = self._turn or self._latest_prompt()
            self._tools[call_id] = FrameToolCall(self._process, prompt, prompt.transcript, block)
        tool = self._tools[call_id] if call_id else self._tool_call_with(full_name, arguments)
        if tool:
            tool.handler_name = name
        return tool

    @guarded
    def end(self, error: BaseException | None, *, is_closed: bool = False) -> None:
        """The process has gone, or `is_closed` by the application. What it had not reported by now stays unknown."""
        self._end_finished_tasks()
        for prompt in list(self._open):
            if prompt is self._turn or self._has_background_work(prompt):
                prompt.usage.is_lower_bound = True
                prompt.failure = Failure.of(error) or prompt.failure
                prompt.is_cancelled = is_closed
            self._end_steps(prompt, is_final=True)
            prompt.transcript.end_call(None)
            self._end_prompt(prompt)
        self._turn = None
        self._waiting.clear()

    def _tool_call_with(self, name: str, arguments: Any) -> FrameToolCall | None:
        """Find an open tool call by its name and input, for a request that carries no id."""
        for tool in self._tools.values():
            if (tool.name, tool.input) == (name, arguments):
                return tool
        return None

    def _latest_prompt(self) -> Prompt:
        """Return the newest open prompt. If none is open, a turn begins."""
        if self._open:
            return self._open[-1]
        return self._current_prompt()

    def _current_prompt(self) -> Prompt:
        """Return the prompt whose turn is under way. If there is none, a turn begins."""
        if self._turn is None:
            self._turn = self._prompt_of_next_turn()
            if self._turn not in self._open:
                self._open.append(self._turn)
        return self._turn

    def _prompt_of_next_turn(self) -> Prompt:
        if self._waiting:
            sent = self._waiting.popleft()
            return Prompt(self._process, sent.parent_context, sent.text, sent.at)

        # The CLI has started this turn by itself.
        follows = self._follows
        if not isinstance(follows, Prompt):
            return Prompt(self._process, follows, None, time.time_ns())
        if follows in self._open:
            follows.transcript.ready_at = time.time_ns()
            return follows
        return Prompt(self._process, follows.transcript.parent_context, None, time.time_ns())

    def _agent_of(self, frame: Frame) -> tuple[Prompt, Transcript]:
        """Return the prompt that a frame belongs to, and the transcript of its main agent or subagent."""
        call_id = frame.get("parent_tool_use_id")
        if call_id:
            subagent = self._subagent(str(call_id), frame)
            return subagent.prompt, subagent.transcript
        prompt = self._current_prompt()
        return prompt, prompt.transcript

    def _subagent(self, call_id: str, frame: Frame) -> Subagent:
        """Return the subagent that a tool call started. The first frame that tells of it begins it."""
        if call_id not in self._subagents:
            tool = self._tools.get(call_id)
            prompt = tool.prompt if tool else self._latest_prompt()
            self._subagents[call_id] = Subagent(self._process, prompt, tool, frame)
        return self._subagents[call_id]

    def _read_tool_result(self, block: Block, report: Any) -> None:
        """End a tool call, and the subagent that it ran unless that goes on in the background."""
        call_id = str(block.get("tool_use_id"))
        if not isinstance(report, dict):
            report = {}
        if call_id not in self._tools:
            return
        is_launched = report.get("status") == "async_launched"
        is_of_subagent = report.get("agentId") and (is_launched or report.get("usage"))
        if call_id in self._subagents or is_of_subagent:
            subagent = self._subagent(call_id, report)
            subagent.task_id = subagent.task_id or report.get("agentId")
            if is_launched:
                subagent.is_in_background = True
            else:
                subagent.transcript.add_last_call(report)
                failure = Failure(TOOL_ERROR) if block.get("is_error") else None
                answer = _text_of(report.get("content") or block.get("content"))
                self._subagents.pop(call_id).end(answer, failure)
        self._tools.pop(call_id).end(block)

    def _read_system(self, frame: Frame) -> None:
        subtype = frame.get("subtype")
        if subtype == "init":
            self._process.model = model_name(frame.get("model") or "")
            if _resumes_from_zero(frame) and not self._has_had_result:
                self._process.total.start_from_zero()
            self._current_prompt()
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
                subagent.outcome = outcome
                subagent.ended_at = time.time_ns()
        # After a `task_updated`, a notification with the subagent's answer may follow, or may not.
        if "summary" in outcome:
            self._end_finished_tasks()

    def _end_finished_tasks(self) -> None:
        for call_id, subagent in list(self._subagents.items()):
            if subagent.is_in_background and subagent.outcome:
                self._end_in_background(call_id)

    def _end_in_background(self, call_id: str) -> None:
        """End a background subagent whose task is over. The CLI's next own turn is its prompt's."""
        subagent = self._subagents.pop(call_id)
        outcome = subagent.outcome or {}
        for tool_id in self._tool_ids_in(subagent.transcript):
            self._tools.pop(tool_id).end(None)
        failure = Failure("failed", outcome.get("error")) if outcome.get("status") == "failed" else None
        subagent.end(outcome.get("summary"), failure, is_cut_off=outcome.get("status") != "completed")
        self._follows = subagent.prompt
        subagent.prompt.is_owed_usage = True

    def _read_result(self, frame: Frame) -> None:
        """End the turn under way. The turn ends even if its usage cannot be read."""
        prompt = self._current_prompt()
        self._has_had_result = True
        reason = str(frame.get("terminal_reason") or "")
        is_cut_off = reason == "aborted_streaming" or frame.get("subtype") == "error_during_execution"
        try:
            self._note_deferred_tool(prompt, frame)
            self._end_steps(prompt, is_final=False)
            _end_last_call(prompt.transcript, frame, is_cut_off)
            if is_cut_off and reason != "aborted_tools":
                prompt.usage.is_lower_bound = True
            self._add_remainder(prompt, frame)
        except BaseException:
            prompt.usage.is_lower_bound = True
            raise
        finally:
            # An interrupt is the application stopping, and no failure.
            prompt.is_cancelled = reason.startswith("aborted")
            prompt.failure = _failure(frame) if frame.get("is_error") and not prompt.is_cancelled else None
            if prompt.failure:
                _report_error(prompt, prompt.failure.type)
            if frame.get("is_error"):
                prompt.result = None
            else:
                prompt.result = frame.get("structured_output") or frame.get("result")
            prompt.transcript.counted.clear()
            self._turn = None
            self._follows = prompt
            self._has_queued_turns = bool(frame.get("queued_turn_count"))
            self._end_finished_prompts()

    def _note_deferred_tool(self, prompt: Prompt, result: Frame) -> None:
        """A hook may put a tool call off, as for approval. The turn then ends, and the tool has not run."""
        call_id = field(result, "deferred_tool_use", "id")
        prompt.is_paused = bool(call_id) or result.get("terminal_reason") == "tool_deferred"
        if call_id in self._tools:
            self._tools[call_id].traced.call.pause()

    def _add_remainder(self, prompt: Prompt, frame: Frame) -> None:
        """Add what the running total has grown by, beyond what the calls have shown."""
        total = self._process.total
        reported = read_total(frame.get("modelUsage"))
        canonical = canonical_names(frame.get("modelUsage"), self._process.destination.settings.prices)
        if canonical and self._process.provider == "aws.bedrock":
            # The model's own name does not say whether a region's higher rate applies.
            prompt.usage.is_lower_bound = True
        # The growth may include the usage of other prompts' subagents.
        others = []
        for other in self._open:
            if other is not prompt and (other.is_owed_usage or self._has_background_work(other)):
                others.append(other)
        is_known = total.has_grown_to(reported)
        if others or not is_known:
            # Only the result's own `usage` is sure to be this prompt's. It leaves out subagents and side calls.
            main_loop = Counts.of(read_usage(_main_loop_usage(frame)))
            counted = prompt.transcript.counted
            if len(counted) == 1:
                model, shown = next(iter(counted.items()))
                _add(prompt, [total.count_now(model, main_loop.beyond(shown))], canonical)
            if reported or counted or any(main_loop) or others:
                for affected in (prompt, *others):
                    affected.usage.is_lower_bound = True
        if is_known:
            remainders, is_exact = total.advance_to(reported, is_busy=bool(self._subagents))
            prompt.usage.is_lower_bound |= not is_exact
            _add(others[0] if others else prompt, remainders, canonical)
        else:
            total.skip_to(reported)
        for open_prompt in self._open:
            open_prompt.is_owed_usage = False

    def _has_background_work(self, prompt: Prompt) -> bool:
        return any(subagent.prompt is prompt and subagent.is_in_background for subagent in self._subagents.values())

    def _tool_ids_in(self, transcript: Transcript) -> list[str]:
        """Return the ids of the open tool calls that one agent asked for."""
        return [call_id for call_id, tool in self._tools.items() if tool.transcript is transcript]

    def _end_steps(self, prompt: Prompt, *, is_final: bool) -> None:
        """End the subagents and tool calls that got no result. Those in the background go on, unless `is_final`."""
        if not is_final and self._has_background_work(prompt):
            # Another subagent or tool call may belong to one that is in the background.
            ended = self._tool_ids_in(prompt.transcript)
        else:
            steps: dict[str, Subagent | FrameToolCall] = {**self._subagents, **self._tools}
            ended = [call_id for call_id, step in steps.items() if step.prompt is prompt]
        for call_id in reversed(ended):
            if subagent := self._subagents.pop(call_id, None):
                subagent.end(is_cut_off=True)
            if tool := self._tools.pop(call_id, None):
                tool.end(None)

    def _end_finished_prompts(self) -> None:
        finished = [prompt for prompt in self._open if not self._has_background_work(prompt)]
        for prompt in finished:
            self._end_steps(prompt, is_final=True)
            self._end_prompt(prompt)

    def _end_prompt(self, prompt: Prompt) -> None:
        self._open.remove(prompt)
        prompt.end()


def _resumes_from_zero(init: Frame) -> bool:
    """Whether the CLI is of an older version, whose running total starts from zero even in a resumed session."""
    parts = str(init.get("claude_code_version")).split(".")
    version = tuple(int(part) for part in parts if part.isdecimal())
    return len(version) == 3 and version < _RESUMES_ITS_TOTAL_SINCE


def _end_last_call(transcript: Transcript, result: Frame, is_cut_off: bool) -> None:
    """End the turn's last model call, with its output tokens if the result shows them.

    The result's `usage` is that call's if the turn had no other call. Otherwise its last iteration may be.
    """
    call = transcript.call
    usage = result.get("usage")
    if call and not call.record.has_output_tokens and isinstance(usage, dict):
        candidates = [_main_loop_usage(result), *iterations(usage)[-1:]]
        for candidate in candidates:
            if call.is_described_by(candidate):
                call.set_final_usage({"output_tokens": candidate.get("output_tokens"), "speed": usage.get("speed")})
                break
    stop_reason = None if is_cut_off else result.get("stop_reason") or "end_turn"
    transcript.end_call(stop_reason, is_last_turn=result.get("subtype") == "error_max_turns")


def _main_loop_usage(result: Frame) -> Frame:
    """The main loop's usage. Its `iterations` are only those of the last call, and must not be taken for the sum."""
    return {**(result.get("usage") or {}), "iterations": None}


def _add(prompt: Prompt, remainders: list[Remainder], canonical: dict[str, str]) -> None:
    for remainder in remainders:
        model = canonical.get(remainder.model, remainder.model)
        prompt.usage.add_sum(model, remainder.usage, remainder.longest_prompt)


def _failure(result: Frame) -> Failure:
    """Return the failure that an error result reports. A failure of the API comes with the subtype `success`."""
    kind = result.get("subtype")
    if kind in (None, "success"):
        kind = result.get("api_error_status") or "api_error"
    errors = result.get("errors")
    if errors and isinstance(errors, list):
        return Failure(str(kind), "; ".join(map(str, errors)))
    return Failure(str(kind), result.get("result"))


def _report_error(prompt: Prompt, kind: str) -> None:
    """Report an error result as a symptom. It comes as a message, so the application may raise nothing."""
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
