"""Stuck, killed and resumed tasks in processes of their own, as files and a back end show them."""

import os
import stat
import threading
import time
from contextlib import suppress
from glob import glob
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.jaeger import tags_of
from support.model_server import Handler
from support.runs import spans_in
from support.servers import serving, wait_until

import taskspan
from taskspan._base import processes
from taskspan._cli.commands import show

pytestmark = [pytest.mark.any_version, pytest.mark.slow]

SET_UP = """
from pathlib import Path
from taskspan._base.time_limits import time_limits
time_limits.first_copy = time_limits.longest_tick = time_limits.shortest_tick = 0.05
taskspan.configure("svc", directory="traces", content="masked")

import importlib
http = importlib.import_module(anthropic.DefaultHttpxClient.__mro__[1].__module__.partition(".")[0])
USE = {"type": "tool_use", "id": "toolu_1", "name": "refund", "input": {"to": "ada@example.com"}}

def ask(*results, meanwhile=lambda: None):
    def answer(request):
        meanwhile()
        content, stop = ([], "end_turn") if results else ([USE], "tool_use")
        usage = {"input_tokens": 1000, "output_tokens": 100}
        message = {"id": "m", "type": "message", "role": "assistant", "model": "claude-sonnet-4-6", "usage": usage}
        return http.Response(200, json={**message, "content": content, "stop_reason": stop})

    client = anthropic.Anthropic(http_client=http.Client(transport=http.MockTransport(answer)))
    history = [{"role": "assistant", "content": [USE]}, {"role": "user", "content": list(results)}] if results else []
    messages = [{"role": "user", "content": "Hi"}, *history]
    client.messages.create(model="claude-sonnet-4-6", max_tokens=9, messages=messages)

def result(**fields):
    return {"type": "tool_result", "tool_use_id": "toolu_1", "content": "ok", **fields}

@taskspan.tool
def refund(to):
    return "refunded"

def wait():
    while not os.path.exists("go"):
        time.sleep(0.02)
    if Path("go").read_text() == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
"""
STUCK = """
with trace.get_tracer("app").start_as_current_span("POST /chat"):
    with taskspan.agent("support", task_id="T1", brief="Refund ada@example.com"):
        ask()
        refund("ada@example.com")
        taskspan.label(tenant="acme")
        taskspan.tool(name="report")(wait)()
        ask(result(is_error=True))
"""
NAMES = ["POST /chat", "chat claude-sonnet-4-6", "execute_tool refund", "execute_tool report", "invoke_agent support"]


