groups:
  - id: registry.taskspan
    type: attribute_group
    brief: taskspan's own attributes
    attributes:
      - id: taskspan.task.id
        type: string
        stability: development
        brief: "The task that the span belongs to: the application's id for it, else a generated one. Never masked."
        examples: ["ticket-4711"]
      - id: taskspan.label
        type: template[any]
        stability: development
        brief: "`taskspan.label.<name>` is one of the task's labels: a string, a number or a boolean. Never masked."
        examples: ["acme"]
      - id: taskspan.unfinished
        type: boolean
        stability: development
        brief: "True on a span that had not ended when it was written: its step was still running, or its process died."
        examples: [true]
      - id: taskspan.provisional
        type: string
        stability: development
        brief: "In trace files, marks a copy of a span that was still open, and names its process. A later copy replaces it."
        examples: ["5f1c0e7a9b3d2c41:4711:88213"]
      - id: taskspan.score.scorer
        type: string
        stability: development
        brief: "Who or what gave the score."
        examples: ["judge-v2"]
      - id: taskspan.score.given_at
        type: string
        stability: development
        brief: "When the score was given, in ISO 8601. Its span is dated with its task, so as not to stretch the trace."
        examples: ["2026-12-24T14:05:00.123456+00:00"]
      - id: taskspan.replayed
        type: boolean
        stability: development
        brief: "True on each span made inside `replay()`."
        examples: [true]
      - id: taskspan.replay.played_back
        type: boolean
        stability: development
        brief: "True when a tape answered the call, or had no answer for it. Nothing ran and nothing was spent."
        examples: [true]
      - id: taskspan.turn
        type: int
        stability: development
        brief: "The number of this model call within its agent, from 1. A failed call is a turn; a retry by the SDK is not."
        examples: [3]
      - id: taskspan.prompt.hash
        type: string
        stability: development
        brief: "The first 16 hex digits of a SHA-256 of the system prompt."
        examples: ["9f2c41d07be35a68"]
      - id: taskspan.tools.hash
        type: string
        stability: development
        brief: "The first 16 hex digits of a SHA-256 of the tool definitions, in their order."
        examples: ["51be0a7c93d4f216"]
      - id: taskspan.requested_tools
        type: string[]
        stability: development
        brief: "The names of the response's `tool_use` blocks, in order."
        examples: [["find_order", "read_policy"]]
      - id: taskspan.cost.usd
        type: double
        stability: development
        brief: "What the call cost in US dollars. Absent when it is unpriced or reported no usage."
        examples: [0.0123]
      - id: taskspan.cost.status
        type:
          members:
            - {id: complete, value: complete, stability: development, brief: "The whole call is priced."}
            - {id: partial, value: partial, stability: development, brief: "The response ended early: the cost covers the usage seen until then."}
            - {id: input_only, value: input_only, stability: development, brief: "The source gave no output tokens for the call. They and their cost are in `taskspan.unattributed.*` on an agent above it."}
            - {id: unpriced, value: unpriced, stability: development, brief: "A model in the call has no known price."}
        stability: development
        brief: "How far the cost can be trusted."
        examples: ["complete"]
      - id: taskspan.billed.input_tokens
        type: int
        stability: development
        brief: "All input tokens billed, cache reads and writes included, with compaction and advisor iterations."
        examples: [55425]
      - id: taskspan.billed.output_tokens
        type: int
        stability: development
        brief: "All output tokens billed."
        examples: [136]
      - id: taskspan.billed.cache_read_tokens
        type: int
        stability: development
        brief: "All cache reads billed."
        examples: [0]
      - id: taskspan.billed.cache_write_tokens
        type: int
        stability: development
        brief: "All cache writes billed."
        examples: [55096]
      - id: taskspan.input.previous_span_id
        type: string
        stability: development
        brief: "The chat span of the same trace whose input this call continues, as 16 hex digits."
        examples: ["00f067aa0ba902b7"]
      - id: taskspan.input.skipped_messages
        type: int
        stability: development
        brief: "How many messages, from the start of that span's whole input, come before `gen_ai.input.messages`."
        examples: [12]
      - id: taskspan.input.previous_message_id
        type: string
        stability: development
        brief: "Set when the call continues a thread on the server whose start this process did not see: the model saw more than is recorded."
        examples: ["msg_01Xq"]
      - id: taskspan.cost.rates
        type: double[]
        stability: development
        brief: "The US dollars a million tokens that the answering model cost: input, output, cache read, 5-minute and 1-hour cache write. It ends before the first unknown rate."
        examples: [[3.0, 15.0, 0.3, 3.75, 6.0]]
      - id: taskspan.cost.fees.usd
        type: double
        stability: development
        brief: "The part of `taskspan.cost.usd` that paid for web searches."
        examples: [0.01]
      - id: taskspan.input.continues
        type: string
        stability: development
        brief: "The chat span of the same agent run whose conversation this call carries on, as 16 hex digits."
        examples: ["00f067aa0ba902b7"]
      - id: taskspan.input.changes
        type: string[]
        stability: development
        brief: "What did not come back as it was in the continued call: `history`, `answer` or `settings`."
        examples: [["history"]]
      - id: taskspan.input.user_bytes
        type: int
        stability: development
        brief: "The UTF-8 bytes of user text since the continued call, or else since the last assistant message."
        examples: [64]
      - id: taskspan.input.user_media
        type: int
        stability: development
        brief: "The images and documents beside that text."
        examples: [1]
      - id: taskspan.input.answer_bytes
        type: int
        stability: development
        brief: "The bytes of the assistant messages among those new messages, without thinking."
        examples: [210]
      - id: taskspan.input.result_tools
        type: string[]
        stability: development
        brief: "The tool of each tool result among those new messages, or `_OTHER` if it is not known."
        examples: [["search", "find_order"]]
      - id: taskspan.input.result_bytes
        type: int[]
        stability: development
        brief: "The bytes of each of those results, in the same order."
        examples: [[12400, 96]]
      - id: taskspan.input.result_media
        type: int[]
        stability: development
        brief: "The images and documents in each of those results, in the same order."
        examples: [[1, 0]]
      - id: taskspan.input.first_pass_tokens
        type: int
        stability: development
        brief: "The input tokens before any server tool ran. The reported input is a sum over all passes."
        examples: [2479]
      - id: taskspan.input.request_bytes
        type: int
        stability: development
        brief: "The bytes of the system prompt, tools and messages, from which the first pass can be estimated."
        examples: [5200]
      - id: taskspan.output.has_thinking
        type: boolean
        stability: development
        brief: "True when the response has thinking, which a later request may drop."
        examples: [true]
      - id: taskspan.cache.lost_tokens
        type: int
        stability: development
        brief: "The tokens that had been cached and that this call did not read."
        examples: [14200]
      - id: taskspan.cache.marker_unused
        type: boolean
        stability: development
        brief: "True when the request had a cache marker and nothing was cached, as with a prompt under the model's minimum."
        examples: [true]
      - id: taskspan.tool.paused
        type: boolean
        stability: development
        brief: "True when the tool raised an exception that means a pause, such as LangGraph's interrupt."
        examples: [true]
      - id: taskspan.tool.is_error
        type: boolean
        stability: development
        brief: "Whether the tool raised, its result was sent to the model as an error, or its result reads as an error."
        examples: [false]
      - id: taskspan.tool.source
        type:
          members:
            - {id: measured, value: measured, stability: development, brief: "Timed around the function."}
            - {id: inferred, value: inferred, stability: development, brief: "Taken from a response and the next request: its time is an upper bound."}
            - {id: server, value: server, stability: development, brief: "Run by the API."}
        stability: development
        brief: "How the tool call was observed."
        examples: ["measured"]
      - id: taskspan.tool.outcome
        type:
          members:
            - {id: ok, value: ok, stability: development, brief: "The call succeeded."}
            - {id: error, value: error, stability: development, brief: "The call failed."}
        stability: development
        brief: "How a tool call ended."
        examples: ["ok"]
      - id: taskspan.agent.depth
        type: int
        stability: development
        brief: "How many agents stand above this one. The task is 0."
        examples: [1]
      - id: taskspan.agent.turns
        type: int
        stability: development
        brief: "The agent's own model calls, without its subagents'."
        examples: [4]
      - id: taskspan.agent.time_to_first_output
        type: double
        stability: development
        brief: "Seconds from the agent's start to the first model output in it or in a subagent."
        examples: [0.82]
      - id: taskspan.agent.open_calls
        type: int
        stability: development
        brief: "Model calls that were still open when the agent ended. The totals hold only their usage until then."
        examples: [1]
      - id: taskspan.agent.framework
        type: string
        stability: development
        brief: "The framework whose adapter traced the agent, by its name in the `frameworks` setting."
        examples: [langgraph]
      - id: taskspan.agent.paused
        type: boolean
        stability: development
        brief: "True when this part of the agent ended unfinished on purpose, to be resumed later."
        examples: [true]
      - id: taskspan.agent.stopped
        type:
          members:
            - {id: disconnected, value: disconnected, stability: development, brief: "The reader of its stream closed or dropped it, as when a client disconnects."}
            - {id: cancelled, value: cancelled, stability: development, brief: "Its asyncio task was cancelled, or its prompt to the Claude Agent SDK was interrupted."}
        stability: development
        brief: "Why the agent was stopped from outside before its end. This is no failure."
        examples: ["disconnected"]
      - id: taskspan.agent.brief
        type: string
        stability: development
        brief: "What the agent was asked, as JSON."
        examples: ['{"order_id":"A-1042"}']
      - id: taskspan.agent.result
        type: string
        stability: development
        brief: "What the agent gave back, as JSON."
        examples: ['"The parcel is at customs."']
      - id: taskspan.total.cost.usd
        type: double
        stability: development
        brief: "The cost of the priced calls of the agent and its subagents in this process. A lower bound if any was unpriced."
        examples: [0.0871]
      - id: taskspan.total.turns
        type: int
        stability: development
        brief: "Model calls, subagents included."
        examples: [9]
      - id: taskspan.total.unpriced_calls
        type: int
        stability: development
        brief: "Model calls that are missing from the cost because they have no price."
        examples: [0]
      - id: taskspan.total.partial_calls
        type: int
        stability: development
        brief: "Model calls whose cost is only what was seen of them."
        examples: [1]
      - id: taskspan.total.tool_calls
        type: int
        stability: development
        brief: "Tool calls, subagents and server tools included."
        examples: [6]
      - id: taskspan.total.tool_errors
        type: int
        stability: development
        brief: "Tool calls that failed."
        examples: [1]
      - id: taskspan.total.input_tokens
        type: int
        stability: development
        brief: "Billed input tokens, cache reads and writes included."
        examples: [21400]
      - id: taskspan.total.output_tokens
        type: int
        stability: development
        brief: "Billed output tokens."
        examples: [930]
      - id: taskspan.total.cache_read_tokens
        type: int
        stability: development
        brief: "Billed cache reads."
        examples: [14200]
      - id: taskspan.total.cache_write_tokens
        type: int
        stability: development
        brief: "Billed cache writes."
        examples: [4100]
      - id: taskspan.charge.usd
        type: double
        stability: development
        brief: "The sum of the application's own charges on this tool call or agent, without those of the steps below. Add it to the model spans' costs."
        examples: [0.015]
      - id: taskspan.charge.names
        type: string[]
        stability: development
        brief: "What the charges on this span paid for, each name once. Names past the 32nd are `_OTHER`."
        examples: [["web search", "sms"]]
      - id: taskspan.charge.amounts
        type: double[]
        stability: development
        brief: "The US dollars charged under each of `taskspan.charge.names`, in the same order."
        examples: [[0.005, 0.01]]
      - id: taskspan.charge.name
        type: string
        stability: development
        brief: "What a charge paid for, as a label of the cost metric."
        examples: ["web search"]
      - id: taskspan.unattributed.cost.usd
        type: double
        stability: development
        brief: "The cost of usage that the agent's source reported only as a sum, and that no model span has. Add it to the model spans' costs."
        examples: [0.0086]
      - id: taskspan.unattributed.input_tokens
        type: int
        stability: development
        brief: "Input tokens that no model span has, cache reads and writes included."
        examples: [564]
      - id: taskspan.unattributed.output_tokens
        type: int
        stability: development
        brief: "Output tokens that no model span has."
        examples: [668]
      - id: taskspan.unattributed.cache_read_tokens
        type: int
        stability: development
        brief: "Cache reads that no model span has."
        examples: [0]
      - id: taskspan.unattributed.cache_write_tokens
        type: int
        stability: development
        brief: "Cache writes that no model span has."
        examples: [0]
      - id: taskspan.unattributed.turns
        type: int
        stability: development
        brief: "Model calls that have no span, as those of a managed session."
        examples: [2]
      - id: taskspan.unattributed.tool_calls
        type: int
        stability: development
        brief: "Tool calls that have no span."
        examples: [1]
      - id: taskspan.unattributed.tool_errors
        type: int
        stability: development
        brief: "Those of them that failed."
        examples: [0]
      - id: taskspan.unattributed.unpriced_calls
        type: int
        stability: development
        brief: "How many amounts of this usage had no price, and so are not in its cost."
        examples: [1]
      - id: taskspan.unattributed.partial_calls
        type: int
        stability: development
        brief: "How many prompts or session turns have a cost that is only a lower bound."
        examples: [1]
      - id: taskspan.symptoms
        type: string[]
        stability: development
        brief: "The symptoms of the agent and its subagents, in the order first seen."
        examples: [["tool_loop"]]
      - id: taskspan.symptom
        type: template[boolean]
        stability: development
        brief: "`taskspan.symptom.<name>` is true for each of `taskspan.symptoms`, since back ends search arrays poorly."
        examples: [true]
      - id: taskspan.symptom.name
        type:
          members:
            - {id: tool_loop, value: tool_loop, stability: development, brief: "In one conversation, the same tool call was made several times in a row."}
            - {id: repeated_failure, value: repeated_failure, stability: development, brief: "In one conversation, a tool failed three times with the same arguments."}
            - {id: turn_limit, value: turn_limit, stability: development, brief: "The last allowed turn still asked for tools."}
            - {id: max_tokens, value: max_tokens, stability: development, brief: "A response was cut by `max_tokens`."}
            - {id: refusal, value: refusal, stability: development, brief: "The model refused."}
            - {id: context_window, value: context_window, stability: development, brief: "The context window was full."}
            - {id: schema_enforcement_failed, value: schema_enforcement_failed, stability: development, brief: "The output did not match its schema or a strict tool's."}
            - {id: server_timeout, value: server_timeout, stability: development, brief: "The API stopped the turn because it ran too long."}
            - {id: cost_limit, value: cost_limit, stability: development, brief: "An agent's total passed `max_cost_usd`, or the Claude Agent SDK stopped at its budget."}
            - {id: error_result, value: error_result, stability: development, brief: "A prompt to the Claude Agent SDK ended with an error."}
            - {id: cache_break, value: cache_break, stability: development, brief: "A conversation stopped reading the prompt cache."}
        stability: development
        brief: "Which symptom was seen."
        examples: ["tool_loop"]
      - id: taskspan.symptom.cause
        type:
          members:
            - {id: system_prompt_changed, value: system_prompt_changed, stability: development, brief: "The system prompt differs from the previous turn's."}
            - {id: tools_changed, value: tools_changed, stability: development, brief: "The tool definitions differ."}
            - {id: model_changed, value: model_changed, stability: development, brief: "The model differs."}
            - {id: parameters_changed, value: parameters_changed, stability: development, brief: "`tool_choice`, thinking, effort or speed differs."}
            - {id: history_edited, value: history_edited, stability: development, brief: "An earlier message differs."}
            - {id: idle_past_ttl, value: idle_past_ttl, stability: development, brief: "The cache entry had expired."}
            - {id: unknown, value: unknown, stability: development, brief: "Nothing that the client can see explains it."}
        stability: development
        brief: "Why a conversation stopped reading the cache."
        examples: ["history_edited"]
      - id: taskspan.symptom.detail
        type: string
        stability: development
        brief: "The symptom in words. It never holds content."
        examples: ["history edited at message 4"]
      - id: taskspan.cache.type
        type:
          members:
            - {id: read, value: read, stability: development, brief: "Read from the cache."}
            - {id: write, value: write, stability: development, brief: "Written to the cache."}
        stability: development
        brief: "What was done with the cached tokens."
        examples: ["read"]
      - id: taskspan.batch.custom_id
        type: string
        stability: development
        brief: "The application's id for a request in a Message Batch. Never masked."
        examples: ["review-17"]
      - id: taskspan.batch.failed_results
        type: int
        stability: development
        brief: "Results of a Message Batch that the agent read and that had errored, expired or been canceled. They cost nothing."
        examples: [2]
      - id: taskspan.batch.outcome
        type: string
        stability: development
        brief: "`succeeded`, `errored`, `canceled` or `expired`."
        examples: ["succeeded"]
      - id: taskspan.drop.reason
        type: string
        stability: development
        brief: "Why spans were given up."
        examples: ["rejected"]
