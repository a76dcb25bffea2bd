import pytest


@pytest.fixture(autouse=True)
def in_folder(folder):
    """Every test here uses the `folder` fixture."""
