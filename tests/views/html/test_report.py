"""The report of `stats --html`, in Chromium."""

import pytest
from support.api import Api, ask, message, turn
from support.reports import chart, table, task, tiles
from support.runs import FACT, support, write

import taskspan
from taskspan._reading.stores.files import Files

pytestmark = pytest.mark.any_version


def test_the_charts_have_each_periods_figures(folder, visit):
    first, second = task(1, tools=[True, False, False, False]), task(2, hour=0.5, turns=3)
    write(folder / "a.jsonl", first, second, task(3, hour=23, tokens=1000, tools=[False]))
    page = visit("stats")
    rows = table(page, "The charts as a table")

    assert len(rows) == 24
    assert rows[0] == ["2023-11-14 12:00", "$0.0060", "2.0", "25.0% (1 of 4)", "2"]
    assert rows[1] == ["2023-11-14 13:00", *["no tasks"] * 4]
    assert rows[23] == ["2023-11-15 11:00", "$0.0030", "1.0", "0.0% (0 of 1)", "1"]
    assert tiles(page)["Total cost"] == ["$0.0150"] and tiles(page)["Cost per task"][0] == "$0.0050"

    cost = chart(page, "Cost per task")
    high, low = (bar.bounding_box() for bar in cost.locator(".bar").all())
    tick = cost.get_by_text("$0.006", exact=True).bounding_box()
    assert high["height"] == pytest.approx(2 * low["height"], abs=1)
    assert high["y"] == pytest.approx(tick["y"] + tick["height"] / 2, abs=1)


@pytest.mark.parametrize(
    ("hours", "period"), [(0, "by minute"), (24 * 7, "by 6 hours"), (24 * 30, "by day"), (24 * 365 * 20, "by 52 weeks")]
)
def test_periods_get_longer_with_the_time_covered(folder, visit, hours, period):
    write(folder / "a.jsonl", task(1), task(2, hour=hours))
    page = visit("stats")

    assert period in page.get_by_role("heading", name="Over time").inner_text()
    assert sum(int(row[-1]) for row in table(page, "The charts as a table") if row[-1] != "no tasks") == 2


def test_unknown_costs_and_lower_bounds_show_as_such(folder, visit):
    label = "taskspan.label.tenant"
    write(
        folder / "a.jsonl",
        task(1, **{label: "exact"}),
        task(2, hour=1 / 60, model="unheard-of", **{label: "unpriced"}),
        task(3, hour=2 / 60, has_root=False),
        task(4, hour=3 / 60, **{label: "mixed"}),
        task(5, hour=3 / 60, model="unheard-of", **{label: "mixed"}),
    )
    page = visit("stats", "--by", "label:tenant")
    costs = ["$0.0030", "unpriced", "$0.0030+", "$0.0030 (1 of 2 tasks)"]
    columns = chart(page, "Cost per task").locator(".column").all()

    assert [row[1] for row in table(page, "The charts as a table")] == costs
    assert [[each.locator(mark).count() for mark in (".bar", ".lower-bound", ".unknown")] for each in columns] == [
        [1, 0, 0],
        [0, 0, 1],
        [1, 1, 0],
        [1, 0, 1],
    ]
    assert {row[0]: row[2:4] for row in table(page, "Cost and turns")} == {
        "exact": ["$0.0030", costs[0]],
        "unpriced": ["unpriced", costs[1]],
        "(none)": ["$0.0030+", costs[2]],
        "mixed": ["$0.0030+", costs[3]],
    }
    assert tiles(page)["Total cost"] == ["$0.0090+", "a lower bound"]


def test_the_arrow_keys_give_a_periods_value_in_every_chart(folder, visit):
    write(folder / "a.jsonl", task(1, turns=2), task(2, hour=1 / 60))
    page = visit("stats")

    page.keyboard.press("Tab")
    assert page.locator(".chart output").first.inner_text() == "11-14 12:01: $0.0030"
    page.keyboard.press("ArrowLeft")
    assert page.locator(".chart output").all_inner_texts()[:2] == ["11-14 12:00: $0.0060", "11-14 12:00: 2.0"]


def failing(task_id):
    with pytest.raises(ValueError), taskspan.agent("desk", task_id=task_id, brief=f"Question {task_id}"):
        support()
        raise ValueError("no luck")


