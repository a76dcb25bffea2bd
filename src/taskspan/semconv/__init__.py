"""The names of all that taskspan emits.

Generated from `src/taskspan/semconv/registry` by `make generate`.
"""

# ruff: noqa: E501
# fmt: off

from typing import Final

TASKSPAN_TASK_ID: Final = "taskspan.task.id"
"""The task that the span belongs to: the application's id for it, else a generated one. Never masked."""

TASKSPAN_LABEL: Final = "taskspan.label"
"""`taskspan.label.<name>` is one of the task's labels: a string, a number or a boolean. Never masked."""

TASKSPAN_UNFINISHED: Final = "taskspan.unfinished"
"""True on a span that had not ended when it was written: its step was still running, or its process died."""

TASKSPAN_PROVISIONAL: Final = "taskspan.provisional"
"""In trace files, marks a copy of a span that was still open, and names its process. A later copy replaces it."""

TASKSPAN_SCORE_SCORER: Final = "taskspan.score.scorer"
"""Who or what gave the score."""

TASKSPAN_SCORE_GIVEN_AT: Final = "taskspan.score.given_at"
"""When the score was given, in ISO 8601. Its span is dated with its task, so as not to stretch the trace."""

TASKSPAN_REPLAYED: Final = "taskspan.replayed"
"""True on each span made inside `replay()`."""

TASKSPAN_REPLAY_PLAYED_BACK: Final = "taskspan.replay.played_back"
"""True when a tape answered the call, or had no answer for it. Nothing ran and nothing was spent."""

TASKSPAN_TURN: Final = "taskspan.turn"
"""The number of this model call within its agent, from 1. A failed call is a turn; a retry by the SDK is not."""

TASKSPAN_PROMPT_HASH: Final = "taskspan.prompt.hash"
"""The first 16 hex digits of a SHA-256 of the system prompt."""

TASKSPAN_TOOLS_HASH: Final = "taskspan.tools.hash"
"""The first 16 hex digits of a SHA-256 of the tool definitions, in their order."""

TASKSPAN_REQUESTED_TOOLS: Final = "taskspan.requested_tools"
"""The names of the response's `tool_use` blocks, in order."""

TASKSPAN_COST_USD: Final = "taskspan.cost.usd"
"""What the call cost in US dollars. Absent when it is unpriced or reported no usage."""

TASKSPAN_COST_STATUS: Final = "taskspan.cost.status"
"""How far the cost can be trusted."""

TASKSPAN_COST_STATUS_COMPLETE: Final = "complete"
"""The whole call is priced."""

TASKSPAN_COST_STATUS_PARTIAL: Final = "partial"
"""The response ended early: the cost covers the usage seen until then."""

TASKSPAN_COST_STATUS_INPUT_ONLY: Final = "input_only"
"""The source gave no output tokens for the call. They and their cost are in `taskspan.unattributed.*` on an agent above it."""

TASKSPAN_COST_STATUS_UNPRICED: Final = "unpriced"
"""A model in the call has no known price."""

TASKSPAN_BILLED_INPUT_TOKENS: Final = "taskspan.billed.input_tokens"
"""All input tokens billed, cache reads and writes included, with compaction and advisor iterations."""

TASKSPAN_BILLED_OUTPUT_TOKENS: Final = "taskspan.billed.output_tokens"
"""All output tokens billed."""

TASKSPAN_BILLED_CACHE_READ_TOKENS: Final = "taskspan.billed.cache_read_tokens"
"""All cache reads billed."""

TASKSPAN_BILLED_CACHE_WRITE_TOKENS: Final = "taskspan.billed.cache_write_tokens"
"""All cache writes billed."""

TASKSPAN_INPUT_PREVIOUS_SPAN_ID: Final = "taskspan.input.previous_span_id"
"""The chat span of the same trace whose input this call continues, as 16 hex digits."""

TASKSPAN_INPUT_SKIPPED_MESSAGES: Final = "taskspan.input.skipped_messages"
"""How many messages, from the start of that span's whole input, come before `gen_ai.input.messages`."""

