"""A span as the reading commands see it, whichever format and library it came from."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from sys import intern
from types import MappingProxyType
from typing import Any, Literal

from msgspec import Struct

from taskspan import semconv as sc
from taskspan._reading.tree.dialects import TOOL_EXECUTION, translated
from taskspan._reading.tree.score import Score, read_score
from taskspan._reading.tree.spend import Spend, has_usage, read_count, read_spend, read_unattributed
from taskspan._records.task import Value
from taskspan._records.totals import Totals

Kind = Literal["agent", "model", "tool", "score", "gen_ai", "other"]
"""`gen_ai` is any further GenAI operation, such as a retrieval. `other` is the application's own span."""

_KINDS: dict[str, Kind] = {
    sc.SPAN_INVOKE_AGENT: "agent",
    "invoke_workflow": "agent",
    sc.SPAN_CHAT: "model",
    "text_completion": "model",
    "generate_content": "model",
    sc.SPAN_EXECUTE_TOOL: "tool",
}
_NOTHING: Mapping[str, Any] = MappingProxyType({})
_LABEL_PREFIX = f"{sc.TASKSPAN_LABEL}."
_REMOTE_TURNS = ("anthropic.session.turn", "claude_code.interaction")
_TRUE = (True, "true")


class Event(Struct, gc=False):
    name: str
    attributes: Mapping[str, Any]


