"""Redaction and the `started` label: in the stack, and merged into a plain config from existing-collector.yaml."""

import json
import re

import pytest
import yaml
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import Resource
from support import ROOT
from support.jaeger import tags_of
from support.servers import fetch
from support.stack import CONFIG, Stack

from taskspan import semconv

pytestmark = pytest.mark.any_version

SECRETS = [
    "jane.doe@example.com",
    "4111 1111 1111 1111",
    "sk-ant-api03-" + "x" * 30,
    "AKIA" + "A" * 16,
    "Bearer " + "x" * 30,
]


def plain_config(stack):
    return {
        "receivers": {"otlp": {"protocols": {"grpc": {"endpoint": stack.address("COLLECTOR_GRPC_PORT")}}}},
        "processors": {"memory_limiter": {"check_interval": "1s", "limit_mib": 1000}},
        "exporters": {
            "otlp_grpc": {"endpoint": stack.address("JAEGER_GRPC_PORT"), "tls": {"insecure": True}},
            "prometheus": {"endpoint": stack.address("COLLECTOR_METRICS_PORT")},
        },
        "service": {
            "pipelines": {
                "traces": {"receivers": ["otlp"], "exporters": ["otlp_grpc"]},
                "metrics": {"receivers": ["otlp"], "exporters": ["prometheus"]},
            },
            "telemetry": {"metrics": {"level": "none"}},
        },
    }


@pytest.fixture(scope="module", params=["collector.yaml", "existing-collector.yaml"])
def collector_file(request):
    return CONFIG / request.param


@pytest.fixture(scope="module")
def stack(collector_file, tmp_path_factory):
    stack, files = Stack(tmp_path_factory.mktemp("stack")), [collector_file]
    if collector_file.name == "existing-collector.yaml":
        (pipelines,) = re.findall(
            r"```yaml\n(service:.*?)```", (ROOT / "docs/reference/fleet.md").read_text(), re.DOTALL
        )
        files += [stack.write("plain.yaml", plain_config(stack)), stack.write("docs.yaml", yaml.safe_load(pipelines))]
    with stack.server("jaeger"), stack.collector(*files):
        yield stack


@pytest.fixture
def stored(stack, jaeger, service):
    """Gives what Jaeger holds of some attributes."""

    def send(attributes):
        # With raw content the exporter changes nothing, so every change is the Collector's.
        otel = service(stack.url("COLLECTOR_GRPC_PORT"), "grpc", content="raw")
        otel.tracer.start_span("request", attributes=attributes).end()
        otel.provider.force_flush()
        (span,) = jaeger.wait_for_spans(otel.spans()).values()
        return {name: value for name, value in tags_of(span).items() if name in attributes}

    return send


def test_a_value_is_masked_and_json_stays_valid_even_inside_json(stored):
    cases = [(before, secret) for before in ["", "to ", "line\n", "cell\t", 'say "', "é "] for secret in SECRETS]
    once = json.dumps([f"{before}{secret} end" for before, secret in cases])
    found = stored({"once": once, "twice": json.dumps(once)})

    # A line break or tab just before the match goes with it.
    expected = [before.rstrip("\n\t") + "**** end" for before, _ in cases]
    assert json.loads(found["once"]) == json.loads(json.loads(found["twice"])) == expected


def test_credential_keys_are_masked_and_none_of_ours(stored):
    names = [value for name, value in vars(semconv).items() if name.isupper() and "." in str(value)]
    ours = dict.fromkeys(names, 4111)
    theirs = ["http.request.header.authorization", "http.request.header.x-api-key", "db.password", "access_token"]
    assert semconv.GEN_AI_USAGE_INPUT_TOKENS in ours
    for part in [dict(list(ours.items())[at : at + 100]) for at in range(0, len(ours), 100)]:  # A span holds 128.
        assert stored(part | dict.fromkeys(theirs, "hunter2")) == part | dict.fromkeys(theirs, "****")


def test_model_names_ids_labels_and_numbers_are_left_alone(stored):
    attributes = {
        "model": "claude-sonnet-4-5@20250929",
        "id": "12345678-1234-1234-1234-123456789012",
        "words": "task-list-for-the-customer-support-queue",
        "numbers": '{"created":1798225494526032,"input_tokens":4111}',
        semconv.TASKSPAN_TASK_ID: "1111-2222-3333-4444",
        semconv.GEN_AI_CONVERSATION_ID: "thread-7@mail.example.com",
        "user.id": "jane.doe@example.com",
        "taskspan.label.api_key_tier": "gold",
    }
    assert stored(attributes) == attributes


def test_two_processes_with_one_name_do_not_overwrite_each_others_counts(stack):
    for _ in range(2):
        reader = PeriodicExportingMetricReader(OTLPMetricExporter(stack.url("COLLECTOR_GRPC_PORT")))
        meters = MeterProvider([reader], Resource({"service.name": "script"}))
        meters.get_meter("taskspan").create_counter("taskspan.cost", "{USD}").add(0.25)
        meters.shutdown()

    page = fetch(f"{stack.url('COLLECTOR_METRICS_PORT')}/metrics").decode()
    assert re.findall(r'(?m)^taskspan_cost_total{.*started="\d{19}".*} (.*)', page) == ["0.25", "0.25"]
