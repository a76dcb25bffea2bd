import importlib.util

import pytest
from support import framework_apps


@pytest.fixture
def model(monkeypatch, tmp_path):
    """The model of `support.framework_apps` on a socket, with every framework's telemetry off."""
    with framework_apps.serving_model() as model:
        variables = framework_apps.VARIABLES | {"ANTHROPIC_BASE_URL": model.url, "CREWAI_STORAGE_DIR": str(tmp_path)}
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        framework_apps.ran.clear()
        yield model


@pytest.fixture(params=["pydantic_ai", "langgraph", "strands", "agno", "crewai"])
def framework(request):
    return request.param


@pytest.fixture
def app(framework, model, otel):
    """The application on one framework, traced with `frameworks=True` and content on."""
    if framework == "crewai" and not importlib.util.find_spec("crewai"):
        pytest.skip("needs crewai, which has an environment of its own: see .ci/crewai")
    otel.instrument(frameworks=True, content="raw")
    return framework_apps.load(framework)
