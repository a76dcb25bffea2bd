# The stack's Collector: traces go to Jaeger, and metrics wait on port 8889 for a Prometheus.
# Each variable's default is the value for `docker compose up`. `make stack` sets them.
extensions:
  file_storage: {directory: "${env:COLLECTOR_DATA:-/var/lib/otelcol}"}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "${env:LISTEN_HOST:-0.0.0.0}:${env:COLLECTOR_GRPC_PORT:-4317}", max_recv_msg_size_mib: 32}
      http:
        endpoint: ${env:LISTEN_HOST:-0.0.0.0}:${env:COLLECTOR_HTTP_PORT:-4318}
        max_request_body_size: 33554432

processors:
  memory_limiter: {check_interval: 1s, limit_percentage: 80, spike_limit_percentage: 20}
  # A second line behind taskspan's own masking. No key pattern is a bare "token": that would erase the token counts.
  # The leading backslashes take a JSON escape such as \n along with the match, so that the JSON stays valid.
  redaction:
    allow_all_keys: true
    summary: silent
    ignored_keys: [taskspan.task.id, gen_ai.conversation.id]
    blocked_key_patterns:
      - '(?i)password|secret|authorization|cookie|api[._-]?key|(access|refresh|auth)[._-]?token'
    blocked_values:
      - '\\*[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}'
      - '(\\+[nrt]|\b)[0-9]{4}([ -][0-9]{4}){3}\b'
      - '(\\+[nrt]|\b)(sk-[A-Za-z0-9_-]{20,}|AKIA[A-Z0-9]{16}|Bearer [A-Za-z0-9._~+/=-]{20,})'
  # Jaeger's badger storage refuses a span with a value of about 65,000 bytes. taskspan's own stop at 60,000.
  transform/fit_badger:
    error_mode: ignore
    trace_statements:
      - context: span
        statements: ["truncate_all(span.attributes, 64000)"]
      - context: spanevent
        statements: ["truncate_all(spanevent.attributes, 64000)"]
  # Each process counts from zero. With its start time as a label, no process or restart overwrites another's counts.
  transform/started:
    error_mode: ignore
    metric_statements:
      - context: datapoint
        statements:
          - >-
            set(datapoint.attributes["started"], datapoint.start_time_unix_nano)
            where IsMatch(metric.name, "^(taskspan|gen_ai)[.]")
            and metric.aggregation_temporality == AGGREGATION_TEMPORALITY_CUMULATIVE

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_HOST:-jaeger}:${env:JAEGER_GRPC_PORT:-4317}
    tls: {insecure: true}
    timeout: 30s
    retry_on_failure: {max_elapsed_time: 0s}  # Never give up: the default drops a batch after five minutes.
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1073741824
      batch: {sizer: bytes, min_size: 262144, max_size: 3145728, flush_timeout: 1s}
  prometheus:
    endpoint: ${env:LISTEN_HOST:-0.0.0.0}:${env:COLLECTOR_METRICS_PORT:-8889}
    translation_strategy: UnderscoreEscapingWithSuffixes
    metric_expiration: 15m

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, redaction, transform/fit_badger]
      exporters: [otlp_grpc/jaeger]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, transform/started]
      exporters: [prometheus]
  telemetry:
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:LISTEN_HOST:-0.0.0.0}
                port: ${env:COLLECTOR_TELEMETRY_PORT:-8888}
                without_type_suffix: true
                without_units: true
