"""Run a process to its end. Each function checks the exit status, and gives the `CompletedProcess`.

Use `python` where you can: it forks a process that has already imported the SDKs, which saves seconds. `run` starts
any program afresh, for a test of what an interpreter imports or of how it starts.
"""

import atexit
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from support import ROOT
from support.servers import clean_environment

_FORK_SERVER = [sys.executable, ROOT / "tests/support/programs/fork_server.py"]
# This is read before any test can change it.
_SERVER_ENVIRONMENT = clean_environment()
_idle_servers = []


def run(*command, status=0, **options):
    """Start a program. The options are those of `subprocess.run`."""
    return _checked(subprocess.run(command, capture_output=True, text=True, **options), status)


def python(source, status=0, *, cwd=".", variables=None, input=""):
    """Run Python source, which can import `support`. It has this process's variables and those given."""
    environment = os.environ | (variables or {})
    import_path = [*filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)), str(ROOT / "tests")]
    with tempfile.TemporaryDirectory() as folder:
        stdin, stdout, stderr = (Path(folder, name) for name in ("stdin", "stdout", "stderr"))
        stdin.write_text(input)
        job = {
            "source": source,
            "folder": os.path.abspath(cwd),
            "environment": environment,
            "import_path": import_path,
            "streams": [str(stdin), str(stdout), str(stderr)],
        }
        done = subprocess.CompletedProcess(source, _fork(job), stdout.read_text(), stderr.read_text())
    assert "Traceback (most recent" not in done.stderr, done.stderr
    return _checked(done, status)


def run_script(path, **options):
    return python(f"import runpy; runpy.run_path({str(path)!r}, run_name='__main__')", **options)


def run_pytest(*args, **options):
    # These two plugins take longer to load than most runs take.
    args = ["-pno:hypothesispytest", "-pno:langsmith_plugin", *args]
    return python(f"import sys, pytest; sys.exit(pytest.main({list(map(str, args))!r}))", **options)


def _checked(done, status):
    assert done.returncode == status, f"{done.args}\n{done.stdout}{done.stderr}"
    return done


def _fork(job):
    """Give the job's exit status. A server runs one job at a time, so jobs that overlap get one each."""
    server = _idle_servers.pop() if _idle_servers else _start_server()
    print(json.dumps(job), file=server.stdin, flush=True)
    status = int(server.stdout.readline())
    _idle_servers.append(server)
    return status


def _start_server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen(_FORK_SERVER, cwd=ROOT, env=_SERVER_ENVIRONMENT, **pipes)
    atexit.register(server.wait)
    atexit.register(server.stdin.close)
    return server
