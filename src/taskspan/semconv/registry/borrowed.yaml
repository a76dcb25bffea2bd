# Defined here, not imported: the GenAI conventions have no stable release, and the SDK publishes no registry.
groups:
  - id: registry.taskspan.borrowed
    type: attribute_group
    brief: Attributes of OpenTelemetry and of the anthropic SDK
    attributes:
      - id: gen_ai.operation.name
        type: string
        stability: development
        brief: "`chat`, `execute_tool` or `invoke_agent`."
        examples: ["chat"]
      - id: gen_ai.provider.name
        type: string
        stability: development
        brief: "Who serves the model."
        examples: ["aws.bedrock"]
      - id: gen_ai.agent.name
        type: string
        stability: development
        brief: "The innermost agent."
        examples: ["researcher"]
      - id: gen_ai.conversation.id
        type: string
        stability: development
        brief: "The application's id for the conversation. Never masked."
        examples: ["chat-82"]
      - id: user.id
        type: string
        stability: development
        brief: "The application's id for the user. Never masked."
        examples: ["u-1207"]
      - id: gen_ai.evaluation.name
        type: string
        stability: development
        brief: "The score's name."
        examples: ["thumbs"]
      - id: gen_ai.evaluation.score.value
        type: double
        stability: development
        brief: "The score as a number. A boolean is 1 or 0."
        examples: [0.8]
      - id: gen_ai.evaluation.score.label
        type: string
        stability: development
        brief: "The score as a word. A boolean is `pass` or `fail`."
        examples: ["fail"]
      - id: gen_ai.evaluation.explanation
        type: string
        stability: development
        brief: "The comment on the score."
        examples: ["It refunded the wrong order"]
      - id: gen_ai.prompt.version
        type: string
        stability: development
        brief: "The `prompt_version` given to the agent."
        examples: ["2026-12-a"]
      - id: gen_ai.request.model
        type: string
        stability: development
        brief: "The model asked for."
        examples: ["claude-sonnet-4-6"]
      - id: gen_ai.request.max_tokens
        type: int
        stability: development
        brief: "The request's `max_tokens`."
        examples: [1024]
      - id: gen_ai.request.stream
        type: boolean
        stability: development
        brief: "True when the response is streamed."
        examples: [true]
      - id: gen_ai.request.reasoning.level
        type: string
        stability: development
        brief: "The request's effort."
        examples: ["high"]
      - id: gen_ai.output.type
        type: string
        stability: development
        brief: "`json` for structured output."
        examples: ["json"]
      - id: gen_ai.response.id
        type: string
        stability: development
        brief: "The message's id."
        examples: ["msg_01Xq"]
      - id: gen_ai.response.model
        type: string
        stability: development
        brief: "The model that answered. On the cost and cache metrics, the model billed."
        examples: ["claude-sonnet-4-6"]
      - id: gen_ai.response.finish_reasons
        type: string[]
        stability: development
        brief: "`stop`, `length`, `tool_call`, `error` for a stream that ended early, else the stop reason."
        examples: [["tool_call"]]
      - id: gen_ai.response.time_to_first_chunk
        type: double
        stability: development
        brief: "Seconds until a stream's first content."
        examples: [0.41]
      - id: gen_ai.usage.input_tokens
        type: int
        stability: development
        brief: "Input tokens, cache reads and writes included."
        examples: [1105]
      - id: gen_ai.usage.output_tokens
        type: int
        stability: development
        brief: "Output tokens, thinking included."
        examples: [87]
      - id: gen_ai.usage.reasoning.output_tokens
        type: int
        stability: development
        brief: "Output tokens spent on thinking."
        examples: [28]
      - id: gen_ai.usage.cache_read.input_tokens
        type: int
        stability: development
        brief: "Input tokens read from the cache."
        examples: [1000]
      - id: gen_ai.usage.cache_write.input_tokens
        type: int
        stability: development
        brief: "Input tokens written to the cache."
        examples: [100]
      - id: gen_ai.usage.cache_creation.input_tokens
        type: int
        stability: development
        brief: "The cache writes again, under the older name that Jaeger's UI reads."
        examples: [100]
      - id: gen_ai.token.type
        type: string
        stability: development
        brief: "`input` or `output`."
        examples: ["input"]
      - id: gen_ai.tool.name
        type: string
        stability: development
        brief: "The tool's name."
        examples: ["find_order"]
      - id: gen_ai.tool.call.id
        type: string
        stability: development
        brief: "The id of the `tool_use` block."
        examples: ["toolu_01A9"]
      - id: gen_ai.tool.type
        type: string
        stability: development
        brief: "`function`, or `extension` for a tool that the API runs."
        examples: ["function"]
      - id: gen_ai.tool.description
        type: string
        stability: development
        brief: "The tool's description, in a tool runner with content on."
        examples: ["Look up an order."]
      - id: gen_ai.tool.call.arguments
        type: string
        stability: development
        brief: "The arguments, as JSON."
        examples: ['{"order_id":"A-1042"}']
      - id: gen_ai.tool.call.result
        type: string
        stability: development
        brief: "The result, as JSON."
        examples: ['{"status":"shipped"}']
      - id: gen_ai.tool.definitions
        type: string
        stability: development
        brief: "The tools on offer, as JSON."
        examples: ['[{"type":"function","name":"find_order"}]']
      - id: gen_ai.system_instructions
        type: string
        stability: development
        brief: "The system prompt, as JSON."
        examples: ['[{"type":"text","content":"Be brief."}]']
      - id: gen_ai.input.messages
        type: string
        stability: development
        brief: "The messages sent, as JSON."
        examples: ['[{"role":"user","parts":[{"type":"text","content":"Hi"}]}]']
      - id: gen_ai.output.messages
        type: string
        stability: development
        brief: "The response, as JSON."
        examples: ['[{"role":"assistant","parts":[],"finish_reason":"stop"}]']
      - id: anthropic.message.stop_reason
        type: string
        stability: development
        brief: "The API's own stop reason."
        examples: ["end_turn"]
      - id: anthropic.message.stop_details.category
        type: string
        stability: development
        brief: "The category of a refusal."
        examples: ["cyber"]
      - id: anthropic.message.batch.id
        type: string
        stability: development
        brief: "The Message Batch that the call was part of."
        examples: ["msgbatch_01Hk"]
      - id: anthropic.request.id
        type: string
        stability: development
        brief: "The `request-id` response header."
        examples: ["req_011C"]
      - id: anthropic.request.service_tier
        type: string
        stability: development
        brief: "The service tier asked for."
        examples: ["auto"]
      - id: anthropic.response.service_tier
        type: string
        stability: development
        brief: "The service tier used."
        examples: ["standard"]
      - id: anthropic.thinking.type
        type: string
        stability: development
        brief: "The request's kind of thinking."
        examples: ["adaptive"]
      - id: anthropic.thinking.budget_tokens
        type: int
        stability: development
        brief: "The request's thinking budget."
        examples: [2048]
      - id: anthropic.usage.cache_creation.ephemeral_5m_input_tokens
        type: int
        stability: development
        brief: "Five-minute cache writes, as the API split them."
        examples: [100]
      - id: anthropic.usage.cache_creation.ephemeral_1h_input_tokens
        type: int
        stability: development
        brief: "One-hour cache writes, as the API split them."
        examples: [0]
      - id: server.address
        type: string
        stability: development
        brief: "The API's host."
        examples: ["api.anthropic.com"]
      - id: server.port
        type: int
        stability: development
        brief: "The API's port."
        examples: [443]
      - id: http.response.status_code
        type: int
        stability: development
        brief: "The status of the last attempt."
        examples: [200]
      - id: error.type
        type: string
        stability: development
        brief: "The API's error type, an exception's class, `tool_error` for a result sent with `is_error`, or `error_in_result` for a failure that only the result shows."
        examples: ["rate_limit_error"]
      - id: exception.type
        type: string
        stability: development
        brief: "The exception's class."
        examples: ["ValueError"]
      - id: exception.message
        type: string
        stability: development
        brief: "The exception's text."
        examples: ["no such order"]
      - id: exception.stacktrace
        type: string
        stability: development
        brief: "The exception's stack."
        examples: ["Traceback (most recent call last): ..."]
