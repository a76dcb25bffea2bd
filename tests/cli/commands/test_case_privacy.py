"""A case shows nothing that the trace of the same values hides, and it still plays."""

import base64
import dataclasses
import hashlib
import json
import random
import re
import subprocess
from collections import deque
from pathlib import Path
from typing import NamedTuple

import pydantic
import pytest
from support.api import Api, ask, message, tool_result, tool_use, turn

import taskspan

VALUE = "Quillfeather"
TAPE = Path("cases/t.tape.jsonl")


class Aliased(pydantic.BaseModel):
    ln: str = pydantic.Field(alias="lastName")


class Unprinted(pydantic.BaseModel):
    plan: str = "gold"
    recovery: object = pydantic.Field(repr=False)


class Excluded(pydantic.BaseModel):
    tax_ref: str = pydantic.Field(exclude=True)


@dataclasses.dataclass
class Login:
    host: str
    key: object = dataclasses.field(repr=False)


class Row(NamedTuple):
    surname: str


class Connection:
    def __init__(self, password):
        self.password = password

    def __repr__(self):
        return f"Connection({self.password})"


HIDDEN_VALUES = [
    Aliased(lastName=VALUE),
    Unprinted(recovery=VALUE),
    Unprinted(recovery={VALUE: [1]}),
    Excluded(tax_ref=VALUE),
    {"logins": [Login("db", VALUE)]},
    deque([Login("db", VALUE)]),
    Row(VALUE),
    {1: "one", "password": VALUE},
    {1: "one", "customer": {"name": VALUE}},
    {"customer": {"name": VALUE}},
    [("surname",), (VALUE,)],
    pydantic.SecretStr(VALUE),
    Connection(VALUE),
]


@pytest.fixture
def trace_and_case(otel, cli, workdir):
    """Runs a function as a task, and gives the text of its spans and that of its case."""

    def run(work):
        otel.instrument(content="masked")
        with taskspan.record("raw.tape.jsonl"), taskspan.agent("clerk", task_id="t"):
            work()
        cli("case", "raw.tape.jsonl")
        trace = "".join(span.to_json() for span in otel.spans())
        return trace, "".join(path.read_text() for path in Path("cases").iterdir())

    return run


@pytest.mark.parametrize("value", HIDDEN_VALUES, ids=lambda value: type(value).__name__)
def test_what_the_trace_hides_the_case_hides(trace_and_case, value):
    echo = taskspan.tool(name="echo")(lambda given: [given, "in clear"])
    trace, case = trace_and_case(lambda: echo(value))
    assert VALUE not in trace and VALUE not in case
    assert "in clear" in trace and "in clear" in case


def converse(api, tool, as_text):
    client = api.client()
    messages = [{"role": "user", "content": "Hello"}]
    reply = ask(client, messages=messages, system="The password: hunter2")
    (block,) = reply.content
    result = taskspan.call_tool(block, tool)
    messages += turn(reply, tool_result(block, as_text(result)))
    return result, ask(client, messages=messages, system="The password: hunter2").content[0].text


def played(tool, as_text):
    with taskspan.replay(TAPE, model="recorded"), taskspan.agent("clerk"):
        return converse(Api(lambda _: pytest.fail("a request was sent")), tool, as_text)


def test_an_object_with_a_hidden_field_plays_as_its_class(trace_and_case):
    api = Api(message(tool_use("account")), message("Done"))
    trace_and_case(lambda: converse(api, lambda: Unprinted(recovery=4821), Unprinted.model_dump_json))
    result, answer = played(pytest.fail, Unprinted.model_dump_json)
    assert (result.plan, result.recovery, answer) == ("gold", "[taskspan withheld]", "Done")


