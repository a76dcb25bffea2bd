"""Every metric. Each label passes through a bound, so that nothing a model or a user says adds series for ever.

Measurements wait in a short queue until a task ends or a reader collects. The SDK records a run of them much faster
than it does each alone, and a stream that ends in a garbage collection takes none of the SDK's locks.
"""

import gc
import os
import threading
from collections import OrderedDict, deque
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any, NamedTuple

from opentelemetry import context, trace
from opentelemetry.context import Context
from opentelemetry.metrics import CallbackOptions, Meter, Observation
from opentelemetry.trace import NonRecordingSpan, SpanContext

from taskspan import semconv
from taskspan._base import clock
from taskspan._base.guard import guarded
from taskspan._content.plain import well_formed
from taskspan._messages.usage import Tokens
from taskspan._pricing.billing import Bill
from taskspan._records.steps import (
    AgentRecord,
    Attributes,
    Failure,
    Labels,
    ModelRecord,
    Record,
    ScoreRecord,
    ToolRecord,
)
from taskspan._records.totals import Totals
from taskspan.semconv._instruments import INSTRUMENTS

OTHER = "_OTHER"

_NO_EXEMPLAR = context.set_value("taskspan.no_span", True, Context())
"""Sampling an exemplar is a fifth of a measurement's cost, so only durations, input tokens and cost have them."""

_MAX_VALUES = 200
_MAX_LENGTH = 128
_MAX_QUEUED = 128


class _Instrument(NamedTuple):
    record: Callable[[float, Attributes, Context | None], None]
    is_counter: bool


_Sum = tuple[_Instrument, float, float, Attributes, SpanContext | None]
"""A counter, the sum of its earlier amounts, and its latest amount with that one's labels and span."""

_NOT_COLLECTING = OrderedDict.fromkeys(("start", "stop"))
_gc_phases = _NOT_COLLECTING.copy()
"""The collector's latest phase is last. It is compared whole, since a collection would break an iterator over it."""

# A callback written in Python would be where a signal that came during the collection is handled, and the collector
# ignores what its callbacks raise. A job's time limit or Ctrl-C would then be lost.
_on_garbage_collection: Any = _gc_phases.move_to_end

_queue: deque[tuple[_Instrument, float, Attributes, SpanContext | None]] = deque()
_recording_threads: set[int] = set()
"""These may hold measurements that have left the queue and not yet reached the SDK."""


class _ModelLabels(NamedTuple):
    call: Attributes
    input: Attributes
    output: Attributes
    cache_read: Attributes
    cache_write: Attributes


