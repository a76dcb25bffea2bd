"""The FastAPI service, started both ways that it shows."""

import json
import os
import sys

import pytest
from support import ROOT
from support.jaeger import plain
from support.receiver import Receiver
from support.servers import fetch, free_addresses, running, wait_until

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.mark.parametrize("zero_code", [False, True], ids=["in code", "zero code"])
def test_our_spans_hang_under_the_request_and_follow_its_sampling(user_shell, zero_code):
    (address,) = free_addresses(1)
    port, examples = address.split(":")[1], str(ROOT / "examples")
    launched = ["opentelemetry-instrument", "uvicorn", "--app-dir", examples, "--port", port, "fastapi_service:app"]
    command = launched if zero_code else [sys.executable, f"{examples}/fastapi_service.py"]

    def ask(ticket, trace_id, flags):
        headers = {"traceparent": f"00-{trace_id}-00f067aa0ba902b7-{flags}"}
        return json.loads(fetch(f"http://{address}/tickets/{ticket}?question=Where", b"", headers))

    with Receiver().up() as receiver:
        otel = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_BSP_SCHEDULE_DELAY": "50",
            "OTEL_LOGS_EXPORTER": "none",
        }
        with running(command, f"http://{address}/docs", {**os.environ, **otel, "PORT": port}):
            unsampled, answer = ask(1, "1" * 32, "00"), ask(4711, TRACE_ID, "01")
            wait_until(lambda: "POST /tickets/{ticket_id}" in receiver.names, "the request's span")

    by_id = {span.span_id: span for span in receiver.spans}
    ours = [span for span in receiver.spans if "gen_ai.operation.name" in plain(span.attributes)]
    assert sorted((span.name, by_id[span.parent_span_id].name) for span in ours) == [
        *[("chat claude-haiku-4-5", "invoke_agent support")] * 2,
        ("chat claude-haiku-4-5", "invoke_agent triage"),
        ("execute_tool find_order", "invoke_agent support"),
        ("invoke_agent support", "POST /tickets/{ticket_id}"),
        ("invoke_agent triage", "invoke_agent support"),
    ]
    assert {(span.trace_id.hex(), plain(span.attributes)["taskspan.task.id"]) for span in ours} == {(TRACE_ID, "4711")}
    assert unsampled["cost_usd"] == answer["cost_usd"] == pytest.approx(3 * 35e-6)
