"""Which recorded agent a running one stands for.

A running agent's candidates are the recorded agents of its name, narrowed by brief and by parent. Its first call that
one of them can answer settles the match, so parallel agents may start in any order.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from taskspan._records.steps import AgentRecord
from taskspan._replay.tape import entries
from taskspan._replay.tape.keys import value_key
from taskspan._replay.tape.reader import Call, RecordedAgent, Tape
from taskspan._replay.tape.values import encode, states_in


@dataclass(eq=False)
class Match:
    """Holds the recorded agents that one running agent may stand for."""

    candidates: list[RecordedAgent]
    parent: "Match | None" = None
    node: RecordedAgent | None = None
    """The candidate that the running agent stands for, once a call has settled that."""

    is_unsure: bool = False
    """True for an outermost agent whose brief no candidate had. The recorded order then cannot choose among them."""


class Matcher:
    """Matches running agents to recorded agents, and gives out each recorded call at most once.

    A matcher is not thread-safe, so the player holds a lock around each use.
    """

    def __init__(self, tape: Tape, picked: list[RecordedAgent]) -> None:
        """`picked` has the recorded agents that the user chose with `agent=`, if any."""
        self._picked = picked
        self._by_name: dict[str, list[RecordedAgent]] = {}
        for node in tape.agents:
            self._by_name.setdefault(node.entry.name, []).append(node)
        self._outside = Match([*picked, tape.outside], is_unsure=len(picked) > 1)
        self._matches: WeakKeyDictionary[AgentRecord, Match] = WeakKeyDictionary()
        self._taken_agents: set[RecordedAgent] = set()
        self._played_calls: set[int] = set()

    def match_of(self, agent: AgentRecord | None) -> Match:
        """Return an agent's match. An agent that began before the replay gets its match now."""
        if agent is None:
            return self._outside
        return self._matches.get(agent) or self.add(agent)

    def add(self, agent: AgentRecord, brief: object = None) -> Match:
        """Find the candidates for an agent that has started."""
        parent = self.match_of(agent.agent) if agent.agent else None
        nodes = self._by_name.get(agent.name, [])
        is_top = not self._is_below_a_recorded_agent(agent)
        # The picked agent also stands for an outermost agent whose name the tape lacks.
        if self._picked and is_top and (not nodes or self._picked[0] in nodes):
            nodes = self._picked
        key = value_key(encode(brief))
        is_unsure = is_top and not any(node.brief_key == key for node in nodes)
        clues: list[Callable[[RecordedAgent], bool]] = [
            lambda node: node.brief_key == key,
            lambda node: node.entry.task_id == agent.task_id,
            lambda node: parent is not None and node.parent in parent.candidates,
            lambda node: node.entry.within == agent.within,
        ]
        for clue in clues:
            # A clue that rules out every candidate is ignored, since the code or the brief may have changed.
            fitting = [node for node in nodes if clue(node)]
            if fitting:
                nodes = fitting
        match = Match(nodes, parent, is_unsure=is_unsure)
        self._matches[agent] = match
        return match

    def conflicting(self, match: Match, key: Hashable) -> list[RecordedAgent]:
        """Return the candidates that answer a tool call in different ways, if nothing says which is meant."""
        if match.node or not match.is_unsure:
            return []
        nodes = [node for node in match.candidates if key in node.calls]
        outcomes = set()
        for node in nodes:
            first = node.calls[key][0]
            if isinstance(first, entries.ToolLine):
                outcomes.add(repr((first.result, first.items, first.raised)))
        return nodes if len(outcomes) > 1 else []

    def next_call(
        self, match: Match, key: Hashable, call_id: str | None = None, states: Sequence[str] = ()
    ) -> Call | None:
        """Take the next unplayed recording of a call, and settle the match on the agent that made it."""
        unplayed: list[tuple[RecordedAgent, Call]] = []
        for node in self._agents_with_call(match, key):
            unplayed += [(node, call) for call in node.calls[key] if id(call) not in self._played_calls]
        if not unplayed:
            return None
        node, call = _best_repeat(unplayed, call_id, states)
        self._played_calls.add(id(call))
        self._settle(match, node)
        return call

    def _agents_with_call(self, match: Match, key: Hashable) -> list[RecordedAgent]:
        """List the candidates that made a call: untaken agents first, and among those the matched parent's children."""
        if match.node and key in match.node.calls:
            return [match.node]
        parent_node = match.parent.node if match.parent else None
        nodes = [node for node in match.candidates if key in node.calls]
        return sorted(nodes, key=lambda node: (node in self._taken_agents, node.parent is not parent_node))

    def times_recorded(self, match: Match, key: Hashable) -> int:
        """Count the recordings of a call, played or not."""
        return sum(len(node.calls[key]) for node in self._agents_with_call(match, key))

    def _is_below_a_recorded_agent(self, agent: AgentRecord) -> bool:
        parent = agent.agent
        if parent is None:
            return False
        return parent.name in self._by_name or self._is_below_a_recorded_agent(parent)

    def _settle(self, match: Match | None, node: RecordedAgent | None) -> None:
        """Settle a match on a recorded agent, and each unsettled ancestor on that agent's ancestor."""
        while match and node and match.node is None and node in match.candidates:
            match.node = node
            self._taken_agents.add(node)
            match = match.parent
            node = node.parent


def _best_repeat(
    repeats: list[tuple[RecordedAgent, Call]], call_id: str | None, states: Sequence[str]
) -> tuple[RecordedAgent, Call]:
    """Choose among equal calls: by the state of their opaque arguments, then by id, then by order."""
    tools = [(node, call) for node, call in repeats if isinstance(call, entries.ToolLine)]
    if states:
        same_state = [(node, call) for node, call in tools if states_in(call.arguments) == states]
        if same_state:
            tools = same_state
    # With the model played too, the ids are the recorded ones, and tell apart repeats that run at once.
    for node, call in tools:
        if call_id and call.call_id == call_id:
            return node, call
    return tools[0] if tools else repeats[0]
