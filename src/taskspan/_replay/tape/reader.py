"""A tape, read into memory as a tree of agents."""

import json
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from taskspan._base.guard import log
from taskspan._messages.reply import RawResponse
from taskspan._replay.tape import entries
from taskspan._replay.tape.keys import message_key, request_key, value_key
from taskspan._replay.tape.values import untagged

MAX_BYTES = 512 * 2**20


class TapeError(ValueError):
    """The file is no tape that this version can play."""


@dataclass(eq=False)
class RecordedExchange:
    """A request with its whole body restored, and its response if one was recorded."""

    request: entries.RequestLine
    body: dict[str, Any]
    message_keys: tuple[str, ...]
    response: entries.ResponseLine | None = None


Call = entries.ToolLine | RecordedExchange


@dataclass(eq=False)
class RecordedAgent:
    """One recorded run of an agent."""

    entry: entries.AgentLine
    parent: "RecordedAgent | None" = None
    label: str = ""
    """Its name, with `#2` if it is the second of several."""

    brief_key: str = "null"
    result: entries.ResultLine | None = None
    children: list["RecordedAgent"] = field(default_factory=list)
    calls: dict[Hashable, list[Call]] = field(default_factory=dict)
    """The repeats of each call, in order."""

    @property
    def tools(self) -> list[entries.ToolLine]:
        """The agent's tool calls, in order of start."""
        calls = (call for call in self._all_calls() if isinstance(call, entries.ToolLine))
        return sorted(calls, key=lambda call: call.id)

    @property
    def exchanges(self) -> list[RecordedExchange]:
        """The agent's requests that got a response, in order of start."""
        calls = (call for call in self._all_calls() if isinstance(call, RecordedExchange))
        return sorted(calls, key=lambda call: call.request.id)

    def _all_calls(self) -> Iterator[Call]:
        for repeats in self.calls.values():
            yield from repeats

    def asked_for(self, tool: str) -> bool:
        """Whether any response to this agent asked for the tool."""
        for exchange in self.exchanges:
            if not exchange.response:
                continue
            for response in responses_of(exchange.response):
                if any(block.get("name") == tool for block in response.reply().outline):
                    return True
        return False

    def and_below(self) -> Iterator["RecordedAgent"]:
        """Yield this agent and all of its subagents, depth first."""
        waiting = [self]
        while waiting:
            node = waiting.pop()
            yield node
            waiting += reversed(node.children)


def _id_of(call: Call) -> int:
    if isinstance(call, entries.ToolLine):
        return call.id
    return call.request.id


def responses_of(recorded: entries.ResponseLine) -> list[RawResponse]:
    """List the response of each attempt of a call, in order."""
    earlier = [
        RawResponse(attempt.status, attempt.body, attempt.events or [], attempt.broken, is_retried=attempt.retried)
        for attempt in recorded.earlier
    ]
    return [*earlier, RawResponse(recorded.status, recorded.body, recorded.events or [], recorded.broken)]


def tool_key(name: str, arguments: Any, within: str | None) -> Hashable:
    """Identify a tool call by its name, its encoded arguments and the tool inside which it was made."""
    return (name, value_key(arguments), within)


def agent_labels(names: list[str]) -> list[str]:
    """A label for each agent, in order of start: its name, with a number such as `#2` if several have that name."""
    totals = Counter(names)
    seen: Counter[str] = Counter()
    labels = []
    for name in names:
        seen[name] += 1
        labels.append(f"{name}#{seen[name]}" if totals[name] > 1 else name)
    return labels


def is_label(typed: str, label: str) -> bool:
    """Whether a user means this label. The only agent of a name is also the first of that name."""
    return typed in (label, f"{label}#1")


