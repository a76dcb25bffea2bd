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
    """A search covers one service, compares by equality, and matches a trace if one span has all the tags."""

    reach = ""

    def __init__(self, client: Client, version: int, only: str | None, diagnostics: Diagnostics) -> None:
        self._client = client
        self._version = version
        self._only = only
        self._diagnostics = diagnostics

    @classmethod
    def detect(cls, client: Client, service: str | None, diagnostics: Diagnostics) -> "Jaeger | None":
        # The older API goes first: where it is still there, the newer one may be an early dialect.
        for version in (1, 2):
            jaeger = cls(client, version, service, diagnostics)
            # With a service named, a search needs no list of them, which a gateway may refuse.
            if (jaeger._request(service, (1, 2), {}) if service else jaeger._services) is not None:
                return jaeger
        return None

    @cached_property
    def _services(self) -> list[str] | None:
        """`None` if this API is not there."""
        response = self._client.get("/api/services" if self._version == 1 else "/api/v3/services")
        if not self._client.has_path(response):
            return None
        if (listed := response.json()) and not {"data", "services"} & listed.keys():
            return None
        return [str(name) for name in listed.get("data") or listed.get("services") or ()]

    def search(self, window: Window, terms: Sequence[Term], *, failed: bool = False) -> Iterator[list[Span]]:
        terms = [term for term in terms if _has_one_spelling(term.value)]
        choices = [[(name, term.value) for name in term.names] for term in terms]
        services = [self._only] if self._only else self._services or []
        for done, service in enumerate(services):
            self._diagnostics.progress(done, len(services))
            for pairs in product(*choices):
                tags = dict(pairs) | ({"error": "true"} if failed else {})
                traces = self._find(service, window, tags)
                yield from traces.values()
                if len(traces) >= SEARCH_LIMIT and not tags:
                    # Health checks and the like may have filled the response.
                    yield from self._find(service, window, {sc.GEN_AI_OPERATION_NAME: sc.SPAN_CHAT}).values()

    def scores(self, window: Window, task_ids: Collection[str] | None) -> Iterator[list[Span]]:
        """Traces with a score, in every service, since scores often come from another one than the agent's."""
        services = self._services or ([self._only] if self._only else [])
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
        path = "/api/operations" if self._version == 1 else "/api/v3/operations"
        response = self._client.get(path, {"service": service})
        listed = response.json() if self._client.has_path(response) else {}
        operations = listed.get("data") or listed.get("operations") or ()
        return sorted({str(each.get("name")) for each in operations if isinstance(each, dict)})

    def _find(self, service: str, window: Window, tags: dict[str, str], operation: str = "") -> _Traces:
        if (spans := self._request(service, window, tags, operation)) is None:
            raise ReadError(f"{self._client.base} lists services, but has no search")
        traces = by_trace(spans)
        if len(traces) >= SEARCH_LIMIT:
            self._client.warn_of_cap(f"the search of {service}", len(traces))
        return traces

    def _request(self, service: str, window: Window, tags: dict[str, str], operation: str = "") -> list[Span] | None:
        """`None` if this API is not there."""
        start: str | int
        end: str | int
        if self._version == 1:
            path, start, end = "/api/traces", window[0] * 10**6, window[1] * 10**6
            names = ["service", "start", "end", "limit", "tags", "operation"]
        else:
            path = "/api/v3/traces"
            start, end = (f"{datetime.fromtimestamp(each, UTC):%Y-%m-%dT%H:%M:%SZ}" for each in window)
            fields = ("serviceName", "startTimeMin", "startTimeMax", "searchDepth", "attributes", "operationName")
            names = [f"query.{field}" for field in fields]
        values = (service, start, end, SEARCH_LIMIT, json.dumps(tags) if tags else "", operation)
        response = self._client.get(path, {name: value for name, value in zip(names, values, strict=True) if value})
        if response.status == 404 and b"no traces found" in response.body.lower():
            return []
        return self._client.spans_in(response) if self._client.has_path(response) else None


def _has_one_spelling(value: str) -> bool:
    """Jaeger compares a tag as text, so `True` would miss a boolean, and `2.0` a number."""
    if value.lower() in ("true", "false"):
        return value.islower()
    return (number := as_number(value)) is None or value.isdecimal() or value == value_text(number)
