from langchain_anthropic import ChatAnthropic
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from support import framework_apps as shop
from support.api import MODEL


def make(name, *tools, **options):
    model = ChatAnthropic(model=MODEL, max_tokens=99).bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile(name=name, **options)


def asking(question):
    return {"messages": [{"role": "user", "content": question}]}


def ask_tracker(errand: str) -> str:
    """Ask the tracker."""
    return make("tracker", shop.scan, shop.locate).invoke(asking(errand))["messages"][-1].text


def answer(question):
    return make("lead", ask_tracker).invoke(asking(question))["messages"][-1].text


async def answer_async(question):
    return (await make("lead", ask_tracker).ainvoke(asking(question)))["messages"][-1].text


def answer_streamed(question):
    chunks = make("lead", ask_tracker).stream(asking(question), stream_mode="messages")
    return "".join(chunk.text for chunk, about in chunks if about["langgraph_node"] == "model")


def alone(*tools):
    return make("clerk", *tools).invoke(asking(shop.QUESTION))["messages"][-1].text
