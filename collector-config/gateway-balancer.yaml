# A fleet's first tier. Services send to any replica, and all spans of one trace go on to the same sampler.
#   SAMPLER_HOST       a DNS name with one address for each sampler, such as a headless Service
#   SAMPLER_PORT       optional: the samplers' OTLP gRPC port
#   METRICS_ENDPOINT   an OTLP/HTTP base URL, such as http://prometheus:9090/api/v1/otlp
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
  load_balancing:
    routing_key: traceID
    resolver:
      dns: {hostname: "${env:SAMPLER_HOST}", port: "${env:SAMPLER_PORT:-4317}"}
    protocol:
      otlp:
        tls: {insecure: true}
        timeout: 10s
        # Each sampler has its own queue and retry. The outer retry cannot tell which sampler failed, and would send
        # the whole batch to the healthy ones again. This queue can only be in memory.
        sending_queue: {sizer: bytes, queue_size: 67108864, block_on_overflow: true}
        retry_on_failure: {max_elapsed_time: 0s}
    # While a sampler's queue is full, spans wait on disk. After this long a waiting batch is routed again, since the
    # sampler may have been replaced.
    timeout: 5m
    retry_on_failure:
      enabled: true
      initial_interval: 5s
      randomization_factor: 0.5
      multiplier: 1.5
      max_interval: 30s
      max_elapsed_time: 0s
    sending_queue:
      enabled: true
      num_consumers: 10
      storage: file_storage
      sizer: bytes
      queue_size: 1073741824
      batch: {sizer: bytes, min_size: 262144, max_size: 3145728, flush_timeout: 1s}
  # Pushed, because scraping the replicas would count a process once for each replica that it reached.
  otlp_http/metrics:
    endpoint: ${env:METRICS_ENDPOINT}
    sending_queue: {storage: file_storage, num_consumers: 1}  # One at a time: Prometheus wants samples in order.

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, redaction]
      exporters: [load_balancing]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter, transform/started]
      exporters: [otlp_http/metrics]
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
