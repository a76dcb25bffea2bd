"""The attributes from which `taskspan cost` splits a call's cost: rates, counts and sizes, and no content."""

from taskspan import semconv
from taskspan._messages.cache_breaks import has_cache_marker
from taskspan._messages.continuations import Continuation
from taskspan._messages.reply import Reply
from taskspan._messages.request import Request
from taskspan._messages.sizes import THINKING, request_bytes
from taskspan._messages.usage import REPORTED_ITERATIONS, Usage, iterations, read_usage
from taskspan._pricing.billing import Bill
from taskspan._records.steps import Attributes
from taskspan._tracing.metrics import OTHER
from taskspan._tracing.spans import short_text


def of_bill(bill: Bill) -> Attributes:
    """The rates and the fees. A reader cannot know the user's own rates, nor which discount applied."""
    attributes: Attributes = {}
    if bill.rates:
        attributes[semconv.TASKSPAN_COST_RATES] = bill.rates
    if bill.fees_usd:
        attributes[semconv.TASKSPAN_COST_FEES_USD] = round(bill.fees_usd, 12)
    return attributes


def of_continuation(continuation: Continuation) -> Attributes:
    """The call that a request continues, and the sizes of what it adds."""
    added = continuation.added
    attributes: Attributes = {semconv.TASKSPAN_INPUT_USER_BYTES: added.user.bytes}
    if continuation.span_id:
        attributes[semconv.TASKSPAN_INPUT_CONTINUES] = f"{continuation.span_id:016x}"
    if continuation.changes:
        attributes[semconv.TASKSPAN_INPUT_CHANGES] = continuation.changes
    if added.answer_bytes is not None:
        attributes[semconv.TASKSPAN_INPUT_ANSWER_BYTES] = added.answer_bytes
    if added.user.media:
        attributes[semconv.TASKSPAN_INPUT_USER_MEDIA] = added.user.media
    if added.results:
        attributes[semconv.TASKSPAN_INPUT_RESULT_TOOLS] = [short_text(name or OTHER) for name, _ in added.results]
        attributes[semconv.TASKSPAN_INPUT_RESULT_BYTES] = [size.bytes for _, size in added.results]
        media = [size.media for _, size in added.results]
        if any(media):
            attributes[semconv.TASKSPAN_INPUT_RESULT_MEDIA] = media
    return attributes


def of_passes(request: Request, reply: Reply, usage: Usage) -> Attributes:
    """The facts that a reader needs in order to interpret the token counts.

    They say whether the output has thinking, how large the input was before server tools added to it, and whether a
    cache marker had no effect.
    """
    attributes: Attributes = {}
    has_server_tools = False
    for block in reply.outline:
        kind = str(block.get("type"))
        if kind in THINKING:
            attributes[semconv.TASKSPAN_OUTPUT_HAS_THINKING] = True
        elif kind.endswith(("_tool_use", "_tool_result")):
            has_server_tools = True
    if has_server_tools:
        first_pass = _first_pass_tokens(reply)
        if first_pass:
            attributes[semconv.TASKSPAN_INPUT_FIRST_PASS_TOKENS] = first_pass
        elif request.body:
            attributes[semconv.TASKSPAN_INPUT_REQUEST_BYTES] = request_bytes(request)
    if not (usage.reported.cache_read or usage.reported.cache_write) and has_cache_marker(request):
        attributes[semconv.TASKSPAN_CACHE_MARKER_UNUSED] = True
    return attributes


def _first_pass_tokens(reply: Reply) -> int | None:
    """The input before any server tool ran. Only a list of iterations or the start of a stream gives it."""
    passes = [entry for entry in iterations(reply.message["usage"]) if entry.get("type") in REPORTED_ITERATIONS]
    first = read_usage(passes[0] if passes else reply.usage_at_start)
    return first.reported.input if first else None
