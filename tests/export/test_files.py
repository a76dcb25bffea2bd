"""Trace files."""

import os
import stat
import time
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from support.runs import spans_in

import taskspan


def write_trace(folder, size=0, **retention):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(taskspan.TaskSpanProcessor(taskspan.JSONLExporter(folder, **retention)))
    span = provider.get_tracer("app").start_span("año", attributes={"text": "x" * size, "count": 3})
    span.end()
    provider.shutdown()
    return folder / f"{span.context.trace_id:032x}.jsonl"


def test_a_private_file_of_otlp_json_for_each_trace(tmp_path):
    path = write_trace(tmp_path / "traces")

    (span,) = spans_in(path)
    assert (span["traceId"], span["name"], span["kind"]) == (path.stem, "año", 1)
    assert {"key": "count", "value": {"intValue": "3"}} in span["attributes"]
    assert [stat.S_IMODE(each.stat().st_mode) for each in (path, path.parent)] == [0o600, 0o700]


@pytest.mark.slow
def test_several_processes_write_one_trace(process):
    process("""
        with trace.get_tracer("app").start_as_current_span("boss"):
            for number in range(4):
                if os.fork() == 0:
                    steps(200, f"p{number}.", text="x" * 10_000)
                    os._exit(0)
            [os.wait() for _ in range(4)]
    """)

    (path,) = Path("traces").iterdir()
    names = [span["name"] for span in spans_in(path)]
    assert len(names) == len(set(names)) == 801


def test_retention_by_age_deletes_only_its_own_files(tmp_path):
    old, copy, foreign = write_trace(tmp_path), tmp_path / "keep.jsonl", tmp_path / f"{'a' * 32}.jsonl"
    copy.write_bytes(old.read_bytes())
    foreign.write_text('{"resourceSpans":[]}\n')
    for path in (old, copy, foreign):
        os.utime(path, (0, time.time() - 3 * 86400))

    new = write_trace(tmp_path, max_days=2)
    assert set(tmp_path.iterdir()) == {new, copy, foreign}


def test_retention_by_size_keeps_the_newest(tmp_path):
    paths = []
    for age in range(6, 0, -1):
        paths.append(write_trace(tmp_path, size=10_000, max_bytes=35_000))
        os.utime(paths[-1], (0, time.time() - age))

    assert set(tmp_path.iterdir()) == set(paths[-3:])


def test_a_folder_that_cannot_be_written_costs_one_warning_and_flush_says_so(process):
    Path("traces").touch()
    done = process("steps(2); flush()")

    assert (done.stdout, len(done.stderr.splitlines())) == ("False\n", 1)
