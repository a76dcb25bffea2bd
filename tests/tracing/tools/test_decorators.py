"""`@tool` and `@agent` work on any callable, and leave it as it was to use."""

import asyncio
import functools
import inspect
import pickle
from unittest import mock

import pytest

import taskspan

pytestmark = pytest.mark.parametrize("mark", [taskspan.tool, taskspan.agent("a")], ids=["tool", "agent"])


def add(a, b):
    return a + b


async def add_later(a, b):
    return a + b


class Adder:
    def __call__(self, n):
        return n + 1

    def add(self, n):
        return n + 1


@pytest.mark.parametrize("above", [True, False], ids=["above", "below"])
@pytest.mark.parametrize(
    ("kind", "function"), [(staticmethod, lambda n: n + 1), (classmethod, lambda cls, n: n + cls.step)]
)
def test_static_and_class_methods(otel, mark, kind, function, above):
    class Shop:
        step = 1
        count = mark(kind(function)) if above else kind(mark(function))

    assert (Shop().count(1), Shop.count(1), len(otel.spans())) == (2, 2, 2)


def test_a_partial_method(otel, mark):
    class Shop:
        step = 1
        count = mark(functools.partialmethod(lambda self, a, b: self.step + a + b, 10))

    assert (Shop().count(100), len(otel.spans())) == (111, 1)


@pytest.mark.parametrize("kind", [property, functools.cached_property])
def test_properties(otel, mark, kind):
    class Shop:
        size = mark(kind(lambda self: 7))

    assert (Shop().size, len(otel.spans())) == (7, 1)


@pytest.mark.parametrize(
    "target",
    [functools.partial(add, 1), Adder(), Adder().add, (1).__add__, mock.Mock(side_effect=Adder())],
    ids=["partial", "object", "bound method", "built-in", "mock"],
)
def test_what_is_no_function_does_not_bind_in_a_class(otel, mark, target):
    class Shop:
        count = mark(target)

    assert (Shop().count(1), Shop.count(1), len(otel.spans())) == (2, 2, 2)


def test_a_cached_function_keeps_its_cache_and_still_binds(otel, mark):
    class Shop:
        count = mark(functools.lru_cache(lambda self, n: n + 1))

    shop = Shop()
    assert (shop.count(1), shop.count(1), shop.count.cache_info().hits, len(otel.spans())) == (2, 2, 1, 2)
    assert functools.cache(mark(add))(1, 2) == 3


def test_a_mock_can_still_be_set_up_and_checked(otel, mark):
    double = mark(mock.MagicMock())
    double.return_value = 5

    assert double(n=1) == 5
    double.assert_called_once_with(n=1)
    assert (double.call_count, len(otel.spans())) == (1, 1)


@pytest.mark.parametrize("target", [functools.partial(add_later, 1), mock.AsyncMock(return_value=2)], ids=type)
def test_what_is_async_stays_async(otel, mark, target):
    marked = mark(target)

    assert inspect.iscoroutinefunction(marked)
    assert (asyncio.run(marked(1)), len(otel.spans())) == (2, 1)


def test_a_partial_keeps_its_signature_and_is_named_after_its_function(otel, mark):
    marked = mark(functools.partial(add, 1))
    marked(2)

    assert list(inspect.signature(marked).parameters) == ["b"]
    assert otel.spans()[0].name in ("execute_tool add", "invoke_agent a")


def test_a_cached_function_can_be_pickled(mark, monkeypatch):
    import colorsys

    monkeypatch.setattr(colorsys, "rgb_to_hls", mark(functools.cache(colorsys.rgb_to_hls)))

    assert pickle.loads(pickle.dumps(colorsys.rgb_to_hls)) is colorsys.rgb_to_hls


def test_what_cannot_be_called_is_refused(mark):
    with pytest.raises(TypeError, match="str cannot be called"):
        mark("find_order")
