"""The command line. Tests get it as the `cli` fixture."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from support import processes
from taskspan._cli.app import main

PROGRAM = str(Path(sys.executable).with_name("taskspan"))


@dataclass(frozen=True)
class Printed:
    out: str
    err: str

    @property
    def text(self):
        """The output on one line, wherever it was wrapped."""
        return " ".join(self.out.split())


class Cli:
    """Call it with a command's arguments. It checks the exit status, and that no error was unexpected."""

    def __call__(self, *args, status=0, **options):
        printed = self._run([str(arg) for arg in args], status, **options)
        assert "(unexpected " not in printed.err, printed.err
        return printed

    def json(self, *args, **options):
        return json.loads(self(*args, "--json", **options).out)

    def fails(self, *args, **options):
        """The one line with which a command fails."""
        lines = self(*args, status=1, **options).err.splitlines()
        (line,) = [line for line in lines if not line.startswith(("warning", "note"))]
        return line


class ForkedCli(Cli):
    """Runs each command in a process of its own. The options are those of `processes.python`."""

    def _run(self, args, status, **options):
        done = processes.python(f"from taskspan._cli.app import main; main({args!r})", status, **options)
        return Printed(done.stdout, done.stderr)


class InProcessCli(Cli):
    """Runs commands in the test's process, which is much quicker.

    `demo`, `doctor` and `replay` set up tracing or import the user's code, so run those through `forked`.
    """

    forked = ForkedCli()

    def __init__(self, capsys):
        self._capsys = capsys

    def _run(self, args, status):
        try:
            main(args)
            code = 0
        except SystemExit as exit:
            code = exit.code or 0
        printed = Printed(*self._capsys.readouterr())
        assert code == status, printed.out + printed.err
        return printed
