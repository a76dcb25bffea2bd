"""The demo's stand-in for the model. Its words, token counts and delays are all made up."""

import asyncio
import json
import uuid
from typing import Any

PLANNER = "You lead a shop's support team. Say in one line what has to be found out."
ORDERS = "You look up orders and parcels. Report what you find in one sentence."
POLICY = "You look up the shop's policy. Report what applies in one sentence."
WRITER = "You write the reply to the customer from the findings. Follow the instructions."

_Turn = str | tuple[str, dict[str, str]]
"""A text, or the name and the arguments of a tool to call."""

# The system prompt tells which agent is asking.
_TURNS: dict[str, list[_Turn]] = {
    PLANNER: ["Find where the parcel is, and what the shop offers for a late order."],
    ORDERS: [
        ("find_order", {"order_id": "A-1042"}),
        ("track_parcel", {"parcel": "PX-77310"}),
        ("parcel_history", {"parcel": "PX-77310"}),
        "The parcel is held at customs until an import fee of 12 EUR is paid.",
    ],
    POLICY: [("read_policy", {"topic": "late orders"}), "An order is refunded on request once it is 10 days late."],
}
_SOOTHING = "Your order is on its way and should reach you soon. There is nothing you need to do."

# As if each system prompt were long enough to be cached.
_PROMPT_TOKENS = 4200
_UNCACHED_TOKENS = 6


async def answer(body: dict[str, Any]) -> dict[str, Any]:
    """Respond to a request of the single demo task, after a delay that grows with the response."""
    turn = _next_turn(body["system"], body["messages"])
    block = text_block(turn) if isinstance(turn, str) else tool_block(*turn)
    await asyncio.sleep(0.002 * _tokens(block) + 0.04)
    return message(body, [block], is_prompt_cached=len(body["messages"]) > 1)


def _next_turn(system: str, messages: list[Any]) -> _Turn:
    if system == WRITER:
        return _write(messages[0]["content"])
    # Each earlier turn has added two messages: the response and its tool results.
    return _TURNS[system][len(messages) // 2]


def text_block(text: str) -> dict[str, Any]:
    return {"type": "text", "text": text}


def tool_block(name: str, arguments: dict[str, str]) -> dict[str, Any]:
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:12]}", "name": name, "input": arguments}


def message(
    body: dict[str, Any], blocks: list[dict[str, Any]], stop_reason: str = "", *, is_prompt_cached: bool
) -> dict[str, Any]:
    """Build the response to the request `body`, with token counts that follow from the sizes of both.

    `is_prompt_cached` says that an earlier request had the same system prompt.
    """
    if not stop_reason:
        stop_reason = "tool_use" if blocks[-1]["type"] == "tool_use" else "end_turn"
    return {
        "id": f"msg_{uuid.uuid4().hex[:12]}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": blocks,
        "stop_reason": stop_reason,
        "stop_sequence": None,
        "usage": {**_input_usage(body, is_prompt_cached), "output_tokens": sum(map(_tokens, blocks))},
    }


def _write(prompt: str) -> str:
    """Write the reply as the brief says: drop the findings if told to leave something out, else pass them on."""
    _, _, instructions = prompt.rpartition("Instructions:")
    if "leave out" in instructions.lower():
        return _SOOTHING
    findings = [line.removeprefix("- ") for line in prompt.splitlines() if line.startswith("- ")]
    return " ".join(findings)


def _input_usage(body: dict[str, Any], is_prompt_cached: bool) -> dict[str, int]:
    """Count input tokens as a prompt cache would: the previous request is read from it, and the rest is written."""
    messages = body["messages"]
    if "cache_control" not in body:
        return {"input_tokens": _tokens([body["system"], messages])}
    read = _PROMPT_TOKENS + _tokens(messages[:-2]) if is_prompt_cached else 0
    written = _PROMPT_TOKENS + _tokens(messages) - read
    return {"input_tokens": _UNCACHED_TOKENS, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}


def _tokens(value: object) -> int:
    return len(json.dumps(value)) // 4
