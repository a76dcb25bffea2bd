"""Answers a run's calls from a tape."""

import difflib
import threading
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary

from taskspan._base.guard import guarded, warn_once
from taskspan._messages.reply import RawResponse
from taskspan._messages.request import Request, field
from taskspan._records.steps import AgentRecord, ModelRecord, Record, SpanIds, ToolRecord
from taskspan._replay import misses
from taskspan._replay.ignoring import without_ignored
from taskspan._replay.interception import InterceptionCheck
from taskspan._replay.matching import Match, Matcher
from taskspan._replay.misses import ReplayMiss
from taskspan._replay.observer import Observer
from taskspan._replay.options import ReplayOptions
from taskspan._replay.signatures import encode_arguments
from taskspan._replay.stubs import stand_in, stubbed, why_unfit
from taskspan._replay.tape import entries
from taskspan._replay.tape.keys import compared_request, fits_masked, request_key
from taskspan._replay.tape.reader import Call, RecordedExchange, Tape, listed, responses_of, tool_key
from taskspan._replay.tape.values import NotStored, encode, states_in, untagged, without_digests
from taskspan._tracing.hooks import MESSAGES, Invocation, Overrides, RawRequest


class Player(Observer):
    """Answers tool calls from a tape or a stub, and model calls too if the replay is offline.

    Only `live_tools` may run for real. So the player also checks each response, and refuses any that asks for a tool
    which taskspan might not intercept. Every miss is kept in `missed`. The lock guards the matcher, so that two
    threads never take the same recording.
    """

    def __init__(self, tape: Tape, options: ReplayOptions, *, agent: str | None, model_name: str | None = None) -> None:
        self.tape = tape
        self.offline = options.offline
        self.live_tools = frozenset(options.live_tools)
        self.missed: list[ReplayMiss] = []
        self.tool_names: set[str] = set()
        """The tools that this run has called, or offered to the model."""

        self._stubs = options.stubs
        self._ignore = options.ignore
        self._model_name = model_name
        self._picked = [] if agent is None else tape.pick(agent)
        self._matcher = Matcher(tape, self._picked)
        self._all_agents = [*tape.agents, tape.outside]
        self._interception = InterceptionCheck(tape, options.stubs)
        self._passed_on: set[str] = set()
        """Ids of `tool_use` blocks that were passed on because a wrapper should intercept them."""

        self._later_attempts: WeakKeyDictionary[ModelRecord, list[RawResponse]] = WeakKeyDictionary()
        """For each model call, the recorded responses that its further attempts will get."""

        self._lock = threading.RLock()
        if self.offline and not any(node.exchanges for node in self._all_agents):
            warn_once(
                ("no response", tape.path.absolute()),
                "The model is to be played from %s, but that tape has no model response. If the agent reaches its "
                "model in a way that taskspan does not see, those calls are live, and are billed.",
                tape.path,
            )

    @guarded
    def started(self, record: Record) -> None:
        """Find a new agent's candidates, and note the names of the run's tools."""
        if isinstance(record, AgentRecord):
            with self._lock:
                self._matcher.add(record, record.brief)
        elif isinstance(record, ToolRecord):
            self.tool_names.add(record.name)
        elif isinstance(record, ModelRecord):
            self.tool_names.update(_offered_tools(record.request))

    @guarded
    def ended(self, record: Record) -> None:
        """Link a span to its recorded agent, which is known by now, and report a tool that was not intercepted."""
        if isinstance(record, AgentRecord):
            _link(record, self._recorded_span(self._match(record)))
        elif isinstance(record, ModelRecord) and not self.offline:
            _link(record, self._recorded_span(self._match(record.agent)))
        elif isinstance(record, ToolRecord) and not record.is_intercepted and record.call_id in self._passed_on:
            # Only the tape says which tools can be stopped, and the code may have changed since.
            self.miss(
                f"The tool {record.name!r} may have run for real, {_where(record.agent)}: its result was sent to the "
                "model, but it did not pass through @taskspan.tool or call_tool. Add one of those, or name it in "
                "live_tools."
            )

    def unknown_names(self, also_known: Iterable[str] = ()) -> list[str]:
        """Return a warning for each name in `stubs` or `live_tools` that is no tool of the run or of the tape."""
        known = self.tool_names | self._interception.tools_on_tape() | set(also_known)
        warnings = []
        for argument, names in (("stubs", self._stubs), ("live_tools", self.live_tools)):
            for name in sorted(set(names) - known):
                warning = f"{name!r} is named in {argument}, but is no tool of this run."
                guesses = difflib.get_close_matches(name, known, 1)
                if guesses:
                    warning += f" Did you mean {guesses[0]!r}?"
                warnings.append(warning)
        return warnings

    def overrides(self, agent: AgentRecord | None) -> Overrides:
        """Change the model of the picked agent alone, and turn off retries if an offline tape holds none."""
        is_picked = agent is None or any(node in self._picked for node in self._match(agent).candidates)
        max_retries = 0 if self.offline and not self.tape.has_retries else None
        return Overrides(self._model_name if is_picked else None, max_retries)

    def respond(self, request: RawRequest) -> RawResponse | None:
        """Return the recorded response to this attempt, or `None` if the model is live."""
        path, body, agent, call = request
        if not self.offline:
            if body is not None:
                self._settle_by_request(agent, path, body)
            return None
        if body is None:
            raise self.miss(f"A tape holds no request to {path}, and an offline replay sends none.")
        if call is None:
            return responses_of(self._recorded_response(request, body))[0]
        call.played_back = True
        if call not in self._later_attempts:
            recorded = self._recorded_response(request, body)
            self._later_attempts[call] = responses_of(recorded)
            _link(call, recorded.span)
        if not self._later_attempts[call]:
            raise self.miss(f"Middleware sent more requests for one call than it did when recorded, {_where(agent)}.")
        return self._later_attempts[call].pop(0)

    def _settle_by_request(self, agent: AgentRecord | None, path: str, body: dict[str, Any]) -> None:
        """Use a live request that was also recorded to tell which of several candidates the agent stands for."""
        with self._lock:
            match = self._match(agent)
            if match.node is None and len(match.candidates) > 1:
                self._matcher.next_call(match, request_key(path, body))

    def cannot_tape(self, source: str) -> None:
        raise self.miss(
            f"A replay cannot stop the model calls or the tools of {source}, which run in a child process, so it was "
            "not started."
        )

    def inspects(self, request: RawRequest) -> bool:
        """A live stream is read whole first, so that no tool call reaches the application unchecked."""
        return request.path == MESSAGES

    def inspect(self, request: RawRequest, response: RawResponse) -> None:
        """Raise `ReplayMiss` if a response asks for a tool that the application might run without a wrapper."""
        for block in response.reply().content():
            name = str(block.get("name"))
            if block.get("type") != "tool_use" or name in self.live_tools:
                continue
            if request.agent and name in request.agent.declared_tools:
                continue
            candidates = self._match(request.agent).candidates
            why = self._interception.why_unsafe(candidates, name)
            if why:
                remedy = self._interception.remedy(candidates, name)
                arguments = encode_arguments(None, block.get("input"))
                raise self.miss(
                    f"The model asks for {misses.shown(name, arguments)}, {_where(request.agent)}. {why}, so taskspan "
                    f"cannot be sure of stopping it. {remedy} To let it run for real, name it in live_tools.\n"
                    f"{misses.nearest_tool(name, arguments, None, [], self._all_agents)}"
                )
            self._passed_on.add(str(block.get("id")))

    def miss(self, message: str) -> ReplayMiss:
        """Make a `ReplayMiss` for the caller to raise, and keep it for the end of the block."""
        miss = ReplayMiss(f"{message}\nTape: {self.tape.path}")
        self.missed.append(miss)
        return miss

    def _match(self, agent: AgentRecord | None) -> Match:
        with self._lock:
            return self._matcher.match_of(agent)

    def _recorded_response(self, request: RawRequest, body: dict[str, Any]) -> entries.ResponseLine:
        """Take the next recorded response to this request, or raise `ReplayMiss`."""
        key = request_key(request.path, body)
        match = self._match(request.agent)
        shape = (request.path, len(key.messages))

        def fits(call: Call) -> bool:
            if not isinstance(call, RecordedExchange) or (call.request.path, len(call.message_keys)) != shape:
                return False
            return self._fits(compared_request(call.body), compared_request(body))

        with self._lock:
            recording = self._matcher.next_call(match, key) or self._next_fitting(match, fits)
            times = self._matcher.times_recorded(match, key)
        if not isinstance(recording, RecordedExchange) or recording.response is None:
            agents = [*match.candidates, *self._all_agents]
            nearest = _too_often(times) or misses.nearest_request(request.path, body, agents, self._ignore)
            raise self.miss(f"This request to {request.path} is not on the tape, {_where(request.agent)}.\n{nearest}")
        return recording.response

    def _fits(self, recorded: Any, now: Any) -> bool:
        """Whether two values differ only in ignored text, and in what a masked tape has pseudonyms for."""
        recorded = without_ignored(recorded, self._ignore)
        now = without_ignored(now, self._ignore)
        if self.tape.is_masked:
            return fits_masked(recorded, now)
        return bool(recorded == now)

    def _next_fitting(self, match: Match, fits: Callable[[Call], bool]) -> Call | None:
        """Take the next call that `fits` accepts, for a call that has no exact recording.

        This applies only offline. A live model may ask about another date or another person, and must not be given the
        answer for the recorded one.
        """
        if not self.offline:
            return None
        if not self.tape.is_masked and not self._ignore:
            return None
        for node in match.candidates:
            for key, repeats in node.calls.items():
                if not fits(repeats[0]):
                    continue
                call = self._matcher.next_call(match, key)
                if call:
                    return call
        return None

    def substitute(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return what runs for a tool call: the real function of a live tool, else its recording, else its stub."""
        match = self._match(tool.agent)
        if tool.name in self.live_tools:
            _link(tool, self._recorded_span(match))
            return function
        tool.played_back = True
        arguments = encode_arguments(*invocation)
        call_text = f"{misses.shown(tool.name, arguments)}, {_where(tool.agent)},"
        recording, times = self._recorded_tool(tool, invocation, arguments, call_text)
        # A stub that calls its own tool would otherwise call itself without end.
        has_stub = tool.name in self._stubs and tool.within != tool.name
        if has_stub and (recording is None or recording.cancelled):
            return self._stub(tool, invocation, function, call_text)
        if recording is None:
            nearest = misses.nearest_tool(tool.name, arguments, tool.within, match.candidates, self._all_agents)
            remedy = "A stub must not call the tool." if tool.name in self._stubs else misses.stub_hint(tool.name)
            raise self.miss(f"{call_text} is not on the tape.\n{_too_often(times) or nearest}\n{remedy}")
        if states_in(recording.arguments) != states_in(arguments):
            # Only the warning tells the user, since a client's or a connection's state varies from run to run.
            warn_once(
                ("state", tool.name, self.tape.path),
                "An argument of the tool %r is no data, and its attributes are not as recorded. The call was matched "
                "by the rest and by order. If the answer depends on that object, pass a dataclass or its id.",
                tool.name,
            )
        _link(tool, recording.span)
        try:
            cancelled = f"{call_text} was cancelled when recorded."
            return stand_in(function, invocation.function, recording, lambda: self.miss(cancelled))
        except NotStored as kind:
            if has_stub:
                return self._stub(tool, invocation, function, call_text)
            remedy = "Return data instead, give the tool a stub, or name it in live_tools."
            raise self.miss(f"{call_text} returned a {kind}, which a tape cannot hold. {remedy}") from None
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise self.miss(f"The recorded result of {call_text} is damaged.") from error

    def _recorded_tool(
        self, tool: ToolRecord, invocation: Invocation, arguments: Any, call_text: str
    ) -> tuple[entries.ToolLine | None, int]:
        """Take the next recording of the call, and count how many recordings there are in all."""
        match = self._match(tool.agent)
        key = tool_key(tool.name, arguments, tool.within)
        # A tape that was made from a trace also has the arguments that repeat a default.
        with_defaults = tool_key(tool.name, encode(invocation.arguments), tool.within)
        # A masked tape keeps no digest of an opaque argument, since it may be that of a secret.
        masked_arguments = without_digests(arguments)
        as_masked = tool_key(tool.name, masked_arguments, tool.within) if self.tape.is_masked else key

        def fits(call: Call) -> bool:
            if not isinstance(call, entries.ToolLine) or (call.name, call.within) != (tool.name, tool.within):
                return False
            recorded = untagged(call.arguments)
            return self._fits(recorded, untagged(arguments)) or self._fits(recorded, untagged(masked_arguments))

        with self._lock:
            conflicting = self._matcher.conflicting(match, key)
            if conflicting:
                raise self.miss(f"{call_text} has different answers in {listed(conflicting)}. Pick one with agent=.")
            recording = (
                self._matcher.next_call(match, key, tool.call_id, states_in(arguments))
                or self._matcher.next_call(match, with_defaults)
                or self._matcher.next_call(match, as_masked, tool.call_id)
                or self._next_fitting(match, fits)
            )
            times = self._matcher.times_recorded(match, key)
        if not isinstance(recording, entries.ToolLine):
            return None, times
        return recording, times

    def _stub(self, tool: ToolRecord, invocation: Invocation, function: Any, call_text: str) -> Callable[..., Any]:
        """Return the tool's stub in the form of `function`, or raise `ReplayMiss` if the arguments do not fit."""
        stub = self._stubs[tool.name]
        why = why_unfit(stub, invocation.arguments)
        if why:
            raise self.miss(f"{call_text} is not on the tape, and its stub cannot take those arguments: {why}.")
        _link(tool, self._recorded_span(self._match(tool.agent)))
        recorded = (call for node in self._all_agents for call in node.tools)
        is_awaited = any(call.name == tool.name and call.deferred for call in recorded)
        return stubbed(function, stub, invocation.arguments, is_awaited)

    def _recorded_span(self, match: Match) -> str | None:
        """Return the span of the matched agent or, failing that, any span of the recorded trace."""
        for node in (match.node, *match.candidates, *self.tape.agents[:1]):
            if node and node.entry.span:
                return node.entry.span
        for exchange in self.tape.outside.exchanges:
            if exchange.response:
                return exchange.response.span
        return None


def _link(record: Record, original: str | None) -> None:
    """Link a step to the recorded span, which is given as `TRACE_ID-SPAN_ID`."""
    if original:
        trace_id, span_id = original.split("-")
        record.links += (SpanIds(int(trace_id, 16), int(span_id, 16)),)


def _offered_tools(request: Request) -> list[str]:
    names = [field(tool, "name") for tool in request.tools]
    return [name for name in names if isinstance(name, str)]


def _where(agent: AgentRecord | None) -> str:
    return f"in the agent {agent.name}" if agent else "outside any agent"


def _too_often(times: int) -> str | None:
    """Explain the miss of a call that the tape holds `times` times. With no recording, the cause is another."""
    if not times:
        return None
    return f"It was recorded {times} time(s), and each recording has been used."
