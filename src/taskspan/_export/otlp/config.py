"""Where and how to send, from arguments and the `OTEL_*` variables."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from taskspan._base.environment import positive_variable, variable
from taskspan._base.guard import warn_once

Signal = Literal["traces", "metrics"]

HTTP = "http/protobuf"
GRPC = "grpc"
MAX_TIMEOUT_SECONDS = 60
EXPORTERS = {"traces": ("none", "otlp", "taskspan_otlp", "taskspan_jsonl"), "metrics": ("none", "otlp")}
UNSUPPORTED = re.compile(
    r"""
    OTEL_(
        BSP_.*                    # OTEL_BSP_MAX_QUEUE_SIZE
        | CONFIG_FILE
        | EXPORTER_PROMETHEUS_.*  # OTEL_EXPORTER_PROMETHEUS_PORT
        | PYTHON_(ID_GENERATOR | (TRACER|METER)_CONFIGURATOR | EXPORTER_.*)
    )
    """,
    re.VERBOSE,
)
"""The variables that the stock pipelines honour and `configure()` does not."""

_PREFIX = "OTEL_EXPORTER_OTLP_"
_HEADER_NAME = re.compile(r"[a-z0-9!#$%&'*+.^_`|~-]+")
_HEADER_VALUE = re.compile(r"[\t -~]*")
_TENANT_HEADER = re.compile(r"tenant|^x-scope-orgid$")
_PROJECT_HEADER = re.compile(
    r"""
    project | experiment | dataset | space                # x-honeycomb-dataset
    | organi[sz]ation | \borg(id)?\b | account            # x-org-id
    | database | db-name | table | stream | log-group     # x-greptime-db-name
    | ml-app | bt-parent                                  # x-bt-parent
    """,
    re.VERBOSE,
)
_CREDENTIAL_HEADER = re.compile(r"auth|key|token|secret|password|signature|credential")
_URL_RULE = "a base URL that starts with http:// or https://, such as http://localhost:4318"


@dataclass(frozen=True)
class Endpoint:
    """Where one signal is sent, and how. The URL and the headers stay out of `repr`, as they may hold a credential."""

    signal: Signal
    protocol: str
    url: SplitResult = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    timeout: float
    compression: str
    certificate: str | None
    client_certificate: str | None
    client_key: str | None

    @property
    def address(self) -> str:
        """The host and the port, as in `localhost:4318` or `[::1]:4318`."""
        host = self.url.hostname or ""
        if ":" in host:
            host = f"[{host}]"
        return f"{host}:{self._port()}"

    @property
    def label(self) -> str:
        """The name for messages. The other parts of a URL can hold a credential."""
        return f"{self.url.scheme}://{self.address}"

    @property
    def identity(self) -> str:
        """A digest that is equal for endpoints that are one destination: the same URL, tenant and project."""
        return self._digest(name for name in self.headers if _TENANT_HEADER.search(name) or _chooses_project(name))

    @property
    def older_identity(self) -> str:
        """The identity in taskspan 0.2 and before, which left out the project."""
        return self._digest(filter(_TENANT_HEADER.search, self.headers))

    @property
    def account(self) -> int:
        """A number that tells apart senders with different credentials.

        The hash is slow and has only 32 bits, so that it gives no credential away.
        """
        secret = ascii((self.url.username, self.url.password, sorted(self.headers.items())))
        salt = self.older_identity.encode()
        digest = hashlib.pbkdf2_hmac("sha256", secret.encode(), salt, iterations=2000, dklen=4)
        return int.from_bytes(digest)

    def _port(self) -> int:
        if self.url.port:
            return self.url.port
        if self.url.scheme == "https":
            return 443
        return 80 if self.protocol == HTTP else 4317

    def _digest(self, header_names: Iterable[str]) -> str:
        headers = sorted((name, self.headers[name]) for name in header_names)
        parts = (self.label, self.url.path, self.url.query, headers)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


def _chooses_project(header_name: str) -> bool:
    """Return whether a header names a project at the back end. A project's key is a credential, and does not count."""
    if _CREDENTIAL_HEADER.search(header_name):
        return False
    return bool(_PROJECT_HEADER.search(header_name.replace("_", "-")))


def resolve(
    signal: Signal, url: str | None = None, protocol: str | None = None, headers: Mapping[str, str] | None = None
) -> Endpoint:
    """Return the endpoint of `signal`, from the arguments, then the variables, then OpenTelemetry's defaults.

    A wrong argument raises `ValueError`. A wrong variable gets a warning, and the default is taken.
    """
    if protocol not in (None, HTTP, GRPC):
        raise ValueError(f"protocol must be {HTTP!r} or {GRPC!r}; got {protocol!r}")
    protocol = protocol or _choice(signal, "PROTOCOL", (HTTP, GRPC))
    if url is None:
        local = "http://localhost:4318" if protocol == HTTP else "http://localhost:4317"
        parsed = _from_variables(signal, protocol) or _parse(local, signal, protocol)
    else:
        parsed = _parse(url, signal, protocol)
    if parsed is None:
        raise ValueError(f"endpoint must be {_URL_RULE}")
    return Endpoint(
        signal=signal,
        protocol=protocol,
        url=parsed,
        headers=_header_variable(signal) | _header_argument(headers),
        timeout=_timeout(signal),
        compression=_choice(signal, "COMPRESSION", ("none", "gzip", "deflate")),
        certificate=_value(signal, "CERTIFICATE") or None,
        client_certificate=_value(signal, "CLIENT_CERTIFICATE") or None,
        client_key=_value(signal, "CLIENT_KEY") or None,
    )


