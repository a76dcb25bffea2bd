"""The tasks in a trace."""

from collections.abc import Sequence
from itertools import pairwise

from taskspan._reading.tree.score import Score
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.totals import totals_of
from taskspan._reading.tree.trace import IN_ORDER, Trace
from taskspan._records.task import Status, Value
from taskspan._records.task_builder import status_of
from taskspan._records.totals import Totals

_Group = tuple[Span | None, list[Span]]
"""A task's own span, if it is there, and the spans of the task that have no parent in it."""


class TaskTree:
    """One task: an outermost agent and all below it, or what is left of a task whose own span is missing.

    `head` is the outermost agent's span, if the trace has it. `tops` are the spans from which the task's subtrees
    hang. Usually `head` is the only top, but a lost span leaves each of its children as another.
    """

    def __init__(self, trace: Trace, tops: list[Span], head: Span | None, members: Sequence["TaskTree"] = ()) -> None:
        self.trace = trace
        self.tops = sorted(tops, key=IN_ORDER)
        self.head = head
        self.spans = list(trace.walk(self.tops))
        """Each before its children, and those in order of their start."""
        for span in trace.walk([top for top in self.tops if top.kind != "agent"]):
            span.read_labels()
        self.task_id = (head or self.tops[0]).task_id
        self.members = members
        """The tasks that this one stands for, when a run's name matches several."""
        self.parts = _parts(head, self.spans) if head else []
        """The task's own span, and one more for each time that it was resumed."""
        self.scores: Sequence[Score] = ()
        """The last of each name and scorer, oldest first. `join_scores` sets them."""
        self.question: str | None = None
        """The start of what the task was asked. Only a reader that looks at content sets it."""
        timed = self.parts or self.spans
        self.start = min(span.start for span in timed)
        self.end = max(span.end for span in timed)

    @property
    def agent(self) -> str | None:
        """Where the root is missing, its own calls still name it."""
        if self.head:
            return self.head.subject
        for top in self.tops:
            if top.kind != "agent" and top.agent:
                return top.agent
        return None

    @property
    def service(self) -> str | None:
        """The `service.name` of the process in which the task started."""
        return (self.head or self.tops[0]).service.name

    @property
    def release(self) -> str | None:
        """The `service.version` of the process in which the task started."""
        return (self.head or self.tops[0]).service.release

    @property
    def complete(self) -> bool:
        """False if the root is missing or had not ended, because the run crashed or is still going."""
        if self.members:
            return all(member.complete for member in self.members)
        if self.parts:
            return not self.parts[-1].unfinished
        return all(top.parent_id is None for top in self.tops)

    @property
    def missing_calls(self) -> int:
        """How many calls, at least, the task counted whose spans are not here, being lost or not yet ended."""
        if self.members:
            return sum(member.missing_calls for member in self.members)
        counted = self.parts[-1].counted_calls if self.parts else 0
        present = 0
        for span in self.spans:
            if span.unattributed:
                counted -= span.unattributed.turns + span.unattributed.tool_calls
            if span.kind in ("model", "tool") or span.is_repeat:
                present += 1
        return max(0, counted - present)

    @property
    def is_whole(self) -> bool:
        """Whether the task has ended and the trace has all of its calls."""
        return self.complete and not self.missing_calls

    @property
    def seconds(self) -> float:
        """The time worked, without the pauses between parts."""
        if self.parts:
            return sum(part.seconds for part in self.parts)
        return (self.end - self.start) / 1e9

    @property
    def pauses(self) -> list[tuple[int, int]]:
        """The start and the end of each wait between two parts."""
        return [(before.end, after.start) for before, after in pairwise(self.parts) if before.end < after.start]

    @property
    def paused_seconds(self) -> float:
        return sum(end - start for start, end in self.pauses) / 1e9

    @property
    def stopped(self) -> str | None:
        """`disconnected` or `cancelled`, if the task was stopped from outside."""
        return self.parts[-1].stopped if self.parts else None

    @property
    def _unfinished(self) -> list[Span]:
        """The steps of the last part that have not ended."""
        since = self.parts[-1].start if len(self.parts) > 1 else 0
        return [span for span in self.spans if span.unfinished and span.kind != "other" and span.start >= since]

    @property
    def is_running(self) -> bool | None:
        """Whether a process still works on the task, or `None` where that cannot be told."""
        if self.complete:
            return False
        states: set[bool | None] = set()
        for span in self._unfinished:
            if span.provisional:
                states.add(self.trace.running.get(span.provisional))
            else:
                # An unfinished span that is no copy was sent after its process had died.
                states.add(False)
        if True in states:
            return True
        if states == {False}:
            return False
        return None

    @property
    def waiting_on(self) -> list[Span]:
        """The innermost steps that have not ended."""
        unfinished = self._unfinished
        ancestors: set[str] = set()
        for span in unfinished:
            parent = self.trace.spans.get(span.parent_id or "")
            while parent and parent.id not in ancestors:
                ancestors.add(parent.id)
                parent = self.trace.spans.get(parent.parent_id or "")
        return [span for span in unfinished if span.id not in ancestors]

    @property
    def _failure(self) -> Span | None:
        """The span that makes an ended task a failed one: its last part or, without parts, one of its tops."""
        if not self.complete:
            return None
        outermost = self.parts[-1:] or self.tops
        return next((span for span in outermost if span.failed), None)

    @property
    def failed(self) -> bool:
        return self._failure is not None

    @property
    def error_type(self) -> str | None:
        failure = self._failure
        return failure.error_type if failure else None

    @property
    def status(self) -> Status:
        paused = bool(self.parts) and self.parts[-1].paused
        return status_of(has_ended=self.complete, failed=self.failed, paused=paused)

    @property
    def errors(self) -> int:
        """How many agents, model calls and tool calls failed."""
        return sum(span.failed and span.kind != "other" for span in self.spans)

    @property
    def symptoms(self) -> list[str]:
        """The distinct names of the symptoms on any span, in the order of the tree."""
        return list({name: None for span in self.spans for name in span.symptoms})

    @property
    def played_back(self) -> bool:
        """Whether any call with a cost of its own, such as a model call, was answered from a tape."""
        return any(span.played_back for span in self.spans if span.spend is not None)

    @property
    def user_id(self) -> str | None:
        return next((span.user_id for span in reversed(self._by_precedence()) if span.user_id), None)

    @property
    def conversation_id(self) -> str | None:
        return next((span.conversation_id for span in reversed(self._by_precedence()) if span.conversation_id), None)

    @property
    def labels(self) -> dict[str, Value]:
        labels: dict[str, Value] = {}
        for span in self._by_precedence():
            if span.labels:
                labels.update(span.labels)
        return dict(sorted(labels.items()))

    def _by_precedence(self) -> list[Span]:
        """Return the spans that may give labels and ids, ordered so that a later span overrides an earlier one.

        Labels can be set midway or in another process, so the spans go by their end, and the task's spans come last.
        """
        spans = (span for span in self.spans if span.task_id or not self.task_id)
        return sorted(spans, key=lambda span: span.end) + self.parts

    @property
    def version(self) -> str | None:
        """The prompt versions of the task's agents, such as `v2`, or `v2 + research-7` where they differ."""
        own = self.head.prompt_version if self.head else None
        versions = sorted({span.prompt_version for span in self.spans if span.prompt_version} - {own})
        if own:
            versions.insert(0, own)
        return " + ".join(versions) or None

    @property
    def score_values(self) -> dict[str, Value]:
        """The value of each score by its name. Where several scorers used one name, the last value counts."""
        return {score.name: score.value for score in self.scores}

    def totals(self) -> Totals:
        return totals_of(self.spans)


def _parts(head: Span, spans: list[Span]) -> list[Span]:
    """Return the task's own span, followed by the span of each resumption.

    A part that failed or was killed may be tried again from the same state, and is then not the last.
    """
    parts = [head]
    if head.paused or head.unfinished:
        for span in sorted(spans, key=IN_ORDER):
            is_outermost_agent = span.kind == "agent" and not span.is_subagent
            if span.is_later_part(head) or (is_outermost_agent and _resumes(span, parts[-1])):
                parts.append(span)
    return parts


def _resumes(span: Span, earlier: Span) -> bool:
    """Whether `span` continues the paused part `earlier`, judged by their task id and their starts."""
    return earlier.paused and span.task_id == earlier.task_id and span.start > earlier.start


def tasks_of(trace: Trace) -> tuple[list[TaskTree], list[Span]]:
    """Divide a trace into its tasks, and return them with the calls that were made outside any task.

    The walk goes down from the roots and stops at each head, which is an outermost agent, and at each orphan, which
    is a span of some task with no head above it. A trace without heads and task ids counts as one task.
    """
    heads: list[Span] = []
    orphans: list[Span] = []
    outside: list[Span] = []
    # Other libraries write no task id. An agent of theirs in a broken-off piece of the trace may be a subagent.
    pending = []
    for root in reversed(trace.roots):
        is_detached = trace.lacks_parent(root) and (len(trace.roots) > 1 or root.kind == "agent")
        pending.append((root, is_detached))
    while pending:
        span, is_detached = pending.pop()
        if span.kind == "agent" and not span.is_subagent and (span.task_id or not is_detached):
            heads.append(span)
        elif span.kind == "agent" or span.task_id:
            orphans.append(span)
        else:
            if span.kind != "other":
                outside.append(span)
            pending += ((child, is_detached) for child in reversed(trace.children.get(span.id, ())))
    if not heads and not any(span.task_id for span in orphans):
        return _as_one_task(trace, orphans, outside), []
    groups = _groups(trace, heads, orphans, outside)
    tasks = [TaskTree(trace, tops, head or _sole_agent(tops)) for head, tops in groups]
    if not outside:
        return tasks, []
    inside = {span.id for task in tasks for span in task.spans}
    return tasks, [span for span in outside if span.id not in inside]


def _as_one_task(trace: Trace, agents: list[Span], calls: list[Span]) -> list[TaskTree]:
    """Take the whole trace as one task, or as none if it has neither agents nor calls."""
    if not agents and not calls:
        return []
    head = _sole_agent(agents)
    if head and not calls:
        return [TaskTree(trace, agents, head)]
    return [TaskTree(trace, trace.roots, None)]


def _groups(trace: Trace, heads: list[Span], orphans: list[Span], outside: list[Span]) -> list[_Group]:
    """Group the heads and the orphans by task. An orphan joins the task of its id that started last before it."""
    groups: dict[str | None, list[_Group]] = {}
    for head in sorted(heads, key=IN_ORDER):
        same_id = groups.setdefault(head.task_id, [])
        if same_id:
            _, tops = same_id[-1]
            if _resumes(head, tops[-1]):
                tops.append(head)
                continue
        same_id.append((head, [head]))
    if None in groups:
        # Without a task id, a missing parent is the only sign that a call was part of a task.
        placed = {span.id for span in trace.walk([*heads, *orphans])}
        calls = {span.id for span in outside}
        for root in filter(trace.lacks_parent, trace.roots):
            piece = {span.id for span in trace.walk([root])}
            if placed.isdisjoint(piece) and not calls.isdisjoint(piece):
                orphans.append(root)
    for span in orphans:
        same_id = groups.setdefault(span.task_id, [(None, [])])
        earlier = (tops for head, tops in reversed(same_id) if head and head.start <= span.start)
        _, first_tops = same_id[0]
        next(earlier, first_tops).append(span)
    return [group for same_id in groups.values() for group in same_id]


def _sole_agent(tops: list[Span]) -> Span | None:
    """Return the only top if it is an outermost agent, and so can serve as the task's head."""
    if len(tops) == 1 and tops[0].kind == "agent" and not tops[0].is_subagent:
        return tops[0]
    return None
