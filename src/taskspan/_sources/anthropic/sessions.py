"""Managed agent sessions. The API can export their spans itself, so only their usage is counted, on the current agent.

Each model request is counted when its event is read. A session's running total then adds what no event showed:
running time, other threads, and whatever was missed while the stream was down.
"""

import functools
import json
import re
import time
import weakref
from collections.abc import AsyncIterator, Callable, Iterator
from datetime import datetime
from typing import Any

from opentelemetry import context

from taskspan._base.clock import WEEK_SECONDS
from taskspan._base.guard import guarded, warn_once
from taskspan._base.locks import state_lock
from taskspan._base.recent import Recent
from taskspan._messages.request import field
from taskspan._messages.usage import Usage, read_usage
from taskspan._sources.anthropic import dreams, twins
from taskspan._sources.counts import Counts
from taskspan._tracing import settings
from taskspan._tracing.context import current_scope
from taskspan._tracing.models.unattributed import Unattributed
from taskspan._tracing.spans import Destination

USD_PER_RUNNING_HOUR = 0.08

_Method = Callable[..., Any]
_Data = dict[str, Any]

# Matches `/v1/sessions`, `/v1/sessions/sesn_1`, and the latter followed by `/events` or `/events/stream`.
_PATH = re.compile(
    r"""
    /v1/sessions
    (?:
        /(?P<session_id>[^/]+)
        (?P<subpath>/events(?:/stream)?)?
    )?
    $
    """,
    re.VERBOSE,
)
_MAX_EVENT_IDS = 512
_CLOCK_SLACK = 2.0
_TOOLS_RUN_BY_THE_API = ("agent.tool_result", "agent.mcp_tool_result")
_SIGNS_OF_WORK = ("session.status_running", "span.model_request_start", "span.model_request_end")


def _read_counts(usage: Any) -> Counts:
    """Read a session's running total, or the usage of one request."""
    writes = field(usage, "cache_creation") or {}
    short_writes = writes.get("ephemeral_5m_input_tokens") or 0
    long_writes = writes.get("ephemeral_1h_input_tokens") or 0
    return Counts(
        uncached=field(usage, "input_tokens") or 0,
        output=field(usage, "output_tokens") or 0,
        cache_read=field(usage, "cache_read_input_tokens") or 0,
        cache_write=field(usage, "cache_creation_input_tokens") or short_writes + long_writes,
        cache_write_1h=long_writes,
        web_searches=field(usage, "server_tool_use", "web_search_requests") or 0,
        seconds=field(usage, "active_seconds") or 0.0,
    )


