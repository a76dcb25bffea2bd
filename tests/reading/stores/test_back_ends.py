"""Real Jaegers, and stand-ins that answer as the sources of Tempo and of the newest Jaeger say they do."""

import base64
import itertools
import json
import time
from types import SimpleNamespace

import pytest
from support.jaeger import running_jaeger
from support.runs import chat, spans_in, support
from support.servers import answering, free_addresses
from support.stack.jaeger_1 import running_jaeger_1

pytestmark = pytest.mark.any_version

TIMES = ("start", "duration_s")


@pytest.mark.slow
@pytest.mark.parametrize("running", [running_jaeger, running_jaeger_1])
def test_a_real_jaeger_gives_the_same_run_as_the_files(cli, running):
    with running() as jaeger:
        link = cli.forked("demo", "--endpoint", jaeger.otlp_endpoint, "--jaeger", jaeger.url).out.split()[-1]
        from_files = cli.json("show", "last", "--full")
        jaeger.wait_for(from_files["trace_id"], 16)
        names = ("last", from_files["task_id"], from_files["trace_id"][:8])
        shown = [
            cli.json("show", link, "--full"),
            *(cli.json("show", n, "--full", "--from", jaeger.url) for n in names),
        ]
        stats = cli.json("stats", "--from", jaeger.url, "--service", "taskspan-demo")
        assert "Dropped by turn 1 of synthesis" in cli("find", link, "customs").text
        assert "abab" in cli.fails("show", "ab" * 16, "--from", jaeger.url)

    assert [timeless(each) for each in shown] == [timeless(from_files)] * 4
    assert stats["cost_usd"] == cli.json("stats")["cost_usd"]


def timeless(run):
    """Jaeger keeps microseconds."""
    steps = [{name: value for name, value in step.items() if name not in TIMES} for step in run["steps"]]
    return {name: value for name, value in run.items() if name not in TIMES} | {"steps": steps}


def with_resource(spans, resource):
    return {"resourceSpans": [{"resource": resource, "scopeSpans": [{"spans": list(spans)}]}]}


def jaeger_2(spans, resource=None):
    whole = {"result": with_resource(spans, resource)}
    paths = {"/api/v3/services": {"services": ["svc"]}, "/api/v3/traces": whole}
    return lambda path, _: {**paths, f"/api/v3/traces/{spans[0]['traceId']}": whole}.get(path, 404)


def tempo(spans, resource=None, **status):
    def in_base64(span):
        ids = {name: base64.b64encode(bytes.fromhex(span[name])).decode() for name in span if name.endswith("Id")}
        return span | ids | {"kind": "SPAN_KIND_CLIENT", "status": {"code": "STATUS_CODE_OK"}}

    def answer(path, _):
        if path.startswith("/api/v2/traces/"):
            whole = with_resource(map(in_base64, spans), resource)
            return {"trace": whole if path.endswith(spans[0]["traceId"]) else {}, **status}
        return {"traces": [{"traceID": spans[0]["traceId"].lstrip("0")}]} if path == "/api/search" else 404

    return answer


@pytest.mark.parametrize("back_end", [jaeger_2, tempo])
def test_each_name_finds_the_run(trace, cli, folder, back_end):
    run = trace(support)
    clean = cli.json("show", "last", "--full")
    file = next(folder.iterdir())
    resource = json.loads(file.read_text().splitlines()[0])["resourceSpans"][0]["resource"]
    with answering(back_end(spans_in(file), resource)) as (url, seen):
        for name in ("last", run.task_id, run.trace_id):
            assert cli.json("show", name, "--full", "--from", url, "--header", "X-Scope-OrgID: shop") == clean
        assert "abab" in cli.fails("show", "ab" * 16, "--from", url)

    assert seen[0][1]["X-Scope-OrgID"] == "shop"


def test_a_task_id_stays_text_in_a_query(cli):
    with answering(tempo([chat(1)])) as (url, seen):
        cli.fails("show", 'a" || true } & \\', "--from", url)

    assert [query["q"] for query, _ in seen if "q" in query] == [[r'{ span.taskspan.task.id = "a\" || true } & \\" }']]


def test_a_partial_trace_and_a_capped_search_say_so(cli, monkeypatch):
    with answering(tempo([chat(1)], status="PARTIAL")) as (url, _):
        assert "part" in cli("show", "ab" * 16, "--from", url).err
    monkeypatch.setattr("taskspan._reading.stores.paging.SEARCH_LIMIT", 2)
    # This Jaeger ignores the times, so no split helps.
    many = [chat(1, trace=f"{number + 1:032x}", at=int(time.time())) for number in range(2)]
    with answering(jaeger_2(many)) as (url, _):
        assert "only part of the data" in cli("list", "--from", url).err
        assert "only part of the data" in str(cli.json("stats", "--from", url)["warnings"])


