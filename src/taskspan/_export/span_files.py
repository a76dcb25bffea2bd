"""Keeps a file for each open span, with its latest copy, until the span ends. Trace files and OTLP both use this."""

from collections.abc import Iterable
from pathlib import Path

from taskspan._base.guard import ignoring_errors
from taskspan._files.copies import PARTIAL_SUFFIX, SPAN_SUFFIX
from taskspan._files.folder import open_private


class SpanFiles:
    """The copies that this process has on disk. One thread writes them, and any thread may remove them."""

    def __init__(self) -> None:
        self._paths: dict[int, Path] = {}

    def __bool__(self) -> bool:
        return bool(self._paths)

    def write(self, folder: Path, span_id: int, copy: bytes) -> None:
        """Replace the span's copy in one step, so that neither a reader nor a kill meets half of one."""
        path = folder / f"{span_id:016x}{SPAN_SUFFIX}"
        partial = path.with_suffix(PARTIAL_SUFFIX)
        try:
            with open(partial, "wb", opener=open_private) as file:
                file.write(copy)
            partial.replace(path)
        except OSError:
            partial.unlink(missing_ok=True)
            raise
        self._paths[span_id] = path

    def remove(self, span_ids: Iterable[int]) -> set[Path]:
        """Remove the copies of those spans that have one, and give the folders that they were in."""
        folders: set[Path] = set()
        if not self._paths:
            return folders
        for span_id in span_ids:
            path = self._paths.pop(span_id, None)
            if path:
                folders.add(path.parent)
                # Not `suppress`, since this may be the application's thread, where a time limit is an OSError too.
                with ignoring_errors():
                    path.unlink()
        return folders
