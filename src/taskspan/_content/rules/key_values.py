"""Values that their key gives away, in data or in text such as `password=hunter2` and `"last_name": "Ruiz"`."""

import re
from collections.abc import Iterator

from taskspan._content.rules import personal, tables
from taskspan._content.rules.key_names import NAMING_KEYS, VALUE_KEYS, KeyNames
from taskspan._content.rules.key_words import last_word
from taskspan._content.rules.text import QUOTED, Hit, before

_KEY_BACKWARDS = re.compile(r"[ \t]*\]?(?:[\"']\\*(?P<quoted>[^\"'\\\n]+)\\*[\"']|\*{0,2}(?P<bare>[\w .-]+))")
_NAMING = rf"(?i)(?:{'|'.join(NAMING_KEYS)})[\\\"']*[:=][ \\\"']*([\w./-]+(?: [\w.-]+){{0,3}}?)"
_NAME_BEFORE_VALUE = re.compile(rf"{_NAMING}[\s\\\"',]+(?:old|new)?_?values?[\\\"' ]*\Z")
_NAME_IN_OBJECT = re.compile(rf"{_NAMING}\\*[\"']")
_VALUE_START = re.compile(r"(?:[:=]>?)(?:\*\*(?= ))?[ \t]*(?:\n\s{0,40}(?=[\"{\[]))?(?:[bru](?=[\"']))?")
_QUOTE = re.compile(r"\\{0,7}[\"'`]")
# It closes a string that ends with the key, as in {"prompt": "Password: "}.
_CLOSING_QUOTE = re.compile(r"(?<![\"']:)(?<![\"']: )\"(?:[,}\])]|\Z)")
_BARE = re.compile(r"(?:(?![&;,][\w-]{1,40}[=:]|\\+\"|</|<[A-Z_]+:)[^\s\"]){1,4096}")
_LINE = re.compile(r"(?:(?!\\+\")[^\r\n\"]){1,4096}")
_SCHEME = re.compile(r"(?:basic|bearer|token|negotiate|ntlm|apikey|bot) +(?=\S)", re.IGNORECASE)
_BRACKET_OR_STRING = re.compile(r"[\[\]{}()]|\"[^\"\n]*\"|'[^'\n]*'")
_SCHEMA = re.compile(r"\{[^{}]{0,200}[\"']type\\*[\"']: ?\\*[\"'](?:string|integer|number|boolean|object|array)\b")
_NO_SECRET = re.compile(
    r"(?i:true|false|null|none|nil|undefined|str|string|int|bool|bytes|required|optional)\Z"
    r"|[\W_]+\Z|\$\{|\{\{|(?:os|self|process|settings|config)\.[A-Za-z_]|[A-Za-z_.]+[(\[](?:[\"')]|[A-Za-z_]*\Z)"
)
_IN_WORDS_SHAPE = re.compile(
    rb"password(?:(?<=--password)(?P<option> +)|(?P<tag>>)|(?: is| was| to|'s):? )|contrase[n?]a (?:es|era):? "
)
# Read backwards, every `key: value` starts with the same character, and `re` skips quickly to that.
_KEY_SHAPE_BACKWARDS = re.compile(rb":[ \t\"'\\\]*0_]{0,12}+(?=([a-z?][a-z0?_. -]{0,15}))")
_PSEUDONYM_AT_COLON = re.compile(r"(?<=[A-Z]):[0-9a-f]{6}>")
_ELEMENT = re.compile(r"<((?:\w{1,20}:)?[\w.-]{1,60})(?: [^<>]{0,200})?>([^<>]{1,4096})</\1>")
_KEY_OR_VALUE = re.compile(rf"(?:{QUOTED}|(?P<bare><[A-Z_]+:\w{{6}}>|[\w.+-]+))(?P<is_key>\s*[:=])?", re.DOTALL)
_NOT_A_WORD = re.compile(r"[0-9_@#$%^&*+=]|[a-z][A-Z]")
# Anything longer counts as a secret, so that no long stretch is read again from each key inside it.
_LONGEST_WORD = 80


