"""Notices when a conversation that was using the prompt cache stops reading it, and says why."""

from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

from taskspan import semconv
from taskspan._base.clock import DAY_SECONDS
from taskspan._base.recent import Recent
from taskspan._messages.history import shared_length
from taskspan._messages.reply import Reply
from taskspan._messages.request import Block, Request, blocks, field
from taskspan._messages.usage import Tokens, Usage

_PARAMETERS = ("tool_choice", "thinking", "effort", "speed")
"""The names of the settings that `cached_parameters` gives, in its order."""

_LATEST_MESSAGES = 3
_FEWEST_REWRITTEN = 1024
"""When most of the prompt is still read from the cache, so many tokens must be written again to make a break."""


class CacheBreak(NamedTuple):
    """Why the cache was missed: a value of the symptom's cause attribute, and words for a person."""

    cause: str
    detail: str
    lost_tokens: int = 0
    """How many tokens had been cached and were not read."""


_MODEL_CHANGED = CacheBreak(semconv.TASKSPAN_SYMPTOM_CAUSE_MODEL_CHANGED, "model changed")
_TOOLS_CHANGED = CacheBreak(semconv.TASKSPAN_SYMPTOM_CAUSE_TOOLS_CHANGED, "tools changed")
_SYSTEM_CHANGED = CacheBreak(semconv.TASKSPAN_SYMPTOM_CAUSE_SYSTEM_PROMPT_CHANGED, "system prompt changed")
_BY_MISS_REASON = {
    "model_changed": _MODEL_CHANGED,
    "tools_changed": _TOOLS_CHANGED,
    "system_changed": _SYSTEM_CHANGED,
    "messages_changed": CacheBreak(semconv.TASKSPAN_SYMPTOM_CAUSE_HISTORY_EDITED, "history edited"),
}


class _CachedTurn(NamedTuple):
    """What is remembered of a turn, to compare the conversation's next turn with."""

    model: str
    prompt_hash: str | None
    tools_hash: str | None
    parameters: tuple[object, ...]
    digests: list[int]
    cached_tokens: int
    at: float


class CacheWatch:
    """Compares each turn with the previous turn of its conversation.

    The API has no conversation id, so a turn is stored under several keys by which the next turn may find it.
    """

    def __init__(self) -> None:
        self._turns = Recent[_CachedTurn](4096, DAY_SECONDS)

    def see(
        self,
        request: Request,
        reply: Reply,
        usage: Usage,
        *,
        owner: Hashable,
        digests: Callable[[], list[int]],
        at: float,
    ) -> CacheBreak | None:
        """Remember a turn, and return the cache break that it shows, if any.

        `owner` tells agents apart, and `at` is when the request was sent, in seconds. `digests` gives those of the
        request's messages. It is not called while nothing uses the cache or asks for its diagnostics.
        """
        cached = usage.reported.cache_read + usage.reported.cache_write
        if not (cached or self._turns or reply.message.get("diagnostics")):
            return None
        parameters = cached_parameters(request)
        turn = _CachedTurn(request.model, request.prompt_hash, request.tools_hash, parameters, digests(), cached, at)
        previous = self._previous(request, turn, owner)
        compacted = request.body.get("compaction") or _has_compaction(reply.outline)
        # After a compaction the history starts anew, so the next turn is expected to miss.
        remembered = turn._replace(cached_tokens=0) if compacted else turn
        for key in _keys(owner, turn.digests, reply.content()):
            self._turns.put(key, remembered)
        if request.body.get("thread"):
            self._turns.put(reply.message.get("id"), remembered)
        if compacted:
            return None
        cache_break = _find_break(request, reply, previous, turn, usage.billed)
        if cache_break is None:
            return None
        lost_tokens = field(reply.message, "diagnostics", "cache_miss_reason", "cache_missed_input_tokens")
        if type(lost_tokens) is not int:
            lost_tokens = previous.cached_tokens - usage.reported.cache_read if previous else 0
        return cache_break._replace(lost_tokens=max(0, lost_tokens))

    def _previous(self, request: Request, turn: _CachedTurn, owner: Hashable) -> _CachedTurn | None:
        """Find the turn that `request` continues."""
        if request.previous_message_id:
            return self._turns.get(request.previous_message_id)
        keys: list[Hashable] = []
        if owner:
            # The same agent may be sending the same messages again.
            keys.append((owner, hash(tuple(turn.digests))))
        messages = request.messages
        # The search skips the last message, which may be the start of an answer that the application wrote.
        for index in range(len(messages) - 2, 0, -1):
            if field(messages[index], "role") == "assistant":
                keys += _keys(owner, turn.digests[:index], messages[index].get("content"))
                break
        for key in keys:
            candidate = self._turns.get(key)
            if candidate is None:
                continue
            is_unchanged = candidate.prompt_hash == turn.prompt_hash and _edited_at(candidate, turn) is None
            # A loose match may be another conversation, unless this request asks for the cache too.
            if is_unchanged or any(_cache_markers(request, messages)):
                return candidate
            return None
        return None


def cached_parameters(request: Request) -> tuple[object, ...]:
    """The request's other settings that are part of what is cached."""
    body = request.body
    return body.get("tool_choice"), body.get("thinking"), field(body, "output_config", "effort"), body.get("speed")


