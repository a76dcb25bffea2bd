"""taskspan's exporters mask the content that other libraries put on spans."""

import json
from pathlib import Path

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from support.api import Api, ask

import taskspan

ADDRESS = "bo@example.com"


def files():
    return "".join(path.read_text() for path in Path("traces").iterdir())


@pytest.fixture
def service(start):
    return start(taskspan.JSONLExporter())


@pytest.mark.parametrize(
    "name",
    [
        "gen_ai.input.messages",
        "gen_ai.prompt.0.content",
        "gen_ai.completion.0.tool_calls.0.arguments",
        "llm.input_messages.0.message.content",
        "output.value",
        "traceloop.entity.input",
        "request_data",
        "langfuse.observation.output",
    ],
)
@pytest.mark.parametrize("value", [f"write to {ADDRESS}", ["hello", ADDRESS]], ids=["text", "list"])
def test_an_exporter_alone_masks_known_attributes(service, name, value):
    service.spans(1, **{name: value, "url.path": "/orders/42"})
    assert service.flush()

    assert ADDRESS not in files() and "<EMAIL:" in files() and "/orders/42" in files()


def test_events_and_long_values_are_masked_in_the_spool_and_for_no_other_processor(start, receiver):
    theirs = InMemorySpanExporter()
    messages = json.dumps([{"content": "word " * 10_000 + ADDRESS}])
    with receiver.up():
        service = start()
        service.provider.add_span_processor(SimpleSpanProcessor(theirs))
        with service.task() as span:
            span.add_event("gen_ai.user.message", {"content": ADDRESS})
            span.set_attribute("input.value", messages)
        assert service.flush()

    (sent,) = receiver.spans
    assert ADDRESS.encode() not in b"".join(receiver.bodies)
    assert json.loads(sent.attributes[-1].value.string_value)[0]["content"].endswith(">")
    assert theirs.get_finished_spans()[0].attributes["input.value"] == messages


@pytest.mark.parametrize(("content", "in_clear"), [("off", False), ("masked", False), ("raw", True)])
def test_only_raw_content_stays_in_clear(service, content, in_clear):
    taskspan.instrument(tracer_provider=service.provider, content=content)
    service.spans(1, **{"input.value": ADDRESS})
    assert service.flush()

    assert (ADDRESS in files()) == in_clear


def test_the_users_masker_is_applied_once(service):
    masker = taskspan.Masker(function=lambda text: f"{text}!" if text.endswith(("Hello", "!")) else text)
    taskspan.instrument(tracer_provider=service.provider, content="masked", masker=masker)
    with taskspan.agent("a"):
        ask(Api().client())
        service.spans(1, **{"input.value": "They said Hello"})
    assert service.flush()

    assert "They said Hello!" in files() and '\\"Hello!\\"' in files() and "!!" not in files()
