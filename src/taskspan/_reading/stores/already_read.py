"""What a back end's searches have given so far, so that the search for scores does not fetch it again."""

from taskspan._reading.tree.span import Span

FEW_TASKS = 20
"""Up to this many tasks, their scores are searched by task id. For more, all the scores are read."""


class AlreadyRead:
    """The ids of the traces that were read, and the scores in them that belong to tasks in other traces."""

    def __init__(self) -> None:
        self.trace_ids: set[str] = set()
        self.scores: list[Span] = []
        self.whole_until = 0
        """The end of the range that a search without conditions has read in full, or 0 if there was none."""

    def add(self, spans: list[Span]) -> None:
        """Take note of one trace."""
        if spans[0].trace_id not in self.trace_ids:
            self.trace_ids.add(spans[0].trace_id)
            self.scores += [span for span in spans if span.is_score_by_id]
