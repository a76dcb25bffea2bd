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

from taskspan._base.guard import guarded, warn_once
from taskspan._base.locks import state_lock
from taskspan._base.recent import Recent
from taskspan._messages.request import field
from taskspan._messages.usage import Usage, read_usage
from taskspan._sources.anthropic import twins
from taskspan._sources.counts import Counts
from taskspan._tracing import settings
from taskspan._tracing.context import current_scope
from taskspan._tracing.models.unattributed import Unattributed
from taskspan._tracing.spans import Destination

USD_PER_RUNNING_HOUR = 0.08

_Method = Callable[..., Any]
_Data = dict[str, Any]

_PATH = re.compile(r"/v1/sessions(?:/([^/]+)(/events(?:/stream)?)?)?$")
_WEEK = 7 * 24 * 3600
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
        self._stream_of_last_total: object = None
        self._event_ids: dict[str, float] = {}
        """With their times. An event from before `_counted_until` is known by its time alone."""

        self._turn: Unattributed | None = None
        """The work that has begun since the last running total."""

        self._turn_began = 0.0
        self._first_event_at: float | None = None

    def created(self, session: _Data, is_started: bool) -> None:
        self._read_agent(session.get("agent"))
        self._counted, self._is_new = Counts(), True
        if is_started:
            self.begin_turn()

    def retrieved(self, session: _Data) -> None:
        self._read_agent(session.get("agent"))
        self._has_other_models |= bool(session.get("outcome_evaluations"))
        if not isinstance(usage := session.get("usage"), dict):
            return
        total, is_at_rest = _read_counts(usage), session.get("status") in ("idle", "terminated")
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
        run, turn = current_scope().run, self._turn
        if turn and run and run.task is not turn.task:
            # What the earlier task left unread cannot be told from this one's usage.
            turn, self._counted = None, None
        if turn is None:
            assert settings.active
            turn = self._turn = Unattributed(Destination.of(settings.active), context.get_current(), "anthropic")
            self._turn_began, self._first_event_at = time.monotonic(), None
        return turn

    def read_event(self, event: _Data, stream: object = None) -> None:
        kind, at = event.get("type"), _time_of(event)
        if not event.get("id") or event["id"] in self._event_ids or 0 < at < self._counted_until:
            return
        self._event_ids[event["id"]] = at
        if len(self._event_ids) > _MAX_EVENT_IDS:
            # What is forgotten by id is from then on known by its time.
            oldest = self._event_ids.pop(next(iter(self._event_ids)))
            self._counted_until = max(self._counted_until, oldest + 1e-6)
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
            if usage := read_usage(event.get("model_usage")):
                turn.add_call(self._model_name(), self._as_configured(usage, event["model_usage"].get("speed")))
                self._counted = self._counted and self._counted.plus(_read_counts(event["model_usage"]))

    def _read_agent(self, agent: Any) -> None:
        if isinstance(model := field(agent, "model"), dict):
            self._has_other_models |= bool(agent.get("multiagent") or (self._turn and self._model not in ({}, model)))
            self._model = model

    def _read_total(self, usage: Any, at: float | None, stream: object) -> None:
        total, counted = _read_counts(usage), self._counted
        # A total that is read with no turn under way may still be this process's, if it comes on a stream.
        if turn := self._turn or (self.begin_turn() if at is not None and total != counted else None):
            worked = at - self._first_event_at if at and self._first_event_at else 0.0
            elapsed = max(worked, time.monotonic() - self._turn_began) + _CLOCK_SLACK
            rest = total.beyond(counted) if counted else None
            # If it ran for longer than this turn has lasted, the total includes a turn that was read elsewhere.
            saw_every_turn = self._is_new or (stream is not None and stream is self._stream_of_last_total)
            if rest is None or (rest.has_tokens and rest.seconds > elapsed and not saw_every_turn):
                turn.is_lower_bound = True
            else:
                self._add_rest(turn, rest)
            turn.is_lower_bound |= field(usage, "active_seconds") is None
            turn.settle()
        # A total that was taken before an event which has been counted must not have it counted again.
        self._counted = total.plus(counted.beyond(total)) if counted else total
        self._turn, self._is_new, self._counted_until = None, False, at or self._counted_until
        self._stream_of_last_total = stream
        self._event_ids = {key: when for key, when in self._event_ids.items() if not 0 < when < self._counted_until}

    def _add_rest(self, turn: Unattributed, rest: Counts) -> None:
        # An event does not say how long its cache writes last, so they were priced as five-minute ones. One-hour
        # writes beyond `cache_write` here add the difference.
        usage = self._as_configured(rest.as_usage(), None)
        is_of_any_model = self._has_other_models and rest.has_tokens
        turn.add_sum(None if is_of_any_model else self._model_name(), usage)
        turn.add_fee(self._model.get("id"), rest.seconds / 3600 * USD_PER_RUNNING_HOUR)

    def _model_name(self) -> str | None:
        if not self._model.get("id"):
            warn_once(
                "a session's model",
                "A managed session's events do not name its model, so its usage has no cost. In a process that did "
                "not create the session, call client.beta.sessions.retrieve(id) before you send to it.",
            )
        return self._model.get("id")

    def _as_configured(self, usage: Usage, speed: str | None) -> Usage:
        is_fast = (speed or self._model.get("speed")) == "fast"
        return usage._replace(fast=is_fast, us_only=self._model.get("inference_geo") == "us")


_sessions = Recent[_ManagedSession](4096, _WEEK)


def forget() -> None:
    _sessions.clear()


def _session(session_id: str) -> _ManagedSession:
    with state_lock:
        _sessions.put(session_id, session := _sessions.get(session_id) or _ManagedSession())
    return session


def _time_of(event: _Data) -> float:
    """0 for an event that the server has not processed yet."""
    return datetime.fromisoformat(at).timestamp() if (at := event.get("processed_at")) else 0.0


@guarded
def _read_response(_client: Any, /, options: Any = None, response: Any = None, **_: Any) -> None:
    if not (settings.active and (path := _PATH.match(options.url.partition("?")[0]))):
        return
    (session_id, below), is_post = path.groups(), options.method.lower() == "post"
    if below == "/events" and is_post:
        with state_lock:
            _session(session_id).begin_turn()
    # The body is not read here if the application reads it itself.
    elif response.is_closed and below != "/events/stream" and (session_id or is_post):
        body = response.json()
        with state_lock:
            if below:
                _session(session_id).listed(body.get("data") or [])
            elif session_id and "agent" in body:
                _session(session_id).retrieved(body)
            elif not session_id:
                _session(body["id"]).created(body, bool(field(options.json_data, "initial_events")))


wrap_response, wrap_async_response = twins.before(_read_response)


class _Decoder:
    """Stands in for a stream's decoder, and sees each event just before the application does."""

    def __init__(self, decoder: Any, session_id: str) -> None:
        self._decoder, self._session_id = decoder, session_id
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
    url = getattr(getattr(stream.response, "_request", None), "url", None)
    if settings.active and isinstance(path := getattr(url, "path", None), str) and (found := _PATH.search(path)):
        _session(found[1]).streams.add(stream.response)
        stream._decoder = _Decoder(stream._decoder, found[1])


def wrap_stream(initialize: _Method) -> _Method:
    @functools.wraps(initialize)
    def traced(stream: Any, *args: Any, **kwargs: Any) -> None:
        initialize(stream, *args, **kwargs)
        _watch(stream)

    return traced
