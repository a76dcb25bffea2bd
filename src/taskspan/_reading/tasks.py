"""The spans of a trace, arranged into tasks. Nothing here recurses, since a trace may be 10,000 levels deep."""

from collections.abc import Iterator, Mapping, Sequence
from operator import attrgetter

from taskspan._core.totals import Totals
from taskspan._reading.span import Span
from taskspan._reading.totals import totals_of

_IN_ORDER = attrgetter("start", "end", "id")


class TaskTree:
    """An outermost agent and all below it, or what is left of one whose own span is missing."""

    def __init__(self, trace: "Trace", tops: list[Span], head: Span | None, parts: Sequence["TaskTree"] = ()) -> None:
        self.trace = trace
        self.tops = sorted(tops, key=_IN_ORDER)
        self.head = head
        self.spans = list(trace.walk(self.tops))
        """Each before its children, and those in order of their start."""
        self.task_id = (head or self.tops[0]).task_id
        self.parts = parts
        """The tasks that this one stands for, when a run's name matches several."""
        timed = [head] if head else self.spans
        self.start = min(span.start for span in timed)
        self.end = max(span.end for span in timed)

    @property
    def agent(self) -> str | None:
        """Where the root is missing, its own calls still name it."""
        calls = (top.agent for top in self.tops if top.kind != "agent")
        return self.head.subject if self.head else next(filter(None, calls), None)

    @property
    def complete(self) -> bool:
        """False if the root is missing, because the run crashed or is still going."""
        if self.parts:
            return all(part.complete for part in self.parts)
        return self.head is not None or all(top.parent_id is None for top in self.tops)

    @property
    def missing_calls(self) -> int:
        """At least so many calls were made whose spans are not here: they were lost, or had not ended."""
        if self.parts:
            return sum(part.missing_calls for part in self.parts)
        counted = self.head.counted_calls if self.head else 0
        return max(0, counted - sum(span.kind in ("model", "tool") for span in self.spans))

    @property
    def is_whole(self) -> bool:
        return self.complete and not self.missing_calls

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / 1e9

    @property
    def failed(self) -> bool:
        return self.head.failed if self.head else self.complete and any(top.failed for top in self.tops)

    @property
    def errors(self) -> int:
        """How many agents, model calls and tool calls failed."""
        return sum(span.failed and span.kind != "other" for span in self.spans)

    @property
    def symptoms(self) -> list[str]:
        return list({name: None for span in self.spans for name in span.symptoms})

    @property
    def played_back(self) -> bool:
        return any(span.played_back for span in self.spans if span.spend is not None)

    def totals(self) -> Totals:
        return totals_of(self.spans)


