"""`taskspan.read()`: the tasks that the command line finds, as Python values."""

import os
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from datetime import date, timedelta
from typing import Any

from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.filters import Filter, with_labels
from taskspan._reading.query.lookup import open_source
from taskspan._reading.query.search import find_whole_tasks
from taskspan._reading.times import time_range
from taskspan._reading.tree import content
from taskspan._reading.tree.content import Content
from taskspan._reading.tree.nodes import Node, steps_of
from taskspan._reading.tree.span import Span
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._records.task import ModelCall, NotRecorded, Task, ToolCall, Value
from taskspan._records.values import value_text

_CONTENT_OFF = NotRecorded("is not in the trace. If content was off, TASKSPAN_CONTENT=masked records it")


def read(
    source: str | os.PathLike[str] = "traces",
    *,
    since: str | date | timedelta | None = None,
    until: str | date | timedelta | None = None,
    where: Mapping[str, Value] | None = None,
) -> Iterator[Task]:
    """Yield the tasks in a folder, a file, or the Jaeger or Tempo at a URL, oldest first.

    `since` and `until` are ages such as `"2h"`, or times, which are in UTC unless they carry an offset. `where` maps
    the names of labels, or `user_id` or `conversation_id`, to the values that a task must have.

    A wrong argument raises `ValueError`, and a source that cannot be read `OSError`. Where only a part of it cannot be
    read, the rest is given, with a `UserWarning`.
    """
    if not isinstance(where, Mapping | None) or not all(isinstance(each, Value) for each in (where or {}).values()):
        raise ValueError('where must map names to strings, numbers or booleans, as in {"tenant": "acme"}')
    labels = [(str(name), value_text(value)) for name, value in (where or {}).items()]
    try:
        start, end = time_range(since, until, ("since", "until"))
    except ReadError as error:
        raise ValueError(str(error)) from None
    return _tasks(os.fspath(source), with_labels(Filter(since=start, until=end), labels))


def _tasks(source: str, wanted: Filter) -> Iterator[Task]:
    report = Diagnostics()
    try:
        trees = find_whole_tasks(open_source(source, report), wanted, report)
        tree = next(trees, None)
    except ReadError as error:
        raise OSError(str(error)) from None
    for message in report.warnings:
        warnings.warn(message, stacklevel=2)
    while tree:
        yield as_task(tree)
        tree = next(trees, None)


def as_task(tree: TaskTree) -> Task:
    """`tree` must have its content."""
    steps = steps_of(tree)
    # Each step's entries include those of the steps below it. Children come first, and `None` is the task.
    calls: defaultdict[Node | None, list[tuple[int, ModelCall | ToolCall]]] = defaultdict(list)
    subagents: defaultdict[Node | None, list[tuple[int, Task]]] = defaultdict(list)
    symptoms: defaultdict[Node | None, list[str]] = defaultdict(list)
    with_content: set[Node | None] = set()
    shared: dict[str, Any] = {"task_id": tree.task_id, "trace_id": tree.trace.id}
    shared |= {"user_id": tree.user_id, "conversation_id": tree.conversation_id}
    labels = tree.labels

    def below(step: Node | None) -> dict[str, Any]:
        ordered = [call for _, call in sorted(calls[step], key=lambda each: each[0])]
        return {
            "model_calls": tuple(call for call in ordered if isinstance(call, ModelCall)),
            "tool_calls": tuple(call for call in ordered if isinstance(call, ToolCall)),
            "subagents": tuple(task for _, task in sorted(subagents.pop(step, []), key=lambda each: each[0])),
        }

    for step in reversed(steps):
        span = step.span
        if content.is_recorded(span) or step in with_content:
            with_content |= {step, step.parent}
        symptoms[step] = list(dict.fromkeys([*span.symptoms, *symptoms[step]]))
        if span.kind in ("model", "tool"):
            calls[step].insert(0, (span.start, _model_call(step) if span.kind == "model" else _tool_call(step)))
        elif span.kind == "agent" and span not in tree.parts:
            task = Task(
                **shared,
                **below(step),
                agent=span.subject,
                status="unfinished"
                if span.unfinished
                else "failed"
                if span.failed
                else "paused"
                if span.paused
                else "ok",
                totals=step.totals,
                labels=labels | dict(span.labels),
                symptoms=tuple(symptoms[step]),
                _brief=_value(content.received(span), _absent(span, step in with_content)),
                _result=_result(span, step in with_content),
            )
            subagents[step] = [(span.start, task)]
        calls[step.parent][:0] = calls.pop(step, [])
        subagents[step.parent][:0] = subagents.pop(step, [])
        symptoms[step.parent][:0] = symptoms.pop(step)
    brief = result = NotRecorded("is not in the trace, which lacks the agent's own span")
    if tree.parts:
        first, last = tree.parts[0], tree.parts[-1]
        brief = _value(content.received(first), _absent(first, None in with_content))
        result = _result(last, None in with_content)
    return Task(
        **shared,
        **below(None),
        agent=tree.agent,
        status=tree.status,
        totals=tree.totals(),
        labels=labels,
        scores=tree.score_values,
        symptoms=tuple(tree.symptoms),
        _brief=brief,
        _result=result,
    )


def _model_call(step: Node) -> ModelCall:
    span, spend = step.span, step.span.spend
    return ModelCall(
        model=span.subject,
        agent=step.agent,
        stop_reason=span.stop_reason,
        is_error=span.failed,
        cost_usd=spend.usd if spend else None,
        input_tokens=spend.input if spend and spend.has_input else None,
        output_tokens=spend.output if spend and spend.has_output else None,
    )


def _tool_call(step: Node) -> ToolCall:
    span = step.span
    arguments = content.received(span)
    return ToolCall(
        name=span.subject,
        agent=step.agent,
        is_error=span.failed,
        _arguments=_value(arguments, _CONTENT_OFF),
        _result=_value(content.returned(span), None if span.failed and arguments else _CONTENT_OFF),
    )


def _result(agent: Span, content_is_on: bool) -> Any:
    absent = _absent(agent, content_is_on)
    if absent and agent.stopped:
        absent = NotRecorded("is not in the trace. The agent was cancelled, or its stream was not read to the end")
    return _value(content.returned(agent), absent)


def _absent(span: Span, content_is_on: bool) -> NotRecorded | None:
    """With content on, taskspan leaves out a brief or a result only if it is `None`. Other libraries may not."""
    if not content_is_on:
        return _CONTENT_OFF
    return None if span.task_id and not span.unfinished else NotRecorded("is not in the trace")


def _value(found: Content | None, absent: NotRecorded | None) -> Any:
    if found is None:
        return absent
    if found.gap in ("cut", "withheld", "missing"):
        return NotRecorded(f"is {found.gap} in the trace. `taskspan show --full` prints what is left")
    return found.value
