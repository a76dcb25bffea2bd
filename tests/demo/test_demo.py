import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from statistics import median
from types import SimpleNamespace

import pytest
from support.cli import ForkedCli
from support.runs import spans_in
from support.servers import wait_until


def test_it_needs_no_key_and_prints_the_tree_of_what_it_wrote(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    printed = cli.forked("demo").out
    run = cli.forked.json("show", "last")

    assert "scripted" in printed.splitlines()[0] and cli.forked("show", "last").out in printed
    assert len(re.findall(r"claude.*[█▌▐].*\d→\d+ \$0\.\d+ (?:end_turn|tool_use)", printed)) == run["turns"] == 8
    assert run["tool_errors"] == 1 and run["cache_read_tokens"] > 0
    assert "buyer@example.com" not in next((tmp_path / "traces").iterdir()).read_text()


def test_its_whole_trace_arrives_over_otlp(cli, either, workdir):
    with either.up():
        cli.forked("demo", "--endpoint", either.url)
    (trace_file,) = workdir.glob("traces/*.jsonl")

    assert len(either.spans) == 16
    assert {span.span_id.hex() for span in either.spans} == {span["spanId"] for span in spans_in(trace_file)}
    assert {span.trace_id.hex() for span in either.spans} == {trace_file.stem}


def test_live_without_a_key_says_so(cli, tmp_path):
    assert "ANTHROPIC_API_KEY" in cli.forked.fails("demo", "--live", cwd=tmp_path)


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    """The folder of a day of 80 tasks, when it began, and the tasks as `list` gives them."""
    folder = tmp_path_factory.mktemp("day")
    began = datetime.now(UTC)
    printed = ForkedCli()("demo", "--tasks", 80, cwd=folder)
    assert not printed.err
    tasks = ForkedCli().json("list", "--limit", 1000, cwd=folder)
    return SimpleNamespace(folder=folder, began=began, printed=printed.out, tasks=tasks)


@pytest.mark.slow
def test_a_day_has_varied_tasks_spread_over_the_past_24_hours(day):
    starts = [datetime.fromisoformat(task["start"]) for task in day.tasks]
    costs = [task["cost_usd"] for task in day.tasks if task["status"] == "ok"]
    conversations = Counter(task["conversation_id"] for task in day.tasks)

    assert len({task["task_id"] for task in day.tasks}) == len(day.tasks) == 80
    assert day.began - timedelta(days=1) < min(starts) < max(starts) < day.began
    assert len({start.hour for start in starts}) > 12
    assert all(0.3 < task["duration_s"] < 120 for task in day.tasks)
    assert {task["labels"]["tenant"] for task in day.tasks} == {"acme", "globex", "initech"}
    assert len({task["user_id"] for task in day.tasks}) > 20 and max(conversations.values()) == 3
    assert {task["status"] for task in day.tasks} == {"ok", "failed"}
    assert {"tool_loop", "cost_limit"} <= {name for task in day.tasks for name in task["symptoms"]}
    assert max(costs) > 4 * median(costs)


@pytest.mark.slow
@pytest.mark.any_version
def test_the_days_second_prompt_is_the_better_one(cli, day):
    groups = {group["key"]: group for group in cli.forked.json("stats", "--by", "version", cwd=day.folder)["groups"]}
    old, new = groups.pop("v1"), groups.pop("v2")

    assert not groups and new["tool_error_rate"] < old["tool_error_rate"]
    assert all(new[name]["mean"] < 0.8 * old[name]["mean"] for name in ("cost_usd", "turns"))
    assert all(new["scores"][name]["mean"] > old["scores"][name]["mean"] for name in ("thumbs", "helpfulness"))


@pytest.mark.slow
def test_versions_and_releases_meet_the_outage_alike_and_v2_wins_outside_it_too(day):
    day_start = day.began - timedelta(days=1)
    tallies = defaultdict(Counter)
    for task in day.tasks:
        hour = (datetime.fromisoformat(task["start"]) - day_start) / timedelta(hours=1)
        for group in (task["version"], task["release"]):
            tallies[group, 7 < hour < 10].update(tasks=1, errors=task["tool_errors"], calls=task["tool_calls"])

    assert len({tallies[group, True]["tasks"] for group in ("v1", "v2", "1.0", "1.1")}) == 1
    old, new = tallies["v1", False], tallies["v2", False]
    assert tallies["v1", True]["errors"] and new["errors"] / new["calls"] < old["errors"] / old["calls"]
    assert tallies["1.0", False] == tallies["1.1", False]


@pytest.mark.slow
def test_cost_finds_the_regression_that_is_planted_in_the_second_release(cli, day):
    found = cli.forked.json("cost", "--by", "release", cwd=day.folder)
    change = found["change"]
    largest = {(each["cause"], each["name"]): each["cost_per_task_usd"] for each in change["causes"][:3]}

    assert (change["from"], change["to"]) == ("1.0", "1.1")
    assert largest.keys() == {("tool", "track_parcel"), ("first_request", None), ("cache_break", None)}
    assert sum(largest.values()) == pytest.approx(change["cost_per_task_usd"], rel=0.001)
    old, new = (group["usual_result_tokens"]["track_parcel"] for group in found["groups"])
    assert new > 100 * old
    assert "system_prompt_changed" in [saving["cause"] for saving in found["savings"]]


@pytest.mark.slow
@pytest.mark.any_version
def test_the_commands_that_a_day_suggests_work(cli, day):
    commands = re.findall(r"^  taskspan (.*)", day.printed, re.MULTILINE)

    assert len(commands) == 4 and all(cli.forked(*each.split(), cwd=day.folder).out for each in commands)
    assert "ticket-" in (day.folder / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.any_version
def test_a_day_is_the_same_each_time(cli, day, tmp_path):
    def essence(tasks):
        return {(task["task_id"], task["user_id"], task["turns"], task["cost_usd"]) for task in tasks}

    cli.forked("demo", "--tasks", 10, cwd=tmp_path)
    again = essence(cli.forked.json("list", cwd=tmp_path))

    assert len(again) == 10 and again <= essence(day.tasks)


@pytest.mark.any_version
def test_a_day_sent_to_jaeger_gives_the_report_that_its_files_give(cli, empty_jaeger, tmp_path):
    def figures(source, *flags):
        found = cli.forked.json("stats", "--since", "25h", "--from", source, *flags, cwd=tmp_path)
        return [found[name] for name in ("tasks", "totals", "symptoms", "scores")]

    cli.forked("demo", "--tasks", 12, "--endpoint", empty_jaeger.otlp_endpoint, cwd=tmp_path)
    wait_until(lambda: len(empty_jaeger.search("taskspan-demo", {})) == 12, "the traces")

    assert figures(empty_jaeger.url, "--html", "report.html") == figures("traces")
    assert "I have refunded order" in (tmp_path / "report.html").read_text()


@pytest.mark.slow
@pytest.mark.any_version
def test_a_day_that_cannot_be_made_says_why(cli, tmp_path):
    (tmp_path / "file").touch()

    assert "--live" in cli.forked.fails("demo", "--tasks", 5, "--live", cwd=tmp_path)
    assert "100000" in cli.forked("demo", "--tasks", 100_001, status=2, cwd=tmp_path).err
    unwritable = cli.forked("demo", "--tasks", 100_000, "--directory", "file/traces", status=1, cwd=tmp_path)
    assert "no trace was written to file/traces" in unwritable.err
