"""The names in the Claude Agent SDK that taskspan patches.

No public name sees both the prompts and the CLI's raw frames. Prompts are taken where the application hands them over,
since only there is the context the application's. Frames are taken from the transport. No option or hook is changed.
"""

import functools
import importlib
import os
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Any

from opentelemetry import context
from opentelemetry.context import Context

from taskspan._base.guard import guarded, warn_once
from taskspan._base.patching import Patches
from taskspan._messages.request import field
from taskspan._sources.agent_sdk.connection import Connection
from taskspan._sources.agent_sdk.prompts import VERTEX
from taskspan._sources.agent_sdk.running_total import RunningTotal
from taskspan._sources.agent_sdk.transcript import Process
from taskspan._tracing import hooks, settings
from taskspan._tracing.context import current_agent
from taskspan._tracing.models.unattributed import Unattributed
from taskspan._tracing.spans import Destination
from taskspan._tracing.wrapping import Arguments, Begin, CallWrapper, Keywords, traced, wrap_async_generator

_Method = Callable[..., Any]

_SOURCE = "the Claude Agent SDK"
_STARTING = context.create_key("taskspan.agent_sdk")
"""The context key under which a connection reaches `Query.start`, where its transport is known."""

_CLOUDS = {"CLAUDE_CODE_USE_BEDROCK": "aws.bedrock", "CLAUDE_CODE_USE_VERTEX": VERTEX}


class _PromptSender(CallWrapper):
    """A call that takes a prompt: a string, or messages that the application yields as they come."""

    def __init__(self, connection: Connection, prompt: Any, *, ends_connection: bool) -> None:
        self._connection = connection
        self._prompt = prompt
        self._ends_connection = ends_connection
        parent_context = context.get_current()
        if isinstance(prompt, str):
            connection.sent(prompt, parent_context)
        super().__init__(context.set_value(_STARTING, connection, parent_context))

    def body(self, function: _Method) -> _Method:
        """Return the function to call. A prompt of yielded messages is swapped for one that reports each."""
        if not isinstance(self._prompt, AsyncIterable):
            return function
        watched = self._watched(self._prompt)

        def swapped(value: Any) -> Any:
            return watched if value is self._prompt else value

        def call(*args: Any, **kwargs: Any) -> Any:
            args = tuple(swapped(value) for value in args)
            kwargs = {name: swapped(value) for name, value in kwargs.items()}
            return function(*args, **kwargs)

        return call

    def finish(self, result: object, error: BaseException | None) -> None:
        if self._ends_connection or isinstance(error, Exception):
            self._connection.end(error)

    async def _watched(self, messages: AsyncIterable[Any]) -> AsyncIterator[Any]:
        parent_context: Context = context.get_current()
        async for message in messages:
            if field(message, "type") == "user":
                self._connection.sent(field(message, "message", "content"), parent_context)
            yield message


class _WatchedTransport:
    """Stands in for the transport in the SDK's reader, and sees each frame just before that does."""

    def __init__(self, transport: Any, connection: Connection) -> None:
        self._transport = transport
        self.connection = connection

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    async def read_messages(self) -> AsyncIterator[Any]:
        try:
            async for frame in self._transport.read_messages():
                self.connection.read(frame)
                yield frame
        except Exception as error:
            self.connection.end(error)
            raise
        self.connection.end(None)

    async def close(self) -> None:
        self.connection.end(None, is_closed=True)
        await self._transport.close()


def _begin_with_arguments(begin: Callable[[Any, Keywords], CallWrapper | None], *names: str) -> Begin:
    """Return a function that calls `begin` with a method's instance and its arguments by name.

    `names` are the method's first parameters after `self`, which another library's wrapper may not show. The hooks
    are asked first, outside the guard, so that a replay can refuse to start the CLI.
    """

    def checked(args: Arguments, kwargs: Keywords) -> CallWrapper | None:
        if hooks.installed:
            hooks.installed.cannot_tape(_SOURCE, current_agent())
        if not settings.active:
            return None
        instance, *positional = args
        arguments = dict(zip(names, positional, strict=False)) | kwargs
        return guarded(begin)(instance, arguments)

    return checked


def _wrap_process_query(process: _Method) -> _Method:
    # Another library's wrapper may hide that this is an async generator, so `traced` could not tell.
    begin = _begin_with_arguments(_begin_query, "prompt", "options")
    return functools.wraps(process)(wrap_async_generator(process, begin))


def _wrap_connect(connect: _Method) -> _Method:
    return traced(connect, _begin_with_arguments(_begin_connect, "prompt"))


