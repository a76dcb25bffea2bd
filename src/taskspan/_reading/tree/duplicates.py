"""Calls that appear on more than one span, and must count once."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from taskspan._reading.tree.agent_usage import count_agent_usage_once
from taskspan._reading.tree.span import Span

# Two libraries take their times at slightly different points of one call, and some round them.
_SLACK = 10**6


def count_once(spans: list[Span], parents: Mapping[str, Span]) -> None:
    """Where two libraries traced one call, leave only the better span as a call.

    `spans` has each parent before its children, and `parents` gives the parent of a span's id.
    """
    if any(span.spend is not None and span.kind == "agent" for span in spans):
        count_agent_usage_once(spans, parents)
    if not all(span.ours for span in spans if span.kind in ("model", "tool")):
        _drop_counted_turns(spans, parents)
        _drop_nested(spans, parents)
        _drop_side_by_side(spans)
        drop_same_responses(spans)
    for span in spans:
        # The ids would be a tenth of what `stats` holds in memory, and only these are compared across traces.
        if not (span.is_batch_result or len(spans) == 1):
            span.call_id = None


def drop_same_responses(spans: Iterable[Span]) -> None:
    """Count model spans as one call if they overlap in time and have one response id, unless taskspan wrote both."""
    calls = [span for span in spans if span.kind == "model" and span.call_id]
    best: dict[str | None, Span] = {}
    for span in sorted(calls, key=lambda span: span.start):
        earlier = best.get(span.call_id)
        if earlier and _overlap(earlier, span) and not (earlier.ours and span.ours):
            best[span.call_id] = _keep_better(earlier, span)
        else:
            best[span.call_id] = span


def drop_repeated_results(spans: Iterable[Span]) -> int:
    """Count a batch's result only where it was first read, since it was billed once. Returns how many were dropped."""
    results = [span for span in spans if span.is_batch_result]
    seen = set()
    repeats = 0
    for span in sorted(results, key=lambda span: span.start):
        if span.call_id in seen:
            span.is_batch_result = False
            span.is_repeat = True
            _stop_counting(span)
            repeats += 1
        seen.add(span.call_id)
    return repeats


def _drop_counted_turns(spans: list[Span], parents: Mapping[str, Span]) -> None:
    """Drop the turns that a managed session or the CLI exports itself, and other libraries' spans below those turns.

    This applies only below an agent with unattributed usage, which already includes what the turns used.
    """
    below_unattributed: set[str] = set()
    counted: set[str] = set()
    for span in spans:
        parent = parents[span.id].id if span.id in parents else None
        if span.unattributed or parent in below_unattributed:
            below_unattributed.add(span.id)
        is_counted_turn = span.is_remote_turn and parent in below_unattributed
        if not span.task_id and (is_counted_turn or parent in counted):
            counted.add(span.id)
            _stop_counting(span)


def _drop_nested(spans: list[Span], parents: Mapping[str, Span]) -> None:
    """Count a call once where one library's span of it lies inside another's, with only plain spans between them."""
    enclosing: dict[str, Span | None] = {}
    for span in spans:
        outer = enclosing[parents[span.id].id] if span.id in parents else None
        if span.kind == "other":
            enclosing[span.id] = outer
        elif outer and _wraps(outer, span):
            enclosing[span.id] = _keep_better(outer, span)
        else:
            enclosing[span.id] = span


def _wraps(outer: Span, inner: Span) -> bool:
    """Whether `outer` is a second span of the same call as `inner`."""
    if outer.ours and inner.ours:
        return False
    if inner.kind == "tool":
        return outer.kind == "tool" and outer.subject == inner.subject
    return outer.kind == inner.kind == "model"


def _drop_side_by_side(spans: list[Span]) -> None:
    """Pair a framework's call with one of ours by its id, or else by its time and its name or tokens."""
    calls = sorted((span for span in spans if span.kind in ("model", "tool")), key=lambda span: span.start)
    unpaired: defaultdict[object, list[Span]] = defaultdict(list)
    for span in calls:
        if span.ours:
            unpaired[span.kind, span.call_id].append(span)
            unpaired[_pairing_key(span)].append(span)
    paired = set()
    for span in calls:
        if span.ours:
            continue
        if span.call_id:
            candidates: Iterable[Span] = unpaired[span.kind, span.call_id]
        else:
            candidates = (ours for ours in unpaired[_pairing_key(span)] if _overlap(ours, span))
        twin = next((ours for ours in candidates if ours.id not in paired), None)
        if twin:
            paired.add(twin.id)
            _keep_better(span, twin)


def _pairing_key(span: Span) -> object:
    """Return what two spans of one call share when there is no id: a model call's tokens, or a tool's name."""
    return (span.spend.input, span.spend.output) if span.spend else span.subject


def _overlap(first: Span, second: Span) -> bool:
    return first.start <= second.end + _SLACK and second.start <= first.end + _SLACK


def _keep_better(outer: Span, inner: Span) -> Span:
    """Leave only the better of two spans as a call, and return that span.

    The span that taskspan wrote is better, then the span with usage, then the inner span, which is nearer the request.
    """
    better = max(inner, outer, key=lambda span: (span.ours, span.spend is not None and span.spend.input > 0))
    other = outer if better is inner else inner
    if other.attributes:
        # One of them may have recorded content that the other did not.
        better.attributes = {**other.attributes, **better.attributes}
    _stop_counting(other)
    other.same_as = better.id
    return better


def _stop_counting(span: Span) -> None:
    """Make the span a plain one, which keeps its place in the tree and adds to no total."""
    span.kind = "other"
    span.subject = ""
    span.spend = None
