"""Runs scripts in processes of their own without paying each time for `import anthropic`, which takes seconds.

Each line of input is a job. A forked child runs its script and exits in the ordinary way, and its status is printed.
"""

import json
import os
import signal
import sys

import anthropic  # noqa: F401
import opentelemetry.sdk.trace  # noqa: F401

for line in sys.stdin:
    job = json.loads(line)
    if child := os.fork():
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
        continue
    signal.alarm(120)
    os.chdir(job["folder"])
    os.environ.clear()
    os.environ.update(job["environment"])
    for descriptor, path in enumerate(job["outputs"], 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    exec(job["source"], {"__name__": "__main__"})
    break
