"""Tool calls known only from the conversation: those the API runs, and those inferred from the next request."""

import weakref

from opentelemetry import trace

from taskspan import semconv
from taskspan._messages.hashes import fingerprint
from taskspan._messages.reply import Reply
from taskspan._messages.request import Block, blocks, field
from taskspan._records.steps import NOTHING, TOOL_ERROR, Failure, ModelRecord, ToolRecord
from taskspan._tracing import symptoms
from taskspan._tracing.metrics import OTHER
from taskspan._tracing.spans import LiveSpan
from taskspan._tracing.tools import pending
from taskspan._tracing.tools.pending import PendingCall
from taskspan._tracing.tools.tool_span import ToolSpan

_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_MAX_UNDECLARED_NAMES = 20

_ModelCall = LiveSpan[ModelRecord]


def close_answered(call: _ModelCall) -> None:
    """End the tool calls whose results this request carries."""
    if not (places := pending.places(call.run)):
        return
    pending.expire(places)
    if call.run and call.run.is_resumed:
        _recall_arguments(call, places, call.run.task.id)
    for block in call.record.request.tool_results():
        if asked := _pop(places, block):
            if asked.state == "waiting":
                _infer(call, asked)
            if asked.call:
                asked.call.sent_to_model(block.get("content"), Failure(TOOL_ERROR) if block.get("is_error") else None)
            if not any(places):
                return


def _recall_arguments(call: _ModelCall, places: list[pending.PendingCalls], task_id: str) -> None:
    """A paused task's state has no arguments, so its tools were matched by name. The history tells them apart."""
    unknown = [each for place in places for each in place.of_task(task_id) if each.arguments is NOTHING]
    if not unknown:
        return
    history = (block for message in call.record.request.messages for block in blocks(message))
    inputs = {str(block.get("id")): block.get("input") for block in history if block.get("type") == "tool_use"}
    pending.recall_arguments(unknown, inputs)


def expect_result(call: _ModelCall, block: Block, at: int) -> PendingCall:
    parent = trace.get_current_span(call.within).get_span_context()
    asked = _pending_call(call, block, parent if parent.is_valid else call.span.get_span_context(), at)
    pending.add(asked)
    return asked


def read_response(call: _ModelCall, already_expected: dict[int, PendingCall]) -> None:
    """Note the tools that an ended call asks for. A stream's are in `already_expected`, by the `id()` of the block."""
    reply, ended_at = call.record.reply, call.record.ended_at
    if reply is None or ended_at is None:
        return
    has_server_tools = False
    for block in reply.outline:
        kind = str(block.get("type"))
        if kind != "tool_use":
            has_server_tools = has_server_tools or kind.endswith(("_tool_use", "_tool_result"))
        elif asked := already_expected.get(id(block)):
            asked.response_ended(ended_at)
        elif reply.complete:
            expect_result(call, block, ended_at)
    if has_server_tools:
        _record_server_tools(call, reply, ended_at)


def _record_server_tools(call: _ModelCall, reply: Reply, ended_at: int) -> None:
    """A response tells when a server tool ran only if it is streamed. Otherwise the span is as long as the call."""
    started = []
    for block in reply.content():
        at = reply.started_at.get(id(block))
        if block.get("type") in _SERVER_CALLS:
            asked = _pending_call(call, block, call.span.get_span_context(), at or call.record.started_at)
            tool = _start(call, asked, semconv.TASKSPAN_TOOL_SOURCE_SERVER, asked.parent, asked.at)
            tool.record.played_back = call.record.played_back
            pending.add(asked)
            started.append(tool)
        elif "tool_use_id" in block and (answered := _pop(pending.places(call.run), block)) and answered.call:
            answered.call.stop(at or ended_at)
            answered.call.sent_to_model(block.get("content"), _server_failure(block))
    for tool in started:
        if tool.record.ended_at is None:
            tool.stop(ended_at)
            # After `pause_turn`, or a call back to the application, the result comes in a later response.
            (tool.end_or_hold if reply.complete else tool.end)()


def _pending_call(call: _ModelCall, block: Block, parent: trace.SpanContext, at: int) -> PendingCall:
    name, request = str(block.get("name")), call.record.request
    if request.offers(name):
        metric_name = name
    elif request.tools and block.get("type") == "tool_use" and not block.get("toolset_name"):
        metric_name = OTHER
    else:
        metric_name = call.settings.metrics.label("undeclared tool", name, _MAX_UNDECLARED_NAMES)
    chat, task_id = call.span.get_span_context(), call.task.id if call.task else None
    call_id, arguments = str(block.get("id")), block.get("input")
    # Weak, since the block may be pending for an hour and the record holds the whole conversation.
    response = weakref.ref(call.record)
    return PendingCall(
        call_id, name, arguments, metric_name, call.output, chat, parent, call.run, at, response, task_id
    )


def _pop(places: list[pending.PendingCalls], result: Block) -> PendingCall | None:
    call_id = str(result.get("tool_use_id"))
    return next(filter(None, (place.pop(call_id) for place in places)), None)


def _infer(call: _ModelCall, asked: PendingCall) -> None:
    parent, started_at = asked.parent, asked.at
    if asked.run is None and call.run is not None:
        # It was asked for in a task that has ended, so the call belongs to the task that answers it.
        parent = trace.get_current_span(call.within).get_span_context()
        started_at = max(started_at, call.run.record.started_at)
    tool = _start(call, asked, semconv.TASKSPAN_TOOL_SOURCE_INFERRED, parent, started_at)
    symptoms.check_for_loop(tool, None if asked.arguments is NOTHING else fingerprint(asked.arguments))
    tool.stop(max(started_at, call.record.started_at))


def _start(call: _ModelCall, asked: PendingCall, source: str, parent: trace.SpanContext, at: int) -> ToolSpan:
    within = trace.set_span_in_context(trace.NonRecordingSpan(parent), call.within)
    record = ToolRecord(asked.name, source, started_at=at)
    asked.claim()
    tool = ToolSpan(record, asked.output, asked.run or call.run, within, asked)
    asked.attach(tool)
    return tool


def _server_failure(result: Block) -> Failure | None:
    if str(field(result, "content", "type")).endswith("_error"):
        return Failure(str(field(result, "content", "error_code") or TOOL_ERROR))
    return Failure(TOOL_ERROR) if result.get("is_error") else None
