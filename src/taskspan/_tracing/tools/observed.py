"""Follows tool calls through the conversation.

A reply's `tool_use` blocks become pending calls, and a later request's `tool_result` blocks end their spans. A call
that no function measured is inferred from those two, and a tool that the API ran is recorded from the reply.
"""

import weakref

from opentelemetry import trace

from taskspan import semconv
from taskspan._messages.hashes import fingerprint
from taskspan._messages.reply import Reply
from taskspan._messages.request import Block, blocks, field
from taskspan._records.steps import NOTHING, TOOL_ERROR, Failure, ModelRecord, ToolRecord
from taskspan._tracing import symptoms
from taskspan._tracing.conversations import ToolTurn
from taskspan._tracing.metrics import OTHER
from taskspan._tracing.spans import LiveSpan
from taskspan._tracing.tools import pending, pending_call
from taskspan._tracing.tools.pending_call import PendingCall
from taskspan._tracing.tools.pending_store import PendingCalls
from taskspan._tracing.tools.tool_span import ToolSpan

_SERVER_CALLS = ("server_tool_use", "mcp_tool_use")
_MAX_UNDECLARED_NAMES = 20
_MICROSECOND = 1000
"""Calls whose start was not seen are set this far apart, so that any back end keeps their order."""

_ModelCall = LiveSpan[ModelRecord]


def close_answered(model_span: _ModelCall) -> None:
    """End the tool calls whose results this request carries. A call that nothing measured is inferred first."""
    reachable = pending.reachable_from(model_span.run)
    if not reachable:
        return
    pending.expire(reachable)
    if model_span.run and model_span.run.is_resumed:
        _recall_arguments(model_span, reachable, model_span.run.task.id)
    inferred = 0
    for block in model_span.record.request.tool_results():
        tool_use = _pop(reachable, block)
        if tool_use is None:
            continue
        # A result shows which conversation this is, even if the application has trimmed the history.
        model_span.conversation = model_span.conversation or tool_use.conversation
        if tool_use.state == "waiting":
            _infer(model_span, tool_use, position=inferred)
            inferred += 1
        if tool_use.call:
            failure = Failure(TOOL_ERROR) if block.get("is_error") else None
            tool_use.call.sent_to_model(block.get("content"), failure)
        if not any(reachable):
            return


def _recall_arguments(model_span: _ModelCall, reachable: list[PendingCalls], task_id: str) -> None:
    """A paused task's state has no arguments, so its tools were matched by name. The history tells them apart."""
    unknown: list[PendingCall] = []
    for calls in reachable:
        unknown += [tool_use for tool_use in calls.of_task(task_id) if tool_use.arguments is NOTHING]
    if not unknown:
        return
    inputs = {}
    for message in model_span.record.request.messages:
        for block in blocks(message):
            if block.get("type") == "tool_use":
                inputs[str(block.get("id"))] = block.get("input")
    pending_call.recall_arguments(unknown, inputs)


def expect_result(model_span: _ModelCall, block: Block, at: int) -> PendingCall:
    """Store a `tool_use` block as pending. An inferred span goes beside the model call, or beneath it at the top."""
    parent = trace.get_current_span(model_span.parent_context).get_span_context()
    if not parent.is_valid:
        parent = model_span.span.get_span_context()
    tool_use = _pending_call(model_span, block, parent, at)
    if model_span.run and model_span.conversation:
        model_span.tool_turn = model_span.tool_turn or ToolTurn(model_span.conversation)
        tool_use.asked = model_span.tool_turn.add(tool_use.name, fingerprint(tool_use.arguments))
    pending.add(tool_use)
    return tool_use


def read_response(model_span: _ModelCall, already_expected: dict[int, PendingCall]) -> None:
    """Note the tools that an ended call asks for. A stream's are in `already_expected`, by the `id()` of the block."""
    reply = model_span.record.reply
    ended_at = model_span.record.ended_at
    if reply is None or ended_at is None:
        return
    has_server_tools = False
    for block in reply.outline:
        kind = str(block.get("type"))
        if kind != "tool_use":
            if kind.endswith(("_tool_use", "_tool_result")):
                has_server_tools = True
        elif id(block) in already_expected:
            already_expected[id(block)].response_ended(ended_at)
        elif reply.complete:
            expect_result(model_span, block, ended_at)
    if has_server_tools:
        _record_server_tools(model_span, reply, ended_at)


