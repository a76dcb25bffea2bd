"""`plain` copies a value whole, and asks an unknown object for its `repr`."""

import enum
from collections import ChainMap

import pytest

from taskspan._content.plain import plain


class Parcel:
    def __repr__(self):
        return "Parcel(held at customs)"


class Broken:
    def __repr__(self):
        raise ValueError


class Sample(enum.Enum):
    parcel = Parcel()


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"found": [Parcel()]}, {"found": ["Parcel(held at customs)"]}),
        (Sample.parcel, "Parcel(held at customs)"),
        (ChainMap({"a": 1}, {"b": 2}), {"a": 1, "b": 2}),
        (Broken(), "<Broken>"),
        (object(), "<object>"),
        ("<str>", "<str>"),
    ],
)
def test_an_unknown_object_is_read_through_its_own_methods(value, expected):
    assert plain(value) == expected


def test_nothing_is_cut():
    numbers = list(range(50_000))

    assert plain(numbers) == numbers
