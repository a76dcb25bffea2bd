"""What only one framework does."""

import asyncio
import json

import pydantic
import pytest
from support import framework_apps as shop
from support.api import tool_use
from support.framework_apps import ANSWER, QUESTION, tree
from support.telemetry import content

import taskspan

pytestmark = [pytest.mark.any_version, pytest.mark.slow]


def on(*frameworks):
    return pytest.mark.parametrize("framework", frameworks)


class Place(pydantic.BaseModel):
    city: str


def result_of(span):
    return content(span, "taskspan.agent.result")


@on("pydantic_ai")
def test_pydantic_ais_own_spans_give_way_to_ours(app, otel, monkeypatch):
    from pydantic_ai import Agent, InstrumentationSettings

    monkeypatch.setattr(Agent, "_instrument_default", InstrumentationSettings(tracer_provider=otel.provider))
    assert app.answer(QUESTION) == ANSWER

    assert [span.instrumentation_scope.name for span in otel.spans()].count("pydantic-ai") == 0
    assert len(otel.spans()) == 10


@on("pydantic_ai")
def test_pydantic_ai_keeps_its_span_for_a_model_that_we_do_not_see(app, otel):
    from pydantic_ai import Agent, InstrumentationSettings

    clerk = Agent("test")
    clerk.instrument = InstrumentationSettings(tracer_provider=otel.provider)
    asyncio.run(clerk.run(QUESTION))

    assert otel.parent(otel.chat).instrumentation_scope.name == "taskspan"


@on("pydantic_ai")
def test_pydantic_ais_other_ways_to_run_and_its_inferred_name(app, otel, model):
    model.script = ["One.", "Two.", "Three."]
    greeter = app.make(None)

    async def run(greeter):
        async with greeter.iter(QUESTION) as nodes:
            async for _ in nodes:
                pass
        async with greeter.run_stream_events(QUESTION) as events:
            async for _ in events:
                pass

    asyncio.run(run(greeter))
    with asyncio.Runner(), greeter.run_stream_sync(QUESTION) as stream:
        assert stream.get_output() == "Three."

    assert tree(otel) == ["invoke_agent greeter", " chat"] * 3
    assert [result_of(span) for span in otel.agents] == ["One.", "Two.", "Three."]


@on("pydantic_ai", "strands")
def test_structured_output_is_the_result_and_replays(app, framework, otel, model, tape):
    def run():
        if framework == "strands":
            return app.make("clerk")(QUESTION, structured_output_model=Place).structured_output
        return asyncio.run(app.make("clerk", output_type=Place).run(QUESTION)).output

    model.script = [tool_use("Place" if framework == "strands" else "final_result", city="Oslo")]
    with taskspan.record(tape):
        run()
    with taskspan.replay(tape, model="recorded"):
        assert run() == Place(city="Oslo")
    assert [result_of(span) for span in otel.agents] == [{"city": "Oslo"}] * 2


@on("langgraph")
def test_an_unnamed_subgraph_has_the_name_of_its_node(app, otel, model):
    from langgraph.graph import START, MessagesState, StateGraph

    model.script = ["Done."]
    graph = StateGraph(MessagesState).add_node("research", app.make(None, shop.locate)).add_edge(START, "research")
    graph.compile().invoke(app.asking(QUESTION))

    assert tree(otel) == ["invoke_agent LangGraph", " invoke_agent research", "  chat"]
    assert [result_of(span) for span in otel.agents] == ["Done.", "Done."]


@on("langgraph")
def test_a_command_from_a_tool_with_injected_arguments_replays_under_a_new_id(app, otel, model, tape):
    from langchain_core.messages import ToolMessage
    from langgraph.prebuilt import ToolRuntime
    from langgraph.types import Command

    def locate(parcel: str, runtime: ToolRuntime) -> Command:
        """Find a parcel."""
        return Command(update={"messages": [ToolMessage(shop.locate(parcel), tool_call_id=runtime.tool_call_id)]})

    model.script = [tool_use("locate", parcel="P-7"), "Done.", tool_use("locate", "toolu_new", parcel="P-7"), "Done."]
    with taskspan.record(tape):
        app.alone(locate)
    with taskspan.replay(tape):
        app.alone(locate)

    assert (model.last_result()["tool_use_id"], shop.ran) == ("toolu_new", ["locate"])
    assert content(otel.tools[0], "gen_ai.tool.call.arguments") == {"parcel": "P-7"}


@on("langgraph")
def test_an_error_that_a_langchain_tool_handles_is_a_failure_in_a_replay_too(app, otel, model, tape):
    from langchain_core.tools import StructuredTool, ToolException

    def scan(parcel: str) -> str:
        """Scan a parcel."""
        raise ToolException("the scanner is down")

    tool = StructuredTool.from_function(scan, handle_tool_error=True)
    model.script = [tool_use("scan", parcel="P-7"), "Done."]
    with taskspan.record(tape):
        app.alone(tool)
    with taskspan.replay(tape, model="recorded"):
        app.alone(tool)

    assert [span.attributes["error.type"] for span in otel.tools] == ["tool_error"] * 2


@on("langgraph")
def test_a_stream_is_not_the_parent_of_its_readers_spans_and_can_be_left(app, otel):
    chunks = app.make("lead", app.ask_tracker).stream(app.asking(QUESTION))
    next(chunks)
    otel.tracer.start_span("reader").end()
    chunks.close()

    assert otel.named("reader").parent is None
    assert otel.named("invoke_agent lead").attributes["taskspan.agent.stopped"] == "disconnected"


