"""Usage on other libraries' agent spans, and their tool spans. Sonnet costs $3 a million input tokens."""

import pytest
from support.api import MODEL
from support.runs import chat, otlp, span, write

import taskspan

LATER = 1_700_000_100


def agent(number, parent, name, tokens=None, **fields):
    fields |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, "gen_ai.request.model": MODEL}
    if tokens is not None:
        fields |= {"gen_ai.usage.input_tokens": tokens, "gen_ai.usage.output_tokens": 0}
    return span(number, parent, f"invoke_agent {name}", **fields)


def task_of(folder, *spans):
    write(folder / "a.json", otlp(agent(1, None, "workflow"), *spans))
    (task,) = taskspan.read(folder)
    return task


@pytest.mark.parametrize(
    ("spans", "tokens", "is_lower_bound"),
    [
        pytest.param([agent(2, 1, "a", 3000), chat(3, 1), chat(4, 1, 2000)], 3000, False, id="calls beside"),
        pytest.param([agent(2, 1, "a", 1000), span(3, 1), chat(4, 3)], 1000, False, id="calls in another branch"),
        pytest.param([agent(2, 1, "a"), agent(3, 2, "b", 1000), chat(4, 1)], 1000, False, id="calls further up"),
        pytest.param(
            [agent(2, 1, "a", 1000), agent(3, 1, "b", 2000), chat(4, 1), chat(5, 1, 2000)], 3000, False, id="at once"
        ),
        pytest.param([agent(2, 1, "a", 1000), chat(3, 1, at=LATER)], 2000, False, id="a later call"),
        pytest.param([agent(2, 1, "a", 1000), agent(3, 1, "b"), chat(4, 3)], 2000, False, id="another agent's call"),
        pytest.param([agent(2, 1, "a", 3000), chat(3, 1)], 3000, True, id="a call that may be its own"),
        pytest.param([agent(2, 1, "a", 1000), agent(3, 2, "b")], 1000, True, id="a subagent with no usage"),
        pytest.param([agent(2, 1, "a", 1000), agent(3, 2, "b", 1000)], 1000, False, id="a subagent's usage repeated"),
        pytest.param([agent(2, 1, "a", 3000), agent(3, 2, "b", 1000)], 3000, True, id="a subagent perhaps left out"),
    ],
)
def test_usage_counts_once_or_as_a_lower_bound(folder, spans, tokens, is_lower_bound):
    totals = task_of(folder, *spans).totals
    assert (totals.input_tokens, totals.is_lower_bound) == (tokens, is_lower_bound)
    assert totals.cost_usd == pytest.approx(tokens * 3 / 1e6)


OPENLLMETRY = {
    "traceloop.span.kind": "tool",
    "traceloop.entity.name": "refund",
    "traceloop.entity.input": '{"order": "A-7"}',
    "traceloop.entity.output": '{"done": true}',
}
VERCEL = {
    "ai.operationId": "ai.toolCall",
    "ai.toolCall.name": "refund",
    "ai.toolCall.id": "call_1",
    "ai.toolCall.args": '{"order": "A-7"}',
    "ai.toolCall.result": '{"done": true}',
}


@pytest.mark.parametrize("attributes", [OPENLLMETRY, VERCEL])
def test_tool_spans_are_tool_calls(folder, attributes):
    (call,) = task_of(folder, span(2, 1, "a tool", **attributes)).tool_calls
    assert (call.name, call.arguments, call.result) == ("refund", {"order": "A-7"}, {"done": True})


def test_show_says_why_such_a_cost_is_a_lower_bound(cli, folder):
    task_of(folder, agent(2, 1, "a", 1000), agent(3, 2, "b"))
    text = cli("show").text
    assert "did not report all of the usage" in text
    assert "ended early" not in text
