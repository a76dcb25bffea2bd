"""What a source reports: an agent, a model call, a tool call or a score, as plain values.

The source gives the times, in nanoseconds since the epoch, so a step can also be reported after it has ended.
"""

import time
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from taskspan._messages.reply import RawResponse, Reply
from taskspan._messages.request import Request
from taskspan._records.totals import Totals
from taskspan._records.values import score_number, score_word

Attributes = dict[str, Any]
Labels = dict[str, str | int | float | bool]

NOTHING: Any = object()
"""No value was seen, as opposed to `None`."""

TOOL_ERROR = "tool_error"
ERROR_IN_RESULT = "error_in_result"
"""The `error.type` of a tool call whose failure was read from its result, since nothing reported one."""


class SpanIds(NamedTuple):
    trace_id: int
    span_id: int


class Failure(NamedTuple):
    """Why a step failed."""

    type: str
    cause: BaseException | str | None = None
    """The exception, or the API's words. It is content."""

    @classmethod
    def of(cls, error: BaseException | None) -> "Failure | None":
        """Return the failure that `error` stands for, if any.

        Cancellation, Ctrl-C and a closed generator mean that the application is stopping, so they are not failures.
        """
        return cls(type(error).__qualname__, error) if isinstance(error, Exception) else None


@dataclass(slots=True, eq=False, kw_only=True, weakref_slot=True)
class Record:
    """The fields that every kind of step has. Records compare by identity."""

    started_at: int = field(default_factory=lambda: time.time_ns())
    ended_at: int | None = None
    failure: Failure | None = None
    attributes: Attributes = field(default_factory=dict)
    """What else the source knows. It goes on the span when that ends."""

    agent: "AgentRecord | None" = None
    """The agent of this process in which the step ran. Tracing fills it in, as it does `span`."""

    span: SpanIds | None = None
    links: tuple[SpanIds, ...] = ()
    played_back: bool = False
    """Whether a hook answered the call, so that nothing ran and nothing was spent."""

    content_off: bool = False
    """Whether `content="off"` was chosen for the agent, or for an agent or a tool around the step."""

    hook_state: Any = None


@dataclass(slots=True, eq=False)
class AgentRecord(Record):
    """One run of an agent. The outermost agent's run is the task."""

    name: str
    task_id: str | None = None
    conversation_id: str | None = None
    prompt_version: str | None = None
    user_id: str | None = None
    labels: Labels = field(default_factory=dict)
    max_turns: int | None = None
    max_cost_usd: float | None = None
    brief: Any = None
    result: Any = None
    within: str | None = None
    """The name of the tool that started the agent, if any."""

    depth: int = 0
    """How many agents are above it, in any process. Tracing fills it in, as it does `is_resumed`."""

    is_resumed: bool = False
    """Whether it carries on from a paused state."""

    earlier_cost_usd: float = 0.0
    """What the parts before the pause cost. It is included in `totals`."""

    declared_tools: frozenset[str] = frozenset()
    """The tools that its framework is sure to run through a wrapper of ours, or else to answer by itself."""

    sensitive: tuple[str, ...] = ()
    totals: Totals | None = None
    symptoms: tuple[str, ...] = ()


@dataclass(slots=True, eq=False)
class Attempt:
    """One HTTP request of a model call. Retries and middleware make several, and each may be billed."""

    model: str
    """The model asked for."""

    fast: bool = False
    retry: int = 0
    """How many times the SDK had started the call over."""

    status: int | None = None
    """`None` when no response came."""

    reply: Reply | None = None
    """`None` unless the status was a success."""

    is_lost: bool = False
    """Whether the request was sent and no response came, as after a timeout. The API may have billed it."""

    raw: RawResponse | None = None


@dataclass(slots=True, eq=False)
class ModelRecord(Record):
    """One model call as the application sees it, however many HTTP requests it took."""

    provider: str
    request: Request
    """A source that does not see requests gives `Request.unseen(model)`."""

    attempts: list[Attempt] = field(default_factory=list)
    reply: Reply | None = None
    """The response as the application got it, which middleware may have made from several attempts."""

    region: str | None = None
    is_timed: bool = True
    """False when the source does not know how long the call took, as for a batch's result."""

    prompt: Any = None
    """What the user said, as the call's input where the request was not seen."""

    has_output_tokens: bool = True
    """False when the reply's usage counts only the input, so that the cost is that of the input alone."""

    is_in_conversation: bool = True
    """False when no tool is run for the reply and no request follows it, as for a batch's result."""

    is_last_turn: bool = False
    """Whether a limit on turns allows no call after this one."""

    is_reported: bool = False
    """Whether the call was made outside the anthropic SDK. No tape holds it, and its reply may have only the usage."""

    given_cost_usd: float | None = None
    """The cost as the application gave it, which takes the place of any price."""

    cost_usd: float | None = None
    is_unpriced: bool = False
    keeps_raw: bool = False
    """Set by a hook that wants each attempt's response as it was sent."""


@dataclass(slots=True, eq=False)
class ToolRecord(Record):
    """One call of a tool."""

    name: str
    source: str
    call_id: str | None = None
    arguments: Any = NOTHING
    """Plain data. A measured call's arguments and result are copied only if content is recorded."""

    result: Any = NOTHING
    description: str | None = None
    within: str | None = None
    """The name of the tool that made this call, if any."""

    arguments_hash: int | None = None
    """Equal for calls with the same arguments. It is `None` where the arguments cannot be compared."""

    is_intercepted: bool = False
    """Whether the tool was called through a layer of ours, where a hook can answer in its place."""

    is_paused: bool = False
    """Whether the tool stopped to wait for a person. The call counts later, when it is run again or answered."""


@dataclass(slots=True, eq=False)
class ScoreRecord(Record):
    """A score given to a task."""

    name: str
    value: bool | int | float | str
    task_id: str | None
    """The id by which the task was named, which may be that of its trace."""

    comment: str | None = None
    scorer: str | None = None
    task_span: SpanIds | None = None
    """The span of the very run that is scored, where that is known."""

    @property
    def number(self) -> float | None:
        return score_number(self.value)

    @property
    def word(self) -> str | None:
        return score_word(self.value)
