"""Rival attempts. They are ordinary runs, which one launch starts, waits for and has ranked."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait

from foundry.actors.messages import Begin
from foundry.api.follower import POLL_S
from foundry.api.history import History
from foundry.api.launch import Driver, Launch, Order, Publishing
from foundry.api.owners import await_release, holding
from foundry.api.planning import Flags, plan_rival
from foundry.api.resuming import is_untouched, plan_again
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
from foundry.queue import ranking_lock
from foundry.queue.changes import start_next
from foundry.rules.machines import replay
from foundry.rules.ranking import Standing, rank
from foundry.rules.run import Run
from foundry.rules.supervisor import Opening, drives_the_queue
from foundry.system import locks
from foundry.workspace.gates import GateFunction


def launch_for(
    history: History, order: Order, gates: Mapping[str, GateFunction], env: Mapping[str, str]
) -> Driver:
    launch = Launch(history, order, gates, env)
    driver = ContestLaunch(launch) if order.spec.contest else launch
    # A sync pushes for itself, and only what brings no new doubt.
    is_persons = isinstance(order.begin.opening, RunStarted) or drives_the_queue(order.begin.opening)
    return Publishing(driver, history, env) if order.spec.publish and is_persons else driver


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
            self._rank()
        else:
            self._own.drive()
        self._discard_losers()
        if drives_the_queue(opening) and not self._ending:
            start_next(self._history.repository.store, self._own.env)
        if isinstance(opening, RunStarted):
            return next((run for run, each in self._attempts().items() if each.rank == 1), result)
        return result

    def _run_attempts(self) -> None:
        with ThreadPoolExecutor(len(self._contest.rivals)) as threads:
            running = [threads.submit(self._own.drive)]
            self.opened.wait()
            try:
                if not self.refused and self._await_plan(running[0]):
                    launches = [self._launch(*each) for each in self._due()]
                    running += [threads.submit(each.drive) for each in launches]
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
                state = self._state(rival.id)
                due.append((state.spec, plan_again(repository, state, Flags(self._own.env))))
        return [] if any(each.rank for each in attempts.values()) else due

    def _rank(self) -> None:
        """Attempts that were resumed apart have a process each, and may end together."""
        if self._ending:
            return
        path = self._history.repository.store.lock_file(ranking_lock(self._contest.rivals[0].id))
        with locks.hold(path):
            attempts = list(self._attempts().values())
            if _need_ranking(attempts):
                ranked = RivalsRanked(
                    *rank([_standing(each, self._try(each, attempts)) for each in attempts])
                )
                # The winner last, since it may then merge by itself.
                for run in reversed(ranked.ranking):
                    self._open(run, ranked)
            path.unlink()

    def _try(self, own: RunSummary, attempts: Sequence[RunSummary]) -> int:
        """How many rivals' new tests this attempt passes in full."""
        rivals = [_tests_of(each) for each in attempts if each.id != own.id]
        if not (any(rivals) and _has_work(own)):
            return 0
        after = len(self._history.events(own.id))
        self._open(own.id, TrialRequested(tuple(filter(None, rivals))))
        events = (record.event for record in self._history.events(own.id, after))
        return sum(len(each.passed) for each in events if isinstance(each, RivalsTried))

    def _discard_losers(self) -> None:
        """Only by the launch that has merged one, so that a loser which stayed then can still go on."""
        attempts = self._attempts()
        if any(attempts[run].merged for run in attempts.keys() & {e.order.spec.id for e in self._launches}):
            for run, each in attempts.items():
                if each.has_worktree and not (each.merged or each.live) and self._is_untouched(run):
                    self._open(run, DiscardRequested())

    def _is_untouched(self, run: str) -> bool:
        with holding(self._history.repository.store, run) as is_held:
            return is_held and is_untouched(self._history.repository, self._state(run))

    def _state(self, run: str) -> Run:
        return replay(self._history.events(run)).run

    def _attempts(self) -> dict[str, RunSummary]:
        return {
            each.id: self._history.summary(each.id)
            for each in self._contest.rivals
            if self._history.has(each.id)
        }

    def _open(self, run: str, opening: Opening) -> None:
        if not self._ending:
            self._launch(self._state(run).spec, opening).drive()

    def _launch(self, spec: RunSpec, opening: Opening) -> Launch:
        own, store = self._own, self._history.repository.store
        with store.open_log() as log:
            await_release(store, log, spec.id)  # A sweep or a notifier may still have it.
        order = Order(spec, Begin(spec.id, opening, own.order.begin.embedded))
        self._launches.append(launch := Launch(self._history, order, own.gates, own.env))
        if self._ending:
            launch.quit(self._ending)
        return launch


def _need_ranking(attempts: Sequence[RunSummary]) -> bool:
    """A winner with finished work stays the winner, so none may be named before one has such work."""
    if len(attempts) < 2 or any(each.live or each.merged for each in attempts):
        return False
    with_work = [each for each in attempts if _has_work(each)]
    return bool(with_work) and not any(each.rank == 1 for each in with_work)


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
