"""Personal data planted in every channel is in nothing that leaves the process."""

import json
import logging
import random
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from logging.handlers import BufferingHandler
from pathlib import Path

import anthropic
import pytest
from anthropic import beta_tool
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from support.api import Api, ask, error, events, message, request, sse, text, tool_result, tool_use, turn
from support.telemetry import Telemetry, content

import taskspan

# Each with a piece that no id or timestamp would hold by chance.
PLANTED = {
    "zoe.quill@example.com": "zoe.quill",
    "Zoe.Quill+shop@Example.COM": "Zoe.Quill",
    "4111 1111 1111 1111": "1111 1111",
    "5555555555554444": "555555554444",
    "ES91 2100 0418 4502 0005 1332": "0418 4502",
    "+34 612 34 56 78": "612 34 56",
    "203.0.113.77": "0.113.77",
    "12345678Z": "12345678Z",
    "078-05-1123": "05-1123",
    "sk-ant-api03-" + "zQ9" * 12: "zQ9zQ9",
    "postgres://app:qwertyzz@db/shop": "qwertyzz",
    "Zoe Quillfeather": "Quillfeather",
}
WRAPPINGS = [
    "{}".format,
    "Dear team,\n{}. ¿Qué tal?".format,
    lambda value: json.dumps({"note": f"a\t{value}"}),
    lambda value: json.dumps({"body": json.dumps({value: [value]})}),
    lambda value: f"{'long ' * 80}{value} {'long ' * 80}",
]


@dataclass
class Brief:
    goal: str


def use_every_channel(data, stream):
    @taskspan.tool
    def lookup(query: str) -> str:
        """Looks up."""
        raise LookupError(query, {query: query})

    citation = {"type": "char_location", "cited_text": data, "document_title": data, "document_index": 0}
    search = {"type": "server_tool_use", "id": "srv", "name": "web_search", "input": {"query": data}}
    page = {"type": "web_search_result", "url": "https://example.com", "title": data, "encrypted_content": "abc"}
    said = [
        {"type": "thinking", "thinking": data, "signature": "abc"},
        search,
        {"type": "web_search_tool_result", "tool_use_id": "srv", "content": [page]},
        text(data) | {"citations": [citation]},
        tool_use("inferred", **{data: data}),
        tool_use("measured", query=data),
    ]
    document = {"type": "document", "title": data, "source": {"type": "text", "media_type": "text/plain", "data": data}}
    schema = {"type": "object", "properties": {"to": {"enum": [data]}}}
    fields = request(
        system=data,
        tools=[{"name": "inferred", "description": data, "input_schema": schema}],
        messages=[{"role": "user", "content": [text(data), document]}],
        metadata={"user_id": data},
        stop_sequences=[data],
    )
    cut = sse([*events(message(data))[:2], {"type": "error", "error": {"type": "api_error", "message": data}}])
    api = Api(message(*said), message(data), error(400, "invalid_request_error", data), cut)
    client = api.client()
    if stream:
        with client.messages.stream(**fields) as streaming:
            reply = streaming.get_final_message()
    else:
        reply = client.messages.create(**fields)
    assert reply.content[3].text == api.bodies[0]["system"] == data
    assert taskspan.call_tool(reply.content[5], lambda query: {query: Brief(query)}) == {data: Brief(data)}
    results = [tool_result(block, [text(data)], is_error=True) for block in reply.content[4:]]
    ask(client, messages=fields["messages"] + turn(reply, *results))
    for _ in range(2):
        with suppress(anthropic.APIStatusError):
            list(ask(client, stream=True))
    runner = Api(message(tool_use("lookup", query=data))).client().beta.messages.tool_runner
    runner(**request(tools=[beta_tool(lookup, description=data)])).until_done()
    taskspan.agent("writer")(lambda brief: [brief])(Brief(data))
    raise RuntimeError(data) from ValueError(data)


@pytest.mark.parametrize(
    ("mode", "stream", "cap"),
    [("masked", False, 60_000), ("masked", True, 900), ("masked", False, 830), ("off", True, 900)],
)
@pytest.mark.parametrize("wrapping", range(len(WRAPPINGS)))
def test_nothing_planted_leaves(wrapping, mode, stream, cap):
    # All the values at once. Their order differs from case to case, so that the cuts fall on different ones.
    values = random.Random(wrapping + cap).sample(list(PLANTED), len(PLANTED))
    left = everything_that_leaves(WRAPPINGS[wrapping](" and ".join(values)), mode, stream != wrapping % 2, cap)

    assert [piece for piece in PLANTED.values() if piece.encode() in left] == []
    assert (b"gen_ai.input.messages" in left) == (mode == "masked")


def test_the_same_search_finds_it_all_in_raw_mode():
    assert everything_that_leaves("zoe.quill@example.com", "raw", False, 60_000).count(b"zoe.quill") > 60


def everything_that_leaves(data, mode, stream, cap):
    otel, logged = Telemetry().instrument(content=mode, max_content_bytes=cap), BufferingHandler(1000)
    logging.getLogger("taskspan").addHandler(logged)
    with suppress(RuntimeError), taskspan.agent("support", brief=data, sensitive=["zoe quillfeather"]):
        use_every_channel(data, stream)
    logging.getLogger("taskspan").removeHandler(logged)
    assert (len(otel.chats), len(otel.tools), len(otel.agents)) == (6, 4, 2)
    with tempfile.TemporaryDirectory() as folder:
        taskspan.JSONLExporter(folder).export(otel.spans())
        (file,) = Path(folder).iterdir()
        written = file.read_bytes()
    sent = [encode_spans(otel.spans()), encode_metrics(otel.reader.get_metrics_data())]
    lines = [logging.Formatter().format(record).encode() for record in logged.buffer]
    return b"\n".join([written, *(each.SerializeToString() for each in sent), *lines])


def test_one_customer_can_be_followed_from_agent_to_agent():
    otel = Telemetry().instrument(content="masked")
    with taskspan.agent("a", brief="ana@example.com"), taskspan.agent("b", brief={"to": "Ana@example.com"}):
        pass

    outer, inner = (content(span, "taskspan.agent.brief") for span in otel.agents)
    assert outer == inner["to"] == taskspan.mask("ana@example.com")


def test_a_sensitive_value_is_masked_in_its_task_and_no_other():
    otel = Telemetry().instrument(content="masked")
    for sensitive in (["Ana Ruiz"], []):
        with taskspan.agent("a", brief="For ANA  RUIZ, and Ana Ruizman", sensitive=sensitive):
            pass

    first, second = (content(span, "taskspan.agent.brief") for span in otel.agents)
    assert (first.startswith("For <SENSITIVE:"), second) == (True, "For ANA  RUIZ, and Ana Ruizman")


def test_sensitive_takes_the_values_of_a_record():
    otel = Telemetry().instrument(content="masked")
    record = {"caller": "Wilma Quaglio", "pets": [{"dog": "Bruto"}], "vip": True}
    record["self"] = record
    with taskspan.agent("a", brief="True: the caller Wilma Quaglio has Bruto", sensitive=record):
        pass

    brief = content(otel.agents[0], "taskspan.agent.brief")
    assert re.sub("<SENSITIVE:.{6}>", "X", brief) == "True: the caller X has X"


def test_a_name_from_a_tools_result_is_masked_in_the_rest_of_its_task_and_no_other():
    otel = Telemetry().instrument(content="masked")
    with taskspan.agent("support"):
        taskspan.tool(lambda: {"lastName": "Quillfeather"})()
        with taskspan.agent("writer", brief="Write to Ms Quillfeather"):
            ask(Api(message("Dear Ms Quillfeather")).client())
    with taskspan.agent("other", brief="Who is Quillfeather?"):
        pass

    assert [span.name for span in otel.spans() if "Quillfeather" in span.to_json()] == ["invoke_agent other"]
    assert (
        content(otel.tools[0], "gen_ai.tool.call.result")["lastName"] in otel.chat.attributes["gen_ai.output.messages"]
    )


def test_the_first_digits_of_a_card_do_not_leave_with_a_cut_stream():
    otel = Telemetry().instrument(content="masked")
    start, block, *_ = events(message(""))
    delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "It is 4111 1111 11"}}
    list(ask(Api(sse([start, block, delta])).client(), stream=True))

    assert content(otel.chat, "gen_ai.output.messages")[0]["parts"][0]["content"].startswith("It is <CARD:")


def test_values_under_a_secret_key_are_masked_whatever_they_are():
    otel = Telemetry().instrument(content="masked")
    taskspan.tool(lambda **_: None)(password=1234, headers={"X-Api-Key": ["abc"]}, max_tokens=5)

    arguments = content(otel.tools[0], "gen_ai.tool.call.arguments")
    assert arguments["password"].startswith("<SECRET:") and '"abc"' not in json.dumps(arguments)
    assert arguments["max_tokens"] == 5
