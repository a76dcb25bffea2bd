"""Defines every metric, and turns finished steps into measurements, which then wait in `metric_queue.py`.

Each label passes through a bound, so that nothing a model or a user says adds series for ever.
"""

from functools import lru_cache
from typing import NamedTuple

from opentelemetry.metrics import Meter
from opentelemetry.trace import SpanContext

from taskspan import semconv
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
from taskspan._records.totals import Totals, lacks_model_calls
from taskspan._tracing import metric_queue
from taskspan._tracing.metric_queue import Instrument
from taskspan.semconv._instruments import INSTRUMENTS

OTHER = "_OTHER"

_MAX_VALUES = 200
_MAX_LENGTH = 128


class _ModelLabels(NamedTuple):
    """The label sets of one pair of requested and answering model: for the call, and for each kind of token."""

    call: Attributes
    input: Attributes
    output: Attributes
    cache_read: Attributes
    cache_write: Attributes


class Metrics:
    """The instruments of one meter, with a method for each kind of thing that is measured.

    Where a method takes `span`, that is the span at which an exemplar should point.
    """

    def __init__(self, meter: Meter, label_names: tuple[str, ...]) -> None:
        """`label_names` are those of a task's labels that go on the cost, task and score metrics."""
        self._label_names = label_names
        self._instruments: dict[str, Instrument] = {}
        for name, (unit, description, buckets) in INSTRUMENTS.items():
            if buckets:
                histogram = meter.create_histogram(name, unit, description, explicit_bucket_boundaries_advisory=buckets)
                self._instruments[name] = Instrument(histogram.record, False)
            elif name == semconv.METRIC_TASKSPAN_SCORE_SUM:
                self._instruments[name] = Instrument(meter.create_up_down_counter(name, unit, description).add, True)
            elif name != semconv.METRIC_TASKSPAN_EXPORT_DROPPED:
                self._instruments[name] = Instrument(meter.create_counter(name, unit, description).add, True)
        # This gauge never has a value. Its callback is the one public way to act before a reader collects.
        meter.create_observable_gauge("taskspan.queue", [metric_queue.before_collection])
        self._seen: dict[str, dict[str, str]] = {}
        """For each kind of label, the values used so far, and the shortened form in which each is recorded."""
        self._model_labels = lru_cache(maxsize=256)(self._make_model_labels)

    def label(self, kind: str, value: str, most: int = _MAX_VALUES) -> str:
        """`value`, or `_OTHER` once `most` different values of this kind have been used."""
        seen = self._seen.setdefault(kind, {})
        if value not in seen and len(seen) < most:
            seen[value] = well_formed(value[:_MAX_LENGTH])
        return seen.get(value, OTHER)

    def model_call(self, call: ModelRecord, bill: Bill, span: SpanContext) -> None:
        """Measure a call's duration and tokens. Cache tokens and cost go under the model that was billed for them."""
        record = self._record
        provider = call.provider
        requested = call.request.model
        answered = call.reply.message.get("model") if call.reply else None
        labels = self._model_labels(provider, requested, str(answered) if answered else None)
        if call.is_timed:
            outcome = self._with_error(labels.call, call.failure)
            record(semconv.METRIC_GEN_AI_CLIENT_OPERATION_DURATION, _seconds(call, call.ended_at), outcome, span)
        if call.reply and call.reply.first_chunk_at:
            waited = _seconds(call, call.reply.first_chunk_at)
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
        """Measure usage that no model span has. A sum over several calls is one measurement."""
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

    def charge(self, name: str, usd: float, agent: AgentRecord | None, span: SpanContext) -> None:
        """Measure a cost of the application's own. It has a name in place of a model."""
        labels = {semconv.TASKSPAN_CHARGE_NAME: self.label("charge", name)}
        self._record(semconv.METRIC_TASKSPAN_COST, usd, self._with_labels(labels, agent), span)

    def tool_call(self, call: ToolRecord, name: str, span: SpanContext) -> None:
        """Count a tool call under `name`. A tool that the API ran has no duration here, since that is seldom known."""
        labels = {semconv.GEN_AI_TOOL_NAME: self.label("tool", name), semconv.TASKSPAN_TOOL_SOURCE: call.source}
        outcome = semconv.TASKSPAN_TOOL_OUTCOME_ERROR if call.failure else semconv.TASKSPAN_TOOL_OUTCOME_OK
        self._record(semconv.METRIC_TASKSPAN_TOOL_CALLS, 1, {**labels, semconv.TASKSPAN_TOOL_OUTCOME: outcome}, span)
        if call.source != semconv.TASKSPAN_TOOL_SOURCE_SERVER:
            labels = self._with_error(labels, call.failure)
            self._record(semconv.METRIC_GEN_AI_EXECUTE_TOOL_DURATION, _seconds(call, call.ended_at), labels, span)

    def agent(self, agent: AgentRecord, span: SpanContext) -> None:
        labels = self._with_error(self._agent_labels(agent), agent.failure)
        self._record(semconv.METRIC_GEN_AI_INVOKE_AGENT_DURATION, _seconds(agent, agent.ended_at), labels, span)

    def task(self, task: AgentRecord, totals: Totals, span: SpanContext) -> None:
        """Measure a whole task, and empty the queue. A cost that is only a lower bound, or unseen, is left out."""
        labels = self._with_labels(self._agent_labels(task), task)
        outcome = self._with_error(labels, task.failure)
        self._record(semconv.METRIC_TASKSPAN_TASK_DURATION, _seconds(task, task.ended_at), outcome, span)
        self._record(semconv.METRIC_TASKSPAN_TASK_TURNS, totals.turns, labels, span)
        if not totals.is_lower_bound and not lacks_model_calls(totals):
            self._record(semconv.METRIC_TASKSPAN_TASK_COST, totals.cost_usd, labels, span)
        metric_queue.record_queued()

    def score(self, score: ScoreRecord, task_labels: Labels) -> None:
        labels = {semconv.GEN_AI_EVALUATION_NAME: self.label("score", score.name), **self._task_labels(task_labels)}
        if score.word is not None:
            labels[semconv.GEN_AI_EVALUATION_SCORE_LABEL] = self.label("score word", score.word)
        self._record(semconv.METRIC_TASKSPAN_SCORES, 1, labels)
        if score.number is not None:
            self._record(semconv.METRIC_TASKSPAN_SCORE_SUM, score.number, labels)

    def batch_result(self, outcome: str) -> None:
        labels = {semconv.TASKSPAN_BATCH_OUTCOME: self.label("batch outcome", outcome)}
        self._record(semconv.METRIC_TASKSPAN_BATCH_RESULTS, 1, labels)

    def symptom(self, name: str, agent: AgentRecord | None, span: SpanContext) -> None:
        labels: Attributes = {semconv.TASKSPAN_SYMPTOM_NAME: name}
        if agent:
            labels |= self._agent_labels(agent)
        self._record(semconv.METRIC_TASKSPAN_SYMPTOMS, 1, labels, span)

    def _record(self, name: str, amount: float, labels: Attributes, span: SpanContext | None = None) -> None:
        metric_queue.queue.append((self._instruments[name], amount, labels, span))
        if len(metric_queue.queue) >= metric_queue.MAX_QUEUED:
            metric_queue.record_queued()

    def _agent_labels(self, agent: AgentRecord) -> Attributes:
        return {semconv.GEN_AI_AGENT_NAME: self.label("agent", agent.name)}

    def _with_labels(self, labels: Attributes, agent: AgentRecord | None) -> Attributes:
        if self._label_names and agent:
            return {**labels, **self._task_labels(agent.labels)}
        return labels

    def _task_labels(self, labels: Labels) -> Attributes:
        """The task's labels that the `metric_labels` setting names, as text."""
        attributes: Attributes = {}
        for name in self._label_names:
            if name in labels:
                value = labels[name]
                text = str(value).lower() if type(value) is bool else str(value)
                attribute = f"{semconv.TASKSPAN_LABEL}.{name}"
                attributes[attribute] = self.label(attribute, text)
        return attributes

    def _with_error(self, labels: Attributes, failure: Failure | None) -> Attributes:
        if failure:
            return {**labels, semconv.ERROR_TYPE: self.label("error", failure.type)}
        return labels

    def _make_model_labels(self, provider: str, requested: str, answered: str | None) -> _ModelLabels:
        labels = {
            semconv.GEN_AI_OPERATION_NAME: semconv.SPAN_CHAT,
            semconv.GEN_AI_PROVIDER_NAME: provider,
            semconv.GEN_AI_REQUEST_MODEL: self.label("model", requested),
        }
        if answered:
            labels[semconv.GEN_AI_RESPONSE_MODEL] = self.label("model", answered)
        return _ModelLabels(
            call=labels,
            input={**labels, semconv.GEN_AI_TOKEN_TYPE: "input"},
            output={**labels, semconv.GEN_AI_TOKEN_TYPE: "output"},
            cache_read={**labels, semconv.TASKSPAN_CACHE_TYPE: "read"},
            cache_write={**labels, semconv.TASKSPAN_CACHE_TYPE: "write"},
        )


def _seconds(record: Record, until: int | None) -> float:
    return max(0, (until or 0) - record.started_at) / 1e9
