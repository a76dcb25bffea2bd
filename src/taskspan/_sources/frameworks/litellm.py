"""LiteLLM. Each completion is a model call as `taskspan.model_call` makes one: with usage, and without content.

The patches go beneath LiteLLM's own decorator. So they also reach a `completion` that was imported by name earlier,
and an answer from LiteLLM's cache, which costs nothing, never comes here.
"""

import sys
import time
import weakref
from collections.abc import Callable
from typing import Any

from opentelemetry import context

from taskspan._base.guard import guarded
from taskspan._sources.frameworks.adapter import Patch
from taskspan._tracing.models import model_call
from taskspan._tracing.models.model_call import ReportedCall
from taskspan._tracing.spans import short_text
from taskspan._tracing.wrapping import Arguments, CallWrapper, Keywords, traced

_STREAMS = "litellm.litellm_core_utils.streaming_handler"
# LiteLLM's names for providers, where OpenTelemetry's conventions or the price list have another.
_PROVIDERS = {
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "bedrock_converse": "aws.bedrock",
    "cohere_chat": "cohere",
    "fireworks_ai": "fireworks",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "moonshot": "moonshotai",
    "together_ai": "together",
    "vertex_ai": "gcp.vertex_ai",
    "vertex_ai_beta": "gcp.vertex_ai",
    "xai": "x_ai",
}
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
# The path to each figure in LiteLLM's `Usage`.
_USAGE = {
    "input": ("prompt_tokens",),
    "output": ("completion_tokens",),
    "cache_read": ("prompt_tokens_details", "cached_tokens"),
    "cache_write": ("cache_creation_input_tokens",),
    "cache_write_1h": ("prompt_tokens_details", "cache_creation_token_details", "ephemeral_1h_input_tokens"),
    "web_searches": ("server_tool_use", "web_search_requests"),
    "speed": ("speed",),
    "inference_geo": ("inference_geo",),
}

_by_stream: "weakref.WeakKeyDictionary[Any, _Completion]" = weakref.WeakKeyDictionary()


class _Completion(CallWrapper):
    """One completion, from the request to its response or to the end of its stream."""

    def __init__(self, call: ReportedCall) -> None:
        super().__init__(call.context)
        self.call = call
        self.is_reading = False
        """Whether the stream's next chunk is being fetched."""

        self._figures: dict[str, Any] = {}
        self._chunks_read = 0
        self._last_seen_at: int | None = None
        call.reply.complete = False

    def returned(self, result: Any) -> Any:
        self._follow(result)
        return result

    @guarded
    def _follow(self, result: Any) -> None:
        """End the call with a whole response. For a stream, leave it open until the stream ends or is dropped."""
        if isinstance(result, sys.modules[_STREAMS].CustomStreamWrapper):
            self._note_provider(result.custom_llm_provider, result.model)
            self._last_seen_at = time.time_ns()
            _by_stream[result] = self
            weakref.finalize(result, self.abandon)
            return
        try:
            self._note_provider(_attribute(result, "_hidden_params", "custom_llm_provider"), result.model)
            self._read(result)
        finally:
            self.finish(None, None)

    @guarded
    def read_chunks(self, stream: Any) -> None:
        """Read the chunks that the stream has kept. Only these have the provider's own usage, and no estimate."""
        self._last_seen_at = time.time_ns()
        for chunk in stream.chunks[self._chunks_read :]:
            self._chunks_read += 1
            self.call.reply.first_chunk_at = self.call.reply.first_chunk_at or self._last_seen_at
            self._read(chunk)

    @guarded
    def finish(self, result: object, error: BaseException | None) -> None:
        if error is None:
            self.call.reply.complete = True
        elif "id" not in self.call.reply.message:
            may_be_billed = not isinstance(error, Exception) or "Timeout" in type(error).__name__
            self.call.set_no_response(may_be_billed=may_be_billed)
        self.call.end(error)

    def abandon(self) -> None:
        """End a call whose stream was closed or dropped, at the time when the stream was last read."""
        self.call.end(None, at=self._last_seen_at)

    def _note_provider(self, provider: str | None, model: str | None) -> None:
        """Record the provider that answered. After a fallback, that is not the one that was asked."""
        if provider and model:
            self.call.set_provider(_PROVIDERS.get(provider, provider), model)

    def _read(self, response: Any) -> None:
        """Read a whole response, or one chunk of a stream."""
        message = self.call.reply.message
        message["id"] = short_text(response.id)
        if response.model:
            message["model"] = short_text(response.model)
        for choice in response.choices[:1]:
            if choice.finish_reason:
                message["stop_reason"] = _STOP_REASONS.get(choice.finish_reason, choice.finish_reason)
        usage = getattr(response, "usage", None)
        if usage is not None:
            self._read_usage(usage)

    def _read_usage(self, usage: Any) -> None:
        # A stream may give the input in its first chunk and the output in its last, with 0 for the other.
        for name, path in _USAGE.items():
            self._figures[name] = _attribute(usage, *path) or self._figures.get(name)
        figures = self._figures
        if not figures["input"]:
            # LiteLLM fills in zeros where the provider gave no usage.
            return
        self.call.set_usage(figures["input"], figures["output"] or 0, figures["cache_read"], figures["cache_write"])
        reported = self.call.reply.message["usage"]
        if reported:
            reported["cache_creation"] = {"ephemeral_1h_input_tokens": figures["cache_write_1h"]}
            reported["server_tool_use"] = {"web_search_requests": figures["web_searches"]}
            reported["speed"] = figures["speed"]
            reported["inference_geo"] = figures["inference_geo"]


