"""The state of one run of an agent: its totals, its symptoms, and what its steps have left open.

`Run` is the part that the application sees, `RunState` is the part that tracing uses, and `TaskState` is shared by
all runs of a task. Steps in several threads may count for one run, so the figures change only under `state_lock`.
"""

import itertools
import os
from collections.abc import Callable, Hashable, Iterable
from dataclasses import fields
from typing import Any

from opentelemetry.trace import INVALID_SPAN_CONTEXT

from taskspan import semconv
from taskspan._base.guard import warn_once
from taskspan._base.locks import state_lock
from taskspan._content.choices import NO_CHOICE
from taskspan._content.rules.learned import LearnedValues
from taskspan._content.withheld import WithheldValues
from taskspan._messages.continuations import LatestCalls
from taskspan._messages.history import Digests
from taskspan._records.steps import AgentRecord, Attributes
from taskspan._records.totals import Totals, rounded
from taskspan._tracing.conversations import Conversations

_serials = itertools.count(1)
_NO_COUNTS: dict[str, Any] = {field.name: 0 for field in fields(Totals)}


class Run:
    """One run of an agent, as `with taskspan.agent(...)` gives it.

    `totals` and `symptoms` are up to date whenever they are read, during the run or after it.

    Attributes:
        task_id: The id of the task that the agent is part of.
        trace_id: The id of the trace, as 32 hex digits. It is all zeros when no tracer provider is set.
        result: What the agent gave back. Set it to have it recorded with content on. A decorated function's return
            value sets it.

    Example:
        ```python
        with taskspan.agent("support") as run:
            run.result = answer(question)
        print(run.task_id, run.totals.cost_usd, run.symptoms)
        ```
    """

    def __init__(self, task_id: str, trace_id: str) -> None:
        self.task_id = task_id
        self.trace_id = trace_id
        self.result: Any = None

        self._counts = dict(_NO_COUNTS)
        self._symptoms: list[str] = []
        self._task: TaskState | None = None
        self._pause: Callable[[], dict[str, Any] | None] | None = None

    def pause(self) -> dict[str, Any]:
        """Say that this part of the task ends unfinished on purpose, as when it waits for a person.

        This does not leave the block. The state is brought up to date when the block ends, so store it after that.

        Returns:
            The state for `agent(resume=...)`: plain JSON data with ids, labels, totals and limits, and no content.

        Example:
            ```python
            with taskspan.agent("refunds") as run:
                state = run.pause()

            # Later, in any process:
            with taskspan.agent("refunds", resume=state):
                finish_refund()
            ```
        """
        from taskspan._tracing import pause_state

        save = self._pause
        if save is not None:
            state = save()
            if state:
                return state
        elif self._task is not None:
            warn_once("late pause", "Run.pause() was called after its agent had ended, so resuming starts a new task.")
        return pause_state.untraced(self.task_id)

    @property
    def totals(self) -> Totals:
        """What the agent and its subagents in this process have used so far."""
        with state_lock:
            counts = dict(self._counts)
        return rounded(Totals(**counts))

    @property
    def symptoms(self) -> list[str]:
        """The names of the symptoms of the agent and its subagents, in the order first seen."""
        return list(self._symptoms)

    def __repr__(self) -> str:
        return f"Run(task_id={self.task_id!r}, totals={self.totals!r}, symptoms={self.symptoms!r})"


def task_of(run: Run) -> "TaskState | None":
    """The state of the run's task, or `None` if the run was not traced."""
    return run._task


class TaskState:
    """What the agents of one task share in this process.

    The values to mask are shared, since what one agent is told may come back in another agent's result.
    """

    def __init__(self, task_id: str) -> None:
        self.id = task_id
        self.sensitive: tuple[str, ...] = ()
        """The values that the application has named as sensitive."""

        self.found = LearnedValues()
        """The values that masking has found so far."""

        self.withheld = WithheldValues()
        self.content_choice = NO_CHOICE
        """What was chosen for the task's outermost agent in this process. It holds for the comments of scores."""

        self.open_runs: dict[RunState, None] = {}
        """The runs that have not ended, as an ordered set."""
        self.root: AgentRecord | None = None
        """The task's outermost agent in this process."""

        self.span = INVALID_SPAN_CONTEXT
        """That agent's span."""

        self._pid = os.getpid()

    @property
    def is_running_here(self) -> bool:
        """False once the task has ended, and in a forked child, which would never learn of its end."""
        has_ended = self.root is not None and self.root.ended_at is not None
        return not has_ended and self._pid == os.getpid()

    def add_sensitive(self, values: Iterable[object]) -> None:
        texts = [str(value) for value in values if value is not None and str(value).strip()]
        if texts:
            with state_lock:
                self.sensitive = tuple(dict.fromkeys((*self.sensitive, *texts)))


