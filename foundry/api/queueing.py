"""Filling the queue, and setting it going again."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack

from msgspec.structs import replace

from foundry.api.planning import Flags, check_budget, limits
from foundry.api.resuming import plan_again, worktree_of
from foundry.config.schema import MAX_JOBS
from foundry.errors import FoundryError, UsageError, describe
from foundry.events.log import Log
from foundry.events.queue import RunQueued
from foundry.events.record import AnyEvent
from foundry.events.run import RunStarted
from foundry.events.spec import Budget, RunSpec
from foundry.events.values import INTERRUPTED
from foundry.projections.documents import Requeued
from foundry.projections.summary import summary_of
from foundry.queue import LOCK, changes
from foundry.queue.state import QueueState, lead_of
from foundry.rules.machines import replay
from foundry.rules.run import Run, evolve
from foundry.rules.supervisor import was_cut_short
from foundry.system import locks
from foundry.workspace import attachments
from foundry.workspace.gates import BUILTIN_GATES
from foundry.workspace.repository import Repository


def enqueue(
    repository: Repository,
    specs: Sequence[RunSpec],
    jobs: int | None,
    total: Budget,
    chain: bool,
    once: Collection[str] = (),
) -> None:
    """All of `specs` or none. They have one plan. The issues in `once` must have had no run."""
    first, store = specs[0], repository.store
    _require_builtin_gates(first)
    if total.usd:
        check_budget(evolve(None, RunStarted(first.with_settings(budget=total))))
    with store.open_log() as log, locks.hold(store.lock_file(LOCK)):
        if once and (taken := log.issues().intersection(once)):
            raise UsageError(
                f"Another command has just queued {min(taken)}, so this one queued nothing. Try again."
            )
        terms = RunQueued(first.id, _jobs(repository, log, jobs), total)
        additions: list[changes.Addition] = []
        for before, spec in zip([None, *specs], specs, strict=False):
            attachments.keep(store, spec.id, spec.attachments)
            after = before.id if before and chain else None
            additions.append((spec.id, 0, [RunStarted(spec), replace(terms, after=after)]))
        waiting = (each for each in log.queued() if each.terms.jobs != terms.jobs)
        restated = [(each.run, each.seq, [replace(each.terms, jobs=terms.jobs)]) for each in waiting]
        changes.append(log, [*restated, *additions])


def restart(repository: Repository, env: Mapping[str, str], jobs: int | None, total: Budget) -> Requeued:
    """Puts the queue's interrupted runs back, lifts what a provider's refusal holds, and takes new limits."""
    store = repository.store
    with store.open_log() as log, locks.hold(store.lock_file(LOCK)):
        state, jobs = QueueState(store, log), _jobs(repository, log, jobs)
        stopped = (run for run, (_, finish) in log.finishes().items() if finish.cause in INTERRUPTED)
        ours: dict[str, str] = {}
        for trace in filter(None, map(state.trace, stopped)):
            # One attempt of a contest brings the others with it.
            if trace.finish and state.had_slot(trace) and not summary_of(trace).discarded:
                ours.setdefault(lead_of(trace), trace.spec.id)
        requeued = _requeue(repository, log, ours.values(), Flags(env), jobs)
        state, restated = QueueState(store, log), []
        for each in state.queued.values():
            terms = replace(each.terms, jobs=jobs, total=_raised(state, each.terms, total))
            if terms != each.terms or state.is_refused(each.run):
                restated.append((each.run, each.seq, [terms]))
        changes.append(log, restated)
    return requeued


def requeue_failed(repository: Repository, flags: Flags) -> Requeued:
    store = repository.store
    with store.open_log() as log, locks.hold(store.lock_file(LOCK)):
        failed = [run for run, (_, finish) in log.finishes().items() if finish.status == "failed"]
        return _requeue(repository, log, failed, flags, _jobs(repository, log, None))


def total_of(tokens: int | None, usd: float | None) -> Budget:
    return limits(tokens, usd, "total", Budget())


def check_jobs(given: int | None) -> int | None:
    if given is not None and not 0 < given <= MAX_JOBS:
        raise UsageError(f"-j takes the number of runs at a time, from 1 to {MAX_JOBS}, not {given}.")
    return given


def _raised(state: QueueState, terms: RunQueued, given: Budget) -> Budget:
    """A token total takes the place of a dollar total that cannot be measured."""
    is_blind = given.tokens and terms.total.usd and state.spend_of(terms.batch).unpriced
    return Budget(given.tokens or terms.total.tokens, given.usd or (None if is_blind else terms.total.usd))


def _requeue(repository: Repository, log: Log, runs: Collection[str], flags: Flags, jobs: int) -> Requeued:
    """One that cannot go on is passed over, with the reason."""
    report = Requeued()
    for run_id in runs:
        with ExitStack() as cleanup:
            if (lock := locks.claim(repository.store.lock_file(run_id))) is None:
                continue
            cleanup.callback(lock.release)
            try:
                records = log.read(run_id)
                run = replay(records).run
                if run.finish and was_cut_short(run) and not _has_lost(repository, log, run):
                    changes.append(log, [(run_id, len(records), _back_in_line(repository, run, flags, jobs))])
                    report.queued.append(run_id)
            except FoundryError as error:
                report.skipped[run_id] = describe(error)
    return report


def _back_in_line(repository: Repository, run: Run, flags: Flags, jobs: int) -> list[AnyEvent]:
    _require_builtin_gates(run.spec)
    if not run.removed:
        worktree_of(repository, run).require_ours(branch_too=True)
    resumed = plan_again(repository, run, flags)
    attachments.keep(repository.store, run.spec.id, resumed.attachments)
    return [resumed, replace(run.terms or RunQueued(run.spec.id, jobs), jobs=jobs)]


def _has_lost(repository: Repository, log: Log, run: Run) -> bool:
    """Whether it is an attempt whose contest has a winner with finished work."""
    best = QueueState(repository.store, log).outcome_of(run.spec.id) if run.ranking else None
    return best is not None and best.complete


def _jobs(repository: Repository, log: Log, given: int | None) -> int:
    """While runs are waiting, the queue keeps the number that it has."""
    waiting = log.queued()
    return check_jobs(given) or (waiting[-1].terms.jobs if waiting else repository.catalog().jobs)


def _require_builtin_gates(spec: RunSpec) -> None:
    if own := ", ".join(sorted(spec.plan.gates_from(0) - BUILTIN_GATES.keys())):
        raise UsageError(f"A queued run would lack this program's gates ({own}). Start it with `prepare`.")
