# Adds Tempo, Prometheus and Grafana:
#   docker compose -f docker-compose.yml -f docker-compose.full.yml up
services:
  collector:
    command: ["--config=/etc/otelcol/collector.yaml", "--config=/etc/otelcol/collector-tempo.yaml"]
    volumes:
      - ./collector-config/collector-tempo.yaml:/etc/otelcol/collector-tempo.yaml:ro
    depends_on:
      tempo: {condition: service_healthy}

  tempo:
    image: grafana/tempo:3.0.3
    command: ["-target=all", "-config.file=/etc/tempo.yaml"]
    restart: unless-stopped
    ports:
      - 127.0.0.1:3200:3200
    volumes:
      - ./collector-config/tempo.yaml:/etc/tempo.yaml:ro
      - tempo:/var/tempo
    healthcheck:
      test: ["CMD", "/tempo", "-health"]
      interval: 5s
      retries: 36

  prometheus:
    image: prom/prometheus:v3.13.1
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=65d  # Last month's cost can be read throughout this month.
      - --enable-feature=exemplar-storage
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./collector-config/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./collector-config/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
    depends_on: [collector]

  grafana:
    image: grafana/grafana:13.1.3
    restart: unless-stopped
    ports:
      - 127.0.0.1:3000:3000
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor  # A viewer may not open a trace in Explore.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
    volumes:
      - ./collector-config/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/taskspan.yaml:ro
      - ./collector-config/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/taskspan.yaml:ro
      - ./collector-config/grafana/taskspan.json:/etc/grafana/dashboards/taskspan.json:ro
      - grafana:/var/lib/grafana
    depends_on: [prometheus, tempo]

volumes:
  tempo:
  prometheus:
  grafana:
