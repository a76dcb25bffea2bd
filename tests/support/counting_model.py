"""A scripted model with a prompt cache, which keeps its own account of what each token cost and what put it there."""

import json
from collections import Counter

from support.api import Api, message

RATES = {"input": 3e-6, "output": 15e-6, "read": 0.3e-6, "write": 3.75e-6}


def block_tokens(block):
    """Not in proportion to bytes, so that an estimate from bytes cannot pass for a count."""
    if block["type"] == "tool_use":
        return 31 + len(json.dumps(block["input"])) // 3
    words = block.get("text") or block.get("content") or block.get("thinking")
    return 9 + len(words.split()) * 2


class CountingModel:
    """Answers with the lists of blocks in `replies`. `account` has the dollars by cause and name."""

    def __init__(self):
        self.replies = []
        self.account = Counter()
        self.client = Api(self._answer).client()
        self._cache = []
        self._cached_before = 0

    def _answer(self, body):
        pieces = list(self._pieces(body))
        texts = [text for text, _, _ in pieces]
        is_caching = "cache_control" in body
        hits = max((self._shared(texts, cached) for cached in self._cache), default=0) if is_caching else 0
        if len(body["messages"]) == 1:
            self._cached_before = 0

        usage = Counter()
        for index, (_, cause, tokens) in enumerate(pieces):
            kind = "input"
            if is_caching:
                kind = "read" if index < hits else "write"
            usage[kind] += tokens
            rate = RATES["read"] if index < self._cached_before else RATES[kind]
            self.account[cause] += tokens * rate
            self.account["cache_break", None] += tokens * (RATES[kind] - rate)
        if is_caching:
            self._cache.append(texts)
            self._cached_before = len(pieces)

        blocks = self.replies.pop(0)
        output = sum(map(block_tokens, blocks))
        self.account["output", None] += output * RATES["output"]
        return message(*blocks, input=usage["input"], read=usage["read"], write=usage["write"], output=output)

    @staticmethod
    def _pieces(body):
        """Yield the text, the cause and the tokens of each block of a request."""
        first = ("first_request", None)
        yield body["system"], first, block_tokens({"type": "text", "text": body["system"]})
        tools = {}
        for index, each in enumerate(body["messages"]):
            for block in each["content"]:
                cause = ("user_text", None) if index else first
                if each["role"] == "assistant":
                    cause = ("output_resent", None)
                    tools[block.get("id")] = block.get("name")
                elif block["type"] == "tool_result":
                    cause = ("tool", tools[block["tool_use_id"]])
                yield json.dumps(block), cause, block_tokens(block)

    @staticmethod
    def _shared(texts, cached):
        differing = (index for index, (new, old) in enumerate(zip(texts, cached, strict=False)) if new != old)
        return next(differing, min(len(texts), len(cached)))
