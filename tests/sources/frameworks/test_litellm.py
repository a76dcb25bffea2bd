"""The real LiteLLM against a model on a local socket, which speaks Anthropic's API and OpenAI's."""

import asyncio
import gc
import http.server
import importlib.util
import json
import os
import time
from unittest import mock

import pytest
from support import require
from support.api import MODEL, Api, ask, events, message
from support.servers import serving, wait_until

import taskspan

pytestmark = [pytest.mark.any_version, pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning:pydantic")]

CLAUDE = f"anthropic/{MODEL}"
GPT = "openai/gpt-4o"
HELLO = [{"role": "user", "content": "Hello"}]
TOTALS = {
    CLAUDE: taskspan.Totals(1, 0.005625, 0, 0, 0, 1700, 100, cache_read_tokens=500, cache_write_tokens=200),
    GPT: taskspan.Totals(1, 0.003, 0, 0, 0, 1000, 100, cache_read_tokens=400),
}
"""Claude's cache writes are half five-minute and half one-hour ones."""
OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}


class Model(http.server.BaseHTTPRequestHandler):
    """Some models fail, by their names. A stream of OpenAI's has usage only if the request asks for it."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.requests.append(body)
        if body["model"] == "slow":
            time.sleep(0.5)
        elif body["model"] == "broken":
            self.answer(400, {"error": {"type": "invalid_request_error", "message": "No."}})
        else:
            self.answer(200, self.claude(body) if self.path.endswith("/messages") else self.gpt(body))

    def claude(self, body):
        writes = {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 100}
        reply = message(
            "It is sunny in Oslo today.", input=1000, output=100, read=500, write=200, cache_creation=writes
        )
        if body["model"].endswith("-cut"):
            return [*events(reply)[:3], {"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}]
        return events(reply) if body.get("stream") else reply

    def gpt(self, body):
        usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 400}}
        reply = {"id": "chatcmpl-1", "created": 1, "model": body["model"]}
        said = {"role": "assistant", "content": "Sunny"}
        if not body.get("stream"):
            return {**reply, "choices": [{"index": 0, "message": said, "finish_reason": "stop"}], "usage": usage}
        chunks = [
            {**reply, "choices": [{"index": 0, "delta": said}]},
            {**reply, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        ]
        if body.get("stream_options"):
            chunks.append({**reply, "choices": [], "usage": usage})
        return chunks

    def answer(self, status, reply):
        is_stream = isinstance(reply, list)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if is_stream else "application/json")
        self.end_headers()
        text = "".join(f"data: {json.dumps(event)}\n\n" for event in reply) if is_stream else json.dumps(reply)
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


@pytest.fixture(scope="module")
def litellm():
    require(importlib.util.find_spec("litellm"), "litellm, from the frameworks extra")
    with mock.patch.dict(os.environ, OFFLINE, LITELLM_MODE="PRODUCTION"):
        import litellm

        litellm.telemetry = False
        yield litellm


@pytest.fixture
def requests():
    return []


@pytest.fixture
def options(requests, litellm, otel, monkeypatch):
    otel.instrument(frameworks=["litellm"])
    with serving(type("Model", (Model,), {"requests": requests})) as url:
        # LiteLLM drops `api_base` when it changes provider, and must still reach only this server.
        for name in ("OPENAI_BASE_URL", "OPENAI_API_BASE", "ANTHROPIC_API_BASE"):
            monkeypatch.setenv(name, url)
        yield {"messages": HELLO, "api_base": url, "api_key": "dummy", "max_retries": 0}


def complete(litellm, model, *, is_async=False, **options):
    async def complete_async():
        response = await litellm.acompletion(model, **options)
        return [chunk async for chunk in response] if options.get("stream") else response

    if is_async:
        return asyncio.run(complete_async())
    response = litellm.completion(model, **options)
    return list(response) if options.get("stream") else response


@pytest.mark.parametrize("model", [CLAUDE, GPT])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "stream"])
def test_a_completion_is_one_priced_turn(litellm, options, otel, caplog, model, is_async, stream):
    if stream and model == GPT:
        options["stream_options"] = {"include_usage": True}
    with taskspan.capture() as captured, taskspan.agent("support") as run:
        complete(litellm, model, is_async=is_async, stream=stream, **options)

    assert run.totals == TOTALS[model]
    provider, name = model.split("/")
    assert [(call.model, call.stop_reason) for call in captured.tasks[0].model_calls] == [(name, "end_turn")]
    assert (otel.chat.attributes["gen_ai.provider.name"], otel.parent(otel.chat)) == (provider, otel.agents[0])
    assert not [record for record in caplog.records if record.name == "taskspan"]


def test_a_function_that_was_imported_earlier_is_traced_until_uninstrument(litellm, options, otel):
    taskspan.uninstrument()
    from litellm import completion

    otel.instrument(frameworks=True)
    otel.instrument(frameworks=True)
    completion(GPT, **options)
    otel.instrument(frameworks=False)
    completion(GPT, **options)
    assert len(otel.chats) == 1


def test_usage_that_litellm_only_estimates_is_unpriced(litellm, options):
    with taskspan.agent("support") as run:
        complete(litellm, GPT, stream=True, **options)
    assert run.totals == taskspan.Totals(turns=1, unpriced_calls=1)


def collected(otel):
    gc.collect()
    return otel.chats


@pytest.mark.parametrize("leave", ["close", "drop", "keep"])
def test_an_abandoned_stream_is_a_lower_bound(litellm, options, otel, leave):
    with taskspan.agent("support") as run:
        stream = litellm.completion(CLAUDE, stream=True, **options)
        next(stream)
        if leave == "close":
            stream.close()
        elif leave == "drop":
            del stream
            # LiteLLM's logging thread may still hold the stream for a moment.
            wait_until(lambda: collected(otel), "the dropped stream's span")
    assert (run.totals.turns, run.totals.partial_calls, run.totals.unpriced_calls) == (1, 1, 0)
    assert len(otel.chats) == (leave != "keep")


@pytest.mark.parametrize(("model", "is_lower_bound"), [("broken", False), ("slow", True)])
@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_failed_call_is_free_unless_it_timed_out(litellm, options, otel, model, is_lower_bound, is_async):
    with taskspan.agent("support") as run, pytest.raises((litellm.BadRequestError, litellm.Timeout)) as raised:
        complete(litellm, f"openai/{model}", is_async=is_async, timeout=0.3, **options)
    assert (run.totals.turns, run.totals.cost_usd, run.totals.is_lower_bound) == (1, 0, is_lower_bound)
    assert otel.chat.attributes["error.type"] == raised.type.__name__


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_fallback_is_priced_at_the_model_that_answered(litellm, options, is_async):
    fallback = {"model": GPT, "api_base": options["api_base"], "api_key": "dummy"}
    with taskspan.agent("support") as run:
        complete(litellm, "anthropic/broken", is_async=is_async, fallbacks=[fallback], **options)
    assert run.totals == TOTALS[GPT]


def test_a_router_is_traced_and_an_answer_from_the_cache_is_free(litellm, options, requests, monkeypatch):
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    del options["messages"]
    router = litellm.Router(model_list=[{"model_name": "main", "litellm_params": {"model": GPT, **options}}])
    with taskspan.agent("support") as run:
        for _ in range(2):
            router.completion("main", HELLO, caching=True)
    assert (run.totals, len(requests)) == (TOTALS[GPT], 1)


@pytest.mark.parametrize("uses_sdk", [False, True])
def test_a_custom_provider_counts_once_with_or_without_the_sdk(litellm, options, otel, monkeypatch, uses_sdk):
    class Own(litellm.CustomLLM):
        def completion(self, *args, **kwargs):
            if uses_sdk:
                ask(Api(message(input=1000, output=100)).client())
            usage = {"prompt_tokens": 1000, "completion_tokens": 100}
            return litellm.ModelResponse(model=MODEL, usage=usage)

    monkeypatch.setattr(litellm, "custom_provider_map", [{"provider": "own", "custom_handler": Own()}])
    with taskspan.agent("support") as run:
        litellm.completion(f"own/{MODEL}", HELLO)
    assert (run.totals.turns, run.totals.cost_usd, len(otel.chats)) == (1, 0.0045, 1)


def test_a_custom_provider_that_calls_the_sdk_as_it_streams_counts_once(litellm, options, otel, monkeypatch):
    class Own(litellm.CustomLLM):
        def streaming(self, *args, **kwargs):
            ask(Api(message(input=1000, output=100)).client())
            usage = {"prompt_tokens": 1000, "completion_tokens": 100, "total_tokens": 1100}
            yield {"text": "Hi", "is_finished": True, "finish_reason": "stop", "usage": usage, "index": 0}

    monkeypatch.setattr(litellm, "custom_provider_map", [{"provider": "own", "custom_handler": Own()}])
    with taskspan.agent("support") as run:
        complete(litellm, f"own/{MODEL}", messages=HELLO, stream=True)
    assert (run.totals.turns, run.totals.cost_usd, len(otel.chats)) == (1, 0.0045, 1)


def test_a_stream_that_breaks_is_a_failed_call_and_a_lower_bound(litellm, options, otel):
    with taskspan.agent("support") as run, pytest.raises(Exception, match="Busy"):
        complete(litellm, f"{CLAUDE}-cut", stream=True, **options)
    assert (run.totals.input_tokens, run.totals.partial_calls) == (1700, 1)
    assert "error.type" in otel.chat.attributes


def test_an_async_stream_that_is_closed_early_ends_its_span(litellm, options, otel):
    async def read_one_chunk():
        stream = await litellm.acompletion(CLAUDE, stream=True, **options)
        await anext(stream)
        await stream.aclose()
        return otel.chat

    assert asyncio.run(read_one_chunk()).attributes["taskspan.cost.status"] == "partial"


def test_a_completion_inside_model_call_counts_once(litellm, options):
    with taskspan.agent("support") as run, taskspan.model_call("gpt-4o") as call:
        litellm.completion(GPT, **options)
        call.usage(1000, 100, cache_read_tokens=400)
    assert run.totals == TOTALS[GPT]


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
def test_a_recorded_replay_refuses_it_before_it_is_sent(litellm, options, requests, tape, is_async):
    support = taskspan.agent("support")(lambda: complete(litellm, GPT, is_async=is_async, **options).id)
    with taskspan.record(tape):
        support()
    with pytest.raises(taskspan.ReplayMiss, match="gpt-4o"), taskspan.replay(tape, model="recorded"):
        support()
    assert len(requests) == 1
