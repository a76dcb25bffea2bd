"""The settings in force, and what is made from them once."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from opentelemetry import trace
from opentelemetry.metrics import MeterProvider, get_meter

from taskspan._core.cache_watch import CacheWatch
from taskspan._core.history import RecordedInputs
from taskspan._core.prices import Prices
from taskspan._core.request import Threads
from taskspan._privacy.masker import Masker
from taskspan._tracing.metrics import Metrics

ContentMode = Literal["off", "masked", "raw"]
SpanNames = Literal["semconv", "sdk"]

SCOPE = "taskspan"


@dataclass(frozen=True)
class Memory:
    """What is remembered from call to call. It outlasts a change of settings."""

    threads: Threads = field(default_factory=Threads)
    caches: CacheWatch = field(default_factory=CacheWatch)


@dataclass(frozen=True)
class Settings:
    tracer_provider: trace.TracerProvider | None = None
    meter_provider: MeterProvider | None = None
    content: ContentMode | None = None
    """`None` is off, except for a client whose own content mode is on."""

    masker: Masker = field(default_factory=Masker)
    max_content_bytes: int = 60_000
    full_history: bool = False
    prices: Prices = field(default_factory=Prices)
    span_names: SpanNames = "semconv"
    loop_threshold: int = 5
    propagate_threads: bool = True
    metric_labels: tuple[str, ...] = ()
    control_flow: tuple[type[BaseException], ...] = ()
    memory: Memory = field(default_factory=Memory)
    inputs: RecordedInputs = field(default_factory=RecordedInputs)
    """Not kept over a change of settings: a span never points at one that was recorded under other rules."""

    @cached_property
    def tracer(self) -> trace.Tracer:
        return trace.get_tracer(SCOPE, tracer_provider=self.tracer_provider)

    @cached_property
    def metrics(self) -> Metrics:
        return Metrics(get_meter(SCOPE, meter_provider=self.meter_provider), self.metric_labels)


active: Settings | None = None
"""`None` until `instrument()`, and after `uninstrument()`."""
