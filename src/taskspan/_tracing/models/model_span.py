"""One model call. It is counted from its responses, so totals, symptoms and metrics do not depend on a sampler."""

import time
from typing import TYPE_CHECKING, Any

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode

from taskspan import semconv
from taskspan._base.guard import warn_once
from taskspan._base.locks import state_lock
from taskspan._messages.history import Digests
from taskspan._messages.request import Block
from taskspan._pricing.billing import Bill, bill
from taskspan._records.steps import Attributes, ModelRecord
from taskspan._records.totals import Totals, by_field
from taskspan._tracing import hooks, symptoms
from taskspan._tracing.context import scope_of
from taskspan._tracing.models.attributes import of_content, of_outcome
from taskspan._tracing.spans import Destination, LiveSpan, short_text
from taskspan._tracing.tools import observed
from taskspan._tracing.tools.pending import PendingCall

if TYPE_CHECKING:
    from taskspan._content.encoder import ContentEncoder

_digests_outside = Digests()


class ModelSpan(LiveSpan[ModelRecord]):
    """A source makes one, calls `start`, fills in the record's attempts and reply, and calls `end`."""

    def __init__(self, record: ModelRecord, destination: Destination, parent_context: Context | None = None) -> None:
        parent_context = context.get_current() if parent_context is None else parent_context
        run = scope_of(parent_context).run
        super().__init__(record, destination, run, parent_context)
        self._turn: int | None = None
        self._bill: Bill | None = None
        self._counted: dict[str, Any] | None = None
        self._expected: dict[int, PendingCall] = {}
        self._known_digests: list[int] | None = None
        record.request = self.settings.conversation_caches.threads.complete(record.request)
        observed.close_answered(self)
        if run:
            record.agent, self._turn = run.record, run.next_turn()
            if self._turn == run.record.max_turns:
                record.is_last_turn = True
            for each in run.and_above():
                each.open_calls[self] = self._count_so_far
        if hooks.installed:
            hooks.installed.started(record)

    def start(self, attributes: Attributes, name: str | None = None, tracer: trace.Tracer | None = None) -> None:
        """Start the span, with what a sampler may want. The source's `attributes` win over those of the agent."""
        request = self.record.request
        own: Attributes = {semconv.GEN_AI_OPERATION_NAME: semconv.SPAN_CHAT, **attributes}
        own[semconv.GEN_AI_PROVIDER_NAME] = self.record.provider
        if request.model:
            own[semconv.GEN_AI_REQUEST_MODEL] = short_text(request.model)
        if self.run:
            own[semconv.TASKSPAN_TURN] = self._turn
            if self.run.record.prompt_version:
                own[semconv.GEN_AI_PROMPT_VERSION] = self.run.record.prompt_version
        if request.prompt_hash:
            own[semconv.TASKSPAN_PROMPT_HASH] = request.prompt_hash
        if request.tools_hash:
            own[semconv.TASKSPAN_TOOLS_HASH] = request.tools_hash
        name = name or short_text(f"{semconv.SPAN_CHAT} {request.model}".strip())
        self.start_span(name, own, kind=SpanKind.CLIENT, tracer=tracer)

    def saw_tool_use(self, block: Block) -> None:
        """A stream's `tool_use` block is whole, so the application may run the tool before the call ends."""
        self._expected[id(block)] = observed.expect_result(self, block, time.time_ns())

    def end(self, at: int | None = None) -> None:
        """Conclude from the record. Only the first call counts."""
        record = self.record
        with state_lock:
            if record.ended_at is not None or self.is_inherited:
                return
            record.ended_at = at or time.time_ns()
            for run in self.run.and_above() if self.run else ():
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
                self.span.set_status(StatusCode.OK)
        finally:
            self.end_span()

    def describe(self, content: "ContentEncoder | None") -> Attributes:
        attributes = of_outcome(self.record, self._bill) if self._bill else {}
        if content:
            span = self.span.get_span_context()
            attributes |= of_content(self.record, content, span, self._digests, self.settings)
        return attributes

    def _follow_conversation(self) -> None:
        observed.read_response(self, self._expected)
        if self.record.is_last_turn:
            symptoms.check_last_turn(self, self._turn or 0)
        symptoms.check_cache(self, self._digests)
        self._remember_thread()

    def _price(self) -> Bill:
        found = bill(self.record, self.settings.prices)
        self.record.cost_usd = found.usd
        self.record.is_unpriced = found.status == semconv.TASKSPAN_COST_STATUS_UNPRICED
        for name in found.models_without_price:
            warn_once(
                ("unpriced", name),
                "taskspan has no price for the model %r, or for some of its tokens, so its calls have no cost. Add "
                'it in USD a million tokens: instrument(prices={%r: {"input": ..., "output": ..., "cache_read": ..., '
                '"cache_write_5m": ..., "cache_write_1h": ...}}), or in a TOML file named by TASKSPAN_PRICES.',
                name,
                name,
            )
        return found

    def _count_so_far(self) -> None:
        """For an agent that ends while this call's stream is still open."""
        self._count(bill(self.record, self.settings.prices), is_final=False)

    def _count(self, billed: Bill, *, is_final: bool) -> None:
        record, run = self.record, self.run
        if run is None:
            return
        amounts = by_field(Totals.of(billed))
        with state_lock:
            # Another thread may have ended the call since `billed` was worked out, and its figures stand.
            if not is_final and record.ended_at is not None and self._counted is not None:
                return
            counted, self._counted = self._counted, amounts
            run.count({name: amounts[name] - counted[name] for name in amounts} if counted else amounts)
        if record.is_timed and record.reply and (record.reply.first_chunk_at or record.reply.complete):
            run.saw_output(record.reply.first_chunk_at or record.ended_at or time.time_ns())
        for each in run.and_above() if record.played_back else ():
            each.record.played_back = True
        symptoms.check_cost(self)

    def _remember_thread(self) -> None:
        request, reply = self.record.request, self.record.reply
        if reply and request.body.get("thread") and (response_id := reply.message.get("id")):
            content = None if self.destination.content == "off" else reply.content()
            self.settings.conversation_caches.threads.remember(request, response_id, content)

    def _digests(self) -> list[int]:
        if self._known_digests is None:
            self._known_digests = (self.run.digests if self.run else _digests_outside).of(self.record.request.messages)
        return self._known_digests
