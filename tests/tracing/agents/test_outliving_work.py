"""Workers and forked children keep the context of the task that started them."""

import contextvars
import os

import pytest
from opentelemetry.context import Context
from support import processes
from support.api import Api, ask

import taskspan


def context_of_an_ended_task():
    with taskspan.agent("first", task_id="ticket-1", user_id="u-1", conversation_id="c-1"):
        return contextvars.copy_context()


def job(task_id):
    with taskspan.agent("job", task_id=task_id) as run:
        ask(Api().client())
    return run


def test_an_agent_with_its_own_id_under_an_ended_task_is_a_new_task(otel):
    run = context_of_an_ended_task().run(job, "ticket-2")

    first, later = otel.agents
    assert (run.task_id, later.parent, later.attributes["taskspan.agent.depth"]) == ("ticket-2", None, 0)
    assert [link.context for link in later.links] == [first.context]
    assert not {"u-1", "c-1", "ticket-1"} & {*later.attributes.values(), *otel.chat.attributes.values()}


def test_the_new_task_stays_under_a_span_of_another_trace(otel):
    def consume():
        with otel.tracer.start_as_current_span("consume", Context()):
            return job("ticket-2")

    assert context_of_an_ended_task().run(consume).task_id == "ticket-2"
    assert otel.parent(otel.named("invoke_agent job")).name == "consume"


@pytest.mark.parametrize("task_id", [None, "ticket-1"])
def test_an_agent_with_no_id_of_its_own_is_a_late_subagent(otel, task_id):
    assert context_of_an_ended_task().run(job, task_id).task_id == "ticket-1"
    assert otel.parent(otel.agents[1]) is otel.agents[0]


FORKS = """
import atexit, os, sys
from support.api import Api, ask, message, tool_use
from support.telemetry import Telemetry
import taskspan

def report():
    print([(span.name, span.attributes["taskspan.task.id"]) for span in otel.spans()], flush=True)

atexit.register(report)
otel = Telemetry().instrument()
returned = taskspan.agent("route", task_id="stream")(lambda: (word for word in "ab"))()

@taskspan.tool
def spawn():
    if os.fork() == 0:
        otel.exporter.clear()
        with taskspan.agent("job", task_id="ticket-2"):
            sys.exit()
    os.wait()

with taskspan.agent("support", task_id="ticket-1"):
    ask(Api(message(tool_use("lookup"))).client())
    taskspan.tool(name="lookup")(lambda: "held until the next request")()
    with ask(Api().client(), stream=True):
        spawn()
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="It needs fork.")
def test_a_forked_child_ends_only_its_own_steps():
    done = processes.python(FORKS)

    child, parent = done.stdout.splitlines()
    assert child == "[('invoke_agent job', 'ticket-2')]"
    for name in ("execute_tool lookup", "execute_tool spawn", "invoke_agent support", "invoke_agent route"):
        assert parent.count(name) == 1
    assert parent.count("chat") == 2
    assert "taskspan" not in done.stderr
