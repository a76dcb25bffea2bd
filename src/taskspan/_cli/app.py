"""The `taskspan` program. A command is the function `command` in the module of its name."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

from taskspan._cli.errors import describe
from taskspan._views.units import escaped


class Command(NamedTuple):
    group: str
    summary: str
    examples: tuple[str, ...]


_FIND, _EXPLAIN, _TEST, _RUN = "Find a task", "Explain a task", "Judge and test", "Set up and maintain"

COMMANDS = {
    "list": Command(
        _FIND,
        "List tasks by user, label, text or score, or the worst of them.",
        ("list --user ana --since 14:05", "list --text 'wrong order'", "list --worst 10 --since 1d"),
    ),
    "stats": Command(
        _FIND,
        "Show cost, turns, failures and scores, and compare groups.",
        ("stats --where tenant=acme --since 7d", "stats --by version", "stats --since 1d --html report.html"),
    ),
    "show": Command(
        _EXPLAIN,
        "Show a run as a tree, one step in full, or a conversation.",
        ("show ticket-4711", "show last --step 3d9be4", "show --conversation chat-17"),
    ),
    "find": Command(_EXPLAIN, "Follow a fact through a run, to the step that dropped it.", ("find last customs",)),
    "diff": Command(_EXPLAIN, "Compare two runs, and find where they part.", ("diff ticket-4711 last",)),
    "score": Command(
        _TEST, "Score a task by hand.", ("score ticket-4711 correct false --comment 'It refunded the wrong order'",)
    ),
    "replay": Command(
        _TEST, "Run an agent again against a tape.", ("replay run.tape.jsonl --times 10 --expect customs",)
    ),
    "case": Command(
        _TEST,
        "Write a test and its masked tape from a task.",
        ("case ticket-4711 --tapes tapes --entry shop:clerk",),
    ),
    "demo": Command(
        _RUN, "Run a scripted agent with a planted fault, and write its trace.", ("demo", "demo --tasks 300")
    ),
    "doctor": Command(
        _RUN, "Check the set-up and the way to the collector.", ("doctor --endpoint http://localhost:4318",)
    ),
    "push": Command(
        _RUN, "Send trace files or the spool to a collector.", ("push traces --endpoint http://localhost:4318",)
    ),
    "prune": Command(
        _RUN, "Delete trace files by age, task or user.", ("prune --older-than 30d --dry-run", "prune --user ana")
    ),
}


def main(args: Sequence[str] | None = None) -> None:
    args = sys.argv[1:] if args is None else args
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A terminal that cannot show a character of a trace should still show the rest.
        sys.stdout.reconfigure(errors="replace")
    try:
        _run(args)
    except Exception as error:
        print(f"error: {escaped(describe(error))}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(130)


def _run(args: Sequence[str]) -> None:
    match args:
        # typer loads pydantic to parse any argument, which takes as long as all the rest of a plain `show`.
        case ["show", run, *rest] if not run.startswith("-") and (not rest or rest[:-1] == ["--from"]):
            import_module("taskspan._cli.commands.show").command(run, where=rest[-1] if rest else None)
        case _:
            _build(next((arg for arg in args if not arg.startswith("-")), None))(args, prog_name="taskspan")


def _build(chosen: str | None) -> typer.Typer:
    """Only the chosen command is imported, since some of them load the SDKs."""
    # A traceback with local variables would print trace content and credentials.
    app = typer.Typer(cls=_Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_options)
    for name, (group, summary, examples) in COMMANDS.items():
        command = import_module(f"taskspan._cli.commands.{name}").command if name == chosen else lambda: None
        app.command(
            name,
            cls=_TyperCommand,
            short_help=summary,
            rich_help_panel=group,
            epilog="\n\n".join(f"Example: taskspan {example}" for example in examples),
            # A negative score is no option.
            context_settings={"ignore_unknown_options": name == "score"},
        )(command)
    return app


def _without_flag_types(parameters: list[Any]) -> list[Any]:
    """typer would print `<bool>` beside each flag, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _TyperCommand(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_flag_types(super().get_params(ctx))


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
