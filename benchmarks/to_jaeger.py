"""Spans a second from one service, through the Collector, into Jaeger. Run: make bench-stack"""

import contextlib
import os
import runpy
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import requests
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import taskspan

LAUNCHER = Path(__file__).parent.parent / "stack" / "run.py"
ROUNDS = 3
TASKS, SPANS_A_TASK = 500, 20
ATTRIBUTES = {f"attribute.{number}": f"value {number}" for number in range(25)}
PROCESSORS = {
    "taskspan": lambda url, folder: taskspan.TaskSpanProcessor(taskspan.OTLPExporter(url, spool_dir=folder)),
    "stock": lambda url, folder: BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")),
}


@contextlib.contextmanager
def empty_stack(folder):
    """Runs the stack on free ports, and gives each port's URL."""
    with contextlib.ExitStack() as held:
        names = runpy.run_path(str(LAUNCHER))["PORTS"]
        ports = {
            name: str(held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]) for name in names
        }
    variables = os.environ | ports | {"STACK_DATA": folder}
    with subprocess.Popen([sys.executable, LAUNCHER], env=variables, stdout=subprocess.PIPE, text=True) as stack:
        try:
            if not any("Ready" in line for line in stack.stdout):
                sys.exit("The stack did not start.")
            yield {name: f"http://127.0.0.1:{port}" for name, port in ports.items()}
        finally:
            stack.terminate()


def collector_is_empty(urls):
    """Whether Jaeger has confirmed each span that the Collector accepted."""
    lines = requests.get(f"{urls['COLLECTOR_TELEMETRY_PORT']}/metrics", timeout=60).text.splitlines()
    accepted, sent = (
        sum(float(line.split()[-1]) for line in lines if line.startswith(name))
        for name in ("otelcol_receiver_accepted_spans", "otelcol_exporter_sent_spans")
    )
    return sent >= accepted


def stored_spans(urls):
    query = {"service": "benchmark", "limit": TASKS}
    traces = requests.get(f"{urls['JAEGER_QUERY_PORT']}/api/traces", query, timeout=300).json()["data"]
    return sum(len(trace["spans"]) for trace in traces)


def measure(name):
    """The spans a second that the service made, those that reached Jaeger, and how many did."""
    with tempfile.TemporaryDirectory() as folder, empty_stack(folder) as urls:
        provider = TracerProvider(resource=Resource.create({"service.name": "benchmark"}))
        provider.add_span_processor(PROCESSORS[name](urls["COLLECTOR_HTTP_PORT"], folder))
        tracer, start = provider.get_tracer("application"), time.perf_counter()
        for _ in range(TASKS):
            with tracer.start_as_current_span("task", attributes=ATTRIBUTES):
                for _ in range(SPANS_A_TASK - 1):
                    tracer.start_span("step", attributes=ATTRIBUTES).end()
        making = time.perf_counter() - start
        provider.force_flush(300_000)
        while not collector_is_empty(urls) and time.perf_counter() < start + 300:
            time.sleep(0.1)
        delivering = time.perf_counter() - start
        provider.shutdown()
        arrived = stored_spans(urls)
    return TASKS * SPANS_A_TASK / making, arrived / delivering, arrived


if __name__ == "__main__":
    total = TASKS * SPANS_A_TASK
    print(f"{total:,} spans of {len(ATTRIBUTES)} attributes, in tasks of {SPANS_A_TASK}; medians of {ROUNDS} rounds")
    results = {name: [] for name in PROCESSORS}
    for name in list(PROCESSORS) * ROUNDS:
        results[name].append(measure(name))
    for name, rounds in results.items():
        made, stored, arrived = map(statistics.median, zip(*rounds, strict=True))
        print(f"  {name:10}{made:7,.0f} spans/s made, {stored:6,.0f} spans/s into Jaeger, {arrived:,} arrived")
    sys.exit(any(arrived != total for *_, arrived in results["taskspan"]))
