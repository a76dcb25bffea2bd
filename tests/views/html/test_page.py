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
    assert "ValueError" in page.locator(".step[open] > summary").inner_text()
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


def test_a_tools_json_is_shown_and_found_as_it_was_written(trace, visit):
    result = '{"amount": 19.90, "rate": 0.12345678901234567890123, "to": "a", "to": "b", "all": [1E3, {"n": -0.0}]}'
    trace(lambda: support(found=result), content="raw")
    page = visit("show", "last")
    page.get_by_role("searchbox").fill("19.90")
    shown = page.locator(".conversation .found .fields > *").all_inner_texts()

    assert shown[::2] == ["amount", "rate", "to", "to", "all"]
    assert shown[1::2] == ["19.90", "0.12345678901234567890123", "a", "b", '[1E3, {"n": -0.0}]']


@pytest.mark.parametrize("kind", ["agent", "tool", "model"])
def test_the_address_is_a_link_to_the_open_step(trace, visit, kind):
    trace(support)
    page = visit("show", "last")
    plain_address = page.url
    step = page.locator(f".step.{kind}").last
    id_on_screen = step.locator("code").inner_text()

    step.locator(".track").click()
    assert page.url == f"{plain_address}#{id_on_screen}"
    step.locator(".track").click()
    assert page.url == plain_address

    # The first visit stays in the open page, and the second loads it anew.
    page.goto(f"{plain_address}#{id_on_screen}")
    expect(step).to_have_attribute("open", "")
    page.evaluate("window.scrollTo(0, 0)")
    page.reload()
    expect(step.locator(".content")).to_be_in_viewport()
    assert page.locator(".step[open]").count() == 1


LEFT_EDGES = """(element, words) => words.map(word => {
  const node = [...element.querySelectorAll(".text")].find(each => each.textContent.includes(word)).firstChild;
  const range = new Range();
  range.setStart(node, node.data.indexOf(word));
  range.setEnd(node, node.data.indexOf(word) + word.length);
  return range.getBoundingClientRect().left;
})"""


@pytest.mark.parametrize("sentence", ["החבילה של DHL תגיע מחר", "DHL תביא את החבילה מחר", "الطرد من DHL يصل غدا"])
def test_each_sentence_runs_in_its_own_direction(trace, visit, sentence):
    trace(lambda: support(found=json.dumps({"notes": [sentence]}), answer=f"It says, in short:\n{sentence}"))
    page = visit("show", "last")

    for place in (page.locator(".outcome .card").last, page.locator(".conversation .results")):
        edges = place.evaluate(LEFT_EDGES, sentence.split())
        assert edges == sorted(edges, reverse=True)
    first, second = page.locator(".outcome .card").last.evaluate(LEFT_EDGES, ["It", "short"])
    assert first < second


TRACEBACK = 'Traceback (most recent call last):\n  File "job.py", line 3, in <module>\n    run()\nKeyError: 7'


def failing_job():
    def run_job():
        raise RuntimeError(TRACEBACK)

    with taskspan.agent("lead"):
        for _ in range(4):
            support()
        with pytest.raises(RuntimeError):
            taskspan.tool(run_job)()


def test_a_traceback_is_folded_and_keeps_its_lines(trace, visit):
    trace(failing_job)
    step = visit("show", "last").locator(".step.failed")

    assert step.locator(".remark").inner_text() == "RuntimeError: KeyError: 7"
    assert "job.py" not in step.inner_text()
    step.locator(".failure summary").click()
    error, own_traceback = step.locator(".failure .value").all_inner_texts()
    assert error == TRACEBACK and "in run_job\n" in own_traceback


@pytest.mark.parametrize("width", [1200, 390])
def test_the_count_of_failed_calls_leads_to_the_step(trace, visit, width):
    trace(failing_job)
    page = visit("show", "last", width=width)
    row, toolbar = page.locator(".step.failed > summary"), page.locator(".toolbar")
    expect(row).not_to_be_in_viewport()

    page.get_by_role("link", name="1 failed").click()
    expect(row).to_be_focused()
    expect(row).to_be_in_viewport(ratio=1)
    assert row.bounding_box()["y"] >= toolbar.bounding_box()["y"] + toolbar.bounding_box()["height"]


def test_a_model_row_has_the_turn_number_that_the_terminal_gives(trace, visit):
    trace(support)

    assert visit("show", "last").locator(".step.model .name b").all_inner_texts() == ["turn 1", "turn 2", "turn 1"]


def test_the_applications_own_span_opens_into_its_attributes(folder, visit):
    agent = span(1, **{"gen_ai.operation.name": "invoke_agent"})
    own = span(2, 1, "SELECT", **{"db.system": "sqlite"})
    write(folder / "a.jsonl", otlp(agent, own, span(3, 1, "GET / http send")))
    page = visit("show", "last")
    page.get_by_role("searchbox").fill("sqlite")
    page.keyboard.press("Enter")

    assert names(page.locator(".step.other")) == ["SELECT"]
    assert page.locator(".step[open] .fields").inner_text().split() == ["db.system", "sqlite"]


def test_in_print_it_is_light_and_no_value_is_cut_off(trace, visit):
    trace(lambda: support(answer="A line.\n" * 80))
    # This is the width of A4 inside its margins.
    page = visit("show", "last", width=718, color_scheme="dark")
    page.get_by_role("button", name="Open all").click()
    cut_off = "values => values.filter(each => each.scrollHeight > each.clientHeight + 1).length"
    assert page.locator(".value").evaluate_all(cut_off) > 0

    page.emulate_media(media="print")
    assert page.locator(".value").evaluate_all(cut_off) == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 718
    assert page.evaluate("getComputedStyle(document.body).color") == "rgb(27, 32, 40)"
    assert not page.get_by_role("searchbox").is_visible()


def test_a_page_that_replaces_a_public_file_is_private(folder, cli, tmp_path):
    write(folder / "a.jsonl", otlp(chat(1)))
    path = tmp_path / "run.html"
    path.touch()
    path.chmod(0o644)
    cli("show", "last", "--html", path)

    assert path.stat().st_mode & 0o777 == 0o600
