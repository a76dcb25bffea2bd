"""JSON inside a text, such as a tool's result, read without changing what the model saw.

`json.loads` turns `19.90` into `19.9`, rounds long decimals, and keeps only the last value of a repeated key.
"""

import json
from typing import Any


class Number(str):
    """A number, as it was written."""


class _RepeatedKey(str):
    """A key that equals no other, so that a dict holds it beside an earlier key with the same text."""

    __hash__ = object.__hash__

    def __eq__(self, other: object) -> bool:
        return self is other


def parse(text: str) -> Any:
    """Decode `text`, with each number as a `Number` and with every key kept. It raises what `json.loads` raises."""
    return json.loads(text, parse_float=Number, parse_int=Number, parse_constant=Number, object_pairs_hook=_object)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        members[_RepeatedKey(key) if key in members else key] = value
    return members


def dump(value: Any, indent: str = "") -> str:
    """Encode plain data, or what `parse` gave. With an `indent`, each item has a line of its own."""
    if isinstance(value, Number):
        return str(value)
    if not value or not isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False)
    if isinstance(value, dict):
        opening, closing = "{", "}"
        items = [f"{dump(key)}: {dump(item, indent)}" for key, item in value.items()]
    else:
        opening, closing = "[", "]"
        items = [dump(item, indent) for item in value]
    if not indent:
        return opening + ", ".join(items) + closing
    # An encoded string has no line break, so each break here is between two items.
    lines = ("\n" + ",\n".join(items)).replace("\n", "\n" + indent)
    return f"{opening}{lines}\n{closing}"
