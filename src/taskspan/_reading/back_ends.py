"""Traces in a Jaeger or a Tempo. Which one it is shows by which paths it answers."""

import io
import json
import re
import time
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime

from taskspan import semconv as sc
from taskspan._reading.documents import NoTraceError, read_spans
from taskspan._reading.errors import ReadError
from taskspan._reading.http import Client, Response
from taskspan._reading.report import Report
from taskspan._reading.source import Query
from taskspan._reading.span import Span

SEARCH_LIMIT = 1000
SEARCH_DAYS = 7
"""The longest range that Tempo searches, as it ships."""

_CLOCK_SKEW_SECONDS = 600
_RECENT_SECONDS = 900
_WHOLE_ID = re.compile(r"[0-9a-f]{16}|[0-9a-f]{29,32}")
_ID_IN_URL = re.compile(r"/traces?/([0-9a-fA-F]{1,32})(?:[/?#]|$)")
_PREFIX = re.compile(r"[0-9a-f]{1,32}")

_Window = tuple[int, int]
"""In Unix seconds."""
_Tags = dict[str, str]
_Batches = list[list[Span]]


class BackEnd:
    def __init__(self, url: str, headers: Sequence[str], service: str | None, report: Report) -> None:
        self._client = Client(url, headers)
        self.name = self._client.base
        self.reach = f" in the last {SEARCH_DAYS} days (a whole trace id finds older ones)"
        self._service = service
        self._report = report
        self._only = found[1].lower().zfill(32) if (found := _ID_IN_URL.search(url)) else None
        # Tempo's newer path comes before the one that both have, since only it tells that a trace is partial.
        self._trace_paths = ["/api/v3/traces/", "/api/v2/traces/", "/api/traces/"]
        # A run is read twice. The response is kept, and not its spans, since the first reading strips those.
        self._latest: tuple[str, Response | None] = ("", None)

    def trace(self, trace_id: str) -> _Batches:
        if self._latest[0] != trace_id:
            self._latest = trace_id, self._fetch(trace_id)
        batches = self._spans(response) if (response := self._latest[1]) else []
        return batches if any(batches) else []

    def search(self, query: Query) -> Iterator[list[Span]]:
        if self._only:
            if not (linked := self.trace(self._only)):
                raise ReadError(f"{self.name} has no trace {self._only}")
            yield from linked
        elif query.newest and (recent := self._recent()):
            yield from recent
        elif query.name is None:
            yield from self._search(query, {})
        elif _WHOLE_ID.fullmatch(name := query.name.lower()) and (whole := self.trace(name.zfill(32))):
            yield from whole
        else:
            tagged = list(self._search(query, {sc.TASKSPAN_TASK_ID: query.name}))
            yield from tagged
            # No back end searches by a prefix of the trace id.
            if _PREFIX.fullmatch(name) and len(name) < 32 and not any(tagged):
                yield from self._search(query, {})

    def _recent(self) -> _Batches:
        """The last minutes, if they hold the newest task. That spares a busy back end a search of the whole week."""
        since = time.time_ns() - _RECENT_SECONDS * 10**9
        batches = list(self._search(Query(since), {}))
        spans = [span for spans in batches for span in spans if span.kind != "other"]
        older = {span.trace_id for span in spans if span.start < since}
        return batches if any(span.trace_id not in older for span in spans) else []

    def _fetch(self, trace_id: str) -> Response | None:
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

    def _spans(self, response: Response) -> _Batches:
        try:
            return list(read_spans(io.BufferedReader(io.BytesIO(response.body)), self.name, self._report))
        except NoTraceError:
            # Protobuf's JSON leaves out an empty list, and Go writes one as null.
            empty = response.json()
            if response.body.strip() == b"{}" or ({"data", "result"} & empty.keys() and not any(empty.values())):
                return []
            raise

    def _search(self, query: Query, tags: _Tags) -> Iterator[list[Span]]:
        end = int(time.time()) + _CLOCK_SKEW_SECONDS if query.until is None else query.until // 10**9 + 1
        start = max(1, end - SEARCH_DAYS * 86400 if query.since is None else query.since // 10**9)
        if query.since is None and query.name is None and not query.newest:
            self._report.note(f"searched {SEARCH_DAYS} days of {self.name}; --since sets another start")
        window = min(start, end - 1), end
        # The older API of Jaeger goes first: where it is still there, the newer one may be an early dialect.
        for path, search in (("/api/services", self._jaeger_1), ("/api/v3/services", self._jaeger_2)):
            if (batches := self._jaeger(path, search, window, tags)) is not None:
                return batches
        return self._tempo(window, tags)

    def _jaeger(
        self, path: str, search: Callable[[str, _Window, _Tags], _Batches | None], window: _Window, tags: _Tags
    ) -> Iterator[list[Span]] | None:
        """`None` if this API is not there."""
        if self._service:
            first = search(self._service, window, tags)
            return None if first is None else self._widened(first, search, self._service, window, tags)
        response = self._client.get(path)
        if not self._is_there(response):
            return None
        listed = response.json()
        if listed and not {"data", "services"} & listed.keys():
            return None
        services = [str(name) for name in listed.get("data") or listed.get("services") or ()]

        def each_service() -> Iterator[list[Span]]:
            for done, service in enumerate(services):
                self._report.progress(done, len(services))
                if (first := search(service, window, tags)) is None:
                    raise ReadError(f"{self.name} lists services, but has no search")
                yield from self._widened(first, search, service, window, tags)

        return each_service()

    def _widened(
        self,
        batches: _Batches,
        search: Callable[[str, _Window, _Tags], _Batches | None],
        service: str,
        window: _Window,
        tags: _Tags,
    ) -> Iterator[list[Span]]:
        yield from batches
        if (count := len({span.trace_id for spans in batches for span in spans})) >= SEARCH_LIMIT:
            self._capped(f"the search of {service}", count)
            if not tags:
                # Health checks and the like may have filled the response.
                yield from search(service, window, {sc.GEN_AI_OPERATION_NAME: sc.SPAN_CHAT}) or ()

    def _jaeger_1(self, service: str, window: _Window, tags: _Tags) -> _Batches | None:
        parameters: dict[str, str | int] = {
            "service": service,
            "start": window[0] * 10**6,
            "end": window[1] * 10**6,
            "limit": SEARCH_LIMIT,
        }
        response = self._client.get("/api/traces", parameters | ({"tags": json.dumps(tags)} if tags else {}))
        return self._spans(response) if self._is_there(response) else None

    def _jaeger_2(self, service: str, window: _Window, tags: _Tags) -> _Batches | None:
        start, end = (f"{datetime.fromtimestamp(each, UTC):%Y-%m-%dT%H:%M:%SZ}" for each in window)
        parameters: dict[str, str | int] = {
            "query.serviceName": service,
            "query.startTimeMin": start,
            "query.startTimeMax": end,
            "query.searchDepth": SEARCH_LIMIT,
        }
        response = self._client.get(
            "/api/v3/traces", parameters | ({"query.attributes": json.dumps(tags)} if tags else {})
        )
        if response.status == 404 and b"no traces found" in response.body.lower():
            return []
        return self._spans(response) if self._is_there(response) else None

    def _tempo(self, window: _Window, tags: _Tags) -> Iterator[list[Span]]:
        any_gen_ai = f"(span.{sc.GEN_AI_OPERATION_NAME} != nil || span.{sc.GEN_AI_REQUEST_MODEL} != nil)"
        terms = [f"span.{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in tags.items()] or [any_gen_ai]
        if self._service:
            terms.append(f"resource.service.name = {json.dumps(self._service, ensure_ascii=False)}")
        parameters: dict[str, str | int] = {
            "q": f"{{ {' && '.join(terms)} }}",
            "start": window[0],
            "end": window[1],
            "limit": SEARCH_LIMIT,
        }
        response = self._client.get("/api/search", parameters)
        found = response.json() if self._is_there(response) else {}
        if not {"traces", "metrics"} & found.keys():
            raise ReadError(f"{self.name} is not the query API of a Jaeger or a Tempo")
        try:
            ids = [str(trace["traceID"]).lower().zfill(32) for trace in found.get("traces") or ()]
            metrics = found.get("metrics") or {}
            unfinished = int(metrics.get("completedJobs", 0)) < int(metrics.get("totalJobs", 0))
        except (KeyError, TypeError, ValueError, AttributeError):
            raise ReadError(f"{self.name} answered the search in an unknown form") from None
        if len(ids) >= SEARCH_LIMIT or unfinished:
            self._capped("the search", len(ids))
        if not tags:
            self._report.note("Tempo's search leaves out the last 30 seconds")
        for done, trace_id in enumerate(ids):
            self._report.progress(done, len(ids))
            if not (batches := self.trace(trace_id)):
                self._report.warn(f"{self.name} listed trace {trace_id}, but did not give it")
            yield from batches

    def _is_there(self, response: Response) -> bool:
        if response.status not in (200, 404, 405, 501):
            raise self._client.failure(response)
        return response.status == 200 and response.is_json

    def _capped(self, what: str, count: int) -> None:
        self._report.warn(
            f"{self.name} capped {what} at {count:,} traces, so this is only part of the data: "
            "narrow it with --service, or in list and stats with --since and --until"
        )
