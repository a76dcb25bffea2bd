"""Compares a tool's arguments with those that a model gave, without copying them or running the application's code."""

from itertools import islice
from typing import Any, cast

from taskspan._content.objects import Container, class_name, read
from taskspan._messages.hashes import fingerprint, shortened

_MOST_ARGUMENTS = 64
_MOST_NODES = 500
_MOST_NODES_HASHED = 100


def is_same(given: object, tool_use: Any) -> bool:
    """Whether `given` holds the JSON data `tool_use`. The work is bounded by the size of `tool_use`."""
    contents = read(given)
    if type(contents) is not Container:
        # In Python `True == 1`, but in JSON the two differ.
        return bool(contents == tool_use) and isinstance(contents, bool) == isinstance(tool_use, bool)
    expected_type = dict if contents.is_mapping else list
    if type(tool_use) is not expected_type or contents.length != len(tool_use):
        return False
    items = list(contents.forwards())
    wanted = cast(Any, tool_use)
    if contents.is_mapping:
        for key, item in items:
            name = str(read(key))
            if name not in wanted or not is_same(item, wanted[name]):
                return False
        return True
    return all(map(is_same, items, tool_use))


def passes_on(given: object, tool_use: Any) -> bool:
    """Whether each value that the model gave is among the arguments, under any name and converted or not."""
    contents = read(given)
    if type(tool_use) is not dict or type(contents) is not Container or not contents.is_mapping:
        return False
    values = [value for _, value in islice(contents.forwards(), _MOST_ARGUMENTS)]
    texts = [str(value) for value in map(read, values) if type(value) is not Container]

    def is_among(wanted: Any) -> bool:
        return any(is_same(value, wanted) for value in values) or str(wanted) in texts

    return is_among(tool_use) or all(map(is_among, tool_use.values()))


def value_hashes(arguments: object) -> set[int]:
    """A hash for each of the first plain values in each argument, at any depth.

    Values that `passes_on` takes for the same, such as `2`, `2.0` and `"2"`, have the same hash.
    """
    contents = read(arguments)
    if type(contents) is not Container:
        return set()
    hashes = set()
    for argument in _items(contents, _MOST_ARGUMENTS):
        nodes = [argument]
        # The list grows as it is read, so the values nearest the top come first.
        for node in nodes:
            value = read(node)
            if type(value) is Container:
                nodes += _items(value, _MOST_NODES_HASHED - len(nodes))
            else:
                hashes.add(hash(shortened(str(value)).removesuffix(".0")))
    return hashes


def _items(container: Container, most: int) -> list[Any]:
    items = list(islice(container.forwards(), most))
    return [value for _, value in items] if container.is_mapping else items


def fingerprint_if_small(given: object) -> int | None:
    """A hash of the arguments, or `None` if they are large or hold an unknown object, and so cannot be told apart."""
    nodes_left = _MOST_NODES

    def data(value: object, depth: int) -> Any:
        """Give `value` as JSON data, or raise `ValueError` to abandon the fingerprint."""
        nonlocal nodes_left
        contents = read(value)
        if type(contents) is not Container:
            is_unread = type(value) is not str and type(contents) is str and contents.startswith("<")
            if is_unread and (contents == class_name(value) or contents.endswith(" bytes>")):
                raise ValueError
            return shortened(contents)
        nodes_left -= contents.length
        if nodes_left < 0 or depth > 20:
            raise ValueError
        if contents.is_mapping:
            return {str(data(key, depth + 1)): data(item, depth + 1) for key, item in list(contents.forwards())}
        return [data(item, depth + 1) for item in list(contents.forwards())]

    try:
        return fingerprint(data(given, 0))
    except ValueError:
        return None
