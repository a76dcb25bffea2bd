"""Values that their key gives away, in data or in text such as `password=hunter2` and `"last_name": "Ruiz"`."""

import re
from collections.abc import Iterator

from taskspan._content.rules import personal, tables
from taskspan._content.rules.key_names import NAMING_KEYS, VALUE_KEYS, KeyNames
from taskspan._content.rules.key_words import last_word
from taskspan._content.rules.text import QUOTED, Hit, before

# This reads the reversed text before a colon or an equals sign.
_KEY_BACKWARDS = re.compile(
    r"""
    [ \t]* \]?
    (?:
        [\"']\\* (?P<quoted>[^\"'\\\n]+) \\*[\"']       # "last_name" or ['last_name']
        | \*{0,2} (?P<bare>[\w .-]+)                    # last name, which may be bold in Markdown
    )
    """,
    re.VERBOSE,
)
# The start of `"name": "password", "value":`, where one key's value names the value of another.
_NAMING = rf"(?i)(?:{'|'.join(NAMING_KEYS)})[\\\"']*[:=][ \\\"']*([\w./-]+(?: [\w.-]+){{0,3}}?)"
_NAME_BEFORE_VALUE = re.compile(rf"{_NAMING}[\s\\\"',]+(?:old|new)?_?values?[\\\"' ]*\Z")
_NAME_IN_OBJECT = re.compile(rf"{_NAMING}\\*[\"']")
_VALUE_START = re.compile(
    r"""
    (?:[:=]>?)                          # a colon, an equals sign or an arrow
    (?:\*\*(?=[ ]))? [ \t]*             # the end of **Password:** in Markdown
    (?:\n\s{0,40}(?=[\"{\[]))?          # a line break before a string, an object or a list
    (?:[bru](?=[\"']))?                 # the prefix of b'...'
    """,
    re.VERBOSE,
)
# A quote, with the backslashes of up to three rounds of escaping.
_QUOTE = re.compile(r"\\{0,7}[\"'`]")
# This quote closes a string that ends with the key, as in {"prompt": "Password: "}.
_CLOSING_QUOTE = re.compile(r"(?<![\"']:)(?<![\"']: )\"(?:[,}\])]|\Z)")
_BARE = re.compile(
    r"""
    (?:
        (?! [&;,][\w-]{1,40}[=:] | \\+\" | </ | <[A-Z_]+: )     # not the next key, a quote, a tag or a pseudonym
        [^\s\"]                                                 # one character of hunter2
    ){1,4096}
    """,
    re.VERBOSE,
)
_LINE = re.compile(r"(?:(?!\\+\")[^\r\n\"]){1,4096}")
# The scheme of an Authorization header, which stays readable.
_SCHEME = re.compile(r"(?:basic|bearer|token|negotiate|ntlm|apikey|bot) +(?=\S)", re.IGNORECASE)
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
_IN_WORDS_SHAPE = re.compile(
    rb"""
    password
    (?:
        (?<=--password) (?P<option>[ ]+)                    # --password hunter2
        | (?P<tag>>)                                        # <password>hunter2
        | (?:[ ]is|[ ]was|[ ]to|'s) :?[ ]                   # my password is hunter2
    )
    | contrase[n?]a [ ](?:es|era) :?[ ]                     # a shape has a question mark for a letter outside ASCII
    """,
    re.VERBOSE,
)
# Read backwards, every `key: value` starts with the same character, and `re` skips quickly to that.
_KEY_SHAPE_BACKWARDS = re.compile(rb":[ \t\"'\\\]*0_]{0,12}+(?=([a-z?][a-z0?_. -]{0,15}))")
_PSEUDONYM_AT_COLON = re.compile(r"(?<=[A-Z]):[0-9a-f]{6}>")
# An XML element with only text in it, such as <ns:LastName lang="es">Ruiz</ns:LastName>.
_ELEMENT = re.compile(r"<((?:\w{1,20}:)?[\w.-]{1,60})(?: [^<>]{0,200})?>([^<>]{1,4096})</\1>")
# A string, a pseudonym or a word, which is a key if a colon or an equals sign follows.
_KEY_OR_VALUE = re.compile(rf"(?:{QUOTED}|(?P<bare><[A-Z_]+:\w{{6}}>|[\w.+-]+))(?P<is_key>\s*[:=])?", re.DOTALL)
_NOT_A_WORD = re.compile(r"[0-9_@#$%^&*+=]|[a-z][A-Z]")
# Anything longer counts as a secret, so that no long stretch is read again from each key inside it.
_LONGEST_WORD = 80


