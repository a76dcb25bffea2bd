"""taskspan's exporters drop other libraries' content where content is off, for the process or for one task."""

import importlib.util
import json
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from support import require
from support.api import Api, ask, message, tool_use

import taskspan

PROMPT = "I live at Quince Lane, ana@example.com"


def files():
    return "".join(path.read_text() for path in Path("traces").rglob("*") if path.is_file())


def mode_shown():
    if "ana@example.com" in files():
        return "raw"
    return "masked" if "Quince Lane" in files() else "off"


@pytest.fixture
def service(start, patient):
    return start(taskspan.JSONLExporter())


def framework_span(tracer):
    attributes = {"gen_ai.request.model": "claude-x", "gen_ai.input.messages": PROMPT, "system_prompt": PROMPT}
    with pytest.raises(ValueError), tracer.start_as_current_span("chat", attributes=attributes) as span:
        span.add_event("gen_ai.choice", {"message": PROMPT, "finish_reason": "end_turn"})
        raise ValueError(PROMPT)


@pytest.mark.parametrize(
    ("process", "chosen", "mode"),
    [
        ({}, None, "off"),
        ({"content": "off"}, None, "off"),
        ({"content": "off"}, "masked", "masked"),
        ({"content": "masked"}, "raw", "raw"),
        ({"content": "raw"}, "masked", "masked"),
        ({"content": "raw"}, "off", "off"),
    ],
)
def test_attributes_events_and_errors_follow_the_mode(service, process, chosen, mode):
    taskspan.instrument(tracer_provider=service.provider, **process)
    with taskspan.agent("support", content=chosen):
        framework_span(service.tracer)
    assert service.flush()

    assert mode_shown() == mode
    assert all(kept in files() for kept in ("claude-x", "end_turn", "ValueError"))


def test_the_applications_own_errors_stay(service):
    taskspan.instrument(tracer_provider=service.provider, content="off")
    with pytest.raises(OSError), service.tracer.start_as_current_span("GET /orders"):
        raise OSError("the disk is full")
    assert service.flush()
    assert "the disk is full" in files()


def test_two_tasks_in_one_trace_keep_their_own_modes(service):
    taskspan.instrument(tracer_provider=service.provider, content="masked")
    with service.tracer.start_as_current_span("batch", attributes={"input.value": "all tenants"}):
        for mode in ("off", "masked"):
            with taskspan.agent("support", content=mode):
                service.spans(1, **{"input.value": f"tenant {mode}"})
    assert service.flush()
    assert "tenant masked" in files() and "tenant off" not in files() and "all tenants" not in files()


def test_a_task_without_content_has_none_under_another_processor():
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(taskspan.JSONLExporter()))
    taskspan.instrument(tracer_provider=provider, content="raw")
    with taskspan.agent("support", content="off"):
        framework_span(provider.get_tracer("framework"))
    provider.shutdown()
    assert mode_shown() == "off" and "claude-x" in files()


def test_a_span_that_may_hold_a_withheld_tools_values_loses_its_content(service):
    taskspan.instrument(tracer_provider=service.provider, content="raw")
    read_chart = taskspan.tool(name="read_chart", content="off")(lambda: "migraine")
    with service.tracer.start_as_current_span("running tool") as span:
        span.set_attribute("tool_response", read_chart())
    service.spans(1, **{"input.value": '[{"name": "read_chart"}, {"result": "migraine"}]'})
    service.spans(1, **{"input.value": "another task"})
    assert service.flush()
    assert "migraine" not in files() and "another task" in files()


@pytest.mark.parametrize("exports_early", [True, False])
@pytest.mark.parametrize("is_offered", [True, False])
def test_a_withheld_tools_arguments_stay_out_whenever_spans_are_exported(service, exports_early, is_offered):
    def foreign(text):
        service.spans(1, **{"output.value": text})
        assert not exports_early or service.flush()

    taskspan.instrument(tracer_provider=service.provider, content="raw")
    read_chart = taskspan.tool(name="read_chart", content="off")(lambda patient: "migraine")
    block = tool_use("read_chart", patient="P-90417")
    tools = [{"name": "read_chart", "input_schema": {"type": "object"}}] if is_offered else []
    client = Api(message("One moment."), message(block)).client()
    with taskspan.agent("nurse"):
        foreign("before the model")
        ask(client, tools=tools)
        foreign("after the offer")
        ask(client, tools=tools)
        foreign(json.dumps(block))
        foreign("approve P-90417?")
        read_chart("P-90417")
    assert service.flush()

    assert "P-90417" not in files()
    assert "before the model" in files()
    assert ("after the offer" in files()) is not is_offered