class Metrics:
    """Where a method takes `span`, that is what an exemplar should point at."""

    def __init__(self, meter: Meter, label_names: tuple[str, ...]) -> None:
        """`label_names` are those of a task's labels that go on the cost, task and score metrics."""
        self._label_names = label_names
        self._instruments: dict[str, _Instrument] = {}
        for name, (unit, description, buckets) in INSTRUMENTS.items():
            if buckets:
                histogram = meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=buckets)
                self._instruments[name] = _Instrument(histogram.record, False)
            elif name == semconv.METRIC_TASKSPAN_SCORE_SUM:
                self._instruments[name] = _Instrument(meter.create_up_down_counter(name, unit, description).add, True)
            elif name != semconv.METRIC_TASKSPAN_EXPORT_DROPPED:
                self._instruments[name] = _Instrument(meter.create_counter(name, unit, description).add, True)
        # This gauge never has a value. Its callback is the one public way to act before a reader collects.
        meter.create_observable_gauge("taskspan.queue", [_before_collection])
        self._seen: dict[str, dict[str, str]] = {}
        self._model_labels = lru_cache(maxsize=256)(self._make_model_labels)

    def label(self, kind: str, value: str, most: int = _MAX_VALUES) -> str:
        """`value`, or `_OTHER` once `most` different values of this kind have been used."""
        seen = self._seen.setdefault(kind, {})
        if value not in seen and len(seen) < most:
            seen[value] = well_formed(value[:_MAX_LENGTH])
        return seen.get(value, OTHER)

    def model_call(self, call: ModelRecord, bill: Bill, span: SpanContext) -> None:
        record, provider, requested = self._record, call.provider, call.request.model
        answered = call.reply.message.get("model") if call.reply else None
        labels = self._model_labels(provider, requested, str(answered) if answered else None)
        if call.is_timed:
            outcome = self._with_error(labels.call, call.failure)
            record(semconv.METRIC_GEN_AI_CLIENT_OPERATION_DURATION, _seconds(call, call.ended_at), outcome, span)
        if call.reply and (first := call.reply.first_chunk_at):
            waited = _seconds(call, first)
            record(semconv.METRIC_GEN_AI_CLIENT_OPERATION_TIME_TO_FIRST_CHUNK, waited, labels.call, span)
        if bill.tokens is not None:
            record(semconv.METRIC_GEN_AI_CLIENT_TOKEN_USAGE, bill.tokens.input, labels.input, span)
            if call.attributes.get(semconv.TASKSPAN_COST_STATUS) != semconv.TASKSPAN_COST_STATUS_INPUT_ONLY:
                record(semconv.METRIC_GEN_AI_CLIENT_TOKEN_USAGE, bill.tokens.output, labels.output)
        for model, tokens in bill.passes:
            if tokens.cache_read:
                labels = self._model_labels(provider, requested, model)
                record(semconv.METRIC_TASKSPAN_CACHE_TOKENS, tokens.cache_read, labels.cache_read)
            if tokens.cache_write:
                labels = self._model_labels(provider, requested, model)
                record(semconv.METRIC_TASKSPAN_CACHE_TOKENS, tokens.cache_write, labels.cache_write)
        for model, usd in bill.by_model.items():
            billed_to = self._model_labels(provider, requested, model).call
            record(semconv.METRIC_TASKSPAN_COST, usd, self._with_labels(billed_to, call.agent), span)

    def unattributed(
        self, provider: str, model: str, tokens: Tokens, usd: float | None, agent: AgentRecord | None, span: SpanContext
    ) -> None:
        """Usage that no model span has. A sum over several calls is one measurement."""
        labels = self._model_labels(provider, model, model)
        for name, count, kind in (
            (semconv.METRIC_GEN_AI_CLIENT_TOKEN_USAGE, tokens.input, labels.input),
            (semconv.METRIC_GEN_AI_CLIENT_TOKEN_USAGE, tokens.output, labels.output),
            (semconv.METRIC_TASKSPAN_CACHE_TOKENS, tokens.cache_read, labels.cache_read),
            (semconv.METRIC_TASKSPAN_CACHE_TOKENS, tokens.cache_write, labels.cache_write),
        ):
            if count:
                self._record(name, count, kind)
        if usd:
            self._record(semconv.METRIC_TASKSPAN_COST, usd, self._with_labels(labels.call, agent), span)

    def tool_call(self, call: ToolRecord, name: str, span: SpanContext) -> None:
        labels = {semconv.GEN_AI_TOOL_NAME: self.label("tool", name), semconv.TASKSPAN_TOOL_SOURCE: call.source}
        outcome = semconv.TASKSPAN_TOOL_OUTCOME_ERROR if call.failure else semconv.TASKSPAN_TOOL_OUTCOME_OK
        self._record(semconv.METRIC_TASKSPAN_TOOL_CALLS, 1, {**labels, semconv.TASKSPAN_TOOL_OUTCOME: outcome})
        if call.source != semconv.TASKSPAN_TOOL_SOURCE_SERVER:
            labels = self._with_error(labels, call.failure)
            self._record(semconv.METRIC_GEN_AI_EXECUTE_TOOL_DURATION, _seconds(call, call.ended_at), labels, span)

    def agent(self, agent: AgentRecord, span: SpanContext) -> None:
        labels = self._with_error(self._agent_labels(agent), agent.failure)
        self._record(semconv.METRIC_GEN_AI_INVOKE_AGENT_DURATION, _seconds(agent, agent.ended_at), labels, span)

    def task(self, task: AgentRecord, totals: Totals, span: SpanContext) -> None:
        labels = self._with_labels(self._agent_labels(task), task)
        outcome = self._with_error(labels, task.failure)
        self._record(semconv.METRIC_TASKSPAN_TASK_DURATION, _seconds(task, task.ended_at), outcome, span)
        self._record(semconv.METRIC_TASKSPAN_TASK_TURNS, totals.turns, labels, span)
        if not totals.is_lower_bound:
            self._record(semconv.METRIC_TASKSPAN_TASK_COST, totals.cost_usd, labels, span)
        record_queued()

    def score(self, score: ScoreRecord, task_labels: Labels) -> None:
        labels = {semconv.GEN_AI_EVALUATION_NAME: self.label("score", score.name), **self._chosen(task_labels)}
        if score.word is not None:
            labels[semconv.GEN_AI_EVALUATION_SCORE_LABEL] = self.label("score word", score.word)
        self._record(semconv.METRIC_TASKSPAN_SCORES, 1, labels)
        if score.number is not None:
            self._record(semconv.METRIC_TASKSPAN_SCORE_SUM, score.number, labels)

    def batch_result(self, outcome: str) -> None:
        labels = {semconv.TASKSPAN_BATCH_OUTCOME: self.label("batch outcome", outcome)}
        self._record(semconv.METRIC_TASKSPAN_BATCH_RESULTS, 1, labels)

    def symptom(self, name: str, agent: AgentRecord | None) -> None:
        labels = {semconv.TASKSPAN_SYMPTOM_NAME: name, **(self._agent_labels(agent) if agent else {})}
        self._record(semconv.METRIC_TASKSPAN_SYMPTOMS, 1, labels)

    def _record(self, name: str, amount: float, labels: Attributes, span: SpanContext | None = None) -> None:
        _queue.append((self._instruments[name], amount, labels, span))
        if len(_queue) >= _MAX_QUEUED:
            record_queued()

    def _agent_labels(self, agent: AgentRecord) -> Attributes:
        return {semconv.GEN_AI_AGENT_NAME: self.label("agent", agent.name)}

    def _with_labels(self, labels: Attributes, agent: AgentRecord | None) -> Attributes:
        return {**labels, **self._chosen(agent.labels)} if self._label_names and agent else labels

    def _chosen(self, labels: Labels) -> Attributes:
        names = {name: f"{semconv.TASKSPAN_LABEL}.{name}" for name in self._label_names if name in labels}
        texts = {name: str(value).lower() if type(value) is bool else str(value) for name, value in labels.items()}
        return {attribute: self.label(attribute, texts[name]) for name, attribute in names.items()}

    def _with_error(self, labels: Attributes, failure: Failure | None) -> Attributes:
        return {**labels, semconv.ERROR_TYPE: self.label("error", failure.type)} if failure else labels

    def _make_model_labels(self, provider: str, requested: str, answered: str | None) -> _ModelLabels:
        labels = {
            semconv.GEN_AI_OPERATION_NAME: semconv.SPAN_CHAT,
            semconv.GEN_AI_PROVIDER_NAME: provider,
            semconv.GEN_AI_REQUEST_MODEL: self.label("model", requested),
        }
        if answered:
            labels[semconv.GEN_AI_RESPONSE_MODEL] = self.label("model", answered)
        tokens = ({**labels, semconv.GEN_AI_TOKEN_TYPE: kind} for kind in ("input", "output"))
        cache = ({**labels, semconv.TASKSPAN_CACHE_TYPE: kind} for kind in ("read", "write"))
        return _ModelLabels(labels, *tokens, *cache)


