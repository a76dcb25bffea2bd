"""`TASKSPAN_PRICES` names the same file to the service that traces and to whoever reads a trace."""

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from support.api import Api, ask, message

import taskspan

CALL_OF_ANOTHER_LIBRARY = {
    "gen_ai.operation.name": "chat",
    "gen_ai.request.model": "mine",
    "gen_ai.usage.input_tokens": 1_000_000,
    "gen_ai.usage.output_tokens": 1_000_000,
}


@pytest.fixture(params=["{}", '"{}"', " {}\n"], ids=["plain", "quoted", "spaced"], autouse=True)
def price_file(request, tmp_path, monkeypatch):
    path = tmp_path / "prices.toml"
    path.write_text("[mine]\ninput = 2\noutput = 10\n")
    monkeypatch.setenv("TASKSPAN_PRICES", request.param.format(path))


def test_tracing_uses_the_file(trace):
    def work():
        with taskspan.agent("clerk") as run:
            ask(Api(message(model="mine")).client())
        return run.totals

    totals = trace(work)

    assert totals.cost_usd == pytest.approx((2 * totals.input_tokens + 10 * totals.output_tokens) / 1e6)


def test_reading_uses_the_file(folder):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(taskspan.JSONLExporter(folder)))
    provider.get_tracer("another").start_span("chat mine", attributes=CALL_OF_ANOTHER_LIBRARY).end()
    provider.shutdown()

    (task,) = taskspan.read(folder)

    assert task.totals.cost_usd == 12
