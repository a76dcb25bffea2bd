"""A masked copy of a tape's lines, with one pseudonym for one value throughout, that still plays.

Each line is taken apart into plain data and a function that puts it together again. All the data is masked in one
pass, so that a name which a key gives away on one line is masked in the prose of the others.
"""

import base64
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from msgspec.structs import replace

from taskspan._content.data_masker import mask_whole
from taskspan._content.marks import PSEUDONYM, WITHHELD_VALUE
from taskspan._content.masker import Masker
from taskspan._content.parts import unique
from taskspan._content.withheld import WithheldValues
from taskspan._evals import tape_blanking, tape_withholding
from taskspan._messages.reply import RawResponse, event_stream
from taskspan._replay.tape import entries
from taskspan._replay.tape.values import IN_TRACE, TAG, without_digests

Response = TypeVar("Response", entries.ResponseLine, entries.RecordedAttempt)

_SHORTEST_REPEATED = 6
_CONTAINERS = ("object", "json", "tuple", "set", "frozenset")
# A cut stream may end in half a card number or address, which no rule would recognize.
_LAST_WORD = re.compile(
    r"""
    (?<![\d\s-]) [\d\s-]*   # a whole run of digits, spaces and dashes: " 4111 1111 11"
    \S* \Z                  # and then the last word, if any: "ann@exam"
    """,
    re.VERBOSE,
)
_LONGEST_WORD = 200
_PERSON = re.compile("customer|user|client|patient|person|contact|recipient|sender|buyer|owner|employee", re.IGNORECASE)
_CONTACT = re.compile("e-?mail|phone|birth", re.IGNORECASE)
_NO_CONTENT = ("id", "type", "role", "model", "stop_reason", "usage")


class _Opened(NamedTuple):
    """A value taken apart into the plain data to mask, and a function that puts the value together again."""

    data: Any
    rebuild: Callable[[Any], Any]
    """Gives the masked value, from the masked `data`."""


def masked_lines(
    lines: list[entries.Entry],
    masker: Masker,
    sensitive: Iterable[str],
    withheld_tools: Collection[str] = (),
    *,
    other_lines: Sequence[entries.Entry] = (),
    keep_data: bool = False,
) -> list[entries.Entry]:
    """Return masked copies of the lines, without the steps that a tool ran with content off.

    Args:
        lines: The lines to copy.
        masker: The rules.
        sensitive: Values to mask wherever they appear.
        withheld_tools: The names of the tools with `content="off"`.
        other_lines: The rest of the task, which is not copied. Its names and withheld values are hidden in the copies.
        keep_data: Whether to keep files, bytes and the values in exceptions, which no trace records.
    """
    lines = [*other_lines, *lines]
    opened = [_open_line(line) for line in lines]
    # Under one key each, so that neighbouring lines are never read as the rows of a table.
    data = [{"line": line.data} for line in opened]
    # The masker learns the names from these extra items, which are then dropped.
    names = [{"full_name": name} for name in dict.fromkeys(_names_of_people(data))]
    masked = mask_whole([*data, *names], masker, tuple(dict.fromkeys(sensitive)))[: len(data)]
    masked = _mask_repeats(masked, dict(_replacements(data, masked)))
    if withheld_tools:
        masked = _withhold(masked, lines, withheld_tools)
    if not keep_data:
        masked = tape_blanking.without_files(masked)
    copies = []
    for line, item in zip(opened, masked, strict=True):
        # Not by its key, which may have been masked too.
        [masked_data] = item.values()
        copies.append(line.rebuild(masked_data))
    if withheld_tools:
        copies = tape_withholding.with_emptied_calls(copies, withheld_tools)
    copies = tape_withholding.without_inner_steps(copies[len(other_lines) :])
    if keep_data:
        return copies
    return tape_blanking.without_unrecorded_values(copies)


def _withhold(data: list[Any], lines: list[entries.Entry], tools: Collection[str]) -> Any:
    """Take the withheld tools' values out of the messages and the prose in `data`, which has an item for each line."""
    withheld = WithheldValues(tools, tape_withholding.placeholder)
    values: list[Any] = []
    for item, line in zip(data, lines, strict=True):
        if tape_withholding.is_withheld_call(line, tools):
            [fields] = item.values()
            values += fields.values()
    data = withheld.empty_blocks(data, values)
    for value in values:
        withheld.add_value(value)
    return _change_texts(data, withheld.hide_values)


def _names_of_people(data: Any, key: str = "") -> Iterator[str]:
    """Yield each `name` that stands under a key for a person, or beside a contact detail.

    Traces leave a bare `name` in clear, but a case's tape will be committed, so it needs the stricter rule.
    """
    if isinstance(data, str) and data.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            data = json.loads(data)
    if isinstance(data, dict):
        name = data.get("name")
        if isinstance(name, str) and (_PERSON.search(key) or any(map(_CONTACT.search, data))):
            yield name
        for inner_key, item in data.items():
            yield from _names_of_people(item, inner_key)
    elif isinstance(data, list):
        for item in data:
            yield from _names_of_people(item, key)


