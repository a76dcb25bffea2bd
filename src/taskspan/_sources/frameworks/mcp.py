"""The `mcp` package, versions 1 and 2. A client's `call_tool` is a tool call, unless it is part of one already."""

from typing import Any

from opentelemetry import context

from taskspan._base.guard import guarded
from taskspan._base.locks import state_lock
from taskspan._sources.frameworks.adapter import Patch
from taskspan._sources.frameworks.steps import ToolCall, as_tool
from taskspan._tracing.context import current_scope
from taskspan._tracing.tools import pending
from taskspan._tracing.tools.decorators import ToolWrapper
from taskspan._tracing.tools.tool_span import ToolSpan
from taskspan._tracing.wrapping import CallWrapper, traced

_PREFIX_ENDINGS = ("_", "-", ".")


class _Joined(CallWrapper):
    """Shows the enclosing call its MCP result, whose error flag is lost if only the text is passed on."""

    def __init__(self, enclosing: ToolSpan) -> None:
        super().__init__(context.get_current())
        self._enclosing = enclosing

    @guarded
    def finish(self, result: object, error: BaseException | None) -> None:
        if error is None:
            self._enclosing.check_result(result)


def _wrap(call_tool: Any) -> Any:
    """Make a `call_tool` either a tool call of its own or a part of the enclosing one. Only one layer acts."""
    return traced(as_tool(call_tool, _describe), lambda args, kwargs: _join(*args, **kwargs))


@guarded
def _join(_client: object, name: str = "", *_: Any, **__: Any) -> _Joined | None:
    """Join the enclosing call if it is the same tool. A tool of another name may recover from an MCP error."""
    enclosing = _enclosing_call()
    if enclosing and (enclosing.record.name == name or _has_prefix(enclosing.record.name, name)):
        return _Joined(enclosing)
    return None


def _describe(_client: object, name: str, arguments: Any = None, *_: Any, **__: Any) -> ToolCall | None:
    if _enclosing_call():
        # That call is the one that the model asked for, whatever its name.
        return None
    arguments = arguments or {}
    return ToolCall(_name_for_model(name, arguments), arguments)


def _enclosing_call() -> ToolSpan | None:
    tool = current_scope().tool
    if isinstance(tool, ToolWrapper) and tool.call.record.ended_at is None:
        return tool.call
    return None


def _name_for_model(name: str, arguments: Any) -> str:
    """Return the name by which the model asked. With several servers, it may know `find` as `shop__find`."""
    blocks = []
    with state_lock:
        for calls in pending.reachable_from(current_scope().run):
            blocks += calls.values()
    asked_for = [block.name for block in blocks if block.state == "waiting" and block.arguments == arguments]
    if name in asked_for:
        return name
    return next((offered for offered in asked_for if _has_prefix(offered, name)), name)


def _has_prefix(offered: str, name: str) -> bool:
    """Whether `offered` is `name` behind a server's prefix, as `shop__find` is for `find`."""
    return any(offered.endswith(ending + name) for ending in _PREFIX_ENDINGS)


PATCHES = [
    Patch("mcp.client.session", "ClientSession.call_tool", _wrap),
    # Version 2's `Client` may make several requests for one call, as when the server asks for input.
    Patch("mcp.client.client", "Client.call_tool", _wrap, is_optional=True),
]
