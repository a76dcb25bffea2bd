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
    candidates: list[RecordedAgent]
    parent: "Match | None" = None
    node: RecordedAgent | None = None
    is_unsure: bool = False
    """Whether it runs alone with a brief that none of its candidates had, so that their order means nothing."""


class Matcher:
    """Not safe for threads: the player holds a lock."""

    def __init__(self, tape: Tape, picked: list[RecordedAgent]) -> None:
        self._picked = picked
        self._by_name: dict[str, list[RecordedAgent]] = {}
        for node in tape.agents:
            self._by_name.setdefault(node.entry.name, []).append(node)
        self._outside = Match([*picked, tape.outside], is_unsure=len(picked) > 1)
        self._matches: WeakKeyDictionary[AgentRecord, Match] = WeakKeyDictionary()
        self._taken: set[RecordedAgent] = set()
        self._played: set[int] = set()

    def match_of(self, agent: AgentRecord | None) -> Match:
        return self._outside if agent is None else self._matches.get(agent) or self.add(agent)

    def add(self, agent: AgentRecord, brief: object = None) -> Match:
        parent = self.match_of(agent.agent) if agent.agent else None
        nodes = self._by_name.get(agent.name, [])
        is_top = not self._is_below_a_recorded_agent(agent)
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
            nodes = [node for node in nodes if clue(node)] or nodes
        match = self._matches[agent] = Match(nodes, parent, is_unsure=is_unsure)
        return match

    def conflicting(self, match: Match, key: Hashable) -> list[RecordedAgent]:
        """The candidates that answer a tool call in different ways, where nothing says which is meant."""
        nodes = [node for node in match.candidates if key in node.calls] if match.is_unsure and not match.node else []
        firsts = [node.calls[key][0] for node in nodes]
        outcomes = {
            repr((each.result, each.items, each.raised)) for each in firsts if isinstance(each, entries.ToolLine)
        }
        return nodes if len(outcomes) > 1 else []

    def next_call(
        self, match: Match, key: Hashable, call_id: str | None = None, states: Sequence[str] = ()
    ) -> Call | None:
        """The next recorded repeat of a call."""
        if match.node and key in match.node.calls:
            nodes = [match.node]
        else:
            above = match.parent.node if match.parent else None
            nodes = [node for node in match.candidates if key in node.calls]
            nodes.sort(key=lambda node: (node in self._taken, node.parent is not above))
        left = [(node, call) for node in nodes for call in node.calls[key] if id(call) not in self._played]
        if not left:
            return None
        if states:
            tools = [(node, call) for node, call in left if isinstance(call, entries.ToolLine)]
            left = [(node, call) for node, call in tools if states_in(call.arguments) == states] or left
        # With the model played too, the ids are the recorded ones, and tell apart repeats that run at once.
        same = (
            each for each in left if call_id and isinstance(each[1], entries.ToolLine) and each[1].call_id == call_id
        )
        node, call = next(same, left[0])
        self._played.add(id(call))
        self._settle(match, node)
        return call

    def times_recorded(self, match: Match, key: Hashable) -> int:
        nodes = [match.node] if match.node and key in match.node.calls else match.candidates
        return sum(len(node.calls.get(key, ())) for node in nodes)

    def _is_below_a_recorded_agent(self, agent: AgentRecord) -> bool:
        return agent.agent is not None and (
            agent.agent.name in self._by_name or self._is_below_a_recorded_agent(agent.agent)
        )

    def _settle(self, match: Match | None, node: RecordedAgent | None) -> None:
        while match and node and match.node is None and node in match.candidates:
            match.node = node
            self._taken.add(node)
            match, node = match.parent, node.parent
