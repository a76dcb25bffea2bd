"""Numbers that a checksum, a prefix or a layout tells from order numbers and timestamps."""

import functools
import importlib.util
import re
from collections.abc import Callable, Iterator

from stdnum import iban, luhn, numdb
from stdnum.es import dni, nie
from stdnum.iso7064 import mod_97_10
from stdnum.util import get_cc_module

from taskspan._content.marks import CARD, ES_DNI, ES_NIE, IBAN, US_SSN
from taskspan._content.rules.harmless import is_barcode
from taskspan._content.rules.text import Hit, before, in_uuid, view_of

_GAP = r"(?:[ -]{1,3}|\.)"
_NOT_ALPHANUMERIC = re.compile(r"[^0-9A-Za-z]")
_DIGITS = re.compile(r"[0-9]+")

# This only looks ahead, so that a card can start at any group of a longer run.
_CARD_START = re.compile(
    rf"""
    (?<![0-9])
    (?=
        (
            [0-9]{{4,19}} (?:{_GAP} [0-9]{{1,15}} (?![0-9])){{1,5}}     # 4111 1111 1111 1111
            | [0-9]{{12,19}}                                            # 4111111111111111
        )
        (?![0-9])
    )
    """,
    re.VERBOSE,
)
_SPREAD_CARD_SHAPE = re.compile(
    rb"""
    0000 (?<!00000)
    (?=
        (
            (?:[\s/_-]{1,5} 0000){3}                    # 4111/1111/1111/1111
            | [\s/_-]{1,5} 0{6} [\s/_-]{1,5} 0{5}       # 3782/822463/10005
        )
        (?!0)
    )
    """,
    re.VERBOSE,
)
_LINE_BREAKS = re.compile(r"[\r\n]+")
# Such as "41 11 11 11 11 11 11 11", as people dictate a card.
_CARD_IN_PAIRS = re.compile(r"[0-9]{1,3}(?:[ -][0-9]{1,3}){4,15}")
_ISSUER = re.compile(
    r"(?:[456][0-9]|3[04-9])[0-9]{10,17}"  # Visa, Mastercard, Maestro, Discover, UnionPay, Amex, Diners, JCB
    r"|(?:220[0-4]|222[1-9]|22[3-9][0-9]|2[3-6][0-9]{2}|27[01][0-9]|2720)[0-9]{12,15}"  # Mir, Mastercard
    r"|(?:8[12][0-9]{2}|8600|9792|9860)[0-9]{12}"  # RuPay, UzCard, Troy, Humo
    r"|0604[0-9]{8,15}"  # Maestro
    r"|(?:1[0-9]{3}|2131)[0-9]{11}"  # UATP, JCB. Only at this length, which no Unix time has.
)
# The sizes of the groups in which cards are printed.
_CARD_LAYOUTS = {(4, 4, 4, 4), (4, 4, 4, 4, 3), (4, 6, 5), (4, 6, 4), (4, 4, 4, 3), (8, 8)}
_WORD_BEFORE = re.compile(r"[0-9A-Za-z]*\Z")
_WORD = re.compile(r"[0-9A-Za-z]{0,40}")

_UNFINISHED = re.compile(
    r"""
    (?<![0-9A-Za-z]) (?<![0-9][.-])
    (?:
        (?P<CARD> [2-6][0-9]{3} (?:[ -]?[0-9]){1,15})               # 4111 1111 11
        | (?P<IBAN> [A-Z]{2}[0-9]{2} (?:[ ]?[0-9A-Z]){4,30})        # GB82 WEST 12
    )
    [ -]? \Z
    """,
    re.VERBOSE,
)

_IBAN_SHAPE = re.compile(
    rb"""
    00                                                              # the check digits of GB82 WEST 1234 5698
    (?: (?<=[a-z]{2}00) (?<!0[a-z]{2}00) | (?<=\b[a-z]{2}[ -]00) )  # after a country code,
    (?=[a-z\s.-]{0,30}0)                                            # and before another digit
    (?=(?:[\s.-]{0,4}[a-z0]){11})                                   # and at least 11 more characters
    """,
    re.VERBOSE,
)
_IBAN_AS_PRINTED = re.compile(
    r"""
    \b [A-Z]{2} [0-9]{2}
    (?:
        [0-9A-Z]{11,30}                                             # GB82WEST12345698765432
        | (?:[ ][0-9A-Z]{4}){3,7} (?:[ ][0-9]{1,3})?                # GB82 WEST 1234 5698 7654 32
    ) \b
    """,
    re.VERBOSE,
)

