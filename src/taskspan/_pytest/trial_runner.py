"""Runs one marked test: pytest's own setup, call and teardown for each trial, reported as a single test."""

import asyncio
import unittest
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

import pytest
from _pytest.runner import runtestprotocol

from taskspan import _setup
from taskspan._evals.trials import Trial, TrialOutcome
from taskspan._pytest.budget import Budget
from taskspan._pytest.case_result import CaseResult
from taskspan._pytest.failure_report import failure_text, trial_text
from taskspan._pytest.fixture import TrialFixture
from taskspan._pytest.plan import TrialPlan, read_plan
from taskspan._pytest.results import IS_ERROR, RESULT
from taskspan._replay.misses import ReplayMiss
from taskspan._replay.tape.reader import TapeError
from taskspan._views.trials import TrialSummary

_LOOP = pytest.StashKey[asyncio.Runner]()
# Without this allowance, 7 passes of 25 would miss a min_pass of 0.28, since 0.28 * 25 is a little over 7 in floats.
_ROUNDING = 1e-9


class TrialRunner:
    """Runs the trials of one case.

    `run` asks pytest to run the test once for each trial. pytest then calls back, through the plugin's hooks: `set_up`
    before the fixtures, `fixture` if the test asks for `trial`, and `trial` around the test's body. A failure of the
    body is counted and swallowed, so pytest sees it pass. After the last body, `_judge` gives the case its verdict.
    """

    def __init__(self, item: pytest.Item, budget: Budget | None) -> None:
        self._item = item
        self._budget = budget
        self._plan: TrialPlan | None = None
        self._trial = Trial(None)
        self._outcomes: list[TrialOutcome] = []
        self._tool_names: set[str] = set()
        self._first_failure = ""
        """The tree and the traceback of the first trial that failed."""

        self._needs_another_trial = False
        """Whether the latest body was counted and was not the last. A skip or an error in setup leaves this false."""

        self._is_judged = False
        """Whether every trial has run, so that the case has a pass rate."""

        self._is_error = False
        """Whether a trial could not be judged, which makes the case an error and not a failure."""

    def run(self, nextitem: pytest.Item | None) -> None:
        """Run every trial. Only the last trial's reports are logged, and its call has the verdict on them all."""
        item = self._item
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        while True:
            self._needs_another_trial = False
            # The plan is read in the first trial's setup, so the first trial is never known to be the last.
            is_last = self._plan is not None and len(self._outcomes) + 1 == self._plan.times
            # With the parent as the next item, only the function's own fixtures are torn down.
            next_node = nextitem if is_last else item.parent
            reports = runtestprotocol(item, log=False, nextitem=next_node)  # type: ignore[arg-type]
            if not self._needs_another_trial or reports[-1].failed:
                break
            _forget_last_run(item)
        if self._needs_another_trial:
            # A teardown failed midway, so the call that passed was no verdict.
            reports = [report for report in reports if report.when != "call"]
        if not is_last:
            reports[-1] = self._tear_down_the_rest(nextitem, reports[-1])
        if self._outcomes:
            teardown = reports[-1]
            result = self._result(has_rate=self._is_judged and not teardown.failed)
            setattr(teardown, RESULT, result._asdict())
        for report in reports:
            if report.when == "call" and self._is_error:
                setattr(report, IS_ERROR, True)
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def set_up(self) -> None:
        """Prepare the next trial. Whatever this raises is an error of the test, and not a failed trial."""
        __tracebackhide__ = True
        if self._plan is None:
            self._plan = _plan_of(self._item)
        if self._budget:
            reason = self._budget.why_over()
            if reason:
                _fail(f"stopped after {len(self._outcomes)} of {self._plan.times} trials: {reason}")
        self._trial = Trial(self._plan.new_player(), self._item.nodeid)

    def fixture(self) -> TrialFixture:
        tape = self._plan.tape if self._plan else None
        return TrialFixture(self._trial, tape, self._loop)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Run the test's body as a trial, and count its outcome. This raises only to end the case."""
        __tracebackhide__ = True
        assert self._plan
        trial = self._trial
        error = None
        # The hooks are installed after the fixtures, one of which may have called `uninstrument()`.
        _setup.install_hooks(must_stop_calls=trial.player is not None)
        try:
            with trial.running():
                yield
        except BaseException as raised:
            if not _fails_a_trial(raised):
                self._record(trial.conclude(None, raised))
                raise
            error = raised
        refusal = trial.refusal()
        if refusal:
            self._record(trial.conclude(None, error))
            self._is_error = True
            _fail(f"{refusal}, so there is no pass rate")
        outcome = trial.conclude(error is None, error)
        self._record(outcome)
        if error is not None and not self._first_failure:
            self._first_failure = trial_text(len(self._outcomes), trial, outcome, self._traceback(error))
        self._needs_another_trial = len(self._outcomes) < self._plan.times
        if not self._needs_another_trial:
            self._judge(self._plan)

    def _record(self, outcome: TrialOutcome) -> None:
        self._outcomes.append(outcome)
        if self._trial.player:
            self._tool_names |= self._trial.player.tool_names
        if self._budget:
            self._budget.add(outcome.cost_usd)

    def _judge(self, plan: TrialPlan) -> None:
        """Fail the case if too few trials passed. Also warn of stubs and live tools whose names match no tool."""
        __tracebackhide__ = True
        self._is_judged = True
        if self._trial.player:
            for warning in self._trial.player.unknown_names(self._tool_names):
                path, line, _ = self._item.reportinfo()
                warnings.warn_explicit(warning, UserWarning, str(path), (line or 0) + 1)
        passed = sum(outcome.passed for outcome in self._outcomes)
        if passed < plan.min_pass * plan.times - _ROUNDING:
            _fail(failure_text(self._outcomes, plan.min_pass, self._first_failure))

    def _traceback(self, error: BaseException) -> str:
        if isinstance(error, ReplayMiss):
            # The message names the call and its agent. The frames of a framework and the SDK would bury it.
            return f"ReplayMiss: {error}"
        info = pytest.ExceptionInfo.from_exception(error)
        return str(self._item._repr_failure_py(info, style="short"))

    def _result(self, has_rate: bool) -> CaseResult:
        summary = TrialSummary(self._outcomes)
        return CaseResult(
            runs=summary.runs,
            passed=summary.passed if has_rate else None,
            turns=summary.turns,
            cost_usd=summary.known_cost_usd,
            cost_is_lower_bound=summary.cost_is_lower_bound,
        )

    def _tear_down_the_rest(self, nextitem: pytest.Item | None, report: pytest.TestReport) -> pytest.TestReport:
        """Tear down the fixtures of wider scope, after a trial that was not known to be the last.

        This returns the teardown report to log, which is `report` unless only this second teardown failed.
        """
        state = self._item.session._setupstate
        call = pytest.CallInfo.from_call(lambda: state.teardown_exact(nextitem), "teardown", reraise=KeyboardInterrupt)
        if call.excinfo and report.passed:
            return pytest.TestReport.from_item_and_call(self._item, call)
        return report

    def _loop(self) -> asyncio.Runner:
        """Return the event loop that the whole run shares, since the application's module may hold one async client."""
        config = self._item.config
        if _LOOP not in config.stash:
            config.stash[_LOOP] = asyncio.Runner(loop_factory=asyncio.new_event_loop)
            config.add_cleanup(config.stash[_LOOP].close)
        return config.stash[_LOOP]


