"""Metrics for the pipeline that `configure()` makes.

The official exporter retries inside `export`, which holds up an exit, and logs each refusal. This one uses the retry
loop of the spans. Metrics are not spooled: as a rule each request carries the totals so far.
"""

import math
import threading
import uuid
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_CUMULATIVE, NumberDataPoint
from opentelemetry.sdk.metrics import Counter, Histogram, MeterProvider, ObservableCounter
from opentelemetry.sdk.metrics.export import AggregationTemporality, MetricReader, MetricsData
from opentelemetry.sdk.metrics.view import Aggregation, ExponentialBucketHistogramAggregation
from opentelemetry.sdk.resources import SERVICE_INSTANCE_ID, Resource

from taskspan._base import clock
from taskspan._base.environment import positive_variable, variable
from taskspan._base.guard import guarded, warn_once
from taskspan._export import lifecycle
from taskspan._export.otlp.config import Endpoint
from taskspan._export.otlp.http_transport import Outcome, Result
from taskspan._export.otlp.queues import MemoryQueue, Queue, new_batch
from taskspan._export.otlp.sender import POLL_SECONDS, Delivery, Sender

_DELTA_KINDS: dict[str, tuple[type, ...]] = {
    "delta": (Counter, Histogram, ObservableCounter),
    "lowmemory": (Counter, Histogram),
}
_MAX_DELTAS = 60


class _MetricDelivery(Delivery):
    """The requests that wait for one endpoint. The oldest make way when there are more than `size`."""

    def __init__(self, endpoint: Endpoint, size: int) -> None:
        final = (Outcome.REFUSED, Outcome.NOT_OTLP, Outcome.UNAUTHORIZED)
        super().__init__(Sender(endpoint, self._on_rejected, final))
        self._queue = MemoryQueue()
        self._size = size
        self._lost = False
        # The thread starts now, since the first use may be at exit, when Python starts none.
        self.worker.start()

    def add(self, payload: bytes) -> None:
        self._queue.add(new_batch(payload, 1))
        outdated = self._queue.all()[: -self._size]
        # A queue of one holds totals, which the newer request repeats. A longer queue holds deltas, which are lost.
        if outdated and self._size > 1:
            self._lost = True
        self._queue.remove(outdated)
        self.notify()

    def waiting(self, flushing: bool) -> list[tuple[int, Queue]]:
        first = self._queue.first_id()
        return [] if first is None else [(first, self._queue)]

    def flush(self, deadline: float, closing: bool) -> bool:
        # A newer request may take the place of the one that waits now, so wait for an empty queue.
        sent = self.wait(deadline, closing=closing, last_id=math.inf)
        lost, self._lost = self._lost, False
        return sent and not lost

    def _on_rejected(self, points: int, result: Result) -> None:
        label = self.sender.endpoint.label
        # An endpoint that takes only traces, as Jaeger does, must not fail every flush.
        is_for_traces_alone = result.outcome is Outcome.NOT_OTLP and not self.sender.accepted
        if not is_for_traces_alone:
            self._lost = True
        if result.outcome is Outcome.ACCEPTED:
            warn_once(("points", label), "taskspan: %s rejected %d metric point(s). Its log says why.", label, points)
        else:
            warn_once(
                ("no metrics", label),
                "taskspan: %s takes no metrics (%s). Traces are sent apart from them. Set "
                "OTEL_METRICS_EXPORTER=none to send no metrics.",
                label,
                result.summary,
            )


class _LatestExemplars:
    """Repeats each counter's exemplars until it has newer ones.

    The SDK gives an exemplar to one request only. The next request replaces that one in a Collector, and after a flush
    and an exit it does so before Prometheus has scraped. Prometheus stores a repeated exemplar once.
    """

    def __init__(self) -> None:
        self._by_series: dict[Hashable, list[bytes]] = {}

    def fill_in(self, request: ExportMetricsServiceRequest) -> None:
        """Remember the exemplars in `request`, and give each point that has none the latest of its series."""
        for series, point in _counter_points(request):
            if point.exemplars:
                # As bytes, since a part of a message would keep the whole request in memory.
                self._by_series[series] = [exemplar.SerializeToString() for exemplar in point.exemplars]
                continue
            for exemplar in self._by_series.get(series, ()):
                point.exemplars.add().ParseFromString(exemplar)