def _seconds(record: Record, until: int | None) -> float:
    return max(0, (until or 0) - record.started_at) / 1e9


def wait_until_recorded(deadline: float) -> bool:
    """True once the SDK has every measurement made so far. A garbage collection in any thread holds them back."""
    if not clock.wait_until(record_queued, deadline):
        return False
    awaited = _recording_threads.copy()

    def have_finished() -> bool:
        awaited.intersection_update(_recording_threads.copy())
        return not awaited

    return clock.wait_until(have_finished, deadline)


@guarded
def record_queued() -> bool:
    """True if it emptied the queue."""
    thread = threading.get_ident()
    try:
        _recording_threads.add(thread)
        return _empty_queue()
    finally:
        _recording_threads.discard(thread)


def _empty_queue() -> bool:
    """A counter gets one sum for each set of labels, and then the latest amount alone if that has an exemplar."""
    sums: dict[Hashable, _Sum] = {}
    try:
        # A garbage collection may have interrupted this very thread while it held one of the SDK's metric locks.
        while _gc_phases == _NOT_COLLECTING:
            try:
                instrument, amount, labels, span = _queue.popleft()
            except IndexError:
                return True
            if instrument.is_counter:
                earlier = sums.get(key := (instrument.record, *labels.items()))
                sums[key] = (instrument, earlier[1] + earlier[2] if earlier else 0, amount, labels, span)
            else:
                instrument.record(amount, labels, _exemplar(span))
        return not _queue
    finally:
        for instrument, before, latest, labels, span in sums.values():
            if span and before:
                instrument.record(before, labels, _NO_EXEMPLAR)
            instrument.record(latest if span else before + latest, labels, _exemplar(span))


def _exemplar(span: SpanContext | None) -> Context:
    return trace.set_span_in_context(NonRecordingSpan(span), _NO_EXEMPLAR) if span else _NO_EXEMPLAR


def _before_collection(_: CallbackOptions) -> list[Observation]:
    record_queued()
    return []


def watch_garbage_collection(on: bool) -> None:
    if on and _on_garbage_collection not in gc.callbacks:
        gc.callbacks.append(_on_garbage_collection)
    elif not on and _on_garbage_collection in gc.callbacks:
        gc.callbacks.remove(_on_garbage_collection)


if hasattr(os, "register_at_fork"):
    # What waits is the parent's to record.
    os.register_at_fork(after_in_child=_queue.clear)
    os.register_at_fork(after_in_child=_recording_threads.clear)
