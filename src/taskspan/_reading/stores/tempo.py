"""Searching a Tempo, with TraceQL."""

import json
import re
from collections.abc import Callable, Collection, Container, Iterator
from functools import partial

from taskspan import semconv as sc
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.stores.already_read import FEW_TASKS, AlreadyRead
from taskspan._reading.stores.http import Client
from taskspan._reading.stores.paging import Page, Pager, Window
from taskspan._reading.stores.store import Attribute, Clause, Query, Term
from taskspan._reading.tree.dialects import OPENINFERENCE_KIND
from taskspan._reading.tree.span import Span
from taskspan._records.values import as_number, value_text

_SECOND = 10**9
# Tempo refuses a longer range.
_LONGEST_RANGE = 168 * 3600 * _SECOND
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
        self._pager = Pager(client.base, diagnostics, shortest=_SECOND, longest=_LONGEST_RANGE)

    def search(self, window: Window, query: Query) -> Iterator[list[Span]]:
        """Yield the traces in which one span meets all the terms, and any span each clause.

        With no terms and no clause, any GenAI span will do.
        """
        conditions = [_condition(term) for term in query.terms]
        if query.failed:
            conditions.append("status = error")
        if not conditions and not query.clauses:
            conditions.append(_any([f"span.{name} != nil" for name in _GEN_AI]))
        if self._service:
            conditions.append(f"resource.service.name = {_quoted(self._service)}")
        selectors = [_selector([_clause_condition(clause)]) for clause in query.clauses]
        if conditions:
            selectors.insert(0, _selector(conditions))
        yield from self._traces(window, " && ".join(selectors), skip=())
        if not any(sc.TASKSPAN_TASK_ID in term.names for term in query.terms):
            self._diagnostics.note(_CUTOFF, is_routine=True)

    def scores(self, window: Window, task_ids: Collection[str] | None, read: AlreadyRead) -> Iterator[list[Span]]:
        """Yield the unread traces that hold a score. `task_ids` narrows the search only if they are few."""
        conditions = [f"span.{sc.GEN_AI_EVALUATION_NAME} != nil"]
        if task_ids and len(task_ids) <= FEW_TASKS:
            conditions.append(_any([f"span.{sc.TASKSPAN_TASK_ID} = {_quoted(each)}" for each in sorted(task_ids)]))
        return self._traces(window, _selector(conditions), skip=read.trace_ids)

    def _traces(self, window: Window, traceql: str, skip: Container[str]) -> Iterator[list[Span]]:
        """Fetch each trace that a search lists, once, unless its id is in `skip`. Warn if one is then gone."""
        listed = set()
        for page in self._pager.pages(window, partial(self._page, traceql)):
            for trace_id in page.traces:
                if trace_id in listed or trace_id in skip:
                    continue
                listed.add(trace_id)
                spans = self._fetch(trace_id)
                if spans:
                    yield spans
                else:
                    self._diagnostics.warn(f"{self._client.base} listed trace {trace_id}, but did not give it")

    def _page(self, traceql: str, window: Window, limit: int) -> Page[None]:
        """Send one search, whose answer has only the ids of the traces and their starts."""
        start, end = window
        parameters: dict[str, str | int] = {"q": traceql, "start": start // _SECOND, "end": end // _SECOND}
        response = self._client.get("/api/search", parameters | {"limit": limit})
        answer = response.json() if self._client.has_path(response) else {}
        if not {"traces", "metrics"} & answer.keys():
            raise ReadError(f"{self._client.base} is not the query API of a Jaeger or a Tempo")
        try:
            traces = answer.get("traces") or ()
            ids = [str(trace["traceID"]).lower().zfill(32) for trace in traces]
            starts = [int(trace.get("startTimeUnixNano") or 0) for trace in traces]
            metrics = answer.get("metrics") or {}
            unfinished = int(metrics.get("completedJobs", 0)) < int(metrics.get("totalJobs", 0))
        except (KeyError, TypeError, ValueError, AttributeError):
            raise ReadError(f"{self._client.base} answered the search in an unknown form") from None
        return Page(dict.fromkeys(ids), starts, stopped_early=unfinished)


def _selector(conditions: list[str]) -> str:
    """Return the TraceQL for one span that meets all the conditions."""
    return f"{{ {' && '.join(conditions)} }}"


def _clause_condition(clause: Clause) -> str:
    """Return the TraceQL for a span that meets the clause in any one of its ways."""
    choices = [_equals("span", attribute) for attribute in clause.attributes]
    choices += [_equals("event", attribute) for attribute in clause.event_attributes]
    choices += [f"name = {_quoted(name)}" for name in clause.span_names]
    if clause.failed:
        choices += ["status = error", f"span.{sc.ERROR_TYPE} != nil"]
    return _any(choices)


def _equals(scope: str, attribute: Attribute) -> str:
    value = _quoted(attribute.value) if isinstance(attribute.value, str) else value_text(attribute.value)
    return f"{scope}.{_name(attribute.name)} = {value}"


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
    return _any([f"span.{_name(name)} = {value}" for name in term.names for value in values])


def _name(attribute: str) -> str:
    """Quote an attribute's name if TraceQL cannot take it bare, as with a label that has a space."""
    return attribute if re.fullmatch(r"[\w.]+", attribute, re.ASCII) else _quoted(attribute)


def _any(conditions: list[str]) -> str:
    if len(conditions) == 1:
        return conditions[0]
    return f"({' || '.join(conditions)})"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
