"""`taskspan list`."""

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
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._views import units
from taskspan._views.as_json import describe_task
from taskspan._views.terminal.console import Terminal, TerminalReport
from taskspan._views.terminal.listing import print_tasks


class Sort(StrEnum):
    cost = "cost"
    duration = "duration"
    turns = "turns"


_KEYS: dict[Sort | None, Callable[[TaskTree], float]] = {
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
    filters: AnyAgentFilterOptions,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
) -> None:
    """List tasks, newest first."""
    if worst and sample:
        raise CommandError("--worst and --sample each choose the tasks: give one of them")
    wanted = filters.as_filter()
    reasons: dict[TaskTree, list[str]] = {}
    with TerminalReport() as diagnostics:
        found = find_tasks(options.store_of(where, headers, service, diagnostics), wanted, diagnostics, questions=True)
        tasks = random.sample(found, min(sample, len(found))) if sample else found[::-1]
        if worst:
            reasons = dict(worst_of(found, worst))
            tasks = list(reasons)
        if sort or not worst:
            tasks.sort(key=_KEYS[sort], reverse=True)
        tasks = tasks[:limit]
        if 0 < len(tasks) < len(found):
            diagnostics.note(f"these are {len(tasks):,} of {len(found):,} tasks")
    out = Terminal()
    if as_json:
        out.json([describe_task(task) | ({"reasons": reasons[task]} if worst else {}) for task in tasks])
    elif tasks:
        print_tasks(out, tasks, reasons)
    elif found:
        out.say(f"Nothing stands out among {units.counted(len(found), 'task')}.")
    else:
        out.say(nothing_found(wanted))
