"""Loads the user's own code, which a flag names as `module:name`."""

import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from taskspan._cli.errors import CommandError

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
