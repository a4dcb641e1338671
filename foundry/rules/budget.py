"""A run's budget, which counts every turn since its first start.

A budget that cannot see what is spent would be no budget, so the run then goes no further.
"""

import json
from collections.abc import Mapping

from foundry.events.run import RunEnding
from foundry.events.spec import Agent, Price
from foundry.rules.spend import priced
from foundry.rules.state import Run, Turn


def overspent(run: Run) -> RunEnding | None:
    return _ending(run, at_limit=False)


def exhausted(run: Run) -> RunEnding | None:
    """Whether nothing is left for another turn."""
    return _ending(run, at_limit=True)


def before_prompt(run: Run, agent: str) -> RunEnding | None:
    model = run.sessions[agent].model
    return exhausted(run) or unpriced(run) or unpriceable(run, run.spec.plan.agents[agent], model)


def during_turn(run: Run, turn: Turn) -> RunEnding | None:
    # Cutting off a reply that is already paid for would only make a resume pay for it again.
    if turn.finishing and not turn.requests and overspent(run):
        return None
    # An agent that may report dollars has until the end of its turn to do so.
    priced_here = run.spec.plan.agents[turn.agent].harness.reports_usd is False
    goes_on = turn.open_tools or turn.requests
    return overspent(run) or (unpriced(run) if priced_here and goes_on else None)


def after_turn(run: Run, turn: Turn) -> RunEnding | None:
    return overspent(run) or unpriced(run) or _unreported(run, turn)


def unpriceable(run: Run, agent: Agent, model: str | None) -> RunEnding | None:
    """Whether it is certain that what `agent` is going to spend on `model` will have no price."""
    if run.budget.usd is None or agent.harness.reports_usd is not False or model in run.prices:
        return None
    return _unmeasured("dollar", f"{agent.harness.name} reports no dollars, and {_lack(model, run.prices)}")


def unpriced(run: Run) -> RunEnding | None:
    """Whether something was spent that has no price."""
    for model, usage in run.to_price.items() if run.budget.usd is not None else ():
        if priced(usage, model, run.prices).usd is None:
            return _unmeasured("dollar", f"the agent reported no dollars, and {_lack(model, run.prices)}")
    return None


def _unreported(run: Run, turn: Turn) -> RunEnding | None:
    if turn.excused:
        return None
    usage = turn.usage
    if run.budget.usd is not None and (
        usage is None or (usage.usd is None and not (usage.tokens and usage.complete))
    ):
        kind = "dollar"
    elif run.budget.tokens is not None and not (usage and usage.tokens):
        kind = "token"
    else:
        return None
    return _unmeasured(
        kind,
        f"{turn.agent} reported {'only some' if usage and usage.tokens else 'none'} of its turn's tokens. "
        "Resume to go on without them, or fork with a --harness or --model that reports its usage.",
    )


def _lack(model: str | None, prices: Mapping[str, Price]) -> str:
    if model is None:
        return "its model is not known. Name one with --model, in a new run or a fork, and give it a price."
    table = f"[prices.{json.dumps(model, ensure_ascii=False)}] in .foundry/config.toml"
    if model in prices:
        return f"{model} has no price for cached tokens. Add `cache_read` and `cache_write` under {table}."
    return (
        f"{model} has no price. Give `input`, `output`, `cache_read` and `cache_write`, "
        f"in dollars per million tokens, under {table}."
    )


def _unmeasured(kind: str, why: str) -> RunEnding:
    return RunEnding("failed", f"the {kind} budget cannot be measured: {why}")


def _dollars(run: Run) -> float:
    at_rates = (priced(usage, model, run.prices).usd or 0 for model, usage in run.to_price.items())
    return round((run.spent.usd or 0) + sum(at_rates), 10)


def _ending(run: Run, at_limit: bool) -> RunEnding | None:
    def over(spent: float, limit: float) -> bool:
        return spent >= limit if at_limit else spent > limit

    if run.budget.tokens is not None and over(tokens := run.spent.tokens, run.budget.tokens):
        spent, flag = f"{tokens:,} of {run.budget.tokens:,} tokens", "--budget-tokens"
    elif run.budget.usd is not None and over(usd := _dollars(run), run.budget.usd):
        spent, flag = f"${usd:g} of ${run.budget.usd:g}", "--budget-usd"
    else:
        return None
    return RunEnding("failed", f"the budget is spent ({spent}). Resume with a higher {flag}.")
