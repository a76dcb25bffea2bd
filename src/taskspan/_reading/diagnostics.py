"""What a read reports besides its result: errors, warnings, notes and progress."""


class ReadError(Exception):
    """Traces cannot be read, or do not hold what was asked for. The message is one line for the user."""


_MAX_WARNINGS = 20


class Diagnostics:
    """Collects the messages of one read, each only once.

    A warning means that data is missing from the result. A note only explains the result.
    """

    def __init__(self) -> None:
        self._warnings: dict[str, None] = {}
        self.notes: list[str] = []
        self._routine_notes: set[str] = set()

    def warn(self, message: str) -> None:
        self._warnings[message] = None

    def note(self, message: str, *, is_routine: bool = False) -> None:
        """Add a note. A routine note is true of every search, such as how far back it goes."""
        if message not in self.notes:
            self.notes.append(message)
        if is_routine:
            self._routine_notes.add(message)

    def drop_routine_notes(self) -> None:
        """Call this once what the user looked for is found. A sum or an empty result still needs those notes."""
        self.notes = [note for note in self.notes if note not in self._routine_notes]

    def progress(self, done: int, total: int | None, unit: str = "") -> None:
        """Called often during a read. The total is `None` where it is not known.

        With a `unit`, such as `traces`, the count is worth showing.
        """

    @property
    def warnings(self) -> list[str]:
        """The first warnings, followed by a count of the rest if there are too many to show."""
        shown = list(self._warnings)[:_MAX_WARNINGS]
        left_out = len(self._warnings) - len(shown)
        if left_out:
            shown.append(f"{left_out:,} more warnings")
        return shown
