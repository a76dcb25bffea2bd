"""Each test runs pytest on files of its own, as a user would."""

import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import ROOT, processes
from support.api import Api, ask, message

import taskspan

APP = """
import collections, itertools, pytest, taskspan
from support.api import Api, ask, error, message

turns = collections.defaultdict(lambda: itertools.count(1))

@taskspan.tool
def find(order):
    open("ran", "a").close()

@taskspan.agent("clerk", task_id="t-1")
def clerk(order="A-1", looks=True, **reply):
    ask(Api(message(**reply)).client())
    return looks and find(order)

async def async_clerk(order):
    return clerk(order)
"""


@pytest.fixture(autouse=True)
def recorded(workdir):
    with taskspan.record("tape"), taskspan.agent("clerk", brief={"order": "A-1"}):
        taskspan.tool(name="find")(lambda order: "recorded")("A-1")
    (workdir / "app.py").write_text(APP)
    yield
    assert not (workdir / "ran").exists()


@pytest.fixture
def run(workdir):
    """Gives the output, and each test's outcome and message."""

    def run(source, *args, status=0, plugin="no:asyncio"):
        (workdir / "test_it.py").write_text(f"from app import *\n{source}")
        printed = processes.run_pytest("--junitxml=out.xml", "-p", plugin, *args, status=status).stdout
        cases = ElementTree.parse(workdir / "out.xml").iter("testcase")
        return printed, {each.get("name"): (each[0].tag, each[0].text) if len(each) else "passed" for each in cases}

    return run


def test_trials_are_fresh_and_a_test_passes_at_min_pass(run):
    source = """
events = []

@pytest.fixture(scope="module")
def shared():
    events.append("up")
    yield
    open("events", "w").write(" ".join(events))

@pytest.fixture
def basket(shared):
    taskspan.uninstrument()
    yield []
    events.append("down")

@pytest.mark.parametrize("bar", [pytest.param(0.7, marks=pytest.mark.trials(min_pass=0.7)), 0.8])
@pytest.mark.trials(times=10, min_pass=0.8, tape="tape")
def test_seven(trial, basket, tmp_path, bar):
    assert basket == [] == list(tmp_path.iterdir()) == trial.tasks
    basket.append((tmp_path / "file").touch())
    turn = next(turns[bar])
    clerk("A-\\x1b9" if turn == 2 else "A-1", looks=turn != 4)
    if turn == 6:
        raise OSError("down")
    assert trial.task.tool_calls[0].result == "recorded"

class TestInAClass:
    @pytest.mark.trials(times=3, tape="tape", stubs={"find": lambda order: "stubbed", "fnid": print})
    def test_self(self, trial):
        assert vars(self) == {} and trial.recorded.brief == {"order": "A-1"}
        self.seen = trial.recorded.brief.clear()
        assert (trial.run(async_clerk), clerk("A-2")) == ("recorded", "stubbed")

@pytest.mark.xfail(strict=True)
@pytest.mark.trials(times=2)
def test_expected():
    assert next(turns["expected"]) == 1

@pytest.mark.skip
@pytest.mark.trials(tape="nowhere")
def test_skipped(shared):
    pass
"""
    printed, outcomes = run(source, status=1)

    kind, text = outcomes.pop("test_seven[0.8]")
    assert kind == "failure" and text.startswith("7 of 10 trials passed (95% interval 40% to 89%); min_pass is 0.8")
    assert "  9 runs, 7 passed: find\n  1 run, 0 passed: no tools" in text and "1 run: OSError: down" in text
    assert re.search(r'Trial 2:\n  agent clerk.*\n  ├ claude.*\n  └ tool find\({"order": "A-\\u001b9"}\)  ✗ Rep', text)
    assert [each if each == "passed" else each[0] for each in outcomes.values()] == ["passed"] * 2 + ["skipped"] * 2
    assert Path("events").read_text() == "up" + " down" * 20
    assert re.search(r"test_seven\[0.7\] +7 of 10 +40% to 89% +\$0.0001 +1.0\n", printed)
    assert "Spent: $0.0027 on 25 trials" in printed and "1 failed, 2 passed, 1 skipped, 1 xfailed" in printed
    assert printed.count("'fnid' is named in stubs") == 1


@pytest.mark.slow
@pytest.mark.parametrize("plugin", ["anyio", "asyncio"])
def test_async_tests_with_async_fixtures(run, workdir, plugin):
    (workdir / "pytest.ini").write_text("[pytest]\nasyncio_mode = auto\nasyncio_default_fixture_loop_scope = function")
    source = f"""
@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.fixture
async def basket():
    yield []

@pytest.mark.{plugin}
@pytest.mark.trials(times=4, min_pass=0.75, tape="tape")
async def test_it(trial, basket):
    basket.append(await trial.run(async_clerk))
    assert basket == ["recorded"] and len(trial.tasks) == 1 and next(turns[0]) != 2
"""
    printed, _ = run(source, plugin="no:asyncio" if plugin == "anyio" else "no:anyio")

    assert "3 of 4" in printed and "1 passed" in printed


