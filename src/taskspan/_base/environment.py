"""Reads environment variables, and checks the sizes, ages and folders that a user gives.

A wrong argument raises `ValueError`. A wrong number in a variable gets a warning and is ignored.
"""

import math
import os
from pathlib import Path

from taskspan._base.guard import warn_once


def variable(name: str) -> str:
    """Return a variable without the spaces and quotes around it, or an empty string if it is not set."""
    # A secret read from a file keeps its line end, and an env file given to Docker its quotes.
    return os.environ.get(name, "").strip().strip("\"'")


def recording_folder() -> str:
    """Return the folder in which each task is recorded on a tape, or an empty string if none is set."""
    return variable("TASKSPAN_RECORD")


def positive_variable(name: str) -> float | None:
    """Return a variable as a finite number above 0, or `None` if it is not set or is anything else."""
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
    """Return the limits on a folder's bytes and days, each from its argument or its variable. `None` is no limit."""
    max_bytes = positive_argument("max_bytes", max_bytes) or positive_variable("TASKSPAN_RETENTION_BYTES")
    max_days = positive_argument("max_days", max_days) or positive_variable("TASKSPAN_RETENTION_DAYS")
    return max_bytes, max_days


def positive_argument(name: str, value: float | None) -> float | None:
    """Return `value`, or raise `ValueError` unless it is `None` or a number above 0."""
    if value is None:
        return None
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not (is_number and value > 0):
        raise ValueError(f"{name} must be a number above 0, or None; got {value!r}")
    return value


def folder_argument(name: str, value: str | os.PathLike[str]) -> Path:
    """The absolute path, so that a later change of the working folder moves nothing."""
    if not isinstance(value, str | os.PathLike) or not os.fspath(value).strip() or "\0" in os.fspath(value):
        raise ValueError(f"{name} must be the path of a folder, or None; got {value!r}")
    return Path(os.path.abspath(os.path.expanduser(value)))
