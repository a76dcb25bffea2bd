"""Tasks at chosen times for the report of `stats --html`, and readers of its page."""

from support.runs import chat, otlp, span

NOON = 1_699_963_200
"""2023-11-14 12:00 UTC."""


def task(number, *, hour=0, tokens=1000, turns=1, tools=(), has_root=True, model="claude-sonnet-4-6", **attributes):
    """A thousand tokens cost $0.003. `tools` says of each tool call whether it failed."""
    # Ids that are all small would look sampled.
    shared = {"trace": f"{number:04x}".ljust(32, "f"), "at": NOON + int(hour * 3600), "taskspan.task.id": f"t{number}"}
    root = [span(1, **shared, **attributes, **{"gen_ai.operation.name": "invoke_agent"})] if has_root else []
    calls = [chat(10 + turn, 1, tokens, model, **shared) for turn in range(turns)]
    for index, failed in enumerate(tools):
        tool = {"gen_ai.operation.name": "execute_tool", "taskspan.tool.is_error": str(failed).lower()}
        calls.append(span(5000 + index, 1, "execute_tool track", **shared, **tool))
    return otlp(*root, *calls)


def table(page, name):
    rows = page.locator(f"table[aria-label='{name}'] tbody tr")
    texts = rows.evaluate_all("rows => rows.map(row => [...row.cells].map(cell => cell.textContent))")
    return [[" ".join(text.split()) for text in row] for row in texts]


def chart(page, title):
    return page.locator(".chart", has=page.get_by_text(title, exact=True))


def tiles(page):
    texts = page.locator("main > .tiles > div").all_inner_texts()
    return {name: rest for name, *rest in (text.split("\n") for text in texts)}


def scored(document, **scores):
    """Add scores to a task. Each value is a boolean."""
    spans = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    root = spans[0]
    start = int(root["startTimeUnixNano"]) // 10**9
    for number, (name, value) in enumerate(scores.items(), start=9000):
        attributes = {
            "gen_ai.evaluation.name": name,
            "gen_ai.evaluation.score.value": int(value),
            "gen_ai.evaluation.score.label": "pass" if value else "fail",
        }
        spans.append(span(number, 1, f"score {name}", root["traceId"], start, **attributes))
    return document