class Span(Struct, eq=False, gc=False):
    """Times are Unix nanoseconds. Strings that recur are interned, since `stats` holds every span at once."""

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

    kind: Kind = "other"
    subject: str = ""
    """The name of the agent, the model or the tool."""
    agent: str | None = None
    """The innermost agent, if the span names it."""
    ours: bool = False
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
    played_back: bool = False
    error_type: str | None = None
    fails_parent: bool = False
    is_remote_turn: bool = False
    """A turn as the API or the Agent SDK's CLI exports it, which an agent of ours may have counted too."""
    paused: bool = False
    unfinished: bool = False
    provisional: str | None = None
    """For a copy of a span that was still open, the name of its process."""
    stopped: str | None = None
    user_id: str | None = None
    conversation_id: str | None = None
    labels: Sequence[tuple[str, Value]] = ()
    score: Score | None = None
    call_id: str | None = None
    """The id of the response or of the tool call, by which two spans of one call are recognised."""
    is_batch_result: bool = False
    is_repeat: bool = False
    """A batch result that counts on an earlier span."""

    def __post_init__(self) -> None:
        if sc.TASKSPAN_TASK_ID not in self.attributes:
            self.attributes = translated(self.name, self.attributes)
        get = self.attributes.get
        if self.end < self.start:
            self.end = self.start
        if self.failed or get(sc.ERROR_TYPE) is not None:
            self._fail()
            self.fails_parent = self.name == TOOL_EXECUTION
        self.is_remote_turn = self.name in _REMOTE_TURNS
        self.unfinished = get(sc.TASKSPAN_UNFINISHED) in _TRUE
        if sc.TASKSPAN_PROVISIONAL in self.attributes:
            self.provisional = _label(get(sc.TASKSPAN_PROVISIONAL))
        operation = get(sc.GEN_AI_OPERATION_NAME)
        kind = _KINDS.get(operation) if type(operation) is str else None
        if kind is None and sc.GEN_AI_EVALUATION_NAME in self.attributes:
            kind, self.score = "score", read_score(self.id, self.start, self.attributes)
        self.kind = kind = kind or ("gen_ai" if type(operation) is str else self._guess_kind())
        if kind == "other":
            return
        self._read_task()
        if kind == "model":
            self._read_model_call()
        elif kind == "tool":
            self._read_tool_call()
        elif kind == "agent":
            self._read_agent()
        elif operation == "embeddings":
            self.spend = self._read_spend(expects_usage=not self.failed)
        if self.events:
            self.symptoms = (*self.symptoms, *(name for name, _ in self.symptom_events()))

    def _fail(self) -> None:
        raised = (event.attributes.get(sc.EXCEPTION_TYPE) for event in self.events)
        self.failed = True
        self.error_type = _label(self.attributes.get(sc.ERROR_TYPE) or next(filter(None, raised), "error"))

    def _read_task(self) -> None:
        get = self.attributes.get
        self.task_id, self.agent = _label(get(sc.TASKSPAN_TASK_ID)), _label(get(sc.GEN_AI_AGENT_NAME))
        self.user_id, self.conversation_id = _label(get(sc.USER_ID)), _label(get(sc.GEN_AI_CONVERSATION_ID))
        self.played_back = get(sc.TASKSPAN_REPLAY_PLAYED_BACK) in _TRUE

    def read_labels(self) -> None:
        """Set `labels`, before the details are dropped. A call's labels matter only if its agent's span is missing."""
        attributes = self.attributes
        if names := _label_names(tuple(attributes)):
            pairs = tuple([(name, attributes[key]) for key, name in names if isinstance(attributes[key], Value)])
            self.labels = _shared(pairs, tuple([type(value).__name__ for _, value in pairs]))

    def _read_model_call(self) -> None:
        get = self.attributes.get
        self.subject = _label(get(sc.GEN_AI_RESPONSE_MODEL) or get(sc.GEN_AI_REQUEST_MODEL)) or "unknown model"
        self.ours = self.task_id is not None or get(sc.TASKSPAN_COST_STATUS) is not None
        self.prompt_hash = _label(get(sc.TASKSPAN_PROMPT_HASH))
        self.prompt_version = _label(get(sc.GEN_AI_PROMPT_VERSION))
        self.spend = self._read_spend(expects_usage=not (self.ours or self.failed))
        self.call_id = self.text(sc.GEN_AI_RESPONSE_ID)
        if get(sc.ANTHROPIC_RESPONSE_SERVICE_TIER) == "batch":
            self.is_batch_result = bool(self.call_id) and not self.played_back

    def _read_tool_call(self) -> None:
        get = self.attributes.get
        self.subject = _label(get(sc.GEN_AI_TOOL_NAME) or self.name.removeprefix("execute_tool ")) or "tool"
        self.call_id = self.text(sc.GEN_AI_TOOL_CALL_ID)
        self.paused = get(sc.TASKSPAN_TOOL_PAUSED) in _TRUE
        is_error = get(sc.TASKSPAN_TOOL_IS_ERROR)
        self.ours = is_error is not None or self.task_id is not None
        if is_error in _TRUE:
            self._fail()

    def _read_agent(self) -> None:
        get = self.attributes.get
        self.subject = self.agent = self.agent or _label(self.name.removeprefix("invoke_agent ")) or "agent"
        self.is_subagent = get(sc.TASKSPAN_AGENT_DEPTH) not in (None, 0, "0")
        self.counted_calls = self.number(sc.TASKSPAN_TOTAL_TURNS) + self.number(sc.TASKSPAN_TOTAL_TOOL_CALLS)
        self.symptoms = strings(get(sc.TASKSPAN_SYMPTOMS))
        self.prompt_version = _label(get(sc.GEN_AI_PROMPT_VERSION))
        self.read_labels()
        self.paused = get(sc.TASKSPAN_AGENT_PAUSED) in _TRUE
        self.stopped = _label(get(sc.TASKSPAN_AGENT_STOPPED))
        self.unattributed = read_unattributed(self.attributes)
        if self.task_id is None and has_usage(self.attributes):
            self.spend = self._read_spend(expects_usage=False)

    def is_later_part(self, first: "Span") -> bool:
        """Whether this is a task's span that was resumed from `first`, or from a part that followed it."""
        is_task = self.kind == "agent" and not self.is_subagent and self.task_id is not None
        return is_task and self.parent_id == first.id and self.task_id == first.task_id

    @property
    def is_score_by_id(self) -> bool:
        """Whether this is a score that was given only a task id, and so lies in a trace of its own."""
        return self.kind == "score" and self.parent_id is None

    @property
    def is_played_tool(self) -> bool:
        return self.played_back and self.kind == "tool"

    def _read_spend(self, *, expects_usage: bool) -> Spend:
        return Spend(usd=0.0) if self.played_back else read_spend(self.attributes, expects_usage=expects_usage)

    def _guess_kind(self) -> Kind:
        """For libraries older than `gen_ai.operation.name`."""
        attributes = self.attributes
        # The SDK's spans for its other endpoints, such as counting tokens, name a model too.
        if self.name.startswith("anthropic.") and "gen_ai.system" not in attributes and not has_usage(attributes):
            return "other"
        if not any(key.startswith("gen_ai.") for key in attributes):
            return "other"
        if sc.GEN_AI_TOOL_NAME in attributes:
            return "tool"
        if sc.GEN_AI_REQUEST_MODEL in attributes or sc.GEN_AI_RESPONSE_MODEL in attributes:
            return "model"
        if has_usage(attributes):
            return "agent" if sc.GEN_AI_AGENT_NAME in attributes else "model"
        return "gen_ai"

    def drop_details(self) -> None:
        """Keep only what filters and totals need."""
        self.name = self.status_message = ""
        self.attributes, self.events = _NOTHING, ()

    def text(self, key: str) -> str | None:
        value = self.attributes.get(key)
        return None if value is None else str(value)

    def number(self, key: str) -> int:
        """0 if there is none."""
        return read_count(self.attributes, (key,))

    def symptom_events(self) -> list[tuple[str, str]]:
        """The name and the detail of each symptom that happened on this span itself."""
        found = (event.attributes for event in self.events if event.name == sc.EVENT_TASKSPAN_SYMPTOM)
        return [
            (str(each.get(sc.TASKSPAN_SYMPTOM_NAME, "unknown")), str(each.get(sc.TASKSPAN_SYMPTOM_DETAIL, "")))
            for each in found
        ]

    @property
    def label(self) -> str:
        return f"{self.kind} {self.subject}" if self.kind in ("agent", "tool") else self.subject or self.name

    @property
    def seconds(self) -> float:
        return (self.end - self.start) / 1e9

    @property
    def stop_reason(self) -> str | None:
        reasons = strings(self.attributes.get(sc.GEN_AI_RESPONSE_FINISH_REASONS))
        return self.text(sc.ANTHROPIC_MESSAGE_STOP_REASON) or next(iter(reasons), None)

    @property
    def requested_tools(self) -> Sequence[str]:
        return strings(self.attributes.get(sc.TASKSPAN_REQUESTED_TOOLS))

    @property
    def error_message(self) -> str:
        texts = (event.attributes.get(sc.EXCEPTION_MESSAGE) for event in self.events)
        return str(next(filter(None, texts), self.status_message)) if self.failed else ""


def strings(value: object) -> Sequence[str]:
    """An array attribute. Jaeger gives one back as its JSON text."""
    if isinstance(value, str):
        try:
            value = json.loads(value) if value.startswith("[") else [value]
        except (ValueError, RecursionError):
            return ()
    return [str(item) for item in value] if isinstance(value, list) else ()


def _label(value: object) -> str | None:
    return None if value is None else intern(str(value))


@lru_cache(maxsize=256)
def _label_names(keys: tuple[str, ...]) -> list[tuple[str, str]]:
    """Each attribute that is a label, with the label's name. Most spans have one of a few sets of attributes."""
    return [(key, intern(key.removeprefix(_LABEL_PREFIX))) for key in keys if key.startswith(_LABEL_PREFIX)]


@lru_cache(maxsize=256)
def _shared(labels: tuple[tuple[str, Value], ...], types: tuple[str, ...]) -> tuple[tuple[str, Value], ...]:
    """One tuple for all the spans that have the same labels. `types` tells `1` from `True`, which compare equal."""
    return labels