def test_a_case_has_no_hash_that_would_confirm_a_guess_and_opaque_arguments_still_match(trace_and_case):
    query = taskspan.tool(name="query")(lambda connection, pin: "rows")

    def work():
        query(Connection("4821"), pydantic.SecretStr("4821"))
        ask(Api().client(), system="The password: hunter2")

    _, case = trace_and_case(work)
    raw = Path("raw.tape.jsonl").read_text()
    hashes = re.findall(r'"(?:digest|state|prompt_hash)":"(\w+)"', raw)
    assert len(hashes) == 4 and not [each for each in hashes if each in case]
    assert hashlib.sha256(ascii([("_secret_value", "4821")]).encode()).hexdigest()[:12] not in raw
    with taskspan.replay(TAPE), taskspan.agent("clerk"):
        assert query(Connection("another"), pydantic.SecretStr("0000")) == "rows"


def test_a_withheld_tool_leaves_nothing_in_a_case_that_plays(trace_and_case):
    @taskspan.tool(content="off")
    def read_chart(patient):
        ask(Api(message("An inner answer")).client(), messages=[{"role": "user", "content": "An inner question"}])
        with taskspan.agent("nurse", brief="An inner brief"):
            return {"diagnosis": "chronic migraine", "age": 61}

    api = Api(message(tool_use("read_chart", patient="P-90417")), message("You have chronic migraine."))
    trace, case = trace_and_case(lambda: converse(api, read_chart, json.dumps))
    for value in ("migraine", "P-90417", "An inner", '"age"'):
        assert value not in trace and value not in case
    assert played(read_chart, json.dumps) == ("[taskspan withheld]", "You have [taskspan withheld].")


def test_a_withheld_result_that_is_handed_on_whole_is_in_neither_the_trace_nor_the_case(trace_and_case):
    read_chart = taskspan.tool(name="read_chart", content="off")(lambda: {"hiv": "yes"})

    @taskspan.agent("helper")
    def helper(chart):
        ask(Api().client(), messages=[{"role": "user", "content": f"Explain {chart} and {json.dumps(chart)}"}])
        return [chart]

    trace, case = trace_and_case(lambda: helper(read_chart()))
    assert "Explain" in trace and "Explain" in case
    assert "yes" not in trace and "yes" not in case


def test_the_error_of_a_withheld_tool_keeps_only_its_class(trace_and_case):
    @taskspan.tool(content="off")
    def read_chart():
        raise KeyError("Zoe")

    def work():
        with pytest.raises(KeyError), taskspan.agent("helper"):
            read_chart()

    trace, case = trace_and_case(work)
    assert "Zoe" not in trace and "Zoe" not in case
    with taskspan.replay(TAPE), taskspan.agent("clerk"):
        work()


def case_text():
    return "".join(path.read_text() for path in Path("cases").iterdir())


PICTURE = b"\x89PNG\r\n\x1a\n\0" + random.Random(0).randbytes(900)


def image(picture):
    source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(picture).decode()}
    return [{"type": "image", "source": source}]


@pytest.mark.parametrize(
    ("tool", "as_text"),
    [
        (lambda: image(PICTURE), list),
        (lambda: PICTURE, image),
        (lambda: "taken", lambda _: image(PICTURE)),
        (lambda: f"See data:image/png;base64,{base64.b64encode(PICTURE[:90]).decode()} here", str),
        (lambda: image(PICTURE), json.dumps),
    ],
    ids=["block", "bytes", "the code's own", "data URI", "JSON"],
)
def test_a_picture_becomes_a_blank_one_and_the_case_plays(trace_and_case, cli, tool, as_text):
    api = Api(message(tool_use("screenshot")), message("Done"))
    trace, case = trace_and_case(lambda: converse(api, tool, as_text))
    start = base64.b64encode(PICTURE[:30]).decode()
    assert start not in trace and start not in case and "iVBORw0KGgo" in case
    assert played(pytest.fail, as_text)[1] == "Done"
    cli("case", "raw.tape.jsonl", "--force", "--keep-data")
    assert start in case_text()


def test_bytes_stay_only_if_the_trace_has_their_text(trace_and_case):
    api = Api(message(tool_use("run")), message("Done"))
    trace, _ = trace_and_case(lambda: converse(api, lambda: [b"3 passed\n", VALUE.encode()], first_as_text))
    assert "3 passed" in trace and VALUE not in trace
    assert played(pytest.fail, first_as_text) == ([b"3 passed\n", b"[taskspan withheld]"], "Done")


