"""Measured tool calls: `tool`, `call_tool`, and the same steps for the SDK's own tools."""

import functools
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, TypeVar, overload

from opentelemetry import context, trace

from taskspan import semconv
from taskspan._base.guard import guarded
from taskspan._content.choices import withheld_tools
from taskspan._records.steps import NOTHING, ToolRecord
from taskspan._tracing import control_flow, hooks, settings, symptoms
from taskspan._tracing.context import Scope, current_agent, scope_of, with_scope
from taskspan._tracing.decorating import arguments_by_name, decorate
from taskspan._tracing.hooks import Invocation
from taskspan._tracing.spans import Destination, with_choice
from taskspan._tracing.tools import pending
from taskspan._tracing.tools.arguments import fingerprint_if_small
from taskspan._tracing.tools.results import ResultCollector
from taskspan._tracing.tools.tool_span import ToolSpan
from taskspan._tracing.wrapping import Arguments, CallWrapper, F, Keywords, traced

R = TypeVar("R")

_ITEMS_AT_EACH_END = 500


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, name: str | None = None, content: Literal["off"] | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, name: str | None = None, content: Literal["off"] | None = None) -> Any:
    """Trace each call of a function as a tool call.

    The call is linked to the `tool_use` block that asked for it, which is found by name and arguments. With content
    on, the arguments and the result are recorded.

    Args:
        function: A function, coroutine function, generator function or async generator function.
        name: What the model calls the tool, if that is not the function's name.
        content: With `"off"`, no span gets the tool's arguments, result or error text, in a model call's messages or
            anywhere else. It holds for every tool of this name in the process, and for the steps inside the tool.

    Returns:
        A function of the same kind and signature or, without `function`, a decorator.

    Raises:
        TypeError: If `function` cannot be called.
        ValueError: If `content` is neither `"off"` nor `None`.

    Example:
        ```python
        @taskspan.tool
        def look_up_order(order_id: str) -> dict:
            return orders[order_id]
        ```
    """
    if content not in (None, "off"):
        raise ValueError(f'content must be "off" or None, not {content!r}: an agent chooses any other mode')
    if function is None:
        return functools.partial(tool, name=name, content=content)
    if hasattr(type(function), "to_dict") and hasattr(function, "func"):
        # Already a `beta_tool`, which must stay one. Its `call` is traced; this covers calling it directly.
        function.func = tool(name=name or function.name, content=content)(function.func)
        return function
    as_tool = functools.partial(_as_tool, name=name, is_withheld=content == "off")
    return decorate(function, as_tool, '@taskspan.tool or @taskspan.tool(name="...")')


def _as_tool(function: Callable[..., Any], name: str | None, is_withheld: bool) -> Callable[..., Any]:
    underlying = function.func if isinstance(function, functools.partial) else function
    tool_name = name or getattr(underlying, "__name__", type(underlying).__name__)
    by_name = arguments_by_name(function)
    hooks.decorated_tools.add(tool_name)
    if is_withheld:
        withheld_tools.add(tool_name)

    def begin(args: Arguments, kwargs: Keywords) -> CallWrapper | None:
        return begin_function(tool_name, Invocation(wrapper, by_name(args, kwargs)))

    wrapper = traced(function, begin)
    return wrapper


def call_tool(block: Any, function: Callable[..., R]) -> R:
    """Run a function as the tool call that a `tool_use` block asks for.

    Use it in a loop that dispatches tools itself. The block's id links the span to the model call exactly.

    Args:
        block: The `tool_use` block, as an SDK object or a dict.
        function: The tool, which is called as `function(**block.input)`.

    Returns:
        What `function` returns. For an async function, that is a coroutine to await.

    Example:
        ```python
        for block in response.content:
            if block.type == "tool_use":
                result = taskspan.call_tool(block, tools[block.name])
        ```
    """
    fields = block
    if not isinstance(block, Mapping):
        fields = {"id": block.id, "name": block.name, "input": block.input}
    arguments = fields["input"] or {}

    def begin(_: Arguments, __: Keywords) -> CallWrapper | None:
        return begin_function(fields["name"], Invocation(function, arguments), fields["id"], is_dispatcher=True)

    return traced(function, begin)(**arguments)


