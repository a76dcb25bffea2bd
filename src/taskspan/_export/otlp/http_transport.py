"""One OTLP request and its result. HTTP is here, and gRPC in a module of its own."""

import gzip
import zlib
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from enum import Enum, auto
from typing import Protocol

import requests
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from taskspan._base import clock
from taskspan._export.otlp.config import Endpoint


class Outcome(Enum):
    """The kinds of response that the sender treats differently, whatever the protocol."""

    ACCEPTED = auto()
    REFUSED = auto()
    """Something in the request will never be accepted."""
    REFUSES_ALL = auto()
    """A lone span was refused, and an empty request was not accepted either. That points to the set-up."""
    BUSY = auto()
    FAILED = auto()
    """An error inside the endpoint, or no response in time. The request may be the cause."""
    UNREACHABLE = auto()
    UNAUTHORIZED = auto()
    NOT_OTLP = auto()
    """The server does not take this signal over this protocol."""
    TLS_FAILED = auto()


ADVICE = {
    Outcome.REFUSED: "Its log says why. It may need a header in OTEL_EXPORTER_OTLP_HEADERS.",
    Outcome.REFUSES_ALL: "It takes not even an empty request. Check OTEL_EXPORTER_OTLP_HEADERS, and see its log.",
    Outcome.BUSY: "It is overloaded or cannot reach its own back end; see its log.",
    Outcome.FAILED: "See its log, or raise OTEL_EXPORTER_OTLP_TIMEOUT.",
    Outcome.UNREACHABLE: "Start the collector, or check the port: 4318 is for http/protobuf and 4317 for grpc.",
    Outcome.UNAUTHORIZED: "Check the credentials in OTEL_EXPORTER_OTLP_HEADERS.",
    Outcome.NOT_OTLP: "The URL must be that of an OTLP receiver, as a rule on port 4318, or 4317 for grpc.",
    Outcome.TLS_FAILED: "Check the URL's scheme, and the files in OTEL_EXPORTER_OTLP_CERTIFICATE and _CLIENT_*.",
}


@dataclass(frozen=True)
class Result:
    """What came of one request. `retry_after` is the seconds that the endpoint asked us to wait."""

    outcome: Outcome
    summary: str
    """In our own words, since what an endpoint or a library says may quote content or a credential."""
    body: bytes = b""
    retry_after: float = 0

    @property
    def is_transient(self) -> bool:
        """Whether the endpoint may well accept the same request in a moment."""
        return self.outcome in (Outcome.BUSY, Outcome.FAILED)

    @property
    def may_be_due_to_a_span(self) -> bool:
        """Whether a span in the request may have caused a failure that is no plain refusal."""
        if self.outcome is Outcome.BUSY:
            # Jaeger says that it is busy when its storage fails on one span. A time to wait is a sign of real load.
            return self.retry_after <= 0
        # Some receivers never take an empty request, however well they are set up.
        return self.outcome in (Outcome.FAILED, Outcome.REFUSES_ALL)

    @property
    def rejected(self) -> int:
        """The spans or metric points left out of a partial success. The responses for both have one layout."""
        with suppress(DecodeError):
            return max(ExportTraceServiceResponse.FromString(self.body).partial_success.rejected_spans, 0)
        return 0


class Transport(Protocol):
    def send(self, payload: bytes) -> Result:
        """Make one attempt, within the endpoint's timeout."""


# Any other status keeps the spans, since they were not the cause.
_OUTCOMES = {
    **dict.fromkeys((400, 413, 422), Outcome.REFUSED),
    **dict.fromkeys((401, 402, 403, 407), Outcome.UNAUTHORIZED),
    **dict.fromkeys((429, 502, 503), Outcome.BUSY),
    **dict.fromkeys((408, 500, 504), Outcome.FAILED),
    501: Outcome.NOT_OTLP,
}


class HTTPTransport:
    """A `Transport` that posts protobuf over HTTP, and keeps its connection between requests."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._session = requests.Session()

    def send(self, payload: bytes) -> Result:
        endpoint = self._endpoint
        headers = {"user-agent": "taskspan", **endpoint.headers, "content-type": "application/x-protobuf"}
        if endpoint.compression != "none":
            headers["content-encoding"] = endpoint.compression
            payload = gzip.compress(payload, 6) if endpoint.compression == "gzip" else zlib.compress(payload)
        client_certificate: str | tuple[str, str] | None = endpoint.client_certificate
        if endpoint.client_certificate and endpoint.client_key:
            client_certificate = (endpoint.client_certificate, endpoint.client_key)
        try:
            response = self._session.post(
                endpoint.url.geturl(),
                data=payload,
                headers=headers,
                timeout=endpoint.timeout,
                verify=endpoint.certificate or True,
                cert=client_certificate,
                # A redirect would take spans and headers elsewhere, or turn into a GET whose 200 means nothing.
                allow_redirects=False,
            )
        except requests.exceptions.SSLError:
            return Result(Outcome.TLS_FAILED, "the TLS handshake failed")
        except requests.ReadTimeout:
            return Result(Outcome.FAILED, f"no answer in {endpoint.timeout:g} s")
        except (requests.RequestException, ValueError):
            return Result(Outcome.UNREACHABLE, "no connection")
        except OSError:
            return Result(Outcome.TLS_FAILED, "a certificate file cannot be read")
        return _read(response)


def _read(response: requests.Response) -> Result:
    """Classify a response by its status, and by its body where the status misleads."""
    status = response.status_code
    if 200 <= status < 300:
        # Jaeger's UI, like most single-page sites, answers any path with 200 and its page.
        if "html" in response.headers.get("content-type", "") and response.content.lstrip().startswith(b"<"):
            return Result(Outcome.NOT_OTLP, "it answers with a web page")
        return Result(Outcome.ACCEPTED, f"HTTP {status}", response.content)
    if status == 400 and b"HTTPS" in response.content:
        return Result(Outcome.TLS_FAILED, "it expects https")
    fallback = Outcome.BUSY if status >= 500 else Outcome.NOT_OTLP
    retry_after = _seconds(response.headers.get("retry-after", ""))
    return Result(_OUTCOMES.get(status, fallback), f"HTTP {status}", retry_after=retry_after)


def _seconds(retry_after: str) -> float:
    """Return the wait in a `Retry-After` header, which holds seconds or a date. Anything else gives 0."""
    with suppress(ValueError):
        return int(retry_after)
    with suppress(ValueError, OverflowError):
        return parsedate_to_datetime(retry_after).timestamp() - clock.now()
    return 0
