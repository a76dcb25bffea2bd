"""The `agents` setting, for code that the user cannot edit."""

import asyncio
import importlib
import sys

import pytest

import taskspan

VENDOR = """
def answer(question):
    return question.upper()

async def answer_later(question):
    return question.upper()

def stream(question):
    yield question.upper()

class Desk:
    def answer(self, question):
        return answer(question)

    @staticmethod
    def static(question):
        return question.upper()

    @classmethod
    def of_class(cls, question):
        return cls.reply(question)

class LoudDesk(Desk):
    reply = staticmethod(str.upper)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Imports the vendor's module, which cannot be found until then."""
    (tmp_path / "vendor.py").write_text(VENDOR)

    def load():
        monkeypatch.syspath_prepend(tmp_path)
        return importlib.import_module("vendor")

    yield load
    sys.modules.pop("vendor", None)


@pytest.mark.parametrize("is_imported_first", [False, True])
@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("answer", lambda vendor: vendor.answer("hi")),
        ("answer_later", lambda vendor: asyncio.run(vendor.answer_later("hi"))),
        ("stream", lambda vendor: "".join(vendor.stream("hi"))),
        ("Desk.answer", lambda vendor: vendor.Desk().answer("hi")),
        ("Desk.static", lambda vendor: vendor.Desk().static("hi")),
        ("Desk.of_class", lambda vendor: vendor.LoudDesk.of_class("hi")),
    ],
)
def test_each_kind_of_callable_is_an_agent_until_uninstrument(otel, load, name, call, is_imported_first):
    if is_imported_first:
        load()
    otel.instrument(agents=[f"vendor:{name}"])
    otel.instrument(agents=[f"vendor:{name}"])
    assert ("vendor" in sys.modules) == is_imported_first
    vendor = load()
    with taskspan.capture() as captured:
        assert call(vendor) == "HI"
    assert [(task.agent, task.brief, task.result) for task in captured.tasks] == [(name, {"question": "hi"}, "HI")]

    taskspan.uninstrument()
    otel.instrument()
    assert call(vendor) == "HI"
    assert len(otel.agents) == 1


def test_the_variable_names_several(otel, load, monkeypatch):
    monkeypatch.setenv("TASKSPAN_AGENTS", "vendor:Desk.answer, vendor:answer")
    otel.instrument()
    load().Desk().answer("hi")
    lead, subagent = otel.agents
    assert (lead.name, otel.parent(subagent)) == ("invoke_agent Desk.answer", lead)


@pytest.mark.parametrize("name", ["missing", "LoudDesk.answer", "Desk", "__name__"])
def test_a_name_that_cannot_be_traced_warns_and_the_rest_are_traced(otel, load, caplog, name):
    otel.instrument(agents=[f"vendor:{name}", "vendor:answer"])
    vendor = load()
    vendor.answer("hi")
    assert f"names vendor:{name}, which is not traced" in caplog.text
    assert (len(otel.agents), type(vendor.Desk)) == (1, type)


@pytest.mark.parametrize("entry", ["vendor.answer", "vendor:", "src/vendor.py:answer", print])
def test_a_wrong_entry_says_what_is_allowed(entry):
    with pytest.raises(ValueError, match=r"module:Class\.method"):
        taskspan.instrument(agents=[entry])
