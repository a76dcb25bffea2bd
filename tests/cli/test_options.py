"""What people type: times, filters, scores by hand, and `--help`."""

import shlex
import tracemalloc
from datetime import UTC, datetime, timedelta, timezone

import pytest
from opentelemetry.sdk.trace import TracerProvider
from support.runs import chat, otlp, support, write

import taskspan
from taskspan import read
from taskspan._cli.app import COMMANDS

pytestmark = pytest.mark.any_version


def test_a_time_of_day_is_the_last_time_that_the_clock_said_so(cli, folder):
    now = datetime.now(UTC)
    ages = (timedelta(minutes=30), timedelta(hours=3), timedelta(hours=30))
    write(
        folder / "a.json",
        otlp(*(chat(1, trace=f"{n + 1:032x}", at=int((now - age).timestamp())) for n, age in enumerate(ages))),
    )

    def found(since, until=None, zone=UTC, form="%H:%M"):
        times = [(now + timedelta(hours=hours)).astimezone(zone).strftime(form) for hours in (since, until or 0)]
        return len(cli.json("list", "--since", times[0], *(["--until", times[1]] if until else [])))

    assert [found(-1), found(-4), found(+1), found(-4, -1), found(-1, +1)] == [1, 2, 2, 1, 1]
    assert found(-1, zone=timezone(timedelta(hours=2)), form="%H:%M%z") == 1


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("list --since 25:00", "14:05"),
        ("list --where acme", "NAME=VALUE"),
        ("list --where tenant!=acme", "NAME=VALUE"),
        ("list --score thumbs", "NAME=VALUE"),
        ("list --score tone<curt", "only numbers"),
        ("list --text ' '", "--text"),
        ("list --worst 3 --sample 3", "one of them"),
        ("stats --by tenant", "label:NAME"),
        ("show abc --conversation c", "leave out RUN"),
        ("score last judge 0,5", "0.5"),
        ("score last judge nan", "0.5"),
        ("score last '' 1", "name"),
        ("score nothing judge 1", "nothing"),
        ("prune --user ana --task last", "either"),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(cli, folder, args, words):
    write(folder / "a.json", otlp(chat(1)))

    assert words in cli.fails(*shlex.split(args))
    assert len(list(folder.iterdir())) == 1


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("false", False),
        ("PASS", True),
        ("No", False),
        ("yes", True),
        ("-1", -1.0),
        ("0.25", 0.25),
        ("too curt", "too curt"),
    ],
)
def test_a_score_by_hand_replaces_the_earlier_one(trace, cli, folder, typed, value):
    run = trace(support)
    before = cli("show").out
    cli("score", "last", "quality", "7")
    cli("score", run.task_id, "quality", typed, "--comment", "Ask ana@example.com")

    (task,) = read()
    assert (task.scores, type(task.scores["quality"])) == ({"quality": value}, type(value))
    assert "ana@example.com" not in "".join(path.read_text() for path in folder.iterdir())
    assert [line for line in cli("show").out.splitlines() if not line.startswith("score")] == before.splitlines()


def test_a_task_without_an_id_can_be_scored(cli, folder):
    write(folder / "theirs.json", otlp(chat(1)))
    cli("score", "last", "correct", "true", "--scorer", "kim")

    assert "score correct=true by kim" in cli("show").text
    assert "folder" in cli.fails("score", "last", "correct", "true", "--from", folder / "theirs.json")


def test_a_filter_holds_nothing_of_the_tasks_that_it_rejects(folder):
    tracer, exporter = TracerProvider(shutdown_on_exit=False).get_tracer("test"), taskspan.JSONLExporter(folder)

    def add(count, tenant):
        attributes = {"gen_ai.operation.name": "invoke_agent", "taskspan.task.id": "t", "taskspan.label.tenant": tenant}
        for _ in range(count):
            (span := tracer.start_span("a", attributes=attributes)).end()
            exporter.export([span])

    def peak():
        tracemalloc.start()
        try:
            assert len(list(read(where={"tenant": 'say "hi" \\ é'}))) == 1
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    add(1, 'say "hi" \\ é')
    add(100, "other")
    few = min(peak(), peak())
    add(1000, "other")

    assert peak() - few < 1000 * 20


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_that_uses_real_options(cli, name):
    shown = cli(name, "--help").text

    assert "<bool>" not in shown and f"Example: taskspan {name}" in shown
    options = shown.partition("Example:")[0].split()
    used = {word for example in COMMANDS[name].examples for word in shlex.split(example) if word.startswith("--")}
    assert used <= set(options)


def test_help_groups_the_commands_by_job(cli):
    shown = cli("--help").text

    assert "<bool>" not in shown
    assert shown.index("Find a task") < shown.index("stats") < shown.index("Explain a task") < shown.index("diff")
