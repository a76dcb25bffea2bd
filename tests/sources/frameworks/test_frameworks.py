"""Real frameworks on the real client: a tool loop of two calls, with the framework's own tracing off and on."""

import importlib
import importlib.util
from concurrent.futures import ThreadPoolExecutor

import pydantic
import pytest
from support import require, run_example
from support.api import MODEL, Api, message, tool_use
from support.receiver import Receiver

import taskspan

pytestmark = [pytest.mark.any_version, pytest.mark.slow]

USD = 2 * (100 * 3 + 10 * 15) / 1e6

own_tracing = pytest.mark.parametrize("is_on", [False, True], ids=["own tracing off", "own tracing on"])


def load(name):
    require(importlib.util.find_spec(name.partition(".")[0]), f"{name}, from the frameworks extra")
    return importlib.import_module(name)


def weather(city: str) -> str:
    """The weather in a city."""
    return "sunny"


def api():
    return Api(message(tool_use("weather", city="Oslo"), input=100, output=10), message("Sunny", input=100, output=10))


def check(otel, run, folder, tool_calls=1):
    """The totals, and what a reader makes of all the spans, the framework's included."""
    taskspan.JSONLExporter(folder).export(otel.spans())
    (task,) = taskspan.read(folder)
    for totals in (run.totals, task.totals):
        assert (totals.turns, totals.input_tokens, totals.tool_calls) == (2, 200, tool_calls)
        assert totals.cost_usd == pytest.approx(USD)


def warned_of(caplog):
    return [each.partition(" ")[0] for each in caplog.messages if "token sums double" in each]


def summed_by_a_back_end(otel):
    return sum(span.attributes.get("gen_ai.usage.input_tokens", 0) for span in otel.spans())


@own_tracing
@pytest.mark.anyio
async def test_pydantic_ai(otel, caplog, tmp_path, is_on):
    framework = load("pydantic_ai")
    provider = load("pydantic_ai.providers.anthropic").AnthropicProvider(anthropic_client=api().async_client())
    agent = framework.Agent(
        load("pydantic_ai.models.anthropic").AnthropicModel(MODEL, provider=provider), tools=[weather]
    )
    agent.instrument = is_on and framework.InstrumentationSettings(tracer_provider=otel.provider)
    with taskspan.agent("forecaster") as run:
        assert (await agent.run("Weather in Oslo?")).output == "Sunny"

    assert warned_of(caplog) == (["pydantic-ai"] if is_on else [])
    assert (summed_by_a_back_end(otel) > 200) is is_on
    check(otel, run, tmp_path)


@own_tracing
def test_langgraph(otel, caplog, tmp_path, monkeypatch, is_on):
    langsmith, graphs, prebuilt = load("langsmith"), load("langgraph.graph"), load("langgraph.prebuilt")
    model = load("langchain_anthropic").ChatAnthropic(
        model=MODEL, max_tokens=100, api_key="test-key", base_url="http://api.invalid"
    )
    vars(model)["_client"] = api().client()
    graph = graphs.StateGraph(graphs.MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.bind_tools([weather]).invoke(state["messages"])]})
    graph.add_node("tools", prebuilt.ToolNode([weather]))
    graph.add_edge(graphs.START, "model").add_conditional_edges("model", prebuilt.tools_condition)
    graph.add_edge("tools", "model")

    with Receiver().up() as receiver:
        # Nothing is sent to LangSmith in this mode. The address is there in case that changes.
        for name, value in {"TRACING": str(is_on).lower(), "TRACING_MODE": "otel", "ENDPOINT": receiver.url}.items():
            monkeypatch.setenv(f"LANGSMITH_{name}", value)
        langsmith.utils.get_env_var.cache_clear()
        otel.instrument()
        client = langsmith.Client(api_key="test-key", info={}, otel_tracer_provider=otel.provider)
        with langsmith.tracing_context(enabled=is_on, client=client), taskspan.agent("forecaster") as run:
            assert graph.compile().invoke({"messages": ["Weather in Oslo?"]})["messages"][-1].text == "Sunny"
        client.flush()
    langsmith.utils.get_env_var.cache_clear()

    assert warned_of(caplog) == (["LangSmith"] if is_on else [])
    assert (summed_by_a_back_end(otel) > 200) is is_on
    check(otel, run, tmp_path)


def test_instructor_asks_again_and_both_calls_count(otel, caplog, tmp_path):
    """It has no tracing of its own. It sends a failed validation back as the error of a tool."""

    class Person(pydantic.BaseModel):
        age: int

    replies = (message(tool_use("Person", age=age), input=100, output=10) for age in ("old", 41))
    client = load("instructor").from_anthropic(Api(*replies).client())
    with taskspan.agent("extractor") as run:
        messages = [{"role": "user", "content": "Ann is 41."}]
        assert client.create(model=MODEL, max_tokens=100, messages=messages, response_model=Person).age == 41

    assert (warned_of(caplog), run.totals.tool_errors, run.symptoms) == ([], 1, [])
    check(otel, run, tmp_path)


@pytest.mark.parametrize(("package", "turns"), [("langgraph", 2), ("instructor", 1)])
def test_the_recipes_in_the_docs(otel, user_shell, package, turns):
    load(package)
    # In a thread, since pydantic-ai's `run_sync` leaves an event loop set.
    with taskspan.capture() as captured, ThreadPoolExecutor(1) as pool:
        pool.submit(run_example, "reference/frameworks.md", package).result()

    (task,) = captured.tasks
    assert task.result and (task.totals.turns, task.totals.tool_calls) == (turns, turns - 1)
