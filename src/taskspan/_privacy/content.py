"""Content as it goes on a span: converted, then masked, then capped.

Masking comes before the cap because half a card number passes no checksum, and would be left in clear.
"""

from typing import Any

from taskspan._core.parts import Parts
from taskspan._core.snapshot import snapshot
from taskspan._privacy.caps import fit_json, fit_text
from taskspan._privacy.data import DataFilter
from taskspan._privacy.found import Found
from taskspan._privacy.masker import Masker


class Content:
    """Makes attribute values of at most `limit` UTF-8 bytes. With no `masker` they are raw.

    The methods take plain data as the Messages API sends or receives it, and leave it unchanged. All but `text` give
    JSON, which is valid for any `limit` of 16 or more.
    """

    def __init__(
        self, masker: Masker | None, limit: int, sensitive: tuple[str, ...] = (), found: Found | None = None
    ) -> None:
        self._limit = limit
        self._filter = DataFilter(masker, sensitive)
        self._parts = Parts(self._filter)

    def system(self, system: Any) -> str:
        return fit_json(self._parts.parts(system), self._limit, "parts")

    def tools(self, tools: Any) -> str:
        return fit_json(self._parts.tools(tools), self._limit, "tools")

    def messages(self, messages: Any) -> str:
        return fit_json(self._parts.messages(messages), self._limit, "messages")

    def output(self, content_blocks: Any, finish_reason: str | None) -> str:
        return fit_json(self._parts.output(content_blocks, finish_reason), self._limit, "messages")

    def value(self, value: object) -> str:
        """Any Python value: a tool's arguments or result, an agent's brief or result."""
        return fit_json(self._filter.data(snapshot(value, self._limit)), self._limit, "value")

    def text(self, text: str) -> str:
        """Plain text, such as an exception's message or stack."""
        return fit_text(self._filter.text(text), self._limit)
