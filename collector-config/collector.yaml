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
    # Tasks are found by these, so they stay as the service gave them.
    ignored_keys: [taskspan.task.id, gen_ai.conversation.id, user.id]
    ignored_key_patterns: ['^taskspan[.]label[.]']
    blocked_key_patterns:
      - '(?i)password|secret|authorization|cookie|api[._-]?key|(access|refresh|auth)[._-]?token'
    blocked_values:
      - '\\*[A-Za-z0-9._%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}'
      - '(\\+[nrt]|\b)[0-9]{4}([ -][0-9]{4}){3}\b'
      - '(\\+[nrt]|\b)(sk-[A-Za-z0-9_-]{20,}|AKIA[A-Z0-9]{16}|Bearer [A-Za-z0-9._~+/=-]{20,})'
  # Jaeger's badger storage refuses a span in which one name and value come to about 65,000 bytes. It reports that as
  # it would an outage, so the span would hold one of the ten senders for ever. taskspan's own values stop at 60,000.
  # Jaeger stores an array as text, and only text can be cut. So a copy of the attributes is turned into text, and it
  # replaces them if cutting changes it.
  transform/fit_badger:
    error_mode: ignore
    trace_statements:
      - context: resource
        statements:
          - delete_matching_keys(resource.attributes, "(?s)^.{200}")
          - truncate_all(resource.attributes, 64000)
          - set(resource.cache["text"], resource.attributes)
          - stringify_all(resource.cache["text"])
          - set(resource.cache["cut"], resource.cache["text"])
          - truncate_all(resource.cache["cut"], 64000)
          - set(resource.attributes, resource.cache["cut"]) where resource.cache["cut"] != resource.cache["text"]
      - context: span
        statements:
          - delete_matching_keys(span.attributes, "(?s)^.{200}")
          - truncate_all(span.attributes, 64000)
          - set(span.cache["text"], span.attributes)
          - stringify_all(span.cache["text"])
          - set(span.cache["cut"], span.cache["text"])
          - truncate_all(span.cache["cut"], 64000)
          - set(span.attributes, span.cache["cut"]) where span.cache["cut"] != span.cache["text"]
          - set(span.name, Substring(span.name, 0, 64000, true)) where Len(span.name) > 64000
          - set(span.status.message, Substring(span.status.message, 0, 64000, true)) where Len(span.status.message) > 64000
      - context: spanevent
        statements:
          - delete_matching_keys(spanevent.attributes, "(?s)^.{200}")
          - truncate_all(spanevent.attributes, 64000)
          - set(spanevent.cache["text"], spanevent.attributes)
          - stringify_all(spanevent.cache["text"])
          - set(spanevent.cache["cut"], spanevent.cache["text"])
          - truncate_all(spanevent.cache["cut"], 64000)
          - set(spanevent.attributes, spanevent.cache["cut"]) where spanevent.cache["cut"] != spanevent.cache["text"]
          - set(spanevent.name, Substring(spanevent.name, 0, 64000, true)) where Len(spanevent.name) > 64000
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
    enable_open_metrics: true  # Only this format carries exemplars.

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
