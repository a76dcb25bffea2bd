"""Usage that another library put on an agent's span. It counts only as far as no other span reports it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping
from operator import attrgetter

from taskspan._reading.tree.span import Span
from taskspan._reading.tree.spend import Spend

_START = attrgetter("start")


def count_agent_usage_once(spans: list[Span], parents: Mapping[str, Span]) -> None:
    """Take from each agent the usage that its calls or subagents report, wherever in the trace those hang.

    `spans` has each parent before its children, and `parents` gives the parent of a span's id.
    """
    owners: dict[str, Span | None] = {}
    for span in spans:
        parent = parents.get(span.id)
        if parent is None or parent.kind == "agent":
            owners[span.id] = parent
        else:
            owners[span.id] = owners[parent.id]
    without_calls = _compare_with_spans_below(spans, owners)
    _compare_with_calls_beside(without_calls, spans, owners)


def _compare_with_spans_below(spans: list[Span], owners: Mapping[str, Span | None]) -> list[Span]:
    """Settle the agents that have usage below them, and return those whose own span alone reports any.

    `owners` gives the nearest agent above a span's id.
    """
    usage_below: defaultdict[Span | None, list[Spend]] = defaultdict(list)
    with_calls: set[Span | None] = set()
    with_silent_subagent: set[Span | None] = set()
    without_calls = []
    for span in reversed(spans):
        owner = owners[span.id]
        if span.kind != "agent":
            if span.spend:
                usage_below[owner].append(span.spend)
                with_calls.add(owner)
            continue

        below = usage_below.pop(span, [])
        if span.spend and span in with_calls:
            span.spend = None
        elif span.spend:
            # Some libraries include subagents in an agent's usage, and others do not.
            span.spend.partial |= span in with_silent_subagent
            if not below:
                without_calls.append(span)
            elif _tokens([span.spend]) == _tokens(below):
                span.spend = None
            else:
                _keep_excess(span.spend, _sum(below))

        if span.spend:
            below.append(span.spend)
        if below:
            usage_below[owner].append(_sum(below))
        else:
            with_silent_subagent.add(owner)
    return without_calls


def _compare_with_calls_beside(agents: list[Span], spans: list[Span], owners: Mapping[str, Span | None]) -> None:
    """Match agents with the model calls that were made while they ran, and that belong to no agent beside them."""
    calls_by_owner: defaultdict[Span | None, list[Span]] = defaultdict(list)
    for span in sorted(spans, key=_START):
        if span.kind == "model" and span.spend:
            calls_by_owner[owners[span.id]].append(span)

    calls_of: dict[Span, list[Span]] = {}
    for agent in agents:
        calls = []
        owner: Span | None = agent
        while owner:
            owner = owners[owner.id]
            calls += _made_during(agent, calls_by_owner[owner])
        if calls:
            calls_of[agent] = calls

    # Agents that ran at the same time see each other's calls, so only the sums over all of them can be equal.
    all_calls = {call for calls in calls_of.values() for call in calls}
    is_all_repeated = _tokens(_spends(calls_of)) == _tokens(_spends(all_calls))
    for agent, calls in calls_of.items():
        assert agent.spend
        if is_all_repeated or _tokens([agent.spend]) == _tokens(_spends(calls)):
            agent.spend = None
        else:
            _keep_excess(agent.spend, _sum(_spends(calls)))


def _made_during(agent: Span, calls: list[Span]) -> list[Span]:
    """Of calls in order of start, return those within the agent's time that its library gives to no other agent."""
    first = bisect_left(calls, agent.start, key=_START)
    last = bisect_right(calls, agent.end, key=_START)
    within = [call for call in calls[first:last] if call.end <= agent.end]
    return [call for call in within if call.ours or call.agent in (None, agent.agent)]


def _keep_excess(spend: Spend, elsewhere: Spend) -> None:
    """Keep what cannot be a repeat of the usage `elsewhere`. The rest may be none either, so this is a lower bound."""
    uncached = max(0, _uncached(spend) - _uncached(elsewhere))
    spend.cache_read = max(0, spend.cache_read - elsewhere.cache_read)
    spend.cache_write = max(0, spend.cache_write - elsewhere.cache_write)
    spend.input = uncached + spend.cache_read + spend.cache_write
    spend.output = max(0, spend.output - elsewhere.output)
    spend.partial = True
    if spend.bill:
        spend.bill.cache_write_1h = min(spend.bill.cache_write_1h, spend.cache_write)


def _uncached(spend: Spend) -> int:
    return spend.input - spend.cache_read - spend.cache_write


def _spends(spans: Iterable[Span]) -> list[Spend]:
    return [span.spend for span in spans if span.spend]


def _sum(spends: list[Spend]) -> Spend:
    return Spend(
        input=sum(spend.input for spend in spends),
        output=sum(spend.output for spend in spends),
        cache_read=sum(spend.cache_read for spend in spends),
        cache_write=sum(spend.cache_write for spend in spends),
    )


def _tokens(spends: list[Spend]) -> tuple[int, int]:
    """Sum the input and the output tokens. Two reports are taken for the same usage if both sums are equal."""
    total = _sum(spends)
    return total.input, total.output
