"""Traces in a folder, a file or standard input."""

import io
import os
import re
import stat
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import IO

from taskspan._core import suffixes
from taskspan._reading.documents import NoTraceError, read_spans
from taskspan._reading.errors import ReadError
from taskspan._reading.report import Report
from taskspan._reading.source import Query
from taskspan._reading.span import Span

MAX_PIPED_BYTES = 4 * 10**9

_SUFFIXES = (".json", ".jsonl", ".ndjson")
_NAMED = re.compile(r"([0-9a-f]{32})\.jsonl", re.IGNORECASE)
_LONG_PREFIX = re.compile(r"[0-9a-f]{8,32}")
_AS_IS_IN_JSON = re.compile(r"[\w .:#@-]+", re.ASCII)
# File times only hint at the newest task: copying changes them, and clocks differ.
_ALWAYS_READ = 30


class Files:
    """The exporter names a file after its trace, so most files can be skipped when looking for one run."""

    reach = ""

    def __init__(self, path: str, report: Report) -> None:
        self.name = "standard input" if path == "-" else path
        self._path = os.path.expanduser(path)
        self._report = report
        self._is_folder = path != "-" and os.path.isdir(self._path)
        self._piped: io.BufferedRandom | None = None
        self._named: dict[str, str] = {}
        self._others: list[str] = []
        self._seen_in: defaultdict[str, list[str]] = defaultdict(list)
        if self._is_folder:
            self._list_folder()
        else:
            self._others.append(self._path)

    def _list_folder(self) -> None:
        def refuse(error: OSError) -> None:
            if error.filename == self._path:
                raise ReadError(f"cannot read {self.name}: {error.strerror}")
            self._report.warn(f"cannot read {error.filename}: {error.strerror}")

        for folder, folders, names in os.walk(self._path, onerror=refuse):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            prefix = os.path.join(folder, "")
            for name in sorted(names):
                if named := _NAMED.fullmatch(name):
                    self._named[prefix + name] = named[1].lower()
                elif name.lower().endswith(_SUFFIXES) and not name.startswith(".") and not name.endswith(suffixes.TAPE):
                    self._others.append(prefix + name)

    def search(self, query: Query) -> Iterator[list[Span]]:
        if query.newest:
            return self._newest()
        return self._read([*self._others, *(self._named if query.name is None else self._candidates(query.name))])

    def trace(self, trace_id: str) -> Iterator[list[Span]]:
        return self._read(self.paths_of(trace_id))

    def paths_of(self, trace_id: str) -> list[str]:
        """The files of a trace that `search` gave."""
        named = (path for path, its_id in self._named.items() if its_id == trace_id)
        return list(dict.fromkeys([*self._seen_in[trace_id], *named]))

    def _candidates(self, name: str) -> list[str]:
        prefix = name.lower()
        starts = (prefix, prefix.zfill(32))
        by_name = [path for path, trace_id in self._named.items() if trace_id.startswith(starts)]
        if by_name and _LONG_PREFIX.fullmatch(prefix):
            return by_name
        # Writers differ in how they escape other characters, so look for the longest plain part of a task id.
        part = max(_AS_IS_IN_JSON.findall(name), key=len, default="").encode()
        return list(dict.fromkeys([*by_name, *self._holding(part)]))

    def _holding(self, part: bytes) -> Iterator[str]:
        for done, path in enumerate(self._named):
            self._report.progress(done, len(self._named))
            try:
                with open(path, "rb") as file:
                    # A NUL near the start means UTF-16, in which the bytes would not match.
                    if any(part in line or b"\0" in line[:4] for line in file):
                        yield path
            except OSError:
                yield path

    def _newest(self) -> Iterator[list[Span]]:
        """A task starts before its file is written, so a file older than the best start cannot hold a newer task."""
        written = sorted(((_written(path), path) for path in self._named), reverse=True)
        if len(written) <= _ALWAYS_READ:
            yield from self._read([*self._others, *self._named])
            return
        yield from self._read(self._others, may_be_empty=True)
        best = 0
        times_agree = True
        for done, (time, path) in enumerate(written):
            if done >= _ALWAYS_READ and times_agree and time < best:
                return
            self._report.progress(done, len(written))
            batches = list(self._read([path], may_be_empty=True, quiet=True))
            yield from batches
            if start := min((span.start for each in batches for span in each if span.kind != "other"), default=0):
                best, times_agree = max(best, start), times_agree and start <= time

    def _read(self, paths: list[str], *, may_be_empty: bool = False, quiet: bool = False) -> Iterator[list[Span]]:
        found = may_be_empty
        failures = []
        for done, path in enumerate(paths):
            try:
                with self._open(path) as file:
                    for spans in read_spans(file, path if self._is_folder else self.name, self._report):
                        found = True
                        for trace_id in {span.trace_id for span in spans}:
                            if path not in self._seen_in[trace_id][-1:]:
                                self._seen_in[trace_id].append(path)
                        if len(paths) > 1:
                            self._report.progress(done, len(paths))
                        elif not quiet:
                            self._report.progress(file.tell(), os.fstat(file.fileno()).st_size)
                        yield spans
            except NoTraceError as error:
                failures.append(str(error))
            except OSError as error:
                hint = "; name the traces with --from" if path == "traces" else ""
                failures.append(f"cannot read {path}: {error.strerror}{hint}")
        if failures and not found and len(paths) == len(self._others) + len(self._named):
            raise ReadError(failures[0])
        for failure in failures:
            self._report.warn(failure)

    def _open(self, path: str) -> AbstractContextManager[io.BufferedReader | io.BufferedRandom]:
        if self._piped is None and not self._is_folder:
            if path == "-":
                self._piped = self._copy(sys.stdin.buffer)
            elif stat.S_ISFIFO(os.stat(path).st_mode):
                with open(path, "rb") as pipe:
                    self._piped = self._copy(pipe)
        if self._piped is None:
            return open(path, "rb")
        self._piped.seek(0)
        return nullcontext(self._piped)

    def _copy(self, pipe: IO[bytes]) -> io.BufferedRandom:
        """A run is read twice, to choose it and then for its content, and a pipe can be read only once."""
        import tempfile
        import weakref

        copy = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, copy.close)
        while chunk := pipe.read(1 << 20):
            copy.write(chunk)
            if copy.tell() > MAX_PIPED_BYTES:
                raise ReadError(f"{self.name} passes the limit of {MAX_PIPED_BYTES // 10**9} GB for a pipe")
            self._report.progress(copy.tell(), None)
        return copy


def _written(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0
