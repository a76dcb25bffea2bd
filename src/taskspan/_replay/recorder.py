"""Writes a tape as the run goes. Like all tracing, recording never raises into the application.

`new_tape` records to a file that the user names, and `tape_for_each_task` to a folder with a tape for each task.
"""

import hashlib
import itertools
import json
import os
import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import msgspec
from opentelemetry import context

from taskspan import semconv
from taskspan._base.guard import guarded, warn_once
from taskspan._content.choices import choice_in, withheld_tools
from taskspan._content.plain import plain
from taskspan._files.folder import Folder, append, make_private_folder
from taskspan._messages.history import shared_length
from taskspan._messages.reply import BROKEN, RawResponse
from taskspan._records.steps import AgentRecord, ModelRecord, Record, ToolRecord
from taskspan._replay.observer import Observer
from taskspan._replay.signatures import encode_arguments
from taskspan._replay.tape import entries, exceptions
from taskspan._replay.tape.secrets import NO_ORGANIZATION, UUID, without_keys, without_tokens
from taskspan._replay.tape.tape_folder import TAPES
from taskspan._replay.tape.values import encode
from taskspan._tracing import settings
from taskspan._tracing.hooks import COUNT_TOKENS, MESSAGES, Invocation, RawRequest
from taskspan._tracing.tools.results import ResultCollector
from taskspan._tracing.wrapping import traced

_RETRIED = (408, 409, 429)

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=plain).encode


