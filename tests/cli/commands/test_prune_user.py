"""`prune --user` finds a tape by the user that it names, with no trace at hand."""

import sys
from pathlib import Path

import pytest

import taskspan


def tasks_left():
    text = "".join(path.read_text() for path in Path("tapes").iterdir())
    return [name for name in ("named", "labelled", "other", "nobody") if f'"name":"{name}"' in text]


@pytest.fixture
def tapes(otel, workdir, monkeypatch):
    monkeypatch.setenv("TASKSPAN_RECORD", "tapes")
    otel.instrument()
    with taskspan.agent("named", task_id="ticket-1", user_id="u-7"):
        pass
    with taskspan.agent("labelled"):
        taskspan.label(user_id="u-7")
    with taskspan.agent("other", task_id="ticket-1", user_id="u-70"):
        pass
    with taskspan.agent("nobody", task_id="ticket-2"):
        pass


@pytest.mark.parametrize("options", [(), ("--from", "tapes"), ("--tapes", "tapes")])
def test_the_tapes_of_a_user_go_without_their_traces(tapes, cli, options):
    printed = cli("prune", "--user", "u-7", *options)
    assert tasks_left() == ["other", "nobody"]
    assert "cannot reach a back end" in " ".join(printed.err.split())


def test_where_it_looked_comes_before_what_it_deleted(tapes, cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sys.stderr", sys.stdout)
        printed = cli("prune", "--user", "u-7").out
    assert printed.index("Looked at") < printed.index("Deleted 2 of 4 files")


def test_finding_nothing_says_where_it_looked_and_what_is_out_of_reach(tapes, folder, cli):
    error = cli.fails("prune", "--user", "u-8")
    assert "no task of user 'u-8'. Looked at 0 trace files and 4 tapes in " in error and "traces and tapes." in error
    assert "cannot reach a back end, the spool" in error and "the user of 1 tape with no user id" in error
    assert len(tasks_left()) == 4


@pytest.mark.parametrize("options", [(), ("--raw",)])
def test_a_case_does_not_name_the_user(otel, workdir, cli, options):
    with taskspan.record("raw.tape.jsonl"), taskspan.agent("clerk", brief="Hello", user_id="u-7"):
        pass
    cli("case", "raw.tape.jsonl", *options)
    assert "u-7" in Path("raw.tape.jsonl").read_text()
    assert not [path for path in Path("cases").iterdir() if "u-7" in path.read_text()]
