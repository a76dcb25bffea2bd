"""Traces that other libraries wrote, calls that two spans report, and sampled traces."""

import json
import random

import pytest
from opentelemetry.sdk.trace import sampling
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor
from support.api import MODEL, Api, ask, message, tool_result, tool_use, turn
from support.runs import chat, otlp, span, support, write
from support.telemetry import Telemetry

import taskspan
from taskspan import read

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "a"}
COST = (1000 * 3 + 100 * 15 + 500 * 0.3 + 200 * 3.75) / 1e6
"""Of 1,000 fresh input tokens, 100 output tokens, 500 read from the cache and 200 written to it."""


def openinference(number, parent, name, kind, **attributes):
    return span(
        number, parent, name, **{"openinference.span.kind": kind, "user.id": "u1", "session.id": "s1"}, **attributes
    )


OPENINFERENCE_CALL = {
    "llm.model_name": MODEL,
    "llm.token_count.prompt": 1700,
    "llm.token_count.completion": 100,
    "llm.token_count.prompt_details.cache_read": 500,
    "llm.token_count.prompt_details.cache_write": 200,
}


def test_openinference(cli, folder):
    said = "llm.output_messages.0.message"
    content = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Weather in Oslo?",
        f"{said}.role": "assistant",
        f"{said}.contents.0.message_content.text": "Looking",
        f"{said}.tool_calls.0.tool_call.function.name": "weather",
        f"{said}.tool_calls.0.tool_call.function.arguments": '{"city": "Oslo"}',
    }
    tool = {"tool.name": "weather", "input.value": '{"city": "Oslo"}', "output.value": "sunny"}
    spans = [
        openinference(1, None, "helper", "AGENT", **{"input.value": "Weather in Oslo?", "output.value": "No idea"}),
        openinference(2, 1, "graph", "CHAIN", **OPENINFERENCE_CALL),
        openinference(3, 2, "Messages", "LLM", **OPENINFERENCE_CALL, **content),
        openinference(4, 2, "run", "TOOL", **tool),
    ]
    write(folder / "a.json", otlp(*spans))

    (task,) = read(where={"user_id": "u1", "conversation_id": "s1"})
    assert (task.agent, task.totals.turns, task.totals.cost_usd) == ("helper", 1, pytest.approx(COST))
    assert [(call.name, call.arguments, call.result) for call in task.tool_calls] == [
        ("weather", {"city": "Oslo"}, "sunny")
    ]
    assert all(words in cli("show", "--full").text for words in ("Looking", '[calls weather] {"city": "Oslo"}'))
    assert "Dropped by agent helper" in cli("find", "last", "sunny").text


def test_usage_on_an_agent_counts_only_where_no_call_reports_it(cli, folder):
    alone = openinference(1, None, "helper", "AGENT", trace="cd" * 16, **OPENINFERENCE_CALL)
    summed = openinference(1, None, "helper", "AGENT", **OPENINFERENCE_CALL)
    write(folder / "a.json", otlp(alone, summed, openinference(2, 1, "Messages", "LLM", **OPENINFERENCE_CALL)))

    assert [task["cost_usd"] for task in cli.json("list")] == pytest.approx([COST, COST])


def test_claude_code_leaves_cached_tokens_out_of_its_input(cli, folder):
    tokens = {"input_tokens": 1000, "output_tokens": 100, "cache_read_tokens": 500, "cache_creation_tokens": 200}
    spans = [
        span(1, None, "claude_code.interaction", user_prompt="<REDACTED>"),
        span(2, 1, "claude_code.llm_request", model=MODEL, **tokens),
        span(3, 1, "claude_code.tool", tool_name="Bash", full_command="ls"),
        span(4, 3, "claude_code.tool.blocked_on_user", **{"gen_ai.tool.name": "Bash"}),
        span(5, 3, "claude_code.tool.execution", success="false", **{"gen_ai.tool.call.id": "toolu_1"}),
    ]
    write(folder / "a.json", otlp(*spans))

    (task,) = read()
    assert (task.agent, task.totals.input_tokens, task.totals.cost_usd) == ("claude_code", 1700, pytest.approx(COST))
    assert [(call.name, call.arguments, call.is_error) for call in task.tool_calls] == [("Bash", "ls", True)]
    with pytest.raises(taskspan.NotRecordedError):
        _ = task.brief


def test_the_older_names_of_the_conventions(cli, folder):
    names = ("prompt_tokens", "completion_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    usage = {f"gen_ai.usage.{name}": count for name, count in zip(names, (1700, 100, 500, 200), strict=True)}
    write(folder / "a.json", otlp(span(1, **{"gen_ai.system": "Anthropic", "gen_ai.request.model": MODEL}, **usage)))

    assert cli.json("show")["cost_usd"] == pytest.approx(COST)


def test_the_console_exporters_output_gives_the_same_run(cli, folder, tmp_path):
    otel = Telemetry().instrument(content="masked")
    with (tmp_path / "out.txt").open("w") as printed:
        otel.provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=printed)))
        printed.write("INFO the service has started\n")
        support("It is down")
    taskspan.JSONLExporter(folder).export(otel.spans())

    def timeless(*flags):
        run = json.loads(cli("show", "--full", "--json", *flags).out)
        return [{key: each[key] for key in each.keys() - {"start", "duration_s"}} for each in run["steps"]]

    assert timeless("--from", "out.txt") == timeless()