class _NextChunk(CallWrapper):
    """One step of a stream's iterator."""

    def __init__(self, completion: _Completion, stream: Any) -> None:
        # A custom provider may send its request only now, and the call must learn of an inner one.
        super().__init__(context.get_current() if completion.call.has_span else completion.context)
        self._completion = completion
        self._stream = stream
        completion.is_reading = True

    def finish(self, result: object, error: BaseException | None) -> None:
        self._completion.is_reading = False
        self._completion.read_chunks(self._stream)
        if isinstance(error, StopIteration | StopAsyncIteration):
            self._completion.finish(None, None)
        elif error is not None:
            self._completion.finish(None, error)


def _wrap_completion(function: Callable[..., Any]) -> Callable[..., Any]:
    def begin(args: Arguments, kwargs: Keywords) -> _Completion | None:
        # `acompletion` goes on to call `completion` with this argument.
        if kwargs.get("acompletion") is True and function.__name__ == "completion":
            return None
        model = args[0] if args else kwargs.get("model")
        model_call.refuse_in_recorded_replay(model)
        return _begin(str(model), kwargs)

    return traced(function, begin)


@guarded
def _begin(model: str, kwargs: Keywords) -> _Completion | None:
    """Begin a call, unless an outer one counts it. A prefix such as `groq/` on the model names the provider."""
    if model_call.is_inside_call():
        return None
    litellm = sys.modules["litellm"]
    custom_providers = [entry["provider"] for entry in litellm.custom_provider_map]
    provider = kwargs.get("custom_llm_provider")
    prefix, _, rest = model.partition("/")
    if rest and provider in (None, prefix) and (prefix in litellm.provider_list or prefix in custom_providers):
        provider = prefix
        model = rest
    call = model_call.new_call(model, _PROVIDERS.get(provider or "", provider))
    if call is None:
        return None
    call.record.region = kwargs.get("vertex_location")
    # Only the application's own provider can pass through the anthropic SDK, where the call is traced already.
    if provider not in custom_providers:
        call.start()
    return _Completion(call)


def _wrap_next(next_chunk: Callable[..., Any]) -> Callable[..., Any]:
    @guarded
    def begin(args: Arguments, _: Keywords) -> _NextChunk | None:
        completion = _by_stream.get(args[0])
        return _NextChunk(completion, args[0]) if completion else None

    return traced(next_chunk, begin)


def _wrap_close(close: Callable[..., Any]) -> Callable[..., Any]:
    @guarded
    def begin(args: Arguments, _: Keywords) -> None:
        completion = _by_stream.get(args[0])
        # The stream also closes itself, just before it ends or raises.
        if completion and not completion.is_reading:
            completion.abandon()

    return traced(close, begin)


def _attribute(value: Any, *path: str) -> Any:
    """Follow `path` through objects and dicts. Gives `None` where a name is missing."""
    for name in path:
        value = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
    return value


PATCHES = [
    Patch("litellm.main", "completion", _wrap_completion, closure="original_function"),
    Patch("litellm.main", "acompletion", _wrap_completion, closure="original_function"),
    Patch(_STREAMS, "CustomStreamWrapper.__next__", _wrap_next),
    Patch(_STREAMS, "CustomStreamWrapper.__anext__", _wrap_next),
    Patch(_STREAMS, "CustomStreamWrapper.close", _wrap_close, is_optional=True),
    Patch(_STREAMS, "CustomStreamWrapper.aclose", _wrap_close, is_optional=True),
]
