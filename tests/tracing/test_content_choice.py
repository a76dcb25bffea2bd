"""`agent(content=)` chooses the content mode task by task, and `tool(content="off")` withholds one tool."""

import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import pytest
from support.api import Api, ask, message, request, tool_result, tool_use, turn
from support.telemetry import Telemetry, content

import taskspan

ADDRESS = "ana@example.com"
DIAGNOSIS = "chronic migraine"
WITHHELD = "[taskspan withheld]"


def text_of(*spans):
    return "".join(span.to_json() for span in spans)


def mode_of(span):
    """The mode that a span shows, if it was given the address."""
    if ADDRESS in text_of(span):
        return "raw"
    return "masked" if "<EMAIL:" in text_of(span) else "off"


def ask_with_address():
    ask(Api().client(), messages=[{"role": "user", "content": ADDRESS}])


@taskspan.tool
def notify(to):
    raise LookupError(f"no mailbox {to}")


def every_kind_of_step():
    ask_with_address()
    with pytest.raises(LookupError):
        notify(ADDRESS)
    with taskspan.agent("helper", brief=ADDRESS), ThreadPoolExecutor(1) as pool:
        pool.submit(ask_with_address).result()
    taskspan.score("polite", True, comment=ADDRESS)


@pytest.mark.parametrize(("process", "chosen"), [("off", "masked"), ("off", "raw"), ("raw", "masked"), ("raw", "off")])
def test_an_agents_mode_holds_for_all_beneath_it_and_for_nothing_after(process, chosen):
    otel = Telemetry().instrument(content=process)
    with taskspan.agent("support", brief=ADDRESS, content=chosen) as run:
        every_kind_of_step()
    taskspan.score("helpful", True, task=run, comment=ADDRESS)
    assert [mode_of(span) for span in otel.spans()] == [chosen] * 7

    with taskspan.agent("next", brief=ADDRESS):
        pass
    assert mode_of(otel.named("invoke_agent next")) == process


@pytest.mark.parametrize(
    ("outer", "inner", "mode"), [("raw", "off", "off"), ("off", "raw", "off"), (None, "raw", "raw")]
)
def test_a_subagent_cannot_exceed_the_mode_chosen_above_it(otel, outer, inner, mode):
    with taskspan.agent("support", content=outer), taskspan.agent("helper", content=inner):
        ask_with_address()
    assert mode_of(otel.chat) == mode


def test_the_error_of_a_subagent_without_content_has_no_text_above_it(otel):
    with pytest.raises(RuntimeError), taskspan.agent("support", content="raw"):
        try:
            with taskspan.agent("helper", content="off"):
                notify(ADDRESS)
        except LookupError as error:
            raise RuntimeError("no help") from error
    assert ADDRESS not in text_of(*otel.spans())
    assert otel.named("invoke_agent support").attributes["error.type"] == "RuntimeError"


def test_a_mode_that_is_not_known_records_nothing(caplog):
    otel = Telemetry().instrument(content="raw")
    with taskspan.agent("support", brief=ADDRESS, content=False):
        pass
    assert mode_of(otel.agents[0]) == "off"
    assert "agent(content=...)" in caplog.text


@pytest.mark.parametrize("way", ["parent", "resume"])
@pytest.mark.parametrize(
    ("sent", "process", "own", "mode"),
    [
        ("raw", "off", None, "off"),
        ("masked", "off", None, "off"),
        ("masked", "raw", None, "masked"),
        ("off", "masked", "raw", "off"),
        ("masked", "off", "masked", "masked"),
        (None, "masked", None, "masked"),
    ],
)
def test_another_process_is_lowered_and_never_raised(otel, way, sent, process, own, mode):
    with taskspan.agent("support", content=sent) as run:
        handed = taskspan.carrier() if way == "parent" else run.pause()
    otel.instrument(content=process)
    with taskspan.agent("worker", content=own, **{way: json.loads(json.dumps(handed))}):
        ask_with_address()
    assert mode_of(otel.chat) == mode


def test_a_limit_is_handed_on_and_a_damaged_one_is_off():
    otel = Telemetry().instrument(content="raw")
    with taskspan.agent("support", content="masked"):
        first = taskspan.carrier()
    with taskspan.agent("worker", parent=first):
        second = taskspan.carrier()
    taskspan.score("handed", True, task=second, comment=ADDRESS)
    taskspan.score("damaged", True, task=second | {"taskspan-content": "mask"}, comment=ADDRESS)
    assert [mode_of(span) for span in otel.spans()[2:]] == ["masked", "off"]


def test_the_mode_of_a_task_does_not_raise_another_that_starts_in_its_context(otel):
    with taskspan.agent("other"):
        other = taskspan.carrier()
    with taskspan.agent("support", content="raw"), taskspan.agent("worker", parent=other):
        ask_with_address()
    assert mode_of(otel.chat) == "off"


