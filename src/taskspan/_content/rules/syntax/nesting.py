"""Values that stand inside a key and not beside it: in the indented blocks of YAML, and in the elements of XML."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from taskspan._content.rules.key_names import NAMING_KEYS, KeyNames
from taskspan._content.rules.people import name_keys_inside
from taskspan._content.rules.text import LINE, LINE_IN_STRING, Hit, before
from taskspan._content.rules.values import QUOTE, is_placeholder, quoted_span, value_hits


class _Level(NamedTuple):
    """A key that is open, and the kind of what is inside it."""

    key: str = ""
    kind: str = ""
    is_part: bool = False
    indent: int = -1


_BLOCK_OPENING = re.compile(
    r"""
    : (?:[ ]+ [&!][\w!-]{1,40})?                    # a colon, and perhaps an anchor or a tag
    (?:[ ]+ (?P<is_text>[|>][-+0-9]{0,2}))?         # the sign of a block of text, such as | or >-
    (?:[ ]+ \#[^\r\n]{0,200})? [ ]* [\r\n]          # a comment, and the end of the line
    """,
    re.VERBOSE,
)
# This reads the reversed text before that colon. In `if not password:` the line is code, so it has no match.
_KEY_BACKWARDS = re.compile(
    r"""
    (?P<quote>[\"']?)
    (?P<key> [\w.-]{1,60} | [\w ]{1,40}[A-Z] )      # last_name, or Last name
    (?P=quote)
    (?P<indent> (?:[ ]-)? [ ]* )                    # the indentation, with the dash of a list's item
    (?: [\r\n\"'] | \Z )
    """,
    re.VERBOSE,
)
# A variable in Kubernetes has its name on the line above its value.
_NAME_ABOVE = re.compile(r"(?:name|key): [\"']?([\w.-]+)[\"']?\s+value\Z")
_YAML_LINE = re.compile(r"(?P<indent>[ \t]*)(?P<dash>(?:-[ ]+)*)(?:(?P<key>[\w.-][\w .-]{0,60}):(?:[ ]+|\Z))?")
_TEXT_SIGN = re.compile(r"[|>][-+0-9]{0,2} *")
_LINE_ENDS = re.compile(r"[\r\n]+")
# OpenAPI describes a secret in a block under its name.
_SCHEMA = re.compile(r"\s*(?:type: (?:string|integer|number|boolean|object|array)\b|description:|required:|\$ref:)")

_TAG = re.compile(
    r"""
    <!\[CDATA\[ (?P<data> (?s:.*?) ) (?: \]\]> | \Z )
    | < (?P<closes>/)? (?:\w{1,20}:)? (?P<name>[\w.-]{1,60}) (?P<attributes>\s[^<>]{0,400})? >     # <ns:Name id="1">
    """,
    re.VERBOSE,
)
_NAMING_ATTRIBUTE = re.compile(r"\s(?:name|key)=\\*[\"']([\w ./-]{1,60})", re.IGNORECASE)
# One of the first elements may name the value in one of the second, if that comes next.
_NAMING_ELEMENTS = (*NAMING_KEYS, "th", "td", "dt")
_VALUE_ELEMENTS = ("value", "string", "td", "dd")


def _inside(outer: _Level, key: str, names: KeyNames, indent: int = -1) -> _Level:
    kind, is_part = names.kind_below(outer.kind, outer.key, key)
    return _Level(key, kind, is_part, indent)


def in_yaml(text: str, view: str, names: KeyNames) -> Iterator[Hit]:
    """Find the values in the block under a key that has a kind, or that holds a person's record."""
    done = 0
    for opening in _BLOCK_OPENING.finditer(view):
        if opening.start() < done:
            continue
        named = _KEY_BACKWARDS.match(before(view, opening.start(), 200)[::-1])
        if not named:
            continue
        key = named["key"][::-1]
        if key == "value":
            name = _NAME_ABOVE.search(before(view, opening.start(), 200))
            key = name[1] if name else key
        top = _inside(_Level(), key, names, len(named["indent"]))
        if not (top.kind or name_keys_inside(top.key)):
            continue
        lines = list(_lines_inside(text, view, opening.end() - 1, top.indent))
        if not lines or (not opening["is_text"] and _SCHEMA.match(view, lines[0].start())):
            continue
        done = lines[-1].endpos
        yield from _in_block(text, view, lines, top, bool(opening["is_text"]), names)


def _lines_inside(text: str, view: str, position: int, indent: int) -> Iterator[re.Match[str]]:
    """Yield the lines after `position` that are indented by more than `indent`, or are the items of a list."""
    pattern = LINE_IN_STRING if text[position] == "\\" else LINE
    while line_end := _LINE_ENDS.match(view, position):
        whole = pattern.match(view, line_end.end())
        line = whole and _YAML_LINE.match(view, *whole.span())
        if not line:
            return
        position = line.endpos
        if line.end("indent") == position:
            continue
        own_indent = len(line["indent"])
        if own_indent < indent or (own_indent == indent and not line["dash"]):
            return
        yield line


def _in_block(
    text: str, view: str, lines: list[re.Match[str]], top: _Level, is_text: bool, names: KeyNames
) -> Iterator[Hit]:
    """Find the values in `lines`. While `is_text` holds, they are the text of the innermost key, and have no keys."""
    levels = [top]
    for line in lines:
        indent = line.end("dash") - line.start()
        while len(levels) > 1 and levels[-1].indent >= indent:
            levels.pop()
            is_text = False
        level = levels[-1]
        start = line.end("indent")
        end = start + len(view[start : line.endpos].rstrip())
        if not is_text:
            start = line.end()
            if line["key"]:
                level = _inside(level, line["key"], names, indent)
                levels.append(level)
            if _TEXT_SIGN.fullmatch(view, start, end):
                is_text = True
                continue
            if start >= end or view[start] == "#" or is_placeholder(view[start:end]):
                continue
            quote = QUOTE.match(view, start)
            if quote:
                start, end = quoted_span(view, quote, end) or (start, start)
        yield from value_hits(level.kind, text, view, start, end, is_part=level.is_part)


def in_xml(text: str, view: str, names: KeyNames) -> Iterator[Hit]:
    """Find the text of the elements that have a kind: by their name, an outer element's, or a name beside them."""
    levels = [_Level()]
    # The text of the last element such as <name>, which may name the <value> after it.
    given_name = ""
    done = 0
    for tag in _paired_tags(view):
        level = levels[-1]
        spans = [(done, tag.start())]
        if tag["data"]:
            spans.append(tag.span("data"))
        for start, end in spans:
            value = view[start:end].strip() if len(levels) > 1 else ""
            if value:
                start = view.index(value, start)
                yield from value_hits(level.kind, text, view, start, start + len(value), is_part=level.is_part)
                given_name = value if level.key.lower().endswith(_NAMING_ELEMENTS) else ""
        done = tag.end()
        if tag["closes"]:
            levels.pop()
        elif tag["name"]:
            levels.append(_inside(level, _key_of(tag, given_name, names), names))
            given_name = ""


def _key_of(tag: re.Match[str], given_name: str, names: KeyNames) -> str:
    """Return the key of an element: `password` for `<entry key="password">`, and otherwise mostly its name."""
    attribute = _NAMING_ATTRIBUTE.search(tag["attributes"] or "")
    if attribute and names.kind_of(attribute[1]):
        return attribute[1]
    if tag["name"].lower() in _VALUE_ELEMENTS and names.kind_of(given_name):
        return given_name
    return tag["name"]


def _paired_tags(view: str) -> list[re.Match[str]]:
    """Return the CDATA sections and the tags that have a partner, in order. `<password>` alone is a placeholder."""
    paired = []
    open_tags: list[re.Match[str]] = []
    open_names: Counter[str] = Counter()
    for tag in _TAG.finditer(view):
        name = tag["name"]
        if not name:
            paired.append(tag)
        elif not tag["closes"]:
            if not tag[0].endswith("/>"):
                open_tags.append(tag)
                open_names[name] += 1
        elif open_names[name]:
            while open_tags[-1]["name"] != name:
                open_names[open_tags.pop()["name"]] -= 1
            open_names[name] -= 1
            paired += open_tags.pop(), tag
    return sorted(paired, key=lambda tag: tag.start())
