"""`make stack`, as a user runs it, on other ports."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from support import ROOT
from support.jaeger import Jaeger
from support.servers import accepts_connections, clean_environment, program
from support.stack import free_ports
from support.stack.prometheus import Prometheus

pytestmark = pytest.mark.any_version


@pytest.fixture
def ports():
    return free_ports()


@pytest.fixture
def make_stack(ports, tmp_path):
    """Starts it in a process group of its own, as a shell does. It builds nothing: the programs are on PATH."""
    (tools,) = {Path(program(name)).parent for name in ["jaeger", "otelcol", "prometheus"]}
    command = ["make", "--old-file=programs", "stack", f"TOOLS={tools}", f"PYTHON={sys.executable}"]
    variables = clean_environment() | {name: str(port) for name, port in ports.items()} | {"STACK_DATA": str(tmp_path)}

    @contextlib.contextmanager
    def start():
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=ROOT, env=variables, process_group=0, **output) as make:
            try:
                yield make
            finally:
                make.terminate()

    return start


def wait_until_ready(make):
    assert any("Ready" in line for line in make.stdout), make.stderr.read()


def assert_all_stopped(ports):
    for port in ports.values():
        with pytest.raises(ConnectionRefusedError):
            accepts_connections(port)


def test_the_demos_trace_reaches_jaeger_and_its_cost_prometheus_and_ctrl_c_stops_all(cli, make_stack, ports, run_demo):
    collector, query, metrics = (
        f"http://127.0.0.1:{ports[name]}" for name in ["COLLECTOR_HTTP_PORT", "JAEGER_QUERY_PORT", "PROMETHEUS_PORT"]
    )
    with make_stack() as make:
        wait_until_ready(make)
        for port in ports.values():
            # Another loopback address can have the port only if nothing listens on all interfaces.
            socket.create_server(("127.0.0.2", port)).close()
        demo = run_demo(collector, query)
        Jaeger(query, None, None).wait_for(demo.trace_id, 16)
        (task,) = cli.json("list", "--from", query)
        assert task["turns"] == 8
        assert Prometheus(metrics).wait_for("sum(taskspan_cost_total)") == [({}, pytest.approx(task["cost_usd"]))]

        os.killpg(make.pid, signal.SIGINT)
        assert "Traceback" not in make.communicate(timeout=60)[1]
    assert_all_stopped(ports)


def test_a_port_in_use_is_named_with_the_variable_that_moves_it(make_stack, ports):
    port = ports["JAEGER_QUERY_PORT"]
    with socket.create_server(("127.0.0.1", port)), make_stack() as make:
        errors = make.communicate(timeout=60)[1]
    assert make.returncode != 0
    assert f"port {port}" in errors and "Set JAEGER_QUERY_PORT" in errors


def test_when_one_program_fails_it_shows_why_and_stops_the_others(make_stack, ports, tmp_path):
    (tmp_path / "jaeger").mkdir()
    (tmp_path / "jaeger" / "keys").write_text("A file, where Jaeger wants a folder.")
    with make_stack() as make:
        errors = make.communicate(timeout=60)[1]
    assert make.returncode != 0
    assert "jaeger stopped" in errors and "not a directory" in errors
    assert_all_stopped(ports)