class KeyRules:
    def __init__(self, names: KeyNames) -> None:
        self._names = names

    def hits(self, text: str, view: str, shape: bytes) -> list[Hit]:
        hits = list(self._values(text, view, shape))
        for cell in tables.cells(text, view, self._names.kind_of):
            for hit in value_hits(cell.kind, text, view, cell.start, cell.end):
                hits.append(hit if cell.is_certain else hit._replace(written=""))
        if "<" in view:
            for match in _ELEMENT.finditer(view):
                hits += value_hits(self._names.kind_of(match[1]), text, view, *match.span(2))
        return hits

    def _values(self, text: str, view: str, shape: bytes) -> Iterator[Hit]:
        """What follows `key:` and `key=`."""
        keys = _KEY_SHAPE_BACKWARDS.finditer(shape[::-1])
        done = 0
        for sign in reversed([len(shape) - 1 - key.start() for key in keys if self._names.may_end(key[1][::-1])]):
            if sign < done or not (key := self._key_before(view, sign)):
                continue
            name, is_quoted, start = key
            kind = self._names.kind_of(name)
            if kind == "SECRET":
                if span := self._secret_after(view, sign, name, is_quoted, start):
                    done = span[1]
                    yield Hit(*span, "SECRET", text[span[0] : done])
            elif view.startswith(("{", "["), start):
                if span := _bracketed(view, start):
                    done = span[1]
                    yield from self._parts(kind, text, view, *span)
            elif quote := _QUOTE.match(view, start):
                if span := _quoted(view, quote):
                    yield from personal.hits(kind, view, *span)
            elif span := personal.bare_value(kind, view, start):
                yield from personal.hits(kind, view, *span)

    def _parts(self, outer: str, text: str, view: str, start: int, end: int) -> Iterator[Hit]:
        """The values in a list or an object that stands under a personal key."""
        kind, is_part, done = outer, False, start
        for match in _KEY_OR_VALUE.finditer(view, start, end):
            span = match.span("bare" if match["quoted"] is None else "quoted")
            if span[0] < done:
                continue
            if not match["is_key"]:
                yield from value_hits(kind, text, view, *span, is_part=is_part)
                continue
            key = view[span[0] : span[1]]
            kind, is_part = self._names.kind_inside(outer, key)
            opening = _VALUE_START.match(view, match.end() - 1)
            if (
                kind == "SECRET"
                and opening
                and (secret := self._secret_after(view, opening.start(), key, True, opening.end()))
            ):
                done = secret[1]
                yield Hit(*secret, "SECRET", text[secret[0] : done])

    def _key_before(self, view: str, sign: int) -> tuple[str, bool, int] | None:
        """A key that has a kind, whether it is in quotes, and where its value starts."""
        if _PSEUDONYM_AT_COLON.match(view, sign):
            return None
        named = _KEY_BACKWARDS.match(before(view, sign, 100)[::-1])
        opening = _VALUE_START.match(view, sign)
        if not named or not opening or view[sign : sign + 2] in ("==", "::"):
            return None
        words = [named["quoted"][::-1]] if named["quoted"] else named["bare"][::-1].split()
        if len(words) == 1 and words[0] in VALUE_KEYS and (name := self._name_of_value(view, sign)):
            words = [name]
        # In prose it is not known where the key begins: "her date of birth: ...".
        keys = [" ".join(words[-count:]) for count in range(1, min(len(words), 4) + 1)]
        secret = next((key for key in keys if self._names.kind_of(key) == "SECRET"), None)
        key = secret or next((key for key in reversed(keys) if self._names.kind_of(key)), None)
        return (key, bool(named["quoted"]), opening.end()) if key else None

    def _name_of_value(self, view: str, sign: int) -> str:
        """A name with a kind that stands just before the key `value`, or anywhere in the same object."""
        ahead = before(view, sign, 160)
        names = _NAME_BEFORE_VALUE.findall(ahead)
        _, brace, inside = ahead.rpartition("{")
        if brace and "}" not in inside:
            names += _NAME_IN_OBJECT.findall(inside + view[sign : sign + 160].partition("}")[0].partition("{")[0])
        return next(filter(self._names.kind_of, names), "")

    def _secret_after(self, view: str, sign: int, key: str, is_quoted: bool, start: int) -> tuple[int, int] | None:
        if quote := _QUOTE.match(view, start):
            return _quoted(view, quote)
        if view.startswith(("{", "[", "("), start) and (is_quoted or view[sign] == "="):
            return _bracketed(view, start)
        if is_quoted:
            return _bare(view, start, stops=",}]")
        word = last_word(key)
        if scheme := _SCHEME.match(view, start):
            return _bare(view, scheme.end())
        has_spaces = word in ("cookie", "passphrase") or self._names.is_extra(key)
        span = _bare(view, start, _LINE if has_spaces and view[sign] == ":" else _BARE)
        if span is None or (word == "pwd" and view[start] == "/"):
            return None
        is_code = key.lower() != word or (view[sign] == "=" and start == sign + 1)
        return span if is_code or self._names.is_certain(key) or _is_no_word(view, *span) else None


