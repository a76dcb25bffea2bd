"""Usage that a source reports only as a sum, so that no model span has it.

It counts in an agent's totals and in the metrics like any other. On the agent's span it stands in
`taskspan.unattributed.*`, which readers add to what they find on the spans below.
"""

from collections.abc import Mapping

from opentelemetry import trace
from opentelemetry.context import Context

from taskspan import semconv
from taskspan._base.locks import state_lock
from taskspan._messages.usage import Tokens, Usage
from taskspan._pricing.billing import Bill
from taskspan._records.steps import Attributes, Record
from taskspan._records.totals import UNATTRIBUTED_NAMES, Totals, by_field
from taskspan._tracing import symptoms
from taskspan._tracing.context import scope_of
from taskspan._tracing.spans import Destination, LiveSpan

_SHORT_PROMPT = 1000
"""A length at which no model charges its rates for long prompts."""


class Unattributed(LiveSpan[Record]):
    """What one piece of work, such as a prompt, adds to the agent of `parent_context`.

    Outside any agent it is in metrics only.
    The agent's cost is a lower bound from now until `settle()`, since the source has yet to report its sum.
    """

    def __init__(
        self, destination: Destination, parent_context: Context, provider: str, region: str | None = None
    ) -> None:
        run = scope_of(parent_context).run
        while run is not None and run.has_ended:
            run = run.parent
        super().__init__(Record(), destination, run, parent_context)
        self.span = trace.get_current_span(parent_context)
        self._provider = provider
        self._region = region
        self._is_settled = False
        self.is_lower_bound = False
        """Set it to keep the agent's cost a lower bound after `settle()`."""

        self.count({"partial_calls": 1})

    def add_call(self, model: str | None, usage: Usage) -> None:
        """Add one model call. Without a `model` it has no price."""
        self._add(model, usage.billed, self._price(model, usage, usage.billed, usage.web_searches), turns=1)

    def add_sum(self, model: str | None, usage: Usage, longest_prompt: int = 0) -> None:
        """Add usage of any number of calls, whose prompts were no longer than its input or `longest_prompt`."""
        tokens = usage.billed
        if not (any(tokens) or usage.web_searches):
            return
        # A sum of short prompts must not be priced as one long prompt, so a small share of it is priced.
        shares = max(1.0, tokens.input / _SHORT_PROMPT)
        share = Tokens._make(count / shares for count in tokens)
        usd = self._price(model, usage, share, usage.web_searches / shares)
        if self._costs_more_at(model, usage, max(tokens.input, longest_prompt)):
            self.is_lower_bound = True
        self._add(model, tokens, None if usd is None else usd * shares, turns=0)

    def add_fee(self, model: str | None, usd: float) -> None:
        """Add a charge that is not for tokens. `model` is the one under which the metrics show it."""
        if usd > 0:
            self._add(model, Tokens(), usd, turns=0)

    def settle(self) -> None:
        """Say that the source has reported all of this work. It is too late for an agent that has ended."""
        with state_lock:
            has_agent_ended = self.run is not None and bool(self.run.record.ended_at)
            if not (self._is_settled or self.is_lower_bound or has_agent_ended):
                self.count({"partial_calls": -1})
            self._is_settled = True

    def count(self, amounts: Mapping[str, float]) -> None:
        """Add to the fields of `Totals`, on the nearest agent whose span is still open."""
        with state_lock:
            run = self.run
            while run is not None and run.record.ended_at is not None:
                run = run.parent
            if run is None:
                return
            run.count(dict(amounts))
            attributes: Attributes = run.record.attributes
            for field, amount in amounts.items():
                name = UNATTRIBUTED_NAMES[field]
                total = round(attributes.pop(name, 0) + amount, 12)
                if total:
                    attributes[name] = total

    def _add(self, model: str | None, tokens: Tokens, usd: float | None, turns: int) -> None:
        """Count usage in the totals and the metrics, and check the cost limits. With no `usd` it is unpriced."""
        status = semconv.TASKSPAN_COST_STATUS_UNPRICED if usd is None else semconv.TASKSPAN_COST_STATUS_COMPLETE
        bill = Bill(passes=[], tokens=tokens, by_model={}, usd=usd, status=status, models_without_price=[])
        self.count(by_field(Totals(turns=turns) + Totals.of(bill)))
        agent = self.run.record if self.run else None
        span = self.span.get_span_context()
        self.settings.metrics.unattributed(self._provider, model or "unknown", tokens, usd, agent, span)
        symptoms.check_cost(self)

    def _price(self, model: str | None, usage: Usage, tokens: Tokens, searches: float = 0) -> float | None:
        """The cost of `tokens` and `searches` in USD, at the rates that apply to `usage`, or `None` if unknown."""
        if model is None:
            return None
        priced = usage._replace(iterations=((None, tokens),), web_searches=searches)  # type: ignore[arg-type]
        at = self.record.started_at / 1e9
        cost = self.settings.prices.cost(
            priced, model=model, requested=model, provider=self._provider, at=at, region=self._region
        )
        # `cost.usd` is rounded, and a share is multiplied afterwards.
        return None if cost.usd is None else sum(cost.by_model.values())

    def _costs_more_at(self, model: str | None, usage: Usage, prompt: int) -> bool:
        """Whether the model has higher rates for a prompt of this length."""
        short_cost = self._price(model, usage, Tokens(_SHORT_PROMPT))
        long_cost = self._price(model, usage, Tokens(prompt))
        if not short_cost or not long_cost:
            return False
        # The margin keeps rounding from looking like a higher rate.
        return long_cost / prompt > 1.001 * short_cost / _SHORT_PROMPT
