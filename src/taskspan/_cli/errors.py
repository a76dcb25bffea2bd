"""How a command fails: it raises, and `app.main` prints the one line that `describe` makes of the error."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from taskspan._reading.diagnostics import ReadError


class CommandError(Exception):
    """Ends the command with its message, as one line on standard error, and exit status 1."""


def describe(error: Exception) -> str:
    """Return the line with which a command ends. For an unforeseen error it says where, for a bug report."""
    if isinstance(error, CommandError | ReadError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{error} (unexpected {type(error).__name__} at {Path(frame.filename).name}:{frame.lineno})"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into the command's error."""
    try:
        yield
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
