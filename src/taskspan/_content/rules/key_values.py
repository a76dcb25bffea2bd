"""Values that their key gives away, in data or in text such as `password=hunter2` and `"last_name": "Ruiz"`."""

import re
from collections.abc import Iterator

from taskspan._content.rules import harmless, personal, tables
from taskspan._content.rules.key_names import NAMING_KEYS, VALUE_KEYS, KeyNames
from taskspan._content.rules.key_words import last_word
from taskspan._content.rules.text import QUOTED, Hit, before
from taskspan._content.rules.values import BARE, QUOTE, bare_span, bracketed_span, is_no_word, quoted_span, value_hits

# This reads the reversed text before a colon or an equals sign.
_KEY_BACKWARDS = re.compile(
    r"""
    [ \t]* (?:\][0-9]{0,4}\[ | \])?                     # the brackets of C's password[32], or an index's last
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
# A type's name, such as str, &'static str, typing.Optional[str] or String?.
_TYPE = r"(?:&(?:'static[ ])?)?(?:[a-z]+\.)?(?:str|string|bytes|int|number|any|null|undefined|[A-Z][A-Za-z]{1,30})"
_TYPE += r"(?:[\[<][\w ,.|\[\]<>]{1,60}[\]>])?[?!]?"
_VALUE_START = re.compile(
    rf"""
    (?:
        :[ ]? {_TYPE} (?:[ ]?\|[ ]?{_TYPE}){{0,3}} [ ]+=(?!=)       # password: str | None =
        | :[ ]?str=
        | :{{1,3}}= | [:=]>?            # a colon, an equals sign or an arrow
    )
    (?:\*\*(?=[ ]))? [ \t]*             # the end of **Password:** in Markdown
    (?:\n\s{{0,40}}(?=[\"{{\[]))?       # a line break before a string, an object or a list
    (?:(?:!![a-z]{{1,9}}|(?<=:[ ])&[a-z_-]{{1,40}})[ ](?=[^\s=\"]++(?![^\r\n\"])))?      # a tag or an anchor in YAML
    (?:(?:Secret(?:Str|Bytes)|String::from)\((?=\\*[\"']))?     # a call that only wraps a string
    (?:[bru](?=[\"']))?                 # the prefix of b'...'
    """,
    re.VERBOSE,
)
_LINE = re.compile(r"(?:(?!\\+\")[^\r\n\"]){1,4096}")
# The scheme of an Authorization header, which stays readable.
_SCHEME = re.compile(r"(?:basic|bearer|token|negotiate|ntlm|apikey|bot) +(?=\S)", re.IGNORECASE)
# The secret is in the lines below this, where `nesting.py` finds it.
_YAML_TEXT_SIGN = re.compile(r"[|>][-+0-9]{0,2} *[\r\n]")
_IN_WORDS_SHAPE = re.compile(
    rb"""
    password (?:[ ]is|[ ]was|[ ]to|'s) :?[ ]                # my password is hunter2
    | (?P<tag> password> (?!<) )                            # <password>hunter2, whose end may be cut
    | contrase[n?]a [ ](?:es|era) :?[ ]                     # a shape has a question mark for a letter outside ASCII
    """,
    re.VERBOSE,
)
# Read backwards, every `key: value` starts with the same character, and `re` skips quickly to that.
_KEY_SHAPE_BACKWARDS = re.compile(rb":[+!]?[ \t\"'\\\[\]*0_]{0,12}+(?=([a-z?][a-z0?_. -]{0,15}))")
# Make's `?=` and `+=`, and the marks of an optional and of an asserted field in TypeScript.
_SIGNS_WITH_A_MARK = ("?=", "+=", "?:", "!:")
# YAML and INI files need no quotes around several words.
_LATER_WORDS = re.compile(
    r"""
    (?:
        [ ] (?! [\w.-]{1,40}[:=] | [\#(|<] | // | --?[ ] )   # no next key, comment, remark or next cell
        (?:(?!\\+\")[^\s\"]){1,256}
    ){1,40}
    """,
    re.VERBOSE,
)
_KEY_ALONE_BACKWARDS = re.compile(
    r"""
    [ ]* \*{0,2} [\w.-]++       # db.password, which may be bold in Markdown
    (?! [ ]+ [^\W\d] )          # with no word before it, as there is in a sentence
    """,
    re.VERBOSE,
)
_PSEUDONYM_AT_COLON = re.compile(r"(?<=[A-Z]):[0-9a-f]{6}>")
# A string, a pseudonym or a word, which is a key if a colon or an equals sign follows.
_KEY_OR_VALUE = re.compile(rf"(?:{QUOTED}|(?P<bare><[A-Z_]+:\w{{6}}>|[\w.+-]+))(?P<is_key>\s*[:=])?", re.DOTALL)


class KeyRules:
    """Finds the values that stand under a key with a kind: after `key:`, or in a table."""

    def __init__(self, names: KeyNames) -> None:
        self._names = names

    def hits(self, text: str, view: str, shape: bytes) -> list[Hit]:
        hits = list(self._values(text, view, shape))
        for cell in tables.cells(text, view, self._names.kind_of):
            hits += value_hits(cell.kind, text, view, cell.start, cell.end)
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
                if span and (self._names.is_extra(name) or not harmless.is_test_result(view, name, *span)):
                    start, done = span
                    yield Hit(start, done, "SECRET", text[start:done])
            elif view.startswith(("{", "["), start):
                span = bracketed_span(view, start)
                if span:
                    start, done = span
                    yield from self._parts(kind, text, view, start, done)
            else:
                quote = QUOTE.match(view, start)
                span = quoted_span(view, quote) if quote else personal.bare_value(kind, view, start)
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
        named = _KEY_BACKWARDS.match(_before_sign_backwards(view, sign))
        opening = _VALUE_START.match(view, sign)
        is_other_operator = view.startswith(("==", "::"), sign) and not view.startswith(("::=", ":::="), sign)
        if not named or not opening or is_other_operator:
            return None
        is_quoted = bool(named["quoted"])
        words = [named["quoted"][::-1]] if is_quoted else named["bare"][::-1].split()
        if len(words) > 1 and words[-1] == "string" and view[sign] == "=":
            # Go writes the type after the name: var password string = "hunter2".
            words.pop()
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
        quote = QUOTE.match(view, start)
        if quote:
            return quoted_span(view, quote)
        if view.startswith(("{", "[", "("), start) and (is_quoted or view[sign] == "="):
            return bracketed_span(view, start)
        if is_quoted:
            return bare_span(view, start, stops=",}]")
        if _YAML_TEXT_SIGN.match(view, start):
            return None
        word = last_word(key)
        scheme = _SCHEME.match(view, start)
        if scheme:
            return bare_span(view, scheme.end())
        has_spaces = word in ("cookie", "passphrase") or self._names.is_extra(key)
        pattern = BARE
        if has_spaces and view[sign] == ":":
            pattern = _LINE
        span = bare_span(view, start, pattern)
        # Before a path, PWD is the shell's working directory.
        if span is None or (word == "pwd" and view[start] == "/"):
            return None
        # "db_token: abc" and "token=abc" are code, while "token: abc" may be prose.
        is_code = key.lower() != word or (view[sign] == "=" and start == sign + 1)
        if is_code or self._names.is_certain(key):
            return _with_later_words(view, sign, span)
        if is_no_word(view, *span):
            return span
        return None


def _before_sign_backwards(view: str, sign: int) -> str:
    """Return the reversed text before the `:` or `=` at `sign`, without the mark of an operator such as `?=`."""
    has_mark = view.endswith(_SIGNS_WITH_A_MARK, 0, sign + 1)
    return before(view, sign - 1 if has_mark else sign, 100)[::-1]


def _with_later_words(view: str, sign: int, span: tuple[int, int]) -> tuple[int, int]:
    """Extend a value over the rest of a setting such as `password: correct horse battery`.

    In a sentence, and in the shell's `PASSWORD=x make`, the value is one word.
    """
    start, end = span
    later = _LATER_WORDS.match(view, end)
    if not later or view[start - 1] != " " or not _KEY_ALONE_BACKWARDS.match(_before_sign_backwards(view, sign)):
        return span
    return start, end + len(later[0].rstrip(" ,;'`)}]\\"))


def passwords_in_words(text: str, view: str, shape: bytes) -> Iterator[Hit]:
    """Find the password in `my password is hunter2` and `<password>hunter2</password>`."""
    done = 0
    for match in _IN_WORDS_SHAPE.finditer(shape):
        if match.start() < done:
            continue
        quote = QUOTE.match(view, match.end())
        span = quoted_span(view, quote) if quote else bare_span(view, match.end())
        if span is None or (match["tag"] and not view.startswith("</", span[1])):
            continue
        if quote or match["tag"] or is_no_word(view, *span):
            start, done = span
            yield Hit(start, done, "SECRET", text[start:done])
