"""A masked copy of a tape's lines, with one pseudonym for one value throughout, that still plays.

Each line is taken apart into plain data and a function that puts it together again. All the data is masked in one
pass, so that a name which a key gives away on one line is masked in the prose of the others.
"""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from taskspan._content.data_masker import mask_whole
from taskspan._content.marks import PSEUDONYM
from taskspan._content.masker import Masker
from taskspan._messages.reply import RawResponse, event_stream
from taskspan._replay.tape import entries
from taskspan._replay.tape.values import TAG

Response = TypeVar("Response", entries.ResponseLine, entries.RecordedAttempt)

_SHORTEST_REPEATED = 6
_CONTAINERS = ("object", "json", "tuple", "set", "frozenset", "dict")
# A cut stream may end in half a card number or address, which no rule would recognize.
_LAST_WORD = re.compile(r"(?<![\d\s-])[\d\s-]*\S*\Z")
_LONGEST_WORD = 200
_PERSON = re.compile("customer|user|client|patient|person|contact|recipient|sender|buyer|owner|employee", re.IGNORECASE)
_CONTACT = re.compile("e-?mail|phone|birth", re.IGNORECASE)
_NO_CONTENT = ("id", "type", "role", "model", "stop_reason", "usage")


class _Opened(NamedTuple):
    data: Any
    close: Callable[[Any], Any]
    """Gives the masked value, from the masked `data`."""


def masked_lines(lines: list[entries.Entry], masker: Masker, sensitive: Iterable[str]) -> list[entries.Entry]:
    opened = [_open_line(line) for line in lines]
    # Under one key each, so that neighbouring lines are never read as the rows of a table.
    data = [{"line": each.data} for each in opened]
    names = [{"full_name": name} for name in dict.fromkeys(_names_of_people(data))]
    masked = mask_whole([*data, *names], masker, tuple(dict.fromkeys(sensitive)))[: len(data)]
    masked = _repeated(masked, dict(_replacements(data, masked)))
    return [each.close(next(iter(item.values()))) for each, item in zip(opened, masked, strict=True)]


def _names_of_people(data: Any, key: str = "") -> Iterator[str]:
    """Traces leave a bare `name` in clear. In a file that will be committed, the keys around it decide."""
    if isinstance(data, str) and data.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            data = json.loads(data)
    if isinstance(data, dict):
        if isinstance(name := data.get("name"), str) and (_PERSON.search(key) or any(map(_CONTACT.search, data))):
            yield name
        for inner_key, item in data.items():
            yield from _names_of_people(item, inner_key)
    elif isinstance(data, list):
        for item in data:
            yield from _names_of_people(item, key)


def _open_line(line: entries.Entry) -> _Opened:
    match line:
        case entries.AgentLine():
            return _fields(replace(line, sensitive=[]), brief=_value(line.brief), task_id=_plain(line.task_id))
        case entries.ResultLine():
            return _fields(line, result=_value(line.result), raised=_raised(line.raised))
        case entries.ToolLine():
            values = {name: _value(getattr(line, name)) for name in ("arguments", "result", "items")}
            return _fields(line, **values, raised=_raised(line.raised))
        case entries.PartLine():
            return _fields(line, value=_plain(line.value))
        case entries.RequestLine():
            # No request is matched by its metadata, which holds the user's id.
            return _fields(line, fields=_plain({k: v for k, v in line.fields.items() if k != "metadata"}))
        case entries.ResponseLine():
            whole = _all([_response(line), *map(_response, line.earlier)])
            return _Opened(whole.data, lambda data: replace((parts := whole.close(data))[0], earlier=parts[1:]))
    return _Opened(None, lambda _: line)


def _plain(data: Any) -> _Opened:
    return _Opened(data, lambda masked: masked)


def _all(parts: list[_Opened]) -> _Opened:
    """The keys say nothing about the values, so that they do not change how those are masked."""
    return _Opened(
        {f"_{at}": part.data for at, part in enumerate(parts)},
        lambda data: [part.close(item) for part, item in zip(parts, data.values(), strict=True)],
    )


def _fields(struct: Any, **fields: _Opened) -> _Opened:
    whole = _all(list(fields.values()))
    return _Opened(whole.data, lambda data: replace(struct, **dict(zip(fields, whole.close(data), strict=True))))


def _raised(raised: entries.Raised | None) -> _Opened:
    if raised is None:
        return _plain(None)
    arguments, attributes = _value(raised.arguments), _value(raised.attributes)
    return _fields(
        raised, text=_plain(raised.text), shown=_plain(raised.shown), arguments=arguments, attributes=attributes
    )


