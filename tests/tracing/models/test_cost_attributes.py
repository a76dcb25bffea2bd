"""What a chat span records, with content off, for the split of its cost."""

import pytest
from support.api import HELLO, Api, ask, events, message, request, sse, text, tool_result, tool_use, turn

import taskspan

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA" * 100}}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}


def chats(otel):
    return [span for span in otel.spans() if span.name.startswith("chat")]


def input_of(span):
    prefix = "taskspan.input."
    return {name.removeprefix(prefix): value for name, value in span.attributes.items() if name.startswith(prefix)}


def id_of(span):
    return f"{span.context.span_id:016x}"


def test_a_call_has_the_sizes_of_what_it_adds(otel):
    client = Api(message(tool_use("search", q="tea"), tool_use("photo"))).client()
    with taskspan.agent("support"):
        reply = ask(client)
        results = [tool_result(reply.content[0], "é" * 50), tool_result(reply.content[1], [text("A cat"), IMAGE])]
        ask(client, messages=HELLO + turn(reply, *results, text("Be brief")))

    first, second = chats(otel)
    assert input_of(first) == {"user_bytes": 5}
    assert input_of(second) == {
        "continues": id_of(first),
        "answer_bytes": len('search{"q":"tea"}photo{}'),
        "user_bytes": 8,
        "result_tools": ("search", "photo"),
        "result_bytes": (100, 5),
        "result_media": (0, 1),
    }


def test_interleaved_conversations_each_continue_their_own_call(otel):
    client = Api().client()
    other = [{"role": "user", "content": "Good day"}]
    with taskspan.agent("support"):
        replies = ask(client), ask(client, messages=other)
        ask(client, messages=HELLO + turn(replies[0]))
        ask(client, messages=other + turn(replies[1]))
    with taskspan.agent("support"):
        ask(client, messages=HELLO + turn(replies[0]))

    spans = chats(otel)
    assert [input_of(span).get("continues") for span in spans] == [None, None, *map(id_of, spans[:2]), None]


@pytest.mark.parametrize(
    ("start", "answer", "options", "changes"),
    [
        ([{"role": "user", "content": [text("Hello") | {"cache_control": {"type": "ephemeral"}}]}], [], {}, None),
        ([{"role": "user", "content": "In short: hello"}], [], {}, ("history",)),
        (HELLO, [text("Words that the model never said")], {}, ("answer",)),
        (HELLO, [], {"tool_choice": {"type": "none"}}, ("settings",)),
        (HELLO, [], {"system": "It is noon."}, ("settings",)),
    ],
)
def test_a_call_says_what_did_not_come_back_as_it_was(otel, start, answer, options, changes):
    call = tool_use("search")
    client = Api(message(call)).client()
    with taskspan.agent("support"):
        ask(client)
        later = [{"role": "assistant", "content": [*answer, call]}, {"role": "user", "content": [tool_result(call)]}]
        ask(client, messages=start + later, **options)

    first, second = chats(otel)
    assert (input_of(second)["continues"], input_of(second).get("changes")) == (id_of(first), changes)


@pytest.mark.parametrize("cached", [0, 2000])
def test_an_edit_of_an_early_message_is_seen_once_whether_or_not_the_cache_is_used(otel, cached):
    client = Api(*(message(tool_use("search"), read=cached) for _ in range(5))).client()
    history = list(HELLO)
    with taskspan.agent("support"):
        for number in range(5):
            if number == 3:
                history[0] = {"role": "user", "content": "In short: hello"}
            reply = ask(client, messages=history)
            history += turn(reply, tool_result(reply.content[0], "x" * (number + 1)))

    spans = chats(otel)
    later = [input_of(span) for span in spans[1:]]
    assert [each["continues"] for each in later] == [id_of(span) for span in spans[:-1]]
    assert [each.get("changes") for each in later] == [None, None, ("history",), None]
    assert [each["result_bytes"] for each in later] == [(1,), (2,), (3,), (4,)]


def test_the_rates_are_the_users_own(otel):
    otel.instrument(prices={"claude-sonnet-4-6": {"input": 1.5, "output": 10}})
    ask(Api(message(server_tool_use={"web_search_requests": 2})).client())

    (span,) = chats(otel)
    assert span.attributes["taskspan.cost.rates"] == (1.5, 10.0, 0.15, 1.875, 3.0)
    assert span.attributes["taskspan.cost.fees.usd"] == 0.02


def test_a_call_with_server_tools_has_its_first_pass_or_else_its_size(otel):
    streamed = events(message(SEARCH, FOUND, "Found", input=2000))
    streamed[-2]["usage"]["input_tokens"] = 30_000
    client = Api(sse(streamed), message(SEARCH, FOUND, "Found", input=30_000)).client()
    list(client.messages.create(**request(stream=True)))
    ask(client, system="Search.")

    stream, whole = chats(otel)
    assert input_of(stream) == {"user_bytes": 5, "first_pass_tokens": 2000}
    assert input_of(whole) == {"user_bytes": 5, "request_bytes": len("Search.[]Hello")}


def test_a_cache_break_has_its_lost_tokens_and_an_idle_marker_is_noted(otel):
    client = Api(message(write=5000), message(read=1000, write=4100), message()).client()
    marker = {"extra_body": {"cache_control": {"type": "ephemeral"}}}
    with taskspan.agent("support"):
        reply = ask(client, **marker)
        ask(client, messages=HELLO + turn(reply), system="Changed.", **marker)
    ask(client, **marker)

    spans = chats(otel)
    assert [span.attributes.get("taskspan.cache.lost_tokens") for span in spans] == [None, 4000, None]
    assert [span.attributes.get("taskspan.cache.marker_unused") for span in spans] == [None, None, True]
