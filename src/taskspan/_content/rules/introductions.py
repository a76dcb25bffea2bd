"""The name of a person who introduces themselves, in English or Spanish."""

import re
from collections.abc import Iterator

from taskspan._content.rules import personal
from taskspan._content.rules.key_words import word_set
from taskspan._content.rules.text import Hit, before

# This reads a text's shape. Each phrase has an "m", which `re` skips quickly to. After the group `says_name` a name is
# sure to follow, while the other phrases may go on with anything.
_PHRASE = re.compile(
    rb"""
    m (?=[ yei])
    (?:
        [ ] (?: (?<=\bi['?]m[ ]) | (?<=\bi[ ]am[ ]) | (?<=\bi\\'m[ ]) )         # I'm
        | (?<![a-z]m) (?P<says_name>
            y[ ] (?:(?:full|first|last|family)[ ]|sur)? name (?:[ ]is|['?]s)    # my name is
            | e[ ]llamo
            | i[ ] (?:nombre(?:[ ]completo)?|apellido) [ ]es                    # mi nombre es
        ) :?[ ]
    )
    """,
    re.VERBOSE,
)
_OTHER_PHRASE = re.compile(rb"\b(?:this is|soy) ")
_GREETING = re.compile(
    r"\b(?:hi|hello|hey|morning|afternoon|evening|hola|buenas|días|tardes)(?: there)?[ ,.!-]{1,4}[\w'’ ]{3,8}\Z",
    re.IGNORECASE,
)
_AFTER_A_CALLER = re.compile(r" (?:speaking|calling|here)\b")
_WORD = r"[^\W\d_]++(?:['’-](?!s\b)[^\W\d_]++)*+"
_TITLE = re.compile(r"\**(?:(?:Mrs?|Ms|Miss|Dra?|Prof|Sra?)\.? )?")
# The next word of a name: after a space or the full stop of an initial, and perhaps after "de la".
_NEXT_WORD = re.compile(rf"(?: |(?<=\b[A-Z])\. )(?:(?:de|del|la|los|van|von|der|da|di|bin|al) ){{0,2}}({_WORD})")
_FIRST_WORD = re.compile(rf"({_WORD})")
_IN_LOWER_CASE = re.compile(rf"({_WORD}(?: {_WORD}){{0,2}}?)(?=[.,!;\r\n\"]| (?:and|y|i)\b|\Z)")
_MOST_WORDS = 5
# What follows these phrases and is no name, even with a capital letter.
_NO_NAMES = word_set("""
    i i'm i’m a an the and but or so not no now very just still also too on in at of to from with for as my your it is
    here there sorry sure fine good ok okay ready done back new happy glad afraid going looking trying using having
    wrong right correct incorrect incorrectly misspelled misspelt spelled spelt missing listed written different same
    already actually showing blank empty hard long important private
    gold silver platinum premium basic regular member customer claude
    american british english spanish french german italian mexican canadian chinese indian japanese
    el un una en y muy mal que como incorrecto correcto cliente
""")


def may_occur_in(view: str, shape: bytes) -> bool:
    """Tell quickly whether a text has one of the phrases."""
    return "his is " in view or "oy " in view or _PHRASE.search(shape) is not None


def hits(view: str, shape: bytes) -> Iterator[Hit]:
    """Find the name in "My name is Ana", "I'm Ana Ruiz", "Hello, this is Ana" and "me llamo Ana"."""
    phrases = list(_PHRASE.finditer(shape))
    if "his is " in view or "oy " in view:
        phrases += _OTHER_PHRASE.finditer(shape)
    for phrase in phrases:
        says_name = phrase.lastgroup == "says_name"
        title = _TITLE.match(view, phrase.end())
        start = title.end() if title else phrase.end()
        words = _capitalised_words(view, start)
        if words and (says_name or _is_introduction(view, phrase, words)):
            yield from personal.hits("NAME", view, start, words[-1].end())
        elif says_name:
            name = _IN_LOWER_CASE.match(view, start, start + 80)
            if name and _NO_NAMES.isdisjoint(name[1].lower().split()):
                yield from personal.hits("NAME", view, *name.span())


def _capitalised_words(view: str, start: int) -> list[re.Match[str]]:
    words: list[re.Match[str]] = []
    word = _FIRST_WORD.match(view, start)
    while word and word[1][0].isupper() and len(words) < _MOST_WORDS:
        is_initial = len(word[1]) == 1 and view.startswith(".", word.end())
        if word[1].lower() in _NO_NAMES and not is_initial:
            break
        words.append(word)
        word = _NEXT_WORD.match(view, word.end())
    return words


def _is_introduction(view: str, phrase: re.Match[bytes], words: list[re.Match[str]]) -> bool:
    """Tell whether the capitalised words after "I'm" or "this is" are a name. "I'm Catholic" has none."""
    if words[0][1].isupper() and len(words[0][1]) > 1:
        return False
    if _GREETING.search(before(view, phrase.end())) or _AFTER_A_CALLER.match(view, words[-1].end()):
        return True
    has_title = words[0].start() > phrase.end() and view[words[0].start() - 1] == " "
    return (len(words) > 1 or has_title) and not phrase[0].startswith(b"this")
