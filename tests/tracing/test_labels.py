import enum
import json
import uuid
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from fractions import Fraction

import numpy
import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from support.api import HELLO, Api, ask, message, tool_result, tool_use, turn
from support.telemetry import Telemetry

import taskspan

ACME = {"user.id": "u-7", "taskspan.label.tenant": "acme", "taskspan.label.seats": 12, "taskspan.label.trial": False}


def labels_of(span):
    return {name: value for name, value in span.attributes.items() if name.startswith(("user.", "taskspan.label."))}


def acme(**options):
    return taskspan.agent("support", user_id="u-7", labels={"tenant": "acme", "seats": 12, "trial": False}, **options)


def test_they_are_on_every_span_across_threads_and_carriers_and_never_reach_the_api(otel):
    api = Api(message(tool_use("note")))
    with acme():
        reply = ask(api.client())
        ask(api.client(), messages=HELLO + turn(reply, tool_result(reply.content[0])))
        with ThreadPoolExecutor() as pool:
            pool.submit(taskspan.agent("clerk")(taskspan.tool(lambda: None))).result()
        headers = json.loads(json.dumps(taskspan.carrier()))
    with taskspan.agent("worker", parent=headers):
        ask(api.client())

    assert [labels_of(span) for span in otel.spans()] == [ACME] * 8
    assert "acme" not in str([dict(request.headers) for request in api.requests])


def test_a_subagents_own_labels_stay_beneath_it(otel):
    with acme(), taskspan.agent("clerk", labels={"tenant": "other", "step": 1}):
        ask(Api().client())

    assert labels_of(otel.named("invoke_agent support")) == ACME
    assert labels_of(otel.chat) == ACME | {"taskspan.label.tenant": "other", "taskspan.label.step": 1}


def test_label_reaches_the_open_spans_and_those_that_follow(otel):
    @taskspan.tool
    def log_in():
        taskspan.label(user_id=7, tenant="acme")

    with taskspan.agent("support"):
        ask(Api().client())
        with taskspan.agent("clerk"):
            log_in()
        ask(Api().client())
    taskspan.label(tenant="nobody")

    known = {"user.id": "7", "taskspan.label.tenant": "acme"}
    assert [labels_of(span) for span in otel.spans()] == [known, {}, known, known, known]


@pytest.mark.parametrize(
    "wrong",
    [{"a": "x" * 201}, {"a": ["x"]}, {"a": object()}, {"a": float("nan")}, {"a": 2**70}, {"a=b": 1}, {"": 1}, {3: 1}],
)
def test_a_wrong_label_warns_once_and_is_left_out(otel, caplog, wrong):
    for _ in range(2):
        with taskspan.agent("a", labels={**wrong, "fine": 1, "absent": None}):
            pass

    assert [labels_of(span) for span in otel.spans()] == [{"taskspan.label.fine": 1}] * 2
    assert ["is left out" in warning for warning in caplog.messages] == [True]


def test_there_are_at_most_32(otel, caplog):
    with taskspan.agent("a", labels={f"n{n}": n for n in range(32)}):
        taskspan.label(n0="new", extra=1)

    assert (len(labels_of(otel.agents[0])), otel.agents[0].attributes["taskspan.label.n0"]) == (32, "new")
    assert ["'extra'" in warning for warning in caplog.messages] == [True]


def test_enums_and_uuids_are_their_values(otel):
    tenant, plan = uuid.UUID(int=5), enum.Enum("Plan", {"PRO": "pro"}).PRO
    with taskspan.agent("a", labels={"tenant": tenant, "plan": plan}):
        pass

    assert labels_of(otel.agents[0]) == {"taskspan.label.tenant": str(tenant), "taskspan.label.plan": "pro"}


def test_metric_labels_give_cost_by_tenant_under_any_sampler_and_are_bounded():
    otel = Telemetry(sampler=ALWAYS_OFF).instrument(metric_labels=["tenant"])
    for tenant in ("acme", "acme", *range(250)):
        with taskspan.agent("a", labels={"tenant": tenant, "plan": "pro"}):
            if tenant == "acme":
                ask(Api().client())

    (cost,) = otel.points("taskspan.cost")
    assert (cost.attributes["taskspan.label.tenant"], cost.value) == ("acme", pytest.approx(2 * 0.000105))
    assert "taskspan.label.plan" not in cost.attributes
    tasks = {point.attributes["taskspan.label.tenant"]: point.count for point in otel.points("taskspan.task.turns")}
    assert (len(tasks), tasks["acme"], tasks["_OTHER"]) == (201, 2, 51)
    (task_cost,) = otel.points("taskspan.task.cost")
    assert (task_cost.attributes["taskspan.label.tenant"], task_cost.count) == ("acme", 2)


