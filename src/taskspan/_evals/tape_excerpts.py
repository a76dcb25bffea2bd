"""The lines of a new tape for one task or agent: taken from a larger tape, or made from a trace."""

import itertools

from msgspec.structs import replace

from taskspan import semconv
from taskspan._reading.tree import content
from taskspan._reading.tree.content import Content
from taskspan._reading.tree.nodes import Node
from taskspan._replay.tape import entries
from taskspan._replay.tape.reader import RecordedAgent, Tape
from taskspan._replay.tape.values import encode


def lines_from_tape(tape: Tape, tops: list[RecordedAgent]) -> list[entries.Entry]:
    """Those of these agents and their subagents. `tape.outside` stands for the calls outside any agent."""
    agents = {None if node is tape.outside else node.entry.id for top in tops for node in top.and_below()}
    requests = [line for line in tape.lines if isinstance(line, entries.RequestLine) and line.agent in agents]
    request_ids = {request.id for request in requests}
    part_ids = {number for request in requests for number in (*request.messages, *request.parts.values())}
    lines: list[entries.Entry] = []
    for line in tape.lines:
        match line:
            case entries.AgentLine() if line.id in agents:
                lines.append(line if line.parent in agents else replace(line, parent=None, within=None))
            case entries.PartLine() if line.id in part_ids:
                lines.append(line)
            case entries.ResponseLine() if line.request in request_ids:
                lines.append(line)
            case entries.ResultLine() | entries.ToolLine() | entries.InferredLine() | entries.RequestLine() if (
                line.agent in agents
            ):
                lines.append(line)
    return lines


def lines_from_trace(steps: list[Node], top: Node) -> tuple[list[entries.Entry], list[str]]:
    """Gives the briefs and tool calls of the agent `top`, and a sentence for each thing that the trace lacks."""
    lines: list[entries.Entry] = []
    missing: list[str] = []
    numbers = itertools.count(1)
    agents: dict[Node, int] = {}
    """For each step, the id of the agent in which its children run."""

    for step in steps:
        if step is not top and step.parent not in agents:
            continue
        span, agent = step.span, agents.get(step.parent) if step.parent else None
        within = step.owner.span.subject if step is not top and step.owner and step.owner.span.kind == "tool" else None
        ids = f"{span.trace_id}-{span.id}"
        agents[step] = next(numbers) if span.kind == "agent" or agent is None else agent
        if span.kind == "agent":
            brief = content.received(span)
            if gap := _gap(brief):
                missing.append(f"The brief of agent {span.subject} {gap}.")
            value = encode(brief.value) if brief and not gap else None
            lines.append(entries.AgentLine(agents[step], span.subject, agent, within, span.task_id, value, ids))
        elif span.kind == "tool":
            source = span.text(semconv.TASKSPAN_TOOL_SOURCE)
            if source == semconv.TASKSPAN_TOOL_SOURCE_SERVER:
                continue
            if source != semconv.TASKSPAN_TOOL_SOURCE_MEASURED:
                lines.append(entries.InferredLine(span.subject, agent))
                missing.append(f"Tool {span.subject} had no @taskspan.tool or call_tool: add one, and give it a stub.")
                continue
            arguments, result = content.received(span), None if span.failed else content.returned(span)
            if arguments is None or (gap := _gap(arguments) or (None if span.failed else _gap(result))):
                missing.append(f"A call of tool {span.subject} {gap if arguments else _gap(None)}: give it a stub.")
                continue
            call = entries.ToolLine(next(numbers), span.subject, encode(arguments.value), agent, within, span=ids)
            call.result = encode(result.value) if result else None
            if span.failed:
                kind, text = span.error_type or "Exception", span.error_message
                call.raised = entries.Raised([f"builtins:{kind}"], text, f"{kind}({text!r})", [text])
            lines.append(call)
    return lines, list(dict.fromkeys(missing))


def _gap(found: Content | None) -> str | None:
    if found is None:
        return "is not in the trace"
    return f"is {found.gap} in the trace" if found.gap else None
