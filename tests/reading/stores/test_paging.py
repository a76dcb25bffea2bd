"""Searches that find more than a back end gives in one answer, and the filters that are sent to it."""

import json
import random
import time
from datetime import datetime

import pytest
import requests
from support import ROOT
from support.runs import chat, otlp, span, write
from support.servers import answering, wait_until

import taskspan
from taskspan._reading.stores import paging

pytestmark = pytest.mark.any_version

CAP = 10
NOW = int(time.time())


@pytest.fixture(autouse=True)
def low_cap(monkeypatch):
    monkeypatch.setattr(paging, "SEARCH_LIMIT", CAP)
    monkeypatch.setattr(paging, "_BURST_LIMIT", 2 * CAP)
    monkeypatch.setattr("taskspan._reading.stores.jaeger.SEARCH_LIMIT", CAP)


def calls(starts):
    """One trace of one call for each start, which is in seconds before now."""
    ids = random.Random(0)
    return [
        chat(1, trace=ids.randbytes(16).hex(), at=NOW) | {"startTimeUnixNano": str(NOW * 10**9 - int(age * 1e9))}
        for age in starts
    ]


def capped(spans, start, end, limit):
    """What a back end keeps of a window. The order is arbitrary, as it is in some of Jaeger's stores."""
    inside = [each for each in spans if start <= int(each["startTimeUnixNano"]) <= end]
    return sorted(inside, key=lambda each: each["traceId"])[: int(limit)]


def jaeger_1(spans):
    def answer(path, query):
        if path != "/api/traces":
            return {"data": ["svc"] if path == "/api/services" else []}
        start, end = (int(query[name][0]) * 1000 for name in ("start", "end"))
        return {"data": [otlp(each) for each in capped(spans, start, end, query["limit"][0])]}

    return answer


def jaeger_2(spans):
    def answer(path, query):
        if path.startswith("/api/v3/traces/"):
            return {"result": otlp(*(each for each in spans if path.endswith(each["traceId"])))}
        if path != "/api/v3/traces":
            return {"services": ["svc"]} if path == "/api/v3/services" else 404
        times = (datetime.fromisoformat(query[f"query.startTime{bound}"][0]) for bound in ("Min", "Max"))
        start, end = (round(each.timestamp() * 1e6) * 1000 for each in times)
        matching = spans
        if "query.attributes" in query:
            wanted = json.loads(query["query.attributes"][0])
            matching = [each for each in spans if wanted.items() <= text_attributes(each).items()]
        return {"result": otlp(*capped(matching, start, end, query["query.searchDepth"][0]))}

    return answer


def text_attributes(each):
    return {pair["key"]: pair["value"].get("stringValue") for pair in each["attributes"]}


def tempo(spans):
    def answer(path, query):
        if path.startswith("/api/v2/traces/"):
            return {"trace": otlp(*(each for each in spans if path.endswith(each["traceId"])))}
        if path != "/api/search":
            return 404
        start, end = (int(query[name][0]) * 10**9 for name in ("start", "end"))
        found = capped(spans, start, end, query["limit"][0])
        return {"traces": [{"traceID": s["traceId"], "startTimeUnixNano": s["startTimeUnixNano"]} for s in found]}

    return answer


@pytest.mark.parametrize("back_end", [jaeger_1, jaeger_2, tempo])
def test_a_capped_search_is_split_until_it_is_whole(cli, back_end):
    steady = [60 * minute for minute in range(1, 11)]
    burst = [5000.1 + number / 1000 for number in range(CAP + 2)]
    with answering(back_end(calls([*steady, *burst, 6 * 86400]))) as (url, _):
        stats = cli.json("stats", "--from", url)

    assert (stats["tasks"], stats["totals"]["cost_usd"]) == (23, 0.069)
    assert stats["complete"] and not stats["cost_is_lower_bound"]


@pytest.mark.slow
def test_steady_traffic_is_fetched_less_than_twice(cli):
    sent = []
    answer = jaeger_1(calls(range(1, 301)))

    def counting(path, query):
        document = answer(path, query)
        sent.extend(document["data"])
        return document

    with answering(counting) as (url, _):
        assert cli.json("stats", "--from", url)["tasks"] == 300

    assert len(sent) < 600


