import asyncio

from pydantic_ai import Agent, ModelRetry

from support import framework_apps as shop
from support.api import MODEL


def make(name, *tools, **options):
    return Agent(f"anthropic:{MODEL}", name=name, tools=tools, model_settings={"max_tokens": 99}, **options)


def scan(parcel: str) -> str:
    try:
        return shop.scan(parcel)
    except TimeoutError as error:
        raise ModelRetry(str(error)) from error


async def ask_tracker(errand: str) -> str:
    return (await make("tracker", scan, shop.locate).run(errand)).output


def answer(question):
    # `run_sync` would leave an event loop set.
    with asyncio.Runner():
        return make("lead", ask_tracker).run_sync(question).output


async def answer_async(question):
    return (await make("lead", ask_tracker).run(question)).output


async def answer_streamed(question):
    async with make("lead", ask_tracker).run_stream(question) as stream:
        return "".join([piece async for piece in stream.stream_text(delta=True)])


def alone(*tools):
    return asyncio.run(make("clerk", *tools).run(shop.QUESTION)).output
