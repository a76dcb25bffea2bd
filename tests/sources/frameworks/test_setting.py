"""The `frameworks` setting, and when an adapter's patches are applied."""

import importlib
import sys

import pytest
from support import framework_apps, processes, run_example

import taskspan
from taskspan._sources.frameworks import steps
from taskspan._sources.frameworks.adapter import Adapter
from taskspan._tracing import settings

TOY = """
class Tool:
    name = "scan"

    def call(self, arguments):
        return {"ok": False, "text": "It is down."}


class Agent:
    name = "clerk"

    def run(self, text):
        return {"text": Tool().call({"parcel": text})["text"]}
"""


@pytest.mark.parametrize(
    ("text", "names"), [("true", settings.FRAMEWORKS), ("0", ()), (" Agno, strands ", ("strands", "agno"))]
)
def test_the_variable(monkeypatch, text, names):
    monkeypatch.setenv("TASKSPAN_FRAMEWORKS", text)
    taskspan.instrument()

    assert settings.active.frameworks == names


def test_an_unknown_name_is_refused_with_the_known_ones(monkeypatch, caplog):
    with pytest.raises(ValueError, match="True, False or some of pydantic_ai, langgraph"):
        taskspan.instrument(frameworks=["langchain"])

    monkeypatch.setenv("TASKSPAN_FRAMEWORKS", "langchain")
    taskspan.instrument()
    assert settings.active.frameworks == ()
    assert "TASKSPAN_FRAMEWORKS is ignored" in caplog.text


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """Applies patches to a small framework, and then imports it."""
    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/__init__.py").write_text(TOY)
    monkeypatch.syspath_prepend(tmp_path)
    adapters = []

    def load(*patches):
        adapters.append(Adapter("toy", patches))
        adapters[-1].apply()
        assert "toy" not in sys.modules
        return importlib.import_module("toy"), adapters[-1]

    yield load
    adapters[-1].undo()
    del sys.modules["toy"]


def test_the_adapter_in_the_docs(toy, otel, tape):
    package, _ = toy(*run_example("reference/frameworks.md", "PATCHES")["PATCHES"])
    with taskspan.record(tape):
        package.Agent().run("P-7")
    with taskspan.capture() as captured, taskspan.replay(tape):
        package.Agent().run("P-7")

    (task,) = captured.tasks
    assert (task.agent, task.brief, task.result) == ("clerk", "P-7", "It is down.")
    assert [(call.name, call.is_error) for call in task.tool_calls] == [("scan", True)]
    assert otel.tools[-1].attributes["taskspan.replay.played_back"]


def describe(agent, text):
    return steps.AgentRun("toy", text)


def test_a_missing_name_warns_once_and_the_rest_is_traced(toy, otel, caplog):
    names = [("toy", "Agent.stream"), ("toy", "Team.run"), ("toy.moved", "Agent.run"), ("toy", "Agent.run")]
    package, adapter = toy(*(steps.agent_patch(module, name, describe) for module, name in names))
    adapter.apply()

    assert package.Agent().run("hi") == {"text": "It is down."}
    assert [span.name for span in otel.spans()] == ["invoke_agent toy"]
    missing = [message.partition("has no ")[2].partition(". ")[0] for message in caplog.messages]
    assert missing == ["toy.Agent.stream", "toy.Team.run", "toy.moved.Agent.run"]


@pytest.mark.parametrize(
    "patch",
    [
        steps.agent_patch("toy", "Agent.run", lambda agent, text: agent.no_such_name),
        steps.agent_patch("toy", "Agent.run", lambda agent, text: steps.AgentRun("toy", text, lambda _: 1 / 0)),
        steps.tool_patch("toy", "Agent.run", lambda agent, text: agent.no_such_name),
        steps.tool_patch("toy", "Agent.run", lambda agent, text: steps.ToolCall("toy", {}, read=lambda _: 1 / 0)),
    ],
)
def test_a_fault_in_an_adapter_does_not_reach_the_application(toy, otel, faults, patch):
    package, _ = toy(patch)

    assert package.Agent().run("hi") == {"text": "It is down."}
    assert faults
    faults.clear()


@pytest.mark.slow
@pytest.mark.any_version
def test_no_framework_is_imported_first_and_each_is_patched_when_it_is(model):
    framework_apps.load("agno")
    script = """
import sys, taskspan
from taskspan._tracing.settings import FRAMEWORKS
finders = list(sys.meta_path)
taskspan.instrument(frameworks=True)
assert not [name for name in sys.modules if name.startswith((*FRAMEWORKS, "langchain"))]
from agno.agent import Agent
patched = Agent.run
taskspan.uninstrument()
assert Agent.run is patched.__wrapped__
assert not [finder for finder in sys.meta_path if "taskspan" in repr(finder)]
"""
    processes.run(sys.executable, "-c", script)
