"""The options with which a command chooses its tasks."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated, Any

import typer
from msgspec.structs import replace

from taskspan._reading.query.filters import Filter, ScoreTest, parse_label, with_labels
from taskspan._reading.times import time_range

_PANEL = "Which tasks"


class StatusChoice(StrEnum):
    ok = "ok"
    failed = "failed"
    paused = "paused"
    unfinished = "unfinished"


def _option(names: str, metavar: str | None, description: str) -> Any:
    """Make an option under the filters' heading of `--help`. `names` has its spellings, separated by spaces."""
    return typer.Option(*names.split(), metavar=metavar, help=description, rich_help_panel=_PANEL)


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    """The options as they were typed, in the order of `--help`. A command takes them through `with_filter_options`."""

    since: Annotated[
        str | None,
        _option("--since", "WHEN", "From this age (2h, 7d), time (14:05) or date on."),
    ] = None
    until: Annotated[str | None, _option("--until", "WHEN", "Before this age, time or date.")] = None
    user: Annotated[str | None, _option("--user", "ID", "Of this user.")] = None
    conversation: Annotated[str | None, _option("--conversation", "ID", "In this conversation.")] = None
    labels: Annotated[list[str] | None, _option("--where", "NAME=VALUE", "With this label. Repeatable.")] = None
    text: Annotated[str | None, _option("--text", "TEXT", "With this text in a brief, a message or a result.")] = None
    scores: Annotated[
        list[str] | None, _option("--score", "NAME=VALUE", "With this score; or 'NAME<0.5', 'NAME>3'. Repeatable.")
    ] = None
    status: Annotated[StatusChoice | None, _option("--status", "STATUS", "ok, failed, paused or unfinished.")] = None
    agent: Annotated[str | None, _option("--agent", "NAME", "Only the tasks of this agent.")] = None
    symptom: Annotated[str | None, _option("--symptom", "NAME", "With this symptom, or 'any'.")] = None
    error: Annotated[bool, _option("--error --errors", None, "With a failed agent, model call or tool.")] = False
    prompt: Annotated[
        str | None, _option("--prompt --prompt-hash", "HASH", "With this prompt hash, or prefix, or version.")
    ] = None

    def as_filter(self) -> Filter:
        """Parse the typed values into the filter that a search takes."""
        start, end = time_range(self.since, self.until)
        wanted = Filter(
            since=start,
            until=end,
            user=self.user and self.user.strip(),
            conversation=self.conversation and self.conversation.strip(),
            status=self.status and self.status.value,
            agent=self.agent,
            symptom=self.symptom,
            error=self.error,
            prompt=self.prompt,
            text=self.text,
            scores=tuple(map(ScoreTest.parse, self.scores or ())),
        )
        return with_labels(wanted, map(parse_label, self.labels or ()))


@dataclass(frozen=True, kw_only=True)
class AnyAgentFilterOptions(FilterOptions):
    """The same options, but `--agent` matches a subagent too."""

    agent: Annotated[str | None, _option("--agent", "NAME", "With this agent or subagent.")] = None

    def as_filter(self) -> Filter:
        return replace(super().as_filter(), agent=None, any_agent=self.agent)


def with_filter_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` an option for each field of its keyword-only parameter `filters`, which gets them as one object.

    typer makes one option of each parameter, so it is shown a signature with the fields in place of `filters`.
    """
    signature = inspect.signature(command)
    options_class = signature.parameters["filters"].annotation
    fields = inspect.signature(options_class).parameters

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        values = {name: arguments.pop(name) for name in fields}
        command(filters=options_class(**values), **arguments)

    parameters = list(signature.parameters.values())
    position = list(signature.parameters).index("filters")
    parameters[position : position + 1] = fields.values()
    wrapper.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return wrapper


def nothing_found(wanted: Filter) -> str:
    """Return what to print when a search found no task. The sentence repeats the filter, so that a slip shows."""
    return "No tasks." if wanted == Filter() else f"No tasks match: {wanted}."
