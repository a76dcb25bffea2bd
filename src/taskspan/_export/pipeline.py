"""What `configure()` assembles, and the flush of it or of whatever the host assembled."""

import atexit
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from opentelemetry import metrics, trace
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import Sampler

from taskspan._base.environment import variable
from taskspan._base.guard import warn_once
from taskspan._export import drops, lifecycle
from taskspan._export.flush import exporter_of, flush_providers, processors
from taskspan._export.jsonl import JSONLExporter
from taskspan._export.otlp import config
from taskspan._export.processor import LocalExporter, TaskSpanProcessor

if TYPE_CHECKING:
    from taskspan._export.otlp.metric_reader import OtlpMetricReader

_building = threading.Lock()
_own_provider: TracerProvider | None = None
_own_metrics: "OtlpMetricReader | None" = None


@dataclass(frozen=True)
class Pipeline:
    """The tracer provider that `configure()` made or joined."""

    tracer_provider: trace.TracerProvider

    @property
    def local_only(self) -> bool:
        """Whether taskspan made the provider and, as of now, it writes only local files."""
        kinds = {type(exporter_of(processor)) for processor in processors(self.tracer_provider)}
        return self.tracer_provider is _own_provider and kinds == {JSONLExporter}


def build(
    service_name: str | None,
    *,
    endpoint: str | None,
    directory: str | os.PathLike[str] | None,
    tracer_provider: trace.TracerProvider | None,
    meter_provider: metrics.MeterProvider | None,
    sampler: Sampler | None,
) -> Pipeline:
    """Make a provider or join the one that is there. A wrong argument raises `ValueError` before anything changes.

    Only a provider that is made here gets `sampler`. With `None`, the SDK chooses one by its variables.
    """
    if service_name is not None and not (isinstance(service_name, str) and service_name.strip()):
        raise ValueError(f"service_name must be a string that is not empty, or None; got {service_name!r}")
    if endpoint is not None:
        config.resolve("traces", endpoint)
    files = None if directory is None else JSONLExporter(directory)
    if tracer_provider is not None and (endpoint or files) and not hasattr(tracer_provider, "add_span_processor"):
        raise ValueError("tracer_provider must be an opentelemetry.sdk.trace.TracerProvider to take an exporter")
    with _building:
        provider: Any = tracer_provider or trace.get_tracer_provider()
        if variable("OTEL_SDK_DISABLED").lower() == "true":
            return Pipeline(provider)
        drops.report_to(meter_provider)
        is_new = tracer_provider is None and isinstance(provider, trace.ProxyTracerProvider)
        if is_new:
            provider = _make_provider(service_name, sampler)
        elif not hasattr(provider, "add_span_processor"):
            name = type(provider).__name__
            warn_once("no provider", "taskspan.configure() adds no exporter: the tracer provider is a %s.", name)
            return Pipeline(provider)
        resource = getattr(provider, "resource", None) or Resource.create()
        if service_name and resource.attributes.get(SERVICE_NAME) != service_name:
            theirs = resource.attributes.get(SERVICE_NAME)
            warn_once(
                "service", "taskspan joins a provider whose service is %r, so %r is not used.", theirs, service_name
            )
        if meter_provider is None:
            _send_metrics(endpoint, resource, is_new)
        _add_exporters(provider, resource, endpoint, files, is_new)
        if isinstance(provider, TracerProvider) and provider is not _own_provider and not processors(provider):
            warn_once(
                "no exporter",
                "taskspan joins a tracer provider that has no exporter yet, so spans go nowhere. Add one to the "
                "provider, or give configure() an endpoint or a directory.",
            )
        return Pipeline(provider)


def flush(
    timeout: float,
    *,
    tracer_provider: trace.TracerProvider | None,
    meter_provider: metrics.MeterProvider | None,
    wait_until_recorded: Callable[[float], bool],
) -> bool:
    """True only if everything was delivered. Returns within `timeout` seconds."""
    meter_provider = meter_provider or metrics.get_meter_provider()
    metrics_to_flush: object = meter_provider
    if _own_metrics and meter_provider is _own_metrics.provider:
        # Our reader says whether the metrics were delivered, which its provider would not pass on.
        metrics_to_flush = _own_metrics
    tracer_provider = tracer_provider or trace.get_tracer_provider()
    return flush_providers(tracer_provider, metrics_to_flush, timeout, wait_until_recorded)