class _ManagedSession:
    """What this process knows of one session. Its methods are called with the lock held."""

    def __init__(self) -> None:
        self.streams: weakref.WeakSet[Any] = weakref.WeakSet()
        """The HTTP responses of its event streams."""

        self._model: _Data = {}
        self._has_other_models = False
        self._counted: Counts | None = None
        """The running total that is accounted for, by this process or another. `None` if that is not known."""

        self._counted_until = 0.0
        self._is_new = False
        """Whether this process created the session and has read no running total yet."""

        self._stream_of_last_total: object = None
        self._event_ids: dict[str, float] = {}
        """With their times. An event from before `_counted_until` is known by its time alone."""

        self._turn: Unattributed | None = None
        """The work that has begun since the last running total."""

        self._turn_began = 0.0
        self._first_event_at: float | None = None

    def created(self, session: _Data, is_started: bool) -> None:
        """Note a session that this process created. `is_started` says that it was given initial events."""
        self._read_agent(session.get("agent"))
        self._counted = Counts()
        self._is_new = True
        if is_started:
            self.begin_turn()

    def retrieved(self, session: _Data) -> None:
        """Read a retrieved session. Its total is the starting point, or may close the turn under way."""
        self._read_agent(session.get("agent"))
        self._has_other_models |= bool(session.get("outcome_evaluations"))
        usage = session.get("usage")
        if not isinstance(usage, dict):
            return
        total = _read_counts(usage)
        is_at_rest = session.get("status") in ("idle", "terminated")
        if self._counted is None and self._turn is None:
            self._counted = total
        elif is_at_rest and total != self._counted and all(response.is_closed for response in self.streams):
            # With a stream open, the events that this total includes may be yet to be read.
            self._read_total(usage, None, None)

    def listed(self, events: list[_Data]) -> None:
        """A client that reconnects lists the session's history. Only the events of the turn under way are new."""
        for event in sorted(events, key=_time_of):
            if self._turn and self._first_event_at and _time_of(event) >= self._first_event_at:
                self.read_event(event)

    def begin_turn(self) -> Unattributed:
        """Return the turn under way. A new turn begins if there is none, or if it is another task's."""
        run = current_scope().run
        turn = self._turn
        if turn and run and run.task is not turn.task:
            # What the earlier task left unread cannot be told from this one's usage.
            turn = None
            self._counted = None
        if turn is None:
            assert settings.active
            turn = Unattributed(Destination.of(settings.active), context.get_current(), "anthropic")
            self._turn = turn
            self._turn_began = time.monotonic()
            self._first_event_at = None
        return turn

    def read_event(self, event: _Data, stream: object = None) -> None:
        """Count an event, unless it has been counted. `stream` identifies the stream that it came on."""
        kind = event.get("type")
        at = _time_of(event)
        event_id = event.get("id")
        if not event_id or event_id in self._event_ids or self._is_counted_by_time(at):
            return
        self._remember_event(event_id, at)
        if kind == "session.usage":
            self._read_total(event.get("usage"), at, stream)
        elif kind == "session.updated":
            self._read_agent(event.get("agent"))
        elif kind in ("session.thread_created", "span.outcome_evaluation_start", "span.outcome_evaluation_end"):
            self._has_other_models = True
        elif kind in _TOOLS_RUN_BY_THE_API:
            self.begin_turn().count({"tool_calls": 1, "tool_errors": int(bool(event.get("is_error")))})
        elif kind in _SIGNS_OF_WORK:
            turn = self.begin_turn()
            self._first_event_at = self._first_event_at or at
            model_usage = event.get("model_usage")
            usage = read_usage(model_usage)
            if usage:
                speed = field(model_usage, "speed")
                turn.add_call(self._model_name(), self._with_price_options(usage, speed))
                if self._counted is not None:
                    self._counted = self._counted.plus(_read_counts(model_usage))

    def _is_counted_by_time(self, at: float) -> bool:
        return 0 < at < self._counted_until

    def _remember_event(self, event_id: str, at: float) -> None:
        self._event_ids[event_id] = at
        if len(self._event_ids) > _MAX_EVENT_IDS:
            # An event whose id is forgotten is from then on known by its time.
            oldest_id = next(iter(self._event_ids))
            oldest_at = self._event_ids.pop(oldest_id)
            self._counted_until = max(self._counted_until, oldest_at + 1e-6)

    def _read_agent(self, agent: Any) -> None:
        """Note the agent's model, and whether the running total may include other models."""
        model = field(agent, "model")
        if not isinstance(model, dict):
            return
        has_changed_in_turn = self._turn and self._model not in ({}, model)
        if agent.get("multiagent") or has_changed_in_turn:
            self._has_other_models = True
        self._model = model

    def _read_total(self, usage: Any, at: float | None, stream: object) -> None:
        """Close the turn with a running total. `at` is the time of its event, or `None` for a retrieved total."""
        total = _read_counts(usage)
        counted = self._counted
        turn = self._turn
        # A total that is read with no turn under way may still be this process's, if it comes on a stream.
        if turn is None and at is not None and total != counted:
            turn = self.begin_turn()
        if turn is not None:
            remainder = total.beyond(counted) if counted else None
            if remainder is None or self._includes_unseen_turn(remainder, at, stream):
                turn.is_lower_bound = True
            else:
                self._add_remainder(turn, remainder)
            if field(usage, "active_seconds") is None:
                turn.is_lower_bound = True
            turn.settle()

        # A total that was taken before an event which has been counted must not have it counted again.
        self._counted = total.plus(counted.beyond(total)) if counted else total
        self._turn = None
        self._is_new = False
        self._counted_until = at or self._counted_until
        self._stream_of_last_total = stream
        self._event_ids = {key: when for key, when in self._event_ids.items() if not self._is_counted_by_time(when)}

    def _includes_unseen_turn(self, remainder: Counts, at: float | None, stream: object) -> bool:
        """Whether the total includes a turn that was read elsewhere: the session ran longer than this turn lasted."""
        is_on_same_stream = stream is not None and stream is self._stream_of_last_total
        if self._is_new or is_on_same_stream:
            return False
        elapsed = time.monotonic() - self._turn_began
        if at and self._first_event_at:
            elapsed = max(elapsed, at - self._first_event_at)
        return remainder.has_tokens and remainder.seconds > elapsed + _CLOCK_SLACK

    def _add_remainder(self, turn: Unattributed, remainder: Counts) -> None:
        """Add the usage that no event showed to the turn, with the fee for the running time."""
        # An event does not say how long its cache writes last, so they were priced as five-minute ones. One-hour
        # writes beyond `cache_write` here add the difference.
        usage = self._with_price_options(remainder.as_usage(), None)
        is_of_unknown_model = self._has_other_models and remainder.has_tokens
        turn.add_sum(None if is_of_unknown_model else self._model_name(), usage)
        turn.add_fee(self._model.get("id"), remainder.seconds / 3600 * USD_PER_RUNNING_HOUR)

    def _model_name(self) -> str | None:
        if not self._model.get("id"):
            warn_once(
                "a session's model",
                "A managed session's events do not name its model, so its usage has no cost. In a process that did "
                "not create the session, call client.beta.sessions.retrieve(id) before you send to it.",
            )
        return self._model.get("id")

    def _with_price_options(self, usage: Usage, speed: str | None) -> Usage:
        """Return the usage with the session's speed and region, which both change its price."""
        is_fast = (speed or self._model.get("speed")) == "fast"
        return usage._replace(fast=is_fast, us_only=self._model.get("inference_geo") == "us")


