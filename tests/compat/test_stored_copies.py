"""A task that was killed in its tool, with its open steps in the trace file, as 0.2.0 wrote them, and beside it."""

from pathlib import Path

import pytest
from support.receiver import Receiver

SAMPLES = Path(__file__).with_name("samples")

pytestmark = pytest.mark.parametrize("sample", ["trace-1-copies-inline", "trace-1-copies-beside"])


def test_it_is_read_with_its_open_steps(cli, sample):
    (file,) = (SAMPLES / sample).glob("*.jsonl")
    task = cli.json("show", "ticket-4711", "--from", file)

    assert (task["status"], task["turns"], task["tool_calls"], task["warnings"]) == ("unfinished", 1, 1, [])
    assert [step["unfinished"] for step in task["steps"]] == [True, False, True]


def test_each_span_is_pushed_once(cli, sample):
    with Receiver().up() as receiver:
        cli("push", SAMPLES / sample, "--endpoint", receiver.url)

    assert sorted(receiver.names) == ["chat claude-sonnet-4-6", "execute_tool report", "invoke_agent support"]
