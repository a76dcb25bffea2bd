"""The `taskspan` program. A command is the function `command` in the module of its name."""

import io
import sys
from collections.abc import Callable, Sequence
from contextvars import copy_context
from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer
from typer.core import TyperCommand, TyperGroup

from taskspan._cli.errors import describe
from taskspan._views.terminal.ascii_fallback import fall_back_to_ascii
from taskspan._views.units import escaped


class Command(NamedTuple):
    """What `--help` says of a command: the heading that it stands under, one line about it, and examples."""

    group: str
    summary: str
    examples: tuple[str, ...]


_FIND = "Find a task"
_EXPLAIN = "Explain a task"
_TEST = "Judge and test"
_SET_UP = "Set up and maintain"

COMMANDS = {
    "list": Command(
        _FIND,
        "List tasks by user, label, text or score, or the worst of them.",
        ("list --user ana --since 14:05", "list --text 'wrong order'", "list --worst 10 --since 1d"),
    ),
    "stats": Command(
        _FIND,
        "Show cost, turns, failures and scores, and compare groups.",
        ("stats --where tenant=acme --since 7d", "stats --by release --csv", "stats --since 1d --html report.html"),
    ),
    "cost": Command(
        _FIND,
        "Split cost by cause, and say what would save money.",
        ("cost --since 7d --by release", "cost ticket-4711", "cost --by month --csv"),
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
        _SET_UP, "Run a scripted agent with a planted fault, and write its trace.", ("demo", "demo --tasks 300")
    ),
    "doctor": Command(
        _SET_UP, "Check the set-up and the way to the collector.", ("doctor --endpoint http://localhost:4318",)
    ),
    "push": Command(
        _SET_UP, "Send trace files or the spool to a collector.", ("push traces --endpoint http://localhost:4318",)
    ),
    "prune": Command(
        _SET_UP, "Delete trace files by age, task or user.", ("prune --older-than 30d --dry-run", "prune --user ana")
    ),
}


def main(args: Sequence[str] | None = None) -> None:
    """Run the command that `args` names. An error ends the process with one line on standard error, and status 1."""
    if args is None:
        args = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        fall_back_to_ascii(sys.stdout)
    try:
        # What a command sets in its context, such as the time zone, ends with it.
        copy_context().run(_run, args)
    except Exception as error:
        print(f"error: {escaped(describe(error))}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        # Shells report a program that Ctrl-C ended as 128 + SIGINT.
        sys.exit(130)


def _run(args: Sequence[str]) -> None:
    """Call a plain `show` directly, and leave every other command line to typer.

    typer loads pydantic to parse any argument, which takes as long as all the rest of a plain `show`.
    """
    match args:
        case ["show", run] if not run.startswith("-"):
            _load_command("show")(run)
        case ["show", run, "--from", source] if not run.startswith("-"):
            _load_command("show")(run, where=source)
        case _:
            app = _build_app(_command_name(args))
            app(args, prog_name="taskspan")


def _command_name(args: Sequence[str]) -> str | None:
    """Return the first argument that is not an option."""
    for arg in args:
        if not arg.startswith("-"):
            return arg
    return None


def _load_command(name: str) -> Callable[..., None]:
    """Import `commands/NAME.py`, and return its function `command`."""
    command: Callable[..., None] = import_module(f"taskspan._cli.commands.{name}").command
    return command


def _placeholder() -> None:
    """Stand in for a command that was not chosen, so that `--help` still lists it."""


def _build_app(command_name: str | None) -> typer.Typer:
    """Build the typer program. Only the named command is imported, since some commands load the SDKs."""
    # A traceback with local variables would print trace content and credentials.
    app = typer.Typer(cls=_Group, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_program_options)
    for name, (group, summary, examples) in COMMANDS.items():
        register = app.command(
            name,
            cls=_TyperCommand,
            short_help=summary,
            rich_help_panel=group,
            epilog="\n\n".join(f"Example: taskspan {example}" for example in examples),
            # A negative score, such as -1, would otherwise be refused as an unknown option.
            context_settings={"ignore_unknown_options": name == "score"},
        )
        register(_load_command(name) if name == command_name else _placeholder)
    return app


def _without_flag_types(parameters: list[Any]) -> list[Any]:
    """Clear each flag's metavar, since typer would print `<bool>` beside the flag as if it took a value."""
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


def _print_version(is_given: bool) -> None:
    if is_given:
        from importlib.metadata import version

        print(f"taskspan {version('taskspan')}")
        raise typer.Exit


def _program_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """See what a Claude agent saw, what it decided, and what came of it."""
