"""Writes a tape as the run goes. Like all tracing, it never raises into the application.

Where a recorder's lines go: a file that the user names, or a folder with a tape for each task.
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
from taskspan._tracing.hooks import COUNT_TOKENS, MESSAGES, Invocation, RawRequest
from taskspan._tracing.tools.results import ResultCollector
from taskspan._tracing.wrapping import traced

_RETRIED = (408, 409, 429)

_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=plain).encode


class Recorder(Observer):
    def __init__(self, path: Path, append: Callable[[bytes], None], shared: bool = False) -> None:
        self.path, self._append, self._shared = path, append, shared
        # Reentrant, since a dropped stream ends its call from wherever the collector runs.
        self._lock = threading.RLock()
        self._process = None if shared else os.getpid()
        self._ids = itertools.count(1)
        self._agents: WeakKeyDictionary[AgentRecord, int] = WeakKeyDictionary()
        self._requests: WeakKeyDictionary[ModelRecord, int] = WeakKeyDictionary()
        self._parts: dict[bytes, int] = {}
        self._last_request: dict[int | None, tuple[int, list[Any]]] = {}
        self._inferred: set[tuple[int | None, str]] = set()
        self._organizations: set[str] = set()

    @guarded
    def started(self, record: Record) -> None:
        if isinstance(record, AgentRecord):
            self._add_agent(record, encode(record.brief), record.within)
        elif isinstance(record, ModelRecord) and record.request.body:
            request, record.keeps_raw = record.request, True
            hashes = {"prompt_hash": request.prompt_hash, "tools_hash": request.tools_hash}
            self._requests[record] = self._add_request(record.agent, MESSAGES, request.body, **hashes)

    @guarded
    def ended(self, record: Record) -> None:
        if isinstance(record, AgentRecord) and (agent := self._id_of(record)):
            error = record.failure.cause if record.failure else None
            raised = exceptions.describe(error) if isinstance(error, Exception) else None
            self.write(entries.ResultLine(agent, encode(record.result), raised))
            self._last_request.pop(agent, None)
        elif isinstance(record, ModelRecord) and record in self._requests:
            self._add_response(self._requests.pop(record), record)
        elif isinstance(record, ToolRecord) and not record.is_intercepted:
            self._add_inferred(record)

    def substitute(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        return self._recording(tool, invocation, function) or function

    def cannot_tape(self, source: str) -> None:
        warn_once(
            ("cannot tape", source),
            "The tape will not hold the calls of %s, which run in a child process. This task cannot be replayed.",
            source,
        )

    def inspects(self, request: RawRequest) -> bool:
        """A token count is no model call, so it has no record to end."""
        return request.path == COUNT_TOKENS

    @guarded
    def inspect(self, request: RawRequest, response: RawResponse) -> None:
        if request.body and response.body and response.status < 500 and response.status not in _RETRIED:
            self._note_organizations([response])
            number = self._add_request(request.agent, request.path, request.body)
            self.write(entries.ResponseLine(number, response.status, response.body))

    @guarded
    def _recording(self, tool: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
        arguments, agent = encode_arguments(*invocation), self._id_of(tool.agent)
        entry = entries.ToolLine(self._next_id(), tool.name, arguments, agent, tool.within, tool.call_id)
        # `call_tool` is the only layer that calls the very function which the application named.
        entry.span, entry.dispatched = _span_name(tool), function is invocation.function
        return traced(function, lambda *_: _ToolRecording(self, entry))

    def _add_inferred(self, tool: ToolRecord) -> None:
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

    def _add_request(self, record: AgentRecord | None, path: str, body: dict[str, Any], **hashes: Any) -> int:
        fields = dict(without_tokens(body))
        messages = list(fields.pop("messages", None) or ())
        with self._lock:
            agent = self._id_of(record)
            after, earlier = self._last_request.get(agent, (None, []))
            shared = shared_length(earlier, messages)
            parts: dict[str, int] = {
                name: self._part(fields.pop(name)) for name in ("system", "tools") if name in fields
            }
            own = [self._part(message) for message in messages[shared:]]
            entry = entries.RequestLine(
                self._next_id(), path, fields, own, parts, agent, after if shared else None, shared
            )
            self.write(msgspec.structs.replace(entry, **hashes))
            self._last_request[agent] = (entry.id, messages)
        return entry.id

    def _add_response(self, request: int, call: ModelRecord) -> None:
        responses = _responses(call)
        self._note_organizations([attempt.raw for attempt in call.attempts if attempt.raw])
        if not responses or not ((last := responses.pop()).body or last.events or last.broken):
            return
        entry = entries.ResponseLine(request, last.status, last.body, last.events or None, last.broken)
        entry.model = call.reply.message.get("model") if call.reply else None
        entry.cost_usd, entry.span = call.cost_usd, _span_name(call)
        entry.earlier = [
            entries.RecordedAttempt(each.status, each.body, each.events or None, each.broken, each.is_retried)
            for each in responses
        ]
        self.write(entry)

    def _note_organizations(self, responses: list[RawResponse]) -> None:
        for response in responses:
            # A rate limit's message quotes the id, and may be passed on in a tool's result or an exception.
            quoted = UUID.findall(response.body or "") if response.status >= 400 else []
            self._organizations = self._organizations | {each for each in (response.organization, *quoted) if each}

    def start_with(self, header: bytes) -> None:
        self._put(header, is_first=True)

    def write(self, entry: entries.Entry) -> None:
        line = as_line(entry)
        for organization in self._organizations:
            line = line.replace(organization.encode(), NO_ORGANIZATION.encode())
        self._put(line)

    def _put(self, line: bytes, is_first: bool = False) -> None:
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
        with self._lock:
            if self._process != os.getpid():
                # Others may write to this tape too. The ids stay exact in any JSON reader.
                self._process, self._ids = os.getpid(), itertools.count((secrets.randbits(24) + 1) << 28)
            return next(self._ids)

    def _id_of(self, agent: AgentRecord | None) -> int | None:
        """An agent that began before the recording gets its line when it first does something."""
        with self._lock:
            return (self._agents.get(agent) or self._add_agent(agent, None, None)) if agent else None

    def _add_agent(self, agent: AgentRecord, brief: Any, within: str | None) -> int:
        with self._lock:
            parent = self._id_of(agent.agent)
            number = self._agents[agent] = self._next_id()
            entry = entries.AgentLine(number, agent.name, parent, within, agent.task_id, brief, _span_name(agent))
            entry.sensitive = [each for each in agent.sensitive if not (agent.agent and each in agent.agent.sensitive)]
            self.write(entry)
        return number

    def _part(self, value: Any) -> int:
        key = hashlib.sha256(_to_json(value).encode("utf-8", "surrogatepass")).digest()
        if key not in self._parts:
            self._parts[key] = self._next_id()
            self.write(entries.PartLine(self._parts[key], value))
        return self._parts[key]


class _ToolRecording(ResultCollector):
    def __init__(self, recorder: Recorder, entry: entries.ToolLine) -> None:
        super().__init__(context.get_current(), encode)
        self._recorder, self._entry = recorder, entry

    @guarded
    def finish(self, result: object, error: BaseException | None) -> None:
        entry = self._entry
        entry.items = self.items() or None
        entry.result, entry.deferred = encode(result), self.is_deferred
        if isinstance(error, Exception):
            entry.raised = exceptions.describe(error)
        entry.cancelled = error is not None and not entry.raised
        self._recorder.write(entry)


def as_line(entry: entries.Entry) -> bytes:
    # Not msgspec's encoder, which refuses a lone surrogate.
    text = without_keys(_to_json(msgspec.to_builtins(entry, enc_hook=plain)))
    return text.encode("utf-8", "backslashreplace") + b"\n"


def _responses(call: ModelRecord) -> list[RawResponse]:
    """Those of the call's last try, and of each earlier try in which something was billed."""
    attempts = call.attempts
    if not any(each.raw for each in attempts) and call.reply and call.reply.complete:
        # Middleware may answer with no HTTP response at all.
        return [RawResponse(200, _to_json({**call.reply.message, "content": call.reply.content()}))]
    tries = {each.retry for each in attempts if each.reply or each is attempts[-1]}
    responses = []
    for attempt, following in itertools.zip_longest(attempts, attempts[1:]):
        failure = "connection_error" if following else call.failure and call.failure.type
        response = attempt.raw or RawResponse(200, broken=failure if failure in BROKEN else None)
        response.is_retried = following is not None and following.retry != attempt.retry
        if attempt.retry in tries:
            responses.append(response)
    return responses


def _span_name(record: Record) -> str | None:
    return f"{record.span.trace_id:032x}-{record.span.span_id:016x}" if record.span else None


def new_tape(path: Path, overwrite: bool) -> Recorder:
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
    folder = Folder(directory, TAPES)

    @guarded
    def begin(task: AgentRecord) -> Recorder:
        # With no tracer provider there is no trace id.
        name = f"{task.span.trace_id:032x}" if task.span else secrets.token_hex(16)
        # Tasks that share a trace share its tape, even from several processes.
        recorder = Recorder(folder.path_of(name), lambda lines: folder.append(name, lines), shared=True)
        recorder.start_with(header())
        folder.sweep_if_due()
        return recorder

    return begin


def header(**more: object) -> bytes:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return json.dumps({entries.VERSION_KEY: entries.VERSION, "recorded_at": now, **more}).encode() + b"\n"
