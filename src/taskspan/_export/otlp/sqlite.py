"""SQLite, made safe for threads, forks and a file that several processes share.

The rollback journal is used and not the write-ahead log, because an idle connection then holds no lock and so may
cross a fork, and because the file shrinks as spans leave. Nothing waits for the disk to sync: what is written
survives the death of any process, but not always a power cut.
"""

import os
import sqlite3
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from taskspan._base import clock
from taskspan._export.lifecycle import lock_deadline
from taskspan._files.folder import make_private_folder

T = TypeVar("T")

# SQLite may quote the bytes of a damaged schema in its message, which Python then fails to decode.
DISK_ERRORS = (sqlite3.Error, OSError, UnicodeDecodeError)

# The lock around each call to SQLite and each fork, so that no child inherits a call that is half done. It is an entry
# in a dict, because a signal handler that raises just after `Lock.acquire(timeout=...)` would leave a lock held. Its
# key is the process id, so a child starts with the lock free.
_owners: dict[int, object] = {}


def _before_fork() -> None:
    thread = threading.current_thread()
    clock.wait_until(lambda: _owners.setdefault(os.getpid(), thread) is thread, clock.monotonic() + 5)


def _after_fork() -> None:
    if _owners.get(os.getpid()) is threading.current_thread():
        del _owners[os.getpid()]


if sys.platform != "win32":
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork)


class BusyError(sqlite3.Error):
    """Another thread or process held the database until the deadline."""


class DamagedError(sqlite3.Error):
    """SQLite gave a row that we never wrote."""


def _code(error: Exception) -> int:
    """Return SQLite's primary result code, or 0 for an error that SQLite did not raise."""
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: Exception) -> bool:
    """Return whether an error means that the file is damaged, and not only busy, full or read-only."""
    # Our statements are right, so a plain SQLITE_ERROR means that the schema is not.
    codes = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_TOOBIG)
    return isinstance(error, DamagedError | UnicodeDecodeError) or _code(error) in codes


def cause(error: Exception) -> str:
    """Describe one of `DISK_ERRORS` for a message."""
    if is_damage(error):
        return "it is damaged"
    return getattr(error, "strerror", None) or str(error)


def connect(path: Path) -> sqlite3.Connection:
    # The class is called directly, since instrumentation replaces `sqlite3.connect` and would trace the spool.
    connection = sqlite3.Connection(path, timeout=0, isolation_level=None, check_same_thread=False)
    connection.text_factory = lambda text: text.decode(errors="replace")
    return connection


class Database:
    """A private file, made on first use. `prepare` is called with each new connection.

    When the file has been deleted or replaced, `on_replaced` gets the old connection, and whether the new file was
    made by this call and not by another process.
    """

    def __init__(
        self,
        path: Path,
        prepare: Callable[[sqlite3.Connection], object],
        on_replaced: Callable[[sqlite3.Connection, bool], None] = lambda old, created: None,
    ) -> None:
        self.path = path
        self.inode = 0
        self._prepare = prepare
        self._on_replaced = on_replaced
        self._connection: sqlite3.Connection | None = None

    def exists(self) -> bool:
        return self._connection is not None or os.path.exists(self.path)

    def run(self, work: Callable[[sqlite3.Connection], T], deadline: float | None = None) -> T:
        """Call `work`, and again while another process has the file. Raises one of `DISK_ERRORS`."""

        def attempt() -> T:
            connection = self._connect()
            try:
                return work(connection)
            except BaseException:
                with suppress(sqlite3.Error):
                    connection.rollback()
                raise

        return _locked(attempt, deadline or lock_deadline())

    def close(self) -> None:
        with suppress(BusyError):
            _locked(self._disconnect, lock_deadline())

    def _disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def _connect(self) -> sqlite3.Connection:
        """Return a connection to the file that is at the path now, and make that file if there is none."""
        created = False
        if not self.path.exists():
            make_private_folder(self.path.parent)
            with suppress(FileExistsError):
                # SQLite would let everyone read it.
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
                created = True
        inode = self.path.stat().st_ino
        if self._connection and inode != self.inode:
            self._on_replaced(self._connection, created)
            self._disconnect()
        if self._connection is None:
            connection = connect(self.path)
            self.inode = inode
            try:
                self._prepare(connection)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection


def _locked(work: Callable[[], T], deadline: float) -> T:
    """Call `work` while no other thread is in SQLite, and retry while another process has the file.

    Raises `BusyError` at the deadline. This polls, since SQLite's own pauses grow to 100 ms, which starves whoever has
    waited longest.
    """
    # The list also stands for this call as the lock's owner.
    results: list[T] = []
    pid = os.getpid()

    def attempt() -> list[T]:
        try:
            if _owners.setdefault(pid, results) is results:
                results.append(work())
        except sqlite3.Error as error:
            if _code(error) != sqlite3.SQLITE_BUSY:
                raise
        finally:
            # This calls nothing, since a signal handler can run at any call.
            if pid in _owners and _owners[pid] is results:
                del _owners[pid]
        return results

    if not clock.wait_until(attempt, deadline):
        raise BusyError("another process keeps it locked")
    return results[0]


class FileLock:
    """A lock between processes that ends with its holder, even after `kill -9`: SQLite's, on an empty file."""

    def __init__(self, path: Path) -> None:
        self._database = Database(path, lambda new: new.executescript("PRAGMA journal_mode = OFF"))

    def acquire(self) -> bool:
        """Return `False` if someone else holds the lock. This waits for 10 ms at most."""
        try:
            self._database.run(lambda new: new.execute("BEGIN EXCLUSIVE").close(), clock.monotonic() + 0.01)
        except DISK_ERRORS as error:
            # Where there can be no lock, sending twice is better than never.
            return not isinstance(error, BusyError)
        return True

    def release(self) -> None:
        self._database.close()
