"""A task stays whole across threads, processes and logs."""

import asyncio
import json
import logging
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace
from support import processes
from support.api import Api, ask
from support.telemetry import Telemetry

import taskspan

WORKER = """
import json, sys, taskspan
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry import trace
taskspan.instrument(tracer_provider=TracerProvider())
with taskspan.agent("worker", parent=json.loads(sys.stdin.read())):
    print(trace.get_current_span().to_json())
"""


def test_a_pool_carries_the_agent_and_a_reused_thread_forgets_it(otel):
    client = Api().client()
    with ThreadPoolExecutor(1) as pool:
        with taskspan.agent("a") as run:
            list(pool.map(ask, [client] * 3))
        pool.submit(ask, client).result()

    assert [otel.parent(span) for span in otel.chats] == [*otel.agents * 3, None]
    assert run.totals.turns == 3


@pytest.mark.anyio
async def test_run_in_executor(otel):
    async with taskspan.agent("a") as run:
        await asyncio.get_running_loop().run_in_executor(None, ask, Api().client())

    assert (run.totals.turns, otel.parent(otel.chat)) == (1, otel.agents[0])


def test_outside_an_agent_a_pool_carries_nothing(otel):
    with otel.tracer.start_as_current_span("request"), ThreadPoolExecutor(1) as pool:
        assert pool.submit(trace.get_current_span).result() is trace.INVALID_SPAN


def test_carrying_can_be_turned_off(otel):
    taskspan.instrument(propagate_threads=False)
    with taskspan.agent("a") as run, ThreadPoolExecutor(1) as pool:
        pool.submit(ask, Api().client()).result()

    assert (run.totals.turns, otel.chat.parent) == (0, None)


def test_a_carrier_continues_the_task_in_another_process(otel):
    with taskspan.agent("boss", task_id="ticket ñ/7", conversation_id="c", sensitive=["Ana"]) as run:
        carrier = json.dumps(taskspan.carrier())
    span = json.loads(processes.python(WORKER, input=carrier).stdout)

    assert span["context"]["trace_id"] == f"0x{run.trace_id}"
    assert span["parent_id"] == f"0x{otel.agents[0].context.span_id:016x}"
    assert (span["attributes"]["taskspan.task.id"], span["attributes"]["taskspan.agent.depth"]) == ("ticket ñ/7", 1)
    assert "Ana" not in carrier


def test_a_continued_task_is_not_counted_as_a_second_one(otel):
    with taskspan.agent("boss"):
        headers = {name.title().encode(): value.encode() for name, value in taskspan.carrier().items()}
    with taskspan.agent("worker", parent=headers):
        pass

    assert [point.count for point in otel.points("taskspan.task.turns")] == [1]


@pytest.mark.parametrize("carrier", [{}, {"traceparent": "rubbish"}])
def test_a_carrier_that_names_nothing_starts_a_task(otel, carrier):
    with taskspan.agent("worker", parent=carrier):
        pass

    assert otel.agents[0].attributes["taskspan.agent.depth"] == 0


def test_the_task_id_is_not_sent_to_the_api(otel):
    api = Api()
    with taskspan.agent("a", task_id="ticket-4711"):
        ask(api.client())

    assert "4711" not in str(api.requests[0].headers.raw).replace(api.requests[0].headers.get("traceparent", "?"), "")


def test_log_records_get_the_task_and_the_step(caplog):
    otel = Telemetry().instrument()
    caplog.handler.addFilter(log_filter := taskspan.LogFilter())
    with taskspan.agent("a", task_id="t") as run:
        taskspan.tool(lambda: logging.getLogger("shop").warning("inside"))()
    logging.getLogger("shop").warning("outside")
    caplog.handler.removeFilter(log_filter)

    ids = [(record.task_id, record.trace_id, record.span_id) for record in caplog.records]
    assert ids == [("t", run.trace_id, f"{otel.tools[0].context.span_id:016x}"), ("", "", "")]
