"""Which parts of a response with a refusal in it are billed. The API reports their usage either way.

With server-side fallback one response has the usage of several models, each of which but the last refused.
"""

from itertools import groupby
from typing import Any

from taskspan._core.reply import Reply
from taskspan._core.request import field
from taskspan._core.usage import REPORTED_ITERATIONS, Tokens, Usage, add, iterations

IS_BILLED_BEFORE_OUTPUT: dict[str | None, bool] = {
    "bio": True,
    "frontier_llm": True,
    "reasoning_extraction": True,
    "cyber": False,
    "cryptanalysis": False,
    "general_harms": False,
    None: False,
}
"""By category. A refusal partway through the output is always billed."""

_Passes = list[tuple[str | None, Tokens]]


def charged(reply: Reply, model: str, usage: Usage, request: dict[str, Any]) -> list[tuple[str, Usage]] | None:
    """The billed usage of each model that ran, at its own speed. `None` if it is not known what was billed."""
    # `usage.iterations` has the passes that answer the request first, then those of advisors and compaction.
    count = sum(entry.get("type") in REPORTED_ITERATIONS for entry in iterations(reply.message["usage"])) or 1
    answering, others = usage.iterations[:count], usage.iterations[count:]
    *declined, (_, last) = [(name, list(run)) for name, run in groupby(answering, lambda each: each[0] or model)]
    triggers = [block.get("trigger") for block in reply.outline if block.get("type") == "fallback"]

    found = []
    for index, (name, passes) in enumerate(declined):
        is_billed = _is_billed(passes, triggers[index] if len(triggers) == len(declined) else None)
        if is_billed is None:
            return None
        if is_billed:
            fast = _speed(request, name) == "fast"
            found.append((name, _with_passes(usage, passes)._replace(fast=fast, web_searches=0)))
    if reply.message.get("stop_reason") == "refusal":
        is_billed = _is_billed(last, reply.message.get("stop_details") or {})
        if is_billed is None:
            return None
        last = last if is_billed else []
    return [*found, (model, _with_passes(usage, [*last, *others]))]


def _is_billed(passes: _Passes, refusal: object) -> bool | None:
    if any(tokens.output for _, tokens in passes):
        return True
    if not isinstance(refusal, dict):
        return None
    category = refusal.get("category")
    return IS_BILLED_BEFORE_OUTPUT.get(None if category is None else str(category))


def _speed(request: dict[str, Any], model: str) -> object:
    """The response gives only the last model's speed. An earlier one ran at its entry's, or else at the request's."""
    entries = request.get("fallbacks")
    for entry in entries if isinstance(entries, list) else ():
        if field(entry, "model") == model and "speed" in entry:
            return entry["speed"]
    return request.get("speed")


def _with_passes(usage: Usage, passes: _Passes) -> Usage:
    return usage._replace(iterations=tuple(passes), billed=add(tokens for _, tokens in passes))
