"""Tasks, steps and statistics as the JSON that `--json` prints. Users' scripts rely on the keys."""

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
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._reading.tree.totals import task_totals_as_json, totals_as_json


def describe_task(task: TaskTree) -> dict[str, Any]:
    """Describe a task as a whole, without its steps."""
    models = [span.subject for span in task.spans if span.kind == "model"]
    prompt_hashes = [span.prompt_hash for span in task.spans if span.prompt_hash]
    return {
        "task_id": task.task_id,
        "trace_id": task.trace.id,
        "start": iso(task.start),
        "service": task.service,
        "release": task.release,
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
        **task_totals_as_json(task.totals()),
        "errors": task.errors,
        "failed": task.failed,
        "finished": task.complete,
        "missing_calls": task.missing_calls,
        "played_back": task.played_back,
        "symptoms": task.symptoms,
        "models": list(dict.fromkeys(models)),
        "prompt_hashes": list(dict.fromkeys(prompt_hashes)),
    }


def describe_score(score: Score) -> dict[str, Any]:
    return {
        "name": score.name,
        "value": score.value,
        "scorer": score.scorer,
        "comment": score.comment,
        "time": iso(score.time),
    }


def describe_step(step: Node) -> dict[str, Any]:
    """Describe a step's place in the tree, its outcome and its totals, without its content."""
    span = step.span
    model_fields: dict[str, Any] = {}
    if span.kind == "model":
        model_fields = {"model": span.subject, "stop_reason": span.stop_reason, "unanswered": unanswered_tools([step])}
    return {
        **step.reference(),
        "parent_span_id": span.parent_id,
        "depth": step.depth,
        "start": iso(span.start),
        "duration_s": span.seconds,
        **model_fields,
        "unfinished": span.unfinished,
        "paused": span.paused,
        "error": span.error_type,
        "symptoms": [{"name": name, "detail": detail} for name, detail in span.symptom_events()],
        "charges": [{"name": charge.name, "cost_usd": charge.usd} for charge in span.charges],
        "totals": totals_as_json(step.totals),
    }


def unanswered_tools(steps: list[Node]) -> list[str]:
    """Name the tools that these steps asked for, and that nothing answered."""
    return [block.name for step in steps for block in step.unanswered]


def describe_content(step: Node, inputs: Inputs, *, whole: bool) -> dict[str, Any]:
    """Describe what a step received and returned. `gaps` lists what the trace lacks of that.

    With `whole`, a model call has all that the model saw. Otherwise it has what was new on its turn.
    `whole` also gives the attributes of a span that is no agent and no call, such as the application's own.
    """
    span = step.span
    if span.kind in ("agent", "tool"):
        return _describe_input_and_result(span)
    if span.kind != "model":
        attributes = {"attributes": plain(span.attributes)} if whole else {}
        return attributes | _describe_error(span)
    if whole:
        return _describe_whole_call(span, inputs)
    return _describe_turn(span, inputs)


def _describe_error(span: Span) -> dict[str, Any]:
    if not span.error_message:
        return {}
    return {"error_message": span.error_message}


def _describe_input_and_result(span: Span) -> dict[str, Any]:
    input_name = "brief" if span.kind == "agent" else "arguments"
    recorded_fields = {input_name: content.received(span), "result": content.returned(span)}
    values = {}
    gaps = []
    for name, recorded in recorded_fields.items():
        if not recorded:
            continue
        values[name] = recorded.value
        gap = recorded.gap
        if gap:
            gaps.append(f"the {name} field is {gap}")
    if not values:
        gaps.append("no content is recorded")
    return {**values, **_describe_error(span), "gaps": gaps}


def _describe_turn(span: Span, inputs: Inputs) -> dict[str, Any]:
    """Describe only what the model call's own span holds. Earlier spans hold the `skipped_messages`."""
    model_input = inputs.of(span)
    system = content.recorded(span, sc.GEN_AI_SYSTEM_INSTRUCTIONS)
    tools = content.recorded(span, sc.GEN_AI_TOOL_DEFINITIONS)
    return {
        "system": system and system.value,
        "tools": tools and tools.value,
        "skipped_messages": model_input.skipped,
        "messages": model_input.own,
        "output": content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES),
        "gaps": [UNKNOWN_START] if model_input.lacks_start else [],
        **_describe_error(span),
    }


def _describe_whole_call(span: Span, inputs: Inputs) -> dict[str, Any]:
    """Describe all that the model saw, including what only earlier spans hold."""
    model_input = inputs.of(span)
    output = content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES)
    messages = model_input.whole()
    gaps = model_input.gaps(messages)
    output_gap = content.gap_in(output)
    if output_gap:
        gaps.append(f"the output is {output_gap}")
    return {
        "request": _request_parameters(span),
        "system": model_input.system and model_input.system.value,
        "tools": model_input.tools and model_input.tools.value,
        "messages": messages,
        "output": output,
        **_describe_error(span),
        "gaps": gaps,
    }


def _request_parameters(span: Span) -> dict[str, Any]:
    parameters = {}
    for key in span.attributes:
        if key.startswith(("gen_ai.request.", "anthropic.thinking.")):
            parameters[key.removeprefix("gen_ai.request.")] = plain(span.attributes[key])
    return parameters


def describe_statistics(statistics: Statistics) -> dict[str, Any]:
    """Describe the overall figures and, if the tasks were grouped, the figures of each group."""
    described = {
        **_describe_figures(statistics.overall),
        "played_back_tasks": statistics.played_back_tasks,
        "sampled_share": statistics.sampled_share,
        "sampled_services": statistics.sampled_services,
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
    totals = task_totals_as_json(figures.totals) if figures.tasks else totals_as_json(figures.totals)
    return asdict(figures) | {"totals": totals}
