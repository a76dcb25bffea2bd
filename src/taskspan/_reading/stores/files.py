"""Traces in a folder, a file or standard input."""

import io
import os
import re
import stat
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from typing import IO

from taskspan import semconv as sc
from taskspan._files import copies
from taskspan._files.folder import DEFAULT_FOLDER, trace_files
from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.stores import prefilter
from taskspan._reading.stores.formats import NoTraceError, read_spans
from taskspan._reading.stores.store import Query, Starts, add_starts, by_trace
from taskspan._reading.tree.span import Span

MAX_PIPED_BYTES = 4 * 10**9

_LONG_PREFIX = re.compile(r"[0-9a-f]{8,32}")
_ADDRESS = re.compile(
    r"(localhost|[\w.-]+:\d+|\[[0-9a-f:]+\]:\d+|[\w.-]+\.(com|net|org|io|internal|local))(/.*)?", re.I
)
# File times only hint at the newest task: copying changes them, and clocks differ.
_ALWAYS_READ = 30


class Files:
    """The exporter names a file after its trace, so such files can be read one at a time, and most can be skipped.

    Any other file may hold parts of any trace, and is always read.
    """

    reach = ""

    def __init__(self, path: str, diagnostics: Diagnostics) -> None:
        self.name = "standard input" if path == "-" else path
        self._path = os.path.expanduser(path)
        self._diagnostics = diagnostics
        self._is_folder = path != "-" and os.path.isdir(self._path)
        self._piped: io.BufferedRandom | None = None
        self._seen_in: defaultdict[str, list[str]] = defaultdict(list)
        self._parsed: set[str] = set()
        self._scores: dict[str, Span] = {}
        self._starts: Starts = {}
        self._unreadable: dict[str, str] = {}
        self._others: list[str] = [] if self._is_folder else [self._path]
        self._named: dict[str, list[str]] = {}
        self._named_count = 0
        for each, trace_id in self._listing():
            if trace_id:
                self._named_count += 1
            else:
                self._others.append(each)
        self._others.sort()

    def _listing(self) -> Iterator[tuple[str, str | None]]:
        def refuse(error: OSError) -> None:
            if error.filename == self._path:
                raise ReadError(f"cannot read {self.name}: {error.strerror}")
            self._diagnostics.warn(f"cannot read {error.filename}: {error.strerror}")

        return trace_files(self._path, refuse) if self._is_folder else iter(())

    def _list_named(self, trace_ids: Collection[str] | None = None) -> None:
        """Note the paths of these traces, or of all. One has several where several machines' folders lie together."""
        self._named = {}
        for path, trace_id in self._listing():
            if trace_id and (trace_ids is None or trace_id in trace_ids):
                self._named.setdefault(trace_id, []).append(path)

    def _scan(self, test: prefilter.Test, skip: Collection[str] = ()) -> Iterator[tuple[str, str]]:
        """The path and the trace id of each named file whose bytes pass the test."""
        for done, (path, trace_id) in enumerate(self._listing()):
            self._diagnostics.progress(done, self._named_count)
            if trace_id and path not in skip and prefilter.may_hold(path, test):
                yield path, trace_id

    def search(self, query: Query) -> Iterator[list[Span]]:
        mixed = _Pieces(keep_content=query.content)
        for spans in self._read_all(self._others):
            mixed.add(spans)
        if query.terms:
            wanted = {trace_id for _, trace_id in self._scan(prefilter.has_terms(query.terms))}
            self._list_named(wanted | mixed.starts.keys())
        else:
            self._list_named()
        named = self._named
        for done, (trace_id, paths) in enumerate(named.items()):
            self._diagnostics.progress(done, len(named))
            traces = by_trace(chain.from_iterable(chain.from_iterable(map(self._read, paths))))
            if whole := traces.pop(trace_id, []) + mixed.take(trace_id):
                yield whole
            for spans in traces.values():
                mixed.add(spans)
        # In order of time, since prices are looked up and cached by the hour.
        for trace_id in sorted(mixed.starts, key=mixed.starts.__getitem__):
            # A file may hold more than the trace that it is named after, if someone joined two.
            earlier = chain.from_iterable(self.trace(trace_id)) if trace_id in named else ()
            yield mixed.take(trace_id) + [span for span in earlier if span.trace_id == trace_id]
        self._report_unreadable()

    def look_up(self, name: str | None) -> Iterator[list[Span]]:
        self._list_named()
        yield from self._read_all(self._others)
        yield from self._newest() if name is None else self._read_all(self._candidates(name))
        self._report_unreadable()

    def trace(self, *trace_ids: str) -> Iterator[list[Span]]:
        return self._read_all(list(dict.fromkeys(chain.from_iterable(map(self.paths_of, trace_ids)))))

    def scores(self, task_ids: Collection[str], since: int) -> Iterator[Span]:
        yield from (span for span in self._scores.values() if span.task_id in task_ids)
        if self._has_parsed_all:
            return
        for path, _ in self._scan(prefilter.has_text(sc.GEN_AI_EVALUATION_NAME), skip=self._parsed):
            for spans in self._parse(path):
                if found := [span for span in spans if span.is_score_by_id and span.task_id in task_ids]:
                    self._remember(path, found)
                    yield from found

    def starts(self, task_ids: Collection[str], since: int) -> Starts:
        if not self._has_parsed_all:
            for path, _ in self._scan(prefilter.has_task(task_ids), skip=self._parsed):
                for spans in self._parse(path):
                    add_starts(self._starts, spans)
        return {key: start for key, start in self._starts.items() if key[0] in task_ids}

    @property
    def _has_parsed_all(self) -> bool:
        return len(self._parsed) == self._named_count + len(self._others)

    def paths_of(self, trace_id: str) -> list[str]:
        """The files of a trace that was given before."""
        return list(dict.fromkeys([*self._seen_in[trace_id], *self._named.get(trace_id, ())]))

    def _candidates(self, name: str) -> list[str]:
        prefix = name.lower()
        starts = (prefix, prefix.zfill(32))
        by_name = [path for trace_id, paths in self._named.items() if trace_id.startswith(starts) for path in paths]
        if by_name and _LONG_PREFIX.fullmatch(prefix):
            return by_name
        return list(dict.fromkeys([*by_name, *(path for path, _ in self._scan(prefilter.has_text(name)))]))

    def _newest(self) -> Iterator[list[Span]]:
        """A task starts before its file is written, so a file older than the best start cannot hold a newer task."""
        written = sorted(((_written(path), path) for paths in self._named.values() for path in paths), reverse=True)
        best = 0
        times_agree = True
        for done, (time, path) in enumerate(written):
            if done >= _ALWAYS_READ and times_agree and time < best:
                return
            self._diagnostics.progress(done, len(written))
            batches = list(self._read(path))
            yield from batches
            starts = (span.start for each in batches for span in each if span.kind not in ("other", "score"))
            if start := min(starts, default=0):
                best, times_agree = max(best, start), times_agree and start <= time

    def _read_all(self, paths: list[str]) -> Iterator[list[Span]]:
        for done, path in enumerate(paths):
            if len(paths) > 1:
                self._diagnostics.progress(done, len(paths))
            yield from self._read(path, shows_progress=len(paths) == 1)

    def _read(self, path: str, *, shows_progress: bool = False) -> Iterator[list[Span]]:
        self._parsed.add(path)
        for spans in self._parse(path, shows_progress=shows_progress):
            self._remember(path, spans)
            yield spans

    def _remember(self, path: str, spans: list[Span]) -> None:
        for trace_id in {span.trace_id for span in spans}:
            if path not in self._seen_in[trace_id][-1:]:
                self._seen_in[trace_id].append(path)
        add_starts(self._starts, spans)
        self._scores.update([(span.id, span) for span in spans if span.score and span.is_score_by_id])

    def _parse(self, path: str, *, shows_progress: bool = False) -> Iterator[list[Span]]:
        copied = self._copies_beside(path)
        yield from copied
        try:
            if copied and not (os.path.exists(path) and os.path.getsize(path)):
                return
            with self._open(path) as file:
                for spans in read_spans(file, path if self._is_folder else self.name, self._diagnostics):
                    if shows_progress:
                        self._diagnostics.progress(file.tell(), os.fstat(file.fileno()).st_size)
                    yield spans
        except NoTraceError as error:
            self._unreadable[path] = str(error)
        except OSError as error:
            hint = "; name the traces with --from" if path == DEFAULT_FOLDER else ""
            if _ADDRESS.fullmatch(path):
                hint = f"; a URL needs http:// or https://, as in http://{path}"
            self._unreadable[path] = f"cannot read {path}: {error.strerror}{hint}"

    def _copies_beside(self, path: str) -> list[list[Span]]:
        """The trace's spans that are still open, or that a dead process left open."""
        if not self._is_folder and os.path.islink(path):
            path = os.path.realpath(path)
        try:
            if lines := copies.read(path):
                return list(read_spans(io.BufferedReader(io.BytesIO(lines)), copies.folder_of(path), self._diagnostics))
        except NoTraceError as error:
            self._diagnostics.warn(str(error))
        except OSError as error:
            self._diagnostics.warn(f"cannot read {error.filename}: {error.strerror}")
        return []

    def _report_unreadable(self) -> None:
        failures = [self._unreadable[path] for path in sorted(self._unreadable)]
        if failures and len(failures) == self._named_count + len(self._others):
            raise ReadError(failures[0])
        for failure in failures:
            self._diagnostics.warn(failure)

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
            self._diagnostics.progress(copy.tell(), None)
        return copy


class _Pieces:
    """The spans of traces that are not known to be whole until every file has been read."""

    def __init__(self, *, keep_content: bool) -> None:
        from taskspan._reading.stores.stash import Stash

        self.starts: dict[str, int] = {}
        self._stash = Stash() if keep_content else None
        self._pieces: defaultdict[str, list[tuple[list[Span], int]]] = defaultdict(list)

    def add(self, batch: list[Span]) -> None:
        for span in batch:
            span.read_labels()
        for trace_id, spans in by_trace(batch).items():
            self.starts.setdefault(trace_id, spans[0].start)
            self._pieces[trace_id].append((spans, self._stash.put(spans) if self._stash else 0))
        for span in batch:
            span.drop_details()

    def take(self, trace_id: str) -> list[Span]:
        self.starts.pop(trace_id, None)
        pieces = self._pieces.pop(trace_id, [])
        if self._stash:
            for spans, position in pieces:
                self._stash.restore(spans, position)
        return [span for spans, _ in pieces for span in spans]


def _written(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0
