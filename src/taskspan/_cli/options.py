"""The options that the reading commands share, and the functions that read the runs which those options name."""

from typing import Annotated

import typer

from taskspan._cli.errors import CommandError
from taskspan._files.folder import DEFAULT_FOLDER as DEFAULT_FOLDER
from taskspan._reading.diagnostics import Diagnostics
from taskspan._reading.query.lookup import is_url, open_store, read_run
from taskspan._reading.stores.store import MAX_TRACES as MAX_TRACES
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
MaxTraces = Annotated[
    int,
    typer.Option(
        "--max-traces", min=1, metavar="N", help="The most traces to read from a back end.", rich_help_panel=_SOURCE
    ),
]
By = Annotated[
    str | None,
    typer.Option(
        "--by",
        metavar="GROUP",
        help="Compare by day, month, service, release, agent, model, prompt, version, user or label:NAME.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Csv = Annotated[bool, typer.Option("--csv", help="Print CSV, for a spreadsheet.")]
Zone = Annotated[
    str | None,
    typer.Option("--tz", metavar="ZONE", help="The time zone, such as Europe/Berlin or 'local'.", show_default="UTC"),
]


def check_one_format(as_json: bool, as_csv: bool) -> None:
    if as_json and as_csv:
        raise CommandError("give either --json or --csv")


def store_of(
    where: str | None,
    headers: list[str] | None,
    service: str | None,
    diagnostics: Diagnostics,
    max_traces: int = MAX_TRACES,
) -> Store:
    """Open the store that `--from` names, or else the default folder."""
    return open_store(where or DEFAULT_FOLDER, diagnostics, headers or (), service, max_traces)


def source_of(run: str, where: str | None) -> str:
    """Return where to read `run` from: `--from`, else the back end that a link points to, else the default folder."""
    if where:
        return where
    if is_url(run.strip()):
        return run.strip()
    return DEFAULT_FOLDER


def read_runs(
    names: list[str], where: str | None, headers: list[str] | None, service: str | None, diagnostics: Diagnostics
) -> list[TaskTree]:
    """Read one tree for each name, which is a task id, a prefix of a trace id, a link or `last`.

    Each source is opened only once, since standard input cannot be read twice.
    """
    sources = [source_of(name, where) for name in names]
    stores: dict[str, Store] = {}
    for source in sources:
        if source not in stores:
            stores[source] = open_store(source, diagnostics, headers or (), service)
    return [read_run(stores[source], name, diagnostics) for name, source in zip(names, sources, strict=True)]


def only_task(tree: TaskTree, run: str) -> TaskTree:
    """Return the single task in `tree`, which was read for the name `run`. Refuse a name that stands for several."""
    if len(tree.members) > 1:
        raise CommandError(f"{run} stands for {len(tree.members)} tasks: name one by its task id")
    return tree.members[0] if tree.members else tree
