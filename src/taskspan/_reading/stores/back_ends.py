"""Traces in a Jaeger or a Tempo. The paths that it answers tell which one it is."""

import math
import re
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

from taskspan import semconv as sc
from taskspan._base.clock import DAY_SECONDS
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.stores.already_read import AlreadyRead
from taskspan._reading.stores.http import Client, HttpResponse
from taskspan._reading.stores.jaeger import Jaeger
from taskspan._reading.stores.paging import Window
from taskspan._reading.stores.store import MAX_TRACES, Query, Starts, Term, add_starts
from taskspan._reading.stores.tempo import Tempo
from taskspan._reading.tree.score import Score
from taskspan._reading.tree.span import Span

SEARCH_DAYS = 7
"""How far back a search goes when it is given no start."""

_CLOCK_SKEW_SECONDS = 600
_RECENT_SECONDS = (60, 900, 4 * 3600, DAY_SECONDS)
# `list` prints so many digits of a trace id, and two random ids hardly ever share them.
_DISTINCT_PREFIX = 12
# A 64-bit id, or a 128-bit id that may have lost a few leading zeros.
_WHOLE_ID = re.compile(r"[0-9a-f]{16}|[0-9a-f]{29,32}")
# Matches "/trace/4bf92f35?" in a link to one trace.
_ID_IN_URL = re.compile(
    r"""
    /traces?/
    ([0-9a-fA-F]{1,32})  # the trace id
    (?: [/?\#] | $ )
    """,
    re.VERBOSE,
)
_PREFIX = re.compile(r"[0-9a-f]{1,32}")


