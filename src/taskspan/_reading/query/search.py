"""Finding the tasks that pass a filter. `list`, `stats`, `prune` and `taskspan.read()` all come through here."""

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice

from msgspec.structs import replace

from taskspan._reading.diagnostics import Diagnostics, ReadError
from taskspan._reading.query.filters import Filter
from taskspan._reading.query.score_join import join_scores
from taskspan._reading.query.text_search import TextSearch
from taskspan._reading.stores.stash import Stash
from taskspan._reading.stores.store import Query, Store
from taskspan._reading.tree import dialogue
from taskspan._reading.tree.content import is_recorded
from taskspan._reading.tree.duplicates import drop_repeated_results, drop_same_responses
from taskspan._reading.tree.task_tree import TaskTree, tasks_of
from taskspan._reading.tree.trace import MAX_SPANS, Trace, TraceTooLargeError

_SAMPLE_TRACES, _MAX_LABEL_NAMES = 200, 50
_NOTES = {
    "outside": "model calls outside any agent belong to no task, and are not counted",
    "plain": "traces with no agent, model call or tool call are left out",
    "broken": "traces that lack a parent span, so that their division into tasks is a guess",
    "doubles": "traces that only repeat another library's span of the same call are left out",
    "repeats": "batch results that were read more than once are counted once",
    "no content": "tasks that have no content, so that --text could not search them",
    "unjoined": "scores whose task is not here are left out",
}


def find_tasks(store: Store, wanted: Filter, diagnostics: Diagnostics, *, questions: bool = False) -> list[TaskTree]:
    """The tasks that pass, oldest first, with their scores and without their content."""

    def keep_question(task: TaskTree) -> None:
        task.question = dialogue.short_question(task)

    return _Search(store, wanted, diagnostics, keep_question if questions else None).run()


def find_whole_tasks(store: Store, wanted: Filter, diagnostics: Diagnostics) -> Iterator[TaskTree]:
    """Like `find_tasks`, but each task has its content until the next one is asked for."""
    stash, positions = Stash(), {}

    def put_aside(task: TaskTree) -> None:
        positions[task] = stash.put(task.spans)

    for task in _Search(store, wanted, diagnostics, put_aside).run():
        stash.restore(task.spans, positions[task])
        yield task
        for span in task.spans:
            span.drop_details()


class _Search:
    """Takes one trace at a time, and holds on only to the tasks that pass.

    `on_content` is called with each of those before its content is dropped.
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
        self._symptoms: set[str] = set()
        self._scores_seen: set[str] = set()
        self._label_names: set[str] = set()
        self._as_subagent = replace(wanted, agent=None, any_agent=wanted.agent) if wanted.agent else None

    def run(self) -> list[TaskTree]:
        tasks = self._without_doubles(sorted(self._passing(), key=lambda task: (task.start, task.trace.id)))
        task_ids = {task.task_id for task in tasks if task.task_id}
        join_scores(tasks, self._store)
        self._counts["unjoined"] = len(self._scores_seen - task_ids)
        names = sorted({score.name for task in tasks for score in task.scores})
        if any(test.name not in names for test in self._wanted.scores) and tasks:
            self._diagnostics.note(f"the scores here are: {', '.join(names) or 'none'}")
        tasks = [task for task in tasks if self._wanted.accepts_scores(task)]
        self._counts["repeats"] = drop_repeated_results(span for task in tasks for span in task.spans)
        self._write_notes(found=bool(tasks))
        return tasks

    def _without_doubles(self, tasks: list[TaskTree]) -> list[TaskTree]:
        """With no span around a call, each library that traces it starts a trace of its own."""
        drop_same_responses(task.spans[0] for task in tasks if len(task.spans) == 1)
        kept = [task for task in tasks if len(task.spans) > 1 or task.spans[0].kind != "other"]
        self._counts["doubles"] = len(tasks) - len(kept)
        return kept

    def _passing(self) -> list[TaskTree]:
        passing: dict[str, list[TaskTree]] = {}
        too_large: list[TraceTooLargeError] = []
        any_read = False
        for spans in self._store.search(self._wanted.query(content=self._on_content is not None)):
            try:
                trace = Trace(spans[0].trace_id, spans)
            except TraceTooLargeError as error:
                too_large.append(error.with_traceback(None))
                continue
            any_read = True
            passing.pop(trace.id, None)
            if tasks := [task for task in self._tasks_in(trace) if self._passes(task)]:
                passing[trace.id] = tasks
                for task in tasks:
                    if self._on_content:
                        self._on_content(task)
            for span in spans:
                span.drop_details()
        if too_large and not any_read:
            raise too_large[0]
        for each in too_large:
            self._diagnostics.warn(f"{each}, and was left out")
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

    def _write_notes(self, *, found: bool) -> None:
        for key, words in _NOTES.items():
            if count := self._counts[key]:
                self._diagnostics.note(f"{words}: {count:,}")
        if self._counts["subagent"]:
            self._diagnostics.note(
                f"tasks in which {self._wanted.agent} is only a subagent are left out, since these figures are of "
                "whole tasks; `taskspan list --agent` finds them"
            )
        if self._wanted.labels and not found:
            self._note_labels()
        if self._wanted.symptom and not found:
            self._diagnostics.note(f"the symptoms here are: {', '.join(sorted(self._symptoms)) or 'none'}")
        if self._text and not found and self._text.may_be_masked():
            self._diagnostics.note("the text may be masked in these traces: set the TASKSPAN_MASK_KEY that masked them")

    def _add_label_names(self, task: TaskTree) -> None:
        self._counts["labelled"] += 1
        wanted = dict(self._wanted.labels)
        for name in task.labels:
            if name in wanted or len(self._label_names) < _MAX_LABEL_NAMES:
                self._label_names.add(name)

    def _note_labels(self) -> None:
        if not self._counts["labelled"]:
            # The store skipped every trace for lack of the label, so a sample has to tell which labels there are.
            query = Query(since=self._wanted.since, until=self._wanted.until)
            for spans in islice(self._store.search(query), _SAMPLE_TRACES):
                for task in tasks_of(Trace(spans[0].trace_id, spans[:MAX_SPANS]))[0]:
                    self._add_label_names(task)
        unknown = [name for name, _ in self._wanted.labels if name not in self._label_names]
        if unknown and (count := self._counts["labelled"]):
            names = ", ".join(sorted(self._label_names)) or "none"
            self._diagnostics.note(f"no label {unknown[0]!r} in a sample of {count:,}; its tasks' labels are: {names}")
            if unknown[0] in ("user", "conversation", "status", "agent"):
                self._diagnostics.note(f"--where takes labels; try --{unknown[0]}")


def _is_guess(trace: Trace, tasks: list[TaskTree]) -> bool:
    """Task ids settle which task a span belongs to. Without them, a missing parent leaves it open."""
    if all(task.task_id for task in tasks) or not any(map(trace.lacks_parent, trace.roots)):
        return False
    return len(tasks) > 1 or len(trace.roots) > 1
