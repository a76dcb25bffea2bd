"""What taskspan costs a process: set-up, stalls of an event loop, export and exit. Run: python benchmarks/process.py"""

import asyncio
import gc
import http.server
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time

import anthropic
import httpx2
import traffic
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

import taskspan

ROUNDS = 5
MOST_EXIT_SECONDS = 2
MOST_FOR_STREAMS = 1.35


def in_new_process(script, folder):
    environment = {**os.environ, "TASKSPAN_SPOOL_DIR": folder}
    done = subprocess.run([sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True, check=True)
    return float(done.stdout)


def set_up(folder):
    print("Set-up, with anthropic and the OpenTelemetry SDK already imported")
    for call in ("instrument()", "instrument(content='masked')", "configure('service')"):
        script = "import time, anthropic, opentelemetry.sdk.trace; start = time.perf_counter()\n"
        script += f"import taskspan; taskspan.{call}; print(time.perf_counter() - start)"
        print(f"  {call:30}{statistics.median(in_new_process(script, folder) for _ in range(ROUNDS)) * 1000:5.0f} ms")


async def streams(count, options):
    """Gives the CPU time, and the longest that any one callback held the loop, collections aside."""
    events = traffic.events(50)

    async def body():
        for event in events:
            await asyncio.sleep(0)
            yield event

    def handle(_):
        return httpx2.Response(200, content=body(), headers={"content-type": "text/event-stream"})

    transport = httpx2.AsyncClient(transport=httpx2.MockTransport(handle))
    client = anthropic.AsyncAnthropic(api_key="none", base_url="http://api.invalid", http_client=transport, **options)

    async def task(number):
        async with taskspan.agent("reader"):
            messages = [{"role": "user", "content": traffic.prose(100, number)}]
            async for _ in await client.messages.create(
                model=traffic.MODEL, max_tokens=9, messages=messages, stream=True
            ):
                pass

    def timed(handle):
        start = time.perf_counter()
        run(handle)
        held.append(time.perf_counter() - start)

    await task(0)
    held, run, start = [], asyncio.Handle._run, time.process_time()
    gc.disable()
    everything = asyncio.gather(*map(task, range(count)))
    asyncio.Handle._run = timed
    await everything
    asyncio.Handle._run = run
    gc.enable()
    return time.process_time() - start, max(held)


def concurrency(folder, url):
    print("1,000 concurrent streams of 50 events in one event loop, each a task")
    results = {"bare SDK": [], "content off": [], "masked, with the spool": []}
    # Interleaved, since the speed of a shared machine drifts.
    for name in list(results) * ROUNDS:
        provider = TracerProvider()
        if "spool" in name:
            provider.add_span_processor(taskspan.TaskSpanProcessor(taskspan.OTLPExporter(url, spool_dir=folder)))
        if name != "bare SDK":
            meters, content = MeterProvider([InMemoryMetricReader()]), "masked" if "spool" in name else "off"
            taskspan.instrument(tracer_provider=provider, meter_provider=meters, content=content)
        results[name].append(asyncio.run(streams(1000, {"open_telemetry": False} if name == "bare SDK" else {})))
        provider.shutdown()
        taskspan.uninstrument()
    ratios = {}
    for name, found in results.items():
        cpu, stall = map(statistics.median, zip(*found, strict=True))
        ratios[name] = statistics.median(own[0] / bare[0] for own, bare in zip(found, results["bare SDK"], strict=True))
        print(f"  {name:30}{cpu:5.2f} s of CPU, {ratios[name]:.2f} of bare, longest stall {stall * 1000:.1f} ms")
    return ratios["content off"] <= MOST_FOR_STREAMS


class Receiver(http.server.BaseHTTPRequestHandler):
    spans = 0

    def do_POST(self):
        request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
        Receiver.spans += sum(len(scope.spans) for each in request.resource_spans for scope in each.scope_spans)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *args):
        pass


def export(folder, url, tasks=500):
    print(f"Export of {tasks * 20:,} spans of 25 attributes, in tasks of 20, from their start to their arrival")
    attributes = {f"attribute.{number}": f"value {number}" for number in range(25)}
    task = {**attributes, "gen_ai.operation.name": "invoke_agent"}
    processors = {
        "taskspan": lambda: taskspan.TaskSpanProcessor(taskspan.OTLPExporter(url, spool_dir=folder)),
        "stock": lambda: BatchSpanProcessor(OTLPSpanExporter(f"{url}/v1/traces")),
    }
    results = {name: [] for name in processors}
    for name in list(processors) * ROUNDS:
        provider = TracerProvider()
        provider.add_span_processor(processors[name]())
        tracer, Receiver.spans, start = provider.get_tracer("application"), 0, time.perf_counter()
        for _ in range(tasks):
            with tracer.start_as_current_span("task", attributes=task):
                for _ in range(19):
                    tracer.start_span("step", attributes=attributes).end()
        provider.force_flush()
        results[name].append((Receiver.spans / (time.perf_counter() - start), Receiver.spans))
        provider.shutdown()
    for name, found in results.items():
        rate, arrived = map(statistics.median, zip(*found, strict=True))
        print(f"  {name:30}{rate:5,.0f} spans/s, {arrived:,} arrived")


def exit_time(folder):
    print("Exit with 2,000 spans and metrics waiting, beyond the interpreter's own time")
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for name, server in (("collector down", closed), ("collector silent", silent)):
            # The first handler that is registered runs last.
            script = "import atexit, time; atexit.register(lambda: print(time.perf_counter() - start))\n"
            script += f"import taskspan; taskspan.configure(endpoint='http://127.0.0.1:{server.getsockname()[1]}')\n"
            script += "[taskspan.agent('a')(int)() for _ in range(2000)]; start = time.perf_counter()"
            seconds = max(in_new_process(script, folder) for _ in range(3))
            print(f"  {name:30}{seconds:5.2f} s at most")
            yield seconds <= MOST_EXIT_SECONDS


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, http.server.ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        set_up(folder)
        met = [concurrency(folder, url)]
        export(folder, url)
        met += exit_time(folder)
    sys.exit(not all(met))
