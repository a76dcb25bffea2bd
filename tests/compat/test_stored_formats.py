"""What an earlier release stored still opens, whole. Each sample is one run of the demo, and is never made anew."""

import shutil
from pathlib import Path

import pytest
from support import cli
from support.receiver import Receiver

from taskspan._export import spool
from taskspan._export.config import resolve
from taskspan._files.folder import TRACES, own_files

SAMPLES = Path(__file__).with_name("samples")


def test_a_trace_file_of_format_1(tmp_path):
    shutil.copy(SAMPLES / "trace-1.jsonl", tmp_path / f"{'a' * 32}.jsonl")
    run = cli.run_json("show", "last", "--from", tmp_path)

    assert (len(run["steps"]), run["cost_usd"], run["warnings"]) == (16, pytest.approx(0.0305203), [])
    assert "Dropped by turn 1 of synthesis" in cli.run("find", "last", "customs", "--from", tmp_path).stdout
    assert len(own_files(tmp_path, TRACES)) == 1


def test_a_spool_of_format_1(tmp_path):
    copy = shutil.copy(SAMPLES / "spool-1.spool", tmp_path)
    with Receiver().up() as receiver:
        cli.run("push", copy, "--endpoint", receiver.url)

    assert len(receiver.spans) == 16 and "invoke_agent support" in receiver.names


def test_an_endpoint_still_finds_the_spool_that_it_left():
    assert (
        spool.path_for(resolve("traces", "http://localhost:4318"), Path()).name
        == "localhost_4318-581e0c4e124d2376.spool"
    )


def test_a_tape_of_format_1(tmp_path):
    entry = ["--entry", "taskspan._demo.agents:support", "--offline"]
    (run,) = cli.run_json("replay", SAMPLES / "tape-1.tape.jsonl", *entry, cwd=tmp_path)["runs"]

    assert (run["turns"], len(run["tool_path"]), run["error"]) == (8, 4, None)
    assert run["result"].startswith("Your order is on its way")