@pytest.mark.parametrize("command", ["list", "stats"])
def test_what_is_left_out_is_counted(cli, folder, command):
    write(folder / "a.json", otlp(*(span(1, name="GET /health", trace=f"{number:032x}") for number in (1, 2))))

    assert "no agent, model call or tool call are left out: 2" in cli(command).err


def test_a_request_whose_parent_is_missing_stays_in_its_task(cli, folder):
    request = [span(3, 99, "POST /research"), span(4, 3, **AGENT), chat(5, 4)]
    write(folder / "a.json", otlp(span(1, **AGENT), chat(2, 1), *request, span(6, 98, "POST /ask"), chat(7, 6)))

    assert [task["turns"] for task in cli.json("list")] == [3]
    assert "lack a parent span" in cli("list").err


@pytest.mark.parametrize("with_ids", [True, False])
def test_calls_that_a_framework_traces_too_count_once(cli, folder, with_ids):
    otel = Telemetry().instrument()
    replies = [message(tool_use("weather")), message(tool_use("weather")), message()]
    client, messages = Api(*replies).client(), [{"role": "user", "content": "Hi"}]
    with taskspan.agent("a") as run:
        for reply in replies:
            ids = {"gen_ai.response.id": reply["id"]} if with_ids else {}
            usage = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 5}
            beside = otel.tracer.start_span("model", attributes={"gen_ai.operation.name": "chat", **usage, **ids})
            response = ask(client, messages=messages)
            beside.end()
            if (block := response.content[0]).type == "tool_use":
                ids = {"gen_ai.tool.call.id": block.id} if with_ids else {}
                otel.tracer.start_span("tool", attributes={"gen_ai.tool.name": "weather", **ids}).end()
                messages += turn(response, tool_result(block))
        otel.tracer.start_span("tool", attributes={"gen_ai.tool.name": "only_theirs"}).end()
    taskspan.JSONLExporter(folder).export(otel.spans())

    shown = cli.json("show")
    assert (shown["turns"], shown["cost_usd"]) == (run.totals.turns, pytest.approx(run.totals.cost_usd))
    assert shown["tool_calls"] == run.totals.tool_calls + 1 == 3


@pytest.mark.parametrize("parent", [1, None], ids=["in one trace", "in a trace each"])
def test_a_call_that_two_other_libraries_trace_counts_once(cli, folder, parent):
    def call(number, response, at=1_700_000_000):
        return chat(number, parent, trace=f"{parent or number:032x}", at=at, **{"gen_ai.response.id": response})

    # A gateway that answers from its cache gives an id again later.
    calls = [call(2, "msg_1"), call(3, "msg_1"), call(4, "msg_2"), call(5, "msg_1", at=1_700_000_060)]
    write(folder / "a.jsonl", otlp(span(1, trace=f"{1:032x}"), *calls))

    assert [task["turns"] for task in cli.json("list")] == ([3] if parent else [1, 1, 1])
    assert cli.json("stats")["totals"]["cost_usd"] == pytest.approx(3 * 0.003)


def test_a_batch_that_two_processes_read_counts_once(cli, folder):
    def reader(trace, at, *results):
        task = {"taskspan.task.id": trace, "trace": trace, "at": at}
        ids = [{"gen_ai.response.id": each, "anthropic.response.service_tier": "batch"} for each in results]
        calls = [chat(number, 1, **task, **each) for number, each in enumerate(ids, 2)]
        write(folder / f"{trace}.jsonl", otlp(span(1, **task, **AGENT, **{"taskspan.total.turns": len(calls)}), *calls))

    reader("ab" * 16, 1_700_000_100, "msg_1", "msg_2", "msg_3")
    reader("cd" * 16, 1_700_000_000, "msg_1", "msg_2")

    assert [(task["turns"], task["missing_calls"]) for task in cli.json("list")] == [(1, 0), (2, 0)]
    assert cli.json("stats")["totals"]["cost_usd"] == pytest.approx(3 * 0.0015)
    assert "counted once: 2" in cli("stats").err


def test_a_response_that_ended_early_makes_the_sum_a_lower_bound(cli, folder):
    partial = {"taskspan.cost.status": "partial", "taskspan.cost.usd": "0.001"}
    write(folder / "a.json", otlp(chat(1), chat(1, trace="cd" * 16, **partial)))

    stats = cli.json("stats")
    assert (stats["cost_usd"]["mean"], stats["totals"]["partial_calls"]) == (pytest.approx(0.003), 1)
    assert "$0.0040+ in all" in cli("stats").text and "$0.0010+" in cli("list").text


@pytest.mark.parametrize("ratio", [0.1, 0.5, 1])
def test_stats_says_when_the_sdk_sampled(cli, folder, ratio):
    random.seed(1)
    otel = Telemetry(sampler=sampling.ParentBasedTraceIdRatio(ratio)).instrument()
    for _ in range(100):
        with taskspan.agent("a"):
            pass
    random.seed()
    taskspan.JSONLExporter(folder).export(otel.spans())

    assert cli.json("stats")["sampled_share"] == (pytest.approx(ratio, rel=0.2) if ratio < 1 else None)
    assert ("were sampled" in cli("stats").text) == (ratio < 1)


def test_stats_reads_a_samplers_threshold(cli, folder):
    write(folder / "a.json", otlp(chat(1) | {"traceState": "vendor=x,ot=rv:d0000000000000;th:c"}))

    assert cli.json("stats")["sampled_share"] == 0.25
