import json
import os
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from support import ROOT
from support.model_server import model_server
from support.receiver import Receiver
from support.servers import wait_until

import taskspan
from taskspan._export import drops

PRELUDE = """
import os, signal, sys, time
import anthropic, taskspan
from opentelemetry import metrics, trace

def flush(timeout=30):
    print(taskspan.flush(timeout), flush=True)

def spans(count, prefix="s", **attributes):
    for number in range(count):
        trace.get_tracer("app").start_span(f"{prefix}{number}", attributes=attributes).end()

def steps(count, prefix="s", **attributes):
    spans(count, prefix, **attributes, **{"gen_ai.operation.name": "chat"})

def measure():
    metrics.get_meter("app").create_histogram("work").record(1)

def task(name="a"):
    with taskspan.agent(name):
        hello = [{"role": "user", "content": "Hello"}]
        anthropic.Anthropic().messages.create(model="claude-sonnet-4-6", max_tokens=9, messages=hello)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TASKSPAN_SPOOL_DIR", str(tmp_path / "spool"))


@pytest.fixture
def receiver(monkeypatch):
    receiver = Receiver()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.url)
    return receiver


@pytest.fixture(params=["http/protobuf", "grpc"])
def either(request, receiver, monkeypatch):
    """The receiver, over each protocol in turn."""
    receiver.protocol = request.param
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", request.param)
    return receiver


@pytest.fixture
def hang():
    """An answer that does not come until the test is over."""
    over = threading.Event()
    yield lambda spans: over.wait() and 503
    over.set()


@pytest.fixture
def api(monkeypatch):
    with model_server() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
        yield


@pytest.fixture(scope="session")
def fork_server():
    command = [sys.executable, ROOT / "tests/support/fork_server.py"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "ANTHROPIC_"))}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as server:
        yield server


@pytest.fixture
def process(api, fork_server, tmp_path_factory):
    """Runs a script as a process of its own. It prints what the test wants to know."""

    def run(script, status=0, set_up="taskspan.configure('svc')"):
        outputs = [tmp_path_factory.mktemp("output") / name for name in ("stdout", "stderr")]
        job = {"folder": os.getcwd(), "environment": dict(os.environ), "outputs": list(map(str, outputs))}
        job["source"] = f"{PRELUDE}\n{set_up}\n{textwrap.dedent(script)}"
        print(json.dumps(job), file=fork_server.stdin, flush=True)
        done = subprocess.CompletedProcess(script, int(fork_server.stdout.readline()), *map(Path.read_text, outputs))
        assert done.returncode == status, done.stderr
        assert "Traceback" not in done.stderr and "lost some telemetry" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def doctor(process):
    """Gives the report of `taskspan doctor --json`."""
    script = "from taskspan._cli.app import main; sys.path.append('.'); sys.argv[1:] = ['doctor', '--json']; main()"
    return lambda status=0: json.loads(process(script, status, set_up="").stdout)


class Service:
    """A provider with one of taskspan's exporters, in the test's own process."""

    def __init__(self, exporter=None, name="svc"):
        self.provider = TracerProvider(shutdown_on_exit=False, resource=Resource({"service.name": name}))
        self._exporter = exporter or taskspan.OTLPExporter()
        self.provider.add_span_processor(taskspan.TaskSpanProcessor(self._exporter))
        self.tracer = self.provider.get_tracer("app")

    def stop(self):
        """Like the end of a process, this leaves no thread at work on the spool."""
        self.provider.shutdown()
        if isinstance(self._exporter, taskspan.OTLPExporter):
            wait_until(lambda: not self._exporter._delivery.worker.busy, "the sender to stop")

    def task(self, name="task"):
        attributes = {"gen_ai.operation.name": "invoke_agent", "taskspan.agent.depth": 0}
        return self.tracer.start_as_current_span(name, attributes=attributes)

    def spans(self, count, prefix="s", **attributes):
        """Spans that belong to no task, unless one is open. Gives their names, sorted."""
        for number in range(count):
            self.tracer.start_span(f"{prefix}{number}", attributes=attributes).end()
        return sorted(f"{prefix}{number}" for number in range(count))

    def tasks(self, count, prefix="s", **attributes):
        """Tasks of one span each, so that each is written on its own."""
        return self.spans(count, prefix, **attributes, **{"gen_ai.operation.name": "chat"})

    def flush(self, seconds=30):
        return self.provider.force_flush(seconds * 1000)


@pytest.fixture
def start(monkeypatch):
    """Starts a `Service`. Its shutdown waits for no endpoint, so that a restart during an outage is quick."""
    started = []
    monkeypatch.setattr("taskspan._export.lifecycle.EXIT_SECONDS", 0.3)
    yield lambda *args, **options: started.append(Service(*args, **options)) or started[-1]
    for service in started:
        service.stop()


@pytest.fixture
def patient(monkeypatch):
    """On a busy machine a task's end may not get a lock in time. With this, its spans are always on disk."""
    monkeypatch.setattr("taskspan._export.processor.LOCK_SECONDS", 30)


@pytest.fixture
def dropped():
    """Gives the metric of dropped spans, by reason."""
    drops.report()
    reader = InMemoryMetricReader()
    drops.report_to(MeterProvider([reader], shutdown_on_exit=False))

    def read():
        data = reader.get_metrics_data()
        points = data.resource_metrics[0].scope_metrics[0].metrics[0].data.data_points if data else ()
        return {point.attributes["taskspan.drop.reason"]: point.value for point in points}

    yield read
    drops.report_to(None)


@pytest.fixture
def spool_file():
    return lambda: next(Path("spool").glob("*.spool"))
