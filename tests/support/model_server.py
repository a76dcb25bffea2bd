"""A stand-in for the API on a socket, for programs that make their own client."""

import http.server
import json
import time

from support.api import message, tool_use
from support.servers import serving


class Handler(http.server.BaseHTTPRequestHandler):
    """Calls the first tool that is offered, then repeats its result. With no tools, it says hi."""

    seconds = 0

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        last = body["messages"][-1]["content"]
        if isinstance(last, list) and last[0]["type"] == "tool_result":
            said = str(last[0]["content"])
        elif tools := body.get("tools"):
            said = tool_use(tools[0]["name"], **dict.fromkeys(tools[0]["input_schema"]["required"], "A-1042"))
        else:
            said = "Hi"
        time.sleep(self.seconds)
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(message(said, model=body["model"])).encode())

    def log_message(self, *args):
        pass


def model_server(seconds=0):
    """Gives the base URL of a model that takes this long over each call."""
    return serving(type("Handler", (Handler,), {"seconds": seconds}))
