"""Stands in for the API, so that the example needs no key. Its words and token counts are made up."""

import importlib
import json
import re
import uuid

import anthropic

# The SDK's HTTP library.
http = importlib.import_module("httpx" if anthropic.__version__.startswith("0.") else "httpx2")


def client() -> anthropic.Anthropic:
    transport = http.MockTransport(lambda request: http.Response(200, json=reply(json.loads(request.content))))
    return anthropic.Anthropic(
        api_key="scripted", base_url="http://scripted.invalid", http_client=http.Client(transport=transport)
    )


def reply(body: dict) -> dict:
    block = next_block(body["system"], body["messages"])
    return {
        "id": f"msg_{uuid.uuid4().hex}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [block],
        "stop_reason": "tool_use" if block["type"] == "tool_use" else "end_turn",
        "usage": {"input_tokens": 600 + 100 * len(body["messages"]), "output_tokens": 40},
    }


def next_block(system: str, messages: list[dict]) -> dict:
    """It looks an order up before a refund only if the prompt says so."""
    request, turn = messages[0]["content"], len(messages) // 2
    order_id = re.search(r"A-\d+", request)[0]
    tools = ["find_order"]
    if "refund" in request.lower():
        tools = ["find_order", "refund"] if "Look an order up" in system else ["refund"]
    if turn < len(tools):
        return {"type": "tool_use", "id": f"toolu_{turn}", "name": tools[turn], "input": {"order_id": order_id}}
    order = json.loads(messages[-1]["content"][0]["content"])
    return {"type": "text", "text": f"Dear {order['customer']['name']}, order {order_id} is {order['status']}."}
