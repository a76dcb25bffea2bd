"""`taskspan.read()`: the tasks that the command line finds, as Python values."""

import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import Any

from taskspan import semconv as sc
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.filters import Filter, with_labels
from taskspan._reading.query.lookup import is_url, open_store
from taskspan._reading.query.search import find_whole_tasks
from taskspan._reading.stores.store import MAX_TRACES
from taskspan._reading.times import time_range
from taskspan._reading.tree import content
from taskspan._reading.tree.content import Content
from taskspan._reading.tree.nodes import Node, steps_of
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._records.task import ModelCall, NotRecorded, Task, ToolCall, Value
from taskspan._records.task_builder import AgentNode, CallNode, build_task
from taskspan._records.values import value_text

_CONTENT_OFF = NotRecorded(
    'is not in the trace. If content was off, TASKSPAN_CONTENT=masked records it, unless the code says content="off"'
)
_WITHHELD = NotRecorded(
    'is not in the trace, although other steps have content. With content="off" on a tool or an agent, no setting '
    "records it"
)
_NO_ROOT = NotRecorded("is not in the trace, which lacks the agent's own span")


def read(
    source: str | os.PathLike[str] = "traces",
    *,
    since: str | date | timedelta | None = None,
    until: str | date | timedelta | None = None,
    where: Mapping[str, Value] | None = None,
    service: str | None = None,
    headers: Mapping[str, str] | Sequence[str] | None = None,
    max_traces: int = MAX_TRACES,
) -> Iterator[Task]:
    """Yield the tasks in a folder, a file, or the Jaeger or Tempo at a URL, oldest first.

    Where only a part of the source cannot be read, the rest is given, with a `UserWarning`.

    Args:
        source: The path of a folder or a file, or the URL of a Jaeger or a Tempo.
        since: Leave out the tasks that started earlier. Give an age such as `"2h"`, or a time, which is in UTC unless
            it carries an offset. Without `since`, a back end is searched seven days back.
        until: Leave out the tasks that started then or later. The forms are those of `since`.
        where: Maps the names of labels, or `user_id` or `conversation_id`, to the values that a task must have.
        service: Search only this service of a back end. Of files, give only the tasks that started in it.
        headers: HTTP headers for a back end, as a mapping or as a list of `"Name: value"`.
        max_traces: The most traces to read from a back end. If it has more, the result is partial.

    Returns:
        An iterator of tasks. The source is read when the first task is asked for.

    Raises:
        ValueError: An argument is wrong.
        OSError: The source cannot be read. The iterator raises this, not the call.

    Example:
        ```python
        for task in taskspan.read("traces", since="2h", where={"tenant": "acme"}):
            print(task.trace_id, task.status)
        ```
    """
    if where is None:
        where = {}
    if not isinstance(where, Mapping) or not all(isinstance(value, Value) for value in where.values()):
        raise ValueError('where must map names to strings, numbers or booleans, as in {"tenant": "acme"}')
    labels = [(str(name), value_text(value)) for name, value in where.items()]
    try:
        start, end = time_range(since, until, ("since", "until"))
    except ReadError as error:
        raise ValueError(str(error)) from None
    if not isinstance(service, str | None):
        raise ValueError("service must be the name of one service")
    if type(max_traces) is not int or max_traces < 1:
        raise ValueError("max_traces must be a whole number, 1 or more")
    wanted = with_labels(Filter(since=start, until=end), labels)
    return _tasks(os.fspath(source), wanted, service, _header_lines(headers), max_traces)


def _header_lines(headers: object) -> list[str]:
    """Return the headers as `--header` takes them. The error quotes none, since they often hold a credential."""
    if headers is None:
        return []
    if isinstance(headers, Mapping) and all(isinstance(value, str) for value in headers.values()):
        return [f"{name}: {value}" for name, value in headers.items()]
    if isinstance(headers, list | tuple) and all(isinstance(line, str) for line in headers):
        return list(headers)
    raise ValueError('headers must map names to strings, as in {"X-Scope-OrgID": "shop"}')


def _tasks(source: str, wanted: Filter, service: str | None, headers: list[str], max_traces: int) -> Iterator[Task]:
    """Yield the tasks. Asking for the first one runs the whole search, so errors and warnings come before it."""
    diagnostics = Diagnostics()
    try:
        trees = find_whole_tasks(open_store(source, diagnostics, headers, service, max_traces), wanted, diagnostics)
        tree = next(trees, None)
    except ReadError as error:
        raise OSError(str(error)) from None
    for message in diagnostics.warnings:
        warnings.warn(message, stacklevel=2)
    # A back end has searched only that service, but files are all read.
    takes_any_service = not service or is_url(source)
    while tree:
        if takes_any_service or tree.service == service:
            yield as_task(tree)
        tree = next(trees, None)


