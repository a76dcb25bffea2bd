"""Names this process in a way that lets another one on the same machine tell whether it still runs."""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path


def own_name() -> str:
    return f"{_machine()}:{os.getpid()}:{_start_of(os.getpid()) or ''}"


def is_running(name: str) -> bool | None:
    """`None` when that cannot be told from here: on another machine, in another container, or on Windows."""
    machine, _, rest = name.partition(":")
    pid, _, start = rest.partition(":")
    if sys.platform == "win32" or machine != _machine() or not (pid.isdecimal() and len(pid) < 10 and int(pid)):
        return None
    try:
        with suppress(PermissionError):
            # Signal 0 is never delivered. It only asks whether the process exists.
            os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    return not start or _start_of(int(pid)) in (start, None)


@cache
def _machine() -> str:
    """Equal for two processes only if a process id means the same to both."""
    facts = [] if sys.platform == "win32" else [os.uname().nodename]
    with suppress(OSError):
        facts.append(os.readlink("/proc/self/ns/pid"))
        facts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _start_of(pid: int) -> str | None:
    """Ids are used again, so Linux's start time tells two processes apart. One that has exited has none."""
    with suppress(OSError, IndexError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].decode().split()
        return "exited" if fields[0] == "Z" else fields[19]
    return None
