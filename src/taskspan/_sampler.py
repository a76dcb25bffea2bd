"""`TaskSampler`, which keeps every task whole in a service that samples its other traces."""

from collections.abc import Sequence

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace.sampling import Decision, ParentBasedTraceIdRatio, Sampler, SamplingResult
from opentelemetry.trace import Link, SpanKind, TraceState
from opentelemetry.util.types import Attributes

from taskspan import semconv
from taskspan._base.environment import variable
from taskspan._base.guard import warn_once
from taskspan._tracing.context import scope_of

NAME = "taskspan"
"""The value of `OTEL_TRACES_SAMPLER` that chooses this sampler."""


class TaskSampler(Sampler):
    """An OpenTelemetry sampler that keeps every span of a task and every score, and leaves the rest to another.

    The application's own spans inside a task are kept too. Every process that works on a task needs this sampler.

    Args:
        delegate: The sampler for all other spans.

    Raises:
        TypeError: If `delegate` is not a sampler.

    Example:
        ```python
        provider = TracerProvider(sampler=taskspan.TaskSampler(ParentBasedTraceIdRatio(0.1)))
        taskspan.instrument(tracer_provider=provider)
        ```
    """

    def __init__(self, delegate: Sampler) -> None:
        if isinstance(delegate, type) or not hasattr(delegate, "should_sample"):
            raise TypeError(f"TaskSampler takes a sampler, such as ParentBasedTraceIdRatio(0.1); got {delegate!r}")
        self._delegate = delegate

    def should_sample(
        self,
        parent_context: Context | None,
        trace_id: int,
        name: str,
        kind: SpanKind | None = None,
        attributes: Attributes = None,
        links: Sequence[Link] | None = None,
        trace_state: TraceState | None = None,
    ) -> SamplingResult:
        """Decide on a span that is about to start. The SDK calls this, with the arguments of any `Sampler`."""
        if _names_task_or_score(attributes) or _is_inside_kept_task(parent_context):
            inherited = trace.get_current_span(parent_context).get_span_context().trace_state
            return SamplingResult(Decision.RECORD_AND_SAMPLE, attributes, _with_zero_threshold(inherited))
        if trace_state is None:
            # The SDK never gives a trace state, so many samplers have no parameter for one.
            return self._delegate.should_sample(parent_context, trace_id, name, kind, attributes, links)
        return self._delegate.should_sample(parent_context, trace_id, name, kind, attributes, links, trace_state)

    def get_description(self) -> str:
        """Return this sampler's name, with that of its delegate."""
        return f"TaskSampler{{{self._delegate.get_description()}}}"


def _names_task_or_score(attributes: Attributes) -> bool:
    if not attributes:
        return False
    return semconv.TASKSPAN_TASK_ID in attributes or semconv.GEN_AI_EVALUATION_NAME in attributes


def _is_inside_kept_task(parent_context: Context | None) -> bool:
    """Whether a span that another library starts has a sampled parent in this process, within a task."""
    parent = trace.get_current_span(parent_context)
    ids = parent.get_span_context()
    if ids.is_remote or not ids.trace_flags.sampled:
        return False
    # Some libraries keep only the parent span, and start its children in a context that lacks the agent.
    if _names_task_or_score(getattr(parent, "attributes", None)):
        return True
    return scope_of(parent_context or context.get_current()).run is not None


def _with_zero_threshold(state: TraceState) -> TraceState:
    """Reset an inherited threshold, such as `ot=th:e6`, which would tell readers that most tasks were dropped."""
    fields = (state.get("ot") or "").split(";")
    reset = ["th:0" if field.startswith("th:") else field for field in fields]
    if reset == fields:
        return state
    return state.update("ot", ";".join(reset))


def with_ratio(argument: str | None) -> TaskSampler:
    """Make the sampler of `OTEL_TRACES_SAMPLER=taskspan`. `argument` is the share of the other traces to keep."""
    try:
        ratio = float(argument or 1)
    except ValueError:
        ratio = -1
    if not 0 <= ratio <= 1:
        warn_once("sampler ratio", "OTEL_TRACES_SAMPLER_ARG must be from 0 to 1, so %r is taken as 1.", argument)
        ratio = 1
    return TaskSampler(ParentBasedTraceIdRatio(ratio))


def from_variables() -> TaskSampler | None:
    """Return the sampler if the variables choose it. A `TracerProvider` by itself knows only the SDK's samplers."""
    if variable("OTEL_TRACES_SAMPLER").lower() != NAME:
        return None
    return with_ratio(variable("OTEL_TRACES_SAMPLER_ARG"))
