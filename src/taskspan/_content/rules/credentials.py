"""Credentials that their own form gives away: API keys, JWTs, bearer tokens, signed URLs and private keys."""

import re
import string
from collections.abc import Iterator

from taskspan._content.rules.text import Hit, before

# `_TOKEN_SHAPE` turns each character that a token may hold into "a", so that `find` can look for a long word.
_TOKEN_BYTES = (string.ascii_lowercase + "0_.-").encode()
_TOKEN_SHAPE = bytes(ord("a" if byte in _TOKEN_BYTES else " ") for byte in range(256))
_SHORTEST_TOKEN = b"a" * 16

_API_KEYS = (
    r"sk-ant-[\w-]{8,}",  # Anthropic
    r"sk-(?=[\w-]{0,60}[0-9A-Z])[\w-]{16,}|sk-[a-z]{20,}",  # OpenAI and the many that follow it
    r"(?:[sr]k_(?:live|test)|whsec)_\w{8,}",  # Stripe
    r"gh[pousr]_\w{20,}|github_pat_\w{20,}|gl(?:pat|ptt|rt|dt)-[\w-]{16,}",  # GitHub, GitLab
    r"(?:xox[a-z]|xapp)-[\w-]{10,}",  # Slack
    r"(?:AKIA|ASIA|ABIA|ACCA)[0-9A-Z]{16}(?![0-9A-Za-z])",  # AWS
    r"AIza[\w-]{30,}|ya29\.[\w.-]{20,}|GOCSPX-[\w-]{20,}",  # Google
    r"SG\.[\w-]{16,64}\.[\w-]{16,}|SK[0-9a-f]{32}|key-[0-9a-f]{32}",  # SendGrid, Twilio, Mailgun
    r"(?:hf|npm|gsk|r8|shp(?:at|ca|pa|ss)|dop_v1|lin_api|ntn|sbp|glsa)_[0-9A-Za-z]{28,}\w*",
    r"(?:xai|pplx|tvly)-[0-9A-Za-z]{28,}|pypi-AgE[\w-]{40,}|hv[sb]\.[\w-]{24,}|dapi[0-9a-f]{32}",
)
_TOKEN = re.compile(
    rf"""
    (?<![0-9A-Za-z])
    (?:
        (?P<JWT> eyJ[\w-]{{6,}} (?:\.[\w-]*){{2}} (?:\.[\w-]+){{0,2}})      # eyJhbGciOi.eyJzdWIi.c2ln
        | (?P<API_KEY>{"|".join(_API_KEYS)})
        | eyJ[\w-]*     # consumed, so that a long run of false starts is read once and not once for each
    )
    """,
    re.ASCII | re.VERBOSE,
)
_BEARER_SHAPE = re.compile(rb"bearer[ \t]{1,4}([a-z0._~+/-]{6,})")
# The end of a signed URL's parameter, such as X-Goog-Signature=, Azure's sig= or Akamai's hmac=.
_SIGNATURE_SHAPE = re.compile(rb":(?:(?<=signature:)|(?<=[^a-z]sig:)|(?<=[^a-z]hmac:))(?=[a-z0%+/_~-]{8})")
_SIGNATURE = re.compile(r"=([\w%+/=~-]+)", re.ASCII)
_PARAMETER_BEFORE = re.compile(r"[?&;~][\w-]+\Z")
_PADDING = re.compile(r"={0,2}")
_WORD = re.compile(r"[A-Za-z][a-z]{0,15}(?:[-/][a-z]{1,15})?")
_PRIVATE_KEY = re.compile(
    r"""
    -----BEGIN[ ] [A-Z0-9 ]{0,30} PRIVATE[ ]KEY (?:[ ]BLOCK)? -----     # -----BEGIN RSA PRIVATE KEY-----
    (?:
        [^-\"]* (?:-(?!----) [^-\"]*){0,400}
        -----END[ ] [A-Z0-9 ]{0,30} PRIVATE[ ]KEY (?:[ ]BLOCK)? -----
        # A key that lost its last line is still a key, as far as its text looks like headers or base64.
        | (?:[\s\\]+ (?:[\w-]+:[ ][^\r\n\"]* | [0-9A-Za-z+/=]{16,} | [0-9A-Za-z+/=]+(?![^\r\n\"])))*
    )
    """,
    re.VERBOSE,
)


def tokens(view: str, shape: bytes) -> Iterator[Hit]:
    """API keys and JWTs. Each is longer than nearly any word, so only long words are read."""
    words = shape.translate(_TOKEN_SHAPE)
    end = 0
    while (start := words.find(_SHORTEST_TOKEN, end)) >= 0:
        end = words.find(b" ", start)
        if end < 0:
            end = len(words)
        for match in _TOKEN.finditer(view, start, end):
            if match.lastgroup:
                yield Hit(*match.span(), match.lastgroup, match[0])


def bearer_tokens(view: str, shape: bytes) -> Iterator[Hit]:
    """Find what follows "Bearer", unless it is a plain word, as in "bearer authentication"."""
    for match in _BEARER_SHAPE.finditer(shape):
        start = match.start(1)
        token = view[start : match.end()].rstrip(".")
        if token and not _WORD.fullmatch(token):
            token += _PADDING.findall(view, match.end(), match.end() + 2)[0]
            yield Hit(start, start + len(token), "SECRET", token)


def url_signatures(view: str, shape: bytes) -> Iterator[Hit]:
    """Find the signature of a signed URL, with which anyone can use the URL."""
    done = 0
    for sign in _SIGNATURE_SHAPE.finditer(shape):
        if sign.start() < done or not _PARAMETER_BEFORE.search(before(view, sign.start())):
            continue
        match = _SIGNATURE.match(view, sign.start())
        if match:
            done = match.end()
            yield Hit(*match.span(1), "SECRET", match[1])


def private_keys(view: str) -> Iterator[Hit]:
    for match in _PRIVATE_KEY.finditer(view):
        yield Hit(*match.span(), "PRIVATE_KEY", "".join(match[0].split()))
