import ast
import dataclasses
import datetime
import json
import shutil
from pathlib import Path

import anthropic
import pydantic
import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from support import data_files, traffic
from support.api import Api, ask, events, message, request, sse, tool_result, tool_use

import taskspan
from taskspan import ReplayMiss, record, replay
from taskspan._content.marks import PSEUDONYM
from taskspan._evals.briefs import arguments_for
from taskspan._replay.tape.reader import Tape
from taskspan._replay.tape.values import decode

CARD, EMAIL = "4111 1111 1111 1111", "ana.ruiz@example.com"
PLANTED = [CARD, EMAIL, "Ruiz", "Okafor", "1980-02-03", "hunter2-hunter2", "Nightjar", "C-004711"]
ran = []


@dataclasses.dataclass
class Customer:
    name: str
    email: str
    date_of_birth: datetime.date
    password: str
    note: bytes


@taskspan.tool
def customer(email: str, full: bool = True) -> Customer:
    ran.append(email)
    return Customer("Ana Ruiz", email, datetime.date(1980, 2, 3), "hunter2-hunter2", f"Card {CARD}".encode())


@taskspan.tool
def notify(to: str):
    ran.append(to)
    raise LookupError(f"{to} has no inbox for {EMAIL}")


@taskspan.agent("writer", sensitive=["Nightjar"])
def writer(client, text):
    return ask(client, messages=[{"role": "user", "content": text}]).content[0].text


def clerk(api, question):
    client, messages = api.client(), [{"role": "user", "content": question}]
    with taskspan.agent("clerk", task_id="ticket/1", brief=question, sensitive=["Ben Okafor"]):
        fields = {"system": "Escalate to help@example.com.", "metadata": {"user_id": "Nightjar"}}
        with client.messages.stream(**request(messages=messages, **fields)) as stream:
            reply = stream.get_final_message()
        found = taskspan.call_tool(reply.content[1], customer)
        with pytest.raises(LookupError):
            notify("ops@example.com")
        result = f"{found.name.upper()}, born {found.date_of_birth}, uses {found.password}. {found.note.decode()}"
        messages += [
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": [tool_result(reply.content[1], result)]},
        ]
        return ask(client, messages=messages, **fields).content[0].text


def model():
    first = message(f"Ms Ruiz, is {CARD} yours?", tool_use("customer", email=EMAIL, full=True))
    return Api(first, message(f"I wrote to {EMAIL}."))


def unplugged():
    return Api(lambda _: pytest.fail("a request was sent"))


QUESTION = f"I am {EMAIL}, C-004711, with Ben Okafor.\n'''\"\"\"\rimport os\u2028\x00"


@pytest.fixture
def service(otel, monkeypatch):
    """Has run the clerk, with traces in `traces` and tapes in `recorded`."""

    def serve(content="masked"):
        monkeypatch.setenv("TASKSPAN_RECORD", "recorded")
        otel.instrument(content=content).provider.add_span_processor(
            SimpleSpanProcessor(taskspan.JSONLExporter("traces"))
        )
        with otel.tracer.start_as_current_span("request"):
            clerk(model(), QUESTION)
            with taskspan.agent("other", task_id="ticket-2", brief="unrelated"):
                writer(Api().client(), "Nightjar one"), writer(Api().client(), "Nightjar two")
        otel.provider.force_flush()
        monkeypatch.delenv("TASKSPAN_RECORD")
        ran.clear()

    yield serve
    assert not ran


@pytest.fixture
def case(cli):
    def run(*args, status=0):
        printed = cli("case", *args, status=status)
        return " ".join((printed.out + printed.err).split())

    return run


def test_a_masked_tape_has_no_personal_value_and_plays_with_the_model_recorded(service, case):
    service()
    case("ticket/1", "--tapes", "recorded", "--sensitive", "C-004711", "--entry", "app.agents:clerk")
    tape, source = Path("cases/ticket-1.tape.jsonl"), Path("cases/test_ticket_1.py").read_text()
    brief = Tape(tape).agents[0].entry.brief

    with replay(tape, model="recorded"), taskspan.capture() as captured:
        said = clerk(unplugged(), brief)

    (task,) = captured.tasks
    email = task.tool_calls[0].arguments["email"]
    assert PSEUDONYM.fullmatch(email) and email in brief and said == f"I wrote to {email}."
    assert decode(Tape(tape).agents[0].tools[0].result).note.startswith(b"Card <CARD:")
    everything = PSEUDONYM.sub("", tape.read_text() + source + str(task.tool_calls[0].result)).lower()
    assert [value for value in [*PLANTED, "unrelated"] if value.lower() in everything] == []
    assert "#   customer(" in source and "#   notify(" in source
    assert [ast.unparse(each) for each in ast.parse(source).body[-1].body] == [
        "trial.run(app.agents.clerk)",
        "pytest.fail('this case has no assertion yet')",
    ]
    for changed in (brief + " Thanks.", brief.replace(email, "<EMAIL:000000>")):
        with pytest.raises(ReplayMiss), replay(tape, model="recorded"):
            clerk(unplugged(), changed)


