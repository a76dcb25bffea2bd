"""The shape of the source and of the tests."""

from collections import Counter

import pytest
from support import ROOT

pytestmark = pytest.mark.any_version

MOST_FILES = 20
# These folders test what is not one package of the source, or hold what the tests use.
WITHOUT_A_PACKAGE = {"compat", "stack", "support"}


@pytest.mark.parametrize("top", ["src", "tests"])
def test_no_folder_is_crowded(top):
    paths = [path.relative_to(ROOT) for path in (ROOT / top).rglob("*") if path.is_file()]
    counts = Counter(path.parent for path in paths if "__pycache__" not in path.parts)

    assert counts
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}


def test_each_folder_of_tests_is_named_after_a_package():
    source = ROOT / "src/taskspan"
    packages = {path.parent.relative_to(source).as_posix().removeprefix("_") for path in source.rglob("__init__.py")}
    # A folder named `pytest` would hide pytest itself.
    packages.add("pytest_plugin")
    folders = {path.parent.relative_to(ROOT / "tests").as_posix() for path in (ROOT / "tests").rglob("test_*.py")}

    assert folders - packages - WITHOUT_A_PACKAGE == set()
