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
# Matches an address that was typed without its scheme, such as "localhost:16686" or "jaeger.internal/search".
_ADDRESS = re.compile(
    r"""
    ( localhost
    | [\w.-]+ :\d+                                 # a host and a port
    | \[ [0-9a-f:]+ \] :\d+                        # an IPv6 address and a port
    | [\w.-]+ \. (com|net|org|io|internal|local)   # a domain
    )
    (/.*)?
    """,
    re.IGNORECASE | re.VERBOSE,
)
# File times only hint at the newest task: copying changes them, and clocks differ.
_ALWAYS_READ = 30


class Files:
    """The `Store` for a folder, a file or standard input.

    The exporter names a file after its trace, so such "named" files can be read one at a time, and most can be skipped.
    Any other file may hold parts of any trace, and is always read.
    """

    reach = ""

    def __init__(self, path: str, diagnostics: Diagnostics) -> None:
        self.name = "standard input" if path == "-" else path
        self._path = os.path.expanduser(path)
        self._diagnostics = diagnostics
        self._is_folder = path != "-" and os.path.isdir(self._path)
        self._piped: io.BufferedRandom | None = None
        self._paths_by_trace: defaultdict[str, list[str]] = defaultdict(list)
        self._parsed: set[str] = set()
        """The paths whose scores and starts are already in `_scores` and `_starts`."""
        self._scores: dict[str, Span] = {}
        self._starts: Starts = {}
        self._unreadable: dict[str, str] = {}
        """The error message for each path that could not be read."""
        self._unnamed: list[str] = [] if self._is_folder else [self._path]
        self._named: dict[str, list[str]] = {}
        """Paths by trace id. Only `_list_named` fills this, so that a narrow search need not hold every path."""
        self._named_count = 0
        for file_path, trace_id in self._listing():
            if trace_id:
                self._named_count += 1
            else:
                self._unnamed.append(file_path)
        self._unnamed.sort()

    def _listing(self) -> Iterator[tuple[str, str | None]]:
        """List the folder afresh, giving each file's path and the trace id in its name, if any."""

        def refuse(error: OSError) -> None:
            if error.filename == self._path:
                raise ReadError(f"cannot read {self.name}: {error.strerror}")
            self._diagnostics.warn(f"cannot read {error.filename}: {error.strerror}")

        return trace_files(self._path, refuse) if self._is_folder else iter(())

    def _list_named(self, trace_ids: Collection[str] | None = None) -> None:
        """Note the named files of these traces, or of all. A trace has several if machines' folders lie together."""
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
        """Yield the traces of the named files one by one, and then the traces that were collected from other files."""
        partial = _PartialTraces(keep_content=query.content)
        for spans in self._read_all(self._unnamed):
            partial.add(spans)
        if query.terms:
            wanted = {trace_id for _, trace_id in self._scan(prefilter.has_terms(query.terms))}
            self._list_named(wanted | partial.starts.keys())
        else:
            self._list_named()
        named = self._named
        for done, (trace_id, paths) in enumerate(named.items()):
            self._diagnostics.progress(done, len(named))
            batches = chain.from_iterable(map(self._read, paths))
            traces = by_trace(chain.from_iterable(batches))
            whole = traces.pop(trace_id, []) + partial.take(trace_id)
            if whole:
                yield whole
            for spans in traces.values():
                partial.add(spans)
        # In order of time, since prices are looked up and cached by the hour.
        for trace_id in sorted(partial.starts, key=partial.starts.__getitem__):
            # A file may hold more than the trace that it is named after, if someone joined two.
            earlier = chain.from_iterable(self.trace(trace_id)) if trace_id in named else ()
            yield partial.take(trace_id) + [span for span in earlier if span.trace_id == trace_id]
        self._report_unreadable()

    def look_up(self, name: str | None) -> Iterator[list[Span]]:
        self._list_named()
        yield from self._read_all(self._unnamed)
        if name is None:
            yield from self._newest()
        else:
            yield from self._read_all(self._candidates(name))
        self._report_unreadable()

    def trace(self, *trace_ids: str) -> Iterator[list[Span]]:
        paths = chain.from_iterable(map(self.paths_of, trace_ids))
        return self._read_all(list(dict.fromkeys(paths)))

    def scores(self, task_ids: Collection[str], since: int) -> Iterator[Span]:
        """Yield the scores that were already seen, and then those in the unread files that may hold a score."""
        yield from (span for span in self._scores.values() if span.task_id in task_ids)
        if self._has_parsed_all:
            return
        for path, _ in self._scan(prefilter.has_text(sc.GEN_AI_EVALUATION_NAME), skip=self._parsed):
            for spans in self._parse(path):
                scores = [span for span in spans if span.is_score_by_id and span.task_id in task_ids]
                if scores:
                    self._remember(path, scores)
                    yield from scores

    def starts(self, task_ids: Collection[str], since: int) -> Starts:
        if not self._has_parsed_all:
            for path, _ in self._scan(prefilter.has_task(task_ids), skip=self._parsed):
                for spans in self._parse(path):
                    add_starts(self._starts, spans)
        return {key: start for key, start in self._starts.items() if key[0] in task_ids}

    @property
    def _has_parsed_all(self) -> bool:
        return len(self._parsed) == self._named_count + len(self._unnamed)

    def paths_of(self, trace_id: str) -> list[str]:
        """The files of a trace that was given before."""
        return list(dict.fromkeys([*self._paths_by_trace[trace_id], *self._named.get(trace_id, ())]))

    def _candidates(self, name: str) -> list[str]:
        """Return the named files that may hold the run. A long hex prefix that matches a file's name needs no scan."""
        prefix = name.lower()
        prefixes = (prefix, prefix.zfill(32))
        by_name: list[str] = []
        for trace_id, paths in self._named.items():
            if trace_id.startswith(prefixes):
                by_name += paths
        if by_name and _LONG_PREFIX.fullmatch(prefix):
            return by_name
        by_content = [path for path, _ in self._scan(prefilter.has_text(name))]
        return list(dict.fromkeys(by_name + by_content))

    def _newest(self) -> Iterator[list[Span]]:
        """Read the named files, newest first, until the rest cannot hold a newer task.

        A task starts before its file is written, so the reading stops at a file older than the latest start seen.
        If a file's time contradicts that rule, the times cannot be trusted and every file is read.
        """
        paths = chain.from_iterable(self._named.values())
        newest_first = sorted(((_modified_time(path), path) for path in paths), reverse=True)
        latest_start = 0
        times_agree = True
        for done, (modified, path) in enumerate(newest_first):
            if done >= _ALWAYS_READ and times_agree and modified < latest_start:
                return
            self._diagnostics.progress(done, len(newest_first))
            batches = list(self._read(path))
            yield from batches
            spans = chain.from_iterable(batches)
            start = min((span.start for span in spans if span.kind not in ("other", "score")), default=0)
            latest_start = max(latest_start, start)
            if start and start > modified:
                times_agree = False

    def _read_all(self, paths: list[str]) -> Iterator[list[Span]]:
        """Read the files in turn. Progress is counted in files or, for a single file, in bytes."""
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
        """Note what later questions need of these spans: their file, their tasks' starts, and the scores among them."""
        for trace_id in {span.trace_id for span in spans}:
            if path not in self._paths_by_trace[trace_id][-1:]:
                self._paths_by_trace[trace_id].append(path)
        add_starts(self._starts, spans)
        self._scores.update([(span.id, span) for span in spans if span.score and span.is_score_by_id])

    def _parse(self, path: str, *, shows_progress: bool = False) -> Iterator[list[Span]]:
        """Yield the copies of open spans, and then the file's own spans. An unreadable file is noted for later."""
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
        """Warn of each unreadable file, or raise `ReadError` if no file could be read."""
        failures = [self._unreadable[path] for path in sorted(self._unreadable)]
        if failures and len(failures) == self._named_count + len(self._unnamed):
            raise ReadError(failures[0])
        for failure in failures:
            self._diagnostics.warn(failure)

    def _open(self, path: str) -> AbstractContextManager[io.BufferedReader | io.BufferedRandom]:
        """Open a file for reading from its start. A pipe is copied on first use, and the copy stays open."""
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
        """Copy a pipe to a temporary file, since a run is read twice: to choose it, and then for its content."""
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


class _PartialTraces:
    """The spans of traces that are not known to be whole until every file has been read."""

    def __init__(self, *, keep_content: bool) -> None:
        from taskspan._reading.stores.stash import Stash

        self.starts: dict[str, int] = {}
        self._stash = Stash() if keep_content else None
        self._pieces: defaultdict[str, list[tuple[list[Span], int]]] = defaultdict(list)

    def add(self, batch: list[Span]) -> None:
        """Collect a batch of spans. Their details leave memory, and go to the stash if content is wanted."""
        for span in batch:
            span.read_labels()
        for trace_id, spans in by_trace(batch).items():
            self.starts.setdefault(trace_id, spans[0].start)
            position = self._stash.put(spans) if self._stash else 0
            self._pieces[trace_id].append((spans, position))
        for span in batch:
            span.drop_details()

    def take(self, trace_id: str) -> list[Span]:
        """Remove and return all the spans collected for a trace, with their content if that was kept."""
        self.starts.pop(trace_id, None)
        pieces = self._pieces.pop(trace_id, [])
        if self._stash:
            for spans, position in pieces:
                self._stash.restore(spans, position)
        return [span for spans, _ in pieces for span in spans]


def _modified_time(path: str) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0