TASKSPAN_INPUT_PREVIOUS_MESSAGE_ID: Final = "taskspan.input.previous_message_id"
"""Set when the call continues a thread on the server whose start this process did not see: the model saw more than is recorded."""

TASKSPAN_COST_RATES: Final = "taskspan.cost.rates"
"""The US dollars a million tokens that the answering model cost: input, output, cache read, 5-minute and 1-hour cache write. It ends before the first unknown rate."""

TASKSPAN_COST_FEES_USD: Final = "taskspan.cost.fees.usd"
"""The part of `taskspan.cost.usd` that paid for web searches."""

TASKSPAN_INPUT_CONTINUES: Final = "taskspan.input.continues"
"""The chat span of the same agent run whose conversation this call carries on, as 16 hex digits."""

TASKSPAN_INPUT_CHANGES: Final = "taskspan.input.changes"
"""What did not come back as it was in the continued call: `history`, `answer` or `settings`."""

TASKSPAN_INPUT_USER_BYTES: Final = "taskspan.input.user_bytes"
"""The UTF-8 bytes of user text since the continued call, or else since the last assistant message."""

TASKSPAN_INPUT_USER_MEDIA: Final = "taskspan.input.user_media"
"""The images and documents beside that text."""

TASKSPAN_INPUT_ANSWER_BYTES: Final = "taskspan.input.answer_bytes"
"""The bytes of the assistant messages among those new messages, without thinking."""

TASKSPAN_INPUT_RESULT_TOOLS: Final = "taskspan.input.result_tools"
"""The tool of each tool result among those new messages, or `_OTHER` if it is not known."""

TASKSPAN_INPUT_RESULT_BYTES: Final = "taskspan.input.result_bytes"
"""The bytes of each of those results, in the same order."""

TASKSPAN_INPUT_RESULT_MEDIA: Final = "taskspan.input.result_media"
"""The images and documents in each of those results, in the same order."""

TASKSPAN_INPUT_FIRST_PASS_TOKENS: Final = "taskspan.input.first_pass_tokens"
"""The input tokens before any server tool ran. The reported input is a sum over all passes."""

TASKSPAN_INPUT_REQUEST_BYTES: Final = "taskspan.input.request_bytes"
"""The bytes of the system prompt, tools and messages, from which the first pass can be estimated."""

TASKSPAN_OUTPUT_HAS_THINKING: Final = "taskspan.output.has_thinking"
"""True when the response has thinking, which a later request may drop."""

TASKSPAN_CACHE_LOST_TOKENS: Final = "taskspan.cache.lost_tokens"
"""The tokens that had been cached and that this call did not read."""

TASKSPAN_CACHE_MARKER_UNUSED: Final = "taskspan.cache.marker_unused"
"""True when the request had a cache marker and nothing was cached, as with a prompt under the model's minimum."""

TASKSPAN_TOOL_PAUSED: Final = "taskspan.tool.paused"
"""True when the tool raised an exception that means a pause, such as LangGraph's interrupt."""

TASKSPAN_TOOL_IS_ERROR: Final = "taskspan.tool.is_error"
"""Whether the tool raised, its result was sent to the model as an error, or its result reads as an error."""

TASKSPAN_TOOL_SOURCE: Final = "taskspan.tool.source"
"""How the tool call was observed."""

TASKSPAN_TOOL_SOURCE_MEASURED: Final = "measured"
"""Timed around the function."""

TASKSPAN_TOOL_SOURCE_INFERRED: Final = "inferred"
"""Taken from a response and the next request: its time is an upper bound."""

TASKSPAN_TOOL_SOURCE_SERVER: Final = "server"
"""Run by the API."""

TASKSPAN_TOOL_OUTCOME: Final = "taskspan.tool.outcome"
"""How a tool call ended."""

TASKSPAN_TOOL_OUTCOME_OK: Final = "ok"
"""The call succeeded."""

TASKSPAN_TOOL_OUTCOME_ERROR: Final = "error"
"""The call failed."""

TASKSPAN_AGENT_DEPTH: Final = "taskspan.agent.depth"
"""How many agents stand above this one. The task is 0."""