class ToolWrapper(ResultCollector):
    """One layer around a running tool.

    Several layers may wrap one call, as when `call_tool` is given a `@tool` function. They share one `ToolSpan`, and
    only the outermost layer, its owner, ends or holds it.
    """

    def __init__(self, call: ToolSpan, invocation: Invocation, *, is_owner: bool, is_dispatcher: bool) -> None:
        self.call = call
        self._invocation = invocation
        self._is_owner = is_owner
        self._is_dispatcher = is_dispatcher
        self._has_yielded = False
        outer_context = call.parent_context if is_owner else context.get_current()
        if call.is_withheld:
            outer_context = with_choice(call.content_choice, outer_context)
        super().__init__(with_scope(Scope(call.run, self), outer_context, call.span), call.copy, _ITEMS_AT_EACH_END)

    def is_same_call(self, record: ToolRecord, function: object) -> bool:
        """Whether a tool that starts within this layer is only an inner layer of the same call."""
        if record.call_id:
            return record.call_id == self.call.record.call_id
        if not self._is_dispatcher:
            return False
        # The dispatcher may have been given the tool as a bound method, a partial or a `beta_tool`.
        inner = self._invocation.function
        wrapped = getattr(inner, "__func__", None) or getattr(inner, "func", inner)
        if record.name == self.call.record.name or function is wrapped:
            return True
        # Or it may have the tool beneath other decorators, as a framework does.
        return inspect.unwrap(inner, stop=lambda layer: layer is function) is function

    def body(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _substitute(self.call.record, self._invocation, function)

    @guarded
    def yielded(self, item: object) -> None:
        self._has_yielded = True
        if self.call.records_content:
            super().yielded(item)

    @guarded
    def finish(self, result: object, error: BaseException | None) -> None:
        """Put the outcome on the record: a failure, a pause or a result. The owner then ends or holds the span."""
        call = self.call
        record = self.call.record
        # The context holds this wrapper, and the application may keep a context for long.
        self.context = context.Context()
        self._invocation = Invocation(None, None)
        try:
            failure = control_flow.failure_of(error, call.settings.control_flow)
            if failure:
                call.fail(failure)
            elif control_flow.is_pause(error, call.settings.control_flow):
                call.pause()
            elif error is None:
                if record.result is NOTHING and call.records_content:
                    record.result = self.result_of(result)
                # A stream of items is judged later, by what the model is sent.
                if not self._has_yielded and not issubclass(type(result), Iterator):
                    call.check_result(result)
        finally:
            if self._is_owner:
                call.end_or_hold()


class _Untraced(CallWrapper):
    """Wraps a call whose tracing has failed. It still asks the hooks, so that a replay does not run the real tool."""

    def __init__(self, record: ToolRecord, invocation: Invocation) -> None:
        super().__init__(context.get_current())
        record.agent = current_agent()
        self._record = record
        self._invocation = invocation

    def body(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _substitute(self._record, self._invocation, function)


def _substitute(record: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
    """What to call in place of `function`. The hooks are asked once, by the outermost layer that runs the tool."""
    if record.is_intercepted:
        return function
    record.is_intercepted = True
    if hooks.installed:
        return hooks.installed.substitute(record, invocation, function)
    return function


def begin_function(
    name: str, invocation: Invocation, call_id: str | None = None, *, is_dispatcher: bool = False
) -> CallWrapper | None:
    """Call `begin_tool` for a layer that runs the tool itself, and that a replay must therefore be able to stop."""
    record = ToolRecord(name, semconv.TASKSPAN_TOOL_SOURCE_MEASURED, call_id)
    wrapper = begin_tool(record, invocation, is_dispatcher=is_dispatcher)
    if wrapper is None and hooks.installed:
        return _Untraced(record, invocation)
    return wrapper


@guarded
def begin_tool(
    record: ToolRecord,
    invocation: Invocation,
    *,
    is_dispatcher: bool,
    destination: Destination | None = None,
    span_name: str | None = None,
) -> ToolWrapper | None:
    """Start measuring a call, or join the one that an outer layer has started for it.

    A dispatcher is a layer such as `call_tool`, which is given the tool's name and its function by the application.
    """
    if settings.active is None:
        return None
    parent_context = context.get_current()
    arguments = invocation.arguments
    scope = scope_of(parent_context)
    run = scope.run
    outer = scope.tool if isinstance(scope.tool, ToolWrapper) else None
    if outer and outer.is_same_call(record, invocation.function):
        outer_call = outer.call
        if record.name in withheld_tools and not outer_call.is_withheld:
            # The model knows the tool by another name, under which the conversation holds its values.
            withheld_tools.add(outer_call.record.name)
            outer_call.withhold()
        if outer_call.record.arguments is NOTHING and arguments is not NOTHING and outer_call.records_content:
            outer_call.record.arguments = outer_call.copy(arguments)
        return ToolWrapper(outer_call, invocation, is_owner=False, is_dispatcher=is_dispatcher)

    record.within = outer.call.record.name if outer else None
    current_span = trace.get_current_span(parent_context).get_span_context()
    tool_use, replaced = pending.claim(run, record, arguments, current_span.trace_id, may_guess=outer is None)
    if tool_use and not current_span.is_valid:
        # With no parent the call would be a trace of its own, away from the response that asked for it.
        parent_context = trace.set_span_in_context(trace.NonRecordingSpan(tool_use.parent), parent_context)
    if destination is None:
        wants_content = bool(tool_use and tool_use.destination.content != "off")
        destination = Destination.of(settings.active, wants_content=wants_content)
    call = ToolSpan(record, destination, run, parent_context, tool_use, span_name)
    if tool_use:
        tool_use.attach(call)
    if replaced:
        replaced.end()
    if not is_dispatcher:
        # The name comes from the application's code and not from the model, so it is safe as a metric's label.
        call.metric_name = record.name
    if arguments is not NOTHING and call.records_content:
        record.arguments = call.copy(arguments)
    if tool_use and tool_use.arguments is NOTHING and arguments is not NOTHING:
        # The block is from before a pause. The fingerprint lets `pending.recall_arguments` correct the match.
        call.fingerprint = fingerprint_if_small(arguments)
    # The check for a loop prefers the model's own arguments. It skips a tool that only another tool called.
    if run and tool_use and tool_use.state != "guessed" and tool_use.arguments is not NOTHING:
        symptoms.check_for_loop(call, tool_use.arguments_hash(), tool_use.asked)
    elif run and arguments is not NOTHING and (tool_use or outer is None):
        # A guess is counted by its own arguments, unless it is one of several calls that may start in any order.
        asked = tool_use.asked if tool_use else None
        is_parallel = asked is not None and len(asked.turn.calls) > 1
        symptoms.check_for_loop(call, fingerprint_if_small(arguments), asked if is_parallel else None)
    return ToolWrapper(call, invocation, is_owner=True, is_dispatcher=is_dispatcher)
