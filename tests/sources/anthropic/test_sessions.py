"""Managed sessions, through the real client. Haiku costs $1 in and $5 out a million tokens, and an hour $0.08."""

import itertools
import json

import anthropic
import pytest
from support import data_path, run_example
from support.api import Api, response

import taskspan

AGENT = {"model": {"id": "claude-haiku-4-5"}, "multiagent": None}
QUESTION = [{"type": "user.message", "content": [{"type": "text", "text": "Hello"}]}]

_seconds = itertools.count()


class Sessions(Api):
    """Each stream that is opened gets the next list of events."""

    def __init__(self, *streams, agent=AGENT, history=(), usage=None):
        super().__init__()
        self.streams, self.history = list(streams), list(history)
        self.session = {"id": "sesn_1", "type": "session", "agent": agent, "status": "idle", "usage": usage or {}}

    def handle(self, request):
        if request.url.path.endswith("/stream"):
            lines = [f"event: message\ndata: {json.dumps(each)}\n\n".encode() for each in self.streams.pop(0)]
            return response(lines, "text/event-stream")
        body = {"data": self.history} if request.url.path.endswith("/events") else self.session
        return response([json.dumps(body).encode()])


def event(kind, **fields):
    minute, second = divmod(number := next(_seconds), 60)
    return {"id": f"sevt_{number}", "type": kind, "processed_at": f"2026-04-13T18:{minute:02}:{second:02}Z", **fields}


def call(input=100, output=10, write=0):
    usage = {"input_tokens": input, "output_tokens": output, "cache_creation_input_tokens": write}
    return event("span.model_request_end", model_usage={**usage, "cache_read_input_tokens": 0})


def total(input, output, seconds=0.9, **fields):
    """0.9 seconds cost 20 millionths of a dollar."""
    return {"input_tokens": input, "output_tokens": output, "active_seconds": seconds, **fields}


def usage(*args, **fields):
    return event("session.usage", usage=total(*args, **fields))


def created(api):
    sessions = api.client().beta.sessions
    sessions.create(agent="agent_1", environment_id="env_1")
    return sessions


def converse(sessions):
    with sessions.events.stream("sesn_1") as stream:
        sessions.events.send("sesn_1", events=QUESTION)
        return list(stream)


def task(sessions):
    with taskspan.agent("helper") as run:
        converse(sessions)
    return run


def spent(run):
    """Input, output, millionths of a dollar, and whether that is exact."""
    totals = run.totals
    is_exact = not (totals.partial_calls or totals.unpriced_calls)
    return totals.input_tokens, totals.output_tokens, round(totals.cost_usd * 1e6), is_exact


def test_the_recording_gives_its_totals_and_no_spans(otel, agrees, traces, cli):
    events = list(map(json.loads, data_path("other-sources/sessions/one-bash-call.jsonl").read_text().splitlines()))
    with taskspan.agent("helper") as run:
        assert [each.id for each in converse(created(Sessions(events)))] == [each["id"] for each in events]

    # It has no running total, so its running time is not known.
    assert (spent(run), run.totals.turns, run.totals.tool_calls) == ((4172, 138, 4862, False), 2, 1)
    assert not otel.chats and not otel.tools
    agrees(run)
    assert "$0.0049+" in cli("show", run.task_id, "--from", traces).out


def test_the_example_in_the_docs(otel, capsys):
    client = Sessions([call(), usage(100, 10), event("session.status_idle"), call()]).client()
    session = client.beta.sessions.create(agent="agent_1", environment_id="env_1")
    run_example(
        "reference/frameworks.md",
        "beta.sessions",
        taskspan=taskspan,
        client=client,
        session=session,
        question=QUESTION[0],
    )

    assert float(capsys.readouterr().out) == pytest.approx(170e-6)


def test_the_running_total_adds_time_searches_and_long_cache_writes(otel, agrees):
    more = {"cache_creation": {"ephemeral_1h_input_tokens": 1000}, "server_tool_use": {"web_search_requests": 1}}
    run = task(created(Sessions([call(write=1000), usage(100, 10, **more)])))

    assert spent(run) == (1100, 10, 150 + 2000 + 10_000 + 20, True)
    agrees(run)


def test_each_task_gets_the_change_in_the_total(otel):
    sessions = created(Sessions([call(), usage(100, 10)], [call(200, 20), usage(300, 30, 1.8)]))
    assert [spent(task(sessions)), spent(task(sessions))] == [(100, 10, 170, True), (200, 20, 320, True)]


@pytest.mark.parametrize("ends_while_down", [False, True])
def test_a_reconnect_counts_everything_once(otel, ends_while_down):
    earlier = [call(), usage(100, 10)]
    first, missed, last, end = call(), call(), call(), usage(400, 40, 1.8)
    api = Sessions(earlier, [first], [] if ends_while_down else [last, end])
    api.history = [*earlier, first, missed, last, *[end] * ends_while_down]
    task(sessions := created(api))
    with taskspan.agent("helper") as run:
        converse(sessions)
        with sessions.events.stream("sesn_1") as stream:
            assert len([*sessions.events.list("sesn_1"), *stream]) > 5

    assert (spent(run), run.totals.turns) == ((300, 30, 470, True), 3)