def _open_line(line: entries.Entry) -> _Opened:
    """Open the fields of a line that can hold the application's content."""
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
            fields = {name: value for name, value in line.fields.items() if name != "metadata"}
            # With the masked prompt beside it, a hash of the real one would confirm a guess at what was masked.
            return _fields(replace(line, prompt_hash=None, tools_hash=None), fields=_plain(fields))
        case entries.ResponseLine():
            return _attempts(line)
    return _unchanged(line)


def _attempts(line: entries.ResponseLine) -> _Opened:
    """Open a call's last response together with its earlier responses."""
    attempts = _all([_response(line), *map(_response, line.earlier)])

    def rebuild(masked: Any) -> Any:
        last, *earlier = attempts.rebuild(masked)
        return replace(last, earlier=earlier)

    return _Opened(attempts.data, rebuild)


def _unchanged(value: Any) -> _Opened:
    """Keep a value out of the masking."""
    return _Opened(None, lambda _: value)


def _plain(data: Any) -> _Opened:
    return _Opened(data, lambda masked: masked)


def _all(parts: list[_Opened]) -> _Opened:
    """Join several parts, which are rebuilt as a list. Their keys are numbers, which do not affect the masking."""

    def rebuild(masked: dict[str, Any]) -> list[Any]:
        return [part.rebuild(item) for part, item in zip(parts, masked.values(), strict=True)]

    return _Opened({f"_{index}": part.data for index, part in enumerate(parts)}, rebuild)


def _fields(struct: Any, **fields: _Opened) -> _Opened:
    """Open some fields of a struct, which is rebuilt as a copy with those fields masked."""
    joined = _all(list(fields.values()))

    def rebuild(masked: Any) -> Any:
        values = dict(zip(fields, joined.rebuild(masked), strict=True))
        return replace(struct, **values)

    return _Opened(joined.data, rebuild)


def _raised(raised: entries.Raised | None) -> _Opened:
    if raised is None:
        return _plain(None)
    return _fields(
        raised,
        text=_plain(raised.text),
        shown=_plain(raised.shown),
        arguments=_value(raised.arguments),
        attributes=_value(raised.attributes),
    )


def _response(response: Response) -> _Opened:
    """Open a response. A stream becomes a whole message, since its deltas split values; a player streams that again."""
    reply = RawResponse(response.status, response.body, response.events or []).reply()
    if not (reply.message or reply.error) or response.status >= 300:
        return _fields(replace(response, events=None), body=_plain(response.body))
    message = {**reply.message, "content": reply.content()}
    unmasked = {}
    for key in _NO_CONTENT:
        if key in message:
            unmasked[key] = message.pop(key)
    if not reply.complete and message["content"]:
        last_block = message["content"][-1]
        for key in ("text", "thinking", "input"):
            if key in last_block:
                last_block[key] = _without_last_word(last_block[key])

    def rebuild(masked: list[Any]) -> Response:
        masked_message, masked_error = masked
        whole = unmasked | masked_message
        error = {"type": "error", "error": masked_error}
        if reply.complete or not response.events:
            body = error if reply.error else whole
            return replace(response, body=json.dumps(body, ensure_ascii=False), events=None)
        events = []
        if reply.message:
            events += _unfinished_events(whole)
        if reply.error:
            events.append(json.dumps(error))
        return replace(response, events=[(json.loads(event)["type"], event) for event in events])

    return _Opened([message, reply.error], rebuild)


def _unfinished_events(message: dict[str, Any]) -> list[str]:
    """Return the data of each event of a stream that gives this message and then ends early."""
    events = event_stream(message).decode().split("\n\n")[:-1]
    # Leave out the last block's stop, if there is a block, and the message's delta and stop.
    closing = 3 if message["content"] else 2
    return [event.partition("\ndata: ")[2] for event in events[:-closing]]


def _without_last_word(text: Any) -> Any:
    if not isinstance(text, str):
        return text
    return text[:-_LONGEST_WORD] + _LAST_WORD.sub("", text[-_LONGEST_WORD:], 1)


def _value(encoded: Any) -> _Opened:
    """Open an encoded value without its types, so that each field stands under its own key, as in a trace."""
    if isinstance(encoded, list):
        return _list(encoded)
    if not isinstance(encoded, dict):
        return _plain(encoded)
    if TAG in encoded:
        return _tagged(encoded)
    return _dict(encoded)


def _list(encoded: list[Any]) -> _Opened:
    items = [_value(item) for item in encoded]

    def rebuild(masked: Any) -> Any:
        if type(masked) is not list:
            # The whole list was replaced.
            return masked
        return [item.rebuild(data) for item, data in zip(items, masked, strict=True)]

    return _Opened([item.data for item in items], rebuild)


def _dict(encoded: dict[str, Any]) -> _Opened:
    fields = {key: _value(item) for key, item in encoded.items()}

    def rebuild(masked: Any) -> Any:
        if type(masked) is not dict:
            return masked
        # Keys may be masked too, so the fields are paired by position.
        return {key: field.rebuild(item) for field, (key, item) in zip(fields.values(), masked.items(), strict=True)}

    return _Opened({key: field.data for key, field in fields.items()}, rebuild)


