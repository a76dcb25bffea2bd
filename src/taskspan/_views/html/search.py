"""What the page's search box must know of a task's steps to reach the verdict of `taskspan find`.

The page already holds the texts. This adds all that does not depend on the text searched for, and
`templates/find.js` does the rest.
"""

from collections.abc import Mapping
from typing import Any

from taskspan import semconv as sc
from taskspan._content import marks
from taskspan._reading.analysis.fact_trace import gap_in_output, is_waiting, trace_fact
from taskspan._reading.query.text_search import TextSearch
from taskspan._reading.tree import content, dialogue
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views.html.conversation import Turn, as_ranges


def search_data(task: TaskTree, steps: Mapping[Node, Turn | None], *, has_all_steps: bool) -> dict[str, Any]:
    """Describe the steps that are on the page, which come with their turn if they are model calls."""
    described = []
    for step, turn in steps.items():
        if turn:
            described.append(_describe(task, step) | _describe_turn(task, turn))
        elif step.span.kind in ("agent", "tool"):
            described.append(_describe(task, step) | _describe_result(step))
    # The gaps are the same whatever is searched for.
    has_gaps = not task.is_whole or not has_all_steps or bool(trace_fact(task, list(steps), TextSearch("")).gaps)
    return {
        "steps": described,
        "hasAllSteps": has_all_steps,
        "hasGaps": has_gaps,
        "isMasked": any(map(marks.PSEUDONYM.search, dialogue.texts(task))),
        "isComplete": task.complete,
    }


def _describe(task: TaskTree, step: Node) -> dict[str, Any]:
    # Times count from the task's start, since JavaScript's numbers cannot hold Unix nanoseconds exactly.
    return {
        "id": step.id,
        "label": step.label,
        "kind": step.span.kind,
        "owner": step.owner and step.owner.id,
        "depth": step.depth,
        "start": step.span.start - task.start,
        "end": step.span.end - task.start,
    }


def _describe_turn(task: TaskTree, turn: Turn) -> dict[str, Any]:
    """Describe a model call by the numbers of its messages. `ownPrompts` are those that its own span holds."""
    span = turn.step.span
    own_prompts = []
    if sc.GEN_AI_SYSTEM_INSTRUCTIONS in span.attributes:
        own_prompts.append(turn.system)
    if sc.GEN_AI_TOOL_DEFINITIONS in span.attributes:
        own_prompts.append(turn.tools)
    return {
        "system": turn.system and turn.system.number,
        "ownPrompts": as_ranges(own_prompts),
        "input": as_ranges(turn.sent),
        "isOutputKnown": not gap_in_output(span, content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES)),
        "isWaiting": is_waiting(task, turn.step),
    }


def _describe_result(step: Node) -> dict[str, Any]:
    """Say whether the outcome of an agent or a tool is known. An agent with no result is judged by its last step."""
    span = step.span
    result = content.returned(span)
    return {
        "isOutputKnown": not result.gap if result else span.failed,
        "isJudgedByLastStep": span.kind == "agent" and not result and not span.failed,
    }
