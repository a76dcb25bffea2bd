"""A source that reports its steps through records alone."""

import pytest
from opentelemetry.context import Context
from support.api import MODEL, message, tool_use

import taskspan
from taskspan._messages.reply import Reply
from taskspan._messages.request import Request
from taskspan._records.steps import AgentRecord, Attempt, Failure, ModelRecord, ToolRecord
from taskspan._tracing import reporting, settings
from taskspan._tracing.spans import Destination


@pytest.mark.parametrize("call_id", ["toolu_1", None])
def test_steps_are_begun_failed_and_ended(otel, call_id):
    destination = Destination.of(settings.active)
    reply = Reply(message(tool_use("refund", "toolu_1", order="A-1"), input=100, output=7))
    turn = ModelRecord("anthropic", Request.unseen(MODEL), [Attempt(MODEL, reply=reply)], reply)
    refund = ToolRecord("refund", "measured", call_id, {"order": "A-1"})

    with taskspan.capture() as captured:
        agent = reporting.begin_agent(AgentRecord("clerk"), destination, Context())
        reporting.begin_model_call(turn, destination, agent.context, {}).end()
        tool = reporting.begin_tool_call(refund, destination, agent.context, lambda name, function: False)
        tool.fail(Failure("Declined"))
        tool.end()
        agent.fail(Failure("GaveUp"))
        agent.end(result="Sorry")

    (task,) = captured.tasks
    assert (task.result, task.totals.turns, task.totals.output_tokens, task.totals.tool_errors) == ("Sorry", 1, 7, 1)
    (tool_span,), (agent_span,) = otel.tools, otel.agents
    assert [span.attributes["error.type"] for span in (tool_span, agent_span)] == ["Declined", "GaveUp"]
    assert tool_span.attributes["gen_ai.tool.call.id"] == "toolu_1"
    assert [link.context.span_id for link in tool_span.links] == [otel.chat.context.span_id]
    assert tool_span.parent.span_id == agent_span.context.span_id
