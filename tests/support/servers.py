"""Start real server programs for a test, on 127.0.0.1."""

import contextlib
import http.server
import json
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import urllib.parse
import urllib.request
from pathlib import Path

from support import require

SETTING_PREFIXES = ("OTEL_", "ANTHROPIC_", "TASKSPAN_")


def program(name):
    """The path of a program that the test cannot do without."""
    return require(shutil.which(name), f"{name} on PATH")


def free_addresses(count, kind=socket.SOCK_STREAM):
    """Different `host:port` strings that nothing listens on."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket(type=kind)) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


def fetch(url, data=None, headers=None):
    """The body of a response. Raises OSError for any status but 2xx."""
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(urllib.request.Request(url, data, headers or {}), timeout=30) as response:
        return response.read()


def get_json(url, **query):
    return json.loads(fetch(f"{url}?{urllib.parse.urlencode(query)}" if query else url))


def wait_until(attempt, what, timeout=30, pause=0.05):
    """The first true value of `attempt()`. A refused connection or an HTTP error means "not yet"."""
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if found := attempt():
                return found
        time.sleep(pause)
    raise AssertionError(f"waited {timeout} s for {what}")


def accepts_connections(port):
    socket.create_connection(("127.0.0.1", int(port))).close()
    return True


class Server:
    """A program that runs within a `with` block, where a test can also kill it and start it again."""

    def __init__(self, command, is_ready, variables=None):
        self._command = [program(str(command[0])), *command[1:]]
        self._is_ready = is_ready
        self._environment = clean_environment() | (variables or {})

    def __enter__(self):
        self._log = tempfile.NamedTemporaryFile("ab")
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self.kill()
        self._log.close()

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def start(self):
        self.process = subprocess.Popen(self._command, env=self._environment, stdout=self._log, stderr=self._log)

        def ready():
            assert self.process.poll() is None, f"{self._command[0]} exited:\n{self.log}"
            return self._is_ready()

        wait_until(ready, f"{self._command[0]} to start", timeout=120)

    def kill(self):
        self.process.kill()
        self.process.wait()


def running(command, ready_url, env=None):
    """A server that runs, within a `with` block, from when `ready_url` responds."""
    return Server(command, lambda: fetch(ready_url) is not None, env)


def clean_environment():
    """This process's variables, without those that steer taskspan, the SDK or OpenTelemetry."""
    return {name: value for name, value in os.environ.items() if not name.startswith(SETTING_PREFIXES)}


@contextlib.contextmanager
def serving(handler):
    """Run an `http.server` handler class in a thread, and give its base URL."""
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextlib.contextmanager
def answering(answer, headers=None):
    """`answer` gets the path and the query, and gives a document or a status. Each response has `headers`."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            url = urllib.parse.urlsplit(self.path)
            seen.append((urllib.parse.parse_qs(url.query), self.headers))
            found = answer(url.path, seen[-1][0])
            self.send_response(found if isinstance(found, int) else 200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Location", "/login")
            for name, value in (headers or {}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps({} if isinstance(found, int) else found).encode())

        def log_message(self, *args):
            pass

    with serving(Handler) as url:
        yield url, seen
