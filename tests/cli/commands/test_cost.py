"""`taskspan cost`, with content off, against a scripted model's own account."""

import csv
import io
import json
import uuid
from contextlib import suppress

import anthropic
import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from support import data_path, traffic
from support.api import HELLO, Api, ask, error, events, message, request, sse, text, tool_result, tool_use, turn
from support.counting_model import CountingModel
from support.servers import wait_until

import taskspan

RULES = "Be kind. " * 1000
CACHED = {"extra_body": {"cache_control": {"type": "ephemeral"}}}
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}
NEW_ATTRIBUTES = ("taskspan.input.", "taskspan.cost.rates", "taskspan.cost.fees", "taskspan.cache.", "taskspan.output.")


def converse(model, *steps, system=lambda turn: RULES, **options):
    """Run one task, and give its id. A step is a mapping from tools to their results, or the user's next words."""
    messages = [{"role": "user", "content": [text("Where is my tea?")]}]
    with taskspan.agent("support") as run:
        for number, step in enumerate([*steps, "Thanks"]):
            answer = [text("It is on its way.")]
            sent = [text(step)]
            if isinstance(step, dict):
                answer = [tool_use(name, query="tea") for name in step]
                sent = [tool_result(call, step[call["name"]]) for call in answer]
            model.replies.append(answer)
            ask(model.client, messages=messages, system=system(number), **options)
            messages = [*messages, {"role": "assistant", "content": answer}, {"role": "user", "content": sent}]
    return run.task_id


def causes(described):
    """The dollars by cause, which must sum to the cost and be above zero."""
    found = {(each["cause"], each["name"]): each["cost_usd"] for each in described["causes"]}
    assert sum(found.values()) == pytest.approx(described["cost_usd"], abs=1e-10)
    assert list(found.values()) == sorted(found.values(), reverse=True) and all(usd > 0 for usd in found.values())
    return found


def account_of(model, **tolerance):
    return pytest.approx(dict(+model.account), **tolerance or {"abs": 1e-10})


def strip(folder, *prefixes):
    """Take attributes out of the trace files."""
    for path in folder.glob("*.jsonl"):
        documents = [json.loads(line) for line in path.read_text().splitlines()]
        scopes = [scope for each in documents for resource in each["resourceSpans"] for scope in resource["scopeSpans"]]
        for span in (span for scope in scopes for span in scope["spans"]):
            span["attributes"] = [each for each in span["attributes"] if not each["key"].startswith(prefixes)]
        path.write_text("".join(json.dumps(each) + "\n" for each in documents))


def two_releases(folder, service="shop", tasks=20):
    """Release 1.1 has the time in its system prompt, and a search with long results."""
    models = {"1.0": CountingModel(), "1.1": CountingModel()}
    for release, model in models.items():
        provider = TracerProvider(resource=Resource({"service.name": service, "service.version": release}))
        provider.add_span_processor(SimpleSpanProcessor(taskspan.JSONLExporter(folder)))
        taskspan.instrument(tracer_provider=provider, content="off")
        for number in range(tasks):
            prompt, words = (RULES, 50) if release == "1.0" else (f"12:{number:02} {RULES}", 3000)
            converse(model, {"search": "tea " * words}, {"stock": "7 left"}, system=lambda _, p=prompt: p, **CACHED)
    return models


@pytest.mark.parametrize("options", [{}, CACHED], ids=["uncached", "cached"])
def test_the_causes_are_those_that_the_model_counted(cli, trace, options):
    model = CountingModel()
    steps = [{"search": "tea " * 900}, {"stock": "7 left"}, "And my coffee?", {"search": "bean " * 300}]
    trace(lambda: converse(model, *steps, **options), content="off")

    found = cli.json("cost", "last")

    assert causes(found) == account_of(model)
    assert found["estimated_share"] == 0 and found["usual_result_tokens"] == {"search": 1809, "stock": 13}
    assert found["causes"] == cli.json("cost")["causes"]


