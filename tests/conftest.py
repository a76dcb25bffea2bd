import dataclasses
import gc
import json
import os
import sys
import tempfile
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import Span
from opentelemetry.trace import ProxyTracerProvider, get_tracer_provider
from support import ROOT, registry
from support.cli import InProcessCli
from support.jaeger import running_jaeger
from support.model_server import model_server
from support.receiver import Receiver
from support.service import Service
from support.telemetry import Telemetry

import taskspan
from taskspan._base import guard
from taskspan._base.time_limits import time_limits as limits
from taskspan._content import choices
from taskspan._tracing import hooks

SLOW_FOLDERS = [ROOT / "tests/stack"]
SLOW_FIXTURES = {"browser", "empty_jaeger", "jaeger", "user_shell"}


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What is imported and collected stays for the whole run, so the garbage collector need not walk it again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that are slow by their folder or by a fixture, before `-m` selects among them."""
    for item in items:
        is_in_slow_folder = any(folder in item.path.parents for folder in SLOW_FOLDERS)
        if is_in_slow_folder or SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def spool_parent(tmp_path_factory):
    return tmp_path_factory.mktemp("spools")


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, spool_parent):
    for name in list(os.environ):
        if name.startswith(("OTEL_", "ANTHROPIC_", "TASKSPAN_")) and name != "TASKSPAN_TEST_DATA":
            monkeypatch.delenv(name)
    monkeypatch.setenv("COLUMNS", "80")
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
def no_global_provider():
    """Fails a test that sets the global provider, which cannot be unset. Such a test needs a process of its own."""
    yield
    assert isinstance(get_tracer_provider(), ProxyTracerProvider)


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
    """A real Jaeger 2 that tests share: give yours its own service name, or use `empty_jaeger`."""
    with running_jaeger() as server:
        yield server


@pytest.fixture
def empty_jaeger():
    with running_jaeger() as server:
        yield server


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def user_shell(monkeypatch, workdir):
    """An empty folder, with this environment's programs on PATH and a stand-in for the API."""
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    with model_server() as url:
        monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
        monkeypatch.setenv("ANTHROPIC_API_KEY", "test-key")
        yield workdir


@pytest.fixture(autouse=True)
def no_hooks(monkeypatch):
    """Hooks stay installed once a process has used a tape, and most services never do."""
    monkeypatch.setattr(hooks, "installed", None)


@pytest.fixture(autouse=True)
def no_withheld_tools():
    """The name of a tool with `content="off"` stays withheld for the life of the process."""
    yield
    choices.withheld_tools.clear()


@pytest.fixture
def cli(capsys):
    """The command line: `cli(...)`, `cli.json(...)` and `cli.fails(...)`. `cli.forked` has the same three."""
    return InProcessCli(capsys)


@pytest.fixture
def doctor(cli):
    """Gives the report of `taskspan doctor`, which also sees the packages in the working directory."""

    def run(status=0):
        variables = {"PYTHONPATH": ".", "ANTHROPIC_API_KEY": "test-key"}
        printed = cli.forked("doctor", "--json", status=status, variables=variables)
        assert "lost some telemetry" not in printed.err
        return json.loads(printed.out)

    return run


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def folder(workdir):
    """An empty folder for trace files, where the commands look by default."""
    (workdir / "traces").mkdir()
    return workdir / "traces"


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "run.tape.jsonl"


@pytest.fixture
def trace(folder):
    """Runs a function under tracing, and writes its trace files."""

    def trace(work, *args, content="masked", **settings):
        otel = Telemetry().instrument(content=content, **settings)
        result = work(*args)
        taskspan.JSONLExporter(folder).export(otel.spans())
        taskspan.uninstrument()
        return result

    return trace


@pytest.fixture
def time_limits():
    """taskspan's time limits. What a test sets on them is undone after it."""
    before = dataclasses.asdict(limits)
    yield limits
    for name, seconds in before.items():
        setattr(limits, name, seconds)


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
def start(time_limits):
    """Starts a `Service`. Its shutdown waits for no endpoint, so that a restart during an outage is quick."""
    started = []
    time_limits.exit = 0.3
    yield lambda *args, **options: started.append(Service(*args, **options)) or started[-1]
    for service in started:
        service.stop()