_SSN = re.compile(
    r"""
    (?<![0-9A-Za-z]) (?<![0-9][-.])
    (?!000|666|9) [0-9]{3} ([ ]-[ ] | [-. ]?)       # 123-
    (?!00) [0-9]{2} ([ ]-[ ] | [-. ]?)              # 45-
    (?!0000) [0-9]{4}                               # 6789
    (?![0-9A-Za-z] | [-.][0-9])
    """,
    re.VERBOSE,
)
_SSN_BEFORE = re.compile(r"(?<![a-z])(?:ssns?(?![a-z])|ss#|social.?security)", re.IGNORECASE)
_SPANISH_ID = re.compile(
    r"""
    (?: (?<![0-9A-Z]) | (?<=DNI|NIE|NIF) | (?<=\bES) ) (?<![0-9][.,])
    (?: (?P<foreign>[XYZ]) [ .-]? )?                            # the X of the NIE X1234567L
    (?P<digits> [0-9]{1,2} [. ]? [0-9]{3} [. ]? [0-9]{3})       # 12.345.678
    (?P<gap> [ ]-[ ] | [ .-]?)
    (?P<letter>[A-Z]) (?![^\W_] | ['’][A-Z])                    # the check letter, which starts no word
    """,
    re.IGNORECASE | re.ASCII | re.VERBOSE,
)
_SPANISH_ID_BEFORE = re.compile(r"(?<![a-z])(?:d\.?n\.?i|n\.?i\.?[ef])(?![a-z])", re.IGNORECASE)

# Such as "pl.pesel", "stdnum.pl.pesel" or "imei".
_KIND_NAME = re.compile(r"(?:stdnum\.)?(?:([a-z]{2})_?[._])?([a-z][a-z0-9_]*)")
_PIECES = re.compile(r"[0-9A-Za-z]+(?:[-./+][0-9A-Za-z]+)*")
_KIND_SHAPE = re.compile(rb"0(?:[a-z ./+-]{0,6}0)[0 ./+-]*")


def cards(view: str, start: int, end: int) -> Iterator[Hit]:
    """Cards in the run of digits and separators from `start` to `end`."""
    done = start
    for match in _CARD_START.finditer(view, start, end):
        if match.start() < done:
            continue
        groups = list(_DIGITS.finditer(view, *match.span(1)))
        sizes = tuple(len(group[0]) for group in groups)
        for count in range(len(groups), 0, -1):
            if not 12 <= sum(sizes[:count]) <= 19:
                continue
            # An odd layout counts only when it does not look like a piece of a longer number.
            alone = match.start() == start and (count == len(groups) or sizes[count] < 4)
            laid_out = count == 1 or sizes[:count] in _CARD_LAYOUTS or (alone and min(sizes[: count - 1]) >= 3)
            if not laid_out:
                continue
            hit = _card(view, match.start(), groups[count - 1].end())
            if hit:
                done = hit.end
                yield hit
                break
    if _CARD_IN_PAIRS.fullmatch(view, start, end):
        hit = _card(view, start, end)
        if hit and len(hit.value) in (15, 16):
            yield hit


def spread_cards(view: str, shape: bytes) -> Iterator[Hit]:
    """Cards in their printed groups, with tabs, slashes or the end of a line between them."""
    for match in _SPREAD_CARD_SHAPE.finditer(shape):
        start = match.start()
        end = match.end(1)
        # With more line ends it is a column of numbers, and with only spaces and dashes `cards` has read it.
        is_spread = match[1].strip(b"0 -") and len(_LINE_BREAKS.findall(view, start, end)) <= 1
        if not is_spread:
            continue
        hit = _card(view, start, end)
        if hit:
            yield hit


def _card(view: str, start: int, end: int) -> Hit | None:
    """Return a hit if the digits have an issuer's prefix, pass the Luhn check, and are no part of something else."""
    written = view[start:end]
    digits = _NOT_ALPHANUMERIC.sub("", written)
    if not _ISSUER.fullmatch(digits):
        return None
    # Neither a decimal number nor its fraction is a card.
    if written.count(".") == 1 or re.fullmatch(r"[0-9]\.", before(view, start, 2)):
        return None
    if luhn.checksum(digits) or in_uuid(view, start, end) or is_barcode(view, start, digits):
        return None
    # A word may touch a card, but a hash or an encoded id is not a word.
    word_before = _WORD_BEFORE.findall(before(view, start))[0]
    word_after = _WORD.findall(view, end, end + 40)[0]
    touching = word_before + word_after
    if touching:
        if len(digits) < 15 or not touching.isalpha():
            return None
        # Letters from a to f alone are hexadecimal, except for the "cc" of "credit card".
        if re.fullmatch(r"(?i)(?!cc$)[a-f]+", touching):
            return None
    return Hit(start, end, CARD, digits)


def unfinished(text: str) -> Hit | None:
    """What may be the start of a card or an IBAN, at the end of a text that was cut short."""
    start = max(len(text) - 80, 0)
    match = _UNFINISHED.search(view_of(text[start:]))
    if not match or not match.lastgroup:
        return None
    first, last = match.span(match.lastgroup)
    return Hit(start + first, start + last, match.lastgroup, _compact(match[0]))


