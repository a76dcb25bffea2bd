"""The hooks that run a test as trials. They are registered only on a pytest that is new enough for them."""

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from taskspan._pytest import marker
from taskspan._pytest.results import Budget

if TYPE_CHECKING:
    from taskspan._pytest.trial_runner import TrialRunner


class Runner:
    def __init__(self, budget: Budget | None) -> None:
        self._budget = budget
        self.cases: dict[pytest.Item, TrialRunner] = {}
        """Those that are running."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not marker.is_case(item):
            return None
        # This loads the SDKs, which a project without trials should not wait for.
        from taskspan._pytest.trial_runner import TrialRunner

        self.cases[item] = case = TrialRunner(item, self._budget)
        try:
            case.run(nextitem)
        finally:
            del self.cases[item]
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        __tracebackhide__ = True
        if (case := self.cases.get(item)) is None:
            return (yield)
        with case.trial():
            yield
