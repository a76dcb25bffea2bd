"""Searching a Jaeger, through the API of its version 1 or its version 2."""

import json
import time
from collections.abc import Collection, Iterator
from datetime import UTC, datetime
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

from taskspan import semconv as sc
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.stores.already_read import FEW_TASKS, AlreadyRead
from taskspan._reading.stores.http import Client
from taskspan._reading.stores.paging import SEARCH_LIMIT, Page, Pager, Window
from taskspan._reading.stores.store import Clause, Query, by_trace
from taskspan._reading.tree.span import Span
from taskspan._records.values import as_number, value_text

_MICROSECOND = 1000
_SECOND = 10**9


class _Search(NamedTuple):
    """The conditions of one request. Jaeger calls attributes tags, and the name of a span its operation."""

    tags: dict[str, str]
    operation: str = ""


class Jaeger:
    """Searches a Jaeger.

    One request covers one service, compares by equality, and matches a trace if one span has all the tags.
    """

    reach = ""

    def __init__(self, client: Client, version: int, service: str | None, diagnostics: Diagnostics) -> None:
        self._client = client
        self._version = version
        self._service = service
        self._diagnostics = diagnostics
        self._pager = Pager(client.base, diagnostics, shortest=_MICROSECOND)

    @classmethod
    def detect(cls, client: Client, service: str | None, diagnostics: Diagnostics) -> "Jaeger | None":
        """Return a `Jaeger` for the first version of the API that answers, or `None` if neither does."""
        # The older API goes first: where it is still there, the newer one may be an early dialect.
        for version in (1, 2):
            jaeger = cls(client, version, service, diagnostics)
            # With a service named, a search needs no list of them, which a gateway may refuse.
            if service:
                has_api = jaeger._request(service, _Search({}), (_SECOND, 2 * _SECOND), limit=1) is not None
            else:
                has_api = jaeger._services is not None
            if has_api:
                return jaeger
        return None

    @cached_property
    def _services(self) -> list[str] | None:
        """The names of the services, or `None` if this version of the API is not there."""
        response = self._client.get("/api/services" if self._version == 1 else "/api/v3/services")
        if not self._client.has_path(response):
            return None
        listed = response.json()
        if listed and not {"data", "services"} & listed.keys():
            return None
        return [str(name) for name in listed.get("data") or listed.get("services") or ()]

    def search(self, window: Window, query: Query) -> Iterator[list[Span]]:
        """Yield the matching traces, some of them more than once."""
        services = [self._service] if self._service else self._services or []
        for service in services:
            for search in _searches(query):
                if search == _Search({}):
                    yield from self._everything(service, window)
                else:
                    yield from self._find(service, search, window)

    def _everything(self, service: str, window: Window) -> Iterator[list[Span]]:
        """Yield all the traces of a service.

        Where most are health checks and the like, those with a model call go first, so that the limit on traces
        does not keep them from being read.
        """
        for number, page in enumerate(self._pages(service, _Search({}), window)):
            if number == 0 and _is_mostly_plain(page):
                yield from self._find(service, _Search({sc.GEN_AI_OPERATION_NAME: sc.SPAN_CHAT}), window)
            yield from _newest_first(page)

    def scores(self, window: Window, task_ids: Collection[str] | None, read: AlreadyRead) -> Iterator[list[Span]]:
        """Traces with a score, in every service, since scores often come from another one than the agent's."""
        services = self._services or []
        if not services and self._service:
            services = [self._service]
        for service in services:
            start, end = window
            if self._service in (None, service):
                start = max(start, read.whole_until)
            if start > time.time_ns():
                continue
            if task_ids and len(task_ids) <= FEW_TASKS:
                searches = [_Search({sc.TASKSPAN_TASK_ID: task_id}) for task_id in sorted(task_ids)]
            else:
                # Jaeger cannot search for the mere presence of a tag, but it lists the names of spans.
                names = [name for name in self._operations(service) if name.startswith(f"{sc.SPAN_SCORE} ")]
                searches = [_Search({}, name) for name in names]
            for search in searches:
                yield from self._find(service, search, (start, end))

    def _operations(self, service: str) -> list[str]:
        """Return the names of the service's spans, which Jaeger calls operations."""
        path = "/api/operations" if self._version == 1 else "/api/v3/operations"
        response = self._client.get(path, {"service": service})
        listed = response.json() if self._client.has_path(response) else {}
        operations = listed.get("data") or listed.get("operations") or ()
        return sorted({str(operation.get("name")) for operation in operations if isinstance(operation, dict)})

    def _find(self, service: str, search: _Search, window: Window) -> Iterator[list[Span]]:
        for page in self._pages(service, search, window):
            yield from _newest_first(page)

    def _pages(self, service: str, search: _Search, window: Window) -> Iterator[Page[list[Span]]]:
        return self._pager.pages(window, partial(self._page, service, search))

    def _page(self, service: str, search: _Search, window: Window, limit: int) -> Page[list[Span]]:
        spans = self._request(service, search, window, limit)
        if spans is None:
            raise ReadError(f"{self._client.base} lists services, but has no search")
        traces = by_trace(spans)
        return Page(traces, starts=[trace[0].start for trace in traces.values()])

    def _request(self, service: str, search: _Search, window: Window, limit: int) -> list[Span] | None:
        """Send one search, and return its spans, or `None` if this version of the API is not there."""
        start, end = window
        tags_json = json.dumps(search.tags) if search.tags else ""
        parameters: dict[str, str | int]
        if self._version == 1:
            path = "/api/traces"
            parameters = {
                "service": service,
                "start": start // _MICROSECOND,
                "end": end // _MICROSECOND,
                "limit": limit,
                "tags": tags_json,
                "operation": search.operation,
            }
        else:
            path = "/api/v3/traces"
            parameters = {
                "query.serviceName": service,
                "query.startTimeMin": _timestamp(start),
                "query.startTimeMax": _timestamp(end),
                "query.searchDepth": limit,
                "query.attributes": tags_json,
                "query.operationName": search.operation,
            }
        response = self._client.get(path, {name: value for name, value in parameters.items() if value})
        if response.status == 404 and b"no traces found" in response.body.lower():
            return []
        if not self._client.has_path(response):
            return None
        return self._client.spans_in(response)


