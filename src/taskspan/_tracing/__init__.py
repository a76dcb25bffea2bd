"""Turns what an agent does into spans, totals, symptoms and metrics, on the OpenTelemetry API alone.

In come the records that `_sources` fills in, and the application's calls of `agent`, `tool`, `label` and `score`.
Out go spans and measurements, to the host's providers. Every figure is counted from a record, and never from a span,
so totals, symptoms and metrics are right under any sampler.

Three words recur. A step is an agent, a model call or a tool call. A run is one execution of an agent (`RunState`).
A task is the outermost run with everything beneath it (`TaskState`).

Read `spans.py` first: its `LiveSpan` pairs a record with a span, and is the base class of every step. Then read:

    context.py, run.py    how a step finds its agent, and what the agent keeps count of
    models/               one model call, from request to cost
    tools/                one tool call, from the `tool_use` block to the `tool_result`
    agents/               `agent()`, which opens a run and writes its totals
    symptoms.py           the signs of trouble; `conversations.py` counts the repeated calls for it
    scores.py             `score()`, a verdict on a task
    reporting.py          the entry points for a new source
    hooks.py              the entry points for record and replay
"""
