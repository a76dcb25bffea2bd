"""The entry point: the options, the marker and the fixture. What runs trials is imported when a test has the marker."""

from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from taskspan._pytest.results import Results

if TYPE_CHECKING:
    from taskspan._pytest.case import Case
    from taskspan._pytest.fixture import TrialFixture

_CASE: "pytest.StashKey[Case]" = pytest.StashKey()
_RESULTS = "taskspan-results"


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("taskspan", "taskspan trials").addoption
    add("--trials-times", type=int, metavar="N", help="Run N trials of each case, whatever its marker says.")
    add("--trials-max-cost", type=float, metavar="USD", help="Start no trial once more than this is spent, and fail.")
    add("--trials-save", metavar="FILE", help="Write each case's passes to FILE, as JSON.")
    add("--trials-baseline", metavar="FILE", help="Compare the pass rates with those that --trials-save wrote.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "trials(times=1, min_pass=1.0, tape=None, model='live', stubs=None, live_tools=()): run the test several "
        "times, with its tools answered from a tape, and pass it if that share of the trials passes.",
    )
    config.pluginmanager.register(Results(config), _RESULTS)


@pytest.fixture
def trial(request: pytest.FixtureRequest) -> "TrialFixture":
    """The current trial of a test marked `trials`: `task`, `tasks`, `recorded` and `run(function)`."""
    if (case := request.node.stash.get(_CASE, None)) is None:
        pytest.fail("the trial fixture needs @pytest.mark.trials on its test", pytrace=False)
    return case.fixture()  # type: ignore[no-any-return]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if item.get_closest_marker("trials") is None:
        return None
    from taskspan._pytest import case as cases

    results: Any = item.config.pluginmanager.get_plugin(_RESULTS)
    item.stash[_CASE] = case = cases.Case(item, results.budget)
    try:
        case.run(nextitem)
    finally:
        del item.stash[_CASE]
    return True


def pytest_runtest_setup(item: pytest.Item) -> None:
    """pytest calls this after it has looked at `skip` markers, and before it sets up fixtures."""
    if case := item.stash.get(_CASE, None):
        case.set_up()


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    if (case := item.stash.get(_CASE, None)) is None:
        return (yield)
    with case.trial():
        yield