def is_set(signal: Signal, protocol: str | None = None) -> bool:
    """Whether a variable names a usable endpoint for `signal`."""
    if not _value(signal, "ENDPOINT"):
        return False
    return _from_variables(signal, protocol or _choice(signal, "PROTOCOL", (HTTP, GRPC))) is not None


def exporters(signal: Signal) -> set[str]:
    """The supported names in `OTEL_TRACES_EXPORTER` or `OTEL_METRICS_EXPORTER`. Any other name gets a warning."""
    name = f"OTEL_{signal.upper()}_EXPORTER"
    known = EXPORTERS[signal]
    named = set()
    for entry in variable(name).lower().split(","):
        # The stock launcher also takes `otlp_proto_http` and `otlp_proto_grpc`.
        exporter, _, _ = entry.strip().partition("_proto_")
        if exporter:
            named.add(exporter)
    unknown = ", ".join(sorted(named.difference(known)))
    if unknown:
        warn_once(name, "taskspan ignores %s in %s: configure() supports only %s.", unknown, name, ", ".join(known))
    if "none" in named:
        return {"none"}
    return named.intersection(known)


def _timeout(signal: Signal) -> float:
    name = _name_of(signal, "TIMEOUT")
    seconds = positive_variable(name) or 10
    if seconds > MAX_TIMEOUT_SECONDS:
        message = "taskspan caps %s=%g at %d: it is in seconds, as in Python's exporters, and not in milliseconds."
        warn_once(name, message, name, seconds, MAX_TIMEOUT_SECONDS)
    return min(seconds, MAX_TIMEOUT_SECONDS)


def _name_of(signal: Signal, setting: str) -> str:
    """Return the name of the variable that decides a setting: the signal's own if set, and else the general one."""
    specific = f"{_PREFIX}{signal.upper()}_{setting}"
    return specific if variable(specific) else _PREFIX + setting


def _value(signal: Signal, setting: str) -> str:
    return variable(_name_of(signal, setting))


def _choice(signal: Signal, setting: str, allowed: tuple[str, ...]) -> str:
    """Return a setting that must be one of `allowed`, the first of which is the default."""
    value = _value(signal, setting).lower() or allowed[0]
    if value in allowed:
        return value
    name = _name_of(signal, setting)
    warn_once(name, "taskspan uses %s, since %s=%r is not one of: %s.", allowed[0], name, value, ", ".join(allowed))
    return allowed[0]


def _from_variables(signal: Signal, protocol: str) -> SplitResult | None:
    name = _name_of(signal, "ENDPOINT")
    text = variable(name)
    # The general variable holds a base URL, and a signal's own variable holds the whole URL.
    parsed = _parse(text, signal, protocol, is_base=name == _PREFIX + "ENDPOINT")
    if text and not parsed:
        warn_once(name, "taskspan ignores %s: it must be %s.", name, _URL_RULE)
    return parsed


def _parse(text: object, signal: Signal, protocol: str, *, is_base: bool = True) -> SplitResult | None:
    """Return the URL to send to, or `None` if `text` is no usable URL. A base URL gets the signal's path added."""
    if not isinstance(text, str):
        return None
    text = text.strip()
    if protocol == GRPC and "://" not in text:
        is_insecure = _value(signal, "INSECURE").lower() == "true"
        scheme = "http" if is_insecure else "https"
        text = f"{scheme}://{text}"
    try:
        url = urlsplit(text)
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or re.search(r"\s", text):
            return None
    except ValueError:
        return None
    if protocol == GRPC:
        return url._replace(path="", query="", fragment="")
    if is_base:
        # People paste the URL that the official HTTP exporter takes, which has the path already.
        base_path = url.path.rstrip("/").removesuffix("/v1/traces")
        return url._replace(path=f"{base_path}/v1/{signal}")
    return url


def _is_header(name: str, value: str) -> bool:
    return bool(_HEADER_NAME.fullmatch(name) and _HEADER_VALUE.fullmatch(value))


def _header_argument(headers: Mapping[str, str] | None) -> dict[str, str]:
    """Check the `headers` argument, and return it with its names in lower case."""
    if headers is None:
        return {}
    rule = "headers must map HTTP header names to strings of printable ASCII"
    if not isinstance(headers, Mapping):
        raise ValueError(rule)
    if not all(isinstance(name, str) and isinstance(value, str) for name, value in headers.items()):
        raise ValueError(rule)
    normalized = {name.strip().lower(): value.strip() for name, value in headers.items()}
    if not all(_is_header(name, value) for name, value in normalized.items()):
        raise ValueError(rule)
    return normalized


def _header_variable(signal: Signal) -> dict[str, str]:
    """Parse the headers' variable. The official parser is not used: it logs a malformed entry, credential and all."""
    headers = {}
    for entry in filter(str.strip, _value(signal, "HEADERS").split(",")):
        name, equals, value = (unquote(part).strip() for part in entry.partition("="))
        if equals and _is_header(name.lower(), value):
            headers[name.lower()] = value
        else:
            source = _name_of(signal, "HEADERS")
            warn_once(source, "taskspan ignores an entry of %s: the form is name=value,name=value.", source)
    return headers
