"""Where a recorder's lines go: a file that the user names, or a folder with a tape for each task."""

import json
import os
import secrets
import time
from collections.abc import Callable
from pathlib import Path

from taskspan._core.guard import guarded
from taskspan._core.records import AgentRecord
from taskspan._files.folder import Folder, append, make_private_folder
from taskspan._replay import entries
from taskspan._replay.folder import TAPES
from taskspan._replay.recorder import Recorder


def new_tape(path: Path, overwrite: bool) -> Recorder:
    make_private_folder(path.parent)
    if overwrite:
        # A new file, so that it is private whatever the old one was.
        path.unlink(missing_ok=True)
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        raise FileExistsError(f"{path} exists: choose another path, or pass overwrite=True") from None
    append(path, header())
    return Recorder(path, lambda lines: append(path, lines))


def tape_for_each_task(directory: Path) -> Callable[[AgentRecord], Recorder | None]:
    folder = Folder(directory, TAPES)

    @guarded
    def begin(task: AgentRecord) -> Recorder:
        # With no tracer provider there is no trace id.
        name = f"{task.span.trace_id:032x}" if task.span else secrets.token_hex(16)
        # Tasks that share a trace share its tape, even from several processes.
        recorder = Recorder(folder.path_of(name), lambda lines: folder.append(name, lines), shared=True)
        recorder.start_with(header())
        folder.sweep_if_due()
        return recorder

    return begin


def header(**more: object) -> bytes:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return json.dumps({entries.VERSION_KEY: entries.VERSION, "recorded_at": now, **more}).encode() + b"\n"
