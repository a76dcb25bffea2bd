"""What `Run.pause()` gives and `agent(resume=...)` takes. Applications store it, so every version stays readable."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from decimal import Decimal
from typing import Annotated, Any

import msgspec

from taskspan._base.guard import warn_once
from taskspan._records.totals import Totals
from taskspan._records.values import builtin_number

VERSION = 1

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**53)]
_Amount = Annotated[float, msgspec.Meta(ge=0, lt=2**53)]
_Text = Annotated[str, msgspec.Meta(max_length=1024)]
_TOTALS: dict[str, Any] = {field.name: type(field.default) for field in fields(Totals)}
"""The type of each field of `Totals`."""


class AskedTool(msgspec.Struct):
    """A `tool_use` block without its input, which is content."""

    id: _Text
    name: _Text
    metric_name: _Text
    span_id: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{16}$")]
    """The span of the model call that asked for the tool."""


class State(msgspec.Struct, kw_only=True):
    """All that is needed to resume a paused run.

    A field that can be null or empty has a default, since some stores leave such fields out.
    """

    version: int
    task_id: _Text
    trace: dict[str, _Text] = {}
    """The W3C headers of the agent's first part, which is the parent of all later ones."""

    depth: _Count
    conversation_id: _Text | None = None
    prompt_version: _Text | None = None
    user_id: _Text | None = None
    labels: dict[str, Any] = {}
    max_turns: int | None = None
    max_cost_usd: float | None = None
    turns: _Count
    seconds: _Amount
    """The time worked so far."""

    totals: dict[str, _Count | _Amount]
    symptoms: list[_Text] = []
    tool_calls: list[AskedTool] = []
    content: _Text | None = None
    """The most content that a later part may record, if the agent was given a mode."""

    def __post_init__(self) -> None:
        self.totals = {name: kind(self.totals.get(name, 0)) for name, kind in _TOTALS.items()}

    def as_dict(self) -> dict[str, Any]:
        written: dict[str, Any] = msgspec.to_builtins(self)
        return written


def untraced(task_id: str) -> dict[str, Any]:
    """The state of a run of which only the id is known."""
    return State(version=VERSION, task_id=task_id, depth=0, turns=0, seconds=0.0, totals={}).as_dict()


def read(given: object) -> State | None:
    """Read a state from its data or its JSON text. A damaged state warns and gives `None`."""
    try:
        data = given
        if isinstance(given, str | bytes | bytearray | memoryview):
            data = msgspec.json.decode(given)
        if isinstance(data, Mapping):
            # A protobuf `Struct` is a mapping without `get`.
            version = dict(data).get("version", VERSION)
            if version not in (VERSION, str(VERSION)):
                raise ValueError(f"its version is not {VERSION}, so a newer taskspan may have written it")
            # The version was written as an integer, so its type shows what the store did to numbers.
            data = _as_written(data, has_lost_integers=not isinstance(version, int))
        # Without `strict`, a number may also come as text.
        return msgspec.convert(data, State, strict=False)
    except (ValueError, RecursionError, msgspec.MsgspecError) as error:
        message = "agent(resume=...) starts a new task, since it was not given a state from Run.pause(): %s."
        warn_once(("resume", str(error)), message, error)
        return None


def _as_written(value: object, *, has_lost_integers: bool) -> Any:
    """Undoes what a store did to the types, and leaves out what is null or empty.

    If the store has one type for all numbers, a whole number is taken to have been an integer.
    """
    if isinstance(value, Mapping):
        items = {name: _as_written(item, has_lost_integers=has_lost_integers) for name, item in value.items()}
        return {name: item for name, item in items.items() if item not in (None, [], {})}
    if isinstance(value, Sequence) and not isinstance(value, str | bytes):
        return [_as_written(item, has_lost_integers=has_lost_integers) for item in value]
    number = builtin_number(value)
    if has_lost_integers and isinstance(number, float) and number.is_integer():
        # A `Decimal` may have more digits than its float.
        return int(value if isinstance(value, Decimal) else number)
    return value if number is None else number
