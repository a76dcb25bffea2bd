"""The options with which `list` and `stats` choose their tasks."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from taskspan._reading.query.filters import Filter, ScoreTest, parse_label, with_labels
from taskspan._reading.times import time_range

_PANEL = "Which tasks"


class StatusChoice(StrEnum):
    ok = "ok"
    failed = "failed"
    paused = "paused"
    unfinished = "unfinished"


def option(names: str, metavar: str | None, words: str) -> Any:
    return typer.Option(*names.split(), metavar=metavar, help=words, rich_help_panel=_PANEL)


Since = Annotated[str | None, option("--since", "WHEN", "From this age (2h, 7d), UTC time (14:05) or date on.")]
Until = Annotated[str | None, option("--until", "WHEN", "Before this age, UTC time or date.")]
User = Annotated[str | None, option("--user", "ID", "Of this user.")]
Conversation = Annotated[str | None, option("--conversation", "ID", "In this conversation.")]
Labels = Annotated[list[str] | None, option("--where", "NAME=VALUE", "With this label. Repeatable.")]
Text = Annotated[str | None, option("--text", "TEXT", "With this text in a brief, a message or a result.")]
Scores = Annotated[
    list[str] | None, option("--score", "NAME=VALUE", "With this score; or 'NAME<0.5', 'NAME>3'. Repeatable.")
]
TaskStatus = Annotated[StatusChoice | None, option("--status", "STATUS", "ok, failed, paused or unfinished.")]
Symptom = Annotated[str | None, option("--symptom", "NAME", "With this symptom, or 'any'.")]
Error = Annotated[bool, option("--error --errors", None, "With a failed agent, model call or tool.")]
Prompt = Annotated[
    str | None, option("--prompt --prompt-hash", "HASH", "With this prompt hash, or prefix, or version.")
]


def build(
    since: str | None,
    until: str | None,
    user: str | None,
    conversation: str | None,
    labels: list[str] | None,
    text: str | None,
    scores: list[str] | None,
    status: StatusChoice | None,
    symptom: str | None,
    error: bool,
    prompt: str | None,
    *,
    agent: str | None = None,
    any_agent: str | None = None,
) -> Filter:
    start, end = time_range(since, until)
    wanted = Filter(
        since=start,
        until=end,
        user=user and user.strip(),
        conversation=conversation and conversation.strip(),
        status=status and status.value,
        agent=agent,
        any_agent=any_agent,
        symptom=symptom,
        error=error,
        prompt=prompt,
        text=text,
        scores=tuple(map(ScoreTest.parse, scores or ())),
    )
    return with_labels(wanted, map(parse_label, labels or ()))


def nothing_found(wanted: Filter) -> str:
    return "No tasks." if wanted == Filter() else f"No tasks match: {wanted}."
