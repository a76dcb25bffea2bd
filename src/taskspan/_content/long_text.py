"""Masks the two ends of a text that is too long to record, and never reads its middle.

A rule may not recognise half of a value. So each end is masked with a margin, which is then thrown away: whatever the
edge of the margin cut in two goes with it.
"""

import re
import sys
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from taskspan._content.caps import cut_bytes, size_before_cuts
from taskspan._content.marks import WITHHELD
from taskspan._content.parts import is_opaque
from taskspan._content.plain import well_formed
from taskspan._content.snapshot import LONG_STRING, Snapshot

if TYPE_CHECKING:
    from taskspan._content.rules.scanner import Rules

_HEAD_MARGIN = 1024
# The tail needs more, since a key that makes a value secret stands before the value.
_SMALLEST_TAIL_MARGIN = 4096
_LARGEST_TAIL_MARGIN = 16_384
_ALL_TAIL_MARGINS = 32 * _SMALLEST_TAIL_MARGIN
_LONGEST_MEASURED = 1_000_000
_LONGEST_MARK = 64

LARGEST_MARGINS = _HEAD_MARGIN + _LARGEST_TAIL_MARGIN

# Base64 and tokens, on one line or on many. The pattern reads the same forwards and backwards.
_ENCODED = re.compile(
    r"""
    [\w+/=.\\-]*+                       # MIIEvQIBADANBg...
    (?:\s++ [\w+/=.\\-]{40,}+)*+        # further full lines
    (?P<last_line>\s++ [\w+/=\\]++)?    # a short last line, or just the next word
    """,
    re.ASCII | re.VERBOSE,
)
_FEWEST_ENCODED_CHARACTERS = 24
_KEY_BLOCK_LINE = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_LINE_END = re.compile(r"\n|\\n")
_ENDS_IN_SECRET = re.compile(r"<(?:SECRET|PRIVATE_KEY):[0-9a-f]{6}>\s*\Z")


class ReadLimits:
    """How much to read of each long string in one value, in characters.

    A string of up to `longest_whole` characters is masked whole. Of a longer string, about `room` characters are shown.
    """

    __slots__ = ("longest_whole", "room", "tail_margin")

    def __init__(self, room: int, tail_margin: int) -> None:
        self.room = room
        self.tail_margin = tail_margin
        """0 if there are so many long strings that each keeps only its head."""

        self.longest_whole = room + _HEAD_MARGIN + tail_margin


NO_CUTS = ReadLimits(sys.maxsize, 0)


def read_limits_for(copy: Snapshot, limit: int) -> ReadLimits:
    """Decide how much to read of the long strings, which share what the rest of the value leaves of `limit`."""
    if copy.size + copy.excess <= limit:
        return NO_CUTS
    lengths = list(_long_strings(copy.data))
    spare = limit - copy.size + LONG_STRING * len(lengths)

    def is_too_much(room: int) -> bool:
        return sum(min(length, room) for length in lengths) > spare

    room = max(LONG_STRING, bisect_left(range(limit), True, key=is_too_much))
    shortened_count = sum(length > room for length in lengths)
    margin = min(_ALL_TAIL_MARGINS // max(shortened_count, 1), _LARGEST_TAIL_MARGIN)
    if margin < _SMALLEST_TAIL_MARGIN:
        return ReadLimits(room, 0)
    return ReadLimits(room, margin)


def _long_strings(data: Any) -> Iterator[int]:
    """Yield the length of each long string in `data`, keys included."""
    if type(data) is str and len(data) > LONG_STRING:
        yield len(data)
    elif type(data) is list:
        for item in data:
            yield from _long_strings(item)
    elif type(data) is dict:
        for key, item in data.items():
            yield from _long_strings(key)
            if not is_opaque(data, key):
                yield from _long_strings(item)


def masked_ends(text: str, read_limits: ReadLimits, mask: Callable[[str], str], rules: "Rules | None") -> str:
    """The masked head and tail of `text`, with a mark between them. Without `rules`, content is raw."""
    tail_room = read_limits.room // 2 if read_limits.tail_margin else 0
    window = text[: read_limits.room - tail_room + _HEAD_MARGIN]
    head = window[: len(window) - _encoded_length(window[::-1], with_last_line=False)]
    masked_head = mask(head)
    shown_head = masked_head
    # If an encoded run was taken off the window's end, the margin has gone with it.
    if head == window:
        shown_head = masked_head[:-_HEAD_MARGIN]

    tail = ""
    if tail_room:
        tail = text[-tail_room - read_limits.tail_margin :]
    if rules and _ENDS_IN_SECRET.search(masked_head[-200:]) and _is_secret_open(window, rules):
        tail = ""
    # A tail that continues a table is masked under that table's header.
    header = rules.table_start(head) if rules and tail else ""
    skipped = _unreadable_start(tail, in_table=bool(header))
    tail = tail[skipped:]
    masked_tail = mask(header + tail)
    if WITHHELD in (masked_head, masked_tail):
        return WITHHELD
    if header:
        masked_tail = masked_tail[len(mask(header)) :]
    shown_tail = masked_tail[max(read_limits.tail_margin - skipped, 0) :]

    # Encoding a huge text only to measure it takes too long, so its characters are counted as a lower bound.
    is_exact = text.isascii() or len(text) <= _LONGEST_MEASURED
    size = size_in_bytes if is_exact else len
    unread = size(text) - size(head) - size(tail) + _already_cut(text)
    margins = size(masked_head) - size(shown_head) + size(masked_tail) - size(shown_tail)
    return shown_head + cut_bytes(unread + margins, is_exact) + shown_tail


def _already_cut(text: str) -> int:
    """How many bytes a streamed text has lost. The mark for them stands at its centre, which is otherwise not read."""
    middle = len(text) // 2
    centre = well_formed(text[middle - _LONGEST_MARK : middle + _LONGEST_MARK])
    size, is_exact = size_before_cuts(centre)
    if not is_exact:
        return 0
    return size - size_in_bytes(centre)


def _is_secret_open(window: str, rules: "Rules") -> bool:
    """Whether a long secret, such as a list of keys, runs past the end of `window`. The tail may then be inside it."""
    return any(hit.start < len(window) - 200 and hit.end > len(window) - 80 for hit in rules.hits(window, ()))


def _encoded_length(text: str, *, with_last_line: bool) -> int:
    """How much of the start of `text` is a token or a key that is too long for a margin to cover."""
    match = _ENCODED.match(text)
    if not match or match.end() < _HEAD_MARGIN or len(set(text[:_HEAD_MARGIN])) < _FEWEST_ENCODED_CHARACTERS:
        return 0
    if match["last_line"] and not with_last_line:
        return match.start("last_line")
    return match.end()


def _unreadable_start(tail: str, *, in_table: bool) -> int:
    """How much of the start of `tail` is the end of something that no rule would recognise."""
    skipped = _encoded_length(tail, with_last_line=True)
    key_line = _KEY_BLOCK_LINE.search(tail)
    if key_line and key_line[1] == "END":
        # The tail starts inside a private key, whose first line was never read.
        skipped = key_line.end()
    if in_table:
        # Half a row would put its cells under the wrong columns.
        row_end = _LINE_END.search(tail, skipped, skipped + _SMALLEST_TAIL_MARGIN)
        if row_end:
            return row_end.start()
    return skipped


def size_in_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode("utf-8", "surrogatepass"))
