"""`taskspan push`: send trace files or spools to an OTLP endpoint, through the sender that the exporter uses."""

import io
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import Progress

from taskspan._base import clock
from taskspan._cli import options, sending
from taskspan._cli.errors import CommandError
from taskspan._export import encoding
from taskspan._export.otlp import queues
from taskspan._export.otlp import spool as spools
from taskspan._export.otlp.config import Endpoint
from taskspan._export.otlp.http_transport import ADVICE, Result
from taskspan._export.otlp.open_folder import spool_what_the_dead_left
from taskspan._export.otlp.sender import Sender
from taskspan._export.otlp.sqlite import DISK_ERRORS, cause, is_damage
from taskspan._export.provisional import FileFilter
from taskspan._files import copies
from taskspan._files.folder import trace_files
from taskspan._files.json_documents import read_documents
from taskspan._reading.diagnostics import Diagnostics
from taskspan._views.terminal.console import Terminal, TerminalReport
from taskspan._views.units import counted


def command(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(help="Trace files, folders of them, or .spool files.", show_default="./traces"),
    ] = None,
    spool: Annotated[bool, typer.Option("--spool", help="Send what waits in the spool for this endpoint.")] = False,
    wait: Annotated[
        float, typer.Option("--wait", metavar="SECONDS", min=0, help="How long to keep trying a busy endpoint.")
    ] = 30,
    as_json: options.Json = False,
    url: sending.Url = None,
    protocol: sending.Protocol = None,
    headers: sending.Headers = None,
) -> None:
    """Send trace files, or the spool, to an OTLP endpoint. Files stay as they are; what is sent leaves a spool."""
    endpoint = sending.endpoint_of("traces", url, protocol, headers)
    if endpoint is None:
        raise CommandError("say where to send, with --endpoint URL or OTEL_EXPORTER_OTLP_ENDPOINT")
    if not paths and not spool:
        paths = [Path(options.DEFAULT_FOLDER)]
    files = _files_to_send(paths or [])
    stopped = None
    with TerminalReport() as diagnostics:
        bar = Progress(console=Terminal(stderr=True), transient=True)
        with bar if sys.stderr.isatty() else nullcontext():
            push = _Push(endpoint, wait, bar, diagnostics)
            try:
                push.send_files([file for file in files if file.suffix != spools.SUFFIX])
                for file in files:
                    if file.suffix == spools.SUFFIX:
                        push.send_spool(spools.Spool(file))
                if spool:
                    push.send_own_spool()
            except _StoppedError as error:
                stopped = str(error)
        for why, spans in push.refused.items():
            diagnostics.warn(f"{counted(spans, 'span')} refused for good ({why})")
        sent = push.sender.accepted
        refused = push.refused.total()
        if as_json:
            outcome = {"endpoint": endpoint.label, "sent": sent, "refused": refused}
            Terminal().json({**outcome, "warnings": diagnostics.warnings, "error": stopped})
        elif sent or not (stopped or diagnostics.warnings):
            Terminal().say(f"Sent {counted(sent, 'span')} to {endpoint.label}.")
    if stopped or diagnostics.warnings:
        raise CommandError(stopped or "not everything was sent")


class _StoppedError(Exception):
    """The endpoint takes no more. The message has the cause and what to do."""


