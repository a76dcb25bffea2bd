"""The spool's caps, its sharing, and what damage to it costs."""

import random
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from support import ROOT
from support.servers import wait_until

import taskspan
from taskspan._export.otlp import spool, spool_format
from taskspan._export.otlp.config import Endpoint, resolve

pytestmark = pytest.mark.any_version

SECTOR = 512


def test_the_size_cap_drops_the_oldest_and_counts_them(start, receiver, dropped, caplog):
    service = start(taskspan.OTLPExporter(max_bytes=500_000))
    service.tasks(200, text="x" * 10_000)
    service.flush(0.2), service.stop()
    size = sum(path.stat().st_size for path in Path("spool").iterdir())
    with receiver.up():
        assert start().flush()

    assert size <= 500_000 and "s199" in receiver.names and "s0" not in receiver.names
    assert sum(dropped().values()) == 200 - len(receiver.spans) and "spool_full" in dropped()
    assert caplog.text.count("reached its size cap") == 1


def test_the_age_cap(start, receiver, dropped, monkeypatch):
    down = start()
    down.spans(3), down.stop()
    monkeypatch.setattr("taskspan._base.clock.time_ns", lambda: time.time_ns() + 8 * 86400 * 10**9)
    with receiver.up():
        assert not start().flush()

    assert (receiver.names, dropped()) == ([], {"expired": 3})


def test_a_folder_that_cannot_be_made_falls_back_to_memory(start, receiver, caplog):
    Path("spool").touch()
    with receiver.up():
        service = start()
        names = service.spans(100)
        assert service.flush()
        service.stop()

    assert (receiver.names, len(caplog.records)) == (names, 1)


def test_that_memory_is_bounded_and_each_loss_is_counted(start, receiver, dropped):
    Path("spool").touch()
    service = start(taskspan.OTLPExporter(max_bytes=500_000))
    service.spans(200, text="x" * 10_000), service.stop()

    assert (sum(dropped().values()), set(dropped())) == (200, {"memory_full", "exit"})


def test_a_task_does_not_wait_for_a_spool_that_another_process_has_locked(start, receiver, spool_file):
    with receiver.up():
        service = start()
        names = service.tasks(1, "before")
        assert service.flush()
        with closing(sqlite3.connect(spool_file(), isolation_level=None)) as other:
            other.execute("BEGIN EXCLUSIVE")
            names += service.tasks(20)
        assert service.flush()

    assert receiver.names == names


def test_a_service_sends_what_it_left_under_an_old_key_and_nothing_of_another_service(start, receiver):
    for name in ("ours", "theirs"):
        down = start(taskspan.OTLPExporter(headers={"key": f"old {name}"}), name)
        down.spans(1, name), down.stop()
    with receiver.up():
        service = start(taskspan.OTLPExporter(headers={"key": "new"}), "ours")
        service.spans(1, "new")
        assert service.flush()

    assert receiver.names == ["new0", "ours0"]


@pytest.mark.parametrize("header", ["X-MLflow-Experiment-Id", "x-project-name", "space_id", "x-scope-orgid"])
def test_a_backlog_waits_for_its_own_project_whatever_the_key(start, receiver, header):
    def service(project, key):
        return start(taskspan.OTLPExporter(headers={header: project, "x-project-token": key}))

    down = service("production", "old")
    down.spans(1, "backlog"), down.stop()
    with receiver.up():
        for project, expected in (("staging", ["staging0"]), ("production", ["backlog0", "production0"])):
            receiver.spans.clear()
            running = service(project, "new")
            running.spans(1, project)
            assert running.flush() and receiver.names == expected


@pytest.mark.parametrize("sender", ["service", "push"])
def test_each_project_takes_its_own_from_a_spool_that_they_shared(cli, start, receiver, monkeypatch, sender):
    with monkeypatch.context() as older_release:
        older_release.setattr(Endpoint, "identity", Endpoint.older_identity)
        services = {project: start(taskspan.OTLPExporter(headers={"x-project-name": project})) for project in "ab"}
        for project, down in services.items():
            down.tasks(2, project), down.stop()
    assert len(spool.files_in(Path("spool"))) == 1
    with receiver.up():
        for project in ("b", "a"):
            receiver.spans.clear()
            monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", f"x-project-name={project}")
            if sender == "push":
                cli.forked("push", "--spool")
            else:
                assert start().flush()
            assert receiver.names == [f"{project}0", f"{project}1"]


def test_a_project_still_knows_the_file_and_the_account_that_older_releases_gave_it():
    endpoint = resolve("traces", "http://localhost:4318", headers={"x-project-name": "a", "x-tenant": "b", "key": "c"})

    assert (endpoint.older_identity, endpoint.account) == ("d8ad7ad60ebe53da", 3949173226)


