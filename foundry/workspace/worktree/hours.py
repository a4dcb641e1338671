"""Who can have written a file in a worktree, going by when it last changed and by the run's log."""

from dataclasses import dataclass, field
from itertools import pairwise
from typing import Literal

from foundry.errors import LogError
from foundry.events import run
from foundry.events.phase import CommandFinished
from foundry.events.record import Record
from foundry.events.store import Store

# `anyone` covers an agent, the tools that it runs, and a person who does not wait for it.
Writer = Literal["foundry", "command", "anyone", "person"]

# The file system's clock lags the system's by up to a tick.
_LAG_MS = 10


@dataclass
class Hours:
    """Spans in Unix milliseconds. Outside them the run stood still, or nothing is known."""

    creations: list[tuple[int, int]] = field(default_factory=list)
    commands: list[tuple[int, int]] = field(default_factory=list)
    working: list[tuple[int, int]] = field(default_factory=list)

    def writer(self, changed_ns: int) -> Writer:
        at = changed_ns // 1_000_000
        if any(start - _LAG_MS <= at <= end for start, end in self.commands):
            return "command"
        if any(start <= at <= end for start, end in self.creations):
            return "foundry"
        return "anyone" if any(start <= at <= end for start, end in self.working) else "person"


def read_hours(store: Store, run_id: str) -> Hours:
    if not store.database.exists():
        return Hours()
    try:
        with store.open_log() as log:
            return hours_of(log.stored(run_id))
    except LogError:
        return Hours()


def hours_of(records: list[Record]) -> Hours:
    hours = Hours()
    since: int | None = records[0].at if records else None
    # A command that is running, and when. After a pause it may be adding to a person's file, so none counts.
    command: tuple[run.ProcessStarted, int] | None = None
    has_paused = False
    for before, record in pairwise(records):
        match event := record.event:
            case run.WorktreeReady(created=True):
                hours.creations.append((before.at, record.at))
            case run.ProcessStarted(role="setup" | "run" | "gate" | "hook" | "command") if not has_paused:
                command = event, before.at
            case run.ProcessEnded() if command and command[0].pid == event.pid:
                if command[0].role != "command":
                    hours.commands.append((command[1], record.at))
            # Only this event says whether such a command ran in the worktree.
            case CommandFinished(clean=False) if command and command[0].role == "command":
                hours.commands.append((command[1], record.at))
            case run.RunEnding():
                command = None  # After a crash, its end is recorded late.
            case run.RunFinished() | run.QuestionAsked(kind="phase") if since is not None:
                hours.working.append((since, record.at))
                since, has_paused = None, True
            case run.RunResumed() | run.QuestionAnswered() if since is None:
                since = record.at
    if since is not None:
        hours.working.append((since, records[-1].at))
    return hours
