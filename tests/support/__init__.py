"""What the tests share."""

import os
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent.parent
_DATA = os.environ.get("TASKSPAN_TEST_DATA")


def require(found, what):
    """Give `found`, or skip the test. Where TASKSPAN_TEST_DATA is set, as in CI, nothing may be missing."""
    if not found:
        (pytest.fail if _DATA else pytest.skip)(f"needs {what}")
    return found


def data_path(name):
    """A file or folder of the outside test data."""
    require(_DATA and Path(_DATA, name).exists(), f"{name} in the folder that TASKSPAN_TEST_DATA names")
    return Path(_DATA, name).resolve()


def data_files(pattern):
    """Names to parametrize a test with. Without the data, one name that `data_path` will not find."""
    found = sorted(str(path.relative_to(_DATA)) for path in Path(_DATA).glob(pattern)) if _DATA else []
    return found or [pattern]


def example(page, containing):
    """The source of the one `py` block in a page of the docs that contains this text."""
    blocks = re.findall(r"^```py\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.MULTILINE | re.DOTALL)
    (source,) = [block for block in blocks if containing in block]
    return source


def run_example(page, containing, **names):
    """Run that block with the names that it takes for granted, and give all its names."""
    exec(example(page, containing), names)
    return names
