"""When a task ran and in which service, from every source."""

import time
from datetime import UTC, datetime

import pytest
from opentelemetry.sdk.resources import Resource
from support.runs import support
from support.telemetry import Telemetry

import taskspan

pytestmark = pytest.mark.any_version


def telemetry(service, release):
    return Telemetry(resource=Resource({"service.name": service, "service.version": release})).instrument()


@pytest.mark.parametrize("written_by", ["taskspan", "the console exporter"])
def test_a_task_has_its_start_its_versions_and_its_service(folder, written_by):
    otel = telemetry("desk", "2.4.0")
    before = datetime.now(UTC)
    with taskspan.capture() as captured:
        support(prompt_version="v7")
    after = datetime.now(UTC)
    if written_by == "taskspan":
        taskspan.JSONLExporter(folder).export(otel.spans())
    else:
        (folder / "console.json").write_text("\n".join(span.to_json() for span in otel.spans()))

    for (task,) in (captured.tasks, taskspan.read(folder)):
        assert (task.service, task.release, task.prompt_version) == ("desk", "2.4.0", "v7")
        assert before <= task.started_at <= task.subagents[0].started_at <= after
        assert task.started_at.tzinfo is UTC
        assert 0 < task.duration_s <= (after - before).total_seconds()


def test_a_resumed_task_keeps_its_first_release_and_does_not_count_the_pause(folder):
    old = telemetry("desk", "1")
    with taskspan.agent("refunds") as run:
        state = run.pause()
    time.sleep(0.01)
    new = telemetry("desk", "2")
    with taskspan.agent("refunds", resume=state):
        pass
    parts = old.spans() + new.spans()
    taskspan.JSONLExporter(folder).export(parts)

    (task,) = taskspan.read(folder)
    assert task.release == "1"
    assert task.duration_s == pytest.approx(sum(part.end_time - part.start_time for part in parts) / 1e9)


def test_one_service_is_read_from_files(folder):
    for service in ("desk", "shop"):
        otel = telemetry(service, "1")
        support()
        taskspan.JSONLExporter(folder).export(otel.spans())

    assert [task.service for task in taskspan.read(folder, service="shop")] == ["shop"]


def test_one_service_is_read_from_jaeger(jaeger):
    for service in ("read-desk", "read-shop"):
        otel = telemetry(service, "3.1")
        support()
        exporter = taskspan.OTLPExporter(jaeger.otlp_endpoint)
        exporter.export(otel.spans())
        exporter.shutdown()
        jaeger.wait_for_spans(otel.spans())

    (task,) = taskspan.read(jaeger.url, service="read-desk", headers={"X-Scope-OrgID": "shop"})
    assert (task.service, task.release) == ("read-desk", "3.1")


@pytest.mark.parametrize("arguments", [{"headers": "Authorization: secret"}, {"headers": {"A": None}}, {"service": 1}])
def test_a_wrong_argument_is_named_and_not_quoted(arguments):
    with pytest.raises(ValueError, match=next(iter(arguments))) as raised:
        taskspan.read(**arguments)
    assert "secret" not in str(raised.value)