@pytest.mark.slow
@pytest.mark.parametrize("back_end", [jaeger_2, tempo])
def test_a_window_that_cannot_be_split_is_reported_and_the_rest_is_read(cli, back_end):
    with answering(back_end(calls([100.5] * 25 + [5000]))) as (url, _):
        stats = cli.json("stats", "--from", url)

    assert stats["tasks"] == 2 * CAP + 1
    assert stats["cost_is_lower_bound"] and "shortest time range" in stats["warnings"][0]


@pytest.mark.slow
def test_past_max_traces_every_sum_is_a_lower_bound(cli, workdir):
    with answering(jaeger_2(calls(range(1, 16)))) as (url, _):
        assert cli.json("stats", "--from", url, "--max-traces", 15)["complete"]
        partial = ["stats", "--by", "model", "--from", url, "--max-traces", 12]
        stats = cli.json(*partial)
        printed = cli(*partial)
        _, row = cli(*partial, "--csv").out.splitlines()
        cli(*partial, "--html", "report.html")
        with pytest.warns(UserWarning, match="stopped after 12 traces"):
            assert len(list(taskspan.read(url, max_traces=12))) == 12
        assert len(list(taskspan.read(url))) == 15

    assert (stats["tasks"], stats["cost_is_lower_bound"], stats["groups"][0]["cost_is_lower_bound"]) == (12, True, True)
    assert printed.out.count("$0.0360+") == 2 and "--max-traces" in printed.err
    assert row.split(",")[1:4] == ["12", "0.036", "true"]
    assert "$0.0360+" in (workdir / "report.html").read_text()


@pytest.mark.parametrize("wrong", [0, 1.5, "10", None, True])
def test_max_traces_must_be_a_count(wrong):
    with pytest.raises(ValueError, match="max_traces"):
        taskspan.read(max_traces=wrong)


@pytest.mark.slow
def test_an_answer_that_is_too_large_is_asked_for_in_parts(cli, monkeypatch):
    spans = calls(range(1, 9))
    monkeypatch.setattr("taskspan._reading.stores.http.MAX_DOCUMENT_CHARACTERS", len(json.dumps(spans[:4])))
    with answering(jaeger_2(spans)) as (url, _):
        stats = cli.json("stats", "--from", url)

    assert (stats["tasks"], stats["complete"]) == (8, True)


@pytest.mark.slow
def test_health_checks_do_not_use_up_the_limit_before_the_tasks(cli):
    checks = [span(1, name="GET /health", trace=f"{number:032x}", at=NOW - number) for number in range(1, 31)]
    with answering(jaeger_2(checks + calls([5000]))) as (url, _):
        assert len(cli.json("list", "--from", url, "--max-traces", 5)) == 1


@pytest.mark.slow
def test_a_name_finds_a_run_beyond_the_first_answer(cli):
    spans = calls(range(2000, 2030))
    last_answered = max(each["traceId"] for each in spans)
    with answering(jaeger_2(spans)) as (url, _):
        assert cli.json("show", last_answered[:12], "--from", url)["trace_id"] == last_answered
        assert cli.json("show", "last", "--from", url)["trace_id"] == spans[0]["traceId"]


def test_tempo_is_asked_for_a_symptom_on_any_span_of_the_trace(cli):
    with answering(tempo([])) as (url, seen):
        cli("list", "--symptom", "tool_loop", "--user", "ana", "--from", url)

    assert next(query["q"][0] for query, _ in seen if "q" in query) == (
        '{ span.user.id = "ana" } && '
        '{ (span.taskspan.symptom.tool_loop = true || event.taskspan.symptom.name = "tool_loop") }'
    )


