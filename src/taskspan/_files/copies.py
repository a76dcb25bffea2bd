"""Where the copies of a trace's open spans lie: `<trace id>.open/<span id>.span`, beside `<trace id>.jsonl`.

Each copy is one line of OTLP JSON. It counts as part of the trace file, so it is read and deleted with that file.
"""

import os
import re

from taskspan._base.guard import ignoring_errors
from taskspan._files import suffixes

SPAN_SUFFIX = ".span"
PARTIAL_SUFFIX = ".next"
"""A copy has this suffix until it is whole."""

_FOLDER_SUFFIX = ".open"
# A trace id and the suffix, as in `4bf92f3577b34da6a3ce929d0e0e4736.open`.
_FOLDER = re.compile("[0-9a-f]{32}" + re.escape(_FOLDER_SUFFIX))
# A span id and either suffix, as in `00f067aa0ba902b7.span`.
_FILE = re.compile(f"[0-9a-f]{{16}}({re.escape(SPAN_SUFFIX)}|{re.escape(PARTIAL_SUFFIX)})")


def folder_of(trace_file: str | os.PathLike[str]) -> str:
    """Return the path of the folder for a trace file's copies, which need not exist."""
    return os.fspath(trace_file).removesuffix(suffixes.OWN_TRACE) + _FOLDER_SUFFIX


def trace_file_of(folder: str | os.PathLike[str]) -> str | None:
    """The path of the trace file, which need not exist, or `None` if this is not named like a folder of copies."""
    if not _FOLDER.fullmatch(os.path.basename(folder)):
        return None
    return os.fspath(folder).removesuffix(_FOLDER_SUFFIX) + suffixes.OWN_TRACE


def files_of(trace_file: str | os.PathLike[str]) -> list[str]:
    """The paths of the copies, whole or not. No link is followed."""
    folder = folder_of(trace_file)
    if not os.access(folder, os.F_OK) or os.path.islink(folder):
        return []
    paths = []
    try:
        with os.scandir(folder) as entries:
            for entry in entries:
                if _FILE.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    paths.append(entry.path)
    except (FileNotFoundError, NotADirectoryError):
        return []
    return paths


def read(trace_file: str | os.PathLike[str]) -> bytes:
    """The copies as JSON Lines.

    Call this before reading the trace file. A span is written there before its copy goes, so none is then missed.
    """
    lines = []
    for path in files_of(trace_file):
        if path.endswith(SPAN_SUFFIX):
            try:
                with open(path, "rb") as file:
                    lines.append(file.read().rstrip() + b"\n")
            except FileNotFoundError:
                continue
    return b"".join(lines)


def delete(trace_file: str | os.PathLike[str]) -> None:
    """Delete a trace file's copies and their folder. The trace file itself stays."""
    for path in files_of(trace_file):
        try:
            os.unlink(path)
        except FileNotFoundError:
            continue
    remove_folder_if_empty(folder_of(trace_file))


def remove_folder_if_empty(folder: str | os.PathLike[str]) -> None:
    with ignoring_errors():
        os.rmdir(folder)
