"""An OTLP receiver on a real socket, which can be made to fail."""

import contextlib
import gzip
import http.server
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.servers import free_addresses

_CODES = {
    400: grpc.StatusCode.INVALID_ARGUMENT,
    401: grpc.StatusCode.UNAUTHENTICATED,
    404: grpc.StatusCode.UNIMPLEMENTED,
    429: grpc.StatusCode.UNAVAILABLE,
    500: grpc.StatusCode.INTERNAL,
    503: grpc.StatusCode.UNAVAILABLE,
}


def spans_in(request):
    return [span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans]


class Receiver:
    """It listens only within `with receiver.up():`. `answer` gives the HTTP status for a request's spans."""

    def __init__(self, protocol="http/protobuf"):
        self.protocol = protocol
        (self.address,) = free_addresses(1)
        self.url = f"http://{self.address}"
        self.answer = lambda spans: 200
        self.takes_metrics = True
        self.reply = self.metrics_reply = b""
        self._latest = {}
        self.spans, self.bodies, self.headers, self.metrics = [], [], [], []

    @property
    def names(self):
        return sorted(span.name for span in self.spans)

    def dropped(self):
        """The last count of dropped spans, by reason."""
        points = [p for each in self.metrics if each.name == "taskspan.export.dropped" for p in each.sum.data_points]
        return {point.attributes[0].value.string_value: point.as_int for point in points}

    def count(self, histogram):
        """The measurements in a histogram, summed over the latest report of each process."""
        found = [metric for (_, name), metric in self._latest.copy().items() if name == histogram]
        return sum(point.count for metric in found for point in metric.histogram.data_points)

    def reply_to(self, path):
        return self.metrics_reply if "metrics" in path else self.reply

    def take(self, path, body, headers):
        if "metrics" in path:
            request = ExportMetricsServiceRequest.FromString(body)
            for each in request.resource_metrics:
                instance = {a.key: a.value.string_value for a in each.resource.attributes}.get("service.instance.id")
                for metric in (metric for scope in each.scope_metrics for metric in scope.metrics):
                    self.metrics.append(metric)
                    self._latest[instance, metric.name] = metric
            return 200 if self.takes_metrics else 404
        spans = spans_in(ExportTraceServiceRequest.FromString(body))
        self.headers.append({name.lower(): value for name, value in headers})
        status = 400 if len(body) > 4 * 2**20 else self.answer(spans)
        if status == 200:
            self.spans += spans
            self.bodies.append(body)
        return status

    def up(self, tls=None):
        return self._grpc() if self.protocol == "grpc" else self._http(tls)

    @contextlib.contextmanager
    def _http(self, tls):
        receiver = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                body = gzip.decompress(body) if self.headers["Content-Encoding"] == "gzip" else body
                status = receiver.take(self.path, body, self.headers.items())
                with contextlib.suppress(OSError):
                    self.send_response(status)
                    self.send_header("Content-Type", "application/x-protobuf")
                    self.send_header("Content-Length", str(len(receiver.reply_to(self.path))))
                    self.end_headers()
                    self.wfile.write(receiver.reply_to(self.path))

            def log_message(self, *args):
                pass

        with http.server.ThreadingHTTPServer(("127.0.0.1", int(self.address.split(":")[1])), Handler) as server:
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            try:
                yield self
            finally:
                server.shutdown()

    @contextlib.contextmanager
    def _grpc(self):
        receiver = self

        class Handler(grpc.GenericRpcHandler):
            def service(self, details):
                def export(body, context):
                    status = receiver.take(details.method, body, details.invocation_metadata)
                    return receiver.reply_to(details.method) if status == 200 else context.abort(_CODES[status], "no")

                return grpc.unary_unary_rpc_method_handler(export)

        server = grpc.server(ThreadPoolExecutor(8), [Handler()])
        server.add_insecure_port(self.address)
        server.start()
        try:
            yield self
        finally:
            server.stop(0).wait()
