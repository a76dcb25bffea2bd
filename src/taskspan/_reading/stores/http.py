"""GET requests to a back end, with failures told in one line that holds no credential."""

import io
import json
import re
import ssl
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, unquote, urlsplit

import requests
from msgspec import Struct
from requests.adapters import HTTPAdapter
from urllib3.exceptions import InvalidHeader
from urllib3.util import Retry

from taskspan._files.json_documents import MAX_DOCUMENT_CHARACTERS
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.stores.formats import NoTraceError, read_spans
from taskspan._reading.tree.span import Span

_TIMEOUT_SECONDS = 30
_LONGEST_WAIT_SECONDS = 30
# Matches "X-Scope-OrgID: acme" or "X-Scope-OrgID=acme".
_HEADER = re.compile(
    r"""
    \s* ([\w!#$%&'*+.^`|~-]+)  # the name
    \s* [:=]
    \s* ([ -~]*?) \s*          # the value, in printable ASCII
    """,
    re.ASCII | re.VERBOSE,
)
# Matches what follows the base in a URL copied from the browser or from an API call, such as "/api/v3/traces".
_PAGE = re.compile(
    r"""
    ( /search
    | /trace/[^/]+
    | /api (/v[23])? (/traces (/[^/]+)? | /search)?
    )?
    /* $
    """,
    re.VERBOSE,
)


class ResponseTooLargeError(ReadError):
    """A response passes the size limit. A request for fewer traces may succeed."""


class HttpResponse(Struct):
    status: int
    body: bytes

    @property
    def is_json(self) -> bool:
        """Whether the body starts as a JSON object. Jaeger answers an unknown path with its UI and status 200."""
        return self.body.lstrip()[:1] == b"{"

    def json(self) -> dict[str, Any]:
        """Return the body as a JSON object, or an empty dictionary if the body is anything else."""
        try:
            return dict(json.loads(self.body)) if self.is_json else {}
        except (ValueError, RecursionError):
            return {}


class _Retry(Retry):
    def parse_retry_after(self, retry_after: str) -> float:
        """Limit the wait that a back end asks for. A header that cannot be read leaves the usual wait."""
        try:
            return min(super().parse_retry_after(retry_after), _LONGEST_WAIT_SECONDS)
        except InvalidHeader:
            return 0


# Only a busy back end is asked again, so that a wrong address or a search that times out fails at once.
_RETRY = _Retry(
    total=4,
    connect=0,
    read=False,
    other=0,
    status_forcelist=(429, 502, 503),
    backoff_factor=0.5,
    raise_on_status=False,
)


class _HttpSession(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        # Without an `auth`, an entry in ~/.netrc would replace the Authorization header that the user gave.
        self.auth = lambda request: request
        # A company's own certificate authority is usually in the system's store, and not in the bundled one.
        system = ssl.get_default_verify_paths()
        self.verify = system.cafile or True
        for scheme in ("http://", "https://"):
            self.mount(scheme, HTTPAdapter(max_retries=_RETRY))

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Follow no redirect. It would hand the gateway's headers to another host, and usually leads to a login."""


class Client:
    """Sends requests to one back end. A login in the URL becomes a header, so that `base` is safe to print."""

    def __init__(self, url: str, headers: Sequence[str], diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        try:
            parts = urlsplit(url)
        except ValueError:
            raise ReadError("the back end's URL is malformed") from None
        _, _, host = parts.netloc.rpartition("@")
        base_path = _PAGE.sub("", parts.path, count=1)
        self.base = f"{parts.scheme}://{host}{base_path}"
        self._headers = {"Accept": "application/json"}
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        for header in headers:
            match = _HEADER.fullmatch(header)
            if not match:
                raise ReadError("--header takes 'Name: value', in ASCII and on one line")
            name, value = match.groups()
            self._headers[name] = value
        self._session = _HttpSession()

    def get(self, path: str, parameters: Mapping[str, str | int] | None = None) -> HttpResponse:
        """Return the response, or raise `ReadError` for a failure that asking for another path would not mend."""
        try:
            with self._session.get(
                self.base + quote(path), params=parameters, headers=self._headers, timeout=_TIMEOUT_SECONDS, stream=True
            ) as received:
                response = HttpResponse(received.status_code, self._body(received))
        except (OSError, ValueError) as error:
            raise ReadError(f"cannot reach {self.base}: {_cause(error)}") from None
        if response.status in (401, 403, 407):
            raise ReadError(f"{self.base} answered {response.status}: give credentials with --header 'Name: value'")
        if 300 <= response.status < 400:
            raise ReadError(f"{self.base} redirects ({response.status}): give the final URL, or log in with --header")
        return response

    def _body(self, received: requests.Response) -> bytes:
        """Read the body up to a limit, which applies to the bytes after decompression."""
        body = bytearray()
        for chunk in received.iter_content(1 << 16):
            body += chunk
            if len(body) > MAX_DOCUMENT_CHARACTERS:
                limit = MAX_DOCUMENT_CHARACTERS // 10**6
                raise ResponseTooLargeError(f"the response of {self.base} passes the limit of {limit} MB of JSON")
        return bytes(body)

    def has_path(self, response: HttpResponse) -> bool:
        """Whether the back end knows the path that was asked for. Raises `ReadError` for any other failure."""
        if response.status not in (200, 404, 405, 501):
            raise self.failure(response)
        return response.status == 200 and response.is_json

    def spans_in(self, response: HttpResponse) -> list[Span]:
        """Decode the spans in a response. An empty answer gives none, and any other JSON raises `NoTraceError`."""
        try:
            batches = read_spans(io.BufferedReader(io.BytesIO(response.body)), self.base, self._diagnostics)
            return [span for spans in batches for span in spans]
        except NoTraceError:
            # Protobuf's JSON leaves out an empty list, and Go writes one as null.
            document = response.json()
            has_envelope = "data" in document or "result" in document
            if response.body.strip() == b"{}" or (has_envelope and not any(document.values())):
                return []
            raise

    def failure(self, response: HttpResponse) -> ReadError:
        """Return the error for an unexpected status, quoting the start of the body unless that is HTML."""
        message = f"{self.base} answered {response.status}"
        excerpt = " ".join(response.body[:200].decode(errors="replace").split())
        if excerpt and not excerpt.startswith("<"):
            message += f": {excerpt}"
        return ReadError(message)


def _cause(error: BaseException) -> str:
    """Return the message of the innermost error, since the errors around it only repeat the URL."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(getattr(error, "strerror", None) or error)