def test_one_agent_raw_and_the_services_masker(service, case, workdir):
    service()
    (workdir / "rules.py").write_text("import taskspan\nmasker = taskspan.Masker(patterns={'WORD': 'two'})")
    case("ticket-2", "--tapes", "recorded", "--agent", "writer#2", "--masker", "rules:masker")
    assert "do not commit" in case("ticket/1", "--tapes", "recorded", "--raw", "--out", "raw")

    (agent,) = Tape(Path("cases/ticket-2-writer-2.tape.jsonl")).agents
    assert PSEUDONYM.findall(agent.entry.brief["text"]) == ["SENSITIVE", "WORD"] and len(agent.exchanges) == 1
    assert {path.stat().st_mode & 0o077 for path in Path("raw").iterdir()} == {0}
    with replay("raw/ticket-1.tape.jsonl", model="recorded"):
        assert clerk(unplugged(), QUESTION) == f"I wrote to {EMAIL}."


def test_a_trace_alone_gives_the_brief_and_the_tools(service, case):
    service()
    assert "made from the trace" in case("ticket/1")
    tape = Path("cases/ticket-1.tape.jsonl")
    email, ops = (next(iter(call.arguments.values())) for call in Tape(tape).agents[0].tools)

    with replay(tape), taskspan.agent("clerk"):
        assert email in Tape(tape).agents[0].entry.brief and "Ruiz" not in tape.read_text()
        assert customer(email, full=True)["email"] == email
        with pytest.raises(LookupError, match="no inbox"):
            notify(ops)


@pytest.mark.parametrize("tapes", [(), ("--tapes", "recorded")], ids=["trace", "tape"])
def test_the_only_agent_of_a_name_is_also_the_first_of_that_name(service, case, tapes):
    service()
    case("ticket/1", "--agent", "clerk#1", *tapes)

    assert Tape(Path("cases/ticket-1-clerk-1.tape.jsonl")).agents[0].label == "clerk"


def test_a_trace_with_no_content_is_too_little_for_a_test(service, case):
    service(content="off")

    assert "too little to make a test" in case("ticket/1", status=1)
    assert not Path("cases").exists()


def test_a_trace_that_lacks_a_call_says_what_is_missing(otel, case):
    otel.instrument(content="masked").provider.add_span_processor(SimpleSpanProcessor(taskspan.JSONLExporter("traces")))
    with taskspan.agent("clerk", task_id="t", brief="Hello"):
        taskspan.tool(name="lines")(lambda: iter("ab"))()
    otel.provider.force_flush()

    assert "A call of tool lines is not in the trace" in case("t")
    assert "give it a stub" in Path("cases/test_t.py").read_text()


def test_a_task_whose_trace_was_dropped_is_found_by_its_tape(service, case):
    service(content="off")
    shutil.rmtree("traces")
    (recorded,) = Path("recorded").glob("*.tape.jsonl")

    case("ticket-2", "--tapes", "recorded")
    case(recorded.name[:8], "--tapes", "recorded", "--agent", "clerk")

    assert [node.label for node in Tape(Path("cases/ticket-2.tape.jsonl")).agents] == ["other", "writer#1", "writer#2"]
    assert [node.label for node in Tape(Path("cases/ticket-1-clerk.tape.jsonl")).agents] == ["clerk"]
    assert "no tape of it was found either" in case("ticket-3", "--tapes", "recorded", status=1)


def test_each_mistake_gets_one_line_and_loses_nothing(service, case):
    service()
    case("ticket/1")
    Path("cases/test_ticket_1.py").write_text("mine")
    for flags, words in [
        ([], "pass --force"),
        (["--agent", "writer"], "it has clerk"),
        (["--agent", "writer", "--tapes", "recorded"], "it has clerk"),
        (["--tapes", "nowhere"], "not a folder"),
        (["--entry", "app:run()"], "module:function"),
        (["--masker", "json:dumps"], "not a taskspan.Masker"),
    ]:
        assert words in case("ticket/1", *flags, status=1)
    assert Path("cases/test_ticket_1.py").read_text() == "mine"