def ibans(view: str, shape: bytes) -> Iterator[Hit]:
    """Find the IBANs whose checksum is right, in any case and with any spacing."""
    for anchor in _IBAN_SHAPE.finditer(shape):
        # The country code is the two letters before the check digits, with or without a separator.
        start = anchor.start() - 2
        if not view[anchor.start() - 1].isalpha():
            start -= 1
        pattern = _iban_pattern(view[start : start + 2].upper())
        if pattern:
            match = pattern.match(view, start)
            if match:
                number = _compact(match[0])
                if iban.is_valid(number, check_country=False):
                    yield Hit(*match.span(), IBAN, number)
            continue
        # Some countries issue IBANs without being in the registry, so only the checksum can vouch for their numbers.
        match = _IBAN_AS_PRINTED.match(view, start)
        if match:
            number = _compact(match[0])
            if mod_97_10.is_valid(number[4:] + number[:4]):
                yield Hit(*match.span(), IBAN, number)


@functools.cache
def _iban_pattern(country: str) -> re.Pattern[str] | None:
    """Return a pattern for an IBAN of this country's length, or `None` if the registry does not list the country."""
    _, properties = numdb.get("iban").info(country)[0]
    layout = properties.get("bban")
    if not layout:
        return None
    length = 3 + sum(map(int, _DIGITS.findall(layout)))
    return re.compile(rf"[A-Za-z](?:[\s.-]{{0,4}}[0-9A-Za-z]){{{length}}}(?![0-9])")


def ssns(view: str, start: int, end: int) -> Iterator[Hit]:
    """An SSN has no checksum, so it needs either its 3-2-4 layout or its name before it."""
    for match in _SSN.finditer(view, start, end + 2):
        first_gap, second_gap = match.groups()
        is_laid_out = first_gap and first_gap == second_gap
        if is_laid_out or _SSN_BEFORE.search(before(view, match.start())):
            yield Hit(*match.span(), US_SSN, _compact(match[0]))


def spanish_ids(view: str, start: int, end: int) -> Iterator[Hit]:
    """Find the DNIs and NIEs whose check letter is right, around the digits from `start` to `end`."""
    for match in _SPANISH_ID.finditer(view, max(start - 2, 0), end + 6):
        number = _compact(match[0])
        if match["foreign"] and nie.is_valid(number):
            yield Hit(*match.span(), ES_NIE, number)
            continue
        number = _compact(match["digits"] + match["letter"])
        if not dni.is_valid(number.zfill(9)) or in_uuid(view, *match.span()):
            continue
        # One number in 23 passes by chance: a short commit hash, or an amount before the word "a" or "y".
        is_word = match["gap"] in (" ", ".") and match["letter"] in "aeyA" and view.startswith(" ", match.end())
        is_short = len(number) < 9 and (match["letter"].islower() or match["gap"] == " ")
        if not (is_word or is_short) or _SPANISH_ID_BEFORE.search(before(view, match.start())):
            yield Hit(match.start("digits"), match.end(), ES_DNI, number.zfill(9))


def _compact(written: str) -> str:
    return _NOT_ALPHANUMERIC.sub("", written).upper()


def kind(name: str) -> tuple[str, Callable[[str], bool]]:
    """The label and the check of the `python-stdnum` module called `name`."""
    module = None
    match = _KIND_NAME.fullmatch(name.lower())
    if match:
        country, number = match.groups()
        if country:
            module = get_cc_module(country, number)
        elif importlib.util.find_spec(f"stdnum.{number}"):
            module = importlib.import_module(f"stdnum.{number}")
    if not match or module is None or not hasattr(module, "is_valid"):
        raise ValueError(f"numbers must name python-stdnum modules, such as 'pl.pesel' or 'imei', not {name!r}")
    label = "_".join(filter(None, match.groups())).upper()
    return label, module.is_valid


def of_kinds(view: str, shape: bytes, kinds: dict[str, Callable[[str], bool]]) -> Iterator[Hit]:
    """Numbers of any layout: near digits, each stretch of up to six words that passes one of the checks."""
    done = 0
    for run in _KIND_SHAPE.finditer(shape):
        pieces = list(_PIECES.finditer(view, max(run.start() - 40, done), run.end() + 40))
        for index, first in enumerate(pieces):
            if first.start() >= run.end():
                break
            if first.start() < done:
                continue
            hit = _longest_of_kinds(view, pieces[index : index + 6], kinds)
            if hit:
                done = hit.end
                yield hit
            else:
                done = first.end()


def _longest_of_kinds(view: str, pieces: list[re.Match[str]], kinds: dict[str, Callable[[str], bool]]) -> Hit | None:
    """Return the longest stretch of `pieces`, from the first, that passes one of the checks."""
    start = pieces[0].start()
    ends: list[int] = []
    for piece in pieces:
        is_word = piece[0].isalpha() and len(piece[0]) > 1 and not piece[0].isupper()
        if is_word or piece.end() - start > 48:
            break
        if ends and view[ends[-1] : piece.start()] != " ":
            break
        ends.append(piece.end())
    for end in reversed(ends):
        number = _compact(view[start:end])
        if len(number) < 7 or number.isalpha():
            continue
        for label, is_valid in kinds.items():
            # Some modules take no spaces, and others need their punctuation.
            if is_valid(number) or (not view[start:end].isalnum() and is_valid(view[start:end])):
                return Hit(start, end, label, number)
    return None
