"""The entry point. It adds the options, the marker and the fixture, each of which gives way to a project's own."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from taskspan._pytest import marker, options
from taskspan._pytest.results import Results

if TYPE_CHECKING:
    from taskspan._pytest.fixture import TrialFixture
    from taskspan._pytest.trial_runner import TrialRunner

# Before 8.2, pytest gives every run of a method the same `self`. Before 7, it has no `version_tuple`.
_CAN_RUN_TRIALS = getattr(pytest, "version_tuple", (6,))[:2] >= (8, 2)
_HOOKS_NAME = "taskspan-runner"


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    """Add the options now if a conftest.py names this plugin, which is then loaded too late for the hook below."""
    if any(name.endswith("conftest.py") for name, _ in pluginmanager.list_name_plugin()):
        options.add(parser)


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Iterator[None]:
    """Add the options after the project's own, since pytest refuses a name that is added twice."""
    # pytest looks for conftest.py beside each path, and takes the value of an option that it does not know for a path.
    other_args = options.remove_from(args)
    if other_args != args:
        early_config.known_args_namespace.file_or_dir = parser.parse_known_args(other_args).file_or_dir
    yield
    options.add(parser)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", marker.DECLARATION)
    results = Results(config)
    config.pluginmanager.register(results, "taskspan-results")
    if _CAN_RUN_TRIALS:
        from taskspan._pytest.trial_hooks import TrialHooks

        config.pluginmanager.register(TrialHooks(results.budget), _HOOKS_NAME)


@pytest.hookimpl(trylast=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Let another plugin's `trial` fixture override this one, whichever was loaded first."""
    manager: Any = getattr(session, "_fixturemanager", None)
    # pytest has no public way to do this, and its newer versions keep a list for each node, in the other order.
    if hasattr(manager, "_arg2node2fixturedefs"):
        definitions = manager._arg2node2fixturedefs.get("trial", {}).get(session, [])
        definitions.sort(key=marker.is_our_fixture)
    else:
        definitions = getattr(manager, "_arg2fixturedefs", {}).get("trial", [])
        definitions.sort(key=marker.is_our_fixture, reverse=True)


def pytest_runtest_setup(item: pytest.Item) -> None:
    """Prepare the next trial of a case, or say why a marked test is not run as one.

    pytest calls this after `skip` markers and conftest.py could skip the test, and before it sets up fixtures.
    """
    __tracebackhide__ = True
    case = _running_case(item)
    if case:
        case.set_up()
    elif not _CAN_RUN_TRIALS and marker.is_case(item):
        pytest.fail(
            f"taskspan's trials need pytest 8.2 or later to be counted rightly, and this is {pytest.__version__}",
            pytrace=False,
        )
    elif item.get_closest_marker("trials") and not marker.is_declared_by_project(item.config):
        # pytest would warn of this marker too, if taskspan had not declared the name.
        warnings.warn(
            "this trials marker has none of taskspan's arguments, so taskspan leaves the test alone. "
            "If the marker is your own, declare it under `markers` in pytest's configuration.",
            pytest.PytestUnknownMarkWarning,
            stacklevel=1,
        )


@pytest.fixture
def trial(request: pytest.FixtureRequest) -> TrialFixture:
    """The current trial of a test marked `trials`: `task`, `tasks`, `recorded` and `run(function)`.

    Returns:
        A new `TrialFixture` for each trial. A test that asks for it without the marker fails.

    Example:
        ```python
        @pytest.mark.trials(times=5, min_pass=0.8, tape="refund.tape.jsonl")
        def test_refund(trial):
            trial.run(support)
            assert trial.task.called("find_order")
        ```
    """
    case = _running_case(request.node)
    if case is None:
        pytest.fail("the trial fixture needs @pytest.mark.trials on its test", pytrace=False)
    return case.fixture()


def _running_case(item: pytest.Item) -> TrialRunner | None:
    hooks = item.config.pluginmanager.get_plugin(_HOOKS_NAME)
    return hooks.cases.get(item) if hooks else None
