"""The `live_tools` and `ignore` of a generated test, tried by running that test."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SHOP = """
import datetime, os, uuid
from support.api import Api, ask, message
import taskspan

def say(question, **fields):
    api = Api(message("Held")) if os.environ.get("HAS_MODEL") else Api(lambda _: 1 / 0)
    return ask(api.client(), messages=[{"role": "user", "content": question}], **fields).content[0].text

@taskspan.tool
def scan():
    assert os.environ.get("HAS_MODEL"), "the real tool ran"
    raise TimeoutError("carrier is down")

@taskspan.tool
def ask_tracker():
    with taskspan.agent("tracker"):
        try:
            scan()
        except TimeoutError:
            return say(f"Request {uuid.uuid4()}")

@taskspan.tool
def delegate():
    return ask_tracker()

@taskspan.agent("support", task_id="t")
def support(question):
    now = datetime.datetime.fromisoformat(os.environ["NOW"])
    say(question, system=f"It is {now:%A, %B %d, %Y}, or {now.isoformat()}.")
    return delegate()
"""
RECORD = "import shop, taskspan\nwith taskspan.record('t.tape.jsonl'): shop.support('I ordered on 3/9/2026.')"


def python(*arguments, **variables):
    path = os.pathsep.join([".", str(Path(__file__).parents[2])])
    environment = {**os.environ, "PYTHONPATH": path, **variables}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


@pytest.mark.slow
def test_a_case_runs_its_subagent_offline_on_another_day(cli):
    Path("shop.py").write_text(SHOP)
    recording = python("-c", RECORD, HAS_MODEL="1", NOW="2026-03-09T09:05:01.250")
    assert recording.returncode == 0, recording.stderr

    printed = cli("case", "t.tape.jsonl", "--entry", "shop:support").out
    test = Path("cases/test_t.py")
    source = test.read_text()
    assert "ask_tracker, delegate" in " ".join(printed.split())
    assert r"\d\d?/" not in source, "a date in the brief is the same in every trial"

    failed_calls = "[call.name for call in trial.task.tool_calls if call.is_error]"
    source = source.replace('pytest.fail("this case has no assertion yet")', f"assert {failed_calls} == ['scan']")
    test.write_text(source.replace("times=5,", 'model="recorded",'))
    tested = python("-m", "pytest", "-q", str(test), NOW="2027-11-20T17:45:00")
    assert tested.returncode == 0, tested.stdout

    command = ["-m", "taskspan", "replay", "t.tape.jsonl", "--entry", "shop:support", "--offline"]
    assert python(*command, NOW="2026-03-09T10:00:00").returncode == 1
    assert python(*command, "--ignore", r"T[\d:.]+", NOW="2026-03-09T10:00:00").returncode == 0
