"""What `Run.pause()` gives and `agent(resume=...)` takes. Applications store it, so every version stays readable."""

from dataclasses import fields
from typing import Annotated, Any

import msgspec

from taskspan._core.guard import warn_once
from taskspan._core.totals import Totals

VERSION = 1

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
_Amount = Annotated[float, msgspec.Meta(ge=0, lt=2**53)]
_Text = Annotated[str, msgspec.Meta(max_length=1024)]
_TOTALS: dict[str, Any] = {each.name: type(each.default) for each in fields(Totals)}


class AskedTool(msgspec.Struct):
    """A `tool_use` block without its input, which is content."""

    id: _Text
    name: _Text
    metric_name: _Text
    span_id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]
    """That of the model call which asked for it."""


class State(msgspec.Struct):
    version: int
    task_id: _Text
    trace: dict[str, _Text]
    """The W3C headers of the agent's first part, which is the parent of all later ones."""

    depth: _Count
    conversation_id: _Text | None
    prompt_version: _Text | None
    user_id: _Text | None
    labels: dict[str, Any]
    max_turns: int | None
    max_cost_usd: float | None
    turns: _Count
    seconds: _Amount
    """The time worked so far."""

    totals: dict[str, _Count | _Amount]
    symptoms: list[_Text]
    tool_calls: list[AskedTool]

    def __post_init__(self) -> None:
        self.totals = {name: kind(self.totals.get(name, 0)) for name, kind in _TOTALS.items()}

    def as_dict(self) -> dict[str, Any]:
        written: dict[str, Any] = msgspec.to_builtins(self)
        return written


def untraced(task_id: str) -> dict[str, Any]:
    """The state of a run of which only the id is known."""
    return State(VERSION, task_id, {}, 0, None, None, None, {}, None, None, 0, 0.0, {}, [], []).as_dict()


def read(given: object) -> State | None:
    """Takes the state or its JSON text. A damaged one warns and gives `None`."""
    try:
        data = msgspec.json.decode(given) if isinstance(given, str | bytes) else given
        if isinstance(data, dict) and data.get("version", VERSION) != VERSION:
            raise ValueError(f"its version is not {VERSION}, so a newer taskspan may have written it")
        return msgspec.convert(data, State)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        message = "agent(resume=...) starts a new task, since it was not given a state from Run.pause(): %s."
        warn_once(("resume", str(error)), message, error)
        return None
