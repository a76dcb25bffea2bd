"""Agents, model calls and tool calls as plain values, which the other packages pass to each other.

There are two families of values:

- `steps.py` has the mutable records that a source fills in while a step runs. Tracing turns each record into a span.
- `task.py` has the frozen, public `Task` that users get from `capture()` and `read()`. `task_builder.py` builds it.

Both families count usage in the `Totals` of `totals.py`. `values.py` has the rules for labels and scores, and
`open_steps.py` lets an exporter look at a step that has not ended.

Read `steps.py` first. Nothing here starts a span or touches a file.
"""
