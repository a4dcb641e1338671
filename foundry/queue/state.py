"""How the queue stands at one moment: which runs have a slot, which are next, and why the others wait."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from foundry.errors import LogError
from foundry.events.log import Log, Queued
from foundry.events.queue import RunDequeued, RunQueued
from foundry.events.run import RivalsRanked, RunImported, RunResumed
from foundry.events.store import Store
from foundry.events.values import PASSING
from foundry.projections.documents import RunSummary
from foundry.projections.nodes import Spend, spend_of
from foundry.projections.summary import abandoned, summary_of
from foundry.projections.trace import Trace, trace_of
from foundry.projections.wording import next_steps
from foundry.queue import LOCK, ranking_lock
from foundry.system.clock import now_ms
from foundry.system.locks import is_held
from foundry.text import counted

_STOP_THE_QUEUE = ("auth", "billing", *PASSING)


class Hold(NamedTuple):
    """Why a queued run does not start. One that `passes` needs no person, and may need no words either."""

    reason: str = ""
    passes: bool = False


class QueueState:
    """It reads the log only as far as it is asked to, since a thousand runs may be waiting."""

    def __init__(self, store: Store, log: Log) -> None:
        self._store, self._log = store, log
        self._traces: dict[str, Trace | None] = {}
        self._spend: dict[str, Spend] = {}

    @cached_property
    def queued(self) -> dict[str, Queued]:
        """First in line first."""
        return {each.run: each for each in self._log.queued()}

    @cached_property
    def started(self) -> list[Trace]:
        """The live runs that the queue has started, oldest first. A contest counts as one."""
        by_lead: dict[str, Trace] = {}
        for trace in filter(None, map(self.trace, self._log.unfinished())):
            is_ours = is_held(self._store.lock_file(trace.spec.id)) and self.had_slot(trace)
            if is_ours and (lead_of(trace) not in by_lead or _works(trace)):
                by_lead[lead_of(trace)] = trace
        return sorted(by_lead.values(), key=lambda trace: (trace.started_at, trace.spec.id))

    def had_slot(self, trace: Trace) -> bool:
        """Whether it was the queue that last set the run going, or any attempt of its unranked contest."""
        contest = None if trace.seq_of(RivalsRanked) else trace.spec.contest
        attempts = filter(None, (self.trace(each.id) for each in contest.rivals)) if contest else [trace]
        return any(each.seq_of(RunDequeued) > each.seq_of(RunResumed, RunImported) for each in attempts)

    def next_runs(self) -> list[str]:
        """Those that may start now. A paused run that is due to go on has the first claim to a slot."""
        taken, chosen = sum(_works(each) or _is_due(each) for each in self.started), list[str]()
        for run, each in self.queued.items():
            if taken + len(chosen) < each.terms.jobs and self.hold(run) is None:
                chosen.append(run)
        return chosen

    def has_slot_for(self, paused: str) -> bool:
        """Whether a run whose pause is over may go on."""
        ids = [each.spec.id for each in self.started]
        if paused not in ids or not (terms := self.started[ids.index(paused)].latest(RunQueued)):
            return True
        ahead = sum(map(_is_due, self.started[: ids.index(paused)]))
        return sum(map(_works, self.started)) + ahead < terms.jobs

    def hold(self, run: str) -> Hold | None:
        terms = self.queued[run].terms
        return self._by_total(terms) or self._by_provider(run) or self.by_chain(terms.after)

    def by_chain(self, after: str | None) -> Hold | None:
        if after is None:
            return None
        if after in self.queued:
            return Hold(passes=True)
        if (before := self.outcome_of(after)) is None:
            return Hold(
                f"The chain stops at {after}, which cannot be read. `foundry kill` the runs after it."
            )
        if before.live or any(self._is_live(each) for each in (before.id, *before.rivals)):
            return Hold(passes=True)
        has_work = before.complete and before.commit and not before.worktree_removed
        if before.merged or (has_work and (before.rank or not before.rivals)):
            return None
        if is_held(self._store.lock_file(ranking_lock(after))):
            return Hold(passes=True)
        stops = f"The chain stops at {before.id}, which"
        if has_work:
            return Hold(f"{stops} has rivals that are not ranked. To go on: foundry resume {before.id}")
        if ways := [command for command, _ in next_steps(before) if command.startswith("resume")]:
            return Hold(f"{stops} has no work to build on. To go on: foundry {ways[0]}")
        why = "was discarded" if before.discarded else "has no work to build on"
        return Hold(f"{stops} {why}. `foundry kill` the runs after it.")

    def outcome_of(self, run: str) -> RunSummary | None:
        """That of the run itself, or of the attempt that stands for its contest."""
        if (own := self._summary(run)) is None or not own.rivals:
            return own
        attempts = [each for each in map(self._summary, (run, *own.rivals)) if each]
        return min(attempts, key=lambda each: (not each.merged, each.rank != 1))

    def trace(self, run: str) -> Trace | None:
        """None for a run that is gone or damaged, which must not stop the others."""
        if run not in self._traces:
            try:
                records = self._log.read(run)
                self._traces[run] = trace_of(records, "outline") if records else None
            except LogError:
                self._traces[run] = None
        return self._traces[run]

    def spend_of(self, batch: str) -> Spend:
        if batch not in self._spend:
            traces = [each for each in map(self.trace, self._log.started_of(batch)) if each]
            rivals = (
                rival.id for each in traces if each.spec.contest for rival in each.spec.contest.rivals[1:]
            )
            traces += filter(None, map(self.trace, list(rivals)))
            self._spend[batch] = spend_of(turn for each in traces for turn in each.turns)
        return self._spend[batch]

    def _is_live(self, run: str) -> bool:
        return is_held(self._store.lock_file(run)) and not ((trace := self.trace(run)) and trace.finish)

    def _summary(self, run: str) -> RunSummary | None:
        if (trace := self.trace(run)) is None:
            return None
        return summary_of(trace) if self._is_live(run) else abandoned(summary_of(trace))

    def _by_total(self, terms: RunQueued) -> Hold | None:
        if terms.total.tokens is None and terms.total.usd is None:
            return None
        spend = self.spend_of(terms.batch)
        tokens, usd = (spend.reported.tokens, spend.reported.usd or 0) if spend.reported else (0, 0)
        if terms.total.tokens and tokens >= terms.total.tokens:
            why, flag = f"The total is spent ({tokens:,} of {terms.total.tokens:,} tokens)", "--total-tokens"
        elif terms.total.usd and usd >= terms.total.usd:
            why, flag = f"The total is spent (${usd:g} of ${terms.total.usd:g})", "--total-usd"
        elif terms.total.usd and spend.unpriced:
            why, flag = "The dollar total cannot be measured, since some spend has no price", "--total-tokens"
        else:
            return None
        left = counted(self._left[terms.batch], "task")
        return Hold(f"{why}, with {left} left. To go on: foundry queue {flag} N")

    @cached_property
    def _left(self) -> Counter[str]:
        return Counter(each.terms.batch for each in self.queued.values())

    def is_refused(self, run: str) -> bool:
        return (hold := self._by_provider(run)) is not None and not hold.passes

    def _by_provider(self, run: str) -> Hold | None:
        """A failure holds back the runs that were waiting then, until a person resumes or queues anew."""
        failed = [each for each in self._failures if each[0] > self.queued[run].position]
        if not (failed or self._limited) or (trace := self.trace(run)) is None:
            return None
        needed = {agent.harness.name for agent in trace.spec.plan.agents.values()}
        for _, harness, failure in failed:
            if harness in needed:
                what = "could not sign in" if failure.cause == "auth" else "was refused by the provider"
                fix = "Put that right, then: foundry resume --failed"
                return Hold(
                    f"The runs of {harness} are held, since {failure.id} {what} ({failure.cause}). {fix}"
                )
        if waiting := sorted(needed & self._limited):
            return Hold(f"The runs of {waiting[0]} wait until its provider serves again.", passes=True)
        return None

    @cached_property
    def _limited(self) -> set[str]:
        return {each.limit.harness for each in self.started if each.limit}

    @cached_property
    def _failures(self) -> list[tuple[int, str, RunSummary]]:
        """The position, harness and summary of each that a provider has caused since the last resume."""
        finishes = self._log.finishes(after=min(each.position for each in self.queued.values()))
        refused = {run: at for run, (at, finish) in finishes.items() if finish.cause in _STOP_THE_QUEUE}
        resumed, found = self._log.last_resume() if refused else 0, []
        for run, position in refused.items():
            if position > resumed and (trace := self.trace(run)) and trace.seq_of(RunQueued):
                agents = [turn.agent for turn in trace.turns if turn.ending == "error"]
                found += [
                    (position, trace.spec.plan.agents[each].harness.name, summary_of(trace))
                    for each in agents[-1:]
                ]
        return found


def lead_of(trace: Trace) -> str:
    """The run itself, or the first attempt of its contest."""
    return trace.spec.contest.rivals[0].id if trace.spec.contest else trace.spec.id


def is_attended(store: Store) -> bool:
    """Whether any process has a run, a ranking or the queue in hand, and so may yet start a queued run."""
    return any(map(is_held, [store.lock_file(LOCK), *store.lock_file(LOCK).parent.glob("run_*")]))


def _works(trace: Trace) -> bool:
    return not (trace.pending or trace.pause)


def _is_due(trace: Trace) -> bool:
    return trace.pause is not None and trace.pause.until <= now_ms()
