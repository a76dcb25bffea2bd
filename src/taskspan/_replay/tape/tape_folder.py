"""Recognizes the tapes in a folder, without loading what records or plays them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from taskspan._files import suffixes
from taskspan._files.folder import Kind
from taskspan._replay.tape import entries

T = TypeVar("T")

TAPES = Kind(suffixes.TAPE, entries.OPENING)
SHORTEST_PREFIX = 8
"""The fewest digits of a trace id that name a tape."""


def tapes_named(name: str, tapes: list[Path]) -> list[Path]:
    """Find a run's tapes without its trace: by a task id on them, or else by a prefix that only one's name has."""
    of_task = [tape for tape in tapes if name in task_ids_on(tape)]
    if of_task:
        return of_task
    by_prefix = [tape for tape in tapes if tape.name.startswith(name.lower())]
    if len(name) >= SHORTEST_PREFIX and len(by_prefix) == 1:
        return by_prefix
    return []


def task_ids_on(tape: Path) -> set[str]:
    """Return the ids of the tasks on a tape."""
    return {agent.task_id for agent in _lines_of_type(tape, entries.AgentLine) if agent.task_id}


def users_on(tape: Path) -> set[str]:
    """Return the users that a tape names. A tape from an older release names none."""
    return {header.user_id for header in _lines_of_type(tape, entries.Header) if header.user_id}


def _lines_of_type(tape: Path, kind: type[T]) -> Iterator[T]:
    """Yield the lines of one type, even if the tape is too damaged to play."""
    with suppress(OSError), tape.open("rb") as lines:
        for line in lines:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                yield msgspec.json.decode(line, type=kind)
