"""Gets spans out of the process: to an OTLP endpoint by way of a spool, and to JSON Lines files.

Spans come in from the OpenTelemetry SDK as they end. OTLP requests go out, as protobuf to `otlp/` and as JSON to one
file for each trace. A span that is lost on the way is counted in a metric, and makes the next flush return `False`.

Read `processor.py` first. It batches spans, and hands a task's spans to the exporter when the task ends.

- `pipeline.py` assembles providers and exporters for `configure()`, and `flush.py` flushes them within a timeout.
- `jsonl.py` and `otlp/` are the two exporters. While the application waits, both touch only the local disk.
- `encoding.py` turns spans into requests, whose fields `protobuf_spans.py` writes.
- `foreign_content.py` masks or drops what other libraries recorded.
- `provisional.py` copies the spans that stay open for long, and `span_files.py` keeps those copies on disk.
- `lifecycle.py` has the background threads and the handling of forks and exits. `drops.py` counts lost spans.
"""
