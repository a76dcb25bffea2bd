"""Passwords that follow their keyword after only a space: in SQL, a Dockerfile and `.netrc`."""

import re
from collections.abc import Iterator

from taskspan._content.rules.key_names import KeyNames
from taskspan._content.rules.text import Hit
from taskspan._content.rules.values import QUOTE, bare_span, quoted_span

_BEFORE_PASSWORD = re.compile(
    r"""
    \b
    (?:
        (?i:password) [ ]+ (?='\w)                          # CREATE USER kim PASSWORD 'hunter2'
        | PASSWORD [ ]+ (?=')
        | IDENTIFIED (?:[ ]WITH[ ]\w{1,40})? [ ]BY [ ]+ (?=')
        | machine [ ] [\w.-]{1,255} \s+ login [ ] \S{1,255} \s+ password [ ]+
        | ENV [ ]+ (?P<variable>\w{1,100}) [ ]+             # ENV DB_PASSWORD hunter2
    )
    """,
    re.VERBOSE,
)


def may_occur_in(view: str, shape: bytes) -> bool:
    """Tell quickly whether a text has one of the keywords."""
    if "IDENTIFIED " in view or "ENV " in view:
        return True
    return shape.find(b"password '") >= 0 or "machine " in view


def hits(text: str, view: str, names: KeyNames) -> Iterator[Hit]:
    """Find the password in `IDENTIFIED BY 'hunter2'` and `machine shop.example login kim password hunter2`."""
    done = 0
    for match in _BEFORE_PASSWORD.finditer(view):
        if match.start() < done or (match["variable"] and names.kind_of(match["variable"]) != "SECRET"):
            continue
        quote = QUOTE.match(view, match.end())
        span = quoted_span(view, quote) if quote else bare_span(view, match.end())
        if span:
            start, done = span
            yield Hit(start, done, "SECRET", text[start:done])
