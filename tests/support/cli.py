"""The command line, as a user runs it."""

import json
import os
import subprocess
import sys
from pathlib import Path

PROGRAM = str(Path(sys.executable).with_name("taskspan"))


def run(*args, status=0, env=None, **options):
    """Gives the finished process, having checked its exit status and that it showed no traceback."""
    environment = {**os.environ, "COLUMNS": "80", **(env or {})}
    done = subprocess.run([PROGRAM, *map(str, args)], capture_output=True, text=True, env=environment, **options)
    assert "Traceback (most recent" not in done.stderr, done.stderr
    assert "(unexpected " not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_json(*args, **options):
    return json.loads(run(*args, "--json", **options).stdout)


def failure(*args, **options):
    """The one line with which a command fails."""
    (line,) = [line for line in run(*args, status=1, **options).stderr.splitlines() if not line.startswith("warning")]
    return line
