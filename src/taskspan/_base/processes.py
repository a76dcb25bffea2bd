"""Names this process in a way that lets another one on the same machine tell whether it still runs."""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


def own_name() -> str:
    """Return `<machine>:<process id>:<start time>`. The start time is empty except on Linux."""
    pid = os.getpid()
    start = _start_of(pid) or ""
    return f"{_machine()}:{pid}:{start}"


def is_running(name: str) -> bool | None:
    """Return whether the process that `own_name()` gave this name still runs.

    The answer is `None` when that cannot be told from here: on another machine, in another container, or on Windows.
    """
    machine, _, rest = name.partition(":")
    pid, _, start = rest.partition(":")
    is_valid_pid = pid.isdecimal() and len(pid) < 10 and int(pid) > 0
    if sys.platform == "win32" or machine != _machine() or not is_valid_pid:
        return None
    try:
        with suppress(PermissionError):
            # Signal 0 is never delivered. It only asks whether the process exists.
            os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    if not start:
        return True
    current_start = _start_of(int(pid))
    return current_start is None or current_start == start


@cache
def _machine() -> str:
    """Return a digest that is equal for two processes only if a process id means the same to both."""
    facts = [] if sys.platform == "win32" else [os.uname().nodename]
    with suppress(OSError):
        facts.append(os.readlink("/proc/self/ns/pid"))
        facts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _start_of(pid: int) -> str | None:
    """Return Linux's start time of a process, which tells it from a later one with the same id.

    A zombie gives `"exited"`, and a process whose status cannot be read gives `None`.
    """
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/stat").read_bytes()
        # The command's name stands in parentheses, and may itself hold spaces and parentheses.
        _, _, after_name = status.rpartition(b")")
        fields = after_name.decode().split()
        if fields[0] == "Z":
            return "exited"
        return fields[19]
    return None
