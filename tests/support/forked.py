"""Python, `taskspan` and pytest as processes of their own, forked from one that has already imported the SDKs."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from support import ROOT

_ALSO_IMPORTED = "genai_prices.data, msgspec, phonenumbers, pytest, requests, rich.console, typer"


@contextmanager
def forking():
    server = str(ROOT / "tests/support/fork_server.py")
    command = [sys.executable, "-c", f"import runpy, {_ALSO_IMPORTED}; runpy.run_path({server!r})"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OTEL_", "ANTHROPIC_"))}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as server:
        yield Forked(server)


class Forked:
    """`run`, `run_json` and `failure` are those of `support.cli`."""

    def __init__(self, server):
        self._server = server

    def python(self, source, status=0):
        with tempfile.TemporaryDirectory() as folder:
            outputs = [Path(folder, name) for name in ("stdout", "stderr")]
            job = {"folder": os.getcwd(), "outputs": list(map(str, outputs))}
            job["environment"] = {**os.environ, "COLUMNS": "80"}
            job["source"] = f"import sys; sys.path[0] = {str(ROOT / 'tests')!r}\n{source}"
            print(json.dumps(job), file=self._server.stdin, flush=True)
            done = subprocess.CompletedProcess(
                source, int(self._server.stdout.readline()), *map(Path.read_text, outputs)
            )
        assert "Traceback (most recent" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def script(self, name):
        return self.python(f"import runpy; runpy.run_path({name!r}, run_name='__main__')")

    def pytest(self, *args, status=0):
        return self.python(f"import pytest; sys.exit(pytest.main({list(map(str, args))!r}))", status)

    def run(self, *args, status=0):
        return self.python(f"from taskspan._cli.app import main; main({list(map(str, args))!r})", status)

    def run_json(self, *args):
        return json.loads(self.run(*args, "--json").stdout)

    def failure(self, *args):
        (line,) = [line for line in self.run(*args, status=1).stderr.splitlines() if not line.startswith("warning")]
        return line
