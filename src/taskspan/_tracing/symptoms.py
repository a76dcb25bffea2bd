"""Finds the signs that a run is going wrong. Each goes on the span where it happened, its agents and a metric."""

from collections.abc import Callable
from typing import Any

from opentelemetry import trace

from taskspan import semconv
from taskspan._base.guard import warn_once
from taskspan._messages.reply import Reply
from taskspan._records.steps import ModelRecord, ToolRecord
from taskspan._tracing.conversations import AskedCall
from taskspan._tracing.run import RunState
from taskspan._tracing.spans import LiveSpan, short_text

BY_STOP_REASON = {
    "max_tokens": semconv.TASKSPAN_SYMPTOM_NAME_MAX_TOKENS,
    "refusal": semconv.TASKSPAN_SYMPTOM_NAME_REFUSAL,
    "model_context_window_exceeded": semconv.TASKSPAN_SYMPTOM_NAME_CONTEXT_WINDOW,
    "schema_enforcement_failed": semconv.TASKSPAN_SYMPTOM_NAME_SCHEMA_ENFORCEMENT_FAILED,
    "server_timeout": semconv.TASKSPAN_SYMPTOM_NAME_SERVER_TIMEOUT,
}
_REPEATED_FAILURES = 3


def check_response(call: LiveSpan[ModelRecord]) -> None:
    """Report a stop reason that means trouble, and a refusal that a later attempt has hidden."""
    record = call.record
    stop_reason = record.reply.message.get("stop_reason") if record.reply else None
    name = BY_STOP_REASON.get(str(stop_reason))
    if name:
        report(call, name, f"the response stopped with {stop_reason}")
    if stop_reason != "refusal" and any(_has_refusal(attempt.reply) for attempt in record.attempts if attempt.reply):
        report(call, semconv.TASKSPAN_SYMPTOM_NAME_REFUSAL, "an attempt was refused, and another was made")


def check_last_turn(call: LiveSpan[ModelRecord], turn: int) -> None:
    """Report that the last allowed turn still asks for tools, unless the request forced it to."""
    record = call.record
    if record.reply and record.reply.message.get("stop_reason") == "tool_use" and not record.request.forces_tool:
        detail = f"turn {turn}, the last allowed, still asks for tools"
        report(call, semconv.TASKSPAN_SYMPTOM_NAME_TURN_LIMIT, detail)


def _has_refusal(reply: Reply) -> bool:
    if reply.message.get("stop_reason") == "refusal":
        return True
    # With server-side fallback, a block marks where one model refused and the next took over.
    return any(block.get("type") == "fallback" for block in reply.outline)


def check_cache(call: LiveSpan[ModelRecord], digests: Callable[[], list[int]]) -> None:
    """Report a call that missed the prompt cache which an earlier call of its conversation had filled."""
    record = call.record
    if not (record.request.body and record.reply and record.reply.complete):
        return
    usage = record.reply.usage()
    if not usage:
        return
    # Calls are compared within one run or, outside any agent, within one trace.
    owner = call.run.serial if call.run else trace.get_current_span(call.parent_context).get_span_context().trace_id
    watch = call.settings.conversation_caches.caches
    sent_at = record.started_at / 1e9
    cache_break = watch.see(record.request, record.reply, usage, owner=owner, digests=digests, at=sent_at)
    if cache_break:
        record.attributes[semconv.TASKSPAN_CACHE_LOST_TOKENS] = cache_break.lost_tokens
        report(call, semconv.TASKSPAN_SYMPTOM_NAME_CACHE_BREAK, cache_break.detail, cause=cache_break.cause)


def check_cost(call: LiveSpan[Any]) -> None:
    """Report each enclosing agent that has just passed its cost limit, and warn if a limit cannot be watched."""
    if call.run is None:
        return
    for run in call.run.and_above():
        if run.record.max_cost_usd is not None and run.public.totals.unpriced_calls:
            warn_once(
                ("unwatched limit", run.record.name),
                "The agent %r has max_cost_usd, but made a call whose cost is not known, so its limit cannot be "
                "watched: it may spend more with no cost_limit symptom.",
                run.record.name,
            )
    for run in call.run.newly_over_budget():
        detail = f"the cost of {run.record.name} passed its limit of ${run.record.max_cost_usd}"
        report(call, semconv.TASKSPAN_SYMPTOM_NAME_COST_LIMIT, detail, run=run)


def check_for_loop(call: LiveSpan[ToolRecord], fingerprint: int | None, asked: AskedCall | None = None) -> None:
    """Report a tool that has been called with the same arguments `loop_threshold` times in a row in a conversation.

    `fingerprint` is the hash of the arguments. A call without one ends a streak, and starts none. A call that a model
    has `asked` for is counted at its place in the response.
    """
    if call.run is None:
        return
    call.record.arguments_hash = fingerprint
    if asked:
        times = asked.turn.count_start(asked)
    else:
        conversation = call.conversation or call.run.conversations.unseen
        times = conversation.count_call(None if fingerprint is None else (call.record.name, fingerprint))
    if times == call.settings.loop_threshold:
        detail = f"{short_text(call.record.name)} was called with the same arguments {times} times in a row"
        report(call, semconv.TASKSPAN_SYMPTOM_NAME_TOOL_LOOP, detail, at=call.record.started_at)


def check_for_repeated_turn(call: LiveSpan[ModelRecord]) -> None:
    """Report a response that asks for the same several tool calls as those before it, `loop_threshold` in all."""
    turn = call.tool_turn
    if turn is None:
        return
    times = turn.finish()
    # A turn that repeats a single call is left to `check_for_loop`.
    if times == call.settings.loop_threshold and len(turn.keys()) > 1:
        detail = f"the same {len(turn.calls)} tool calls were asked for in {times} turns in a row"
        report(call, semconv.TASKSPAN_SYMPTOM_NAME_TOOL_LOOP, detail)


def check_for_repeated_failure(call: LiveSpan[ToolRecord]) -> None:
    """Count a call that has failed, and report its tool's third failure with these arguments in the conversation."""
    record = call.record
    if call.run is None or record.arguments_hash is None:
        return
    conversation = call.conversation or call.run.conversations.unseen
    times = conversation.count_failure((record.name, record.arguments_hash))
    if times == _REPEATED_FAILURES:
        detail = f"{short_text(record.name)} failed {times} times with the same arguments"
        report(call, semconv.TASKSPAN_SYMPTOM_NAME_REPEATED_FAILURE, detail)


def report(
    call: LiveSpan[Any],
    name: str,
    detail: str,
    *,
    cause: str | None = None,
    run: RunState | None = None,
    at: int | None = None,
) -> None:
    """Put a symptom on the span of `call`, in the metrics, and on `run` (by default the call's own) and above."""
    run = run or call.run
    if run:
        run.saw_symptom(name)
    call.settings.metrics.symptom(name, run.record if run else None, call.span.get_span_context())
    event = {semconv.TASKSPAN_SYMPTOM_NAME: name, semconv.TASKSPAN_SYMPTOM_DETAIL: detail}
    if cause:
        event[semconv.TASKSPAN_SYMPTOM_CAUSE] = cause
    call.span.add_event(semconv.EVENT_TASKSPAN_SYMPTOM, event, timestamp=at or call.record.ended_at)