def odd_tasks():
    """Tasks in which the span that meets a filter is not the task's own, or not ours, among 30 plain ones."""

    def agent(task, number=1, parent=None, name="support", at=NOW - 900, flag=None, **attributes):
        attributes |= {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name, "taskspan.task.id": task}
        made = span(number, parent, f"invoke_agent {name}", trace_of(task), at, **attributes)
        if flag:
            made["attributes"].append({"key": flag, "value": {"boolValue": True}})
        return made

    def call(task, **attributes):
        return chat(2, 1, trace=trace_of(task), at=NOW - 900, **{"taskspan.task.id": task}, **attributes)

    def trace_of(task):
        return random.Random(task).randbytes(16).hex()

    loop = {"flag": "taskspan.symptom.tool_loop", "taskspan.symptoms": '["tool_loop"]'}
    event = {"name": "taskspan.symptom", "timeUnixNano": str((NOW - 900) * 10**9)}
    event["attributes"] = [{"key": "taskspan.symptom.name", "value": {"stringValue": "tool_loop"}}]
    return [
        *(agent(f"plain-{number}", at=NOW - 100 - number) for number in range(30)),
        agent("looped", **loop),
        call("crashed") | {"events": [event]},
        agent("remote", **{"taskspan.label.tenant": "acme"}),
        agent("remote", 2, 1, "research", NOW - 300, **loop, **{"taskspan.agent.depth": 1}),
        agent("paused", flag="taskspan.agent.paused"),
        agent("recovered"),
        call("recovered", **{"gen_ai.prompt.version": "v7"}) | {"status": {"code": 2}},
        span(1, None, "research", trace_of("foreign"), NOW - 900, **{"openinference.span.kind": "AGENT"}),
    ]


def send(jaeger, service, spans):
    """Store the spans in Jaeger, and return the OTLP document that held them."""
    document = otlp(*spans)
    name = {"key": "service.name", "value": {"stringValue": service}}
    document["resourceSpans"][0]["resource"] = {"attributes": [name]}
    requests.post(f"{jaeger.otlp_endpoint}/v1/traces", json=document, timeout=30).raise_for_status()
    wait_until(lambda: sum(len(trace["spans"]) for trace in jaeger.search(service)) == len(spans), "the spans")
    return document


def test_a_real_jaeger_applies_the_filters_and_loses_no_task(cli, folder, jaeger):
    write(folder / "a.jsonl", send(jaeger, "filtered", odd_tasks()))
    source = ["--from", jaeger.url, "--service", "filtered"]

    assert cli.json("stats", *source)["tasks"] == 36
    for flags, count in [
        ("--symptom tool_loop", 3),
        ("--symptom any", 3),
        ("--symptom tool_loop --where tenant=acme", 1),
        ("--symptom tool_loop --until 10m", 3),
        ("--status paused", 1),
        ("--error", 1),
        ("--agent research", 2),
        ("--prompt v7", 1),
    ]:
        # So low a limit is enough only if Jaeger did the filtering.
        done = cli("list", "--json", *flags.split(), *source, "--max-traces", 3)
        found = sorted(task["trace_id"] for task in json.loads(done.out))
        assert found == sorted(task["trace_id"] for task in cli.json("list", *flags.split())), flags
        assert len(found) == count and "warning" not in done.err, flags
    assert "the symptoms here are: tool_loop" in cli("list", "--symptom", "tool-loop", *source).err


def test_a_real_jaeger_finds_a_task_that_an_older_version_stored(cli, jaeger):
    sample = ROOT / "tests/compat/samples/trace-1.jsonl"
    cli("push", sample, "--endpoint", jaeger.otlp_endpoint)
    task = cli.json("show", "last", "--from", sample)
    jaeger.wait_for(task["trace_id"], len(task["steps"]))
    filters = [("--agent", task["agent"]), ("--prompt", task["prompt_hashes"][0]), ("--error",)]

    for flags in filters:
        found = cli.json("list", *flags, "--since", task["start"][:10], "--from", jaeger.url)
        assert task["trace_id"] in [each["trace_id"] for each in found], flags


def test_a_score_after_the_end_of_the_range_goes_to_the_run_that_it_followed(cli, jaeger):
    def step(task, age, **attributes):
        trace = random.Random(f"{task} {age}").randbytes(16).hex()
        return span(1, None, "score good", trace, NOW - age, **{"taskspan.task.id": task}, **attributes)

    run = {"gen_ai.operation.name": "invoke_agent"}
    score = {"gen_ai.evaluation.name": "good", "gen_ai.evaluation.score.value": 1}
    ages = {"early": [3000], "late": [3000], "run-again": [3000, 600]}
    runs = [step(task, age, **run) | {"name": "invoke_agent a"} for task in ages for age in ages[task]]
    scores = [step("early", 2500, **score), step("late", 300, **score), step("run-again", 300, **score)]
    send(jaeger, "ranged", [*runs, *scores])

    tasks = cli.json("list", "--until", "30m", "--from", jaeger.url, "--service", "ranged")
    assert {task["task_id"]: bool(task["scores"]) for task in tasks} == {
        "early": True,
        "late": True,
        "run-again": False,
    }
