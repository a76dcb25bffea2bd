"""The search box of a task's page, in Chromium. It must agree with `taskspan find`."""

import json
import re

import pytest
from playwright.sync_api import expect
from support.api import Api, ask, message, tool_result, tool_use, turn
from support.runs import chat, otlp, span, support, write

import taskspan

pytestmark = pytest.mark.any_version

HIGHLIGHTS = """async () => {
  for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  return [...CSS.highlights.get("found")].map(range => range.startContainer.data.slice(range.startOffset, range.endOffset));
}"""  # noqa: E501


def is_match_on_screen(page):
    """Whether some highlighted text is what the window shows at its place, and not hidden or covered."""
    page.evaluate(HIGHLIGHTS)
    return page.evaluate("""() => [...CSS.highlights.get("found")].some(match => {
      const range = new Range();
      range.setStart(match.startContainer, match.startOffset);
      range.setEnd(match.endContainer, match.endOffset);
      const box = range.getClientRects()[0];
      return box && document.elementFromPoint(box.x + 2, box.y + box.height / 2) === match.startContainer.parentElement;
    })""")


def long_loop():
    """A tool finds "customs", which two more turns have. Other words take other ways through the task."""
    thinking = {"type": "thinking", "thinking": "Perhaps a strike.", "signature": "c2ln"}
    replies = [message(tool_use("track")), message(thinking, tool_use("weather", town="Lyon")), message("A delay.")]
    client, messages = Api(*replies).client(), [{"role": "user", "content": "Why is it overdue?"}]
    tools = [{"name": "track", "description": "Asks the carrier.", "input_schema": {"type": "object"}}]

    def fail():
        raise ValueError("No forecast\nfor Mondays")

    with taskspan.agent("desk", brief="An urgent question"):
        reply = ask(client, messages=messages, system="Be polite.", tools=tools)
        result = taskspan.call_tool(reply.content[0], lambda: '{"held": "at customs", "fee": 19.90}')
        messages += turn(reply, tool_result(reply.content[0], result))
        reply = ask(client, messages=messages, system="Be polite.", tools=tools)
        with pytest.raises(ValueError):
            taskspan.call_tool(reply.content[1], lambda town: fail())
        messages += turn(reply, tool_result(reply.content[1], "Unknown", is_error=True))
        ask(client, messages=messages, system="Be polite.", tools=tools)


def trimmed_loop():
    client = Api(message(tool_use("track")), message(tool_use("track")), message("A delay.")).client()
    question = messages = [{"role": "user", "content": "Why?"}]
    with taskspan.agent("desk"):
        for found in ("At customs", "In Lyon"):
            reply = ask(client, messages=messages)
            messages = question + turn(reply, tool_result(reply.content[0], found))
        ask(client, messages=messages)


LOOP_WORDS = ["customs", "fee: 19.90", "strike", "lyon", "delay", "overdue", "urgent", "polite", "carrier", "mondays"]


@pytest.mark.parametrize(
    ("work", "settings", "words"),
    [
        (long_loop, {}, [*LOOP_WORDS, "absent"]),
        (long_loop, {"full_history": True}, LOOP_WORDS),
        (trimmed_loop, {}, ["customs", "lyon", "why"]),
        (support, {}, ["malaga", "find it", "where is", "be brief", "P1"]),
        (lambda: support(reported="In Spain", briefed="Late", answer="Soon"), {}, ["malaga", "spain", "late", "soon"]),
        (lambda: support(answer="So " * 900), {"max_content_bytes": 1024}, ["malaga", "absent"]),
    ],
    ids=["loop", "full history", "trimmed", "answered", "subagents", "cut"],
)
def test_it_gives_the_steps_and_the_verdict_of_find(trace, cli, visit, work, settings, words):
    trace(work, **settings)
    page = visit("show", "last")

    for word in words:
        page.get_by_role("searchbox").fill(word)
        expected = cli.json("find", "last", word)
        marked = page.locator(".step.found").evaluate_all("steps => steps.map(step => step.id)")
        verdict = page.locator(".verdict").text_content()
        named = [each["span_id"][:6] for each in (expected["first_seen"], expected["dropped_by"]) if each]

        assert set(marked) == {sighting["span_id"][:6] for sighting in expected["sightings"]}, word
        assert re.findall(r"\((\w{6})\)", verdict) == named, word
        assert ("final answer" in verdict) == (expected["verdict"] == "answered"), word
        assert (verdict == "") == (expected["verdict"] == "never_returned"), word


