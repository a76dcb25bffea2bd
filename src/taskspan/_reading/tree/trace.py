"""The spans of one trace as a tree. Nothing here recurses, since a trace may be 10,000 levels deep."""

from collections.abc import Iterable, Iterator
from operator import attrgetter

from taskspan._base import clock, processes
from taskspan._reading.diagnostics import ReadError
from taskspan._reading.tree.duplicates import count_once
from taskspan._reading.tree.span import Span

MAX_SPANS = 100_000
"""In one trace. A conversation of 300 turns has about a thousand."""

IN_ORDER = attrgetter("start", "end", "id")


class TraceTooLargeError(ReadError):
    def __init__(self, trace_id: str) -> None:
        super().__init__(f"trace {trace_id} passes the limit of {MAX_SPANS:,} spans")


def _replaces(span: Span, earlier: Span) -> bool:
    """A final span replaces the copies that were made while it was open, and a later copy an earlier one."""
    if not (earlier.provisional or earlier.unfinished):
        return False
    return (not span.unfinished, not span.provisional, span.end) >= (
        not earlier.unfinished,
        not earlier.provisional,
        earlier.end,
    )


class Trace:
    """A span that was delivered twice counts once. Scores are no part of the tree, so they change no time or total."""

    def __init__(self, trace_id: str, spans: Iterable[Span]) -> None:
        self.id = trace_id
        self.spans: dict[str, Span] = {}
        self.scores: list[Span] = []
        for span in spans:
            if span.kind == "score":
                self.scores.append(span)
            elif (first := self.spans.setdefault(span.id, span)) is not span and _replaces(span, first):
                self.spans[span.id] = span
            if len(self.spans) > MAX_SPANS:
                raise TraceTooLargeError(trace_id)
        self.roots: list[Span] = []
        self.children: dict[str, list[Span]] = {}
        parents: dict[str, Span] = {}
        for span in sorted(self.spans.values(), key=IN_ORDER):
            if span.parent_id and (parent := self.spans.get(span.parent_id)):
                parents[span.id] = parent
                self.children.setdefault(parent.id, []).append(span)
                if span.fails_parent:
                    parent.failed, parent.error_type = True, parent.error_type or span.error_type
            else:
                self.roots.append(span)
        ordered = list(self.walk(self.roots))
        if len(ordered) < len(self.spans):
            self._break_cycles({span.id for span in ordered}, parents)
            ordered = list(self.walk(self.roots))
        count_once(ordered, parents)
        self.running: dict[str, bool | None] = {}
        """For each process that left spans open, whether it still runs, if that can be told."""
        if unfinished := [span for span in ordered if span.unfinished]:
            self._extend(unfinished)

    def _extend(self, unfinished: list[Span]) -> None:
        """A step that has not ended lasts until now if its process runs, and otherwise until that was last seen."""
        last_seen: dict[str, int] = {}
        for span in unfinished:
            if span.provisional:
                ends = (child.end for child in self.children.get(span.id, ()) if not child.is_later_part(span))
                last_seen[span.provisional] = max(last_seen.get(span.provisional, 0), span.end, *ends)
        self.running = {process: processes.is_running(process) for process in last_seen}
        now = clock.time_ns()
        for span in unfinished:
            if span.provisional:
                span.end = max(last_seen[span.provisional], now if self.running[span.provisional] else 0)

    def walk(self, tops: list[Span]) -> Iterator[Span]:
        """Each span before its children, and those in order of their start."""
        pending, children = tops[::-1], self.children
        while pending:
            span = pending.pop()
            yield span
            if span.id in children:
                pending += children[span.id][::-1]

    def lacks_parent(self, span: Span) -> bool:
        return span.parent_id is not None and span.parent_id not in self.spans

    def _break_cycles(self, reached: set[str], parents: dict[str, Span]) -> None:
        for span in sorted(self.spans.values(), key=IN_ORDER):
            if span.id in reached:
                continue
            climbed: dict[str, Span] = {}
            while span.id not in climbed:
                climbed[span.id] = span
                span = parents[span.id]
            cycle = list(climbed.values())[list(climbed).index(span.id) :]
            root = min(cycle, key=lambda each: (each.kind != "agent", each.start))
            self.children[parents.pop(root.id).id].remove(root)
            root.parent_id = None
            self.roots.append(root)
            reached.update(each.id for each in self.walk([root]))
