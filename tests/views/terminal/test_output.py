"""A trace's text is untrusted: it stays text in the terminal and in the page."""

import math
import os
import subprocess
import sys

import pytest
from rich.cells import cell_len
from support import processes
from support.api import Api, ask, message
from support.cli import PROGRAM
from support.runs import chat, otlp, support, write

import taskspan
from taskspan._views import units

HOSTILE = "\x1b]0;title\x07\x1b[2J\x9b\u202e[bold]x[/bold] </script><img src=//evil.invalid/x onerror=alert(1)> {{7*7}}"
COMMANDS = [
    ["list"],
    ["show", "last"],
    ["show", "last", "--full"],
    ["find", "last", "bold"],
    ["stats", "--by", "agent"],
    ["diff", "last", "other"],
]


def hostile():
    with taskspan.agent(HOSTILE, task_id=HOSTILE, brief="宽" * 200):
        support(HOSTILE, HOSTILE, answer=f"{'x' * 300} {HOSTILE}")
        with pytest.raises(ValueError):
            taskspan.tool(name=HOSTILE)(int)(HOSTILE)


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_in_the_terminal_it_is_inert_and_fits(trace, cli, command):
    trace(lambda: support(task_id="other"))
    trace(hostile)

    shown = cli(*command).out
    assert not set("\x1b\x07\x9b\u202e") & set(shown + cli(*command, "--json").out)
    assert max(map(cell_len, shown.splitlines())) <= 80
    assert "[bold]x[/bold]" in shown or command[0] in ("list", "stats")


def test_colour_on_a_terminal_unless_no_color_is_set(cli, trace):
    trace(support)

    assert "\x1b[" in cli.forked("show", "last", variables={"FORCE_COLOR": "1", "NO_COLOR": "", "TERM": "xterm"}).out
    assert (
        "\x1b[" not in cli.forked("show", "last", variables={"FORCE_COLOR": "1", "NO_COLOR": "1", "TERM": "xterm"}).out
    )


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_closed_pipe_ends_it_quietly(folder, flags):
    write(folder / "a.jsonl", otlp(*(chat(number + 1) for number in range(5000))))
    with subprocess.Popen([PROGRAM, "show", "last", *flags], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as shown:
        shown.stdout.readline()
        shown.stdout.close()

        assert (shown.stderr.read(), shown.wait()) == (b"", 0)


@pytest.mark.parametrize("command", [["show", "last"], ["prune", "--task", "last", "--dry-run"]])
def test_reading_loads_neither_sdk(trace, command):
    trace(support)
    script = f"import sys, taskspan.semconv; from taskspan._cli.app import main\ntry: main({command})\n"
    # typer ends a command with SystemExit.
    script += "finally: assert not {'anthropic', 'opentelemetry.sdk', 'taskspan._tracing'} & set(sys.modules)"

    processes.run(sys.executable, "-c", script)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_read_shows_progress_only_on_a_terminal(trace, is_terminal):
    trace(support)
    script = "from taskspan._cli import app; from taskspan._views.terminal import console\n"
    script += "console._PROGRESS_AFTER_SECONDS = 0; app.main(['stats'])"
    screen, stderr = os.openpty() if is_terminal else os.pipe()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=stderr, env=environment, check=True)
    os.write(stderr, b"\n")
    shown = os.read(screen, 65536)
    os.close(screen), os.close(stderr)

    assert (b"Reading" in shown) == is_terminal


def test_two_sums_of_the_same_costs_are_rounded_alike():
    assert len({units.dollars(math.nextafter(0.00135, towards)) for towards in (0, 1)}) == 1


def test_thinking_is_shown_without_the_size_of_its_signature(trace, cli):
    def think():
        thinking = {"type": "thinking", "thinking": "It is late.", "signature": "c2lnbmF0dXJl"}
        with taskspan.agent("a"):
            ask(Api(message(thinking, "Sorry.")).client())

    trace(think)

    shown = cli("show", "last", "--full").out
    assert "[thinking] It is late." in shown and "bytes>" not in shown