TASKSPAN_AGENT_TURNS: Final = "taskspan.agent.turns"
"""The agent's own model calls, without its subagents'."""

TASKSPAN_AGENT_TIME_TO_FIRST_OUTPUT: Final = "taskspan.agent.time_to_first_output"
"""Seconds from the agent's start to the first model output in it or in a subagent."""

TASKSPAN_AGENT_OPEN_CALLS: Final = "taskspan.agent.open_calls"
"""Model calls that were still open when the agent ended. The totals hold only their usage until then."""

TASKSPAN_AGENT_FRAMEWORK: Final = "taskspan.agent.framework"
"""The framework whose adapter traced the agent, by its name in the `frameworks` setting."""

TASKSPAN_AGENT_PAUSED: Final = "taskspan.agent.paused"
"""True when this part of the agent ended unfinished on purpose, to be resumed later."""

TASKSPAN_AGENT_STOPPED: Final = "taskspan.agent.stopped"
"""Why the agent was stopped from outside before its end. This is no failure."""

TASKSPAN_AGENT_STOPPED_DISCONNECTED: Final = "disconnected"
"""The reader of its stream closed or dropped it, as when a client disconnects."""

TASKSPAN_AGENT_STOPPED_CANCELLED: Final = "cancelled"
"""Its asyncio task was cancelled, or its prompt to the Claude Agent SDK was interrupted."""

TASKSPAN_AGENT_BRIEF: Final = "taskspan.agent.brief"
"""What the agent was asked, as JSON."""

TASKSPAN_AGENT_RESULT: Final = "taskspan.agent.result"
"""What the agent gave back, as JSON."""

TASKSPAN_TOTAL_COST_USD: Final = "taskspan.total.cost.usd"
"""The cost of the priced calls of the agent and its subagents in this process. A lower bound if any was unpriced."""

TASKSPAN_TOTAL_TURNS: Final = "taskspan.total.turns"
"""Model calls, subagents included."""

TASKSPAN_TOTAL_UNPRICED_CALLS: Final = "taskspan.total.unpriced_calls"
"""Model calls that are missing from the cost because they have no price."""

TASKSPAN_TOTAL_PARTIAL_CALLS: Final = "taskspan.total.partial_calls"
"""Model calls whose cost is only what was seen of them."""

TASKSPAN_TOTAL_TOOL_CALLS: Final = "taskspan.total.tool_calls"
"""Tool calls, subagents and server tools included."""

TASKSPAN_TOTAL_TOOL_ERRORS: Final = "taskspan.total.tool_errors"
"""Tool calls that failed."""

TASKSPAN_TOTAL_INPUT_TOKENS: Final = "taskspan.total.input_tokens"
"""Billed input tokens, cache reads and writes included."""

TASKSPAN_TOTAL_OUTPUT_TOKENS: Final = "taskspan.total.output_tokens"
"""Billed output tokens."""

TASKSPAN_TOTAL_CACHE_READ_TOKENS: Final = "taskspan.total.cache_read_tokens"
"""Billed cache reads."""

TASKSPAN_TOTAL_CACHE_WRITE_TOKENS: Final = "taskspan.total.cache_write_tokens"
"""Billed cache writes."""

TASKSPAN_CHARGE_USD: Final = "taskspan.charge.usd"
"""The sum of the application's own charges on this tool call or agent, without those of the steps below. Add it to the model spans' costs."""

TASKSPAN_CHARGE_NAMES: Final = "taskspan.charge.names"
"""What the charges on this span paid for, each name once. Names past the 32nd are `_OTHER`."""

TASKSPAN_CHARGE_AMOUNTS: Final = "taskspan.charge.amounts"
"""The US dollars charged under each of `taskspan.charge.names`, in the same order."""

TASKSPAN_CHARGE_NAME: Final = "taskspan.charge.name"
"""What a charge paid for, as a label of the cost metric."""

TASKSPAN_UNATTRIBUTED_COST_USD: Final = "taskspan.unattributed.cost.usd"
"""The cost of usage that the agent's source reported only as a sum, and that no model span has. Add it to the model spans' costs."""