def has_cache_marker(request: Request) -> bool:
    """Whether the request asks for the cache. Of a long history, only the first and the latest messages are read."""
    return any(_cache_markers(request, request.messages[:1] + request.messages[1:][-_LATEST_MESSAGES:]))


def _find_break(
    request: Request, reply: Reply, previous: _CachedTurn | None, turn: _CachedTurn, tokens: Tokens
) -> CacheBreak | None:
    """Weigh the break that the token counts show against the one that the API reports."""
    inferred = None
    if previous:
        inferred = _infer_break(request, previous, turn, tokens)
    reported = _reported_break(reply)
    if reported is None:
        return inferred
    if inferred and inferred.cause == reported.cause:
        # The inferred break can have more detail, such as which message was edited.
        return inferred
    # The API calls a change of speed a change of model.
    if reported is _MODEL_CHANGED and previous and previous.model == turn.model:
        return _changed_parameters(previous, turn) or reported
    return reported


def _keys(owner: Hashable, digests: list[int], answer: Any) -> list[Hashable]:
    """Return the keys of a turn, from the surest to the loosest.

    The last two keys still match when earlier messages were edited or dropped.
    """
    call_ids = []
    text = ""
    if isinstance(answer, str):
        text = answer
    elif isinstance(answer, list):
        for block in answer:
            if not isinstance(block, dict):
                continue
            if block.get("type") == "tool_use":
                call_ids.append(block.get("id"))
            text += str(block.get("text") or "")
    if call_ids:
        # Tool call ids are unique, so they identify the turn whichever agent continues it.
        answer_hash = hash(tuple(call_ids))
        answer_owner = None
    else:
        answer_hash = hash(text)
        answer_owner = owner
    input_hash = hash(tuple(digests))
    return [
        (owner, input_hash),
        (input_hash, answer_hash),
        (answer_owner, "answer", answer_hash),
        (owner, "last", *digests[-1:]),
    ]


def _reported_break(reply: Reply) -> CacheBreak | None:
    """The API's own finding, which it gives when the request has `diagnostics`."""
    reason = field(reply.message, "diagnostics", "cache_miss_reason")
    if not field(reason, "cache_missed_input_tokens"):
        return None
    return _BY_MISS_REASON.get(str(reason.get("type")))


def _infer_break(request: Request, previous: _CachedTurn, turn: _CachedTurn, tokens: Tokens) -> CacheBreak | None:
    """Decide from the token counts whether the cache broke, and blame the first difference between the turns."""
    read = tokens.cache_read
    # The tools and the system prompt may still be read while the messages after them are written again.
    is_rewritten = min(previous.cached_tokens - read, tokens.cache_write) >= _FEWEST_REWRITTEN
    if read * 2 >= previous.cached_tokens and not is_rewritten:
        return None
    if turn.model != previous.model:
        return _MODEL_CHANGED
    if turn.tools_hash != previous.tools_hash:
        return _TOOLS_CHANGED
    if turn.prompt_hash != previous.prompt_hash:
        return _SYSTEM_CHANGED
    changed = _changed_parameters(previous, turn)
    if changed:
        return changed
    edited = None if request.previous_message_id else _edited_at(previous, turn)
    if edited is not None:
        if any(_has_compaction(blocks(message)) for message in request.messages[edited : edited + 1]):
            return None
        return CacheBreak(semconv.TASKSPAN_SYMPTOM_CAUSE_HISTORY_EDITED, f"history edited at message {edited}")
    markers = _cache_markers(request, request.messages)
    lifetimes = [3600 if field(marker, "ttl") == "1h" else 300 for marker in markers]
    # A partial miss needs only the shortest lifetime to have passed. A total miss needs the longest.
    lifetime = min(lifetimes, default=300) if read else max(lifetimes, default=300)
    has_expired = turn.at - previous.at > lifetime
    if has_expired and (is_rewritten or not read):
        return CacheBreak(semconv.TASKSPAN_SYMPTOM_CAUSE_IDLE_PAST_TTL, "idle past the TTL")
    # With nothing changed, a smaller read is no break: a call with server tools adds up several reads.
    return None if read else CacheBreak(semconv.TASKSPAN_SYMPTOM_CAUSE_UNKNOWN, "unknown")


def _changed_parameters(previous: _CachedTurn, turn: _CachedTurn) -> CacheBreak | None:
    pairs = zip(_PARAMETERS, previous.parameters, turn.parameters, strict=True)
    names = [name for name, before, now in pairs if before != now]
    if names:
        return CacheBreak(semconv.TASKSPAN_SYMPTOM_CAUSE_PARAMETERS_CHANGED, f"{' and '.join(names)} changed")
    return None


def _edited_at(previous: _CachedTurn, turn: _CachedTurn) -> int | None:
    """Return the index of the first message of `previous` that `turn` changed or dropped, if any."""
    shared = shared_length(previous.digests, turn.digests)
    return shared if shared < len(previous.digests) else None


def _cache_markers(request: Request, messages: list[Any]) -> Iterator[Any]:
    """Yield every `cache_control` value in `messages`, and in the request apart from its messages."""
    system = request.system if isinstance(request.system, list) else []
    content = [block for message in messages for block in blocks(message)]
    for holder in (request.body, *request.tools, *system, *content):
        if isinstance(holder, dict) and holder.get("cache_control"):
            yield holder["cache_control"]


def _has_compaction(content: list[Block]) -> bool:
    return any(block.get("type") == "compaction" for block in content)
