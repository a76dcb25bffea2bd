"""Measured tool calls: `tool`, `call_tool`, and the same steps for the SDK's own tools."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from opentelemetry import context, trace

from taskspan import semconv
from taskspan._base.guard import guarded
from taskspan._messages.hashes import fingerprint
from taskspan._records.steps import NOTHING, ToolRecord
from taskspan._tracing import control_flow, hooks, settings, symptoms
from taskspan._tracing.context import Scope, current_agent, scope_of, with_scope
from taskspan._tracing.hooks import Invocation
from taskspan._tracing.spans import Destination
from taskspan._tracing.tools import pending
from taskspan._tracing.tools.arguments import fingerprint_if_small
from taskspan._tracing.tools.results import ResultCollector
from taskspan._tracing.tools.tool_span import ToolSpan
from taskspan._tracing.wrapping import Arguments, CallWrapper, F, Keywords, arguments_by_name, decorate, traced

R = TypeVar("R")

_ITEMS_AT_EACH_END = 500


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Trace each call of a function as a tool call. `name` is what the model calls it, if not the function's name."""
    if function is None:
        return functools.partial(tool, name=name)
    if hasattr(type(function), "to_dict") and hasattr(function, "func"):
        # Already a `beta_tool`, which must stay one. Its `call` is traced; this covers calling it directly.
        function.func = tool(name=name or function.name)(function.func)
        return function
    return decorate(function, functools.partial(_as_tool, name=name), '@taskspan.tool or @taskspan.tool(name="...")')


def _as_tool(function: Callable[..., Any], name: str | None) -> Callable[..., Any]:
    named = function.func if isinstance(function, functools.partial) else function
    own_name = name or getattr(named, "__name__", type(named).__name__)
    by_name = arguments_by_name(function)
    hooks.decorated_tools.add(own_name)

    def begin(args: Arguments, kwargs: Keywords) -> CallWrapper | None:
        return begin_function(own_name, Invocation(wrapper, by_name(args, kwargs)))

    wrapper = traced(function, begin)
    return wrapper


def call_tool(block: Any, function: Callable[..., R]) -> R:
    """Call `function(**block.input)` as the `tool_use` that `block` is, whether an SDK object or a dict."""
    fields = block if isinstance(block, Mapping) else {name: getattr(block, name) for name in ("id", "name", "input")}
    arguments = fields["input"] or {}

    def begin(_: Arguments, __: Keywords) -> CallWrapper | None:
        return begin_function(fields["name"], Invocation(function, arguments), fields["id"], is_dispatcher=True)

    return traced(function, begin)(**arguments)


