"""Answers to questions about tasks.

`TaskTree` objects that were already read come in, and plain records go out for the views to print. Nothing here reads
a store. `ranking.py` is a short file to start with.

- `ranking.worst` chooses the tasks that are the most worth reading.
- `statistics.measure` gives the figures of many tasks, overall and in groups.
- `sampling.sampling_of` tells whether a sampler dropped other tasks, and in which services.
- `cost` splits what tasks cost by cause.
- `compare.changes` and `compare.first_divergence` tell how two runs differ.
- `fact_trace.trace_fact` follows a text through one run, to the step that did not pass it on.

The last two work on content, so their tasks must have been read with it.
"""
