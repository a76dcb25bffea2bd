"""Predicts whether a tool that the model asks for will pass through one of taskspan's wrappers.

A replay can stop a tool only in a wrapper. By the time that an unwrapped tool shows in the conversation, it has run
for real. So the player decides from the tape, before the application sees the model's response.
"""

from taskspan._replay import misses
from taskspan._replay.stubs import Stubs
from taskspan._replay.tape import entries
from taskspan._replay.tape.reader import RecordedAgent, Tape
from taskspan._tracing import hooks
from taskspan._tracing.context import current_scope


class InterceptionCheck:
    """Judges one tool at a time. `candidates` are the recorded agents that the asking agent may stand for."""

    def __init__(self, tape: Tape, stubs: Stubs) -> None:
        self._stubs = stubs
        self._inferred = tape.inferred
        self._intercepted: set[tuple[str, str]] = set()
        """The names of an agent and of a tool, for each tool call that the tape holds."""

        for agent in (*tape.agents, tape.outside):
            self._intercepted.update((agent.entry.name, tool.name) for tool in agent.tools)

    def tools_on_tape(self) -> set[str]:
        return {tool for _, tool in self._intercepted | self._inferred}

    def why_unsafe(self, candidates: list[RecordedAgent], name: str) -> str | None:
        """Say why a call of this tool might not be intercepted, or return `None` if it should be."""
        if name in self._stubs and self._can_stub(candidates, name):
            return None
        in_candidates = {(agent.entry.name, name) for agent in candidates}
        if in_candidates & self._intercepted and not in_candidates & self._inferred:
            return None
        if any(tool == name for _, tool in self._inferred):
            return "When recorded, that tool was only inferred: it had no @taskspan.tool or call_tool"
        if not any(tool == name for _, tool in self._intercepted):
            return "The tape has no call of that tool"
        # One agent may ask for a tool and leave it to another to run.
        if any(agent.asked_for(name) for agent in candidates):
            return None
        return "The tape has that tool only in another agent"

    def remedy(self, candidates: list[RecordedAgent], name: str) -> str:
        """Tell the user what is lacking for a stub to answer this tool."""
        if self._can_stub(candidates, name):
            return misses.stub_hint(name)
        needs = "Its stub can answer only if the tool is decorated with @taskspan.tool."
        if name in self._stubs:
            return needs
        return f"{misses.stub_hint(name)} {needs}"

    def _can_stub(self, candidates: list[RecordedAgent], name: str) -> bool:
        """Whether a call of this tool will reach a wrapper, even if the tape has no such call."""
        loop = current_scope().loop
        if name in hooks.decorated_tools or (loop and loop.intercepts(name)):
            return True
        # An agent that ran all of its tools with `call_tool` has a loop that does so for any tool.
        recorded: list[entries.ToolLine] = []
        for agent in candidates:
            recorded += [tool for tool in agent.tools if not tool.within]
        if not recorded or self._inferred:
            return False
        return all(tool.dispatched for tool in recorded)
