"""The one retry loop, which empties queues into an endpoint: for spans, for metrics and for `taskspan push`.

A request that is refused, or that the endpoint fails on, is halved until the span at fault stands alone. The halves are
written back to the queue, so that no progress is lost with the process.
"""

import random
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

from taskspan._base import clock
from taskspan._base.guard import warn_once
from taskspan._base.time_limits import time_limits
from taskspan._export import encoding
from taskspan._export.lifecycle import Worker
from taskspan._export.otlp import queues
from taskspan._export.otlp.config import GRPC, Endpoint
from taskspan._export.otlp.http_transport import ADVICE, HTTPTransport, Outcome, Result, Transport
from taskspan._export.otlp.queues import Batch, Queue

POLL_SECONDS = 1.0

_MAX_PAUSE_IN_FLUSH = 0.25
_MAX_RETRY_AFTER = 300.0
_MAX_SUSPECTS = 100
_MAX_ATTEMPTS = 6
# Not the module's shared generator, whose seed and sequence are the application's.
_jitter = random.SystemRandom()


def connect(endpoint: Endpoint) -> Transport:
    """Return the transport for the endpoint's protocol. No connection is made until the first request."""
    if endpoint.protocol == GRPC:
        from taskspan._export.otlp.grpc_transport import GRPCTransport

        return GRPCTransport(endpoint)
    return HTTPTransport(endpoint)


class _Suspects:
    """Single spans that the endpoint failed on. They are sent last, in case they are the cause.

    In an outage every request fails, so a failure counts against a span only after a later request has got through.
    Each such request clears the way for one drop, so that a short break in an outage cannot cost the whole backlog.
    """

    def __init__(self) -> None:
        self._failures: dict[int, int | None] = {}
        """By batch id, the least recently tried first. `None` until a later request gets through."""
        self._successes = 0
        """The requests that got through and have not yet been used to justify a drop."""

    def choose(self, queue: Queue, max_bytes: int) -> list[Batch]:
        """The oldest batches that are not suspects, or else the suspect whose turn it is."""
        batches = queue.oldest(max_bytes, skip=self._failures)
        while self._failures and not batches:
            turn, *others = self._failures
            batches = queue.oldest(0, skip=others)
            if not batches:
                # It has left the queue.
                del self._failures[turn]
        return batches

    def note_success(self, batches: Sequence[Batch]) -> None:
        """Note that a request got through, after which the failures of every suspect count."""
        if batches[0].id in self._failures:
            # The endpoint was at fault, so the failures so far prove nothing.
            del self._failures[batches[0].id]
            self._failures = dict.fromkeys(self._failures, 0)
            self._successes = 0
        self._failures = {batch_id: failures or 0 for batch_id, failures in self._failures.items()}
        self._successes = min(self._successes + 1, len(self._failures))

    def is_hopeless(self, batch_id: int, result: Result) -> bool:
        """Note one more failure of a batch, and return whether to drop the batch.

        A busy endpoint has asked for a retry, so its answer never leads to a drop.
        """
        failures = self._failures.pop(batch_id, None)
        if failures is not None and self._successes and result.outcome is not Outcome.BUSY:
            failures += 1
            if failures >= _MAX_ATTEMPTS or result.outcome is Outcome.REFUSES_ALL:
                self._successes -= 1
                return True
        if len(self._failures) >= _MAX_SUSPECTS:
            self._failures = {}
            self._successes = 0
        self._failures[batch_id] = failures
        return False


