import os
import sys
import tempfile
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import Span
from support import registry
from support.jaeger import running_jaeger
from support.model_server import model_server
from support.telemetry import Telemetry

import taskspan
from taskspan._base import guard
from taskspan._tracing import hooks


@pytest.fixture(scope="session")
def spool_parent(tmp_path_factory):
    return tmp_path_factory.mktemp("spools")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, spool_parent):
    for name in list(os.environ):
        if name.startswith(("OTEL_", "ANTHROPIC_", "TASKSPAN_")) and name != "TASKSPAN_TEST_DATA":
            monkeypatch.delenv(name)
    # pytest's own mktemp lists every earlier test's folder to number the next.
    monkeypatch.setenv("TASKSPAN_SPOOL_DIR", tempfile.mkdtemp(prefix="spool", dir=spool_parent))


@pytest.fixture(autouse=True)
def faults():
    """Fails any test in which the guard fired. A test that means it to, clears this."""
    guard.faults.clear()
    yield guard.faults
    taskspan.uninstrument()
    assert not guard.faults


@pytest.fixture(autouse=True)
def conventions(monkeypatch):
    """Fails any test in which taskspan made a span with a name that is not registered, or a value of the wrong type."""
    problems = []
    end = Span.end

    def checked(span, *args, **kwargs):
        end(span, *args, **kwargs)
        if span.instrumentation_scope and span.instrumentation_scope.name.startswith(("taskspan", "com.anthropic")):
            problems.extend(registry.span_problems(span))

    monkeypatch.setattr(Span, "end", checked)
    yield
    assert not problems


@pytest.fixture
def otel():
    """taskspan instrumented on providers of this test's own."""
    telemetry = Telemetry().instrument()
    yield telemetry
    assert not [problem for metric in telemetry.metrics() for problem in registry.metric_problems(metric)]


@pytest.fixture(scope="session")
def jaeger():
    """A real Jaeger 2 that tests share: give yours its own service name, or use `running_jaeger` for an empty one."""
    with running_jaeger() as server:
        yield server


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def user_shell(monkeypatch, tmp_path):
    """An empty folder, with this environment's programs on PATH and a stand-in for the API."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("COLUMNS", "80")
    with model_server() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
        yield tmp_path


@pytest.fixture(autouse=True)
def no_hooks(monkeypatch):
    """Hooks stay installed once a process has used a tape, and most services never do."""
    monkeypatch.setattr(hooks, "installed", None)
