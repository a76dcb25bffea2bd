"""Results and exceptions come back as they were."""

import datetime
import enum
import threading
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

import pydantic
import pytest
from anthropic.lib.tools import ToolError

import taskspan
from taskspan import ReplayMiss, record, replay


class Status(enum.Enum):
    LATE = "late"


class Line(NamedTuple):
    sku: str
    price: Decimal


@dataclass(frozen=True)
class Order:
    status: Status
    lines: list[Line]
    placed: datetime.datetime


class Invoice(pydantic.BaseModel):
    number: int = pydantic.Field(alias="no")
    pdf: bytes
    note: str = ""

    @pydantic.field_validator("number")
    @classmethod
    def not_twice(cls, number):
        return number + 1


class Page(pydantic.BaseModel):
    url: pydantic.AnyUrl


ORDER = Order(Status.LATE, [Line("a", Decimal("1.10"))], datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC))


@pytest.mark.parametrize("is_declared", [True, False])
@pytest.mark.parametrize(
    ("kind", "value"),
    [
        (Order, ORDER),
        (dict[str, Order | None], {"a": ORDER, "b": None}),
        (Invoice, Invoice(no=1, pdf=b"\xff\x00")),
        (bytes, b"\xff\x00"),
        (dict, {1: ("a", {2.5}), "$": float("inf")}),
        (str, "cut \ud83d \u2028"),
        (float, 3),
        (str, type("Markup", (str,), {})("<b>")),
        (str, ["the annotation is wrong"]),
    ],
    ids=["dataclass", "nested", "pydantic", "bytes", "builtins", "surrogate", "int", "subclass", "wrong"],
)
def test_a_result_comes_back_as_it_was(tape, kind, value, is_declared):
    once = iter([value])

    def fetch(given):
        return next(once)

    fetch.__annotations__ = {"return": kind} if is_declared else {}
    with record(tape):
        taskspan.tool(fetch)(value)
    with replay(tape):
        assert ascii(taskspan.tool(fetch)(value)) == ascii(value)


@pytest.mark.parametrize("recorded", [Page(url="http://a.example/"), {"url": "http://a.example/"}])
def test_a_result_is_converted_to_the_type_that_the_tool_now_declares(tape, recorded):
    def fetch() -> Page: ...

    with record(tape):
        taskspan.tool(name="fetch")(lambda: recorded)()
    with replay(tape):
        assert taskspan.tool(fetch)() == Page(url="http://a.example/")


def test_bytes_of_one_length_are_different_arguments(tape):
    store = taskspan.tool(name="store")(lambda data: None)
    with record(tape):
        store(b"ab")
    with pytest.raises(ReplayMiss), replay(tape):
        store(b"cd")


class Customer:
    def __init__(self, name):
        self.name, self.lock = name, threading.Lock()


class SlottedCustomer:
    __slots__ = ("name",)

    def __init__(self, name):
        self.name = name


@pytest.mark.parametrize("kind", [Customer, SlottedCustomer])
def test_arguments_that_are_no_data_are_told_apart_by_their_state(tape, caplog, kind):
    balance = taskspan.tool(name="balance")(lambda customer: customer.name.upper())
    with record(tape):
        balance(kind("ana")), balance(kind("bob"))
    with replay(tape):
        assert [balance(kind("bob")), balance(kind("ana"))] == ["BOB", "ANA"]
    assert not caplog.messages and "bob" not in tape.read_text()

    # A client or a connection differs on each run, so this cannot be a miss.
    with replay(tape):
        assert balance(kind("eve")) == "ANA"
    assert ["'balance'" in warning and "no data" in warning for warning in caplog.messages] == [True]


def test_a_result_that_a_tape_cannot_hold_is_a_miss(tape):
    connect = taskspan.tool(name="connect")(threading.Lock)
    with record(tape):
        connect()
    with pytest.raises(ReplayMiss, match="returned a lock"), replay(tape):
        connect()


class Declined(LookupError):
    def __init__(self, *, code):
        super().__init__(f"declined with {code}")
        self.code = code


def invalid():
    with pytest.raises(pydantic.ValidationError) as caught:
        Invoice()
    return caught.value


@pytest.mark.parametrize(
    "error", [KeyError("a"), FileNotFoundError(2, "Gone", "a.txt"), Declined(code=5), ToolError([{"type": "image"}])]
)
def test_an_exception_is_raised_again(tape, error):
    def fail():
        raise error

    with record(tape), pytest.raises(type(error)):
        taskspan.tool(fail)()
    with replay(tape), pytest.raises(type(error)) as caught:
        taskspan.tool(fail)()

    assert caught.value is not error
    assert (caught.type, str(caught.value), vars(caught.value)) == (type(error), str(error), vars(error))


def test_an_exception_that_cannot_be_built_keeps_its_name_text_and_bases(tape):
    def fail():
        raise invalid()

    with record(tape), pytest.raises(ValueError):
        taskspan.tool(fail)()
    with replay(tape), pytest.raises(ValueError) as caught:
        taskspan.tool(fail)()

    assert (caught.type.__name__, str(caught.value)) == ("ValidationError", str(invalid()))


def test_a_tape_cannot_make_the_program_import_or_call_anything(tape, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    order, fail = taskspan.tool(name="order")(lambda: ORDER), taskspan.tool(name="fail")(lambda: {}["a"])
    with record(tape), pytest.raises(KeyError):
        order(), fail()
    planted = tape.read_text().replace("builtins:KeyError", "planted:Error")
    tape.write_text(planted.replace(f"{__name__}:Order", "threading:Thread").replace(f"{__name__}:", "planted:"))

    with replay(tape), pytest.raises(LookupError):
        assert order()["status"] == "late"
        fail()
