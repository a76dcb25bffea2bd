"""OTLP over gRPC. Imported only when it is used, since `grpc` is slow to load and starts threads of its own."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo  # type: ignore[import-untyped, unused-ignore]
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped, unused-ignore]

from taskspan._export.otlp.config import Endpoint
from taskspan._export.otlp.http_transport import Outcome, Result

_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "metrics": "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
}
_COMPRESSIONS = {"gzip": grpc.Compression.Gzip, "deflate": grpc.Compression.Deflate}
_OUTCOMES = {
    grpc.StatusCode.INVALID_ARGUMENT: Outcome.REFUSED,
    grpc.StatusCode.UNAVAILABLE: Outcome.BUSY,
    grpc.StatusCode.RESOURCE_EXHAUSTED: Outcome.BUSY,
    grpc.StatusCode.UNAUTHENTICATED: Outcome.UNAUTHORIZED,
    grpc.StatusCode.PERMISSION_DENIED: Outcome.UNAUTHORIZED,
    grpc.StatusCode.UNIMPLEMENTED: Outcome.NOT_OTLP,
    grpc.StatusCode.NOT_FOUND: Outcome.NOT_OTLP,
}


class GRPCTransport:
    """A `Transport` over gRPC, whose channel is opened by the first request and again after an outage."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._channel: grpc.Channel | None = None

    def send(self, payload: bytes) -> Result:
        endpoint = self._endpoint
        try:
            channel = self._channel or self._open()
        except OSError:
            return Result(Outcome.TLS_FAILED, "a certificate file cannot be read")
        self._channel = channel
        export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(_METHODS[endpoint.signal])
        try:
            body = export(payload, timeout=endpoint.timeout, metadata=tuple(endpoint.headers.items()))
        except ValueError:
            return Result(Outcome.UNAUTHORIZED, "a header is not allowed in gRPC")
        except grpc.RpcError as error:
            if error.code() is grpc.StatusCode.UNAVAILABLE:
                # A channel's own pause before it connects again grows to two minutes.
                self._channel = None
                channel.close()
            return _read(error)
        return Result(Outcome.ACCEPTED, "gRPC OK", body)

    def _open(self) -> grpc.Channel:
        endpoint = self._endpoint
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.primary_user_agent", "taskspan")]
        compression = _COMPRESSIONS.get(endpoint.compression)
        if endpoint.url.scheme == "http":
            return grpc.insecure_channel(endpoint.address, options, compression)
        credentials = grpc.ssl_channel_credentials(
            root_certificates=_contents(endpoint.certificate),
            private_key=_contents(endpoint.client_key),
            certificate_chain=_contents(endpoint.client_certificate),
        )
        return grpc.secure_channel(endpoint.address, credentials, options, compression)


def _contents(path: str | None) -> bytes | None:
    return Path(path).read_bytes() if path else None


def _read(error: grpc.RpcError) -> Result:
    """Classify a failed call by its status code, and by its message where the code is ambiguous."""
    code = error.code()
    details = (error.details() or "").lower()
    outcome = _OUTCOMES.get(code, Outcome.FAILED)
    # gRPC has one code for overload and for size, and one for a busy server and every way of not connecting.
    if code is grpc.StatusCode.RESOURCE_EXHAUSTED and "larger than max" in details:
        outcome = Outcome.REFUSED
    elif code is grpc.StatusCode.UNAVAILABLE and ("ssl" in details or "tls" in details):
        outcome = Outcome.TLS_FAILED
    elif code is grpc.StatusCode.UNAVAILABLE and ("connect" in details or "resol" in details):
        outcome = Outcome.UNREACHABLE
    return Result(outcome, f"gRPC {code.name}", retry_after=_retry_after(error))


def _retry_after(error: grpc.RpcError) -> float:
    """Return the seconds that the server asked us to wait, or 0 if it named none."""
    info = RetryInfo()
    with suppress(DecodeError):
        trailers: Any = error.trailing_metadata() or ()
        status = Status.FromString(dict(trailers).get("grpc-status-details-bin", b""))
        for detail in status.details:
            detail.Unpack(info)
    return float(info.retry_delay.seconds + info.retry_delay.nanos / 1e9)
