"""The marks that stand in recorded content for what is not there. Writers and readers share them."""

import re

CUT = re.compile(r"\[taskspan cut (?:at least )?(\d+) (?:bytes|items)\]")
"""In place of the middle of a string, or as an item or key in place of the middle of a list or an object."""

CUT_PART = "taskspan.cut"
"""The type of a part, with `bytes` or `items`, in place of parts or tool definitions.

As the only part of a message it may also have `messages`: that one message then stands for so many.
"""

WITHHELD = "[taskspan withheld: masking failed]"

WITHHELD_VALUE = "[taskspan withheld]"
"""In place of the arguments or the result of a tool with `content="off"`, and of a repeat of one of its values."""

PSEUDONYM = re.compile(r"<([A-Z][A-Z0-9_]*):[0-9a-f]{6}>")
"""In place of a masked value: a label for its kind, and a keyed hash."""

EMAIL = "EMAIL"
PHONE = "PHONE"
CARD = "CARD"
IBAN = "IBAN"
IP = "IP"
US_SSN = "US_SSN"
ES_DNI = "ES_DNI"
ES_NIE = "ES_NIE"

NUMBER_LABELS = frozenset({PHONE, CARD, IBAN, IP, US_SSN, ES_DNI, ES_NIE})
"""The labels of the built-in pseudonyms that stand for a number, and so cannot hide a plain word."""


def cut(missing_bytes: int) -> str:
    return f"[taskspan cut {missing_bytes} bytes]"
