"""A support service that already has OpenTelemetry, with taskspan added in either of two ways.

With set-up in code, which is `set_up_tracing` below:

    python examples/fastapi_service.py

With none, since taskspan is one of the instrumentors that the launcher finds:

    opentelemetry-instrument --service_name support uvicorn --app-dir examples fastapi_service:app

Both need ANTHROPIC_API_KEY, and these: fastapi uvicorn opentelemetry-distro opentelemetry-instrumentation-fastapi.
Then: curl -X POST 'localhost:8000/tickets/4711?question=Where+is+order+A-1042'
"""

import asyncio
import json
import os
from concurrent.futures import ThreadPoolExecutor

import anthropic
import uvicorn
from fastapi import FastAPI

import taskspan

MODEL = "claude-haiku-4-5"
MAX_TURNS = 10
TOOLS = [
    {
        "name": "find_order",
        "description": "Look up an order by its id.",
        "input_schema": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
    }
]

app = FastAPI()
client = anthropic.AsyncAnthropic()
blocking_client = anthropic.Anthropic()
# Blocking work runs here, off the event loop. It stays in the task that submitted it.
pool = ThreadPoolExecutor()


def find_order(order_id: str) -> dict[str, str]:
    return {"order_id": order_id, "status": "shipped"}


def run_tool(block: anthropic.types.ToolUseBlock) -> dict[str, str]:
    order = taskspan.call_tool(block, find_order)
    return {"type": "tool_result", "tool_use_id": block.id, "content": json.dumps(order)}


def text_of(reply: anthropic.types.Message) -> str:
    return "".join(block.text for block in reply.content if block.type == "text")


@taskspan.agent("triage")
def find_topic(question: str) -> str:
    messages = [{"role": "user", "content": f"Give the topic of this question in one word: {question}"}]
    return text_of(blocking_client.messages.create(model=MODEL, max_tokens=16, messages=messages))


@app.post("/tickets/{ticket_id}")
async def answer(ticket_id: str, question: str) -> dict[str, object]:
    loop = asyncio.get_running_loop()
    messages = [{"role": "user", "content": question}]
    async with taskspan.agent("support", task_id=ticket_id, max_turns=MAX_TURNS) as run:
        triage = loop.run_in_executor(pool, find_topic, question)
        for _ in range(MAX_TURNS):
            reply = await client.messages.create(model=MODEL, max_tokens=1024, tools=TOOLS, messages=messages)
            if reply.stop_reason != "tool_use" or "tool_loop" in run.symptoms:
                break
            calls = [loop.run_in_executor(pool, run_tool, block) for block in reply.content if block.type == "tool_use"]
            results = await asyncio.gather(*calls)
            messages += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
        run.result = text_of(reply)
        topic = await triage
    return {"answer": run.result, "topic": topic, "cost_usd": run.totals.cost_usd, "trace_id": run.trace_id}


def set_up_tracing() -> None:
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.instrumentation.fastapi import FastAPIInstrumentor
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    # What the service had already.
    provider = TracerProvider(resource=Resource.create({"service.name": "support"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    FastAPIInstrumentor.instrument_app(app)

    # What it adds.
    taskspan.instrument()


if __name__ == "__main__":
    set_up_tracing()
    uvicorn.run(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8000")))
