"""Reading traces back from files, Jaeger and Tempo, and answering questions about them.

A path or a URL comes in, with a run's name or a filter. Tasks go out: a `TaskTree` for the commands, and a `Task` for
`taskspan.read()` in `read.py`. Nothing here prints. Warnings go to a `Diagnostics`, and a failure is a `ReadError`.

Read `query/lookup.py` first. `taskspan show` takes these steps:

1. `query.lookup.open_store` chooses a store in `stores`: `Files` for a path, or `BackEnd` for a URL.
2. `query.lookup.read_run` finds the trace id that the user's name stands for, and reads that trace with its content.
3. `stores.formats` decodes the JSON into `Span` objects, and `tree.span_parser` interprets their attributes.
4. `tree.trace.Trace` links the spans to their parents, and `tree.task_tree.tasks_of` divides the trace into tasks.
5. `query.score_join` adds the scores, and `tree.nodes.steps_of` gives each span a short id, a depth and totals.

`list` and `stats` use `query.search` in place of step 2. `analysis` compares, ranks and measures the tasks.
`times.py` reads the times that users type, and holds the zone in which times are shown.
"""