TASKSPAN_UNATTRIBUTED_INPUT_TOKENS: Final = "taskspan.unattributed.input_tokens"
"""Input tokens that no model span has, cache reads and writes included."""

TASKSPAN_UNATTRIBUTED_OUTPUT_TOKENS: Final = "taskspan.unattributed.output_tokens"
"""Output tokens that no model span has."""

TASKSPAN_UNATTRIBUTED_CACHE_READ_TOKENS: Final = "taskspan.unattributed.cache_read_tokens"
"""Cache reads that no model span has."""

TASKSPAN_UNATTRIBUTED_CACHE_WRITE_TOKENS: Final = "taskspan.unattributed.cache_write_tokens"
"""Cache writes that no model span has."""

TASKSPAN_UNATTRIBUTED_TURNS: Final = "taskspan.unattributed.turns"
"""Model calls that have no span, as those of a managed session."""

TASKSPAN_UNATTRIBUTED_TOOL_CALLS: Final = "taskspan.unattributed.tool_calls"
"""Tool calls that have no span."""

TASKSPAN_UNATTRIBUTED_TOOL_ERRORS: Final = "taskspan.unattributed.tool_errors"
"""Those of them that failed."""

TASKSPAN_UNATTRIBUTED_UNPRICED_CALLS: Final = "taskspan.unattributed.unpriced_calls"
"""How many amounts of this usage had no price, and so are not in its cost."""

TASKSPAN_UNATTRIBUTED_PARTIAL_CALLS: Final = "taskspan.unattributed.partial_calls"
"""How many prompts or session turns have a cost that is only a lower bound."""

TASKSPAN_SYMPTOMS: Final = "taskspan.symptoms"
"""The symptoms of the agent and its subagents, in the order first seen."""

TASKSPAN_SYMPTOM: Final = "taskspan.symptom"
"""`taskspan.symptom.<name>` is true for each of `taskspan.symptoms`, since back ends search arrays poorly."""

TASKSPAN_SYMPTOM_NAME: Final = "taskspan.symptom.name"
"""Which symptom was seen."""

TASKSPAN_SYMPTOM_NAME_TOOL_LOOP: Final = "tool_loop"
"""In one conversation, the same tool call was made several times in a row."""

TASKSPAN_SYMPTOM_NAME_REPEATED_FAILURE: Final = "repeated_failure"
"""In one conversation, a tool failed three times with the same arguments."""

TASKSPAN_SYMPTOM_NAME_TURN_LIMIT: Final = "turn_limit"
"""The last allowed turn still asked for tools."""

TASKSPAN_SYMPTOM_NAME_MAX_TOKENS: Final = "max_tokens"
"""A response was cut by `max_tokens`."""

TASKSPAN_SYMPTOM_NAME_REFUSAL: Final = "refusal"
"""The model refused."""

TASKSPAN_SYMPTOM_NAME_CONTEXT_WINDOW: Final = "context_window"
"""The context window was full."""

TASKSPAN_SYMPTOM_NAME_SCHEMA_ENFORCEMENT_FAILED: Final = "schema_enforcement_failed"
"""The output did not match its schema or a strict tool's."""

TASKSPAN_SYMPTOM_NAME_SERVER_TIMEOUT: Final = "server_timeout"
"""The API stopped the turn because it ran too long."""

TASKSPAN_SYMPTOM_NAME_COST_LIMIT: Final = "cost_limit"
"""An agent's total passed `max_cost_usd`, or the Claude Agent SDK stopped at its budget."""

TASKSPAN_SYMPTOM_NAME_ERROR_RESULT: Final = "error_result"
"""A prompt to the Claude Agent SDK ended with an error."""

TASKSPAN_SYMPTOM_NAME_CACHE_BREAK: Final = "cache_break"
"""A conversation stopped reading the prompt cache."""

TASKSPAN_SYMPTOM_CAUSE: Final = "taskspan.symptom.cause"
"""Why a conversation stopped reading the cache."""

TASKSPAN_SYMPTOM_CAUSE_SYSTEM_PROMPT_CHANGED: Final = "system_prompt_changed"
"""The system prompt differs from the previous turn's."""

