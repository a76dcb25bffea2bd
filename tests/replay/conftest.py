import pytest
from support.forked import forking


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "run.tape.jsonl"


@pytest.fixture(scope="session")
def cli():
    with forking() as forked:
        yield forked
