"""The options that the reading commands share."""

from typing import Annotated

import typer

from taskspan._cli.errors import CommandError
from taskspan._files.folder import DEFAULT_FOLDER as DEFAULT_FOLDER
from taskspan._reading.diagnostics import Diagnostics
from taskspan._reading.query.lookup import is_url, open_store, read_run
from taskspan._reading.stores.store import Store
from taskspan._reading.tree.task_tree import TaskTree

_SOURCE = "Where to read"

RUN_HELP = "A task id, a prefix of a trace id, a Jaeger link, or 'last'."

Run = Annotated[str, typer.Argument(metavar="RUN", help=RUN_HELP)]
From = Annotated[
    str | None,
    typer.Option(
        "--from",
        metavar="SOURCE",
        help="A folder, a file, - for standard input, or the URL of a Jaeger or a Tempo.",
        show_default="./traces",
        rich_help_panel=_SOURCE,
    ),
]
Headers = Annotated[
    list[str] | None,
    typer.Option(
        "--header", metavar="'NAME: VALUE'", help="A header for the back end. Repeatable.", rich_help_panel=_SOURCE
    ),
]
Service = Annotated[
    str | None,
    typer.Option(
        "--service", metavar="NAME", help="Search only this service of the back end.", rich_help_panel=_SOURCE
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def store_of(where: str | None, headers: list[str] | None, service: str | None, diagnostics: Diagnostics) -> Store:
    return open_store(where or DEFAULT_FOLDER, diagnostics, headers or (), service)


def place_of(run: str, where: str | None) -> str:
    """Without `--from`, a link is read from the back end that it points to."""
    return where or (run.strip() if is_url(run.strip()) else DEFAULT_FOLDER)


def read_runs(
    names: list[str], where: str | None, headers: list[str] | None, service: str | None, diagnostics: Diagnostics
) -> list[TaskTree]:
    places = [place_of(name, where) for name in names]
    stores = {place: open_store(place, diagnostics, headers or (), service) for place in dict.fromkeys(places)}
    return [read_run(stores[place], name, diagnostics) for name, place in zip(names, places, strict=True)]


def only_task(found: TaskTree, run: str) -> TaskTree:
    """The one task that was found for the name `run`, which can also stand for several."""
    if len(found.members) > 1:
        raise CommandError(f"{run} stands for {len(found.members)} tasks: name one by its task id")
    return found.members[0] if found.members else found
