"""A project that has taskspan installed and does not use trials, on this pytest and on real older ones."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support import processes, require

pytestmark = [pytest.mark.any_version, pytest.mark.slow]

TOO_OLD = ["pytest==6.2.5 pluggy==0.13.1", "pytest==7.4.4 pluggy==1.0.0", "pytest==8.1.2"]
NEW_ENOUGH = ["pytest==8.2.0", "installed"]
on_every_pytest = pytest.mark.parametrize("pins", TOO_OLD + NEW_ENOUGH)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Gives a folder that has these packages, installed once."""
    folders = {"installed": ""}

    def site(pins):
        if pins not in folders:
            require(os.environ.get("TASKSPAN_TEST_DATA"), "TASKSPAN_TEST_DATA, as the sign that pip may download")
            target = tmp_path_factory.mktemp("site")
            command = [sys.executable, "-m", "pip", "install", "--no-compile", "--target", target, *pins.split()]
            done = subprocess.run(command, capture_output=True, text=True)
            require(done.returncode == 0, f"{pins}, which pip could not install: {done.stderr}")
            folders[pins] = str(target)
        return folders[pins]

    return site


@pytest.fixture
def run(site, pins):
    def run(*args, status=0, plugins=("taskspan",)):
        # The other installed plugins need a new pytest.
        environment = {**os.environ, "PYTHONPATH": site(pins), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        command = [sys.executable, "-m", "pytest", "-q", "--assert=plain", *(f"-p{name}" for name in plugins), *args]
        return processes.run(*command, status=status, env=environment).stdout

    return run


def write(name, source):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(f"import sys, unittest, pytest\n{source}")


OWN_CONFTEST = """
def pytest_addoption(parser):
    parser.addoption("--trials-times", default="many")
    parser.addoption("--trials-save", action="store_true")
    parser.addoption("--limit", dest="trials_max_cost", default=-1)

def pytest_configure(config):
    config.addinivalue_line("markers", "trials(times): clinical trials")
"""
OWN_PLUGIN = """
@pytest.fixture(params=["I", "II"])
def trial(request):
    return request.param
"""
OWN_TESTS = """
ran = []

@pytest.mark.trials(times=3)
def test_phase(trial):
    ran.append(trial)

@pytest.mark.trials
class TestOld(unittest.TestCase):
    def test_it(self):
        ran.append("old")

def test_nothing_has_changed(pytestconfig):
    assert sorted(ran) == ["I", "II", "old"]
    assert (pytestconfig.option.trials_times, pytestconfig.option.trials_save) == ("few", True)
    assert not {"anthropic", "opentelemetry"} & set(sys.modules)
"""


@on_every_pytest
def test_a_projects_own_marker_fixture_and_options_are_left_alone(run):
    write("clinic/conftest.py", OWN_CONFTEST)
    write("clinic/test_it.py", OWN_TESTS)
    write("phases.py", OWN_PLUGIN)
    args = ["--trials-save", "clinic", "--trials-times", "few", "-Werror", "--strict-markers"]

    with_it = run(*args, plugins=["phases", "taskspan"])
    without_it = run(*args, plugins=["phases"])

    assert "4 passed" in with_it
    assert with_it.rpartition(" in ")[0] == without_it.rpartition(" in ")[0]


@on_every_pytest
def test_an_undeclared_marker_with_other_arguments_gets_only_a_warning(run):
    write(
        "test_it.py",
        '@pytest.mark.trials("phase 2")\ndef test_a(): pass\n@pytest.mark.trials(count=3)\ndef test_b(): pass',
    )
    printed = run()

    assert "2 passed, 2 warnings" in printed and "declare it under `markers`" in printed
    assert "= trials =" not in printed


TRIALS = """
class TestDesk:
    @pytest.mark.trials(times=3)
    def test_starts_fresh(self):
        assert vars(self) == {}
        self.history = ["hello"]

@pytest.mark.trials(4, 0.5)
def test_half(trial, turns=iter(range(4))):
    assert next(turns) % 2

@pytest.mark.skip
@pytest.mark.trials(times=3)
def test_skipped(): pass

def test_plain(): pass
"""


@pytest.mark.parametrize("pins", TOO_OLD)
def test_a_trial_on_too_old_a_pytest_is_an_error(run, pins):
    write("test_it.py", TRIALS)
    printed = run("--trials-times", "2", status=1)

    version = pins.split()[0].removeprefix("pytest==")
    assert f"need pytest 8.2 or later to be counted rightly, and this is {version}" in printed
    assert "1 passed, 1 skipped, 2 errors" in printed


@pytest.mark.parametrize("pins", NEW_ENOUGH)
def test_trials_are_counted_rightly_from_the_oldest_pytest_allowed(run):
    write("test_it.py", TRIALS)
    printed = run()

    assert "3 of 3" in printed and "2 of 4" in printed and "3 passed, 1 skipped" in printed


@pytest.mark.parametrize("pins", ["installed"])
@pytest.mark.parametrize(("description", "trials"), [("evals", 5), ("run by taskspan", 9)])
def test_a_project_that_declares_the_marker_can_still_use_trials(run, description, trials):
    Path("pytest.ini").write_text(f"[pytest]\nmarkers = trials: {description}")
    source = """
@pytest.mark.trials(times=2)
def test_fixture(trial): pass

@pytest.mark.trials(times=3, min_pass=0.5)
def test_keyword(): pass

@pytest.mark.trials(times=4)
def test_neither(): pass
"""
    write("test_it.py", source)

    assert f"on {trials} trials" in run()


@pytest.mark.parametrize("pins", ["installed"])
def test_an_options_file_is_not_taken_for_the_place_of_the_tests(run):
    write("tests/conftest.py", "def pytest_addoption(parser):\n    parser.addoption('--prompt')")
    write("tests/test_it.py", "@pytest.mark.trials\ndef test_it(): pass")
    Path("old.json").touch()

    assert "Saved to" in run("--trials-save", "old.json", "--prompt=new")


@pytest.mark.parametrize("pins", ["installed"])
def test_the_options_are_there_when_a_conftest_loads_the_plugin(run):
    write("conftest.py", "pytest_plugins = ['taskspan._pytest.plugin']")
    write("test_it.py", "@pytest.mark.trials\ndef test_it(): pass")

    assert "2 of 2" in run("--trials-times=2", plugins=[])
