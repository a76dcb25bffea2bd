"""`stats` judges sampling service by service."""

import random

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio
from support.telemetry import Telemetry

import taskspan

pytestmark = pytest.mark.any_version


def serve(folder, service, ratio, tasks):
    otel = Telemetry(resource=Resource({"service.name": service}), sampler=ParentBasedTraceIdRatio(ratio)).instrument()
    for _ in range(tasks):
        with taskspan.agent("support"):
            pass
    taskspan.JSONLExporter(folder).export(otel.spans())
    return len(otel.spans())


def test_a_service_that_keeps_everything_does_not_hide_one_that_samples(cli, folder):
    random.seed(1)
    kept = serve(folder, "web", 0.1, 200) + serve(folder, "nightly", 1, 5)

    stats = cli.json("stats")
    assert stats["sampled_services"] == {"web": pytest.approx(0.1, rel=0.2)}
    assert stats["sampled_share"] == pytest.approx(kept / 205, rel=0.35)
    assert "The traces of web were sampled" in cli("stats").text
    assert "nightly" not in cli("stats").text


def test_services_with_too_few_traces_are_judged_together(cli, folder):
    random.seed(1)
    for number in range(8):
        while not serve(folder, f"service-{number}", 0.2, 1):
            pass

    assert cli.json("stats")["sampled_services"] == {}
    assert "These traces were sampled" in cli("stats").text
