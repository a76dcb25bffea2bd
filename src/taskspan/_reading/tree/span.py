"""A span as the reading commands see it, whichever format and library it came from."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from sys import intern
from types import MappingProxyType
from typing import Any, Literal

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._reading.tree.score import Score
from taskspan._reading.tree.spend import Charge, Spend, read_count
from taskspan._records.service import Service
from taskspan._records.task import Value
from taskspan._records.totals import Totals

Kind = Literal["agent", "model", "tool", "score", "gen_ai", "other"]
"""`gen_ai` is any further GenAI operation, such as a retrieval. `other` is the application's own span."""

_NOTHING: Mapping[str, Any] = MappingProxyType({})
_LABEL_PREFIX = f"{sc.TASKSPAN_LABEL}."


class Event(Struct, gc=False):
    name: str
    attributes: Mapping[str, Any]


class Span(Struct, eq=False, gc=False):
    """One span. A format gives the fields up to `service`, and `span_parser.parsed` fills in the rest.

    Times are Unix nanoseconds. Strings that recur are interned, since `stats` holds every span at once.
    """

    trace_id: str
    id: str
    parent_id: str | None
    name: str
    start: int
    end: int
    failed: bool
    attributes: Mapping[str, Any]
    events: Sequence[Event] = ()
    status_message: str = ""
    trace_state: str = ""
    service: Service = Service()

    kind: Kind = "other"
    subject: str = ""
    """The name of the agent, the model or the tool."""
    agent: str | None = None
    """The innermost agent, if the span names it."""
    ours: bool = False
    """Whether taskspan wrote this model call or tool call, and not another library."""
    task_id: str | None = None
    is_subagent: bool = False
    counted_calls: int = 0
    """The model and tool calls that an agent counted as it ran, whether or not their spans arrived."""
    symptoms: Sequence[str] = ()
    prompt_hash: str | None = None
    prompt_version: str | None = None
    spend: Spend | None = None
    unattributed: Totals | None = None
    """What an agent used beyond what the spans below it say."""
    charges: Sequence[Charge] = ()
    """The application's own costs on this agent or tool call, without those of the steps below."""
    played_back: bool = False
    """Whether the call was answered from a tape, and so cost nothing."""
    error_type: str | None = None
    fails_parent: bool = False
    """Whether this span's failure is really its parent's, as with a phase of one of Claude Code's tool calls."""
    is_remote_turn: bool = False
    """A turn as the API or the Agent SDK's CLI exports it, which an agent of ours may have counted too."""
    paused: bool = False
    unfinished: bool = False
    """Whether the span was recorded before its step had ended, so that `end` is not the real end."""
    provisional: str | None = None
    """For a copy of a span that was still open, the name of its process."""
    stopped: str | None = None
    """`disconnected` or `cancelled`, for an agent that was stopped from outside."""
    user_id: str | None = None
    conversation_id: str | None = None
    labels: Sequence[tuple[str, Value]] = ()
    score: Score | None = None
    call_id: str | None = None
    """The id of the response or of the tool call, by which two spans of one call are recognised."""
    is_batch_result: bool = False
    is_repeat: bool = False
    """A batch result that counts on an earlier span."""
    same_as: str | None = None
    """The id of the span on which this call counts, if two libraries traced it."""

    def read_labels(self) -> None:
        """Set `labels`, before the details are dropped. A call's labels matter only if its agent's span is missing."""
        attributes = self.attributes
        names = _label_names(tuple(attributes))
        if names:
            pairs = tuple([(name, attributes[key]) for key, name in names if isinstance(attributes[key], Value)])
            self.labels = _shared(pairs, tuple([type(value).__name__ for _, value in pairs]))

    def is_later_part(self, first: "Span") -> bool:
        """Whether this is a task's span that was resumed from `first`, or from a part that followed it."""
        is_task = self.kind == "agent" and not self.is_subagent and self.task_id is not None
        return is_task and self.parent_id == first.id and self.task_id == first.task_id

    @property
    def is_score_by_id(self) -> bool:
        """Whether this is a score that was given only a task id, and so lies in a trace of its own."""
        return self.kind == "score" and self.parent_id is None

    @property
    def is_tool_call(self) -> bool:
        """Whether this counts as a tool call. A tool that paused counts later, when it is run again or answered."""
        return self.kind == "tool" and not self.paused

    @property
    def is_played_tool(self) -> bool:
        return self.played_back and self.kind == "tool"

    def drop_details(self) -> None:
        """Free the name, the status message, the attributes and the events. Filters and totals need none of these."""
        self.name = self.status_message = ""
        self.attributes = _NOTHING
        self.events = ()

    def text(self, key: str) -> str | None:
        value = self.attributes.get(key)
        return None if value is None else str(value)

    def number(self, key: str) -> int:
        """Return an attribute as a count, or 0 if the span has no such count."""
        return read_count(self.attributes, (key,))

    def symptom_events(self) -> list[tuple[str, str]]:
        """The name and the detail of each symptom that happened on this span itself."""
        symptoms = []
        for event in self.events:
            if event.name == sc.EVENT_TASKSPAN_SYMPTOM:
                name = event.attributes.get(sc.TASKSPAN_SYMPTOM_NAME, "unknown")
                detail = event.attributes.get(sc.TASKSPAN_SYMPTOM_DETAIL, "")
                symptoms.append((str(name), str(detail)))
        return symptoms

    @property
    def label(self) -> str:
        if self.kind in ("agent", "tool"):
            return f"{self.kind} {self.subject}"
        return self.subject or self.name

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / 1e9

    @property
    def stop_reason(self) -> str | None:
        """The API's own stop reason, or else the first finish reason of the GenAI conventions."""
        reasons = strings(self.attributes.get(sc.GEN_AI_RESPONSE_FINISH_REASONS))
        return self.text(sc.ANTHROPIC_MESSAGE_STOP_REASON) or next(iter(reasons), None)

    @property
    def requested_tools(self) -> Sequence[str]:
        return strings(self.attributes.get(sc.TASKSPAN_REQUESTED_TOOLS))

    @property
    def error_message(self) -> str:
        """The message of the first exception, or else of the status. It is empty unless the span failed."""
        if not self.failed:
            return ""
        for event in self.events:
            message = event.attributes.get(sc.EXCEPTION_MESSAGE)
            if message:
                return str(message)
        return self.status_message


def is_true(value: object) -> bool:
    """Whether an attribute is true, as a boolean or as the text that some back ends make of one."""
    return value in (True, "true")


def strings(value: object) -> Sequence[str]:
    """An array attribute. Jaeger gives one back as its JSON text."""
    if isinstance(value, str):
        try:
            value = json.loads(value) if value.startswith("[") else [value]
        except (ValueError, RecursionError):
            return ()
    return [str(item) for item in value] if isinstance(value, list) else ()


@lru_cache(maxsize=256)
def _label_names(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each attribute that is a label, with the label's name. Most spans have one of a few sets of attributes."""
    return [(key, intern(key.removeprefix(_LABEL_PREFIX))) for key in keys if key.startswith(_LABEL_PREFIX)]


@lru_cache(maxsize=256)
def _shared(labels: tuple[tuple[str, Value], ...], types: tuple[str, ...]) -> tuple[tuple[str, Value], ...]:
    """One tuple for all the spans that have the same labels. `types` tells `1` from `True`, which compare equal."""
    return labels
