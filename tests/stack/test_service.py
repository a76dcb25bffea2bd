"""The FastAPI example as it runs in production: under the launcher, on a slow model, through the Collector."""

import os
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT, example
from support.jaeger import tags_of
from support.launched import CHAT, EXAMPLE_TOTALS, EXAMPLE_TREE, launched, tree
from support.servers import fetch, free_addresses, running, wait_until

import taskspan

GUIDE = "guides/existing-service.md"
MODEL_SECONDS = 3
TICKETS = ["4711", "4712", "4713"]


def parent_id(span):
    return next((each["spanID"] for each in span["references"] if each["refType"] == "CHILD_OF"), None)


@pytest.mark.parametrize("exporter", ["otlp", "taskspan_otlp"])
def test_slow_tasks_that_share_a_thread_pool_arrive_whole_in_jaeger(stack, jaeger, tmp_path, exporter):
    name = f"support-{uuid.uuid4().hex[:8]}"
    variables = {
        "OTEL_SERVICE_NAME": name,
        "OTEL_TRACES_EXPORTER": exporter,
        "OTEL_EXPORTER_OTLP_ENDPOINT": stack.url("COLLECTOR_GRPC_PORT"),
        "TASKSPAN_SPOOL_DIR": str(tmp_path),
    }
    with launched("fastapi_service:app", variables, MODEL_SECONDS) as service, ThreadPoolExecutor() as customers:
        answers = list(customers.map(service.ask, TICKETS))
        traces = [jaeger.wait_for(answer["trace_id"], spans=EXAMPLE_TREE.total()) for answer in answers]

    assert len(jaeger.search(name)) == len(TICKETS)
    tasks = {task.trace_id: task for task in taskspan.read(jaeger.url, since="1h")}
    for ticket, answer, trace in zip(TICKETS, answers, traces, strict=True):
        spans = trace["spans"]
        assert tree([(span["spanID"], parent_id(span), span["operationName"]) for span in spans]) == EXAMPLE_TREE
        steps = [tags for tags in map(tags_of, spans) if "gen_ai.operation.name" in tags]
        assert {step["taskspan.task.id"] for step in steps} == {ticket}
        assert min(span["duration"] for span in spans if span["operationName"] == CHAT) >= MODEL_SECONDS * 1e6
        (agent,) = [tags_of(span) for span in spans if span["operationName"] == "invoke_agent support"]
        assert {total: agent[total] for total in EXAMPLE_TOTALS} == pytest.approx(EXAMPLE_TOTALS)

        task = tasks[answer["trace_id"]]
        assert (task.task_id, task.status, task.totals.turns) == (ticket, "ok", 3)
        assert task.totals.cost_usd == pytest.approx(answer["cost_usd"])


@pytest.mark.parametrize("command", ["uvicorn main:app", "opentelemetry-instrument uvicorn service:app"])
def test_the_guides_service_keeps_every_task_under_its_sampler(stack, jaeger, user_shell, cli, command):
    for file in ("service.py", "main.py"):
        (user_shell / file).write_text(example(GUIDE, f"# {file}"))
    (block,) = [each for each in (ROOT / "docs" / GUIDE).read_text().split("```") if f"\n{command}\n" in each]
    name = f"support-{uuid.uuid4().hex[:8]}"
    (address,) = free_addresses(1)
    script = (
        block.removeprefix("sh\n")
        .replace("support-bot", name)
        .replace("http://localhost:4317", stack.url("COLLECTOR_GRPC_PORT"))
        .replace("http://localhost:4318", stack.url("COLLECTOR_HTTP_PORT"))
        .replace(command, f"exec {command} --port {address.split(':')[1]}")
    )
    variables = os.environ | {"OTEL_BSP_SCHEDULE_DELAY": "50", "OTEL_LOGS_EXPORTER": "none"}

    with running(["bash", "-c", script], f"http://{address}/docs", variables):
        for ticket in TICKETS:
            fetch(f"http://{address}/tickets/{ticket}?question=Where", b"")
        wait_until(lambda: kept_tasks(jaeger, name) == dict.fromkeys(TICKETS, 1), "every task")

    assert "support task 4711" in cli("show", "4711", "--from", jaeger.url, "--service", name).text


def kept_tasks(jaeger, service):
    """Each task of a service in Jaeger, with its number of turns."""
    spans = [tags_of(span) for trace in jaeger.search(service) for span in trace["spans"]]
    return {span["taskspan.task.id"]: span["taskspan.total.turns"] for span in spans if "taskspan.total.turns" in span}
