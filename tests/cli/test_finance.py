"""`--csv`, `--tz`, and the groups by month, service and release."""

import csv
import io
import os
import time
from datetime import datetime

import pytest
from support.runs import chat, otlp, span, support, write

pytestmark = pytest.mark.any_version


def add_task(folder, when, tenant="acme", service="desk", release="1.0", trace_state="", **call):
    """Write a task of one call, which costs $0.003 by default."""
    number = len(list(folder.iterdir())) + 1
    shared = {"trace": f"{number:032x}", "at": int(datetime.fromisoformat(when).timestamp())}
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk", "taskspan.label.tenant": tenant}
    document = otlp(span(1, **shared, **agent) | {"traceState": trace_state}, chat(2, 1, **shared, **call))
    names = {"service.name": service, "service.version": release}
    attributes = [{"key": key, "value": {"stringValue": value}} for key, value in names.items()]
    document["resourceSpans"][0]["resource"] = {"attributes": attributes}
    write(folder / f"{number}.jsonl", document)


def table(cli, *args):
    return list(csv.DictReader(io.StringIO(cli(*args, "--csv").out)))


def groups(cli, by, *args):
    return [(group["key"], group["tasks"]) for group in cli.json("stats", "--by", by, *args)["groups"]]


def test_a_cost_is_a_plain_number_and_a_lower_bound_has_its_own_column(cli, folder):
    add_task(folder, "2026-03-01T10:00Z", "acme", tokens=1)
    add_task(folder, "2026-03-01T11:00Z", "globex")
    add_task(folder, "2026-03-01T12:00Z", "globex", model="unheard-of")
    add_task(folder, "2026-03-01T13:00Z", "initech", model="unheard-of")

    def costs(*args):
        return [(row["label:tenant"], row["cost_usd"], row["cost_is_lower_bound"]) for row in table(cli, *args)]

    exact, unknown = ("acme", "0.000003", "false"), ("initech", "", "true")
    assert costs("stats", "--by", "label:tenant") == [("globex", "0.003", "true"), exact, unknown]
    assert costs("list") == [unknown, ("globex", "", "true"), ("globex", "0.003", "false"), exact]
    assert [(row["tasks"], row["cost_usd"]) for row in table(cli, "stats")] == [("4", "0.003003")]
    assert "unpriced call" in cli("stats", "--csv").err


def test_the_cost_of_a_sampled_service_is_a_lower_bound(cli, folder):
    add_task(folder, "2026-03-01T10:00Z", service="desk", trace_state="ot=th:c")
    add_task(folder, "2026-03-01T11:00Z", service="shop")

    by_service = {row["service"]: row["cost_is_lower_bound"] for row in table(cli, "stats", "--by", "service")}
    assert by_service == {"desk": "true", "shop": "false"}
    assert [row["cost_is_lower_bound"] for row in table(cli, "stats")] == ["true"]


def test_every_output_calls_a_sampled_sum_a_lower_bound(cli, folder):
    add_task(folder, "2026-03-01T10:00Z", service="desk", trace_state="ot=th:c")
    add_task(folder, "2026-03-01T11:00Z", service="shop")

    for command in ("stats", "cost"):
        found = cli.json(command, "--by", "service")
        assert found["cost_is_lower_bound"]
        assert {group["key"]: group["cost_is_lower_bound"] for group in found["groups"]} == {
            "desk": True,
            "shop": False,
        }
        assert "$0.0060+" in cli(command).text


def test_the_cost_of_one_run_is_exact_under_a_sampler(cli, folder):
    add_task(folder, "2026-03-01T10:00Z", trace_state="ot=th:c")

    assert not cli.json("cost", "last")["cost_is_lower_bound"]
    assert {row["cost_is_lower_bound"] for row in table(cli, "cost", "last")} == {"false"}


def test_every_output_calls_the_cost_of_an_incomplete_task_a_lower_bound(cli, folder):
    add_task(folder, "2026-03-01T10:00Z")
    # The agent's span of this call never arrived.
    write(folder / "crashed.jsonl", otlp(chat(2, 1, trace="f" * 32, **{"taskspan.task.id": "crashed"})))

    assert cli.json("stats")["incomplete_tasks"] == 1
    for command in ("stats", "cost"):
        assert cli.json(command)["cost_is_lower_bound"]
        assert {row["cost_is_lower_bound"] for row in table(cli, command)} == {"true"}
    assert "$0.0060+, $0.0030+ a task" in cli("cost").text


def test_a_users_text_never_becomes_a_formula(cli, folder):
    cells = {
        "=1+1": "'=1+1",
        " @SUM(A1)": "' @SUM(A1)",
        "-2+3": "'-2+3",
        "\t=1": "\\t=1",
        "a;+1": "a;'+1",
        'Müller, "M"\n\x1b[2J': 'Müller, "M"\\n\\x1b[2J',
        -5: "-5",
    }
    for tenant in cells:
        add_task(folder, "2026-03-01T10:00Z", tenant)

    assert {row["label:tenant"] for row in table(cli, "list")} == set(cells.values())
    assert "'=1+1" in {row["label:tenant"] for row in table(cli, "stats", "--by", "label:tenant")}


