"""The UI config, on Jaeger 1.31: a Jaeger 2 that is built from its Go module has no UI."""

import pytest
from playwright.sync_api import sync_playwright
from support.servers import program
from support.stack.jaeger_1 import running_jaeger_1

pytestmark = pytest.mark.any_version

NO_OTHER_HOST = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"  # The UI asks one for a font.


def test_ui_shows_cost_stop_reason_and_tokens_first(run_demo):
    chromium = program("chromium")
    with running_jaeger_1() as jaeger, sync_playwright() as playwright:
        demo = run_demo(jaeger.otlp_endpoint, jaeger.url)
        page = playwright.chromium.launch(executable_path=chromium, args=[NO_OTHER_HOST]).new_page()
        page.goto(f"{jaeger.url}/trace/{demo.trace_id}")
        page.get_by_text("chat claude-sonnet-4-6").first.click()
        page.get_by_text("Tags:").click()
        names = page.locator(".KeyValueTable--keyColumn")
        names.first.wait_for()
        assert names.all_inner_texts()[:4] == [
            "taskspan.cost.usd",
            "anthropic.message.stop_reason",
            "gen_ai.usage.input_tokens",
            "gen_ai.usage.output_tokens",
        ]