def _counter_points(request: ExportMetricsServiceRequest) -> Iterator[tuple[Hashable, NumberDataPoint]]:
    """Yield each point of a cumulative sum, with a key that names its series."""
    scopes = [scope for resource in request.resource_metrics for scope in resource.scope_metrics]
    for scope in scopes:
        for metric in scope.metrics:
            if metric.sum.aggregation_temporality != AGGREGATION_TEMPORALITY_CUMULATIVE:
                continue
            for point in metric.sum.data_points:
                labels = frozenset(label.SerializeToString() for label in point.attributes)
                yield (scope.scope.name, metric.name, labels), point


class OtlpMetricReader(MetricReader):
    """A meter provider, and its periodic delivery to any number of endpoints."""

    def __init__(self, resource: Resource) -> None:
        temporality = variable("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE").lower()
        deltas = _DELTA_KINDS.get(temporality, ())
        histograms = variable("OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION").lower()
        aggregation: dict[type, Aggregation] = {}
        if histograms.startswith("base2_exponential"):
            aggregation[Histogram] = ExponentialBucketHistogramAggregation()
        super().__init__(dict.fromkeys(deltas, AggregationTemporality.DELTA), aggregation)
        self._queue_size = _MAX_DELTAS if deltas else 1
        self._interval = (positive_variable("OTEL_METRIC_EXPORT_INTERVAL") or 60_000) / 1000
        self._timeout_millis = positive_variable("OTEL_METRIC_EXPORT_TIMEOUT") or 30_000
        self._closed = False
        self.provider = MeterProvider([self], resource, shutdown_on_exit=False)
        self._start([])
        lifecycle.register(self)

    def send_to(self, endpoint: Endpoint) -> None:
        if all(delivery.sender.endpoint.identity != endpoint.identity for delivery in self._deliveries):
            self._deliveries.append(_MetricDelivery(endpoint, self._queue_size))

    def force_flush(self, timeout_millis: float = 10_000) -> bool:
        return self._deliver(clock.monotonic() + timeout_millis / 1000, closing=False)

    def shutdown(self, timeout_millis: float = 30_000, **kwargs: Any) -> None:
        self._before_exit(lifecycle.shutdown_deadline())
        self._closed = True
        self._worker.stop()
        for delivery in self._deliveries:
            delivery.worker.stop()

    def _start(self, endpoints: Sequence[Endpoint]) -> None:
        self._instance = str(uuid.uuid4())
        self._exemplars = _LatestExemplars()
        self._deliveries = [_MetricDelivery(endpoint, self._queue_size) for endpoint in endpoints]
        self._collect_at = clock.monotonic() + self._interval
        self._worker = lifecycle.Worker("metrics-reader", self._step)
        self._worker.start()

    def _step(self) -> float:
        # The span processor does this too, but there is none when only metrics are sent.
        lifecycle.hook_exits()
        if clock.monotonic() >= self._collect_at:
            self._collect_at = clock.monotonic() + self._interval
            self._collect_now()
        return min(clock.seconds_until(self._collect_at), POLL_SECONDS)

    def _collect_now(self) -> None:
        self.collect(self._timeout_millis)

    def _deliver(self, deadline: float, *, closing: bool) -> bool:
        """Collect the metrics now, and return whether every endpoint had them by `deadline`."""
        if self._closed:
            return True
        collected = self._worker.call(self._collect_now, deadline)
        flushed = [delivery.flush(deadline, closing) for delivery in self._deliveries]
        return collected and all(flushed)

    @guarded
    def _receive_metrics(self, metrics_data: MetricsData, timeout_millis: float = 10_000, **kwargs: Any) -> None:
        request = encode_metrics(metrics_data)
        self._exemplars.fill_in(request)
        for resource_metrics in request.resource_metrics:
            resource = resource_metrics.resource
            # Older SDKs set none, and the totals of several processes would then overwrite each other.
            if all(attribute.key != SERVICE_INSTANCE_ID for attribute in resource.attributes):
                resource.attributes.add(key=SERVICE_INSTANCE_ID).value.string_value = self._instance
        for delivery in self._deliveries:
            delivery.add(request.SerializeToString())

    def _before_exit(self, deadline: float) -> None:
        self._deliver(deadline, closing=True)

    def _after_fork(self) -> None:
        # A child would report its parent's totals as its own, and the cost so far be counted twice. The SDK has no
        # public way to start again from zero.
        for storage in self.provider._measurement_consumer._reader_storages.values():
            storage._instrument_view_instrument_matches.clear()
            storage._lock = threading.RLock()
        self.provider._measurement_consumer._lock = threading.Lock()
        if not self._closed:
            self._start([delivery.sender.endpoint for delivery in self._deliveries])