def test_what_no_stream_showed_comes_from_the_total(otel):
    with taskspan.agent("helper") as run:
        converse(sessions := created(Sessions([call()], [usage(300, 30)])))
        list(sessions.events.stream("sesn_1"))
    assert spent(run) == (300, 30, 470, True)


def test_two_streams_of_one_session_count_once(otel):
    events = [call(), usage(100, 10)]
    with taskspan.agent("helper") as run:
        converse(sessions := created(Sessions(events, events)))
        list(sessions.events.stream("sesn_1"))
    assert spent(run) == (100, 10, 170, True)


def test_reading_a_sessions_past_costs_nothing(otel):
    api = Sessions(history=[call(), usage(100, 10)], usage=total(100, 10))
    with taskspan.agent("auditor") as run:
        (sessions := api.client().beta.sessions).retrieve("sesn_1")
        list(sessions.events.list("sesn_1"))
        api.session["usage"] = total(900, 90)
        sessions.retrieve("sesn_1")
    assert spent(run) == (0, 0, 0, True)


@pytest.mark.parametrize(("retrieves", "expected"), [(True, (100, 10, 170, True)), (False, (100, 10, 0, False))])
def test_a_session_from_another_process_needs_a_starting_point(otel, caplog, retrieves, expected):
    sessions = Sessions([call(), usage(9100, 910, 90.9)], usage=total(9000, 900, 90)).client().beta.sessions
    if retrieves:
        sessions.retrieve("sesn_1")
    assert spent(task(sessions)) == expected
    assert ("sessions.retrieve" in caplog.text) is not retrieves


def test_a_turn_that_another_process_ran_is_not_billed_here(otel):
    sessions = created(Sessions([call(), usage(100, 10)], [call(), usage(5200, 520, 60)]))
    assert [spent(task(sessions)), spent(task(sessions))] == [(100, 10, 170, True), (100, 10, 150, False)]


def test_a_stream_that_stays_open_has_seen_every_turn(otel):
    run = task(created(Sessions([call(), usage(100, 10), usage(600, 60, 90)])))
    assert spent(run) == (600, 60, 900 + 2000, True)


def test_a_long_turn_is_counted_once_on_two_streams(otel):
    events = [call() for _ in range(600)]
    with taskspan.agent("helper") as run:
        converse(sessions := created(Sessions(events, events)))
        list(sessions.events.stream("sesn_1"))
    assert run.totals.turns == 600


def test_what_one_task_left_unread_is_not_billed_to_the_next(otel):
    sessions = created(Sessions([call()], [call(), usage(900, 90)]))
    assert [spent(task(sessions)), spent(task(sessions))] == [(100, 10, 150, False), (100, 10, 150, False)]


def test_other_threads_count_as_tokens_without_a_price(otel, agrees):
    run = task(created(Sessions([call(), usage(600, 60)], agent={**AGENT, "multiagent": {"type": "coordinator"}})))
    assert spent(run) == (600, 60, 170, False)
    agrees(run)


def test_a_session_that_is_polled_is_counted(otel):
    sessions = created(api := Sessions())
    with taskspan.agent("helper") as run:
        sessions.events.send("sesn_1", events=QUESTION)
        for status, so_far in (("idle", {}), ("running", total(50, 5)), *[("idle", total(100, 10))] * 2):
            api.session |= {"status": status, "usage": so_far}
            sessions.retrieve("sesn_1")
    assert spent(run) == (100, 10, 170, True)


def test_the_apis_own_spans_are_not_counted_again(otel, agrees):
    request = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "claude-haiku-4-5"}
    tokens = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
    with taskspan.agent("helper") as run:
        converse(created(Sessions([call(), usage(100, 10)])))
        with otel.tracer.start_as_current_span("anthropic.session.turn"):
            otel.tracer.start_span("anthropic.model_request", attributes=request | tokens).end()
    agrees(run)


def test_outside_an_agent_the_metrics_still_count(otel):
    converse(created(Sessions([call(), usage(100, 10)])))
    assert sum(point.value for point in otel.points("taskspan.cost")) == pytest.approx(170e-6)


@pytest.mark.anyio
async def test_the_async_client(otel):
    sessions = Sessions([call(), usage(100, 10)]).async_client(anthropic.AsyncAnthropic).beta.sessions
    with taskspan.agent("helper", max_cost_usd=0.0001) as run:
        await sessions.create(agent="agent_1", environment_id="env_1")
        assert len([each async for each in await sessions.events.stream("sesn_1")]) == 2
    assert (spent(run), run.symptoms) == ((100, 10, 170, True), ["cost_limit"])
