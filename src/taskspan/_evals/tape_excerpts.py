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
    """Select the lines of these agents and their subagents. `tape.outside` stands for the calls outside any agent."""
    agents: set[int | None] = set()
    for top in tops:
        for node in top.and_below():
            agents.add(None if node is tape.outside else node.entry.id)
    requests = [line for line in tape.lines if isinstance(line, entries.RequestLine) and line.agent in agents]
    request_ids = {request.id for request in requests}
    part_ids: set[int] = set()
    for request in requests:
        part_ids.update(request.messages, request.parts.values())
    lines: list[entries.Entry] = []
    for line in tape.lines:
        match line:
            case entries.AgentLine() if line.id in agents and line.parent in agents:
                lines.append(line)
            case entries.AgentLine() if line.id in agents:
                lines.append(replace(line, parent=None, within=None))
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
    """Return lines for the briefs and tool calls of the agent `top`, and a sentence for each gap in the trace."""
    converter = _TraceConverter(top)
    for step in steps:
        converter.add(step)
    return converter.lines, list(dict.fromkeys(converter.missing))


class _TraceConverter:
    """Turns the steps at and below `top` into a tape's lines. A parent must be added before its children."""

    def __init__(self, top: Node) -> None:
        self.lines: list[entries.Entry] = []
        self.missing: list[str] = []
        self._top = top
        self._ids = itertools.count(1)
        self._agent_ids: dict[Node, int] = {}
        """For each step, the id of the agent in which its children run."""

    def add(self, step: Node) -> None:
        if step is not self._top and step.parent not in self._agent_ids:
            return
        agent = self._agent_ids.get(step.parent) if step.parent else None
        if step.span.kind == "agent" or agent is None:
            self._agent_ids[step] = next(self._ids)
        else:
            self._agent_ids[step] = agent
        if step.span.kind == "agent":
            self._add_agent(step, agent)
        elif step.span.kind == "tool":
            self._add_tool(step, agent)

    def _add_agent(self, step: Node, parent: int | None) -> None:
        span = step.span
        line = entries.AgentLine(self._agent_ids[step], span.subject, parent, self._within(step), span.task_id)
        line.span = _span_name(step)
        framework = span.text(semconv.TASKSPAN_AGENT_FRAMEWORK)
        if framework:
            line.frameworks = [framework]
        brief = content.received(span)
        gap = _gap(brief)
        if gap:
            self.missing.append(f"The brief of agent {span.subject} {gap}.")
        elif brief:
            line.brief = encode(brief.value)
        self.lines.append(line)

    def _add_tool(self, step: Node, agent: int | None) -> None:
        """Add a tool call if the trace has it whole. A server tool needs no line, since the API runs it."""
        span = step.span
        source = span.text(semconv.TASKSPAN_TOOL_SOURCE)
        if source == semconv.TASKSPAN_TOOL_SOURCE_SERVER:
            return
        if source != semconv.TASKSPAN_TOOL_SOURCE_MEASURED:
            self.lines.append(entries.InferredLine(span.subject, agent))
            self.missing.append(f"Tool {span.subject} had no @taskspan.tool or call_tool: add one, and give it a stub.")
            return

        arguments = content.received(span)
        gap = _gap(arguments)
        result = None
        if not span.failed:
            result = content.returned(span)
            gap = gap or _gap(result)
        if arguments is None or gap:
            self.missing.append(f"A call of tool {span.subject} {gap}: give it a stub.")
            return

        line = entries.ToolLine(next(self._ids), span.subject, encode(arguments.value), agent, self._within(step))
        line.span = _span_name(step)
        if result:
            line.result = encode(result.value)
        if span.failed:
            kind = span.error_type or "Exception"
            text = span.error_message
            line.raised = entries.Raised([f"builtins:{kind}"], text, f"{kind}({text!r})", [text])
        self.lines.append(line)

    def _within(self, step: Node) -> str | None:
        """Name the tool inside which a step ran. The new tape holds nothing around `top`."""
        if step is not self._top and step.owner and step.owner.span.kind == "tool":
            return step.owner.span.subject
        return None


def _span_name(step: Node) -> str:
    return f"{step.span.trace_id}-{step.span.id}"


def _gap(recorded: Content | None) -> str | None:
    """Say why a trace's content cannot go on a tape, or return `None` if the content is whole."""
    if recorded is None:
        return "is not in the trace"
    if recorded.gap:
        return f"is {recorded.gap} in the trace"
    return None
