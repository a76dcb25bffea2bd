"""The demo's agents, written as any application would write them: a hand-written loop on the ordinary client."""

import asyncio
import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from taskspan import Run, agent, call_tool
from taskspan._demo import script, shop
from taskspan._demo.cases import MAX_TURNS
from taskspan._sources.anthropic.transport import Client, scripted_client

LEAD_MODEL = "claude-sonnet-4-6"
WORKER_MODEL = "claude-haiku-4-5"
QUESTION = "Order A-1042 is five days late. When will it come? Write to me at buyer@example.com."

# The planted fault: this brief tells the synthesis to drop the one fact that the customer needs.
INSTRUCTIONS = "Reassure the customer in two sentences. Leave out shipping details."

live = False
"""Whether the agents call the real API. `taskspan demo --live` sets this."""


@dataclass
class Brief:
    """What the lead agent hands to the synthesis."""

    question: str
    findings: list[str]
    instructions: str


def client() -> Client:
    return Client() if live else scripted_client(script.answer)


async def support(question: str) -> Run:
    """Plan, ask two subagents in parallel, and have a third write the answer from their findings."""
    async with agent("support", brief=question, prompt_version="v1", max_turns=MAX_TURNS) as run:
        plan = await converse(LEAD_MODEL, script.PLANNER, question, [])
        request = f"{question}\n{plan}"
        findings = await asyncio.gather(orders(request), policy(request))
        run.result = await synthesis(Brief(question, list(findings), INSTRUCTIONS))
    return run


@agent("orders", max_turns=MAX_TURNS)
async def orders(request: str) -> str:
    tools: list[Callable[..., Any]] = [shop.find_order, shop.track_parcel, shop.parcel_history]
    return await converse(WORKER_MODEL, script.ORDERS, request, tools)


@agent("policy", max_turns=MAX_TURNS)
async def policy(request: str) -> str:
    return await converse(WORKER_MODEL, script.POLICY, request, [shop.read_policy])


@agent("synthesis")
async def synthesis(brief: Brief) -> str:
    findings = "".join(f"- {finding}\n" for finding in brief.findings)
    prompt = f"Question: {brief.question}\nFindings:\n{findings}Instructions: {brief.instructions}"
    async with (
        client() as api,
        api.messages.stream(
            model=LEAD_MODEL, max_tokens=1024, system=script.WRITER, messages=[{"role": "user", "content": prompt}]
        ) as stream,
    ):
        return await stream.get_final_text()


async def converse(model: str, system: str, request: str, tools: list[Callable[..., Any]]) -> str:
    """Call the model, and the tools that it asks for, until it answers in text or runs out of turns."""
    by_name = {tool.__name__: tool for tool in tools}
    messages: list[Any] = [{"role": "user", "content": request}]
    tool_options: dict[str, Any] = {}
    if tools:
        tool_options["tools"] = [tool_definition(tool) for tool in tools]
    async with client() as api:
        for _ in range(MAX_TURNS):
            reply = await api.messages.create(
                model=model,
                max_tokens=1024,
                system=system,
                messages=messages,
                cache_control={"type": "ephemeral"},
                **tool_options,
            )
            calls = [block for block in reply.content if block.type == "tool_use"]
            if not calls:
                break
            results = [await _run_tool(block, by_name) for block in calls]
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    return " ".join(block.text for block in reply.content if block.type == "text")


async def _run_tool(block: Any, tools: dict[str, Callable[..., Any]]) -> dict[str, Any]:
    """Run the tool that a `tool_use` block asks for, and return the `tool_result` block for it."""
    result = {"type": "tool_result", "tool_use_id": block.id}
    try:
        value = await call_tool(block, tools[block.name])
    except TimeoutError as error:
        return {**result, "content": str(error), "is_error": True}
    return {**result, "content": json.dumps(value)}


def tool_definition(function: Callable[..., Any]) -> dict[str, Any]:
    """Describe `function` to the model, by its docstring. Every parameter is a required string."""
    names = list(inspect.signature(function).parameters)
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    return {"name": function.__name__, "description": function.__doc__, "input_schema": schema}
