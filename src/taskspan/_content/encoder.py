"""Content as it goes on a span: copied, then masked, then capped.

Masking comes before the cap because half a card number passes no checksum, and would be left in clear. The copy and
the masking take in little more than the cap will let through, so their time does not grow with the value.
"""

from collections.abc import Callable
from typing import Any

from taskspan._content.caps import fit_json, fit_text
from taskspan._content.choices import withheld_tools
from taskspan._content.data_masker import DataFilter
from taskspan._content.long_text import NO_CUTS, read_limits_for
from taskspan._content.masker import Masker
from taskspan._content.parts import Parts
from taskspan._content.rules.learned import LearnedValues
from taskspan._content.snapshot import Snapshot, is_small_json
from taskspan._content.withheld import WithheldValues

# The finish reasons of a reply that may stop in the middle of a value.
_CUT_SHORT = (None, "error", "length")


class ContentEncoder:
    """Makes attribute values of at most `limit` UTF-8 bytes. With no `masker` they are raw.

    The methods take data as the Messages API sends or receives it, and leave it unchanged. All but `text` give JSON,
    which is valid for any `limit` of 16 or more.

    Args:
        sensitive: Values to mask wherever they stand.
        learned: What the task has found under keys such as `last_name`. It is masked too, and added to.
        withheld: What the task has seen of withheld tools. It is left out in any mode, and added to.
    """

    __slots__ = ("_learned", "_limit", "_masker", "_sensitive", "_withheld")

    def __init__(
        self,
        masker: Masker | None,
        limit: int,
        sensitive: tuple[str, ...] = (),
        learned: LearnedValues | None = None,
        withheld: WithheldValues | None = None,
    ) -> None:
        self._masker = masker
        self._limit = limit
        self._sensitive = sensitive
        self._learned = LearnedValues() if learned is None else learned
        self._withheld = withheld if withheld_tools else None

    @property
    def limit(self) -> int:
        return self._limit

    def system(self, system: Any) -> str:
        return fit_json(self._masked(system, lambda masks, data: Parts(masks).parts(data)), self._limit, "parts")

    def tools(self, tools: Any) -> str:
        return fit_json(self._masked(tools, lambda masks, data: Parts(masks).tools(data)), self._limit, "tools")

    def messages(self, messages: Any) -> str:
        masked = self._masked(messages, lambda masks, data: Parts(masks).messages(data))
        return fit_json(masked, self._limit, "messages")

    def output(self, content_blocks: Any, finish_reason: str | None) -> str:
        """If `finish_reason` says that the reply was cut short, its last block may end in half a card number."""

        def convert(masks: DataFilter, blocks: object) -> object:
            if finish_reason not in _CUT_SHORT:
                return Parts(masks).output(blocks, finish_reason)
            last = Parts(masks.for_unfinished_text())
            return Parts(masks).output(blocks, finish_reason, last)

        return fit_json(self._masked(content_blocks, convert), self._limit, "messages")

    def value(self, value: object) -> str:
        """Any Python value: a tool's arguments or result, an agent's brief or result."""
        return fit_json(self._masked(value, DataFilter.data, is_shared=type(value) is not str), self._limit, "value")

    def unfinished_value(self, text: str) -> str:
        """`value` for a text that was cut short, and so may end in half a card number."""
        masked = self._masked(text, lambda masks, data: masks.for_unfinished_text().data(data))
        return fit_json(masked, self._limit, "value")

    def text(self, text: str) -> str:
        """Plain text, such as an exception's message or stack."""
        return fit_text(self._masked(text, DataFilter.text), self._limit)

    def withhold(self, value: object) -> None:
        """Note a withheld tool's arguments or result, so that no later text repeats any of it."""
        if self._withheld is None:
            return
        copy = Snapshot(value, self._limit)
        # Masking learns the names in it, and shows how a masked text would spell its values.
        masks = DataFilter(self._masker, self._sensitive, self._learned, read_limits_for(copy, self._limit))
        self._withheld.add_value(copy.data)
        self._withheld.add_value(masks.data(copy.data))

    def _masked(self, value: object, convert: Callable[[DataFilter, Any], Any], *, is_shared: bool = False) -> Any:
        """Copy `value` if need be, and return what `convert` makes of it with a filter that masks.

        A value that `is_shared` with the application is always copied, since another thread may change it.
        """
        if not is_shared and is_small_json(value, self._limit):
            read_limits = NO_CUTS
        else:
            copy = Snapshot(value, self._limit)
            value = copy.data
            read_limits = read_limits_for(copy, self._limit)
        if self._withheld is None:
            masks = DataFilter(self._masker, self._sensitive, self._learned, read_limits)
        else:
            value = self._without_withheld_blocks(value, self._withheld)
            masks = _WithholdingFilter(self._masker, self._sensitive, self._learned, read_limits)
            masks.withheld = self._withheld
        additions_before = self._learned.additions
        masked = convert(masks, value)
        if self._learned.additions == additions_before:
            return masked
        # A name may stand in prose before the key that gives it away, so what was just learned needs a second pass.
        return convert(masks, value)

    def _without_withheld_blocks(self, data: Any, withheld: WithheldValues) -> Any:
        removed: list[Any] = []
        data = withheld.empty_blocks(data, removed)
        for value in removed:
            self.withhold(value)
        return data


class _WithholdingFilter(DataFilter):
    """Also replaces the values of withheld tools. It masks first, since a gap in a text could hide a key or a card."""

    __slots__ = ("withheld",)
    withheld: WithheldValues

    def text(self, text: str, kind: str = "", is_part: bool = False) -> str:
        return self.withheld.hide_values(super().text(text, kind, is_part))
