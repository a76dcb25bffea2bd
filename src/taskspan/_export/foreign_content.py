"""Masks the prompts and results that other libraries put on spans, before taskspan's exporters store or send them.

This module imports nothing heavy, since `instrument()` tells it the settings even where no exporter is in use.
"""

import json
import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from taskspan._base.environment import variable
from taskspan._content import masker

if TYPE_CHECKING:
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
    from opentelemetry.sdk.trace import ReadableSpan

# taskspan has masked these on its own spans already, with rules that know the task's sensitive values.
_WRITTEN_BY_TASKSPAN = re.compile(
    r"""
    gen_ai\.(
        (in|out)put\.messages                                       # gen_ai.input.messages
        | system_instructions
        | tool\.(definitions|description|call\.(arguments|result))  # gen_ai.tool.call.result
        | evaluation\.explanation
    )
    """,
    re.VERBOSE,
)
_OTHER_NAMES = (
    # OpenTelemetry's conventions, current and earlier, as OpenLLMetry, LangSmith and Sentry also write them.
    r"gen_ai\.(prompt|completion|request\.messages|response\.(text|tool_calls)|tool\.(input|output))",
    r"gen_ai\.retrieval\.(documents|query\.text)|traceloop\.entity\.(input|output)",
    # OpenInference.
    r"(input|output)\.value|llm\.((in|out)put_messages|prompts|choices|prompt_template|function_call)",
    r"llm\.invocation_parameters|tool\.parameters|retrieval\.documents|reranker\.(query|(in|out)put_documents)",
    r"embedding\.embeddings\.\d+\.embedding\.text",
    # Logfire and pydantic-ai.
    r"request_data|response_data|events|all_messages_events|pydantic_ai\.all_messages|final_result",
    r"tool_arguments|tool_response",
    # Langfuse, MLflow, Braintrust and Google's ADK.
    r"langfuse\.(observation|trace)\.(input|output)|mlflow\.span(Inputs|Outputs)|braintrust\.(in|out)put(_json)?",
    r"gcp\.vertex\.agent\.(llm_request|llm_response|tool_call_args|tool_response)",
)
# Some libraries flatten a list into names such as `gen_ai.prompt.0.content`.
_ANY_NAME = "|".join((_WRITTEN_BY_TASKSPAN.pattern, *_OTHER_NAMES))
_CONTENT = re.compile(rf"(?:{_ANY_NAME}) (?:\..*)?", re.VERBOSE)
_QUICK_CHARACTERS = 20_000


def default(text: str) -> str:
    """The rule for an exporter that is used without `instrument()` or `configure()`."""
    return text if variable("TASKSPAN_CONTENT").lower() == "raw" else masker.mask(text)


mask: Callable[[str], str] | None = default
"""Set to the masker in force, to `None` when content is raw, and back to `default` by `uninstrument()`."""


def apply(request: "ExportTraceServiceRequest") -> None:
    """Mask an encoded request in place. The spans themselves stay as they are, since other processors hold them."""
    # Read once, since another thread may change the settings.
    rule = mask
    if rule is None:
        return
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            _mask_scope(scope, rule)


def _mask_scope(scope: Any, rule: Callable[[str], str]) -> None:
    for span in scope.spans:
        by_name = {attribute.key: attribute for attribute in span.attributes}
        for name in _content_names(scope.scope.name, by_name):
            _mask_value(by_name[name].value, rule)
        for event in span.events:
            for attribute in event.attributes:
                if _is_event_content(event.name, attribute.key):
                    _mask_value(attribute.value, rule)


def unmasked(span: "ReadableSpan") -> list[object]:
    """The values that `apply` would mask. This is much quicker than looking through an encoded span."""
    if mask is None:
        return []
    attributes = span.attributes or {}
    scope = span.instrumentation_scope.name if span.instrumentation_scope else ""
    values: list[object] = [attributes[name] for name in _content_names(scope, attributes)]
    for event in span.events:
        for name, value in (event.attributes or {}).items():
            if _is_event_content(event.name, name):
                values.append(value)
    return values


def is_slow(span: "ReadableSpan") -> bool:
    """Whether masking this span may take too long for a thread of the application."""
    sizes = (len(value) if isinstance(value, str) else _QUICK_CHARACTERS for value in unmasked(span))
    return sum(sizes) >= _QUICK_CHARACTERS


def _is_event_content(event: str, name: str) -> bool:
    # Earlier conventions put each message in an event, such as `gen_ai.user.message`.
    return event.startswith("gen_ai.") or _is_content(name)


def _content_names(scope: str, attributes: Iterable[str]) -> list[str]:
    """Return the names of the attributes that hold content which taskspan has not masked yet."""
    names = list(filter(_is_content, attributes))
    if names and _is_taskspans(scope, attributes):
        return [name for name in names if not _WRITTEN_BY_TASKSPAN.fullmatch(name)]
    return names


@lru_cache(maxsize=4096)
def _is_content(name: str) -> bool:
    return bool(_CONTENT.fullmatch(name))


def _is_taskspans(scope: str, attributes: Iterable[str]) -> bool:
    """Return whether taskspan wrote the span that has this scope and these attribute names."""
    if scope == "taskspan":
        return True
    # A model call's span has the scope of the anthropic SDK, which also makes spans where taskspan is off.
    return scope.startswith("com.anthropic") and any(name.startswith("taskspan.") for name in attributes)


def _mask_value(value: Any, rule: Callable[[str], str]) -> None:
    if value.HasField("string_value"):
        value.string_value = rule(value.string_value)
    elif value.HasField("bytes_value"):
        value.string_value = rule(value.bytes_value.decode(errors="replace"))
    elif value.HasField("array_value") or value.HasField("kvlist_value"):
        # As JSON, so that the rules see each value together with its key.
        text = json.dumps(_plain(value), ensure_ascii=False)
        masked = rule(text)
        if masked != text:
            value.string_value = masked


def _plain(value: Any) -> Any:
    """Convert a protobuf `AnyValue` to a value that JSON can hold."""
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_plain(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {item.key: _plain(item.value) for item in value.kvlist_value.values}
    if kind == "bytes_value":
        return value.bytes_value.decode(errors="replace")
    if kind is None:
        return None
    return getattr(value, kind)
