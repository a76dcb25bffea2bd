"""Small things that make the terminal's output right on other systems and beside other spans."""

import io
import json

import pytest
from support.api import Api, ask, message, turn
from support.runs import chat, otlp, span, support, write

import taskspan
from taskspan._cli.app import main

AGENT = {"gen_ai.operation.name": "invoke_agent", "taskspan.task.id": "t"}


def test_the_worst_have_the_values_that_feedback_buttons_send(trace, cli):
    bad = ["thumbs_down", "thumbsDown", "Thumbs down", ":thumbsdown:", "dislike", "not-helpful", "👎", "👎🏽"]

    def work():
        for value in [*bad, "thumbs_up", "like", "helpful", "👍", "no problem"]:
            with taskspan.agent("desk"):
                taskspan.score("feedback", value)

    trace(work)

    assert {task["scores"]["feedback"] for task in cli.json("list", "--worst", "20")} == set(bad)


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
@pytest.mark.parametrize("command", [["show", "last"], ["show", "last", "--full"]], ids=" ".join)
def test_output_that_is_not_utf_8_falls_back_to_ascii_of_the_same_width(trace, monkeypatch, encoding, command):
    def printed(encoding):
        stream = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
        monkeypatch.setattr("sys.stdout", stream)
        with pytest.raises(SystemExit):
            main([*command, "--tz", "UTC"])
        return stream.buffer.getvalue().decode(encoding).splitlines()

    trace(lambda: support(found="The carrier is down", reported="Late", answer="Late"))
    original, fallback = printed("utf-8"), printed(encoding)

    assert "".join(fallback).count("?") == "".join(original).count("?") and "#" in "".join(fallback)
    assert list(map(len, fallback)) == list(map(len, original))


def test_a_step_of_the_applications_own_gives_its_attributes(folder, cli):
    write(folder / "a.jsonl", otlp(span(1, **AGENT), span(2, 1, "SELECT", **{"db.system": "sqlite", "db.rows": 3})))

    assert "attributes db.system: sqlite db.rows: 3" in cli("show", "last", "--step", "000002").text
    assert cli.json("show", "last", "--step", "000002")["attributes"] == {"db.system": "sqlite", "db.rows": 3}


def test_asgi_events_are_drawn_only_in_full_or_if_they_failed(folder, cli):
    failed = span(3, 1, "POST /chat http receive") | {"status": {"code": 2}}
    events = [span(number, 1, "POST /chat http send") for number in (5, 6)]
    write(folder / "a.jsonl", otlp(span(1, **AGENT), failed, chat(4, 1), *events))
    shown = cli("show", "last").out

    assert "http send" not in shown and "http receive" in shown and "└ claude" in shown
    assert cli("show", "last", "--full").out.count("http send") == 2
    assert len(cli.json("show", "last")["steps"]) == 5


def test_find_sees_the_json_of_a_result_as_it_was_written(trace, cli):
    trace(lambda: support(found='{"amount": 19.90, "to": "Krak\\u00f3w", "to": "Lyon"}'), content="raw")

    for text in ("amount: 19.90", "krakow", "lyon"):
        assert cli.json("find", "last", text)["first_seen"]["where"] == "tool result"


def test_find_takes_json_that_is_too_deep_for_text(trace, cli):
    trace(lambda: support(found="[" * 1200 + json.dumps("needle") + "]" * 1200), content="raw")

    assert cli.json("find", "last", "needle")["first_seen"]["where"] == "tool result"


def test_find_places_a_system_prompt_on_the_first_turn_that_had_it(trace, cli):
    def work():
        client, messages = Api(message("One"), message("Two")).client(), [{"role": "user", "content": "Go"}]
        with taskspan.agent("desk"):
            for _ in range(2):
                messages += turn(ask(client, messages=messages, system="Mind the customs."))

    trace(work)

    assert "first appears in the system prompt of turn 1 of desk" in cli("find", "last", "customs").text