class Sender:
    """Sends a queue's batches one request at a time, and decides after each what to keep and how long to pause.

    A batch is dropped when it gets one of the `final` outcomes, and is retried after any other failure. `on_rejected`
    gets the number of spans or metric points that will never be accepted, and the response.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        on_rejected: Callable[[int, Result], None],
        final: Collection[Outcome] = (Outcome.REFUSED,),
    ) -> None:
        self.endpoint = endpoint
        self.accepted = 0
        self.failure: Result | None = None
        self.failures = 0
        """Failed requests in a row. `failure` is the last of them."""
        self._transport = connect(endpoint)
        self._on_rejected = on_rejected
        self._final = final
        self._max_bytes = encoding.MAX_REQUEST_BYTES
        self._suspects = _Suspects()
        self._failed_at = 0.0
        self._pause = 0.0

    def pause(self, *, flushing: bool = False) -> float:
        """Seconds until the next attempt. A flush shortens our own pause, but not one that the endpoint asked for."""
        if not self.failure:
            return 0
        backoff = self._pause
        if flushing:
            backoff = min(backoff, _MAX_PAUSE_IN_FLUSH)
        retry_after = min(self.failure.retry_after, _MAX_RETRY_AFTER)
        return clock.seconds_until(self._failed_at + max(backoff, retry_after))

    def send(self, queue: Queue) -> Result | None:
        """Make one request of the oldest batches. `None` if there are none, or another process is sending them."""
        with queue.sending() as alone:
            if not alone:
                return None
            batches = self._choose(queue)
            if not batches:
                return None
            queue.in_flight = {batch.id for batch in batches}
            try:
                result = self._request(batches)
                self._settle(queue, batches, result)
            finally:
                queue.in_flight = ()
        return result

    def _request(self, batches: list[Batch]) -> Result:
        """Send the batches as one request.

        Before a lone span is blamed for a refusal, an empty request shows whether the endpoint takes anything.
        """
        payload = b"".join(batch.payload for batch in batches)
        result = self._transport.send(payload)
        is_lone_span = self.endpoint.signal == "traces" and sum(batch.spans for batch in batches) == 1
        if result.outcome is not Outcome.REFUSED or not is_lone_span:
            return result
        if self._transport.send(b"").outcome is Outcome.ACCEPTED:
            # The endpoint may have recovered between the two requests.
            return self._transport.send(payload)
        return replace(result, outcome=Outcome.REFUSES_ALL)

    def _choose(self, queue: Queue) -> list[Batch]:
        """Return the batches for the next request, halving the first until it fits or holds a single span."""
        while True:
            batches = self._suspects.choose(queue, self._max_bytes)
            if not batches or batches[0].spans == 1 or len(batches[0].payload) <= self._max_bytes:
                return batches
            batch = batches[0]
            first, second = encoding.halves(encoding.Request.FromString(batch.payload))
            spans = encoding.count(first)
            halves = [
                Batch(batch.id, spans, first.SerializeToString(), batch.service),
                Batch(batch.id + spans, batch.spans - spans, second.SerializeToString(), batch.service),
            ]
            queue.replace(batch, halves)

    def _settle(self, queue: Queue, batches: list[Batch], result: Result) -> None:
        """Act on a response: remove the batches, halve the next request or retry. Then set the next pause."""
        spans = sum(batch.spans for batch in batches)
        outcome = result.outcome
        is_final = outcome is Outcome.ACCEPTED or outcome in self._final
        if outcome is Outcome.ACCEPTED:
            self._accept(queue, batches, spans, result)
        elif spans > 1 and (outcome is Outcome.REFUSED or result.may_be_due_to_a_span):
            self._max_bytes = sum(len(batch.payload) for batch in batches) // 2
        elif is_final or (result.may_be_due_to_a_span and self._suspects.is_hopeless(batches[0].id, result)):
            is_final = True
            self._remove(queue, batches, spans, result)

        if is_final:
            self.failure = None
            self.failures = 0
        else:
            self.failure = result
            self.failures += 1
        self._failed_at = clock.monotonic()
        backoff = 0.05 * 2.0 ** min(self.failures, 10)
        self._pause = min(backoff, time_limits.longest_retry_pause) * _jitter.uniform(0.7, 1)

    def _accept(self, queue: Queue, batches: list[Batch], spans: int, result: Result) -> None:
        """Remove batches that got through, and let the next request be larger again."""
        self._max_bytes = min(self._max_bytes * 2, encoding.MAX_REQUEST_BYTES)
        self._suspects.note_success(batches)
        rejected = result.rejected
        # A batch of metrics counts as one, however many points it has.
        if self.endpoint.signal != "metrics":
            rejected = min(rejected, spans)
        self.accepted += max(spans - rejected, 0)
        # OTLP forbids sending the rest of a partial success again.
        self._remove(queue, batches, rejected, replace(result, summary="a partial success"))

    def _remove(self, queue: Queue, batches: list[Batch], rejected: int, result: Result) -> None:
        if rejected:
            self._on_rejected(rejected, result)
        queue.remove(batches, lost=rejected)


@dataclass(eq=False)
class _Flush:
    """One caller's wait for delivery. The sending thread updates it, and the caller polls it."""

    last_id: float
    """The highest id that the flush waits for, so that later spans cannot keep it waiting for ever."""
    lasting_failures: int = 0
    """Non-transient failures since this flush began."""
    done: bool = False


