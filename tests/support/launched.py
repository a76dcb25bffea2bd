"""Run a service under `opentelemetry-instrument`, with every instrumentation that is installed."""

import contextlib
import json
import sys
from collections import Counter
from pathlib import Path

from support import ROOT
from support.model_server import model_server
from support.servers import fetch, free_addresses, running

REQUEST = "POST /tickets/{ticket_id}"
CHAT = "chat claude-haiku-4-5"
EXAMPLE_TREE = Counter(
    {
        (REQUEST, None): 1,
        (f"{REQUEST} http send", REQUEST): 2,
        ("invoke_agent support", REQUEST): 1,
        (CHAT, "invoke_agent support"): 2,
        ("execute_tool find_order", "invoke_agent support"): 1,
        ("invoke_agent triage", "invoke_agent support"): 1,
        (CHAT, "invoke_agent triage"): 1,
        ("POST", CHAT): 3,
    }
)
"""The spans of one request to the FastAPI example, counted by their name and their parent's."""

EXAMPLE_TOTALS = {
    "taskspan.total.turns": 3,
    "taskspan.total.tool_calls": 1,
    "taskspan.total.input_tokens": 30,
    "taskspan.total.output_tokens": 15,
    "taskspan.total.cost.usd": 3 * 35e-6,
}


class Service:
    def __init__(self, url, server):
        self.url = url
        self.server = server

    def post(self, path):
        return json.loads(fetch(self.url + path, b""))

    def ask(self, ticket):
        return self.post(f"/tickets/{ticket}?question=Where")


@contextlib.contextmanager
def launched(app, variables, model_seconds=0):
    """Serve `app`, given as `module:name`, with uvicorn and a local model."""
    (address,) = free_addresses(1)
    url = f"http://{address}"
    launcher = Path(sys.executable).with_name("opentelemetry-instrument")
    command = [launcher, sys.executable, "-m", "uvicorn", "--port", address.split(":")[1], app]
    with model_server(model_seconds) as model_url:
        defaults = {
            "ANTHROPIC_BASE_URL": model_url,
            "ANTHROPIC_API_KEY": "test-key",
            "OTEL_LOGS_EXPORTER": "none",
            "OTEL_PYTHON_FASTAPI_EXCLUDED_URLS": "/docs,/flush",
            "PYTHONPATH": f"{ROOT / 'examples'}:{ROOT / 'tests'}",
        }
        with running(command, f"{url}/docs", defaults | variables) as server:
            yield Service(url, server)


def tree(spans):
    """Count spans, each given as `(id, parent's id, name)`, in the form of `EXAMPLE_TREE`."""
    names = {span_id: name for span_id, _, name in spans}
    return Counter((name, names[parent_id] if parent_id else None) for _, parent_id, name in spans)
