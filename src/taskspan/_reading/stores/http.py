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

from taskspan._files.json_documents import MAX_DOCUMENT_CHARACTERS
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.stores.formats import NoTraceError, read_spans
from taskspan._reading.tree.span import Span

SEARCH_LIMIT = 1000
"""The most traces that one search asks for."""

Window = tuple[int, int]
"""The start and the end of a search, in Unix seconds."""

_TIMEOUT_SECONDS = 30
_HEADER = re.compile(r"\s*([\w!#$%&'*+.^`|~-]+)\s*[:=]\s*([ -~]*?)\s*", re.ASCII)
# What follows the base in a URL copied from the browser or from an API call.
_PAGE = re.compile(r"(/search|/trace/[^/]+|/api(/v[23])?(/traces(/[^/]+)?|/search)?)?/*$")


class HttpResponse(Struct):
    status: int
    body: bytes

    @property
    def is_json(self) -> bool:
        """Jaeger answers an unknown path with its UI's page, and status 200."""
        return self.body.lstrip()[:1] == b"{"

    def json(self) -> dict[str, Any]:
        try:
            return dict(json.loads(self.body)) if self.is_json else {}
        except (ValueError, RecursionError):
            return {}


class _HttpSession(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        # Without an `auth`, an entry in ~/.netrc would replace the Authorization header that the user gave.
        self.auth = lambda request: request
        # A company's own certificate authority is usually in the system's store, and not in the bundled one.
        system = ssl.get_default_verify_paths()
        self.verify = system.cafile or True

    def get_redirect_target(self, resp: requests.Response) -> None:
        """A redirect would hand the gateway's headers to another host, and it usually leads to a login page."""


class Client:
    def __init__(self, url: str, headers: Sequence[str], diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        try:
            parts = urlsplit(url)
        except ValueError:
            raise ReadError("the back end's URL is malformed") from None
        self.base = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{_PAGE.sub('', parts.path, count=1)}"
        self._headers = {"Accept": "application/json"}
        if parts.username:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        for header in headers:
            if not (found := _HEADER.fullmatch(header)):
                raise ReadError("--header takes 'Name: value', in ASCII and on one line")
            self._headers[found[1]] = found[2]
        self._session = _HttpSession()

    def get(self, path: str, parameters: Mapping[str, str | int] | None = None) -> HttpResponse:
        """Raises `ReadError` where asking for another path would not help."""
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
        """The limit applies to the bytes after decompression."""
        body = bytearray()
        for chunk in received.iter_content(1 << 16):
            body += chunk
            if len(body) > MAX_DOCUMENT_CHARACTERS:
                limit = MAX_DOCUMENT_CHARACTERS // 10**6
                raise ReadError(f"the response of {self.base} passes the limit of {limit} MB of JSON")
        return bytes(body)

    def has_path(self, response: HttpResponse) -> bool:
        """Whether the back end knows the path that was asked for. Raises `ReadError` for any other failure."""
        if response.status not in (200, 404, 405, 501):
            raise self.failure(response)
        return response.status == 200 and response.is_json

    def spans_in(self, response: HttpResponse) -> list[Span]:
        try:
            batches = read_spans(io.BufferedReader(io.BytesIO(response.body)), self.base, self._diagnostics)
            return [span for spans in batches for span in spans]
        except NoTraceError:
            # Protobuf's JSON leaves out an empty list, and Go writes one as null.
            empty = response.json()
            if response.body.strip() == b"{}" or ({"data", "result"} & empty.keys() and not any(empty.values())):
                return []
            raise

    def warn_of_cap(self, search: str, count: int) -> None:
        self._diagnostics.warn(
            f"{self.base} capped {search} at {count:,} traces, so this is only part of the data: "
            "narrow it with --service, or in list and stats with --since, --until, --user or --where"
        )

    def failure(self, response: HttpResponse) -> ReadError:
        said = " ".join(response.body[:200].decode(errors="replace").split())
        return ReadError(f"{self.base} answered {response.status}{f': {said}' if said and said[0] != '<' else ''}")


def _cause(error: BaseException) -> str:
    """The innermost error has the reason. Those around it repeat the URL."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return str(getattr(error, "strerror", None) or error)
