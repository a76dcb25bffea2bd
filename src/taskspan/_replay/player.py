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
from taskspan._replay.matching import Match, Matcher
from taskspan._replay.misses import ReplayMiss
from taskspan._replay.observer import Observer
from taskspan._replay.options import ReplayOptions
from taskspan._replay.signatures import encode_arguments
from taskspan._replay.stubs import stand_in, stubbed, why_unfit
from taskspan._replay.tape import entries
from taskspan._replay.tape.keys import compared_request, fits_masked, request_key
from taskspan._replay.tape.reader import Call, RecordedExchange, Tape, listed, responses_of, tool_key
from taskspan._replay.tape.values import NotStored, encode, states_in, untagged
from taskspan._tracing import hooks
from taskspan._tracing.context import current_scope
from taskspan._tracing.hooks import MESSAGES, Invocation, Overrides, RawRequest


class Player(Observer):
    def __init__(self, tape: Tape, options: ReplayOptions, *, agent: str | None, model_name: str | None = None) -> None:
        self.tape = tape
        self.offline = options.offline
        self.live_tools = frozenset(options.live_tools)
        self.missed: list[ReplayMiss] = []
        self.tool_names: set[str] = set()
        """The tools that this run has called, or offered to the model."""

        self._stubs = options.stubs
        self._model_name = model_name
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
        elif isinstance(record, ToolRecord):
            self.tool_names.add(record.name)
        elif isinstance(record, ModelRecord):
            self.tool_names.update(_offered(record.request))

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
                "model, but it did not pass through @taskspan.tool or call_tool. Add one of those, or name it in "
                "live_tools."
            )

    def unknown_names(self, also_known: Iterable[str] = ()) -> list[str]:
        """A warning for each name in `stubs` or `live_tools` that is no tool of the run or of the tape."""
        known = {*self.tool_names, *also_known, *(name for _, name in self._intercepted | self.tape.inferred)}
        warnings = []
        for argument, names in (("stubs", self._stubs), ("live_tools", self.live_tools)):
            for name in sorted(set(names) - known):
                guess = "".join(f" Did you mean {each!r}?" for each in difflib.get_close_matches(name, known, 1))
                warnings.append(f"{name!r} is named in {argument}, but is no tool of this run.{guess}")
        return warnings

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

    def cannot_tape(self, source: str) -> None:
        raise self.miss(
            f"A replay cannot stop the model calls or the tools of {source}, which run in a child process, so it was "
            "not started."
        )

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
                    f"cannot be sure of stopping it. {self._remedy(request.agent, name)} To let it run for real, "
                    "name it in live_tools.\n"
                    f"{misses.nearest_tool(name, arguments, None, [], self._everyone)}"
                )
            self._let_through.add(str(block.get("id")))

    def miss(self, words: str) -> ReplayMiss:
        self.missed.append(miss := ReplayMiss(f"{words}\nTape: {self.tape.path}"))
        return miss

    def _match(self, agent: AgentRecord | None) -> Match:
        with self._lock:
            return self._matcher.match_of(agent)

    def _recorded_response(self, request: RawRequest, body: dict[str, Any]) -> entries.ResponseLine:
        key, match = request_key(request.path, body), self._match(request.agent)
        shape = (request.path, len(key.messages))

        def fits(call: Call) -> bool:
            if not isinstance(call, RecordedExchange) or (call.request.path, len(call.message_keys)) != shape:
                return False
            return fits_masked(compared_request(call.body), compared_request(body))

        with self._lock:
            found = self._matcher.next_call(match, key) or self._next_masked(match, fits)
            times = self._matcher.times_recorded(match, key)
        if not isinstance(found, RecordedExchange) or found.response is None:
            nearest = _too_often(times) or misses.nearest_request(key, body, [*match.candidates, *self._everyone])
            raise self.miss(f"This request to {request.path} is not on the tape, {_where(request.agent)}.\n{nearest}")
        return found.response

    def _next_masked(self, match: Match, fits: Callable[[Call], bool]) -> Call | None:
        """Only with the model played too: a live one may make up a value, which no pseudonym stands for."""
        if not (self.offline and self.tape.is_masked):
            return None
        keys = (key for node in match.candidates for key, calls in node.calls.items() if fits(calls[0]))
        return next(filter(None, (self._matcher.next_call(match, key) for key in keys)), None)

    def _can_stub(self, agent: AgentRecord | None, name: str) -> bool:
        """Whether a tool that the tape does not vouch for will reach `substitute`."""
        loop = current_scope().loop
        if name in hooks.decorated_tools or (loop and loop.intercepts(name)):
            return True
        # An agent that ran all of its tools with `call_tool` has a loop that does so for any tool.
        recorded = [tool for node in self._match(agent).candidates for tool in node.tools if not tool.within]
        return bool(recorded) and all(tool.dispatched for tool in recorded) and not self.tape.inferred

    def _remedy(self, agent: AgentRecord | None, name: str) -> str:
        if self._can_stub(agent, name):
            return misses.stub_hint(name)
        needs = "Its stub can answer only if the tool is decorated with @taskspan.tool."
        return needs if name in self._stubs else f"{misses.stub_hint(name)} {needs}"

    def _why_unsafe(self, agent: AgentRecord | None, name: str) -> str | None:
        if name in self._stubs and self._can_stub(agent, name):
            return None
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
        this = f"{misses.shown(tool.name, arguments)}, {_where(tool.agent)},"
        found, times = self._recorded_tool(tool, invocation, arguments, this)
        # A stub that calls its own tool would otherwise call itself without end.
        has_stub = tool.name in self._stubs and tool.within != tool.name
        if has_stub and (found is None or found.cancelled):
            return self._stub(tool, invocation, function, this)
        if found is None:
            nearest = misses.nearest_tool(tool.name, arguments, tool.within, match.candidates, self._everyone)
            remedy = "A stub must not call the tool." if tool.name in self._stubs else misses.stub_hint(tool.name)
            raise self.miss(f"{this} is not on the tape.\n{_too_often(times) or nearest}\n{remedy}")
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
            if has_stub:
                return self._stub(tool, invocation, function, this)
            remedy = "Return data instead, give the tool a stub, or name it in live_tools."
            raise self.miss(f"{this} returned a {kind}, which a tape cannot hold. {remedy}") from None
        except (ValueError, TypeError, LookupError, ArithmeticError) as error:
            raise self.miss(f"The recorded result of {this} is damaged.") from error

    def _recorded_tool(
        self, tool: ToolRecord, invocation: Invocation, arguments: Any, this: str
    ) -> tuple[entries.ToolLine | None, int]:
        """Gives the next recording of the call, and how many there are in all."""
        match, key = self._match(tool.agent), tool_key(tool.name, arguments, tool.within)
        # A tape that was made from a trace also has the arguments that repeat a default.
        with_defaults = tool_key(tool.name, encode(invocation.arguments), tool.within)

        def fits(call: Call) -> bool:
            if not isinstance(call, entries.ToolLine) or (call.name, call.within) != (tool.name, tool.within):
                return False
            return fits_masked(untagged(call.arguments), untagged(arguments))

        with self._lock:
            if conflicting := self._matcher.conflicting(match, key):
                raise self.miss(f"{this} has different answers in {listed(conflicting)}. Pick one with agent=.")
            found = (
                self._matcher.next_call(match, key, tool.call_id, states_in(arguments))
                or self._matcher.next_call(match, with_defaults)
                or self._next_masked(match, fits)
            )
            return found if isinstance(found, entries.ToolLine) else None, self._matcher.times_recorded(match, key)

    def _stub(self, tool: ToolRecord, invocation: Invocation, function: Any, this: str) -> Callable[..., Any]:
        stub = self._stubs[tool.name]
        if why := why_unfit(stub, invocation.arguments):
            raise self.miss(f"{this} is not on the tape, and its stub cannot take those arguments: {why}.")
        _link(tool, self._origin(self._match(tool.agent)))
        is_awaited = any(each.deferred for node in self._everyone for each in node.tools if each.name == tool.name)
        return stubbed(function, stub, invocation.arguments, is_awaited)

    def _origin(self, match: Match) -> str | None:
        """The recorded span of its agent or, failing that, any span of the recorded trace."""
        nodes = [*filter(None, [match.node]), *match.candidates, *self.tape.agents[:1]]
        return next((node.entry.span for node in nodes if node.entry.span), None) or next(
            (each.response.span for each in self.tape.outside.exchanges if each.response), None
        )


def _link(record: Record, original: str | None) -> None:
    if original:
        record.links += (SpanIds(*(int(each, 16) for each in original.split("-"))),)


def _offered(request: Request) -> list[str]:
    return [name for tool in request.tools if isinstance(name := field(tool, "name"), str)]


def _where(agent: AgentRecord | None) -> str:
    return f"in the agent {agent.name}" if agent else "outside any agent"


def _too_often(times: int) -> str | None:
    return f"It was recorded {times} time(s), and each recording has been used." if times else None
