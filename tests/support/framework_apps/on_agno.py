from agno.agent import Agent
from agno.models.anthropic import Claude
from agno.team import Team

from support import framework_apps as shop
from support.api import MODEL


def make(name, *tools, **options):
    return Agent(name=name, model=Claude(id=MODEL, max_tokens=99), tools=list(tools), telemetry=False, **options)


def team():
    members = [make("tracker", shop.scan, shop.locate)]
    return Team(name="lead", model=Claude(id=MODEL, max_tokens=99), members=members, telemetry=False)


def answer(question):
    return team().run(question).content


async def answer_async(question):
    return (await team().arun(question)).content


def answer_streamed(question):
    return "".join(event.content for event in team().run(question, stream=True) if event.event == "TeamRunContent")


def alone(*tools):
    return make("clerk", *tools).run(shop.QUESTION).content
