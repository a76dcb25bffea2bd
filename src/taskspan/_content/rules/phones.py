"""Phone numbers. Cheap patterns pick the candidates, since `phonenumbers` takes tens of microseconds over each."""

import re
from collections.abc import Iterator

import phonenumbers
from phonenumbers import PhoneMetadata, PhoneNumber, PhoneNumberMatcher

from taskspan._content.marks import PHONE
from taskspan._content.rules.text import Hit, before, in_uuid

_GROUP = re.compile(r"[0-9]+")
_NOT_DIGIT = re.compile(r"[^0-9]")
# Groups of digits, such as "44 (20) 7946-0958". The next two patterns have "+" or "00" before them.
_GROUPS = r"[0-9]{1,15}(?![0-9])(?:[ ./()-]{1,3}[0-9]{1,13}(?![0-9])){0,12}"
_WITH_PLUS = re.compile(rf"\+(?<![0-9+]\+)[ (]{{0,2}}(?=[1-9](?:[ ./()-]{{0,3}}[0-9]){{6}})({_GROUPS})")
_WITH_ZEROS = re.compile(rf"00 ?(?=[1-9][0-9]{{0,2}}[ ()-])({_GROUPS})")
_DATE_OR_DECIMAL = re.compile(
    r"""
    (?:
        (?:19|20)[0-9]{2} ([-/.]) [01]?[0-9] \1 [0-3]?[0-9]         # 2024-05-02
        | [0-3]?[0-9] ([-/.]) [0-3]?[0-9] \2 (?:19|20)[0-9]{2}      # 2/5/2024
    ) (?![0-9])
    | [0-9]+ \. [0-9]+ \Z                                           # 1234.5678
    """,
    re.VERBOSE,
)
_PIECE = re.compile(r"[0-9][0-9./()-]*(?<=[0-9])")
# Such as "1-415-555-0123".
_NORTH_AMERICAN = re.compile(r"(?:1[ .-]\(?)?[0-9]{3}(?:\) ?|[.-])[0-9]{3}[.-][0-9]{4}")
# These two make a number part of something else: a code, an amount, a percentage or a time.
_JOINED_BEFORE = re.compile(r"(?:[0-9A-Za-z$€£#+]|[0-9][.,:]|[A-Z]-)\Z")
_JOINED_AFTER = re.compile(r"(?![xX][0-9]|ext)[A-Za-z%]|:[0-9]{2}")

_NORTH_AMERICAN_FOR_CERTAIN = re.compile(
    r"""
    (?:(?:00)?1[ .-]?)?                                 # the country code
    (?:
        \([2-9][0-9]{2}\) [ ]? [0-9]{3} [ .-]           # (415) 555-
        | [2-9][0-9]{2} ([.-]) [1-9][0-9]{2} \1         # 415-555- or 415.555.
    )
    [0-9]{4} (?![0-9] | [.-][0-9])                      # 0123
    """,
    re.VERBOSE,
)
_REFERENCE = (
    r"order|invoice|ref|reference|sku|part|item|model|serial|tracking|ticket|case|account|policy|id|pedido|factura"
)
# Such as "order number: ".
_REFERENCE_BEFORE = re.compile(rf"(?<![a-z])(?:{_REFERENCE})(?:[ _-]?(?:number|no|id|is))*[\s\\\"':=#.]{{0,8}}\Z")
# Six or more digits. A slash or a dash with a space on each side parts two numbers.
_NUMBER = re.compile(r"[0-9](?:(?! [/-] )[ ./()-]{0,3}[0-9]){5,}")
_UNIX_TIME = re.compile(r"1[4-9][0-9]{8}(?:[0-9]{3})?")
_UNIT_AFTER = re.compile(
    r"""
    ,[0-9]{2}\b                                         # the cents of 1.200.300,50
    | [ ]? (?:[$€£] | (?:usd|eur|euros?|dollars|pesos|yen|units|times|bytes|ms)\b)
    """,
    re.IGNORECASE | re.VERBOSE,
)

