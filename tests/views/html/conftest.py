import pytest
from playwright.sync_api import sync_playwright
from support.servers import program

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]


# Not for the session: Playwright keeps an event loop running, which other tests' `asyncio.run` cannot have.
@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture
def visit(browser, cli, tmp_path):
    """Runs a command with `--html` and opens its page. Any request, dialog or script error fails the test."""
    pages, problems = [], []

    def visit(*command, width=1200, **options):
        path = tmp_path / f"page-{len(pages)}.html"
        cli(*command, "--html", path)
        page = browser.new_page(viewport={"width": width, "height": 800}, **options)
        pages.append(page)
        page.on("request", lambda request: request.url == path.as_uri() or problems.append(request.url))
        page.on("dialog", lambda dialog: (problems.append("a dialog"), dialog.dismiss()))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda message: problems.append(message.text))
        page.goto(path.as_uri())
        return page

    yield visit
    for page in pages:
        page.close()
    assert not problems
