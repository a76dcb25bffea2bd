"""Prints the bytes per task that docs/reference/fleet.md gives: python benchmarks/task_bytes.py"""

import asyncio
import gzip
import json
import textwrap
import uuid
from pydoc_data.topics import topics

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import taskspan
from taskspan._demo import agents
from taskspan._sources.anthropic.transport import scripted_client

TURNS = 10
# Python's reference manual: text that compresses as prose does, which repeated or random text would not.
PROSE = " ".join(" ".join(topics[name] for name in ["types", "execmodel", "calls"]).split())


async def twenty_spans():
    """One agent, ten model calls and nine tool calls."""
    pieces = iter(textwrap.wrap(PROSE, 500))

    def text(characters):
        return " ".join(next(pieces) for _ in range(characters // 500))

    async def answer(body):
        page = len(body["messages"]) // 2 + 1
        last = page == TURNS
        call = {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex[:24]}", "name": "read", "input": {"page": page}}
        return {
            "id": f"msg_{uuid.uuid4().hex[:24]}",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": [{"type": "text", "text": text(500)}, *([] if last else [call])],
            "stop_reason": "end_turn" if last else "tool_use",
            "usage": {"input_tokens": len(json.dumps(body)) // 4, "output_tokens": 140},
        }

    async def read(page):
        return text(2000)

    system, messages = text(2000), [{"role": "user", "content": text(500)}]
    tools = [{"name": "read", "description": "Read a page.", "input_schema": {"type": "object"}}]
    async with taskspan.agent("reader"), scripted_client(answer) as client:
        for _ in range(TURNS):
            reply = await client.messages.create(
                model=agents.LEAD_MODEL, max_tokens=1024, system=system, messages=messages, tools=tools
            )
            results = [
                {"type": "tool_result", "tool_use_id": block.id, "content": await taskspan.call_tool(block, read)}
                for block in reply.content
                if block.type == "tool_use"
            ]
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]


def main():
    exporter = InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    print("task\tcontent\tspans\tprotobuf\tgzip")
    for name, task in [("demo", lambda: agents.support(agents.QUESTION)), ("20 spans", twenty_spans)]:
        for content in ["off", "masked"]:
            taskspan.instrument(tracer_provider=provider, content=content)
            asyncio.run(task())
            taskspan.uninstrument()
            spans = exporter.get_finished_spans()
            exporter.clear()
            body = encode_spans(spans).SerializeToString()
            print(name, content, len(spans), len(body), len(gzip.compress(body, 6)), sep="\t")


if __name__ == "__main__":
    main()
