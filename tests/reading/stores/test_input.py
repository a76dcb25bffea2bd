"""Files as people save them, traces that others wrote, and input that is wrong."""

import gzip
import json

import pytest
from support import data_path
from support.runs import chat, otlp, span, spans_in, support, write

from taskspan._reading.tree.trace import MAX_SPANS

AGENT = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "a"}


def lines_of(spans):
    return "".join(f"{json.dumps(otlp(each), ensure_ascii=False)}\n" for each in spans)


@pytest.fixture
def saved(trace, folder, cli):
    """The spans of a run and what `show` makes of them, with the folder emptied."""
    trace(support)
    (path,) = folder.iterdir()
    spans = spans_in(path)
    write(path, otlp(*spans))
    found = spans, cli.json("show", "last", "--full")
    path.unlink()
    return found


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.jsonl", lambda spans: lines_of(spans).replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.jsonl", lambda spans: lines_of(spans).replace("\n", "\r").encode()),
        ("a.jsonl", lambda spans: lines_of(spans).encode("utf-16")),
        ("a.JSONL", lambda spans: lines_of(spans).replace("\n", "\n\n \n").rstrip().encode()),
        ("a.Json", lambda spans: json.dumps(otlp(*spans), indent=2).encode()),
        ("a.json", lambda spans: "\n".join(json.dumps(otlp(each), indent=2) for each in spans).encode()),
        ("a.jsonl", lambda spans: lines_of(spans[::-1] + spans).encode()),
        ("a.jsonl.gz", lambda spans: gzip.compress(lines_of(spans).encode("utf-8-sig"))),
    ],
    ids=["BOM and CRLF", "CR", "UTF-16", "blank lines", "pretty", "several pretty", "delivered twice", "gzip"],
)
def test_the_way_it_was_saved_changes_nothing(saved, cli, folder, name, save):
    spans, clean = saved
    (folder / name).write_bytes(save(spans))

    assert cli.json("show", "last", "--full") == clean


def test_standard_input(cli, saved):
    spans, clean = saved

    assert cli.forked.json("show", "last", "--full", "--from", "-", input=lines_of(spans)) == clean


def test_a_run_in_the_files_of_two_processes(saved, cli, folder):
    spans, clean = saved
    write(folder / "a.jsonl", otlp(*spans[::2]))
    write(folder / "b.jsonl", otlp(*spans[1::2]))

    assert cli.json("show", clean["task_id"], "--full") == clean


def test_null_is_the_default_of_a_field(saved, cli, folder, receiver):
    spans, clean = saved
    nulls = dict.fromkeys(("parentSpanId", "traceState", "events", "links", "kind", "flags"))
    spans = [nulls | each | {"status": {"code": None, "message": None}} for each in spans]
    unnamed = span(1, trace="cd" * 16) | dict.fromkeys(("name", "startTimeUnixNano", "endTimeUnixNano", "status"))
    unnamed |= {"attributes": [{"key": None, "value": {"intValue": None}}], "events": [{"name": None}]}
    empty = [{"resource": None, "scopeSpans": None}, {"scopeSpans": [{"scope": None, "spans": None}]}]
    write(folder / "a.jsonl", otlp(*spans, unnamed), {"resourceSpans": empty}, {"resourceSpans": None})

    assert cli.json("show", "last", "--full") == clean
    assert cli.json("stats")["warnings"] == []
    with receiver.up():
        cli("push")
    assert len(receiver.spans) == len(spans) + 1


def test_a_damaged_line_costs_only_itself(saved, cli, folder):
    spans, clean = saved
    (folder / "a.jsonl").write_text(lines_of(spans[:2]) + '{"resourceSpans": [{"sco\n' + lines_of(spans[2:]) + '{"res')

    done = cli("show", "last", "--json")
    assert json.loads(done.out)["cost_usd"] == clean["cost_usd"]
    assert [f"a.jsonl: line {number}" in done.err for number in (3, 9)] == [True] * 2


