"""The sizes, ages and folders that a user gives, as arguments or as variables.

Environment variables, as people set them.
"""

import math
import os
from pathlib import Path

from taskspan._base.guard import warn_once


def variable(name: str) -> str:
    # A secret read from a file keeps its line end, and an env file given to Docker its quotes.
    return os.environ.get(name, "").strip().strip("\"'")


DAY_SECONDS = 86_400


def positive_variable(name: str) -> float | None:
    text = variable(name)
    if not text:
        return None
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    warn_once(name, "taskspan ignores %s=%r: it must be a plain number above 0.", name, text)
    return None


def retention(max_bytes: float | None = None, max_days: float | None = None) -> tuple[float | None, float | None]:
    return (
        positive_argument("max_bytes", max_bytes) or positive_variable("TASKSPAN_RETENTION_BYTES"),
        positive_argument("max_days", max_days) or positive_variable("TASKSPAN_RETENTION_DAYS"),
    )


def positive_argument(name: str, value: float | None) -> float | None:
    if value is not None and (isinstance(value, bool) or not isinstance(value, int | float) or not value > 0):
        raise ValueError(f"{name} must be a number above 0, or None; got {value!r}")
    return value


def folder_argument(name: str, value: str | os.PathLike[str]) -> Path:
    """The absolute path, so that a later change of the working folder moves nothing."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip() or "\0" in os.fspath(value):
        raise ValueError(f"{name} must be the path of a folder, or None; got {value!r}")
    return Path(os.path.abspath(os.path.expanduser(value)))