class Recorder(Observer):
    """Writes a line for each agent, request, response and tool call.

    The lock makes ids unique, and puts each line after the lines that it refers to. A `shared` tape may have other
    writers, so its ids count from a random number.
    """

    def __init__(self, path: Path, append: Callable[[bytes], None], shared: bool = False) -> None:
        self.path = path
        self._append = append
        self._shared = shared
        # Reentrant, since a dropped stream ends its call from wherever the collector runs.
        self._lock = threading.RLock()
        self._process = None if shared else os.getpid()
        self._ids = itertools.count(1)
        self._agents: WeakKeyDictionary[AgentRecord, int] = WeakKeyDictionary()
        self._requests: WeakKeyDictionary[ModelRecord, int] = WeakKeyDictionary()
        self._parts: dict[bytes, int] = {}
        """The id of each part that has been written, by its digest."""

        self._last_request: dict[int | None, tuple[int, list[Any]]] = {}
        """The id and the messages of each agent's latest request."""

        self._inferred: set[tuple[int | None, str]] = set()
        self._organizations: set[str] = set()
        self._users: set[str] = set()
        self._withheld_tools: set[str] = set()

    @guarded
    def started(self, record: Record) -> None:
        self._update_header(record)
        if isinstance(record, AgentRecord):
            self._add_agent(record, encode(record.brief), record.within)
        elif isinstance(record, ModelRecord) and record.is_reported:
            warn_once(
                ("cannot tape", record.request.model),
                "The tape will not hold the calls to %s, which do not pass through the anthropic SDK. This task can be "
                "replayed only with a live model.",
                record.request.model,
            )
        elif isinstance(record, ModelRecord) and record.request.body:
            record.keeps_raw = True
            request = record.request
            hashes = {"prompt_hash": request.prompt_hash, "tools_hash": request.tools_hash}
            self._requests[record] = self._add_request(
                record.agent, MESSAGES, request.body, record.content_off, **hashes
            )

    @guarded
    def ended(self, record: Record) -> None:
        self._update_header(record)
        if isinstance(record, AgentRecord):
            agent = self._id_of(record)
            assert agent is not None
            raised = None
            if record.failure and isinstance(record.failure.cause, Exception):
                raised = exceptions.describe(record.failure.cause)
            self.write(entries.ResultLine(agent, encode(record.result), raised))
            self._last_request.pop(agent, None)
        elif isinstance(record, ModelRecord) and record in self._requests:
            self._add_response(self._requests.pop(record), record)
        elif isinstance(record, ToolRecord) and not record.is_intercepted:
            self._add_inferred(record)

    def substitute(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        """Return a wrapper that records the call. After a fault in recording, the tool runs unwrapped."""
        return self._recording(tool, invocation, function) or function

    def cannot_tape(self, source: str) -> None:
        warn_once(
            ("cannot tape", source),
            "The tape will not hold the calls of %s, which run in a child process. This task cannot be replayed.",
            source,
        )

    def inspects(self, request: RawRequest) -> bool:
        """Ask to see token counts, which are no model calls and so never reach `ended`."""
        return request.path == COUNT_TOKENS

    @guarded
    def inspect(self, request: RawRequest, response: RawResponse) -> None:
        """Write a token count, unless its response is of a kind that the SDK retries."""
        if request.body and response.body and response.status < 500 and response.status not in _RETRIED:
            self._note_organizations([response])
            content_off = choice_in(context.get_current()).ceiling == "off"
            number = self._add_request(request.agent, request.path, request.body, content_off)
            self.write(entries.ResponseLine(number, response.status, response.body))

    @guarded
    def _recording(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a tool's function, so that its line is written when the call ends."""
        arguments = encode_arguments(*invocation)
        agent = self._id_of(tool.agent)
        entry = entries.ToolLine(self._next_id(), tool.name, arguments, agent, tool.within, tool.call_id)
        entry.span = _span_name(tool)
        entry.in_withheld_tool = _is_in_withheld_tool(tool.agent, tool.content_off)
        # `call_tool` is the only layer that calls the very function which the application named.
        entry.dispatched = function is invocation.function
        return traced(function, lambda *_: _ToolRecording(self, entry))

    def _update_header(self, record: Record) -> None:
        """Name the step's user and the withheld tools, if they are new. Both can become known while a task runs."""
        agent = record if isinstance(record, AgentRecord) else record.agent
        if agent and agent.user_id and agent.user_id not in self._users:
            self._users.add(agent.user_id)
            self._put(header(user_id=agent.user_id))
        if withheld_tools != self._withheld_tools:
            self._withheld_tools = set(withheld_tools)
            self._put(header(withheld_tools=sorted(self._withheld_tools)))

    def _add_inferred(self, tool: ToolRecord) -> None:
        """Note, once for each agent, that a tool ran without a wrapper and so cannot be replayed."""
        if tool.agent and tool.name in tool.agent.declared_tools:
            # The framework answered the call without running the tool, and will do so again in a replay.
            return
        agent = self._id_of(tool.agent)
        is_new = (agent, tool.name) not in self._inferred
        if self.is_open and is_new and tool.source != semconv.TASKSPAN_TOOL_SOURCE_SERVER:
            self._inferred.add((agent, tool.name))
            self.write(entries.InferredLine(tool.name, agent))
            warn_once(
                ("inferred", tool.name, None if self._shared else self.path),
                "The tool %r was only inferred from the conversation, so a replay cannot answer it. Decorate it with "
                "@taskspan.tool or run it with taskspan.call_tool, or name it in live_tools when you replay.",
                tool.name,
            )

    def _add_request(
        self, record: AgentRecord | None, path: str, body: dict[str, Any], content_off: bool, **hashes: Any
    ) -> int:
        """Write a request and return its id. Messages that it shares with the agent's last request are not repeated."""
        fields = dict(without_tokens(body))
        messages = list(fields.pop("messages", None) or ())
        in_withheld_tool = _is_in_withheld_tool(record, content_off)
        with self._lock:
            agent = self._id_of(record)
            last_id, last_messages = self._last_request.get(agent, (None, []))
            shared = shared_length(last_messages, messages)
            parts: dict[str, int] = {}
            for name in ("system", "tools"):
                if name in fields:
                    parts[name] = self._part(fields.pop(name))
            new_messages = [self._part(message) for message in messages[shared:]]
            after = last_id if shared else None
            entry = entries.RequestLine(self._next_id(), path, fields, new_messages, parts, agent, after, shared)
            self.write(msgspec.structs.replace(entry, in_withheld_tool=in_withheld_tool, **hashes))
            # No later request may refer to one that a masked copy leaves out.
            if not in_withheld_tool:
                self._last_request[agent] = (entry.id, messages)
        return entry.id

    def _add_response(self, request: int, call: ModelRecord) -> None:
        """Write the responses of a model call. A call that ended with nothing to play again gets no line."""
        responses = _responses(call)
        self._note_organizations([attempt.raw for attempt in call.attempts if attempt.raw])
        if not responses:
            return
        last = responses.pop()
        if not (last.body or last.events or last.broken):
            return
        entry = entries.ResponseLine(request, last.status, last.body, last.events or None, last.broken)
        if call.reply:
            entry.model = call.reply.message.get("model")
        entry.cost_usd = call.cost_usd
        entry.span = _span_name(call)
        entry.earlier = [
            entries.RecordedAttempt(raw.status, raw.body, raw.events or None, raw.broken, raw.is_retried)
            for raw in responses
        ]
        self.write(entry)

    def _note_organizations(self, responses: list[RawResponse]) -> None:
        """Learn the organization ids that `write` must remove."""
        for response in responses:
            ids = set()
            if response.organization:
                ids.add(response.organization)
            if response.status >= 400:
                # A rate limit's message quotes the id, and may be passed on in a tool's result or an exception.
                ids.update(UUID.findall(response.body or ""))
            # The set is replaced and not changed, since another thread may be looping over it.
            self._organizations = self._organizations | ids

    def start_with(self, header: bytes) -> None:
        self._put(header, is_first=True)

    def write(self, entry: entries.Entry) -> None:
        """Append an entry, with each known organization id replaced."""
        line = as_line(entry)
        for organization in self._organizations:
            line = line.replace(organization.encode(), NO_ORGANIZATION.encode())
        self._put(line)

    def _put(self, line: bytes, is_first: bool = False) -> None:
        """Append a line. The first failure to write closes the recorder, with a warning."""
        with self._lock:
            try:
                if self.is_open:
                    if not is_first:
                        # The rest of a deleted tape would be unreadable, and out of retention's reach.
                        self.path.stat()
                    self._append(line)
            except OSError as error:
                # Later lines may refer to the lost one, so the tape ends here.
                self.is_open = False
                reason = error.strerror
                warn_once(("tape", self.path.parent, reason), "Recording to %s has stopped: %s", self.path, reason)

    def _next_id(self) -> int:
        """Return an unused id. On a shared tape, and after a fork, ids count from a random number."""
        with self._lock:
            if self._process != os.getpid():
                # Others may write to this tape too. The ids stay exact in any JSON reader.
                self._ids = itertools.count((secrets.randbits(24) + 1) << 28)
                self._process = os.getpid()
            return next(self._ids)

    def _id_of(self, agent: AgentRecord | None) -> int | None:
        """Return an agent's id on the tape. An agent that began before the recording gets its line now."""
        if agent is None:
            return None
        with self._lock:
            return self._agents.get(agent) or self._add_agent(agent, None, None)

    def _add_agent(self, agent: AgentRecord, brief: Any, within: str | None) -> int:
        """Write an agent's line, after the line of any ancestor that lacks one, and return its id."""
        with self._lock:
            parent = self._id_of(agent.agent)
            number = self._agents[agent] = self._next_id()
            entry = entries.AgentLine(number, agent.name, parent, within, agent.task_id, brief, _span_name(agent))
            inherited = agent.agent.sensitive if agent.agent else ()
            entry.sensitive = [value for value in agent.sensitive if value not in inherited]
            entry.frameworks = _frameworks_of(agent)
            entry.content_off = agent.content_off
            self.write(entry)
        return number

    def _part(self, value: Any) -> int:
        """Return the id of a message, a system prompt or a list of tools, and write it if it is new."""
        key = hashlib.sha256(_to_json(value).encode("utf-8", "surrogatepass")).digest()
        if key not in self._parts:
            self._parts[key] = self._next_id()
            self.write(entries.PartLine(self._parts[key], value))
        return self._parts[key]


class _ToolRecording(ResultCollector):
    """Completes a tool's line with the outcome of the call, and writes it."""

    def __init__(self, recorder: Recorder, entry: entries.ToolLine) -> None:
        super().__init__(context.get_current(), encode)
        self._recorder = recorder
        self._entry = entry

    @guarded
    def finish(self, result: object, error: BaseException | None) -> None:
        entry = self._entry
        entry.items = self.items() or None
        entry.result = encode(result)
        entry.deferred = self.is_deferred
        if isinstance(error, Exception):
            entry.raised = exceptions.describe(error)
        entry.cancelled = error is not None and not entry.raised
        self._recorder.write(entry)


def as_line(entry: entries.Entry) -> bytes:
    """Serialize an entry as one line of UTF-8, with API keys hidden."""
    # Not msgspec's encoder, which refuses a lone surrogate.
    text = without_keys(_to_json(msgspec.to_builtins(entry, enc_hook=plain)))
    return text.encode("utf-8", "backslashreplace") + b"\n"


def _is_in_withheld_tool(agent: AgentRecord | None, content_off: bool) -> bool:
    """Whether a tool turned content off for a step of `agent`. Where the agent has it off, its own line says so."""
    return content_off and not (agent and agent.content_off)


def _responses(call: ModelRecord) -> list[RawResponse]:
    """List the responses of the call's last try, and of each earlier try in which something was billed."""
    attempts = call.attempts
    if not any(attempt.raw for attempt in attempts) and call.reply and call.reply.complete:
        # Middleware may answer with no HTTP response at all.
        return [RawResponse(200, _to_json({**call.reply.message, "content": call.reply.content()}))]
    recorded_tries = {attempt.retry for attempt in attempts if attempt.reply or attempt is attempts[-1]}
    responses = []
    for attempt, following in itertools.zip_longest(attempts, attempts[1:]):
        response = attempt.raw or RawResponse(200, broken=_why_no_response(call, is_last=following is None))
        response.is_retried = following is not None and following.retry != attempt.retry
        if attempt.retry in recorded_tries:
            responses.append(response)
    return responses


def _why_no_response(call: ModelRecord, is_last: bool) -> str | None:
    """Return the `error.type` of an attempt that got no response. Only the last attempt's cause is known."""
    if not is_last:
        return "connection_error"
    if call.failure and call.failure.type in BROKEN:
        return call.failure.type
    return None


def _frameworks_of(agent: AgentRecord) -> list[str]:
    """List the frameworks of the setting, and the agent's own, which a replay may have turned on."""
    names = set(settings.active.frameworks if settings.active else ())
    if semconv.TASKSPAN_AGENT_FRAMEWORK in agent.attributes:
        names.add(agent.attributes[semconv.TASKSPAN_AGENT_FRAMEWORK])
    return sorted(names)


def _span_name(record: Record) -> str | None:
    """Name a step's span as `TRACE_ID-SPAN_ID`. Without a tracer provider a step has no span."""
    if not record.span:
        return None
    return f"{record.span.trace_id:032x}-{record.span.span_id:016x}"


def new_tape(path: Path, overwrite: bool) -> Recorder:
    """Create a tape that only its owner can read, and return its recorder."""
    make_private_folder(path.parent)
    if overwrite:
        # A new file, so that it is private whatever the old one was.
        path.unlink(missing_ok=True)
    try:
        os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    except FileExistsError:
        raise FileExistsError(f"{path} exists: choose another path, or pass overwrite=True") from None
    append(path, header())
    return Recorder(path, lambda lines: append(path, lines))


def tape_for_each_task(directory: Path) -> Callable[[AgentRecord], Recorder | None]:
    """Return a function that starts a tape in `directory` for a task.

    It gives `None` after a fault, and for a task with `content="off"`, since nobody asked for a tape of that very task.
    """
    folder = Folder(directory, TAPES)

    @guarded
    def begin(task: AgentRecord) -> Recorder | None:
        if task.content_off:
            return None
        # With no tracer provider there is no trace id.
        name = f"{task.span.trace_id:032x}" if task.span else secrets.token_hex(16)
        # Tasks that share a trace share its tape, even from several processes.
        recorder = Recorder(folder.path_of(name), lambda lines: folder.append(name, lines), shared=True)
        recorder.start_with(header())
        folder.sweep_if_due()
        return recorder

    return begin


def header(**more: object) -> bytes:
    """Return a tape's first line, with any further fields."""
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return json.dumps({entries.VERSION_KEY: entries.VERSION, "recorded_at": now, **more}).encode() + b"\n"
