"""The lines of a tape. `docs/reference/file-formats.md` describes the format.

Values of the application are in the form that `values.encode` gives. `agent` is the `id` of an `AgentLine`, or `None`
outside any agent.
"""

from typing import Annotated, Any

import msgspec

VERSION = 1
VERSION_KEY = "taskspan_tape"
OPENING = b'{"taskspan_tape":'

SpanId = Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{32}-[0-9a-f]{16}$")]


def _type_of(class_name: str) -> str:
    """Gives a line's `type` on the tape, such as `agent` for `AgentLine`."""
    return class_name.removesuffix("Line").lower()


class Header(msgspec.Struct):
    """The first line of a tape. It comes again when another task joins the tape, or when there is more to say."""

    version: int = msgspec.field(name=VERSION_KEY)
    user_id: str | None = None
    """A user for whom a task on the tape worked, by which the tape is found for erasure."""

    withheld_tools: list[str] = []
    """The tools with `content="off"`. A masked copy of the tape leaves their values out."""


class Line(msgspec.Struct, tag_field="type", tag=_type_of, omit_defaults=True, kw_only=True):
    """The base of every line after the header. The names of the fields are stored, so they never change."""


class Raised(msgspec.Struct, omit_defaults=True):
    """An exception as data. `text` is its `str`, and `shown` is its `repr`."""

    classes: list[str]
    """The exception's class and then its bases, as `module:name`."""

    text: str
    shown: str
    arguments: list[Any] = []
    attributes: dict[str, Any] = {}


class AgentLine(Line):
    """The start of an agent. `within` names the tool inside which the agent ran, if any."""

    id: int
    name: str
    parent: int | None = None
    within: str | None = None
    task_id: str | None = None
    brief: Any = None
    span: SpanId | None = None
    sensitive: list[str] = []
    """The values that the application named for masking. A masked copy of the tape needs them."""

    frameworks: list[str] = []
    """The frameworks that were traced. A replay traces them too, or it could not stop their tools."""

    content_off: bool = False
    """Whether `content="off"` was chosen for the agent or around it. No masked copy of the tape holds such an agent."""


class ResultLine(Line):
    """The end of an agent."""

    agent: int
    result: Any = None
    raised: Raised | None = None


class ToolLine(Line):
    """A tool call that has ended. `within` names the tool inside which the call was made, if any."""

    id: int
    """Given when the call began, so it orders calls that ran at the same time."""

    name: str
    arguments: Any
    agent: int | None = None
    within: str | None = None
    call_id: str | None = None
    result: Any = None
    items: list[Any] | None = None
    """What a generator yielded."""

    raised: Raised | None = None
    cancelled: bool = False
    deferred: bool = False
    """Whether a sync function returned a coroutine, which gave the result."""

    span: SpanId | None = None
    dispatched: bool = False
    """Whether the application ran it with `call_tool`."""

    in_withheld_tool: bool = False
    """Whether it ran inside a tool with `content="off"`, at any depth. A masked copy of the tape leaves it out."""


class InferredLine(Line):
    """Says that an agent ran this tool without a wrapper, so the tape does not hold its calls."""

    name: str
    agent: int | None = None


class PartLine(Line):
    """A message, a system prompt or a list of tools, written once however many requests hold it."""

    id: int
    value: Any


class RequestLine(Line):
    """A request. Its messages are the first `shared` of the request `after`, and then the parts in `messages`."""

    id: int
    path: str
    fields: dict[str, Any]
    messages: list[int]
    parts: dict[str, int] = {}
    agent: int | None = None
    after: int | None = None
    shared: int = msgspec.field(default=0, name="kept")
    prompt_hash: str | None = None
    tools_hash: str | None = None
    in_withheld_tool: bool = False
    """Whether a tool with `content="off"` made the request. A masked copy of the tape leaves it out."""


class RecordedAttempt(msgspec.Struct, omit_defaults=True):
    """A response that was not the last of its call, as when middleware fell back to another model."""

    status: int = 200
    body: str | None = None
    events: list[tuple[str | None, str]] | None = None
    broken: str | None = None
    retried: bool = False
    """Whether the SDK then started the call over."""


class ResponseLine(Line):
    """The last response to a request, with the responses before it in `earlier`."""

    request: int
    status: int = 200
    body: str | None = None
    events: list[tuple[str | None, str]] | None = None
    """The name and the data of each event of a stream."""

    broken: str | None = None
    """The `error.type` of a connection that failed or timed out."""

    model: str | None = None
    cost_usd: float | None = None
    """The cost of all attempts together."""

    span: SpanId | None = None
    earlier: list[RecordedAttempt] = []


Entry = AgentLine | ResultLine | ToolLine | InferredLine | PartLine | RequestLine | ResponseLine