@pytest.fixture
def read_chart():
    @taskspan.tool(content="off")
    def read_chart(patient: str):
        """Read a chart."""
        return json.dumps({"last_name": "Ruiz", "diagnosis": DIAGNOSIS, "status": "open"})

    return read_chart


@taskspan.tool
def opening_hours(day):
    return "nine to five"


def consult(read_chart, answer):
    chart = tool_use("read_chart", patient="P-90417")
    hours = tool_use("opening_hours", day="Monday")
    client = Api(message(chart, hours), message(answer)).client()
    messages = [{"role": "user", "content": "How am I?"}]
    reply = ask(client, messages=messages)
    messages += turn(reply, tool_result(chart, read_chart("P-90417")), tool_result(hours, opening_hours("Monday")))
    return messages + turn(ask(client, messages=messages))


@pytest.mark.parametrize("mode", ["masked", "raw"])
@pytest.mark.parametrize("full_history", [False, True])
def test_a_withheld_tools_values_are_on_no_span(read_chart, mode, full_history):
    otel = Telemetry().instrument(content=mode, full_history=full_history)
    with taskspan.agent("clinic") as run:
        history = run.result = consult(read_chart, f"You have {DIAGNOSIS}. The case of P-90417 is open.")
    with taskspan.agent("next day", brief=history):
        ask(Api().client(), messages=history)

    recorded = text_of(*otel.spans())
    assert "migraine" not in recorded and "P-90417" not in recorded and "Ruiz" not in recorded
    assert "nine to five" in text_of(otel.chats[1]) and "Monday" in text_of(otel.chats[0])
    (answer,) = content(otel.chats[1], "gen_ai.output.messages")[0]["parts"]
    assert answer["content"] == f"You have {WITHHELD}. The case of {WITHHELD} is open."
    assert "gen_ai.tool.call.result" not in otel.named("execute_tool read_chart").attributes
    assert DIAGNOSIS in str(history)


def test_a_name_in_a_withheld_result_is_still_masked_in_prose(read_chart):
    otel = Telemetry().instrument(content="masked")
    consult(read_chart, "Good morning, Ms Ruiz.")
    assert "Ms <NAME:" in text_of(otel.chats[1])


def test_a_result_whose_call_was_cut_from_the_history_is_withheld(read_chart):
    otel = Telemetry().instrument(content="raw")
    ask(Api().client(), messages=[{"role": "user", "content": [tool_result({"id": "toolu_gone"}, DIAGNOSIS)]}])
    assert DIAGNOSIS not in text_of(otel.chat)


def test_the_steps_and_the_error_of_a_withheld_tool_have_no_content():
    otel = Telemetry().instrument(content="raw")

    @taskspan.tool(content="off")
    def triage(to):
        with taskspan.agent("nurse", brief=to, content="raw"):
            ask_with_address()
        assert taskspan.carrier()["taskspan-content"] == "off"
        raise KeyError("Zoe")

    with pytest.raises(KeyError), taskspan.agent("clinic"):
        triage(ADDRESS)
    assert len(otel.spans()) == 4
    assert ADDRESS not in text_of(*otel.spans()) and "Zoe" not in text_of(*otel.spans())


def test_a_tool_runner_withholds_the_tool(read_chart):
    otel = Telemetry().instrument(content="raw")
    client = Api(message(tool_use("read_chart", patient="P-90417")), message("Done")).client()
    client.beta.messages.tool_runner(**request(tools=[anthropic.beta_tool(read_chart)])).until_done()
    assert len(otel.tools) == 1
    assert "migraine" not in text_of(*otel.spans()) and "P-90417" not in text_of(*otel.spans())


def test_a_tool_that_is_dispatched_under_another_name_is_withheld(read_chart):
    otel = Telemetry().instrument(content="raw")
    with taskspan.agent("clinic"):
        taskspan.call_tool(tool_use("chart", patient="P-90417"), read_chart)
    assert "migraine" not in text_of(*otel.spans()) and "P-90417" not in text_of(*otel.spans())


@pytest.mark.parametrize("name", ["mcp__clinic__read_chart", "mcp__my__clinic__read_chart", "mcp__clinic___read_chart"])
def test_a_tool_is_withheld_under_its_name_on_any_mcp_server(read_chart, name):
    otel = Telemetry().instrument(content="raw")
    call = tool_use(name, patient="P-90417")
    history = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [tool_result(call, DIAGNOSIS)]}]
    ask(Api().client(), messages=history)
    assert name in text_of(otel.chat)
    assert DIAGNOSIS not in text_of(otel.chat) and "P-90417" not in text_of(otel.chat)


def test_a_tool_takes_no_other_mode():
    with pytest.raises(ValueError, match='"off" or None'):
        taskspan.tool(content="raw")
