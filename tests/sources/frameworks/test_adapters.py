"""What holds on each of the five frameworks, with `frameworks=True` and no line of taskspan's in the application."""

import asyncio
import contextlib
import inspect

import pytest
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from support import framework_apps as shop
from support import processes
from support.api import tool_use
from support.framework_apps import ANSWER, ERRAND, FINDING, QUESTION, tree
from support.telemetry import Telemetry, content

import taskspan

pytestmark = [pytest.mark.any_version, pytest.mark.slow]

HANDOVER = {"agno": "delegate_task_to_member", "crewai": "delegate_work_to_coworker"}

each_way = pytest.mark.parametrize("way", ["answer", "answer_async", "answer_streamed"])


def ask(app, way="answer"):
    result = getattr(app, way)(QUESTION)
    return asyncio.run(result) if inspect.iscoroutine(result) else result


def handover(framework):
    return HANDOVER.get(framework, "ask_tracker")


def true_tree(framework):
    rows = [
        "invoke_agent lead",
        " chat",
        f" execute_tool {handover(framework)}",
        "  invoke_agent tracker",
        "   chat",
        "   execute_tool scan, failed",
        "   chat",
        "   execute_tool locate",
        "   chat",
        " chat",
    ]
    if framework == "crewai":
        return ["invoke_agent crew", *(f" {row}" for row in rows)]
    return rows


@each_way
def test_a_handover_gives_the_true_tree(app, framework, otel, way, caplog):
    assert ask(app, way) == ANSWER

    assert tree(otel) == true_tree(framework)
    task, tracker = otel.agents[0], otel.named("invoke_agent tracker")
    assert (content(task, "taskspan.agent.brief"), content(task, "taskspan.agent.result")) == (QUESTION, ANSWER)
    assert ERRAND in content(tracker, "taskspan.agent.brief")
    assert content(tracker, "taskspan.agent.result") == FINDING
    assert [task.attributes[f"taskspan.total.{name}"] for name in ("turns", "tool_calls", "tool_errors")] == [5, 3, 1]
    for span in otel.tools:
        assert span.attributes["taskspan.tool.source"] == "measured"
        assert span.attributes["gen_ai.tool.call.id"].startswith("toolu_") and span.links
    assert content(otel.named("execute_tool locate"), "gen_ai.tool.call.arguments") == {"parcel": "P-7"}
    assert content(otel.named("execute_tool locate"), "gen_ai.tool.call.result") == "Oslo"
    assert content(otel.tools[0], "gen_ai.tool.call.result") == FINDING
    assert not [record for record in caplog.records if record.name == "taskspan"]


@each_way
def test_parallel_calls_each_keep_their_own_block_and_outcome_and_replay(app, framework, otel, model, tape, way):
    blocks = [tool_use("locate", parcel="P-7"), tool_use("scan", parcel="P-7"), tool_use("locate", parcel="P-8")]
    model.script = [tool_use(handover(framework), **shop.HANDOVERS[handover(framework)]), blocks, FINDING, ANSWER]
    with taskspan.record(tape):
        ask(app, way)

    def calls():
        tracker = otel.named("invoke_agent tracker")
        return {
            span.attributes["gen_ai.tool.call.id"]: (content(span, "gen_ai.tool.call.arguments"), span.status.is_ok)
            for span in otel.tools
            if span.parent.span_id == tracker.context.span_id
        }

    expected = {block["id"]: (block["input"], block["name"] == "locate") for block in blocks}
    assert calls() == expected
    task = otel.agents[0]
    assert [task.attributes[f"taskspan.total.{name}"] for name in ("turns", "tool_calls", "tool_errors")] == [4, 4, 1]

    otel.exporter.clear()
    shop.ran.clear()
    with taskspan.replay(tape, model="recorded", live_tools=[handover(framework)]):
        assert ask(app, way) == ANSWER
    assert calls() == expected
    assert not shop.ran


# CrewAI refuses to run one agent twice at once.
@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph", "strands", "agno"])
def test_subagents_that_run_at_once_are_each_under_their_own_call(app, framework, otel, model):
    name = handover(framework)
    model.script = [[tool_use(name, **shop.HANDOVERS[name]) for _ in range(2)]]
    assert ask(app, "answer_async") == ANSWER

    handovers = [span.context.span_id for span in otel.tools if span.name.endswith(name)]
    trackers = [span for span in otel.agents if span.name.endswith("tracker")]
    assert len(handovers) == 2
    assert sorted(span.parent.span_id for span in trackers) == sorted(handovers)
    assert [span.attributes["taskspan.total.tool_calls"] for span in trackers] == [2, 2]
    assert otel.agents[0].attributes["taskspan.total.tool_calls"] == 6


def test_the_model_gets_the_same_requests_and_the_setting_can_be_turned_off(app, otel, model):
    ask(app)
    taskspan.instrument(frameworks=False)
    otel.exporter.clear()
    ask(app)

    assert not otel.agents
    assert {span.attributes["taskspan.tool.source"] for span in otel.tools} == {"inferred"}
    sent = [shop.without_ids(body) for body in model.requests]
    assert sent[:5] == sent[5:]


def test_with_content_off_the_tree_is_the_same_and_holds_no_content(app, framework, otel):
    otel.instrument(content="off")
    ask(app)

    assert tree(otel) == true_tree(framework)
    written = "".join(span.to_json() for span in otel.spans())
    assert not [words for words in ("P-7", "Oslo", "scanner") if words in written]


def test_a_sampler_changes_no_total(app):
    Telemetry(sampler=ALWAYS_OFF).instrument()
    with taskspan.agent("desk") as run:
        ask(app)

    assert (run.totals.turns, run.totals.tool_calls, run.totals.tool_errors) == (5, 3, 1)


