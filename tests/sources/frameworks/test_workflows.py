"""An Agno `Workflow` and a CrewAI `Flow` are each one task, whose agents are its subagents."""

import asyncio
import contextlib

import pytest
from support.framework_apps import QUESTION, tree

import taskspan

pytestmark = [pytest.mark.any_version, pytest.mark.slow]

on_agno = pytest.mark.parametrize("framework", ["agno"])
on_crewai = pytest.mark.parametrize("framework", ["crewai"])

TREE = ["invoke_agent Desk", " invoke_agent writer", "  chat", " invoke_agent editor", "  chat"]


@pytest.fixture(autouse=True)
def two_replies_and_no_warning(model, caplog):
    model.script = ["A draft.", "Done."]
    yield
    assert not [record for record in caplog.get_records("call") if record.name == "taskspan"]


def summary(traces):
    return [(task.status, task.brief, task.result, task.totals.turns) for task in taskspan.read(traces)]


def workflow(app, editor=None, **options_of_edit):
    from agno.db.in_memory import InMemoryDb
    from agno.workflow import Step, Workflow

    write = Step(name="write", agent=app.make("writer"))
    edit = editor or Step(name="edit", agent=app.make("editor"), **options_of_edit)
    return Workflow(name="Desk", steps=[write, edit], db=InMemoryDb(), telemetry=False)


async def read_all(stream):
    return [event async for event in stream]


WORKFLOW_RUNS = {
    "sync": lambda desk: desk.run(QUESTION),
    "async": lambda desk: asyncio.run(desk.arun(QUESTION)),
    "streamed": lambda desk: list(desk.run(QUESTION, stream=True)),
    "async streamed": lambda desk: asyncio.run(read_all(desk.arun(QUESTION, stream=True, stream_events=True))),
}


@on_agno
@pytest.mark.parametrize("way", WORKFLOW_RUNS)
def test_a_workflow_is_one_task(app, otel, traces, way):
    WORKFLOW_RUNS[way](workflow(app))

    assert tree(otel) == TREE
    assert summary(traces) == [("ok", QUESTION, "Done.", 2)]


@on_agno
@pytest.mark.parametrize("way", ["sync", "streamed"])
def test_a_workflow_that_waits_for_a_person_is_one_task(app, traces, way):
    from agno.workflow.types import HumanReview

    desk = workflow(app, human_review=HumanReview(requires_confirmation=True))
    WORKFLOW_RUNS[way](desk)
    assert [task.status for task in taskspan.read(traces)] == ["paused"]

    paused = desk.get_last_run_output()
    paused.step_requirements[0].confirm()
    desk.continue_run(paused, stream=False)
    assert summary(traces) == [("ok", QUESTION, "Done.", 2)]


@on_agno
@pytest.mark.parametrize("way", ["sync", "streamed"])
def test_a_step_that_ends_its_workflow_fails_the_task(app, traces, way):
    from agno.workflow import Step
    from agno.workflow.types import HumanReview

    def edit(step_input):
        raise TimeoutError

    editor = Step(name="edit", executor=edit, max_retries=0, human_review=HumanReview(on_error="fail"))
    with contextlib.suppress(TimeoutError):
        WORKFLOW_RUNS[way](workflow(app, editor))

    assert [(task.status, task.totals.turns) for task in taskspan.read(traces)] == [("failed", 1)]


def flow_class(app, review=lambda method: method):
    from crewai.flow import Flow, listen, start

    class Desk(Flow):
        @start()
        @review
        def write(self):
            return app.make("writer").kickoff(self.state["question"]).raw

        @listen(write)
        def edit(self):
            return app.make("editor").kickoff("Edit the draft.")

    return Desk


INPUTS = {"question": QUESTION}
FLOW_RUNS = {
    "sync": lambda desk: desk().kickoff(INPUTS),
    "async": lambda desk: asyncio.run(desk().akickoff(INPUTS)),
    "streamed": lambda desk: list(desk(stream=True).kickoff(INPUTS)),
}


@on_crewai
@pytest.mark.parametrize("way", FLOW_RUNS)
def test_a_flow_is_one_task(app, otel, traces, way):
    FLOW_RUNS[way](flow_class(app))

    assert tree(otel) == TREE
    assert summary(traces) == [("ok", INPUTS, "Done.", 2)]


@on_crewai
def test_a_flow_that_waits_for_a_person_is_one_task(app, traces, tmp_path):
    from crewai.flow import HumanFeedbackPending, human_feedback
    from crewai.flow.persistence import SQLiteFlowPersistence

    class Later:
        def request_feedback(self, context, flow):
            raise HumanFeedbackPending(context)

    desk = flow_class(app, human_feedback("Is it good?", provider=Later()))
    store = SQLiteFlowPersistence(str(tmp_path / "flows.db"))
    pending = desk(persistence=store).kickoff(INPUTS)
    assert [task.status for task in taskspan.read(traces)] == ["paused"]

    desk.from_pending(pending.context.flow_id, store).resume("Yes.")
    assert summary(traces) == [("ok", INPUTS, "Done.", 2)]
