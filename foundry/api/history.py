"""Reading a repository's runs, and answering them. Nothing here starts the engine, or even imports it."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from foundry.api.answering import answer_question
from foundry.api.follower import POLL_S, Follower, live_runs
from foundry.api.recording import Recording
from foundry.errors import LogError, UsageError
from foundry.events.integrity import Damage
from foundry.events.log import Log
from foundry.events.record import Record
from foundry.events.upcast import Upcaster
from foundry.projections import Projection, fold
from foundry.projections.documents import Pending, RunSummary, Spending, Story
from foundry.projections.summary import ended, phase_of, story_of, unreadable
from foundry.projections.trace import trace_of
from foundry.system.locks import is_held
from foundry.workspace.repository import Repository

T = TypeVar("T")


class History:
    """Wherever a method takes `run`, that is an id, a unique prefix of one, or `last`."""

    def __init__(self, path: str | os.PathLike[str] = ".") -> None:
        self.repository = Repository.discover(Path(path))

    def find(self, run: str) -> str:
        """The id that `run` stands for."""
        with self._log() as log:
            return _find(log, run)

    def summary(self, run: str = "last") -> RunSummary:
        with self.follower(run) as follower:
            follower.poll()
            return self.with_holds([follower.summary])[0]

    def has(self, run_id: str) -> bool:
        """`clean` may have dropped a run that another names."""
        with self._log() as log:
            return run_id in log.runs_named(run_id)

    def story(self, run: str, phase: str) -> Story:
        """All that one phase did: its prompts, replies, tool calls, gate evidence and output."""
        story = story_of(trace_of(self.events(run)), phase)
        return story if self.summary(run).live else ended(story)

    def diff(self, run: str, phase: str | None = None) -> str:
        """The run's changes as a patch, committed or not. For a phase, one patch after another per round.

        A secret that no commit may hold is masked.
        """
        from foundry.api.patches import Patches  # It would slow the start of every other reader.

        records = self.events(run)
        trace = trace_of(records, "outline")
        spans = phase_of(trace, phase).changes if phase else [trace.changes]
        return "".join(map(Patches(self.repository, records).of, spans))

    def runs(self, limit: int | None = 20, *, live: bool = False) -> list[RunSummary]:
        """Newest first. A run that cannot be read is listed as failed, with the reason."""
        with self._log() as log:
            if not live:
                return self.with_holds([self._listed(log, run_id) for run_id in log.runs(limit)])
            # Those that are under way are never crowded out by a long queue.
            summaries = [self._listed(log, run_id) for run_id in list(self.live_ids())[:limit]]
        newest = sorted((s for s in reversed(summaries) if s.live), key=lambda s: s.started_at, reverse=True)
        return self.with_holds(newest)

    def count(self, *, live: bool = False) -> int:
        """Reads no run's events, so it is cheap enough for a status bar."""
        if live:
            return len(self.live_ids())
        with self._log() as log:
            return len(log.runs())

    def live_ids(self) -> dict[str, bool]:
        """Each live run, and whether it is queued. Those that are under way come first."""
        with self._log() as log:
            # In this order, a run that leaves the queue meanwhile is not missed.
            queued, started = log.queued(), dict.fromkeys(live_runs(self.repository.store, log), False)
        return started | {each.run: True for each in queued if each.run not in started}

    def events(self, run: str, after: int = 0) -> list[Record]:
        """The records so far whose `seq` is above `after`."""
        with self._log() as log:
            return log.read(_find(log, run), after)

    def follow(self, run: str, after: int = 0) -> Iterator[Record]:
        """The same, and then each new record as it comes, until the run is no longer live."""
        with self.follower(run) as follower:
            while True:
                yield from (record for record in follower.poll() if record.seq > after)
                if not follower.summary.live:
                    return
                time.sleep(POLL_S)

    def project(self, run: str, projection: Projection[T], at: int | None = None) -> T:
        """Folds the run's records, up to and including `seq` number `at`, into `projection`."""
        return fold(projection, (record for record in self.events(run) if at is None or record.seq <= at))

    def recording(self, run: str = "last") -> Recording:
        """The run's records as they are now, even if some are damaged."""
        with self._log() as log:
            run_id = _find(log, run)
            try:
                records = log.stored(run_id, 0, upcaster := Upcaster())
                held = is_held(self.repository.store.lock_file(run_id))
                # The owner may have finished between the read and the probe.
                late = log.stored(run_id, records[-1].seq if records else 0, upcaster)
            except Damage as damage:
                return Recording(damage.before, damage)
            why = log.why_abandoned(run_id)
        return self.recording(run_id) if late and not held else Recording(records + late, None, not held, why)

    def dump(self, name: str, run: str = "last", at: int | None = None) -> object:
        """What `foundry dump NAME` prints, as lists and dictionaries. For an export, see `Recording.load`."""
        return self.recording(run).dump(name, at)

    def answer(self, run: str, *, approve: bool, text: str = "", question: str | None = None) -> Pending:
        """Answers what the run is waiting for, and returns that question once the run has its answer.

        With `question`, the id of one in the summary's `pending`, no other question is answered.
        `text` may be the number of an option. It is an error if some other answer decides the question.
        """
        with self.follower(run) as follower, self._log() as log:
            return answer_question(follower, log, approve, text, question)

    @contextmanager
    def follower(self, run: str) -> Iterator[Follower]:
        """A cursor for callers that do their own waiting, such as a trio task."""
        with self._log() as log:
            yield Follower(self.repository.store, log, _find(log, run))

    def _log(self) -> Log:
        return Log(self.repository.store.database_or_empty)

    def with_holds(self, summaries: list[RunSummary]) -> list[RunSummary]:
        """Adds `held`, which a follower cannot know, since it is not in the run's own events."""
        if not any(each.status == "queued" for each in summaries):
            return summaries
        from foundry.queue.state import QueueState

        with self._log() as log:
            state = QueueState(self.repository.store, log)
            holds = {each.id: state.hold(each.id) for each in summaries if each.id in state.queued}
        return [
            replace(each, held=hold.reason) if (hold := holds.get(each.id)) else each for each in summaries
        ]

    def _listed(self, log: Log, run_id: str) -> RunSummary:
        follower = Follower(self.repository.store, log, run_id)
        try:
            follower.poll()
        except LogError as error:
            return unreadable(run_id, error)
        return follower.summary

    def compare(self, *runs: str) -> list[RunSummary]:
        """Two or more runs, in the order given. One run stands for itself and its rivals, the best first."""
        with self._log() as log:
            found = [self._listed(log, run_id) for run_id in dict.fromkeys(_find(log, run) for run in runs)]
            if len(runs) == 1:
                # A rival does not exist until the plan is made, and `clean` may have dropped it since.
                rivals = [self._listed(log, each) for each in found[0].rivals if self.has(each)]
                found = sorted(found + rivals, key=lambda run: (run.rank is None, run.rank))
        if len(found) < 2:
            raise UsageError("Name two or more different runs, or one that has rivals. See `foundry list`.")
        return self.with_holds(found)

    def cost(self, since: str = "7d") -> Spending:
        """What all runs have reported spending within a duration, such as "12h" or "30d"."""
        from foundry.api.costs import spending_since  # It would slow the start of every other reader.

        return spending_since(self.repository.store, since)


def _find(log: Log, run: str) -> str:
    if run == "last":
        matches = log.runs(1)
    else:
        printable = run.encode(errors="replace").decode()
        matches = (log.runs_named(printable) or log.runs_named(f"run_{printable}")) if run else []
    if len(matches) == 1:
        return matches[0]
    if matches:
        raise UsageError(
            f"{run!r} fits {len(matches)} runs, such as {', '.join(matches[:3])}. Give more of the id."
        )
    if not log.runs(1):
        raise UsageError('This repository has no runs yet. Start one with `foundry run "your request"`.')
    raise UsageError(f"There is no run {run!r}. See `foundry list`.")
