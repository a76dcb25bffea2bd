"""The tree gives the reason for which a tool failed."""

import pytest
from support.api import HELLO, Api, ask, message, text, tool_result, tool_use, turn

import taskspan


@pytest.fixture
def failed_line(otel, folder, cli):
    def show(result, content="masked"):
        otel.instrument(content=content)
        client = Api(message(tool_use("scan"))).client()
        with taskspan.agent("a"):
            reply = ask(client)
            ask(client, messages=[*HELLO, *turn(reply, tool_result(reply.content[0], result, is_error=True))])
        taskspan.JSONLExporter(folder).export(otel.spans())
        (line,) = [line for line in cli("show", "last", "--from", folder).out.splitlines() if "✗" in line]
        return line.partition("✗ ")[2]

    return show


@pytest.mark.parametrize(
    "result",
    [
        "carrier is\ndown",
        [text("carrier is down")],
        '{"status": 503, "error": "carrier is down"}',
        '{"content": [{"type": "text", "text": "carrier is down"}], "isError": true}',
        'Traceback (most recent call last):\n  File "a.py", line 1\ncarrier is down\n',
    ],
    ids=["text", "blocks", "object", "mcp", "traceback"],
)
def test_the_reason_is_read_from_the_result(failed_line, result):
    assert failed_line(result) == "tool_error: carrier is down"


def test_with_content_off_there_is_only_the_type(failed_line):
    assert failed_line("carrier is down", content="off") == "tool_error"
