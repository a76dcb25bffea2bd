"""`taskspan list`."""

import random
from collections.abc import Callable
from enum import StrEnum
from typing import Annotated

import typer

from taskspan._cli import filters, options
from taskspan._cli.errors import CommandError
from taskspan._reading.describe import describe_task
from taskspan._reading.ranking import worst as worst_of
from taskspan._reading.search import find_tasks
from taskspan._reading.tasks import TaskTree
from taskspan._views import units
from taskspan._views.listing import print_tasks
from taskspan._views.terminal import Terminal, TerminalReport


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


def command(
    worst: Annotated[
        int | None, typer.Option("--worst", min=1, metavar="N", help="The tasks most worth reading, with reasons.")
    ] = None,
    sort: Annotated[
        Sort | None, typer.Option("--sort", metavar="KEY", help="cost, duration or turns: the largest first.")
    ] = None,
    sample: Annotated[int | None, typer.Option("--sample", min=1, metavar="N", help="Pick so many at random.")] = None,
    limit: Annotated[int | None, typer.Option("--limit", min=1, metavar="N", help="Only the first so many.")] = None,
    as_json: options.Json = False,
    since: filters.Since = None,
    until: filters.Until = None,
    user: filters.User = None,
    conversation: filters.Conversation = None,
    labels: filters.Labels = None,
    text: filters.Text = None,
    scores: filters.Scores = None,
    status: filters.TaskStatus = None,
    agent: Annotated[str | None, filters.option("--agent", "NAME", "With this agent or subagent.")] = None,
    symptom: filters.Symptom = None,
    error: filters.Error = False,
    prompt: filters.Prompt = None,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
) -> None:
    """List tasks, newest first."""
    if worst and sample:
        raise CommandError("--worst and --sample each choose the tasks: give one of them")
    wanted = filters.build(
        since, until, user, conversation, labels, text, scores, status, symptom, error, prompt, any_agent=agent
    )
    reasons: dict[TaskTree, list[str]] = {}
    with TerminalReport() as report:
        found = find_tasks(options.source_of(where, headers, service, report), wanted, report, questions=True)
        tasks = random.sample(found, min(sample, len(found))) if sample else found[::-1]
        if worst:
            reasons = dict(worst_of(found, worst))
            tasks = list(reasons)
        if sort or not worst:
            tasks.sort(key=_KEYS[sort], reverse=True)
        tasks = tasks[:limit]
        if 0 < len(tasks) < len(found):
            report.note(f"these are {len(tasks):,} of {len(found):,} tasks")
    out = Terminal()
    if as_json:
        out.json([describe_task(task) | ({"reasons": reasons[task]} if worst else {}) for task in tasks])
    elif tasks:
        print_tasks(out, tasks, reasons)
    elif found:
        out.say(f"Nothing stands out among {units.counted(len(found), 'task')}.")
    else:
        out.say(filters.nothing_found(wanted))
