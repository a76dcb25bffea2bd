"""A call that a framework traced too has one row."""

import pytest
from opentelemetry.trace import StatusCode
from support.api import Api, ask, message, request, tool_result, tool_use, turn

import taskspan


def run_with_framework(otel, *, is_measured, fails=False):
    client = Api(message(tool_use("scan", "toolu_1")), message("Done")).client()
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "scan", "gen_ai.tool.call.id": "toolu_1"}

    def scan():
        with taskspan.agent("tracker"):
            pass

    with taskspan.agent("lead"):
        reply = ask(client)
        with otel.tracer.start_as_current_span("framework's scan", attributes=attributes) as span:
            (taskspan.tool(scan) if is_measured else scan)()
            if fails:
                span.set_status(StatusCode.ERROR)
        ask(client, messages=[*request()["messages"], *turn(reply, tool_result(reply.content[0]))])


def rows(otel, folder, cli):
    """The indent and the first two words of each row of the tree."""
    taskspan.JSONLExporter(folder).export(otel.spans())
    lines = [line[7:] for line in cli("show", "last").out.splitlines() if line[6:7] == " " and line[7:8] in "├└│"]
    return [(len(line) - len(line.lstrip("├└│ ")), " ".join(line.lstrip("├└│ ").split()[:2])) for line in lines]


@pytest.mark.parametrize("is_measured", [False, True], ids=["side by side", "one inside the other"])
def test_the_call_has_one_row_with_its_subagent_beneath(otel, folder, cli, is_measured):
    run_with_framework(otel, is_measured=is_measured)

    assert rows(otel, folder, cli)[1:-1] == [(2, "tool scan"), (4, "agent tracker")]


def test_a_failure_that_only_the_framework_saw_keeps_its_row(otel, folder, cli):
    run_with_framework(otel, is_measured=True, fails=True)

    assert (2, "framework's scan") in rows(otel, folder, cli)
