"""`TaskSampler` keeps every task and score, whatever its delegate would do."""

import sys
from pathlib import Path

import pytest
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBasedTraceIdRatio, TraceIdRatioBased
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
from support import processes
from support.api import Api, ask, message
from support.servers import clean_environment
from support.telemetry import Telemetry

import taskspan

TASKS = 40


def sampled_by(delegate):
    return Telemetry(sampler=taskspan.TaskSampler(delegate)).instrument()


@pytest.mark.parametrize("delegate", [ParentBasedTraceIdRatio(0.1), TraceIdRatioBased(0.1), ALWAYS_OFF])
def test_every_task_is_kept_whole_and_the_requests_are_sampled(cli, folder, delegate):
    otel = sampled_by(delegate)
    client = Api(*[message()] * TASKS).client()
    spent = 0
    for number in range(TASKS):
        with otel.tracer.start_as_current_span("request"):
            with (
                taskspan.agent("support", task_id=f"t-{number}") as run,
                otel.tracer.start_as_current_span("step"),
                otel.tracer.start_as_current_span("query", attributes={"db.system": "sqlite"}),
            ):
                ask(client)
            spent += run.totals.cost_usd
        taskspan.score("thumbs", True, task=f"t-{number}")
    taskspan.JSONLExporter(folder).export(otel.spans())

    assert len([span for span in otel.spans() if span.name == "request"]) < TASKS / 2
    assert [dict(otel.parent(chat).attributes) for chat in otel.chats] == [{"db.system": "sqlite"}] * TASKS
    stats = cli.json("stats")
    assert (stats["tasks"], stats["scores"]["thumbs"]["count"], stats["sampled_share"]) == (TASKS, TASKS, None)
    assert stats["totals"]["cost_usd"] == pytest.approx(spent)


def test_a_subagent_of_another_process_is_kept_and_so_is_a_child_in_a_bare_context():
    otel = sampled_by(ALWAYS_OFF)
    with taskspan.agent("support"):
        carrier = taskspan.carrier()
        otel.tracer.start_span("callback", trace.set_span_in_context(trace.get_current_span(), Context())).end()
    with taskspan.agent("researcher", parent=carrier):
        pass
    otel.tracer.start_span("their request", TraceContextTextMapPropagator().extract(carrier)).end()

    assert [span.name for span in otel.spans()] == ["invoke_agent support", "callback", "invoke_agent researcher"]


def test_an_inherited_threshold_is_reset_and_the_rest_of_the_trace_state_is_passed_on():
    otel = sampled_by(ParentBasedTraceIdRatio(0.1))
    headers = {"traceparent": f"00-{'ab' * 16}-{'cd' * 8}-01", "tracestate": "shop=1,ot=rv:ffffffffffffff;th:e6"}
    request = otel.tracer.start_as_current_span("request", TraceContextTextMapPropagator().extract(headers))
    with request, taskspan.agent("support"):
        pass

    assert [dict(span.context.trace_state) for span in otel.spans()] == [
        {"shop": "1", "ot": "rv:ffffffffffffff;th:e6"},
        {"shop": "1", "ot": "rv:ffffffffffffff;th:0"},
    ]


@pytest.mark.parametrize("wrong", [0.1, None, TraceIdRatioBased])
def test_the_delegate_must_be_a_sampler(wrong):
    with pytest.raises(TypeError, match="takes a sampler"):
        taskspan.TaskSampler(wrong)


PROGRAM = """
from opentelemetry import trace
import taskspan

taskspan.configure("desk", directory="traces")
with trace.get_tracer("web").start_as_current_span("request") as request, taskspan.agent("support"):
    print(request.is_recording())
"""


@pytest.mark.slow
@pytest.mark.parametrize(("ratio", "keeps_request", "warns"), [("0", False, False), ("10%", True, True)])
def test_the_variables_choose_the_sampler_for_configure(workdir, ratio, keeps_request, warns):
    variables = clean_environment() | {"OTEL_TRACES_SAMPLER": "taskspan", "OTEL_TRACES_SAMPLER_ARG": ratio}
    done = processes.run(sys.executable, "-c", PROGRAM, env=variables)

    assert done.stdout.strip() == str(keeps_request)
    assert ("must be from 0 to 1" in done.stderr) == bool(done.stderr) == warns
    assert [task.agent for task in taskspan.read("traces")] == ["support"]


@pytest.mark.slow
def test_the_variables_choose_the_sampler_under_opentelemetry_instrument(workdir):
    variables = {"OTEL_TRACES_SAMPLER": "taskspan", "OTEL_TRACES_SAMPLER_ARG": "0"}
    variables |= {f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")}
    launcher = Path(sys.executable).with_name("opentelemetry-instrument")
    done = processes.run(launcher, sys.executable, "-c", PROGRAM, env=clean_environment() | variables)

    assert done.stdout.strip() == "False"
    assert [task.agent for task in taskspan.read("traces")] == ["support"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sampler", "ratio", "status", "words"),
    [
        ("parentbased_traceidratio", "0.1", "note", "drops about 90.0% of tasks"),
        ("always_off", "", "note", "drops all tasks"),
        ("traceidratio", "1", "ok", "drops no task"),
        ("xray", "", "note", "may drop tasks"),
        ("taskspan", "0.1", "ok", "keeps every task"),
    ],
)
def test_doctor_says_when_a_sampler_drops_tasks(doctor, workdir, monkeypatch, sampler, ratio, status, words):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", sampler)
    monkeypatch.setenv("OTEL_TRACES_SAMPLER_ARG", ratio)

    (check,) = [check for check in doctor()["checks"] if check["topic"] == "sampler"]
    assert check["status"] == status and words in check["finding"]
    assert (status == "note") == ("OTEL_TRACES_SAMPLER=taskspan" in (check["cure"] or ""))
