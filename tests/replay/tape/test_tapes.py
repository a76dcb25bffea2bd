"""The file: what is on it, what is not, and what becomes of a damaged one."""

import json
import os
import stat
import time

import anthropic
import pytest
from support import processes
from support.api import HELLO, Api, ask, error, message, turn
from support.telemetry import Telemetry

import taskspan
from taskspan import record, replay

ORGANIZATION = "1f2e3d4c-aaaa-4bbb-8ccc-123456789abc"
KEY = "sk-ant-api03-" + "k" * 40

add = taskspan.tool(name="add")(lambda a, b: a + b)


def test_it_is_private_and_never_replaced_silently(tmp_path):
    tape = tmp_path / "new" / "tape"
    with record(tape):
        add(1, 2)
    first = tape.read_bytes()
    assert [stat.S_IMODE(each.stat().st_mode) for each in (tape, tape.parent)] == [0o600, 0o700]

    with pytest.raises(FileExistsError, match="overwrite=True"), record(tape):
        pass
    assert tape.read_bytes() == first

    tape.chmod(0o644)
    with record(tape, overwrite=True):
        pass
    assert (b"add" in tape.read_bytes(), stat.S_IMODE(tape.stat().st_mode)) == (False, 0o600)


def test_it_is_unmasked_and_holds_no_key_header_or_organization(tape):
    Telemetry().instrument(content="masked")
    limited = error(429, "rate_limit_error", f"Over the limit (org: {ORGANIZATION})")
    client = Api(limited).client(api_key=KEY, default_headers={"x-gateway": "gateway-secret"})
    servers = [{"type": "url", "name": "crm", "url": "https://crm.example", "authorization_token": "mcp-secret"}]

    @taskspan.agent("a")
    def work(client, key, email):
        ask(client, extra_body={"mcp_servers": servers}, extra_headers={"x-own": "header-secret"})

    with record(tape), pytest.raises(anthropic.RateLimitError):
        work(client, KEY, "ana@example.com")

    written = tape.read_text()
    assert "ana@example.com" in written and "Over the limit" in written
    assert [each for each in (ORGANIZATION, KEY, "-secret", "retry-after") if each in written] == []
    with replay(tape, model="recorded"), pytest.raises(anthropic.RateLimitError):
        work(client, KEY, "ana@example.com")


@pytest.mark.parametrize("window", [1000, 20])
def test_its_size_is_linear_in_the_conversation(tape, window):
    def size(turns):
        client, messages = Api(lambda body: message(f"{time.time_ns()}" * 30)).client(), list(HELLO)
        with record(tape, overwrite=True), taskspan.agent("a"):
            for _ in range(turns):
                messages += turn(ask(client, messages=messages[-window:], system="Be brief. " * 500))
        return tape.stat().st_size

    assert size(80) < 2.1 * size(40) < 300_000


@pytest.mark.slow
def test_a_crash_leaves_it_usable(tape, caplog):
    script = f"import os, taskspan\nwith taskspan.record({str(tape)!r}), taskspan.agent('a'):\n"
    script += "    taskspan.tool(name='add')(lambda a, b: 'recorded')(1, 2)\n    os.kill(os.getpid(), 9)"
    processes.python(script, status=-9)
    tape.write_bytes(tape.read_bytes() + b'{"type":"tool","id":9,"na')

    with replay(tape), taskspan.agent("a"):
        assert add(1, 2) == "recorded"
    assert "line 4 is cut short" in caplog.text


def test_a_tape_that_cannot_be_written_costs_one_warning(tape, caplog):
    with record(tape):
        tape.unlink()
        assert add(1, 2) + add(3, 4) == 10

    assert ["Recording to" in warning for warning in caplog.messages] == [True]
    assert not tape.exists()


def test_line_ends_a_bom_and_blank_lines_change_nothing(tape):
    with record(tape):
        add(1, 2)
    tape.write_bytes(b"\xef\xbb\xbf" + tape.read_bytes().replace(b"\n", b"\r\n\r\n"))

    with replay(tape):
        assert taskspan.tool(name="add")(lambda a, b: 0)(1, 2) == 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda lines: ['{"taskspan_tape": 2}', *lines[1:]], "version 2, newer.*upgrade"),
        (lambda lines: lines[1:], "is not a tape"),
        (lambda lines: [], "is not a tape"),
        (lambda lines: [lines[0], lines[1][:20], *lines[2:]], "damaged at line 2: it is not JSON"),
        (lambda lines: [lines[0], *lines[2:]], "damaged at line 2: it refers to something that is missing"),
        (lambda lines: [*lines, '{"type": "tool", "id": "x"}'], "damaged at line 5"),
        (lambda lines: [*lines, "[" * 100_000], "damaged at line 5"),
    ],
)
def test_a_damaged_or_newer_tape_gets_a_clear_error(tape, change, words):
    with record(tape), taskspan.agent("a"):
        add(1, 2)
    tape.write_text("".join(f"{line}\n" for line in change(tape.read_text().splitlines())))

    with pytest.raises(ValueError, match=words), replay(tape):
        pass


class TestEveryTask:
    @pytest.fixture
    def folder(self, tmp_path, monkeypatch):
        monkeypatch.setenv("TASKSPAN_RECORD", str(tmp_path / "tapes"))
        return tmp_path / "tapes"

    @staticmethod
    def task(name="a"):
        with taskspan.agent(name) as run, taskspan.agent("sub"):
            add(1, 2)
        return f"{run.trace_id}.tape.jsonl"

    def test_gets_a_tape_named_by_its_trace_id(self, folder):
        Telemetry().instrument()
        names = {self.task(), self.task()}
        add(3, 4)
        with replay(folder / min(names)):
            self.task()

        assert set(os.listdir(folder)) == names and len(names) == 2

    def test_tasks_of_one_trace_share_its_tape(self, folder):
        with Telemetry().instrument().tracer.start_as_current_span("request"):
            (name,) = {self.task("a"), self.task("b")}

        with replay(folder / name):
            self.task("b"), self.task("a")
        assert json.loads((folder / name).read_text().splitlines()[0])["taskspan_tape"] == 1

    def test_with_no_provider_tasks_still_get_a_tape_each(self, folder):
        taskspan.instrument()
        self.task(), self.task()

        assert len(os.listdir(folder)) == 2

    def test_retention_deletes_only_old_tapes(self, folder, monkeypatch):
        Telemetry().instrument()
        old, foreign = folder / self.task(), folder / f"{'a' * 32}.tape.jsonl"
        foreign.write_text("mine")
        for each in (old, foreign):
            os.utime(each, (0, time.time() - 3 * 86400))
        monkeypatch.setenv("TASKSPAN_RETENTION_DAYS", "2")
        taskspan.instrument()

        assert {self.task(), foreign.name} == set(os.listdir(folder))

    def test_a_folder_that_cannot_be_made_costs_one_warning(self, folder, caplog):
        folder.write_text("a file")
        Telemetry().instrument()
        self.task(), self.task()

        assert len(caplog.messages) == 1
