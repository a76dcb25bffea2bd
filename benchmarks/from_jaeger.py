"""`stats` over 20,000 tasks in a real Jaeger, against only fetching and parsing its answers. Run: make bench-stack

One task of 10 spans is traced through the real client and exporter, then copied with new ids and times. The figures are
the CPU times of fresh processes, which leave out Jaeger's own time, since that is the same for both.
`python benchmarks/from_jaeger.py 2000` runs on fewer tasks.
"""

import contextlib
import json
import os
import random
import runpy
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import reading
import requests
from rich.progress import track

LAUNCHER = runpy.run_path(str(Path(__file__).parent.parent / "stack" / "run.py"))
TURNS = 5
TASKS_A_REQUEST = 50
SECONDS_APART = 4

# This is the `stats` command, but it also saves the URL of each request that it makes.
STATS = """
import sys, requests
from taskspan._cli.app import main

send = requests.Session.send
def send_and_log(session, request, **options):
    print(request.url, file=log)
    return send(session, request, **options)
requests.Session.send = send_and_log

with open(sys.argv[2], "w") as log, open(sys.argv[3], "w") as sys.stdout:
    main(["stats", "--json", "--from", sys.argv[1]])
"""
FETCH_AND_PARSE = """
import json, sys, requests

with requests.Session() as session:
    for url in open(sys.argv[1]).read().split():
        json.loads(session.get(url).content)
"""


@contextlib.contextmanager
def empty_jaeger(folder: Path):
    """Run the stack's Jaeger on free ports, and give the URLs of its OTLP receiver and its query API."""
    with contextlib.ExitStack() as held:
        sockets = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in LAUNCHER["PORTS"]}
        ports = {name: each.getsockname()[1] for name, each in sockets.items()}
    variables = os.environ | LAUNCHER["prepare"](folder, ports)
    command = LAUNCHER["commands"](folder, ports)["jaeger"]
    with subprocess.Popen(command, env=variables, stderr=subprocess.DEVNULL) as jaeger:
        try:
            while not LAUNCHER["is_ready"]("jaeger", ports):
                if jaeger.poll() is not None:
                    sys.exit("Jaeger did not start.")
                time.sleep(0.2)
            yield [f"http://127.0.0.1:{ports[name]}" for name in ("JAEGER_HTTP_PORT", "JAEGER_QUERY_PORT")]
        finally:
            jaeger.terminate()


def send_tasks(folder: Path, endpoint: str, tasks: int) -> None:
    sample = folder / "sample"
    subprocess.run([sys.executable, reading.__file__, "trace", str(sample), "off", str(TURNS)], check=True)
    (original,) = sample.iterdir()
    text = original.read_text(encoding="utf-8")
    generator = random.Random(0)
    for first in track(range(0, tasks, TASKS_A_REQUEST), "Filling Jaeger", transient=True):
        resources = []
        for number in range(first, min(tasks, first + TASKS_A_REQUEST)):
            copy = reading.copy_of_task(text, number * SECONDS_APART * 10**9, generator)
            for line in copy.splitlines():
                resources += json.loads(line)["resourceSpans"]
        requests.post(f"{endpoint}/v1/traces", json={"resourceSpans": resources}, timeout=300).raise_for_status()


def measure(folder: Path, url: str, tasks: int) -> bool:
    log, output = folder / "requests.txt", folder / "stats.json"
    ours = reading.use_of([sys.executable, "-c", STATS, url, str(log), str(output)])
    figures = json.loads(output.read_text())
    if (figures["tasks"], figures["totals"]["turns"], figures["complete"]) != (tasks, tasks * TURNS, True):
        sys.exit(f"stats miscounted: {figures}")
    plain = reading.use_of([sys.executable, "-c", FETCH_AND_PARSE, str(log)])
    print(f"{tasks:,} tasks of {2 * TURNS} spans, in {len(log.read_text().split())} requests")
    detail = f"{ours.seconds:.1f} s / {plain.seconds:.1f} s, {ours.megabytes:.0f} MB / {plain.megabytes:.0f} MB"
    return reading.report("stats / fetching and parsing", ours.seconds / plain.seconds, 2, detail)


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 20_000
    with tempfile.TemporaryDirectory() as temporary, empty_jaeger(Path(temporary)) as (receiver, query):
        send_tasks(Path(temporary), receiver, count)
        sys.exit(not measure(Path(temporary), query, count))
