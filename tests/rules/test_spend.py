import pytest

from foundry.events.spec import Price
from foundry.events.values import Usage
from foundry.rules.spend import priced

PRICES = {
    "full": Price(3, 15, cache_read=0.3, cache_write=3.75),
    "bare": Price(3, 15),
    "free": Price(0, 0, 0),
}


@pytest.mark.parametrize(
    ("usage", "model", "usd"),
    [
        (Usage(1000, 100, 10_000, 2000), "full", 0.015),
        (Usage(1000, 100), "bare", 0.0045),
        (Usage(1000, 100, 5), "free", 0),
        (Usage(1000, 100, usd=0), "full", 0),
        (Usage(1000, 100, cache_read_tokens=1), "bare", None),
        (Usage(1000, 100), "other", None),
        (Usage(1000, 100), None, None),
        (Usage(credits=12), "full", None),
    ],
)
def test_dollars_come_from_the_agent_or_from_rates_for_every_token(usage, model, usd):
    assert priced(usage, model, PRICES).usd == usd