TASKSPAN_SYMPTOM_CAUSE_TOOLS_CHANGED: Final = "tools_changed"
"""The tool definitions differ."""

TASKSPAN_SYMPTOM_CAUSE_MODEL_CHANGED: Final = "model_changed"
"""The model differs."""

TASKSPAN_SYMPTOM_CAUSE_PARAMETERS_CHANGED: Final = "parameters_changed"
"""`tool_choice`, thinking, effort or speed differs."""

TASKSPAN_SYMPTOM_CAUSE_HISTORY_EDITED: Final = "history_edited"
"""An earlier message differs."""

TASKSPAN_SYMPTOM_CAUSE_IDLE_PAST_TTL: Final = "idle_past_ttl"
"""The cache entry had expired."""

TASKSPAN_SYMPTOM_CAUSE_UNKNOWN: Final = "unknown"
"""Nothing that the client can see explains it."""

TASKSPAN_SYMPTOM_DETAIL: Final = "taskspan.symptom.detail"
"""The symptom in words. It never holds content."""

TASKSPAN_CACHE_TYPE: Final = "taskspan.cache.type"
"""What was done with the cached tokens."""

TASKSPAN_CACHE_TYPE_READ: Final = "read"
"""Read from the cache."""

TASKSPAN_CACHE_TYPE_WRITE: Final = "write"
"""Written to the cache."""

TASKSPAN_BATCH_CUSTOM_ID: Final = "taskspan.batch.custom_id"
"""The application's id for a request in a Message Batch. Never masked."""

TASKSPAN_BATCH_FAILED_RESULTS: Final = "taskspan.batch.failed_results"
"""Results of a Message Batch that the agent read and that had errored, expired or been canceled. They cost nothing."""

TASKSPAN_BATCH_OUTCOME: Final = "taskspan.batch.outcome"
"""`succeeded`, `errored`, `canceled` or `expired`."""

TASKSPAN_DROP_REASON: Final = "taskspan.drop.reason"
"""Why spans were given up."""

GEN_AI_OPERATION_NAME: Final = "gen_ai.operation.name"
"""`chat`, `execute_tool` or `invoke_agent`."""

GEN_AI_PROVIDER_NAME: Final = "gen_ai.provider.name"
"""Who serves the model."""

GEN_AI_AGENT_NAME: Final = "gen_ai.agent.name"
"""The innermost agent."""

GEN_AI_CONVERSATION_ID: Final = "gen_ai.conversation.id"
"""The application's id for the conversation. Never masked."""

USER_ID: Final = "user.id"
"""The application's id for the user. Never masked."""

GEN_AI_EVALUATION_NAME: Final = "gen_ai.evaluation.name"
"""The score's name."""

GEN_AI_EVALUATION_SCORE_VALUE: Final = "gen_ai.evaluation.score.value"
"""The score as a number. A boolean is 1 or 0."""

GEN_AI_EVALUATION_SCORE_LABEL: Final = "gen_ai.evaluation.score.label"
"""The score as a word. A boolean is `pass` or `fail`."""

GEN_AI_EVALUATION_EXPLANATION: Final = "gen_ai.evaluation.explanation"
"""The comment on the score."""

GEN_AI_PROMPT_VERSION: Final = "gen_ai.prompt.version"
"""The `prompt_version` given to the agent."""

GEN_AI_REQUEST_MODEL: Final = "gen_ai.request.model"
"""The model asked for."""

GEN_AI_REQUEST_MAX_TOKENS: Final = "gen_ai.request.max_tokens"
"""The request's `max_tokens`."""

GEN_AI_REQUEST_STREAM: Final = "gen_ai.request.stream"
"""True when the response is streamed."""

GEN_AI_REQUEST_REASONING_LEVEL: Final = "gen_ai.request.reasoning.level"
"""The request's effort."""

GEN_AI_OUTPUT_TYPE: Final = "gen_ai.output.type"
"""`json` for structured output."""

GEN_AI_RESPONSE_ID: Final = "gen_ai.response.id"
"""The message's id."""

