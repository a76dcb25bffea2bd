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
    """What the tape's first agent was given. Each access returns a new copy, which the test may change.

    Example:
        ```python
        @pytest.mark.trials(tape="refund.tape.jsonl")
        def test_refund(trial):
            assert "refunded" in support(trial.recorded.brief)
        ```
    """

    def __init__(self, agent: RecordedAgent) -> None:
        self._agent = agent

    @property
    def brief(self) -> Any:
        """The agent's brief. For a decorated function, this is a dict of its arguments by name.

        A brief whose objects cannot be rebuilt is given as plain JSON values.
        """
        try:
            return decode(self._agent.entry.brief)
        except NotStored:
            return untagged(self._agent.entry.brief)

    @property
    def messages(self) -> list[Any]:
        """The messages of the first request to the model, as the Messages API takes them.

        Raises:
            NotRecordedError: The tape has no request to the model, as when it was made from a trace.
        """
        exchanges = [exchange for agent in self._agent.and_below() for exchange in agent.exchanges]
        model_calls = [exchange for exchange in exchanges if exchange.request.path == MESSAGES]
        if not model_calls:
            raise NotRecordedError("the tape has no request to the model")
        first_call = min(model_calls, key=lambda exchange: exchange.request.id)
        return copy.deepcopy(list(first_call.body["messages"]))


class TrialFixture:
    """One trial, as its test sees it: the tasks that have run in it, and what its tape recorded.

    Example:
        ```python
        @pytest.mark.trials(times=5, min_pass=0.8, tape="refund.tape.jsonl")
        def test_refund(trial):
            trial.run(support)
            assert trial.task.called("find_order")
        ```
    """

    def __init__(self, trial: Trial, tape: Tape | None, loop: Callable[[], asyncio.Runner]) -> None:
        self._trial = trial
        self._tape = tape
        self._loop = loop

    @property
    def task(self) -> Task:
        """The last task that has ended in this trial."""
        return self._trial.task

    @property
    def tasks(self) -> list[Task]:
        """All the tasks of this trial, in the order in which they ended."""
        return list(self._trial.public.tasks)

    @property
    def recorded(self) -> RecordedStart:
        """The `brief` and the `messages` with which the tape's first agent started.

        Raises:
            LookupError: The marker names no tape.
        """
        return RecordedStart(self._first_agent())

    def run(self, function: Callable[..., Any]) -> Any:
        """Call `function` with the recorded brief, rebuilt into its annotated types.

        Args:
            function: The function that runs the agent. It may be sync or async.

        Returns:
            The function's result. In a sync test, an async function or a generator is first run to its end. In an
            async test, the result is returned as it is, for the test to await.

        Raises:
            LookupError: The marker names no tape.
            ValueError: The brief does not fit the function's parameters.

        Example:
            ```python
            @pytest.mark.trials(tape="refund.tape.jsonl")
            def test_refund(trial):
                assert "refunded" in trial.run(support)
            ```
        """
        __tracebackhide__ = True
        bound = arguments_for(function, self._first_agent().entry.brief)
        result = function(*bound.args, **bound.kwargs)
        if _is_loop_running():
            return result
        if inspect.iscoroutine(result) or inspect.isasyncgen(result):
            return finished(result, self._loop())
        # A runner starts no loop until it is used, so a sync result does not create the shared one.
        return finished(result, asyncio.Runner())

    def _first_agent(self) -> RecordedAgent:
        """Return the tape's first agent or, if it has none, what was recorded outside any agent."""
        if self._tape is None:
            raise LookupError("nothing is recorded: give @pytest.mark.trials a tape")
        return self._tape.agents[0] if self._tape.agents else self._tape.outside

    def __repr__(self) -> str:
        return "trial"


def _is_loop_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
