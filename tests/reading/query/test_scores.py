"""Which run a score belongs to, and what the figures say of it."""

import re

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from support.api import Api, ask, message
from support.telemetry import Telemetry

import taskspan

pytestmark = pytest.mark.any_version


def ticket(task_id, user="ana", version="v1"):
    with taskspan.agent("support", task_id=task_id, user_id=user, prompt_version=version) as run:
        ask(Api(message()).client())
    return run


def reuse_an_id(task_id='ticket "é"'):
    first = ticket(task_id, "alice", "v1")
    taskspan.score("thumbs", False, task=task_id)
    ticket(task_id, "bob", "v2")
    taskspan.score("thumbs", True, task=task_id)
    return first


def thumbs(tasks):
    return [task["scores"].get("thumbs") for task in tasks]


def test_a_score_by_id_belongs_to_the_latest_run_whichever_runs_are_read(cli, trace):
    first = trace(reuse_an_id)

    assert [group["scores"]["thumbs"]["mean"] for group in cli.json("stats", "--by", "version")["groups"]] == [0, 1]
    assert thumbs(cli.json("list", "--user", "alice")) == thumbs(cli.json("list", "--prompt", "v1")) == [False]
    assert thumbs(cli.json("list", "--user", "bob")) == [True]
    assert cli.json("show", first.trace_id)["scores"] == {"thumbs": False}


def test_a_score_by_id_belongs_to_the_latest_run_in_jaeger(cli, jaeger):
    otel = Telemetry().instrument()
    first = reuse_an_id("reused")
    taskspan.uninstrument()
    OTLPSpanExporter(f"{jaeger.otlp_endpoint}/v1/traces").export(otel.spans())
    for span in otel.spans():
        jaeger.wait_for(f"{span.context.trace_id:032x}", 1)

    assert cli.json("show", first.trace_id, "--from", jaeger.url)["scores"] == {"thumbs": False}
    assert cli.json("show", "reused", "--from", jaeger.url)["scores"] == {"thumbs": True}


@pytest.mark.parametrize(
    ("option", "name", "left"), [("--user", "alice", True), ("--user", "bob", False), ("--task", "last", False)]
)
def test_prune_deletes_only_the_scores_of_the_runs_that_it_deletes(cli, trace, folder, option, name, left):
    trace(reuse_an_id)
    cli("prune", option, name)

    assert thumbs(cli.json("list")) == [left]
    assert len(list(folder.glob("*.jsonl"))) == 2


def test_a_mean_stands_beside_the_count_that_it_is_the_mean_of(cli, trace, tmp_path):
    def work():
        for value in (True, True, False, "unsure"):
            taskspan.score("thumbs", value, task=ticket(None))

    trace(work)
    cli("stats", "--by", "version", "--html", "report.html")
    page = " ".join(re.sub("<[^>]*>", " ", (tmp_path / "report.html").read_text()).split())

    assert cli("stats", "--by", "version").text.count("67% pass (2 of 3) and 1 word") == 2
    assert page.count("67% pass (2 of 3) and 1 word") == 2


def test_a_filter_finds_yes_and_no_whether_stored_as_words_or_as_booleans(cli, trace):
    trace(lambda: [taskspan.score("thumbs", value, task=ticket(None)) for value in ("no", False, True)])

    assert len(cli.json("list", "--score", "thumbs=no")) == 2


@pytest.mark.parametrize("name", ["k=5", "two\nlines"])
def test_the_command_refuses_a_name_that_the_library_refuses(cli, trace, name):
    trace(lambda: taskspan.score(name, True, task=ticket("t-1")))

    assert "short text with no '='" in cli("score", "t-1", name, "true", status=1).err
    assert cli.json("list")[0]["scores"] == {}


@pytest.mark.parametrize(("text", "value"), [("TRUE", True), (" 0.5 ", 0.5), ("good", "good"), ("2024_01", "2024_01")])
def test_the_command_and_the_library_read_a_value_alike(cli, trace, text, value):
    trace(lambda: taskspan.score("library", text, task=ticket("t-1")))
    cli("score", "t-1", "command", text)

    (task,) = cli.json("list", "--score", f"library={text}")
    assert task["scores"] == {"library": value, "command": value}