def _record_server_tools(model_span: _ModelCall, reply: Reply, ended_at: int) -> None:
    """Make a span for each tool that the API ran.

    Only a streamed response tells when such a tool ran. Otherwise its span is as long as the model model_span.
    """
    started: list[ToolSpan] = []
    for block in reply.content():
        at = reply.started_at.get(id(block))
        if block.get("type") in _SERVER_CALLS:
            started_at = at or model_span.record.started_at + len(started) * _MICROSECOND
            tool_use = _pending_call(model_span, block, model_span.span.get_span_context(), started_at)
            tool = _start(model_span, tool_use, semconv.TASKSPAN_TOOL_SOURCE_SERVER, tool_use.parent, tool_use.at)
            tool.record.played_back = model_span.record.played_back
            pending.add(tool_use)
            started.append(tool)
        elif "tool_use_id" in block:
            answered = _pop(pending.reachable_from(model_span.run), block)
            if answered and answered.call:
                answered.call.stop(at or ended_at)
                answered.call.sent_to_model(block.get("content"), _server_failure(block))
    for tool in started:
        if tool.record.ended_at is None:
            tool.stop(ended_at)
            if reply.complete:
                # After `pause_turn`, or a call back to the application, the result comes in a later response.
                tool.end_or_hold()
            else:
                tool.end()


def _pending_call(model_span: _ModelCall, block: Block, parent: trace.SpanContext, at: int) -> PendingCall:
    name = str(block.get("name"))
    if model_span.conversation is None and model_span.run:
        model_span.conversation = model_span.run.conversations.of(model_span.record.request)
    return PendingCall(
        id=str(block.get("id")),
        name=name,
        arguments=block.get("input"),
        metric_name=_metric_name(model_span, block, name),
        destination=model_span.destination,
        chat=model_span.span.get_span_context(),
        parent=parent,
        run=model_span.run,
        at=at,
        # Weak, since the block may be pending for an hour and the record holds the whole conversation.
        response=weakref.ref(model_span.record),
        conversation=model_span.conversation,
        task_id=model_span.task.id if model_span.task else None,
    )


def _metric_name(model_span: _ModelCall, block: Block, name: str) -> str:
    """The tool's name in metrics. A model can invent names, and each would otherwise add a series."""
    request = model_span.record.request
    if request.offers(name):
        return name
    if request.tools and block.get("type") == "tool_use" and not block.get("toolset_name"):
        return OTHER
    return model_span.settings.metrics.label("undeclared tool", name, _MAX_UNDECLARED_NAMES)


def _pop(reachable: list[PendingCalls], result: Block) -> PendingCall | None:
    """Remove and give the pending block that the `result` block answers."""
    call_id = str(result.get("tool_use_id"))
    for calls in reachable:
        # Most results in a history were answered in an earlier turn, and looking takes no lock.
        if not calls.with_id(call_id):
            continue
        tool_use = calls.pop(call_id)
        if tool_use:
            return tool_use
    return None


def _infer(model_span: _ModelCall, tool_use: PendingCall, position: int) -> None:
    """Start and stop a span for a tool that ran unseen, between the response that asked for it and this request.

    `position` is the model_span's place among the calls that are inferred from one request.
    """
    parent = tool_use.parent
    started_at = tool_use.at
    if tool_use.run is None and model_span.run is not None:
        # It was asked for in a task that has ended, so the call belongs to the task that answers it.
        parent = trace.get_current_span(model_span.parent_context).get_span_context()
        started_at = max(started_at, model_span.run.record.started_at)
    started_at += position * _MICROSECOND
    tool = _start(model_span, tool_use, semconv.TASKSPAN_TOOL_SOURCE_INFERRED, parent, started_at)
    symptoms.check_for_loop(tool, tool_use.arguments_hash(), tool_use.asked)
    tool.stop(max(started_at, model_span.record.started_at))


def _start(model_span: _ModelCall, tool_use: PendingCall, source: str, parent: trace.SpanContext, at: int) -> ToolSpan:
    """Start a span that answers `tool_use`, beneath `parent` and at a time in the past."""
    parent_context = trace.set_span_in_context(trace.NonRecordingSpan(parent), model_span.parent_context)
    record = ToolRecord(tool_use.name, source, started_at=at)
    tool_use.claim()
    tool = ToolSpan(record, tool_use.destination, tool_use.run or model_span.run, parent_context, tool_use)
    tool_use.attach(tool)
    return tool


def _server_failure(result: Block) -> Failure | None:
    """The failure that a server tool's result block shows, by an error as its content or by `is_error`."""
    if str(field(result, "content", "type")).endswith("_error"):
        return Failure(str(field(result, "content", "error_code") or TOOL_ERROR))
    return Failure(TOOL_ERROR) if result.get("is_error") else None
