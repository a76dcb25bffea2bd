"""How a command fails."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class CommandError(Exception):
    """Ends the command with its message, as one line on standard error, and exit status 1."""


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into the command's error."""
    try:
        yield
    except OSError as error:
        raise CommandError(f"cannot write {path}: {error.strerror}") from None
