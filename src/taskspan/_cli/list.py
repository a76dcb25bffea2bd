"""`taskspan list`."""

import random
import re
from typing import Annotated

import typer
from rich.cells import cell_len

from taskspan._cli import options
from taskspan._reading.describe import describe_task
from taskspan._reading.runs import open_source, read_tasks
from taskspan._reading.tasks import TaskTree
from taskspan._reading.times import iso, moment
from taskspan._views import units
from taskspan._views.terminal import Piece, Terminal, TerminalReport

_ID_WIDTH = 16
_GENERATED_ID = re.compile("[0-9a-f]{32}")


def command(
    since: options.Since = None,
    until: options.Until = None,
    agent: Annotated[str | None, typer.Option("--agent", metavar="NAME", help="With this agent or subagent.")] = None,
    symptom: Annotated[
        str | None, typer.Option("--symptom", metavar="NAME", help="With this symptom, or 'any'.")
    ] = None,
    error: Annotated[
        bool, typer.Option("--error", "--errors", help="With a failed agent, model call or tool.")
    ] = False,
    prompt: Annotated[
        str | None,
        typer.Option("--prompt", "--prompt-hash", metavar="HASH", help="With this prompt hash, or prefix, or version."),
    ] = None,
    sample: Annotated[int | None, typer.Option("--sample", min=1, metavar="N", help="Pick so many at random.")] = None,
    limit: Annotated[
        int | None, typer.Option("--limit", min=1, metavar="N", help="Only so many of the newest.")
    ] = None,
    as_json: options.Json = False,
    where: options.From = None,
    headers: options.Headers = None,
    service: options.Service = None,
) -> None:
    """List tasks, newest first."""
    with TerminalReport() as report:
        source = open_source(where or options.DEFAULT_FOLDER, report, headers or (), service)
        found = list(read_tasks(source, report, moment(since, "--since"), moment(until, "--until")))
        tasks = [task for task in found if _matches(task, agent, symptom, prompt) and (not error or task.errors)]
        if symptom and not tasks:
            seen = sorted({name for task in found for name in task.symptoms})
            report.note(f"the symptoms here are: {', '.join(seen) or 'none'}")
        matching = len(tasks)
        tasks = random.sample(tasks, min(sample, matching)) if sample else tasks
        tasks = sorted(tasks, key=lambda task: task.start, reverse=True)[:limit]
        if len(tasks) < matching:
            report.note(f"these are {len(tasks):,} of {matching:,} tasks")
    out = Terminal()
    if as_json:
        out.json([describe_task(task) for task in tasks])
    elif tasks:
        _print(out, tasks)
    else:
        out.say(f"No match among {units.counted(len(found), 'task')}." if found else "No tasks.")


def _matches(task: TaskTree, agent: str | None, symptom: str | None, prompt: str | None) -> bool:
    if agent is not None and not any(span.agent == agent for span in task.spans):
        return False
    if symptom is not None and not (task.symptoms if symptom == "any" else symptom in task.symptoms):
        return False
    return prompt is None or any(
        span.prompt_version == prompt or (span.prompt_hash or "").startswith(prompt.lower()) for span in task.spans
    )


def _print(out: Terminal, tasks: list[TaskTree]) -> None:
    # A name that `show` takes must not be cut, so a long task id gives way to the start of the trace id.
    id_width = max(_ID_WIDTH, out.width // 5)
    rows: list[tuple[Piece, ...]] = []
    below = []
    for task in tasks:
        totals, task_id = task.totals(), task.task_id or ""
        fits = 0 < cell_len(task_id) <= id_width
        rows.append(
            (
                units.minute(iso(task.start))[5:],
                task_id if fits else task.trace.id[:12],
                (task.agent or "-", "magenta"),
                str(totals.turns),
                units.cost(totals),
                units.duration(task.seconds),
                (str(task.errors or ""), "bold red"),
            )
        )
        flags = {
            "unfinished": not task.complete,
            "spans missing": task.missing_calls,
            "tape": task.played_back,
            f"task {task_id}": task_id and not fits and not _GENERATED_ID.fullmatch(task_id),
        }
        below.append(", ".join([*task.symptoms, *filter(flags.get, flags)]))
    out.table(
        ("=start (UTC)", "=run", "agent", ">turns", ">cost", ">time", ">errors"), rows, remarks=("symptoms", below)
    )
