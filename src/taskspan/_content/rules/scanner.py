"""Runs every rule over a text. Most text has no `@`, colon or long number, and each rule waits for its own sign."""

import re
from collections.abc import Iterable

from taskspan._content.marks import EMAIL, PHONE
from taskspan._content.rules import (
    credentials,
    decoration,
    introductions,
    network,
    numbers,
    people,
    phones,
    tables,
)
from taskspan._content.rules.key_names import KeyNames, key_ends
from taskspan._content.rules.key_values import KeyRules, passwords_in_words
from taskspan._content.rules.sensitive import known_values
from taskspan._content.rules.syntax import commands, error_messages, nesting, statements
from taskspan._content.rules.text import Decoded, Hit, disjoint, has_escapes, shape_of, view_of
from taskspan._content.rules.values import value_hits

# Most keys, and many values of a tool's data.
_NOTHING_TO_FIND = re.compile(
    r"""
    [\w .-]{0,6}                        # the shortest value without @, : or = is 1.2.3.4
    | [A-Za-z_.-]{7,15}                 # a word that is shorter than any API key
    | [0-9]{4}-[0-9]{2}-[0-9]{2}        # a date
    """,
    re.VERBOSE,
)
_SHORTEST_IBAN_OR_CARD_IN_GROUPS = 15
# A *run* is a stretch of digits and separators, such as "(415) 555-0123" from its first digit to its last.
_RUN_SHAPE = re.compile(rb"0[0 ./()-]{5,}0")
# A run, a card in spread groups, or the check digits of an IBAN. Small numbers, dates and times are none of these.
_SIGN_OF_A_NUMBER = re.compile(
    rb"""
    0
    (?:
        [0 ./()-]{5,} 0                                                 # 555-0123
        | 000 [\s/_-]{1,5} 0                                            # 4111_1111
        | 0 (?<!000) (?=[a-z\s.-]{0,30}0) (?:[\s.-]{0,4}[a-z0]){11}     # GB82 WEST 1234 5698
    )
    """,
    re.VERBOSE,
)
_SIGN_OF_AN_OPTION = re.compile(rb"-(?<![^\s\"']-)-?[a-z]")
_DIGIT = ord("0")
_DATE_SHAPES = frozenset({b"0000-00-00", b"0000/00/00", b"00/00/0000", b"00.00.0000", b"0000-00-00 00"})