class _Push:
    """One run of the command: it sends, moves the progress bar, and counts what the endpoint refuses.

    A file that cannot be read is a warning, and the rest is still sent. An endpoint that takes no more raises
    `_StoppedError`.
    """

    def __init__(self, endpoint: Endpoint, wait: float, bar: Progress, diagnostics: Diagnostics) -> None:
        self.sender = Sender(endpoint, self._on_rejected)
        self.refused: Counter[str] = Counter()
        """Spans that will never be accepted, by cause."""
        self._endpoint = endpoint
        self._wait = wait
        self._bar = bar
        self._bar_task = bar.add_task("Sending")
        self._diagnostics = diagnostics
        self._pending = queues.MemoryQueue()
        self._pending_bytes = 0

    def send_files(self, paths: list[Path]) -> None:
        self._bar.reset(self._bar_task, total=len(paths))
        for done, path in enumerate(paths):
            self._send_file(path, done)
        self._drain(self._pending)

    def send_spool(self, spool: spools.Spool) -> None:
        """Send what waits in `spool`, and close it. A damaged spool is repaired once, and its intact spans are sent."""
        before = self.sender.accepted

        def send() -> None:
            self._bar.reset(self._bar_task, total=spool.backlog().spans)
            self._drain(spool, lambda: self._bar.update(self._bar_task, completed=self.sender.accepted - before))

        try:
            with closing(spool):
                try:
                    send()
                except DISK_ERRORS as error:
                    if not is_damage(error):
                        raise
                    lost = spool.repair()
                    self._diagnostics.warn(f"{spool.path} was damaged, and {counted(lost, 'span')} lost")
                    send()
        except DISK_ERRORS as error:
            self._diagnostics.warn(f"cannot read {spool.path}: {cause(error)}")

    def send_own_spool(self) -> None:
        """Send this endpoint's spool, with what dead processes left, and name the spools in which spans still wait."""
        directory = spools.default_directory()
        spool_what_the_dead_left(directory)
        spools.move_older_backlog(self._endpoint, directory)
        own_path = spools.path_for(self._endpoint, directory)
        self.send_spool(spools.Spool(own_path, self._endpoint.account))
        for path in spools.files_in(directory):
            try:
                with closing(spools.Spool(path)) as spool:
                    spans = spool.backlog().spans
            except DISK_ERRORS:
                continue
            if spans:
                whose = (
                    "were written with other credentials" if path == own_path else "are for another endpoint or project"
                )
                self._diagnostics.note(f"{counted(spans, 'span')} in {path} {whose}; name that file to send them here")

    def _send_file(self, path: Path, done: int) -> None:
        """Queue the spans of one trace file. `done` is the number of files before it, for the progress bar.

        A step that stays open is written as provisional copies before it ends. The filter holds those copies back, and
        gives out at the end only those whose process died.
        """

        def warn(fault: str) -> None:
            self._diagnostics.warn(f"{path}: {fault}, and was skipped")

        copy_filter = FileFilter()
        try:
            copied = copies.read(path.resolve())
            for request in read_documents(io.BufferedReader(io.BytesIO(copied)), encoding.from_json, warn):
                self._enqueue(copy_filter.without_copies(request))
            if path.exists() or not copied:
                with open(path, "rb") as file:
                    size = os.fstat(file.fileno()).st_size
                    for request in read_documents(file, encoding.from_json, warn):
                        self._enqueue(copy_filter.without_copies(request))
                        share_read = file.tell() / size if size else 1
                        self._bar.update(self._bar_task, completed=done + share_read)
        except OSError as error:
            self._diagnostics.warn(f"cannot read {error.filename or path}: {error.strerror}")
            return
        for request in copy_filter.left_by_the_dead():
            self._enqueue(request)
        if copy_filter.still_open:
            left_out = counted(copy_filter.still_open, "span")
            self._diagnostics.note(f"{path}: left out {left_out} that may still be running")

    def _enqueue(self, request: encoding.Request) -> None:
        """Queue a request, and send the queue when it would fill one, so that small requests go together."""
        for payload, spans in encoding.pieces(request, encoding.MAX_REQUEST_BYTES):
            if len(payload) > encoding.MAX_REQUEST_BYTES:
                self.refused["4 MB or more in one span"] += spans
                continue
            self._pending.add(queues.new_batch(payload, spans))
            self._pending_bytes += len(payload)
            if self._pending_bytes > encoding.MAX_REQUEST_BYTES:
                self._pending_bytes = 0
                self._drain(self._pending)

    def _drain(self, queue: queues.Queue, on_progress: Callable[[], None] = lambda: None) -> None:
        """Send what is in the queue now, since a service that is running may add to a spool for ever."""
        sender = self.sender
        last_id = queues.last_id()
        deadline = clock.monotonic() + self._wait
        while True:
            first_id = queue.first_id()
            if first_id is None or first_id > last_id:
                return
            result = sender.send(queue)
            if result is None:
                if clock.monotonic() > deadline:
                    raise _StoppedError("another process is sending this spool; try again later")
                time.sleep(0.05)
            elif not sender.failure:
                # `--wait` limits the time without progress, and not the whole push.
                deadline = clock.monotonic() + self._wait
                on_progress()
            else:
                is_out_of_time = clock.monotonic() + sender.pause() > deadline
                is_lasting_failure = sender.failures > 1 and not result.is_transient
                if is_out_of_time or is_lasting_failure:
                    advice = ADVICE[result.outcome]
                    raise _StoppedError(f"cannot deliver to {self._endpoint.label} ({result.summary}). {advice}")
            time.sleep(sender.pause())

    def _on_rejected(self, spans: int, result: Result) -> None:
        self.refused[result.summary] += spans


def _files_to_send(paths: list[Path]) -> list[Path]:
    """Expand each folder into its trace files. A file that is named twice is listed once."""
    files = []
    for path in map(Path.expanduser, paths):
        if not os.path.exists(path):
            raise CommandError(f"there is no file or folder {path}")
        in_path = _in_folder(path) if path.is_dir() else [path]
        if not in_path:
            hint = "; --spool sends the spool" if spools.files_in(path) else ""
            raise CommandError(f"there is no trace file in {path}{hint}")
        files += in_path
    return list({file.resolve(): file for file in files}.values())


def _in_folder(folder: Path) -> list[Path]:
    # A shell's `traces/*` names the folders of copies too.
    trace_file = copies.trace_file_of(folder)
    if trace_file:
        return [Path(trace_file)]

    def refuse(error: OSError) -> None:
        raise CommandError(f"cannot read {error.filename}: {error.strerror}")

    return sorted(Path(path) for path, _ in trace_files(str(folder), refuse))
