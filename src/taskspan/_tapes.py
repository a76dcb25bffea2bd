"""`record`, `replay` and `capture`."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from types import TracebackType
from typing import Generic, Literal, TypeVar

from taskspan import _setup
from taskspan._base.guard import log
from taskspan._evals.capture import Capture, Captured
from taskspan._replay.observer import Observer
from taskspan._replay.options import ReplayOptions
from taskspan._replay.player import Player
from taskspan._replay.recorder import new_tape
from taskspan._replay.session import observing
from taskspan._replay.stubs import Stubs
from taskspan._replay.tape.reader import Tape

T = TypeVar("T")


def record(path: str | os.PathLike[str], *, overwrite: bool = False) -> "TapeBlock[None]":
    """Within the `with` block, write each tool call, model call and agent to a tape. Nothing on it is masked."""
    file = Path(path).expanduser().absolute()
    return TapeBlock(lambda: (new_tape(file, overwrite), None))


def replay(
    path: str | os.PathLike[str],
    *,
    model: Literal["live", "recorded"] = "live",
    agent: str | None = None,
    live_tools: Iterable[str] = (),
    stubs: Stubs | None = None,
) -> "TapeBlock[None]":
    """Within the `with` block, answer tools from a tape, and the model too if it is `"recorded"`.

    A call that is not on the tape raises `ReplayMiss`; if that is caught, the block raises it again at its end. Only
    `live_tools` run for real. `agent` is a name or a label such as `"researcher#2"`, where several recorded ones match.
    `stubs` maps a tool's name to a function, sync or async, that answers the calls of that tool which the tape lacks.
    """
    options = ReplayOptions.checked(model=model, live_tools=live_tools, stubs=stubs)
    file = Path(path).expanduser()
    return TapeBlock(lambda: (Player(Tape(file), options, agent=agent), None))


def capture() -> "TapeBlock[Captured]":
    """Collect a `Task` for each task that runs in the `with` block, in the `tasks` of what it yields.

    Their content is unmasked and stays in memory, whatever the provider, the sampler and `content` are.
    """
    return TapeBlock(lambda: (observer := Capture(), observer.public))


class TapeBlock(Generic[T]):
    """Not a decorator: around a coroutine function, one would end before the work began."""

    def __init__(self, make: Callable[[], tuple[Observer, T]]) -> None:
        """`make` gives the observer, and the value for the `with` statement."""
        self._make = make

    def __enter__(self) -> T:
        self._observer, value = self._make()
        _setup.install_hooks(must_stop_calls=isinstance(self._observer, Player))
        self._observing = observing(self._observer)
        self._observing.__enter__()
        return value

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        for warning in self._observer.unknown_names() if isinstance(self._observer, Player) else ():
            log.warning("%s", warning)
        self._observing.__exit__(kind, error, trace)

    async def __aenter__(self) -> T:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, trace)
