"""Rival attempts. They are ordinary runs, which one launch starts, waits for and has ranked."""

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait

from foundry.actors.messages import Begin
from foundry.api.follower import POLL_S
from foundry.api.history import History
from foundry.api.launch import Driver, Launch, Order
from foundry.api.owners import await_release
from foundry.api.planning import Flags, plan_rival
from foundry.api.resuming import plan_again
from foundry.events.phase import PhaseStarted
from foundry.events.queue import RunDequeued
from foundry.events.run import (
    DiscardRequested,
    RivalsRanked,
    RivalsTried,
    RivalTests,
    RunEnding,
    RunResumed,
    RunStarted,
    TrialRequested,
)
from foundry.events.spec import RunSpec
from foundry.events.values import INTERRUPTED
from foundry.projections.documents import RunSummary
from foundry.queue.changes import start_next
from foundry.rules.machines import replay
from foundry.rules.ranking import Standing, rank
from foundry.rules.supervisor import Opening, drives_the_queue
from foundry.workspace.gates import GateFunction


def launch_for(
    history: History, order: Order, gates: Mapping[str, GateFunction], env: Mapping[str, str]
) -> Driver:
    launch = Launch(history, order, gates, env)
    return ContestLaunch(launch) if order.spec.contest else launch


class ContestLaunch:
    """Drives one attempt's launch, and does whatever the contest still lacks. So a resume finishes it too."""

    def __init__(self, own: Launch) -> None:
        assert own.order.spec.contest
        self._own, self._history, self._contest = own, own.history, own.order.spec.contest
        self.opened, self.detach = own.opened, own.detach
        self._launches = [own]
        self._ending: RunEnding | None = None

    @property
    def refused(self) -> bool:
        return self._own.refused

    def quit(self, ending: RunEnding) -> None:
        self._ending = ending
        for launch in self._launches:
            launch.quit(ending)

    def drive(self) -> str:
        opening, result = self._own.order.begin.opening, self._own.order.spec.id
        if isinstance(opening, RunStarted | RunDequeued | RunResumed):
            self._run_attempts()
            winner = self._rank()
            result = winner if winner and not isinstance(opening, RunResumed) else result
        else:
            self._own.drive()
        self._discard_losers()
        if drives_the_queue(opening) and not self._ending:
            start_next(self._history.repository.store, self._own.env)
        return result

    def _run_attempts(self) -> None:
        with ThreadPoolExecutor(len(self._contest.rivals)) as threads:
            running = [threads.submit(self._own.drive)]
            self.opened.wait()
            try:
                if not self.refused and self._await_plan(running[0]):
                    running += [threads.submit(self._launch(*each).drive) for each in self._due()]
            except BaseException:
                self.quit(RunEnding("killed", "stopped because its rivals could not be started"))
                raise
        for each in running:
            each.result()

    def _await_plan(self, own: "Future[str]") -> bool:
        """Whether the first attempt has come to the phase at which the others fork."""
        with self._history.follower(self._contest.rivals[0].id) as follower:
            while not self._ending:
                is_over = own.done()
                events = (record.event for record in follower.poll())
                if any(
                    isinstance(each, PhaseStarted) and each.phase == self._contest.phase for each in events
                ):
                    return True
                if is_over:
                    break
                wait([own], POLL_S)
        return False

    def _due(self) -> list[tuple[RunSpec, Opening]]:
        """The other attempts that have not started, or that were interrupted before any ranking."""
        repository, attempts = self._history.repository, self._attempts()
        due: list[tuple[RunSpec, Opening]] = []
        for rival in self._contest.rivals:
            if (known := attempts.get(rival.id)) is None:
                spec = plan_rival(
                    repository, self._history.events(self._contest.rivals[0].id), rival, self._own.env
                )
                due.append((spec, RunStarted(spec)))
            elif known.cause in INTERRUPTED and not (known.discarded or rival.id == self._own.order.spec.id):
                state = replay(self._history.events(rival.id)).run
                due.append((state.spec, plan_again(repository, state, Flags(self._own.env))))
        return [] if any(each.rank for each in attempts.values()) else due

    def _rank(self) -> str | None:
        """A winner that has finished work stays the winner, whatever follow-up makes its diff grow."""
        attempts = self._attempts()
        is_settled = any(
            each.merged or (each.rank == 1 and each.complete and not each.discarded)
            for each in attempts.values()
        )
        if len(attempts) < 2 or is_settled or any(each.live for each in attempts.values()):
            return None
        specs = {run: replay(self._history.events(run)).run.spec for run in attempts}
        standings = [_standing(each, self._try(specs[run], attempts)) for run, each in attempts.items()]
        ranked = RivalsRanked(*rank(standings))
        # The winner last, since it may then merge by itself.
        for run in reversed(ranked.ranking):
            self._open(specs[run], ranked)
        return None if self._ending else ranked.ranking[0]

    def _try(self, spec: RunSpec, attempts: dict[str, RunSummary]) -> int:
        """How many rivals' new tests this attempt passes in full."""
        rivals = [_tests_of(each) for each in attempts.values() if each.id != spec.id]
        if not (any(rivals) and _has_work(attempts[spec.id])):
            return 0
        after = len(self._history.events(spec.id))
        self._open(spec, TrialRequested(tuple(filter(None, rivals))))
        events = (record.event for record in self._history.events(spec.id, after))
        return sum(len(each.passed) for each in events if isinstance(each, RivalsTried))

    def _discard_losers(self) -> None:
        attempts = self._attempts().values()
        if any(each.merged for each in attempts):
            for each in attempts:
                if each.worktree_created and not (each.merged or each.live or each.worktree_removed):
                    self._open(replay(self._history.events(each.id)).run.spec, DiscardRequested())

    def _attempts(self) -> dict[str, RunSummary]:
        return {
            each.id: self._history.summary(each.id)
            for each in self._contest.rivals
            if self._history.has(each.id)
        }

    def _open(self, spec: RunSpec, opening: Opening) -> None:
        if not self._ending:
            store = self._history.repository.store
            with store.open_log() as log:
                await_release(store, log, spec.id)
            self._launch(spec, opening).drive()

    def _launch(self, spec: RunSpec, opening: Opening) -> Launch:
        own = self._own
        order = Order(spec, Begin(spec.id, opening, own.order.begin.embedded))
        self._launches.append(launch := Launch(self._history, order, own.gates, own.env))
        if self._ending:
            launch.quit(self._ending)
        return launch


def _has_work(run: RunSummary) -> bool:
    return run.complete and run.commit is not None and not run.worktree_removed


def _tests_of(run: RunSummary) -> RivalTests | None:
    """Where the tests are not all known by name, it is the whole suite."""
    if not (_has_work(run) and run.commit and run.proof and run.proof.shown):
        return None
    named = run.proof.newly_passing
    return RivalTests(run.id, run.commit, named if len(named) == run.proof.newly_passing_count else ())


def _standing(run: RunSummary, rivals_passed: int) -> Standing:
    return Standing(
        run=run.id,
        accepted=run.status == "accepted" and _has_work(run),
        has_work=_has_work(run),
        has_test=_tests_of(run) is not None,
        rivals_passed=rivals_passed,
        lines=run.diffstat.added + run.diffstat.removed,
    )