def _searches(query: Query) -> list[_Search]:
    """Return the requests that together find what the query asks for. Jaeger has no "or", so each choice is one.

    A clause may be met by another span than the terms, so only one of the two is sent: the one likely to match less.
    """
    terms = [term for term in query.terms if _has_one_spelling(term.value)]
    # A label, such as a tenant, may be on most traces, while a user or a conversation has few.
    has_rare_term = any(not term.names[0].startswith(sc.TASKSPAN_LABEL) for term in terms)
    if query.clauses and not (has_rare_term or query.failed):
        clause = query.clauses[0]
        if clause.is_rare or not terms:
            return _searches_of_clause(clause)
    choices = [[(name, term.value) for name in term.names] for term in terms]
    if query.failed:
        choices.append([("error", "true")])
    return [_Search(dict(pairs)) for pairs in product(*choices)]


def _searches_of_clause(clause: Clause) -> list[_Search]:
    """Return a search for each way to meet the clause. A tag also matches events, and is compared as text."""
    tags = [(each.name, value_text(each.value)) for each in (*clause.attributes, *clause.event_attributes)]
    if clause.failed:
        tags.insert(0, ("error", "true"))
    searches = [_Search({name: value}) for name, value in dict.fromkeys(tags)]
    return searches + [_Search({}, name) for name in clause.span_names]


def _newest_first(page: Page[list[Span]]) -> list[list[Span]]:
    return sorted(page.traces.values(), key=lambda spans: spans[0].start, reverse=True)


def _is_mostly_plain(page: Page[list[Span]]) -> bool:
    """Whether more than half of what a page can hold is traces without any GenAI span."""
    plain = sum(all(span.kind == "other" for span in spans) for spans in page.traces.values())
    return plain > SEARCH_LIMIT / 2


def _timestamp(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, _SECOND)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{fraction:09}Z"


def _has_one_spelling(value: str) -> bool:
    """Whether Jaeger can search for the value. It compares text, so `True` would miss a boolean, and `2.0` a number."""
    if value.lower() in ("true", "false"):
        return value.islower()
    number = as_number(value)
    return number is None or value.isdecimal() or value == value_text(number)
