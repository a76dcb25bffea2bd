"""One call can be several billed requests, and a refusal may be free."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from typing import NamedTuple, get_args

import anthropic
import pytest
from anthropic.lib import middleware
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from support.api import Api, error, events, message, request, response, sse
from support.telemetry import Telemetry

import taskspan
from taskspan._cli.app import main
from taskspan._pricing.billing import IS_BILLED_BEFORE_OUTPUT
from taskspan._sources.anthropic.transport import http

FABLE, OPUS, OPUS_5 = "claude-fable-5", "claude-opus-4-8", "claude-opus-5"
RATES = {(FABLE, False): (10, 50), (OPUS, False): (5, 25), (OPUS, True): (10, 50)}
"""US dollars a million tokens in and out, by model and whether it runs fast."""

streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def stopped(stop, model, input, output, **details):
    reply = message("So", stop=stop, model=model, input=input, output=output)
    return {**reply, "content": reply["content"] if output else [], "stop_details": {"type": stop, **details}}


def refused(output=0, category="cyber"):
    credit = {"fallback_credit_token": "token", "fallback_has_prefill_claim": False}
    return stopped("refusal", FABLE, 20_000, output, category=category, **credit)


def resumable():
    return stopped("max_tokens", OPUS, 100_000, 32_000, resumption={"type": "available", "token": "token"})


def events_of(reply):
    """As the API sends them, with the details and the whole usage at the end."""
    *start, last, stop = events(reply)
    start[0]["message"]["stop_details"] = None
    delta = {**last["delta"], "stop_details": reply.get("stop_details")}
    return [*start, {**last, "delta": delta, "usage": reply["usage"]}, stop]


def call(*replies, stream=False, layers=(), **fields):
    api = Api(*(sse(events_of(each)) if stream and isinstance(each, dict) else each for each in replies))
    has_state = hasattr(anthropic, "BetaFallbackState")
    with (
        taskspan.agent("a") as run,
        anthropic.BetaFallbackState() if has_state else nullcontext(),
        suppress(anthropic.APIError),
    ):
        list(api.client(middleware=list(layers)).beta.messages.create(**request(stream=stream, **fields)))
    return run


def sdk_middleware(name, *args, **options):
    if not hasattr(middleware, name):
        pytest.skip(f"this anthropic has no {name}")
    return [getattr(middleware, name)(*args, **options)]


@streamed_or_not
@pytest.mark.parametrize(
    ("reply", "usd", "input_tokens"),
    [
        (refused(), 0, 0),
        (refused(category=None), 0, 0),
        (refused(category="bio"), 0.2, 20_000),
        (refused(output=400), 0.22, 20_000),
        (refused(category="a new one"), None, 0),
    ],
)
def test_a_refusal_before_any_output_is_free_in_some_categories(otel, reply, usd, input_tokens, stream):
    run = call(reply, stream=stream, model=FABLE)

    assert otel.chat.attributes.get("taskspan.cost.usd") == usd
    assert otel.chat.attributes["gen_ai.usage.input_tokens"] == 20_000
    assert (run.totals.input_tokens, run.totals.unpriced_calls) == (input_tokens, usd is None)


def test_each_category_of_the_sdk_is_known_to_be_billed_or_not():
    literal, _ = get_args(anthropic.types.beta.BetaRefusalStopDetails.model_fields["category"].annotation)

    assert {"cyber"} <= set(get_args(literal)) <= set(IS_BILLED_BEFORE_OUTPUT)


def fallback_on_the_server(*declined, **usage):
    """Each of `declined` is a model, its output tokens and the category in which it refused."""
    models = [model for model, _, _ in declined] + [OPUS]
    blocks, passes = [], []
    for (model, output, category), after in zip(declined, models[1:], strict=True):
        trigger = {"type": "refusal", "category": category}
        blocks.append({"type": "fallback", "from": {"model": model}, "to": {"model": after}, "trigger": trigger})
        passes.append({"type": "message", "model": model, "input_tokens": 20_000, "output_tokens": output})
    passes.append({"type": "fallback_message", "model": OPUS, "input_tokens": 20_000, "output_tokens": 1000})
    return message(*blocks, "Hi", model=OPUS, input=20_000, output=1000, iterations=passes, **usage)


@streamed_or_not
@pytest.mark.parametrize(
    ("reply", "fields", "usd"),
    [
        (fallback_on_the_server((FABLE, 0, "cyber")), {}, 0.125),
        (fallback_on_the_server((FABLE, 400, "cyber")), {}, 0.22 + 0.125),
        (fallback_on_the_server((FABLE, 0, "cyber"), (OPUS_5, 0, "bio")), {}, 0.1 + 0.125),
        (fallback_on_the_server((OPUS_5, 400, "bio"), speed="fast"), {"speed": "fast"}, 0.22 + 0.25),
        (fallback_on_the_server((OPUS_5, 400, "bio"), speed="standard"), {"speed": "fast"}, 0.22 + 0.125),
        (
            fallback_on_the_server((FABLE, 0, "cyber"), (OPUS_5, 400, "bio")),
            {"fallbacks": [{"model": OPUS_5, "speed": "fast"}, {"model": OPUS}]},
            0.22 + 0.125,
        ),
    ],
)
def test_fallback_on_the_server(otel, reply, fields, usd, stream):
    run = call(reply, stream=stream, model=reply["usage"]["iterations"][0]["model"], extra_body=fields)

    assert (run.totals.cost_usd, run.symptoms) == (pytest.approx(usd), ["refusal"])


@streamed_or_not
@pytest.mark.parametrize(("output", "usd"), [(0, 0.125), (400, 0.22 + 0.125)])
def test_the_sdks_fallback(otel, output, usd, stream):
    layers = sdk_middleware("BetaRefusalFallbackMiddleware", [{"model": OPUS}])
    answer = message(model=OPUS, input=20_000, output=1000)
    run = call(refused(output), answer, stream=stream, layers=layers, model=FABLE)

    assert otel.chat.attributes["taskspan.cost.usd"] == run.totals.cost_usd == pytest.approx(usd)
    assert (run.totals.turns, run.totals.output_tokens, run.symptoms) == (1, output + 1000, ["refusal"])


@streamed_or_not
def test_the_sdks_auto_resume_is_billed_though_its_last_request_fails(otel, stream):
    layers = sdk_middleware("BetaAutoResumeMiddleware", max_resumes=3)
    run = call(resumable(), resumable(), error(529, "overloaded_error"), stream=stream, layers=layers, model=OPUS)

    assert otel.chat.attributes["taskspan.cost.usd"] == run.totals.cost_usd == pytest.approx(2.6)


@streamed_or_not
def test_a_call_of_several_requests_replays_equal(otel, tmp_path, stream):
    def run(*replies):
        layers = sdk_middleware("BetaRefusalFallbackMiddleware", [{"model": OPUS}])
        ran = call(*replies, stream=stream, layers=layers, model=FABLE)
        return ran.totals, ran.symptoms, otel.chats[-1].attributes["gen_ai.response.id"]

    with taskspan.record(tmp_path / "a.tape.jsonl"):
        recorded = run(refused(400), message(model=OPUS))
    with taskspan.replay(tmp_path / "a.tape.jsonl", model="recorded"):
        assert run(error(500, "api_error")) == recorded


def test_middleware_that_answers_from_its_cache_costs_nothing(otel):
    cache = []

    def caching(request, call_next):
        cache.append(cache[0] if cache else call_next(request))
        return cache[0]

    client = Api().client(middleware=[caching])
    for _ in range(2):
        client.messages.create(**request())

    assert [span.attributes["taskspan.cost.usd"] for span in otel.chats] == [0.000105, 0]


@pytest.mark.parametrize(
    ("problem", "partial_calls"), [(http.ReadTimeout("slow"), 1), (http.ConnectTimeout("no route"), 0)]
)
def test_a_request_whose_response_never_came_may_have_been_billed(otel, problem, partial_calls):
    def answer(_):
        raise problem

    assert call(answer).totals.partial_calls == partial_calls


class Try(NamedTuple):
    """One HTTP request, and what becomes of it."""

    outcome: str
    model: tuple[str, bool]
    input: int
    output: int

    def answer(self, stream):
        model, fast = self.model
        if self.outcome in ("failed", "retried"):
            return error(529, "overloaded_error")
        if self.outcome == "unreachable":
            raise http.ConnectError("no route")
        reply = {
            "answered": message(model=model, input=self.input, output=self.output),
            "cut": message(model=model, input=self.input, output=self.output),
            "refused partway": stopped("refusal", model, self.input, self.output, category="cyber"),
            "refused for free": stopped("refusal", model, self.input, 0, category="cyber"),
        }[self.outcome]
        reply["usage"]["speed"] = "fast" if fast else "standard"
        if not stream:
            body = json.dumps(reply).encode()
            return response([body[:40], http.ReadError("reset")] if self.outcome == "cut" else [body])
        return sse(events_of(reply)[:-2], http.ReadError("reset")) if self.outcome == "cut" else sse(events_of(reply))

    def billed(self, stream):
        """Input tokens, output tokens and dollars, as far as a client can know them."""
        tokens = (self.input, self.output) if self.outcome in ("answered", "refused partway") else (0, 0)
        if self.outcome == "cut" and stream:
            tokens = (self.input, 1)
        return (*tokens, sum(count * rate for count, rate in zip(tokens, RATES[self.model], strict=True)) / 1e6)


def make_call(tries, stream):
    """Through middleware that goes on to the next try whatever came of the last, unless the SDK is to retry."""
    left = list(tries)

    def persistent(request, call_next):
        while True:
            this = left[0]
            request = request.copy(body={**request.json, "model": this.model[0]})
            if len(left) == 1 or this.outcome == "retried":
                return call_next(request)
            with suppress(anthropic.APIError, http.ReadError):
                if (answer := call_next(request)).http_response.is_success:
                    list(answer.parse())

    retries = sum(each.outcome == "retried" for each in tries[:-1])
    client = Api(lambda _: left.pop(0).answer(stream)).client(middleware=[persistent], max_retries=retries)
    with suppress(anthropic.APIError, http.ReadError):
        list(client.messages.create(**request(stream=stream)))
    assert not left


OUTCOMES = ("answered", "refused partway", "refused for free", "cut", "failed", "retried", "unreachable")
tokens = st.integers(1, 90_000)
tries = st.builds(Try, st.sampled_from(OUTCOMES), st.sampled_from(list(RATES)), tokens, tokens)


@pytest.mark.slow
@pytest.mark.any_version
@settings(
    derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck), phases=[Phase.generate]
)
@given(st.lists(st.tuples(st.lists(tries, min_size=1, max_size=4), st.booleans()), min_size=1, max_size=3))
def test_span_totals_metrics_and_show_agree_with_a_plain_sum(tmp_path_factory, capsys, calls):
    otel = Telemetry().instrument()
    with taskspan.agent("a") as run:
        for each, stream in calls:
            make_call(each, stream)
    folder = tmp_path_factory.mktemp("traces")
    taskspan.JSONLExporter(folder).export(otel.spans())
    with suppress(SystemExit):
        main(["show", "--json", "--from", str(folder)])
    shown = json.loads(capsys.readouterr().out)

    bills = [
        [sum(column) for column in zip(*(one.billed(stream) for one in each), strict=True)] for each, stream in calls
    ]
    input_tokens, output_tokens, usd = map(sum, zip(*bills, strict=True))
    cut = [any(one.outcome == "cut" for one in each) for each, _ in calls]
    expected = {
        "turns": len(calls),
        "cost_usd": pytest.approx(usd),
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "partial_calls": sum(cut),
        "unpriced_calls": 0,
    }
    assert {name: getattr(run.totals, name) for name in expected} == expected
    if any(cut) and shown["cost_usd"] is None:
        # Nothing at all is known of the cost.
        shown["cost_usd"] = 0
    assert {name: shown[name] for name in expected} == expected
    for span, (_, _, call_usd), is_cut in zip(otel.chats, bills, cut, strict=True):
        assert span.attributes.get("taskspan.cost.usd", 0) == pytest.approx(call_usd)
        assert (span.attributes.get("taskspan.cost.status") == "partial") is is_cut
    assert otel.agents[0].attributes["taskspan.total.cost.usd"] == pytest.approx(usd)
    assert sum(point.value for point in otel.points("taskspan.cost")) == pytest.approx(usd)
    assert sum(point.sum for point in otel.points("gen_ai.client.token.usage")) == input_tokens + output_tokens
    assert [point.sum for point in otel.points("taskspan.task.cost")] == ([] if any(cut) else [pytest.approx(usd)])
    assert ("refusal" in run.symptoms) is any("refused" in one.outcome for each, _ in calls for one in each)


def test_requests_that_middleware_sends_from_threads_are_counted(otel):
    def best_of_three(sent, call_next):
        with ThreadPoolExecutor() as pool:
            return next(iter(list(pool.map(call_next, [sent] * 3))))

    run = call(*(message(model=OPUS, input=1000, output=100) for _ in range(3)), layers=[best_of_three], model=OPUS)

    assert (run.totals.turns, run.totals.cost_usd, run.totals.partial_calls) == (1, pytest.approx(3 * 0.0075), 0)


def test_a_request_that_is_still_under_way_when_its_call_returns_makes_the_cost_a_lower_bound(otel):
    has_started, may_answer, answers = threading.Event(), threading.Event(), iter([False, True])

    def answer(_):
        if not next(answers):
            has_started.set()
            may_answer.wait()
        return message(model=OPUS, input=1000, output=100)

    def hedge(sent, call_next):
        pool.submit(call_next, sent)
        has_started.wait()
        return call_next(sent)

    with ThreadPoolExecutor() as pool, taskspan.agent("a") as run:
        try:
            Api(answer).client(middleware=[hedge]).messages.create(**request(model=OPUS))
        finally:
            may_answer.set()

    assert (run.totals.cost_usd, run.totals.partial_calls) == (pytest.approx(0.0075), 1)
