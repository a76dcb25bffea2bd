from dataclasses import asdict

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from taskspan import JSONLExporter


@pytest.fixture
def traces(otel, tmp_path):
    """A folder that gets the spans of `otel` as trace files."""
    otel.provider.add_span_processor(SimpleSpanProcessor(JSONLExporter(tmp_path / "traces")))
    return tmp_path / "traces"


@pytest.fixture
def agrees(otel, traces, cli):
    """Checks that the metrics, `show`, `list` and `stats` all give the totals of a run that is the only task."""

    def check(run):
        totals = asdict(run.totals)
        shown = cli.json("show", run.task_id, "--from", traces)
        (listed,) = cli.json("list", "--from", traces)
        stats = cli.json("stats", "--by", "model", "--from", traces)
        for found in (shown, listed, stats["totals"]):
            assert {name: found[name] or 0 for name in totals} == pytest.approx(totals)
        assert shown["missing_calls"] == 0
        assert sum(group["totals"]["output_tokens"] for group in stats["groups"]) == totals["output_tokens"]

        def measured(name, kind=None):
            points = [each for each in otel.points(name) if kind is None or kind in each.attributes.values()]
            return sum(each.sum if hasattr(each, "sum") else each.value for each in points)

        assert measured("taskspan.cost") == pytest.approx(totals["cost_usd"])
        assert measured("gen_ai.client.token.usage", "input") == totals["input_tokens"]
        assert measured("gen_ai.client.token.usage", "output") == totals["output_tokens"]
        assert measured("taskspan.cache.tokens", "read") == totals["cache_read_tokens"]
        assert measured("taskspan.cache.tokens", "write") == totals["cache_write_tokens"]
        is_exact = not (totals["partial_calls"] or totals["unpriced_calls"])
        assert measured("taskspan.task.cost") == pytest.approx(totals["cost_usd"] if is_exact else 0)
        assert stats["cost_is_lower_bound"] is not is_exact

    return check
