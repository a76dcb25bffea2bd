"""The trace page, in Chromium."""

import json

import pytest
from playwright.sync_api import expect
from support import traffic
from support.api import Api, ask, error, message, tool_result, tool_use, turn
from support.runs import FACT, chat, otlp, span, support, write

import taskspan

pytestmark = pytest.mark.any_version


def conversation(page):
    """Each thread's heading, and each message as its role and its words."""
    texts = page.locator(".thread > h3, .conversation .message").all_inner_texts()
    return [" ".join(word for word in text.split() if not (len(word) == 6 and is_hex(word))) for text in texts]


def is_hex(word):
    return set(word) <= set("0123456789abcdef")


def names(steps):
    return steps.locator(".name .text").all_inner_texts()


@pytest.mark.parametrize("full_history", [False, True])
def test_the_conversation_has_each_message_once_under_its_agent(trace, visit, full_history):
    trace(support, full_history=full_history)

    assert conversation(visit("show", "last")) == [
        "agent researcher",
        "system Be brief.",
        "user Find it",
        "assistant calls track id_ P1",
        f"tool track returned {FACT}",
        f"assistant {FACT}",
        "agent writer",
        f"user {FACT}",
        f"assistant {FACT}",
    ]


def test_agents_that_were_asked_the_same_each_show_the_question(trace, visit):
    def work():
        with taskspan.agent("lead"):
            for name in ("first", "second"):
                with taskspan.agent(name):
                    ask(Api().client(), system="Be brief.")

    trace(work)
    said = ["system Be brief.", "user Hello", "assistant Hi"]

    assert conversation(visit("show", "last")) == ["agent first", *said, "agent second", *said]


def test_a_failed_call_and_its_retry_are_both_in_the_conversation(trace, visit):
    def work():
        client = Api(error(529, "overloaded_error", "Too busy")).client()
        with taskspan.agent("lead"):
            with pytest.raises(Exception, match="Too busy"):
                ask(client)
            ask(client)

    trace(work)
    _, question, failure, answer = conversation(visit("show", "last"))

    assert (question, answer) == ("user Hello", "assistant Hi") and "Too busy" in failure


def test_a_recorded_search_reads_as_a_call_its_result_and_whole_sentences(trace, visit):
    def work():
        with taskspan.agent("searcher"):
            return traffic.play(traffic.exchanges("traffic/stream-web-search-citations.json")[0])

    deltas = [event.delta for event in trace(work) if event.type == "content_block_delta"]
    answer = "".join(delta.text for delta in deltas if delta.type == "text_delta")
    last = visit("show", "last").locator(".conversation .message").last

    assert last.locator(".block-title").all_inner_texts()[:2] == ["calls web_search", "web_search returned"]
    assert any(delta.type == "citations_delta" for delta in deltas)
    assert last.locator(".value").last.text_content().endswith(answer[-200:])


def test_only_failed_steps_start_open_even_without_a_script(trace, visit):
    def work():
        with taskspan.agent("lead"), pytest.raises(ValueError):
            support()
            taskspan.tool(name="parse")(lambda text: int(text))("twelve")

    trace(work)
    page = visit("show", "last", java_script_enabled=False)

    assert names(page.locator(".step[open]")) == ["tool parse"]
    assert "ValueError" in page.locator(".step[open] summary").inner_text()
    assert "twelve" in page.locator(".step[open] .content").inner_text()
    assert not page.get_by_role("searchbox").is_visible()


def timed(each, start, end):
    return each | {"startTimeUnixNano": str(start * 10**9), "endTimeUnixNano": str(end * 10**9)}


