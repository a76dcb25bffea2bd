"""One application on each framework, with no line of taskspan's, and the model that they all talk to.

A lead hands a question over to a tracker. The tracker's `scan` fails, and its `locate` answers. Each module has
`answer`, `answer_async` and `answer_streamed`, and `alone`, which runs one agent with the tools that it is given.
"""

import contextlib
import http.server
import importlib
import importlib.util
import json
import re

from support import require
from support.api import events, message, tool_use
from support.servers import serving

QUESTION = "Where is parcel P-7?"
ERRAND = "Find parcel P-7"
FINDING = "It is in Oslo."
ANSWER = "Your parcel is in Oslo."

VARIABLES = {
    "ANTHROPIC_API_KEY": "test-key",
    "PYDANTIC_AI_NO_BANNER": "1",
    "LANGSMITH_TRACING": "false",
    "AGNO_TELEMETRY": "false",
    "AWS_ACCESS_KEY_ID": "test",
    "AWS_SECRET_ACCESS_KEY": "test",
    "AWS_EC2_METADATA_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
"""These keep every framework from reporting its use, and from looking for credentials."""

HANDOVERS = {
    "ask_tracker": {"errand": ERRAND},
    "delegate_task_to_member": {"member_id": "tracker", "task": ERRAND},
    "delegate_work_to_coworker": {"coworker": "tracker", "task": ERRAND, "context": ""},
}

ran = []
"""The name of each tool that has run for real."""


def scan(parcel: str) -> str:
    """Scan a parcel."""
    ran.append("scan")
    raise TimeoutError("the scanner is down")


def locate(parcel: str) -> str:
    """Find the depot that has a parcel."""
    ran.append("locate")
    return "Oslo"


def without_ids(body):
    """A request as text, without the ids that the model makes up for its tool calls."""
    return re.sub(r"toolu_\d+", "toolu", json.dumps(body, sort_keys=True))


def tree(otel):
    """Every span in order of start, indented by its depth."""
    depths = {}
    rows = []
    for span in otel.spans():
        if span.name.endswith("count_tokens"):
            continue
        depth = depths[span.context.span_id] = depths[span.parent.span_id] + 1 if span.parent else 0
        name = "chat" if span.name.startswith("chat") else span.name
        rows.append(" " * depth + name + ("" if span.status.is_ok else ", failed"))
    return rows


def load(framework):
    require(importlib.util.find_spec(framework), f"{framework}, from the frameworks extra")
    return importlib.import_module(f"support.framework_apps.on_{framework}")


class Model:
    """Gives the replies in `script`, and then plays the lead and the tracker.

    In the script, a number is an HTTP status, and a list holds the blocks of one reply.
    """

    def __init__(self):
        self.script = []
        self.requests = []

    def reply(self, body):
        self.requests.append(body)
        if self.script:
            return self.script.pop(0)
        offered = {tool["name"] for tool in body.get("tools", ())}
        turn = sum(entry["role"] == "assistant" for entry in body["messages"])
        for name in offered & HANDOVERS.keys():
            return [tool_use(name, **HANDOVERS[name]), ANSWER][turn]
        return [tool_use("scan", parcel="P-7"), tool_use("locate", parcel="P-7"), FINDING][turn]

    def last_result(self):
        """The last `tool_result` block that was sent."""
        blocks = [block for entry in self.requests[-1]["messages"] for block in entry["content"]]
        return [block for block in blocks if isinstance(block, dict) and block["type"] == "tool_result"][-1]


@contextlib.contextmanager
def serving_model():
    model = Model()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if "count_tokens" in self.path:
                self.send(200, "application/json", '{"input_tokens": 10}')
                return
            reply = model.reply(body)
            if isinstance(reply, int):
                error = {"type": "invalid_request_error", "message": "The prompt is too long."}
                self.send(reply, "application/json", json.dumps({"type": "error", "error": error}))
                return
            blocks = reply if isinstance(reply, list) else [reply]
            response = message(*blocks)
            if body.get("stream"):
                lines = [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events(response)]
                self.send(200, "text/event-stream", "".join(lines))
            else:
                self.send(200, "application/json", json.dumps(response))

        def send(self, status, kind, text):
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(text.encode())

        def log_message(self, *args):
            pass

    with serving(Handler) as model.url:
        yield model
