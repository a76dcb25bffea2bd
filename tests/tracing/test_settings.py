import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from anthropic import _base_client
from opentelemetry import trace
from support import ROOT
from support.api import Api, ask, needs_sdk_tracing
from support.telemetry import Telemetry

import taskspan

STANDARD = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
SDK = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"


def mode_seen(otel, **client_options):
    ask(Api().client(**client_options), messages=[{"role": "user", "content": "ana@example.com"}])
    span = otel.chats[-1].to_json()
    return "raw" if "ana@example.com" in span else "masked" if "<EMAIL:" in span else "off"


@pytest.mark.parametrize(
    ("variables", "arguments", "mode"),
    [
        ({}, {}, "off"),
        ({"TASKSPAN_CONTENT": " Raw "}, {}, "raw"),
        ({"TASKSPAN_CONTENT": "raw"}, {"content": "masked"}, "masked"),
        ({STANDARD: "span_only"}, {}, "masked"),
        ({STANDARD: "true"}, {}, "masked"),
        ({STANDARD: "NO_CONTENT"}, {}, "off"),
        ({SDK: "content"}, {}, "masked"),
        ({SDK: "content", STANDARD: "true", "TASKSPAN_CONTENT": "off"}, {}, "off"),
        ({SDK: "content", STANDARD: "true"}, {"content": "off"}, "off"),
        ({STANDARD: "true", "TASKSPAN_CONTENT": "of"}, {}, "off"),
    ],
)
def test_the_content_mode(monkeypatch, variables, arguments, mode):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    assert mode_seen(Telemetry().instrument(**arguments)) == mode


@needs_sdk_tracing
@pytest.mark.parametrize(("arguments", "mode"), [({}, "masked"), ({"content": "off"}, "off")])
def test_a_clients_own_content_mode_is_masked_unless_ours_is_off(arguments, mode):
    otel = Telemetry().instrument(**arguments)

    assert mode_seen(otel, open_telemetry={"traces": {"content_mode": "content"}}) == mode


def test_a_second_call_changes_only_what_it_names_and_stacks_nothing():
    otel = Telemetry().instrument(content="raw")
    taskspan.instrument(loop_threshold=3)
    with taskspan.agent("a") as run:
        assert mode_seen(otel) == "raw"

    assert (len(otel.chats), run.totals.output_tokens) == (1, 5)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"content": True}, "'off' or 'masked' or 'raw'"),
        ({"span_names": "otel"}, "'semconv' or 'sdk'"),
        ({"loop_threshold": 1}, "2 or more"),
        ({"masker": str.upper}, "Masker"),
        ({"contents": "off"}, "no setting 'contents'"),
    ],
)
def test_a_wrong_argument_raises_naming_what_is_allowed(arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        taskspan.instrument(**arguments)


@pytest.mark.parametrize("name", ["TASKSPAN_LOOP_THRESHOLD", "TASKSPAN_PRICES", "TASKSPAN_FULL_HISTORY", STANDARD])
def test_a_wrong_variable_only_warns(monkeypatch, caplog, name):
    monkeypatch.setenv(name, "perhaps")

    assert mode_seen(Telemetry().instrument()) == "off"
    assert [name in warning for warning in caplog.messages] == [True]


def test_instrument_sets_no_provider_and_starts_no_thread():
    before = (trace.get_tracer_provider(), set(threading.enumerate()))
    taskspan.instrument()
    with taskspan.agent("a") as run:
        ask(Api().client())

    assert trace.get_tracer_provider() is before[0]
    assert set(threading.enumerate()) <= before[1]
    assert run.totals.turns == 1


def test_uninstrument_puts_everything_back():
    owners = (_base_client.SyncAPIClient, _base_client.AsyncAPIClient, _base_client.BaseClient, ThreadPoolExecutor)
    before = [dict(vars(owner)) for owner in owners]
    otel, client = Telemetry().instrument(), Api().client()
    ask(client)
    taskspan.uninstrument()
    ask(client)

    assert [dict(vars(owner)) for owner in owners] == before
    assert len(otel.spans()) == 1


@pytest.mark.parametrize(
    ("given", "meant"), [("TASKSPAN_CONTNET", "TASKSPAN_CONTENT"), ("TASKSPAN_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")]
)
def test_an_unknown_variable_gets_one_warning_that_names_the_nearest(monkeypatch, caplog, given, meant):
    monkeypatch.setenv(given, "off")
    taskspan.instrument()
    taskspan.instrument()

    (warning,) = caplog.messages
    assert given in warning and f"mean {meant}?" in warning


def test_no_variable_that_the_docs_name_is_taken_for_unknown(monkeypatch, caplog):
    names = {name for page in (ROOT / "docs").rglob("*.md") for name in re.findall(r"TASKSPAN_\w+", page.read_text())}
    for name in names:
        monkeypatch.setenv(name, "")
    taskspan.instrument()

    assert "TASKSPAN_SPOOL_DIR" in names and caplog.messages == []
