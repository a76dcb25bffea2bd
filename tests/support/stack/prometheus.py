"""A real Prometheus for tests, with the project's config and rules."""

import contextlib
from dataclasses import dataclass

import yaml

from support.servers import get_json, wait_until


def prometheus_name(name, unit="", counter=False):
    """The Collector's naming, for the units that taskspan uses: seconds, and words in braces."""
    return name.replace(".", "_") + ("_seconds" if unit == "s" else "") + ("_total" if counter else "")


@dataclass(frozen=True)
class Prometheus:
    url: str

    def query(self, promql):
        """The (labels, value) pairs of an instant query."""
        result = get_json(f"{self.url}/api/v1/query", query=promql)["data"]["result"]
        return [(each["metric"], float(each["value"][1])) for each in result]

    def wait_for(self, promql):
        return wait_until(lambda: self.query(promql), f"Prometheus to have {promql}", timeout=90)


@contextlib.contextmanager
def running_prometheus(stack, *arguments):
    """Start the stack's Prometheus with short intervals, or skip the test."""
    path = stack.folder / "prometheus.yml"
    intervals = {"scrape_interval": "1s", "evaluation_interval": "500ms"}
    path.write_text(yaml.safe_dump(yaml.safe_load(path.read_text()) | {"global": intervals}))
    with stack.server("prometheus", "--scrape.discovery-reload-interval=100ms", *arguments):
        yield Prometheus(stack.url("PROMETHEUS_PORT"))
