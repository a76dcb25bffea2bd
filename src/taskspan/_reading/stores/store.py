"""Where traces come from."""

from collections.abc import Callable, Collection, Iterable
from typing import Protocol

from msgspec import Struct

from taskspan._reading.tree.score import Score
from taskspan._reading.tree.span import Span

MAX_TRACES = 100_000
"""The most traces that one search reads from a back end, unless the user sets another limit."""


class Term(Struct, frozen=True):
    """Some span of the trace has an attribute of one of these names, with this value as a person would type it."""

    names: tuple[str, ...]
    value: str


class Attribute(Struct, frozen=True):
    name: str
    value: str | bool


class Clause(Struct, frozen=True, kw_only=True):
    """Some span of the trace has at least one of these things. It need not be the span that has the terms."""

    attributes: tuple[Attribute, ...] = ()
    event_attributes: tuple[Attribute, ...] = ()
    span_names: tuple[str, ...] = ()
    failed: bool = False
    is_rare: bool = False
    """Whether few traces are expected to match."""


class Query(Struct, frozen=True, kw_only=True):
    """The conditions that let a store skip what cannot match. The store may give more than was asked for."""

    since: int | None = None
    until: int | None = None
    terms: tuple[Term, ...] = ()
    failed: bool = False
    clauses: tuple[Clause, ...] = ()
    """The rarest comes first."""
    score: Callable[[Score], bool] | None = None
    """The task has a score that passes this test."""
    content: bool = False
    """Without it, the spans may come with their details dropped."""

    @property
    def has_conditions(self) -> bool:
        """Whether anything but the time narrows the search."""
        return bool(self.terms or self.failed or self.clauses or self.score)


Starts = dict[tuple[str, str], int]
"""For a task id and a trace id, when the first span of that task in that trace started."""


class Store(Protocol):
    """A place that holds traces. `search` serves a filter, while `look_up` and then `trace` serve a run's name."""

    @property
    def name(self) -> str:
        """For messages. It holds no credential."""

    @property
    def reach(self) -> str:
        """For messages: what a search covers. Empty if it covers everything."""

    def search(self, query: Query) -> Iterable[list[Span]]:
        """All the spans of one trace at a time. A trace that comes again replaces what came of it before."""

    def look_up(self, name: str | None) -> Iterable[list[Span]]:
        """Batches that hold the traces with this task id or this prefix of a trace id, or the newest for `None`."""

    def trace(self, *trace_ids: str) -> Iterable[list[Span]]:
        """Batches with every span of these traces, which were given before, with content. Other spans may come too."""

    def scores(self, task_ids: Collection[str], since: int) -> Iterable[Span]:
        """The scores that were given to these tasks by id alone. Each is the root of a trace of its own."""

    def starts(self, task_ids: Collection[str], since: int) -> Starts:
        """The runs of these tasks, including those that no search has given."""


def add_starts(starts: Starts, spans: Iterable[Span]) -> None:
    """Record in `starts` the earliest start of each task in each trace."""
    for span in spans:
        if span.task_id and span.kind != "score":
            key = span.task_id, span.trace_id
            starts[key] = min(span.start, starts.get(key, span.start))


def by_trace(spans: Iterable[Span]) -> dict[str, list[Span]]:
    traces: dict[str, list[Span]] = {}
    for span in spans:
        traces.setdefault(span.trace_id, []).append(span)
    return traces
