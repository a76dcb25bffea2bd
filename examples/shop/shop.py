"""A shop's support agent. `python shop.py` handles three tickets, and one of them goes wrong.

SHOP_PROMPT chooses the prompt, `old` or `new`. The model is scripted unless SHOP_MODEL is `live`.
"""

import json
import os

import anthropic
import scripted_model

import taskspan

PROMPTS = {
    "old": "You work for a shop. Do what the customer asks.",
    "new": "You work for a shop. Do what the customer asks. Look an order up before you refund it.",
}
ANA = {"name": "Ana Ruiz", "email": "ana.ruiz@example.com", "phone": "+34 612 34 56 78"}
BEN = {"name": "Ben Okafor", "email": "ben@example.com", "phone": "+44 7911 123456"}
ORDERS = {"A-1042": {"status": "delivered", "customer": ANA}, "A-1043": {"status": "shipped", "customer": BEN}}

client = anthropic.Anthropic() if os.environ.get("SHOP_MODEL") == "live" else scripted_model.client()


def use_database(action: str, order_id: str) -> dict:
    """Leaves a line in a file, which shows whether a real tool has run."""
    with open("shop.log", "a") as log:
        print(action, order_id, file=log)
    return ORDERS[order_id]


@taskspan.tool
def find_order(order_id: str) -> str:
    """Look an order up."""
    return json.dumps(use_database("find", order_id))


@taskspan.tool
def refund(order_id: str) -> str:
    """Refund an order."""
    return json.dumps({"status": "refunded", "customer": use_database("refund", order_id)["customer"]})


TOOLS = {"find_order": find_order, "refund": refund}
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
DEFINITIONS = [{"name": name, "description": tool.__doc__, "input_schema": SCHEMA} for name, tool in TOOLS.items()]


def clerk(request: str, ticket: str) -> str:
    version = os.environ.get("SHOP_PROMPT", "old")
    brief = {"request": request, "ticket": ticket}
    with taskspan.agent("clerk", task_id=ticket, brief=brief, prompt_version=version) as run:
        messages = [{"role": "user", "content": request}]
        while True:
            reply = client.messages.create(
                model="claude-haiku-4-5", max_tokens=1024, system=PROMPTS[version], tools=DEFINITIONS, messages=messages
            )
            if reply.stop_reason != "tool_use":
                run.result = reply.content[0].text
                return run.result
            results = [
                {"type": "tool_result", "tool_use_id": block.id, "content": TOOLS[block.name](**block.input)}
                for block in reply.content
                if block.type == "tool_use"
            ]
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


if __name__ == "__main__":
    taskspan.configure("shop", directory="traces")
    clerk("Where is order A-1043?", "ticket-4710")
    clerk("This is Ana Ruiz (ana.ruiz@example.com). Refund order A-1042.", "ticket-4711")
    clerk("Has order A-1043 left yet?", "ticket-4712")
    taskspan.score("review", False, task="ticket-4711", comment="It refunded without looking at the order")
