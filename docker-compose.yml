# The Collector and Jaeger. docker-compose.full.yml adds Tempo, Prometheus and Grafana.
name: taskspan

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.159.0
    command: ["--config=/etc/otelcol/collector.yaml"]
    mem_limit: 1g
    restart: unless-stopped
    ports:
      - 127.0.0.1:4317:4317  # OTLP over gRPC
      - 127.0.0.1:4318:4318  # OTLP over HTTP
    volumes:
      - ./collector-config/collector.yaml:/etc/otelcol/collector.yaml:ro
      - queue:/var/lib/otelcol
    depends_on:
      own-volumes: {condition: service_completed_successfully}
      jaeger: {condition: service_healthy}

  jaeger:
    image: jaegertracing/jaeger:2.20.0
    command: ["--config=/etc/jaeger/jaeger.yaml"]
    restart: unless-stopped
    environment:
      OTEL_TRACES_SAMPLER: always_off  # Otherwise Jaeger stores a trace of each query that it answers.
    ports:
      - 127.0.0.1:16686:16686
    volumes:
      - ./collector-config/jaeger.yaml:/etc/jaeger/jaeger.yaml:ro
      - ./collector-config/jaeger-ui.json:/etc/jaeger/ui.json:ro
      - jaeger:/badger
    healthcheck:
      test: ["CMD", "wget", "-q", "-O", "/dev/null", "http://127.0.0.1:13133/status"]
      interval: 5s
      retries: 24
    depends_on:
      own-volumes: {condition: service_completed_successfully}

  # Runs once and exits. New volumes belong to root, and the two services above run as user 10001.
  own-volumes:
    image: jaegertracing/jaeger:2.20.0
    user: root
    entrypoint: ["chown", "10001:10001", "/badger", "/queue"]
    network_mode: none
    volumes:
      - jaeger:/badger
      - queue:/queue

volumes:
  jaeger:
  queue:
