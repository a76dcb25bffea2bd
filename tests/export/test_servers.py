"""A small service on the real servers: every request is answered, and a graceful stop delivers everything."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.servers import fetch, free_addresses, wait_until

pytestmark = [pytest.mark.any_version, pytest.mark.slow]

REQUESTS = 8
SERVICE = """
import os

def set_up():
    if os.environ["TRACED"]:
        import taskspan
        taskspan.configure("svc")

def answer():
    if not os.environ["TRACED"]:
        return b"Hi"
    import anthropic, taskspan
    with taskspan.agent("a"):
        hello = [{"role": "user", "content": "Hello"}]
        reply = anthropic.Anthropic().messages.create(model="claude-sonnet-4-6", max_tokens=9, messages=hello)
    return reply.content[0].text.encode()
"""
WSGI = """
set_up()

def app(environ, start_response):
    start_response("200 OK", [])
    return [answer() if environ["PATH_INFO"] == "/ask" else b"up"]
"""
ASGI = """
import asyncio

async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        while (event := (await receive())["type"]) == "lifespan.startup":
            set_up()
            await send({"type": f"{event}.complete"})
        return await send({"type": f"{event}.complete"})
    body = await asyncio.to_thread(answer) if scope["path"] == "/ask" else b"up"
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})
"""
CELERY = """
import celery, pathlib

set_up()
app = celery.Celery(broker="filesystem://")
folders = dict.fromkeys(["data_folder_in", "data_folder_out", "control_folder"], "queue")
app.conf.broker_transport_options = {**folders, "control_folder": "control", "polling_interval": 0.05}

@app.task(name="ask")
def ask(number):
    pathlib.Path(f"answer-{number}").write_bytes(answer())
"""


@contextlib.contextmanager
def server(source, *command, traced=True):
    """Run a server, and stop it gracefully when the block ends."""
    Path("service.py").write_text(source)
    environment = {**os.environ, "TRACED": "yes" if traced else "", "HOME": os.getcwd(), "PYTHONPATH": os.getcwd()}
    options = {"env": environment, "stderr": subprocess.STDOUT, "start_new_session": True}
    with open("log", "w") as log, subprocess.Popen([sys.executable, "-m", *command], stdout=log, **options) as process:
        try:
            yield process
            process.terminate()
            process.wait(60)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            print(Path("log").read_text())
    assert "Traceback" not in Path("log").read_text() and "taskspan " not in Path("log").read_text()


def serve(source, command, traced=True):
    """Gives the exit status. `command` has `{host}` and `{port}` in it."""
    host, port = free_addresses(1)[0].split(":")
    with server(source, *command.format(host=host, port=port).split(), traced=traced) as process:
        wait_until(lambda: fetch(f"http://{host}:{port}/health"), "the server to start", timeout=90)
        assert [fetch(f"http://{host}:{port}/ask") for _ in range(REQUESTS)] == [b"Hi"] * REQUESTS
    return process.returncode


def assert_delivered(receiver):
    assert receiver.names == ["chat claude-sonnet-4-6"] * REQUESTS + ["invoke_agent a"] * REQUESTS
    assert receiver.count("taskspan.task.duration") == REQUESTS


@pytest.mark.parametrize(
    "options",
    [
        "-k sync --max-requests 5",
        "-k sync --preload --workers 2 --max-requests 2",
        "-k gthread --threads 4",
        "-k gthread --threads 4 --preload --workers 2",
        "-k gevent",
        "-k gevent --preload --workers 2 --max-requests 3",
    ],
)
def test_gunicorn(api, receiver, options):
    command = f"gunicorn service:app --bind {{host}}:{{port}} {options}"
    with receiver.up():
        assert serve(SERVICE + WSGI, command) == 0

    assert_delivered(receiver)


def test_gunicorn_with_gevent_patched_before_the_fork(api, receiver):
    patch = "from gevent import monkey; monkey.patch_all()"
    command = "gunicorn service:app --bind {host}:{port} -k gevent --preload --workers 2"
    with receiver.up():
        assert serve(patch + SERVICE + WSGI, command) == 0

    assert_delivered(receiver)


@pytest.mark.parametrize("set_up", ["set_up()", ""], ids=["on import", "in the lifespan"])
def test_uvicorn(api, receiver, set_up):
    command = "uvicorn service:app --host {host} --port {port} --loop uvloop --lifespan on"
    with receiver.up():
        status = serve(SERVICE + set_up + ASGI, command)

    assert status == serve(SERVICE + ASGI, command, traced=False)
    assert_delivered(receiver)


def test_celerys_prefork_pool(api, receiver, monkeypatch):
    monkeypatch.setenv("TRACED", "")
    Path("queue").mkdir()
    producer = {"__name__": "service"}
    exec(SERVICE + CELERY, producer)
    for number in range(REQUESTS):
        producer["app"].send_task("ask", [number])
    options = "--pool prefork --concurrency 2 --max-tasks-per-child 3 --without-mingle --without-gossip"
    with receiver.up(), server(SERVICE + CELERY, "celery", "-A", "service", "worker", *options.split()) as process:
        wait_until(lambda: len(list(Path().glob("answer-*"))) == REQUESTS, "the answers", timeout=90)

    assert process.returncode == 0 and {path.read_bytes() for path in Path().glob("answer-*")} == {b"Hi"}
    assert_delivered(receiver)
