"""Finding the tasks that pass a filter. `list`, `stats`, `prune` and `taskspan.read()` all come through here."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from msgspec.structs import replace

from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.filters import Filter
from taskspan._reading.query.score_join import ids_of, join_scores
from taskspan._reading.query.text_search import TextSearch
from taskspan._reading.stores.stash import Stash
from taskspan._reading.stores.store import Store
from taskspan._reading.tree import dialogue
from taskspan._reading.tree.content import is_recorded
from taskspan._reading.tree.duplicates import drop_repeated_results, drop_same_responses
from taskspan._reading.tree.task_tree import TaskTree, tasks_of
from taskspan._reading.tree.trace import MAX_SPANS, Trace, TraceTooLargeError

_SAMPLE_TRACES = 200
_MAX_LABEL_NAMES = 50
# The note for each thing that a search counts. A note is given, with its count, only if the count is not zero.
_NOTES = {
    "outside": "model calls outside any agent belong to no task, and are not counted",
    "plain": "traces with no agent, model call or tool call are left out",
    "broken": "traces that lack a parent span, so that their division into tasks is a guess",
    "duplicates": "traces that only repeat another library's span of the same call are left out",
    "repeats": "batch results that were read more than once are counted once",
    "no content": "tasks that have no content, so that --text could not search them",
    "unjoined": "scores whose task is not here are left out",
}


def find_tasks(
    store: Store,
    wanted: Filter,
    diagnostics: Diagnostics,
    *,
    questions: bool = False,
    on_content: Callable[[TaskTree], None] | None = None,
) -> list[TaskTree]:
    """The tasks that pass, oldest first, with their scores and without their content.

    `on_content` is called with each task that may pass, while its spans still have their attributes.
    """

    def look_at(task: TaskTree) -> None:
        if questions:
            task.question = dialogue.short_question(task)
        if on_content:
            on_content(task)

    return _Search(store, wanted, diagnostics, look_at if questions or on_content else None).run()


def find_whole_tasks(store: Store, wanted: Filter, diagnostics: Diagnostics) -> Iterator[TaskTree]:
    """Like `find_tasks`, but each task has its content until the next task is asked for.

    The whole search runs first, so that the tasks can be sorted. Their content waits in a `Stash` meanwhile.
    """
    stash = Stash()
    positions: dict[TaskTree, int] = {}

    def put_aside(task: TaskTree) -> None:
        positions[task] = stash.put(task.spans)

    for task in _Search(store, wanted, diagnostics, put_aside).run():
        stash.restore(task.spans, positions[task])
        yield task
        for span in task.spans:
            span.drop_details()


class _Search:
    """One search, which takes one trace at a time and holds on only to the tasks that pass.

    `on_content` is called with each passing task before its content is dropped. Scores are tested last, since a task's
    scores may lie in other traces.
    """

    def __init__(
        self, store: Store, wanted: Filter, diagnostics: Diagnostics, on_content: Callable[[TaskTree], None] | None
    ) -> None:
        self._store = store
        self._wanted = wanted
        self._diagnostics = diagnostics
        self._on_content = on_content
        self._text = None if wanted.text is None else TextSearch(wanted.text)
        if self._text and not self._text.words:
            raise ReadError("give --text a text to look for")
        self._counts: Counter[str] = Counter()
        self._has_read_any = False
        self._symptoms: set[str] = set()
        self._scores_seen: set[str] = set()
        self._label_names: set[str] = set()
        # A task that passes only this looser filter is counted, to explain why it is left out.
        self._as_subagent: Filter | None = None
        if wanted.agent:
            self._as_subagent = replace(wanted, agent=None, any_agent=wanted.agent)

    def run(self) -> list[TaskTree]:
        tasks = sorted(self._passing(), key=lambda task: (task.start, task.trace.id))
        tasks = self._without_duplicates(tasks)
        ids = {each for task in tasks for each in ids_of(task)}
        join_scores(tasks, self._store)
        self._counts["unjoined"] = len(self._scores_seen - ids)
        self._note_score_names(tasks)
        tasks = [task for task in tasks if self._wanted.accepts_scores(task)]
        self._counts["repeats"] = drop_repeated_results(span for task in tasks for span in task.spans)
        self._write_notes(any_passed=bool(tasks))
        return tasks

    def _note_score_names(self, tasks: list[TaskTree]) -> None:
        """List the scores that the tasks have, if the filter names a score that none of them has."""
        names = sorted({score.name for task in tasks for score in task.scores})
        if tasks and any(test.name not in names for test in self._wanted.scores):
            self._diagnostics.note(f"the scores here are: {', '.join(names) or 'none'}")

    def _without_duplicates(self, tasks: list[TaskTree]) -> list[TaskTree]:
        """Drop the one-span traces that repeat a call. With no span around a call, each library starts a trace."""
        drop_same_responses(task.spans[0] for task in tasks if len(task.spans) == 1)
        distinct = [task for task in tasks if len(task.spans) > 1 or task.spans[0].kind != "other"]
        self._counts["duplicates"] = len(tasks) - len(distinct)
        return distinct

    def _passing(self) -> list[TaskTree]:
        """Return the tasks that pass all but the score tests.

        A trace that is too large is left out with a warning. If no other trace was read, its error is raised.
        """
        passing: dict[str, list[TaskTree]] = {}
        too_large: list[TraceTooLargeError] = []
        for spans in self._store.search(self._wanted.query(content=self._on_content is not None)):
            try:
                trace = Trace(spans[0].trace_id, spans)
            except TraceTooLargeError as error:
                too_large.append(error.with_traceback(None))
                continue
            self._has_read_any = True
            # A trace that comes again replaces what came of it before.
            passing.pop(trace.id, None)
            tasks = [task for task in self._tasks_in(trace) if self._passes(task)]
            if tasks:
                passing[trace.id] = tasks
                for task in tasks:
                    if self._on_content:
                        self._on_content(task)
            for span in spans:
                span.drop_details()
        if too_large and not self._has_read_any:
            raise too_large[0]
        for skipped in too_large:
            self._diagnostics.warn(f"{skipped}, and was left out")
        return [task for tasks in passing.values() for task in tasks]

    def _tasks_in(self, trace: Trace) -> list[TaskTree]:
        """The tasks that started in the time range. What is left out of them is counted."""
        in_time = self._wanted.in_time
        tasks, outside = tasks_of(trace)
        self._counts["outside"] += sum(span.kind == "model" and in_time(span.start) for span in outside)
        if trace.roots and in_time(trace.roots[0].start):
            self._counts["plain"] += not tasks
            self._counts["broken"] += _is_guess(trace, tasks)
        if trace.scores and self._wanted == Filter():
            # Under any filter, a score without its task is to be expected.
            self._scores_seen.update(span.task_id for span in trace.scores if span.task_id)
        return [task for task in tasks if in_time(task.start)]

    def _passes(self, task: TaskTree) -> bool:
        """Test a task against the filter and the text, and collect what the notes need to explain an empty result."""
        if self._wanted.symptom:
            self._symptoms.update(task.symptoms)
        if self._wanted.labels:
            self._add_label_names(task)
        if not self._wanted.accepts(task):
            if self._as_subagent and self._as_subagent.accepts(task):
                self._counts["subagent"] += 1
            return False
        if self._text is None or any(map(self._text.search, dialogue.texts(task))):
            return True
        self._counts["no content"] += not any(map(is_recorded, task.spans))
        return False

    def _write_notes(self, *, any_passed: bool) -> None:
        """Tell the user what was left out and, if no task passed, what the filter might have matched."""
        for key, words in _NOTES.items():
            count = self._counts[key]
            if count:
                self._diagnostics.note(f"{words}: {count:,}")
        if self._counts["subagent"]:
            self._diagnostics.note(
                f"tasks in which {self._wanted.agent} is only a subagent are left out, since these figures are of "
                "whole tasks; `taskspan list --agent` finds them"
            )
        if self._wanted.labels and not any_passed:
            self._note_labels()
        if self._wanted.symptom and not any_passed:
            self._note_symptoms()
        if self._text and not any_passed and self._text.may_be_masked():
            self._diagnostics.note("the text may be masked in these traces: set the TASKSPAN_MASK_KEY that masked them")

    def _note_symptoms(self) -> None:
        """Tell which symptoms there are. A back end gave only the traces with the one in the filter, so it is asked."""
        if not self._has_read_any and self._store.reach:
            for task in self._sample(Filter(since=self._wanted.since, until=self._wanted.until, symptom="any")):
                self._symptoms.update(task.symptoms)
        self._diagnostics.note(f"the symptoms here are: {', '.join(sorted(self._symptoms)) or 'none'}")

    def _sample(self, looser: Filter) -> Iterator[TaskTree]:
        """Yield the tasks of the first traces that the store gives for another filter."""
        for spans in islice(self._store.search(looser.query(content=False)), _SAMPLE_TRACES):
            tasks, _ = tasks_of(Trace(spans[0].trace_id, spans[:MAX_SPANS]))
            yield from tasks

    def _add_label_names(self, task: TaskTree) -> None:
        """Remember the task's label names for `_note_labels`. Past a limit, only the names in the filter are kept."""
        self._counts["labelled"] += 1
        wanted = dict(self._wanted.labels)
        for name in task.labels:
            if name in wanted or len(self._label_names) < _MAX_LABEL_NAMES:
                self._label_names.add(name)

    def _note_labels(self) -> None:
        """Tell which labels there are, if the filter names a label that no task was seen to have."""
        if not self._counts["labelled"]:
            # The store skipped every trace for lack of the label, so a sample has to tell which labels there are.
            for task in self._sample(Filter(since=self._wanted.since, until=self._wanted.until)):
                self._add_label_names(task)
        unknown = [name for name, _ in self._wanted.labels if name not in self._label_names]
        count = self._counts["labelled"]
        if unknown and count:
            names = ", ".join(sorted(self._label_names)) or "none"
            self._diagnostics.note(f"no label {unknown[0]!r} in a sample of {count:,}; its tasks' labels are: {names}")
            if unknown[0] in ("user", "conversation", "status", "agent"):
                self._diagnostics.note(f"--where takes labels; try --{unknown[0]}")


def _is_guess(trace: Trace, tasks: list[TaskTree]) -> bool:
    """Whether the division into tasks is a guess, because a parent is missing and no task id settles the matter."""
    if all(task.task_id for task in tasks) or not any(map(trace.lacks_parent, trace.roots)):
        return False
    return len(tasks) > 1 or len(trace.roots) > 1
