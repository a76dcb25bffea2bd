"""When two calls count as the same."""

import hashlib
import re
from typing import Any, NamedTuple

from taskspan._content.marks import PSEUDONYM
from taskspan._messages.hashes import canonical, message_essence, normalized
from taskspan._replay.tape.secrets import without_keys, without_tokens
from taskspan._replay.tape.values import untagged

# None of these changes what the model sees.
_IGNORED = ("stream", "metadata", "cache_control")
_LONGEST_MASKED = 4000


class RequestKey(NamedTuple):
    path: str
    fields: str
    messages: tuple[str, ...]


def value_key(encoded: Any) -> str:
    return without_keys(canonical(untagged(encoded)))


def message_key(message: Any) -> str:
    return _digest(message_essence(message))


def request_key(path: str, body: dict[str, Any], messages: tuple[str, ...] | None = None) -> RequestKey:
    if messages is None:
        messages = tuple(map(message_key, body.get("messages") or ()))
    return RequestKey(path, _digest(compared_fields(body)), messages)


def compared_fields(body: dict[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in without_tokens(body).items() if name not in (*_IGNORED, "messages")}
    return {name: normalized(value) if name in ("system", "tools") else value for name, value in fields.items()}


def compared_request(body: dict[str, Any]) -> dict[str, Any]:
    return {**compared_fields(body), "messages": [message_essence(each) for each in body.get("messages") or ()]}


def fits_masked(recorded: Any, now: Any) -> bool:
    """Whether `now` equals masked data, if each pseudonym may also stand for some text that is no pseudonym.

    What the application's own code holds, such as the address in a system prompt, is masked only on the tape.
    """
    if isinstance(recorded, str) and recorded != now and PSEUDONYM.search(recorded):
        return _pattern(recorded).fullmatch(now if isinstance(now, str) else canonical(now)) is not None
    if isinstance(recorded, dict) and isinstance(now, dict) and len(recorded) == len(now):
        is_same_keys = recorded.keys() == now.keys()
        items = [(key, now[key]) for key in recorded] if is_same_keys else now.items()
        return fits_masked([list(each) for each in recorded.items()], [list(each) for each in items])
    if isinstance(recorded, list) and isinstance(now, list):
        return len(recorded) == len(now) and all(map(fits_masked, recorded, now))
    return bool(recorded == now)


def _pattern(masked: str) -> re.Pattern[str]:
    first, *following = map(re.escape, PSEUDONYM.split(masked)[::2])
    following[-1] += r"\Z"
    # The application may change a value's case. Atomic groups make a text with many pseudonyms fail in linear time.
    groups = (
        f"(?>(?:(?i:{found[0]})|[^<]{{1,{_LONGEST_MASKED}}}?){text})"
        for found, text in zip(PSEUDONYM.finditer(masked), following, strict=True)
    )
    return re.compile(first + "".join(groups))


def _digest(value: Any) -> str:
    return hashlib.sha256(without_keys(canonical(value)).encode("utf-8", "surrogatepass")).hexdigest()
