groups:
  - id: span.taskspan.chat
    type: span
    span_kind: client
    stability: development
    brief: One model call, over all its retries and its whole stream.
    annotations: {taskspan: {name: "chat {model}"}}
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: taskspan.task.id, requirement_level: {conditionally_required: Inside an agent.}}
      - {ref: gen_ai.agent.name, requirement_level: {conditionally_required: Inside an agent.}}
      - {ref: gen_ai.conversation.id, requirement_level: {conditionally_required: If given.}}
      - {ref: user.id, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.label, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.provisional, requirement_level: {conditionally_required: If it is a copy of an open span.}}
      - {ref: taskspan.unfinished, requirement_level: {conditionally_required: If it had not ended.}}
      - {ref: error.type, requirement_level: {conditionally_required: On failure.}}
      - {ref: taskspan.replayed, requirement_level: {conditionally_required: In a replay.}}
      - {ref: gen_ai.provider.name, requirement_level: required}
      - {ref: gen_ai.request.model, requirement_level: required}
      - {ref: taskspan.turn, requirement_level: {conditionally_required: Inside an agent.}}
      - {ref: gen_ai.prompt.version, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.prompt.hash, requirement_level: {conditionally_required: With a system prompt.}}
      - {ref: taskspan.tools.hash, requirement_level: {conditionally_required: With tools.}}
      - {ref: taskspan.requested_tools, requirement_level: {conditionally_required: If the model asked for tools.}}
      - {ref: gen_ai.response.id, requirement_level: {conditionally_required: If a response began.}}
      - {ref: gen_ai.response.model, requirement_level: {conditionally_required: If a response began.}}
      - {ref: gen_ai.response.finish_reasons, requirement_level: {conditionally_required: If a response began.}}
      - {ref: gen_ai.usage.input_tokens, requirement_level: {conditionally_required: If a response began.}}
      - {ref: gen_ai.usage.output_tokens, requirement_level: {conditionally_required: If a response began and its source gives them.}}
      - {ref: taskspan.cost.status, requirement_level: {conditionally_required: If a response began.}}
      - {ref: anthropic.message.stop_reason, requirement_level: {conditionally_required: If the response finished.}}
      - {ref: taskspan.cost.usd, requirement_level: {conditionally_required: If priced.}}
      - {ref: taskspan.billed.input_tokens, requirement_level: {conditionally_required: If billed for more than the usage says.}}
      - {ref: taskspan.billed.output_tokens, requirement_level: {conditionally_required: If billed for more than the usage says.}}
      - {ref: taskspan.billed.cache_read_tokens, requirement_level: {conditionally_required: If billed for more than the usage says.}}
      - {ref: taskspan.billed.cache_write_tokens, requirement_level: {conditionally_required: If billed for more than the usage says.}}
      - {ref: taskspan.replay.played_back, requirement_level: {conditionally_required: If answered from a tape.}}
      - {ref: anthropic.message.batch.id, requirement_level: {conditionally_required: For a result of a batch.}}
      - {ref: taskspan.batch.custom_id, requirement_level: {conditionally_required: For a result of a batch.}}
      - {ref: taskspan.cost.rates, requirement_level: {conditionally_required: If priced by its tokens.}}
      - {ref: taskspan.cost.fees.usd, requirement_level: {conditionally_required: If any were charged.}}
      - {ref: taskspan.input.continues, requirement_level: {conditionally_required: If it continues a call.}}
      - {ref: taskspan.input.changes, requirement_level: {conditionally_required: If anything changed.}}
      - {ref: taskspan.input.user_bytes, requirement_level: {conditionally_required: If the request was seen.}}
      - {ref: taskspan.input.user_media, requirement_level: {conditionally_required: If there are any.}}
      - {ref: taskspan.input.answer_bytes, requirement_level: {conditionally_required: If there are any.}}
      - {ref: taskspan.input.result_tools, requirement_level: {conditionally_required: With tool results.}}
      - {ref: taskspan.input.result_bytes, requirement_level: {conditionally_required: With tool results.}}
      - {ref: taskspan.input.result_media, requirement_level: {conditionally_required: If there are any.}}
      - {ref: taskspan.input.first_pass_tokens, requirement_level: {conditionally_required: If a server tool ran and the response tells.}}
      - {ref: taskspan.input.request_bytes, requirement_level: {conditionally_required: If a server tool ran and the first pass is unknown.}}
      - {ref: taskspan.output.has_thinking, requirement_level: {conditionally_required: If it has.}}
      - {ref: taskspan.cache.lost_tokens, requirement_level: {conditionally_required: With a cache break.}}
      - {ref: taskspan.cache.marker_unused, requirement_level: {conditionally_required: If so.}}
      - {ref: gen_ai.request.max_tokens, requirement_level: recommended}
      - {ref: gen_ai.request.stream, requirement_level: recommended}
      - {ref: gen_ai.request.reasoning.level, requirement_level: recommended}
      - {ref: gen_ai.output.type, requirement_level: recommended}
      - {ref: gen_ai.response.time_to_first_chunk, requirement_level: recommended}
      - {ref: gen_ai.usage.reasoning.output_tokens, requirement_level: recommended}
      - {ref: gen_ai.usage.cache_read.input_tokens, requirement_level: recommended}
      - {ref: gen_ai.usage.cache_write.input_tokens, requirement_level: recommended}
      - {ref: gen_ai.usage.cache_creation.input_tokens, requirement_level: recommended}
      - {ref: anthropic.message.stop_details.category, requirement_level: recommended}
      - {ref: anthropic.request.id, requirement_level: recommended}
      - {ref: anthropic.request.service_tier, requirement_level: recommended}
      - {ref: anthropic.response.service_tier, requirement_level: recommended}
      - {ref: anthropic.thinking.type, requirement_level: recommended}
      - {ref: anthropic.thinking.budget_tokens, requirement_level: recommended}
      - {ref: anthropic.usage.cache_creation.ephemeral_5m_input_tokens, requirement_level: recommended}
      - {ref: anthropic.usage.cache_creation.ephemeral_1h_input_tokens, requirement_level: recommended}
      - {ref: server.address, requirement_level: recommended}
      - {ref: server.port, requirement_level: recommended}
      - {ref: http.response.status_code, requirement_level: recommended}
      - {ref: gen_ai.system_instructions, requirement_level: opt_in}
      - {ref: gen_ai.tool.definitions, requirement_level: opt_in}
      - {ref: gen_ai.input.messages, requirement_level: opt_in}
      - {ref: gen_ai.output.messages, requirement_level: opt_in}
      - {ref: taskspan.input.previous_span_id, requirement_level: opt_in}
      - {ref: taskspan.input.skipped_messages, requirement_level: opt_in}
      - {ref: taskspan.input.previous_message_id, requirement_level: opt_in}
  - id: span.taskspan.execute_tool
    type: span
    span_kind: internal
    stability: development
    brief: One tool call. It links to the chat span that asked for it.
    annotations: {taskspan: {name: "execute_tool {name}"}}
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: taskspan.task.id, requirement_level: {conditionally_required: Inside an agent.}}
      - {ref: gen_ai.agent.name, requirement_level: {conditionally_required: Inside an agent.}}
      - {ref: gen_ai.conversation.id, requirement_level: {conditionally_required: If given.}}
      - {ref: user.id, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.label, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.provisional, requirement_level: {conditionally_required: If it is a copy of an open span.}}
      - {ref: taskspan.unfinished, requirement_level: {conditionally_required: If it had not ended.}}
      - {ref: error.type, requirement_level: {conditionally_required: On failure.}}
      - {ref: taskspan.replayed, requirement_level: {conditionally_required: In a replay.}}
      - {ref: gen_ai.tool.name, requirement_level: required}
      - {ref: gen_ai.tool.type, requirement_level: required}
      - {ref: taskspan.charge.usd, requirement_level: {conditionally_required: If anything was charged.}}
      - {ref: taskspan.charge.names, requirement_level: {conditionally_required: If anything was charged.}}
      - {ref: taskspan.charge.amounts, requirement_level: {conditionally_required: If anything was charged.}}
      - {ref: taskspan.tool.paused, requirement_level: {conditionally_required: If it paused.}}
      - {ref: taskspan.tool.is_error, requirement_level: required}
      - {ref: taskspan.tool.source, requirement_level: required}
      - {ref: gen_ai.tool.call.id, requirement_level: {conditionally_required: If a model asked for it.}}
      - {ref: taskspan.replay.played_back, requirement_level: {conditionally_required: If answered from a tape.}}
      - {ref: gen_ai.tool.description, requirement_level: opt_in}
      - {ref: gen_ai.tool.call.arguments, requirement_level: opt_in}
      - {ref: gen_ai.tool.call.result, requirement_level: opt_in}
  - id: span.taskspan.invoke_agent
    type: span
    span_kind: internal
    stability: development
    brief: One run of an agent. The outermost one is the task.
    annotations: {taskspan: {name: "invoke_agent {name}"}}
    attributes:
      - {ref: gen_ai.operation.name, requirement_level: required}
      - {ref: taskspan.task.id, requirement_level: {conditionally_required: Inside an agent.}}
      - {ref: gen_ai.agent.name, requirement_level: {conditionally_required: Inside an agent.}}
      - {ref: gen_ai.conversation.id, requirement_level: {conditionally_required: If given.}}
      - {ref: user.id, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.label, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.provisional, requirement_level: {conditionally_required: If it is a copy of an open span.}}
      - {ref: taskspan.unfinished, requirement_level: {conditionally_required: If it had not ended.}}
      - {ref: error.type, requirement_level: {conditionally_required: On failure.}}
      - {ref: taskspan.replayed, requirement_level: {conditionally_required: In a replay.}}
      - {ref: taskspan.agent.depth, requirement_level: required}
      - {ref: taskspan.agent.turns, requirement_level: required}
      - {ref: taskspan.total.cost.usd, requirement_level: required}
      - {ref: taskspan.total.turns, requirement_level: required}
      - {ref: taskspan.total.unpriced_calls, requirement_level: required}
      - {ref: taskspan.total.tool_calls, requirement_level: required}
      - {ref: taskspan.total.tool_errors, requirement_level: required}
      - {ref: taskspan.total.input_tokens, requirement_level: required}
      - {ref: taskspan.total.output_tokens, requirement_level: required}
      - {ref: taskspan.total.cache_read_tokens, requirement_level: required}
      - {ref: taskspan.total.cache_write_tokens, requirement_level: required}
      - {ref: gen_ai.prompt.version, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.agent.time_to_first_output, requirement_level: {conditionally_required: If a model answered.}}
      - {ref: taskspan.agent.open_calls, requirement_level: {conditionally_required: If there are any.}}
      - {ref: taskspan.total.partial_calls, requirement_level: {conditionally_required: If there are any.}}
      - {ref: taskspan.charge.usd, requirement_level: {conditionally_required: If anything was charged.}}
      - {ref: taskspan.charge.names, requirement_level: {conditionally_required: If anything was charged.}}
      - {ref: taskspan.charge.amounts, requirement_level: {conditionally_required: If anything was charged.}}
      - {ref: taskspan.unattributed.cost.usd, requirement_level: {conditionally_required: If not 0.}}
      - {ref: taskspan.unattributed.input_tokens, requirement_level: {conditionally_required: If not 0.}}
      - {ref: taskspan.unattributed.output_tokens, requirement_level: {conditionally_required: If not 0.}}
      - {ref: taskspan.unattributed.cache_read_tokens, requirement_level: {conditionally_required: If not 0.}}
      - {ref: taskspan.unattributed.cache_write_tokens, requirement_level: {conditionally_required: If not 0.}}
      - {ref: taskspan.unattributed.turns, requirement_level: {conditionally_required: If not 0.}}
      - {ref: taskspan.unattributed.tool_calls, requirement_level: {conditionally_required: If not 0.}}
      - {ref: taskspan.unattributed.tool_errors, requirement_level: {conditionally_required: If not 0.}}
      - {ref: taskspan.unattributed.unpriced_calls, requirement_level: {conditionally_required: If not 0.}}
      - {ref: taskspan.unattributed.partial_calls, requirement_level: {conditionally_required: If not 0.}}
      - {ref: taskspan.agent.stopped, requirement_level: {conditionally_required: If it was stopped from outside.}}
      - {ref: taskspan.agent.framework, requirement_level: {conditionally_required: If an adapter traced it.}}
      - {ref: taskspan.agent.paused, requirement_level: {conditionally_required: If it paused.}}
      - {ref: taskspan.batch.failed_results, requirement_level: {conditionally_required: If there are any.}}
      - {ref: taskspan.symptoms, requirement_level: {conditionally_required: If there are any.}}
      - {ref: taskspan.symptom, requirement_level: {conditionally_required: If there are any.}}
      - {ref: taskspan.agent.brief, requirement_level: opt_in}
      - {ref: taskspan.agent.result, requirement_level: opt_in}
      - {ref: gen_ai.input.messages, requirement_level: opt_in}
      - {ref: gen_ai.output.messages, requirement_level: opt_in}
  - id: span.taskspan.score
    type: span
    span_kind: internal
    stability: development
    brief: One score of a task. It is a child of the task's span where that is known, and readers join it by task id.
    annotations: {taskspan: {name: "score {name}"}}
    attributes:
      - {ref: gen_ai.evaluation.name, requirement_level: required}
      - {ref: taskspan.task.id, requirement_level: required}
      - {ref: gen_ai.evaluation.score.value, requirement_level: {conditionally_required: For a boolean or a number.}}
      - {ref: gen_ai.evaluation.score.label, requirement_level: {conditionally_required: For a boolean or a word.}}
      - {ref: taskspan.score.scorer, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.score.given_at, requirement_level: {conditionally_required: If the span has an earlier date.}}
      - {ref: user.id, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.label, requirement_level: {conditionally_required: If given.}}
      - {ref: taskspan.replayed, requirement_level: {conditionally_required: In a replay.}}
      - {ref: gen_ai.evaluation.explanation, requirement_level: opt_in}