@on("strands")
def test_strands_own_spans_give_way_to_ours(app, otel, monkeypatch):
    from strands.telemetry import get_tracer

    monkeypatch.setattr(get_tracer(), "tracer", otel.provider.get_tracer("strands"))
    app.answer(QUESTION)
    assert len(otel.spans()) == 10
    assert otel.parent(otel.named("invoke_agent tracker")).name == "execute_tool ask_tracker"

    taskspan.instrument(frameworks=False)
    app.answer(QUESTION)
    assert [span for span in otel.spans() if span.instrumentation_scope.name == "strands"]


@on("strands")
def test_a_strands_agent_as_a_tool_streams_its_events_and_keeps_them_off_the_tape(app, otel, model, tape):
    async def run():
        lead = app.make("lead", app.make("tracker").as_tool(name="ask"))
        return [event async for event in lead.stream_async(QUESTION) if "tool_stream_event" in event]

    model.script = [tool_use("ask", input="Where?"), "In Oslo.", ANSWER]
    with taskspan.record(tape):
        assert asyncio.run(run())

    assert tree(otel)[2:4] == [" execute_tool ask", "  invoke_agent tracker"]
    assert "taskspan.agent.stopped" not in otel.named("invoke_agent tracker").attributes
    (line,) = [line for line in map(json.loads, tape.read_text().splitlines()) if line.get("type") == "tool"]
    assert line["result"].strip() == "In Oslo." and "items" not in line


@on("strands")
def test_a_swarm_is_one_task_and_its_handoff_replays(app, otel, model, tape):
    from strands.multiagent import Swarm

    def run():
        return Swarm([app.make("lead"), app.make("tracker")], id="desk")(QUESTION)

    model.script = [tool_use("handoff_to_agent", agent_name="tracker", message="Yours."), "Over.", "In Oslo."]
    with taskspan.record(tape):
        run()
    with taskspan.replay(tape, model="recorded"):
        run()

    agents = [row for row in tree(otel) if "invoke_agent" in row]
    assert agents == ["invoke_agent desk", " invoke_agent lead", " invoke_agent tracker"] * 2
    assert result_of(otel.agents[0]) == "In Oslo."


@on("agno")
def test_an_async_stream_of_an_agno_team_replays(app, otel, tape):
    async def run():
        return [event async for event in app.team().arun(QUESTION, stream=True, stream_events=True)]

    with taskspan.record(tape):
        asyncio.run(run())
    assert [result_of(span) for span in otel.agents] == [ANSWER, shop.FINDING]
    assert otel.parent(otel.agents[1]).name == "execute_tool delegate_task_to_member"

    with taskspan.replay(tape, model="recorded"):
        asyncio.run(run())
    assert result_of(otel.agents[-1]) == ANSWER


@on("agno")
def test_a_failed_agno_stream_fails_its_agent(app, otel, model):
    model.script = [400]
    list(app.make("clerk").run(QUESTION, stream=True))

    assert otel.agents[0].attributes["error.type"] == "run_error"


@on("agno")
def test_an_agno_tool_keeps_its_injected_arguments_and_may_stop_the_run(app, otel, model):
    from agno.agent import Agent
    from agno.exceptions import StopAgentRun

    def finish(agent: Agent) -> str:
        """End the run."""
        shop.ran.append(agent.name)
        raise StopAgentRun("Enough.")

    model.script = [tool_use("finish")]
    app.alone(finish)

    assert (tree(otel), shop.ran) == (["invoke_agent clerk", " chat", " execute_tool finish"], ["clerk"])


@on("crewai")
def test_a_crew_of_two_pieces_of_work_is_one_task_and_a_retry_is_not_nested(app, otel, model):
    from crewai import Crew, Task

    agents = [app.make("finder"), app.make("writer")]
    tasks = [Task(description="Do {what}.", expected_output="A sentence.", agent=agent) for agent in agents]
    model.script = [400, "Found.", "Written."]
    Crew(name="desk", agents=agents, tasks=tasks).kickoff(inputs={"what": "it"})

    finder = [" invoke_agent finder", "  chat, failed", "  chat"]
    assert tree(otel) == ["invoke_agent desk", *finder, " invoke_agent writer", "  chat"]
    briefs = [content(span, "taskspan.agent.brief") for span in otel.agents]
    assert briefs == [{"what": "it"}, "Do it.", {"task": "Do it.", "context": "Found."}]


@on("crewai")
def test_a_kickoffs_inputs_stay_out_of_the_name_of_an_agent_whose_role_has_them(app, otel, model):
    from crewai import Crew, Task

    otel.instrument(content="off")
    # A role from CrewAI's YAML files ends with a line break.
    adviser = app.make("adviser to {customer}\n")
    task = Task(description="Advise.", expected_output="A sentence.", agent=adviser)
    model.script = ["Done.", "Done."]
    Crew(agents=[adviser], tasks=[task]).kickoff(inputs={"customer": "ann@example.com"})
    adviser.kickoff(QUESTION)

    assert [span for span in otel.spans() if "ann@example.com" in span.to_json()] == []
    assert [span.attributes["gen_ai.agent.name"] for span in otel.agents] == ["crew", *["adviser to {customer}"] * 2]


@on("crewai")
def test_a_returned_tool_failure_is_a_failure_in_a_replay_too(app, otel, model, tape):
    from crewai.tools.tool_failure import ToolFailure

    def scan(parcel: str) -> ToolFailure:
        """Scan a parcel."""
        return ToolFailure(message="The scanner is down.")

    model.script = [tool_use("scan", parcel="P-7"), "Done."]
    with taskspan.record(tape):
        app.alone(scan)
    with taskspan.replay(tape, model="recorded"):
        app.alone(scan)

    assert [span.attributes["error.type"] for span in otel.tools] == ["tool_error"] * 2
