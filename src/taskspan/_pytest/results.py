"""The results of a whole pytest run. They arrive on test reports, which is how pytest-xdist passes them on."""

from __future__ import annotations

import json
import math
import os
import tempfile
from pathlib import Path
from typing import Any

import pytest

from taskspan._pytest import options
from taskspan._pytest.budget import Budget
from taskspan._pytest.case_result import Baseline, CaseResult

RESULT = "taskspan_trials"
"""The attribute of a teardown report that holds a `CaseResult`, as a dict."""

IS_ERROR = "taskspan_is_error"
"""Set on the report of a test body that could not be judged."""

# A file of saved trials has its format's version under this key.
_VERSION_KEY = "taskspan_trials"
_VERSION = 1
_BUDGET_FILE = "taskspan_budget_file"


class Results:
    """The plugin that gathers each case's result and, when the run ends, prints, compares and saves them.

    It checks the options when it is made, before any money is spent. Under pytest-xdist, only the controller reads the
    baseline and saves.
    """

    def __init__(self, config: pytest.Config) -> None:
        self.cases: dict[str, CaseResult] = {}
        self.budget: Budget | None = None
        self._baseline: Baseline | None = None
        self._save_path: Path | None = None
        self._failure: str | None = None
        self._save_message = ""
        times = options.value(config, "--trials-times")
        limit = options.value(config, "--trials-max-cost")
        if times is not None and times < 1:
            raise pytest.UsageError(f"--trials-times must be 1 or more, not {times}")
        if limit is not None and not 0 <= limit < math.inf:
            raise pytest.UsageError(f"--trials-max-cost must be 0 or more dollars, not {limit}")
        worker = getattr(config, "workerinput", None)
        self._is_worker = worker is not None
        if limit is not None:
            budget_file = Path(worker[_BUDGET_FILE]) if worker else _temporary_file(config)
            self.budget = Budget(limit, budget_file)
        if self._is_worker:
            return
        baseline_name = options.value(config, "--trials-baseline")
        if baseline_name:
            self._baseline = _read_baseline(Path(baseline_name).expanduser())
        save_name = options.value(config, "--trials-save")
        if save_name:
            self._save_path = _writable(Path(save_name).expanduser().absolute())

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        """Tell a worker of pytest-xdist where the budget's file is."""
        if self.budget:
            node.workerinput[_BUDGET_FILE] = str(self.budget.file)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        result = getattr(report, RESULT, None)
        if result:
            self.cases[report.nodeid] = CaseResult(**result)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        """Count a case that could not be judged as an error, and not as a failure."""
        if getattr(report, IS_ERROR, False) and report.failed:
            return ("error", "E", "ERROR")
        return None

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        """Save the results, and fail a run that went over its budget or could not be saved."""
        if self._is_worker:
            return
        self._failure = self.budget.why_over() if self.budget else None
        if self._save_path:
            self._write(self._save_path)
        if self._failure and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not (self.cases or self._save_message or self._failure):
            return
        from taskspan._pytest import summary

        terminalreporter.section("trials")
        lines = summary.table(self.cases) if self.cases else []
        if self._baseline is not None:
            lines += ["", *summary.comparison(self.cases, self._baseline)]
        if self._save_message:
            lines.append(self._save_message)
        for line in lines:
            terminalreporter.line(line)
        if self._failure:
            terminalreporter.line(f"The run has failed: {self._failure}.", red=True, bold=True)

    def _write(self, path: Path) -> None:
        """Save the cases that have a pass rate. With no such case, an earlier file stays as it is."""
        cases = {name: case._asdict() for name, case in sorted(self.cases.items()) if case.passed is not None}
        if not cases:
            self._save_message = f"No case has a pass rate, so {path} was not written."
            return
        try:
            path.write_text(json.dumps({_VERSION_KEY: _VERSION, "cases": cases}, indent=1) + "\n")
            self._save_message = f"Saved to {path}"
        except OSError as error:
            self._failure = f"cannot write {path}: {error.strerror}"


def _temporary_file(config: pytest.Config) -> Path:
    descriptor, name = tempfile.mkstemp(prefix="taskspan-spend-")
    os.close(descriptor)
    config.add_cleanup(Path(name).unlink)
    return Path(name)


def _writable(path: Path) -> Path:
    """Check that results may be saved at `path`. A slip such as `--trials-save test_shop.py` must not lose a test."""
    try:
        if path.exists() and path.stat().st_size:
            _read_baseline(path, "--trials-save will not replace it")
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise pytest.UsageError(f"cannot write {path}: {error.strerror}") from None
    return path


def _are_valid_counts(passed: Any, runs: Any) -> bool:
    # `isinstance` would let JSON's true and false through.
    if type(passed) is not int or type(runs) is not int:
        return False
    return runs > 0 and 0 <= passed <= runs


def _read_baseline(path: Path, consequence: str = "it cannot be a baseline") -> Baseline:
    """Read a file that `--trials-save` wrote. For any other file, the error's message ends with `consequence`."""
    try:
        data = json.loads(path.read_bytes())
        if data[_VERSION_KEY] > _VERSION:
            raise pytest.UsageError(f"{path} was written by a newer taskspan, so {consequence}")
        baseline = {name: (case["passed"], case["runs"]) for name, case in data["cases"].items()}
        if all(_are_valid_counts(passed, runs) for passed, runs in baseline.values()):
            return baseline
    except OSError as error:
        raise pytest.UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise pytest.UsageError(f"{path} is not a file of saved trials, so {consequence}")
