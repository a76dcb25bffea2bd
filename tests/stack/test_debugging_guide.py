"""The commands of docs/guides/debugging.md, against a real Jaeger that holds a day of tasks with content off."""

import re

from support import ROOT, processes
from support.servers import wait_until
from test_docs import run_console

import taskspan

DAY_WITHOUT_CONTENT = """
import taskspan
from taskspan._cli.app import main
from taskspan._cli.commands import demo

demo.configure = lambda *args, **settings: taskspan.configure(*args, **settings | {"content": "off"})
main(["demo", "--tasks", "80", "--directory", "day"])
"""


def test_the_commands_print_what_the_guide_shows(cli, empty_jaeger, user_shell, monkeypatch):
    monkeypatch.setenv("JAEGER", empty_jaeger.url)
    page = (ROOT / "docs/guides/debugging.md").read_text().replace("http://localhost:4318", empty_jaeger.otlp_endpoint)
    without_content, with_content = page.split("## 4. ")
    sent_folders = []

    def send(folder):
        cli.forked("push", folder, "--endpoint", empty_jaeger.otlp_endpoint)
        sent_folders.append(folder)
        turns = sum(task.totals.turns for each in sent_folders for task in taskspan.read(each))
        wait_until(lambda: sum(task.totals.turns for task in taskspan.read(empty_jaeger.url)) == turns, "every turn")

    def follow(text):
        ids = {}
        for block in re.findall(r"(?ms)^```shell-session\n(.*?)^```", text):
            run_console(block, ids)

    processes.python(DAY_WITHOUT_CONTENT)
    send("day")
    assert cli.json("find", "ticket-1007", "order", "--from", empty_jaeger.url)["verdict"] == "unknown"
    follow(without_content)

    cli.forked("demo", "--directory", "chosen")
    send("chosen")
    follow(with_content)