_sessions = Recent[_ManagedSession](4096, WEEK_SECONDS)


def forget() -> None:
    _sessions.clear()
    dreams.forget()


def _session(session_id: str) -> _ManagedSession:
    with state_lock:
        session = _sessions.get(session_id) or _ManagedSession()
        _sessions.put(session_id, session)
    return session


def _time_of(event: _Data) -> float:
    """Return an event's time in seconds since the epoch, or 0 if the server has not processed it yet."""
    processed_at = event.get("processed_at")
    if not processed_at:
        return 0.0
    return datetime.fromisoformat(processed_at).timestamp()


@guarded
def _read_response(_client: Any, /, options: Any = None, response: Any = None, **_: Any) -> None:
    """Read a response of the sessions or dreams API. Every other response of the SDK passes through here too."""
    if not settings.active:
        return
    path = options.url.partition("?")[0]
    is_post = options.method.lower() == "post"
    if path.startswith(dreams.PATH):
        dreams.read_response(settings.active, response, is_creation=is_post and path == dreams.PATH)
        return
    match = _PATH.match(path)
    if match is None or dreams.counts_session(match["session_id"]):
        return
    session_id, subpath = match.groups()
    if subpath == "/events" and is_post:
        with state_lock:
            _session(session_id).begin_turn()
        return

    # The body is not read here if the application reads it itself.
    if not response.is_closed or subpath == "/events/stream":
        return
    is_list_of_sessions = not session_id and not is_post
    if is_list_of_sessions:
        return
    body = response.json()
    with state_lock:
        if subpath:
            _session(session_id).listed(body.get("data") or [])
        elif not session_id:
            is_started = bool(field(options.json_data, "initial_events"))
            _session(body["id"]).created(body, is_started)
        elif "agent" in body:
            _session(session_id).retrieved(body)


wrap_response, wrap_async_response = twins.before(_read_response)


class _Decoder:
    """Stands in for a stream's decoder, and sees each event just before the application does."""

    def __init__(self, decoder: Any, session_id: str) -> None:
        self._decoder = decoder
        self._session_id = session_id
        self._identity = object()

    def iter_bytes(self, chunks: Iterator[bytes]) -> Iterator[Any]:
        for event in self._decoder.iter_bytes(chunks):
            self._read(event)
            yield event

    async def aiter_bytes(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[Any]:
        async for event in self._decoder.aiter_bytes(chunks):
            self._read(event)
            yield event

    @guarded
    def _read(self, event: Any) -> None:
        if settings.active and event.event not in (None, "ping", "error") and event.data:
            data = json.loads(event.data)
            with state_lock:
                _session(self._session_id).read_event(data, self._identity)


@guarded
def _watch(stream: Any) -> None:
    """Put a `_Decoder` into a new stream, if that is a stream of a session's events."""
    request = getattr(stream.response, "_request", None)
    url = getattr(request, "url", None)
    path = getattr(url, "path", None)
    if not settings.active or not isinstance(path, str):
        return
    match = _PATH.search(path)
    if match and not dreams.counts_session(match["session_id"]):
        session_id = match["session_id"]
        _session(session_id).streams.add(stream.response)
        stream._decoder = _Decoder(stream._decoder, session_id)


def wrap_stream(initialize: _Method) -> _Method:
    @functools.wraps(initialize)
    def traced(stream: Any, *args: Any, **kwargs: Any) -> None:
        initialize(stream, *args, **kwargs)
        _watch(stream)

    return traced
