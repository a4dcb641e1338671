"""Replay per event, against the `eventsourcing` library.

The events are those of a real run with 2,000 tool calls. Foundry opens the log, reads, decodes, checks and
folds them: into the summary that `show` prints, and into the state that a resume begins with.

The library gets the same payloads, as the events of one aggregate in a SQLite file, and rebuilds that
aggregate with `repository.get`. It has its default JSON transcoder and an open connection, and like Foundry
no snapshot or cache. Its aggregate only counts, which is less work than either of Foundry's folds.
"""

from collections.abc import Iterator
from contextlib import closing

import msgspec
from eventsourcing.application import Application
from eventsourcing.domain import Aggregate, event

from benchmarks.measure import medians, require, timed
from benchmarks.report import Row, faster
from benchmarks.sandbox import Sandbox
from foundry.rules.machines import replay


class CountedRun(Aggregate):
    def __init__(self) -> None:
        self.events = 0

    @event("Recorded")
    def record(self, actor: str, payload: dict) -> None:
        self.events += 1


def per_event(box: Sandbox, rounds: int) -> Iterator[Row]:
    run, history = box.run_tool_calls(2000), box.history
    records = history.events(run)
    aggregate = CountedRun()
    for record in records:
        aggregate.record(record.actor, msgspec.to_builtins(record.event))

    def summary() -> float:
        seconds, result = timed(lambda: history.summary(run))
        require(result.status == "accepted", "the summary did not reach the run's finish")
        return seconds / len(records)

    def state() -> float:
        seconds, result = timed(lambda: replay(history.events(run)).run)
        require(result.finish, "the state did not reach the run's finish")
        return seconds / len(records)

    def peer() -> float:
        seconds, result = timed(lambda: application.repository.get(aggregate.id))
        require(result.events == len(records), "eventsourcing did not replay every event")
        return seconds / len(records)

    settings = {"PERSISTENCE_MODULE": "eventsourcing.sqlite", "SQLITE_DBNAME": str(box.home / "peer.sqlite")}
    with closing(Application(env=settings)) as application:
        application.save(aggregate)
        *ours, theirs = medians(rounds, summary, state, peer)
    yield faster("Replay per event, into the summary", ours[0], "eventsourcing", theirs, at_least=10)
    yield faster("Replay per event, into the state for a resume", ours[1], "eventsourcing", theirs)
