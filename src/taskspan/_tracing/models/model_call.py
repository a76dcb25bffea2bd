"""`model_call()`: a call that does not pass through the anthropic SDK, and whose usage the application reports."""

from typing import Any, Self

from opentelemetry import context, trace
from opentelemetry.context import Context

from taskspan import semconv
from taskspan._base.guard import guarded, warn_once
from taskspan._messages.reply import Reply
from taskspan._messages.request import Request
from taskspan._pricing import catalogue
from taskspan._records.steps import Attempt, Failure, ModelRecord
from taskspan._records.values import amount
from taskspan._tracing import control_flow, hooks, settings
from taskspan._tracing.context import current_agent
from taskspan._tracing.models.model_span import ON_INNER_CALL, ModelSpan
from taskspan._tracing.settings import Settings
from taskspan._tracing.spans import Destination, short_text
from taskspan._tracing.wrapping import enter, leave

UNKNOWN_PROVIDER = "unknown"

_CURRENT = context.create_key("taskspan.reported_call")


def model_call(model: str, *, provider: str | None = None) -> "OpenModelCall":
    """Trace a model call that does not pass through the anthropic SDK, as a turn like any other.

    Make the request inside the `with` block, and report its tokens with `usage()`. The call is priced by
    `genai-prices` or at your own rates, and is unpriced if `usage()` is never called. No content is recorded.

    Args:
        model: The model's id, such as `"gpt-4o"`.
        provider: Who serves the model, such as `"openai"` or `"groq"`. By default the id decides, so name the
            provider of a model that several providers serve.

    Returns:
        A context manager. What it gives has the method `usage()`.

    Raises:
        ReplayMiss: On entering the block in a replay with a recorded model, since no tape holds such a call.

    Example:
        ```python
        with taskspan.model_call("gpt-4o", provider="openai") as call:
            response = openai_client.responses.create(model="gpt-4o", input=question)
            call.usage(response.usage.input_tokens, response.usage.output_tokens)
        ```
    """
    return OpenModelCall(model, provider)


class OpenModelCall:
    """What `with taskspan.model_call(...)` gives. The block's span is current until the block ends."""

    def __init__(self, model: str, provider: str | None) -> None:
        self._model = model
        self._provider = provider
        self._call: ReportedCall | None = None

    def usage(
        self,
        input_tokens: int,
        output_tokens: int,
        *,
        cache_read_tokens: int = 0,
        cache_write_tokens: int = 0,
        cost_usd: float | None = None,
    ) -> None:
        """Report what the call used. A later report replaces an earlier one.

        Figures that cannot be right, such as a negative count, leave the call unpriced with a warning.

        Args:
            input_tokens: All input tokens, including those read from a cache and those written to it.
            output_tokens: All output tokens, including any reasoning.
            cache_read_tokens: The input tokens that were read from a cache.
            cache_write_tokens: The input tokens that were written to a cache.
            cost_usd: The cost in US dollars, if you know it. It takes the place of the list price.

        Example:
            ```python
            call.usage(1200, 80, cache_read_tokens=1024)
            ```
        """
        if self._call:
            self._call.set_usage(input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd)
        elif settings.active:
            warn_once("usage outside", "usage() was called outside its `with taskspan.model_call(...)` block.")

    def __enter__(self) -> Self:
        refuse_in_recorded_replay(self._model)
        self._call = new_call(self._model, self._provider)
        if self._call:
            self._call.start()
            self._token = enter(self._call.context)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        call = self._call
        if call is None:
            return
        self._call = None
        leave(self._token)
        call.end(error)


