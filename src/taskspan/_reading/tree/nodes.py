"""A run's spans with their places in its tree."""

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._reading.diagnostics import ReadError
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._reading.tree.totals import totals_of
from taskspan._records.totals import Totals

_SHORT = 6


class Node(Struct, eq=False):
    span: Span
    id: str
    """Short, and unique in the run."""
    depth: int
    parent: "Node | None"
    owner: "Node | None"
    """The nearest agent or tool above it: the code that was given its output."""
    agent: str | None
    is_last: bool
    totals: Totals
    """Of the step and all below it."""
    lacks_output: bool = False
    """Whether some of its output tokens and their cost are only in the totals of an agent above it."""

    @property
    def label(self) -> str:
        """What the step is, for a sentence."""
        span, turn = self.span, self.span.text(sc.TASKSPAN_TURN)
        if span.kind == "agent":
            return span.label
        what = (f"turn {turn}" if turn else f"model {span.subject}") if span.kind == "model" else span.label
        return f"{what} {'of' if span.kind == 'model' else 'in'} {self.agent}" if self.agent else what

    def reference(self) -> dict[str, str | None]:
        """How JSON output names a step."""
        return {"span_id": self.span.id, "kind": self.span.kind, "name": self.span.name, "agent": self.agent}


def steps_of(task: TaskTree) -> list[Node]:
    """In the order of the tree."""
    short = _short_ids([span.id for span in task.spans])
    steps: dict[str, Node] = {}
    for span in task.spans:
        parent = steps.get(span.parent_id or "")
        owner = parent and (parent if parent.span.kind in ("agent", "tool") else parent.owner)
        agent = span.agent or (parent.agent if parent else None)
        is_last = parent is None or span is task.trace.children[parent.span.id][-1]
        depth = parent.depth + 1 if parent else 0
        steps[span.id] = Node(span, short[span.id], depth, parent, owner, agent, is_last, totals_of([span]))
    for step in reversed(steps.values()):
        spend = step.span.spend
        step.lacks_output = spend.is_input_only if spend else step.lacks_output and not step.span.unattributed
        if step.parent:
            step.parent.totals += step.totals
            step.parent.lacks_output |= step.lacks_output
    return list(steps.values())


def find_step(steps: list[Node], name: str) -> Node:
    wanted = name.strip().lower()
    found = [step for step in steps if step.id == wanted] or [step for step in steps if step.span.id.startswith(wanted)]
    if not found:
        raise ReadError(f"this run has no step {name!r}: take an id from the first column of its tree")
    if len(found) > 1:
        raise ReadError(f"step {name!r} is ambiguous: it starts {len(found):,} ids")
    return found[0]


def _short_ids(ids: list[str]) -> dict[str, str]:
    # Ids that were counted up differ only at their end.
    for part in (slice(_SHORT), slice(-_SHORT, None), slice(_SHORT + 4)):
        if len({each[part] for each in ids}) == len(ids):
            return {each: each[part] for each in ids}
    return {each: each for each in ids}