@pytest.fixture(autouse=True)
def wide_terminal(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")


def written():
    texts = []
    for path in [*Path("traces").glob("*.jsonl"), *copies_on_disk()]:
        with suppress(FileNotFoundError):
            texts.append(path.read_text())
    return "".join(texts)


def copies_on_disk():
    return [Path(path) for path in glob("traces/*.open/*.span")]


@pytest.fixture
def stuck(process):
    """Starts a script, and waits until its copies are on disk. `go` lets it run on, or kills it."""
    threads, errors = [], []

    def go(how=""):
        Path("next").write_text(how)
        Path("next").replace("go")
        threads.pop().join()
        assert not errors

    def run(*args):
        try:
            process(*args)
        except AssertionError as error:
            errors.append(error)

    def start(status=0, script=STUCK, until="execute_tool report", copies=4):
        threads.append(threading.Thread(target=run, args=(script, status, SET_UP)))
        threads[0].start()
        wait_until(lambda: errors or (until in written() and len([*Path().glob("spool/*/*.span")]) == copies), "copies")
        assert not errors

    yield SimpleNamespace(start=start, go=go)
    if threads:
        go()


def test_a_stuck_task_shows_what_it_waits_on_and_then_ends_as_ever(stuck, cli, receiver, monkeypatch):
    with receiver.up():
        stuck.start()
        (task,) = cli.json("list", "--status", "unfinished")
        assert (task["agent"], task["running"], task["labels"]) == ("support", True, {"tenant": "acme"})
        assert (task["tool_calls"], task["cost_usd"]) == (2, 0.0045)
        assert "unfinished: running" in cli("list").out
        shown = cli("show", "--full").out
        assert "It has been waiting on tool report for" in shown and "refunded" in shown
        assert "Refund " in shown and "ada@example.com" not in written()
        assert cli.json("push", "--spool")["refused"] == 0
        assert set(receiver.names) <= {"chat claude-sonnet-4-6"}

        monkeypatch.setattr(show, "time", SimpleNamespace(sleep=lambda _: stuck.go()))
        running, _, ended = cli("show", "--follow").out.rpartition("support task T1")
        assert "still running" in running and "unfinished" not in ended and "2 tool calls (1 failed)" in ended
        assert sorted(receiver.names) == sorted([*NAMES, NAMES[1]])
        assert cli.json("push", "traces")["sent"] == 6
    assert not [*Path().glob("*/*.open")]
    (file,) = Path("traces").iterdir()
    assert sorted(span["name"] for span in spans_in(file)) == sorted([*NAMES, NAMES[1]])


def test_slow_model_calls_are_in_the_file_once(process, monkeypatch):
    copied = []

    class SlowModel(Handler):
        def do_POST(self):
            copied.append(wait_until(lambda: len(copies_on_disk()) == 2, "copies of the agent and the call"))
            super().do_POST()

    with serving(SlowModel) as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        process("task('a'); task('b')")

    names = sorted([span["name"] for span in spans_in(file)] for file in Path("traces").iterdir())
    assert copied == [True, True]
    assert names == [[NAMES[1], "invoke_agent a"], [NAMES[1], "invoke_agent b"]]


@pytest.fixture
def first_step(stuck):
    """The trace file of a task that is still in its first step, so that no span of it has ended."""
    script = "with taskspan.agent('support', task_id='T1', user_id='ada'): taskspan.tool(name='report')(wait)()"
    stuck.start(-9, script, copies=0)
    wait_until(lambda: len(copies_on_disk()) == 2, "both copies")
    (file,) = wait_until(lambda: glob("traces/*.jsonl"), "the trace file")
    yield Path(file)
    if not Path("go").exists():
        stuck.go("kill")


def test_a_task_with_no_ended_span_is_read_from_its_folder_its_file_or_a_link(first_step, cli):
    Path("latest").symlink_to(first_step)
    assert spans_in(first_step) == []
    for where in ("traces", str(first_step), "latest"):
        for run in ("last", "T1", first_step.stem[:8]):
            task = cli.json("show", run, "--from", where)
            assert (task["running"], task["tool_calls"], task["warnings"]) == (True, 1, [])
        assert [task["task_id"] for task in cli.json("list", "--user", "ada", "--from", where)] == ["T1"]
        assert "1 task" in cli("stats", "--from", where).out
        assert [task.status for task in taskspan.read(where)] == ["unfinished"]


def test_copies_are_private(first_step):
    copy = copies_on_disk()[0]
    modes = [stat.S_IMODE(path.stat().st_mode) for path in (first_step, copy, copy.parent, first_step.parent)]
    assert modes == [0o600, 0o600, 0o700, 0o700]


@pytest.fixture(params=["with its file", "with its file deleted by hand"])
def killed(first_step, stuck, request):
    stuck.go("kill")
    if request.param != "with its file":
        first_step.unlink()


@pytest.mark.parametrize("option", [("--user", "ada"), ("--task", "T1"), ("--older-than", "2999-01-01")])
def test_prune_deletes_the_copies(killed, cli, option):
    size = sum(path.stat().st_size for path in Path("traces").glob("*.open/*"))
    assert cli.json("prune", *option, "--dry-run")["bytes"] == size
    assert len(copies_on_disk()) == 2
    cli("prune", *option)
    assert os.listdir("traces") == []


def test_push_sends_the_copies_once_however_they_are_named(killed, cli, receiver):
    with receiver.up():
        for paths in (["traces"], glob("traces/*")):
            assert cli.json("push", *paths)["sent"] == 2


@pytest.mark.parametrize("limit", [{"max_days": 2}, {"max_bytes": 1000}])
def test_retention_deletes_the_copies_and_nothing_else(killed, start, limit):
    notes = copies_on_disk()[0].with_name("notes.txt")
    notes.write_text("mine")
    for path in Path("traces").rglob("*"):
        os.utime(path, (0, time.time() - 3 * 86400))

    service = start(taskspan.JSONLExporter("traces", **limit))
    service.tasks(1)
    service.stop()
    assert list(notes.parent.iterdir()) == [notes]
    assert [span["name"] for file in Path("traces").glob("*.jsonl") for span in spans_in(file)] == ["s0"]


def test_a_damaged_copy_costs_only_itself(killed, cli):
    (tool,) = [copy for copy in copies_on_disk() if "execute_tool" in copy.read_text()]
    tool.write_bytes(tool.read_bytes()[:200])

    task = cli.json("show")
    assert (task["agent"], task["tool_calls"], len(task["warnings"])) == ("support", 0, 1)


def test_pushing_files_leaves_out_what_still_runs(stuck, cli, receiver):
    with receiver.up():
        stuck.start(-9)
        assert cli.json("push", "traces")["sent"] == 1
        stuck.go("kill")
        assert cli.json("push", "traces")["sent"] == 5


def test_a_killed_task_is_in_its_file_and_the_next_process_sends_it_once(stuck, process, cli, receiver):
    with receiver.up():
        stuck.start(-9)
        wait_until(lambda: receiver.names and not cli.json("push", "--spool")["sent"], "the model call")
        stuck.go("kill")
        process("")
        process("")
    assert sorted(receiver.names) == NAMES
    assert "unfinished: process died" in cli("list").out
    shown = cli("show", "--follow").out
    assert "process died" in shown and "waiting on tool report" in shown
    steps = {step["name"]: step["unfinished"] for step in cli.json("show")["steps"]}
    assert steps == {NAMES[4]: True, NAMES[1]: False, NAMES[2]: False, NAMES[3]: True}


def test_a_model_call_that_never_ended_has_an_unknown_cost(stuck, cli):
    stuck.start(-9, "with taskspan.agent('support'): ask(meanwhile=wait)", until="chat claude", copies=0)
    stuck.go("kill")
    (task,) = cli.json("list")
    assert (task["turns"], task["partial_calls"], task["cost_usd"]) == (1, 1, None)
    assert "waiting on a call to claude-sonnet-4-6" in cli("show").out


def test_a_forked_worker_that_dies_in_its_first_step_is_sent_by_its_living_parent(process, receiver):
    script = """
    if not (child := os.fork()):
        with taskspan.agent("worker"):
            time.sleep(60)
    while not [*Path().glob("spool/*/*.span")]:
        time.sleep(0.02)
    os.kill(child, signal.SIGKILL)
    os.wait()
    while [*Path().glob("spool/*.open")]:
        taskspan.flush()
    """
    set_up = "from taskspan._export.otlp import span_delivery; span_delivery._DEAD_PROCESSES_SECONDS = 0" + SET_UP
    with receiver.up():
        process(script, set_up=set_up)
    assert receiver.names == ["invoke_agent worker"]


def test_jaeger_shows_a_killed_task_with_its_root(stuck, cli, jaeger, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", jaeger.otlp_endpoint)
    stuck.start(-9)
    stuck.go("kill")
    cli("push", "--spool")
    trace_id = cli.json("show")["trace_id"]
    spans = {span["operationName"]: span for span in jaeger.wait_for(trace_id, 5)["spans"]}
    assert [name for name in NAMES if tags_of(spans[name]).get("taskspan.unfinished")] == [NAMES[0], *NAMES[3:]]
    assert not spans["POST /chat"]["references"]
    assert tags_of(spans["execute_tool refund"])["gen_ai.tool.call.result"] == '"refunded"'
    task = cli.json("show", trace_id, "--from", jaeger.url)
    assert (task["status"], task["running"], task["tool_calls"]) == ("unfinished", False, 2)


@pytest.mark.parametrize("source", ["files", "jaeger"])
def test_a_task_resumed_twice_in_other_processes(process, cli, source, request, monkeypatch):
    jaeger = request.getfixturevalue("jaeger") if source == "jaeger" else None
    if jaeger:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", jaeger.otlp_endpoint)
    state = None
    for work in ("ask()", "ask(result(is_error=True))", "ask(result()); 1 / 0"):
        script = f"""
        import contextlib, json
        with contextlib.suppress(ZeroDivisionError), taskspan.agent("support", resume={state!r}) as run:
            {work}
            print(json.dumps(run.pause()))
        flush()
        """
        state = process(script, set_up=SET_UP).stdout.splitlines()[0]
        assert [task["status"] for task in cli.json("list")] == ["failed" if "/" in work else "paused"]

    trace_id = cli.json("show")["trace_id"]
    where = ("--from", jaeger.url if jaeger and jaeger.wait_for(trace_id, 7) else "traces")
    task = cli.json("show", trace_id, *where)
    assert [task[name] for name in ("status", "turns", "tool_calls", "tool_errors")] == ["failed", 3, 1, 1]
    assert (task["cost_usd"], task["missing_calls"]) == (0.0135, 0) and task["paused_s"] > 0
    assert task["duration_s"] == pytest.approx(
        sum(each["duration_s"] for each in task["steps"] if each["kind"] == "agent")
    )
    assert " worked, " in cli("show", trace_id, *where).out


def test_a_part_that_failed_can_be_tried_again_and_a_disconnect_is_listed(process, cli):
    script = """
    with taskspan.agent("support") as run:
        state = run.pause()
    try:
        with taskspan.agent("support", resume=state):
            raise KeyError
    except KeyError:
        next(taskspan.agent("support", resume=state)(lambda: (word for word in "ab"))())
    """
    process(script, set_up=SET_UP)
    assert [task["status"] for task in cli.json("list")] == ["ok"] and "disconnected" in cli("list").out


def test_only_a_process_of_this_machine_is_known_to_run_or_be_dead():
    machine, pid, start = processes.own_name().split(":")
    assert processes.is_running(processes.own_name()) is True
    assert not start or processes.is_running(f"{machine}:{pid}:{start}0") is False
    for name in (f"elsewhere:{pid}:{start}", f"{machine}:0:", f"{machine}:-1:", ""):
        assert processes.is_running(name) is None