@each_way
def test_a_tape_replays_and_no_tool_runs(app, framework, otel, model, tape, way):
    with taskspan.record(tape):
        ask(app, way)
    recorded = [shop.without_ids(body) for body in model.requests]
    shop.ran.clear()

    def requests_of_replay(**options):
        model.requests.clear()
        otel.exporter.clear()
        with taskspan.replay(tape, **options):
            assert ask(app, way) == ANSWER
        return [shop.without_ids(body) for body in model.requests]

    assert requests_of_replay(model="recorded") == []
    assert requests_of_replay(model="live") == [recorded[0], recorded[-1]]
    assert requests_of_replay(model="live", live_tools=[handover(framework)]) == recorded
    assert tree(otel) == true_tree(framework)
    assert not shop.ran


def test_a_replay_traces_the_frameworks_of_its_tape_while_it_lasts(app, otel, model, tape):
    script = [tool_use("locate", parcel="P-7"), "Done."]
    model.script = script * 2
    with taskspan.record(tape):
        app.alone(shop.locate)
    taskspan.instrument(frameworks=False)

    with taskspan.replay(tape, model="recorded"):
        app.alone(shop.locate)
    assert (shop.ran, len(otel.agents)) == (["locate"], 2)

    app.alone(shop.locate)
    assert (shop.ran, len(otel.agents)) == (["locate", "locate"], 2)


def test_a_stub_answers_a_call_that_the_tape_lacks(app, model, tape):
    model.script = [tool_use("locate", parcel="P-7"), "Done."]
    with taskspan.record(tape):
        app.alone(shop.scan, shop.locate)
    shop.ran.clear()

    model.script = [tool_use("scan", parcel="P-8"), "Done."]
    with taskspan.replay(tape, stubs={"scan": lambda parcel: f"{parcel} is whole"}):
        app.alone(shop.scan, shop.locate)

    assert "P-8 is whole" in str(model.last_result()["content"])
    assert not shop.ran


def test_a_call_that_the_tape_lacks_is_a_miss_though_the_framework_catches_it(app, model, tape):
    model.script = [tool_use("locate", parcel="P-7"), "Done."]
    with taskspan.record(tape):
        app.alone(shop.locate)
    shop.ran.clear()

    model.script = [tool_use("locate", parcel="P-8"), "Done."]
    with pytest.raises(taskspan.ReplayMiss, match="P-8"), taskspan.replay(tape):
        app.alone(shop.locate)
    assert not shop.ran


def test_a_call_with_invalid_arguments_fails_and_replays(app, otel, model, tape):
    model.script = [tool_use("locate", wrong="P-7"), tool_use("locate", parcel="P-7"), "Done."]
    with taskspan.record(tape):
        app.alone(shop.locate)
    assert [span.attributes["taskspan.tool.is_error"] for span in otel.tools] == [True, False]

    with taskspan.replay(tape, model="recorded"):
        assert app.alone(shop.locate) == "Done."
    assert shop.ran == ["locate"]


@pytest.mark.parametrize("result", ["Error: no such parcel", {"error": "no such parcel"}])
def test_an_error_that_only_the_result_shows_is_counted_with_content_off(app, otel, model, result):
    def locate(parcel: str) -> str | dict:
        """Find a parcel."""
        return result

    otel.instrument(content="off")
    model.script = [tool_use("locate", parcel="P-7"), "Done."]
    app.alone(locate)

    assert [span.attributes.get("error.type") for span in otel.tools] == ["error_in_result"]


def test_a_decorated_tool_counts_once_and_the_applications_agent_is_one_more_level(app, otel, model):
    model.script = [tool_use("locate", parcel="P-7"), "Done."]
    with taskspan.agent("desk"):
        app.alone(taskspan.tool(name="find_depot")(shop.locate))

    assert tree(otel) == ["invoke_agent desk", " invoke_agent clerk", "  chat", "  execute_tool locate", "  chat"]


def test_a_failed_model_call_fails_its_agent(app, otel, model):
    model.script = [400] * 3
    # Agno returns the failure, and the others raise it.
    with contextlib.suppress(Exception):
        app.alone(shop.locate)

    assert tree(otel)[:2] == ["invoke_agent clerk, failed", " chat, failed"]
    assert len(otel.agents) == 1


def test_a_service_with_no_line_of_taskspans_gives_a_case_that_runs_offline(app, framework, model, workdir, cli):
    module = f"support.framework_apps.on_{framework}"
    service = f"import taskspan; taskspan.configure('shop'); import {module} as app; app.answer({QUESTION!r})"
    processes.python(service, variables={"TASKSPAN_FRAMEWORKS": "true", "TASKSPAN_RECORD": "tapes"})
    taskspan.uninstrument()
    (task,) = taskspan.read("traces")
    assert [(call.agent, call.name, call.is_error) for call in task.tool_calls] == [
        ("lead", handover(framework), False),
        ("tracker", "scan", True),
        ("tracker", "locate", False),
    ]

    cli("case", "last", "--entry", f"{module}:answer")
    (test,) = workdir.glob("cases/test_*.py")
    check = "assert trial.task.called('scan', 'locate') and not support.framework_apps.ran"
    source = test.read_text().replace('pytest.fail("this case has no assertion yet")', check)
    test.write_text(source.replace("times=5", 'times=2, model="recorded"'))
    model.requests.clear()
    done = processes.run_pytest(test, variables={"ANTHROPIC_BASE_URL": model.url})

    assert "1 passed" in done.stdout
    assert not model.requests
