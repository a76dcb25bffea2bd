"""Each line of `public_api.txt` is a promise. New names are added to it, and no line is ever taken out."""

import dataclasses
import inspect
from importlib import import_module, metadata
from pathlib import Path

import typer

import taskspan
from taskspan import semconv
from taskspan._cli import app
from taskspan._tracing.settings import SettingsArguments

SNAPSHOT = Path(__file__).with_name("public_api.txt")
# The arguments of these classes are no part of the promise.
PROMISED_BY_NAME = ("LogFilter", "ModelCall", "NotRecordedError", "ReplayMiss", "Run", "Task", "ToolCall", "Totals")


def parameters(name, function):
    yield name
    for at, each in enumerate(inspect.signature(function).parameters.values()):
        place = "" if each.kind is each.KEYWORD_ONLY else f" at {at}"
        default = "" if each.default is each.empty else f" = {each.default!r}"
        yield f"{name}({each.name}{default}){place}"


def flags(name):
    program = typer.Typer(add_completion=False)
    program.command()(import_module(f"taskspan._cli.commands.{name}").command)
    for each in typer.main.get_command(program).params:
        yield from (f"$ taskspan {name} {option}" for option in each.opts)


def public_api():
    for name in taskspan.__all__:
        value = getattr(taskspan, name)
        yield from [name] if name in PROMISED_BY_NAME else parameters(name, value)
    run = taskspan.Run("task", "0")
    yield from (f"Run.{name}" for name in dir(run) if not name.startswith("_"))
    yield from (f"Run.totals.{each.name}" for each in dataclasses.fields(run.totals))
    yield from (f"setting {name}" for name in SettingsArguments.__annotations__)
    yield from (flag for name in app.COMMANDS for flag in flags(name))
    yield from (f"entry point {each.group} {each.name}" for each in metadata.distribution("taskspan").entry_points)
    yield from (f"semconv.{name} = {value}" for name, value in vars(semconv).items() if name.isupper())


def test_nothing_that_was_promised_is_gone():
    assert sorted(set(SNAPSHOT.read_text().splitlines()) - set(public_api())) == []


def test_everything_public_is_in_the_snapshot():
    assert sorted(set(public_api()) - set(SNAPSHOT.read_text().splitlines())) == []
