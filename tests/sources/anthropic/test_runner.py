"""The SDK's own tool loop."""

import gc
import inspect

import pytest
from anthropic import beta_async_tool, beta_tool
from support.api import Api, message, request, tool_use
from support.telemetry import Telemetry, content

import taskspan


def weather(city: str) -> str:
    """The weather in a city."""
    if city == "Oz":
        raise LookupError("no such city")
    return "sunny"


async def async_weather(city: str) -> str:
    """The weather in a city."""
    return weather(city)


def api():
    return Api(message(tool_use("weather", "a", city="Vigo"), tool_use("weather", "b", city="Oz")), message("Sunny"))


def runner(client, *tools, **options):
    return client.beta.messages.tool_runner(**request(tools=list(tools or [beta_tool(weather)]), **options))


STACKS = {
    "plain": lambda wrap, function: wrap(function),
    "inner": lambda wrap, function: wrap(taskspan.tool(function)),
    "outer": lambda wrap, function: taskspan.tool(wrap(function)),
}


@pytest.mark.anyio
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("stack", STACKS)
async def test_a_runner_on_its_own_is_a_task_with_one_span_for_each_tool(stack, is_async, stream):
    otel = Telemetry().instrument(content="raw")
    if is_async:
        tool = STACKS[stack](beta_async_tool(name="weather"), async_weather)
        await runner(api().async_client(), tool, stream=stream).until_done()
    else:
        runner(api().client(), STACKS[stack](beta_tool, weather), stream=stream).until_done()

    task = otel.named("invoke_agent tool_runner")
    good, bad = otel.tools
    assert len(otel.spans()) == 5
    assert [otel.parent(span) for span in otel.chats + otel.tools] == [task] * 4
    assert [span.attributes["gen_ai.tool.call.id"] for span in otel.tools] == ["a", "b"]
    assert (good.name, good.attributes["taskspan.tool.source"]) == ("execute_tool weather", "measured")
    assert (content(good, "gen_ai.tool.call.result"), bad.attributes["error.type"]) == ("sunny", "LookupError")
    totals = [task.attributes[f"taskspan.total.{name}"] for name in ("turns", "tool_calls", "tool_errors")]
    assert totals == [2, 2, 1]


def test_the_decorator_leaves_the_tools_definition_alone():
    assert beta_tool(taskspan.tool(weather)).to_dict() == beta_tool(weather).to_dict()
    assert inspect.iscoroutinefunction(taskspan.tool(async_weather))


def test_directly_inside_an_agent_it_is_that_agents_loop(otel):
    with taskspan.agent("forecaster") as run:
        for _ in runner(api().client()):
            with otel.tracer.start_as_current_span("consumer"):
                pass

    task, *others = otel.spans()
    assert [otel.parent(span) for span in others] == [task] * 6
    assert (run.totals.turns, run.totals.tool_calls) == (2, 2)


def test_inside_a_tool_it_is_a_subagent(otel):
    with taskspan.agent("boss") as run:
        taskspan.tool(name="delegate")(lambda: runner(api().client()).until_done())()

    inner = otel.named("invoke_agent tool_runner")
    assert (otel.parent(inner).name, inner.attributes["taskspan.agent.depth"]) == ("execute_tool delegate", 1)
    assert (run.totals.turns, run.totals.tool_calls) == (2, 3)


def test_tools_run_from_the_body_of_the_loop_stay_in_the_task(otel):
    loop = runner(api().client())
    for _ in loop:
        loop.generate_tool_call_response()

    assert [otel.parent(span) for span in otel.tools] == otel.agents * 2


def test_a_tool_that_the_model_made_up_is_a_failed_call(otel, recwarn):
    runner(Api(message(tool_use("teleport"))).client()).until_done()

    assert [span.attributes["taskspan.tool.is_error"] for span in otel.tools] == [True]


def test_leaving_the_loop_early_ends_the_task(otel):
    for _ in runner(api().client()):
        break
    gc.collect()

    assert otel.agents[0].attributes["taskspan.total.turns"] == 1


@pytest.mark.parametrize(("limit", "symptoms"), [(1, ("turn_limit",)), (2, None)])
def test_max_iterations_is_a_symptom_only_if_the_model_wanted_more(otel, limit, symptoms):
    runner(api().client(), max_iterations=limit).until_done()

    assert otel.agents[0].attributes.get("taskspan.symptoms") == symptoms


def test_tools_run_eagerly_are_in_the_task_once_each(otel):
    if "run_tools_eagerly" not in inspect.signature(api().client().beta.messages.tool_runner).parameters:
        pytest.skip("this anthropic cannot run tools eagerly")
    for stream in runner(api().client(), stream=True, run_tools_eagerly=True):
        list(stream)

    assert [span.attributes["gen_ai.tool.call.id"] for span in otel.tools] == ["a", "b"]
    assert [otel.parent(span) for span in otel.tools] == otel.agents * 2
    assert otel.agents[0].attributes["taskspan.total.tool_errors"] == 1