class KeyRules:
    """Finds the values that stand under a key with a kind: after `key:`, in a table's column, or in an XML element."""

    def __init__(self, names: KeyNames) -> None:
        self._names = names

    def hits(self, text: str, view: str, shape: bytes) -> list[Hit]:
        hits = list(self._values(text, view, shape))
        for cell in tables.cells(text, view, self._names.kind_of):
            for hit in value_hits(cell.kind, text, view, cell.start, cell.end):
                # A cell that may be in the wrong column is masked, but is not learned for the rest of the task.
                hits.append(hit if cell.is_certain else hit._replace(written=""))
        if "<" in view:
            for match in _ELEMENT.finditer(view):
                hits += value_hits(self._names.kind_of(match[1]), text, view, *match.span(2))
        return hits

    def _values(self, text: str, view: str, shape: bytes) -> Iterator[Hit]:
        """Find the values that follow `key:` and `key=`."""
        keys = _KEY_SHAPE_BACKWARDS.finditer(shape[::-1])
        last_index = len(shape) - 1
        signs = [last_index - key.start() for key in keys if self._names.may_end(key[1][::-1])]
        done = 0
        for sign in reversed(signs):
            if sign < done:
                continue
            key = self._key_before(view, sign)
            if key is None:
                continue
            name, is_quoted, start = key
            kind = self._names.kind_of(name)
            if kind == "SECRET":
                span = self._secret_after(view, sign, name, is_quoted, start)
                if span:
                    start, done = span
                    yield Hit(start, done, "SECRET", text[start:done])
            elif view.startswith(("{", "["), start):
                span = _bracketed(view, start)
                if span:
                    start, done = span
                    yield from self._parts(kind, text, view, start, done)
            else:
                quote = _QUOTE.match(view, start)
                span = _quoted(view, quote) if quote else personal.bare_value(kind, view, start)
                if span:
                    yield from personal.hits(kind, view, *span)

    def _parts(self, outer: str, text: str, view: str, start: int, end: int) -> Iterator[Hit]:
        """The values in a list or an object that stands under a personal key."""
        kind = outer
        is_part = False
        done = start
        for match in _KEY_OR_VALUE.finditer(view, start, end):
            first, last = match.span("bare" if match["quoted"] is None else "quoted")
            if first < done:
                continue
            if not match["is_key"]:
                yield from value_hits(kind, text, view, first, last, is_part=is_part)
                continue
            key = view[first:last]
            kind, is_part = self._names.kind_inside(outer, key)
            opening = _VALUE_START.match(view, match.end() - 1)
            if kind != "SECRET" or not opening:
                continue
            secret = self._secret_after(view, opening.start(), key, is_quoted=True, start=opening.end())
            if secret:
                first, done = secret
                yield Hit(first, done, "SECRET", text[first:done])

    def _key_before(self, view: str, sign: int) -> tuple[str, bool, int] | None:
        """Return the key before the `:` or `=` at `sign`, whether it is in quotes, and where its value starts.

        A key that has no kind gives `None`.
        """
        if _PSEUDONYM_AT_COLON.match(view, sign):
            return None
        named = _KEY_BACKWARDS.match(before(view, sign, 100)[::-1])
        opening = _VALUE_START.match(view, sign)
        if not named or not opening or view[sign : sign + 2] in ("==", "::"):
            return None
        is_quoted = bool(named["quoted"])
        words = [named["quoted"][::-1]] if is_quoted else named["bare"][::-1].split()
        if len(words) == 1 and words[0] in VALUE_KEYS:
            name = self._name_of_value(view, sign)
            if name:
                words = [name]
        # In prose it is not known where the key begins: "her date of birth: ...". The shortest key of a secret wins,
        # and otherwise the longest key that has a kind.
        longest_key = ""
        for count in range(1, min(len(words), 4) + 1):
            key = " ".join(words[-count:])
            kind = self._names.kind_of(key)
            if kind == "SECRET":
                return key, is_quoted, opening.end()
            if kind:
                longest_key = key
        if not longest_key:
            return None
        return longest_key, is_quoted, opening.end()

    def _name_of_value(self, view: str, sign: int) -> str:
        """A name with a kind that stands just before the key `value`, or anywhere in the same object."""
        ahead = before(view, sign, 160)
        names = _NAME_BEFORE_VALUE.findall(ahead)
        _, brace, inside = ahead.rpartition("{")
        if brace and "}" not in inside:
            rest_of_object = view[sign : sign + 160].partition("}")[0].partition("{")[0]
            names += _NAME_IN_OBJECT.findall(inside + rest_of_object)
        return next(filter(self._names.kind_of, names), "")

    def _secret_after(self, view: str, sign: int, key: str, is_quoted: bool, start: int) -> tuple[int, int] | None:
        """Return the span of the secret that begins at `start`, or `None` if what stands there is code or prose."""
        quote = _QUOTE.match(view, start)
        if quote:
            return _quoted(view, quote)
        if view.startswith(("{", "[", "("), start) and (is_quoted or view[sign] == "="):
            return _bracketed(view, start)
        if is_quoted:
            return _bare(view, start, stops=",}]")
        word = last_word(key)
        scheme = _SCHEME.match(view, start)
        if scheme:
            return _bare(view, scheme.end())
        has_spaces = word in ("cookie", "passphrase") or self._names.is_extra(key)
        pattern = _BARE
        if has_spaces and view[sign] == ":":
            pattern = _LINE
        span = _bare(view, start, pattern)
        # Before a path, PWD is the shell's working directory.
        if span is None or (word == "pwd" and view[start] == "/"):
            return None
        # "db_token: abc" and "token=abc" are code, while "token: abc" may be prose.
        is_code = key.lower() != word or (view[sign] == "=" and start == sign + 1)
        if is_code or self._names.is_certain(key) or _is_no_word(view, *span):
            return span
        return None