def test_the_time_line_skips_a_pause_and_says_how_long_it_was(folder, visit):
    part = {"gen_ai.operation.name": "invoke_agent", "taskspan.task.id": "t"}
    paused, resumed = span(1, **part, **{"taskspan.agent.paused": "true"}), span(2, 1, **part)
    write(folder / "a.jsonl", otlp(timed(paused, 100, 110), timed(resumed, 7310, 7320)))
    page = visit("show", "last")
    first, second = (bar.bounding_box() for bar in page.locator(".extent").all())

    assert (second["x"], second["width"]) == pytest.approx((first["x"] + first["width"], first["width"]), abs=1)
    assert page.locator(".gap").inner_text() == "paused for 2h00m"


def test_bars_stand_where_their_steps_ran(folder, visit):
    agent = span(1, **{"gen_ai.operation.name": "invoke_agent"})
    write(folder / "a.jsonl", otlp(timed(agent, 100, 120), timed(chat(2, 1), 105, 115)))
    page = visit("show", "last")
    whole, part = (bar.bounding_box() for bar in page.locator(".extent").all())

    assert (part["x"] - whole["x"], part["width"]) == pytest.approx((whole["width"] / 4, whole["width"] / 2), abs=1)
    assert page.locator(".axis span", has_text="5s").first.bounding_box()["x"] == pytest.approx(part["x"], abs=1)


def test_the_box_marks_the_steps_with_a_text_and_enter_opens_them(trace, visit):
    trace(lambda: support(reported="Somewhere in Spain", answer="Soon"))
    page = visit("show", "last")

    page.keyboard.press("Tab")
    page.keyboard.type("IN  malaga")
    assert names(page.locator(".step.found")) == ["tool track", "claude-sonnet-4-6"]
    assert "In 2 of 7 steps" in page.locator(".toolbar output").inner_text()
    assert page.locator(".conversation .found").count() == 1
    marked = "[...CSS.highlights.get('found')].map(r => r.startContainer.data.slice(r.startOffset, r.endOffset))"
    assert set(page.evaluate(marked)) == {"in Málaga"}

    page.keyboard.press("Enter")
    assert names(page.locator(".step[open]")) == ["tool track"]

    page.get_by_role("searchbox").fill(".*")
    assert page.locator(".toolbar output").inner_text() == "In no step."
    assert (page.locator(".found").count(), page.evaluate(marked)) == (0, [])


def test_a_text_inside_a_tools_json_is_shown_and_found_without_escapes(trace, visit):
    def work():
        client = Api(message(tool_use("track"))).client()
        with taskspan.agent("lead"):
            reply = ask(client, messages=(messages := [{"role": "user", "content": "Where?"}]))
            ask(client, messages=messages + turn(reply, tool_result(reply.content[0], json.dumps({"at": "Kraków"}))))

    trace(work)
    page = visit("show", "last")
    page.get_by_role("searchbox").fill("krakow")

    assert "Kraków" in page.locator(".conversation .found").inner_text()


def test_steps_open_by_keyboard_and_from_a_messages_link(trace, visit):
    trace(support)
    page = visit("show", "last")

    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert names(page.locator(".step[open]")) == ["agent support"]

    page.locator(".conversation a").last.press("Enter")
    expect(page.locator(".step").last.locator("summary")).to_be_focused()
    assert page.locator(".step").last.locator(".speaker:visible").all_inner_texts() == ["Input: user", "Output"]

    page.get_by_role("button", name="Open all").press("Space")
    assert page.locator(".step[open]").count() == 7


def test_without_content_it_says_how_to_record_it(trace, visit):
    trace(support, content="off")
    page = visit("show", "last")

    assert "TASKSPAN_CONTENT" in page.locator(".cautions").inner_text()
    assert (page.locator(".step").count(), conversation(page)) == (7, [])


def test_the_totals_of_a_task_whose_root_is_missing_are_lower_bounds(folder, visit):
    write(folder / "a.jsonl", otlp(chat(2, 1, **{"taskspan.task.id": "lost"})))
    page = visit("show", "last")

    assert page.locator(".tiles > div").first.inner_text().split("\n") == ["Cost", "$0.0030+", "a lower bound"]
    assert page.locator("h1 .badge").inner_text() == "unfinished"
