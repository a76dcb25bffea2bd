"""`taskspan list`: the tasks that match the filters, one to a row."""

import random
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

import typer

from taskspan._cli import options
from taskspan._cli.errors import CommandError
from taskspan._cli.filter_options import AnyAgentFilterOptions, nothing_found, with_filter_options
from taskspan._reading.analysis.ranking import worst as worst_of
from taskspan._reading.query.search import find_tasks
from taskspan._reading.times import use_zone
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import units
from taskspan._views.as_csv import tasks_csv
from taskspan._views.as_json import describe_task
from taskspan._views.terminal.console import Terminal, TerminalReport
from taskspan._views.terminal.listing import print_tasks


class Sort(StrEnum):
    cost = "cost"
    duration = "duration"
    turns = "turns"


_SORT_KEYS: dict[Sort | None, Callable[[TaskTree], float]] = {
    None: lambda task: task.start,
    Sort.cost: lambda task: task.totals().cost_usd,
    Sort.duration: lambda task: task.seconds,
    Sort.turns: lambda task: task.totals().turns,
}


@with_filter_options
def command(
    *,
    worst: Annotated[
        int | None, typer.Option("--worst", min=1, metavar="N", help="The tasks most worth reading, with reasons.")
    ] = None,
    sort: Annotated[
        Sort | None, typer.Option("--sort", metavar="KEY", help="cost, duration or turns: the largest first.")
    ] = None,
    sample: Annotated[int | None, typer.Option("--sample", min=1, metavar="N", help="Pick so many at random.")] = None,
    limit: Annotated[int | None, typer.Option("--limit", min=1, metavar="N", help="Only the first so many.")] = None,
    as_json: options.Json = False,
    as_csv: options.Csv = False,
    zone: options.Zone = None,
    filters: AnyAgentFilterOptions,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
    max_traces: options.MaxTraces = options.MAX_TRACES,
) -> None:
    """List tasks, newest first."""
    if worst and sample:
        raise CommandError("--worst and --sample each choose the tasks: give one of them")
    options.check_one_format(as_json, as_csv)
    use_zone(zone)
    wanted = filters.as_filter()
    reasons: dict[TaskTree, list[str]] = {}
    with TerminalReport() as diagnostics:
        store = options.store_of(where, headers, service, diagnostics, max_traces)
        matching = find_tasks(store, wanted, diagnostics, questions=True)
        if worst:
            reasons = dict(worst_of(matching, worst))
            tasks = list(reasons)
        elif sample:
            tasks = random.sample(matching, min(sample, len(matching)))
        else:
            tasks = list(reversed(matching))
        # The worst tasks stay in the order of their rank, unless `--sort` asks for another.
        if sort or not worst:
            tasks.sort(key=_SORT_KEYS[sort], reverse=True)
        tasks = tasks[:limit]
        if 0 < len(tasks) < len(matching):
            diagnostics.note(f"these are {len(tasks):,} of {len(matching):,} tasks")
        if tasks:
            diagnostics.drop_routine_notes()
    out = Terminal()
    if as_csv:
        out.verbatim(tasks_csv(tasks, reasons if worst else None))
    elif as_json and worst:
        out.json([describe_task(task) | {"reasons": reasons[task]} for task in tasks])
    elif as_json:
        out.json([describe_task(task) for task in tasks])
    elif tasks:
        print_tasks(out, tasks, reasons)
    elif matching:
        out.say(f"Nothing stands out among {units.counted(len(matching), 'task')}.")
    else:
        out.say(nothing_found(wanted))
