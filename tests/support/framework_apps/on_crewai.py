from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

from support import framework_apps as shop
from support.api import MODEL


def make(role, *functions, **options):
    tools = [tool(function.__name__)(function) for function in functions]
    model = LLM(model=f"anthropic/{MODEL}", max_tokens=99)
    return Agent(role=role, goal="Help.", backstory="A clerk.", llm=model, tools=tools, **options)


def crew(question, **options):
    lead = make("lead", allow_delegation=True)
    task = Task(description=question, expected_output="A sentence.", agent=lead)
    return Crew(agents=[lead, make("tracker", shop.scan, shop.locate)], tasks=[task], **options)


def answer(question):
    return crew(question).kickoff().raw


async def answer_async(question):
    return (await crew(question).akickoff()).raw


def answer_streamed(question):
    stream = crew(question, stream=True).kickoff()
    assert list(stream)
    return stream.result.raw


def alone(*tools):
    return make("clerk", *tools).kickoff(shop.QUESTION).raw