class RunState:
    """One run of an agent, as its steps see it. Whatever a step counts here also counts for every run above."""

    def __init__(self, record: AgentRecord, parent: "RunState | None", task: TaskState, depth: int) -> None:
        self.record = record
        self.parent = parent
        self.task = task
        self.depth = depth
        self.public = Run(task.id, "0" * 32)
        self.public._task = task
        task.open_runs[self] = None
        self.attributes: Attributes = {semconv.TASKSPAN_TASK_ID: task.id, semconv.GEN_AI_AGENT_NAME: record.name}
        """The attributes of every span in this run. After the start the dict is replaced, and never changed."""

        if record.conversation_id:
            self.attributes[semconv.GEN_AI_CONVERSATION_ID] = record.conversation_id
        self.content_choice = NO_CHOICE
        self.serial = next(_serials)
        self.pid = os.getpid()
        self.turns = 0
        self.has_ended = False
        self.is_resumed: bool = parent is not None and parent.is_resumed
        """Whether this run, or one above it, carries on from a pause."""

        self.first_output_at: int | None = None
        self.first_input: str | None = None
        self.last_output: str | None = None
        """The messages on the spans of a task's own first and last model call. The task's span takes text from them."""

        self.digests = Digests()
        self.latest_calls = LatestCalls()
        self.pending: Any = None
        """The tool calls that await a result, for `pending.py`."""

        self.open_calls: dict[Hashable, Callable[[], object]] = {}
        """For each open model call of this run or a subagent, a function that counts its usage so far."""

        self.conversations = Conversations()
        self._at_end: dict[Callable[[], object], None] = {}
        self._above: tuple[RunState, ...] = parent.and_above() if parent else ()
        self.is_over_budget = False

    def and_above(self) -> tuple["RunState", ...]:
        """This run, then its parent, and so on up to the outermost run in this process."""
        return (self, *self._above)

    def at_end(self, callback: Callable[[], object]) -> bool:
        """Have `callback` called when the run ends. Gives `False`, and does not, if it has already ended."""
        with state_lock:
            if not self.has_ended:
                self._at_end[callback] = None
            return not self.has_ended

    def cancel_at_end(self, callback: Callable[[], object]) -> None:
        self._at_end.pop(callback, None)

    def end(self) -> None:
        """Mark the run as ended, count its open model calls as far as they got, and call the `at_end` callbacks."""
        with state_lock:
            self.has_ended = True
            self.task.open_runs.pop(self, None)
            callbacks = [*self.open_calls.values(), *self._at_end]
            self._at_end.clear()
        for callback in callbacks:
            callback()
        # These hold whole conversations, and the application may keep this run's context for long.
        self.digests = Digests()
        self.latest_calls = LatestCalls()

    def on_pause(self, save: Callable[[], dict[str, Any] | None] | None) -> None:
        """Have `Run.pause()` get its state from `save`. With `None` it is too late to pause."""
        self.public._pause = save

    def resume(self, turns: int, totals: dict[str, Any], symptoms: list[str]) -> None:
        """Carry on from the figures of a paused run. The runs above have them in their own states."""
        self.turns = turns
        self.is_resumed = True
        self.public._counts.update(totals)
        self.public._symptoms.extend(symptoms)
        limit = self.record.max_cost_usd
        was_reported = semconv.TASKSPAN_SYMPTOM_NAME_COST_LIMIT in symptoms
        self.is_over_budget = was_reported and limit is not None and self.public.totals.cost_usd > limit

    def next_turn(self) -> int:
        """Count a model call, and give its number among this run's own turns, from 1."""
        with state_lock:
            self.turns += 1
            self.count({"turns": 1})
            return self.turns

    def count(self, amounts: dict[str, Any]) -> None:
        """Add amounts, by the names of the fields of `Totals`, to this run and to every run above."""
        with state_lock:
            for run in self.and_above():
                counts = run.public._counts
                for name, amount in amounts.items():
                    counts[name] += amount

    def saw_output(self, at: int) -> None:
        """Note a time at which a model gave output. The earliest is kept, for the time to first output."""
        for run in self.and_above():
            if run.first_output_at is None or at < run.first_output_at:
                run.first_output_at = at

    def saw_messages(self, call: Attributes) -> None:
        """Keep the messages among the attributes of one of this run's own model calls, if this run is a task."""
        if self.depth != 0 or self.has_ended:
            return
        if self.first_input is None:
            self.first_input = call.get(semconv.GEN_AI_INPUT_MESSAGES)
        self.last_output = call.get(semconv.GEN_AI_OUTPUT_MESSAGES)

    def saw_symptom(self, name: str) -> None:
        with state_lock:
            for run in self.and_above():
                if name not in run.public._symptoms:
                    run.public._symptoms.append(name)

    def newly_over_budget(self) -> list["RunState"]:
        """The runs, from this one upwards, whose cost has passed their limit. No run is ever given twice."""
        passed = []
        for run in self.and_above():
            limit = run.record.max_cost_usd
            if limit is not None:
                with state_lock:
                    if not run.is_over_budget and run.public.totals.cost_usd > limit:
                        run.is_over_budget = True
                        passed.append(run)
        return passed
