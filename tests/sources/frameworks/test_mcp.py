"""The real `mcp` client and server, of either version, joined in memory."""

import importlib.util

import pytest
from support import require
from support.api import Api, ask, message, tool_result, tool_use, turn

import taskspan

pytestmark = [pytest.mark.any_version, pytest.mark.anyio, pytest.mark.slow]


@pytest.fixture
def runs():
    """The orders that the server's tool was really called with."""
    return []


@pytest.fixture
def connect(otel, runs):
    require(importlib.util.find_spec("mcp"), "the mcp package")
    otel.instrument(frameworks=["mcp"])
    import mcp

    if hasattr(mcp, "Client"):
        from mcp.server.mcpserver import MCPServer as Server

        client_of = mcp.Client
    else:
        from mcp.server.fastmcp import FastMCP as Server
        from mcp.shared.memory import create_connected_server_and_client_session as client_of

    server = Server("shop")

    @server.tool()
    def find(order: str) -> str:
        runs.append(order)
        if order == "A-0":
            raise LookupError("no such order")
        return "shipped"

    return lambda: client_of(server)


async def loop(client, name, order, dispatch=None):
    """A hand-written loop, which sends an MCP result on as plain text."""
    model = Api(message(tool_use(name, id="toolu_1", order=order)), message("Done")).client()
    with taskspan.agent("support"):
        reply = ask(model)
        (block,) = reply.content
        result = await (dispatch(**block.input) if dispatch else client.call_tool("find", block.input))
        ask(model, messages=turn(reply, tool_result(block, "seen")))
    return result


def measured(otel):
    return [(span.attributes["gen_ai.tool.name"], span.attributes["taskspan.tool.source"]) for span in otel.tools]


@pytest.mark.parametrize("name", ["find", "shop__find"])
@pytest.mark.parametrize(("order", "is_error"), [("A-7", False), ("A-0", True)])
async def test_a_call_is_measured_under_the_name_that_the_model_used(otel, connect, name, order, is_error):
    async with connect() as client:
        with taskspan.capture() as captured:
            await loop(client, name, order)
    assert measured(otel) == [(name, "measured")]
    assert otel.tools[0].attributes["gen_ai.tool.call.id"] == "toolu_1"
    assert [(call.arguments, call.is_error) for call in captured.tasks[0].tool_calls] == [({"order": order}, is_error)]


@pytest.mark.parametrize("name", ["find", "shop_find", "track_parcel"])
async def test_it_is_joined_with_the_enclosing_call(otel, connect, name):
    async with connect() as client:

        @taskspan.tool(name=name)
        async def dispatch(order):
            return await client.call_tool("find", {"order": order})

        await loop(client, name, "A-7", dispatch)
    assert measured(otel) == [(name, "measured")]


@pytest.mark.parametrize(("name", "errors"), [("find", 1), ("shop_find", 1), ("track_parcel", 0)])
async def test_an_error_flag_fails_the_enclosing_call_of_the_same_tool(otel, connect, name, errors):
    async with connect() as client:

        @taskspan.tool(name=name)
        async def dispatch(order):
            await client.call_tool("find", {"order": order})
            return "Nothing is known of it."

        await loop(client, name, "A-0", dispatch)
    assert otel.agents[0].attributes["taskspan.total.tool_errors"] == errors


@pytest.mark.parametrize("order", ["A-7", "A-0"])
async def test_a_replay_gives_the_result_without_the_server(connect, runs, tape, order):
    async with connect() as client:
        with taskspan.record(tape):
            recorded = await loop(client, "shop__find", order)
        with taskspan.replay(tape, model="recorded"):
            played = await loop(client, "shop__find", order)
    assert (played, runs) == (recorded, [order])


async def test_without_the_setting_the_call_is_only_inferred(otel, connect):
    otel.instrument(frameworks=False)
    async with connect() as client:
        await loop(client, "find", "A-7")
    assert measured(otel) == [("find", "inferred")]
