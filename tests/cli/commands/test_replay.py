import json

import pytest
from support import processes

pytestmark = pytest.mark.slow

APP = """
import itertools, taskspan
from dataclasses import dataclass
from support.api import Api, ask, message, tool_use

@dataclass
class Brief:
    order: str
    tone: str = "kind"

attempts = itertools.count()

@taskspan.tool
def status(order: str) -> str:
    open("ran", "a").write("x")
    return f"{order} is LATÉ"

@taskspan.agent("clerk")
def clerk(brief: Brief, language: str = "en") -> str:
    print("working")
    looks = next(attempts) % 4 != 3
    said = tool_use("status", order=brief.order) if looks else "No idea"
    reply = ask(Api(lambda body: message(said, model=body["model"])).client())
    return f"{brief.tone}, {language}: {taskspan.call_tool(reply.content[0], status) if looks else 'no idea'}"

def boss(note: str):
    with taskspan.agent("boss", brief=note) as run:
        run.result = note

def renamed(given: Brief):
    return clerk(given)

def is_kind(result):
    return result.startswith("kind")

async def stub(order):
    return f"{order} is stubbed"

def asked_about_a_9(task):
    return task.called("status") and task.tool_calls[0].arguments == {"order": "A-9"}

if __name__ == "__main__":
    with taskspan.record("tape"):
        with taskspan.agent("boss", brief="\\x1b[31m[bold]go"):
            clerk(Brief("A-1"), "es"), clerk(Brief("A-2"))
"""


@pytest.fixture
def replay(tmp_path):
    (tmp_path / "app.py").write_text(APP)
    processes.run_script("app.py")
    yield ["replay", "tape", "--agent", "clerk#1", "--entry", "app:clerk"]
    assert (tmp_path / "ran").read_text() == "xx"


def test_the_listing(cli, replay):
    agents = cli.json("replay", "tape")
    shown = cli("replay", "tape").out

    assert [(each["agent"], each["turns"], each["tool_calls"]) for each in agents] == [
        ("boss", 2, 2),
        ("clerk#1", 1, 1),
        ("clerk#2", 1, 1),
    ]
    assert agents[0]["cost_usd"] == pytest.approx(2 * 105e-6)
    assert "[bold]go" in shown and "\x1b" not in shown and '"order": "A-2"' in shown


def test_passes_are_counted_with_their_interval_paths_and_traces(cli, replay):
    done = cli.forked(*replay, "--times", 8, "--expect", "a-1 is late", "--check", "app:is_kind", "--json")
    summary = json.loads(done.out)

    assert (summary["passed"], summary["interval"]) == (6, [0.4093, 0.9285])
    assert [(path["tools"], path["runs"]) for path in summary["tool_paths"]] == [(["status"], 6), ([], 2)]
    assert summary["cost_usd"] == pytest.approx(8 * 105e-6)
    assert done.err.index("Recorded: 1 turn, 1 tool call, $0.0001") < done.err.index("1/8 pass")
    good, bad = (summary["runs"][at]["trace_id"] for at in (0, 3))
    assert "status" in cli("diff", good, bad).out


def test_min_pass_sets_the_exit_status(cli, replay):
    flags = [*replay, "--times", 4, "--expect", "late", "--min-pass"]

    assert "Passed: 3 of 4 (75%" in cli.forked(*flags, "75%").out
    assert "3 of 4 passed" in cli.forked.fails(*flags, "0.8")


def test_one_thing_is_changed(cli, replay, tmp_path):
    (tmp_path / "b.json").write_bytes('{"brief": {"order": "A-1", "tone": "frío"}}\r\n'.encode("utf-8-sig"))
    (run,) = cli.forked.json(*replay, "--brief", "b.json", "--model", "claude-haiku-4-5")["runs"]

    assert (run["result"], run["cost_usd"]) == ("frío, es: A-1 is LATÉ", pytest.approx(35e-6))


def test_a_brief_in_plain_text_for_an_agent_that_is_a_block(cli, replay, tmp_path):
    (tmp_path / "b.txt").write_bytes(b"Line one\r\nLine two\r\n")

    assert (
        cli.forked.json("replay", "tape", "--entry", "app:boss", "--brief", "b.txt")["runs"][0]["result"]
        == "Line one\nLine two"
    )


def test_an_entry_function_may_have_its_own_name_for_the_brief(cli, replay):
    (run,) = cli.forked.json("replay", "tape", "--agent", "clerk#2", "--entry", "app:renamed")["runs"]

    assert run["result"] == "kind, en: A-2 is LATÉ"


def test_offline_spends_nothing_and_stays_out_of_stats(cli, replay):
    assert cli.forked.json(*replay, "--offline")["cost_usd"] == 0
    cli.forked(*replay)

    stats = cli.json("stats")
    assert (stats["tasks"], stats["played_back_tasks"], stats["cost_usd"]["mean"]) == (1, 1, pytest.approx(105e-6))


def test_played_tools_and_misses_stay_out_of_the_tool_figures(cli, replay, tmp_path):
    (tmp_path / "miss.json").write_text('{"order": "A-9"}')
    cli.forked(*replay)
    cli.forked.fails(*replay, "--brief", "miss.json")

    stats = cli.json("stats", "--by", "model")
    assert (stats["tasks"], stats["tools"], stats["tool_error_rate"]) == (2, [], None)
    assert [group["totals"]["tool_calls"] for group in stats["groups"]] == [0]


def test_a_stub_answers_and_the_task_is_checked(cli, replay, tmp_path):
    (tmp_path / "miss.json").write_text('{"order": "A-9"}')
    flags = ["--brief", "miss.json", "--stub", "status=app:stub", "--live-tool", "statsu", "--times", 4, "--json"]
    done = cli.forked(*replay, *flags, "--check-task", "app:asked_about_a_9")

    assert [(run["passed"], run["result"]) for run in json.loads(done.out)["runs"]] == [
        *[(True, "kind, es: A-9 is stubbed")] * 3,
        (False, "kind, es: no idea"),
    ]
    assert "warning: 'statsu' is named in live_tools, but is no tool of this run. Did you mean 'status'?" in done.err
    assert cli.json("stats")["scores"]["trial"]["values"] == {"true": 3, "false": 1}


@pytest.mark.any_version
def test_each_mistake_gets_one_line(cli, replay, tmp_path):
    (tmp_path / "miss.json").write_text('{"order": "A-9"}')
    (tmp_path / "unfit.json").write_text('{"brief": {"tone": 3}}')
    (tmp_path / "typo.json").write_text('{"languaje": "en"}')
    for flags, words in [
        ([*replay, "--brief", "typo.json"], "names none of the arguments (brief, language)"),
        (["replay", "tape", "--agent", "clerk", "--entry", "app:clerk"], "clerk#1, clerk#2"),
        (["replay", "app.py"], "is not a tape"),
        (["replay", "nowhere"], "No such file"),
        (["replay", "tape", "--times", 3], "--entry"),
        ([*replay[:-1], "app:clerc"], "cannot load app:clerc"),
        ([*replay, "--stub", "app:stub"], "NAME=MODULE:FUNCTION"),
        ([*replay, "--min-pass", 80], "a share such as 0.8"),
        ([*replay, "--brief", "unfit.json"], "order Field required"),
        ([*replay, "--brief", "miss.json"], "did not run to its end"),
    ]:
        assert words in cli.forked.fails(*flags)
