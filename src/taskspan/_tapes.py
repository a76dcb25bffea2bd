"""The public `record`, `replay` and `capture`. Each activates one observer for a `with` block."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from types import TracebackType
from typing import Generic, Literal, TypeVar

from taskspan import _setup
from taskspan._base.guard import log
from taskspan._evals.capture import Capture, Captured
from taskspan._replay.ignoring import Ignore
from taskspan._replay.observer import Observer
from taskspan._replay.options import ReplayOptions
from taskspan._replay.player import Player
from taskspan._replay.recorder import new_tape
from taskspan._replay.session import observing
from taskspan._replay.stubs import Stubs
from taskspan._replay.tape.reader import Tape

T = TypeVar("T")


def record(path: str | os.PathLike[str], *, overwrite: bool = False) -> "TapeBlock[None]":
    """Write each agent, model call and tool call of a `with` block to a tape.

    Nothing on a tape is masked but credentials, so treat the file as personal data.

    Args:
        path: The file to create. Missing folders are created too.
        overwrite: Whether to replace a file that exists.

    Returns:
        A context manager, for `with` or `async with`.

    Raises:
        FileExistsError: On entering the block, if the file exists and `overwrite` is false.

    Example:
        ```python
        with taskspan.record("refund.tape.jsonl"):
            support("Where is my order?")
        ```
    """
    file = Path(path).expanduser().absolute()
    return TapeBlock(lambda: (new_tape(file, overwrite), None))


def replay(
    path: str | os.PathLike[str],
    *,
    model: Literal["live", "recorded"] = "live",
    agent: str | None = None,
    live_tools: Iterable[str] = (),
    stubs: Stubs | None = None,
    ignore: Ignore = (),
) -> "TapeBlock[None]":
    """Answer the tool calls of a `with` block from a tape, and its model calls too if `model` is `"recorded"`.

    Args:
        path: A tape, such as `record` writes.
        model: `"live"` sends requests to the API. `"recorded"` answers them from the tape, and sends nothing.
        agent: Which recorded agent to play, where several match: a name, or a label such as `"researcher#2"`.
        live_tools: The names of the tools that run for real. No other tool does.
        stubs: Maps a tool's name to a function, sync or async, that answers the calls which the tape lacks.
        ignore: Regular expressions for text that may differ from the tape, such as today's date in a prompt. They
            apply when the model is recorded.

    Returns:
        A context manager, for `with` or `async with`.

    Raises:
        ReplayMiss: If a call is not on the tape. If that is caught, the block raises it again at its end.
        TypeError: If `live_tools`, `stubs` or `ignore` has the wrong type.
        ValueError: If `model` is unknown, a live tool has a stub, or `ignore` has a bad expression. On entering the
            block, if the file is no playable tape or lacks `agent`.

    Example:
        ```python
        with taskspan.replay("refund.tape.jsonl", model="recorded"):
            answer = support("Where is my order?")
        ```
    """
    options = ReplayOptions.checked(model=model, live_tools=live_tools, stubs=stubs, ignore=ignore)
    file = Path(path).expanduser()
    return TapeBlock(lambda: (Player(Tape(file), options, agent=agent), None))


def capture() -> "TapeBlock[Captured]":
    """Collect a `Task` for each task that runs in a `with` block.

    The tasks' content is unmasked and stays in memory, whatever the provider, the sampler and `content` are.

    Returns:
        A context manager, for `with` or `async with`. It yields an object whose `tasks` grows as each task ends.

    Example:
        ```python
        with taskspan.capture() as captured:
            support("Where is my order?")
        assert captured.tasks[0].called("find_order")
        ```
    """

    def make() -> tuple[Observer, Captured]:
        observer = Capture()
        return observer, observer.public

    return TapeBlock(make)


class TapeBlock(Generic[T]):
    """A sync and async context manager that activates an observer.

    It is no decorator, because around a coroutine function the block would end before the work began.
    """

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
        if isinstance(self._observer, Player):
            for warning in self._observer.unknown_names():
                log.warning("%s", warning)
        self._observing.__exit__(kind, error, trace)

    async def __aenter__(self) -> T:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, trace)