def as_task(tree: TaskTree) -> Task:
    """Convert a tree that still has its content into the public `Task`."""
    steps = steps_of(tree)
    with_content = _with_content(steps)
    agents: dict[Span, AgentNode] = {}
    for step in steps:
        # For the task's own spans, content anywhere in the task shows that it was on.
        content_is_on = bool(with_content) if step.span in tree.parts else step in with_content
        if step.span.kind == "agent":
            agents[step.span] = _agent_node(step, content_is_on)
    parts = [agents[span] for span in tree.parts] or [_missing_root(tree)]

    # Each step maps to the agent that it is, or else that it ran in.
    # A step whose parent is missing belongs to the task itself.
    innermost: dict[Node | None, AgentNode] = {None: parts[0]}
    for step in steps:
        span = step.span
        above = innermost[step.parent]
        innermost[step] = agents.get(span, above)
        if span.kind != "agent":
            _add_step(above, step, _WITHHELD if with_content else _CONTENT_OFF)
        elif span not in tree.parts:
            above.subagents.append(agents[span])

    parts[0].symptoms = tree.symptoms
    parts[-1].totals = tree.totals()
    if tree.task_id is None or not tree.parts:
        # Only an agent's span that taskspan wrote is sure to have these. Otherwise any span may.
        parts[-1].user_id = tree.user_id
        parts[-1].conversation_id = tree.conversation_id
        parts[-1].labels = tree.labels
    return build_task(parts, task_id=tree.task_id, trace_id=tree.trace.id, scores=tree.score_values)


def _with_content(steps: list[Node]) -> set[Node]:
    """The steps for which content was on, as shown by content on them or below them."""
    with_content = set()
    for step in reversed(steps):
        if step in with_content or content.is_recorded(step.span):
            with_content.add(step)
            if step.parent:
                with_content.add(step.parent)
    return with_content


def _agent_node(step: Node, content_is_on: bool) -> AgentNode:
    span = step.span
    return AgentNode(
        name=span.subject,
        span_id=span.id,
        service=span.service,
        prompt_version=span.prompt_version,
        started_at=span.start,
        seconds=span.seconds,
        has_ended=not span.unfinished,
        failed=span.failed,
        paused=span.paused,
        totals=step.totals,
        user_id=span.user_id,
        conversation_id=span.conversation_id,
        labels=dict(span.labels),
        symptoms=list(span.symptoms),
        brief=_value(content.received(span), _absent(span, content_is_on)),
        result=_result(span, content_is_on),
    )


def _missing_root(tree: TaskTree) -> AgentNode:
    """Stands in for the task's own span where the trace lacks it."""
    first = tree.tops[0]
    own_calls = [top for top in tree.tops if top.kind == "model"]
    return AgentNode(
        name=tree.agent,
        span_id=first.id,
        service=first.service,
        prompt_version=own_calls[0].prompt_version if own_calls else None,
        started_at=tree.start,
        seconds=tree.seconds,
        has_ended=tree.complete,
        failed=tree.failed,
        paused=False,
        brief=_NO_ROOT,
        result=_NO_ROOT,
    )


def _add_step(agent: AgentNode, step: Node, absent: NotRecorded) -> None:
    """Add a step that ran in `agent`, and is not itself an agent. `absent` stands for the content that it lacks."""
    span = step.span
    if span.kind == "model":
        agent.calls.append(CallNode(span.start, _model_call(step)))
        for block, time in step.unanswered.items():
            agent.calls.append(CallNode.unanswered(block, _value(block.arguments, absent), time))
    elif span.is_tool_call:
        agent.calls.append(CallNode(span.start, _tool_call(step, absent)))
    # A source may know the conversation only once a call is under way.
    agent.conversation_id = agent.conversation_id or span.conversation_id
    # The limit that a call passed may be that of an agent further up. The agent whose limit it was names it itself.
    agent.symptoms += [name for name in span.symptoms if name != sc.TASKSPAN_SYMPTOM_NAME_COST_LIMIT]


def _model_call(step: Node) -> ModelCall:
    span = step.span
    spend = span.spend
    return ModelCall(
        model=span.subject,
        agent=step.agent,
        stop_reason=span.stop_reason,
        is_error=span.failed,
        cost_usd=spend.usd if spend else None,
        input_tokens=spend.input if spend and spend.has_input else None,
        output_tokens=spend.output if spend and spend.has_output else None,
        cache_read_tokens=spend.cache_read if spend and spend.has_input else None,
        cache_write_tokens=spend.cache_write if spend and spend.has_input else None,
    )


def _tool_call(step: Node, absent: NotRecorded) -> ToolCall:
    span = step.span
    arguments = content.received(span)
    # Recorded arguments show that content was on, so a failed tool that lacks a result really gave none.
    absent_result = None if span.failed and arguments else absent
    return ToolCall(
        name=span.subject,
        agent=step.agent,
        is_error=span.failed,
        _arguments=_value(arguments, absent),
        _result=_value(content.returned(span), absent_result),
    )


def _result(agent: Span, content_is_on: bool) -> Any:
    absent = _absent(agent, content_is_on)
    if absent and agent.stopped:
        absent = NotRecorded("is not in the trace. The agent was cancelled, or its stream was not read to the end")
    return _value(content.returned(agent), absent)


def _absent(span: Span, content_is_on: bool) -> NotRecorded | None:
    """Return what stands for a brief or a result that the span lacks.

    With content on, taskspan leaves out a brief or a result only if it is `None`. Other libraries may not record it.
    """
    if not content_is_on:
        return _CONTENT_OFF
    if span.task_id and not span.unfinished:
        return None
    return NotRecorded("is not in the trace")


def _value(recorded: Content | None, absent: NotRecorded | None) -> Any:
    """Return the recorded value if it is whole, `absent` if there is none, and otherwise a `NotRecorded`."""
    if recorded is None:
        return absent
    if recorded.gap in ("cut", "withheld", "missing"):
        return NotRecorded(f"is {recorded.gap} in the trace. `taskspan show --full` prints what is left")
    return recorded.value