class Trace:
    def __init__(self, trace_id: str, spans: Mapping[str, Span]) -> None:
        self.id = trace_id
        self.spans = spans
        self.roots: list[Span] = []
        self.children: dict[str, list[Span]] = {}
        for span in sorted(spans.values(), key=_IN_ORDER):
            if span.parent_id and span.parent_id in spans:
                self.children.setdefault(span.parent_id, []).append(span)
            else:
                self.roots.append(span)
        self._break_cycles()
        self._drop_echoes()

    def walk(self, tops: list[Span]) -> Iterator[Span]:
        pending, children = tops[::-1], self.children
        while pending:
            span = pending.pop()
            yield span
            if span.id in children:
                pending += children[span.id][::-1]

    def _break_cycles(self) -> None:
        reached = {span.id for span in self.walk(self.roots)}
        if len(reached) == len(self.spans):
            return
        for span in sorted(self.spans.values(), key=_IN_ORDER):
            if span.id in reached:
                continue
            climbed: dict[str, Span] = {}
            while span.id not in climbed:
                climbed[span.id] = span
                span = self.spans[span.parent_id or ""]
            cycle = list(climbed.values())[list(climbed).index(span.id) :]
            root = min(cycle, key=lambda each: (each.kind != "agent", each.start))
            self.children[root.parent_id or ""].remove(root)
            root.parent_id = None
            self.roots.append(root)
            reached.update(each.id for each in self.walk([root]))

    def _drop_echoes(self) -> None:
        """Where two libraries traced one call, one span inside the other, let only the better of them count."""
        if all(self.spans[parent].kind not in ("model", "tool") for parent in self.children):
            return
        below: list[tuple[Span, Span | None]] = [(root, None) for root in self.roots]
        while below:
            span, outer = below.pop()
            if span.kind != "other":
                outer = _settle(outer, span) if outer and _is_echo(outer, span) else span
            below += ((child, outer) for child in self.children.get(span.id, ()))

    def tasks(self) -> tuple[list[TaskTree], list[Span]]:
        """The tasks, and the calls that were made outside any of them."""
        heads: list[Span] = []
        strays: list[Span] = []
        outside: list[Span] = []
        pending = self.roots[::-1]
        while pending:
            span = pending.pop()
            if span.kind == "agent" and not span.is_subagent and (span.task_id or not self._lost_parent(span)):
                heads.append(span)
            elif span.kind == "agent" or span.task_id:
                strays.append(span)
            else:
                if span.kind != "other":
                    outside.append(span)
                pending += self.children.get(span.id, [])[::-1]
        if not heads and not any(span.task_id for span in strays):
            return self._as_one_task(strays, outside), []
        groups = self._groups(heads, strays, outside)
        tasks = [TaskTree(self, tops, head or _sole_agent(tops)) for head, tops in groups]
        inside = {span.id for task in tasks for span in task.spans} if outside else set()
        return tasks, [span for span in outside if span.id not in inside]

    def _as_one_task(self, agents: list[Span], calls: list[Span]) -> list[TaskTree]:
        if not calls and (head := _sole_agent(agents)):
            return [TaskTree(self, agents, head)]
        return [TaskTree(self, self.roots, None)] if agents or calls else []

    def _groups(
        self, heads: list[Span], strays: list[Span], outside: list[Span]
    ) -> list[tuple[Span | None, list[Span]]]:
        """A span whose parent is missing joins the task of its id that started last before it."""
        groups: dict[str | None, list[tuple[Span | None, list[Span]]]] = {}
        for head in sorted(heads, key=_IN_ORDER):
            groups.setdefault(head.task_id, []).append((head, [head]))
        if None in groups:
            # Other libraries write no task id, so a lost parent is the only sign that a call was part of a task.
            taken = {span.id for span in self.walk([*heads, *strays])}
            strays += [
                span
                for span in outside
                if self._lost_parent(span) and taken.isdisjoint(each.id for each in self.walk([span]))
            ]
        for span in strays:
            same_id = groups.setdefault(span.task_id, [(None, [])])
            earlier = (tops for head, tops in reversed(same_id) if head and head.start <= span.start)
            next(earlier, same_id[0][1]).append(span)
        return [group for same_id in groups.values() for group in same_id]

    def _lost_parent(self, span: Span) -> bool:
        return span.parent_id is not None and span.parent_id not in self.spans


def _sole_agent(tops: list[Span]) -> Span | None:
    return tops[0] if len(tops) == 1 and tops[0].kind == "agent" and not tops[0].is_subagent else None


def _is_echo(outer: Span, inner: Span) -> bool:
    if outer.ours and inner.ours:
        return False
    if inner.kind == "tool":
        return outer.kind == "tool" and outer.subject == inner.subject
    return outer.kind == inner.kind == "model"


def _settle(outer: Span, inner: Span) -> Span:
    """Ours is better, then the one with usage, then the inner one, which is nearer to the wire."""
    kept = max(inner, outer, key=lambda span: (span.ours, span.spend is not None and span.spend.input > 0))
    echo = outer if kept is inner else inner
    if echo.attributes:
        # One of them may have recorded content that the other did not.
        kept.attributes = {**echo.attributes, **kept.attributes}
    echo.kind, echo.subject, echo.spend = "other", "", None
    return kept
