"""`taskspan push` and `taskspan doctor`."""

from pathlib import Path

import pytest
from support.api import Api, ask

import taskspan
from taskspan._pricing.prices import Prices
from taskspan._sources.anthropic.clients import sdk_models


def two_spans(service):
    with service.task():
        service.spans(1)
    service.stop()


def write_traces(start):
    for _ in range(2):
        two_spans(start(taskspan.JSONLExporter()))
    return sorted(Path("traces").iterdir())


def test_push_sends_trace_files_and_leaves_them(cli, start, either):
    files = write_traces(start)
    with either.up():
        assert "Sent 4 spans" in cli("push").out

    assert {span.trace_id.hex() for span in either.spans} == {file.stem for file in files if file.exists()}


def test_push_names_a_damaged_line_and_sends_the_rest(cli, start, receiver):
    file, _ = write_traces(start)
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n\r\n") + b'{"resourceSp\n')
    with receiver.up():
        done = cli("push", status=1)

    assert len(receiver.spans) == 4 and file.name in done.err and "line 3" in done.err


def test_push_sends_no_tape(cli, receiver):
    with taskspan.record("tapes/a.tape.jsonl"):
        ask(Api().client())
    with receiver.up():
        cli("push", "tapes", status=1)

    assert receiver.bodies == []


def test_push_passes_over_a_tape_among_the_trace_files(cli, start, receiver):
    write_traces(start)
    with taskspan.record("traces/a.tape.jsonl"):
        ask(Api().client())
    with receiver.up():
        done = cli("push")

    assert len(receiver.spans) == 4 and done.err == ""


def test_push_to_a_dead_endpoint_says_so_and_keeps_the_spool(cli, start, receiver):
    two_spans(start())

    assert receiver.address in cli.fails("push", "--spool")
    with receiver.up():
        assert [cli.json("push", "--spool")["sent"] for _ in range(2)] == [2, 0]


def test_doctor_on_a_sound_set_up(doctor, either, monkeypatch):
    monkeypatch.setenv("TASKSPAN_FRAMEWORKS", "true")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-key=hunter2")
    monkeypatch.setenv("TASKSPAN_CONTENT", "masked")
    with either.up():
        report = doctor()

    assert {check["status"] for check in report["checks"] if check["topic"] != "prices"} == {"ok"}
    assert (report["settings"]["content"], either.names) == ("masked", ["doctor"])
    assert "anthropic" in report["versions"] and "hunter2" not in str(report)


def test_doctor_gives_each_fault_its_cure(doctor, start, receiver, monkeypatch):
    two_spans(start())
    monkeypatch.setenv("TASKSPAN_CONTENT", "mask")
    rival = Path("logfire-1.dist-info")
    rival.mkdir()
    (rival / "METADATA").write_text("Name: logfire\nVersion: 1\n")
    report = doctor(status=1)

    found = {check["topic"]: check for check in report["checks"] if check["status"] != "ok"}
    assert set(found) - {"prices", "framework"} == {"settings", "libraries", "spool", "endpoint"}
    assert all(check["cure"] for check in found.values())
    assert found["spool"]["finding"].startswith("2 spans")


@pytest.mark.slow
def test_doctor_suggests_the_frameworks_setting_without_importing_a_framework(doctor, workdir, monkeypatch):
    def check():
        return next(check for check in doctor()["checks"] if check["topic"] == "framework")

    (workdir / "crewai.py").write_text("raise SystemExit('imported')")
    suggestion = check()
    assert "crewai" in suggestion["finding"]
    assert "frameworks=True" in suggestion["cure"]
    monkeypatch.setenv("TASKSPAN_FRAMEWORKS", "true")
    assert check()["status"] == "ok"


@pytest.mark.slow
def test_doctor_names_the_agents_whose_modules_it_cannot_find(doctor, workdir, monkeypatch):
    (workdir / "shop" / "desks").mkdir(parents=True)
    (workdir / "shop" / "__init__.py").write_text("raise SystemExit('imported')")
    (workdir / "shop" / "desks" / "support.py").touch()
    wrong = ["shpo.desks.support:answer", "shop.desks.suport:answer", "shop.desks.support.Desk:answer"]
    monkeypatch.setenv("TASKSPAN_AGENTS", ",".join(["shop.desks.support:answer", "wsgiref.util:shift", *wrong]))

    findings = [check["finding"] for check in doctor()["checks"] if check["topic"] == "agents"]
    assert len(findings) == 3
    assert all(entry in finding for entry, finding in zip(wrong, findings, strict=True))


@pytest.mark.slow
def test_doctor_lists_the_sdks_models_that_have_no_price(doctor, monkeypatch, tmp_path):
    def check():
        return next(check for check in doctor()["checks"] if check["topic"] == "prices")

    models = Prices().lacking(sdk_models())
    assert check()["finding"].endswith(f": {', '.join(models)}." if models else "has a price.")

    (tmp_path / "prices.toml").write_text("".join(f'["{name}"]\ninput = 1\noutput = 5\n' for name in models))
    monkeypatch.setenv("TASKSPAN_PRICES", str(tmp_path / "prices.toml"))
    assert check()["status"] == "ok"


def test_doctor_names_the_variables_that_turn_spans_off_or_do_nothing(doctor, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_EXPORTER", "none")
    monkeypatch.setenv("OTEL_BSP_MAX_QUEUE_SIZE", "10")
    notes = str([check["finding"] for check in doctor()["checks"] if check["topic"] == "settings"])

    assert "OTEL_TRACES_EXPORTER is none" in notes and "not support OTEL_BSP_MAX_QUEUE_SIZE" in notes
