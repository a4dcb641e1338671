"""A run's budget, which counts every turn since its first start.

The run keeps the `Account`, and tells its rounds and sessions the `Allowance`. A budget that cannot see what
is spent would be no budget, so the run then goes no further.
"""

import json
from collections.abc import Mapping

from foundry.events.run import RunEnding
from foundry.events.spec import Agent, Budget, Price
from foundry.events.values import Usage, Value
from foundry.rules.spend import priced

NO_BUDGET = Budget()


class Allowance(Value, frozen=True):
    """The ending, if the budget is `overspent`, `exhausted` (nothing is left for a turn) or `unpriced`.

    It has no totals, so it stays the same for as long as the budget lasts.
    """

    budget: Budget
    prices: dict[str, Price]
    overspent: RunEnding | None = None
    exhausted: RunEnding | None = None
    unpriced: RunEnding | None = None

    def before_prompt(self, agent: Agent, model: str | None) -> RunEnding | None:
        return self.exhausted or self.unpriced or self.unpriceable(agent, model)

    def after_turn(self, agent: str, usage: Usage | None, resumed: bool) -> RunEnding | None:
        return self.overspent or self.unpriced or (None if resumed else self._unreported(agent, usage))

    def unpriceable(self, agent: Agent, model: str | None) -> RunEnding | None:
        """Whether it is certain that what `agent` is going to spend on `model` will have no price."""
        if self.budget.usd is None or agent.harness.reports_usd is not False or model in self.prices:
            return None
        why = f"{agent.harness.name} reports no dollars, and {_lack(model, self.prices)}"
        return _unmeasured("dollar", why)

    def _unreported(self, agent: str, usage: Usage | None) -> RunEnding | None:
        can_be_priced = usage and (usage.usd is not None or (usage.tokens and usage.complete))
        if self.budget.usd is not None and not can_be_priced:
            kind = "dollar"
        elif self.budget.tokens is not None and not (usage and usage.tokens):
            kind = "token"
        else:
            return None
        return _unmeasured(
            kind,
            f"{agent} reported {'only some' if usage and usage.tokens else 'none'} of its turn's tokens. "
            "Resume to go on without them, or fork with a --harness or --model that reports its usage.",
        )


class Account(Value, frozen=True):
    """`spent` is as the agents reported it. `to_price` is the part that came without dollars, by model."""

    budget: Budget
    prices: dict[str, Price]
    spent: Usage = Usage()
    to_price: dict[str, Usage] = {}

    def charged(self, usage: Usage, model: str | None) -> "Account":
        to_price, name = self.to_price, model or ""
        if usage.usd is None and usage.tokens:
            to_price = to_price | {name: to_price[name] + usage if name in to_price else usage}
        return Account(self.budget, self.prices, self.spent + usage, to_price)

    def allowance(self) -> Allowance:
        limits: list[tuple[float, float, str, str]] = []
        unpriced = None
        if self.budget.tokens is not None:
            limits.append((self.spent.tokens, self.budget.tokens, "{:,} of {:,} tokens", "--budget-tokens"))
        if self.budget.usd is not None:
            at_rates = {
                model: priced(usage, model, self.prices).usd for model, usage in self.to_price.items()
            }
            dollars = round((self.spent.usd or 0) + sum(filter(None, at_rates.values())), 10)
            limits.append((dollars, self.budget.usd, "${:g} of ${:g}", "--budget-usd"))
            if lacking := [model for model, usd in at_rates.items() if usd is None]:
                why = f"the agent reported no dollars, and {_lack(lacking[0], self.prices)}"
                unpriced = _unmeasured("dollar", why)
        overspent = exhausted = None
        for spent, limit, words, flag in limits:
            if spent >= limit:
                detail = f"the budget is spent ({words.format(spent, limit)}). Resume with a higher {flag}."
                exhausted = exhausted or RunEnding("failed", detail, "budget")
                overspent = overspent or (RunEnding("failed", detail, "budget") if spent > limit else None)
        return Allowance(self.budget, self.prices, overspent, exhausted, unpriced)


def _lack(model: str | None, prices: Mapping[str, Price]) -> str:
    if not model:
        return "its model is not known. Name one with --model, in a new run or a fork, and give it a price."
    table = f"[prices.{json.dumps(model, ensure_ascii=False)}] in .foundry/config.toml"
    if model in prices:
        return f"{model} has no price for cached tokens. Add `cache_read` and `cache_write` under {table}."
    return (
        f"{model} has no price. Give `input`, `output`, `cache_read` and `cache_write`, "
        f"in dollars per million tokens, under {table}."
    )


def _unmeasured(kind: str, why: str) -> RunEnding:
    return RunEnding("failed", f"the {kind} budget cannot be measured: {why}", "budget")
