"""The alert rules, and the dashboard's queries over time, run by `promtool test rules`.

A series has one sample a minute: "3x29" is 3 for 30 samples, "0+2x9" climbs by 2, and "_x30" is 30 minutes of nothing.
"""

import re
import shlex
import subprocess

import pytest
import yaml
from support.runs import chat, otlp, write
from support.servers import program
from support.stack import CONFIG, filled_in, panel_queries, promql_example, rules

pytestmark = pytest.mark.any_version

ALERTS = rules("alert")
LOOPS = 'taskspan_symptoms_total{job="bot",taskspan_symptom_name="tool_loop"}'
TOOL_OK = 'taskspan_tool_calls_total{job="bot",gen_ai_tool_name="find",taskspan_tool_outcome="ok"}'
TOOL_FAILED = TOOL_OK.replace('"ok"', '"error"')
COST, TASKS = 'taskspan_task_cost_sum{job="bot"}', 'taskspan_task_cost_count{job="bot"}'
INPUT = 'gen_ai_client_token_usage_sum{job="bot",gen_ai_token_type="input"}'
CACHE_READS = 'taskspan_cache_tokens_total{job="bot",taskspan_cache_type="read"}'

# For each alert: what each counter gains in a healthy minute, and in a bad one.
MINUTES = {
    "TaskspanTurnLimit": {LOOPS.replace("tool_loop", "turn_limit"): (0, 1), LOOPS: (1, 1)},
    "TaskspanMaxTokens": {LOOPS.replace("tool_loop", "max_tokens"): (0, 1), LOOPS: (1, 1)},
    "TaskspanRepeatedFailure": {LOOPS.replace("tool_loop", "repeated_failure"): (0, 1), LOOPS: (1, 1)},
    "TaskspanToolLoop": {LOOPS: (0, 1), LOOPS.replace("tool_loop", "refusal"): (1, 1)},
    "TaskspanToolErrorRate": {TOOL_OK: (17, 0), TOOL_FAILED: (3, 20)},
    "TaskspanCostPerTask": {COST: (9, 3), TASKS: (10, 1)},
    "TaskspanCostPerTaskJump": {COST: (1, 3.3), TASKS: (20, 20)},
    "TaskspanCacheHitRateFalling": {INPUT: (200_000, 200_000), CACHE_READS: (160_000, 0)},
    "TaskspanSpansDropped": {'taskspan_export_dropped_total{job="bot",taskspan_drop_reason="rejected"}': (0, 5)},
    "TaskspanCollectorSpansDropped": {'otelcol_exporter_send_failed_spans{job="collector",exporter="x"}': (0, 5)},
}


