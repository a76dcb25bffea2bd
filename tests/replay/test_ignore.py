"""`ignore` lets a recorded model survive text that changes from run to run."""

import re

import pytest
from support.api import Api, ask, message

import taskspan
from taskspan import ReplayMiss, record, replay

DATE = r"\d{4}-\d\d-\d\d"


@taskspan.tool
def weather(day):
    return f"Rain on {day}"


def forecast(api, day, question="Will it rain?"):
    with taskspan.agent("forecaster"):
        messages = [{"role": "user", "content": f"{question} It is {day}."}]
        return ask(api.client(), system=f"Today is {day}.", messages=messages).content[0].text, weather(day)


def unplugged():
    return Api(lambda _: pytest.fail("a request was sent"))


@pytest.fixture
def recorded(tape):
    with record(tape):
        forecast(Api(message("Yes")), "2026-03-09")
    return tape


@pytest.mark.parametrize("ignore", [DATE, [DATE], [re.compile(DATE)]])
def test_another_date_plays_only_if_it_is_ignored(recorded, ignore):
    with pytest.raises(ReplayMiss), replay(recorded, model="recorded"):
        forecast(unplugged(), "2026-03-10")
    with replay(recorded, model="recorded", ignore=ignore):
        assert forecast(unplugged(), "2026-03-10") == ("Yes", "Rain on 2026-03-09")


def test_any_other_change_misses_and_is_shown_without_the_date(recorded):
    with pytest.raises(ReplayMiss, match="snow") as miss, replay(recorded, model="recorded", ignore=[DATE]):
        forecast(unplugged(), "2026-03-10", "Will it snow?")

    assert "2026-03" not in str(miss.value)


def test_an_exact_recording_comes_before_one_that_fits(tape):
    with record(tape):
        weather("2026-03-09"), weather("2026-03-10")

    with replay(tape, model="recorded", ignore=[DATE]):
        assert weather("2026-03-10") == "Rain on 2026-03-10"


def test_with_a_live_model_a_tool_is_not_answered_for_another_date(recorded):
    with pytest.raises(ReplayMiss, match="weather"), replay(recorded, ignore=[DATE]):
        forecast(Api(), "2026-03-10")


@pytest.mark.parametrize(
    ("ignore", "words"), [("(", "no regular expression"), (r"\d*", "empty text"), ([1], "must be regular")]
)
def test_a_bad_expression_is_refused(recorded, ignore, words):
    with pytest.raises((ValueError, TypeError), match=words):
        replay(recorded, ignore=ignore)


def test_a_recorded_model_with_no_response_on_the_tape_warns(recorded, tmp_path, caplog):
    tools_only = tmp_path / "tools.tape.jsonl"
    with record(tools_only):
        weather("2026-03-09")

    with replay(recorded, model="recorded"), replay(tools_only):
        assert not caplog.text
    with replay(tools_only, model="recorded"):
        assert "has no model response" in caplog.text
