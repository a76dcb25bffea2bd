"""Several tasks in the terminal: as a table, or as the questions and answers of a conversation."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rich.cells import cell_len

from taskspan._reading.times import iso, zone_name
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._records.totals import Totals
from taskspan._views import units, wording
from taskspan._views.terminal.console import Piece, Terminal, fitted
from taskspan._views.units import escaped

_ID_WIDTH = 16
_GENERATED_ID = re.compile("[0-9a-f]{32}")


class QuestionAndAnswer(NamedTuple):
    task: TaskTree
    question: str | None
    answer: str | None


def print_tasks(out: Terminal, tasks: Sequence[TaskTree], reasons: Mapping[TaskTree, list[str]]) -> None:
    """Print a row for each of one or more tasks. `reasons` says why a task was ranked among the worst."""
    id_width = max(_ID_WIDTH, out.width // 5)
    rows = []
    remarks = []
    for task in tasks:
        # A name that `show` takes must not be cut, so a long task id gives way to the start of the trace id.
        task_id = task.task_id or ""
        id_fits = 0 < cell_len(task_id) <= id_width
        rows.append(_row(task, task_id if id_fits else task.trace.id[:12]))

        # `_flags` has its own, more exact words for an unfinished task.
        flags = [reason for reason in reasons.get(task, ()) if reason != "unfinished"]
        flags += _flags(task)
        if not id_fits and _given_id(task):
            flags.append(f"task {task_id}")
        remarks.append(_remark(task, flags, out.width))

    headings = list(rows[0])
    if not any(task.user_id for task in tasks):
        headings.remove("user")
    cells = [[row[heading] for heading in headings] for row in rows]
    out.table(headings, cells, remarks=remarks)
    if zone_name() != "UTC":
        out.say((f"Times are in {zone_name()}.", "dim"))


def _start_heading() -> str:
    """The name of any other zone would make the column too wide, and stands below the table."""
    return "=start (UTC)" if zone_name() == "UTC" else "=start"


def _row(task: TaskTree, name: str) -> dict[str, Piece]:
    """Return the task's cells by heading. `Terminal.table` explains the marks before the headings."""
    totals = task.totals()
    start_without_year = units.minute(iso(task.start))[5:]
    return {
        _start_heading(): start_without_year,
        "=run": name,
        "user": task.user_id or "",
        "agent": (task.agent or "-", "magenta"),
        ">turns": str(totals.turns),
        ">cost": str(wording.task_cost(task)),
        ">time": units.duration(task.seconds),
        ">errors": (str(task.errors or ""), "bold red"),
    }


def _remark(task: TaskTree, flags: list[str], width: int) -> list[Piece]:
    """Return the distinct flags, followed by as much of the task's question as fits."""
    flags_text = ", ".join(dict.fromkeys(flags))
    remark: list[Piece] = []
    if flags_text:
        remark.append((flags_text, _flags_color(task)))
    if task.question:
        room = max(24, width - cell_len(flags_text) - 6)
        question = fitted(escaped(task.question), room).rstrip()
        space = " " if flags_text else ""
        remark.append((f'{space}"{question}"', "dim"))
    return remark


def print_conversation(out: Terminal, conversation_id: str, exchanges: Sequence[QuestionAndAnswer]) -> None:
    """Print a conversation's totals, and then each task with its question and answer."""
    tasks = [exchange.task for exchange in exchanges]
    totals = sum((task.totals() for task in tasks), Totals())
    user_ids = dict.fromkeys(task.user_id for task in tasks)
    users = units.joined(*user_ids)
    out.say((f"conversation {conversation_id}", "bold"), f" of user {users}" if users else "")
    cost = wording.task_cost(*tasks)
    out.say(f"{units.counted(len(tasks), 'task')}, {units.counted(totals.turns, 'turn')}, {cost}")
    for exchange in exchanges:
        out.row()
        _print_exchange(out, exchange)
    if not any(exchange.question or exchange.answer for exchange in exchanges):
        out.row()
        out.say(("These tasks have no content. TASKSPAN_CONTENT=masked records questions and answers.", "yellow"))


def _print_exchange(out: Terminal, exchange: QuestionAndAnswer) -> None:
    task = exchange.task
    totals = task.totals()
    start = units.minute(iso(task.start))
    name = _given_id(task) or task.trace.id[:12]
    turns = units.counted(totals.turns, "turn")
    figures = units.joined(task.agent, turns, str(wording.task_cost(task)), units.duration(task.seconds))
    out.say((f"{start} ", "dim"), (name, "bold"), (f" {figures}", "dim"))
    flags = _flags(task)
    if flags:
        out.say((", ".join(flags), _flags_color(task)), indent="  ")
    for title, text in (("question", exchange.question), ("answer", exchange.answer)):
        if text:
            out.say((title, "bold cyan"), indent="  ")
            out.block(text, indent="    ")


def _given_id(task: TaskTree) -> str | None:
    """Return the task's id, unless the id looks generated and so would mean nothing to a reader."""
    if task.task_id and not _GENERATED_ID.fullmatch(task.task_id):
        return task.task_id
    return None


def _flags(task: TaskTree) -> list[str]:
    """List what stands out about a task: its status, symptoms and scores, missing spans, and playback."""
    flags = []
    status = wording.status(task)
    if status:
        flags.append(status)
    flags.extend(task.symptoms)
    flags.extend(str(score) for score in task.scores)
    if task.missing_calls:
        flags.append("spans missing")
    if task.played_back:
        flags.append("tape")
    return flags


def _flags_color(task: TaskTree) -> str:
    return "red" if task.failed else "yellow"