@pytest.mark.parametrize(
    ("value", "number", "word"),
    [
        (False, 0.0, "fail"),
        (True, 1.0, "pass"),
        (-2, -2.0, None),
        ("rude", None, "rude"),
        ("0.5", 0.5, None),
        (Decimal(2), 2.0, None),
        ("False", 0.0, "fail"),
    ],
)
def test_a_score_of_the_current_task(otel, value, number, word):
    with acme(task_id="t-1"), taskspan.agent("clerk"):
        taskspan.score("tone", value, scorer="judge", comment="It is content, and content is off")

    span = otel.named("score tone")
    given = {"gen_ai.evaluation.score.value": number, "gen_ai.evaluation.score.label": word}
    assert otel.parent(span).name == "invoke_agent support"
    assert dict(span.attributes) == {
        "gen_ai.evaluation.name": "tone",
        "taskspan.score.scorer": "judge",
        "taskspan.task.id": "t-1",
        **{name: value for name, value in given.items() if value is not None},
        **ACME,
    }
    assert [point.value for point in otel.points("taskspan.scores")] == [1]
    assert [point.value for point in otel.points("taskspan.score.sum")] == ([] if number is None else [number])


def test_a_late_score_by_run_carrier_or_task_id():
    otel = Telemetry().instrument(content="masked")
    with acme(task_id=4711, sensitive=["Ana Ruiz"]) as run:
        headers = taskspan.carrier()
    with otel.tracer.start_as_current_span("POST /feedback"):
        taskspan.score("run", 1, task=run, comment="Ana Ruiz wrote from ana@example.com")
        taskspan.score("carrier", 1, task=headers)
        taskspan.score("id", 1, task=4711)

    by_run, by_carrier, by_id = (otel.named(f"score {name}") for name in ("run", "carrier", "id"))
    assert {span.attributes["taskspan.task.id"] for span in (by_run, by_carrier, by_id)} == {"4711"}
    assert otel.parent(by_run) is otel.agents[0] and by_carrier.parent.span_id == otel.agents[0].context.span_id
    assert (labels_of(by_run), labels_of(by_carrier), labels_of(by_id), by_id.parent) == (ACME, ACME, {}, None)
    comment = by_run.attributes["gen_ai.evaluation.explanation"]
    assert "wrote from" in comment and "Ana" not in comment and "example.com" not in comment
    assert [point.count for point in otel.points("taskspan.task.turns")] == [1]


@pytest.mark.parametrize(
    ("name", "value", "task"), [("a", None, "t"), ("a", float("inf"), "t"), ("", 1, "t"), ("a", 1, None), ("a", 1, {})]
)
def test_a_score_that_cannot_be_recorded_warns_once(otel, caplog, name, value, task):
    for _ in range(2):
        taskspan.score(name, value, task=task)

    assert otel.spans() == []
    assert ["is not recorded" in warning for warning in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("given", "value"),
    [
        (numpy.bool_(True), True),
        (numpy.bool_(False), False),
        (numpy.int64(7), 7),
        (numpy.uint8(7), 7),
        (numpy.float16(0.5), 0.5),
        (numpy.float32(0.1), 0.1),
        (numpy.float64(0.1), 0.1),
        (numpy.longdouble(0.5), 0.5),
        (numpy.array(3), 3),
        (Fraction(1, 4), 0.25),
    ],
    ids=repr,
)
def test_labels_and_scores_take_any_real_number_or_boolean(otel, given, value):
    with taskspan.agent("support", labels={"given": given}):
        taskspan.score("tone", given)

    attributes = otel.named("score tone").attributes
    assert repr(attributes["taskspan.label.given"]) == repr(value)
    assert attributes["gen_ai.evaluation.score.value"] == value
    assert ("gen_ai.evaluation.score.label" in attributes) == isinstance(value, bool)


@pytest.mark.parametrize(
    "given", [numpy.float32("nan"), numpy.array([1, 2]), numpy.timedelta64(1, "ns"), numpy.complex64(1j)], ids=repr
)
def test_what_is_no_real_number_is_left_out(otel, caplog, given):
    with taskspan.agent("support", labels={"given": given}):
        taskspan.score("tone", given)

    assert [labels_of(span) for span in otel.spans()] == [{}]
    assert "is left out" in caplog.text and "is not recorded" in caplog.text
