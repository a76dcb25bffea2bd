"""The compose files, as Compose itself resolves them. That needs no Docker engine."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from support import ROOT
from support.servers import program
from support.stack import config, dashboard, launcher

pytestmark = pytest.mark.any_version

PLAIN, FULL = [], ["-f", "docker-compose.yml", "-f", "docker-compose.full.yml"]


def resolve(arguments):
    command = [program("docker-compose"), *arguments, "config", "--format", "json"]
    return json.loads(subprocess.run(command, cwd=ROOT, check=True, capture_output=True).stdout)["services"]


def mounts(service, kind):
    return {each["target"]: each["source"] for each in service["volumes"] if each["type"] == kind}


@pytest.fixture(scope="module", params=[PLAIN, FULL], ids=["plain", "full"])
def services(request):
    return resolve(request.param)


def test_plain_is_collector_and_jaeger_and_full_adds_three():
    assert resolve(PLAIN).keys() == {"collector", "jaeger", "own-volumes"}
    assert resolve(FULL).keys() - resolve(PLAIN).keys() == {"tempo", "prometheus", "grafana"}


def test_every_port_is_published_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_each_published_port_is_one_that_the_files_listen_on_and_make_stack_has_too():
    services = resolve(FULL)
    for name in ["collector", "jaeger"]:
        listening = re.findall(r"0\.0\.0\.0:(\d+)", json.dumps(config(f"{name}.yaml")))
        assert {str(port["target"]) for port in services[name]["ports"]} <= set(listening)
    published = {
        int(port["published"]) for name in ["collector", "jaeger", "prometheus"] for port in services[name]["ports"]
    }
    assert published <= set(launcher.PORTS.values())


def test_each_mounted_file_exists_and_each_config_argument_is_mounted(services):
    for service in services.values():
        files = mounts(service, "bind")
        assert [source for source in files.values() if not Path(source).is_file()] == []
        assert {word.split("=")[1] for word in service.get("command") or [] if "config" in word} <= files.keys()


def test_no_file_points_at_a_service_that_is_not_started(services):
    files = [Path(source) for service in services.values() for source in mounts(service, "bind").values()]
    text = json.dumps([config(path) for path in files])
    hosts = set(re.findall(r'["/]([a-z]+):\d{4}\b', text))
    assert "jaeger" in hosts
    assert hosts <= services.keys()


def test_queue_and_traces_are_written_to_volumes():
    services = resolve(FULL)
    badger = config("jaeger.yaml")["extensions"]["jaeger_storage"]["backends"]["main"]["badger"]
    blocks = config("tempo.yaml")["storage"]["trace"]
    folders = {
        "collector": [config("collector.yaml")["extensions"]["file_storage"]["directory"]],
        "jaeger": badger["directories"].values(),
        "tempo": [blocks["wal"]["path"], blocks["local"]["path"]],
    }
    assert badger["ephemeral"] is False
    for name, paths in folders.items():
        (volume,) = mounts(services[name], "volume")
        assert all(Path(path).is_relative_to(volume) for path in paths)


def test_grafana_finds_the_dashboard_and_its_data_sources():
    (provider,) = config("grafana/dashboards.yaml")["providers"]
    assert f"{provider['options']['path']}/taskspan.json" in mounts(resolve(FULL)["grafana"], "bind")
    provisioned = {(each["type"], each["uid"]) for each in config("grafana/datasources.yaml")["datasources"]}
    assert {(panel["datasource"]["type"], panel["datasource"]["uid"]) for panel in dashboard()["panels"]} == provisioned
