from strands import Agent, tool
from strands.models.anthropic import AnthropicModel

from support import framework_apps as shop
from support.api import MODEL


def make(name, *functions, **options):
    model = AnthropicModel(model_id=MODEL, max_tokens=99)
    tools = [function if hasattr(function, "tool_spec") else tool(function) for function in functions]
    return Agent(model, name=name, tools=tools, callback_handler=None, **options)


def ask_tracker(errand: str) -> str:
    """Ask the tracker."""
    return str(make("tracker", shop.scan, shop.locate)(errand)).strip()


def answer(question):
    return str(make("lead", ask_tracker)(question)).strip()


async def answer_async(question):
    return str(await make("lead", ask_tracker).invoke_async(question)).strip()


async def answer_streamed(question):
    return "".join([event.get("data", "") async for event in make("lead", ask_tracker).stream_async(question)])


def alone(*tools):
    return str(make("clerk", *tools)(shop.QUESTION)).strip()
