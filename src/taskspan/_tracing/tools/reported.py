"""A tool call whose start and end a source reports, because the source does not call the tool itself."""

from collections.abc import Callable
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context

from taskspan._messages.hashes import fingerprint
from taskspan._records.steps import NOTHING, Failure, ToolRecord
from taskspan._tracing import symptoms
from taskspan._tracing.context import scope_of
from taskspan._tracing.hooks import Invocation
from taskspan._tracing.spans import Destination
from taskspan._tracing.tools import pending
from taskspan._tracing.tools.decorators import ToolWrapper
from taskspan._tracing.tools.tool_span import ToolSpan

IsHandler = Callable[[str, Any], bool]
"""Takes the name and the function of a `@tool` that starts inside the call, and says whether it is that very call."""


class ReportedTool(ToolWrapper):
    """A tool call that begins when the object is made, and ends with `end`.

    As a wrapper it only makes the call current, for a subagent or a handler, so `body` and `finish` do nothing.
    """

    def __init__(
        self, record: ToolRecord, destination: Destination, parent_context: Context, is_handler: IsHandler
    ) -> None:
        self.record = record
        self._is_handler = is_handler
        run = scope_of(parent_context).run
        arguments = record.arguments
        trace_id = trace.get_current_span(parent_context).get_span_context().trace_id
        tool_use, replaced = pending.claim(run, record, arguments, trace_id, may_guess=False)
        call = ToolSpan(record, destination, run, parent_context, tool_use)
        # No request is seen, so nothing says which names are those of real tools.
        call.metric_name = record.name
        if tool_use:
            tool_use.attach(call)
        if replaced:
            replaced.end()
        arguments_hash = None if arguments is NOTHING else fingerprint(arguments)
        symptoms.check_for_loop(call, arguments_hash, tool_use.asked if tool_use else None)
        super().__init__(call, Invocation(None, None), is_owner=True, is_dispatcher=True)

    def fail(self, failure: Failure) -> None:
        """Mark the call as failed. It still has to be ended."""
        self.call.fail(failure)

    def end(self, at: int | None = None, *, result: Any = NOTHING) -> None:
        """End the span at once. `result` is what the model is sent."""
        call_id = self.record.call_id
        if call_id:
            for calls in pending.reachable_from(self.call.run):
                calls.pop(call_id)
        self.call.stop(at)
        self.call.sent_to_model(result, None)

    def is_same_call(self, record: ToolRecord, function: object) -> bool:
        if record.call_id:
            return record.call_id == self.record.call_id
        return self._is_handler(record.name, function)

    def body(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function

    def finish(self, result: object, error: BaseException | None) -> None:
        pass
