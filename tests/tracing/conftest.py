import pytest

from taskspan._tracing import hooks


@pytest.fixture(autouse=True)
def no_hooks(monkeypatch):
    """Hooks stay installed once a process has used a tape, and most services never do."""
    monkeypatch.setattr(hooks, "installed", None)
