"""Runs one marked test: pytest's own setup, call and teardown for each trial, reported as a single test.

What a case prints when too few of its trials pass.
"""

import asyncio
import inspect
import json
import os
import unittest
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import pytest
from _pytest.runner import runtestprotocol

from taskspan import _setup
from taskspan._evals.capture import CapturedStep, model_call
from taskspan._evals.trials import Trial, TrialOutcome
from taskspan._pytest import options
from taskspan._pytest.case_result import CaseResult
from taskspan._pytest.fixture import TrialFixture
from taskspan._pytest.results import IS_ERROR, RESULT, Budget
from taskspan._records.steps import AgentRecord, ModelRecord, ToolRecord
from taskspan._records.task import NotRecorded
from taskspan._replay.options import ReplayOptions
from taskspan._replay.player import Player
from taskspan._replay.stubs import Stubs
from taskspan._replay.tape.reader import Tape, TapeError
from taskspan._views.trials import TrialSummary, interval_text, known_cost_text
from taskspan._views.units import counted, escaped

_MAX_CHARACTERS = 200
_MAX_STEPS = 60
_MAX_LISTED = 10


def failure_text(outcomes: list[TrialOutcome], min_pass: float, shown: str) -> str:
    summary = TrialSummary(outcomes)
    interval = interval_text(summary.passed, summary.runs)
    heading = f"{summary.passed} of {summary.runs} trials passed (95% interval {interval}); min_pass is {min_pass:g}"
    paths = summary.tool_paths
    lines = [heading, "", "Tool paths:"]
    lines += [f"  {path.text()}" for path in paths[:_MAX_LISTED]]
    if len(paths) > _MAX_LISTED:
        lines.append(f"  and {counted(len(paths) - _MAX_LISTED, 'other path')}")
    errors = Counter(each.error.partition("\n")[0] for each in outcomes if each.error)
    if len(errors) > 1:
        lines += ["", "Failures:"]
        lines += [f"  {counted(count, 'run')}: {_short(error)}" for error, count in errors.most_common(_MAX_LISTED)]
    return "\n".join([*lines, "", shown])


