"""Chooses the steps that the report shows of a long task."""

from collections.abc import Iterator, Sequence
from itertools import chain

from taskspan._reading.tree.nodes import Node

_STEPS_AROUND = 2


def omitted_steps(steps: Sequence[Node], max_steps: int | None) -> set[int]:
    """Return the indexes of the steps to leave out, so that at most `max_steps` remain.

    The steps that went wrong get up to four fifths of the room. The task's start and its end get the rest.
    """
    if max_steps is None or len(steps) <= max_steps:
        return set()
    kept: set[int] = set()
    _fill(kept, _troubled_steps(steps), max_steps * 4 // 5)
    _fill(kept, _from_both_ends(range(len(steps))), max_steps)
    return set(range(len(steps))) - kept


def _fill(kept: set[int], candidates: Iterator[int], size: int) -> None:
    """Add candidates to `kept`, in order, until it has `size` indexes. A repeated index takes no room."""
    for index in candidates:
        if len(kept) >= size:
            return
        kept.add(index)


def _troubled_steps(steps: Sequence[Node]) -> Iterator[int]:
    """Yield each step that failed, never ended or has a symptom, with the steps above it. Their neighbors follow."""
    index_of = {step: index for index, step in enumerate(steps)}
    failed = [index for index, step in enumerate(steps) if step.span.failed or step.span.unfinished]
    with_symptoms = [index for index, step in enumerate(steps) if any(step.span.symptom_events())]
    troubled = list(chain(_from_both_ends(failed), _from_both_ends(with_symptoms)))
    for index in troubled:
        step: Node | None = steps[index]
        while step:
            yield index_of[step]
            step = step.parent
    for index in troubled:
        first = max(0, index - _STEPS_AROUND)
        last = min(len(steps) - 1, index + _STEPS_AROUND)
        yield from range(first, last + 1)


def _from_both_ends(indexes: Sequence[int]) -> Iterator[int]:
    """Yield the first index, the last, the second, and so on."""
    for position in range((len(indexes) + 1) // 2):
        yield indexes[position]
        yield indexes[-1 - position]
