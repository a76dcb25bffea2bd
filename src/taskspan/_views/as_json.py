"""Tasks, steps and statistics as JSON."""

from dataclasses import asdict
from typing import Any

from taskspan import semconv as sc
from taskspan._content.plain import plain
from taskspan._reading.analysis.statistics import Figures, Group, Statistics
from taskspan._reading.times import iso
from taskspan._reading.tree import content
from taskspan._reading.tree.inputs import UNKNOWN_START, Inputs
from taskspan._reading.tree.nodes import Node
from taskspan._reading.tree.score import Score
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._reading.tree.totals import totals_as_json


def describe_task(task: TaskTree) -> dict[str, Any]:
    return {
        "task_id": task.task_id,
        "trace_id": task.trace.id,
        "start": iso(task.start),
        "agent": task.agent,
        "status": task.status,
        "error_type": task.error_type,
        "user_id": task.user_id,
        "conversation_id": task.conversation_id,
        "labels": task.labels,
        "scores": task.score_values,
        "version": task.version,
        "question": task.question,
        "duration_s": task.seconds,
        "paused_s": task.paused_seconds,
        "running": task.is_running,
        "stopped": task.stopped,
        "waiting_on": [{"span_id": span.id, "name": span.name, "duration_s": span.seconds} for span in task.waiting_on],
        **totals_as_json(task.totals()),
        "errors": task.errors,
        "failed": task.failed,
        "finished": task.complete,
        "missing_calls": task.missing_calls,
        "played_back": task.played_back,
        "symptoms": task.symptoms,
        "models": list({span.subject: None for span in task.spans if span.kind == "model"}),
        "prompt_hashes": list({span.prompt_hash: None for span in task.spans if span.prompt_hash}),
    }


def describe_score(score: Score) -> dict[str, Any]:
    fields = {"name": score.name, "value": score.value, "scorer": score.scorer, "comment": score.comment}
    return fields | {"time": iso(score.time)}


def describe_step(step: Node) -> dict[str, Any]:
    span = step.span
    return {
        **step.reference(),
        "parent_span_id": span.parent_id,
        "depth": step.depth,
        "start": iso(span.start),
        "duration_s": span.seconds,
        **({"model": span.subject, "stop_reason": span.stop_reason} if span.kind == "model" else {}),
        "unfinished": span.unfinished,
        "paused": span.paused,
        "error": span.error_type,
        "symptoms": [{"name": name, "detail": detail} for name, detail in span.symptom_events()],
        "totals": totals_as_json(step.totals),
    }


def describe_content(step: Node, inputs: Inputs, *, whole: bool) -> dict[str, Any]:
    """With `whole`, a model call has all that it saw. Otherwise it has what was new on its turn."""
    span = step.span
    error = {"error_message": span.error_message} if span.error_message else {}
    if span.kind in ("agent", "tool"):
        sides = {
            "brief" if span.kind == "agent" else "arguments": content.received(span),
            "result": content.returned(span),
        }
        gaps = [f"the {name} field is {gap}" for name, each in sides.items() if each and (gap := each.gap)]
        if not any(sides.values()):
            gaps.append("no content is recorded")
        return {name: each.value for name, each in sides.items() if each} | error | {"gaps": gaps}
    if span.kind != "model":
        return error
    seen = inputs.of(span)
    output = content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES)
    if not whole:
        system, tools = (
            content.recorded(span, key) for key in (sc.GEN_AI_SYSTEM_INSTRUCTIONS, sc.GEN_AI_TOOL_DEFINITIONS)
        )
        new = {"system": system and system.value, "tools": tools and tools.value, "skipped_messages": seen.skipped}
        gaps = [UNKNOWN_START] if seen.lacks_start else []
        return new | {"messages": seen.own, "output": output, "gaps": gaps} | error
    messages = seen.whole()
    gaps = seen.gaps(messages)
    if gap := content.gap_in(output):
        gaps.append(f"the output is {gap}")
    return {
        "request": {key.removeprefix("gen_ai.request."): value for key, value in _request(step).items()},
        "system": seen.system and seen.system.value,
        "tools": seen.tools and seen.tools.value,
        "messages": messages,
        "output": output,
        **error,
        "gaps": gaps,
    }


def _request(step: Node) -> dict[str, Any]:
    keys = (key for key in step.span.attributes if key.startswith(("gen_ai.request.", "anthropic.thinking.")))
    return {key: plain(step.span.attributes[key]) for key in keys}


def describe_statistics(statistics: Statistics) -> dict[str, Any]:
    described = {
        **_describe_figures(statistics.overall),
        "played_back_tasks": statistics.played_back_tasks,
        "sampled_share": statistics.sampled_share,
        "tools": [asdict(tool) for tool in statistics.tools],
    }
    if statistics.by:
        described["by"] = statistics.by
        described["groups"] = [_describe_group(group, statistics.by) for group in statistics.groups]
    return described


def _describe_group(group: Group, by: str) -> dict[str, Any]:
    described: dict[str, Any] = {"key": group.key, "agents": group.agents}
    if by == "prompt":
        described["version"] = group.version
    return described | _describe_figures(group.figures)


def _describe_figures(figures: Figures) -> dict[str, Any]:
    return asdict(figures) | {"totals": totals_as_json(figures.totals)}
