"""Saves a run in a state when it pauses, and carries on from that state in the next part."""

from dataclasses import asdict

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import INVALID_SPAN, NonRecordingSpan, SpanContext
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from taskspan._content.choices import NO_CHOICE
from taskspan._records.steps import NOTHING, AgentRecord
from taskspan._tracing import labels
from taskspan._tracing.pause_state import VERSION, AskedTool, State
from taskspan._tracing.run import RunState
from taskspan._tracing.spans import Destination, short_text
from taskspan._tracing.tools import pending
from taskspan._tracing.tools.pending_call import PendingCall

_W3C = TraceContextTextMapPropagator()


def save(run: RunState, span: SpanContext, earlier: State | None, seconds: float) -> State:
    """The state of `run` as it is now.

    `earlier` is the state from which this part was resumed, and `seconds` is the time worked in all parts.
    """
    record = run.record
    headers = dict(earlier.trace) if earlier else {}
    first_part = trace.get_current_span(_W3C.extract(headers)).get_span_context()
    if not first_part.is_valid:
        # No earlier part had a span, so this part becomes the parent of the later parts.
        _W3C.inject(headers, trace.set_span_in_context(NonRecordingSpan(span), Context()))
    tools = [
        AskedTool(
            short_text(block.id), short_text(block.name), short_text(block.metric_name), f"{block.chat.span_id:016x}"
        )
        for block in pending.unclaimed(run, span.trace_id)
    ]
    return State(
        version=VERSION,
        task_id=run.task.id,
        trace=headers,
        depth=run.depth,
        conversation_id=record.conversation_id,
        prompt_version=record.prompt_version,
        user_id=record.user_id,
        labels=dict(record.labels),
        max_turns=record.max_turns,
        max_cost_usd=record.max_cost_usd,
        turns=run.turns,
        seconds=seconds,
        totals=asdict(run.public.totals),
        symptoms=run.public.symptoms,
        tool_calls=tools,
        content=None if run.content_choice is NO_CHOICE else run.content_choice.ceiling,
    )


def under_first_part(state: State, parent_context: Context) -> Context:
    """The context in which the span of the agent's first part is current."""
    return _W3C.extract(state.trace, trace.set_span_in_context(INVALID_SPAN, parent_context))


def inherit(record: AgentRecord, state: State) -> None:
    """Fill in from the state what the new part was not given. A person's approval can therefore raise a limit."""
    for name in ("conversation_id", "prompt_version", "user_id", "max_turns", "max_cost_usd"):
        if getattr(record, name) is None:
            setattr(record, name, getattr(state, name))
    record.labels = labels.checked(state.labels) | record.labels


def restore(run: RunState, state: State, span: SpanContext, destination: Destination) -> None:
    """Give a new run the figures and the unanswered tool calls of the part that paused."""
    run.resume(state.turns, state.totals, state.symptoms)
    run.record.earlier_cost_usd = run.public.totals.cost_usd
    pending.discard(run, {tool.id for tool in state.tool_calls})
    for tool in state.tool_calls:
        chat = SpanContext(span.trace_id, int(tool.span_id, 16), is_remote=True, trace_flags=span.trace_flags)
        block = PendingCall(
            id=tool.id,
            name=tool.name,
            arguments=NOTHING,
            metric_name=tool.metric_name,
            destination=destination,
            chat=chat,
            parent=span,
            run=run,
            at=run.record.started_at,
            response=run.serial,
            task_id=run.task.id,
        )
        pending.add(block)