def test_a_line_that_is_not_utf_8_costs_only_itself(saved, cli, folder):
    spans, clean = saved
    wrong = json.dumps(otlp(span(1, name="café")), ensure_ascii=False).encode("latin-1")
    (folder / "a.jsonl").write_bytes(wrong + b"\n" + lines_of(spans).encode())

    done = cli("show", "last", "--json")
    assert json.loads(done.out)["cost_usd"] == clean["cost_usd"] and "line 1 is not UTF-8" in done.err


def test_a_gzip_file_that_is_cut_gives_what_came_before(saved, cli, folder):
    spans, clean = saved
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(lines_of(spans).encode()) + gzip.compress(b"{}" * 99)[:14])

    done = cli("show", "last", "--json")
    assert json.loads(done.out)["cost_usd"] == clean["cost_usd"] and "gzip data is cut" in done.err


def test_a_run_whose_root_is_missing(saved, cli, folder):
    spans, clean = saved
    write(folder / "a.jsonl", otlp(*(each for each in spans if each["name"] != "invoke_agent support")))

    (task,) = cli.json("list")
    assert (task["cost_usd"], task["turns"], task["finished"]) == (clean["cost_usd"], 3, False)


def test_another_librarys_trace_is_priced_on_reading(cli, folder):
    doubled = [chat(2, 1), chat(3, 2), chat(4, 1)]
    write(folder / "a.jsonl", otlp(span(1, name="GET /"), *doubled), otlp(span(1, name="GET /health", trace="cd" * 16)))

    (task,) = cli.json("list")
    assert (task["turns"], task["cost_usd"]) == (2, pytest.approx(0.006))


@pytest.mark.parametrize(
    ("name", "turns"),
    [
        ("jaeger-1.31-api.json", [1]),
        ("jaeger-1.31-api-v3.json", [1]),
        ("jaeger-ui-genai.json", [5]),
        ("jaeger-2-api-v3.json", []),
        ("otlp.json", []),
        ("otlp-lines.jsonl", []),
    ],
)
def test_files_from_jaeger(cli, name, turns):
    assert [task["turns"] for task in cli.json("list", "--from", data_path(f"traces/{name}"))] == turns


def test_both_of_jaegers_dialects_give_the_same_run(cli):
    old, new = (cli.json("list", "--from", data_path(f"traces/jaeger-1.31-{name}.json")) for name in ("api", "api-v3"))

    assert old == new


@pytest.mark.slow
def test_a_cycle_and_deep_nesting(cli, folder):
    levels = 1_500  # This is past Python's recursion limit.
    deep = [span(level + 1, level, **AGENT) for level in range(levels)]
    write(folder / "deep.jsonl", otlp(*deep, chat(levels + 1, levels)))
    write(folder / "cycle.jsonl", otlp(span(1, 2, trace="cd" * 16, **AGENT), chat(2, 1, trace="cd" * 16)))

    for name in ("abab", "cdcd"):
        assert cli.json("show", name)["turns"] == 1
        assert max(map(len, cli("show", name).out.splitlines())) <= 80
        cli("show", name, "--html", "page.html"), cli("find", name, "x"), cli("diff", name, name)


@pytest.mark.slow
def test_a_trace_past_the_limit_is_refused(cli, folder):
    write(folder / "a.jsonl", otlp(chat(1), *(span(number + 2, 1) for number in range(MAX_SPANS))))

    assert "100,000" in cli.fails("show", "abab")


def test_each_mistake_gets_one_line(cli, folder, tmp_path):
    write(folder / "a.jsonl", otlp(chat(1, trace="ab" * 16), chat(1, trace="ab" * 15 + "cd")))
    (tmp_path / "photo.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    (tmp_path / "nested.json").write_text("[" * 100_000)
    write(tmp_path / "other.json", {"name": "not a trace"})
    for args, words in [
        (["show", "ffff"], "ffff"),
        (["show", "abab"], "ambiguous"),
        (["show", "last", "--step", "ffff"], "ffff"),
        (["list", "--from", "nowhere"], "nowhere"),
        (["list", "--from", "photo.png"], "photo.png"),
        (["list", "--from", "other.json"], "other.json"),
        (["list", "--from", "nested.json"], "nested.json"),
        (["list", "--since", "03/04/2026"], "03/04/2026"),
        (["show", "last", "--html", "photo.png/page.html"], "page.html"),
    ]:
        assert words in cli.fails(*args)
