"""One tool call, whether it was measured, inferred from the conversation, or run by the API."""

import time
from typing import TYPE_CHECKING, Any

from opentelemetry.context import Context
from opentelemetry.trace import Link

from taskspan import semconv
from taskspan._base.guard import ignoring_errors
from taskspan._base.locks import state_lock
from taskspan._content import choices
from taskspan._records.open_steps import Progress
from taskspan._records.steps import ERROR_IN_RESULT, NOTHING, Attributes, Failure, ToolRecord
from taskspan._tracing import hooks, symptoms
from taskspan._tracing.run import RunState
from taskspan._tracing.spans import Destination, LiveSpan, short_text
from taskspan._tracing.tools import error_results, pending
from taskspan._tracing.tools.pending_call import PendingCall

if TYPE_CHECKING:
    from taskspan._content.encoder import ContentEncoder


class ToolSpan(LiveSpan[ToolRecord]):
    """The span of one tool call, which finishes in two stages.

    `stop()` fixes the end time and counts the call. `end()` ends the span, and may come much later, when the
    `tool_result` is sent. Each takes effect once, whichever thread calls it and however often.
    """

    def __init__(
        self,
        record: ToolRecord,
        destination: Destination,
        run: RunState | None,
        parent_context: Context,
        tool_use: PendingCall | None = None,
        span_name: str | None = None,
    ) -> None:
        """`tool_use` is the block that the call answers. The record's `attributes` go on the span at its start."""
        super().__init__(record, destination, run, parent_context)
        self.tool_use = tool_use
        self.metric_name = tool_use.metric_name if tool_use else record.name
        self.is_guess = bool(tool_use and tool_use.state == "guessed")
        """Whether a better match for `tool_use` may still turn up, so that the link has to wait."""

        self.fingerprint: int | None = None
        """The fingerprint of the call's arguments, kept while the arguments of `tool_use` are not known."""

        self._sensitive = tool_use.sensitive if tool_use else ()
        self._has_ended = False
        self._tool_failed = self.settings.tool_failed
        """The application's own rule, until it has been asked about this call."""
        self._verdict: bool | None = None
        """What that rule said."""
        self.is_withheld = False
        record.agent = run.record if run else None
        if tool_use:
            self.conversation = tool_use.conversation
            record.call_id = tool_use.id
            record.arguments = tool_use.arguments
        is_server = record.source == semconv.TASKSPAN_TOOL_SOURCE_SERVER
        attributes = record.attributes
        record.attributes = {}
        attributes[semconv.GEN_AI_OPERATION_NAME] = semconv.SPAN_EXECUTE_TOOL
        attributes[semconv.GEN_AI_TOOL_NAME] = short_text(record.name)
        attributes[semconv.GEN_AI_TOOL_TYPE] = "extension" if is_server else "function"
        attributes[semconv.TASKSPAN_TOOL_SOURCE] = record.source
        if run and run.record.conversation_id:
            # The agent's conversation id wins over the source's.
            attributes.pop(semconv.GEN_AI_CONVERSATION_ID, None)
        links = []
        if tool_use and not self.is_guess and tool_use.chat.is_valid:
            links.append(Link(tool_use.chat))
        name = span_name or f"{semconv.SPAN_EXECUTE_TOOL} {record.name}"
        self.start_span(short_text(name), attributes, links=links)
        if choices.is_withheld_tool(record.name):
            self.withhold()
        if hooks.installed:
            hooks.installed.started(record)

    def withhold(self) -> None:
        """Record no content for this call, or for the steps that begin inside it from now on.

        Its values are still copied if content is on around it, so that other steps can be kept from repeating them.
        """
        self.is_withheld = True
        self.content_choice = self.content_choice.limited_to("off")
        if self.record.span:
            choices.tool_limits.lower(self.record.span.trace_id, "off")

    def content(self, also_sensitive: tuple[str, ...] = ()) -> "ContentEncoder | None":
        return None if self.is_withheld else super().content(also_sensitive)

    def note_withheld_values(self) -> None:
        """Tell the task what a withheld call has been given and has given back so far."""
        record = self.record
        content = super().content(self._sensitive) if self.is_withheld else None
        if content is None:
            return
        if record.call_id:
            self.withheld.add_call(record.call_id, is_withheld=True)
        error_text = None
        if record.failure and record.failure.cause is not None:
            with ignoring_errors():
                error_text = str(record.failure.cause)
        for value in (record.arguments, record.result, error_text):
            if value is not NOTHING:
                content.withhold(value)

    def fail(self, failure: Failure) -> None:
        """Mark the call as failed. It is counted here if `stop()` has already run.

        The first failure stands, except that a reported failure replaces one that was read from the result.
        """
        with state_lock:
            if self._has_ended or self._has_reported_failure:
                return
            is_first = self.record.failure is None
            self.record.failure = failure
            if self.record.is_paused:
                return
            if is_first and self.run and self.record.ended_at:
                self.run.count({"tool_errors": 1})
        if is_first:
            symptoms.check_for_repeated_failure(self)

    @property
    def _has_reported_failure(self) -> bool:
        failure = self.record.failure
        return failure is not None and failure.type != ERROR_IN_RESULT

    def check_result(self, result: object) -> None:
        """Mark the call as failed if its result shows that.

        A call has a result in each layer around it, and in the next request. `tool_failed` is asked about the first.
        """
        if result is NOTHING or self.record.failure or self._has_ended:
            return
        tool_failed, self._tool_failed = self._tool_failed, None
        if tool_failed:
            self._verdict = error_results.ask_application(tool_failed, self.record.name, result)
        has_failed = self._verdict
        if has_failed is None:
            has_failed = error_results.looks_like_error(result)
        if has_failed:
            self.fail(Failure(ERROR_IN_RESULT))

    def pause(self) -> None:
        """The tool waits for a person. Its block is free again, to be run or denied later, and counts then."""
        self.record.is_paused = True
        self.record.attributes[semconv.TASKSPAN_TOOL_PAUSED] = True
        tool_use = self.tool_use
        if tool_use:
            tool_use.release(self)

    def stop(self, at: int | None = None) -> None:
        with state_lock:
            if self.record.ended_at is None:
                self.record.ended_at = at or time.time_ns()
                if self.run and not self.record.is_paused:
                    self.run.count({"tool_calls": 1, "tool_errors": int(self.record.failure is not None)})

    def end_or_hold(self) -> None:
        """End the span, or hold it open while the next request could still send its result as an error.

        It is held only while its `tool_use` block is unanswered and its agent, if it has one, is open.
        """
        self.stop()
        tool_use = self.tool_use
        if self._has_reported_failure or not tool_use or not pending.is_pending(self.run, tool_use):
            self.end()
            return
        self.note_withheld_values()
        if self.run is None:
            pending.end_held_at_exit(self.destination.tracer)
        elif not self.run.at_end(self.end):
            self.end()

    def sent_to_model(self, result: Any, failure: Failure | None) -> None:
        """End the span, now that the `tool_result` is known. A result that the tool itself gave is not replaced."""
        if failure:
            self.fail(failure)
        self.check_result(error_results.as_text_if_text(result))
        if self.record.result is NOTHING:
            self.record.result = result
        self.end()

    def end(self) -> None:
        """Record the metrics and end the span, if the call has stopped."""
        record = self.record
        with state_lock:
            # A call that is still running ends its own span when it stops.
            if self._has_ended or record.ended_at is None or self.is_inherited:
                return
            self._has_ended = True
        if self.run:
            self.run.cancel_at_end(self.end)
        if self.tool_use and self.is_guess and self.tool_use.chat.is_valid:
            self.span.add_link(self.tool_use.chat)
        try:
            self.note_withheld_values()
            if not record.played_back and not record.is_paused:
                self.settings.metrics.tool_call(record, self.metric_name, self.span.get_span_context())
        finally:
            self.end_span(self._sensitive)
        # The pending block may keep this call for an hour, and an exception holds its whole stack.
        self.tool_use = None
        record.arguments = record.result = NOTHING
        if record.failure:
            record.failure = Failure(record.failure.type)

    def progress(self) -> Progress:
        """What is known so far. A held span already has its end time, and a running call has no outcome yet."""
        ended_at = self.record.ended_at
        attributes = super().progress().attributes | self.describe(self.content(self._sensitive))
        if ended_at is None:
            del attributes[semconv.TASKSPAN_TOOL_IS_ERROR]
        return Progress(attributes, ended_at)

    def describe(self, content: "ContentEncoder | None") -> Attributes:
        record = self.record
        attributes: Attributes = {semconv.TASKSPAN_TOOL_IS_ERROR: record.failure is not None}
        if record.call_id:
            attributes[semconv.GEN_AI_TOOL_CALL_ID] = short_text(record.call_id)
        if record.played_back:
            attributes[semconv.TASKSPAN_REPLAY_PLAYED_BACK] = True
        if content and record.arguments is not NOTHING:
            attributes[semconv.GEN_AI_TOOL_CALL_ARGUMENTS] = content.value(record.arguments)
        if content and record.result is not NOTHING:
            attributes[semconv.GEN_AI_TOOL_CALL_RESULT] = content.value(record.result)
        if content and record.description:
            attributes[semconv.GEN_AI_TOOL_DESCRIPTION] = content.text(record.description)
        return attributes
