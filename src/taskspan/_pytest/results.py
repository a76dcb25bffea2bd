"""The results of a whole pytest run. They arrive on test reports, which is how pytest-xdist passes them on.

`--trials-max-cost`. The spend is in a file, so that the workers of pytest-xdist share one limit.
"""

from __future__ import annotations

import json
import math
import os
import tempfile
from pathlib import Path
from typing import Any

import pytest

from taskspan._pytest import options
from taskspan._pytest.case_result import Baseline, CaseResult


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


RESULT = "taskspan_trials"
"""The attribute of a teardown report that holds a `CaseResult`, as a dict."""

IS_ERROR = "taskspan_is_error"
"""Set on the report of a test body that could not be judged."""

_VERSION_KEY, _VERSION = "taskspan_trials", 1
_BUDGET_FILE = "taskspan_budget_file"


class Results:
    def __init__(self, config: pytest.Config) -> None:
        self.cases: dict[str, CaseResult] = {}
        self.budget: Budget | None = None
        self._baseline: Baseline | None = None
        self._save: Path | None = None
        self._failure: str | None = None
        self._saved = ""
        times, limit = options.value(config, "--trials-times"), options.value(config, "--trials-max-cost")
        if times is not None and times < 1:
            raise pytest.UsageError(f"--trials-times must be 1 or more, not {times}")
        if limit is not None and not 0 <= limit < math.inf:
            raise pytest.UsageError(f"--trials-max-cost must be 0 or more dollars, not {limit}")
        worker = getattr(config, "workerinput", None)
        self._is_worker = worker is not None
        if limit is not None:
            self.budget = Budget(limit, Path(worker[_BUDGET_FILE]) if worker else _temporary_file(config))
        if self._is_worker:
            return
        if name := options.value(config, "--trials-baseline"):
            self._baseline = _read_baseline(Path(name).expanduser())
        if name := options.value(config, "--trials-save"):
            self._save = _writable(Path(name).expanduser().absolute())

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if self.budget:
            node.workerinput[_BUDGET_FILE] = str(self.budget.file)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if result := getattr(report, RESULT, None):
            self.cases[report.nodeid] = CaseResult(**result)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("error", "E", "ERROR") if getattr(report, IS_ERROR, False) and report.failed else None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._is_worker:
            return
        self._failure = self.budget.why_over() if self.budget else None
        if self._save:
            self._write(self._save)
        if self._failure and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not (self.cases or self._saved or self._failure):
            return
        from taskspan._pytest import summary

        terminalreporter.section("trials")
        lines = summary.table(self.cases) if self.cases else []
        if self._baseline is not None:
            lines += ["", *summary.comparison(self.cases, self._baseline)]
        for line in [*lines, *filter(None, [self._saved])]:
            terminalreporter.line(line)
        if self._failure:
            terminalreporter.line(f"The run has failed: {self._failure}.", red=True, bold=True)

    def _write(self, path: Path) -> None:
        cases = {name: each._asdict() for name, each in sorted(self.cases.items()) if each.passed is not None}
        if not cases:
            self._saved = f"No case has a pass rate, so {path} was not written."
            return
        try:
            path.write_text(json.dumps({_VERSION_KEY: _VERSION, "cases": cases}, indent=1) + "\n")
            self._saved = f"Saved to {path}"
        except OSError as error:
            self._failure = f"cannot write {path}: {error.strerror}"


def _temporary_file(config: pytest.Config) -> Path:
    descriptor, name = tempfile.mkstemp(prefix="taskspan-spend-")
    os.close(descriptor)
    config.add_cleanup(Path(name).unlink)
    return Path(name)


def _writable(path: Path) -> Path:
    """Checked before any money is spent. `--trials-save tests/test_shop.py` is a slip that must not lose the test."""
    try:
        if path.exists() and path.stat().st_size:
            _read_baseline(path, "--trials-save will not replace it")
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise pytest.UsageError(f"cannot write {path}: {error.strerror}") from None
    return path


def _read_baseline(path: Path, so: str = "it cannot be a baseline") -> Baseline:
    try:
        data = json.loads(path.read_bytes())
        if data[_VERSION_KEY] > _VERSION:
            raise pytest.UsageError(f"{path} was written by a newer taskspan, so {so}")
        baseline = {name: (each["passed"], each["runs"]) for name, each in data["cases"].items()}
        if all(type(passed) is type(runs) is int and 0 <= passed <= runs > 0 for passed, runs in baseline.values()):
            return baseline
    except OSError as error:
        raise pytest.UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise pytest.UsageError(f"{path} is not a file of saved trials, so {so}")
