"""Write the Grafana dashboard, whose queries all repeat one long formula."""

import json
from pathlib import Path

from taskspan import semconv

TARGET = Path(__file__).parent.parent / "collector-config" / "grafana" / "taskspan.json"
PROMETHEUS = {"type": "prometheus", "uid": "prometheus"}
TEMPO = {"type": "tempo", "uid": "tempo"}
AGENT, TOOL, MODEL = "gen_ai_agent_name", "gen_ai_tool_name", "gen_ai_request_model"
SCORE, OUTCOME = "gen_ai_evaluation_name", "gen_ai_evaluation_score_label"
LABEL = "taskspan_label_${label}"
RANGE, STEP = "$__range", "$__interval"
GRID_WIDTH = 24


def growth(metric, window, by, where="", may_fall=False):
    """How much a counter grew, the first value of a new series included. rules.yml explains the formula."""
    series = f'{metric}{{job=~"$service"{where and ", " + where}}}'
    now = f"last_over_time({series}[{window}])"
    unless_reset = "" if may_fall else " >= 0"
    return f"sum by ({by}) ({now} - last_over_time({series}[1d] offset {window}){unless_reset} or {now})"


def mean(histogram, window, by=""):
    return f"{growth(f'{histogram}_sum', window, by)} / ({growth(f'{histogram}_count', window, by)} > 0)"


def share(part, whole):
    """A part that has no series yet is 0, and a whole of 0 gives no value."""
    return f"({part} or 0 * {whole}) / ({whole} > 0)"


def p95(histogram, by):
    return f"histogram_quantile(0.95, {growth(f'{histogram}_bucket', STEP, f'le, {by}')}) >= 0"


def tool_error_rate(window, by=""):
    calls = "taskspan_tool_calls_total"
    return share(growth(calls, window, by, 'taskspan_tool_outcome="error"'), growth(calls, window, by))


def cache_hit_rate(window, by):
    read = growth("taskspan_cache_tokens_total", window, by, 'taskspan_cache_type="read"')
    return share(read, growth("gen_ai_client_token_usage_sum", window, by, 'gen_ai_token_type="input"'))


def mean_score(window, by):
    """Scores that are words have no sum, and are left out of the count. A negative score makes the sum fall."""
    sums = growth("taskspan_score_sum", window, f"{by}, {OUTCOME}", may_fall=True)
    count = growth("taskspan_scores_total", window, f"{by}, {OUTCOME}")
    return f"sum by ({by}) ({sums}) / (sum by ({by}) ({count} and {sums}) > 0)"


def stat(title, description, unit, query):
    return {
        "type": "stat",
        "title": title,
        "description": description,
        "datasource": PROMETHEUS,
        "targets": [{"refId": "A", "expr": query, "instant": True, "range": False}],
        "fieldConfig": {
            "defaults": {"unit": unit, "color": {"mode": "fixed", "fixedColor": "text"}},
            "overrides": [],
        },
    }


def graph(title, description, unit, query, by, bars=False, negative=False):
    style = {"drawStyle": "bars", "fillOpacity": 80, "stacking": {"mode": "normal"}}
    legend = " ".join("{{" + label + "}}" for label in by.split(", "))
    axis = {} if negative else {"min": 0}
    return {
        "type": "timeseries",
        "title": title,
        "description": description,
        "datasource": PROMETHEUS,
        "interval": "1m",
        "maxDataPoints": 120,
        "targets": [{"refId": "A", "expr": query, "legendFormat": legend, "exemplar": True}],
        "fieldConfig": {
            "defaults": {"unit": unit, **axis, "custom": style if bars else {"showPoints": "always"}},
            "overrides": [],
        },
    }


def latency(title, histogram, by):
    return graph(f"{title}, p95", "Estimated from the histogram's buckets.", "s", p95(histogram, by), by)


def counts(title, description, unit, counter, by):
    return graph(title, description, unit, growth(counter, STEP, by), by, bars=True)


def cost_by_model():
    by = "gen_ai_response_model"
    query = growth("taskspan_cost_total", STEP, by, 'taskspan_charge_name=""')
    return graph("Cost by model", "Priced calls only, without your own charges.", "currencyUSD", query, by, bars=True)


