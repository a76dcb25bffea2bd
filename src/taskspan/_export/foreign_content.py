"""Masks or drops the prompts and results that other libraries put on spans, before taskspan's exporters take them.

This module imports nothing heavy, since `instrument()` tells it the settings even where no exporter is in use.
"""

import json
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from taskspan._base.environment import variable
from taskspan._content import choices, masker
from taskspan._content.choices import NO_CHOICE, ContentChoice, ContentMode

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
    # A prompt's name and version are no content.
    r"gen_ai\.prompt(?!\.(name|version)$)",
    r"gen_ai\.(completion|request\.messages|response\.(text|tool_calls)|tool\.(input|output))",
    r"gen_ai\.retrieval\.(documents|query\.text)|traceloop\.entity\.(input|output)",
    # OpenInference.
    r"(input|output)\.value|llm\.((in|out)put_messages|prompts|choices|prompt_template|function_call)",
    r"llm\.invocation_parameters|tool\.parameters|retrieval\.documents|reranker\.(query|(in|out)put_documents)",
    r"embedding\.embeddings\.\d+\.embedding\.text",
    # Logfire and pydantic-ai.
    r"request_data|response_data|events|all_messages_events|pydantic_ai\.all_messages|final_result",
    r"tool_arguments|tool_response|model_request_parameters",
    r"pydantic_ai\.(decision\.(answers|questions|state|route_questions?)|tool\.deferral\.metadata)",
    # Strands.
    r"system_prompt|gen_ai\.tool\.json_schema|tool\.result|memory\.(content|query|results)",
    # LiteLLM's tool definitions, its guardrails' verdicts, and what it writes for Langtrace and Weave.
    r"(llm\.(request\.functions|tools)|gen_ai\.tool)\.\d+\.(description|parameters|tool\.(description|json_schema))",
    r"guardrail_response|litellm\.guardrail\.response|llm\.completions|weave\.output",
    # LiteLLM copies each field of a provider's request and response. These are the fields with content.
    r"llm\.\w+\.(messages|system|tools|content|choices|stringified_raw_response|mcp_servers)",
    r"llm\.\w+\.(prompt|completion|(in|out)put|instructions|contents|system_instruction|candidates|toolConfig)",
    # Langfuse, MLflow, Braintrust and Google's ADK.
    r"langfuse\.(observation|trace)\.(input|output)|mlflow\.span(Inputs|Outputs)|braintrust\.(in|out)put(_json)?",
    r"gcp\.vertex\.agent\.(llm_request|llm_response|tool_call_args|tool_response)",
)
# Some libraries flatten a list into names such as `gen_ai.prompt.0.content`.
_ANY_NAME = "|".join((_WRITTEN_BY_TASKSPAN.pattern, *_OTHER_NAMES))
_CONTENT = re.compile(rf"(?:{_ANY_NAME}) (?:\..*)?", re.VERBOSE)
_MARKS_OF_A_STEP = ("gen_ai.", "openinference.", "traceloop.")
# The first two are those of an exception's event. LiteLLM repeats them in its span's attributes.
_ERROR_TEXTS = frozenset(
    {"exception.message", "exception.stacktrace"}
    | {"error.message", "error.stack_trace", "litellm.provider.error.stack_trace"}
)
_NO_CONTENT_IN_EVENTS = ("finish_reason", "gen_ai.evaluation.name", "gen_ai.evaluation.score.")
_QUICK_CHARACTERS = 20_000
_CHOICE = "_taskspan_content_choice"
_TOOL_LIMIT = "_taskspan_tool_limit"


class Policy(NamedTuple):
    """The process's content mode, and what masks a text."""

    mode: ContentMode
    mask: Callable[[str], str]


policy: Policy | None = None
"""`None` for an exporter that is used without `instrument()` or `configure()`."""


def _policy_in_force() -> Policy:
    """Return the policy from set-up. An exporter that is used without any set-up reads `TASKSPAN_CONTENT`."""
    if policy:
        return policy
    mode = variable("TASKSPAN_CONTENT").lower() or "masked"
    return Policy(choices.mode_from_text(mode), masker.mask)


def note_choice(span: "ReadableSpan", choice: ContentChoice) -> None:
    """Keep with a span what was chosen where it started. It is no attribute, so it is never exported."""
    if choice is not NO_CHOICE:
        setattr(span, _CHOICE, choice)


def choice_of(span: "ReadableSpan | None") -> ContentChoice:
    return getattr(span, _CHOICE, NO_CHOICE)


def note_end(span: "ReadableSpan") -> None:
    """Keep with a span its trace's limit as the span ends, so that the time of its export makes no difference."""
    if choices.withheld_tools:
        setattr(span, _TOOL_LIMIT, choices.tool_limits.of(span.context.trace_id))


