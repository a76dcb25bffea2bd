"""The dashboard's PromQL and the alerts, on the metrics that two one-shot processes sent through the Collector."""

import json

import pytest
from support.jaeger import tags_of
from support.servers import get_json, wait_until
from support.stack import config, dashboard, filled_in, panel_queries, promql_example
from support.stack.prometheus import running_prometheus

pytestmark = pytest.mark.any_version

HAIKU, SONNET = "claude-haiku-4-5", "claude-sonnet-4-6"
# Each of the troubled process's 15 calls has 10 tokens in at $3 a million, and 5 out at $15.
CALL = 0.000105


@pytest.fixture(scope="module")
def prometheus(stack, demo, troubled):
    with running_prometheus(stack) as server:
        server.wait_for('up{job="services"} == 1')
        yield server


@pytest.fixture(scope="module")
def spans(demo):
    """The attributes of each span in the demo's trace file, and its duration under "seconds"."""
    lines = map(json.loads, demo.trace_file.read_text().splitlines())
    scopes = [scope for line in lines for each in line["resourceSpans"] for scope in each["scopeSpans"]]
    return [
        {each["key"]: next(iter(each["value"].values())) for each in span["attributes"]}
        | {"seconds": (int(span["endTimeUnixNano"]) - int(span["startTimeUnixNano"])) / 1e9}
        for scope in scopes
        for span in scope["spans"]
    ]


def panel(prometheus, title, service="taskspan-demo"):
    """The panel's values by legend. A single figure has the legend ""."""
    found = prometheus.query(filled_in(panel_queries()[title], service=service))
    return {" ".join(labels.values()): value for labels, value in found}


def total(spans, name, model=None):
    return sum(float(span.get(name, 0)) for span in spans if model in (None, span.get("gen_ai.request.model")))


def test_first_panels_give_the_demos_cost_turns_and_tool_errors(prometheus, spans):
    cost = pytest.approx(total(spans, "taskspan.cost.usd"))
    expected = {
        "Cost per task": {"": cost},
        "Turns per task": {"": 8},
        "Tool error rate": {"": 0.25},
        "Cost per task by agent": {"support": cost},
        "Turns per task by agent": {"support": 8},
        "Tool error rate by tool": {"find_order": 0, "track_parcel": 1, "parcel_history": 0, "read_policy": 0},
    }
    assert list(panel_queries())[:6] == list(expected)
    assert {title: panel(prometheus, title) for title in expected} == expected


def test_cache_and_cost_panels_agree_with_the_demos_trace(prometheus, spans):
    read, written = (f"gen_ai.usage.cache_{kind}.input_tokens" for kind in ["read", "write"])
    hit_rate = total(spans, read, HAIKU) / total(spans, "gen_ai.usage.input_tokens", HAIKU)
    costs = {model: total(spans, "taskspan.cost.usd", model) for model in [HAIKU, SONNET]}
    assert hit_rate > 0.5
    assert panel(prometheus, "Cache hit rate") == pytest.approx({HAIKU: hit_rate, SONNET: 0})
    assert panel(prometheus, "Cache tokens") == {"read": total(spans, read), "write": total(spans, written)}
    assert panel(prometheus, "Cost by model") == pytest.approx(costs)


@pytest.mark.parametrize(
    ("title", "name", "legend"),
    [
        ("Task duration, p95", "gen_ai.agent.name", "support"),
        ("Model call duration, p95", "gen_ai.request.model", SONNET),
        ("Tool duration, p95", "gen_ai.tool.name", "track_parcel"),
    ],
)
def test_latency_panel_is_within_a_bucket_of_the_slowest_span(prometheus, spans, title, name, legend):
    slowest = max(span["seconds"] for span in spans if span.get(name) == legend)
    assert slowest / 2.5 < panel(prometheus, title)[legend] < slowest * 2.5


def test_time_to_first_chunk_shows_only_the_model_that_streamed(prometheus):
    assert panel(prometheus, "Time to first chunk, p95").keys() == {SONNET}


def test_symptoms_show_for_the_chosen_service_only(prometheus):
    assert panel(prometheus, "Symptoms", "troubled") == {"tool_loop": 1, "turn_limit": 1, "max_tokens": 1}
    assert panel(prometheus, "Symptoms") == {}


@pytest.mark.parametrize(
    ("title", "labels", "task_id"),
    [
        ("Symptoms", {"taskspan_symptom_name": "tool_loop"}, "tool_loop"),
        ("Symptoms", {"taskspan_symptom_name": "max_tokens"}, "max_tokens"),
        ("Tool error rate by tool", {"taskspan_tool_outcome": "error"}, None),
    ],
)
def test_a_panels_exemplar_leads_to_the_trace_in_jaeger(prometheus, jaeger, demo, title, labels, task_id):
    found = get_json(f"{prometheus.url}/api/v1/query_exemplars", query=filled_in(panel_queries()[title]))["data"]
    (series,) = [each for each in found if labels.items() <= each["seriesLabels"].items()]
    (exemplar,) = series["exemplars"]
    (link,) = config("grafana/datasources.yaml")["datasources"][0]["jsonData"]["exemplarTraceIdDestinations"]
    trace_id = exemplar["labels"][link["name"]]

    if task_id:
        assert tags_of(jaeger.wait_for(trace_id)["spans"][0])["taskspan.task.id"] == task_id
    else:
        assert trace_id == demo.trace_id
    assert [panel["targets"][0]["exemplar"] for panel in dashboard()["panels"] if panel["title"] == title] == [True]


def test_cost_is_shown_for_each_tenant(prometheus):
    assert panel(prometheus, "Cost by label", "troubled") == pytest.approx({"acme": 6 * CALL, "globex": 9 * CALL})
    assert panel(prometheus, "Cost per task by label", "troubled") == pytest.approx(
        {"acme": 6 * CALL, "globex": 3 * CALL}
    )


def test_scores_are_counted_and_their_means_leave_words_out(prometheus):
    assert panel(prometheus, "Scores given", "troubled") == {
        "thumbs pass": 1,
        "thumbs fail": 1,
        "mood": 2,
        "mood unsure": 1,
        "topic refund": 1,
    }
    assert panel(prometheus, "Mean score", "troubled") == {"thumbs": 0.5, "mood": -1.5}
    assert panel(prometheus, "Mean score by label", "troubled") == {
        "thumbs acme": 1,
        "thumbs globex": 0,
        "mood acme": 1,
        "mood globex": -4,
    }


def test_all_services_gives_the_mean_over_all_tasks(prometheus):
    assert panel(prometheus, "Turns per task", ".+") == {"": pytest.approx((8 + 6 + 6 + 2 + 1) / 5)}


def test_no_drop_is_shown_when_everything_was_delivered(prometheus):
    assert panel(prometheus, "Dropped spans", ".+") == {}


def test_symptom_alerts_fire_for_the_troubled_process_and_none_for_the_demo(prometheus):
    def alerts():
        found = {(labels["job"], labels["alertname"]) for labels, _ in prometheus.query("ALERTS")}
        return len(found) >= 3 and found

    assert wait_until(alerts, "three alerts") == {
        ("troubled", name) for name in ["TaskspanToolLoop", "TaskspanTurnLimit", "TaskspanMaxTokens"]
    }


def test_query_in_the_docs_counts_a_process_that_reported_once_and_increase_does_not(prometheus, spans):
    query = promql_example("[15m]")
    assert prometheus.query(query) == [({}, pytest.approx(total(spans, "taskspan.cost.usd") + 15 * CALL))]
    assert prometheus.wait_for("sum(increase(taskspan_cost_total[15m]))") == [({}, 0)]
