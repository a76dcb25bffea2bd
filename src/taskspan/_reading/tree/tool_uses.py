"""The tool calls that a task's responses asked for, and that no span answers."""

from collections.abc import Callable, Sequence

from taskspan import semconv as sc
from taskspan._reading.tree import content
from taskspan._reading.tree.content import Content
from taskspan._reading.tree.span import Span
from taskspan._records.unanswered import SeenCall, ToolUse, find_unanswered

Unanswered = dict[ToolUse, int]
"""As `find_unanswered` gives it. A block's `arguments` are a `Content`, or `None` if they are not recorded."""


def unanswered_by_model_call(spans: Sequence[Span]) -> dict[Span, Unanswered]:
    """Return the unanswered blocks of each model call that has any. The spans must still have their attributes."""
    # Most tasks have none, which the names alone show without decoding any content.
    if not _unanswered(spans, _by_name):
        return {}
    return _unanswered(spans, _with_content)


def _unanswered(spans: Sequence[Span], blocks_of: Callable[[Span], list[ToolUse]]) -> dict[Span, Unanswered]:
    """Match the blocks that `blocks_of` reads from each response with the tool spans, and return those left over."""
    responses = {span: blocks_of(span) for span in spans if span.kind == "model"}
    calls = [_seen_call(span) for span in spans if span.is_tool_call]
    times = find_unanswered(list(responses.values()), calls)
    by_model_call = {}
    for span, blocks in responses.items():
        unanswered = {block: times[block] for block in blocks if block in times}
        if unanswered:
            by_model_call[span] = unanswered
    return by_model_call


def _seen_call(span: Span) -> SeenCall:
    return SeenCall(span.subject, span.text(sc.GEN_AI_TOOL_CALL_ID), span.agent, span.start)


def _by_name(span: Span) -> list[ToolUse]:
    """Return the response's blocks with their tools' names alone, which a span has even with content off."""
    return [ToolUse(name, None, None, span.agent, span.start) for name in span.requested_tools]


def _with_content(span: Span) -> list[ToolUse]:
    """Return the response's blocks, with the ids and the arguments that its recorded output has."""
    blocks = _by_name(span)
    if not blocks:
        return []
    output = content.messages(span, sc.GEN_AI_OUTPUT_MESSAGES) or []
    parts = [part for message in output for part in message["parts"] if part.get("type") == "tool_call"]
    # If the output was cut, its parts cannot be paired with the names.
    if [part.get("name") for part in parts[: len(blocks)]] != [block.name for block in blocks]:
        return blocks
    for block, part in zip(blocks, parts, strict=False):
        if isinstance(part.get("id"), str):
            block.id = part["id"]
        if "arguments" in part:
            block.arguments = Content(part["arguments"])
    return blocks
