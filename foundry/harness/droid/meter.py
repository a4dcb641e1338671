"""From droid's running totals to spend that is counted once."""

from foundry.events.values import Usage

NOTHING = Usage()


class UsageMeter:
    """`counted` only rises, so a total that is repeated, stale or all zeros adds nothing."""

    def __init__(self, counted: Usage = NOTHING) -> None:
        self.counted = counted

    def advance(self, total: Usage) -> Usage | None:
        """Counts and returns the part of `total` that is new, if any is."""
        counted = self.counted
        new = Usage(
            max(total.input_tokens - counted.input_tokens, 0),
            max(total.output_tokens - counted.output_tokens, 0),
            max(total.cache_read_tokens - counted.cache_read_tokens, 0),
            max(total.cache_write_tokens - counted.cache_write_tokens, 0),
            _rise(counted.credits, total.credits),
        )
        self.counted += new
        return None if new == NOTHING else new


def _rise(before: float | None, now: float | None) -> float | None:
    rise = round((now or 0) - (before or 0), 10)
    return rise if rise > 0 else None
