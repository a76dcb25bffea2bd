"""Several tasks in the terminal: as a table, or as the questions and answers of a conversation."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from rich.cells import cell_len

from taskspan._reading.times import iso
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
    # A name that `show` takes must not be cut, so a long task id gives way to the start of the trace id.
    id_width = max(_ID_WIDTH, out.width // 5)
    rows: list[dict[str, Any]] = []
    remarks: list[list[Piece]] = []
    for task in tasks:
        totals, task_id = task.totals(), task.task_id or ""
        fits = 0 < cell_len(task_id) <= id_width
        rows.append(
            {
                "=start (UTC)": units.minute(iso(task.start))[5:],
                "=run": task_id if fits else task.trace.id[:12],
                "user": task.user_id or "",
                "agent": (task.agent or "-", "magenta"),
                ">turns": str(totals.turns),
                ">cost": units.cost(totals),
                ">time": units.duration(task.seconds),
                ">errors": (str(task.errors or ""), "bold red"),
            }
        )
        long_id = [f"task {task_id}"] if task_id and not fits and not _GENERATED_ID.fullmatch(task_id) else []
        flags = ", ".join(
            dict.fromkeys([*(each for each in reasons.get(task, ()) if each != "unfinished"), *_flags(task), *long_id])
        )
        remark: list[Piece] = [(flags, "red" if task.failed else "yellow")] if flags else []
        if task.question:
            room = max(24, out.width - cell_len(flags) - 6)
            remark.append((f'{" " if flags else ""}"{fitted(escaped(task.question), room).rstrip()}"', "dim"))
        remarks.append(remark)
    headings = [each for each in rows[0] if each != "user" or any(row["user"] for row in rows)]
    out.table(headings, ([row[each] for each in headings] for row in rows), remarks=remarks)


def print_conversation(out: Terminal, conversation_id: str, exchanges: Sequence[QuestionAndAnswer]) -> None:
    totals = sum((each.task.totals() for each in exchanges), Totals())
    users = ", ".join(dict.fromkeys(each.task.user_id for each in exchanges if each.task.user_id))
    out.say((f"conversation {conversation_id}", "bold"), f" of user {users}" if users else "")
    out.say(f"{units.counted(len(exchanges), 'task')}, {units.counted(totals.turns, 'turn')}, {units.cost(totals)}")
    for task, question, answer in exchanges:
        out.row()
        name = task.task_id if task.task_id and not _GENERATED_ID.fullmatch(task.task_id) else task.trace.id[:12]
        own = task.totals()
        figures = (task.agent, units.counted(own.turns, "turn"), units.cost(own), units.duration(task.seconds))
        out.say(
            (f"{units.minute(iso(task.start))} ", "dim"),
            (name, "bold"),
            (f" {', '.join(filter(None, figures))}", "dim"),
        )
        if flags := _flags(task):
            out.say((", ".join(flags), "red" if task.failed else "yellow"), indent="  ")
        for title, text in (("question", question), ("answer", answer)):
            if text:
                out.say((title, "bold cyan"), indent="  ")
                out.block(text, indent="    ")
    if not any(each.question or each.answer for each in exchanges):
        out.row()
        out.say(("These tasks have no content. TASKSPAN_CONTENT=masked records questions and answers.", "yellow"))


def _flags(task: TaskTree) -> list[str]:
    status = filter(None, [wording.status(task)])
    others = {"spans missing": task.missing_calls, "tape": task.played_back}
    return [*status, *task.symptoms, *map(str, task.scores), *filter(others.get, others)]