@pytest.mark.parametrize("width", [1200, 390])
def test_the_turn_that_dropped_a_text_is_named_and_shows_it_in_its_history(trace, visit, width):
    trace(long_loop)
    page = visit("show", "last", width=width)
    page.get_by_role("searchbox").fill("customs")

    verdict = re.sub(r" \(\w{6}\)", "", page.locator(".verdict").inner_text())
    assert verdict == "First in tool track in desk. Dropped by turn 3 of desk."
    assert page.locator(".step.dropped .name b").inner_text() == "turn 3"

    page.keyboard.press("Shift+Enter")
    expect(page.locator(".step.dropped .whole").get_by_text("at customs")).to_be_in_viewport()
    assert is_match_on_screen(page)


def test_a_text_that_may_be_masked_is_not_called_absent(trace, visit):
    trace(lambda: support(found="Write to ada@example.com"))
    page = visit("show", "last")
    page.get_by_role("searchbox").fill("ada@example.com")

    assert "masked" in page.locator(".verdict").inner_text()


def test_it_ignores_case_accents_and_spacing_and_takes_no_pattern(trace, visit):
    trace(lambda: support(reported="Somewhere in Spain", answer="Soon"))
    page = visit("show", "last")

    page.keyboard.press("Tab")
    page.keyboard.type("IN  malaga")
    assert page.locator(".step.found .name .text").all_inner_texts() == ["tool track", "claude-sonnet-4-6"]
    assert "In 2 of 7 steps" in page.locator(".toolbar output").inner_text()
    assert page.locator(".conversation .found").count() == 1

    page.keyboard.press("Enter")
    assert page.locator(".step[open] .name .text").all_inner_texts() == ["tool track"]
    assert set(page.evaluate(HIGHLIGHTS)) == {"in Málaga"}

    page.get_by_role("searchbox").fill(".*")
    assert page.locator(".toolbar output").inner_text() == "In no step."
    assert (page.locator(".found").count(), page.evaluate(HIGHLIGHTS)) == (0, [])


def test_in_a_large_task_only_what_is_in_view_is_highlighted_and_enter_shows_the_match(folder, visit):
    def step(number):
        text = "The cafés were open.\n" * 550 + ("A needle.\n" if number == 150 else "") + "The end.\n" * 50
        output = json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": f"{number} {text}"}]}])
        return chat(number, 1, **{"gen_ai.output.messages": output})

    write(folder / "a.jsonl", otlp(span(1, **{"gen_ai.operation.name": "invoke_agent"}), *map(step, range(2, 202))))
    page = visit("show", "last")
    box = page.get_by_role("searchbox")

    # The letter is on the page about a million times.
    box.fill("e")
    assert page.locator(".step.found").count() == 201
    assert len(page.evaluate(HIGHLIGHTS)) < 2000

    box.fill("needle")
    box.press("Enter")
    assert is_match_on_screen(page)


def test_a_report_that_has_only_a_part_of_a_task_blames_no_step(trace, visit):
    def work():
        with pytest.raises(ValueError), taskspan.agent("desk"):
            support(answer="So " * 900 + "Málaga")
            raise ValueError

    trace(work)
    page = visit("stats")
    page.locator(".ranked > summary").click()
    page.get_by_role("searchbox").fill("malaga")

    assert "only a part of the task" in page.locator(".verdict").inner_text()
    assert page.locator(".step.found").count() > 0 == page.locator(".dropped").count()
