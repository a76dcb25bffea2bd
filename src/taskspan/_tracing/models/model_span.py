"""One model call. It is counted from its responses, so totals, symptoms and metrics do not depend on a sampler."""

import time
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, Status, StatusCode

from taskspan import semconv
from taskspan._base.guard import warn_once
from taskspan._base.locks import state_lock
from taskspan._content import choices
from taskspan._messages.continuations import LatestCalls
from taskspan._messages.history import Digests
from taskspan._messages.request import Block, field
from taskspan._pricing.billing import Bill, bill
from taskspan._records.steps import Attributes, ModelRecord
from taskspan._records.totals import amounts_of
from taskspan._tracing import hooks, symptoms
from taskspan._tracing.context import scope_of
from taskspan._tracing.models import cost_attributes
from taskspan._tracing.models.attributes import of_content, of_outcome
from taskspan._tracing.spans import Destination, LiveSpan, short_text
from taskspan._tracing.tools import observed
from taskspan._tracing.tools.pending_call import PendingCall

if TYPE_CHECKING:
    from taskspan._content.encoder import ContentEncoder

ON_INNER_CALL = context.create_key("taskspan.on_inner_call")
"""Within a `ReportedCall`, the context holds a function to call when another model call begins."""

_OK = Status(StatusCode.OK)

_digests_outside = Digests()
"""Caches the hashes of messages for the calls that are made outside any agent."""

_calls_outside = LatestCalls()


