"""Trace files: one file of OTLP JSON Lines for each trace."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExportResult

from taskspan._base.environment import folder_argument
from taskspan._base.guard import guarded, is_interruption
from taskspan._export import drops, encoding, lifecycle
from taskspan._export.drops import DropReason, Drops
from taskspan._export.processor import LocalExporter
from taskspan._export.span_files import SpanFiles
from taskspan._files.copies import folder_of, remove_folder_if_empty
from taskspan._files.folder import DEFAULT_FOLDER, TRACES, Folder, make_private_folder


class JSONLExporter(LocalExporter):
    """Write each trace to `<directory>/<trace id>.jsonl`, readable by this user alone.

    Any number of threads and processes may write to one directory. Only files that taskspan wrote are ever deleted.

    Args:
        directory: The folder of the trace files. The default is `./traces`.
        max_bytes: The total size above which the oldest files are deleted. The default is
            `TASKSPAN_RETENTION_BYTES`, or else no limit.
        max_days: The age at which a file is deleted. The default is `TASKSPAN_RETENTION_DAYS`, or else no limit.

    Raises:
        ValueError: If `directory` is not the path of a folder, or a limit is not a number above 0.

    Example:
        ```python
        provider = TracerProvider()
        provider.add_span_processor(taskspan.TaskSpanProcessor(taskspan.JSONLExporter("traces", max_days=14)))
        ```
    """

    def __init__(
        self,
        directory: str | os.PathLike[str] | None = None,
        *,
        max_bytes: int | None = None,
        max_days: float | None = None,
    ) -> None:
        path = folder_argument("directory", DEFAULT_FOLDER if directory is None else directory)
        if directory is not None and os.path.isfile(path):
            raise ValueError(f"directory must be a folder, and {str(path)!r} is a file")
        self._folder = Folder(path, TRACES, max_bytes=max_bytes, max_days=max_days)
        self._target = os.path.realpath(path)
        self._drops = Drops()
        self._copies = SpanFiles()

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """Append spans to the files of their traces.

        Args:
            spans: Spans that have ended.

        Returns:
            `SUCCESS` if every span was written, and otherwise `FAILURE`.
        """
        return SpanExportResult.SUCCESS if self._write(spans) else SpanExportResult.FAILURE

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        """Report whether any span was lost. There is nothing to wait for, since `export` writes at once.

        Args:
            timeout_millis: Not used.

        Returns:
            `True` if each span since the last call was written.
        """
        return self._drops.none_since_last_flush()

    @guarded
    def shutdown(self) -> None:
        """Report any lost spans, and delete the files that are past the limits."""
        drops.report()
        self._folder.sweep()

    def _idle(self) -> None:
        drops.report()
        self._folder.sweep_if_due()

    def _save_open(self, copies: Sequence[ReadableSpan]) -> None:
        for copy in copies:
            for trace_id, request in encoding.encode_traces([copy], Drops()):
                # A copy that cannot be written is no lost span.
                with suppress(OSError):
                    self._write_copy(f"{trace_id:032x}", copy.context.span_id, _line(request))

    def _write_copy(self, trace_id: str, span_id: int, line: bytes) -> None:
        folder = Path(folder_of(self._folder.path_of(trace_id)))
        if folder.is_symlink():
            return
        make_private_folder(folder.parent)
        make_private_folder(folder)
        self._copies.write(folder, span_id, line)
        # So a task can be named by its file before any span has ended, and the file's time says when it last ran.
        self._folder.touch(trace_id)

    def _forget_open(self, span_ids: Iterable[int]) -> None:
        for folder in self._copies.remove(span_ids):
            remove_folder_if_empty(folder)

    @guarded
    def _write(self, spans: Sequence[ReadableSpan]) -> bool:
        """Append one line to each trace's file, and return whether every span was written."""
        written = 0
        for trace_id, request in encoding.encode_traces(spans, self._drops):
            count = encoding.count(request)
            try:
                self._folder.append(f"{trace_id:032x}", _line(request), lifecycle.lock_deadline())
                written += count
            except OSError as error:
                if is_interruption(error):
                    raise
                self._drops.count(DropReason.WRITE_FAILED, count, f"{self._folder.directory}: {error.strerror}")
        self._forget_open(span.context.span_id for span in spans if span.context)
        # A thread of the application that has just ended a task leaves the housekeeping to the background.
        if not lifecycle.task_deadline.get():
            self._idle()
        return written == len(spans)


def _line(request: encoding.Request) -> bytes:
    """Return the request as a line of a trace file, with the opening that marks the file as taskspan's."""
    after_opening = encoding.to_json(request).removeprefix('{"resourceSpans":')
    return TRACES.opening + after_opening.encode() + b"\n"
