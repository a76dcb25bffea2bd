"""Every metric, label and attribute in the stack's files is one that the conventions define."""

import re
import runpy

import pytest
import yaml
from support import ROOT
from support.stack import CONFIG, config, dashboard, panel_queries, rules
from support.stack.prometheus import prometheus_name

from taskspan import semconv

pytestmark = pytest.mark.any_version

CONSTANTS = {name: value for name, value in vars(semconv).items() if name.isupper() and isinstance(value, str)}
OURS = r"(?<![\w:])(?:taskspan|gen_ai)_\w+(?![\w:])"
QUERIES = panel_queries() | {name: rule["expr"] for name, rule in (rules("record") | rules("alert")).items()}


def allowed_values(label):
    return {value for name, value in CONSTANTS.items() if name.startswith(f"{label.upper()}_")}


def labels_by_series():
    found = {}
    for metric in yaml.safe_load((ROOT / "src/taskspan/semconv/registry/metrics.yaml").read_text())["groups"]:
        counter = metric["instrument"] == "counter"
        name = prometheus_name(metric["metric_name"], metric["unit"], counter)
        labels = {prometheus_name(each["ref"]) for each in metric["attributes"]}
        if "taskspan_label" in labels:
            labels.add("taskspan_label_")  # In a query, the dashboard's variable follows.
        for suffix in ["_sum", "_count", "_bucket"] if metric["instrument"] == "histogram" else [""]:
            found[name + suffix] = labels
    for name, rule in rules("record").items():
        found[name] = set(re.search(r"sum by \((.*?)\)", rule["expr"])[1].split(", "))
    return found | {"otelcol_exporter_send_failed_spans": {"exporter"}}


LABELS = labels_by_series()


@pytest.mark.parametrize("title", QUERIES)
def test_query_uses_real_metrics_with_their_own_labels(title):
    query = QUERIES[title]
    series = set(re.findall(r"[\w:]+", query)) & LABELS.keys()
    assert series
    assert set(re.findall(r"\w+:\w+:\w+", query)) <= series
    for name, matchers in re.findall(r"([\w:]+){(.*?)}", query):
        assert set(re.findall(OURS, matchers)) <= LABELS[name]
    grouped_by = set(re.findall(OURS, re.sub(r"{.*?}", "", query))) - series
    assert all(grouped_by <= LABELS[name] for name in series)
    for label, value in re.findall(r'(taskspan_\w+)="(\w+)"', query):
        assert value in allowed_values(label)


@pytest.mark.parametrize("name", rules("alert"))
def test_alert_text_shows_only_labels_that_the_alert_has(name):
    alert = rules("alert")[name]
    shown = set(re.findall(r"\$labels\.(\w+)", alert["annotations"]["summary"]))
    assert shown
    assert all(shown <= LABELS[series] for series in re.findall(r"\w+:\w+:\w+", alert["expr"]))


def test_service_list_comes_from_a_real_metric():
    service, _ = dashboard()["templating"]["list"]
    assert re.fullmatch(r"label_values\((\w+), job\)", service["query"])[1] in LABELS


def test_every_attribute_in_the_files_is_registered():
    flags = {f"{semconv.TASKSPAN_SYMPTOM}.{name}" for name in allowed_values("taskspan_symptom_name")}
    text = "\n".join(path.read_text() for path in CONFIG.rglob("*.*"))
    used = set(re.findall(r"\b(?:taskspan|gen_ai|anthropic)(?:\.\w+)+", text))
    assert flags <= used
    prefix_in_jaegers_ui = {"taskspan.total"}
    read_by_langfuse = {"gen_ai.prompt", "gen_ai.usage.cost"}
    assert used - flags - set(CONSTANTS.values()) == prefix_in_jaegers_ui | read_by_langfuse


def test_each_prefix_that_jaeger_lifts_matches_an_attribute():
    prefixes = config("jaeger-ui.json")["topTagPrefixes"]
    assert semconv.TASKSPAN_INPUT_SKIPPED_MESSAGES in prefixes
    assert [each for each in prefixes if not any(name.startswith(each) for name in CONSTANTS.values())] == []


def test_dashboard_file_is_what_its_script_writes():
    assert dashboard() == runpy.run_path(str(ROOT / "scripts/generate_dashboard.py"))["dashboard"]()
