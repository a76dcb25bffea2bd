"""Joins the pieces of a streamed text, so that a value which is split between two of them is still masked."""

from taskspan._content.long_text import LARGEST_MARGINS, size_in_bytes
from taskspan._content.marks import cut


class StreamedText:
    """A long text loses its middle as it grows. Each end keeps more than masking reads for a cap of `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._end_length = limit + LARGEST_MARGINS
        self._pieces: list[str] = []
        self._length = 0
        self._cut_bytes = 0

    def add(self, piece: str) -> None:
        self._pieces.append(piece)
        self._length += len(piece)
        if self._length > 3 * self._end_length:
            self._cut_middle()

    def joined(self) -> str:
        """The text. If some of it was cut, a mark at its very centre says how much."""
        if not self._cut_bytes:
            return "".join(self._pieces)
        self._cut_middle()
        return cut(self._cut_bytes).join(self._pieces)

    def _cut_middle(self) -> None:
        text = "".join(self._pieces)
        end_length = self._end_length
        self._cut_bytes += size_in_bytes(text[end_length:-end_length])
        self._pieces = [text[:end_length], text[-end_length:]]
        self._length = 2 * end_length
