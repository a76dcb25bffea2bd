import textwrap
import threading
from pathlib import Path

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from support import processes
from support.model_server import model_server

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
def spool_in_workdir(workdir, monkeypatch):
    monkeypatch.setenv("TASKSPAN_SPOOL_DIR", str(workdir / "spool"))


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


@pytest.fixture
def process(api):
    """Runs a script as a process of its own. It prints what the test wants to know."""

    def run(script, status=0, set_up="taskspan.configure('svc')"):
        done = processes.python(f"{PRELUDE}\n{set_up}\n{textwrap.dedent(script)}", status)
        assert "Traceback" not in done.stderr and "lost some telemetry" not in done.stderr, done.stderr
        return done

    return run


@pytest.fixture
def patient(time_limits):
    """On a busy machine a task's end may not get a lock in time. With this, its spans are always on disk."""
    time_limits.lock = 30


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
