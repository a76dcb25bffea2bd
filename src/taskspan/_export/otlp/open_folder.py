"""The folder beside the spool in which a process that sends over OTLP keeps the copies of its open spans.

The process holds a lock on the folder for as long as it lives. The system releases that lock however the process ends,
so whoever can take it may move the spans into the spool.
"""

import os
import re
import shutil
import sys
import uuid
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

from google.protobuf.message import DecodeError
from opentelemetry.sdk.resources import SERVICE_NAME
from opentelemetry.sdk.trace import ReadableSpan

from taskspan._export import encoding, provisional
from taskspan._export.drops import Drops
from taskspan._export.otlp import spool
from taskspan._export.otlp.queues import Batch
from taskspan._export.otlp.sqlite import DISK_ERRORS
from taskspan._export.span_files import SpanFiles
from taskspan._files.copies import SPAN_SUFFIX
from taskspan._files.folder import make_private_folder

if sys.platform != "win32":
    import fcntl

# For example, `localhost_4318-0123456789abcdef.271828.604800.a1b2c3d4e5f6.open`.
_NAME = re.compile(
    r"""
    (?P<spool>.+-[0-9a-f]{16})  # The name of the spool.
    \.(?P<account>-?\d{1,19})
    \.(?P<seconds>\d{1,12})     # The spool's age cap.
    \.[0-9a-f]{12}              # A random part, which tells processes apart.
    \.open
    """,
    re.VERBOSE,
)
_ALIVE = "alive"
"""An empty file, whose time says when the process was last known to run."""


class OpenFolder:
    """This process's folder of copies, which is made when the first copy is written.

    A disk that fails costs only the copies. On Windows, which cannot lock a folder, there are no copies.
    """

    def __init__(self, spool_path: Path, account: int, max_seconds: float) -> None:
        seconds = int(min(max_seconds, 1e11))
        random_part = uuid.uuid4().hex[:12]
        name = f"{spool_path.stem}.{account}.{seconds}.{random_part}.open"
        self._path = spool_path.with_name(name)
        self._lock: int | None = None
        self._files = SpanFiles()

    def write(self, spans: Sequence[ReadableSpan]) -> None:
        """Store these copies in place of the earlier ones, and note that the process still runs."""
        with suppress(OSError):
            if spans and self._lock is None:
                self._create()
            if self._lock is not None:
                for span in spans:
                    for _, request in encoding.encode_traces([span], Drops()):
                        self._files.write(self._path, span.context.span_id, request.SerializeToString())
            if self._files:
                (self._path / _ALIVE).touch(0o600)

    def remove(self, span_ids: Iterable[int]) -> None:
        self._files.remove(span_ids)

    def remove_if_empty(self) -> None:
        if self._lock is not None and not self._files:
            shutil.rmtree(self._path, ignore_errors=True)
            self.let_go()

    def let_go(self) -> None:
        """Close this process's hold on the lock. In a forked child, that leaves the parent's lock as it is."""
        # The descriptor is forgotten before it is closed, so that it is never closed twice.
        lock, self._lock = self._lock, None
        if lock is not None:
            os.close(lock)

    def _create(self) -> None:
        # The folder gets its real name only once it is locked, so that nobody takes it for a dead process's.
        unnamed = self._path.with_suffix(".new")
        make_private_folder(self._path.parent)
        make_private_folder(unnamed)
        try:
            self._lock = _lock(unnamed)
            unnamed.rename(self._path)
        except OSError:
            self.let_go()
            unnamed.rmdir()


def spool_what_the_dead_left(directory: Path) -> None:
    """Move the copies of processes that have died into the spool, each under the account of its own process.

    What fails now is tried again at the next call.
    """
    try:
        names = os.listdir(directory)
    except OSError:
        return
    for name in names:
        match = _NAME.fullmatch(name)
        if not match:
            continue
        spool_path = directory / f"{match['spool']}{spool.SUFFIX}"
        with suppress(*DISK_ERRORS):
            # This raises while the folder's process lives.
            lock = _lock(directory / name)
            try:
                with closing(spool.Spool(spool_path, int(match["account"]))) as destination:
                    _move(directory / name, destination, int(match["seconds"]))
            finally:
                os.close(lock)


def _move(folder: Path, to: spool.Spool, max_seconds: float) -> None:
    """Spool each copy in `folder` and delete the folder. An unfinished span ends when its process last ran."""
    last_alive = max((file.stat().st_mtime_ns for file in folder.iterdir()), default=0)
    for number, file in enumerate(folder.glob(f"*{SPAN_SUFFIX}")):
        # A machine that lost power may have left a file cut short.
        with suppress(DecodeError):
            request = encoding.Request.FromString(file.read_bytes())
            for span in provisional.spans_in(request):
                provisional.make_final(span)
                if provisional.is_unfinished(span):
                    span.end_time_unix_nano = max(span.end_time_unix_nano, last_alive)
                batch = Batch(last_alive + number, 1, request.SerializeToString(), _service_of(request))
                to.add(batch, max_seconds)
        file.unlink()
    shutil.rmtree(folder)


def _service_of(request: encoding.Request) -> str:
    """Return the request's service name, in the form in which the exporter writes it to the spool."""
    for attribute in request.resource_spans[0].resource.attributes:
        if attribute.key == SERVICE_NAME:
            return ascii(attribute.value.string_value)
    return ascii(None)


def _lock(folder: Path) -> int:
    """Lock a folder and return its descriptor. Raises `OSError` if the folder is locked already, or cannot be."""
    if sys.platform == "win32":
        raise OSError("Windows cannot lock a folder")
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
