# Merge this over collector.yaml to send traces to MLflow in place of Jaeger.
#   MLFLOW_URL             the tracking server, such as http://mlflow:5000
#   MLFLOW_EXPERIMENT_ID   optional: an experiment that exists
processors:
  # MLflow prices the tokens itself unless a span has this attribute. An agent's span must not get one, since MLflow
  # would then ignore the calls beneath it.
  transform/mlflow:
    error_mode: ignore
    trace_statements:
      - >-
        set(span.attributes["mlflow.llm.cost"], Format("{\"total_cost\": %v}", [span.attributes["taskspan.cost.usd"]]))
        where span.attributes["taskspan.cost.usd"] != nil

exporters:
  otlp_http/mlflow:
    endpoint: ${env:MLFLOW_URL}
    headers: {x-mlflow-experiment-id: "${env:MLFLOW_EXPERIMENT_ID:-0}"}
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
      processors: [memory_limiter, redaction, transform/mlflow]
      exporters: [otlp_http/mlflow]