GEN_AI_RESPONSE_MODEL: Final = "gen_ai.response.model"
"""The model that answered. On the cost and cache metrics, the model billed."""

GEN_AI_RESPONSE_FINISH_REASONS: Final = "gen_ai.response.finish_reasons"
"""`stop`, `length`, `tool_call`, `error` for a stream that ended early, else the stop reason."""

GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK: Final = "gen_ai.response.time_to_first_chunk"
"""Seconds until a stream's first content."""

GEN_AI_USAGE_INPUT_TOKENS: Final = "gen_ai.usage.input_tokens"
"""Input tokens, cache reads and writes included."""

GEN_AI_USAGE_OUTPUT_TOKENS: Final = "gen_ai.usage.output_tokens"
"""Output tokens, thinking included."""

GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: Final = "gen_ai.usage.reasoning.output_tokens"
"""Output tokens spent on thinking."""

GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: Final = "gen_ai.usage.cache_read.input_tokens"
"""Input tokens read from the cache."""

GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS: Final = "gen_ai.usage.cache_write.input_tokens"
"""Input tokens written to the cache."""

GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS: Final = "gen_ai.usage.cache_creation.input_tokens"
"""The cache writes again, under the older name that Jaeger's UI reads."""

GEN_AI_TOKEN_TYPE: Final = "gen_ai.token.type"
"""`input` or `output`."""

GEN_AI_TOOL_NAME: Final = "gen_ai.tool.name"
"""The tool's name."""

GEN_AI_TOOL_CALL_ID: Final = "gen_ai.tool.call.id"
"""The id of the `tool_use` block."""

GEN_AI_TOOL_TYPE: Final = "gen_ai.tool.type"
"""`function`, or `extension` for a tool that the API runs."""

GEN_AI_TOOL_DESCRIPTION: Final = "gen_ai.tool.description"
"""The tool's description, in a tool runner with content on."""

GEN_AI_TOOL_CALL_ARGUMENTS: Final = "gen_ai.tool.call.arguments"
"""The arguments, as JSON."""

GEN_AI_TOOL_CALL_RESULT: Final = "gen_ai.tool.call.result"
"""The result, as JSON."""

GEN_AI_TOOL_DEFINITIONS: Final = "gen_ai.tool.definitions"
"""The tools on offer, as JSON."""

GEN_AI_SYSTEM_INSTRUCTIONS: Final = "gen_ai.system_instructions"
"""The system prompt, as JSON."""

GEN_AI_INPUT_MESSAGES: Final = "gen_ai.input.messages"
"""The messages sent, as JSON."""

GEN_AI_OUTPUT_MESSAGES: Final = "gen_ai.output.messages"
"""The response, as JSON."""

ANTHROPIC_MESSAGE_STOP_REASON: Final = "anthropic.message.stop_reason"
"""The API's own stop reason."""

ANTHROPIC_MESSAGE_STOP_DETAILS_CATEGORY: Final = "anthropic.message.stop_details.category"
"""The category of a refusal."""

ANTHROPIC_MESSAGE_BATCH_ID: Final = "anthropic.message.batch.id"
"""The Message Batch that the call was part of."""

ANTHROPIC_REQUEST_ID: Final = "anthropic.request.id"
"""The `request-id` response header."""

ANTHROPIC_REQUEST_SERVICE_TIER: Final = "anthropic.request.service_tier"
"""The service tier asked for."""

ANTHROPIC_RESPONSE_SERVICE_TIER: Final = "anthropic.response.service_tier"
"""The service tier used."""

ANTHROPIC_THINKING_TYPE: Final = "anthropic.thinking.type"
"""The request's kind of thinking."""

ANTHROPIC_THINKING_BUDGET_TOKENS: Final = "anthropic.thinking.budget_tokens"
"""The request's thinking budget."""

ANTHROPIC_USAGE_CACHE_CREATION_EPHEMERAL_5M_INPUT_TOKENS: Final = "anthropic.usage.cache_creation.ephemeral_5m_input_tokens"
"""Five-minute cache writes, as the API split them."""