@pytest.fixture
def waits(monkeypatch):
    """The seconds of each wait before a retry, which then takes no time."""
    seconds = []
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=seconds.append, time=time.time))
    return seconds


@pytest.mark.parametrize(
    ("status", "words", "waited"), [(401, "--header", 0), (503, "503", 7), (404, "not the query API", 0)]
)
def test_a_refusal_gets_one_line(cli, waits, status, words, waited):
    with answering(lambda *_: status) as (url, _):
        assert words in cli.fails("list", "--from", url)

    assert sum(waits) == waited


@pytest.mark.parametrize("status", [429, 502, 503])
def test_a_busy_back_end_is_asked_again(cli, status):
    answer = jaeger_2([chat(1, at=int(time.time()))])
    statuses = itertools.cycle([status, None])
    with answering(lambda *request: next(statuses) or answer(*request)) as (url, _):
        stats = cli.json("stats", "--from", url)

    assert (stats["tasks"], stats["cost_is_lower_bound"]) == (1, False)


@pytest.mark.parametrize(("retry_after", "waited"), [("2", [2] * 4), ("86400", [30] * 4), ("soon", [1, 2, 4])])
def test_the_wait_that_a_back_end_asks_for_is_kept_up_to_a_limit(cli, waits, retry_after, waited):
    with answering(lambda *_: 429, {"Retry-After": retry_after}) as (url, _):
        assert "answered 429" in cli.fails("list", "--from", url)

    assert waits == waited


def test_a_dead_url_gets_one_line_without_its_password(cli):
    (address,) = free_addresses(1)

    line = cli.fails("list", "--from", f"http://me:hunter2@{address}")
    assert address in line and "hunter2" not in line


def test_a_redirect_is_not_followed_and_netrc_does_not_replace_a_header(cli, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text("machine 127.0.0.1 login someone password else")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    with answering(lambda *_: 302) as (url, seen):
        assert "redirects" in cli.fails("list", "--from", url, "--header", "Authorization: Bearer mine")

    assert [headers["Authorization"] for _, headers in seen] == ["Bearer mine"]


def test_a_response_past_the_limit_is_refused(cli, monkeypatch):
    monkeypatch.setattr("taskspan._reading.stores.http.MAX_DOCUMENT_CHARACTERS", 10**6)
    with answering(lambda *_: {"data": "x" * 10**6}) as (url, _):
        assert "limit of 1 MB" in cli.fails("list", "--from", url)


def test_filters_go_into_the_query(cli):
    flags = ["--user", 'a"b', "--where", "seats=5", "--where", "sales region=EU", "--status", "failed"]
    with answering(jaeger_2([chat(1)])) as (url, seen):
        cli("list", *flags, "--from", url)
    tags = {"user.id": 'a"b', "taskspan.label.seats": "5", "taskspan.label.sales region": "EU", "error": "true"}
    assert json.loads(seen[-1][0]["query.attributes"][0]) == tags

    with answering(tempo([chat(1)])) as (url, seen):
        cli("list", *flags, "--from", url)
    assert [query["q"][0] for query, _ in seen if "q" in query] == [
        r'{ span.user.id = "a\"b" && (span.taskspan.label.seats = "5" || span.taskspan.label.seats = 5)'
        ' && span."taskspan.label.sales region" = "EU" && status = error }'
    ]


def test_tempo_is_searched_a_week_at_a_time(cli):
    now = int(time.time())
    with answering(tempo([chat(1, at=now - 60)])) as (url, seen):
        assert len(cli.json("list", "--since", "30d", "--from", url)) == 1
        for_tasks = [query for query, _ in seen if "q" in query and "evaluation" not in query["q"][0]]
        ranges = sorted((int(query["start"][0]), int(query["end"][0])) for query in for_tasks)
        assert "30 seconds" in cli.fails("show", "ticket-4711", "--from", url)

    assert max(end - start for start, end in ranges) == 168 * 3600
    assert [start for start, _ in ranges[1:]] == [end for _, end in ranges[:-1]]
    assert ranges[0][0] == pytest.approx(now - 30 * 86400, abs=60) and ranges[-1][1] >= now


def test_a_named_service_is_searched_where_the_list_of_services_is_refused(cli):
    jaeger = jaeger_2([chat(1, **{"taskspan.task.id": "t"})])
    with answering(lambda path, query: 403 if path.endswith("services") else jaeger(path, query)) as (url, _):
        done = cli("list", "--from", url, "--service", "svc")

    assert "$0.0030" in done.out and "scores may be missing" in done.err


def test_how_far_a_search_reaches_is_said_only_of_a_sum_or_an_empty_result(cli):
    with answering(tempo([chat(1, at=int(time.time()) - 60)])) as (url, _):
        assert cli("list", "--from", url).err == cli("show", "last", "--from", url).err == ""
        assert "searched 7 days" in cli("stats", "--from", url).err
        assert "30 seconds" in cli("list", "--user", "nobody", "--from", url).err
