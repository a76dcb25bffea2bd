"""What a task's page says that each model call saw, in Chromium."""

import pytest
from playwright.sync_api import expect
from support.api import Api, ask, message, tool_result, tool_use, turn

import taskspan

pytestmark = pytest.mark.any_version

TOOLS = [
    {
        "name": "track",
        "description": "Says where a parcel is.",
        "input_schema": {"type": "object", "properties": {"parcel_code": {"type": "string"}}},
    }
]


def loop(turns=3, trim=lambda messages: messages):
    """An agent that calls a tool on each turn but the last. `trim` gives the part of the history that it sends."""
    replies = [message(tool_use("track", parcel_code=f"P{number}")) for number in range(1, turns)]
    client, messages = Api(*replies, message("All found.")).client(), [{"role": "user", "content": "Where are they?"}]
    with taskspan.agent("desk"):
        for number in range(1, turns + 1):
            reply = ask(client, messages=trim(messages), system="Be brief.", tools=TOOLS)
            if number < turns:
                messages += turn(reply, tool_result(reply.content[0], f"Place {number}."))


def bubbles(place):
    return [" ".join(text.split()) for text in place.locator(".bubble").all_inner_texts()]


def unfold(fold):
    fold.locator("> summary").click()
    expect(fold.locator(".bubble").first).to_be_visible()
    return bubbles(fold)


def last_turn(page):
    step = page.locator(".step.model").last
    step.locator("> summary .stop").click()
    return step


@pytest.mark.parametrize("full_history", [False, True])
def test_a_later_turn_gives_all_that_the_model_saw(trace, visit, full_history):
    trace(loop, full_history=full_history)
    step = last_turn(visit("show", "last"))

    assert bubbles(step) == ["track returned Place 2.", "All found."]
    system, tools, *messages = unfold(step.locator(".whole"))
    assert system == "Be brief." and "Says where a parcel is." in tools and '"parcel_code": {"type": "string"}' in tools
    assert messages == [
        "Where are they?",
        "calls track parcel_code P1",
        "track returned Place 1.",
        "calls track parcel_code P2",
        "track returned Place 2.",
    ]
    assert step.page.locator(".removed").count() == 0


@pytest.mark.slow
@pytest.mark.parametrize("full_history", [False, True])
def test_later_turns_add_no_copy_of_the_history_to_the_file(trace, cli, tmp_path, full_history):
    def counts(turns):
        trace(loop, turns, full_history=full_history)
        cli("show", "last", "--html", "run.html")
        text = (tmp_path / "run.html").read_text()
        return [text.count(words) for words in ("Says where a parcel is.", "Be brief.", "Place 1.")]

    few = counts(3)

    assert counts(12) == few and few[0] == 1


@pytest.mark.parametrize("full_history", [False, True])
@pytest.mark.parametrize(
    ("trim", "removed"),
    [
        (lambda messages: messages[:1] + messages[1:][-2:], ["calls track parcel_code P1", "track returned Place 1."]),
        (lambda messages: messages[-4:], ["Where are they?"]),
    ],
    ids=["the middle", "the start"],
)
def test_a_trimmed_history_says_what_was_removed(trace, visit, trim, removed, full_history):
    trace(loop, 3, trim, full_history=full_history)
    page = visit("show", "last")
    step = last_turn(page)

    assert bubbles(page.locator(".conversation")).count("calls track parcel_code P2") == 1
    assert page.locator(".conversation .removed").inner_text().startswith(f"Removed since turn 2: {len(removed)} mess")
    assert unfold(step.locator(".removed")) == removed
    assert not set(removed) & set(unfold(step.locator(".whole")))


@pytest.mark.parametrize("full_history", [False, True])
def test_a_side_call_does_not_make_the_history_new(trace, visit, full_history):
    def work():
        client = Api(message("One"), message("Safe"), message("Two")).client()
        messages = [{"role": "user", "content": "Go"}]
        with taskspan.agent("desk"):
            messages += [{"role": "assistant", "content": ask(client, messages=messages).content}]
            ask(client, messages=[{"role": "user", "content": "Is it safe?"}])
            ask(client, messages=[*messages, {"role": "user", "content": "Go"}])

    trace(work, full_history=full_history)
    conversation = visit("show", "last").locator(".conversation")

    assert bubbles(conversation) == ["Go", "One", "Is it safe?", "Safe", "Go", "Two"]
    assert conversation.locator(".removed").all_inner_texts() == ["A new history, without the 2 messages of turn 1"]


def test_a_history_that_only_the_trace_cut_is_not_called_trimmed(trace, visit):
    def work():
        client = Api(lambda _: message("Long. " * 400)).client()
        messages = [{"role": "user", "content": "Go"}]
        with taskspan.agent("desk"):
            for number in range(12):
                messages += [{"role": "assistant", "content": ask(client, messages=messages).content}]
                messages += [{"role": "user", "content": f"More, {number}"}]

    trace(work, full_history=True, max_content_bytes=2000)
    page = visit("show", "last")

    assert "cut" in page.locator(".conversation").inner_text()
    assert page.locator(".removed").count() == 0