@pytest.mark.slow
def test_what_is_broken_is_an_error_and_has_no_rate(run):
    source = """
import anthropic, contextlib, unittest

@pytest.fixture
def breaks(request):
    turn = next(turns[request.param])
    assert (request.param, turn) != ("setup", 2), "bad setup"
    yield
    assert (request.param, turn) != ("teardown", 2), "bad teardown"

@pytest.mark.trials(times=5, min_pass=0)
@pytest.mark.parametrize("breaks", ["setup", "teardown"], indirect=True)
def test_fixture(breaks): pass

@pytest.mark.trials(tape="app.py")
def test_tape(): pass

@pytest.mark.trials(min_pass=80)
def test_share(): pass

@pytest.mark.trials(time=3)
def test_typo(): pass

@pytest.mark.trials(stubs={"find": print})
def test_stubs(): pass

@pytest.mark.trials(tape="tape", live_tools=[print])
def test_live_tools(): pass

def test_unmarked(trial): pass

@pytest.mark.trials(times=5, min_pass=0)
def test_key():
    with contextlib.suppress(anthropic.APIError):
        ask(Api(error(401, "authentication_error")).client())

@pytest.mark.trials(times=5, min_pass=0)
def test_no_key():
    ask(Api().client(api_key=None))

@pytest.mark.trials(times=5)
class TestOld(unittest.TestCase):
    def test_unittest(self): pass
"""
    printed, outcomes = run(source, "--trials-save", "saved.json", status=1)

    expected = {
        "test_fixture[setup]": "bad setup",
        "test_fixture[teardown]": "bad teardown",
        "test_tape": "is not a tape",
        "test_share": "a share from 0 to 1",
        "test_typo": "'time'",
        "test_stubs": "need a tape",
        "test_live_tools": "the names of tools",
        "test_unmarked": "needs @pytest.mark.trials",
        "test_key": "refused the key",
        "test_no_key": "no API key",
        "test_unittest": "unittest.TestCase",
    }
    assert {name: words for name, words in expected.items() if words in outcomes[name][1]} == expected
    assert re.search(r"= (\d+ warnings?, )?11 errors in", printed) and not re.search(r"\d of \d", printed), printed
    assert not Path("saved.json").exists()


MANY = """
@pytest.mark.parametrize("case", range(6))
@pytest.mark.trials(times=2, min_pass=0, tape="tape")
def test_it(trial, case):
    clerk(looks=LOOKS)
    assert trial.task.called("find")
"""


@pytest.mark.slow
@pytest.mark.any_version
def test_xdist_saves_compares_and_shares_one_budget(run):
    run(MANY.replace("LOOKS", "False"), "--trials-times=5", "--trials-save=runs/old.json")
    flags = ["--trials-baseline=runs/old.json", "--trials-save=runs/old.json", "--trials-max-cost=0.0026"]
    printed, _ = run(MANY.replace("LOOKS", "True"), "-n2", "--trials-times=4", *flags)

    assert len(re.findall(r"0 of 5 +4 of 4 +0.008  better", printed)) == 6
    assert "Overall: better (mean change +100 points over 6 cases, p 0.031)" in printed
    assert [case["passed"] for case in json.loads(Path("runs/old.json").read_text())["cases"].values()] == [4] * 6

    printed, _ = run(MANY.replace("LOOKS", "True"), "-n2", "--trials-times=4", "--trials-max-cost=0.001", status=1)
    # Each trial costs $0.000105, and the other worker may have begun one more.
    assert re.search(" on 1[01] trials", printed) and "over --trials-max-cost 0.001" in printed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("reply", "limit", "words"),
    [
        ("", 0.0001, r"stopped after 1 of 2 trials.*no rate"),
        ("", 0.0002, r"2 of 2.*The run has failed: \$0.0002 is spent"),
        ("model='unheard-of'", 5, r"has no price.*Spent: unknown on 1 trial"),
    ],
)
def test_the_budget_stops_trials_and_fails_the_run(run, reply, limit, words):
    source = f"@pytest.mark.trials(times=2)\ndef test_it():\n    clerk(looks=False, {reply})"

    assert re.search(words, run(source, f"--trials-max-cost={limit}", status=1)[0], re.DOTALL)