def test_the_ten_worst_are_those_of_list_and_open_into_their_traces(trace, cli, visit):
    trace(lambda: [support(), *(failing(f"bad-{number}") for number in range(12))])
    page = visit("stats")
    ids = page.locator(".ranked > summary b").all_inner_texts()

    assert ids == [each["task_id"] for each in cli.json("list", "--worst", "10")] and len(ids) == 10
    second = page.locator(".ranked").nth(1)
    assert "failed: ValueError" in second.inner_text() and f"Question {ids[1]}" in second.inner_text()
    assert FACT not in second.inner_text()

    second.locator("> summary").press("Enter")
    second.get_by_role("searchbox").fill("malaga")
    assert FACT in second.locator(".conversation").inner_text()
    assert page.locator(".step.found").count() == second.locator(".step.found").count() > 0


def test_a_trace_that_goes_while_the_report_is_made_costs_only_its_own_entry(trace, visit, monkeypatch):
    trace(failing, "bad")
    monkeypatch.setattr(Files, "trace", lambda *_: [])
    page = visit("stats")

    assert tiles(page)["Tasks"] == ["1", "1 failed"]
    assert "could not be read" in page.locator(".ranked").text_content()


def test_a_file_of_many_traces_is_read_only_once_more_for_all_the_worst(trace, cli, folder, tmp_path, monkeypatch):
    trace(lambda: [failing(f"bad-{number}") for number in range(3)])
    (tmp_path / "all.jsonl").write_bytes(b"".join(path.read_bytes() for path in folder.glob("*.jsonl")))
    opened, open_file = [], Files._open
    monkeypatch.setattr(Files, "_open", lambda self, path: opened.append(path) or open_file(self, path))
    cli("stats", "--from", tmp_path / "all.jsonl", "--html", tmp_path / "report.html")

    assert len(opened) == 2
    assert all(f"Question bad-{number}" in (tmp_path / "report.html").read_text() for number in range(3))


@pytest.mark.slow
def test_its_size_grows_neither_with_the_tasks_nor_with_their_length(folder, cli, tmp_path):
    def size(tasks, turns):
        many = [task(n, hour=24 * n / tasks, **{"user.id": f"user-{n}"}) for n in range(10, tasks)]
        write(folder / "a.jsonl", task(1, has_root=False, turns=turns), *many)
        cli("stats", "--by", "user", "--html", "report.html")
        return (tmp_path / "report.html").stat().st_size

    assert size(2000, turns=2000) < 1.05 * size(200, turns=200)
    text = (tmp_path / "report.html").read_text()
    assert "100 steps left out" in text and "151 more groups" in text


def test_a_long_conversation_keeps_its_start_and_its_end(trace, cli, tmp_path):
    def work():
        client, messages = (
            Api(*(message(f"answer {n}.") for n in range(120))).client(),
            [{"role": "user", "content": "Go"}],
        )
        with pytest.raises(ValueError), taskspan.agent("talker"):
            for _ in range(120):
                messages += turn(ask(client, messages=messages))
            raise ValueError

    trace(work)
    cli("stats", "--html", "report.html")
    text = (tmp_path / "report.html").read_text()

    assert [f"answer {n}." in text for n in (0, 60, 119)] == [True, False, True]
    assert "21 steps left out" in text and "after the steps that are left out" in text


def test_missing_data_and_the_filter_are_named_on_the_page(folder, visit):
    write(folder / "a.jsonl", task(1, **{"user.id": "ada"}))
    (folder / "b.jsonl").write_text('{"resourceSpans": [{"user.id": "ada"')

    assert "b.jsonl" in visit("stats").locator(".notices").inner_text()
    assert "ada" in visit("stats", "--user", "ada").locator("header").inner_text()
    assert "No tasks" in visit("stats", "--user", "bob").locator("header").inner_text()


def test_the_file_is_private_and_a_bad_path_gets_one_line(folder, cli, tmp_path):
    write(folder / "a.jsonl", task(1))
    cli("stats", "--html", "report.html")

    assert (tmp_path / "report.html").stat().st_mode & 0o077 == 0
    assert "nowhere/report.html" in cli.fails("stats", "--html", "nowhere/report.html")