class ToolStep(ResultCollector):
    """One layer around a running tool. Several layers may wrap one call, and the outermost owns its span."""

    def __init__(self, call: ToolSpan, invocation: Invocation, *, is_owner: bool, is_dispatcher: bool) -> None:
        self.call, self._invocation, self._is_owner, self._is_dispatcher = call, invocation, is_owner, is_dispatcher
        outer_context = call.within if is_owner else context.get_current()
        super().__init__(with_scope(Scope(call.run, self), outer_context, call.span), call.copy, _ITEMS_AT_EACH_END)

    def is_same_call(self, record: ToolRecord, function: object) -> bool:
        """Whether a tool that starts within this layer is only an inner layer of the same call."""
        if record.call_id:
            return record.call_id == self.call.record.call_id
        if not self._is_dispatcher:
            return False
        inner = self._invocation.function
        wrapped = getattr(inner, "__func__", None) or getattr(inner, "func", inner)
        return record.name == self.call.record.name or function is inner or function is wrapped

    def body(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _substitute(self.call.record, self._invocation, function)

    @guarded
    def yielded(self, item: object) -> None:
        if self.call.records_content:
            super().yielded(item)

    @guarded
    def finish(self, result: object, error: BaseException | None) -> None:
        call, record = self.call, self.call.record
        # The context holds this step, and the application may keep a context for long.
        self.context, self._invocation = context.Context(), Invocation(None, None)
        try:
            if failure := control_flow.failure_of(error, call.settings.control_flow):
                call.fail(failure)
            elif control_flow.is_pause(error, call.settings.control_flow):
                call.pause()
            elif error is None and record.result is NOTHING and call.records_content:
                record.result = self.result_of(result)
        finally:
            if self._is_owner:
                call.end_or_hold()


class _Untraced(CallWrapper):
    """After a fault in tracing the hooks are still asked, so that a replay does not run the real tool."""

    def __init__(self, record: ToolRecord, invocation: Invocation) -> None:
        super().__init__(context.get_current())
        record.agent = current_agent()
        self._record, self._invocation = record, invocation

    def body(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return _substitute(self._record, self._invocation, function)


def _substitute(record: ToolRecord, invocation: Invocation, function: Callable[..., Any]) -> Callable[..., Any]:
    """The hooks are asked once for each call, by the outermost layer that calls the tool itself."""
    if record.is_intercepted:
        return function
    record.is_intercepted = True
    return hooks.installed.substitute(record, invocation, function) if hooks.installed else function


def begin_function(
    name: str, invocation: Invocation, call_id: str | None = None, *, is_dispatcher: bool = False
) -> CallWrapper | None:
    """`begin_tool` for a layer that calls the tool itself."""
    record = ToolRecord(name, semconv.TASKSPAN_TOOL_SOURCE_MEASURED, call_id)
    step = begin_tool(record, invocation, is_dispatcher=is_dispatcher)
    return _Untraced(record, invocation) if step is None and hooks.installed else step


@guarded
def begin_tool(
    record: ToolRecord,
    invocation: Invocation,
    *,
    is_dispatcher: bool,
    output: Destination | None = None,
    span_name: str | None = None,
) -> ToolStep | None:
    """Start measuring a call, or join the one that an outer layer has started for it.

    A dispatcher is a layer such as `call_tool`, which is given the tool's name and its function by the application.
    """
    if settings.active is None:
        return None
    within, arguments = context.get_current(), invocation.arguments
    run, step, _ = scope_of(within)
    outer = step if isinstance(step, ToolStep) else None
    if outer and outer.is_same_call(record, invocation.function):
        if outer.call.record.arguments is NOTHING and arguments is not NOTHING and outer.call.records_content:
            outer.call.record.arguments = outer.call.copy(arguments)
        return ToolStep(outer.call, invocation, is_owner=False, is_dispatcher=is_dispatcher)

    record.within = outer.call.record.name if outer else None
    here = trace.get_current_span(within).get_span_context()
    asked, replaced = pending.claim(run, record, arguments, here.trace_id, may_guess=outer is None)
    if asked and not here.is_valid:
        # With no parent the call would be a trace of its own, away from the response that asked for it.
        within = trace.set_span_in_context(trace.NonRecordingSpan(asked.parent), within)
    output = output or Destination.of(settings.active, wants_content=bool(asked and asked.output.content != "off"))
    call = ToolSpan(record, output, run, within, asked, span_name)
    if asked:
        asked.attach(call)
    if replaced:
        replaced.end()
    if not is_dispatcher:
        call.metric_name = record.name
    if arguments is not NOTHING and call.records_content:
        record.arguments = call.copy(arguments)
    if asked and asked.arguments is NOTHING and arguments is not NOTHING:
        call.fingerprint = fingerprint_if_small(arguments)
    if run and asked and asked.state != "guessed" and asked.arguments is not NOTHING:
        symptoms.check_for_loop(call, fingerprint(asked.arguments))
    elif run and arguments is not NOTHING and (asked or outer is None):
        symptoms.check_for_loop(call, fingerprint_if_small(arguments))
    return ToolStep(call, invocation, is_owner=True, is_dispatcher=is_dispatcher)
