"""What holds for each of the Collector's files."""

import functools
import subprocess

import pytest
from support.servers import clean_environment, program
from support.stack import CONFIG, config

pytestmark = pytest.mark.any_version

# Each list is one Collector's files, in the order in which it merges them.
COLLECTORS = [
    ["collector.yaml"],
    ["collector.yaml", "collector-tempo.yaml"],
    ["gateway-balancer.yaml"],
    ["gateway-sampler.yaml"],
]


def merged(base, overlay):
    if isinstance(base, dict) and isinstance(overlay, dict):
        return base | {key: merged(base.get(key), value) for key, value in overlay.items()}
    return overlay


@pytest.fixture(params=COLLECTORS, ids="+".join)
def collector(request):
    return functools.reduce(merged, map(config, request.param))


@pytest.mark.parametrize("kind", ["receivers", "processors", "exporters"])
def test_pipelines_use_exactly_the_components_defined(collector, kind):
    used = {name for pipeline in collector["service"]["pipelines"].values() for name in pipeline[kind]}
    assert used == collector[kind].keys()


def test_spans_wait_on_disk_until_delivered_in_batches_under_4_mib(collector):
    pipelines = [each for name, each in collector["service"]["pipelines"].items() if name.startswith("traces")]
    assert {pipeline["processors"][0] for pipeline in pipelines} == {"memory_limiter"}
    for exporter in (collector["exporters"][name] for pipeline in pipelines for name in pipeline["exporters"]):
        queue = exporter["sending_queue"]
        assert queue["storage"] in collector["service"]["extensions"]
        assert queue["batch"]["sizer"] == "bytes"
        assert queue["batch"]["max_size"] < 4 * 2**20
        assert exporter["retry_on_failure"]["max_elapsed_time"] == "0s"


def test_every_file_has_the_same_redaction_and_start_label():
    local, balancer, snippet = (
        config(name)["processors"] for name in ["collector.yaml", "gateway-balancer.yaml", "existing-collector.yaml"]
    )
    assert local["redaction"] == balancer["redaction"] == snippet["redaction/taskspan"]
    assert local["transform/started"] == balancer["transform/started"] == snippet["transform/started"]


def test_the_collector_accepts_the_files_of_the_full_compose_stack(tmp_path):
    files = [f"--config=file:{CONFIG / name}" for name in ["collector.yaml", "collector-tempo.yaml"]]
    variables = clean_environment() | {"COLLECTOR_DATA": str(tmp_path)}
    subprocess.run([program("otelcol"), "validate", *files], env=variables, check=True)


def test_tempo_finds_a_span_however_late_it_arrives_within_its_retention():
    tempo = config("tempo.yaml")
    slack = tempo["live_store"]["wal"]["ingestion_time_range_slack"]
    assert slack == tempo["backend_worker"]["compaction"]["block_retention"]
