"""A run's budget, which counts every turn since its first start."""

from foundry.events.run import RunEnding
from foundry.rules.state import Run, Turn


def overspent(run: Run) -> RunEnding | None:
    return _ending(run, at_limit=False)


def exhausted(run: Run) -> RunEnding | None:
    """Whether nothing is left for another turn."""
    return _ending(run, at_limit=True)


def unmeasured(run: Run, turn: Turn) -> RunEnding | None:
    """A budget that cannot see a turn's spend would be no budget, so the run goes no further."""
    if run.budget.usd is not None and (turn.usage is None or turn.usage.usd is None):
        fix = (
            'Give its rates, cache too, under [prices."MODEL"]'
            if turn.usage
            else "Use an agent that reports its usage"
        )
        return RunEnding(
            "failed", f"the dollar budget cannot be measured: {turn.agent} reported no cost. {fix}."
        )
    return None


def _ending(run: Run, at_limit: bool) -> RunEnding | None:
    def over(spent: float, limit: float) -> bool:
        return spent >= limit if at_limit else spent > limit

    tokens, usd = run.spent.tokens, run.spent.usd or 0
    if run.budget.tokens is not None and over(tokens, run.budget.tokens):
        spent, flag = f"{tokens:,} of {run.budget.tokens:,} tokens", "--budget-tokens"
    elif run.budget.usd is not None and over(usd, run.budget.usd):
        spent, flag = f"${usd:g} of ${run.budget.usd:g}", "--budget-usd"
    else:
        return None
    return RunEnding("failed", f"the budget is spent ({spent}). Resume with a higher {flag}.")
