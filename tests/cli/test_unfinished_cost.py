"""Every command marks the cost of a task that has not ended as a lower bound."""

import re

import pytest
from support.reports import task
from support.runs import write

CONVERSATION = {"key": "gen_ai.conversation.id", "value": {"stringValue": "chat-1"}}


def marks(text):
    """The sign after each cost in `text`."""
    return re.findall(r"\$[\d.]+(\+?)", text)


@pytest.fixture(autouse=True)
def tasks(folder):
    documents = [task(1), task(2, hour=1, has_root=False)]
    for document in documents:
        for span in document["resourceSpans"][0]["scopeSpans"][0]["spans"]:
            span["attributes"].append(CONVERSATION)
    write(folder / "a.jsonl", *documents)


def test_the_summary_of_a_task(cli):
    assert marks(cli("show", "t1").out)[0] == ""
    assert marks(cli("show", "t2").out)[0] == "+"


def test_a_conversation_and_its_unfinished_task(cli):
    assert marks(cli("show", "--conversation", "chat-1").out) == ["+", "", "+"]


def test_a_diff_gives_no_change_in_a_cost_that_is_not_exact(cli):
    (line,) = [line for line in cli("diff", "t1", "t2").out.splitlines() if line.strip().startswith("cost")]
    assert marks(line) == ["", "+"] and line.rstrip().endswith("+")