class Rules:
    """The built-in rules, and those that one `Masker` adds. `kinds` are names of `python-stdnum` modules."""

    def __init__(
        self, regions: Iterable[str], kinds: Iterable[str], patterns: dict[str, re.Pattern[str]], keys: Iterable[str]
    ) -> None:
        self._regions = [phones.Region(code) for code in regions]
        self._kinds = dict(map(numbers.kind, kinds))
        self._patterns = patterns
        self._only_built_in = not patterns and not self._kinds
        self.keys = KeyNames(keys)
        self._key_rules = KeyRules(self.keys)
        self.unfinished = numbers.unfinished

    def hits(self, text: str, sensitive: tuple[str, ...], kind: str = "", is_part: bool = False) -> list[Hit]:
        """What to mask in `text`, in order and without overlaps. `kind` is that of the key that it stands under."""
        if not sensitive and not kind and self._only_built_in and _NOTHING_TO_FIND.fullmatch(text):
            return []
        if not decoration.may_be_decorated(text):
            hits = self._read(text, sensitive, kind, is_part)
            return disjoint(text, hits) if hits else hits
        readings = decoration.readings(text)
        whole = next(readings)
        hits = list(map(whole.locate, self._read(whole.text, sensitive, kind, is_part)))
        if any(hit.label == PHONE and hit.end - hit.start == len(text) for hit in hits):
            # The plus of a phone number looked like that of a diff, and nothing is left to find.
            return disjoint(text, hits)
        for block in readings:
            hits += map(block.locate, self._read(block.text, sensitive))
        # The plus of a diff is no part of the address after it.
        addresses = {(hit.start, hit.end) for hit in hits if hit.label == EMAIL}
        hits = [hit for hit in hits if hit.label != EMAIL or (hit.start + 1, hit.end) not in addresses]
        return disjoint(text, hits)

    def _read(self, text: str, sensitive: tuple[str, ...], kind: str = "", is_part: bool = False) -> list[Hit]:
        """Find the values in a text without decoration, both as it is written and with its escapes decoded."""
        hits = self._scan(text, sensitive)
        if has_escapes(text):
            # Both readings count, since `%40` may be an escape or the start of a card in `LIKE '%4012...'`.
            # An address is the exception: read with its escapes, it would take in the end of the one before it.
            decoded = Decoded(text)
            hits = [hit for hit in hits if hit.label != EMAIL]
            hits[:0] = map(decoded.locate, self._scan(decoded.text, sensitive))
        if kind:
            hits += value_hits(kind, text, view_of(text), 0, len(text), is_part=is_part)
        return hits

    def table_start(self, text: str) -> str:
        """The header and first row of the last table in `text` that has something to mask."""
        headers = [(0, 0)]
        for reading in decoration.readings(text):
            cells = tables.cells(reading.text, view_of(reading.text), self.keys.kind_of)
            start, end = max((cell.header for cell in cells), default=(0, 0))
            if end:
                headers.append((reading.before_decoration(start), reading.before_decoration(end)))
        start, end = max(headers)
        if text.endswith(("]", ")"), start, end):
            # After a list, a comma says that more rows follow.
            return text[start:end] + ","
        return text[start:end]

    def _scan(self, text: str, sensitive: tuple[str, ...]) -> list[Hit]:
        """Run each rule whose sign is in `text`. Of two hits on the same characters, the earlier gives the label."""
        view = view_of(text)
        shape = shape_of(view)
        hits: list[Hit] = []
        if "@" in view:
            hits += network.at_signs(view)
            if "<" in view:
                hits += people.display_names(view, tuple(hits))
        if _DIGIT in shape and _SIGN_OF_A_NUMBER.search(shape):
            hits += self._numbers(view, shape)
        if self._kinds:
            hits += numbers.of_kinds(view, shape, self._kinds)
        if len(shape) >= 16:
            hits += credentials.tokens(view, shape)
            if "K" in view and "PRIVATE KEY" in view:
                hits += credentials.private_keys(view)
            # Each of those messages has a bracket or a quote, which are the quickest to look for.
            if "(" in view or "[" in view or "'" in view:
                hits += error_messages.hits(text, view, self.keys)
        if "=" in view:
            hits += credentials.url_signatures(view, shape)
        if "-" in view and _SIGN_OF_AN_OPTION.search(shape):
            hits += commands.hits(text, view, self.keys)
        has_words = " " in view or "\t" in view
        if has_words and introductions.may_occur_in(view, shape):
            hits += introductions.hits(view, shape)
        if has_words and shape.find(b"bearer") >= 0:
            hits += credentials.bearer_tokens(view, shape)
        # The dict gives the text and then its view, or the text alone if they are equal.
        for label, pattern in self._patterns.items():
            for form in {text: None, view: None}:
                hits += (Hit(*match.span(), label, match[0]) for match in pattern.finditer(form) if match[0])
        if sensitive:
            for form in {text: None, view: None}:
                hits += known_values(form, sensitive)
        has_colon = ":" in view
        if has_colon and view.count(":") > 1:
            hits += network.ipv6(view)
        may_have_keys = has_colon or "=" in view or "<" in view or tables.may_hold_one(view)
        if may_have_keys:
            ends = key_ends(shape)
            if self.keys.may_be_among(ends):
                hits += self._key_rules.hits(text, view, shape)
            if has_colon and not people.ROLE_ENDS.isdisjoint(ends):
                hits += people.after_roles(view, shape)
        if has_colon and "\n" in view:
            hits += nesting.in_yaml(text, view, self.keys)
        if "<" in view and "</" in view:
            hits += nesting.in_xml(text, view, self.keys)
        may_have_records = "{" in view or ("=" in view and "(" in view)
        if may_have_records and (b"name" in shape or b"nombre" in shape):
            hits += people.in_records(view, shape)
        says_password = (has_words or "<" in view) and (shape.find(b"password") >= 0 or shape.find(b"contrase") >= 0)
        if says_password:
            hits += passwords_in_words(text, view, shape)
        # Prose seldom has the underscore of a variable's name, or the capital F of IDENTIFIED.
        if (says_password or "_" in view or "F" in view) and has_words and statements.may_occur_in(view, shape):
            hits += statements.hits(text, view, self.keys)
        return hits

    def _numbers(self, view: str, shape: bytes) -> list[Hit]:
        """Run the rules for numbers, each only on runs that have enough digits for it."""
        hits: list[Hit] = []
        if len(shape) >= _SHORTEST_IBAN_OR_CARD_IN_GROUPS:
            hits += numbers.ibans(view, shape)
            hits += numbers.spread_cards(view, shape)
        runs = [run for run in _RUN_SHAPE.finditer(shape) if run[0] not in _DATE_SHAPES]
        if runs:
            hits += network.ipv4(view, shape)
            hits += phones.international(view)
        for run in runs:
            start, end = run.span()
            digits = run[0].count(b"0")
            if digits >= 12:
                hits += numbers.cards(view, start, end)
            if digits >= 9:
                hits += numbers.ssns(view, start, end)
                if view.startswith("00", start):
                    hits += phones.dialled_abroad(view, start)
            if digits >= 7:
                # Only the end of a run can have a DNI's letter after it.
                hits += numbers.spanish_ids(view, max(start, end - 10), end)
                for region in self._regions:
                    hits += region.phones(view, start, end)
                # A number that another rule knows keeps that rule's label and pseudonym.
                if not any(hit.start <= start and end <= hit.end for hit in hits[-3:]):
                    hits += phones.national(view, start, end)
        return hits
