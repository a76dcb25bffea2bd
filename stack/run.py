"""Run Jaeger, the Collector and Prometheus on 127.0.0.1 until Ctrl-C, on the files that docker compose mounts.

`make stack` builds the three programs and puts them on PATH. The tests start them through `commands` too.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONFIG = ROOT / "collector-config"
HOST = "127.0.0.1"
# The ports of the compose files. Jaeger's own receivers move, since the Collector has 4317 and 4318 on this host.
PORTS = {
    "COLLECTOR_GRPC_PORT": 4317,
    "COLLECTOR_HTTP_PORT": 4318,
    "COLLECTOR_TELEMETRY_PORT": 8888,
    "COLLECTOR_METRICS_PORT": 8889,
    "JAEGER_GRPC_PORT": 14317,
    "JAEGER_HTTP_PORT": 14318,
    "JAEGER_HEALTH_PORT": 13133,
    "JAEGER_QUERY_GRPC_PORT": 16685,
    "JAEGER_QUERY_PORT": 16686,
    "PROMETHEUS_PORT": 9090,
}
# For each program, the port and path that respond once it is ready.
READY = {
    "jaeger": ("JAEGER_HEALTH_PORT", "/status"),
    "otelcol": ("COLLECTOR_METRICS_PORT", "/metrics"),
    "prometheus": ("PROMETHEUS_PORT", "/-/ready"),
}
STOP_SECONDS = 10


def prepare(folder, ports):
    """Lay out the data folder, and return the variables that the config files read."""
    for name in READY:
        (folder / name).mkdir(parents=True, exist_ok=True, mode=0o700)
    # Prometheus reads no variables in its file, so it gets a copy with the Collector's addresses on this host.
    text = (CONFIG / "prometheus.yml").read_text()
    for name in ["COLLECTOR_METRICS_PORT", "COLLECTOR_TELEMETRY_PORT"]:
        text = text.replace(f"collector:{PORTS[name]}", f"{HOST}:{ports[name]}")
    (folder / "prometheus.yml").write_text(text)
    (folder / "rules.yml").write_text((CONFIG / "rules.yml").read_text())
    return {name: str(port) for name, port in ports.items()} | {
        "LISTEN_HOST": HOST,
        "JAEGER_HOST": HOST,
        "JAEGER_DATA": str(folder / "jaeger"),
        "JAEGER_UI_CONFIG": str(CONFIG / "jaeger-ui.json"),
        "COLLECTOR_DATA": str(folder / "otelcol"),
        "OTEL_TRACES_SAMPLER": "always_off",  # Otherwise Jaeger traces each query that it answers.
    }


def commands(folder, ports):
    """Each program's command line."""
    return {
        "jaeger": ["jaeger", f"--config=file:{CONFIG / 'jaeger.yaml'}"],
        "otelcol": ["otelcol", f"--config=file:{CONFIG / 'collector.yaml'}"],
        "prometheus": [
            "prometheus",
            f"--config.file={folder / 'prometheus.yml'}",
            f"--storage.tsdb.path={folder / 'prometheus'}",
            "--storage.tsdb.retention.time=65d",
            "--enable-feature=exemplar-storage",
            f"--web.listen-address={HOST}:{ports['PROMETHEUS_PORT']}",
        ],
    }


def is_ready(name, ports):
    port, path = READY[name]
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), without_proxy.open(f"http://{HOST}:{ports[port]}{path}", timeout=5):
        return True
    return False


def chosen_ports():
    """The ports, each of which its variable can move. Exits if one cannot be used."""
    ports = {}
    for name, default in PORTS.items():
        value = os.environ.get(name) or default
        try:
            ports[name] = int(value)
            socket.create_server((HOST, ports[name])).close()
        except (OSError, ValueError, OverflowError) as error:
            sys.exit(f"Cannot listen on port {value}: {error}. Set {name} to a free port.")
    return ports


def exit_if_one_stopped(processes, folder):
    for name, process in processes.items():
        if process.poll() is not None:
            log = folder / f"{name}.log"
            last_lines = "\n".join(log.read_text(errors="replace").splitlines()[-10:])
            sys.exit(f"{last_lines}\n{name} stopped with status {process.returncode}. Its log is {log}")


def stop(processes):
    """The last to start stops first, so that the Collector can still deliver to Jaeger."""
    for process in reversed(processes.values()):
        process.terminate()
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def main():
    folder = Path(os.environ.get("STACK_DATA") or ROOT / ".stack").resolve()
    ports = chosen_ports()
    # OTEL_ variables in this shell are meant for the user's service, and would steer these programs' own telemetry.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OTEL_")}
    environment |= prepare(folder, ports)
    received = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, frame: received.append(number))
    processes = {}

    def watch_until(condition):
        while not (received or condition()):
            exit_if_one_stopped(processes, folder)
            time.sleep(0.1)

    try:
        for name, command in commands(folder, ports).items():
            with open(folder / f"{name}.log", "w") as log:
                # In a session of its own, a program does not get the terminal's Ctrl-C, and `stop` sets the order.
                processes[name] = subprocess.Popen(
                    command, env=environment, stdout=log, stderr=log, start_new_session=True
                )
        watch_until(lambda: all(is_ready(name, ports) for name in processes))
        if not received:
            print(
                f"Collector   http://{HOST}:{ports['COLLECTOR_HTTP_PORT']} (gRPC: {ports['COLLECTOR_GRPC_PORT']})\n"
                f"Jaeger      http://{HOST}:{ports['JAEGER_QUERY_PORT']}\n"
                f"Prometheus  http://{HOST}:{ports['PROMETHEUS_PORT']}\n"
                "These builds have their APIs and no web pages: read traces with `taskspan show last --from URL`.\n"
                f"Data and logs are in {folder}. Ready; Ctrl-C stops all three.",
                flush=True,
            )
        watch_until(lambda: False)
    finally:
        stop(processes)


if __name__ == "__main__":
    main()
