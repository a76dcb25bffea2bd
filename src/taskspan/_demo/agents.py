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


@dataclass
class Brief:
    question: str
    findings: list[str]
    instructions: str


def client() -> Client:
    return Client() if live else scripted_client(script.answer)


async def support(question: str) -> Run:
    async with agent("support", brief=question, prompt_version="v1", max_turns=MAX_TURNS) as run:
        plan = await converse(LEAD_MODEL, script.PLANNER, question, [])
        findings = await asyncio.gather(orders(f"{question}\n{plan}"), policy(f"{question}\n{plan}"))
        run.result = await synthesis(Brief(question, list(findings), INSTRUCTIONS))
    return run


@agent("orders", max_turns=MAX_TURNS)
async def orders(request: str) -> str:
    return await converse(
        WORKER_MODEL, script.ORDERS, request, [shop.find_order, shop.track_parcel, shop.parcel_history]
    )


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
    by_name = {each.__name__: each for each in tools}
    messages: list[Any] = [{"role": "user", "content": request}]
    offered: dict[str, Any] = {"tools": [tool_definition(each) for each in tools]} if tools else {}
    async with client() as api:
        for _ in range(MAX_TURNS):
            reply = await api.messages.create(
                model=model,
                max_tokens=1024,
                system=system,
                messages=messages,
                cache_control={"type": "ephemeral"},
                **offered,
            )
            calls = [block for block in reply.content if block.type == "tool_use"]
            if not calls:
                break
            results = [await _run(block, by_name) for block in calls]
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    return " ".join(block.text for block in reply.content if block.type == "text")


async def _run(block: Any, tools: dict[str, Callable[..., Any]]) -> dict[str, Any]:
    result = {"type": "tool_result", "tool_use_id": block.id}
    try:
        return {**result, "content": json.dumps(await call_tool(block, tools[block.name]))}
    except TimeoutError as error:
        return {**result, "content": str(error), "is_error": True}


def tool_definition(function: Callable[..., Any]) -> dict[str, Any]:
    names = list(inspect.signature(function).parameters)
    schema = {"type": "object", "properties": {name: {"type": "string"} for name in names}, "required": names}
    return {"name": function.__name__, "description": function.__doc__, "input_schema": schema}
