"""Tasks and statistics as the CSV that `--csv` prints. Users' spreadsheets rely on the headings.

A command makes rows, which map headings to values, and `csv_text` turns them into text.
"""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal

from taskspan._reading.analysis.statistics import Figures, Group, Statistics
from taskspan._reading.tree.task_tree import TaskTree
from taskspan._reading.tree.totals import totals_as_json
from taskspan._records.task import Value
from taskspan._records.values import value_text
from taskspan._views import tables, wording
from taskspan._views.as_json import describe_task
from taskspan._views.units import escaped

Row = dict[str, Value | None]

# Matches the place before "=SUM(A1)", "+1", "-1" or "@A1".
_BEFORE_FORMULA = re.compile(
    r"""
    (?: ^ | (?<=;) )             # Where a cell starts. In many countries a spreadsheet splits at semicolons.
    (?= [\s"]* [-=+@－＝＋＠] )  # Some spreadsheets take the full-width signs too.
    """,
    re.VERBOSE,
)
_COUNTS = ("turns", "tool_calls", "tool_errors", "input_tokens", "output_tokens")
_CACHE_COUNTS = ("cache_read_tokens", "cache_write_tokens")
_TASK_HEADINGS = (
    *("start", "task_id", "trace_id", "service", "release", "agent", "version", "status", "error_type"),
    *("user_id", "conversation_id", "cost_usd", "cost_is_lower_bound", "duration_s"),
    *_COUNTS,
    *_CACHE_COUNTS,
    *("symptoms", "question"),
)


def csv_text(headings: Sequence[str], rows: Iterable[Row]) -> str:
    """Return a line of headings and a line for each row. A cell is empty if its value is absent or `None`."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, headings))
    for row in rows:
        writer.writerow(_cell(row.get(heading)) for heading in headings)
    return text.getvalue()


def grouped_csv_text(by: str, headings: Sequence[str], rows: Iterable[tuple[Group, Row]]) -> str:
    """Like `csv_text`, but each line starts with the key of its group. A prompt's key includes its version."""
    key_headings = ["prompt", "version"] if by == "prompt" else [by]
    keyed_rows = [{"version": group.version, by: group.key} | row for group, row in rows]
    return csv_text([*key_headings, *headings], keyed_rows)


def _cell(value: Value | None) -> str:
    """Write a number without a unit or an exponent, and a text so that neither a terminal nor a sheet acts on it."""
    if value is None:
        return ""
    if isinstance(value, str):
        return _BEFORE_FORMULA.sub("'", escaped(value))
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}"
    return value_text(value)


def tasks_csv(tasks: Sequence[TaskTree], reasons: Mapping[TaskTree, list[str]] | None = None) -> str:
    """Return a row for each task, with a column for each label and score. `reasons` are those of `--worst`."""
    headings = list(_TASK_HEADINGS)
    rows = [_task_row(task) for task in tasks]
    if reasons is not None:
        headings.append("reasons")
        for task, row in zip(tasks, rows, strict=True):
            row["reasons"] = ", ".join(reasons[task])
    labels_and_scores = {heading for row in rows for heading in row} - set(headings)
    return csv_text([*headings, *sorted(labels_and_scores)], rows)


def _task_row(task: TaskTree) -> Row:
    described = describe_task(task)
    described["cost_is_lower_bound"] = wording.task_cost(task).is_lower_bound
    described["symptoms"] = " ".join(task.symptoms)
    row: Row = {heading: described[heading] for heading in _TASK_HEADINGS}
    row |= {f"label:{name}": value for name, value in task.labels.items()}
    row |= {f"score:{name}": value for name, value in task.score_values.items()}
    return row


def statistics_csv(statistics: Statistics) -> str:
    """Return a row for each group, or one for all the tasks. Groups get no total, so that a column can be summed."""
    overall = _figures_row(statistics.overall)
    if not statistics.by:
        return csv_text(list(overall), [overall])
    rows = [(group, _figures_row(group.figures)) for group in statistics.groups]
    return grouped_csv_text(statistics.by, list(overall), rows)


def _figures_row(figures: Figures) -> Row:
    cost = tables.total_cost(figures)
    totals = totals_as_json(figures.totals)
    row: Row = {
        "tasks": figures.tasks,
        "cost_usd": cost.usd,
        "cost_is_lower_bound": cost.is_lower_bound,
        "cost_per_task_usd": figures.cost_usd.mean,
        "cost_p95_usd": figures.cost_usd.p95,
        "turns_per_task": figures.turns.mean,
        "duration_p50_s": figures.duration_s.p50,
        "duration_p95_s": figures.duration_s.p95,
        "failed_tasks": figures.failed_tasks,
        "tasks_with_symptoms": figures.tasks_with_symptoms,
    }
    row |= {name: totals[name] for name in (*_COUNTS, *_CACHE_COUNTS)}
    for name, score in figures.scores.items():
        row[f"score:{name}"] = score.mean
        row[f"score_count:{name}"] = score.count
    return row