# The words before a number are matched in lower case. A list of numbers has them before its first one only.
_GAP = r"[\s\\\"':=#*_()\[>+-]"
_THEN_NUMBER = rf"{_GAP}{{0,12}}(?:[0-9][0-9 .()-]{{5,20}}(?:,|/|or|and|o|y)?[ ]{_GAP}{{0,3}})?\Z"
_CALLED_A_PHONE = re.compile(
    rf"""
    (?<![a-z])
    (?:                                                 # a word for a phone, such as "mobile"
        (?:tele|cell|home|work|mobile|contact|customer)?phones? | (?:tel|telf|tfno|tlf|mob|cel|ph)\.?
        | mobile | cell | fax | whatsapp | landline | hotline | helpline
        | t[eé]l[eé](?:fonos?|fone?|phone) | m[oó]vil | celular | msisdn
        | (?:my|contact|callback)[ _]?number | mi[ ]n[uú]mero | n[uú]mero[ ]de[ ]contacto
    )
    (?:                                                 # up to four small words, such as "number is now"
        {_GAP}{{0,3}}
        (?:
            numbers?|n[oº°r]\.?|num\.?|is|was|are|at|on|to|now|new|changed|home|work|office|file|the|my
            |es|era|son|el|al|de|del|mi|su|n[uú]mero|nuevo|ahora|contacto|fijo|casa|trabajo|cliente
        )
    ){{0,4}}
    {_THEN_NUMBER}
    """,
    re.VERBOSE,
)
_WORDS_BETWEEN = rf"(?:[ ](?!(?:{_REFERENCE})\b)[^\W\d]+,?){{0,4}}?"
_ASKED_TO_CALL = re.compile(
    rf"""
    (?<![a-z])
    (?:
        (?:call|ring|text|messag|reach|contact|phon|dial|sms|whatsapp) (?:e|e?s|ed|ing|able)?
        (?:
            {_WORDS_BETWEEN} [ ](?:at|on|to|via) (?:[ ](?:this|the)[ ]number)?      # reach my wife on
            | [ ](?:me|us|him|her|them) (?:[ ]back)?                                # call me back
        )
        | (?:ll[aá]m|escr[ií]b|cont[aá]ct|mensaje|av[ií]s|local[ií][zc]|m[aá]r[cq]|whatsapp|sms) \w{{0,8}}
          {_WORDS_BETWEEN} [ ](?:al|en[ ]el|a[ ]este) (?:[ ]n[uú]mero)?             # llámame al
        | (?P<alone>call|dial|ring|text)
    )
    {_THEN_NUMBER}
    """,
    re.VERBOSE,
)
_CALLED_A_PHONE_AFTER = re.compile(
    r"""
    [ ]?[(-][ ]? (?:phone|mobile|cell|fax|office|home|work|m[oó]vil|fijo)           # 555 0123 (home)
    (?=\) | [.,] | \s*\Z | [\r\n])
    | [ ](?:phone|mobile|cell|fax|office) (?=[.,] | \s*\Z | [\r\n])                 # 555 0123 fax
    | [ ](?:is|es) [ ]m[yi] [ ](?:phone|mobile|cell|number|m[oó]vil|tel)            # 555 0123 is my number
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Each of the patterns above needs one of these, which are far quicker to look for.
_SIGN_OF_A_PHONE = re.compile(
    "ph|t[eé]l|tfno|tlf|m[oó][bv]|cel|fax|whats|line|msisdn|n[uú]m|call|ring|text|messa|mensa|reach|cont[aá]c|dial|sms"
    "|ll[aá]m|escr|av[ií]s|local|m[aá]r[cq]"
)


def national(view: str, start: int, end: int) -> Iterator[Hit]:
    """Numbers of no known country, in the run of digits and separators from `start` to `end`.

    They count in the layout that only North American phones have, or where the words around them say what they are.
    """
    for match in _NORTH_AMERICAN_FOR_CERTAIN.finditer(view, max(start - 1, 0), end + 2):
        first, last = match.span()
        is_reference = "(" not in match[0] and _REFERENCE_BEFORE.search(before(view, first).lower())
        if not is_reference and _stands_alone(view, first, last) and before(view, first, 1) != "-":
            yield Hit(first, last, PHONE, "+1" + _NOT_DIGIT.sub("", match[0])[-10:])
    words = before(view, start, 72).lower()
    is_named = _SIGN_OF_A_PHONE.search(words) and _is_asked_for(words, view[start:end])
    if is_named or _CALLED_A_PHONE_AFTER.match(view, end):
        yield from in_value(view, start, end)


def _is_asked_for(words: str, number: str) -> bool:
    """Tell whether the `words` before `number` call it a phone, or ask someone to call it."""
    if _CALLED_A_PHONE.search(words):
        return True
    asked = _ASKED_TO_CALL.search(words)
    # "A message at 1735142400" has a time, and "call 1234567" an id.
    if asked is None or _UNIX_TIME.fullmatch(number):
        return False
    return not (asked["alone"] and number.isdigit())


def in_value(view: str, start: int, end: int) -> Iterator[Hit]:
    """The numbers in a value that is said to be a phone's, except for dates and amounts."""
    for match in _NUMBER.finditer(view, start, end):
        first, last = match.span()
        written = match[0]
        if written.rfind("(") > written.rfind(")"):
            # The bracket opens a remark, as in "555 0123 (9 to 5)".
            written = written[: written.rindex("(")].rstrip(" ./-")
            last = first + len(written)
        digits = _NOT_DIGIT.sub("", written)
        is_decimal = re.fullmatch(r"[0-9]+\.[0-9]{1,2}", written) or _UNIT_AFTER.match(view, last)
        is_date = written.count(".") != 1 and _DATE_OR_DECIMAL.match(written)
        if not 6 <= len(digits) <= 24 or is_decimal or is_date:
            continue
        if written.count(")") > written.count("(") and before(view, first, 1) == "(":
            first -= 1
        if before(view, first, 1) == "+":
            first -= 1
        if before(view, first, 1) == "#" or _stands_alone(view, first, last):
            yield Hit(first, last, PHONE, digits, written)


def _stands_alone(view: str, start: int, end: int) -> bool:
    """Tell whether the number from `start` to `end` is no part of a code, an amount, a time or a UUID."""
    if _JOINED_BEFORE.search(before(view, start, 2)) or _JOINED_AFTER.match(view, end):
        return False
    return not in_uuid(view, start, end)


def international(view: str) -> Iterator[Hit]:
    """Find the numbers that start with a plus and a country code."""
    for match in _WITH_PLUS.finditer(view):
        # A signed decimal or a coordinate. WHOIS writes phones so too, but with more digits.
        if re.fullmatch(r"[0-9]+\.[0-9]{1,8}", match[1]):
            continue
        readings = list(_readings(view, match))
        # A number of the right length counts even if unassigned, as no list of assigned ranges is up to date.
        for check in (phonenumbers.is_valid_number, _has_full_length):
            accepted = next(((end, number) for end, number in readings if check(number)), None)
            if accepted:
                end, number = accepted
                yield _hit(view, match.start(), end, number)
                break


def dialled_abroad(view: str, start: int) -> Iterator[Hit]:
    """Find a number with 00 for the plus. Ids are padded with zeros too, so it must be assigned, and in groups."""
    match = _WITH_ZEROS.match(view, start)
    if match and not _JOINED_BEFORE.search(before(view, start, 2)):
        for end, number in _readings(view, match):
            if phonenumbers.is_valid_number(number):
                yield _hit(view, start, end, number)
                return


def _readings(view: str, match: re.Match[str]) -> Iterator[tuple[int, PhoneNumber]]:
    """Where the number may end, and what it then is, longest first: other numbers may follow it."""
    for group in reversed(list(_GROUP.finditer(view, *match.span(1)))):
        digits = _NOT_DIGIT.sub("", view[match.start(1) : group.end()])
        if 7 <= len(digits) <= 16:
            try:
                yield group.end(), phonenumbers.parse("+" + digits)
            except phonenumbers.NumberParseException:
                continue


def _has_full_length(number: PhoneNumber) -> bool:
    reason = phonenumbers.is_possible_number_with_reason(number)
    return reason == phonenumbers.ValidationResult.IS_POSSIBLE and len(str(number.national_number)) >= 7


def _hit(view: str, start: int, end: int, number: PhoneNumber) -> Hit:
    """Make the hit for a number, taking in a bracket before it that closes inside it."""
    written = view[start:end]
    if written.count(")") > written.count("(") and before(view, start, 1) == "(":
        start -= 1
    return Hit(start, end, PHONE, phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164))


