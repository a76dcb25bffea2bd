"""Delivers spans and metrics to an OTLP endpoint, and keeps the spans on disk until the endpoint has taken them.

Spans come in through `OTLPExporter.export`, which encodes them and writes them to the spool. A background thread
reads the oldest batches, sends them over HTTP or gRPC, and deletes them once they are accepted. Delivery is therefore
at least once, and outlasts both an outage and the process.

Read `exporter.py` first, and then `sender.py`, which has the retry loop.

- `config.py` turns arguments and the `OTEL_*` variables into an `Endpoint`.
- `span_delivery.py` puts each batch in the spool, or in the memory queue of `queues.py` while the disk takes none.
- `spool.py` is the queue on disk, `spool_format.py` its layout and recovery, and `sqlite.py` its locking.
- `http_transport.py` and `grpc_transport.py` make one request and classify the response.
- `open_folder.py` keeps copies of open spans, so that another process can send them if this one is killed.
- `metric_reader.py` sends metrics through the same retry loop, without a spool.
"""