ANTHROPIC_USAGE_CACHE_CREATION_EPHEMERAL_1H_INPUT_TOKENS: Final = "anthropic.usage.cache_creation.ephemeral_1h_input_tokens"
"""One-hour cache writes, as the API split them."""

SERVER_ADDRESS: Final = "server.address"
"""The API's host."""

SERVER_PORT: Final = "server.port"
"""The API's port."""

HTTP_RESPONSE_STATUS_CODE: Final = "http.response.status_code"
"""The status of the last attempt."""

ERROR_TYPE: Final = "error.type"
"""The API's error type, an exception's class, `tool_error` for a result sent with `is_error`, or `error_in_result` for a failure that only the result shows."""

EXCEPTION_TYPE: Final = "exception.type"
"""The exception's class."""

EXCEPTION_MESSAGE: Final = "exception.message"
"""The exception's text."""

EXCEPTION_STACKTRACE: Final = "exception.stacktrace"
"""The exception's stack."""

SPAN_CHAT: Final = "chat"
"""`chat {model}`. One model call, over all its retries and its whole stream."""

SPAN_EXECUTE_TOOL: Final = "execute_tool"
"""`execute_tool {name}`. One tool call. It links to the chat span that asked for it."""

SPAN_INVOKE_AGENT: Final = "invoke_agent"
"""`invoke_agent {name}`. One run of an agent. The outermost one is the task."""

SPAN_SCORE: Final = "score"
"""`score {name}`. One score of a task. It is a child of the task's span where that is known, and readers join it by task id."""

EVENT_TASKSPAN_SYMPTOM: Final = "taskspan.symptom"
"""A sign that a run is going wrong, on the span where it happened."""

EVENT_EXCEPTION: Final = "exception"
"""The exception that ended a span. Recorded only with content on."""

METRIC_GEN_AI_CLIENT_OPERATION_DURATION: Final = "gen_ai.client.operation.duration"
"""Duration of a model call."""

METRIC_GEN_AI_CLIENT_OPERATION_TIME_TO_FIRST_CHUNK: Final = "gen_ai.client.operation.time_to_first_chunk"
"""Time until a stream's first content."""

METRIC_GEN_AI_CLIENT_TOKEN_USAGE: Final = "gen_ai.client.token.usage"
"""Tokens billed for a model call. Input includes cache reads and writes."""

METRIC_GEN_AI_EXECUTE_TOOL_DURATION: Final = "gen_ai.execute_tool.duration"
"""Duration of a tool call made by the application."""

METRIC_GEN_AI_INVOKE_AGENT_DURATION: Final = "gen_ai.invoke_agent.duration"
"""Duration of an agent or subagent."""

METRIC_TASKSPAN_COST: Final = "taskspan.cost"
"""Cost of the priced model calls, and of the application's own charges."""

METRIC_TASKSPAN_CACHE_TOKENS: Final = "taskspan.cache.tokens"
"""Tokens read from and written to the prompt cache."""

METRIC_TASKSPAN_TASK_COST: Final = "taskspan.task.cost"
"""Cost of a task. A task with an unpriced or partial call, or with no model call, is left out."""

METRIC_TASKSPAN_TASK_TURNS: Final = "taskspan.task.turns"
"""Model calls of a task, subagents included."""

METRIC_TASKSPAN_TASK_DURATION: Final = "taskspan.task.duration"
"""Duration of a task."""

METRIC_TASKSPAN_TOOL_CALLS: Final = "taskspan.tool.calls"
"""Tool calls."""

METRIC_TASKSPAN_SYMPTOMS: Final = "taskspan.symptoms"
"""Symptoms seen."""

METRIC_TASKSPAN_BATCH_RESULTS: Final = "taskspan.batch.results"
"""Results of Message Batches that were read."""

METRIC_TASKSPAN_SCORES: Final = "taskspan.scores"
"""Scores given."""

METRIC_TASKSPAN_SCORE_SUM: Final = "taskspan.score.sum"
"""Sum of the scores that are booleans or numbers. Divide by `taskspan.scores` for the mean."""

METRIC_TASKSPAN_EXPORT_DROPPED: Final = "taskspan.export.dropped"
"""Spans that the exporter gave up."""
