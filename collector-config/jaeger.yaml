# Jaeger v2 on its embedded badger storage, which keeps spans for 7 days and across restarts.
# Each variable's default is the value for `docker compose up`. `make stack` sets them.
extensions:
  healthcheckv2:
    use_v2: true
    http: {endpoint: "${env:LISTEN_HOST:-0.0.0.0}:${env:JAEGER_HEALTH_PORT:-13133}"}
  jaeger_storage:
    backends:
      main:
        badger:
          ephemeral: false
          directories:
            keys: ${env:JAEGER_DATA:-/badger}/keys
            values: ${env:JAEGER_DATA:-/badger}/values
          ttl: {spans: 168h}
  jaeger_query:
    storage: {traces: main}
    ui: {config_file: "${env:JAEGER_UI_CONFIG:-/etc/jaeger/ui.json}"}
    http: {endpoint: "${env:LISTEN_HOST:-0.0.0.0}:${env:JAEGER_QUERY_PORT:-16686}"}
    grpc: {endpoint: "${env:LISTEN_HOST:-0.0.0.0}:${env:JAEGER_QUERY_GRPC_PORT:-16685}"}

receivers:
  otlp:
    protocols:
      grpc: {endpoint: "${env:LISTEN_HOST:-0.0.0.0}:${env:JAEGER_GRPC_PORT:-4317}"}
      http: {endpoint: "${env:LISTEN_HOST:-0.0.0.0}:${env:JAEGER_HTTP_PORT:-4318}"}

exporters:
  jaeger_storage_exporter: {trace_storage: main}

service:
  extensions: [jaeger_storage, jaeger_query, healthcheckv2]
  pipelines:
    # No batch processor: a span is stored before the Collector hears that it may forget it.
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics: {level: none}  # Nothing scrapes them, and without Docker their port is the Collector's.
