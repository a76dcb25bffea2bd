"""One library in one process, for `overhead.py`. It reads a workload's name, runs it, and writes what it cost."""

import gc
import itertools
import json
import logging
import os
import sys
import time

import recorded
import traffic
from opentelemetry import metrics, trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider


class Keep(SpanProcessor):
    def __init__(self):
        self.spans = []

    def on_end(self, span):
        self.spans.append(span)


def set_up(library, content, keep):
    """As each library's own documentation says. Gives the client's options, and what opens the parent span."""
    if library == "logfire":
        import logfire

        readers = logfire.MetricsOptions(additional_readers=[InMemoryMetricReader()])
        logfire.configure(send_to_logfire=False, console=False, additional_span_processors=[keep], metrics=readers)
        logfire.instrument_anthropic()
    else:
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(keep)
        metrics.set_meter_provider(MeterProvider([InMemoryMetricReader()]))
    if library.startswith("taskspan"):
        import taskspan

        taskspan.instrument(content="masked" if content else "off")
        return {}, lambda: taskspan.agent("parent")
    if library == "official":
        os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY" if content else "NO_CONTENT"
        from opentelemetry.instrumentation.genai.anthropic import AnthropicInstrumentor

        AnthropicInstrumentor().instrument()
    elif library == "traceloop":
        os.environ["TRACELOOP_TRACE_CONTENT"] = str(content).lower()
        from opentelemetry.instrumentation.anthropic import AnthropicInstrumentor

        AnthropicInstrumentor().instrument()
    elif library == "openinference":
        from openinference.instrumentation import TraceConfig
        from openinference.instrumentation.anthropic import AnthropicInstrumentor

        AnthropicInstrumentor().instrument(config=TraceConfig(hide_inputs=not content, hide_outputs=not content))
    own = {"traces": {"content_mode": "content"}} if content else {}
    options = {"bare": {"open_telemetry": False}, "sdk": {"open_telemetry": own}}.get(library, {})
    return options, lambda: trace.get_tracer("application").start_as_current_span("parent")


def workloads(options):
    """By name, what prepares a round. It gives the number of model calls, and the function that makes them."""
    body, events = [json.dumps(traffic.reply(traffic.said("Hello"))).encode()], traffic.events(500)
    whole = traffic.client(lambda: body, **options).messages
    streamed = traffic.client(lambda: events, "text/event-stream", **options).messages
    small = {"model": traffic.MODEL, "max_tokens": 100, "messages": [{"role": "user", "content": "Hello"}]}
    history = [{"role": ("assistant", "user")[n % 2], "content": traffic.prose(40, n)} for n in range(100)]
    large = {**small, "system": traffic.prose(400, 0), "messages": history, "tools": traffic.tools(20)}
    seeds = itertools.count(1000, 1000)

    def repeated(calls, call):
        return lambda: (calls, lambda: [call() for _ in range(calls)])

    support = support_rounds(options)

    return {
        "small": repeated(30, lambda: whole.create(**small)),
        "large": repeated(30, lambda: whole.create(**large)),
        "stream": repeated(10, lambda: sum(1 for _ in streamed.create(**small, stream=True))),
        "loop": lambda: (100, traffic.ToolLoop(100, next(seeds), **options).run),
        "support": lambda: next(support),
    }


def support_rounds(options):
    """No conversation is held twice, since the masker would remember its texts and flatter taskspan."""
    recordings = recorded.read()
    tools = recorded.tools_of(recordings)
    for recording in recordings:
        conversation = recorded.Conversation(recording, tools, **options)
        yield conversation.calls, conversation.run


def encoder_for(library):
    """What turns spans into OTLP requests: taskspan's own exporter, or else OpenTelemetry's stock encoder."""
    if library != "taskspan":
        return lambda spans: [encode_spans(spans)]
    from taskspan._export.drops import Drops
    from taskspan._export.encoding import encode_traces

    return lambda spans: [request for _, request in encode_traces(spans, Drops())]


def run_round(run, parent, keep, encode):
    """Runs a round under a parent span. Given `encode`, it encodes the spans too, and gives their size in bytes."""
    with parent():
        run()
    if encode is None:
        return 0
    return sum(len(request.SerializeToString()) for request in encode(keep.spans))


def main(library, content):
    # One library overfills its spans, and should not be charged for the warnings.
    logging.disable(logging.WARNING)
    keep = Keep()
    options, parent = set_up(library, content == "on", keep)
    encode = encoder_for(library) if content == "on" else None
    rounds = workloads(options)
    gc.collect()
    # Otherwise a full collection of the SDK's classes lands on whichever round comes next.
    gc.freeze()
    print("ready", flush=True)
    for name in sys.stdin:
        calls, run = rounds[name.strip()]()
        keep.spans.clear()
        gc.collect()
        start = time.process_time()
        size = run_round(run, parent, keep, encode)
        seconds = time.process_time() - start
        spans = len(keep.spans) - 1
        print(json.dumps({"us": seconds / calls * 1e6, "spans": spans / calls, "bytes": size}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