@pytest.mark.parametrize(("words", "is_named"), [(4000, True), (20, False)])
def test_a_rare_long_result_is_named_beside_the_usual_one(cli, trace, words, is_named):
    steps = [{"search": "tea " * count} for count in (10, 10, words)]
    trace(lambda: converse(CountingModel(), *steps), content="off")

    printed = cli("cost").text

    assert ("A result of `search` usually has 29 tokens, but the longest has 8009." in printed) == is_named
    assert ("longest" in printed) == is_named


@pytest.mark.slow
def test_by_release_names_the_planted_causes_and_their_amounts(cli, folder):
    models = two_releases(folder)
    more = {cause: (usd - models["1.0"].account[cause]) / 20 for cause, usd in models["1.1"].account.items()}

    found = cli.json("cost", "--by", "release")
    printed = cli("cost", "--by", "release").text

    assert [(group["key"], group["tasks"]) for group in found["groups"]] == [("1.0", 20), ("1.1", 20)]
    assert [causes(group) for group in found["groups"]] == [account_of(model) for model in models.values()]
    assert printed.startswith(
        f"Release 1.1 costs ${sum(more.values()):.4f} more a task: ${more['tool', 'search']:.4f} of that is the "
        f"results of `search`, and ${more['first_request', None]:.4f} is the first request."
    )
    (saving,) = found["savings"]
    assert (saving["kind"], saving["agent"], saving["release"]) == ("changing_system_prompt", "support", "1.1")
    assert saving["usd"] == pytest.approx(more["first_request", None] * 20, rel=0.01)
    assert "the system prompt of `support` (release 1.1) was new in each of 20 tasks" in printed


def test_jaeger_gives_what_the_files_give(cli, folder, jaeger):
    service = f"shop-{uuid.uuid4().hex}"
    two_releases(folder, service, tasks=3)
    cli.forked("push", folder, "--endpoint", jaeger.otlp_endpoint)
    wait_until(lambda: sum(len(each["spans"]) for each in jaeger.search(service, {})) == 36, "the spans")
    source = ("--from", jaeger.url, "--service", service)

    assert cli.json("cost", "--by", "release", *source)["groups"] == cli.json("cost", "--by", "release")["groups"]
    capped = cli.json("cost", "--max-traces", 2, *source)
    assert capped["tasks"] == 2 and capped["cost_is_lower_bound"]


def test_a_cache_break_costs_what_was_paid_above_the_read_rate(cli, trace):
    model = CountingModel()
    steps = [{"search": "tea " * 900}, {"stock": "7 left"}]
    trace(lambda: converse(model, *steps, system=lambda turn: f"12:0{turn} {RULES}", **CACHED), content="off")

    found = cli.json("cost")

    assert causes(found) == account_of(model)
    (saving,) = found["savings"]
    assert (saving["cause"], saving["calls"]) == ("system_prompt_changed", 2)
    assert saving["usd"] == pytest.approx(model.account["cache_break", None])
    assert "the cache broke in 2 calls because the system prompt changed" in cli("cost").text


def test_unused_caching_would_save_what_a_cached_run_saves(cli, trace):
    plain, cached = CountingModel(), CountingModel()
    steps = [{"search": "tea " * 900}, {"stock": "7 left"}]
    trace(lambda: converse(plain, *steps), content="off")
    converse(cached, *steps, **CACHED)

    (saving,) = cli.json("cost")["savings"]

    assert (saving["kind"], saving["calls"]) == ("unused_caching", 3)
    assert saving["usd"] == pytest.approx(plain.account.total() - cached.account.total())


@pytest.mark.parametrize(
    ("steps", "system"),
    [([], lambda turn: RULES), (["More", "Again"], lambda turn: "Be kind."), (["More"], lambda turn: f"{turn}{RULES}")],
    ids=["one call", "under the minimum", "a prompt that changes"],
)
def test_caching_is_not_advised_where_it_would_not_pay(cli, trace, steps, system):
    trace(lambda: converse(CountingModel(), *steps, system=system), content="off")

    assert cli.json("cost")["savings"] == []


