# A fleet's second tier. It keeps every score, each trace with an error, a symptom, a failed score or a high cost,
# and a share of the rest.
#   TRACES_ENDPOINT   host:port of the back end's OTLP gRPC receiver
#   DECISION_WAIT, DECISION_WAIT_AFTER_ROOT   optional: see tail_sampling below
extensions:
  file_storage: {directory: "${env:COLLECTOR_DATA:-/var/lib/otelcol}"}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "${env:LISTEN_HOST:-0.0.0.0}:${env:COLLECTOR_GRPC_PORT:-4317}", max_recv_msg_size_mib: 32}

processors:
  memory_limiter: {check_interval: 1s, limit_percentage: 80, spike_limit_percentage: 20}
  tail_sampling:
    # Counted from a trace's first span. The task's own span, which has the totals, comes last.
    decision_wait: ${env:DECISION_WAIT:-30m}
    # Set this to 0s if tasks go on after their trace's root span has ended, as a queued job does after its request.
    decision_wait_after_root_received: ${env:DECISION_WAIT_AFTER_ROOT:-5m}
    num_traces: 100000
    decision_cache: {sampled_cache_size: 1000000, non_sampled_cache_size: 1000000}
    policies:
      - name: errors
        type: status_code
        status_code: {status_codes: [ERROR]}
      - name: symptoms
        type: ottl_condition
        ottl_condition:
          error_mode: ignore
          span: ['span.attributes["taskspan.symptoms"] != nil']
          spanevent: ['spanevent.name == "taskspan.symptom"']
      - name: failed-scores
        type: string_attribute
        string_attribute: {key: gen_ai.evaluation.score.label, values: [fail]}
      - name: high-cost
        type: ottl_condition  # numeric_attribute compares whole numbers only.
        ottl_condition:
          error_mode: ignore
          span:
            - span.attributes["taskspan.total.cost.usd"] >= 1.0
            - span.attributes["taskspan.cost.usd"] >= 1.0
      - name: long-running  # It may outlast the wait, and fail after the decision.
        type: latency
        latency: {threshold_ms: 900000}
      - name: share-of-the-rest
        type: probabilistic
        probabilistic: {sampling_percentage: 5}
  # A score can come days after its trace was dropped, and the sampler would drop it too. So scores have a pipeline
  # of their own. The sampler sees them as well, to decide, and its copies are removed.
  filter/only_scores:
    trace_conditions: ['span.attributes["gen_ai.evaluation.name"] == nil']
  filter/no_scores:
    trace_conditions: ['span.attributes["gen_ai.evaluation.name"] != nil']

exporters:
  otlp_grpc/traces:
    endpoint: ${env:TRACES_ENDPOINT}
    tls: {insecure: true}
    timeout: 30s
    retry_on_failure: {max_elapsed_time: 0s}  # Never give up: the default drops a batch after five minutes.
    sending_queue:
      storage: file_storage
      sizer: bytes
      queue_size: 1073741824
      batch: {sizer: bytes, min_size: 262144, max_size: 3145728, flush_timeout: 1s}

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter, tail_sampling, filter/no_scores]
      exporters: [otlp_grpc/traces]
    traces/scores:
      receivers: [otlp]
      processors: [memory_limiter, filter/only_scores]
      exporters: [otlp_grpc/traces]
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
