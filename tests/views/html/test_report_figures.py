"""The report's comparison of groups and its warnings, beside what the terminal says, on screens and on paper."""

import re
from itertools import pairwise

import pytest
from support.reports import chart, scored, table, task, tiles
from support.runs import write

pytestmark = pytest.mark.any_version

TENANT = "taskspan.label.tenant"
BY_TENANT = ["stats", "--by", "label:tenant"]
SCORES = ["accuracy", "brevity", "groundedness", "helpfulness", "resolved_without_a_human", "safety", "thumbs"]
# The width of A4 within margins of 1 cm, in CSS pixels.
A4_WIDTH = 718

# The texts in tables that reach past their cell or their card, and the figures that are broken over lines.
CUT_TEXTS = """() => [...document.querySelectorAll("td > *, tbody th")].filter(each => {
  const range = document.createRange();
  range.selectNodeContents(each);
  const text = range.getBoundingClientRect();
  const edges = [each.closest("td, th"), each.closest(".card")].map(box => box.getBoundingClientRect().right);
  const isBroken = each.matches("td:not(.words) > *") && text.height > 24;
  return isBroken || text.right > Math.min(...edges, innerWidth) + 1;
}).map(each => each.textContent)"""


def two_tenants(folder):
    """Acme has ten tasks on one day, with 2 tool errors in 20 calls. Globex has four on the next, with none."""
    acme = [
        scored(task(number, hour=number, tools=[number < 3, False], **{TENANT: "acme"}), thumbs=number > 1)
        for number in range(1, 11)
    ]
    globex = [task(number, hour=number, tools=[False], **{TENANT: "globex"}) for number in range(24, 28)]
    write(folder / "a.jsonl", *acme, *globex)


def crowded(folder):
    """Long names, seven scores, large sums and every kind of inexact figure."""
    tenants = ["acme", "northern-european-logistics-and-freight-holdings", "宽" * 30]
    tasks = []
    for number in range(1, 13):
        labels = {TENANT: tenants[number % 3]}
        document = task(number, hour=14 * number, tokens=90_000_000, tools=[True, False, False], **labels)
        tasks.append(scored(document, **dict.fromkeys(SCORES, number > 4)))
    unpriced = task(20, hour=20, model="unheard-of", **{TENANT: "acme"})
    write(folder / "a.jsonl", *tasks, unpriced, task(21, hour=40, has_root=False))


def test_a_rate_has_its_counts_and_its_interval_and_a_group_its_times(folder, visit):
    two_tenants(folder)
    page = visit(*BY_TENANT)

    # These are Wilson's intervals.
    assert table(page, "Rates") == [
        ["acme", "0.0% (0 of 10) 0.0% to 27.8%", "0.0% (0 of 10) 0.0% to 27.8%", "10.0% (2 of 20) 2.8% to 30.1%"],
        ["globex", *["0.0% (0 of 4) 0.0% to 49.0%"] * 3],
    ]
    assert table(page, "Scores")[:2] == [["acme", "90% pass (9 of 10) 59.6% to 98.2%"], ["globex", "-"]]
    assert table(page, "Time") == [
        ["acme", "1.0s", "1.0s", "2023-11-14 13:00", "2023-11-14 22:00"],
        ["globex", "1.0s", "1.0s", "2023-11-15 12:00", "2023-11-15 15:00"],
    ]


@pytest.mark.parametrize("by", ["label:tenant", "prompt"])
def test_the_terminal_has_every_figure_of_the_report_in_the_same_words(folder, cli, visit, by):
    crowded(folder)
    page = visit("stats", "--by", by)
    shown = cli("stats", "--by", by)
    # Two spaces or a line break end a cell in the terminal.
    terminal_cells = set(re.split(r" {2,}|\n", shown.out))
    figures = page.locator(".comparison td > span:first-child").all_text_contents()
    cells = page.locator(".comparison td").evaluate_all(
        """cells => cells.map(cell => [...cell.querySelectorAll(":scope > :not(.interval)")]
                                        .map(each => each.textContent.trim()).join(" "))"""
    )
    intervals = page.locator(".comparison .interval").all_text_contents()

    assert any(figure.endswith("+") for figure in figures) and intervals
    assert {*cells, *intervals} <= terminal_cells
    assert f"cost per task {tiles(page)['Cost per task'][0]}" in shown.text
    assert f"turns per task {tiles(page)['Turns per task'][0]}" in shown.text
    assert max(map(len, shown.out.splitlines())) <= 80


