"""The spool: the batches that wait for one endpoint, in one SQLite file that any number of processes share."""

import os
import re
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from taskspan._base import clock
from taskspan._base.environment import folder_argument, positive_argument, positive_variable, variable
from taskspan._base.guard import warn_once
from taskspan._export.drops import DropReason, Drops
from taskspan._export.otlp import spool_format
from taskspan._export.otlp.config import Endpoint
from taskspan._export.otlp.queues import Batch
from taskspan._export.otlp.spool_format import INSERT, batch_of, row_of
from taskspan._export.otlp.sqlite import DISK_ERRORS, BusyError, DamagedError, Database, FileLock, is_damage

SUFFIX = ".spool"
DAMAGED_SUFFIX = ".damaged"
_LOCK_SUFFIX = ".turn"

# A spool's name is its endpoint's address and identity, as in `localhost_4318-0123456789abcdef`.
_NAME = re.compile(r".+-[0-9a-f]{16}")
# SQLite's own pages take half of this.
_SMALLEST_CAP = 40_960
# A reader keeps other processes from writing, and may wait for the GIL after each row.
_ROWS_AT_ONCE = 32


class Backlog(NamedTuple):
    """What waits in a spool: the number of spans, their bytes, and the Unix time of the oldest batch."""

    spans: int
    size: int
    oldest: float | None


def caps(max_bytes: float | None = None, max_days: float | None = None) -> tuple[float, float]:
    """Return the caps on a spool's bytes and days, each from its argument, its variable or the default."""
    max_bytes = positive_argument("max_bytes", max_bytes) or positive_variable("TASKSPAN_SPOOL_MAX_BYTES")
    max_days = positive_argument("max_days", max_days) or positive_variable("TASKSPAN_SPOOL_MAX_DAYS")
    return max_bytes or 256 * 2**20, max_days or 7


def default_directory() -> Path:
    named = variable("TASKSPAN_SPOOL_DIR")
    return folder_argument("TASKSPAN_SPOOL_DIR", named.strip() or platformdirs.user_state_path("taskspan") / "spool")


def path_for(endpoint: Endpoint, directory: Path) -> Path:
    address = re.sub(r"[^A-Za-z0-9.-]+", "_", endpoint.address)[-80:]
    return directory / f"{address}-{endpoint.identity}{SUFFIX}"


def move_older_backlog(endpoint: Endpoint, directory: Path) -> None:
    """Move this endpoint's batches out of the spool that all projects at one URL shared up to version 0.2.

    Only batches that were written with the same headers move. What fails now is tried again at the next call.
    """
    path = path_for(endpoint, directory)
    older_path = path.with_name(path.name.replace(endpoint.identity, endpoint.older_identity))
    with suppress(*DISK_ERRORS):
        if older_path != path and older_path.exists():
            with closing(Spool(older_path, endpoint.account)) as older, closing(Spool(path)) as own:
                older.move_to(own)


def files_in(directory: Path, suffix: str = SUFFIX) -> list[Path]:
    """The spools of all endpoints, or with `DAMAGED_SUFFIX` what is left of damaged ones."""
    with suppress(OSError):
        return sorted(path for path in directory.iterdir() if path.suffix == suffix and _NAME.fullmatch(path.stem))
    return []


def expire_others(own: Path, max_seconds: float) -> None:
    """Apply the age cap to the rest of the folder, since no process may ever send to those endpoints again."""
    for path in {*files_in(own.parent), *files_in(own.parent, DAMAGED_SUFFIX)} - {own}:
        with suppress(*DISK_ERRORS), closing(Spool(path)) as spool:
            unused = clock.now() - path.stat().st_mtime > max(max_seconds, clock.DAY_SECONDS)
            if path.suffix == SUFFIX:
                spool.expire()
                if unused and spool.first_id() is None:
                    for suffix in (SUFFIX, f"{SUFFIX}-journal", _LOCK_SUFFIX):
                        path.with_suffix(suffix).unlink(missing_ok=True)
            elif unused:
                path.unlink()


