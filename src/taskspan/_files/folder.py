"""A private folder with one file for each trace, and its retention. Trace files and tapes both use it.

A file is *ours* when it is a regular file, is named `<32 hex digits><suffix>`, and starts with its kind's opening.
A trace file may also be empty, since it is made when a span is first copied, and its copies count as part of it.
Nothing else is ever deleted or counted. Reading and sending take other programs' files too: see `trace_files`.
"""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from taskspan._base import clock
from taskspan._base.environment import retention
from taskspan._base.guard import ignoring_errors
from taskspan._base.time_limits import time_limits
from taskspan._files import copies, suffixes

if sys.platform != "win32":
    import fcntl

DEFAULT_FOLDER = "traces"
"""Where trace files are written and read, unless the user names a folder."""


_SWEEP_SECONDS = 60
_NAMED_AFTER_TRACE = re.compile("([0-9a-f]{32})" + re.escape(suffixes.OWN_TRACE), re.IGNORECASE)
# A planted link must not lead a write elsewhere, nor a named pipe hold the application.
_SAFELY = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)


@dataclass(frozen=True)
class Kind:
    """A kind of file that taskspan writes: a trace file or a tape."""

    suffix: str
    opening: bytes
    """How each file of this kind starts, and no other program's file does."""


TRACES = Kind(suffixes.OWN_TRACE, b'{"resourceSpans" \t:')
"""The space and the tab are the signature: JSON allows them, so each line stays plain OTLP."""


@dataclass(frozen=True)
class OwnFile:
    """A file of ours. Its size and its time of last change take in the copies of its open spans."""

    path: Path
    size: int
    modified: float

    def delete(self) -> None:
        copies.delete(self.path)
        self.path.unlink(missing_ok=True)


def own_files(directory: Path, kind: Kind) -> list[OwnFile]:
    """Return the files of ours in `directory`, the longest unchanged first."""
    own_name = re.compile("[0-9a-f]{32}" + re.escape(kind.suffix))
    # The status of each file, and then of each of its copies.
    statuses: dict[str, list[os.stat_result]] = {}
    with_copies = []
    with ignoring_errors(), os.scandir(directory) as entries:
        for entry in entries:
            # Another process may be deleting too.
            with ignoring_errors():
                if own_name.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    status = _status_if_ours(entry.path, kind)
                    if status is not None:
                        statuses[entry.path] = [status]
                elif kind is TRACES:
                    trace_file = copies.trace_file_of(entry.path)
                    if trace_file:
                        with_copies.append(trace_file)

    for path in with_copies:
        # Copies whose trace file was deleted by hand must still expire.
        if path in statuses or not os.path.lexists(path):
            with ignoring_errors():
                for status in map(os.stat, copies.files_of(path)):
                    statuses.setdefault(path, []).append(status)

    files = []
    for path, parts in statuses.items():
        size = sum(part.st_size for part in parts)
        modified = max(part.st_mtime for part in parts)
        files.append(OwnFile(Path(path), size, modified))
    return sorted(files, key=lambda file: file.modified)


def _status_if_ours(path: str, kind: Kind) -> os.stat_result | None:
    """Return the status of a file that starts with its kind's opening, or is an empty trace file."""
    with open(path, "rb", buffering=0) as file:
        opening = file.read(len(kind.opening))
        if opening == kind.opening or (kind is TRACES and not opening):
            return os.fstat(file.fileno())
    return None


def own_files_below(top: Path, kinds: Iterable[Kind]) -> list[OwnFile]:
    """The files of ours in `top`, and in each folder that `trace_files` enters."""
    folders = [top]
    for entry in _entries_below(str(top), on_error=lambda _: None):
        if entry.is_dir(follow_symlinks=False):
            folders.append(Path(entry.path))
    files = []
    for kind in kinds:
        for folder in folders:
            files += own_files(folder, kind)
    return files


def trace_files(top: str, on_error: Callable[[OSError], None]) -> Iterator[tuple[str, str | None]]:
    """The files in `top` and below that are read or sent as traces, whoever wrote them. A tape is never one.

    It gives each file's path, and the trace id that the file is named after, if any. No list of the files is built.
    """
    for entry in _entries_below(top, on_error):
        name = entry.name
        try:
            if entry.is_dir():
                path = copies.trace_file_of(entry.path)
                if path and _has_only_copies(path):
                    yield path, name.partition(".")[0]
            elif named := _NAMED_AFTER_TRACE.fullmatch(name):
                yield entry.path, named[1].lower()
            elif name.lower().endswith(suffixes.TRACES) and not name.endswith(suffixes.TAPE):
                yield entry.path, None
        except OSError as error:
            on_error(error)