def tasks_with_symptoms():
    names = [value for name, value in vars(semconv).items() if name.startswith("TASKSPAN_SYMPTOM_NAME_")]
    any_symptom = " || ".join(f"span.{semconv.TASKSPAN_SYMPTOM}.{name} = true" for name in names)
    columns = [
        semconv.TASKSPAN_TASK_ID,
        semconv.TASKSPAN_SYMPTOMS,
        semconv.TASKSPAN_TOTAL_COST_USD,
        semconv.TASKSPAN_TOTAL_TURNS,
    ]
    selected = ", ".join(f"span.{column}" for column in columns)
    query = f"{{ span.{semconv.TASKSPAN_AGENT_DEPTH} = 0 && ({any_symptom}) }} | select({selected})"
    return {
        "type": "table",
        "title": "Tasks with symptoms",
        "description": "Up to 50 tasks, of all services. Tempo's search leaves out the last 30 seconds.",
        "datasource": TEMPO,
        "targets": [
            {"refId": "A", "queryType": "traceql", "query": query, "tableType": "spans", "limit": 50, "filters": []}
        ],
    }


def rows():
    """Each row's height and panels."""
    cost = "Mean over the tasks that ended. A task with an unpriced call is left out."
    turns = "Mean number of model calls in the tasks that ended, subagents included."
    errors = "The share of tool calls that failed."
    cache = "The share of input tokens that were read from the prompt cache."
    labelled = "By the label chosen above, which the service must name in metric_labels."
    score = "Booleans count as 1 and 0. A score that is given again counts again."
    by_label = f"{SCORE}, {LABEL}"
    yield (
        4,
        stat("Cost per task", cost, "currencyUSD", mean("taskspan_task_cost", RANGE)),
        stat("Turns per task", turns, "short", mean("taskspan_task_turns", RANGE)),
        stat("Tool error rate", errors, "percentunit", tool_error_rate(RANGE)),
    )
    yield (
        8,
        graph("Cost per task by agent", cost, "currencyUSD", mean("taskspan_task_cost", STEP, AGENT), AGENT),
        graph("Turns per task by agent", turns, "short", mean("taskspan_task_turns", STEP, AGENT), AGENT),
        graph("Tool error rate by tool", errors, "percentunit", tool_error_rate(STEP, TOOL), TOOL),
    )
    yield (
        8,
        latency("Task duration", "taskspan_task_duration_seconds", AGENT),
        latency("Model call duration", "gen_ai_client_operation_duration_seconds", MODEL),
        latency("Time to first chunk", "gen_ai_client_operation_time_to_first_chunk_seconds", MODEL),
        latency("Tool duration", "gen_ai_execute_tool_duration_seconds", TOOL),
    )
    yield (
        8,
        graph("Cache hit rate", cache, "percentunit", cache_hit_rate(STEP, MODEL), MODEL),
        counts("Cache tokens", "Reads and writes.", "short", "taskspan_cache_tokens_total", "taskspan_cache_type"),
        cost_by_model(),
    )
    yield (
        8,
        counts("Cost by label", labelled, "currencyUSD", "taskspan_cost_total", LABEL),
        graph("Cost per task by label", labelled, "currencyUSD", mean("taskspan_task_cost", STEP, LABEL), LABEL),
        graph("Mean score by label", labelled, "short", mean_score(STEP, by_label), by_label, negative=True),
    )
    yield (
        8,
        graph("Mean score", score, "short", mean_score(STEP, SCORE), SCORE, negative=True),
        counts(
            "Scores given", "By name, and by outcome or word.", "short", "taskspan_scores_total", f"{SCORE}, {OUTCOME}"
        ),
    )
    yield (
        8,
        counts("Symptoms", "Signs of a run going wrong.", "short", "taskspan_symptoms_total", "taskspan_symptom_name"),
        counts("Dropped spans", "Empty is good.", "short", "taskspan_export_dropped_total", "taskspan_drop_reason"),
    )
    yield 10, tasks_with_symptoms()


def dashboard():
    panels, top = [], 0
    for height, *row in rows():
        width = GRID_WIDTH // len(row)
        for column, panel in enumerate(row):
            place = {"x": column * width, "y": top, "w": width, "h": height}
            panels.append({"id": len(panels) + 1, "gridPos": place, **panel})
        top += height
    service = {
        "name": "service",
        "label": "Service",
        "type": "query",
        "datasource": PROMETHEUS,
        "query": "label_values(gen_ai_client_operation_duration_seconds_count, job)",
        "refresh": 2,
        "multi": True,
        "includeAll": True,
        "allValue": ".+",
        "current": {"text": "All", "value": "$__all"},
    }
    label = {
        "name": "label",
        "label": "Label",
        "type": "query",
        "datasource": PROMETHEUS,
        "query": "label_names()",
        "regex": "/^taskspan_label_(.+)$/",
        "refresh": 2,
    }
    return {
        "uid": "taskspan",
        "title": "Agent tasks",
        "schemaVersion": 41,
        "time": {"from": "now-1h", "to": "now"},
        "refresh": "30s",
        "annotations": {"list": []},
        "templating": {"list": [service, label]},
        "panels": panels,
    }


if __name__ == "__main__":
    TARGET.write_text(json.dumps(dashboard(), indent=2) + "\n")
