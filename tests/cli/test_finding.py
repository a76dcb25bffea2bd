"""The questions of someone on call, each answered by one command, from trace files and from a real Jaeger 2."""

import contextlib
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from support.api import Api, ask, message
from support.jaeger import running_jaeger
from support.telemetry import Telemetry

import taskspan

pytestmark = pytest.mark.any_version

KEY = "the key of the whole fleet"
TURN = 0.003
"""The cost of each model call here."""


def ticket(task_id, user, tenant, version="v1", question="Where is my parcel?", *, turns=1, stop=None, **options):
    failure = options.pop("failure", None)
    labels = {"tenant": tenant, "seats": 5 if tenant == "acme" else 50, "trial": tenant != "acme"}
    options |= {"task_id": task_id, "user_id": user, "labels": labels, "prompt_version": version}
    with contextlib.suppress(TimeoutError), taskspan.agent("support", **options) as run:
        for _ in range(turns):
            client = Api(message(f"Answer to {task_id}", input=1000, output=0, stop=stop)).client()
            ask(client, system=f"You work for {tenant}.", messages=[{"role": "user", "content": question}])
        if failure:
            raise failure
    return run


@pytest.fixture(scope="module")
def day():
    """The spans of a support service, and those of another service that takes the feedback."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TASKSPAN_MASK_KEY", KEY)
        masker = taskspan.Masker()
    agents, feedback = (Telemetry(resource=Resource({"service.name": name})) for name in ("support", "feedback"))
    agents.instrument(content="masked", masker=masker)
    runs = [
        ticket("t1", "ana", "acme", conversation_id="chat-1"),
        ticket("t2", "ana", "acme", question="You refunded the WRONG order", conversation_id="chat-1"),
        ticket("t3", "bob", "acme", "v2", "Write to bob@example.com, care of Zoë Quist", sensitive=["Zoë Quist"]),
        ticket("t4", "bob", "café", "v2", turns=9),
        ticket("t5", "cy", "café", "v2", stop="max_tokens"),
        *(ticket(f"t{number}", "cy", "café", failure=TimeoutError()) for number in (6, 7, 8)),
    ]
    tasks_ended = datetime.now(UTC)
    feedback.instrument(content="masked", masker=masker)
    # Jaeger takes a search's end in whole seconds, and the scores must lie beyond it.
    time.sleep(1.1)
    taskspan.score("thumbs", True, task="t2")
    taskspan.score("thumbs", False, task="t2", comment="It was my other order")
    taskspan.score("thumbs", True, task=runs[2])
    taskspan.score("judge", 0.9, task="t3", scorer="model-a")
    taskspan.score("judge", 0.7, task="t3", scorer="model-b")
    taskspan.score("tone", "curt", task=runs[0])
    taskspan.uninstrument()
    return SimpleNamespace(runs=runs, spans=agents.spans(), scores=feedback.spans(), ended=tasks_ended.isoformat())


@pytest.fixture(scope="module", params=["files", pytest.param("jaeger", marks=pytest.mark.slow)])
def source(request, day, tmp_path_factory):
    if request.param == "files":
        folder = tmp_path_factory.mktemp("day")
        taskspan.JSONLExporter(folder / "support").export(day.spans)
        taskspan.JSONLExporter(folder / "feedback").export(day.scores)
        yield str(folder)
        return
    with running_jaeger() as jaeger:
        for spans in (day.spans, day.scores):
            OTLPSpanExporter(f"{jaeger.otlp_endpoint}/v1/traces").export(spans)
            jaeger.wait_for_spans(spans)
        yield jaeger.url


@pytest.fixture
def ids(cli, source):
    return lambda *flags: [task["task_id"] for task in cli.json("list", *flags, "--from", source)]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], "8 7 6 5 4 3 2 1"),
        (["--user", "ana"], "2 1"),
        (["--user", "an"], ""),
        (["--conversation", "chat-1"], "2 1"),
        (["--where", "tenant=acme"], "3 2 1"),
        (["--where", "tenant=café", "--user", "bob"], "4"),
        (["--where", "seats=5", "--where", "trial=false"], "3 2 1"),
        (["--where", "seats=5.0", "--where", "trial=False"], "3 2 1"),
        (["--text", "wrong  order"], "2"),
        (["--text", "answer to T4"], "4"),
        (["--text", "You work for"], ""),
        (["--status", "failed"], "8 7 6"),
        (["--status", "ok", "--user", "cy"], "5"),
        (["--score", "thumbs=false"], "2"),
        (["--score", "thumbs=pass"], "3"),
        (["--score", "judge<0.8", "--user", "bob"], "3"),
        (["--score", "judge>0.9"], ""),
        (["--score", "tone=curt"], "1"),
        (["--sort", "cost", "--limit", "1"], "4"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_list_and_stats_share_the_filters(cli, source, ids, flags, expected):
    assert ids(*flags) == [f"t{number}" for number in expected.split()]
    if "--sort" not in flags:
        assert cli.json("stats", *flags, "--from", source)["tasks"] == len(expected.split())


def test_a_masked_value_is_found_from_its_clear_form_with_the_key(cli, source, ids, monkeypatch):
    assert "TASKSPAN_MASK_KEY" in cli("list", "--text", "bob@example.com", "--from", source).err
    monkeypatch.setenv("TASKSPAN_MASK_KEY", KEY)

    assert ids("--text", "bob@example.com") == ids("--text", "Zoë Quist") == ["t3"]
    assert ids("--text", "ana@example.com") == []
    assert cli.json("find", "t3", "bob@example.com", "--from", source)["first_seen"]["where"] == "model input"


def test_a_row_tells_its_task_from_the_others(cli, source):
    shown = cli("list", "--from", source).text

    assert "t2 ana support" in shown and 'thumbs=false "You refunded the WRONG order"' in shown
    assert "failed: TimeoutError" in shown


def test_what_a_tenant_cost(cli, source):
    assert "$0.0090 in all" in cli("stats", "--where", "tenant=acme", "--from", source).text
    groups = cli.json("stats", "--by", "label:tenant", "--from", source)["groups"]
    costs = {group["key"]: group["totals"]["cost_usd"] for group in groups}
    assert costs == pytest.approx({"café": 13 * TURN, "acme": 3 * TURN})
    users = cli.json("stats", "--by", "user", "--from", source)["groups"]
    assert [(group["key"], group["tasks"]) for group in users] == [("bob", 2), ("cy", 4), ("ana", 2)]


def test_which_prompt_version_is_better(cli, source):
    old, new = cli.json("stats", "--by", "version", "--from", source)["groups"]

    assert [(each["key"], each["tasks"], each["failed_tasks"]) for each in (old, new)] == [("v1", 5, 3), ("v2", 3, 0)]
    assert [(each["scores"]["thumbs"]["count"], each["scores"]["thumbs"]["mean"]) for each in (old, new)] == [
        (1, 0),
        (1, 1),
    ]
    assert (new["scores"]["judge"]["mean"], old["scores"]["tone"]["mean"]) == (pytest.approx(0.8), None)
    shown = cli("stats", "--by", "version", "--from", source).text
    assert "v1 60.0% (3 of 5) 0.0% (0 of 5)" in shown and "v2 0.80 of 2 100% pass (1 of 1)" in shown


def test_the_worst_are_of_different_kinds_and_say_why(cli, source):
    worst = {task["task_id"]: task["reasons"] for task in cli.json("list", "--worst", 5, "--from", source)}

    assert worst == {
        "t8": ["failed: TimeoutError"],
        "t2": ["thumbs=false"],
        "t3": ["judge=0.7"],
        "t5": ["max_tokens"],
        "t4": ["9.0× the usual cost", "9.0× the usual turns"],
    }
    assert "9.0× the usual cost" in cli("list", "--worst", 5, "--from", source).text


def test_show_says_whose_task_it_was_and_how_it_was_scored(cli, source):
    shown = cli("show", "t2", "--from", source).text

    assert "user=ana, conversation=chat-1, version=v1, seats=5, tenant=acme, trial=false" in shown
    assert "score thumbs=false: It was my other order" in shown and "thumbs=true" not in shown


def test_a_conversation_reads_as_questions_and_answers(cli, source):
    shown = cli("show", "--conversation", "chat-1", "--from", source).text

    expected = ["2 tasks, 2 turns, $0.0060", "t1 support, 1 turn, $0.0030", "Where is my", "Answer to t1", "WRONG"]
    assert sorted(expected, key=shown.index) == expected
    assert "chat-9" in cli.fails("show", "--conversation", "chat-9", "--from", source)


def test_a_late_score_is_found_and_changes_nothing_else(cli, source, day):
    before_the_scores = cli.json("list", "--until", day.ended, "--from", source)
    assert [task["scores"] for task in before_the_scores[-3:]] == [
        {"thumbs": True, "judge": 0.7},
        {"thumbs": False},
        {"tone": "curt"},
    ]
    assert cli.json("list", "--since", day.ended, "--from", source) == []
    assert cli.json("show", "last", "--from", source)["task_id"] == "t8"
    (root,) = [span for span in day.spans if span.parent is None and span.attributes["taskspan.task.id"] == "t3"]
    shown = cli.json("show", "t3", "--from", source)
    assert shown["duration_s"] == pytest.approx((root.end_time - root.start_time) / 1e9, abs=1e-5)
    assert [step["kind"] for step in shown["steps"]] == ["agent", "model"]


def test_read_gives_python_the_same_tasks(source, day):
    tasks = list(taskspan.read(source, since=timedelta(hours=1), where={"tenant": "acme", "trial": False}))

    assert [(task.task_id, task.totals) for task in tasks] == [(run.task_id, run.totals) for run in day.runs[:3]]
    assert (tasks[1].user_id, tasks[1].conversation_id, tasks[1].scores) == ("ana", "chat-1", {"thumbs": False})
    assert tasks[1].labels == {"tenant": "acme", "seats": 5, "trial": False}
    assert [task.status for task in taskspan.read(source, where={"user_id": "cy"})] == ["ok", *["failed"] * 3]


def test_a_score_by_hand_reaches_jaeger(cli, trace, folder, jaeger):
    run = trace(ticket, "by-hand", "ana", "acme")
    cli("push", "--endpoint", jaeger.otlp_endpoint)
    jaeger.wait_for(run.trace_id, 2)

    assert "--endpoint" in cli.fails("score", "by-hand", "correct", "false", "--from", jaeger.url)
    cli("score", "by-hand", "correct", "false", "--from", jaeger.url, "--endpoint", jaeger.otlp_endpoint)
    jaeger.wait_for(run.trace_id, 3)
    assert cli.json("show", "by-hand", "--from", jaeger.url)["scores"] == {"correct": False}
    assert len(jaeger.search("taskspan", {"gen_ai.evaluation.score.label": "fail", "user.id": "ana"})) == 1


def test_a_retry_does_not_inherit_an_earlier_score(cli, trace):
    first = trace(ticket, "t1", "ana", "acme")
    trace(lambda: taskspan.score("thumbs", False, task="t1"))
    trace(ticket, "t1", "ana", "acme")
    trace(lambda: taskspan.score("judge", 0.5, task=first))
    trace(lambda: taskspan.score("solved", True, task="t1"))
    trace(lambda: taskspan.score("solved", True, task="a task that was sampled out"))

    assert [sorted(task["scores"]) for task in cli.json("list")] == [["solved"], ["judge", "thumbs"]]
    assert cli.json("stats")["scores"]["solved"]["count"] == 1
    assert "scores whose task is not here are left out: 1" in cli("list").err


@pytest.mark.parametrize("tapes", ["traces", "tapes"])
def test_prune_erases_one_users_tasks_scores_and_tapes(cli, trace, tmp_path, monkeypatch, tapes):
    def files():
        return {path: path.read_text() for path in tmp_path.rglob("*.jsonl")}

    def customer(task_id, user):
        run = trace(ticket, task_id, user, "acme", "v1", f"I am {user}")
        trace(lambda: taskspan.score("thumbs", False, task=task_id, comment=f"Says {user}"))
        trace(lambda: taskspan.score("judge", 1, task=run))

    monkeypatch.setenv("TASKSPAN_RECORD", tapes)
    customer("t1", "anabel")
    others = files()
    customer("t2", "ana")
    customer("t3", "ana")

    assert len(cli.json("prune", "--user", "ana", "--dry-run")["files"]) == len(files()) - len(others) == 6
    cli("prune", "--user", "ana")
    assert files() == others
    assert "ana" in cli.fails("prune", "--user", "ana")
    cli("prune", "--task", "t1", "--tapes", tapes)
    assert files() == {}
