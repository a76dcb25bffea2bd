"""Recognizes the tapes in a folder, without loading what records or plays them."""

from contextlib import suppress
from pathlib import Path

import msgspec

from taskspan._files import suffixes
from taskspan._files.folder import Kind
from taskspan._replay.tape import entries

TAPES = Kind(suffixes.TAPE, entries.OPENING)


def task_ids_on(tape: Path) -> set[str]:
    """Even of a tape that is too damaged to play."""
    found = set()
    with suppress(OSError), tape.open("rb") as lines:
        for line in lines:
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                found.add(msgspec.json.decode(line, type=entries.AgentLine).task_id)
    return set(filter(None, found))