def _response(response: Response) -> _Opened:
    """A stream becomes a whole message, since its deltas split values. A player streams that again."""
    reply = RawResponse(response.status, response.body, response.events or []).reply()
    if not (reply.message or reply.error) or response.status >= 300:
        return _fields(replace(response, events=None), body=_plain(response.body))
    message = {**reply.message, "content": reply.content()}
    unmasked = {key: message.pop(key) for key in _NO_CONTENT if key in message}
    if not reply.complete and message["content"]:
        last = message["content"][-1]
        last |= {key: _without_last_word(last[key]) for key in ("text", "thinking", "input") if key in last}

    def close(masked: list[Any]) -> Response:
        whole, error = unmasked | masked[0], {"type": "error", "error": masked[1]}
        if reply.complete or not response.events:
            return replace(response, body=json.dumps(error if reply.error else whole, ensure_ascii=False), events=None)
        # Without the last block's stop, the message's delta and its stop, so that it still ends early.
        texts = event_stream(whole).decode().split("\n\n")[:-1] if reply.message else []
        data = [text.partition("\ndata: ")[2] for text in texts[: -3 if whole["content"] else -2]]
        data += [json.dumps(error)] if reply.error else []
        return replace(response, events=[(json.loads(each)["type"], each) for each in data])

    return _Opened([message, reply.error], close)


def _without_last_word(text: Any) -> Any:
    return text[:-_LONGEST_WORD] + _LAST_WORD.sub("", text[-_LONGEST_WORD:], 1) if isinstance(text, str) else text


def _value(encoded: Any) -> _Opened:
    """An encoded value without its types, so that each field stands under its own key, as it does in a trace."""
    if isinstance(encoded, list):
        items = [_value(item) for item in encoded]

        def close_list(data: Any) -> Any:
            return [item.close(each) for item, each in zip(items, data, strict=True)] if type(data) is list else data

        return _Opened([item.data for item in items], close_list)
    if not isinstance(encoded, dict):
        return _plain(encoded)
    if TAG in encoded:
        return _tagged(encoded)
    fields = {key: _value(item) for key, item in encoded.items()}

    def close_dict(data: Any) -> Any:
        if type(data) is not dict:
            return data
        return {key: field.close(item) for field, (key, item) in zip(fields.values(), data.items(), strict=True)}

    return _Opened({key: field.data for key, field in fields.items()}, close_dict)


def _tagged(encoded: dict[str, Any]) -> _Opened:
    tag = encoded[TAG]
    if tag == "opaque":
        return _Opened(None, lambda _: encoded)
    if tag in ("bytes", "bytearray"):
        text = base64.b64decode(encoded["value"]).decode(errors="surrogateescape")
        if re.search("[\udc80-\udcff]", text):
            return _Opened(None, lambda _: encoded)
        return _Opened(text, lambda data: encoded | {"value": base64.b64encode(data.encode()).decode()})
    inner = _value(encoded["value"])

    def close(data: Any) -> Any:
        # A pseudonym is no date or number, so it stands alone in place of one.
        is_same_kind = type(data) is type(inner.data) and tag in (*_CONTAINERS, "path")
        return encoded | {"value": inner.close(data)} if data == inner.data or is_same_kind else data

    return _Opened(inner.data, close)


def _replacements(clear: Any, masked: Any) -> Iterator[tuple[str, str]]:
    """The values that were masked whole, such as a password or a birth date under its key."""
    if isinstance(clear, dict) and isinstance(masked, dict):
        clear, masked = list(clear.values()), list(masked.values())
    if isinstance(clear, list) and isinstance(masked, list):
        for pair in zip(clear, masked, strict=False):
            yield from _replacements(*pair)
    elif isinstance(clear, str | int) and isinstance(masked, str) and clear != masked:
        if PSEUDONYM.fullmatch(masked):
            if len(str(clear)) >= _SHORTEST_REPEATED:
                yield str(clear), masked
        elif isinstance(clear, str):
            with suppress(ValueError, RecursionError):
                yield from _replacements(json.loads(clear), json.loads(masked))


def _repeated(data: Any, replacements: dict[str, str]) -> Any:
    """`data` with those values also masked where no key gives them away."""
    if not replacements:
        return data
    values = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    pattern = re.compile(rf"{PSEUDONYM.pattern}|(?<![^\W_])(?:{values})(?![^\W_])")

    def walk(value: Any) -> Any:
        if isinstance(value, dict):
            # These are the API's own words, which a short password might equal.
            return {
                key: item if key in ("type", "role") and type(item) is str else walk(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [walk(item) for item in value]
        return pattern.sub(lambda found: replacements.get(found[0], found[0]), value) if type(value) is str else value

    return walk(data)
