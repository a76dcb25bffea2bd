"""What the commands show as a task's question, and what they say when they find nothing."""

import pytest
from support.api import Api, ask, message

import taskspan

pytestmark = pytest.mark.any_version

LONG = "a long text that nobody asked"


def ticket():
    with taskspan.agent("support", user_id="42", labels={"tenant": "acme"}), taskspan.agent("research"):
        ask(Api(message()).client())


@pytest.mark.parametrize(
    ("arguments", "question"),
    [
        ({"tenant": "initech", "question": "yes"}, "yes"),
        ({"question": "Why?", "context": LONG, "text": LONG}, "Why?"),
        ({"system_prompt": LONG, "userQuery": "Why?"}, "Why?"),
        ({"request": {"tenant": LONG, "message": "Why?"}, "notes": LONG}, "Why?"),
        ({"messages": [{"role": "user", "content": "Why?"}], "notes": LONG}, "Why?"),
        ({"tenant": "acme", "complaint": "It broke", "context": LONG}, "It broke"),
        ({"ticket_id": "T-1"}, "Hello"),
    ],
)
def test_the_question_is_the_argument_that_is_named_like_one(cli, trace, arguments, question):
    def work():
        with taskspan.agent("support", brief=arguments):
            ask(Api(message()).client())

    trace(work)

    assert [task["question"] for task in cli.json("list")] == [question]


def test_an_unknown_label_is_answered_with_those_that_exist(cli, trace):
    trace(ticket)

    assert "labels are: tenant" in cli("list", "--where", "tenat=acme").err
    assert "try --user" in cli("stats", "--where", "user=42").err
    assert cli("list", "--where", "tenant=initech").err == ""


def test_where_takes_a_user_id_as_read_does(cli, trace):
    trace(ticket)

    assert [len(cli.json("list", "--where", f"user_id={user}")) for user in (42, 43)] == [1, 0]
    assert "one user" in cli.fails("list", "--where", "user_id=42", "--user", "43")


def test_an_address_without_a_scheme_is_told_from_a_missing_file(cli):
    assert "http://localhost:16686" in cli.fails("list", "--from", "localhost:16686")
    assert "http://" not in cli.fails("list", "--from", "missing.json")


def test_stats_says_why_it_leaves_out_a_subagents_tasks(cli, trace):
    trace(ticket)

    assert "only a subagent" in cli("stats", "--agent", "research").err
    assert cli("stats", "--agent", "support").err == cli("stats", "--agent", "nobody").err == ""
