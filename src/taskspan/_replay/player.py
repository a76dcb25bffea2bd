"""Answers a run's calls from a tape."""

import threading
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary

from taskspan._core.guard import guarded, warn_once
from taskspan._core.records import AgentRecord, ModelRecord, Record, SpanIds, ToolRecord
from taskspan._core.reply import RawResponse
from taskspan._replay import entries, misses
from taskspan._replay.keys import request_key
from taskspan._replay.matching import Match, Matcher
from taskspan._replay.misses import ReplayMiss
from taskspan._replay.observer import Observer
from taskspan._replay.signatures import encode_arguments
from taskspan._replay.stand_ins import stand_in
from taskspan._replay.tape import Exchange, Tape, listed, responses_of, tool_key
from taskspan._replay.values import NotStored, states_in
from taskspan._tracing.hooks import MESSAGES, Invocation, Overrides, RawRequest


class Player(Observer):
    def __init__(
        self, tape: Tape, *, offline: bool, agent: str | None, live_tools: Iterable[str], model: str | None = None
    ) -> None:
        self.tape, self.offline, self.live_tools = tape, offline, frozenset(live_tools)
        self.missed: list[ReplayMiss] = []
        self._model_name = model
        self._picked = [] if agent is None else tape.pick(agent)
        self._matcher = Matcher(tape, self._picked)
        self._everyone = [*tape.agents, tape.outside]
        self._intercepted = {(node.entry.name, tool.name) for node in self._everyone for tool in node.tools}
        self._let_through: set[str] = set()
        """The ids of the tool calls that the application was given in the trust that it would not run them."""

        self._later_attempts: WeakKeyDictionary[ModelRecord, list[RawResponse]] = WeakKeyDictionary()
        self._lock = threading.RLock()

    @guarded
    def started(self, record: Record) -> None:
        if isinstance(record, AgentRecord):
            with self._lock:
                self._matcher.add(record, record.brief)

    @guarded
    def ended(self, record: Record) -> None:
        """A span is linked to its recorded agent at its end, by which time that agent is known."""
        if isinstance(record, AgentRecord):
            _link(record, self._origin(self._match(record)))
        elif isinstance(record, ModelRecord) and not self.offline:
            _link(record, self._origin(self._match(record.agent)))
        elif isinstance(record, ToolRecord) and not record.is_intercepted and record.call_id in self._let_through:
            # Only the tape says which tools can be stopped, and the code may have changed since.
            self.miss(
                f"The tool {record.name!r} may have run for real, {_where(record.agent)}: its result was sent to the "
                "model, but it did not pass through @taskspan.tool or call_tool as it did when recorded. Put that "
                "back, or name it in live_tools."
            )

    def overrides(self, agent: AgentRecord | None) -> Overrides:
        """Another model is only for the picked agent. Retries that cost nothing are not on a tape."""
        is_picked = agent is None or any(node in self._picked for node in self._match(agent).candidates)
        max_retries = 0 if self.offline and not self.tape.has_retries else None
        return Overrides(self._model_name if is_picked else None, max_retries)

    def respond(self, request: RawRequest) -> RawResponse | None:
        path, body, agent, call = request
        if not self.offline:
            # A live request that was also recorded shows which of several like agents this one is.
            with self._lock:
                if body is not None and (match := self._match(agent)).node is None and len(match.candidates) > 1:
                    self._matcher.next_call(match, request_key(path, body))
            return None
        if body is None:
            raise self.miss(f"A tape holds no request to {path}, and an offline replay sends none.")
        if call is None:
            return responses_of(self._recorded_response(request, body))[0]
        call.played_back = True
        if call not in self._later_attempts:
            self._later_attempts[call] = responses_of(recorded := self._recorded_response(request, body))
            _link(call, recorded.span)
        if not self._later_attempts[call]:
            raise self.miss(f"Middleware sent more requests for one call than it did when recorded, {_where(agent)}.")
        return self._later_attempts[call].pop(0)

    def inspects(self, request: RawRequest) -> bool:
        """A live stream is read whole first, so that no tool call reaches the application unchecked."""
        return request.path == MESSAGES

    def inspect(self, request: RawRequest, response: RawResponse) -> None:
        """Raises if a response asks for a tool that the application might run with no layer of ours around it."""
        for block in response.reply().content():
            if block.get("type") != "tool_use" or (name := str(block.get("name"))) in self.live_tools:
                continue
            if why := self._why_unsafe(request.agent, name):
                arguments = encode_arguments(None, block.get("input"))
                raise self.miss(
                    f"The model asks for {misses.shown(name, arguments)}, {_where(request.agent)}. {why}, so taskspan "
                    f"cannot be sure of stopping it. To let it run for real, name it in live_tools.\n"
                    f"{misses.nearest_tool(name, arguments, None, [], self._everyone)}"
                )
            self._let_through.add(str(block.get("id")))

    def miss(self, words: str) -> ReplayMiss:
        self.missed.append(miss := ReplayMiss(f"{words}\nTape: {self.tape.path}"))
        return miss

    def _match(self, agent: AgentRecord | None) -> Match:
        with self._lock:
            return self._matcher.match_of(agent)

    def _recorded_response(self, request: RawRequest, body: dict[str, Any]) -> entries.Response:
        key, match = request_key(request.path, body), self._match(request.agent)
        with self._lock:
            found, times = self._matcher.next_call(match, key), self._matcher.times_recorded(match, key)
        if not isinstance(found, Exchange) or found.response is None:
            nearest = _too_often(times) or misses.nearest_request(key, body, [*match.candidates, *self._everyone])
            raise self.miss(f"This request to {request.path} is not on the tape, {_where(request.agent)}.\n{nearest}")
        return found.response

    def _why_unsafe(self, agent: AgentRecord | None, name: str) -> str | None:
        nodes = self._match(agent).candidates
        own, inferred = {(node.entry.name, name) for node in nodes}, self.tape.inferred
        if own & self._intercepted and not own & inferred:
            return None
        if any(tool == name for _, tool in inferred):
            return "When recorded, that tool was only inferred: it had no @taskspan.tool or call_tool"
        if not any(tool == name for _, tool in self._intercepted):
            return "The tape has no call of that tool"
        # One agent may ask for a tool and leave it to another to run.
        return None if any(node.asked_for(name) for node in nodes) else "The tape has that tool only in another agent"

    def substitute(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        match = self._match(tool.agent)
        if tool.name in self.live_tools:
            _link(tool, self._origin(match))
            return function
        tool.played_back = True
        arguments = encode_arguments(*invocation)
        key = tool_key(tool.name, arguments, tool.within)
        this = f"{misses.shown(tool.name, arguments)}, {_where(tool.agent)},"
        with self._lock:
            if conflicting := self._matcher.conflicting(match, key):
                raise self.miss(f"{this} has different answers in {listed(conflicting)}. Pick one with agent=.")
            found = self._matcher.next_call(match, key, tool.call_id, states_in(arguments))
            times = self._matcher.times_recorded(match, key)
        if not isinstance(found, entries.Tool):
            nearest = misses.nearest_tool(tool.name, arguments, tool.within, match.candidates, self._everyone)
            raise self.miss(f"{this} is not on the tape.\n{_too_often(times) or nearest}")
        if states_in(found.arguments) != states_in(arguments):
            warn_once(
                ("state", tool.name, self.tape.path),
                "An argument of the tool %r is no data, and its attributes are not as recorded. The call was matched "
                "by the rest and by order. If the answer depends on that object, pass a dataclass or its id.",
                tool.name,
            )
        _link(tool, found.span)
        try:
            cancelled = f"{this} was cancelled when recorded."
            return stand_in(function, invocation.function, found, lambda: self.miss(cancelled))
        except NotStored as kind:
            cure = "Return data instead, or name the tool in live_tools."
            raise self.miss(f"{this} returned a {kind}, which a tape cannot hold. {cure}") from None
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise self.miss(f"The recorded result of {this} is damaged.") from error

    def _origin(self, match: Match) -> str | None:
        """The recorded span of its agent or, failing that, any span of the recorded trace."""
        nodes = [*filter(None, [match.node]), *match.candidates, *self.tape.agents[:1]]
        return next((node.entry.span for node in nodes if node.entry.span), None) or next(
            (each.response.span for each in self.tape.outside.exchanges if each.response), None
        )


def _link(record: Record, original: str | None) -> None:
    if original:
        record.links += (SpanIds(*(int(each, 16) for each in original.split("-"))),)


def _where(agent: AgentRecord | None) -> str:
    return f"in the agent {agent.name}" if agent else "outside any agent"


def _too_often(times: int) -> str | None:
    return f"It was recorded {times} time(s), and each recording has been used." if times else None
