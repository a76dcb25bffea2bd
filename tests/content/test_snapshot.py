"""A value is read without running any of the application's code."""

import collections
import dataclasses
import datetime
import decimal
import enum
import ipaddress
import pathlib
import sys
import types
import uuid
import zoneinfo
from collections.abc import Mapping

import anthropic
import pydantic
import pytest

from taskspan._content.snapshot import snapshot

pytestmark = pytest.mark.any_version

Point = collections.namedtuple("Point", "x y")


class Colour(enum.Enum):
    RED = "red"


@dataclasses.dataclass(slots=True)
class Login:
    user: str
    password: str = dataclasses.field(repr=False)


class Order(pydantic.BaseModel, extra="allow"):
    total: decimal.Decimal
    site: pydantic.HttpUrl
    key: pydantic.SecretStr
    internal: int = pydantic.Field(0, exclude=True)


@pytest.mark.parametrize(
    ("value", "data"),
    [
        ({1: (True, None), (2, "a"): {3, 1}}, {"1": [True, None], "[2, 'a']": [1, 3]}),
        (
            [float("nan"), 2**5000, b"abc", 1j, range(3)],
            ["nan", "<int of 5001 bits>", "<3 bytes>", "1j", "range(0, 3)"],
        ),
        ([Point(1, 2), Colour.RED, Login("ana", "hunter")], [{"x": 1, "y": 2}, "red", {"user": "ana"}]),
        ([collections.deque([1]), collections.Counter("aa"), {"a": 1}.keys()], [[1], {"a": 2}, ["a"]]),
        ([types.MappingProxyType({"a": 1}), collections.UserDict(a=1), types.SimpleNamespace(a=1)], [{"a": 1}] * 3),
        (datetime.datetime(2025, 3, 14, 10, tzinfo=zoneinfo.ZoneInfo("Europe/Madrid")), "2025-03-14T10:00:00+01:00"),
        (
            [datetime.date(2025, 3, 14), datetime.time(10), datetime.timedelta(0, 5)],
            ["2025-03-14", "10:00:00", "0:00:05"],
        ),
        ([pathlib.PurePosixPath("/a"), ipaddress.ip_address("::1")], ["/a", "::1"]),
        (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        (
            Order(total="1.50", site="https://example.com/a", key="hunter", note="x"),
            {"total": "1.50", "site": "https://example.com/a", "key": "<SecretStr>", "note": "x"},
        ),
        (anthropic.types.TextBlock(type="text", text="Hi"), {"type": "text", "text": "Hi"}),
        ([(number for number in range(3)), Login, object()], ["<generator>", "<type>", "<object>"]),
    ],
)
def test_what_is_read(value, data):
    assert snapshot(value) == data


def test_a_cycle_and_a_deep_value_end():
    cycle, deep = [], []
    cycle.append(cycle)
    for _ in range(5000):
        deep = [deep]

    assert snapshot(cycle) == ["<cycle>"]
    assert "<nested too deep>" in str(snapshot(deep))


def hostile_values():
    """Values whose every hook is a function of this file."""
    hooks = "repr str iter reversed len getitem contains eq bool format index int float getattr"

    def members():
        found = {f"__{name}__": lambda *_: 1 for name in hooks.split()}
        found |= dict.fromkeys(["items", "keys", "isoformat", "model_dump", "_asdict", "bit_length"], lambda *_: 1)
        return found | {"__class__": property(lambda _: dict), "__hash__": lambda _: 1}

    class Meta(type):
        __name__ = property(lambda _: "Disguised")

        def __getattribute__(cls, name):
            return type.__getattribute__(cls, name)

        def __eq__(cls, other):
            return cls is other

        def __hash__(cls):
            return 1

    def subclass(base):
        return Meta("Own", (base,), members() | {"__getattribute__": lambda *given: object.__getattribute__(*given)})

    class Zone(datetime.tzinfo):
        def utcoffset(self, _):
            return datetime.timedelta(0)

    class Lazy(Mapping):
        __getitem__ = __iter__ = __len__ = lambda *_: 1

    @dataclasses.dataclass
    class Row:
        number: int
        related: list

    row = Row(1, [])
    del row.related
    Row.related = property(lambda _: [])
    Row.__getattr__ = lambda *_: 1
    contents = {dict: {"a": 1}, list: [1], tuple: [1], set: [1], collections.deque: [1], str: "a", int: 1, float: 1.5}
    return [
        *((subclass(base)(given), given) for base, given in contents.items()),
        (subclass(object)(), "<Own>"),
        ({subclass(object)(): 1}, {"<Own>": 1}),
        (subclass(bytes)(b"ab"), "<2 bytes>"),
        (subclass(decimal.Decimal)("1.5"), "1.5"),
        (subclass(datetime.datetime)(2025, 3, 14, tzinfo=Zone()), "2025-03-14T00:00:00 <Zone>"),
        (Lazy(), "<Lazy>"),
        (types.MappingProxyType(Lazy()), "<Lazy>"),
        (row, {"number": 1}),
    ]


@pytest.mark.parametrize("padding", [0, 100_000], ids=["whole", "cut"])
def test_none_of_the_applications_code_runs(padding):
    values, data = map(list, zip(*hostile_values(), strict=True))
    called = []

    def watch(frame, event, _):
        if event == "call" and frame.f_code.co_filename == __file__:
            called.append(frame.f_code.co_qualname)

    sys.setprofile(watch)
    try:
        copy = snapshot([values, [0] * padding])
    finally:
        sys.setprofile(None)

    assert called == []
    assert copy[0] == data


def test_a_snapshot_of_a_snapshot_is_the_same():
    copy = snapshot({"rows": [{"id": number, "tags": ["a"]} for number in range(50_000)], "ids": set(range(50_000))})

    assert snapshot(copy) == copy
