"""Projections: pure folds over a run's events. `trace` builds a tree of the run, and the others read it."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from foundry.events.record import Record

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


class Projection(Protocol[T_co]):
    """Takes a run's records in order, and depends on nothing else."""

    def apply(self, record: Record) -> None: ...

    def result(self) -> T_co:
        """The answer so far. It may be asked for at any point, and later records do not alter it."""


def fold(projection: Projection[T], records: Iterable[Record]) -> T:
    """Apply `records`, which may be the next batch for a projection that has seen earlier ones."""
    apply = projection.apply
    for record in records:
        apply(record)
    return projection.result()
