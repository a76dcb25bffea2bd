"""How a command fails.

Loads the user's own code, which a flag names as `module:name`.
"""

import pkgutil
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from taskspan._reading.diagnostics import ReadError


class CommandError(Exception):
    """Ends the command with its message, as one line on standard error, and exit status 1."""


def describe(error: Exception) -> str:
    """The one line with which a command ends. For an unforeseen error it has the place, for a bug report."""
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


CODE = "MODULE:FUNCTION"


def load_function(name: str) -> Callable[..., Any]:
    if ":" not in name or "/" in name or ".py:" in name:
        raise CommandError(f"write {name!r} as module:function, as in app.agents:research")
    # As `python -m` does, which a console script does not.
    sys.path.insert(0, str(Path.cwd()))
    try:
        found: object = pkgutil.resolve_name(name.strip())
    except Exception as error:
        raise CommandError(f"cannot load {name}: {type(error).__name__}: {error}") from None
    if not callable(found):
        raise CommandError(f"{name} is not a function")
    return found
