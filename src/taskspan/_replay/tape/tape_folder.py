"""Recognizes the tapes in a folder, without loading what records or plays them."""

from contextlib import suppress
from pathlib import Path

import msgspec

from taskspan._files import suffixes
from taskspan._files.folder import Kind
from taskspan._replay.tape import entries

TAPES = Kind(suffixes.TAPE, entries.OPENING)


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
