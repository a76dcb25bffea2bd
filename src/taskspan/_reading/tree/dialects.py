"""Other libraries' attribute names, translated into the GenAI conventions that the readers work with."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from taskspan import semconv as sc
from taskspan._reading.tree.spend import read_count

OPENINFERENCE_KIND = "openinference.span.kind"
SESSION_ID = "session.id"
TOOL_EXECUTION = "claude_code.tool.execution"
"""Claude Code reports a tool's failure on this child of the tool's span."""


class _Names(NamedTuple):
    """What each dialect calls one attribute, best first."""

    older_gen_ai: tuple[str, ...] = ()
    openinference: tuple[str, ...] = ()
    claude_code: tuple[str, ...] = ()


_NAMES = {
    sc.GEN_AI_PROVIDER_NAME: _Names(("gen_ai.system",), ("llm.provider", "llm.system")),
    sc.GEN_AI_REQUEST_MODEL: _Names(
        (), ("llm.request.model_name", "llm.model_name", "embedding.model_name"), ("model",)
    ),
    sc.GEN_AI_RESPONSE_MODEL: _Names((), ("llm.response.model_name",)),
    sc.GEN_AI_RESPONSE_FINISH_REASONS: _Names((), ("llm.finish_reason",), ("stop_reason",)),
    sc.GEN_AI_USAGE_INPUT_TOKENS: _Names(
        ("gen_ai.usage.prompt_tokens",), ("llm.token_count.prompt",), ("input_tokens",)
    ),
    sc.GEN_AI_USAGE_OUTPUT_TOKENS: _Names(
        ("gen_ai.usage.completion_tokens",), ("llm.token_count.completion",), ("output_tokens",)
    ),
    sc.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: _Names(
        ("gen_ai.usage.cache_read_input_tokens", "gen_ai.usage.details.cache_read_input_tokens"),
        ("llm.token_count.prompt_details.cache_read",),
        ("cache_read_tokens",),
    ),
    sc.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS: _Names(
        (
            sc.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS,
            "gen_ai.usage.cache_creation_input_tokens",
            "gen_ai.usage.details.cache_creation_input_tokens",
        ),
        ("llm.token_count.prompt_details.cache_write",),
        ("cache_creation_tokens",),
    ),
    sc.GEN_AI_AGENT_NAME: _Names((), ("agent.name",)),
    sc.GEN_AI_CONVERSATION_ID: _Names((), (SESSION_ID,), (SESSION_ID,)),
    sc.GEN_AI_TOOL_NAME: _Names((), ("tool.name",), ("tool_name",)),
    sc.GEN_AI_TOOL_CALL_ID: _Names((), ("tool.id",), ("tool_use_id",)),
    sc.GEN_AI_TOOL_CALL_ARGUMENTS: _Names((), ("input.value",), ("tool_input", "full_command", "file_path")),
    sc.GEN_AI_TOOL_CALL_RESULT: _Names((), ("output.value",)),
    sc.TASKSPAN_AGENT_BRIEF: _Names((), ("input.value",), ("user_prompt",)),
    sc.TASKSPAN_AGENT_RESULT: _Names((), ("output.value",)),
}
# Each of these lists pairs a standard name with one dialect's name for it.
_OLDER_GEN_AI = [(standard, other) for standard, names in _NAMES.items() for other in names.older_gen_ai]
_OPENINFERENCE = [(standard, other) for standard, names in _NAMES.items() for other in names.openinference]
_CLAUDE_CODE = [(standard, other) for standard, names in _NAMES.items() for other in names.claude_code]
# OpenLLMetry and the Vercel AI SDK use the older GenAI names for a model call, and their own for a tool call.
_OPENLLMETRY_TOOL = [
    (sc.GEN_AI_TOOL_NAME, "traceloop.entity.name"),
    (sc.GEN_AI_TOOL_CALL_ARGUMENTS, "traceloop.entity.input"),
    (sc.GEN_AI_TOOL_CALL_RESULT, "traceloop.entity.output"),
]
_VERCEL_TOOL = [
    (sc.GEN_AI_TOOL_NAME, "ai.toolCall.name"),
    (sc.GEN_AI_TOOL_CALL_ID, "ai.toolCall.id"),
    (sc.GEN_AI_TOOL_CALL_ARGUMENTS, "ai.toolCall.args"),
    (sc.GEN_AI_TOOL_CALL_RESULT, "ai.toolCall.result"),
]
_OPERATIONS = {
    "AGENT": sc.SPAN_INVOKE_AGENT,
    "LLM": sc.SPAN_CHAT,
    "TOOL": sc.SPAN_EXECUTE_TOOL,
    "EMBEDDING": "embeddings",
    "claude_code.interaction": sc.SPAN_INVOKE_AGENT,
    "claude_code.llm_request": sc.SPAN_CHAT,
    "claude_code.tool": sc.SPAN_EXECUTE_TOOL,
}
# What OpenInference and Claude Code write in place of content that is switched off.
_HIDDEN = ("__REDACTED__", "<REDACTED>")
_CACHED = (sc.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS, sc.GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS)
_MESSAGES = {sc.GEN_AI_INPUT_MESSAGES: "llm.input_messages", sc.GEN_AI_OUTPUT_MESSAGES: "llm.output_messages"}


def translated(name: str, attributes: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the attributes of the span called `name`, with the standard names added. No attribute is overwritten."""
    added = _renamed(attributes, _OLDER_GEN_AI)
    kind = attributes.get(OPENINFERENCE_KIND)
    if kind is not None:
        added |= _renamed(attributes, _OPENINFERENCE)
        added[sc.GEN_AI_OPERATION_NAME] = _OPERATIONS.get(str(kind).upper(), str(kind).lower())
        for standard, prefix in _MESSAGES.items():
            messages = [_message(attributes, start) for start in _items(attributes, prefix, "message", "role")]
            if messages:
                added[standard] = messages
    elif attributes.get("traceloop.span.kind") == "tool":
        added |= _renamed(attributes, _OPENLLMETRY_TOOL)
        added[sc.GEN_AI_OPERATION_NAME] = sc.SPAN_EXECUTE_TOOL
    elif attributes.get("ai.operationId") == "ai.toolCall":
        added |= _renamed(attributes, _VERCEL_TOOL)
        added[sc.GEN_AI_OPERATION_NAME] = sc.SPAN_EXECUTE_TOOL
    elif name.startswith("claude_code."):
        if name not in _OPERATIONS:
            # The phases of a tool call repeat its name, and must not pass for calls.
            attributes = {key: value for key, value in attributes.items() if not key.startswith("gen_ai.")}
            return {**attributes, **_failure(attributes)}
        added |= _renamed(attributes, _CLAUDE_CODE) | _failure(attributes)
        added |= {sc.GEN_AI_OPERATION_NAME: _OPERATIONS[name], sc.GEN_AI_AGENT_NAME: "claude_code"}
        if "input_tokens" in attributes:
            # Like the API, and unlike the conventions, Claude Code leaves cached tokens out of the input.
            counts = (read_count(added, (key,)) for key in (sc.GEN_AI_USAGE_INPUT_TOKENS, *_CACHED))
            added[sc.GEN_AI_USAGE_INPUT_TOKENS] = sum(counts)
    return {**added, **attributes} if added else attributes