def test_no_tasks_give_only_the_headings(cli, folder):
    add_task(folder, "2026-03-01T10:00Z")

    assert cli("list", "--user", "nobody", "--csv").out.startswith("start,task_id,")
    assert table(cli, "list", "--user", "nobody") == table(cli, "stats", "--user", "nobody", "--by", "day") == []
    assert "either" in cli.fails("list", "--csv", "--json")


def test_releases_come_in_order_of_time_and_services_by_cost(cli, folder):
    add_task(folder, "2026-03-01T10:00Z", release="1.9", service="desk")
    add_task(folder, "2026-03-02T10:00Z", release="1.10", service="shop")
    add_task(folder, "2026-03-03T10:00Z", release="1.10", service="shop")

    assert groups(cli, "release") == [("1.9", 1), ("1.10", 2)]
    assert groups(cli, "service") == [("shop", 2), ("desk", 1)]


def test_days_months_and_typed_times_are_in_the_zone(cli, folder):
    add_task(folder, "2026-02-28T23:30Z")
    add_task(folder, "2026-03-31T22:30Z")
    berlin = ("--tz", "Europe/Berlin")

    assert groups(cli, "month", *berlin) == [("2026-03", 1), ("2026-04", 1)]
    assert groups(cli, "month") == [("2026-02", 1), ("2026-03", 1)]
    march = table(cli, "list", "--since", "2026-03-01", "--until", "2026-04-01", *berlin)
    assert [row["start"] for row in march] == ["2026-03-01T00:30:00.000+01:00"]
    assert "Times are in Europe/Berlin." in cli("list", *berlin).out
    assert "2026-04-01 00:30:00 Europe/Berlin" in cli("show", "last", *berlin).text
    assert "2026-04-01 00:30:00 Europe/Berlin" in cli("diff", "last", "last", *berlin).text


@pytest.mark.parametrize("zone", ["Berlin", "+02:00", "Europe", "../x", ""])
def test_a_wrong_zone_gets_one_line(cli, zone):
    assert "Europe/Berlin" in cli.fails("list", "--tz", zone)


@pytest.fixture
def in_new_york():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "America/New_York")
        time.tzset()
        yield
    time.tzset()


def test_local_time_follows_summer_time(cli, folder, in_new_york):
    add_task(folder, "2026-01-01T12:00Z")
    add_task(folder, "2026-07-01T12:00Z")

    tasks = cli.json("list", "--tz", "local")
    assert [task["start"][11:] for task in tasks] == ["08:00:00.000-04:00", "07:00:00.000-05:00"]


@pytest.mark.parametrize("zone", ["local", "UTC", "Asia/Tokyo"])
def test_the_first_and_the_last_date_hold_every_task(cli, folder, in_new_york, zone):
    add_task(folder, "2026-01-01T12:00Z")
    assert len(cli.json("list", "--since", "0001-01-01", "--until", "9999-12-31T23:59", "--tz", zone)) == 1


def test_a_time_of_day_keeps_to_the_clock_when_that_is_changed(cli, folder, monkeypatch):
    add_task(folder, "2026-03-28T14:00+01:00")
    add_task(folder, "2026-03-28T14:10+01:00")
    now = datetime.fromisoformat("2026-03-29T10:00+02:00")
    monkeypatch.setattr("time.time_ns", lambda: int(now.timestamp()) * 10**9)

    assert len(cli.json("list", "--since", "14:05", "--tz", "Europe/Berlin")) == 1


@pytest.mark.slow
def test_the_report_loses_no_task_in_the_hour_that_comes_twice(cli, folder, workdir):
    for when in ("02:30+02:00", "02:50+02:00", "02:30+01:00"):
        add_task(folder, f"2026-10-25T{when}")

    cli("stats", "--html", "report.html", "--tz", "Europe/Berlin")
    page = (workdir / "report.html").read_text()
    assert "by minute, Europe/Berlin" in page and "2026-10-25 02:50" in page and "UTC" not in page


def test_prune_takes_a_date_in_the_zone(cli, trace, folder):
    trace(support)
    (path,) = folder.iterdir()
    written = datetime.fromisoformat("2026-02-28T23:30Z").timestamp()
    os.utime(path, (written, written))

    cli("prune", "--older-than", "2026-03-01", "--tz", "Europe/Berlin")
    assert path.exists()
    cli("prune", "--older-than", "2026-03-01")
    assert not path.exists()


def test_a_charge_in_a_task_that_a_tape_answered_is_no_cause_of_cost(cli, folder):
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "clerk", "taskspan.charge.usd": "0.5"}
    played = chat(2, 1, **{"taskspan.replay.played_back": "true"})
    write(folder / "played.jsonl", otlp(span(1, **agent), played))
    assert "answered from a tape: left out" in cli("cost", "last").text

    add_task(folder, "2026-03-01T10:00Z")
    found = cli.json("cost")
    assert found["cost_usd"] == sum(cause["cost_usd"] for cause in found["causes"]) == 0.003
