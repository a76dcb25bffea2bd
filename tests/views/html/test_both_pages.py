"""What holds for the trace page and the report alike."""

import pytest
from support.runs import support

import taskspan

pytestmark = pytest.mark.any_version

MARKUP = "\"'></script><img src=x.png onerror=alert(1)> {{7*7}}"
AWKWARD = f"\x1b[2J\u202e{MARKUP}"
COMMANDS = [["show", "last"], ["stats", "--by", "label:tenant"]]

# The smallest ratio of brightness between a text and what is behind it, as WCAG defines it.
LEAST_CONTRAST = """() => {
  const light = (colour) => {
    const [r, g, b] = colour.match(/[\\d.]+/g).map(v => v / 255).map(v => v <= .04045 ? v / 12.92 : ((v + .055) / 1.055) ** 2.4);
    return .2126 * r + .7152 * g + .0722 * b + .05;
  };
  const behind = (each) => {
    const colour = getComputedStyle(each).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(each.parentElement) : colour;
  };
  const texts = [...document.querySelectorAll("main *")].filter(each => !each.children.length && each.textContent.trim());
  const ratios = texts.map(each => light(getComputedStyle(each).color) / light(behind(each)));
  return Math.min(...ratios.map(ratio => Math.max(ratio, 1 / ratio)));
}"""  # noqa: E501


def awkward():
    ids = {"task_id": AWKWARD, "user_id": AWKWARD, "conversation_id": AWKWARD, "labels": {"tenant": AWKWARD}}
    with taskspan.agent(AWKWARD, brief={AWKWARD: "宽" * 200}, **ids):
        support(AWKWARD, AWKWARD, answer=f"{'x' * 300} {AWKWARD}", system=AWKWARD)
        with pytest.raises(ValueError):
            taskspan.tool(name=AWKWARD)(int)(AWKWARD)
        taskspan.score("<img>", False, comment=AWKWARD, scorer=AWKWARD)


def open_all(page):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_users_text_stays_text_and_fits_any_window(trace, visit, command):
    trace(awkward)
    page = visit(*command)
    open_all(page)

    for place in (".facts", ".conversation", ".step.failed"):
        assert f"\\x1b[2J\\u202e{MARKUP}" in page.locator(place).inner_text()
    assert not set("\x1b\u202e") & set(page.content())
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)
    for width in (1200, 900, 600, 340):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        edges = "each => each.map(one => one.getBoundingClientRect().right)"
        assert max(page.locator(".value, summary > *, .bubble, .remark, .badge").evaluate_all(edges)) <= width


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_text_is_legible_in_light_and_dark(trace, visit, command):
    trace(awkward)
    page, backgrounds = visit(*command), set()
    open_all(page)
    page.get_by_role("searchbox").fill("onerror")

    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
    assert len(backgrounds) == 2


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_task_shows_its_user_labels_and_scores(trace, visit, command):
    def work():
        run = support(user_id="ada", conversation_id="chat-1", labels={"tenant": "acme", "seats": 3})
        taskspan.score("thumbs", False, task=run, comment="Wrong order", scorer="customer")
        taskspan.score("grade", 0.5, task=run.task_id)

    trace(work)
    page = visit(*command)
    open_all(page)
    facts = page.locator(".facts > div").all()

    assert {each.locator("dt").inner_text(): each.locator("dd").inner_text() for each in facts} == {
        "user": "ada",
        "conversation": "chat-1",
        "seats": "3",
        "tenant": "acme",
        "thumbs": "false by customer: Wrong order",
        "grade": "0.5",
    }