def _tagged(encoded: dict[str, Any]) -> _Opened:
    """Open a value that has a type tag. The tag stays wherever the masked value can still be of that type."""
    tag = encoded[TAG]
    if tag == "opaque":
        return _unchanged(without_digests(encoded))
    if tag == "dict":
        return _pairs(encoded)
    if IN_TRACE in encoded:
        return _object(encoded)
    if tag in ("bytes", "bytearray"):
        text = base64.b64decode(encoded["value"]).decode(errors="surrogateescape")
        if re.search("[\udc80-\udcff]", text):
            # The bytes are not UTF-8, so they hold no text to mask.
            return _unchanged(encoded)
        return _Opened(text, lambda data: encoded | {"value": base64.b64encode(data.encode()).decode()})
    inner = _value(encoded["value"])

    def rebuild(data: Any) -> Any:
        is_same_kind = type(data) is type(inner.data) and tag in (*_CONTAINERS, "path")
        if data == inner.data or is_same_kind:
            return encoded | {"value": inner.rebuild(data)}
        # A pseudonym is no date or number, so it loses the tag.
        return data

    return _Opened(inner.data, rebuild)


def _pairs(encoded: dict[str, Any]) -> _Opened:
    """Open a dict that is stored as pairs, because its keys are not all text. Each value stands under its key."""
    keys: dict[str, _Opened] = {}
    items: dict[str, Any] = {}
    for encoded_key, item in encoded["value"]:
        key = _value(encoded_key)
        name = unique(str(key.data), keys)
        keys[name] = key
        items[name] = item
    fields = _dict(items)

    def rebuild(data: Any) -> Any:
        if type(data) is not dict:
            return data
        pairs = []
        for name, item in fields.rebuild(data).items():
            # A key that was masked is text from now on.
            key = keys[name].rebuild(keys[name].data) if name in keys else name
            pairs.append([key, item])
        return encoded | {"value": pairs}

    return _Opened(fields.data, rebuild)


def _object(encoded: dict[str, Any]) -> _Opened:
    """Open an object whose fields a trace renames or leaves out. One that is left out becomes a mark.

    Such a field still passes through the masking, so that a secret or a name in it is found in the prose too.
    """
    keys_in_trace = encoded[IN_TRACE]
    fields = _dict({keys_in_trace.get(name) or name: item for name, item in encoded["value"].items()})

    def rebuild(data: Any) -> Any:
        if type(data) is not dict:
            return data
        masked = {}
        for name, (key, item) in zip(encoded["value"], fields.rebuild(data).items(), strict=True):
            if name not in keys_in_trace:
                masked[key] = item
            elif keys_in_trace[name] or item is None or PSEUDONYM.fullmatch(str(item)):
                masked[name] = item
            else:
                masked[name] = WITHHELD_VALUE
        return encoded | {"value": masked}

    return _Opened(fields.data, rebuild)


def _replacements(clear: Any, masked: Any) -> Iterator[tuple[str, str]]:
    """Yield each value that was masked whole, such as a password under its key, with its pseudonym."""
    if isinstance(clear, dict) and isinstance(masked, dict):
        # Keys may be masked too, so the values are paired by position.
        clear = list(clear.values())
        masked = list(masked.values())
    if isinstance(clear, list) and isinstance(masked, list):
        for clear_item, masked_item in zip(clear, masked, strict=False):
            yield from _replacements(clear_item, masked_item)
    elif isinstance(clear, str | int) and isinstance(masked, str) and clear != masked:
        if PSEUDONYM.fullmatch(masked):
            if len(str(clear)) >= _SHORTEST_REPEATED:
                yield str(clear), masked
        elif isinstance(clear, str):
            # The text may be JSON, as a tool's result often is.
            with suppress(ValueError, RecursionError):
                yield from _replacements(json.loads(clear), json.loads(masked))


def _mask_repeats(data: Any, replacements: dict[str, str]) -> Any:
    """Apply the `replacements` to all text in `data`, so that a value is also masked where no key gives it away."""
    if not replacements:
        return data
    values = "|".join(map(re.escape, sorted(replacements, key=len, reverse=True)))
    # A pseudonym matches first, so that nothing inside it is replaced. A value must touch no letter or digit.
    pattern = re.compile(rf"{PSEUDONYM.pattern}|(?<![^\W_])(?:{values})(?![^\W_])")
    return _change_texts(data, lambda text: pattern.sub(lambda match: replacements.get(match[0], match[0]), text))


def _change_texts(data: Any, change: Callable[[str], str]) -> Any:
    """Apply `change` to each text in `data` but the API's own words, which a short password might equal."""
    if type(data) is str:
        return change(data)
    if isinstance(data, list):
        return [_change_texts(item, change) for item in data]
    if not isinstance(data, dict):
        return data
    changed = {}
    for key, item in data.items():
        is_structure = key in ("type", "role") and type(item) is str
        changed[key] = item if is_structure else _change_texts(item, change)
    return changed
