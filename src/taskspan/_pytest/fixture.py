"""What a test gets as `trial`."""

import asyncio
import copy
import inspect
from collections.abc import Callable
from typing import Any

from taskspan._evals.briefs import arguments_for
from taskspan._evals.trials import Trial, finished
from taskspan._records.task import NotRecordedError, Task
from taskspan._replay.tape.reader import RecordedAgent, Tape
from taskspan._replay.tape.values import NotStored, decode, untagged
from taskspan._tracing.hooks import MESSAGES


class RecordedStart:
    """What the tape's first agent was given. Each reading is a new copy."""

    def __init__(self, agent: RecordedAgent) -> None:
        self._agent = agent

    @property
    def brief(self) -> Any:
        """Of a decorated function, its arguments by name."""
        try:
            return decode(self._agent.entry.brief)
        except NotStored:
            return untagged(self._agent.entry.brief)

    @property
    def messages(self) -> list[Any]:
        """Those of the first request, as the Messages API takes them."""
        calls = [each for node in self._agent.and_below() for each in node.exchanges if each.request.path == MESSAGES]
        if not calls:
            raise NotRecordedError("the tape has no request to the model")
        return copy.deepcopy(list(min(calls, key=lambda each: each.request.id).body["messages"]))


class TrialFixture:
    def __init__(self, trial: Trial, tape: Tape | None, loop: Callable[[], asyncio.Runner]) -> None:
        self._trial, self._tape, self._loop = trial, tape, loop

    @property
    def task(self) -> Task:
        """The last task that has ended in this trial."""
        return self._trial.task

    @property
    def tasks(self) -> list[Task]:
        """All of them, in the order in which they ended."""
        return list(self._trial.public.tasks)

    @property
    def recorded(self) -> RecordedStart:
        return RecordedStart(self._first_agent())

    def run(self, function: Callable[..., Any]) -> Any:
        """Call `function` with the recorded brief, rebuilt into its annotated types, and give its result.

        In a sync test, an async function or a generator is run to its end. In an async test, await what it gives.
        """
        __tracebackhide__ = True
        bound = arguments_for(function, self._first_agent().entry.brief)
        result = function(*bound.args, **bound.kwargs)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return result
        is_async = inspect.iscoroutine(result) or inspect.isasyncgen(result)
        return finished(result, self._loop() if is_async else asyncio.Runner())

    def _first_agent(self) -> RecordedAgent:
        if self._tape is None:
            raise LookupError("nothing is recorded: give @pytest.mark.trials a tape")
        return self._tape.agents[0] if self._tape.agents else self._tape.outside

    def __repr__(self) -> str:
        return "trial"