class Spool:
    """A `Queue` on disk. Any method may raise one of `DISK_ERRORS`, and only `add` creates the file.

    Two services may send to one URL with the keys of different accounts. So with an `account`, the queue is only the
    batches that were written with those credentials. The caps apply to the whole file.
    """

    def __init__(self, path: Path, account: int | None = None, drops: Drops | None = None) -> None:
        self.path = path
        self.in_flight: Collection[int] = ()
        self._account = account
        self._drops = drops or Drops()
        self._database = Database(path, spool_format.prepare, self._on_replaced)
        self._send_lock = FileLock(path.with_suffix(_LOCK_SUFFIX))
        # Batches that were sent, but that a full or read-only disk does not let us delete.
        self._undeleted: set[int] = set()

    def close(self) -> None:
        self._send_lock.release()
        self._database.close()

    def add(self, batch: Batch, max_seconds: float) -> None:
        """Store a batch, to expire `max_seconds` after it was made."""
        self._add_row(row_of(batch, batch.id / 1e9 + max_seconds, self._account))

    def move_to(self, other: "Spool") -> None:
        """Move the batches to `other`, with their age and account. None moves while another process sends them."""
        with self.sending() as alone:
            if not alone:
                return
            while rows := self._query(f"SELECT * FROM parcels WHERE {self._own()} ORDER BY id LIMIT 1"):
                (row,) = rows
                batch = batch_of(row)
                other._add_row(row)
                self.remove([batch])

    def adopt(self, service: str, before_id: int) -> None:
        """Take over what `service` left under other credentials, as when its key was replaced."""
        others = "(account < ?1 OR account > ?1) AND id < ?2 AND service = ?3"
        self._query(f"UPDATE parcels SET account = ?1 WHERE {others}", self._account, before_id, service)

    def oldest(self, max_bytes: int, skip: Collection[int] = ()) -> list[Batch]:
        query = f"SELECT * FROM parcels WHERE id > ? AND {self._own(skip)} ORDER BY id LIMIT {_ROWS_AT_ONCE}"
        batches: list[Batch] = []
        size = 0

        def read_more(connection: sqlite3.Connection) -> bool:
            """Add the next rows to `batches`, and return whether more may follow and fit."""
            nonlocal size
            before = len(batches)
            after_id = batches[-1].id if batches else -1
            with closing(connection.execute(query, [after_id])) as rows:
                for batch in map(batch_of, rows):
                    if batches and batch.id <= batches[-1].id:
                        raise DamagedError
                    size += len(batch.payload)
                    if batches and size > max_bytes:
                        return False
                    batches.append(batch)
            return len(batches) - before == _ROWS_AT_ONCE

        while self._database.exists() and self._database.run(read_more):
            pass
        return batches

    def first_id(self) -> int | None:
        # The table is asked too, since a damaged index can hide rows without any error.
        indexed, in_table = self._first_row(
            f"""SELECT (SELECT id FROM parcels WHERE {self._own()} ORDER BY id LIMIT 1),
            (SELECT id FROM (SELECT id, account FROM parcels NOT INDEXED ORDER BY id LIMIT 1)
                WHERE {self._own()} OR account IS NULL)""",
            default=(None, None),
        )
        if not isinstance(indexed, int | None) or in_table not in (None, indexed):
            raise DamagedError
        return indexed

    @contextmanager
    def sending(self) -> Iterator[bool]:
        try:
            yield self._send_lock.acquire()
        finally:
            self._send_lock.release()

    def remove(self, batches: Sequence[Batch], *, lost: int = 0) -> None:
        """Delete batches. Those that cannot be deleted are passed over from now on, and only damage raises."""
        self._undeleted.update(batch.id for batch in batches)

        def delete_on_full_disk(connection: sqlite3.Connection) -> None:
            # Even a deletion needs room for the journal, unless the journal is in memory.
            connection.execute("PRAGMA journal_mode = MEMORY").close()
            try:
                _delete(connection, self._undeleted, lost)
            finally:
                connection.rollback()
                connection.execute("PRAGMA journal_mode = TRUNCATE").close()

        try:
            try:
                self._database.run(lambda connection: _delete(connection, self._undeleted, lost))
            except sqlite3.OperationalError:
                self._database.run(delete_on_full_disk)
            self._undeleted = set()
        except DISK_ERRORS as error:
            if is_damage(error):
                raise

    def replace(self, batch: Batch, halves: Sequence[Batch]) -> None:
        def split(connection: sqlite3.Connection) -> None:
            connection.execute("BEGIN IMMEDIATE")
            query = "SELECT expires, account FROM parcels WHERE id = ?"
            for expires, account in connection.execute(query, [batch.id]).fetchall():
                connection.execute("DELETE FROM parcels WHERE id = ?", [batch.id])
                for half in halves:
                    _insert(connection, row_of(half, expires, account))
            connection.commit()

        self._database.run(split)

    def trim(self, max_bytes: float) -> None:
        """Drop the oldest batches until the file is within `max_bytes`."""
        max_bytes = max(max_bytes, _SMALLEST_CAP)

        def evict(connection: sqlite3.Connection) -> int:
            connection.execute("BEGIN IMMEDIATE")
            # Make some room beyond the need, so that the next writes find it.
            excess = self.path.stat().st_size - max_bytes + min(max_bytes / 20, 1e6)
            evicted: dict[int, int] = {}
            query = "SELECT id, ifnull(spans + 0, 0), ifnull(length(payload), 0) FROM parcels ORDER BY id"
            with closing(connection.execute(query)) as rows:
                for batch_id, spans, size in rows:
                    if excess <= 0:
                        break
                    if batch_id not in self.in_flight:
                        # A batch that was sent already is no loss.
                        evicted[batch_id] = 0 if batch_id in self._undeleted else spans
                        excess -= size
            return _delete(connection, evicted, sum(evicted.values()))

        if self.path.exists() and self.path.stat().st_size > max_bytes:
            self._drops.count(DropReason.SPOOL_FULL, self._database.run(evict))

    def expire(self, max_seconds: float | None = None) -> None:
        """Drop what is past its writer's age cap, or older than `max_seconds`."""
        now = clock.now()
        oldest_id = (now - max_seconds) * 1e9 if max_seconds else 0
        limits = (now, oldest_id)
        stale = "expires < ? OR id < ?"

        def evict(connection: sqlite3.Connection) -> int:
            connection.execute("BEGIN IMMEDIATE")
            rows = connection.execute(f"SELECT * FROM parcels WHERE {stale}", limits)
            evicted = {batch.id: batch.spans for batch in map(batch_of, rows)}
            unsent = evicted.keys() - self._undeleted
            return _delete(connection, evicted, sum(evicted[batch_id] for batch_id in unsent))

        # Looking at the oldest batch first spares a write lock and a scan in the usual case.
        if self._query(f"SELECT 1 FROM (SELECT id, expires FROM parcels ORDER BY id LIMIT 1) WHERE {stale}", *limits):
            self._drops.count(DropReason.EXPIRED, self._database.run(evict))

    def lost(self) -> int:
        """The spans that any process has ever dropped from this file."""
        (spans,) = self._first_row("SELECT total(spans) FROM lost", default=(0,))
        return int(spans)

    def backlog(self) -> Backlog:
        query = f"SELECT total(spans), total(length(payload)), min(id) FROM parcels WHERE {self._own()}"
        spans, size, first = self._first_row(query, default=(0, 0, 0))
        oldest = first / 1e9 if first else None
        return Backlog(int(spans), int(size), oldest)

    def verify(self) -> None:
        """Read the whole file, and raise if any of it is damaged."""
        if self._query("PRAGMA integrity_check(1)") != [("ok",)]:
            raise DamagedError
        last = -1
        while rows := self._query(f"SELECT * FROM parcels WHERE id > ? ORDER BY id LIMIT {_ROWS_AT_ONCE}", last):
            last = max(batch_of(row).id for row in rows)

    def repair(self) -> int:
        """Move a damaged file aside, and copy its intact batches to a new one. Gives the number of spans lost."""
        if not _NAME.fullmatch(self.path.stem):
            # A file with another name is the user's own copy, or no spool at all.
            raise DamagedError
        aside = self.path.with_suffix(DAMAGED_SUFFIX)
        self._drops.fails_flush = True
        with self.sending() as alone:
            if not alone:
                raise BusyError("another process is sending from it")
            self._database.close()
            if not self.path.exists() or self.path.stat().st_ino != self._database.inode:
                # Another process has repaired it, or it was deleted.
                return 0
            self.path.replace(aside)
            first_page = self._database.run(lambda _: spool_format.first_page(self.path))

            def keep(row: Sequence[Any]) -> None:
                if row[0] not in self._undeleted:
                    self._database.run(lambda connection: _insert(connection, row), clock.monotonic() + 30)

            lost = spool_format.salvage(aside, first_page, keep)
        warn_once(aside, "taskspan moved a damaged spool to %s, and copied its intact spans to a new one.", aside)
        self._drops.count(DropReason.DAMAGED, lost)
        return lost

    def _on_replaced(self, old: sqlite3.Connection, created: bool) -> None:
        """Account for the spans in a spool file that was deleted or replaced while this process had it open.

        Each process with spans in the old file fails its next flush. If the file was deleted and not repaired, the
        process that made the new file counts those spans as dropped.
        """
        spans = 1
        with suppress(*DISK_ERRORS):
            ((spans,),) = old.execute(f"SELECT total(spans) FROM parcels WHERE {self._own()}").fetchall()
        aside = self.path.with_suffix(DAMAGED_SUFFIX)
        if spans > 0:
            self._drops.fails_flush = True
        if created and not (aside.exists() and aside.stat().st_ino == self._database.inode):
            self._drops.count(DropReason.DAMAGED, int(spans), str(self.path))

    def _add_row(self, row: Sequence[Any]) -> None:
        self._database.run(lambda connection: _insert(connection, row))

    def _query(self, sql: str, *values: object) -> list[Any]:
        """Return the rows of a statement, or none if there is no file yet."""
        if not self._database.exists():
            return []
        return self._database.run(lambda connection: connection.execute(sql, values).fetchall())

    def _first_row(self, sql: str, default: tuple[Any, ...]) -> Any:
        return next(iter(self._query(sql)), default)

    def _own(self, skip: Collection[int] = ()) -> str:
        """Return the SQL condition for the batches that this account still has to send, less those in `skip`."""
        where = f"id NOT IN ({_listed({*self._undeleted, *skip})})"
        return where if self._account is None else f"{where} AND account = {self._account}"


def _listed(ids: Collection[int]) -> str:
    return ",".join(map(str, ids))


def _insert(connection: sqlite3.Connection, row: Sequence[Any]) -> None:
    """Insert a row, under a slightly higher id if its own is taken."""
    batch_id, *other_columns = row
    while not connection.execute(INSERT, (batch_id, *other_columns)).rowcount:
        # Another process read the same time from a coarse clock.
        batch_id += 1 + int.from_bytes(os.urandom(2))


def _delete(connection: sqlite3.Connection, ids: Collection[int], lost: int) -> int:
    """Delete batches and add `lost` to the file's count of lost spans, in one transaction. Returns `lost`."""
    if lost:
        if not connection.in_transaction:
            connection.execute("BEGIN IMMEDIATE")
        connection.execute("UPDATE lost SET spans = spans + ?", [lost])
    connection.execute(f"DELETE FROM parcels WHERE id IN ({_listed(ids)})")
    connection.commit()
    return lost
