"""Names, street addresses, birth dates and phone numbers, which only their key tells from other text.

A key has a *kind*: what the value under it is. The kind is also the label of that value's pseudonym, except that
`STREET` is an `ADDRESS` whose key leaves no doubt.
"""

import re
from collections.abc import Iterator

from taskspan._content.marks import PSEUDONYM
from taskspan._content.rules import phones
from taskspan._content.rules.key_words import word_set
from taskspan._content.rules.learned import canonical
from taskspan._content.rules.text import Hit

NOT_PERSONAL = word_set("""
    id type kind object use label country countrycode state province region city pais provincia ciudad verified primary
    default createdat updatedat
""")
"""Keys whose values stay readable inside an address or a name that is given in parts."""

PARTS = word_set("""
    line number num house flat apt apartment unit suite zip zipcode postalcode postcode numero piso cp codigopostal
    day month year dia mes ano año
""")
"""Keys whose values are masked there however they look."""

_LETTER = re.compile(r"[^\W\d_]")
_DIGIT = re.compile(r"[0-9]")
_NO_VALUE = re.compile(r"(?i:true|false|null|none|nil|undefined|unknown|n/a|str|string|required|optional)\Z|\$?\{")
# An address, an identifier, a path or a file name.
_NO_NAME = re.compile(r"[@_]|\w/\w|\.[a-z]{2,4}\Z")

_CAPITALISED = r"(?![a-zß-ÿ])[^\W\d_]+(?:['’-][^\W\d_]+)*"
_BARE = {
    "NAME": re.compile(
        rf"""
        (?>{_CAPITALISED})                                          # Ana
        (?:
            (?:[ +] | \.[ ](?<=\b[A-Z]\.[ ]))                       # a space, or the full stop of an initial
            (?:(?:de|del|la|los|van|von|der|da|di|y)[ ]){{0,2}}     # de la
            (?>{_CAPITALISED})                                      # Vega
            (?![:=] | [ ](?i:name|of[ ]birth|address):)             # but not the next key of the line
        ){{0,4}}
        (?![\w(\[] | \.\w)                                          # nor Optional[str] or Column(String)
        | (?<=:[ ]) [^\W\d_]{{2,30}} (?:[ ][^\W\d_]{{2,30}})? (?=[\r\n]|\Z)     # ana ruiz, at the end of a line
        | (?<==) [^\W\d_]{{2,30}} (?=&|\Z)                          # ana, in a query string
        """,
        re.VERBOSE,
    ),
    "ADDRESS": re.compile(
        r"""
        (?![a-z_.]+[(\[._])                     # not code, such as user.address
        (?:                                     # 12 Main St, Springfield
            (?!
                [,&][ ]?[\w ]{1,30}[:=]         # up to the next key,
                | (?<=\w{5})\.(?:\s|\Z)         # a full stop that ends no abbreviation,
                | \\+\"                         # or an escaped quote
            )
            [^\r\n;|\"<>{}]
        ){1,160}
        (?<![\s,])
        """,
        re.VERBOSE,
    ),
    "BIRTH_DATE": re.compile(
        r"""
        [0-9]{1,4} [-/. ] [0-9]{1,2} [-/. ] [0-9]{1,4}              # 1980-05-02
        | [0-9]{8}                                                  # 19800502
        | (?:[0-9]{1,2} (?:st|nd|rd|th)? (?:[ ]de|[ ]of)? [ -])?    # 2nd of
          [^\W\d_]{3,10} \.?                                        # May
          (?:[ ][0-9]{1,2} (?:st|nd|rd|th)?)? ,?                    # or the day after the month
          (?:[ ]de)? [ -] [0-9]{4}                                  # 1980
        """,
        re.VERBOSE,
    ),
    "PHONE": re.compile(r"[+(]*[0-9][0-9 ./()-]{5,24}"),
}
_BARE["STREET"] = _BARE["ADDRESS"]


def bare_value(kind: str, view: str, start: int) -> tuple[int, int] | None:
    """Where a value without quotes ends, as in `Last name: Ruiz, born: 2 May 1980`."""
    match = _BARE[kind].match(view, start)
    if match and kind == "ADDRESS" and not _DIGIT.search(match[0]):
        # "Two issues to address: the first..."
        return None
    return match.span() if match else None


def hits(kind: str, view: str, start: int, end: int, *, is_part: bool = False) -> Iterator[Hit]:
    """The value from `start` to `end`, if it can be what its key says. A part of one, such as a day, always can."""
    value = view[start:end].strip()
    if not value or _NO_VALUE.match(value) or PSEUDONYM.fullmatch(value):
        return
    if kind == "PHONE":
        yield from phones.in_value(view, start, end)
        return
    if kind == "BIRTH_DATE":
        fits = _DIGIT.search(value) is not None
    elif kind == "NAME":
        fits = _LETTER.search(value) is not None and not _NO_NAME.search(value)
    else:
        # An address of a host, a mailbox or a wallet is one word.
        is_words = " " in value or "\n" in value or not value.isascii()
        fits = _LETTER.search(value) is not None and "@" not in value and (is_words or kind == "STREET")
    if fits or is_part:
        start = view.index(value, start)
        label = "ADDRESS" if kind == "STREET" else kind
        # Only names and addresses that look like their kind are learned for the rest of the task.
        written = value if fits and kind != "BIRTH_DATE" else ""
        yield Hit(start, start + len(value), label, canonical(value), written)
