"""Says when two calls count as the same."""

import hashlib
import re
from typing import Any, NamedTuple

from taskspan._content.marks import PSEUDONYM, WITHHELD_VALUE
from taskspan._messages.hashes import canonical, message_essence, normalized
from taskspan._replay.tape.blank_files import BLANK_FILE
from taskspan._replay.tape.secrets import without_keys, without_tokens
from taskspan._replay.tape.values import untagged

# None of these changes what the model sees.
_IGNORED = ("stream", "metadata", "cache_control")
_LONGEST_MASKED = 4000
# In JSON, a withheld value has quotes that the number or the list in its place has not.
_MARK = re.compile(rf'{PSEUDONYM.pattern}|"?{re.escape(WITHHELD_VALUE)}"?')


class RequestKey(NamedTuple):
    """Identifies a request by its path, a digest of its compared fields and a digest of each message."""

    path: str
    fields: str
    messages: tuple[str, ...]


def value_key(encoded: Any) -> str:
    """Return canonical JSON of an encoded value, in which types such as tuple and list do not differ."""
    return without_keys(canonical(untagged(encoded)))


def message_key(message: Any) -> str:
    return _digest(message_essence(message))


def request_key(path: str, body: dict[str, Any], messages: tuple[str, ...] | None = None) -> RequestKey:
    """Return a request's key. Pass the keys of its `messages` if they are already known."""
    if messages is None:
        messages = tuple(map(message_key, body.get("messages") or ()))
    return RequestKey(path, _digest(compared_fields(body)), messages)


def compared_fields(body: dict[str, Any]) -> dict[str, Any]:
    """Return the fields of a request that change what the model sees, apart from the messages."""
    fields = {}
    for name, value in without_tokens(body).items():
        if name in ("system", "tools"):
            fields[name] = normalized(value)
        elif name != "messages" and name not in _IGNORED:
            fields[name] = value
    return fields


def compared_request(body: dict[str, Any]) -> dict[str, Any]:
    """Return all that is compared of a request, as data for `fits_masked`."""
    messages = [message_essence(message) for message in body.get("messages") or ()]
    return {**compared_fields(body), "messages": messages}


def fits_masked(recorded: Any, now: Any) -> bool:
    """Whether `now` equals masked data, if each pseudonym may also stand for some text that is no pseudonym.

    What the application's own code holds, such as the address in a system prompt, is masked only on the tape. The mark
    of a withheld value stands for anything, on either side, since a played result may bring it into a request. A blank
    file on the tape stands for any file.
    """
    if recorded == now:
        return True
    if isinstance(recorded, str):
        recorded = BLANK_FILE.sub(WITHHELD_VALUE, recorded)
    if isinstance(recorded, str) and _MARK.search(recorded) and _fits_text(recorded, now):
        return True
    if isinstance(now, str) and WITHHELD_VALUE in now:
        return _fits_text(now, recorded)
    if isinstance(recorded, dict) and isinstance(now, dict) and len(recorded) == len(now):
        if recorded.keys() == now.keys():
            now = {key: now[key] for key in recorded}
        # A key may be masked too, so the items are compared in order.
        return fits_masked([list(item) for item in recorded.items()], [list(item) for item in now.items()])
    if isinstance(recorded, list) and isinstance(now, list):
        return len(recorded) == len(now) and all(map(fits_masked, recorded, now))
    return False


def _fits_text(masked: str, other: Any) -> bool:
    """Whether `other` could be what `masked` was made from. A value that is no text is compared as JSON."""
    text = other if isinstance(other, str) else canonical(other)
    return _pattern(masked).fullmatch(text) is not None


def _pattern(masked: str) -> re.Pattern[str]:
    """Make a pattern of a masked text, in which each pseudonym matches itself or any text without a `<`."""
    # Every second piece of the split is the pseudonym's own group.
    first, *following = map(re.escape, _MARK.split(masked)[::2])
    following[-1] += r"\Z"
    any_value = f"[^<]{{1,{_LONGEST_MASKED}}}?"
    groups = []
    for mark, text in zip(_MARK.finditer(masked), following, strict=True):
        # The application may change a value's case.
        value = f"(?:(?i:{mark[0]})|{any_value})"
        if WITHHELD_VALUE in mark[0]:
            value = "(?s:.*?)"
        # Atomic groups make a text with many pseudonyms fail in linear time.
        groups.append(f"(?>{value}{text})")
    return re.compile(first + "".join(groups))


def _digest(value: Any) -> str:
    return hashlib.sha256(without_keys(canonical(value)).encode("utf-8", "surrogatepass")).hexdigest()