class Region:
    """Finds the numbers of one region as its own people write them."""

    def __init__(self, code: str) -> None:
        self._code = code.upper()
        metadata = PhoneMetadata.metadata_for_region(self._code)
        if metadata is None or metadata.general_desc is None:
            raise ValueError(f"regions must be ISO 3166 two-letter codes, such as 'ES', 'GB' or 'US', not {code!r}")
        self._country = metadata.country_code
        prefix = metadata.national_prefix_for_parsing or ""
        self._plausible = re.compile(
            f"(?:(?:00)?{self._country})?(?:{prefix})?(?:{metadata.general_desc.national_number_pattern})"
        )

    def phones(self, view: str, start: int, end: int) -> Iterator[Hit]:
        """Phones in the run of digits and separators from `start` to `end`."""
        pieces = list(_PIECE.finditer(view, start, end))
        index = 0
        after_last_phone = 0
        while index < len(pieces):
            # Deep in a row of numbers, a phone in many pieces is more likely a part of a table.
            most_pieces = 6 if index <= after_last_phone + 1 else 2
            last = min(index + most_pieces, len(pieces))
            for after in range(last, index, -1):
                hit = self._phone(view, pieces[index].start(), pieces[after - 1].end())
                if hit:
                    yield hit
                    index = after_last_phone = after
                    break
            else:
                index += 1

    def _phone(self, view: str, start: int, end: int) -> Hit | None:
        if not 7 <= end - start <= 24:
            return None
        written = view[start:end]
        digits = _NOT_DIGIT.sub("", written)
        # This layout is a phone's alone, assigned or not.
        by_layout = self._country == 1 and _NORTH_AMERICAN.fullmatch(written)
        if len(digits) < 7:
            return None
        is_plausible = by_layout or self._plausible.fullmatch(digits)
        if not is_plausible or _DATE_OR_DECIMAL.match(written):
            return None
        if written.count("(") > written.count(")"):
            return None
        if not _stands_alone(view, start, end):
            return None
        if by_layout:
            return _hit(view, start, end, PhoneNumber(country_code=1, national_number=int(digits[-10:])))
        # The matcher knows, as `is_valid_number` does not, where a number needs its leading 0.
        for match in PhoneNumberMatcher(digits, self._code, max_tries=1):
            return _hit(view, start, end, match.number)
        return None
