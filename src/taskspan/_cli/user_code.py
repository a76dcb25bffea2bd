"""Loads the user's own code, which a flag such as `--entry` names as `module:name`."""

import pkgutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from taskspan._cli.errors import CommandError

CODE = "MODULE:FUNCTION"
"""How `--help` and error messages write the value of such a flag."""


def load_function(name: str) -> Callable[..., Any]:
    """Import the callable that `name` stands for, such as `app.agents:research`. This runs the module's code."""
    looks_like_path = "/" in name or ".py:" in name
    if ":" not in name or looks_like_path:
        raise CommandError(f"write {name!r} as module:function, as in app.agents:research")
    # `python -m` puts the current folder on the path, and a console script does not.
    sys.path.insert(0, str(Path.cwd()))
    try:
        function: object = pkgutil.resolve_name(name.strip())
    except Exception as error:
        raise CommandError(f"cannot load {name}: {type(error).__name__}: {error}") from None
    if not callable(function):
        raise CommandError(f"{name} is not a function")
    return function
