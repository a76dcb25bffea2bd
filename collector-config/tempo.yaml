# Tempo 3 as one process on local disk. It keeps traces for 7 days and across restarts.
server:
  http_listen_port: 3200
  # A whole trace travels between Tempo's parts as one message, so these must exceed max_bytes_per_trace.
  grpc_server_max_recv_msg_size: 104857600
  grpc_server_max_send_msg_size: 104857600

querier:
  frontend_worker:
    grpc_client_config: {max_send_msg_size: 104857600}

distributor:
  max_attribute_bytes: 1048576  # The default, 2,048, cuts the JSON of messages.
  receivers:
    otlp:
      protocols:
        grpc: {endpoint: "0.0.0.0:4317"}

# A search by time misses a span that started longer than this before it arrived. The default, 2 minutes, is too little
# for a long task, a tail sampler or a spool. The live store does not take the key of this name under storage.trace.wal.
live_store:
  wal: {ingestion_time_range_slack: 168h}

storage:
  trace:
    backend: local
    wal: {path: /var/tempo/wal}
    local: {path: /var/tempo/blocks}

backend_scheduler:
  provider:
    compaction:
      compaction: {block_retention: 168h}

backend_worker:
  compaction: {block_retention: 168h}

overrides:
  defaults:
    global: {max_bytes_per_trace: 50000000}  # The default, 5 MB, is too little for a long task with content on.

usage_report: {reporting_enabled: false}
