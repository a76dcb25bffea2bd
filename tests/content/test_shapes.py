"""Recorded content is in the GenAI conventions' shapes, whole or cut."""

import base64
import functools
import json
import re

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from opentelemetry.sdk.trace import SpanLimits
from support import data_files, data_path, traffic
from support.api import HELLO, Api, ask, message, tool_result, tool_use, turn
from support.telemetry import Telemetry, content

import taskspan
from taskspan._content.encoder import ContentEncoder

SCHEMAS = {
    "gen_ai.input.messages": "input-messages",
    "gen_ai.output.messages": "output-messages",
    "gen_ai.system_instructions": "system-instructions",
    "gen_ai.tool.definitions": "tool-definitions",
}
MASKER = taskspan.Masker()
CUT = re.compile(r"\[taskspan cut (\d+) bytes\]")


@functools.cache
def schema_of(attribute):
    return json.loads(data_path(f"schemas/gen-ai-{SCHEMAS[attribute]}.json").read_text())


def validate(attribute, value):
    """The schemas take any part as a generic one, so each is also checked against the definition of its type."""
    schema = schema_of(attribute)
    jsonschema.Draft202012Validator(schema).validate(value)
    by_type = {each.get("properties", {}).get("type", {}).get("const"): name for name, each in schema["$defs"].items()}
    for part in [part for each in value for part in each.get("parts", [each])]:
        if name := by_type.get(part["type"]):
            jsonschema.Draft202012Validator({"$defs": schema["$defs"], "$ref": f"#/$defs/{name}"}).validate(part)


@pytest.mark.slow
@pytest.mark.parametrize("cap", [60_000, 1000])
@pytest.mark.parametrize("name", data_files("traffic/*.json"))
def test_real_traffic_is_valid_under_the_cap_and_has_no_false_hit(name, cap):
    otel = Telemetry().instrument(content="masked", max_content_bytes=cap)
    for exchange in traffic.exchanges(name):
        traffic.play(exchange)

    for span in otel.spans():
        assert not re.search(r"<[A-Z_]+:[0-9a-f]{6}>", span.to_json())
        for attribute in SCHEMAS.keys() & span.attributes.keys():
            assert len(span.attributes[attribute].encode()) <= cap
            validate(attribute, content(span, attribute))
    assert all("gen_ai.input.messages" in span.attributes for span in otel.chats)


@pytest.mark.parametrize("stream", [False, True])
def test_a_turn_as_it_is_recorded(stream):
    otel = Telemetry().instrument(content="masked")
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "c2lnbmF0dXJl"}
    client = Api(message(thinking, tool_use("read", "a", page=1)), message("Done")).client()
    pdf = {"type": "base64", "media_type": "application/pdf", "data": base64.b64encode(bytes(5_000_000)).decode()}
    result = tool_result({"id": "a"}, "Torn", is_error=True)
    messages = HELLO + turn(ask(client), result, {"type": "document", "source": pdf})
    list(ask(client, system="Be brief.", messages=messages, stream=stream))

    span = otel.chats[1]
    assert content(span, "gen_ai.system_instructions") == [{"type": "text", "content": "Be brief."}]
    assert content(span, "gen_ai.output.messages") == [
        {"role": "assistant", "parts": [{"type": "text", "content": "Done"}], "finish_reason": "stop"}
    ]
    reasoning, call, response, blob = [
        part for each in content(span, "gen_ai.input.messages")[1:] for part in each["parts"]
    ]
    assert (reasoning["type"], reasoning["content"]) == ("reasoning", "Hm.")
    assert call == {"type": "tool_call", "id": "a", "name": "read", "arguments": {"page": 1}}
    assert response == {"type": "tool_call_response", "id": "a", "response": "Torn", "is_error": True}
    assert "application/pdf" in str(blob) and "5000000" in str(blob)
    assert len(span.to_json()) < 5000 and "c2lnbmF0dXJl" not in span.to_json()


def brief_of(value, limits=None, **options):
    otel = Telemetry(span_limits=limits).instrument(content="masked", **options)
    with taskspan.agent("a", brief=value):
        pass
    return otel.agents[0].attributes["taskspan.agent.brief"]


def test_a_cut_keeps_head_and_tail_and_says_how_many_bytes_are_missing():
    value = f"start {'ñ你' * 30_000} end"
    recorded = brief_of(value)

    head, missing, tail = CUT.split(json.loads(recorded))
    assert 59_000 < len(recorded.encode()) <= 60_000
    assert value.startswith(head) and value.endswith(tail) and "start" in head and "end" in tail
    assert len(head.encode()) + int(missing) + len(tail.encode()) == len(value.encode())


def test_a_brief_under_the_cap_is_whole():
    assert json.loads(brief_of("x " * 29_000)) == "x " * 29_000


def test_the_providers_own_limit_is_kept_too():
    recorded = brief_of({"text": "x" * 5000}, SpanLimits(max_span_attribute_length=500))

    assert len(recorded) <= 500 and CUT.search(json.loads(recorded)["text"])


def test_a_card_that_the_cut_would_halve_is_masked_first():
    for padding in range(20, 50):
        assert "4111" not in brief_of(f"{'x' * padding} 4111 1111 1111 1111 {'y' * 500}", max_content_bytes=120)


texts = st.builds(lambda piece, times: piece * times, st.text(max_size=4), st.integers(0, 300))
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner) | st.dictionaries(texts, inner) | st.builds(lambda item: [item] * 60, inner),
    max_leaves=8,
)


@pytest.mark.any_version
@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(values.filter(bool), st.integers(64, 2000))
def test_any_value_fits_any_cap_as_valid_json(value, cap):
    recorded = ContentEncoder(MASKER, cap).value(value)

    assert len(recorded.encode()) <= cap
    assert json.loads(recorded) == value or "taskspan cut" in recorded or re.search("<[A-Z_]+[: ]|<[a-z]+ ", recorded)
