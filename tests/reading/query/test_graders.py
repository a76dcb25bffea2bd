"""Scores that are given later, to tasks that were read back."""

import random

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBasedTraceIdRatio, TraceIdRatioBased
from support.runs import chat, otlp, spans_in, write
from support.telemetry import Telemetry

import taskspan


def ticket(task_id="ticket-9", **labels):
    with taskspan.agent("support", task_id=task_id, user_id="ana", labels=labels) as run:
        run.carrier = taskspan.carrier()
    return run


def two_runs_in_one_request():
    otel = Telemetry().instrument()
    with taskspan.capture() as captured:
        with otel.tracer.start_as_current_span("request"):
            ticket(message="first")
            ticket(message="second")
        for task in list(captured.tasks):
            taskspan.score("live", task.labels["message"], task=task)
    return otel, captured


def test_a_task_names_exactly_its_own_run(trace, folder):
    otel, captured = two_runs_in_one_request()
    taskspan.JSONLExporter(folder).export(otel.spans())
    trace(lambda: [taskspan.score("later", task.labels["message"], task=task) for task in taskspan.read(folder)])

    assert [task.scores for task in captured.tasks] == [{"live": "first"}, {"live": "second"}]
    assert [task.scores for task in taskspan.read(folder)] == [
        {"live": "first", "later": "first"},
        {"live": "second", "later": "second"},
    ]


def test_a_score_of_a_task_has_its_user_and_counts_under_its_labels(trace, folder):
    trace(lambda: ticket(tenant="acme"))
    otel = Telemetry().instrument(metric_labels=["tenant"])
    taskspan.score("polite", True, task=next(taskspan.read(folder)))

    assert otel.named("score polite").attributes["user.id"] == "ana"
    assert [point.attributes["taskspan.label.tenant"] for point in otel.points("taskspan.scores")] == ["acme"]


def test_a_trace_id_names_its_run_and_prune_takes_the_score_along(cli, trace, folder):
    first, _ = trace(lambda: (ticket(), ticket()))
    trace(lambda: taskspan.score("polite", False, task=first.trace_id))

    assert [task.scores for task in taskspan.read(folder)] == [{"polite": False}, {}]
    assert [task["trace_id"] for task in cli.json("list", "--score", "polite=false")] == [first.trace_id]
    assert "not here" not in cli("list").err
    cli("prune", "--task", first.trace_id)
    assert len(list(folder.glob("*.jsonl"))) == 1


def test_another_librarys_task_can_be_scored(trace, folder):
    write(folder / "theirs.json", otlp(chat(1)))
    (task,) = taskspan.read(folder)
    trace(lambda: [taskspan.score("by_task", 1, task=task), taskspan.score("by_trace", 2, task=task.trace_id)])

    assert [(each.task_id, each.scores) for each in taskspan.read(folder)] == [(None, {"by_task": 1, "by_trace": 2})]


def test_a_late_score_does_not_stretch_its_trace_and_the_latest_wins(cli, trace, folder):
    run = trace(ticket)
    (task,) = taskspan.read(folder)
    (path,) = folder.glob("*.jsonl")
    (agent,) = spans_in(path)
    for value, target in enumerate([task, run, run.task_id, run.carrier, None, run.trace_id, task]):
        if target is None:
            cli("score", "ticket-9", "grade", value)
        else:
            trace(lambda value=value, target=target: taskspan.score("grade", value, task=target))
        assert next(taskspan.read(folder)).scores == {"grade": value}

    assert len(spans_in(path)) == 6
    assert max(int(span["endTimeUnixNano"]) for span in spans_in(path)) == int(agent["endTimeUnixNano"])


@pytest.mark.parametrize("sampler", [ParentBasedTraceIdRatio(0.2), TraceIdRatioBased(0.2)])
def test_a_stored_task_keeps_its_scores_under_a_sampler(folder, sampler):
    random.seed(2)
    otel = Telemetry(sampler=sampler).instrument()
    for number in range(40):
        run = ticket(f"ticket-{number}")
        taskspan.score("by_id", True, task=run.task_id)
        taskspan.score("by_run", True, task=run)
    taskspan.JSONLExporter(folder).export(otel.spans())

    stored = list(taskspan.read(folder))
    assert 0 < len(stored) < 20 and otel.provider.sampler is otel.provider.get_tracer("taskspan").sampler is sampler
    assert [task.scores for task in stored] == [{"by_id": True, "by_run": True}] * len(stored)
    assert len([span for span in otel.spans() if span.name == "score by_run"]) == len(stored)


def test_a_sampler_that_keeps_nothing_keeps_no_score():
    otel = Telemetry(sampler=ALWAYS_OFF).instrument()
    taskspan.score("thumbs", True, task="ticket-9")

    assert otel.spans() == []


def test_jaeger_joins_late_scores_and_keeps_the_graders_service_apart(cli, jaeger):
    def serve(service, work):
        otel = Telemetry(resource=Resource({"service.name": service})).instrument()
        result = work()
        exporter = taskspan.OTLPExporter(jaeger.otlp_endpoint)
        exporter.export(otel.spans())
        exporter.shutdown()
        jaeger.wait_for_spans(otel.spans())
        return result

    def grade():
        for task in taskspan.read(jaeger.url, service="graded"):
            with taskspan.agent("judge"):
                for value in range(5):
                    taskspan.score("late_grade", value, task=task)
        taskspan.score("by_trace", True, task=second.trace_id)

    _, second = serve("graded", lambda: (ticket("graded-1"), ticket("graded-2")))
    serve("grading", grade)

    scores = [task.scores for task in taskspan.read(jaeger.url, service="graded")]
    assert scores == [{"late_grade": 4}, {"late_grade": 4, "by_trace": True}]
    assert [task.agent for task in taskspan.read(jaeger.url, service="grading")] == ["judge", "judge"]
    assert [task["task_id"] for task in cli.json("list", "--score", "by_trace=true", "--from", jaeger.url)] == [
        "graded-2"
    ]
