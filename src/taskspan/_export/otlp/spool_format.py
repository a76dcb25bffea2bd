"""How a spool file is laid out, and how the rows of a damaged one are recovered.

The table `parcels` has a row for each batch. Format 1 allows two things that its first writers did not use: the index,
and a checksum at the start of a payload, written as a protobuf field that OTLP does not define and receivers ignore.
"""

import sqlite3
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, BinaryIO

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
# The types of a row's id, expires, account, service, spans and payload.
_COLUMN_TYPES = [int, float, int, str, int, bytes]
# The number of the page that holds the table `lost`.
_LOST_ROOT = 4
# The first byte of a page that holds a table's rows.
_LEAF = b"\x0d"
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
    """Set up a connection: make the tables if the file is new, and refuse a format that this release cannot read."""
    if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
        connection.executescript(_TABLES)
    ((version,),) = connection.execute("PRAGMA user_version").fetchall()
    if version > FORMAT:
        raise sqlite3.DatabaseError(
            f"a newer taskspan wrote it, in spool format {version}, and this one reads format {FORMAT}: "
            "upgrade taskspan"
        )
    if version != FORMAT:
        raise DamagedError
    connection.executescript(_SETTINGS)
    try:
        connection.execute(_INDEX)
    except sqlite3.OperationalError as error:
        # On a full or read-only disk, the spool can still be sent without it.
        if error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY:
            raise


def row_of(batch: Batch, expires: float, account: int | None) -> tuple[object, ...]:
    stored = _checksum(batch.payload, batch.spans) + batch.payload
    return batch.id, expires, account, batch.service, batch.spans, stored


def batch_of(row: Sequence[Any]) -> Batch:
    """Return the batch in a row. Raises `DamagedError` unless the row is as it was written."""
    if list(map(type, row)) != _COLUMN_TYPES:
        raise DamagedError
    batch_id, _, _, service, spans, stored = row
    if batch_id <= 0:
        raise DamagedError
    payload = stored[_CHECKSUM_BYTES:]
    if stored[:_CHECKSUM_BYTES] == _checksum(payload, spans):
        return Batch(batch_id, spans, payload, service)
    if not stored.startswith(_CHECKSUM_TAG) and spans > 0:
        # Without a checksum, the best check is that the payload parses.
        with suppress(DecodeError):
            if encoding.count(encoding.Request.FromString(stored)) == spans:
                return Batch(batch_id, spans, stored, service)
    raise DamagedError


def _checksum(payload: bytes, spans: int) -> bytes:
    return _CHECKSUM_TAG + zlib.crc32(payload, spans % 2**32).to_bytes(4, "little")


def first_page(path: Path) -> bytes:
    """The header and the schema, which are the same in every spool once the file's length is taken out."""
    with open(path, "rb") as file:
        page = file.read(_PAGE_BYTES)
    # Bytes 28 to 39 of SQLite's header hold the number of pages and the list of free pages.
    return page[:28] + bytes(12) + page[40:]


def salvage(path: Path, good_first_page: bytes, keep: Callable[[Sequence[Any]], None]) -> int:
    """Give each intact row of a damaged file to `keep`. Returns the number of spans that are known to be lost.

    SQLite stops reading a table at the first damage. So each leaf page is read alone, as if it were the whole table.
    """
    with open(path, "r+b") as file:
        file.write(good_first_page)
        leaves = _leaf_pages(file)
    with closing(connect(path)) as damaged:
        counts = _readable(damaged, "SELECT id, spans FROM parcels INDEXED BY by_account")
    has_index = bool(counts)

    saved_ids: set[int] = set()
    saw_damage = False
    for page_number, row_count in leaves.items():
        for row in _rows_of_page(path, page_number, row_count):
            batch_id, spans = row[0], row[4]
            counts.append((batch_id, spans))
            if batch_id in saved_ids:
                continue
            try:
                # This raises if the row is damaged.
                batch_of(row)
                keep(row)
                saved_ids.add(batch_id)
            except DISK_ERRORS:
                saw_damage = True

    # The index comes first in `counts`, so its count of a row's spans is the one that stays.
    spans_by_id: dict[int, int] = {}
    for batch_id, spans in counts:
        if type(spans) is int and 0 < spans < _MAX_SPANS:
            spans_by_id.setdefault(batch_id, spans)
    lost = sum(spans for batch_id, spans in spans_by_id.items() if batch_id not in saved_ids)
    if saw_damage or not has_index:
        # The true number is unknown, and must not be reported as no loss.
        return max(lost, 1)
    return lost


def _leaf_pages(file: BinaryIO) -> dict[int, int]:
    """Return the number of rows in each page that may hold batches. `file` stands at the start of the second page."""
    leaves = {}
    page_number = 2
    while page := file.read(_PAGE_BYTES):
        # A page's header starts with its type, and has its number of rows in the fourth and fifth bytes.
        if page.startswith(_LEAF) and page_number != _LOST_ROOT:
            leaves[page_number] = int.from_bytes(page[3:5])
        page_number += 1
    return leaves


def _rows_of_page(path: Path, page_number: int, row_count: int) -> list[Any]:
    """Make one page the root of the table, and return those of its rows that SQLite can read."""
    with suppress(*DISK_ERRORS), closing(connect(path)) as damaged:
        damaged.executescript(_MOVE_ROOT.format(page_number))
    rows = []
    with closing(connect(path)) as damaged:
        # One at a time, so that a damaged row does not hide those after it.
        for position in range(min(row_count, _PAGE_BYTES // 16)):
            rows += _readable(damaged, f"SELECT * FROM parcels NOT INDEXED LIMIT 1 OFFSET {position}")
    return rows


def _readable(connection: sqlite3.Connection, query: str) -> list[Any]:
    """Return the rows that a query gives before it meets damage."""
    rows = []
    with suppress(*DISK_ERRORS):
        for row in connection.execute(query):
            rows.append(row)
    return rows