class ReportedCall:
    """Fills in the record of a model call from what the application or an adapter reports.

    Usually `start` begins the span before the request is sent. An adapter that cannot tell whether the request will be
    traced further down leaves `start` out. The span is then made by `end`, unless an inner call has been traced.
    """

    def __init__(self, model: str, provider: str, settings: Settings) -> None:
        self.reply = Reply({"model": model})
        self.record = ModelRecord(provider, Request.unseen(model), [Attempt(model, reply=self.reply)], self.reply)
        self.record.is_reported = True
        self._destination = Destination.of(settings)
        self._parent_context = context.get_current()
        self._span: ModelSpan | None = None
        self._has_inner_call = False
        inner_context = context.set_value(ON_INNER_CALL, self._saw_inner_call, self._parent_context)
        self.context: Context = context.set_value(_CURRENT, self, inner_context)
        """The context in which to make the request."""

    @property
    def has_span(self) -> bool:
        return self._span is not None

    @guarded
    def start(self) -> None:
        """Count the turn and start its span."""
        self._span = ModelSpan(self.record, self._destination, self._parent_context)
        self._span.start({})
        self.context = trace.set_span_in_context(self._span.span, self.context)

    @guarded
    def set_usage(
        self, all_input: object, output: object, cache_read: object, cache_write: object, cost_usd: object = None
    ) -> None:
        """Put the usage on the reply. Figures that cannot be right leave the call without any usage."""
        # Providers give `None` for a cache that was not used.
        usage = _api_usage(all_input, output, cache_read or 0, cache_write or 0)
        cost = amount(cost_usd)
        if usage is None or (cost is None and cost_usd is not None):
            warn_once(
                ("bad usage", self.record.request.model),
                "A call to %r is unpriced, because its usage cannot be right. Token counts must be whole numbers of 0 "
                "or more, the input must include the cached tokens, and a cost must be a number of 0 or more.",
                self.record.request.model,
            )
            usage = None
            cost = None
        self.reply.message["usage"] = usage
        self.record.given_cost_usd = cost

    def set_provider(self, provider: str, model: str) -> None:
        """Name who answered and with which model, if that is not the provider that the call began with."""
        if provider != self.record.provider:
            self.record.provider = provider
            self.record.attributes[semconv.GEN_AI_PROVIDER_NAME] = provider
            self.record.attempts[0].model = model

    def set_no_response(self, *, may_be_billed: bool) -> None:
        """Say that no response came. A request that was refused costs nothing, and one that timed out may."""
        self.record.reply = None
        self.record.attempts = [Attempt(self.record.request.model, is_lost=may_be_billed)]

    @guarded
    def end(self, error: BaseException | None, at: int | None = None) -> None:
        """End the call, as failed if `error` is a failure. Calling this again does nothing."""
        if self.record.ended_at is not None:
            return
        if self._span is None and not self._has_inner_call:
            self.start()
        if self._span:
            self.record.failure = control_flow.failure_of(error, self._destination.settings.control_flow)
            self._span.end(at)
        if self.record.failure:
            # An adapter keeps the call as long as its stream lives, and the exception's stack holds that stream.
            self.record.failure = Failure(self.record.failure.type)

    def _saw_inner_call(self) -> None:
        """Note that a traced call began inside this one. If this one has a span already, both count, so warn."""
        self._has_inner_call = True
        if self._span and self.record.ended_at is None:
            warn_once(
                "inner call",
                "A model call that taskspan traces by itself was made inside taskspan.model_call(%r), so it may be "
                "counted twice. Use model_call only for calls that taskspan does not see.",
                self.record.request.model,
            )


@guarded
def new_call(model: str, provider: str | None) -> ReportedCall | None:
    """Make the record of a call whose span has yet to start. Gives `None` if tracing is off."""
    if settings.active is None:
        return None
    model = short_text(model)
    if not provider:
        provider, model = catalogue.provider_and_id(model)
    return ReportedCall(model, short_text(provider or UNKNOWN_PROVIDER).lower(), settings.active)


def is_inside_call() -> bool:
    """Whether the current code is making a request that a `ReportedCall` already counts."""
    call = context.get_value(_CURRENT)
    return isinstance(call, ReportedCall) and call.has_span and call.record.ended_at is None


def refuse_in_recorded_replay(model: object) -> None:
    """Raise `ReplayMiss` if a replay allows no live request. This runs outside the guard, which would swallow that."""
    if hooks.installed:
        request = hooks.RawRequest(f"{model} outside the anthropic SDK", None, current_agent(), None)
        hooks.installed.respond(request)


def _api_usage(*figures: object) -> dict[str, Any] | None:
    """Give the four counts as the Messages API would, whose input leaves out the cached tokens."""
    counts = []
    for figure in figures:
        count = amount(figure)
        if count is None or not count.is_integer():
            return None
        counts.append(int(count))
    all_input, output, cache_read, cache_write = counts
    uncached = all_input - cache_read - cache_write
    if uncached < 0:
        return None
    return {
        "input_tokens": uncached,
        "output_tokens": output,
        "cache_read_input_tokens": cache_read,
        "cache_creation_input_tokens": cache_write,
    }