def value_hits(kind: str, text: str, view: str, start: int, end: int, *, is_part: bool = False) -> Iterator[Hit]:
    """What to mask of a value whose kind and extent are known."""
    if kind == "SECRET":
        if end > start and view[start:end].lower() not in ("true", "false", "null", "none"):
            yield Hit(start, end, "SECRET", text[start:end])
    elif kind:
        yield from personal.hits(kind, view, start, end, is_part=is_part)


def passwords_in_words(text: str, view: str, shape: bytes) -> Iterator[Hit]:
    """As in `my password is hunter2`, `--password hunter2` and `<password>hunter2</password>`."""
    done = 0
    for match in _IN_WORDS_SHAPE.finditer(shape):
        if match.start() < done:
            continue
        quote = _QUOTE.match(view, match.end())
        span = _quoted(view, quote) if quote else _bare(view, match.end())
        if span is None or (match["tag"] and not view.startswith("</", span[1])):
            continue
        if quote or match["tag"] or match["option"] or _is_no_word(view, *span):
            done = span[1]
            yield Hit(*span, "SECRET", text[span[0] : done])


def _is_no_word(view: str, start: int, end: int) -> bool:
    return end - start > _LONGEST_WORD or _NOT_A_WORD.search(view, start, end) is not None


def _quoted(view: str, quote: re.Match[str]) -> tuple[int, int] | None:
    """The inside of the string that `quote` opens, however often it was escaped, or up to the end if it was cut."""
    depth = len(quote[0])
    start = end = quote.end()
    if _CLOSING_QUOTE.match(view, quote.start()):
        return None
    while (end := view.find(quote[0][-1], end)) >= 0:
        ahead = view[max(start, end - 64) : end]
        backslashes = len(ahead) - len(ahead.rstrip("\\"))
        # With fewer of them, the quote closes the string that this one is in.
        if backslashes % (2 * depth) == depth - 1 or backslashes < depth - 1:
            end -= min(backslashes, depth - 1)
            break
        end += 1
    end = end if end >= 0 else len(view)
    return (start, end) if end > start else None


def _bracketed(view: str, start: int) -> tuple[int, int] | None:
    if _SCHEMA.match(view, start) or view[start : start + 2] in ("{}", "[]", "()"):
        return None
    depth = 0
    for match in _BRACKET_OR_STRING.finditer(view, start):
        depth += (match[0] in "[{(") - (match[0] in "]})")
        if depth == 0:
            return start, match.end()
    return start, len(view)


def _bare(view: str, start: int, pattern: re.Pattern[str] = _BARE, stops: str = "") -> tuple[int, int] | None:
    match = pattern.match(view, start)
    if not match:
        return None
    value = re.split(f"[{re.escape(stops)}]", match[0])[0] if stops else match[0].rstrip(" ,;.'`)}]\\")
    is_secret = len(value) > _LONGEST_WORD or (value and not _NO_SECRET.match(value))
    return (start, start + len(value)) if is_secret else None
