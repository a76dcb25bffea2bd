"""How the input of a model call differs from the history that an earlier call left."""

from collections import Counter
from typing import NamedTuple

from taskspan._content import marks
from taskspan._messages.history import shared_length
from taskspan._views.html.messages import Message


class Changes(NamedTuple):
    added: list[Message]
    removed: list[Message]


def compare(earlier_input: list[Message], earlier_output: list[Message], sent: list[Message]) -> Changes:
    """Compare by content and not by position, since trimming a history moves every message that stays."""
    before = earlier_input + earlier_output
    shared = shared_length(before, sent)
    before = before[shared:]
    after = sent[shared:]

    # Whatever follows the earlier output is new, even a "yes" that was also said before.
    history_length = len(after)
    if before and earlier_output and earlier_output[-1] in after:
        history_length -= after[::-1].index(earlier_output[-1])
    history = after[:history_length]
    added = _without(history, before) + after[history_length:]
    removed = _without(before, history)

    # A gap may stand for any message, so nothing is known to be gone.
    if any(map(_has_gap, added)):
        return Changes(added, [])
    return Changes(added, [message for message in removed if _is_gone(message, added)])


def _without(messages: list[Message], others: list[Message]) -> list[Message]:
    """Take one message out of `messages` for each equal one in `others`."""
    unmatched = Counter(other.number for other in others)
    rest = []
    for message in messages:
        if unmatched[message.number]:
            unmatched[message.number] -= 1
        else:
            rest.append(message)
    return rest


def _has_gap(message: Message) -> bool:
    """Whether the message has a placeholder for content that the trace lacks."""
    return any(block.kind == "gap" for block in message.blocks)


def _is_gone(message: Message, added: list[Message]) -> bool:
    """Whether a message surely left the history, and is not among the `added` ones with a different cut."""
    return not _has_gap(message) and not any(_may_be_same(message, other) for other in added)


def _may_be_same(first: Message, second: Message) -> bool:
    """Whether two messages may differ only in that two spans cut them at different lengths."""
    if not (first.is_cut or second.is_cut) or first.role != second.role:
        return False
    shorter, longer = sorted([_opening(first), _opening(second)], key=len)
    return longer.startswith(shorter)


def _opening(message: Message) -> str:
    """Return the id of the tool call that a message starts with, or else its text as far as the first cut."""
    if not message.blocks:
        return ""
    block = message.blocks[0]
    text = "".join(field.text for field in block.fields)
    return block.call_id or marks.CUT.split(text)[0]
