"""The attributes of a chat span, from its record."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from opentelemetry.trace import SpanContext

from taskspan import semconv
from taskspan._messages.history import RecordedInput
from taskspan._messages.reply import Reply
from taskspan._messages.request import Request, field
from taskspan._messages.usage import REPORTED_ITERATIONS, Tokens, iterations, read_usage
from taskspan._pricing.billing import Bill
from taskspan._records.steps import Attributes, ModelRecord
from taskspan._tracing.settings import Settings
from taskspan._tracing.spans import short_text

if TYPE_CHECKING:
    from taskspan._content.encoder import ContentEncoder

_Table = tuple[tuple[str, type, tuple[str, ...]], ...]
"""Each row has an attribute's name, the type that its value must have, and the path to the value in the JSON."""

_FROM_REQUEST: _Table = (
    (semconv.GEN_AI_REQUEST_MAX_TOKENS, int, ("max_tokens",)),
    ("gen_ai.request.top_k", int, ("top_k",)),
    (semconv.GEN_AI_REQUEST_REASONING_LEVEL, str, ("output_config", "effort")),
    (semconv.ANTHROPIC_REQUEST_SERVICE_TIER, str, ("service_tier",)),
    (semconv.ANTHROPIC_THINKING_TYPE, str, ("thinking", "type")),
    (semconv.ANTHROPIC_THINKING_BUDGET_TOKENS, int, ("thinking", "budget_tokens")),
)
_FROM_RESPONSE: _Table = (
    (semconv.GEN_AI_RESPONSE_ID, str, ("id",)),
    (semconv.GEN_AI_RESPONSE_MODEL, str, ("model",)),
    (semconv.ANTHROPIC_MESSAGE_STOP_REASON, str, ("stop_reason",)),
    (semconv.ANTHROPIC_MESSAGE_STOP_DETAILS_CATEGORY, str, ("stop_details", "category")),
    (semconv.ANTHROPIC_RESPONSE_SERVICE_TIER, str, ("usage", "service_tier")),
    (semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS, int, ("usage", "output_tokens_details", "thinking_tokens")),
)
_CACHE_WRITES = {
    semconv.ANTHROPIC_USAGE_CACHE_CREATION_EPHEMERAL_5M_INPUT_TOKENS: "ephemeral_5m_input_tokens",
    semconv.ANTHROPIC_USAGE_CACHE_CREATION_EPHEMERAL_1H_INPUT_TOKENS: "ephemeral_1h_input_tokens",
}


def of_request(request: Request) -> Attributes:
    """The request's parameters, under the names that the SDK's own span gives them."""
    attributes = _from_table(_FROM_REQUEST, request.body)
    for name in ("temperature", "top_p"):
        value = request.body.get(name)
        if isinstance(value, int | float):
            attributes[f"gen_ai.request.{name}"] = float(value)
    if request.body.get("stream") is True:
        attributes[semconv.GEN_AI_REQUEST_STREAM] = True
    formats = (field(request.body, "output_config", "format", "type"), field(request.body, "output_format", "type"))
    if "json_schema" in formats:
        attributes[semconv.GEN_AI_OUTPUT_TYPE] = "json"
    return attributes


def of_outcome(record: ModelRecord, bill: Bill) -> Attributes:
    """The reply's details, usage and cost. Billed tokens are added only if they differ from the reported tokens."""
    attributes: Attributes = {}
    reported = None
    reply = record.reply
    if reply:
        attributes = _of_reply(reply)
        if record.is_reported and not reply.message.get("stop_reason"):
            del attributes[semconv.GEN_AI_RESPONSE_FINISH_REASONS]
        if reply.first_chunk_at:
            waited = max(0, reply.first_chunk_at - record.started_at) / 1e9
            attributes[semconv.GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK] = waited
        usage = reply.usage()
        if usage:
            reported = usage.reported
            attributes |= _of_usage(reported, reply.message["usage"])
    if record.played_back:
        attributes[semconv.TASKSPAN_REPLAY_PLAYED_BACK] = True
    billed = bill.tokens
    if billed is not None and billed != reported:
        attributes[semconv.TASKSPAN_BILLED_INPUT_TOKENS] = billed.input
        attributes[semconv.TASKSPAN_BILLED_OUTPUT_TOKENS] = billed.output
        attributes[semconv.TASKSPAN_BILLED_CACHE_READ_TOKENS] = billed.cache_read
        attributes[semconv.TASKSPAN_BILLED_CACHE_WRITE_TOKENS] = billed.cache_write
    if bill.status:
        attributes[semconv.TASKSPAN_COST_STATUS] = bill.status
    if bill.usd is not None:
        attributes[semconv.TASKSPAN_COST_USD] = bill.usd
    if not record.has_output_tokens:
        # The source does not know the output tokens, and what is unknown is never written as 0.
        attributes.pop(semconv.GEN_AI_USAGE_OUTPUT_TOKENS, None)
        if bill.status == semconv.TASKSPAN_COST_STATUS_COMPLETE:
            attributes[semconv.TASKSPAN_COST_STATUS] = semconv.TASKSPAN_COST_STATUS_INPUT_ONLY
    return attributes