class Tape:
    """A whole tape in memory. Raises `TapeError` if the file is no tape, is damaged or is too large or too new.

    The calls that ran in no agent belong to `outside`, which is not among `agents`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.outside = RecordedAgent(entries.AgentLine(0, ""), label="outside any agent")
        self.agents: list[RecordedAgent] = []
        self.inferred: set[tuple[str, str]] = set()
        """The names of an agent and of a tool that it ran without a wrapper."""

        self.has_retries = False
        """Whether the SDK started any call over after a response that was billed."""

        self.is_masked = False
        self.withheld_tools: set[str] = set()
        self.lines: list[entries.Entry] = []
        self._by_id: dict[int | None, RecordedAgent] = {None: self.outside}
        self._parts: dict[int, tuple[Any, str]] = {}
        """The value and the message key of each part, by id."""

        self._exchanges: dict[int, RecordedExchange] = {}
        self._read()
        labels = agent_labels([node.entry.name for node in self.agents])
        for node, label in zip(self.agents, labels, strict=True):
            node.label = label
        for node in self._by_id.values():
            for calls in node.calls.values():
                # A call's line is written when the call ends, but repeats are played in order of start.
                calls.sort(key=_id_of)

    def pick(self, name: str) -> list[RecordedAgent]:
        """Return the agents of that name, or else the agent of that label."""
        agents = [node for node in self.agents if node.entry.name == name]
        if not agents:
            agents = [node for node in self.agents if is_label(name, node.label)]
        if not agents:
            raise TapeError(f"{self.path} has no agent {name!r}; it has {listed(self.agents)}")
        return agents

    def _read(self) -> None:
        """Read every line. A header may appear again further down, since several tasks can share a tape."""
        if self.path.stat().st_size > MAX_BYTES:
            raise TapeError(f"{self.path} is over {MAX_BYTES >> 20} MB, the limit for a tape")
        is_tape = False
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if not line.strip():
                    continue
                try:
                    data = json.loads(line)
                except (ValueError, RecursionError):
                    data = None
                if isinstance(data, dict) and entries.VERSION_KEY in data:
                    is_tape = self._check_version(data[entries.VERSION_KEY])
                    self.is_masked = self.is_masked or data.get("masked") is True
                    if is_tape:
                        self._add_header(data, number)
                elif not is_tape:
                    break
                elif data is None and not line.endswith(b"\n"):
                    log.warning("%s: line %d is cut short, as by a crash, and is left out", self.path, number)
                else:
                    self._add_line(data, number)
        if not is_tape:
            raise TapeError(
                f'{self.path} is not a tape, which is UTF-8 JSON Lines that starts with {{"{entries.VERSION_KEY}": 1'
            )

    def _check_version(self, version: object) -> bool:
        """Whether a header has the version that this code reads. A newer version raises `TapeError`."""
        if type(version) is int and version > entries.VERSION:
            raise TapeError(
                f"{self.path} is a tape of version {version}, newer than this taskspan reads ({entries.VERSION}): "
                "upgrade taskspan"
            )
        return version == entries.VERSION

    def _add_header(self, data: Any, number: int) -> None:
        try:
            self.withheld_tools.update(msgspec.convert(data, entries.Header).withheld_tools)
        except msgspec.ValidationError as error:
            raise TapeError(f"{self.path} is damaged at line {number}: {error}") from None

    def _add_line(self, data: Any, number: int) -> None:
        try:
            self._add(msgspec.convert(data, entries.Entry))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            if not data:
                why = "it is not JSON"
            elif isinstance(error, LookupError):
                why = "it refers to something that is missing"
            else:
                why = str(error)
            raise TapeError(f"{self.path} is damaged at line {number}: {why}") from None

    def _add(self, entry: entries.Entry) -> None:
        """Index one line. Values pass through `untagged` only so that damage shows now, with its line number."""
        self.lines.append(entry)
        match entry:
            case entries.AgentLine():
                parent = None if entry.parent is None else self._by_id[entry.parent]
                node = self._by_id[entry.id] = RecordedAgent(entry, parent, brief_key=value_key(entry.brief))
                self.agents.append(node)
                if parent:
                    parent.children.append(node)
            case entries.ResultLine():
                untagged(entry.result)
                self._by_id[entry.agent].result = entry
            case entries.ToolLine():
                untagged([entry.result, entry.items])
                key = tool_key(entry.name, entry.arguments, entry.within)
                self._by_id[entry.agent].calls.setdefault(key, []).append(entry)
            case entries.InferredLine():
                self.inferred.add((self._by_id[entry.agent].entry.name, entry.name))
            case entries.PartLine():
                self._parts[entry.id] = (entry.value, message_key(entry.value))
            case entries.RequestLine():
                self._exchanges[entry.id] = self._restore(entry)
            case entries.ResponseLine():
                exchange = self._exchanges[entry.request]
                exchange.response = entry
                self.has_retries = self.has_retries or any(attempt.retried for attempt in entry.earlier)
                key = request_key(exchange.request.path, exchange.body, exchange.message_keys)
                self._by_id[exchange.request.agent].calls.setdefault(key, []).append(exchange)

    def _restore(self, request: entries.RequestLine) -> RecordedExchange:
        """Restore a request's body from its parts and from the request that it continues."""
        new_parts = [self._parts[number] for number in request.messages]
        messages = [message for message, _ in new_parts]
        keys = tuple(key for _, key in new_parts)
        if request.after is not None:
            earlier = self._exchanges[request.after]
            messages = earlier.body["messages"][: request.shared] + messages
            keys = earlier.message_keys[: request.shared] + keys
        parts = {name: self._parts[number][0] for name, number in request.parts.items()}
        return RecordedExchange(request, {**request.fields, **parts, "messages": messages}, keys)


def listed(nodes: list[RecordedAgent]) -> str:
    """Name the first ten agents for a message, and count the rest."""
    text = ", ".join(node.label for node in nodes[:10])
    if len(nodes) > 10:
        text += f" and {len(nodes) - 10} more"
    return text or "none"
