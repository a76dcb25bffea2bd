"""Reading a tape for a command."""

from pathlib import Path

from taskspan._cli.errors import CommandError
from taskspan._replay.tape.reader import Tape, TapeError


def read_tape(tape: Path) -> Tape:
    """Read a tape, and turn a file that cannot be read or is not a tape into the command's error."""
    try:
        return Tape(tape)
    except OSError as error:
        raise CommandError(f"cannot read {tape}: {error.strerror}") from None
    except TapeError as error:
        raise CommandError(str(error)) from None