def run_promtool(folder, test, rule_files):
    path = folder / "test.yml"
    path.write_text(yaml.safe_dump({"rule_files": rule_files, "tests": [test]}))
    done = subprocess.run([program("promtool"), "test", "rules", path], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def check(tmp_path):
    """Have promtool check a query's value at each given minute. None means no value."""

    def run(series, query, values):
        expectations = [
            {"expr": query, "eval_time": f"{minute}m", "exp_samples": [] if value is None else [{"value": value}]}
            for minute, value in values.items()
        ]
        inputs = [{"series": name, "values": samples} for name, samples in series.items()]
        test = {"interval": "1m", "input_series": inputs, "promql_expr_test": expectations}
        run_promtool(tmp_path, test, [str(CONFIG / "rules.yml")])

    return run


def firing(alert):
    return f'count(ALERTS{{alertname="{alert}",alertstate="firing"}})'


def of_process(series, instance):
    return series.replace("{", f'{{instance="{instance}",')


def test_promtool_accepts_the_config_and_its_rules():
    subprocess.run([program("promtool"), "check", "config", CONFIG / "prometheus.yml"], check=True)


@pytest.mark.parametrize("alert", ALERTS)
def test_alert_is_silent_then_fires_then_clears_for_a_running_service(check, alert):
    series = {
        name: f"0+{good}x60 {60 * good + bad}+{bad}x29 {61 * good + 30 * bad}+{good}x29"
        for name, (good, bad) in MINUTES[alert].items()
    }
    check(series, firing(alert), {30: None, 60: None, 85: 1, 120: None})


@pytest.mark.parametrize("alert", ALERTS)
def test_alert_fires_for_a_one_shot_process_whose_counters_never_move(check, alert):
    series = {}
    for name, (good, bad) in MINUTES[alert].items():
        # A counter that was never added to has no series.
        series |= {of_process(name, "healthy"): f"_x5 {good}x14 stale"} if good else {}
        series |= {of_process(name, "bad"): f"_x60 {bad}x14 stale"} if bad else {}
    check(series, firing(alert), {15: None, 59: None, 66: 1, 80: None})


@pytest.mark.parametrize("alert", ALERTS)
def test_alert_says_what_to_do(alert):
    assert ALERTS[alert]["annotations"].keys() == {"summary", "action"}


@pytest.mark.parametrize("alert", [alert for alert in ALERTS if "Dropped" not in alert])
def test_alert_about_tasks_ends_with_a_command_that_runs(cli, folder, alert):
    write(folder / "other.json", otlp(chat(1)))
    _, command = ALERTS[alert]["annotations"]["action"].split("List the tasks with: taskspan ")
    command = re.sub("{{.*?}}", "bot", command).replace("http://localhost:16686", "traces")

    assert isinstance(cli.json(*shlex.split(command)), list)


def test_a_command_names_the_service_without_its_namespace_and_as_one_word(tmp_path):
    labels = {"job": "shop/bot $(x)'; y", "taskspan_symptom_name": "tool_loop"}
    series = LOOPS.replace("bot", labels["job"])
    annotations = {
        "summary": f"{labels['job']}: an agent repeats one tool call (1 in 15 minutes)",
        "action": re.sub("{{.*}}", "bot $(x); y", ALERTS["TaskspanToolLoop"]["annotations"]["action"]),
    }
    alerts = [{"exp_labels": labels | {"severity": "warning"}, "exp_annotations": annotations}]
    test = {
        "input_series": [{"series": series, "values": "1x5"}],
        "alert_rule_test": [{"eval_time": "3m", "alertname": "TaskspanToolLoop", "exp_alerts": alerts}],
    }
    run_promtool(tmp_path, test, [str(CONFIG / "rules.yml")])


@pytest.mark.parametrize(
    ("series", "growth"),
    [
        pytest.param({"a": "7x59 9x9"}, 2, id="an old count is not counted again"),
        pytest.param({"a": "7x19 stale _x39 7x9"}, 0, id="nor after a gap in scraping"),
        pytest.param({"a": "7x59 2x9"}, 2, id="a counter that went back to zero"),
        pytest.param({"a": "7x55 8 stale", "b": "_x60 3x9"}, 4, id="a restart as a new series"),
        pytest.param({"a": "_x56 1 stale", "b": "_x58 1 stale", "c": "_x60 1x9"}, 3, id="several one-shot processes"),
    ],
)
def test_growth_is_counted_once_and_exactly(check, series, growth):
    series = {of_process(LOOPS, instance): values for instance, values in series.items()}
    check(series, "sum(agent:taskspan_symptoms:increase15m)", {65: growth})


@pytest.mark.parametrize(
    ("alert", "series"),
    [
        pytest.param("TaskspanToolErrorRate", {TOOL_OK: "_x30 1x30", TOOL_FAILED: "_x30 2x30"}, id="few tool calls"),
        pytest.param("TaskspanCacheHitRateFalling", {INPUT: "0+200000x60"}, id="a service with no cache"),
        pytest.param("TaskspanCacheHitRateFalling", {INPUT: "900000x60", CACHE_READS: "800000x60"}, id="idle"),
        pytest.param("TaskspanCostPerTask", {COST: "50x60", TASKS: "5x60"}, id="costly tasks long ago"),
        pytest.param("TaskspanCostPerTaskJump", {COST: "_x30 0+9x30", TASKS: "_x30 0+20x30"}, id="a new agent"),
        pytest.param("TaskspanCostPerTaskJump", {COST: "1x29 9x30", TASKS: "50x29 53x30"}, id="a few costly tasks"),
        pytest.param("TaskspanCostPerTaskJump", {COST: "0+1x29 39+10x30", TASKS: "0+9x29 351+90x30"}, id="more tasks"),
    ],
)
def test_alert_is_silent_without_evidence(check, alert, series):
    check(series, firing(alert), {40: None, 55: None})


def test_mean_score_counts_only_the_window_although_the_sum_falls(check):
    labels = '{job="bot",gen_ai_evaluation_name="mood"}'
    series = {f"taskspan_score_sum{labels}": "9x59 5x9", f"taskspan_scores_total{labels}": "3x59 5x9"}
    check(series, f"sum({filled_in(panel_queries()['Mean score'], '15m')})", {50: None, 65: -2})


def test_the_months_cost_in_the_docs_counts_each_dollar_of_the_month_once(tmp_path):
    """Here a series has one sample an hour. The month is from the end of day 9 to the end of day 40."""
    cost = 'taskspan_cost_total{job="bot",taskspan_label_tenant="acme"}'
    processes = {
        "always running": "0+1x1200",
        "ended before the month": "500x100",
        "restarted in the month": "0+2x300",
        "reported once": "_x500 50",
        "began after the month": "_x1000 900",
    }
    inputs = [{"series": of_process(cost, name), "values": values} for name, values in processes.items()]
    expected = {"labels": '{job="bot",taskspan_label_tenant="acme"}', "value": 31 * 24 + 2 * (300 - 9 * 24) + 50}
    query = {"expr": promql_example("taskspan_label_tenant"), "eval_time": "40d", "exp_samples": [expected]}
    run_promtool(tmp_path, {"interval": "1h", "input_series": inputs, "promql_expr_test": [query]}, [])