class ModelSpan(LiveSpan[ModelRecord]):
    """The span and the figures of one model call.

    A source makes one, calls `start`, fills in the record's attempts and reply, and calls `end`.
    """

    def __init__(self, record: ModelRecord, destination: Destination, parent_context: Context | None = None) -> None:
        if parent_context is None:
            parent_context = context.get_current()
        run = scope_of(parent_context).run
        super().__init__(record, destination, run, parent_context)
        tell_outer_call = parent_context.get(ON_INNER_CALL)
        if callable(tell_outer_call):
            tell_outer_call()
        self._turn: int | None = None
        self._bill: Bill | None = None
        self._counted: dict[str, Any] | None = None
        """The amounts that this call has added to its agents' totals so far."""
        self._expected: dict[int, PendingCall] = {}
        """The `tool_use` blocks that a stream has already made pending, by the `id()` of the block."""
        self._known_digests: list[int] | None = None
        record.request = self.settings.conversation_caches.threads.complete(record.request)
        # The request carries the results of the last turn's tools, so their spans end before this one starts.
        observed.close_answered(self)
        if run:
            record.agent = run.record
            self._turn = run.next_turn()
            if self._turn == run.record.max_turns:
                record.is_last_turn = True
            for enclosing in run.and_above():
                enclosing.open_calls[self] = self._count_so_far
        if hooks.installed:
            hooks.installed.started(record)

    def start(self, attributes: Attributes, name: str | None = None, tracer: trace.Tracer | None = None) -> None:
        """Start the span, with all that a sampler may want to see. The source's `attributes` win over the agent's.

        `name` and `tracer` replace the conventional name and the destination's tracer.
        """
        request = self.record.request
        at_start: Attributes = {semconv.GEN_AI_OPERATION_NAME: semconv.SPAN_CHAT, **attributes}
        at_start[semconv.GEN_AI_PROVIDER_NAME] = self.record.provider
        if request.model:
            at_start[semconv.GEN_AI_REQUEST_MODEL] = short_text(request.model)
        if self.run:
            at_start[semconv.TASKSPAN_TURN] = self._turn
            if self.run.record.prompt_version:
                at_start[semconv.GEN_AI_PROMPT_VERSION] = self.run.record.prompt_version
        if request.prompt_hash:
            at_start[semconv.TASKSPAN_PROMPT_HASH] = request.prompt_hash
        if request.tools_hash:
            at_start[semconv.TASKSPAN_TOOLS_HASH] = request.tools_hash
        name = name or short_text(f"{semconv.SPAN_CHAT} {request.model}".strip())
        self.start_span(name, at_start, kind=SpanKind.CLIENT, tracer=tracer)
        # Another library's span for this call may end before ours does, with the tool's arguments in it.
        if choices.withheld_tools and any(choices.is_withheld_tool(field(tool, "name")) for tool in request.tools):
            choices.tool_limits.lower(self.span.get_span_context().trace_id, "off")

    def saw_tool_use(self, block: Block) -> None:
        """A stream's `tool_use` block is whole, so the application may run the tool before the call ends."""
        self._expected[id(block)] = observed.expect_result(self, block, time.time_ns())

    def end(self, at: int | None = None) -> None:
        """Price and count the call, check it for symptoms, and end its span. Calling this again does nothing."""
        record = self.record
        with state_lock:
            if record.ended_at is not None or self.is_inherited:
                return
            record.ended_at = at or time.time_ns()
            if self.run:
                for run in self.run.and_above():
                    del run.open_calls[self]
        if not record.has_output_tokens:
            record.attributes[semconv.TASKSPAN_COST_STATUS] = semconv.TASKSPAN_COST_STATUS_INPUT_ONLY
        try:
            self._bill = self._price()
            self._count(self._bill, is_final=True)
            if not record.played_back:
                self.settings.metrics.model_call(record, self._bill, self.span.get_span_context())
            symptoms.check_response(self)
            if record.is_in_conversation:
                self._follow_conversation()
            if record.failure is None and record.reply and record.reply.complete:
                self.span.set_status(_OK)
        finally:
            self.end_span()

    def describe(self, content: "ContentEncoder | None") -> Attributes:
        attributes: Attributes = {}
        if self._bill:
            attributes = of_outcome(self.record, self._bill) | self._describe_cost(self._bill)
        if content:
            span = self.span.get_span_context()
            run_serial = self.run.serial if self.run else None
            attributes |= of_content(self.record, content, span, run_serial, self._digests, self.settings)
            if self.run:
                self.run.saw_messages(attributes)
        return attributes

    def _describe_cost(self, billed: Bill) -> Attributes:
        """What a reader needs to split the call's cost by cause."""
        request = self.record.request
        reply = self.record.reply
        attributes = cost_attributes.of_bill(billed)
        usage = reply.usage() if reply else None
        if reply is None or usage is None:
            return attributes
        attributes |= cost_attributes.of_passes(request, reply, usage)
        if request.messages:
            latest_calls = self.run.latest_calls if self.run else _calls_outside
            ids = self.span.get_span_context()
            continuation = latest_calls.follow(request, self._known_digests, reply, ids.trace_id, ids.span_id)
            attributes |= cost_attributes.of_continuation(continuation)
        return attributes

    def _follow_conversation(self) -> None:
        """Note what the reply means for later turns: its tool calls, the turn limit, the cache and the thread."""
        observed.read_response(self, self._expected)
        symptoms.check_for_repeated_turn(self)
        if self.record.is_last_turn:
            symptoms.check_last_turn(self, self._turn or 0)
        symptoms.check_cache(self, self._digests)
        self._remember_thread()

    def _price(self) -> Bill:
        """Work out the bill, put the cost on the record, and warn of each model that has no price."""
        billed = bill(self.record, self.settings.prices)
        self.record.cost_usd = billed.usd
        self.record.is_unpriced = billed.status == semconv.TASKSPAN_COST_STATUS_UNPRICED
        for name in billed.models_without_price:
            warn_once(
                ("unpriced", name),
                "taskspan has no price for the model %r, or for some of its tokens, so its calls have no cost. Add "
                'it in USD a million tokens: instrument(prices={%r: {"input": ..., "output": ..., "cache_read": ..., '
                '"cache_write_5m": ..., "cache_write_1h": ...}}), or in a TOML file named by TASKSPAN_PRICES.',
                name,
                name,
            )
        return billed

    def _count_so_far(self) -> None:
        """Count the usage seen so far, for an agent that ends while this call's stream is still open."""
        self._count(bill(self.record, self.settings.prices), is_final=False)

    def _count(self, billed: Bill, *, is_final: bool) -> None:
        """Add the bill to the totals of the enclosing agents, less whatever this call has added before."""
        record = self.record
        run = self.run
        if run is None:
            return
        amounts = amounts_of(billed)
        with state_lock:
            # Another thread may have ended the call since `billed` was worked out, and its figures stand.
            if not is_final and record.ended_at is not None and self._counted is not None:
                return
            earlier = self._counted
            self._counted = amounts
            if earlier:
                amounts = {name: amounts[name] - earlier[name] for name in amounts}
            run.count(amounts)
        if record.is_timed and record.reply and (record.reply.first_chunk_at or record.reply.complete):
            # A reply that was not streamed gives its first output at its end.
            run.saw_output(record.reply.first_chunk_at or record.ended_at or time.time_ns())
        if record.played_back:
            for enclosing in run.and_above():
                enclosing.record.played_back = True
        symptoms.check_cost(self)

    def _remember_thread(self) -> None:
        """Remember a turn of a thread that the API stores, since the next request will send only its new messages."""
        request = self.record.request
        reply = self.record.reply
        if not reply or not request.body.get("thread"):
            return
        response_id = reply.message.get("id")
        if response_id:
            content = None if self.content_mode == "off" else reply.content()
            self.settings.conversation_caches.threads.remember(request, response_id, content)

    def _digests(self) -> list[int]:
        """A hash for each message of the request, worked out on first use."""
        if self._known_digests is None:
            digests = self.run.digests if self.run else _digests_outside
            self._known_digests = digests.of(self.record.request.messages)
        return self._known_digests
