"""Stands between a client and its tracer. It keeps the SDK from making a second span for a step of ours."""

from collections.abc import Callable
from typing import Any

from opentelemetry import context, trace
from opentelemetry.trace import Span

from taskspan import semconv
from taskspan._base.guard import guarded
from taskspan._records.steps import NOTHING, TOOL_ERROR, Attributes, Failure, ToolRecord
from taskspan._sources.anthropic import calls, clients
from taskspan._sources.anthropic.runner import RunnerSpan, StandIn, runner_stand_in
from taskspan._tracing import settings
from taskspan._tracing.context import with_scope
from taskspan._tracing.hooks import Invocation
from taskspan._tracing.settings import Settings
from taskspan._tracing.tools.decorators import begin_tool
from taskspan._tracing.wrapping import enter, leave

_CACHE = "_taskspan_tracer"


class Tracer:
    """The tracer that the SDK is given. It answers with a stand-in for the span of a tool or a tool runner.

    `own` is the SDK's tracer for the client, and `real` is the tracer that makes spans.
    """

    def __init__(self, own: trace.Tracer, client: Any, settings: Settings) -> None:
        """A client's own provider wins over ours. With ours, spans keep the scope that the SDK gives them."""
        self.own = self.real = own
        self.settings = settings
        self._destination = clients.destination_of(client, settings)
        if settings.tracer_provider is not None and clients.options_of(client).get("tracer_provider") is None:
            scope = getattr(getattr(client, "_otel", None), "instrumentation_scope", "com.anthropic.sdk.python")
            self.real = settings.tracer_provider.get_tracer(scope, getattr(client, "_version", None))

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "real"), name)

    def start_span(self, name: str, *args: Any, **options: Any) -> Span:
        # Spans are known by their operation, since the SDK declares their names beta.
        attributes = options.get("attributes") or {}
        operation = attributes.get(semconv.GEN_AI_OPERATION_NAME)
        span = None
        own_name = name if self.settings.span_names == "sdk" else None
        if operation == semconv.SPAN_EXECUTE_TOOL:
            span = self._tool(own_name, dict(attributes))
        elif operation == semconv.SPAN_INVOKE_AGENT:
            span = runner_stand_in(attributes)
        return span or self.real.start_span(name, *args, **options)

    @guarded
    def _tool(self, name: str | None, attributes: Attributes) -> Span | None:
        """Begin a tool call of ours where the SDK starts its span. Ending the stand-in ends that call."""
        # A streaming runner runs tools while the application reads, with only its span to say whose they are.
        current_span = trace.get_current_span()
        parent_context = context.get_current()
        if isinstance(current_span, RunnerSpan):
            parent_context = with_scope(current_span.scope, parent_context)
        token = enter(parent_context)
        record = ToolRecord(
            attributes.get(semconv.GEN_AI_TOOL_NAME, ""),
            semconv.TASKSPAN_TOOL_SOURCE_MEASURED,
            attributes.pop(semconv.GEN_AI_TOOL_CALL_ID, None),
            description=attributes.pop(semconv.GEN_AI_TOOL_DESCRIPTION, None),
            attributes=attributes,
        )
        wrapper = begin_tool(
            record, Invocation(None, NOTHING), is_dispatcher=True, destination=self._destination, span_name=name
        )
        if wrapper is None:
            leave(token)
            return None
        context.attach(wrapper.context)

        def end() -> None:
            # The SDK ends the span in the block that started it.
            leave(token)
            if wrapper.call.record.attributes.pop(semconv.ERROR_TYPE, None) or span.has_failed:
                wrapper.call.fail(Failure(TOOL_ERROR))
            wrapper.finish(NOTHING, None)

        span = StandIn(wrapper.call.span, wrapper.call.record.attributes, end)
        return span


def wrap_tracer(original: Any) -> property:
    """Patch a client's `_tracer` property. It gives `None` once for each model call, and else a `Tracer`."""
    get: Callable[[Any], trace.Tracer | None] = original.__get__

    def tracer(client: Any) -> Any:
        call = calls.current.get()
        if call and call.hides_tracer and call.client is client:
            call.hides_tracer = False
            return None
        own = get(client)
        active = settings.active
        if own is None or active is None:
            return own
        cached = vars(client).get(_CACHE)
        if cached is None or cached.own is not own or cached.settings is not active:
            cached = vars(client)[_CACHE] = _new_tracer(own, client, active)
        return cached or own

    return property(tracer, doc=original.__doc__)


_new_tracer = guarded(Tracer)
