"""Runs scripts in processes of their own without paying each time for `import anthropic`, which takes seconds.

Each line of input is a job. A forked child runs its script and exits in the ordinary way, and its status is printed.
Only other projects' packages are imported here, so each child imports taskspan as a new process does.
"""

import gc
import json
import os
import signal
import sys
from importlib import import_module

PRELOADED = [
    "anthropic",
    "anthropic.resources",
    "genai_prices.data",
    "msgspec",
    "opentelemetry.exporter.otlp.proto.common.metrics_encoder",
    "opentelemetry.exporter.otlp.proto.common.trace_encoder",
    "opentelemetry.sdk.metrics",
    "opentelemetry.sdk.trace",
    "phonenumbers",
    "pytest",
    "requests",
    "rich.console",
    "typer",
]

# The modules stay for good. Collecting among them would be slow, and would make each child copy their memory.
gc.disable()
for name in PRELOADED:
    import_module(name)
gc.freeze()
gc.enable()

for line in sys.stdin:
    job = json.loads(line)
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    signal.alarm(120)
    os.chdir(job["folder"])
    os.environ.clear()
    os.environ.update(job["environment"])
    sys.path[:1] = job["import_path"]
    for descriptor, path in enumerate(job["streams"]):
        os.dup2(os.open(path, os.O_RDWR | os.O_CREAT | os.O_APPEND), descriptor)
    exec(job["source"], {"__name__": "__main__"})
    break
