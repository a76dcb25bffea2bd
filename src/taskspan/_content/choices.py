"""The content mode that the application chose for an agent, and the tools whose values it withholds.

Tracing reads these for taskspan's own spans, and the exporters read them for the spans of other libraries.
"""

from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple, cast

from taskspan._base.clock import DAY_SECONDS
from taskspan._base.locks import state_lock
from taskspan._base.recent import Recent

ContentMode = Literal["off", "masked", "raw"]
MODES: tuple[ContentMode, ...] = ("off", "masked", "raw")
"""From the mode that records least to the one that records most."""

CONTEXT_KEY = "taskspan.content_choice"
"""The key of the current `ContentChoice` in an OpenTelemetry context."""


def lowest(first: ContentMode, second: ContentMode) -> ContentMode:
    return min(first, second, key=MODES.index)


def mode_from_text(text: object) -> ContentMode:
    """Read a mode from a carrier or a paused state. One that is damaged or unknown counts as off."""
    return text if text in MODES else "off"


class ContentChoice(NamedTuple):
    """What the agents and tools around a step say about its content."""

    mode: ContentMode | None = None
    """The mode from `agent(content=...)`, which stands in place of the process's setting."""

    limit: ContentMode = "raw"
    """The most that may be recorded, as a carrier, a paused state or a withheld tool says."""

    def resolve(self, default: ContentMode) -> ContentMode:
        """The mode in force, where `default` is the process's setting."""
        if self is NO_CHOICE:
            return default
        return lowest(self.mode or default, self.limit)

    @property
    def ceiling(self) -> ContentMode:
        """The most that the choice allows under any setting. This is what another process is told."""
        return self.resolve("raw")

    def combined_with(self, other: "ContentChoice") -> "ContentChoice":
        """The choice that honours both. Where both name a mode, the lower one stands."""
        if other is NO_CHOICE:
            return self
        mode = self.mode or other.mode
        if self.mode and other.mode:
            mode = lowest(self.mode, other.mode)
        return ContentChoice(mode, lowest(self.limit, other.limit))

    def limited_to(self, limit: ContentMode) -> "ContentChoice":
        if limit == "raw":
            return self
        return ContentChoice(self.mode, lowest(self.limit, limit))


NO_CHOICE = ContentChoice()


def choice_in(context: Mapping[str, object]) -> ContentChoice:
    return cast(ContentChoice, context.get(CONTEXT_KEY, NO_CHOICE))


withheld_tools: set[str] = set()
"""The names of the tools with `content="off"`. A message names its tool and no more, so they hold process-wide."""


def is_withheld_tool(name: object, tools: Collection[str] = withheld_tools) -> bool:
    if not tools or not isinstance(name, str):
        return False
    # The Claude Agent SDK calls a tool of an MCP server `mcp__server__tool`. Either name may itself hold `__`.
    # The tools are copied because another thread may define one meanwhile.
    if name.startswith("mcp__") and any(name.endswith(f"__{tool}") for tool in tuple(tools)):
        return True
    return name in tools


class TraceLimits:
    """A limit on content for each recent trace that has one."""

    def __init__(self) -> None:
        self._by_trace = Recent[ContentMode](16_384, DAY_SECONDS)

    def of(self, trace_id: int) -> ContentMode:
        return self._by_trace.get(trace_id) or "raw"

    def lower(self, trace_id: int, limit: ContentMode) -> None:
        if limit != "raw":
            with state_lock:
                self._by_trace.put(trace_id, lowest(self.of(trace_id), limit))


agent_limits = TraceLimits()
"""The lowest choice of any step in a trace. It holds for another library's span whose own agent is not known."""

tool_limits = TraceLimits()
"""Off for each trace in which a withheld tool has been offered to a model, asked for or run.

From then on, any span of another library in the trace may hold the tool's values.
"""