@pytest.mark.slow
def test_a_recorded_model_is_free_and_its_first_messages_are_at_hand(run):
    with taskspan.record("chat"), taskspan.agent("a"):
        ask(Api(message("Recorded")).client())
    source = """
@pytest.mark.trials(times=2, tape="chat", model="recorded")
def test_it(trial):
    assert ask(Api().client(api_key=None), messages=trial.recorded.messages).content[0].text == "Recorded"
"""

    assert "Spent: $0.0000 on 2 trials" in run(source)[0]


@pytest.mark.slow
def test_a_trial_does_not_spend_what_its_task_cost_before_it_was_resumed(run, otel):
    with taskspan.agent("a") as earlier:
        taskspan.charge(3.0, "search")
        state = earlier.pause()
    source = f"""
@pytest.mark.trials(times=2)
def test_it():
    with taskspan.agent("a", resume={state!r}):
        taskspan.charge(0.25, "search")
"""

    assert "Spent: $0.5000 on 2 trials" in run(source)[0]


@pytest.mark.slow
def test_a_task_that_is_played_and_pauses_spends_only_its_charge(run):
    with taskspan.record("chat"), taskspan.agent("a"):
        ask(Api(message("Recorded")).client())
    source = """
@pytest.mark.trials(times=2, tape="chat", model="recorded")
def test_it():
    with taskspan.agent("a") as run:
        ask(Api().client(api_key=None))
        taskspan.charge(0.25, "search")
        state = run.pause()
    with taskspan.agent("a", resume=state):
        pass
"""

    assert "Spent: $0.5000 on 2 trials" in run(source)[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "spent"),
    [("clerk(looks=False); taskspan.charge(0.25, 'search')", "$0.5002"), ("pass", "unknown")],
)
def test_the_spend_has_charges_and_is_unknown_if_no_call_was_seen(run, body, spent):
    source = f"""
@pytest.mark.trials(times=2)
def test_it():
    with taskspan.agent("a"):
        {body}
"""

    assert f"Spent: {spent} on 2 trials" in run(source)[0]


def test_a_saved_file_of_version_1_is_a_baseline(workdir):
    source = "import pytest\n@pytest.mark.trials(times=10)\ndef test_it_looks_before_it_refunds(): pass"
    (workdir / "test_refund.py").write_text(source)
    printed = processes.run_pytest(
        "-p", "no:asyncio", f"--trials-baseline={ROOT}/tests/compat/samples/trials-1.json"
    ).stdout

    assert "0 of 10  10 of 10  <0.001  better" in printed and "Left out: 1 case" in printed


@pytest.mark.slow
def test_exported_trials_have_their_test_and_verdict(run):
    source = """
taskspan.configure("evals", directory="traces")

@pytest.mark.trials(times=3, min_pass=0.5, tape="tape")
def test_it(trial):
    clerk()
    assert next(turns[0]) != 2 and trial.task.labels == {}
"""
    run(source)

    tasks = taskspan.read("traces", where={"test": "test_it.py::test_it"})
    assert [task.scores for task in tasks] == [{"trial": True}, {"trial": False}, {"trial": True}]


@pytest.mark.slow
@pytest.mark.any_version
def test_a_wrong_option_is_refused_before_anything_runs():
    for flag, words in [
        ("--trials-times=0", "1 or more"),
        ("--trials-max-cost=nan", "0 or more"),
        ("--trials-baseline=none.json", "No such file"),
        ("--trials-baseline=tape", "not a file of saved trials"),
        ("--trials-save=app.py", "will not replace it"),
    ]:
        assert words in processes.run_pytest(flag, "-p", "no:asyncio", status=4).stderr
    assert Path("app.py").read_text() == APP


@pytest.mark.slow
@pytest.mark.any_version
def test_it_imports_no_sdk_until_it_is_used(workdir, monkeypatch):
    # Other plugins, such as LangSmith's, import OpenTelemetry themselves.
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    (workdir / "test_it.py").write_text(
        "import sys\ndef test_it():\n    assert 'taskspan._pytest.plugin' in sys.modules\n"
        "    assert not {'anthropic', 'opentelemetry'} & set(sys.modules)"
    )
    done = processes.run(sys.executable, "-m", "pytest", "-p", "taskspan")

    assert "= trials =" not in done.stdout, done.stdout


@pytest.mark.slow
def test_a_miss_is_reported_without_a_traceback(run):
    source = """
@pytest.mark.trials(tape="tape")
def test_another_order(trial):
    clerk("A-2")
"""
    _, outcomes = run(source, status=1)

    _, report = outcomes["test_another_order"]
    assert re.search(r"(?m)^ReplayMiss: .*find.*A-2.* is not on the tape", report)
    assert "player.py" not in report
