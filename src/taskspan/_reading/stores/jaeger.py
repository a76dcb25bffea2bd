"""Searching a Jaeger, through the API of its version 1 or its version 2."""

import json
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from itertools import product

from taskspan import semconv as sc
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.stores.http import SEARCH_LIMIT, Client, Window
from taskspan._reading.stores.store import Term, by_trace
from taskspan._reading.tree.span import Span
from taskspan._records.values import as_number, value_text

_Traces = dict[str, list[Span]]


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

    @classmethod
    def detect(cls, client: Client, service: str | None, diagnostics: Diagnostics) -> "Jaeger | None":
        """Return a `Jaeger` for the first version of the API that answers, or `None` if neither does."""
        # The older API goes first: where it is still there, the newer one may be an early dialect.
        for version in (1, 2):
            jaeger = cls(client, version, service, diagnostics)
            # With a service named, a search needs no list of them, which a gateway may refuse.
            if service:
                has_api = jaeger._request(service, window=(1, 2), tags={}) is not None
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

    def search(self, window: Window, terms: Sequence[Term], *, failed: bool = False) -> Iterator[list[Span]]:
        """Yield the matching traces. Jaeger has no "or", so each service and each choice of names is one request."""
        terms = [term for term in terms if _has_one_spelling(term.value)]
        choices = [[(name, term.value) for name in term.names] for term in terms]
        services = [self._service] if self._service else self._services or []
        for done, service in enumerate(services):
            self._diagnostics.progress(done, len(services))
            for pairs in product(*choices):
                tags = dict(pairs)
                if failed:
                    tags["error"] = "true"
                traces = self._find(service, window, tags)
                yield from traces.values()
                if len(traces) >= SEARCH_LIMIT and not tags:
                    # Health checks and the like may have filled the response.
                    yield from self._find(service, window, {sc.GEN_AI_OPERATION_NAME: sc.SPAN_CHAT}).values()

    def scores(self, window: Window, task_ids: Collection[str] | None) -> Iterator[list[Span]]:
        """Traces with a score, in every service, since scores often come from another one than the agent's."""
        services = self._services or []
        if not services and self._service:
            services = [self._service]
        for done, service in enumerate(services):
            self._diagnostics.progress(done, len(services))
            if task_ids and len(task_ids) == 1:
                yield from self._find(service, window, {sc.TASKSPAN_TASK_ID: min(task_ids)}).values()
                continue
            # Jaeger cannot search for the mere presence of a tag, but it lists the names of spans.
            for operation in self._operations(service):
                if operation.startswith(f"{sc.SPAN_SCORE} "):
                    yield from self._find(service, window, {}, operation).values()

    def _operations(self, service: str) -> list[str]:
        """Return the names of the service's spans, which Jaeger calls operations."""
        path = "/api/operations" if self._version == 1 else "/api/v3/operations"
        response = self._client.get(path, {"service": service})
        listed = response.json() if self._client.has_path(response) else {}
        operations = listed.get("data") or listed.get("operations") or ()
        return sorted({str(operation.get("name")) for operation in operations if isinstance(operation, dict)})

    def _find(self, service: str, window: Window, tags: dict[str, str], operation: str = "") -> _Traces:
        """Send one search and return its spans by trace id, with a warning if the answer reached the limit."""
        spans = self._request(service, window, tags, operation)
        if spans is None:
            raise ReadError(f"{self._client.base} lists services, but has no search")
        traces = by_trace(spans)
        if len(traces) >= SEARCH_LIMIT:
            self._client.warn_of_cap(f"the search of {service}", len(traces))
        return traces

    def _request(self, service: str, window: Window, tags: dict[str, str], operation: str = "") -> list[Span] | None:
        """Send one search, and return its spans, or `None` if this version of the API is not there."""
        start, end = window
        tags_json = json.dumps(tags) if tags else ""
        parameters: dict[str, str | int]
        if self._version == 1:
            path = "/api/traces"
            parameters = {
                "service": service,
                "start": start * 10**6,
                "end": end * 10**6,
                "limit": SEARCH_LIMIT,
                "tags": tags_json,
                "operation": operation,
            }
        else:
            path = "/api/v3/traces"
            parameters = {
                "query.serviceName": service,
                "query.startTimeMin": _timestamp(start),
                "query.startTimeMax": _timestamp(end),
                "query.searchDepth": SEARCH_LIMIT,
                "query.attributes": tags_json,
                "query.operationName": operation,
            }
        response = self._client.get(path, {name: value for name, value in parameters.items() if value})
        if response.status == 404 and b"no traces found" in response.body.lower():
            return []
        if not self._client.has_path(response):
            return None
        return self._client.spans_in(response)


def _timestamp(seconds: int) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%SZ}"


def _has_one_spelling(value: str) -> bool:
    """Whether Jaeger can search for the value. It compares text, so `True` would miss a boolean, and `2.0` a number."""
    if value.lower() in ("true", "false"):
        return value.islower()
    number = as_number(value)
    return number is None or value.isdecimal() or value == value_text(number)