def trial_text(number: int, trial: Trial, outcome: TrialOutcome, traceback: str) -> str:
    """A failed trial's tree, and how it failed."""
    tree = list(_lines(trial.tops, "  ", is_top=True)) or ["  (no agent, model call or tool call)"]
    if (extra := len(tree) - _MAX_STEPS) > 0:
        tree[_MAX_STEPS // 2 : -_MAX_STEPS // 2] = [f"  … {counted(extra, 'more line')}"]
    trace = f", trace {outcome.trace_id}" if outcome.trace_id.strip("0") else ""
    return "\n".join([f"Trial {number}{trace}:", *tree, "", *map(escaped, traceback.split("\n"))])


def _lines(steps: list[CapturedStep], stem: str, is_top: bool = False) -> Iterator[str]:
    for step in steps:
        guide, below = ("", "") if is_top else ("└ ", "  ") if step is steps[-1] else ("├ ", "│ ")
        failure = f"  ✗ {escaped(step.failure.type)}" if step.failure else ""
        yield f"{stem}{guide}{_label(step)}{failure}"
        yield from _lines(step.children, stem + below)


def _label(step: CapturedStep) -> str:
    record = step.record
    if isinstance(record, ModelRecord):
        call = model_call(step, record)
        cost = "played" if record.played_back else known_cost_text(call.cost_usd or 0.0, call.cost_usd is None)
        return escaped(f"{call.model}  {cost}  {call.stop_reason or ''}".rstrip())
    name = escaped(record.name) if isinstance(record, AgentRecord | ToolRecord) else ""
    returned = "" if step.failure else f" → {_value(step.returned)}"
    return f"{'agent' if isinstance(record, AgentRecord) else 'tool'} {name}({_value(step.received)}){returned}"


def _value(value: Any) -> str:
    return "?" if isinstance(value, NotRecorded) else _short(json.dumps(value, ensure_ascii=False))


def _short(text: str) -> str:
    return escaped(text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}…")


_LOOP = pytest.StashKey[asyncio.Runner]()
_ROUNDING = 1e-9


class TrialPlan(NamedTuple):
    times: int
    min_pass: float
    tape: Tape | None
    replay: ReplayOptions


class TrialRunner:
    def __init__(self, item: pytest.Item, budget: Budget | None) -> None:
        self._item, self._budget = item, budget
        self._plan: TrialPlan | None = None
        self._trial = Trial(None)
        self._outcomes: list[TrialOutcome] = []
        self._tool_names: set[str] = set()
        self._shown = ""
        """The tree and the traceback of the first trial that failed."""

        self._goes_on = self._is_judged = self._is_error = False

    def run(self, nextitem: pytest.Item | None) -> None:
        """Only the last trial's reports are logged, and its call has the verdict on all of them."""
        item = self._item
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        while True:
            self._goes_on = False
            # With the parent as the next item, only the function's own fixtures are torn down.
            is_last = self._plan is not None and len(self._outcomes) + 1 == self._plan.times
            reports = runtestprotocol(item, log=False, nextitem=nextitem if is_last else item.parent)  # type: ignore[arg-type]
            if not self._goes_on or reports[-1].failed:
                break
            _forget_last_run(item)
        if self._goes_on:
            # A teardown failed midway, so the call that passed was no verdict.
            reports = [report for report in reports if report.when != "call"]
        if not is_last:
            reports[-1] = self._tear_down_the_rest(nextitem, reports[-1])
        if self._outcomes:
            setattr(reports[-1], RESULT, self._result(has_rate=self._is_judged and not reports[-1].failed)._asdict())
        for report in reports:
            if report.when == "call" and self._is_error:
                setattr(report, IS_ERROR, True)
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)

    def set_up(self) -> None:
        """Whatever this raises is an error of the test, and no failure of a trial."""
        __tracebackhide__ = True
        plan = self._plan = self._plan or _plan_of(self._item)
        if self._budget and (why := self._budget.why_over()):
            _fail(f"stopped after {len(self._outcomes)} of {plan.times} trials: {why}")
        self._trial = Trial(_player(plan, plan.tape) if plan.tape else None, self._item.nodeid)

    def fixture(self) -> TrialFixture:
        return TrialFixture(self._trial, self._plan and self._plan.tape, self._loop)

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Around the test's body. It raises only to end the case."""
        __tracebackhide__ = True
        assert self._plan
        trial, error = self._trial, None
        # After the fixtures, one of which may have called `uninstrument()`.
        _setup.install_hooks(must_stop_calls=trial.player is not None)
        try:
            with trial.running():
                yield
        except BaseException as raised:
            if not _fails_a_trial(raised):
                self._note(trial.conclude(None, raised))
                raise
            error = raised
        if refusal := trial.refusal():
            self._note(trial.conclude(None, error))
            self._is_error = True
            _fail(f"{refusal}, so there is no pass rate")
        self._note(outcome := trial.conclude(error is None, error))
        if error is not None and not self._shown:
            self._shown = trial_text(len(self._outcomes), trial, outcome, self._traceback(error))
        self._goes_on = len(self._outcomes) < self._plan.times
        if not self._goes_on:
            self._judge(self._plan)

    def _note(self, outcome: TrialOutcome) -> None:
        self._outcomes.append(outcome)
        if self._trial.player:
            self._tool_names |= self._trial.player.tool_names
        if self._budget:
            self._budget.add(outcome.cost_usd)

    def _judge(self, plan: TrialPlan) -> None:
        __tracebackhide__ = True
        self._is_judged = True
        for warning in self._trial.player.unknown_names(self._tool_names) if self._trial.player else ():
            path, line, _ = self._item.reportinfo()
            warnings.warn_explicit(warning, UserWarning, str(path), (line or 0) + 1)
        if sum(each.passed for each in self._outcomes) < plan.min_pass * plan.times - _ROUNDING:
            _fail(failure_text(self._outcomes, plan.min_pass, self._shown))

    def _traceback(self, error: BaseException) -> str:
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
        """The fixtures of wider scope, when the last trial was not known to be the last."""
        state = self._item.session._setupstate
        call = pytest.CallInfo.from_call(lambda: state.teardown_exact(nextitem), "teardown", reraise=KeyboardInterrupt)
        return pytest.TestReport.from_item_and_call(self._item, call) if call.excinfo and report.passed else report

    def _loop(self) -> asyncio.Runner:
        """One for the whole run, since the application's module may hold one async client."""
        config = self._item.config
        if _LOOP not in config.stash:
            config.stash[_LOOP] = asyncio.Runner(loop_factory=asyncio.new_event_loop)
            config.add_cleanup(config.stash[_LOOP].close)
        return config.stash[_LOOP]


