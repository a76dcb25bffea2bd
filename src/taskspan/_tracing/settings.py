"""The settings in force, and what is made from them once. `setting_checks.py` checks what a user gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypedDict

from opentelemetry import trace
from opentelemetry.metrics import MeterProvider, get_meter
from opentelemetry.trace import TracerProvider

from taskspan._content.choices import ContentMode
from taskspan._content.masker import Masker
from taskspan._content.withheld import WithheldValues
from taskspan._messages.cache_breaks import CacheWatch
from taskspan._messages.history import RecordedInputs
from taskspan._messages.request import Threads
from taskspan._pricing.prices import Prices, PriceSource
from taskspan._tracing.metrics import Metrics

SpanNames = Literal["semconv", "sdk"]
ToolFailed = Callable[[str, Any], bool | None]
"""Takes a tool's name and result, and says whether the call failed. `None` leaves that to the default rule."""

SCOPE = "taskspan"
FRAMEWORKS = ("pydantic_ai", "langgraph", "strands", "agno", "crewai", "mcp", "litellm")
"""The names that `frameworks` takes. Each is that of an adapter, and of the package that it patches."""


@dataclass(frozen=True)
class ConversationCaches:
    """What is remembered about conversations from call to call. It outlasts a change of settings."""

    threads: Threads = field(default_factory=Threads)
    caches: CacheWatch = field(default_factory=CacheWatch)
    withheld: WithheldValues = field(default_factory=WithheldValues)
    """The values of withheld tools that ran outside any agent."""


@dataclass(frozen=True)
class Settings:
    """One set of settings, with the tracer and the instruments that are made from it on first use.

    A change of settings makes a new object, so a step that has begun keeps the settings with which it began.
    """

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
    tool_failed: ToolFailed | None = None
    propagate_threads: bool = True
    metric_labels: tuple[str, ...] = ()
    control_flow: tuple[type[BaseException], ...] = ()
    frameworks: tuple[str, ...] = ()
    agents: tuple[str, ...] = ()
    conversation_caches: ConversationCaches = field(default_factory=ConversationCaches)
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


class SettingsArguments(TypedDict, total=False):
    """The keyword arguments of `instrument()` and `configure()`."""

    tracer_provider: TracerProvider | None
    meter_provider: MeterProvider | None
    content: ContentMode
    masker: Masker
    max_content_bytes: int
    full_history: bool
    prices: PriceSource | None
    span_names: SpanNames
    loop_threshold: int
    tool_failed: ToolFailed | None
    propagate_threads: bool
    metric_labels: Sequence[str]
    control_flow: type[BaseException] | Sequence[type[BaseException]]
    frameworks: bool | Sequence[str]
    agents: Sequence[str]