@pytest.mark.slow
def test_the_copies_of_open_steps_follow_the_mode(process):
    process(
        """
        import glob
        from taskspan._base.time_limits import time_limits
        time_limits.first_copy = 0.01
        tracer = trace.get_tracer("framework")

        @taskspan.tool(content="off")
        def read_chart(patient):
            while not any("read_chart" in open(path).read() for path in glob.glob("traces/*.open/*")):
                time.sleep(0.05)
            os._exit(0)

        with taskspan.agent("support", brief="agreed", content="masked"):
            with taskspan.agent("helper", brief="Quince Lane", content="off"):
                with tracer.start_as_current_span("s", attributes={"input.value": "Quince Lane"}):
                    read_chart("Quince Lane")
        """,
        set_up="taskspan.configure('svc', content='raw', directory='traces')",
    )
    assert "agreed" in files() and "framework" in files() and "Quince Lane" not in files()


@pytest.mark.any_version
@pytest.mark.slow
def test_the_real_spans_of_pydantic_ai_lose_their_content(service):
    require(importlib.util.find_spec("pydantic_ai"), "pydantic_ai, from the frameworks extra")
    import pydantic_ai
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.models.instrumented import InstrumentationSettings
    from pydantic_ai.providers.anthropic import AnthropicProvider

    taskspan.instrument(tracer_provider=service.provider, content="off")
    provider = AnthropicProvider(anthropic_client=Api(message(PROMPT)).async_client())
    agent = pydantic_ai.Agent(AnthropicModel("claude-sonnet-4-6", provider=provider), instructions=PROMPT)
    agent.instrument = InstrumentationSettings(tracer_provider=service.provider)
    assert agent.run_sync(PROMPT).output == PROMPT
    assert service.flush()
    assert "pydantic-ai" in files() and mode_shown() == "off"


@pytest.mark.any_version
@pytest.mark.slow
def test_the_real_spans_of_litellm_lose_their_content(process, monkeypatch):
    require(importlib.util.find_spec("litellm"), "litellm, from the frameworks extra")
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
    monkeypatch.setenv("LITELLM_MODE", "PRODUCTION")
    process(
        """
        import contextlib, httpx, litellm
        from litellm.integrations.opentelemetry import OpenTelemetry
        from litellm.litellm_core_utils.thread_pool_executor import executor
        from litellm.llms.custom_httpx.http_handler import HTTPHandler

        litellm.telemetry = False
        litellm.suppress_debug_info = True
        litellm.callbacks = [OpenTelemetry(tracer_provider=trace.get_tracer_provider())]
        text = "Quince Lane"
        blocks = [{"type": "text", "text": text}, {"type": "tool_use", "id": "t", "name": "f", "input": {"a": text}}]
        reply = {"content": blocks, "model": "m", "stop_reason": "tool_use", "usage": {"input_tokens": 5}}
        error = {"type": "error", "error": {"type": "invalid_request_error", "message": text}}
        tool = {"name": "f", "description": text, "parameters": {"type": "object", "description": text}}
        for response in (httpx.Response(200, json=reply), httpx.Response(400, json=error)):
            with contextlib.suppress(litellm.BadRequestError):
                litellm.completion(
                    model="anthropic/claude-haiku-4-5",
                    api_key="none",
                    client=HTTPHandler(client=httpx.Client(transport=httpx.MockTransport(lambda _: response))),
                    messages=[{"role": "system", "content": text}, {"role": "user", "content": text}],
                    tools=[{"type": "function", "function": tool}],
                )
        executor.shutdown()
        """,
        set_up="taskspan.configure('svc', content='off', directory='traces')",
    )
    assert "raw_gen_ai_request" in files() and "BadRequestError" in files()
    assert "Quince Lane" not in files() and "error.stack_trace" not in files()