def _wrap_query(query: _Method) -> _Method:
    return traced(query, _begin_with_arguments(_begin_prompt, "prompt"))


def _begin_query(_: Any, arguments: Keywords) -> CallWrapper:
    return _PromptSender(_connect(arguments["options"]), arguments["prompt"], ends_connection=True)


def _begin_connect(client: Any, arguments: Keywords) -> CallWrapper:
    return _PromptSender(_connect(client.options), arguments.get("prompt"), ends_connection=False)


def _begin_prompt(client: Any, arguments: Keywords) -> CallWrapper | None:
    connection = _connection_of(client._query)
    if connection:
        return _PromptSender(connection, arguments.get("prompt"), ends_connection=False)
    if client._query and settings.active:
        warn_once("connected early", "A ClaudeSDKClient that connected before taskspan was set up is not traced.")
        # This is never settled, so that the agent's cost stays a lower bound.
        Unattributed(Destination.of(settings.active), context.get_current(), "anthropic")
    return None


def _connect(options: Any) -> Connection:
    """Make the connection for a new CLI process, from the options and the environment that the process gets."""
    assert settings.active
    environment = {**os.environ, **options.env}

    def is_on(name: str) -> bool:
        return str(environment.get(name)).lower() in ("1", "true", "yes", "on")

    if is_on("CLAUDE_CODE_ENABLE_TELEMETRY"):
        warn_once(
            "the CLI's telemetry",
            "CLAUDE_CODE_ENABLE_TELEMETRY is on, so the Claude Agent SDK's CLI exports telemetry too. taskspan does "
            "not mask that, and with the CLI's traces on, each call has two spans. Do not add its "
            "claude_code.cost.usage to taskspan.cost.",
        )
    provider = "anthropic"
    for variable, cloud in _CLOUDS.items():
        if is_on(variable):
            provider = cloud
            break

    region = None
    # A `VERTEX_REGION_` variable sends one model to a region of its own.
    if provider == VERTEX and not any(name.startswith("VERTEX_REGION_") for name in environment):
        region = environment.get("CLOUD_ML_REGION") or None

    # A resumed session's total starts from an amount that this process has not seen.
    resumes = options.resume or options.continue_conversation or {"resume", "continue"} & set(options.extra_args)
    total = RunningTotal(is_known=not resumes)
    return Connection(Process(Destination.of(settings.active), provider, total, region))


def _connection_of(query: Any) -> Connection | None:
    transport = getattr(query, "transport", None)
    return transport.connection if isinstance(transport, _WatchedTransport) else None


def _wrap_start(start: _Method) -> _Method:
    """Patch the start of the SDK's reader, so that the reader gets its frames through a `_WatchedTransport`."""

    @guarded
    def begin(args: Arguments, _: Keywords) -> None:
        query = args[0]
        connection = context.get_value(_STARTING)
        if isinstance(connection, Connection) and not _connection_of(query):
            query.transport = _WatchedTransport(query.transport, connection)

    return traced(start, begin)


def _wrap_mcp_request(handle: _Method) -> _Method:
    """Patch the handler of in-process MCP requests, so that a tool's function runs inside its tool call."""

    @guarded
    def begin(args: Arguments, kwargs: Keywords) -> CallWrapper | None:
        values = [*args, *kwargs.values()]
        query, server, request = values[:3]
        connection = _connection_of(query)
        if connection is None:
            return None
        tool = connection.in_process_tool(server, request)
        return tool.traced if tool else None

    return traced(handle, begin)


_PATCHES: tuple[tuple[str, str, str, Callable[[_Method], _Method]], ...] = (
    ("_internal.client", "InternalClient", "process_query", _wrap_process_query),
    ("client", "ClaudeSDKClient", "connect", _wrap_connect),
    ("client", "ClaudeSDKClient", "query", _wrap_query),
    ("_internal.query", "Query", "start", _wrap_start),
    ("_internal.query", "Query", "_handle_sdk_mcp_request", _wrap_mcp_request),
)


def apply(patches: Patches) -> None:
    for module_name, owner, name, wrap in _PATCHES:
        try:
            module = importlib.import_module(f"claude_agent_sdk.{module_name}")
            patches.apply(getattr(module, owner), name, wrap)
        except (ImportError, AttributeError, KeyError):
            warn_once(
                (owner, name),
                "This version of claude-agent-sdk has no %s.%s. Its agents are not fully traced, and a replay may not "
                "stop them.",
                owner,
                name,
            )
