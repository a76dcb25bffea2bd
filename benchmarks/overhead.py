"""CPU that each tracing library adds to a call of the bare SDK.

    python benchmarks/overhead.py [workload ...]

Each library has a process of its own, and each of the other four a venv of its own under `.tools/bench`, which the
first run installs. Rounds are interleaved in shuffled order, over several generations of processes.
A figure is the median, over the rounds, of the difference from the bare SDK's time in the same round.
The `support` workload needs `conversations/airline.jsonl` in the folder that TASKSPAN_TEST_DATA names.
The exit status is 1 if a target is missed.
"""

import json
import os
import random
import statistics
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import recorded

HERE = Path(__file__).parent
VENVS = HERE.parent / ".tools" / "bench"
OTHERS = {
    "official": "opentelemetry-instrumentation-genai-anthropic",
    "traceloop": "opentelemetry-instrumentation-anthropic",
    "openinference": "openinference-instrumentation-anthropic",
    "logfire": "logfire",
}
# The title, whether content is on, the rounds of one generation of processes, and the most that we may add against
# the cheapest of the others.
WORKLOADS = {
    "small": ("Small call, content off", "off", 50, 0.75),
    "large": ("100 messages and 20 tools, content off", "off", 50, 0.85),
    "stream": ("Stream of 500 events, content off", "off", 20, 0.35),
    "loop": ("Tool loop of 100 turns, content on, with OTLP encoding", "on", 8, 0.5),
    # With the warm-up, these rounds hold each of the 40 recordings once.
    "support": ("Recorded support conversations, content on, with OTLP encoding", "on", 39, 0.75),
}
# taskspan with the encoder that the others use, as under `instrument()` with the stock exporter. It has no target.
STOCK = "taskspan-stock"
WARM_UP_ROUNDS = 1
# Two processes of one program can differ by a few percent for life, by the luck of their memory layout.
GENERATIONS = 3


def python_for(library):
    if library not in OTHERS:
        return sys.executable
    folder = VENVS / library
    if not (folder / "installed").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        same = [
            f"anthropic=={metadata.version('anthropic')}",
            "opentelemetry-sdk",
            "opentelemetry-exporter-otlp-proto-http",
        ]
        # Unasked, pip may settle on a release of this that cannot be imported.
        recent = "opentelemetry-instrumentation>=0.60b0"
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", OTHERS[library], recent, *same], check=True)
        (folder / "installed").touch()
    return folder / "bin" / "python"


def version_of(library):
    package = OTHERS.get(library, "taskspan" if library == "taskspan" else "anthropic")
    script = f"from importlib.metadata import version as v; print(v('{package}'), 'on OTel', v('opentelemetry-sdk'))"
    return subprocess.check_output([python_for(library), "-c", script], text=True).strip()


def is_setting(variable):
    return variable.startswith(("OTEL_", "TASKSPAN_")) and variable != "TASKSPAN_TEST_DATA"


def measure(names, content, libraries, results):
    """Adds one generation's rounds to `results`, by workload and library."""
    environment = {key: value for key, value in os.environ.items() if not is_setting(key)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
    script = HERE / "overhead_worker.py"
    workers = {each: subprocess.Popen([python_for(each), script, each, content], **pipes) for each in libraries}
    for worker in workers.values():
        worker.stdout.readline()
    for name in names:
        for number in range(WARM_UP_ROUNDS + WORKLOADS[name][2]):
            for library in random.sample(libraries, len(libraries)):
                print(name, file=workers[library].stdin, flush=True)
                found = json.loads(workers[library].stdout.readline())
                results[name][library] += [found] * (number >= WARM_UP_ROUNDS)
    for worker in workers.values():
        worker.communicate()


def report(name, results):
    title, _, _, most = WORKLOADS[name]
    bare, added = [each["us"] for each in results.pop("bare")], {}
    print(f"\n{title}: the bare SDK takes {statistics.median(bare):,.0f} µs a call")
    for library, found in results.items():
        low, added[library], high = statistics.quantiles([a["us"] - b for a, b in zip(found, bare, strict=True)], n=4)
        megabytes = statistics.mean(each["bytes"] for each in found) / 1e6
        size = f"{megabytes:6.2f} MB a round" if megabytes else ""
        spread = f"(quartiles {low:,.0f} to {high:,.0f})"
        spans = f"{statistics.mean(each['spans'] for each in found):.1f} spans a call"
        print(f"  {library:15}{added[library]:+8,.0f} µs  {spread:30}{spans} {size}")
    ratio = added["taskspan"] / min(added[each] for each in OTHERS)
    print(f"  {'ok' if ratio <= most else 'MISS'}: taskspan is at {ratio:.2f} of the cheapest other (target {most})")
    return ratio <= most


if __name__ == "__main__":
    libraries = ["bare", "sdk", "taskspan", *OTHERS]
    print(*(f"{library}: {version_of(library)}" for library in libraries[1:]), sep="\n")
    chosen = sys.argv[1:] or list(WORKLOADS)
    if "support" in chosen and not recorded.is_available():
        chosen.remove("support")
    by_content = {"off": libraries, "on": [*libraries, STOCK]}
    results = {name: {library: [] for library in by_content[WORKLOADS[name][1]]} for name in chosen}
    for content in ("off", "on") * GENERATIONS:
        if names := [name for name in results if WORKLOADS[name][1] == content]:
            measure(names, content, by_content[content], results)
    met = [report(name, found) for name, found in results.items()]
    sys.exit(not all(met))
