# Merge this over collector.yaml to send traces to Phoenix in place of Jaeger.
#   PHOENIX_URL       such as http://phoenix:6006
#   PHOENIX_PROJECT   optional: the project's name
processors:
  transform/phoenix:
    error_mode: ignore
    trace_statements:
      # Phoenix shows input.value and output.value, and does not fill them in for an agent or for a tool's arguments.
      - conditions: ['span.attributes["taskspan.agent.depth"] != nil']
        statements:
          - >-
            set(span.attributes["input.value"], span.attributes["taskspan.agent.brief"])
            where span.attributes["taskspan.agent.brief"] != nil
          - >-
            set(span.attributes["output.value"], span.attributes["taskspan.agent.result"])
            where span.attributes["taskspan.agent.result"] != nil
      # A task has its question and its answer as one message each, which read better.
      - conditions: ['span.attributes["taskspan.agent.depth"] == 0']
        statements:
          - >-
            set(span.attributes["input.value"],
            ParseJSON(span.attributes["gen_ai.input.messages"])[0]["parts"][0]["content"])
            where span.attributes["gen_ai.input.messages"] != nil
          - >-
            set(span.attributes["output.value"],
            ParseJSON(span.attributes["gen_ai.output.messages"])[0]["parts"][0]["content"])
            where span.attributes["gen_ai.output.messages"] != nil
      - conditions: ['span.attributes["gen_ai.tool.call.arguments"] != nil']
        statements:
          - >-
            set(span.attributes["input.value"], span.attributes["gen_ai.tool.call.arguments"])
            where span.attributes["input.value"] == nil
      # Phoenix always prices the tokens itself. So it gets all that were billed, those of a compaction included.
      - conditions: ['span.attributes["taskspan.billed.input_tokens"] != nil']
        statements:
          - set(span.attributes["llm.token_count.prompt"], span.attributes["taskspan.billed.input_tokens"])
          - set(span.attributes["llm.token_count.completion"], span.attributes["taskspan.billed.output_tokens"])
          - >-
            set(span.attributes["llm.token_count.total"],
            span.attributes["taskspan.billed.input_tokens"] + span.attributes["taskspan.billed.output_tokens"])
          - >-
            set(span.attributes["llm.token_count.prompt_details.cache_read"],
            span.attributes["taskspan.billed.cache_read_tokens"])
          - >-
            set(span.attributes["llm.token_count.prompt_details.cache_write"],
            span.attributes["taskspan.billed.cache_write_tokens"])

exporters:
  otlp_http/phoenix:
    endpoint: ${env:PHOENIX_URL}
    headers: {x-project-name: "${env:PHOENIX_PROJECT:-default}"}
    timeout: 30s
    retry_on_failure: {max_elapsed_time: 0s}  # Never give up: the default drops a batch after five minutes.
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1073741824
      batch: {sizer: bytes, min_size: 262144, max_size: 3145728, flush_timeout: 1s}

service:
  pipelines:
    traces:
      processors: [memory_limiter, redaction, transform/phoenix]
      exporters: [otlp_http/phoenix]
