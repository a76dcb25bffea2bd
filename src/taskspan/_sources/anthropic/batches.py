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
from taskspan._base.clock import DAY_SECONDS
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
_RESULTS_LAST_SECONDS = 30 * DAY_SECONDS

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
        """Note a new download. From the second on, lines can repeat, so the hashes become a set."""
        with state_lock:
            if self.counted is None:
                self.counted = array("q")
            else:
                self.counted = set(self.counted)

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
        """Note that a reader has reached the end. No later line is new, so the hashes are dropped."""
        with state_lock:
            self.is_read_whole = True
            self.counted = None


_batches = Recent[_BatchState](10_000, _RESULTS_LAST_SECONDS)


def _batch(batch_id: str) -> _BatchState:
    with state_lock:
        batch = _batches.get(batch_id) or _BatchState()
        _batches.put(batch_id, batch)
    return batch


def _count_failed_result() -> None:
    """Add a line that did not succeed to the current agent and to each agent that encloses it."""
    run = current_scope().run
    if run is None:
        return
    with state_lock:
        for enclosing_run in run.and_above():
            attributes = enclosing_run.record.attributes
            failed = attributes.get(semconv.TASKSPAN_BATCH_FAILED_RESULTS, 0)
            attributes[semconv.TASKSPAN_BATCH_FAILED_RESULTS] = failed + 1


class _ResultsReader:
    """One download of a batch's results."""

    def __init__(self, client: Any, batch_id: str) -> None:
        self._client = client
        self._id = batch_id
        self.batch = _batch(batch_id)
        self.batch.add_reader()

    @guarded
    def read(self, item: Any) -> None:
        """Count one line of the results, unless this process has counted it before."""
        active = settings.active
        custom_id = str(getattr(item, "custom_id", ""))
        if active is None or not self.batch.is_new(custom_id):
            return
        result = message_data(getattr(item, "result", None))
        outcome = str(field(result, "type"))
        active.metrics.batch_result(outcome)
        if outcome == "succeeded":
            self._report(custom_id, field(result, "message"), active)
        else:
            _count_failed_result()

    def _report(self, custom_id: str, message: Any, settings: Settings) -> None:
        """Report a line that succeeded as a model call with no duration, linked to the batch's sender."""
        if not isinstance(message, dict):
            message = {}
        usage = message.get("usage")
        if isinstance(usage, dict):
            # A gateway may leave this out. The price depends on it, and so does a reader's dropping of repeats.
            usage["service_tier"] = "batch"
        model = str(message.get("model") or "")
        reply = Reply(message)
        now = time.time_ns()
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
    """Remember the span that was current when a batch was created, for its results to link to."""
    ids = trace.get_current_span().get_span_context()
    batch_id = getattr(response, "id", None)
    if settings.active and ids.is_valid and isinstance(batch_id, str):
        _batch(batch_id).submitter = SpanIds(ids.trace_id, ids.span_id)


@guarded
def _opened(results: Any, batches: Any, /, message_batch_id: str, **_: Any) -> None:
    """Put a reader on the HTTP response of a batch's results, where `wrap_decode` finds it.

    `results` is a decoder, or a raw response that can be parsed into a decoder. Both have the HTTP response.
    """
    if settings.active:
        setattr(results.http_response, _READER, _ResultsReader(batches._client, str(message_batch_id)))


wrap_create, wrap_async_create = twins.after(_submitted)
wrap_results, wrap_async_results = twins.after(_opened)


def wrap_decode(decode: _Method) -> _Method:
    """Patch the SDK's JSONL decoder, so that the reader sees each line just before the application does."""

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
