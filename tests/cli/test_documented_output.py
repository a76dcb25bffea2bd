"""The tables of docs/reference/json.md name exactly the keys and columns that the commands print.

A table's first column has the keys of one object. The words "with the keys" in its second column name those of the
objects inside.
"""

import csv
import re
import shutil

import pytest
from support import ROOT, processes
from support.receiver import Receiver

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/reference/json.md").read_text()
TABLES = {
    heading: re.findall(r"(?m)^\| (`.*?) \| (.*) \|$", text)
    for heading, text in re.findall(r"(?ms)^#+ ([^\n]*)\n(.*?)(?=^#|\Z)", PAGE)
}
TASK = ("Task", "Totals")
STEP = ("Step", "Step reference")
REPLAY = ("replay", "demo.tape", "--agent", "synthesis", "--entry", "taskspan._demo.agents:synthesis", "--offline")

# This has what the demo lacks: a charge, a span of the application's own, hidden content and a step that never ends.
KILLED_TASK = """
import os
from opentelemetry import trace
from support.servers import wait_until
import taskspan

taskspan.configure("shop", content="masked")

@taskspan.tool(content="off")
def search(query):
    taskspan.charge(0.01, "search")
    return "Ferries leave at noon."

with taskspan.agent("clerk", brief="When do ferries leave?", task_id="charged"):
    with trace.get_tracer("shop").start_as_current_span("query"):
        pass
    with taskspan.agent("searcher"):
        search("ferries")
    wait_until(lambda: any(task.agent == "clerk" for task in taskspan.read("traces", since="1m")), "the open step")
    taskspan.flush()
    os._exit(0)
"""


def names_in(text):
    return set(re.findall(r"`([^`]+)`", text))


def keys_of(values):
    """The keys that any of these objects, or lists of objects, has."""
    keys = set()
    for value in values:
        keys |= keys_of(value) if isinstance(value, list) else set(value or ())
    return keys


class Checker:
    def __init__(self):
        self.checked = set()
        self.has_example = {}

    def __call__(self, objects, *headings, also=()):
        """Check that the objects, taken together, have the keys of the tables under these headings and no others."""
        self.checked.update(headings)
        rows = [row for heading in headings for row in TABLES[heading]]
        assert keys_of(objects) == {*also, *(key for keys, _ in rows for key in names_in(keys))}, headings
        for keys, meaning in rows:
            inner = re.search(r"with the keys ([^.]*)", meaning)
            if inner:
                self._check_inside(objects, names_in(keys), names_in(inner[1]))

    def _check_inside(self, objects, keys, documented):
        for key in keys:
            printed = keys_of(each.get(key) for each in objects)
            rule = (key, *sorted(documented))
            self.has_example[rule] = self.has_example.get(rule) or bool(printed)
            assert not printed or printed == documented, key


def check_figures(check, cli):
    check(cli.json("list"), *TASK)
    check(cli.json("list", "--worst", 3), *TASK, "list")

    stats = cli.json("stats", "--by", "prompt", "--html", "report.html")
    check([stats], "stats", "Figures")
    check([stats["totals"]], "Totals")
    check(stats["groups"], "Stats group", "Figures")
    check(list(stats["scores"].values()), "Score figures")

    cost = cli.json("cost", "--by", "version", "--from", "day")
    check([cost], "cost", "Breakdown")
    check(cost["groups"], "Breakdown", also=["key"])
    check(cli.json("cost", "--by", "prompt")["groups"], "Breakdown", also=["key", "version"])
    check([cost["change"]], "Change")
    check(cost["savings"], "Saving")


def check_one_task(check, cli, demo):
    names = (demo, "ticket-1007", "charged")
    tasks = [cli.json("show", name) for name in names]
    steps = [step for task in tasks for step in task["steps"]]
    check(tasks, *TASK, "show")
    check(steps, *STEP)
    check([step["totals"] for step in steps], "Totals")
    check([cli.json("show", demo, "--html", "run.html")], *TASK, also=["html", "warnings"])

    with_content = [step for name in names for step in cli.json("show", name, "--full")["steps"]]
    for task in tasks:
        for step in {step["kind"]: step for step in task["steps"]}.values():
            with_content.append(cli.json("show", task["task_id"], "--step", step["span_id"]))
    check(with_content, *STEP, "Step content", also=["task_id", "trace_id"])

    conversation = cli.json("show", "--conversation", "chat-1007")
    check([conversation], "Conversation")
    check(conversation["tasks"], *TASK, also=["answer"])

    found = cli.json("find", demo, "customs")
    check([found], "find")
    check([found["dropped_by"]], "Step reference")
    check(found["sightings"], "Step reference", also=["where", "excerpt"])
    check(cli.json("find", "charged", "customs")["gaps"], "Step reference", also=["where", "reason"])

    diff = cli.json("diff", "ticket-1007", "ticket-1018")
    check([diff], "diff")
    check([diff["a"], diff["b"]], *TASK)
    check([diff["parting"]["a"], diff["parting"]["b"]], "Step reference", also=["value"])
    check([diff["token_parting"]["a"]], "Step reference", also=["value", "new_results"])


def check_other_commands(check, cli, demo):
    check([cli.json("score", demo, "correct", "false")], "score")
    check(cli.forked.json("replay", "demo.tape"), "Recorded agent")
    replayed = cli.forked.json(*REPLAY)
    check([replayed], "replay")
    check(replayed["runs"], "Trial")
    check([replayed["recorded"]], "Recorded agent")
    check([cli.forked.json("doctor")], "doctor")
    check([cli.json("prune", "--task", demo, "--dry-run")], "prune")
    with Receiver().up() as receiver:
        check([cli.forked.json("push", "day", "--endpoint", receiver.url)], "push")


def check_columns(check, cli):
    for command, *flags in (["list", "--worst", 10], ["stats"], ["cost"]):
        columns = next(csv.reader(cli(command, *flags, "--csv").out.splitlines()))
        check([{re.sub(":.*", ":NAME", column) for column in columns}], f"Columns of {command}")


def test_each_table_names_what_is_printed(cli, folder):
    cli.forked("demo", "--tasks", 80, "--directory", "day")
    shutil.copytree("day", folder, dirs_exist_ok=True)
    cli.forked("demo", "--record", "demo.tape")
    demo = cli.json("show", "last")["task_id"]
    processes.python(KILLED_TASK)
    check = Checker()

    check_figures(check, cli)
    check_one_task(check, cli, demo)
    check_other_commands(check, cli, demo)
    check_columns(check, cli)

    assert check.checked == {heading for heading, rows in TABLES.items() if rows}
    assert [rule for rule, has_example in check.has_example.items() if not has_example] == []
