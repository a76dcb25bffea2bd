"""How a spool file is laid out, and how the rows of a damaged one are recovered.

The table `parcels` has a row for each batch. Format 1 allows two things that its first writers did not use: the index,
and a checksum at the start of a payload, written as a protobuf field that OTLP does not define and receivers ignore.
"""

import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from taskspan._export import encoding
from taskspan._export.otlp.queues import Batch
from taskspan._export.otlp.sqlite import DISK_ERRORS, DamagedError, connect

FORMAT = 1
"""Kept in the file as SQLite's `user_version`. Every later release must read each earlier format."""

INSERT = "INSERT OR IGNORE INTO parcels VALUES (?, ?, ?, ?, ?, ?)"

_PAGE_BYTES = 4096
# The tag of field 15 with a 32-bit value.
_CHECKSUM_TAG = b"\x7d"
_CHECKSUM_BYTES = 5
_MAX_SPANS = 2**16
# The page of the table `lost`, and the type of a page that holds rows.
_LOST_ROOT, _LEAF = 4, b"\x0d"
_MOVE_ROOT = """
PRAGMA journal_mode = OFF;
PRAGMA synchronous = OFF;
PRAGMA writable_schema = ON;
UPDATE sqlite_master SET rootpage = {} WHERE name = 'parcels';
"""

_TABLES = f"""
PRAGMA synchronous = OFF;
PRAGMA page_size = {_PAGE_BYTES};
PRAGMA auto_vacuum = FULL;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS parcels (
    id INTEGER PRIMARY KEY, expires REAL, account INTEGER, service TEXT, spans INTEGER, payload BLOB
);
CREATE TABLE IF NOT EXISTS lost (spans INTEGER);
INSERT INTO lost SELECT 0 WHERE NOT EXISTS (SELECT * FROM lost);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
# With the index, a sender never reads another account's backlog. It also tells how many spans a damaged row held.
_INDEX = "CREATE INDEX IF NOT EXISTS by_account ON parcels (account, id, spans)"
_SETTINGS = """
PRAGMA synchronous = OFF;
PRAGMA journal_mode = TRUNCATE;
PRAGMA cache_spill = OFF;
PRAGMA secure_delete = FAST;
PRAGMA cell_size_check = ON;
"""


def prepare(connection: sqlite3.Connection) -> None:
    if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
        connection.executescript(_TABLES)
    ((found,),) = connection.execute("PRAGMA user_version").fetchall()
    if found > FORMAT:
        raise sqlite3.DatabaseError(
            f"a newer taskspan wrote it, in spool format {found}, and this one reads format {FORMAT}: upgrade taskspan"
        )
    if found != FORMAT:
        raise DamagedError
    connection.executescript(_SETTINGS)
    try:
        connection.execute(_INDEX)
    except sqlite3.OperationalError as error:
        # On a full or read-only disk, the spool can still be sent without it.
        if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
            raise


def row_of(batch: Batch, expires: float, account: int | None) -> tuple[object, ...]:
    return batch.id, expires, account, batch.service, batch.spans, _checksum(batch.payload, batch.spans) + batch.payload


def batch_of(row: Sequence[Any]) -> Batch:
    """Raises `DamagedError` unless the row is as it was written."""
    if list(map(type, row)) == [int, float, int, str, int, bytes] and row[0] > 0:
        id_, _, _, service, spans, stored = row
        if stored[:_CHECKSUM_BYTES] == _checksum(payload := stored[_CHECKSUM_BYTES:], spans):
            return Batch(id_, spans, payload, service)
        with suppress(DecodeError):
            # Without a checksum, the best check is that the payload parses.
            if stored[:1] != _CHECKSUM_TAG and encoding.count(encoding.Request.FromString(stored)) == spans > 0:
                return Batch(id_, spans, stored, service)
    raise DamagedError


def _checksum(payload: bytes, spans: int) -> bytes:
    return _CHECKSUM_TAG + zlib.crc32(payload, spans % 2**32).to_bytes(4, "little")


def first_page(path: Path) -> bytes:
    """The header and the schema, which are the same in every spool once the file's length is taken out."""
    with open(path, "rb") as file:
        page = file.read(_PAGE_BYTES)
    return page[:28] + bytes(12) + page[40:]


def salvage(path: Path, good_first_page: bytes, keep: Callable[[Sequence[Any]], None]) -> int:
    """Give each intact row of a damaged file to `keep`. Returns the number of spans that are known to be lost.

    SQLite stops reading a table at the first damage. So each leaf page is read alone, as if it were the whole table.
    """
    with open(path, "r+b") as file:
        file.write(good_first_page)
        pages = enumerate(iter(lambda: file.read(_PAGE_BYTES), b""), 2)
        # A page's header starts with its type, and has its number of rows in the fourth and fifth bytes.
        leaves = {number: int.from_bytes(page[3:5]) for number, page in pages if page[:1] == _LEAF}
    leaves.pop(_LOST_ROOT, None)
    kept: set[int] = set()
    with closing(connect(path)) as damaged:
        counts = _readable(damaged, "SELECT id, spans FROM parcels INDEXED BY by_account")
        has_index, saw_damage = bool(counts), False
    for leaf, size in leaves.items():
        with suppress(*DISK_ERRORS), closing(connect(path)) as damaged:
            damaged.executescript(_MOVE_ROOT.format(leaf))
        with closing(connect(path)) as damaged:
            rows = []
            # One at a time, so that a damaged row does not hide those after it.
            for position in range(min(size, _PAGE_BYTES // 16)):
                rows += _readable(damaged, f"SELECT * FROM parcels NOT INDEXED LIMIT 1 OFFSET {position}")
        for row in rows:
            counts.append((row[0], row[4]))
            try:
                if row[0] not in kept and batch_of(row):
                    keep(row)
                    kept.add(row[0])
            except DISK_ERRORS:
                saw_damage = True
    # The index comes first, so its count of a row's spans is the one that stays.
    plausible = {id_: spans for id_, spans in reversed(counts) if type(spans) is int and 0 < spans < _MAX_SPANS}
    lost = sum(spans for id_, spans in plausible.items() if id_ not in kept)
    return max(lost, saw_damage or not has_index)


def _readable(connection: sqlite3.Connection, query: str) -> list[Any]:
    rows = []
    with suppress(*DISK_ERRORS):
        for row in connection.execute(query):
            rows.append(row)
    return rows
