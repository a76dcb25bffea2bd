import pytest
from support.forked import forking


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def tape(tmp_path):
    return tmp_path / "run.tape.jsonl"


@pytest.fixture(scope="session")
def forked():
    with forking() as forked:
        yield forked