def of_content(
    record: ModelRecord,
    content: "ContentEncoder",
    span: SpanContext,
    run_serial: int | None,
    digests: Callable[[], list[int]],
    settings: Settings,
) -> Attributes:
    """The output, and as much of the input as no earlier span of the same agent run and trace holds.

    A conversation is sent whole on every turn. So a span names the earlier span whose input it extends, and records
    only the new messages. The system prompt and the tools are recorded again only if they have changed.
    The last message is always recorded, since back ends show a span by itself.
    """
    request = record.request
    reply = record.reply
    attributes: Attributes = {}
    earlier = None
    skipped = 0
    if not request.whole:
        attributes[semconv.TASKSPAN_INPUT_PREVIOUS_MESSAGE_ID] = short_text(request.previous_message_id)
    if span.trace_flags.sampled and not settings.full_history and (request.body or not record.is_reported):
        this_input = RecordedInput(span.span_id, digests(), request.prompt_hash, request.tools_hash)
        overlap = settings.inputs.add((span.trace_id, run_serial), this_input)
        if overlap:
            earlier, shared = overlap
            skipped = min(shared, len(this_input.digests) - 1)
    if earlier:
        attributes[semconv.TASKSPAN_INPUT_PREVIOUS_SPAN_ID] = f"{earlier.span_id:016x}"
        attributes[semconv.TASKSPAN_INPUT_SKIPPED_MESSAGES] = skipped
    if request.prompt_hash and not (earlier and earlier.prompt_hash == request.prompt_hash):
        attributes[semconv.GEN_AI_SYSTEM_INSTRUCTIONS] = content.system(request.system)
    if request.tools_hash and not (earlier and earlier.tools_hash == request.tools_hash):
        attributes[semconv.GEN_AI_TOOL_DEFINITIONS] = content.tools(request.tools)
    if request.body:
        attributes[semconv.GEN_AI_INPUT_MESSAGES] = content.messages(request.messages[skipped:])
    elif record.prompt is not None:
        attributes[semconv.GEN_AI_INPUT_MESSAGES] = content.messages([{"role": "user", "content": record.prompt}])
    if reply and reply.message and (reply.outline or not record.is_reported):
        output = [*reply.content(), *(reply.message.get("incomplete_content") or ())]
        attributes[semconv.GEN_AI_OUTPUT_MESSAGES] = content.output(output, reply.finish_reason)
    return attributes


def _of_reply(reply: Reply) -> Attributes:
    """The reply's ids, why it stopped, and the names of the tools that it asks for."""
    attributes = _from_table(_FROM_RESPONSE, reply.message)
    attributes[semconv.GEN_AI_RESPONSE_FINISH_REASONS] = (short_text(reply.finish_reason),)
    names = [short_text(block.get("name")) for block in reply.outline if block.get("type") == "tool_use"]
    if names:
        attributes[semconv.TASKSPAN_REQUESTED_TOOLS] = names
    return attributes


def _of_usage(reported: Tokens, usage: dict[str, Any]) -> Attributes:
    """The token counts, with the meanings that the SDK's own span gives these names."""
    attributes: Attributes = {
        semconv.GEN_AI_USAGE_INPUT_TOKENS: reported.input,
        semconv.GEN_AI_USAGE_OUTPUT_TOKENS: reported.output,
        semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: reported.cache_read,
        semconv.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS: reported.cache_write,
        semconv.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS: reported.cache_write,
    }
    entries = iterations(usage)
    reported_entries = [entry for entry in entries if entry.get("type") in REPORTED_ITERATIONS]
    for entry in reported_entries or [usage]:
        for name, key in _CACHE_WRITES.items():
            count = field(entry, "cache_creation", key)
            if type(count) is int:
                attributes[name] = attributes.get(name, 0) + count
    if entries:
        attributes |= _of_compaction(entries)
    return attributes


def _of_compaction(entries: list[dict[str, Any]]) -> Attributes:
    """The tokens of the compaction passes among a usage's iterations."""
    attributes: Attributes = {}
    compactions = (read_usage(entry) for entry in entries if entry.get("type") == "compaction")
    passes = [compaction.reported for compaction in compactions if compaction]
    if passes:
        attributes["anthropic.usage.compaction.input_tokens"] = sum(tokens.input for tokens in passes)
        attributes["anthropic.usage.compaction.output_tokens"] = sum(tokens.output for tokens in passes)
    return attributes


def _from_table(table: _Table, data: dict[str, Any]) -> Attributes:
    """The attributes whose values are in `data` and have the right type. The others are left out."""
    attributes = {}
    for name, kind, path in table:
        if path[0] not in data:
            continue
        value: Any = data
        for key in path:
            value = value.get(key) if type(value) is dict else None
        if type(value) is kind:
            attributes[name] = value
    return attributes
