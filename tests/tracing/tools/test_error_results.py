"""A tool's failure is read from its result, where nothing else reports it."""

import json
from dataclasses import dataclass

import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from support.api import HELLO, Api, ask, message, text, tool_result, tool_use, turn
from support.telemetry import Telemetry

import taskspan


@dataclass
class Outcome:
    output: str = ""
    error: str | None = None


class Lazy(dict):
    def get(self, *_):
        raise AssertionError("the application's code ran")

    __getitem__ = __len__ = __iter__ = items = get


def converse(run_tool, **fields):
    """Ask for one call of `scan`, and send back the content that `run_tool` gives."""
    client = Api(message(tool_use("scan"))).client()
    with taskspan.agent("a") as run:
        reply = ask(client)
        result = tool_result(reply.content[0], run_tool(reply.content[0]), **fields)
        ask(client, messages=[*HELLO, *turn(reply, result)])
    return run


def measured(result, sent="see above"):
    def run_tool(block):
        taskspan.call_tool(block, taskspan.tool(name="scan")(lambda: result))
        return sent

    return run_tool


def error_types(otel):
    return [span.attributes.get("error.type") for span in otel.tools]


ERRORS = [
    "Error: no such order",
    "\nERROR: no such order",
    "Error executing tool scan: timed out",
    'Traceback (most recent call last):\n  File "a.py"',
    '{"ok": false, "error": {"code": 7}}',
    '{"content": [], "isError": true}',
    str({"error": "no such order"}),
    [text("Error: no such order")],
]
SUCCESSES = [
    "",
    "Errors found: 0",
    "Error rates fell in May",
    "The log says Error: disk full",
    '{"error": null}',
    '{"error": "", "isError": false}',
    '{"rows": [{"error": "disk full"}]}',
    '{"value": 9.8, "error": 0.02}',
    '{"error": "cut',
    str({"error": None}),
    str({"error": ""}),
    [text("Found"), text("Error: one of the lines")],
    [],
]


@pytest.mark.parametrize("content", ERRORS + SUCCESSES, ids=str)
def test_a_result_that_the_model_is_sent(otel, content):
    run = converse(lambda _: content)

    is_error = content in ERRORS
    assert error_types(otel) == ["error_in_result" if is_error else None]
    assert run.totals.tool_errors == is_error


@pytest.mark.parametrize(
    ("result", "errors"),
    [
        ({"error": "no such order"}, 1),
        ({"error": 404}, 1),
        (Outcome(error="timed out"), 1),
        (Lazy(error=TimeoutError()), 1),
        (Outcome("fine"), 0),
        ({"error": []}, 0),
        ({"error": float("nan")}, 0),
        (["Error: a line that a search found"], 0),
        (None, 0),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_a_measured_tool_returns_needs_no_content_and_no_sampling(result, errors):
    otel = Telemetry(sampler=ALWAYS_OFF).instrument(content="off")

    assert converse(measured(result)).totals.tool_errors == errors
    (point,) = otel.points("taskspan.tool.calls")
    assert point.attributes["taskspan.tool.outcome"] == ("error" if errors else "ok")


@pytest.mark.slow
def test_the_error_result_of_mcp(otel):
    types = pytest.importorskip("mcp.types")
    for flag in (True, False):
        converse(measured(types.CallToolResult.model_validate({"content": [text("It is down")], "isError": flag})))

    assert error_types(otel) == ["error_in_result", None]


def test_a_reported_error_keeps_its_own_type_and_counts_once(otel):
    run = converse(measured("Error: down", sent="Error: down"), is_error=True)

    assert (error_types(otel), run.totals.tool_errors) == (["tool_error"], 1)


def test_a_result_that_is_never_sent_counts_and_leaves_no_content(otel):
    otel.instrument(content="off")
    with taskspan.agent("a"):
        measured("Error: ana@example.com")(ask(Api(message(tool_use("scan"))).client()).content[0])

    assert error_types(otel) == ["error_in_result"]
    assert otel.agents[0].attributes["taskspan.total.tool_errors"] == 1
    assert "ana@" not in "".join(span.to_json() for span in otel.spans())


def test_tool_failed_overrides_the_rule_and_is_asked_once_for_a_call(otel):
    asked = []

    def tool_failed(name, result):
        asked.append((name, result))
        return {"sold out": True, "Error: a line of the log": False}.get(result)

    otel.instrument(tool_failed=tool_failed)
    converse(lambda _: [text("sold out")])
    converse(measured("Error: a line of the log", sent="Error: a line of the log"))
    converse(measured("nothing", sent="Error: down"))

    assert error_types(otel) == ["error_in_result", None, "error_in_result"]
    assert asked == [("scan", "sold out"), ("scan", "Error: a line of the log"), ("scan", "nothing")]


def test_a_tool_failed_that_raises_leaves_it_to_the_rule(otel, caplog):
    otel.instrument(tool_failed=lambda name, result: int(result))
    converse(lambda _: json.dumps({"error": "ana@example.com"}))

    assert error_types(otel) == ["error_in_result"]
    assert "raised ValueError" in caplog.text and "ana@" not in caplog.text


def test_tool_failed_must_be_a_sync_function():
    async def later(name, result): ...

    for wrong in (later, True):
        with pytest.raises(ValueError, match="sync function"):
            taskspan.instrument(tool_failed=wrong)
