"""`record` and `replay`."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from types import TracebackType
from typing import Literal

from taskspan import _setup
from taskspan._replay.files import new_tape
from taskspan._replay.observer import Observer
from taskspan._replay.player import Player
from taskspan._replay.session import observing
from taskspan._replay.tape import Tape


def record(path: str | os.PathLike[str], *, overwrite: bool = False) -> "Block":
    """Within the `with` block, write each tool call, model call and agent to a tape. Nothing on it is masked."""
    file = Path(path).expanduser().absolute()
    return Block(lambda: new_tape(file, overwrite))


def replay(
    path: str | os.PathLike[str],
    *,
    model: Literal["live", "recorded"] = "live",
    agent: str | None = None,
    live_tools: Iterable[str] = (),
) -> "Block":
    """Within the `with` block, answer tools from a tape, and the model too if it is `"recorded"`.

    A call that is not on the tape raises `ReplayMiss`; if that is caught, the block raises it again at its end. Only
    `live_tools` run for real. `agent` is a name or a label such as `"researcher#2"`, where several recorded ones match.
    """
    if model not in ("live", "recorded"):
        raise ValueError(f"model must be 'live' or 'recorded', not {model!r}")
    names = (live_tools,) if isinstance(live_tools, str) else tuple(live_tools)
    if not all(isinstance(name, str) for name in names):
        raise TypeError("live_tools must be the names of tools")
    file = Path(path).expanduser()
    return Block(lambda: Player(Tape(file), offline=model == "recorded", agent=agent, live_tools=names))


class Block:
    """Not a decorator: around a coroutine function, one would end before the work began."""

    def __init__(self, make: Callable[[], Observer]) -> None:
        self._make = make

    def __enter__(self) -> None:
        observer = self._make()
        _setup.install_hooks(must_stop_calls=isinstance(observer, Player))
        self._observing = observing(observer)
        self._observing.__enter__()

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._observing.__exit__(kind, error, trace)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, trace)
