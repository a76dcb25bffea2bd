"""The limit that `--trials-max-cost` sets on a whole pytest run."""

import math
from pathlib import Path


class Budget:
    """Adds up what the trials cost, in a file, so that the workers of pytest-xdist share one limit.

    Each trial appends one line. The limit is checked before a trial starts, so trials that are running can pass it.
    """

    def __init__(self, limit: float, file: Path) -> None:
        self.limit = limit
        self.file = file

    def add(self, usd: float | None) -> None:
        """Record a trial's cost. `None` means that a call had no price, which is over any limit."""
        if usd is None:
            usd = math.inf
        with self.file.open("a") as lines:
            lines.write(f"{usd!r}\n")

    def why_over(self) -> str | None:
        """Return why no more trials may start, or `None` if they may."""
        # The last piece is empty, or a line that another worker is still writing.
        whole_lines = self.file.read_text().split("\n")[:-1]
        spent = round(sum(float(line) for line in whole_lines), 12)
        if spent == math.inf:
            return "a model has no price, so --trials-max-cost cannot be kept: give it one in TASKSPAN_PRICES"
        if spent > self.limit:
            return f"${spent:.4f} is spent, which is over --trials-max-cost {self.limit:g}"
        return None
