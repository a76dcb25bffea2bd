"""The report's worst tasks: which steps they keep, the way back to the list, and the command for a whole trace."""

import shlex

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from playwright.sync_api import expect
from support.telemetry import Telemetry

import taskspan

pytestmark = pytest.mark.any_version


@taskspan.tool
def check(number, is_broken):
    if is_broken:
        raise ValueError(f"row {number} is broken")
    return "fine"


def audit(task_id, steps=3, broken=(1,)):
    with pytest.raises(RuntimeError), taskspan.agent("audit", task_id=task_id):
        for number in range(steps):
            try:
                check(number, number in broken)
            except ValueError:
                continue
        raise RuntimeError("the audit failed")


def test_a_long_task_keeps_the_steps_that_failed_in_its_middle(trace, visit):
    trace(audit, "long", 139, (60, 80))
    page = visit("stats")
    page.locator(".ranked > summary").click()
    errors = page.locator(".step.tool.failed > summary").all_inner_texts()
    gaps = [int(text.split()[0]) for text in page.locator(".gap").all_inner_texts()]

    assert len(errors) == 2 and "row 60 is broken" in errors[0] and "row 80 is broken" in errors[1]
    assert (page.locator(".step").count(), len(gaps), sum(gaps)) == (100, 3, 40)


def test_a_task_in_which_every_step_fails_is_still_shortened(trace, cli, tmp_path):
    trace(audit, "long", 139, range(139))
    cli("stats", "--html", "report.html")
    text = (tmp_path / "report.html").read_text()

    assert [f"row {number} is broken" in text for number in (0, 70, 138)] == [True, False, True]


@pytest.mark.parametrize("way_back", ["Back", "Escape"])
def test_back_and_escape_lead_from_a_task_to_the_list(trace, visit, way_back):
    trace(lambda: [audit(f"audit-{number}", 40) for number in range(3)])
    page = visit("stats")
    address = page.url
    first, _, third = page.locator(".ranked").all()

    first.locator("> summary").click()
    third.locator("> summary").click()
    third.locator(".step > summary").last.click()
    assert page.locator(".ranked[open]").count() == 1 and "#task-3" in page.url
    if way_back == "Back":
        page.go_back()
    else:
        page.keyboard.press("Escape")

    expect(page.locator(".ranked[open]")).to_have_count(0)
    expect(third.locator("> summary")).to_be_focused()
    expect(third.locator("> summary")).to_be_in_viewport()
    assert page.url == address


def test_a_tasks_address_opens_it_and_escape_clears_the_search_first(trace, visit):
    trace(lambda: [audit(f"audit-{number}") for number in range(2)])
    page = visit("stats")
    page.goto(f"{page.url}#task-2")
    page.reload()
    box = page.locator("#task-2").get_by_role("searchbox")

    box.fill("broken")
    box.press("Escape")
    expect(box).to_have_value("")
    expect(box).to_be_visible()
    box.press("Escape")
    expect(box).to_be_hidden()


@pytest.mark.parametrize("width", [390, 1024])
def test_the_focus_never_hides_under_the_search_bar(trace, visit, width):
    trace(audit, "long", 60)
    page = visit("stats", width=width)
    page.locator(".ranked > summary").click()
    page.get_by_role("searchbox").fill("fine")
    page.locator(".step > summary").last.focus()
    room_below_the_bar = """() => document.activeElement.getBoundingClientRect().top
        - document.querySelector(".toolbar").getBoundingClientRect().bottom"""

    for _ in range(40):
        page.keyboard.press("Shift+Tab")
        assert page.evaluate(room_below_the_bar) >= 0


def run_offered_command(page, cli):
    program, *arguments = shlex.split(page.locator(".trace > p > code").text_content())
    assert program == "taskspan"
    cli(*arguments)


def test_the_command_for_a_whole_trace_reads_the_same_files_from_any_folder(
    trace, folder, cli, visit, tmp_path, monkeypatch
):
    trace(audit, "moved")
    folder.rename(tmp_path / "Ada's traces")
    page = visit("stats", "--from", "Ada's traces")
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    monkeypatch.chdir(elsewhere)
    run_offered_command(page, cli)

    assert "row 1 is broken" in (elsewhere / "run.html").read_text()


def test_the_command_names_the_back_end_without_its_login(jaeger, cli, visit, workdir):
    otel = Telemetry().instrument(content="masked")
    audit("audit-in-jaeger")
    taskspan.uninstrument()
    spans = otel.spans()
    OTLPSpanExporter(f"{jaeger.otlp_endpoint}/v1/traces").export(spans)
    trace_id = f"{spans[0].context.trace_id:032x}"
    jaeger.wait_for(trace_id, len(spans))
    link = f"{jaeger.url}/trace/{trace_id}".replace("//", "//ada:hunter2@", 1)
    page = visit("stats", "--from", link, "--header", "X-Key: swordfish")
    run_offered_command(page, cli)

    assert "hunter2" not in page.content() and "swordfish" not in page.content()
    assert "row 1 is broken" in (workdir / "run.html").read_text()