def _plan_of(item: pytest.Item) -> TrialPlan:
    """Read the test's plan, and turn whatever is wrong with it into a short error without a traceback."""
    __tracebackhide__ = True
    test_class = getattr(item, "cls", None)
    is_unittest = test_class is not None and issubclass(test_class, unittest.TestCase)
    if is_unittest or "subtests" in getattr(item, "fixturenames", ()):
        _fail("@pytest.mark.trials cannot count the failures of a unittest.TestCase or of subtests")
    try:
        return read_plan(item)
    except OSError as error:
        _fail(f"cannot read the tape {error.filename}: {error.strerror}")
    except TapeError as error:
        _fail(str(error))
    except (TypeError, ValueError) as error:
        _fail(f"@pytest.mark.trials: {error}")


def _fails_a_trial(error: BaseException) -> bool:
    """Return whether `error` fails only this trial. Any other, such as a skip or Ctrl-C, ends the whole case."""
    if isinstance(error, pytest.exit.Exception | pytest.xfail.Exception | unittest.SkipTest):
        return False
    if isinstance(error, pytest.fail.Exception):
        # pytest-timeout's limit is for the whole case, and pytest refuses an async test that no plugin has taken.
        return not str(error).startswith(("Timeout", "async def functions"))
    return isinstance(error, Exception)


def _forget_last_run(item: Any) -> None:
    """Clear what pytest keeps of a run, so that the next trial has its own output and, in a class, its own `self`."""
    item._report_sections.clear()
    if vars(item).pop("_instance", None) is not None:
        item._obj = None


def _fail(message: str) -> NoReturn:
    __tracebackhide__ = True
    raise pytest.fail.Exception(message, pytrace=False) from None
