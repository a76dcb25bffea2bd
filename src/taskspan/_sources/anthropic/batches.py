"""Turns the results of a Message Batch into records, one for each line that was billed, as the application reads them.

Results can come a day after the batch was sent, so they count for the task that reads them.
"""

import functools
import time
from array import array
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from opentelemetry import context, trace

from taskspan import semconv
from taskspan._base.guard import guarded
from taskspan._base.locks import state_lock
from taskspan._base.recent import Recent
from taskspan._messages.reply import Reply
from taskspan._messages.request import Request, field
from taskspan._records.steps import Attempt, ModelRecord, SpanIds
from taskspan._sources.anthropic import clients, twins
from taskspan._sources.anthropic.sdk_values import message_data
from taskspan._tracing import reporting, settings
from taskspan._tracing.context import current_scope
from taskspan._tracing.settings import Settings
from taskspan._tracing.spans import short_text

_READER = "_taskspan_batch_reader"
_RESULTS_LAST_SECONDS = 30 * 24 * 3600

_Method = Callable[..., Any]


class _BatchState:
    """What this process knows of one batch."""

    def __init__(self) -> None:
        self.submitter: SpanIds | None = None
        self.is_read_whole = False
        self.counted: array[int] | set[int] | None = None
        """A hash of the `custom_id` of each line counted, until a reader reaches the end.

        Lines can come in any order, so their number would not do. The first reader only appends, at 8 bytes a line.
        """

    def add_reader(self) -> None:
        with state_lock:
            self.counted = array("q") if self.counted is None else set(self.counted)

    def is_new(self, custom_id: str) -> bool:
        """True only the first time that a line is read."""
        key = hash(custom_id)
        with state_lock:
            if self.is_read_whole or self.counted is None:
                return False
            if isinstance(self.counted, array):
                self.counted.append(key)
                return True
            is_new = key not in self.counted
            self.counted.add(key)
            return is_new

    def finish(self) -> None:
        with state_lock:
            self.is_read_whole, self.counted = True, None


_batches = Recent[_BatchState](10_000, _RESULTS_LAST_SECONDS)


def _batch(batch_id: str) -> _BatchState:
    with state_lock:
        batch = _batches.get(batch_id) or _BatchState()
        _batches.put(batch_id, batch)
    return batch


class _ResultsReader:
    """One download of a batch's results."""

    def __init__(self, client: Any, batch_id: str) -> None:
        self._client, self._id, self.batch = client, batch_id, _batch(batch_id)
        self.batch.add_reader()

    @guarded
    def read(self, item: Any) -> None:
        active, custom_id = settings.active, str(getattr(item, "custom_id", ""))
        if active is None or not self.batch.is_new(custom_id):
            return
        result = message_data(getattr(item, "result", None))
        outcome = str(field(result, "type"))
        active.metrics.batch_result(outcome)
        if outcome == "succeeded":
            self._report(custom_id, field(result, "message"), active)
        elif run := current_scope().run:
            with state_lock:
                for attributes in (each.record.attributes for each in run.and_above()):
                    failed = attributes.get(semconv.TASKSPAN_BATCH_FAILED_RESULTS, 0)
                    attributes[semconv.TASKSPAN_BATCH_FAILED_RESULTS] = failed + 1

    def _report(self, custom_id: str, message: Any, settings: Settings) -> None:
        message = message if isinstance(message, dict) else {}
        if isinstance(usage := message.get("usage"), dict):
            # A gateway may leave this out. The price depends on it, and so does a reader's dropping of repeats.
            usage["service_tier"] = "batch"
        model, reply, now = str(message.get("model") or ""), Reply(message), time.time_ns()
        record = ModelRecord(
            clients.provider_of(self._client),
            Request.unseen(model),
            [Attempt(model, status=200, reply=reply)],
            reply,
            is_timed=False,
            is_in_conversation=False,
            started_at=now,
            links=(self.batch.submitter,) if self.batch.submitter else (),
        )
        ids = {semconv.ANTHROPIC_MESSAGE_BATCH_ID: self._id, semconv.TASKSPAN_BATCH_CUSTOM_ID: custom_id}
        attributes = {name: short_text(value) for name, value in ids.items()}
        destination = clients.destination_of(self._client, settings)
        reporting.begin_model_call(record, destination, context.get_current(), attributes).end(now)


@guarded
def _submitted(response: Any, /, *_: Any, **__: Any) -> None:
    ids = trace.get_current_span().get_span_context()
    if settings.active and ids.is_valid and isinstance(batch_id := getattr(response, "id", None), str):
        _batch(batch_id).submitter = SpanIds(ids.trace_id, ids.span_id)


@guarded
def _opened(results: Any, batches: Any, /, message_batch_id: str, **_: Any) -> None:
    """`results` is a decoder, or a raw response that can be parsed into one. Both have the HTTP response."""
    if settings.active:
        setattr(results.http_response, _READER, _ResultsReader(batches._client, str(message_batch_id)))


wrap_create, wrap_async_create = twins.after(_submitted)
wrap_results, wrap_async_results = twins.after(_opened)


def wrap_decode(decode: _Method) -> _Method:
    @functools.wraps(decode)
    def watched(decoder: Any) -> Iterator[Any]:
        reader = getattr(getattr(decoder, "http_response", None), _READER, None)
        for item in decode(decoder):
            if reader:
                reader.read(item)
            yield item
        if reader:
            reader.batch.finish()

    return watched


def wrap_async_decode(decode: _Method) -> _Method:
    @functools.wraps(decode)
    async def watched(decoder: Any) -> AsyncIterator[Any]:
        reader = getattr(getattr(decoder, "http_response", None), _READER, None)
        async for item in decode(decoder):
            if reader:
                reader.read(item)
            yield item
        if reader:
            reader.batch.finish()

    return watched