def test_a_damaged_tape_writes_nothing(tape, case):
    tape.write_text('{"taskspan_tape":1}\n{"type":"agent","id":1,"name":"a","brief":{"$":"bytes","value":"x"}}\n')

    assert "damaged value" in case(tape, status=1) and not Path("cases").exists()


def test_a_stream_that_failed_midway_still_fails_and_keeps_no_half_value(tape, case):
    def read(api):
        with taskspan.agent("a"), api.client().messages.stream(**request()) as stream:
            yield from stream.text_stream

    overloaded = {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}
    with record(tape), pytest.raises(anthropic.APIStatusError):
        list(read(Api(sse([*events(message(f"Your card is {CARD}"))[:5], overloaded]))))
    case(tape)

    pieces = []
    with (
        pytest.raises(anthropic.APIStatusError, match="Busy"),
        replay(*Path("cases").glob("*.jsonl"), model="recorded"),
    ):
        pieces.extend(read(unplugged()))
    assert pieces == ["Your card is"]


@pytest.mark.slow
@pytest.mark.any_version
@pytest.mark.parametrize("name", data_files("traffic/*.json"))
def test_each_recorded_conversation_plays_from_its_masked_tape(tape, case, name):
    exchanges = traffic.exchanges(name)
    with record(tape), taskspan.agent("a") as recorded:
        for exchange in exchanges:
            traffic.play(exchange)
    blocks = [block for each in exchanges for block in traffic.final_message(each).get("content", [])]
    case(tape)

    (masked,) = Path("cases").glob("*.jsonl")
    tools = [block["name"] for block in blocks if block["type"] == "tool_use"]
    with replay(masked, model="recorded", live_tools=tools), taskspan.agent("a") as played:
        for exchange in exchanges:
            traffic.play(exchange, unplugged())
    assert played.totals == recorded.totals


def test_a_task_resumed_in_other_processes_has_its_path_in_order_and_its_last_result(tape, case):
    lines = [{"taskspan_tape": 1}]
    for part, start in enumerate([5 << 28, 9 << 28, 2 << 28]):
        call = {"type": "tool", "name": "pay", "agent": start}
        lines += [
            {"type": "agent", "id": start, "name": "payer", "task_id": "t"},
            call | {"id": start + 2, "arguments": 2 * part + 1},
            call | {"id": start + 1, "arguments": 2 * part},
            {"type": "result", "agent": start, "result": "done" if part == 2 else None},
        ]
    tape.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
    case(tape)

    comments = [line.strip(" #") for line in Path("cases/test_t.py").read_text().splitlines()]
    story = [line for line in comments if "pay(" in line or "The result" in line]
    assert story == [*(f"pay({number}) -> null" for number in range(6)), 'The result: "done"']


@dataclasses.dataclass
class Visit:
    day: datetime.date
    dob: datetime.date


class Family(pydantic.BaseModel):
    visits: list[Visit] | None


def test_a_brief_from_a_trace_keeps_its_classes_where_a_date_was_masked(otel, case):
    @taskspan.agent("nurse", task_id="t")
    def nurse(visit: Visit, family: Family): ...

    def renamed(first: Visit): ...

    otel.instrument(content="masked").provider.add_span_processor(SimpleSpanProcessor(taskspan.JSONLExporter("traces")))
    visit = Visit(datetime.date(2026, 1, 2), datetime.date(1984, 3, 9))
    nurse(visit, Family(visits=[visit]))
    otel.provider.force_flush()
    case("t")
    brief = Tape(Path("cases/t.tape.jsonl")).agents[0].entry.brief

    masked, family = arguments_for(nurse, brief).args
    assert masked.day == visit.day and PSEUDONYM.fullmatch(masked.dob) and family.visits == [masked]
    assert arguments_for(renamed, {"visit": brief["visit"]}).args == (masked,)
    with pytest.raises(ValueError, match=r"'first' has masked values, and cannot be made a Visit \(day Field required"):
        arguments_for(renamed, {"dob": masked.dob, "room": 1})


def test_a_part_of_a_name_is_masked_in_a_file_name_in_lower_case(tape, case):
    files = ["vandersloot_ottilie.pdf", "/scans/vandersloot-invoice.PDF", "shipping_cost", "free shipping."]
    brief = {"full_name": "Ottilie Vandersloot", "payee": {"full_name": "Acme Shipping"}}
    with record(tape), taskspan.agent("a", task_id="t", brief=brief) as run:
        run.result = files
    case(tape)

    masked = Tape(Path("cases/t.tape.jsonl")).agents[0].result.result
    assert [PSEUDONYM.sub("*", each) for each in masked] == ["*_*.pdf", "/scans/*-invoice.PDF", *files[2:]]
