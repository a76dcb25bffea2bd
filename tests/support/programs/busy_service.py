"""A service that answers many requests, for three tenants. Every hundredth task, from the first, loops on a tool.

The arguments are the endpoint and the number of requests. The variables choose the sampler.
"""

import sys

from opentelemetry import trace
from support.api import HELLO, Api, ask, message, tool_result, tool_use, turn

import taskspan

TENANTS = ("acme", "globex", "initech")

taskspan.configure("support-bot", endpoint=sys.argv[1], content="masked", metric_labels=["tenant"])
tracer = trace.get_tracer("web")
api = Api()
client = api.client()


def answer(number):
    loops = 0 if number % 100 else 5
    api.replies += [message(tool_use("search", page=1)) for _ in range(loops)]
    api.replies.append(message("Here you are", input=100 + number))
    messages = list(HELLO)
    while (reply := ask(client, messages=messages)).stop_reason == "tool_use":
        messages += turn(reply, tool_result(reply.content[0]))
    return reply.content[0].text


for number in range(int(sys.argv[2])):
    labels = {"tenant": TENANTS[number % 3]}
    with tracer.start_as_current_span("POST /chat"), taskspan.agent("support", task_id=number, labels=labels) as run:
        run.result = answer(number)
sys.exit(not taskspan.flush(120))