def first_as_text(outputs):
    return outputs[0].decode()


def test_an_exception_keeps_its_class_text_and_codes_and_no_other_value(trace_and_case):
    details = {"lines": [VALUE, 48211907]}

    @taskspan.tool
    def build():
        raise subprocess.CalledProcessError(2, "make", VALUE, details)

    def work():
        with pytest.raises(subprocess.CalledProcessError, match="'make' returned non-zero exit status 2") as caught:
            build()
        return caught.value

    trace, case = trace_and_case(work)
    for value in (VALUE, "48211907"):
        assert value not in trace and value not in case
    with taskspan.replay(TAPE), taskspan.agent("clerk"):
        error = work()
    assert (error.returncode, error.cmd, error.output) == (2, "make", "[taskspan withheld]")


def test_steps_at_any_depth_inside_a_withheld_tool_are_left_out(trace_and_case, cli):
    @taskspan.tool
    def decrypt(text):
        ask(Api().client(), messages=[{"role": "user", "content": VALUE}])
        with taskspan.agent("auditor", brief=VALUE):
            return VALUE

    fetch = taskspan.tool(name="fetch")(lambda: decrypt(VALUE) and "fetched")
    read_chart = taskspan.tool(name="read_chart", content="off")(lambda: fetch() and "read")
    trace, case = trace_and_case(read_chart)
    assert VALUE not in trace and VALUE not in case
    with taskspan.replay(TAPE), taskspan.agent("clerk"):
        assert read_chart() == "[taskspan withheld]"
    assert 'auditor ran under content="off"' in cli.fails("case", "raw.tape.jsonl", "--agent", "auditor")
    assert VALUE not in case_text()


def test_a_picked_agent_hides_what_the_rest_of_its_task_gave_away(trace_and_case, cli):
    read_chart = taskspan.tool(name="read_chart", content="off")(lambda: "chronic migraine")
    customer = taskspan.tool(name="customer")(lambda: {"last_name": VALUE})

    def work():
        with taskspan.agent("helper", brief=f"Tell {customer()['last_name']} about {read_chart()}"):
            pass

    trace, _ = trace_and_case(work)
    cli("case", "raw.tape.jsonl", "--agent", "helper")
    assert "Tell <NAME:" in Path("cases/t-helper.tape.jsonl").read_text()
    for value in (VALUE, "migraine"):
        assert value not in trace and value not in case_text()


def test_a_subagent_with_content_off_is_left_out_and_its_tool_is_played(trace_and_case):
    @taskspan.tool
    def consult():
        with taskspan.agent("doctor", brief=VALUE, content="off"):
            ask(Api().client(), messages=[{"role": "user", "content": VALUE}])
        return "Rest"

    trace, case = trace_and_case(consult)
    assert VALUE not in trace and VALUE not in case and "live_tools" not in case
    with taskspan.replay(TAPE, model="recorded"), taskspan.agent("clerk"):
        assert consult() == "Rest"


def test_an_agent_with_content_off_makes_only_a_private_case(otel, cli, workdir):
    otel.instrument(content="masked")
    with taskspan.record("raw.tape.jsonl"), taskspan.agent("clerk", task_id="t", brief=VALUE, content="off"):
        pass
    assert 'clerk ran under content="off"' in cli.fails("case", "raw.tape.jsonl")
    assert not Path("cases").exists()
    cli("case", "raw.tape.jsonl", "--raw")
    assert VALUE in case_text()


def test_a_service_records_no_tape_of_a_task_with_content_off(otel, workdir, monkeypatch):
    monkeypatch.setenv("TASKSPAN_RECORD", "tapes")
    otel.instrument(content="off")
    for content in ("off", "masked", None):
        with taskspan.agent("clerk", content=content), taskspan.agent("helper", brief=f"chose {content}"):
            pass
    tapes = "".join(path.read_text() for path in Path("tapes").glob("*.jsonl"))
    assert sorted(re.findall(r"chose (\w+)", tapes)) == ["None", "masked"]