def _renamed(attributes: Mapping[str, Any], names: list[tuple[str, str]]) -> dict[str, Any]:
    """Return a dialect's attributes under their standard names. The best name goes last, to replace the others."""
    renamed = {}
    for standard, other in reversed(names):
        if other in attributes and attributes[other] not in _HIDDEN:
            renamed[standard] = attributes[other]
    return renamed


def _failure(attributes: Mapping[str, Any]) -> dict[str, str]:
    """Translate Claude Code's `success=false` into the standard error attribute."""
    return {sc.ERROR_TYPE: "error"} if attributes.get("success") in (False, "false") else {}


def _items(attributes: Mapping[str, Any], prefix: str, item: str, *fields: str) -> Iterator[str]:
    """OpenInference flattens a list into `prefix.0.item.field`. Yields the start of each item's names."""
    for index in range(len(attributes)):
        start = f"{prefix}.{index}.{item}"
        if not any(f"{start}.{field}" in attributes for field in fields):
            return
        yield start


def _message(attributes: Mapping[str, Any], start: str) -> dict[str, Any]:
    """Rebuild one OpenInference message from the attributes whose names begin with `start`."""
    get = attributes.get
    blocks = _items(attributes, f"{start}.contents", "message_content", "type", "text")
    texts = [get(f"{start}.content"), *(get(f"{block}.text") for block in blocks)]
    texts = [text for text in texts if text is not None and text not in _HIDDEN]
    call_id = get(f"{start}.tool_call_id")
    if call_id is not None:
        parts = [{"type": "tool_call_response", "id": call_id, "response": text} for text in texts]
    else:
        parts = [{"type": "text", "content": text} for text in texts]
    for call in _items(attributes, f"{start}.tool_calls", "tool_call", "function.name"):
        name = get(f"{call}.function.name")
        arguments = _parsed(get(f"{call}.function.arguments"))
        parts.append({"type": "tool_call", "id": get(f"{call}.id"), "name": name, "arguments": arguments})
    return {"role": get(f"{start}.role"), "parts": parts}


def _parsed(text: Any) -> Any:
    try:
        return json.loads(text)
    except (TypeError, ValueError, RecursionError):
        return text
