"""`list`, `show`, `stats`, `diff` and `prune`."""

import os
import time
from dataclasses import asdict

import pytest
from support.api import Api, ask, message
from support.runs import FACT, chat, otlp, spans_in, support, write, writer

import taskspan


def truncated():
    with taskspan.agent("poet", task_id="poem") as run:
        ask(Api(message(stop="max_tokens")).client())
    return run


def test_list_is_newest_first_and_filters(trace, cli):
    runs = [trace(support), trace(lambda: support("It is down", system="Be bold.")), trace(truncated)]

    def listed(*flags):
        return [[run.trace_id for run in runs].index(task["trace_id"]) for task in cli.json("list", *flags)]

    bold = cli.json("list", "--error")[0]["prompt_hashes"][0]
    assert listed() == listed("--since", "1h") == [2, 1, 0]
    assert listed("--until", "1h") == []
    assert listed("--agent", "writer") == [1, 0]
    assert listed("--symptom", "max_tokens") == [2]
    assert listed("--error") == listed("--prompt-hash", bold[:6]) == [1]
    assert len(set(listed("--sample", 2))) == 2


def test_show_has_the_totals_that_the_run_counted(trace, cli):
    run = trace(lambda: support("It is down"))

    shown = cli.json("show", "last")
    assert {name: shown[name] for name in asdict(run.totals)} == pytest.approx(asdict(run.totals))
    plain = cli("show", "last").out
    assert "ERROR" in plain and "✗ tool_error: It is down" in plain and plain.count("It is down") == 1
    assert cli("show", "last", "--full").out.count("It is down") > 1


def test_a_run_is_named_by_task_id_prefix_link_or_last(trace, cli):
    first, second = trace(truncated), trace(support)

    for name in ("poem", first.trace_id[:8].upper(), f"http://jaeger.invalid/trace/{first.trace_id}?uiFind=x"):
        assert cli.json("show", name, "--from", "traces")["trace_id"] == first.trace_id
    assert cli.json("show", "last")["trace_id"] == second.trace_id
    assert "max_tokens" in cli("show", "poem").out


def second_turn(cli):
    return [step["span_id"] for step in cli.json("show", "last")["steps"] if step["kind"] == "model"][1]


def test_a_step_is_all_that_the_model_saw(trace, cli):
    trace(support)

    step = cli.json("show", "last", "--step", second_turn(cli)[:6])
    assert step["system"] == [{"type": "text", "content": "Be brief."}]
    assert [each["parts"][0]["type"] for each in step["messages"]] == ["text", "tool_call", "tool_call_response"]
    assert (step["messages"][2]["parts"][0]["response"], step["gaps"]) == (FACT, [])


def test_a_step_says_what_is_missing_or_cut(trace, cli, folder):
    trace(lambda: support("long " * 500), max_content_bytes=600)
    turn, (path,) = second_turn(cli), folder.iterdir()
    assert "cut" in str(cli.json("show", "last", "--step", turn)["gaps"])

    spans = spans_in(path)
    spans.remove(next(span for span in spans if span["name"].startswith("chat")))
    write(path, otlp(*spans))
    assert "missing" in cli("show", "last", "--step", turn).text


