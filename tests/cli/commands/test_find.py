import pytest
from support.runs import FACT, support

VAGUE = "It is on its way"


@pytest.mark.parametrize(
    ("run", "verdict"),
    [
        ({"reported": VAGUE, "answer": VAGUE}, "Dropped by turn 2 of researcher"),
        ({"briefed": VAGUE, "answer": VAGUE}, "Dropped by agent support"),
        ({"answer": VAGUE}, "Dropped by turn 1 of writer"),
        ({"found": VAGUE, "reported": VAGUE, "answer": VAGUE}, "Nothing ever returned"),
        ({"found": VAGUE, "reported": VAGUE}, "first appears in the model output of turn 1 of writer"),
    ],
    ids=["the model ignored it", "the brief left it out", "the writer", "the tool", "made up"],
)
def test_it_names_the_step_that_dropped_the_fact(trace, cli, run, verdict):
    trace(lambda: support(**run))

    assert verdict in cli("find", "last", "in MALAGA").text


def test_a_fact_that_reaches_the_answer_was_not_dropped(trace, cli):
    trace(support)

    said = cli("find", "last", "málaga").text
    assert "first appears in the tool result of track" in said and "Dropped" not in said


@pytest.mark.parametrize(
    ("settings", "found", "fact", "reason"),
    [
        ({"content": "off"}, FACT, "Málaga", "off"),
        ({"max_content_bytes": 300}, f"{'a ' * 500}Málaga{' z' * 500}", "Málaga", "cut"),
        ({}, "Ask ana@example.com", "ana@example.com", "masked"),
    ],
    ids=["off", "cut", "masked"],
)
def test_where_it_cannot_know_it_says_why(trace, cli, settings, found, fact, reason):
    trace(lambda: support(found, VAGUE, answer=VAGUE), **settings)

    said = cli("find", "last", fact).text
    assert "Cannot tell" in said and reason in said and "Nothing ever" not in said


def test_the_text_is_no_pattern(trace, cli):
    trace(lambda: support("Costs $5 (net) [a.*]", VAGUE, answer=VAGUE))

    assert "Dropped by" in cli("find", "last", "$5 (net) [a.*]").text
    assert "Nothing ever" in cli("find", "last", "Cost.*net").text
