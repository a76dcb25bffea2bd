"""Where a value ends once its start is known, and whether it is a secret or only stands in for one."""

import re
from collections.abc import Iterator

from taskspan._content.rules import personal
from taskspan._content.rules.text import Hit

# A quote, with the backslashes of up to three rounds of escaping.
QUOTE = re.compile(r"\\{0,7}[\"'`]")
# This quote closes a string that ends with the key, as in {"prompt": "Password: "}.
_CLOSING_QUOTE = re.compile(r"(?<![\"']:)(?<![\"']: )\"(?:[,}\])]|\Z)")
BARE = re.compile(
    r"""
    (?:
        (?! [&;,][\w-]{1,40}[=:] | \\+\" | </ | <[A-Z_]+: )     # not the next key, a quote, a tag or a pseudonym
        [^\s\"]                                                 # one character of hunter2
    ){1,4096}
    """,
    re.VERBOSE,
)
_BRACKET_OR_STRING = re.compile(r"[\[\]{}()]|\"[^\"\n]*\"|'[^'\n]*'")
# A JSON Schema, such as {"type": "string"}, describes a secret and is none.
_SCHEMA = re.compile(r"\{[^{}]{0,200}[\"']type\\*[\"']: ?\\*[\"'](?:string|integer|number|boolean|object|array)\b")
_NO_SECRET = re.compile(
    r"""
    (?i:true|false|null|none|nil|undefined|str|string|int|bool|bytes|required|optional)\Z
    | [\W_]+\Z                                              # ****
    | \$\{ | \{\{                                           # a template's placeholder
    | (?:os|self|process|settings|config)\.[A-Za-z_]        # settings.PASSWORD
    | [A-Za-z_.]+ [(\[] (?:[\"')] | [A-Za-z_]*\Z)           # getpass() or Optional[str]
    """,
    re.VERBOSE,
)
_NOT_A_WORD = re.compile(r"[0-9_@#$%^&*+=]|[a-z][A-Z]")
# Anything longer counts as a secret, so that no long stretch is read again from each key inside it.
_LONGEST_WORD = 80


def value_hits(kind: str, text: str, view: str, start: int, end: int, *, is_part: bool = False) -> Iterator[Hit]:
    """What to mask of a value whose kind and extent are known."""
    if kind == "SECRET":
        if end > start and view[start:end].lower() not in ("true", "false", "null", "none"):
            yield Hit(start, end, "SECRET", text[start:end])
    elif kind:
        yield from personal.hits(kind, view, start, end, is_part=is_part)


def is_placeholder(value: str) -> bool:
    """Tell whether a value without quotes is code or a blank that stands in for a secret."""
    return len(value) <= _LONGEST_WORD and _NO_SECRET.match(value) is not None


def is_no_word(view: str, start: int, end: int) -> bool:
    """Tell whether a value is unlike a word of prose: very long, or with a digit, a symbol or a capital inside it."""
    return end - start > _LONGEST_WORD or _NOT_A_WORD.search(view, start, end) is not None


def quoted_span(view: str, quote: re.Match[str], limit: int | None = None) -> tuple[int, int] | None:
    """The inside of the string that `quote` opens, however often it was escaped, or up to `limit` if it was cut."""
    if limit is None:
        limit = len(view)
    depth = len(quote[0])
    start = end = quote.end()
    if _CLOSING_QUOTE.match(view, quote.start()):
        return None
    while (end := view.find(quote[0][-1], end, limit)) >= 0:
        # A closing quote has as many backslashes as the opening one, besides any escaped backslashes before it.
        ahead = view[max(start, end - 64) : end]
        backslashes = len(ahead) - len(ahead.rstrip("\\"))
        # With fewer of them, the quote closes the string that this one is in.
        if backslashes % (2 * depth) == depth - 1 or backslashes < depth - 1:
            end -= min(backslashes, depth - 1)
            break
        end += 1
    if end < 0:
        end = limit
    return (start, end) if end > start else None


def bracketed_span(view: str, start: int) -> tuple[int, int] | None:
    """Return the span from the bracket at `start` to its match, or to the end of a text that was cut."""
    if _SCHEMA.match(view, start) or view[start : start + 2] in ("{}", "[]", "()"):
        return None
    depth = 0
    for match in _BRACKET_OR_STRING.finditer(view, start):
        if match[0] in "[{(":
            depth += 1
        elif match[0] in "]})":
            depth -= 1
        if depth == 0:
            return start, match.end()
    return start, len(view)


def bare_span(view: str, start: int, pattern: re.Pattern[str] = BARE, stops: str = "") -> tuple[int, int] | None:
    """Return the span of a secret without quotes, up to any of `stops`. A placeholder or code gives `None`."""
    match = pattern.match(view, start)
    if not match:
        return None
    value = match[0]
    if stops:
        # In JSON, the value ends at the next comma or closing bracket.
        stop = f"[{re.escape(stops)}]"
        value = re.split(stop, value)[0]
    else:
        value = value.rstrip(" ,;.'`)}]\\")
    if not value or is_placeholder(value):
        return None
    return start, start + len(value)