class Delivery:
    """A thread that runs a `Sender`, and tells whoever flushes when the queues are empty.

    A subclass has the queues. A batch waits for `delay` seconds unless someone flushes.
    """

    def __init__(self, sender: Sender, delay: float = 0) -> None:
        self.sender = sender
        self.worker = Worker(sender.endpoint.signal, self._step)
        self._delay = delay
        self._flushes: deque[_Flush] = deque()
        self._idle = True

    def waiting(self, flushing: bool) -> list[tuple[int, Queue]]:
        """The queues that are not empty, each with its first id. Called in the thread, before each request."""
        raise NotImplementedError

    def notify(self) -> None:
        """A batch was added. Unless it is idle, the thread wakes by itself."""
        if self._idle:
            self.worker.wake()

    def wait(self, deadline: float, *, closing: bool = False, last_id: float | None = None) -> bool:
        """Return whether all that waits now leaves the queues by `deadline`.

        When `closing`, give up early on an endpoint that is down.
        """
        flush = _Flush(last_id or queues.last_id())

        def is_over() -> bool:
            if flush.done or not self.worker.running:
                return True
            return closing and flush.lasting_failures > 1

        try:
            self._flushes.append(flush)
            self.worker.wake()
            clock.wait_until(is_over, deadline)
            return flush.done
        finally:
            if flush in self._flushes:
                self._flushes.remove(flush)

    def warn_of_outage(self) -> None:
        """One warning for an endpoint, whichever signal meets the trouble first."""
        label = self.sender.endpoint.label
        failure = self.sender.failure
        summary = "no answer in time"
        advice = ""
        if failure:
            summary = failure.summary
            advice = ADVICE[failure.outcome]
        message = "taskspan cannot deliver to %s (%s). Unsent spans wait in the spool, for this process or the next. %s"
        warn_once(("outage", label), message, label, summary, advice)

    def _step(self) -> float:
        """Make at most one request, and return the seconds until the next step."""
        flushes = self._flushes.copy()
        # This is set before the queues are read, so that a batch added meanwhile wakes the thread.
        self._idle = True
        waiting = self.waiting(bool(flushes))
        first_ids = [first_id for first_id, _ in waiting]
        for flush in flushes:
            if all(first_id > flush.last_id for first_id in first_ids):
                flush.done = True
        if not waiting:
            return POLL_SECONDS
        self._idle = False

        flushing = not all(flush.done for flush in flushes)
        age = clock.now() - min(first_ids) / 1e9
        pause = self.sender.pause(flushing=flushing)
        if not flushing and 0 <= age < self._delay:
            pause = max(pause, self._delay - age)
        if pause:
            return min(pause, POLL_SECONDS)

        _, queue = waiting[0]
        result = self.sender.send(queue)
        if result is None:
            return 0.02 if flushing else POLL_SECONDS / 4
        # One failure is common: a kept connection that the other end has closed.
        if self.sender.failures > 1:
            self.warn_of_outage()
        if self.sender.failure and not result.is_transient:
            for flush in flushes:
                flush.lasting_failures += 1
        return 0