def value_hits(kind: str, text: str, view: str, start: int, end: int, *, is_part: bool = False) -> Iterator[Hit]:
    """What to mask of a value whose kind and extent are known."""
    if kind == "SECRET":
        if end > start and view[start:end].lower() not in ("true", "false", "null", "none"):
            yield Hit(start, end, "SECRET", text[start:end])
    elif kind:
        yield from personal.hits(kind, view, start, end, is_part=is_part)


def passwords_in_words(text: str, view: str, shape: bytes) -> Iterator[Hit]:
    """Find the password in `my password is hunter2`, `--password hunter2` and `<password>hunter2</password>`."""
    done = 0
    for match in _IN_WORDS_SHAPE.finditer(shape):
        if match.start() < done:
            continue
        quote = _QUOTE.match(view, match.end())
        span = _quoted(view, quote) if quote else _bare(view, match.end())
        if span is None or (match["tag"] and not view.startswith("</", span[1])):
            continue
        if quote or match["tag"] or match["option"] or _is_no_word(view, *span):
            start, done = span
            yield Hit(start, done, "SECRET", text[start:done])


def _is_no_word(view: str, start: int, end: int) -> bool:
    """Tell whether a value is unlike a word of prose: very long, or with a digit, a symbol or a capital inside it."""
    return end - start > _LONGEST_WORD or _NOT_A_WORD.search(view, start, end) is not None


def _quoted(view: str, quote: re.Match[str]) -> tuple[int, int] | None:
    """The inside of the string that `quote` opens, however often it was escaped, or up to the end if it was cut."""
    depth = len(quote[0])
    start = end = quote.end()
    if _CLOSING_QUOTE.match(view, quote.start()):
        return None
    while (end := view.find(quote[0][-1], end)) >= 0:
        # A closing quote has as many backslashes as the opening one, besides any escaped backslashes before it.
        ahead = view[max(start, end - 64) : end]
        backslashes = len(ahead) - len(ahead.rstrip("\\"))
        # With fewer of them, the quote closes the string that this one is in.
        if backslashes % (2 * depth) == depth - 1 or backslashes < depth - 1:
            end -= min(backslashes, depth - 1)
            break
        end += 1
    if end < 0:
        end = len(view)
    return (start, end) if end > start else None


def _bracketed(view: str, start: int) -> tuple[int, int] | None:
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


def _bare(view: str, start: int, pattern: re.Pattern[str] = _BARE, stops: str = "") -> tuple[int, int] | None:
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
    is_secret = len(value) > _LONGEST_WORD or (value and not _NO_SECRET.match(value))
    if not is_secret:
        return None
    return start, start + len(value)
