"""Makes the patches for a method of the SDK and for its async twin from one function.

Each function here gives the pair, with the sync one first. The patch table says which class gets which, since another
library's wrapper may hide that a method is async.
"""

import functools
from collections.abc import Callable
from typing import Any

from taskspan._base.patching import Wrap

_Method = Callable[..., Any]


def before(observe: Callable[..., object]) -> tuple[Wrap, Wrap]:
    """Patches that call `observe` with the method's arguments, and then the method."""

    def wrap(method: _Method) -> _Method:
        @functools.wraps(method)
        def traced(*args: Any, **kwargs: Any) -> Any:
            observe(*args, **kwargs)
            return method(*args, **kwargs)

        return traced

    def wrap_async(method: _Method) -> _Method:
        @functools.wraps(method)
        async def traced(*args: Any, **kwargs: Any) -> Any:
            observe(*args, **kwargs)
            return await method(*args, **kwargs)

        return traced

    return wrap, wrap_async


def after(observe: Callable[..., object]) -> tuple[Wrap, Wrap]:
    """Patches that call the method, and then `observe` with its result followed by its arguments."""

    def wrap(method: _Method) -> _Method:
        @functools.wraps(method)
        def traced(*args: Any, **kwargs: Any) -> Any:
            result = method(*args, **kwargs)
            observe(result, *args, **kwargs)
            return result

        return traced

    def wrap_async(method: _Method) -> _Method:
        @functools.wraps(method)
        async def traced(*args: Any, **kwargs: Any) -> Any:
            result = await method(*args, **kwargs)
            observe(result, *args, **kwargs)
            return result

        return traced

    return wrap, wrap_async
