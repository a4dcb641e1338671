"""Sums of spend that say what they leave out."""

from msgspec.structs import replace

from foundry.events.values import Usage


class Tally:
    """`gaps` counts the turns whose spend is not all known."""

    def __init__(self) -> None:
        self.gaps = 0
        self._sum: Usage | None = None
        self._unpriced = False

    def add(self, usage: Usage) -> None:
        self._sum = usage if self._sum is None else self._sum + usage
        if usage.usd is None and (usage.tokens or usage.credits):
            self._unpriced = True

    def clear_spend(self) -> None:
        self._sum, self._unpriced = None, False

    def absorb(self, other: "Tally") -> None:
        self.gaps += other.gaps
        self._unpriced |= other._unpriced
        if other._sum is not None:
            self.add(other._sum)

    @property
    def usage(self) -> Usage | None:
        """None if nothing was reported. `usd` is None unless all that was reported has a price."""
        if self._sum is None:
            return None
        usd = None if self._unpriced else self._sum.usd
        return replace(self._sum, usd=usd, complete=self._sum.complete and not self.gaps)

    @property
    def partial_usd(self) -> float | None:
        """The dollars of the spend that has a price, if some has none."""
        return self._sum.usd if self._sum is not None and self._unpriced else None