def test_the_work_of_a_task_does_not_grow_with_another_services_backlog(start, receiver, spool_file, monkeypatch):
    down = start(taskspan.OTLPExporter(headers={"key": "theirs"}), "theirs")
    down.spans(1), down.stop()
    with closing(sqlite3.connect(spool_file())) as database, database:
        (id_, *rest) = database.execute("SELECT * FROM parcels").fetchone()
        database.executemany(spool_format.INSERT, ((id_ - number, *rest) for number in range(1, 20_000)))
    instructions, prepare = [], spool_format.prepare

    def counting(connection):
        prepare(connection)
        connection.set_progress_handler(lambda: instructions.append(100), 100)

    monkeypatch.setattr(spool_format, "prepare", counting)
    with receiver.up():
        service = start()
        service.tasks(1), service.flush(), instructions.clear()
        service.tasks(5)
        assert service.flush()

    assert len(receiver.spans) == 6 and 0 < sum(instructions) < 20_000


def leave_backlog(start):
    """Forty rows: small ones that share a page, and large ones that fill several."""
    down = start()
    names = sorted(down.tasks(30, "small", text="x" * 1200) + down.tasks(10, "large", text="x" * 9000))
    down.stop()
    return names


@pytest.mark.slow
def test_random_damage_costs_only_the_damaged_rows_and_new_spans_always_arrive(
    start, receiver, dropped, spool_file, patient
):
    names = leave_backlog(start)
    path, intact = spool_file(), spool_file().read_bytes()
    losses = []
    with receiver.up():
        for seed in range(60):
            chance = random.Random(seed)
            # The first seeds hit the header, the schema, the pointer map and the roots of the table and the index.
            at = [0, 3584, 4096, 8192, 12288, 16384, 19968][seed] if seed < 7 else None
            at = chance.randrange(0, len(intact), SECTOR) if at is None else at
            junk = chance.randbytes(SECTOR) if seed % 3 == 2 else bytes(SECTOR)
            shutil.rmtree("spool"), Path("spool").mkdir(), receiver.spans.clear()
            path.write_bytes(intact[:at] + junk + intact[at + SECTOR :])
            counted = dropped().get("damaged", 0)

            service = start()
            service.tasks(1, "new")
            flushed = service.flush()
            service.stop()

            old = [span for span in receiver.spans if span.name != "new0"]
            lost = len(set(names) - {span.name for span in old})
            assert "new0" in receiver.names, seed
            assert all(set(span.attributes[0].value.string_value) == {"x"} for span in old), seed
            assert len(old) + lost == 40 and not (lost and flushed), seed
            assert lost <= dropped().get("damaged", 0) - counted <= max(lost, 1), seed
            # A page holds at most four of these rows.
            assert lost <= 4, seed
            losses.append(lost)

    assert sum(map(bool, losses)) > 20


@pytest.mark.parametrize("harm", ["deleted", "cut short"])
def test_harm_to_a_spool_in_use_is_counted_and_fails_one_flush(start, receiver, dropped, spool_file, patient, harm):
    service = start()
    service.tasks(40, text="x" * 1200)
    if harm == "deleted":
        spool_file().unlink()
    else:
        with open(spool_file(), "r+b") as file:
            file.truncate(spool_file().stat().st_size // 2)
    service.tasks(1, "new")
    with receiver.up():
        assert [service.flush(), service.flush()] == [False, True]

    assert "new0" in receiver.names and dropped() == {"damaged": 41 - len(receiver.spans)}


def test_doctor_shows_damage_and_push_saves_the_rest(cli, doctor, start, receiver, spool_file, patient):
    def spool_checks(status):
        checks = doctor(status)["checks"]
        return [(check["status"], "damaged" in check["finding"]) for check in checks if check["topic"] == "spool"]

    leave_backlog(start)
    content = spool_file().read_bytes()
    at = content.index(b"x" * 2000)
    spool_file().write_bytes(content[:at] + bytes(SECTOR) + content[at + SECTOR :])
    with receiver.up():
        assert spool_checks(1) == [("fault", True)]
        pushed = cli.forked.json("push", "--spool", status=1)
        assert spool_checks(0) == [("note", True)]

    assert pushed["sent"] == 39 and "1 span lost" in pushed["warnings"][0]


def test_a_service_delivers_the_spool_that_the_first_release_left(start, receiver):
    Path("spool").mkdir()
    path = spool.path_for(resolve("traces"), Path("spool"))
    shutil.copy(ROOT / "tests/compat/samples/spool-1.spool", path)
    with closing(sqlite3.connect(path)) as database, database:
        # The sample is far past the age cap, and was written for another port.
        database.execute("UPDATE parcels SET expires = 1e12, account = ?", [resolve("traces").account])
    with receiver.up():
        start(taskspan.OTLPExporter(max_days=1e6))
        wait_until(lambda: len(receiver.spans) == 16, "the demo's spans")
