"""Names that only their place gives away: inside a person's record, or before an e-mail address."""

import re
from collections.abc import Iterable, Iterator

from taskspan._content.marks import EMAIL
from taskspan._content.rules import personal
from taskspan._content.rules.key_words import word_set
from taskspan._content.rules.text import QUOTED, Hit, before

_PEOPLE = word_set("""
    customer user person patient employee passenger guest buyer applicant beneficiary student contact recipient sender
    member author cardholder cliente usuario paciente
""")
_PARTS_OF_A_NAME = word_set("first middle last given family full")
_NAME_KEYS = word_set("name nombre")
_NAME_KEYS_INSIDE = {
    **dict.fromkeys((*_PEOPLE, *(f"{word}s" for word in _PEOPLE), "people"), _NAME_KEYS),
    **dict.fromkeys(("name", "names"), _PARTS_OF_A_NAME),
}
_NONE: frozenset[str] = frozenset()

# Read backwards, every key starts with a colon, and `re` skips quickly to that.
_OUTER_KEY_BACKWARDS = re.compile(
    rb":[ \"'\\]{0,9}+(" + "|".join(key[::-1] for key in _NAME_KEYS_INSIDE).encode() + rb")(?![a-z0_])"
)
_OPENING = re.compile(r"[:=]\s*(?:[\[{]|[A-Z]\w{0,60}\()")
_TOKEN = re.compile(
    rf"""
    (?P<opens> [\[{{] | \w{{0,60}}\( )                      # a bracket, or a call such as Customer(
    | (?P<closes> [\]}})] )
    | (?:{QUOTED} | (?P<bare>\w+)) (?P<is_key>\s*[:=])?     # "Ana", or a key such as name=
    """,
    re.DOTALL | re.VERBOSE,
)

# The end of the text before an address: `Ana Ruiz <` or `"Ruiz, Ana" <`.
_DISPLAY_NAME = r"(?:\\*\"(?P<quoted>[^\"<>@\r\n]{1,80}?)\\*\"|(?P<bare>[^\W\d_][^\"<>@:;,=\r\n]{0,80}?))[ ]?<\Z"
_IN_HEADER = re.compile(
    rf"""
    (?i:
        \b(?:from|to|b?cc|sender|author|by|de|para) \\*[\"']? \**:\** [ \t]* (?:\\*[\"'])??     # From:
        | >[,;]\s*                                                      # or the end of the mailbox before
    )
    {_DISPLAY_NAME}
    """,
    re.VERBOSE,
)
_IN_STRING = re.compile(rf"(?:\A|[\"'\r\n]){_DISPLAY_NAME}")
_ROLES = word_set("support help info sales billing team admin contact hello noreply no-reply notifications")
_MOST_WORDS = 6

# In a transcript, anything may follow "User:". An author or a contact is often a company.
_ROLES_OF_PEOPLE = word_set("""
    customer patient employee passenger guest buyer applicant beneficiary student recipient cliente paciente
""")
ROLE_ENDS = frozenset(role[-5:].encode() for role in _ROLES_OF_PEOPLE)
"""The last five letters of each role, by which a text is tested quickly."""

# The pattern starts with the colon, which `re` skips quickly to.
_AFTER_ROLE_SHAPE = re.compile(rb":(?<=(?:" + b"|".join(sorted(ROLE_ENDS)) + rb"):)\*{0,2}[ \t]{1,40}")
_LAST_WORD = re.compile(r"[^\W\d_]+\Z")
_END_OF_FIELD = re.compile(r"[ ]*(?:[\r\n,;|(\"]|\Z)|[ ]{2}|\t|[ ][\w ]{1,20}:")
_GREETINGS = word_set("hi hello hey dear good thank thanks yes no ok okay please hola buenos buenas muchas gracias")


def name_keys_inside(key: str) -> frozenset[str]:
    """The lower-case keys that hold a name in an object under `key`, although they do not elsewhere."""
    return _NAME_KEYS_INSIDE.get(key.lower(), _NONE)


def in_records(view: str, shape: bytes) -> Iterator[Hit]:
    """Find the names in `"customer": {"name": "Ana"}` and `"name": {"first": "Ana"}`."""
    done = 0
    for match in reversed(list(_OUTER_KEY_BACKWARDS.finditer(shape[::-1]))):
        sign = len(shape) - 1 - match.start()
        if sign < done or not _OPENING.match(view, sign):
            continue
        key = match[1][::-1].decode()
        done = len(view)
        # For each open bracket: the keys that hold a name in it, and whether its items without a key are names.
        levels: list[tuple[frozenset[str], bool]] = []
        for token in _TOKEN.finditer(view, sign + 1):
            name_keys, is_name = levels[-1] if levels else (_NONE, False)
            if key:
                is_name = key in name_keys
            if token["opens"]:
                if key:
                    name_keys = name_keys_inside(key)
                levels.append((name_keys, is_name))
            elif token["closes"]:
                levels.pop()
            elif is_name and token["quoted"] and not token["is_key"]:
                yield from personal.hits("NAME", view, *token.span("quoted"))
            if not levels:
                done = token.end()
                break
            key = ""
            if token["is_key"]:
                key = (token["quoted"] or token["bare"] or "").lower()


def _is_full_name(name: str) -> bool:
    """Tell whether `name` is several capitalised words, with only short ones such as "de la" between them."""
    words = name.split()
    if len(words) < 2 or not words[0][0].isupper() or not words[-1][0].isupper():
        return False
    return all(word[0].isupper() or len(word) < 4 for word in words)


def display_names(view: str, addresses: Iterable[Hit]) -> Iterator[Hit]:
    """Find the name in `From: Ana Ruiz <ana@example.com>`, or in a line or string that starts with such a mailbox."""
    for address in addresses:
        if address.label != EMAIL or before(view, address.start, 1) != "<":
            continue
        ahead = max(address.start - 120, 0)
        match = _IN_HEADER.search(view, ahead, address.start)
        if match is None:
            match = _IN_STRING.search(view, ahead, address.start)
            # With no header, "Write to <...>" and "Contact <...>" are the likelier readings.
            if match is None or not _is_full_name(match["quoted"] or match["bare"]):
                continue
        start, end = match.span("quoted" if match["quoted"] else "bare")
        name = view[start:end]
        is_prose_after_mailbox = match[0].startswith(">") and name.islower() and match["bare"]
        if is_prose_after_mailbox or len(name.split()) > _MOST_WORDS:
            continue
        # The words of "Acme Support" are not worth masking in the rest of the task.
        is_role = address.value.partition("@")[0] in _ROLES
        for hit in personal.hits("NAME", view, start, end):
            yield hit._replace(written="") if is_role else hit


def after_roles(view: str, shape: bytes) -> Iterator[Hit]:
    """Find the name in `Passenger: Mia Li`. It must be a full name that fills the field, since a speech may follow."""
    for match in _AFTER_ROLE_SHAPE.finditer(shape):
        role = _LAST_WORD.search(before(view, match.start(), 20))
        if not role or role[0].lower() not in _ROLES_OF_PEOPLE:
            continue
        span = personal.bare_value("NAME", view, match.end())
        if not span or not _END_OF_FIELD.match(view, span[1]):
            continue
        name = view[slice(*span)]
        if _is_full_name(name) and name.split()[0].lower() not in _GREETINGS:
            yield from personal.hits("NAME", view, *span)
