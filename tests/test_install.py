"""Installs into an empty venv outside the checkout. These need a package index, so they run only where CI's data is."""

import os
import sys

import pytest
from support import ROOT, processes, require

pytestmark = [pytest.mark.any_version, pytest.mark.slow, pytest.mark.timeout(900)]


def output(*command, **options):
    return processes.run(*command, **options).stdout


@pytest.fixture
def pip(tmp_path, monkeypatch):
    require(os.environ.get("TASKSPAN_TEST_DATA"), "TASKSPAN_TEST_DATA, as the sign that packages may be downloaded")
    monkeypatch.chdir(tmp_path)
    output(sys.executable, "-m", "venv", "venv")
    return lambda *args: output("venv/bin/pip", *args)


def test_a_wheel_runs_the_demo_and_leaves_the_hosts_pins_alone(pip, tmp_path):
    pip("wheel", "--no-deps", str(ROOT))
    (wheel,) = tmp_path.glob("*.whl")
    pins = ["anthropic==0.108.0", "opentelemetry-sdk==1.38.0"]
    pip("install", *pins)
    (tmp_path / "constraints.txt").write_text(
        held := "".join(
            f"{each}\n" for each in pip("freeze").split() if each.startswith(("anthropic", "opentelemetry"))
        )
    )
    pip("install", "--constraint", "constraints.txt", wheel.name)

    assert set(pins) <= set(held.split()) <= set(pip("freeze").split())
    assert "agent synthesis" in output("venv/bin/taskspan", "demo")
    assert "Wrote" in output("venv/bin/taskspan", "show", "last", "--html", "run.html")
    assert {"taskspan/py.typed", "taskspan/semconv/registry/manifest.yaml"} <= set(
        pip("show", "--files", "taskspan").split()
    )


def test_a_git_url_runs_the_demo(pip):
    require((ROOT / ".git").exists(), "a git checkout")
    pip("install", f"git+{ROOT.as_uri()}")

    assert "agent synthesis" in output("venv/bin/taskspan", "demo")