class BackEnd:
    """The `Store` for a Jaeger or a Tempo. If the URL is a link to one trace, searches give only that trace."""

    def __init__(
        self,
        url: str,
        headers: Sequence[str],
        service: str | None,
        diagnostics: Diagnostics,
        max_traces: int = MAX_TRACES,
    ) -> None:
        self._client = Client(url, headers, diagnostics)
        self.name = self._client.base
        self._service = service
        self._diagnostics = diagnostics
        self._max_traces = max_traces
        link = _ID_IN_URL.search(url)
        self._linked_id = link[1].lower().zfill(32) if link else None
        # Tempo's newer path comes before the one that both have, since only it tells that a trace is partial.
        self._trace_paths = ["/api/v3/traces/", "/api/v2/traces/", "/api/traces/"]
        # A run is read twice. The response is cached rather than its spans, since the first reading strips those.
        self._cached_id = ""
        self._cached_response: HttpResponse | None = None
        self._starts: Starts = {}
        self._read = AlreadyRead()
        self._has_hit_limit = False
        self._last_scored: dict[str | None, int] = {}

    @cached_property
    def _api(self) -> Jaeger | Tempo:
        """The product's own search, detected on first use. What does not answer as a Jaeger is taken for a Tempo."""
        jaeger = Jaeger.detect(self._client, self._service, self._diagnostics)
        return jaeger or Tempo(self._client, self._spans_of, self._service, self._diagnostics)

    @property
    def reach(self) -> str:
        return f" in the last {SEARCH_DAYS} days (a whole trace id finds older ones){self._api.reach}"

    def trace(self, *trace_ids: str) -> Iterator[list[Span]]:
        return filter(None, map(self._spans_of, trace_ids))

    def search(self, query: Query) -> Iterator[list[Span]]:
        if self._linked_id:
            yield self._linked(self._linked_id)
            return
        window = _window(query.since, query.until)
        if query.clauses and query.until:
            # The span that meets a clause may start long after its task did.
            window = _until_now(window)
        # Scores are searched in every service, so they would bring in the tasks of others.
        if query.score and not (query.terms or self._service):
            traces = self._scored(window, query.score)
        else:
            traces = self._api.search(window, query)
        for spans in self._distinct(traces):
            add_starts(self._starts, spans)
            self._read.add(spans)
            if not _was_only_scored_by(self._service, spans):
                yield spans
        if not (query.has_conditions or self._has_hit_limit):
            _, self._read.whole_until = window
        if query.since is None:
            self._diagnostics.note(
                f"searched {SEARCH_DAYS} days of {self.name}; in list and stats, --since sets another start",
                is_routine=True,
            )

    def _distinct(self, traces: Iterable[list[Span]]) -> Iterator[list[Span]]:
        """Yield each trace once, and stop with a warning if there are more than the limit.

        A trace is found again in each of its services, and in each window of time in which one of its spans started.
        """
        seen: set[str] = set()
        for spans in traces:
            if spans[0].trace_id in seen:
                continue
            if len(seen) == self._max_traces:
                self._has_hit_limit = True
                self._diagnostics.warn(
                    f"stopped after {len(seen):,} traces of {self.name}, so this is only part of the data: "
                    "in list and stats, raise --max-traces, or narrow the search with --service, --since or a filter"
                )
                return
            seen.add(spans[0].trace_id)
            self._diagnostics.progress(len(seen), None, "traces")
            yield spans

    def _scored(self, window: Window, test: Callable[[Score], bool]) -> Iterator[list[Span]]:
        """Start from the scores, so that only the tasks with a passing score are read."""
        task_ids = set()
        # A score may be given long after its task.
        for spans in self._distinct(self._api.scores(_until_now(window), None, AlreadyRead())):
            passing = [span for span in spans if span.score and test(span.score)]
            task_ids |= {span.task_id for span in passing if span.is_score_by_id and span.task_id}
            if passing:
                yield spans
        for task_id in task_ids:
            traces = list(self._of_task(window, task_id))
            has_run = any(span.kind != "score" for span in chain.from_iterable(traces))
            if not has_run and len(task_id) == 32 and _WHOLE_ID.fullmatch(task_id):
                # The score was given to a trace id.
                traces = list(self.trace(task_id))
            yield from traces

    def _of_task(self, window: Window, task_id: str) -> Iterator[list[Span]]:
        return self._distinct(self._api.search(window, _query_for_task(task_id)))

    def _everything(self, window: Window) -> Iterator[list[Span]]:
        return self._distinct(self._api.search(window, Query()))

    def look_up(self, name: str | None) -> Iterable[list[Span]]:
        """Try the cheapest request first: a whole trace id, then a task id, and only then a search of everything."""
        window = _window(None, None)
        if self._linked_id:
            return [self._linked(self._linked_id)]
        if name is None:
            return self._recent() or self._everything(window)
        prefix = name.lower()
        if _WHOLE_ID.fullmatch(prefix):
            whole = list(self.trace(prefix.zfill(32)))
            if whole:
                return whole
        tagged = list(self._of_task(window, name))
        if not tagged and _PREFIX.fullmatch(prefix) and len(prefix) < 32:
            return self._with_prefix(window, prefix)
        return tagged

    def _with_prefix(self, window: Window, prefix: str) -> Iterator[list[Span]]:
        """Go through all the traces, since no back end searches by a prefix of the trace id."""
        for spans in self._everything(window):
            trace_id = spans[0].trace_id
            if trace_id.startswith(prefix) or trace_id == prefix.zfill(32):
                yield spans
                if len(prefix.lstrip("0")) >= _DISTINCT_PREFIX:
                    return

    def scores(self, task_ids: Collection[str], since: int) -> Iterator[Span]:
        for span in self._scores_by_id(task_ids, since):
            self._last_scored[span.task_id] = max(span.start, self._last_scored.get(span.task_id, 0))
            yield span

    def _scores_by_id(self, task_ids: Collection[str], since: int) -> Iterator[Span]:
        """Yield these tasks' scores from the traces already read, and then search for more. A failure only warns."""
        yield from (span for span in self._read.scores if span.task_id in task_ids)
        try:
            traces = self._api.scores(_window(since, None), task_ids, self._read)
            unread = (spans for spans in traces if spans[0].trace_id not in self._read.trace_ids)
            for span in chain.from_iterable(self._distinct(unread)):
                if span.is_score_by_id and span.task_id in task_ids:
                    span.drop_details()
                    yield span
        except ReadError as error:
            # A gateway may allow a trace to be fetched and refuse a search.
            self._diagnostics.warn(f"scores may be missing: {error}")

    def starts(self, task_ids: Collection[str], since: int) -> Starts:
        """Search for the runs of each task, unless an earlier search has seen all those before its last score."""
        unsure = [each for each in task_ids if self._last_scored.get(each, math.inf) >= self._read.whole_until]
        try:
            for done, task_id in enumerate(unsure):
                self._diagnostics.progress(done, len(unsure))
                for spans in self._api.search(_window(since, None), _query_for_task(task_id)):
                    add_starts(self._starts, spans)
        except ReadError as error:
            self._diagnostics.warn(f"a score may belong to a later run of its task: {error}")
        return {key: start for key, start in self._starts.items() if key[0] in task_ids}

    def _linked(self, trace_id: str) -> list[Span]:
        spans = self._spans_of(trace_id)
        if not spans:
            raise ReadError(f"{self.name} has no trace {trace_id}")
        return spans

    def _recent(self) -> list[list[Span]]:
        """Return the traces of the shortest recent period in which one of them began, or else nothing.

        The newest task is usually among them, which spares a busy back end a search of the whole week.
        """
        for seconds in _RECENT_SECONDS:
            since = time.time_ns() - seconds * 10**9
            traces = []
            has_new_trace = False
            for spans in self._everything(_window(since, None)):
                traces.append(spans)
                starts = [span.start for span in spans if span.kind not in ("other", "score")]
                if min(starts, default=0) >= since:
                    has_new_trace = True
                for span in spans:
                    span.drop_details()
            if has_new_trace:
                return traces
        return []

    def _spans_of(self, trace_id: str) -> list[Span]:
        """Return a trace's spans, newly parsed, or none if it is not there. Only the latest response is kept."""
        if self._cached_id != trace_id:
            self._cached_response = self._fetch(trace_id)
            self._cached_id = trace_id
        if self._cached_response is None:
            return []
        return self._client.spans_in(self._cached_response)

    def _fetch(self, trace_id: str) -> HttpResponse | None:
        """Ask for a trace on each known path, and keep to the path that answers. `None` means that it is not there."""
        failure = None
        for path in self._trace_paths:
            response = self._client.get(path + trace_id)
            if response.status == 200 and response.is_json:
                self._trace_paths = [path]
                return response
            # Jaeger 1 reports an unknown id with status 500.
            if response.status not in (200, 404) and b"not found" not in response.body.lower():
                failure = response
        if failure:
            raise self._client.failure(failure)
        return None


def _query_for_task(task_id: str) -> Query:
    return Query(terms=(Term((sc.TASKSPAN_TASK_ID,), task_id),))


def _was_only_scored_by(service: str | None, spans: list[Span]) -> bool:
    """Whether the service is in this trace only as the grader of another service's task."""
    if service is None:
        return False
    own = [span for span in spans if span.service.name == service]
    if not own or len(own) == len(spans):
        return False
    return all(span.kind == "score" for span in own)


def _window(since: int | None, until: int | None) -> Window:
    """Convert a range in nanoseconds, either end of which may be open, to a window of one or more whole seconds."""
    end = int(time.time()) + _CLOCK_SKEW_SECONDS if until is None else until // 10**9 + 1
    start = end - SEARCH_DAYS * DAY_SECONDS if since is None else since // 10**9
    start = max(1, start)
    return min(start, end - 1) * 10**9, end * 10**9


def _until_now(window: Window) -> Window:
    start, end = window
    _, now = _window(None, None)
    return start, max(end, now)