def _entries_below(top: str, on_error: Callable[[OSError], None]) -> Iterator[os.DirEntry[str]]:
    """The files and folders at any depth. Hidden ones are left out, and no link to a folder is followed."""
    pending = [top]
    while pending:
        try:
            with os.scandir(pending.pop()) as entries:
                for entry in entries:
                    if entry.name.startswith("."):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    yield entry
        except OSError as error:
            on_error(error)


def _has_only_copies(path: str) -> bool:
    """Return whether a trace file is gone and its copies remain.

    Such copies still hold content, so `prune --user` must find them.
    """
    return not os.path.lexists(path) and bool(copies.files_of(path))


def make_private_folder(directory: Path) -> None:
    """Make a folder that only this user can enter.

    A folder that exists keeps its mode: it may be one that others need, such as the working folder.
    """
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)


def open_private(path: str | os.PathLike[str], flags: int) -> int:
    """Open a file without following a link, and return its descriptor. A new file is for this user alone."""
    return os.open(path, flags | _SAFELY, 0o600)


def append(path: Path, lines: bytes, deadline: float | None = None) -> None:
    """Add whole lines to a private file, or raise `OSError` and add nothing. Safe with several writers.

    It waits for another writer until `deadline`, or by default for `time_limits.lock`.
    """
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT
    try:
        descriptor = open_private(path, flags)
    except FileNotFoundError:
        make_private_folder(path.parent)
        descriptor = open_private(path, flags)
    with open(descriptor, "r+b", buffering=0) as file, _locked(descriptor, deadline) as alone:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise OSError(0, "not a regular file")
        if status.st_size and alone:
            # A writer that was killed may have left half a line. Without the lock, it may be one still being written.
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                lines = b"\n" + lines
        try:
            while lines:
                written = file.write(lines)
                lines = lines[written:]
        except OSError:
            # Take back what was written. Without the lock, that could take another writer's lines too.
            if alone and status.st_size:
                file.truncate(status.st_size)
            elif alone:
                path.unlink()
            raise


@contextmanager
def _locked(descriptor: int, deadline: float | None) -> Iterator[bool]:
    """Lock a file against other writers for a block, and yield `False` if the lock does not come in time.

    The caller then writes without the lock, since an append is atomic on most disks anyway.
    """
    if sys.platform == "win32":
        yield True
        return

    def acquire() -> bool:
        with ignoring_errors():
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
        return True

    try:
        yield clock.wait_until(acquire, deadline or clock.monotonic() + time_limits.lock)
    finally:
        # Closing is not enough: a child forked meanwhile shares the lock.
        with ignoring_errors():
            fcntl.flock(descriptor, fcntl.LOCK_UN)


class Folder:
    """A folder of files of one kind, which deletes its oldest files to stay within its limits.

    Without `max_bytes` and `max_days`, or the variables that stand in for them, files are kept for good.
    """

    def __init__(
        self, directory: Path, kind: Kind, *, max_bytes: float | None = None, max_days: float | None = None
    ) -> None:
        self.directory = directory
        self._kind = kind
        self._max_bytes, self._max_days = retention(max_bytes, max_days)
        self._bytes = 0
        """The size at the last sweep, plus what this object has appended since."""
        self._next_sweep = 0.0

    def path_of(self, trace_id: str) -> Path:
        return self.directory / f"{trace_id}{self._kind.suffix}"

    def append(self, trace_id: str, lines: bytes, deadline: float | None = None) -> None:
        append(self.path_of(trace_id), lines, deadline)
        self._bytes += len(lines)

    def touch(self, trace_id: str) -> None:
        """Make the file if there is none, and mark it as changed now."""
        self.append(trace_id, b"")
        os.utime(self.path_of(trace_id))

    def sweep_if_due(self) -> None:
        """Sweep once a minute, and sooner if the folder may have passed its size limit."""
        is_too_large = self._max_bytes and self._bytes > self._max_bytes
        if is_too_large or clock.monotonic() >= self._next_sweep:
            self.sweep()

    def sweep(self) -> None:
        """Delete our files that are too old, then the oldest while there are too many bytes."""
        self._next_sweep = clock.monotonic() + _SWEEP_SECONDS
        if not self._max_bytes and not self._max_days:
            return
        files = own_files(self.directory, self._kind)
        total = sum(file.size for file in files)
        oldest_allowed = 0.0
        if self._max_days:
            oldest_allowed = clock.now() - self._max_days * clock.DAY_SECONDS
        target: float = total
        if self._max_bytes and total > self._max_bytes:
            # Going a little under the cap spares a scan of the whole folder after each write.
            target = self._max_bytes * 0.95
        for file in files:
            # The newest file may be a trace in progress, so size alone never deletes it.
            is_surplus = total > target and file is not files[-1]
            if is_surplus or file.modified < oldest_allowed:
                with ignoring_errors():
                    file.delete()
                    total -= file.size
        self._bytes = total
