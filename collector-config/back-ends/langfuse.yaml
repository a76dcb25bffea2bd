# Merge this over collector.yaml to send traces to Langfuse in place of Jaeger.
#   LANGFUSE_OTLP_URL   such as http://langfuse:3000/api/public/otel
#   LANGFUSE_AUTH       PUBLIC_KEY:SECRET_KEY in base64, on one line
processors:
  transform/langfuse:
    error_mode: ignore
    trace_statements:
      # Langfuse prices the tokens itself unless a span has this attribute.
      - >-
        set(span.attributes["gen_ai.usage.cost"], span.attributes["taskspan.cost.usd"])
        where span.attributes["taskspan.cost.usd"] != nil
      # It takes any attribute whose name starts with gen_ai.prompt for the whole input, in place of the messages.
      - >-
        set(span.attributes["langfuse.version"], span.attributes["gen_ai.prompt.version"])
        where span.attributes["gen_ai.prompt.version"] != nil
      - delete_key(span.attributes, "gen_ai.prompt.version")
      # Cache writes are on a span under two names, and Langfuse would count both.
      - >-
        delete_key(span.attributes, "gen_ai.usage.cache_write.input_tokens")
        where span.attributes["gen_ai.usage.cache_creation.input_tokens"] != nil

exporters:
  otlp_http/langfuse:
    endpoint: ${env:LANGFUSE_OTLP_URL}
    headers: {Authorization: "Basic ${env:LANGFUSE_AUTH}"}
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
      processors: [memory_limiter, redaction, transform/langfuse]
      exporters: [otlp_http/langfuse]