def test_parallel_results_are_shared_by_size_and_count_as_estimated(cli, trace):
    model = CountingModel()
    trace(lambda: converse(model, {"search": "tea " * 900, "stock": "few " * 100}), content="off")

    found = cli.json("cost")

    assert causes(found) == account_of(model, rel=0.1)
    assert found["estimated_usd"] == pytest.approx(model.account["tool", "search"] + model.account["tool", "stock"])
    assert f"For {found['estimated_share']:.1%} of the cost the cause is estimated" in cli("cost").text


@pytest.mark.parametrize("dropped", [NEW_ATTRIBUTES, ("taskspan.",)], ids=["older", "another library's"])
def test_spans_without_sizes_are_split_by_the_order_of_their_calls(cli, trace, folder, dropped):
    model = CountingModel()
    trace(lambda: converse(model, {"search": "tea " * 900}, "And coffee?", {"stock": "7"}, **CACHED), content="off")
    strip(folder, *dropped)

    found = cli.json("cost")

    assert causes(found) == account_of(model)
    assert found["estimated_usd"] == pytest.approx(found["cost_usd"] - model.account["output", None])


def two_calls(first, second, sent, start=HELLO):
    client = Api(first, second).client()
    with taskspan.agent("support"):
        reply = ask(client)
        ask(client, messages=start + turn(reply, *sent))


def test_thinking_that_was_dropped_is_not_paid_for_again(cli, trace):
    thinking = {"type": "thinking", "thinking": "Hmm", "signature": "s"}
    first = message(thinking, "Yes", input=100, output=900, output_tokens_details={"thinking_tokens": 880})
    trace(two_calls, first, message(input=100 + 20 + 1000), [text("word " * 700)], content="off")

    found = causes(cli.json("cost"))

    assert (found["output_resent", None], found["user_text", None]) == pytest.approx((20 * 3e-6, 1000 * 3e-6))


def test_a_cleared_result_is_not_paid_for_again(cli, trace):
    def work():
        calls = tool_use("search"), tool_use("stock")
        client = Api(message(calls[0], input=500), message(calls[1], input=5505), message(input=560)).client()
        with taskspan.agent("support"):
            first = ask(client)
            second = ask(client, messages=HELLO + turn(first, tool_result(calls[0], "x" * 16_000)))
            cleared = HELLO + turn(first, tool_result(calls[0], "[cleared]"))
            ask(client, messages=cleared + turn(second, tool_result(calls[1], "x" * 60)))

    trace(work, content="off")
    found = causes(cli.json("cost"))

    assert found["first_request", None] == pytest.approx(3 * 500 * 3e-6)
    assert found["tool", "search"] == pytest.approx(5000 * 3e-6, rel=0.01)


def test_server_tools_have_their_passes_and_fees_at_the_users_rates(cli, trace):
    streamed = events(message(SEARCH, FOUND, "Found", input=2000, output=100))
    streamed[-2]["usage"] |= {"input_tokens": 30_000, "server_tool_use": {"web_search_requests": 2}}
    client = Api(sse(streamed)).client()
    prices = {"claude-sonnet-4-6": {"input": 1, "output": 20}}
    trace(lambda: list(client.messages.create(**request(stream=True))), content="off", prices=prices)

    expected = {("server_tools", None): 0.028 + 0.02, ("first_request", None): 0.002, ("output", None): 0.002}
    assert causes(cli.json("cost")) == pytest.approx(expected)


def test_a_compaction_is_a_cause_of_its_own(cli, trace):
    passes = [
        {"type": "compaction", "input_tokens": 50_000, "output_tokens": 1000},
        {"type": "message", "input_tokens": 1200, "output_tokens": 10},
    ]
    trace(lambda: ask(Api(message(iterations=passes)).client()), content="off")

    expected = {("other_passes", None): 0.165, ("first_request", None): 0.0036, ("output", None): 0.00015}
    assert causes(cli.json("cost")) == pytest.approx(expected)