def apply(request: "ExportTraceServiceRequest", spans: "Sequence[ReadableSpan]") -> None:
    """Mask or drop the content in `request`, in place. Its `spans` stay whole, since other processors hold them."""
    # Read once, since another thread may change the settings.
    process_mode, mask = _policy_in_force()
    modes: dict[int, ContentMode] = {}
    for span in spans:
        # This is much quicker than looking through an encoded span.
        values = _content_of(span)
        if values:
            modes[span.context.span_id if span.context else 0] = _mode_of(span, values, process_mode)
    if not modes:
        return
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            for encoded in scope.spans:
                mode = modes.get(int.from_bytes(encoded.span_id), "raw")
                if mode != "raw":
                    _clean(encoded, scope.scope.name, mask if mode == "masked" else None)


def is_slow(span: "ReadableSpan") -> bool:
    """Whether masking this span may take too long for a thread of the application."""
    values = _content_of(span)
    size = sum(len(value) if isinstance(value, str) else _QUICK_CHARACTERS for value in values)
    return size >= _QUICK_CHARACTERS and _mode_of(span, values, _policy_in_force().mode) == "masked"


def _mode_of(span: "ReadableSpan", values: list[object], process_mode: ContentMode) -> ContentMode:
    """The mode for a span whose content is `values`.

    Another library's formats are not parsed, so a span that may hold a withheld tool's values loses all its content.
    """
    trace_id = span.context.trace_id if span.context else 0
    tool_limit = getattr(span, _TOOL_LIMIT, None) or choices.tool_limits.of(trace_id)
    if tool_limit == "off" or _names_withheld_tool(span, values):
        return "off"
    choice = choice_of(span)
    if choice is NO_CHOICE:
        # The span is above or beside the agents, or a processor of another kind saw it start.
        choice = choice.limited_to(choices.agent_limits.of(trace_id))
    return choice.resolve(process_mode)


def _names_withheld_tool(span: "ReadableSpan", values: list[object]) -> bool:
    """Whether a withheld tool's name occurs in the span's name or content, even as a part of a longer word."""
    if not choices.withheld_tools:
        return False
    tool_name = (span.attributes or {}).get("gen_ai.tool.name")
    text = " ".join(map(str, [span.name, tool_name, *values]))
    return any(name in text for name in tuple(choices.withheld_tools))


def _content_of(span: "ReadableSpan") -> list[object]:
    """The values that `_clean` would mask or drop."""
    attributes = span.attributes or {}
    scope = span.instrumentation_scope.name if span.instrumentation_scope else ""
    names = _content_names(scope, attributes)
    values: list[object] = [attributes[name] for name in names]
    if not span.events and not span.status.description:
        return values
    has_error_content = _has_error_content(scope, attributes)
    for event in span.events:
        for name, value in (event.attributes or {}).items():
            if _is_event_content(event.name, name, has_error_content):
                values.append(value)
    if has_error_content and span.status.description:
        values.append(span.status.description)
    return values


def _clean(span: Any, scope: str, mask: Callable[[str], str] | None) -> None:
    """Mask the content of an encoded span or, with no `mask`, drop it."""
    names = [attribute.key for attribute in span.attributes]
    has_error_content = _has_error_content(scope, names)
    _clean_attributes(span.attributes, set(_content_names(scope, names)), mask)
    for event in span.events:
        keys = (attribute.key for attribute in event.attributes)
        content_keys = {key for key in keys if _is_event_content(event.name, key, has_error_content)}
        _clean_attributes(event.attributes, content_keys, mask)
    if has_error_content and span.status.message:
        span.status.message = mask(span.status.message) if mask else ""


def _clean_attributes(attributes: Any, names: set[str], mask: Callable[[str], str] | None) -> None:
    for index in reversed(range(len(attributes))):
        if attributes[index].key not in names:
            continue
        if mask:
            _mask_value(attributes[index].value, mask)
        else:
            del attributes[index]


def _has_error_content(scope: str, attributes: Collection[str]) -> bool:
    """Whether this is another library's span for an agent, a model or a tool, whose errors may quote its content."""
    if _is_taskspans(scope, attributes):
        return False
    return any(name.startswith(_MARKS_OF_A_STEP) or _is_content(name) for name in attributes)


def _is_event_content(event: str, name: str, has_error_content: bool) -> bool:
    if name in _ERROR_TEXTS:
        return has_error_content
    # Earlier conventions put each message in an event, such as `gen_ai.user.message`.
    if event.startswith(("gen_ai.", "memory.")):
        return not name.startswith(_NO_CONTENT_IN_EVENTS)
    return _is_content(name)


def _content_names(scope: str, attributes: Collection[str]) -> list[str]:
    """Return the names of the attributes that hold content which taskspan has not masked yet."""
    names = list(filter(_is_content, attributes))
    if names and _is_taskspans(scope, attributes):
        return [name for name in names if not _WRITTEN_BY_TASKSPAN.fullmatch(name)]
    error_texts = [name for name in attributes if name in _ERROR_TEXTS]
    if error_texts and _has_error_content(scope, attributes):
        names += error_texts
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
    """Mask a protobuf `AnyValue` in place. Bytes become text, and so does a list or mapping that masking changes."""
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
