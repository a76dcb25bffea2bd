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
    return _finality(span) >= _finality(earlier)


def _finality(span: Span) -> tuple[bool, bool, int]:
    return not span.unfinished, not span.provisional, span.end


def _is_beneath(span: Span, other: Span, parents: dict[str, Span]) -> bool:
    while span.id in parents:
        span = parents[span.id]
        if span is other:
            return True
    return False


class Trace:
    """The spans of one trace, linked into a tree. A span whose parent is missing becomes a root.

    A span that was delivered twice counts once. Scores are no part of the tree, so they change no time or total.
    Building the tree changes the spans: a call that two libraries traced is left with one span.
    """

    def __init__(self, trace_id: str, spans: Iterable[Span]) -> None:
        self.id = trace_id
        self.spans: dict[str, Span] = {}
        self.scores: list[Span] = []
        for span in spans:
            if span.kind == "score":
                self.scores.append(span)
            elif span.id not in self.spans or _replaces(span, self.spans[span.id]):
                self.spans[span.id] = span
            if len(self.spans) > MAX_SPANS:
                raise TraceTooLargeError(trace_id)
        self.roots: list[Span] = []
        self.children: dict[str, list[Span]] = {}
        ordered, parents = self._build()
        count_once(ordered, parents)
        if self._remove_second_spans(ordered, parents):
            ordered, _ = self._build()
        self.running: dict[str, bool | None] = {}
        """For each process that left spans open, whether it still runs, if that can be told."""
        unfinished = [span for span in ordered if span.unfinished]
        if unfinished:
            self._extend(unfinished)

    def _build(self) -> tuple[list[Span], dict[str, Span]]:
        """Link the spans anew. Returns them with each parent before its children, and the parent of each span id."""
        self.roots = []
        self.children = {}
        parents = self._link()
        ordered = list(self.walk(self.roots))
        if len(ordered) < len(self.spans):
            self._break_cycles({span.id for span in ordered}, parents)
            ordered = list(self.walk(self.roots))
        return ordered, parents

    def _remove_second_spans(self, ordered: list[Span], parents: dict[str, Span]) -> bool:
        """Take out the second span of each call, unless it alone tells of a failure. Returns whether any went.

        What was beneath it, such as a subagent, moves beneath the span on which the call counts.
        """
        new_parents: dict[str, str | None] = {}
        for span in ordered:
            if span.parent_id in new_parents:
                span.parent_id = new_parents[span.parent_id]
            kept = self.spans.get(span.same_as or "")
            if kept is None or (span.failed and not kept.failed):
                continue
            if kept.same_as or _is_beneath(kept, span, parents):
                new_parents[span.id] = span.parent_id
            else:
                new_parents[span.id] = kept.id
        for span_id in new_parents:
            del self.spans[span_id]
        return bool(new_parents)

    def _link(self) -> dict[str, Span]:
        """Fill in `roots` and `children`, and return the parent of each span id that has one."""
        parents: dict[str, Span] = {}
        for span in sorted(self.spans.values(), key=IN_ORDER):
            parent = self.spans.get(span.parent_id) if span.parent_id else None
            if parent is None:
                self.roots.append(span)
                continue
            parents[span.id] = parent
            self.children.setdefault(parent.id, []).append(span)
            if span.fails_parent:
                parent.failed = True
                parent.error_type = parent.error_type or span.error_type
        return parents

    def _extend(self, unfinished: list[Span]) -> None:
        """Let each open step last until now if its process runs, and otherwise until the process was last seen."""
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
        """Yield `tops` and all below them: each span before its children, and the children in order of their start."""
        pending = tops[::-1]
        children = self.children
        while pending:
            span = pending.pop()
            yield span
            if span.id in children:
                pending += children[span.id][::-1]

    def lacks_parent(self, span: Span) -> bool:
        return span.parent_id is not None and span.parent_id not in self.spans

    def _break_cycles(self, reached: set[str], parents: dict[str, Span]) -> None:
        """Make one span of each cycle of parents a root, so that a walk reaches every span.

        The new root is the cycle's earliest agent, or else its earliest span.
        """
        for span in sorted(self.spans.values(), key=IN_ORDER):
            if span.id in reached:
                continue
            climbed: dict[str, Span] = {}
            while span.id not in climbed:
                climbed[span.id] = span
                span = parents[span.id]
            cycle_start = list(climbed).index(span.id)
            cycle = list(climbed.values())[cycle_start:]
            root = min(cycle, key=lambda member: (member.kind != "agent", member.start))
            former_parent = parents.pop(root.id)
            self.children[former_parent.id].remove(root)
            root.parent_id = None
            self.roots.append(root)
            reached.update(below.id for below in self.walk([root]))
