"""The hooks that run a test as trials. They are registered only on a pytest that is new enough for them."""

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from taskspan._pytest import marker
from taskspan._pytest.budget import Budget

if TYPE_CHECKING:
    from taskspan._pytest.trial_runner import TrialRunner


class TrialHooks:
    """Takes each case away from pytest's own run loop, and gives it to a `TrialRunner`."""

    def __init__(self, budget: Budget | None) -> None:
        self._budget = budget
        self.cases: dict[pytest.Item, TrialRunner] = {}
        """The runner of each case that is running now."""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Run all the trials of a case. Returning `None` leaves any other test to pytest."""
        if not marker.is_case(item):
            return None
        # This loads the SDKs, which a project without trials should not wait for.
        from taskspan._pytest.trial_runner import TrialRunner

        case = TrialRunner(item, self._budget)
        self.cases[item] = case
        try:
            case.run(nextitem)
        finally:
            del self.cases[item]
        return True

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        """Wrap the test's body, without its fixtures, in a trial."""
        __tracebackhide__ = True
        case = self.cases.get(item)
        if case is None:
            return (yield)
        with case.trial():
            yield
