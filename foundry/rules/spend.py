"""Dollars for spend, where they can be known."""

from collections.abc import Mapping

from msgspec.structs import replace

from foundry.events.spec import Price
from foundry.events.values import Usage


def priced(usage: Usage, model: str | None, prices: Mapping[str, Price]) -> Usage:
    """Fill in `usd` if the agent gave none and every token has a rate. A part never passes for the whole."""
    price = None if model is None else prices.get(model)
    if usage.usd is not None or price is None or not usage.tokens:
        return usage
    per_million = usage.input_tokens * price.input + usage.output_tokens * price.output
    cached = (usage.cache_read_tokens, price.cache_read), (usage.cache_write_tokens, price.cache_write)
    for tokens, rate in cached:
        if rate is not None:
            per_million += tokens * rate
        elif tokens:
            return usage
    return replace(usage, usd=round(per_million / 1_000_000, 10))
