"""Odd values on the command line give a result or one line, and never a traceback."""

import pytest
from support.runs import chat, otlp, write

from taskspan._cli.app import main

pytestmark = pytest.mark.any_version


@pytest.fixture(autouse=True)
def one_task(folder):
    write(folder / "a.json", otlp(chat(1)))


@pytest.mark.parametrize(
    ("option", "when", "tasks"),
    [
        ("--since", "9999-12-31T23:59-14:00", 0),
        ("--until", "9999-12-31T23:59-14:00", 1),
        ("--until", "0001-01-01T00:00+14:00", 0),
        ("--until", "999999w", 0),
        ("--since", "999999w", 1),
    ],
)
def test_a_time_beyond_the_calendar_still_filters(cli, option, when, tasks):
    assert len(cli.json("list", option, when)) == tasks
    assert ("No tasks match" in cli("list", option, when).text) == (tasks == 0)


@pytest.mark.parametrize("option", ["--user", "--conversation"])
def test_an_id_that_is_no_utf_8_matches_nothing(cli, option):
    assert cli.json("list", option, "\udce9mile") == []


def test_the_mean_of_the_largest_scores(cli):
    for scorer in "ab":
        cli("score", "last", "distance", "1e308", "--scorer", scorer)

    assert '"mean": 1e+308' in cli("stats", "--json").out


def test_a_path_that_the_system_refuses_is_named(cli):
    name = "x" * 300

    assert cli.fails("prune", "--user", "ana", "--dry-run", "--from", name).endswith(f"{name}: File name too long")


def test_an_unforeseen_error_is_one_line_with_its_place(monkeypatch, capsys):
    def fail(*args, **options):
        raise ValueError("first\nsecond")

    monkeypatch.setattr("taskspan._cli.commands.stats.measure", fail)
    with pytest.raises(SystemExit) as ended:
        main(["stats"])

    (line,) = capsys.readouterr().err.splitlines()
    assert ended.value.code == 1
    assert line.startswith("error: first") and "(unexpected ValueError at test_odd_values.py:" in line
