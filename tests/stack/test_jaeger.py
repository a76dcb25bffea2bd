"""What Jaeger 2 gives back of the traces that real processes sent through the Collector."""

import json

import pytest
from support.servers import wait_until

pytestmark = pytest.mark.any_version

HAIKU, SONNET = "chat claude-haiku-4-5", "chat claude-sonnet-4-6"
TREE = f"""\
invoke_agent support
  {SONNET}
  invoke_agent orders
    {HAIKU}
    execute_tool find_order
    {HAIKU}
    execute_tool track_parcel
    {HAIKU}
    execute_tool parcel_history
    {HAIKU}
  invoke_agent policy
    {HAIKU}
    execute_tool read_policy
    {HAIKU}
  invoke_agent synthesis
    {SONNET}""".splitlines()


@pytest.fixture(scope="module")
def spans(jaeger, demo):
    return sorted(jaeger.wait_for(demo.trace_id, len(TREE))["spans"], key=lambda span: span["startTime"])


def referenced(span, kind):
    return next((each["spanID"] for each in span["references"] if each["refType"] == kind), None)


def outline(spans, parent=None, indent=""):
    for span in spans:
        if referenced(span, "CHILD_OF") == parent:
            yield indent + span["operationName"]
            yield from outline(spans, span["spanID"], indent + "  ")


def first(spans, name):
    return next(span for span in spans if span["operationName"] == name)


def tags(span):
    return {tag["key"]: (tag["type"], tag["value"]) for tag in span["tags"]}


def test_demo_arrives_as_one_tree_at_the_link_that_it_prints(jaeger, demo, spans):
    assert list(outline(spans)) == TREE
    assert len(spans) == len(TREE)
    assert f"Jaeger: {jaeger.url}/trace/{demo.trace_id}\n" in demo.output


def test_model_call_keeps_its_cost_stop_reason_and_tokens_with_their_types(spans):
    chat = tags(first(spans, SONNET))
    # 6 tokens in at $3 a million, 4,229 written to the cache at $3.75, and 24 out at $15.
    assert chat["taskspan.cost.usd"] == ("float64", pytest.approx(0.01623675))
    assert chat["anthropic.message.stop_reason"] == ("string", "end_turn")
    assert chat["gen_ai.usage.input_tokens"] == ("int64", 4235)
    assert chat["gen_ai.usage.cache_write.input_tokens"] == ("int64", 4229)
    assert chat["gen_ai.usage.output_tokens"] == ("int64", 24)
    assert chat["span.kind"] == ("string", "client")


def test_failed_tool_is_an_error_and_links_to_the_call_that_asked_for_it(spans):
    tool = first(spans, "execute_tool track_parcel")
    assert tags(tool)["taskspan.tool.is_error"] == tags(tool)["error"] == ("bool", True)
    assert tags(tool)["error.type"] == ("string", "TimeoutError")
    (asker,) = [span for span in spans if span["spanID"] == referenced(tool, "FOLLOWS_FROM")]
    assert json.loads(tags(asker)["taskspan.requested_tools"][1]) == ["track_parcel"]


def test_task_totals_are_the_sum_over_the_stored_spans(spans):
    task = tags(first(spans, "invoke_agent support"))
    cost = sum(tags(span)["taskspan.cost.usd"][1] for span in spans if span["operationName"] in (HAIKU, SONNET))
    assert task["taskspan.total.cost.usd"] == ("float64", pytest.approx(cost))
    assert task["taskspan.total.turns"] == ("int64", 8)
    assert task["taskspan.total.tool_errors"] == ("int64", 1)


def test_messages_come_back_as_json_with_the_address_masked(spans):
    (asked,) = json.loads(tags(first(spans, SONNET))["gen_ai.input.messages"][1])
    assert asked["parts"][0]["content"].startswith("Order A-1042 is five days late.")
    assert "buyer@example.com" not in json.dumps(spans)


def test_search_finds_the_task_by_each_tag_that_the_docs_name(jaeger, demo, spans):
    chat = tags(first(spans, SONNET))
    searches = [{name: chat[name][1]} for name in ["taskspan.task.id", "taskspan.prompt.hash"]]
    for search in [*searches, {"taskspan.tool.is_error": "true"}]:
        assert [trace["spans"][0]["traceID"].zfill(32) for trace in jaeger.search("taskspan-demo", search)] == [
            demo.trace_id
        ]


@pytest.mark.parametrize(
    ("search", "task_id"),
    [
        ({"user.id": "jane"}, "healthy"),
        ({"taskspan.label.tenant": "acme"}, "healthy"),
        ({"gen_ai.evaluation.name": "thumbs", "gen_ai.evaluation.score.label": "fail"}, "tool_loop"),
    ],
)
def test_search_by_user_label_or_score_finds_that_task_and_no_other(jaeger, troubled, search, task_id):
    (trace,) = wait_until(lambda: jaeger.search("troubled", search), "the task")
    assert {tags(span)["taskspan.task.id"][1] for span in trace["spans"]} == {task_id}


@pytest.mark.parametrize("symptom", ["tool_loop", "turn_limit", "max_tokens"])
def test_search_by_symptom_finds_that_task_and_no_other(jaeger, troubled, symptom):
    wait_until(lambda: len(jaeger.search("troubled", {"taskspan.agent.depth": "0"})) == 4, "the four tasks")
    (trace,) = jaeger.search("troubled", {f"taskspan.symptom.{symptom}": "true"})
    task = tags(first(trace["spans"], "invoke_agent lead"))
    assert task["taskspan.task.id"] == ("string", symptom)
    assert json.loads(task["taskspan.symptoms"][1]) == [symptom]