def _add_exporters(
    provider: Any, resource: Resource, endpoint: str | None, files: JSONLExporter | None, is_new: bool
) -> None:
    """Add the span exporters that were asked for, except those that the provider has already.

    The variables choose the exporters of a provider that taskspan makes. An argument always adds its own.
    """
    named = config.exporters("traces") if is_new else {"none"}
    if endpoint is not None:
        sends = True
    elif named:
        sends = "otlp" in named or "taskspan_otlp" in named
    else:
        sends = config.is_set("traces")
    if sends:
        _add_otlp_exporter(provider, resource, endpoint)

    nothing_chosen = not named and not sends
    if files is None and ("taskspan_jsonl" in named or nothing_chosen):
        files = JSONLExporter()
    if files and _lacks(provider, files._target):
        provider.add_span_processor(TaskSpanProcessor(files)._with_open_spans())


def _add_otlp_exporter(provider: Any, resource: Resource, endpoint: str | None) -> None:
    resolved = config.resolve("traces", endpoint)
    if _stock_exporter_sends_to(provider, resolved):
        warn_once(
            "same endpoint",
            "taskspan.configure() adds no exporter for its endpoint: OpenTelemetry's own already sends there, so "
            "each span would arrive twice. To get taskspan's spool, remove that exporter. Under "
            "opentelemetry-instrument, set OTEL_TRACES_EXPORTER=none.",
        )
    elif _lacks(provider, resolved.identity):
        # Imported late, since a service that only writes files has no use for an HTTP client.
        from taskspan._export.otlp.exporter import OTLPExporter

        exporter = OTLPExporter(endpoint)
        exporter._serve(resource)
        provider.add_span_processor(TaskSpanProcessor(exporter)._with_open_spans())


def _make_provider(service_name: str | None, sampler: Sampler | None) -> trace.TracerProvider:
    global _own_provider
    resource = Resource.create({SERVICE_NAME: service_name} if service_name else {})
    _own_provider = TracerProvider(sampler, resource)
    trace.set_tracer_provider(_own_provider)
    return _own_provider


def _send_metrics(endpoint: str | None, resource: Resource, is_new: bool) -> None:
    """Send metrics over OTLP, if the arguments or the variables ask for that.

    The host's own meter provider is left as it is: our metrics then go wherever its readers send them.
    """
    global _own_metrics
    if not (endpoint or is_new):
        return
    named = config.exporters("metrics")
    if "none" in named or not (endpoint or named or config.is_set("metrics")):
        return
    from taskspan._export.otlp.metric_reader import OtlpMetricReader

    if isinstance(metrics.get_meter_provider(), metrics._internal._ProxyMeterProvider):
        _own_metrics = OtlpMetricReader(resource)
        metrics.set_meter_provider(_own_metrics.provider)
        atexit.register(lifecycle.before_exit)
    if _own_metrics and metrics.get_meter_provider() is _own_metrics.provider:
        _own_metrics.send_to(config.resolve("metrics", endpoint))


def _stock_exporter_sends_to(provider: object, endpoint: config.Endpoint) -> bool:
    """Whether the provider has OpenTelemetry's OTLP exporter for this endpoint, as the `OTEL_*` variables set it up.

    One that the variables do not point there was given its address in code, and perhaps another project's headers.
    """
    exporters = map(exporter_of, processors(provider))
    stock = [exporter for exporter in exporters if type(exporter).__module__.startswith("opentelemetry.exporter.otlp.")]
    # The HTTP exporter keeps its URL, and the gRPC one only the host and port.
    addresses = (endpoint.url.geturl(), endpoint.url.netloc)
    if not any(getattr(exporter, "_endpoint", None) in addresses for exporter in stock):
        return False
    return config.resolve("traces").identity == endpoint.identity


def _lacks(provider: object, target: object) -> bool:
    """Return whether none of the provider's exporters delivers to `target` yet."""
    exporters = map(exporter_of, processors(provider))
    return not any(isinstance(exporter, LocalExporter) and exporter._target == target for exporter in exporters)
