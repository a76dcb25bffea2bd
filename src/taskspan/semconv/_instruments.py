"""Each metric's unit, description and buckets. A counter has no buckets.

Generated from `src/taskspan/semconv/registry` by `make generate`.
"""

# ruff: noqa: E501
# fmt: off

INSTRUMENTS: dict[str, tuple[str, str, list[float]]] = {
    "gen_ai.client.operation.duration": ("s", "Duration of a model call.", [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92]),
    "gen_ai.client.operation.time_to_first_chunk": ("s", "Time until a stream's first content.", [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92]),
    "gen_ai.client.token.usage": ("{token}", "Tokens billed for a model call. Input includes cache reads and writes.", [1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864]),
    "gen_ai.execute_tool.duration": ("s", "Duration of a tool call made by the application.", [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92]),
    "gen_ai.invoke_agent.duration": ("s", "Duration of an agent or subagent.", [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 51.2, 102.4, 204.8, 409.6]),
    "taskspan.cost": ("{USD}", "Cost of the priced model calls, and of the application's own charges.", []),
    "taskspan.cache.tokens": ("{token}", "Tokens read from and written to the prompt cache.", []),
    "taskspan.task.cost": ("{USD}", "Cost of a task. A task with an unpriced or partial call, or with no model call, is left out.", [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100]),
    "taskspan.task.turns": ("{turn}", "Model calls of a task, subagents included.", [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512]),
    "taskspan.task.duration": ("s", "Duration of a task.", [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 51.2, 102.4, 204.8, 409.6, 819.2, 1638.4, 3276.8]),
    "taskspan.tool.calls": ("{call}", "Tool calls.", []),
    "taskspan.symptoms": ("{symptom}", "Symptoms seen.", []),
    "taskspan.batch.results": ("{result}", "Results of Message Batches that were read.", []),
    "taskspan.scores": ("{score}", "Scores given.", []),
    "taskspan.score.sum": ("{score}", "Sum of the scores that are booleans or numbers. Divide by `taskspan.scores` for the mean.", []),
    "taskspan.export.dropped": ("{span}", "Spans that the exporter gave up.", []),
}
