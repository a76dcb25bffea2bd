"""Searching a Tempo, with TraceQL."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence

from taskspan import semconv as sc
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.stores.http import SEARCH_LIMIT, Client, Window
from taskspan._reading.stores.store import Term
from taskspan._reading.tree.dialects import OPENINFERENCE_KIND
from taskspan._reading.tree.span import Span
from taskspan._records.values import as_number, value_text

_LONGEST_RANGE_SECONDS = 168 * 3600
_CUTOFF = "Tempo's search leaves out the last 30 seconds"
_GEN_AI = (sc.GEN_AI_OPERATION_NAME, sc.GEN_AI_REQUEST_MODEL, OPENINFERENCE_KIND)


class Tempo:
    """Searches a Tempo. A search gives only trace ids, so each trace is then fetched with `fetch`."""

    reach = f"; {_CUTOFF}"

    def __init__(
        self, client: Client, fetch: Callable[[str], list[Span]], service: str | None, diagnostics: Diagnostics
    ) -> None:
        self._client = client
        self._fetch = fetch
        self._service = service
        self._diagnostics = diagnostics

    def search(self, window: Window, terms: Sequence[Term], *, failed: bool = False) -> Iterator[list[Span]]:
        """Yield the traces in which one span meets every condition. With no condition, any GenAI span will do."""
        conditions = [_condition(term) for term in terms]
        if failed:
            conditions.append("status = error")
        if not conditions:
            conditions.append(_any([f"span.{name} != nil" for name in _GEN_AI]))
        if self._service:
            conditions.append(f"resource.service.name = {_quoted(self._service)}")
        yield from self._traces(window, conditions)
        if not any(sc.TASKSPAN_TASK_ID in term.names for term in terms):
            self._diagnostics.note(_CUTOFF)

    def scores(self, window: Window, task_ids: Collection[str] | None) -> Iterator[list[Span]]:
        """Yield the traces that hold a score. `task_ids` narrows the search only if it holds exactly one id."""
        conditions = [f"span.{sc.GEN_AI_EVALUATION_NAME} != nil"]
        if task_ids and len(task_ids) == 1:
            conditions.append(f"span.{sc.TASKSPAN_TASK_ID} = {_quoted(min(task_ids))}")
        return self._traces(window, conditions)

    def _traces(self, window: Window, conditions: list[str]) -> Iterator[list[Span]]:
        query = f"{{ {' && '.join(conditions)} }}"
        # Tempo refuses a longer range, so go through it in pieces.
        window_start, window_end = window
        ends = range(window_end, window_start, -_LONGEST_RANGE_SECONDS)
        trace_ids: dict[str, None] = {}
        for done, end in enumerate(ends):
            self._diagnostics.progress(done, len(ends))
            start = max(window_start, end - _LONGEST_RANGE_SECONDS)
            trace_ids |= dict.fromkeys(self._ids(query, start, end))
        for done, trace_id in enumerate(trace_ids):
            self._diagnostics.progress(done, len(trace_ids))
            spans = self._fetch(trace_id)
            if spans:
                yield spans
            else:
                self._diagnostics.warn(f"{self._client.base} listed trace {trace_id}, but did not give it")

    def _ids(self, query: str, start: int, end: int) -> list[str]:
        """Send one search and return its trace ids, with a warning if Tempo stopped before it had seen everything."""
        response = self._client.get("/api/search", {"q": query, "start": start, "end": end, "limit": SEARCH_LIMIT})
        answer = response.json() if self._client.has_path(response) else {}
        if not {"traces", "metrics"} & answer.keys():
            raise ReadError(f"{self._client.base} is not the query API of a Jaeger or a Tempo")
        try:
            ids = [str(trace["traceID"]).lower().zfill(32) for trace in answer.get("traces") or ()]
            metrics = answer.get("metrics") or {}
            unfinished = int(metrics.get("completedJobs", 0)) < int(metrics.get("totalJobs", 0))
        except (KeyError, TypeError, ValueError, AttributeError):
            raise ReadError(f"{self._client.base} answered the search in an unknown form") from None
        if len(ids) >= SEARCH_LIMIT or unfinished:
            self._client.warn_of_cap("the search", len(ids))
        return ids


def _condition(term: Term) -> str:
    """Return the TraceQL for a term.

    TraceQL compares by type, and a label that is typed as `42` may be stored as a string or as a number.
    """
    values = [_quoted(term.value)]
    if term.names[0].startswith(sc.TASKSPAN_LABEL):
        number = as_number(term.value)
        if term.value.lower() in ("true", "false"):
            values.append(term.value.lower())
        elif number is not None and abs(number) < 2**63:
            values.append(term.value if term.value.isdecimal() else value_text(number))
    names = [name if re.fullmatch(r"[\w.]+", name, re.ASCII) else _quoted(name) for name in term.names]
    return _any([f"span.{name} = {value}" for name in names for value in values])


def _any(conditions: list[str]) -> str:
    if len(conditions) == 1:
        return conditions[0]
    return f"({' || '.join(conditions)})"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
