"""A team's ordinary jobs, with a 10% sampler and more tasks than one search gives, from Jaeger and Prometheus alone."""

import csv
import shlex

import pytest
from support import ROOT, example
from support.model_server import model_server
from support.servers import get_json, wait_until
from support.stack import promql_example
from support.stack.prometheus import running_prometheus

import taskspan

pytestmark = pytest.mark.any_version

TASKS = 1050
LOOPING = {str(number) for number in range(0, TASKS, 100)}


@pytest.mark.timeout(900)
def test_from_an_alert_to_its_tasks_their_scores_and_the_bill(cli, stack, jaeger, python):
    collector = stack.url("COLLECTOR_HTTP_PORT")
    source = ("--from", jaeger.url, "--service", "support-bot")

    def with_our_addresses(text):
        return text.replace("http://localhost:4318", collector).replace("http://localhost:16686", jaeger.url)

    def wait_until_stored(service, operation):
        def count():
            return len(get_json(f"{jaeger.url}/api/traces", service=service, operation=operation, limit=2000)["data"])

        wait_until(lambda: count() == TASKS, f"{TASKS} traces with {operation}", timeout=120, pause=3)

    with running_prometheus(stack) as prometheus:
        sampler = {"OTEL_TRACES_SAMPLER": "taskspan", "OTEL_TRACES_SAMPLER_ARG": "0.1"}
        python(ROOT / "tests/support/programs/busy_service.py", collector, str(TASKS), **sampler)
        wait_until_stored("support-bot", "invoke_agent support")
        requests = get_json(f"{jaeger.url}/api/traces", service="support-bot", operation="POST /chat", limit=2000)
        assert 0.05 < len(requests["data"]) / TASKS < 0.15

        prometheus.wait_for(f"agent:taskspan_symptoms:increase15m == {len(LOOPING)}")
        (alert,) = wait_until(lambda: get_json(f"{prometheus.url}/api/v1/alerts")["data"]["alerts"], "an alert")
        assert (alert["labels"]["alertname"], alert["state"]) == ("TaskspanToolLoop", "firing")
        _, command = alert["annotations"]["action"].split("with: taskspan ")
        listed = cli.json(*shlex.split(with_our_addresses(command)))
        assert sorted(task["task_id"] for task in listed) == sorted(LOOPING)

        # The grader has a plain sampler, which would drop nine in ten of its spans.
        sampler["OTEL_TRACES_SAMPLER"] = "traceidratio"
        with model_server() as model:
            grader = with_our_addresses(example("reference/measuring.md", "judge"))
            python("-c", grader, ANTHROPIC_BASE_URL=model, ANTHROPIC_API_KEY="test-key", **sampler)
        wait_until_stored("grader", "score polite")
        tasks = list(taskspan.read(jaeger.url, service="support-bot", since="1h"))
        assert [task.scores for task in tasks] == [{"polite": False}] * TASKS

        rows = list(csv.DictReader(cli("stats", *source, "--by", "label:tenant", "--csv").out.splitlines()))
        prometheus.wait_for(f'sum(taskspan_task_cost_count{{job="support-bot"}}) == {TASKS}')
        metered = prometheus.query(promql_example("taskspan_label_tenant"))

    by_tenant = {labels["taskspan_label_tenant"]: usd for labels, usd in metered if labels["job"] == "support-bot"}
    assert {row["label:tenant"]: float(row["cost_usd"]) for row in rows} == pytest.approx(by_tenant, rel=1e-9)
    assert [(row["tasks"], row["cost_is_lower_bound"]) for row in rows] == [("350", "false")] * 3
