groups:
  - id: metric.gen_ai.client.operation.duration
    type: metric
    metric_name: gen_ai.client.operation.duration
    instrument: histogram
    unit: "s"
    stability: development
    brief: Duration of a model call.
    annotations:
      taskspan:
        buckets: [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92]
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.provider.name, requirement_level: required}
      - {ref: gen_ai.request.model, requirement_level: required}
      - {ref: gen_ai.response.model, requirement_level: {conditionally_required: If a response began.}}
      - {ref: error.type, requirement_level: {conditionally_required: On failure.}}
  - id: metric.gen_ai.client.operation.time_to_first_chunk
    type: metric
    metric_name: gen_ai.client.operation.time_to_first_chunk
    instrument: histogram
    unit: "s"
    stability: development
    brief: Time until a stream's first content.
    annotations:
      taskspan:
        buckets: [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92]
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.provider.name, requirement_level: required}
      - {ref: gen_ai.request.model, requirement_level: required}
      - {ref: gen_ai.response.model, requirement_level: {conditionally_required: If a response began.}}
  - id: metric.gen_ai.client.token.usage
    type: metric
    metric_name: gen_ai.client.token.usage
    instrument: histogram
    unit: "{token}"
    stability: development
    brief: Tokens billed for a model call. Input includes cache reads and writes.
    annotations:
      taskspan:
        buckets: [1, 4, 16, 64, 256, 1024, 4096, 16384, 65536, 262144, 1048576, 4194304, 16777216, 67108864]
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.provider.name, requirement_level: required}
      - {ref: gen_ai.request.model, requirement_level: required}
      - {ref: gen_ai.response.model, requirement_level: {conditionally_required: If a response began.}}
      - {ref: gen_ai.token.type, requirement_level: required}
  - id: metric.gen_ai.execute_tool.duration
    type: metric
    metric_name: gen_ai.execute_tool.duration
    instrument: histogram
    unit: "s"
    stability: development
    brief: Duration of a tool call made by the application.
    annotations:
      taskspan:
        buckets: [0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92]
    attributes:
      - {ref: gen_ai.tool.name, requirement_level: required}
      - {ref: taskspan.tool.source, requirement_level: required}
      - {ref: error.type, requirement_level: {conditionally_required: On failure.}}
  - id: metric.gen_ai.invoke_agent.duration
    type: metric
    metric_name: gen_ai.invoke_agent.duration
    instrument: histogram
    unit: "s"
    stability: development
    brief: Duration of an agent or subagent.
    annotations:
      taskspan:
        buckets: [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 51.2, 102.4, 204.8, 409.6]
    attributes:
      - {ref: gen_ai.agent.name, requirement_level: required}
      - {ref: error.type, requirement_level: {conditionally_required: On failure.}}
  - id: metric.taskspan.cost
    type: metric
    metric_name: taskspan.cost
    instrument: counter
    unit: "{USD}"
    stability: development
    brief: Cost of the priced model calls, and of the application's own charges.
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: {conditionally_required: For a model call.}}
      - {ref: gen_ai.provider.name, requirement_level: {conditionally_required: For a model call.}}
      - {ref: gen_ai.request.model, requirement_level: {conditionally_required: For a model call.}}
      - {ref: taskspan.charge.name, requirement_level: {conditionally_required: For a charge.}}
      - {ref: gen_ai.response.model, requirement_level: {conditionally_required: If a response began.}}
      - {ref: taskspan.label, requirement_level: {conditionally_required: If named in metric_labels.}}
  - id: metric.taskspan.cache.tokens
    type: metric
    metric_name: taskspan.cache.tokens
    instrument: counter
    unit: "{token}"
    stability: development
    brief: Tokens read from and written to the prompt cache.
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: gen_ai.provider.name, requirement_level: required}
      - {ref: gen_ai.request.model, requirement_level: required}
      - {ref: gen_ai.response.model, requirement_level: {conditionally_required: If a response began.}}
      - {ref: taskspan.cache.type, requirement_level: required}
  - id: metric.taskspan.task.cost
    type: metric
    metric_name: taskspan.task.cost
    instrument: histogram
    unit: "{USD}"
    stability: development
    brief: Cost of a task. A task with an unpriced or partial call, or with no model call, is left out.
    annotations:
      taskspan:
        buckets: [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100]
    attributes:
      - {ref: gen_ai.agent.name, requirement_level: required}
      - {ref: taskspan.label, requirement_level: {conditionally_required: If named in metric_labels.}}
  - id: metric.taskspan.task.turns
    type: metric
    metric_name: taskspan.task.turns
    instrument: histogram
    unit: "{turn}"
    stability: development
    brief: Model calls of a task, subagents included.
    annotations:
      taskspan:
        buckets: [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 128, 256, 512]
    attributes:
      - {ref: gen_ai.agent.name, requirement_level: required}
      - {ref: taskspan.label, requirement_level: {conditionally_required: If named in metric_labels.}}
  - id: metric.taskspan.task.duration
    type: metric
    metric_name: taskspan.task.duration
    instrument: histogram
    unit: "s"
    stability: development
    brief: Duration of a task.
    annotations:
      taskspan:
        buckets: [0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 12.8, 25.6, 51.2, 102.4, 204.8, 409.6, 819.2, 1638.4, 3276.8]
    attributes:
      - {ref: gen_ai.agent.name, requirement_level: required}
      - {ref: error.type, requirement_level: {conditionally_required: On failure.}}
      - {ref: taskspan.label, requirement_level: {conditionally_required: If named in metric_labels.}}
  - id: metric.taskspan.tool.calls
    type: metric
    metric_name: taskspan.tool.calls
    instrument: counter
    unit: "{call}"
    stability: development
    brief: Tool calls.
    attributes:
      - {ref: gen_ai.tool.name, requirement_level: required}
      - {ref: taskspan.tool.source, requirement_level: required}
      - {ref: taskspan.tool.outcome, requirement_level: required}
  - id: metric.taskspan.symptoms
    type: metric
    metric_name: taskspan.symptoms
    instrument: counter
    unit: "{symptom}"
    stability: development
    brief: Symptoms seen.
    attributes:
      - {ref: taskspan.symptom.name, requirement_level: required}
      - {ref: gen_ai.agent.name, requirement_level: {conditionally_required: Inside an agent.}}
  - id: metric.taskspan.batch.results
    type: metric
    metric_name: taskspan.batch.results
    instrument: counter
    unit: "{result}"
    stability: development
    brief: Results of Message Batches that were read.
    attributes:
      - {ref: taskspan.batch.outcome, requirement_level: required}
  - id: metric.taskspan.scores
    type: metric
    metric_name: taskspan.scores
    instrument: counter
    unit: "{score}"
    stability: development
    brief: Scores given.
    attributes:
      - {ref: gen_ai.evaluation.name, requirement_level: required}
      - {ref: gen_ai.evaluation.score.label, requirement_level: {conditionally_required: For a boolean or a word.}}
      - {ref: taskspan.label, requirement_level: {conditionally_required: If named in metric_labels.}}
  - id: metric.taskspan.score.sum
    type: metric
    metric_name: taskspan.score.sum
    instrument: updowncounter
    unit: "{score}"
    stability: development
    brief: Sum of the scores that are booleans or numbers. Divide by `taskspan.scores` for the mean.
    attributes:
      - {ref: gen_ai.evaluation.name, requirement_level: required}
      - {ref: gen_ai.evaluation.score.label, requirement_level: {conditionally_required: For a boolean.}}
      - {ref: taskspan.label, requirement_level: {conditionally_required: If named in metric_labels.}}
  - id: metric.taskspan.export.dropped
    type: metric
    metric_name: taskspan.export.dropped
    instrument: counter
    unit: "{span}"
    stability: development
    brief: Spans that the exporter gave up.
    attributes:
      - {ref: taskspan.drop.reason, requirement_level: required}