def mixed_tasks():
    client = Api(message(input=1000, output=0), message(model="nobody-knows"), error(500, "api_error")).client()
    with taskspan.agent("support", labels={"tenant": "=acme\x1b[2J"}):
        ask(client)
        taskspan.charge(0.25, "=sms\x1b[2J")
        with taskspan.model_call("in-house") as call:
            call.usage(10, 10, cost_usd=0.5)
    with taskspan.agent("support"):
        taskspan.charge(0.05, "=sms\x1b[2J")
        ask(client)
        with suppress(anthropic.APIError):
            ask(client)


@pytest.mark.parametrize("by", ["model", "prompt", "label:tenant", "month"])
def test_each_group_has_the_cost_that_stats_gives_it(cli, trace, by):
    trace(mixed_tasks, content="off")

    found = cli.json("cost", "--by", by)
    expected = cli.json("stats", "--by", by)["groups"]

    assert causes(found) == pytest.approx(
        {("unexplained", None): 0.5, ("charge", "=sms\x1b[2J"): 0.3, ("first_request", None): 0.003}
    )
    assert found["cost_is_lower_bound"] and found["cost_per_task_usd"] == 0.753
    assert [group["key"] for group in found["groups"]] == [group["key"] for group in expected]
    for group, figures in zip(found["groups"], expected, strict=True):
        assert sum(each["cost_usd"] for each in group["causes"]) == pytest.approx(figures["totals"]["cost_usd"] or 0)


def test_names_stay_text_in_the_terminal_and_in_a_spreadsheet(cli, trace):
    trace(mixed_tasks, content="off")

    printed = cli("cost", "--by", "label:tenant").out
    table = cli("cost", "--by", "label:tenant", "--csv").out
    rows = list(csv.DictReader(io.StringIO(table)))

    assert "\x1b" not in printed + table and "charges for `=sms\\x1b[2J`" in printed and "$0.8030+" in printed
    assert (rows[1]["label:tenant"], rows[1]["name"]) == ("'=acme\\x1b[2J", "'=sms\\x1b[2J")
    assert sum(float(row["cost_usd"]) for row in rows) == pytest.approx(0.803)


def test_filters_choose_the_tasks_and_do_not_go_with_a_run(cli, trace):
    trace(mixed_tasks, content="off")

    assert causes(cli.json("cost", "--error")) == {("charge", "=sms\x1b[2J"): 0.05}
    assert cli("cost", "--user", "nobody").text.startswith("No tasks match")
    assert "either a RUN or filters" in cli.fails("cost", "last", "--since", "1d")
    assert "--by takes" in cli.fails("cost", "--by", "colour")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dropped", "shares"), [((), (0, 0.80)), (NEW_ATTRIBUTES, (0.74, 0.205))], ids=["current", "older"]
)
def test_recorded_traffic_is_explained(cli, trace, folder, dropped, shares):
    """docs/explanation/cost.md gives the shares that this measures."""

    def play_all():
        for path in sorted(data_path("traffic").glob("*.json")):
            with taskspan.agent(path.stem):
                for exchange in traffic.exchanges(f"traffic/{path.name}"):
                    traffic.play(exchange)

    trace(play_all, content="off")
    strip(folder, *dropped)
    found = cli.json("cost", "--by", "agent")

    for group in found["groups"]:
        if group["cost_usd"]:
            causes(group)
    unexplained = causes(found).get(("unexplained", None), 0) / found["cost_usd"]
    assert found["cost_usd"] == cli.json("stats")["totals"]["cost_usd"] > 1
    assert (unexplained, found["estimated_share"]) == pytest.approx(shares, abs=0.005)


def test_diff_names_the_turn_at_which_the_tokens_part(cli, trace):
    runs = []
    for words in (50, 3000):
        runs.append(
            trace(
                converse, CountingModel(), {"stock": "7 " * len(str(words))}, {"search": "tea " * words}, content="off"
            )
        )

    printed = cli("diff", *runs).text
    parting = cli.json("diff", *runs)["token_parting"]

    assert "The tokens part at turn 3 of support, in its input tokens" in printed
    assert "with the result of search (12,000 bytes)" in printed and "no difference in what" not in printed
    assert parting["b"]["value"] - parting["a"]["value"] == 2 * 2950 + 4
    assert cli.json("diff", runs[0], runs[0])["token_parting"] is None
