"""What an earlier release stored still opens, whole. Each sample comes from that release, and is never made anew."""

import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest
from google.protobuf.json_format import Parse
from google.protobuf.struct_pb2 import Struct
from support.receiver import Receiver

import taskspan
from taskspan._export.otlp import spool
from taskspan._export.otlp.config import resolve
from taskspan._files.folder import TRACES, own_files

SAMPLES = Path(__file__).with_name("samples")


def test_a_trace_file_of_format_1(cli, tmp_path):
    shutil.copy(SAMPLES / "trace-1.jsonl", tmp_path / f"{'a' * 32}.jsonl")
    run = cli.json("show", "last", "--from", tmp_path)

    assert (len(run["steps"]), run["cost_usd"], run["warnings"]) == (16, pytest.approx(0.0305203), [])
    assert "Dropped by turn 1 of synthesis" in cli("find", "last", "customs", "--from", tmp_path).out
    assert len(own_files(tmp_path, TRACES)) == 1


def test_a_spool_of_format_1(cli, tmp_path):
    copy = shutil.copy(SAMPLES / "spool-1.spool", tmp_path)
    with Receiver().up() as receiver:
        cli("push", copy, "--endpoint", receiver.url)

    assert len(receiver.spans) == 16 and "invoke_agent support" in receiver.names


def test_an_endpoint_still_finds_the_spool_that_it_left():
    assert (
        spool.path_for(resolve("traces", "http://localhost:4318"), Path()).name
        == "localhost_4318-581e0c4e124d2376.spool"
    )


def test_a_tape_of_format_1(cli, tmp_path):
    entry = ["--entry", "taskspan._demo.agents:support", "--offline"]
    (run,) = cli.forked.json("replay", SAMPLES / "tape-1.tape.jsonl", *entry, cwd=tmp_path)["runs"]

    assert (run["turns"], len(run["tool_path"]), run["error"]) == (8, 4, None)
    assert run["result"].startswith("Your order is on its way")


def without_empty(fields):
    return {name: value for name, value in fields.items() if value not in (None, [], {})}


STORES = {
    "text": str,
    "binary column": lambda text: memoryview(text.encode()),
    "JSON": json.loads,
    "decimals": lambda text: json.loads(text, parse_int=Decimal, parse_float=Decimal),
    "floats": lambda text: json.loads(text, parse_int=float),
    "protobuf": lambda text: Parse(text, Struct()),
    "nothing empty": lambda text: json.loads(text, object_hook=without_empty),
    "numbers as text": lambda text: json.loads(text, parse_int=str, parse_float=str),
}


@pytest.mark.parametrize("store", STORES)
def test_a_paused_state_of_version_1_from_any_store(otel, store):
    text = (SAMPLES / "pause-1.json").read_text()
    written = json.loads(text)
    with taskspan.agent("support", resume=STORES[store](text)) as run:
        state = run.pause()

    assert state.pop("seconds") >= written.pop("seconds")
    if store == "numbers as text":
        # Nothing tells such a label from one that was text.
        written["labels"] |= {"seats": "12", "share": "0.5"}
    # As JSON, so that 12.0 does not pass for 12.
    kept = {name: state[name] for name in written}
    assert json.dumps(kept, sort_keys=True) == json.dumps(written, sort_keys=True)
    assert (run.task_id, run.totals.turns, run.totals.cost_usd) == ("ticket-4711", 1, 0.000105)
