"""Each module gets a real Collector and Jaeger on the project's files, and can have real processes send to them."""

import sys
import uuid
from dataclasses import dataclass
from pathlib import Path

import pytest
from opentelemetry.sdk.resources import Resource
from support import ROOT, processes
from support.jaeger import Jaeger
from support.servers import clean_environment
from support.stack import Stack
from support.telemetry import Telemetry

import taskspan


@dataclass(frozen=True)
class Demo:
    output: str
    trace_id: str
    trace_file: Path


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("stack"))
    with stack.server("jaeger"), stack.server("otelcol"):
        yield stack


@pytest.fixture(scope="module")
def jaeger(stack):
    return Jaeger.of(stack)


@pytest.fixture
def service(monkeypatch):
    """Gives telemetry in this process that also goes to an endpoint, under a service name of its own."""
    providers = []

    def start(endpoint, protocol="http/protobuf", resource=None, **settings):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
        name = f"service-{uuid.uuid4().hex[:8]}"
        otel = Telemetry(resource=Resource({"service.name": name, **(resource or {})})).instrument(**settings)
        otel.service_name = name
        otel.provider.add_span_processor(taskspan.TaskSpanProcessor(taskspan.OTLPExporter(endpoint)))
        providers.append(otel.provider)
        return otel

    yield start
    for provider in providers:
        provider.shutdown()


@pytest.fixture(scope="session")
def python(tmp_path_factory):
    """Runs Python in a new folder, and gives that folder and the output."""

    def run(*arguments, **variables):
        folder = tmp_path_factory.mktemp("process")
        variables |= {"TASKSPAN_SPOOL_DIR": str(folder / "spool"), "PYTHONPATH": str(ROOT / "tests")}
        done = processes.run(sys.executable, *arguments, cwd=folder, env=clean_environment() | variables)
        return folder, done.stdout

    return run


@pytest.fixture(scope="session")
def run_demo(python):
    def run(endpoint, jaeger_url, **variables):
        folder, output = python("-m", "taskspan", "demo", "--endpoint", endpoint, "--jaeger", jaeger_url, **variables)
        (trace_file,) = folder.glob("traces/*.jsonl")
        return Demo(output, trace_file.stem, trace_file)

    return run


@pytest.fixture(scope="module")
def demo(run_demo, stack, jaeger):
    return run_demo(stack.url("COLLECTOR_HTTP_PORT"), jaeger.url)


@pytest.fixture(scope="module")
def troubled(python, stack):
    python(ROOT / "tests/support/programs/troubled_agents.py", stack.url("COLLECTOR_HTTP_PORT"))
