"""A one-shot process with one healthy task and one for each of three symptoms. Each task's id says which it is.

The healthy task is the tenant acme's, and the others are globex's.
"""

import sys

from support.api import HELLO, Api, ask, message, tool_result, tool_use, turn

import taskspan


def loop(*replies):
    client, messages = Api(*replies).client(), list(HELLO)
    for _ in replies:
        reply = ask(client, messages=messages)
        messages += turn(reply, *(tool_result(block) for block in reply.content if block.type == "tool_use"))


def pages(*numbers):
    return [message(tool_use("search", page=number)) for number in numbers]


taskspan.configure("troubled", endpoint=sys.argv[1], metric_labels=["tenant"])
globex = {"tenant": "globex"}
with taskspan.agent("lead", task_id="healthy", user_id="jane", labels={"tenant": "acme"}) as healthy:
    loop(*pages(1, 2, 3, 4, 5), message("Done"))
with taskspan.agent("lead", task_id="tool_loop", labels=globex) as looping, taskspan.agent("researcher"):
    loop(*pages(1, 1, 1, 1, 1), message("Done"))
with taskspan.agent("lead", task_id="turn_limit", max_turns=2, labels=globex):
    loop(*pages(1, 2))
with taskspan.agent("lead", task_id="max_tokens", labels=globex):
    loop(message("It was cut sh", stop="max_tokens"))
taskspan.score("thumbs", True, task=healthy)
taskspan.score("thumbs", False, task=looping)
taskspan.score("mood", 1, task=healthy)
taskspan.score("mood", -4, task=looping)
taskspan.score("mood", "unsure", task=looping)
taskspan.score("topic", "refund", task=healthy)
sys.exit(not taskspan.flush(60))
