"""Recognizes the tapes in a folder, without loading what records or plays them."""

from contextlib import suppress
from pathlib import Path

import msgspec

from taskspan._files import suffixes
from taskspan._files.folder import Kind
from taskspan._replay.tape import entries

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
    """Return the ids of the tasks on a tape, even if the tape is too damaged to play."""
    task_ids = set()
    with suppress(OSError), tape.open("rb") as lines:
        for line in lines:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                agent = msgspec.json.decode(line, type=entries.AgentLine)
                if agent.task_id:
                    task_ids.add(agent.task_id)
    return task_ids
