"""Whole spans and metrics, against stored copies. To accept a change, set `UPDATE_SNAPSHOTS=1` and read the diff."""

import json
import os
from contextlib import suppress
from pathlib import Path

import anthropic
import pytest
from anthropic import beta_tool
from support.api import (
    HELLO,
    Api,
    ask,
    error,
    events,
    message,
    needs_sdk_tracing,
    request,
    response,
    sse,
    tool_result,
    tool_use,
    turn,
)
from support.telemetry import Telemetry

import taskspan

pytestmark = [needs_sdk_tracing, pytest.mark.any_version]

FOLDER = Path(__file__).with_name("snapshots")
TOOLS = [{"name": name, "input_schema": {"type": "object"}} for name in ("find", "refund", "note")]
# Times, and a stack with this checkout's paths in it.
VARYING = ("time_to_first_chunk", "time_to_first_output", "stacktrace")


def reply(*content, **fields):
    return {**message(*content, **fields), "id": "msg_1"}


def plain_call():
    split = {"ephemeral_5m_input_tokens": 40, "ephemeral_1h_input_tokens": 60}
    body = json.dumps(reply(read=1000, write=100, cache_creation=split, service_tier="standard")).encode()
    headers = {"request-id": "req_1", "anthropic-organization-id": "org_1", "anthropic-workspace-id": "wrk_1"}
    client = Api(error(529, "overloaded_error"), response([body], **headers)).client(max_retries=1)
    ask(client, system="Be brief.", tools=TOOLS, thinking={"type": "adaptive"})


def failed_calls():
    broken = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
    client = Api(error(429, "rate_limit_error"), sse([*events(reply())[:3], broken])).client()
    with taskspan.agent("support", task_id="t-1"):
        for stream in (False, True):
            with suppress(anthropic.APIStatusError):
                list(ask(client, stream=stream))


def streams():
    client = Api(reply("A whole answer"), reply("An answer that is left")).client()
    with client.messages.stream(**request()) as stream:
        stream.until_done()
    with ask(client, stream=True) as stream:
        next(stream)


def tool_loop():
    @taskspan.tool
    def find(order):
        with taskspan.agent("clerk", brief={"order": order}) as clerk:
            clerk.result = ask(client).content[0].text
        return {"order": order, "email": "ana@example.com"}

    @taskspan.tool
    def refund(order):
        raise ValueError("Too late")

    blocks = [tool_use("find", "a", order="A-1"), tool_use("refund", "b", order="A-1"), tool_use("note", "c")]
    client = Api(reply(*blocks), reply("Found"), reply("Sorry", stop="max_tokens")).client()
    with taskspan.agent("support", task_id="t-1", conversation_id="c-1", prompt_version="v2", max_cost_usd=0.0002):
        first = ask(client, tools=TOOLS)
        results = [tool_result(blocks[0], json.dumps(find("A-1")))]
        with suppress(ValueError):
            refund("A-1")
        results += [tool_result(blocks[1], "Too late", is_error=True), tool_result(blocks[2])]
        ask(client, tools=TOOLS, messages=HELLO + turn(first, *results))


def runner():
    @beta_tool
    def double(n: int) -> str:
        """Doubles."""
        return str(2 * n)

    client = Api(reply(tool_use("double", "a", n=2)), reply("Four")).client()
    with taskspan.agent("support", task_id="t-1"):
        client.beta.messages.tool_runner(**request(tools=[double])).until_done()


def server_tools_and_compaction():
    search = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "parcels"}}
    found = {"content": [], "tool_use_id": "s", "type": "web_search_tool_result"}
    passes = [
        {"type": "compaction", "input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": 500},
        {"type": "message", "input_tokens": 10, "output_tokens": 5},
    ]
    answer = reply(search, found, "Done", iterations=passes, server_tool_use={"web_search_requests": 1})
    Api(answer).client().beta.messages.create(**request(), betas=["compact-2026-01-12"])


def whole_spans(otel):
    spans = sorted(otel.spans(), key=lambda span: (span.start_time, span.name))
    number = {span.context.span_id: at for at, span in enumerate(spans)}

    def steady(attributes):
        found = {name: "varies" if name.endswith(VARYING) else value for name, value in attributes.items()}
        for name in found.keys() & {"taskspan.input.previous_span_id", "taskspan.input.continues"}:
            found[name] = number[int(found[name], 16)]
        return found

    return [
        {
            "name": span.name,
            "kind": span.kind.name,
            "scope": span.instrumentation_scope.name,
            "parent": span.parent and number[span.parent.span_id],
            "links": [number[link.context.span_id] for link in span.links],
            "status": [span.status.status_code.name, span.status.description],
            "attributes": steady(span.attributes),
            "events": [{event.name: steady(event.attributes)} for event in span.events],
        }
        for span in spans
    ]


def whole_metrics(otel):
    def line(metric, point):
        labels = " ".join(f"{name}={value}" for name, value in sorted(point.attributes.items()))
        if not hasattr(point, "count"):
            return f"{metric.name} {metric.unit} {labels}: {point.value:.9g}"
        total = "" if metric.unit == "s" else f", sum {point.sum:.9g}"
        return f"{metric.name} {metric.unit} {labels}: count {point.count}{total}"

    return sorted(line(metric, point) for metric in otel.metrics() for point in metric.data.data_points)


@pytest.mark.parametrize(
    ("scenario", "content"),
    [
        (plain_call, "off"),
        (failed_calls, "raw"),
        (streams, "raw"),
        (tool_loop, "off"),
        (tool_loop, "masked"),
        (runner, "raw"),
        (server_tools_and_compaction, "raw"),
    ],
)
def test_spans_and_metrics_are_as_stored(scenario, content, monkeypatch):
    monkeypatch.setenv("TASKSPAN_MASK_KEY", "a key for the snapshots")
    otel = Telemetry().instrument(content=content)
    scenario()

    text = json.dumps({"spans": whole_spans(otel), "metrics": whole_metrics(otel)}, indent=1, sort_keys=True)
    file = FOLDER / f"{scenario.__name__}.{content}.json"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        file.write_text(text + "\n")
    assert text.splitlines() == file.read_text().splitlines()
