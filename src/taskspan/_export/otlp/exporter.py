"""OTLP delivery that outlasts an outage: spans go to a spool, and a thread sends them from there."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence

from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from taskspan._base import clock
from taskspan._base.environment import folder_argument
from taskspan._base.guard import guarded
from taskspan._export import encoding, lifecycle
from taskspan._export.drops import DropReason, Drops
from taskspan._export.otlp import spool
from taskspan._export.otlp.config import resolve
from taskspan._export.otlp.queues import new_batch
from taskspan._export.otlp.span_delivery import SpanDelivery
from taskspan._export.processor import LocalExporter

_BATCH_BYTES = 2**20
_SHARED_ROW_BYTES = 8192
# Tasks that end close together share a request.
_DELAY_SECONDS = 0.1
# Forked workers are often ended without notice. In the middle of a request that would send spans twice, so a worker
# gives its parent the first chance.
_DELAY_IN_CHILD_SECONDS = 3.0
_LEFT_FOR_METRICS_SECONDS = 0.3


class OTLPExporter(LocalExporter):
    """Deliver spans over OTLP at least once, by way of a spool on disk.

    TLS, compression and the timeout come from the `OTEL_EXPORTER_OTLP_*` variables. So do `endpoint`, `protocol` and
    `headers`, unless they are given.

    Args:
        endpoint: The base URL of the receiver, such as `"http://localhost:4318"`.
        protocol: `"http/protobuf"` or `"grpc"`.
        headers: Headers for each request, which are added to those of the variables.
        spool_dir: The folder of the spool. The default is `TASKSPAN_SPOOL_DIR`, or else in the user's state folder.
        max_bytes: The size of the spool above which its oldest spans are dropped. The default is
            `TASKSPAN_SPOOL_MAX_BYTES`, or else 256 MiB.
        max_days: The age at which a spooled span is dropped. The default is `TASKSPAN_SPOOL_MAX_DAYS`, or else 7.

    Raises:
        ValueError: If an argument is not valid.

    Example:
        ```python
        exporter = taskspan.OTLPExporter("https://otlp.example.com", headers={"x-api-key": api_key})
        provider = TracerProvider()
        provider.add_span_processor(taskspan.TaskSpanProcessor(exporter))
        ```
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        protocol: str | None = None,
        headers: Mapping[str, str] | None = None,
        spool_dir: str | os.PathLike[str] | None = None,
        max_bytes: int | None = None,
        max_days: float | None = None,
    ) -> None:
        self._endpoint = resolve("traces", endpoint, protocol, headers)
        self._caps = spool.caps(max_bytes, max_days)
        directory = spool.default_directory() if spool_dir is None else folder_argument("spool_dir", spool_dir)
        self._path = spool.path_for(self._endpoint, directory)
        self._target = self._endpoint.identity
        self._closed = False
        self._closed_empty = False
        """Whether everything was delivered at the shutdown. A flush after the shutdown gives this answer."""
        self._services: set[str] = set()
        self._started = clock.time_ns()
        self._delivery = SpanDelivery(self._endpoint, self._path, *self._caps, _DELAY_SECONDS)
        lifecycle.register(self)
        # The thread starts at once, to send what an earlier process left in the spool.
        self._delivery.worker.start()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Put spans in the spool, from which a background thread sends them.

        Args:
            spans: Spans that have ended.

        Returns:
            `SUCCESS` if every span was queued. Only `force_flush` says whether they were delivered.
        """
        return SpanExportResult.SUCCESS if self._store(spans) else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Wait until the spans in the spool are delivered.

        Args:
            timeout_millis: The longest time to wait, in milliseconds.

        Returns:
            `True` if the spool's spans were delivered in time, and none was dropped since the last call.
        """
        lifecycle.notice_fork()
        deadline = clock.monotonic() + timeout_millis / 1000
        delivered = self._closed_empty if self._closed else self._delivery.wait(deadline)
        return self._delivery.drops.none_since_last_flush() and delivered

    @guarded
    def shutdown(self) -> None:
        """Send for little over a second. What is left, or comes later, stays in the spool for the next process."""
        lifecycle.notice_fork()
        deadline = lifecycle.shutdown_deadline()
        self._before_exit(deadline)
        self._closed = True
        self._delivery.worker.stop(min(deadline, clock.monotonic() + 0.1))
        self._delivery.open_folder.remove_if_empty()

    def _save_open(self, copies: Sequence[ReadableSpan]) -> None:
        self._delivery.open_folder.write(copies)

    def _forget_open(self, span_ids: Iterable[int]) -> None:
        self._delivery.open_folder.remove(span_ids)

    def _idle(self) -> None:
        # The sender does this too, but may be waiting for the endpoint.
        self._delivery.move_to_disk()

    def _after_fork(self) -> None:
        self._delivery.spool.close()
        self._delivery.open_folder.let_go()
        self._delivery = SpanDelivery(self._endpoint, self._path, *self._caps, _DELAY_IN_CHILD_SECONDS)

    def _before_exit(self, deadline: float) -> None:
        if self._closed:
            return
        delivery = self._delivery
        self._closed_empty = delivery.wait(deadline - _LEFT_FOR_METRICS_SECONDS, closing=True)
        if not self._closed_empty and (delivery.sender.failure or delivery.wrote_to_disk):
            delivery.warn_of_outage()
        delivery.empty_memory()

    def _serve(self, resource: Resource) -> str:
        """Return the name under which the spool files this resource's service.

        The first time, also take over what that service left in the spool under other credentials.
        """
        service = ascii(resource.attributes.get(SERVICE_NAME))
        if service not in self._services:
            self._services.add(service)
            self._delivery.to_adopt.append((service, self._started))
        return service

    @guarded
    def _store(self, spans: Sequence[ReadableSpan]) -> bool:
        """Encode and queue the spans, and return whether none was dropped."""
        lifecycle.notice_fork()
        delivery = self._delivery
        max_bytes, _ = self._caps
        # Batches are small beside the cap, so that reaching it costs few spans.
        batch_bytes = int(min(_BATCH_BYTES, max_bytes / 16))
        stored = 0
        for payload, count in _payloads(spans, batch_bytes, delivery.drops):
            if len(payload) > encoding.MAX_REQUEST_BYTES:
                delivery.drops.count(DropReason.TOO_LARGE, count)
            elif len(payload) > max_bytes:
                delivery.drops.count(DropReason.SPOOL_FULL, count)
            else:
                delivery.add(new_batch(payload, count, self._serve(spans[0].resource)))
                stored += count
        self._forget_open(span.context.span_id for span in spans if span.context)
        if self._closed:
            self._closed_empty = False
            delivery.empty_memory()
        elif not lifecycle.task_deadline.get():
            # Dropping old spans is left to our own threads, so that the end of a task costs the same at the cap.
            delivery.trim()
        return stored == len(spans)


def _payloads(spans: Sequence[ReadableSpan], max_bytes: int, losses: Drops) -> Iterator[tuple[bytes, int]]:
    """Yield the payload of each row of the spool, with its number of spans.

    Only small traces share a row, so that a damaged row costs little.
    """
    row = b""
    row_spans = 0
    for _, request in encoding.encode_traces(spans, losses):
        for payload, count in encoding.pieces(request, max_bytes):
            if row_spans and len(row) + len(payload) > min(_SHARED_ROW_BYTES, max_bytes):
                yield row, row_spans
                row = b""
                row_spans = 0
            row += payload
            row_spans += count
    if row_spans:
        yield row, row_spans
