"""The `taskspan` program. A command is the function `command` in the module of its name."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from taskspan._cli.errors import CommandError
from taskspan._reading.errors import ReadError
from taskspan._views.escaping import escaped

COMMANDS = {
    "demo": "Run a scripted agent with a planted fault, and write its trace.",
    "list": "List tasks, newest first.",
    "show": "Show a run as a tree, or all that the model saw on one turn.",
    "find": "Follow a fact through a run, to the step that dropped it.",
    "stats": "Show cost, turns and tool errors per task.",
    "diff": "Compare two runs, and find where they part.",
    "prune": "Delete trace files by age or by task.",
    "push": "Send trace files or the spool to a collector.",
    "doctor": "Check the set-up and the way to the collector.",
    "replay": "Run an agent again against a tape.",
}


def main(args: Sequence[str] | None = None) -> None:
    args = sys.argv[1:] if args is None else args
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that cannot show a character of a trace should still show the rest.
        sys.stdout.reconfigure(errors="replace")
    try:
        _run(args)
    except (CommandError, ReadError) as error:
        print(f"error: {escaped(str(error))}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


def _run(args: Sequence[str]) -> None:
    match args:
        # typer loads pydantic to parse any argument, which takes as long as all the rest of a plain `show`.
        case ["show", run, *rest] if not run.startswith("-") and (not rest or rest[:-1] == ["--from"]):
            import_module("taskspan._cli.show").command(run, where=rest[-1] if rest else None)
        case _:
            _build(next((arg for arg in args if not arg.startswith("-")), None))(args, prog_name="taskspan")


def _build(chosen: str | None) -> typer.Typer:
    """Only the chosen command is imported, since some of them load the SDKs."""
    # A traceback with local variables would print trace content and credentials.
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name, summary in COMMANDS.items():
        command = import_module(f"taskspan._cli.{name}").command if name == chosen else lambda: None
        app.command(name, short_help=summary)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"taskspan {version('taskspan')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """See what a Claude agent saw, what it decided, and what came of it."""
