"""Keeps the content of spans out of memory until it is needed."""

import os
import pickle
import weakref
from tempfile import SpooledTemporaryFile

from taskspan._reading.tree.span import Span

_IN_MEMORY_BYTES = 32_000_000


class Stash:
    """Holds the details of spans. Past 32 MB they go to a private temporary file, which has no name."""

    def __init__(self) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, spans: list[Span]) -> int:
        """Take the details off the spans. `restore` needs the number that this returns."""
        position = self._file.seek(0, os.SEEK_END)
        details = [(span.name, span.status_message, dict(span.attributes), span.events) for span in spans]
        self._file.write(pickle.dumps(details))
        for span in spans:
            span.drop_details()
        return position

    def restore(self, spans: list[Span], position: int) -> None:
        """Put the details back on the same spans that `put` was given, in the same order."""
        self._file.seek(position)
        for span, details in zip(spans, pickle.load(self._file), strict=True):
            span.name, span.status_message, span.attributes, span.events = details
