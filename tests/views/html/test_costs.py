"""The cost by cause in the report and in a task's page."""

import pytest
from support.api import HELLO, Api, ask, message, tool_result, tool_use, turn

import taskspan

TOOL = "<img src=x.png>search_the_whole_catalogue_of_products"
COMMANDS = [["stats"], ["show", "last"]]


def search(tokens, version):
    client = Api(message(tool_use(TOOL), input=2000, output=0), message(input=2000 + tokens, output=0)).client()
    with taskspan.agent("support", prompt_version=version):
        reply = ask(client)
        ask(client, messages=HELLO + turn(reply, tool_result(reply.content[0])))


@pytest.mark.parametrize("width", [390, 1200])
@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_page_shows_the_causes_largest_first(trace, visit, command, width):
    trace(search, 12_000, "v1", content="off")

    page = visit(*command, width=width)

    rows = [" ".join(text.split()) for text in page.locator(".causes li").all_text_contents()]
    assert rows == [f"results of `{TOOL}` usually 12k tokens $0.0360 75.0%", "first request $0.0120 25.0%"]
    longest, shorter = (bar.bounding_box()["width"] for bar in page.locator(".causes .length span").all())
    assert shorter == pytest.approx(longest / 3, abs=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_the_report_says_what_changed_as_the_terminal_does(trace, visit, cli):
    trace(search, 100, "v1", content="off")
    trace(search, 10_100, "v2", content="off")
    sentence = f"Version v2 costs $0.0300 more a task: $0.0300 of that is the results of `{TOOL}`."

    assert visit("stats", "--by", "version").locator(".causes b").inner_text() == sentence
    assert cli("cost", "--by", "version").text.startswith(sentence)