def _plan_of(item: pytest.Item) -> TrialPlan:
    """A marker on a parameter or a function overrides the arguments of one on its class or module."""
    __tracebackhide__ = True
    fixtures = getattr(item, "fixturenames", ())
    if issubclass(getattr(item, "cls", None) or object, unittest.TestCase) or "subtests" in fixtures:
        _fail("@pytest.mark.trials cannot count the failures of a unittest.TestCase or of subtests")
    given: dict[str, Any] = {}
    try:
        for node in item.listchain():
            for marker in (each for each in node.own_markers if each.name == "trials"):
                given |= inspect.signature(_plan).bind_partial(item, *marker.args, **marker.kwargs).arguments
        return _plan(**given)
    except OSError as error:
        _fail(f"cannot read the tape {error.filename}: {error.strerror}")
    except TapeError as error:
        _fail(str(error))
    except (TypeError, ValueError) as error:
        _fail(f"@pytest.mark.trials: {error}")


def _plan(
    item: pytest.Item,
    times: int = 1,
    min_pass: float = 1.0,
    tape: str | os.PathLike[str] | None = None,
    model: str = "live",
    stubs: Stubs | None = None,
    live_tools: tuple[str, ...] = (),
) -> TrialPlan:
    if type(times) is not int or times < 1:
        raise ValueError(f"times must be a whole number of 1 or more, not {times!r}")
    if not isinstance(min_pass, int | float) or not 0 <= min_pass <= 1:
        raise ValueError(f"min_pass must be a share from 0 to 1, such as 0.8, not {min_pass!r}")
    replay = ReplayOptions.checked(model=model, live_tools=live_tools, stubs=stubs)
    if tape is None and (replay.stubs or replay.offline):
        raise ValueError("stubs and a recorded model need a tape; without one, every tool runs for real")
    recording = None if tape is None else Tape(_find(item, Path(tape).expanduser()))
    times = options.value(item.config, "--trials-times") or times
    return TrialPlan(times, min_pass, recording, replay)


def _find(item: pytest.Item, tape: Path) -> Path:
    places = [folder / tape for folder in (item.path.parent, item.config.rootpath, item.config.invocation_params.dir)]
    return next(filter(Path.exists, places), places[0])


def _player(plan: TrialPlan, tape: Tape) -> Player:
    """The only task on a tape is the one that the test stands for, whatever the test calls its agent."""
    tops = [node for node in tape.agents if node.parent is None]
    agent = tops[0].label if len(tops) == 1 and not tape.outside.calls else None
    return Player(tape, plan.replay, agent=agent)


def _fails_a_trial(error: BaseException) -> bool:
    if isinstance(error, pytest.exit.Exception | pytest.xfail.Exception | unittest.SkipTest):
        return False
    if isinstance(error, pytest.fail.Exception):
        # pytest-timeout's limit is for the whole case, and pytest refuses an async test that no plugin has taken.
        return not str(error).startswith(("Timeout", "async def functions"))
    return isinstance(error, Exception)


def _forget_last_run(item: Any) -> None:
    """So that the next trial has its own output and, in a class, its own `self`."""
    item._report_sections.clear()
    if vars(item).pop("_instance", None) is not None:
        item._obj = None


def _fail(words: str) -> NoReturn:
    __tracebackhide__ = True
    raise pytest.fail.Exception(words, pytrace=False) from None
