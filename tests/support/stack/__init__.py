"""The stack's files, and its programs on free ports."""

import json
import re
import runpy
from types import SimpleNamespace

import yaml

from support import ROOT
from support.servers import Server, accepts_connections, free_addresses

CONFIG = ROOT / "collector-config"
launcher = SimpleNamespace(**runpy.run_path(str(ROOT / "stack" / "run.py")))


def free_ports():
    addresses = free_addresses(len(launcher.PORTS))
    return {name: int(address.split(":")[1]) for name, address in zip(launcher.PORTS, addresses, strict=True)}


class Stack:
    """The ports, folders and commands of one `make stack`, whose programs a test starts one by one."""

    def __init__(self, folder):
        self.folder = folder
        self.ports = free_ports()
        self.variables = launcher.prepare(folder, self.ports)

    def address(self, port_name):
        return f"127.0.0.1:{self.ports[port_name]}"

    def url(self, port_name):
        return f"http://{self.address(port_name)}"

    def server(self, name, *more_arguments):
        """`jaeger`, `otelcol` or `prometheus`, to be entered with `with`."""
        command = [*launcher.commands(self.folder, self.ports)[name], *more_arguments]
        return Server(command, lambda: launcher.is_ready(name, self.ports), self.variables)

    def write(self, name, settings):
        """A config file of a test's own."""
        (self.folder / name).write_text(yaml.safe_dump(settings))
        return self.folder / name

    def collector(self, *files, **variables):
        """A Collector on other files than the stack's."""
        command = ["otelcol", *(f"--config=file:{file}" for file in files)]
        return Server(
            command, lambda: accepts_connections(self.ports["COLLECTOR_GRPC_PORT"]), self.variables | variables
        )


def config(name):
    """A file as it reads under docker compose, where each variable has its default."""
    return yaml.safe_load(re.sub(r"\$\{env:\w+:-(.*?)}", r"\1", (CONFIG / name).read_text()))


def rules(kind):
    """The rules of one kind, `alert` or `record`, by name."""
    return {rule[kind]: rule for group in config("rules.yml")["groups"] for rule in group["rules"] if kind in rule}


def dashboard():
    return json.loads((CONFIG / "grafana" / "taskspan.json").read_text())


def panel_queries():
    """The dashboard's PromQL by panel title."""
    panels = dashboard()["panels"]
    return {each["title"]: each["targets"][0]["expr"] for each in panels if each["datasource"]["type"] == "prometheus"}


def promql_example(containing):
    """The one query in the docs of the stack and the fleet that contains this text."""
    pages = (ROOT / "docs/reference/stack.md").read_text() + (ROOT / "docs/guides/fleet.md").read_text()
    blocks = re.findall(r"```promql\n(.*?)```", pages, re.DOTALL)
    (query,) = [block for block in blocks if containing in block]
    return query


def filled_in(query, window="1h", service=".+", label="tenant"):
    """A query as Grafana would send it."""
    variables = {"$__range": window, "$__interval": window, "$service": service, "${label}": label}
    return re.sub("|".join(map(re.escape, variables)), lambda found: variables[found[0]], query)
