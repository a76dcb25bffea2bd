"""A real Jaeger 1.31, for its query API and its UI. It has no OTLP receiver, so it reads a Jaeger 2's storage."""

import contextlib
import dataclasses
import json
import socket
import tempfile
from pathlib import Path

from support.jaeger import Jaeger
from support.servers import Server, fetch, free_addresses, program
from support.stack import CONFIG, Stack


@contextlib.contextmanager
def running_jaeger_1():
    """Start an empty Jaeger 1.31 with the project's UI config, or skip the test."""
    program("jaeger-all-in-one")
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder))
        (storage,) = free_addresses(1)
        shares_storage = {
            "extensions": {"remote_storage": {"endpoint": storage, "storage": "main"}},
            "service": {"extensions": ["jaeger_storage", "jaeger_query", "healthcheckv2", "remote_storage"]},
        }
        with stack.server("jaeger", f"--config=yaml:{json.dumps(shares_storage)}"), _query_service(storage) as url:
            yield dataclasses.replace(Jaeger.of(stack), url=url)


@contextlib.contextmanager
def _query_service(storage):
    admin, grpc, thrift, sampling, query_grpc, query = free_addresses(6)
    binary, compact, zipkin = free_addresses(3, socket.SOCK_DGRAM)
    command = [
        "jaeger-all-in-one",
        f"--grpc-storage.server={storage}",
        f"--query.ui-config={CONFIG / 'jaeger-ui.json'}",
        f"--query.http-server.host-port={query}",
        # Nothing uses the rest, but each would otherwise listen on a fixed port of every interface.
        f"--query.grpc-server.host-port={query_grpc}",
        f"--admin.http.host-port={admin}",
        f"--collector.grpc-server.host-port={grpc}",
        f"--reporter.grpc.host-port={grpc}",
        f"--collector.http-server.host-port={thrift}",
        f"--http-server.host-port={sampling}",
        f"--processor.jaeger-binary.server-host-port={binary}",
        f"--processor.jaeger-compact.server-host-port={compact}",
        f"--processor.zipkin-compact.server-host-port={zipkin}",
    ]
    variables = {"SPAN_STORAGE_TYPE": "grpc-plugin", "JAEGER_DISABLED": "true"}  # The second stops self-tracing.
    with Server(command, lambda: fetch(f"http://{query}/api/services"), variables):
        yield f"http://{query}"
