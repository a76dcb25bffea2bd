"""A run's spans with their places in its tree."""

from msgspec import Struct, field

from taskspan import semconv as sc
from taskspan._reading.diagnostics import ReadError
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._reading.tree.tool_uses import Unanswered, unanswered_by_model_call
from taskspan._reading.tree.totals import totals_of
from taskspan._records.totals import Totals

_SHORT = 6
_ASGI_EVENTS = (" http send", " http receive", " websocket send", " websocket receive")


class Node(Struct, eq=False):
    """One step of a run: a span, with the position and the totals that a view shows beside it."""

    span: Span
    id: str
    """Short, and unique in the run."""
    depth: int
    parent: "Node | None"
    owner: "Node | None"
    """The nearest agent or tool above it: the code that was given its output."""
    agent: str | None
    is_last: bool
    """Whether no later step has the same parent. It is true for every step without a parent."""
    totals: Totals
    """Of the step and all below it."""
    lacks_output: bool = False
    """Whether some of its output tokens and their cost are only in the totals of an agent above it."""
    unanswered: Unanswered = field(default_factory=dict)
    """The tools that a model call asked for, and of which the task has neither a run nor a result."""

    @property
    def label(self) -> str:
        """What the step is, for a sentence."""
        span = self.span
        if span.kind == "agent":
            return span.label
        if span.kind == "model":
            turn = span.text(sc.TASKSPAN_TURN)
            what = f"turn {turn}" if turn else f"model {span.subject}"
            preposition = "of"
        else:
            what = span.label
            preposition = "in"
        if not self.agent:
            return what
        return f"{what} {preposition} {self.agent}"

    def reference(self) -> dict[str, str | None]:
        """How JSON output names a step."""
        return {"span_id": self.span.id, "kind": self.span.kind, "name": self.span.name, "agent": self.agent}


def steps_of(task: TaskTree) -> list[Node]:
    """Return a node for each span of the task, with each parent before its children."""
    short_ids = _short_ids([span.id for span in task.spans])
    unanswered = unanswered_by_model_call(task.spans)
    steps: dict[str, Node] = {}
    for span in task.spans:
        step = Node(
            span,
            short_ids[span.id],
            depth=0,
            parent=None,
            owner=None,
            agent=span.agent or None,
            is_last=True,
            totals=totals_of([span]),
            unanswered=unanswered.get(span, {}),
        )
        parent = steps.get(span.parent_id or "")
        if parent:
            step.parent = parent
            step.depth = parent.depth + 1
            step.owner = parent if parent.span.kind in ("agent", "tool") else parent.owner
            step.agent = span.agent or parent.agent
            step.is_last = span is task.trace.children[parent.span.id][-1]
        steps[span.id] = step
    # Children come first here, so a step's totals are complete when they are added to its parent's.
    for step in reversed(steps.values()):
        if step.span.spend:
            step.lacks_output = step.span.spend.is_input_only
        elif step.span.unattributed:
            step.lacks_output = False
        if step.parent:
            step.parent.totals += step.totals
            step.parent.lacks_output |= step.lacks_output
    return list(steps.values())


def without_asgi_events(steps: list[Node]) -> list[Node]:
    """Leave out the spans that an ASGI server's instrumentation makes for each piece of a request or a response.

    A streamed answer has hundreds. One that failed or has children stays. `is_last` is set anew on the steps that stay.
    """
    parents = {step.parent for step in steps}
    kept = []
    for step in steps:
        is_event = step.span.kind == "other" and step.span.name.endswith(_ASGI_EVENTS)
        if not is_event or step.span.failed or step in parents or not step.parent:
            kept.append(step)
    last_children = {step.parent: step for step in kept}
    for step in last_children.values():
        step.is_last = True
    return kept


def find_step(steps: list[Node], name: str) -> Node:
    """Return the step with this short id, or else the only step whose span id starts with `name`."""
    wanted = name.strip().lower()
    matches = [step for step in steps if step.id == wanted]
    if not matches:
        matches = [step for step in steps if step.span.id.startswith(wanted)]
    if not matches:
        raise ReadError(f"this run has no step {name!r}: take an id from the first column of its tree")
    if len(matches) > 1:
        raise ReadError(f"step {name!r} is ambiguous: it starts {len(matches):,} ids")
    return matches[0]


def _short_ids(ids: list[str]) -> dict[str, str]:
    """Map each span id to a part of it that is unique among `ids`."""
    # Ids that were counted up differ only at their end.
    for part in (slice(_SHORT), slice(-_SHORT, None), slice(_SHORT + 4)):
        if len({span_id[part] for span_id in ids}) == len(ids):
            return {span_id: span_id[part] for span_id in ids}
    return {span_id: span_id for span_id in ids}
