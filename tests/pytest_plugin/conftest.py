import pytest


@pytest.fixture(autouse=True)
def in_workdir(workdir):
    """Every test here uses the `workdir` fixture."""