def test_both_call_a_cost_without_a_price_unpriced(folder, cli, visit):
    write(folder / "a.jsonl", task(1, model="unheard-of"))
    page = visit("stats")

    assert tiles(page)["Total cost"] == tiles(page)["Cost per task"] == ["unpriced"]
    assert "cost per task unpriced unpriced unpriced" in cli("stats").text


def test_every_score_is_compared_and_past_forty_the_rest_are_counted(folder, cli, visit):
    crowded(folder)
    headings = visit(*BY_TENANT).locator(".comparison [aria-label='Scores'] thead th").all_inner_texts()
    assert [heading for heading in headings if heading != "tenant"] == SCORES

    write(folder / "a.jsonl", scored(task(1), **{f"check_{number}": True for number in range(43)}))
    assert "And 3 more scores" in visit(*BY_TENANT).locator(".comparison").inner_text()
    assert "And 3 more scores" in cli(*BY_TENANT).text


@pytest.mark.parametrize(("width", "media"), [(390, "screen"), (700, "screen"), (1024, "screen"), (A4_WIDTH, "print")])
def test_every_figure_is_whole_and_beside_its_rows_name(folder, visit, width, media):
    crowded(folder)
    page = visit(*BY_TENANT, width=width)
    page.get_by_text("The charts as a table").click()
    page.emulate_media(media=media)

    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.evaluate(CUT_TEXTS) == []
    assert len({tile.bounding_box()["height"] for tile in page.locator("main > .tiles b").all()}) == 1
    assert page.locator(".comparison td:visible").count() == 4 * (4 + 4 + 4 + len(SCORES))
    # A figure is named by its column's heading, or on a phone by a heading of its own.
    own_heading = page.locator(".comparison td").first.evaluate("cell => getComputedStyle(cell, '::before').content")
    assert (own_heading == '"tasks"') != page.locator(".comparison thead").first.is_visible()


@pytest.mark.parametrize("days", [2, 3, 7, 9, 17, 30])
def test_the_axis_of_several_days_has_dates_that_do_not_overlap(folder, visit, days):
    write(folder / "a.jsonl", task(1), task(2, hour=24 * days))
    ticks = chart(visit("stats", width=390), "Tasks").locator(".times span").all()
    boxes = [tick.bounding_box() for tick in ticks]

    assert len(ticks) >= 2 and all(re.fullmatch(r"(Nov|Dec) \d+", tick.inner_text()) for tick in ticks)
    assert all(left["x"] + left["width"] < right["x"] for left, right in pairwise(boxes))


def test_many_warnings_are_folded_on_the_screen_and_open_in_print(folder, visit):
    write(folder / "a.jsonl", task(1))
    for number in range(30):
        (folder / f"cut-{number}.jsonl").write_text('{"resourceSpans": [')
    page = visit("stats")
    notices = page.locator(".notices")
    first_chart = page.locator(".chart").first.bounding_box()

    assert notices.inner_text() == "These figures cover only part of the data"
    assert first_chart["y"] + first_chart["height"] < page.viewport_size["height"]
    page.emulate_media(media="print")
    assert "cut-0.jsonl" in notices.inner_text()
    page.emulate_media(media="screen")
    notices.locator("summary").click()
    assert "cut-0.jsonl" in notices.inner_text()


def test_a_killed_task_is_counted_as_unfinished(folder, cli, visit):
    write(folder / "a.jsonl", task(1), task(2, has_root=False))
    page = visit("stats", "--by", "day")

    assert tiles(page)["Tasks"] == ["2", "1 unfinished"]
    assert table(page, "The charts as a table")[0][-1] == "2 (1 unfinished)"
    assert "unfinished" in chart(page, "Tasks").locator(".legend").inner_text()
    assert page.locator("td[data-heading=unfinished]").inner_text().startswith("50.0% (1 of 2)")
    assert "$0.0030+" in page.locator(".ranked > summary").inner_text() and "$0.0030+" in cli("list", "--worst", 1).text