def test_stats(cli, folder):
    for number, turns in enumerate([1, 2, 3, 10]):
        spans = [
            chat(turn + 1, trace=f"{number + 1:032x}", at=1_700_000_000 + number // 2 * 86400) for turn in range(turns)
        ]
        write(folder / f"{number}.jsonl", otlp(*spans))

    stats = cli.json("stats", "--by", "day")
    assert stats["tasks"] == 4
    assert {name: stats["turns"][name] for name in ("mean", "p50", "p95")} == pytest.approx(
        {"mean": 4, "p50": 2.5, "p95": 8.95}
    )
    assert (stats["cost_usd"]["mean"], stats["tool_error_rate"]) == (pytest.approx(0.012), None)
    assert [group["turns"]["mean"] for group in stats["groups"]] == [1.5, 6.5]


@pytest.mark.parametrize("by", ["agent", "model", "prompt"])
def test_stats_by_group_add_up(trace, cli, by):
    runs = [trace(support), trace(lambda: support("It is down", system="Be bold.", model="claude-haiku-4-5"))]

    stats = cli.json("stats", "--by", by)
    assert stats["tool_error_rate"] == 0.5
    assert sum(group["cost_usd"]["mean"] * group["tasks"] for group in stats["groups"]) == pytest.approx(
        sum(run.totals.cost_usd for run in runs)
    )
    assert "█" in cli("stats", "--by", by).out


def test_an_unpriced_task_is_not_a_cheap_one(cli, folder):
    write(folder / "a.jsonl", otlp(chat(1), chat(2, model="unknown", trace="cd" * 16)))

    assert cli.json("stats")["cost_usd"]["mean"] == pytest.approx(0.003)
    assert "unpriced" in cli("stats").out and "unpriced" in cli("list").out


def test_diff_shows_the_set_up_then_where_the_runs_part(trace, cli):
    good = trace(support)
    bad = trace(lambda: support("It is lost", system="Be bold.", model="claude-haiku-4-5"))

    diff = cli.json("diff", good.trace_id, bad.trace_id)
    assert [change["what"] for change in diff["changes"]] == ["model", "prompt"]
    assert "Málaga" in str(diff["parting"]["a"]) and "It is lost" in str(diff["parting"]["b"])
    assert (diff["a"]["cost_usd"], diff["b"]["cost_usd"]) == (good.totals.cost_usd, bad.totals.cost_usd)
    assert cli.json("diff", good.trace_id, trace(support).trace_id)["parting"] is None


def test_diff_compares_a_lone_subagent_with_its_part_of_the_task(trace, cli):
    whole = trace(support)
    trace(writer, FACT, "No idea")

    diff = cli.json("diff", whole.trace_id, "last")
    assert (diff["a"]["agent"], diff["a"]["turns"]) == ("writer", 1)
    assert "No idea" in str(diff["parting"]["b"])


def pay(*addresses):
    with taskspan.agent("payer") as run:
        for address in addresses:
            taskspan.tool(name="pay")(lambda to: "paid")(address)
    return run


def test_diff_compares_masked_values_where_the_runs_share_a_key(trace, cli):
    a, b = (trace(pay, "shop@example.com", to) for to in ("ana@example.com", "bob@example.com"))

    parting = cli.json("diff", a.trace_id, b.trace_id)["parting"]
    assert (parting["what"], taskspan.mask("bob@example.com") in parting["b"]["value"]) == ("arguments", True)


def test_diff_says_when_it_cannot_compare_masked_values(trace, cli, monkeypatch):
    first = trace(pay, "ana@example.com")
    monkeypatch.setenv("TASKSPAN_MASK_KEY", "the key of another process")
    second = trace(pay, "ana@example.com", masker=taskspan.Masker())

    diff = cli.json("diff", first.trace_id, second.trace_id)
    assert (diff["parting"], diff["masked_values_compared"]) == (None, False)
    assert "no pseudonym in common" in cli("diff", first.trace_id, second.trace_id).text


@pytest.mark.parametrize("where", ["traces", "tapes"])
def test_prune_deletes_the_tapes_of_tasks_too(trace, cli, tmp_path, monkeypatch, where):
    monkeypatch.setenv("TASKSPAN_RECORD", where)
    runs = [trace(work) for work in (support, truncated, pay, support)]
    old, _, _, kept = (tmp_path / where / f"{run.trace_id}.tape.jsonl" for run in runs)
    (named := tmp_path / where / "case.tape.jsonl").write_bytes(old.read_bytes())
    for path in (old, named):
        os.utime(path, (0, time.time() - 40 * 86400))

    assert not cli("list").err
    for flags in (["--older-than", "30d"], ["--task", "poem"], ["--task", runs[2].trace_id[:8]]):
        cli("prune", *flags, "--from", where)
    assert set((tmp_path / where).glob("*.tape.jsonl")) == {kept, named}
    assert "nobody" in cli.fails("prune", "--task", "nobody", "--from", where)


def test_prune_by_age_and_by_task(trace, cli, folder):
    old, poem, kept = (folder / f"{trace(work).trace_id}.jsonl" for work in (support, truncated, support))
    notes = write(folder / "notes.jsonl", {"mine": True})
    for path in (old, notes):
        os.utime(path, (0, time.time() - 40 * 86400))

    assert old.name in cli("prune", "--older-than", "30d", "--dry-run").out and old.exists()
    cli("prune", "--older-than", "30d")
    cli("prune", "--task", "poem")
    assert set(folder.iterdir()) == {kept, notes} and not poem.exists()
    assert "--older-than" in cli.fails("prune")
