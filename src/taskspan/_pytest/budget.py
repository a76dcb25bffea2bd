"""`--trials-max-cost`. The spend is in a file, so that the workers of pytest-xdist share one limit."""

import math
from pathlib import Path


class Budget:
    def __init__(self, limit: float, file: Path) -> None:
        self.limit, self.file = limit, file

    def add(self, usd: float | None) -> None:
        """`None` is a trial with a call that has no price."""
        with self.file.open("a") as lines:
            lines.write(f"{math.inf if usd is None else usd!r}\n")

    def why_over(self) -> str | None:
        # The last piece is empty, or a line that another worker is still writing.
        spent = round(sum(map(float, self.file.read_text().split("\n")[:-1])), 12)
        if spent == math.inf:
            return "a model has no price, so --trials-max-cost cannot be kept: give it one in TASKSPAN_PRICES"
        if spent > self.limit:
            return f"${spent:.4f} is spent, which is over --trials-max-cost {self.limit:g}"
        return None
