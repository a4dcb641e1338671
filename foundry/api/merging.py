"""Landing several runs in turn, and having those repaired that cannot land."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from foundry.api.history import History
from foundry.api.job import Job
from foundry.errors import FoundryError, UsageError, describe
from foundry.projections.documents import RunSummary

if TYPE_CHECKING:
    from foundry.api.engine import Foundry

# A second is for a base that a person moved during the first.
REPAIRS = 2

# Runs a job to its end, and is told whether that is a repair or a merge.
Drive = Callable[[Job, bool], RunSummary]


def is_ready(history: History, run: RunSummary) -> bool:
    """Whether it may land without being named. Of rival attempts only the winner may, unless another has."""
    has_work = run.commit and run.target and not (run.merged or run.worktree_removed)
    if not (run.status == "accepted" and has_work and run.merge_policy != "never"):
        return False
    return not run.rivals or (run.rank == 1 and not any(each.merged for each in rivals_of(history, run)))


def rivals_of(history: History, run: RunSummary) -> list[RunSummary]:
    return [history.summary(each) for each in run.rivals if history.has(each)]


class Landing:
    """If one of its jobs is killed, no more are started."""

    def __init__(self, foundry: "Foundry", repair: bool, drive: Drive | None, interactive: bool) -> None:
        self._foundry, self._repair, self._drive, self._interactive = foundry, repair, drive, interactive
        self._stopped = False

    def land(self, runs: Sequence[str]) -> list[RunSummary]:
        """Each summary has `merged`, or the reason in `merge_detail`."""
        results = []
        for run in dict.fromkeys(each for named in runs for each in self._chain(named, runs)):
            try:
                if self._stopped:
                    raise FoundryError("the merge was stopped before its turn.")
                results.append(self._land(run))
            except FoundryError as error:
                # One run that was asked for wrongly is bad usage. Among several it must not stop the rest.
                if isinstance(error, UsageError) and list(runs) == [run] and not results:
                    raise
                summary = self._foundry.summary(run)
                results.append(replace(summary, merged=False, merge_detail=describe(error)))
        return results

    def _chain(self, run: str, named: Sequence[str]) -> Iterator[str]:
        """The run, after the predecessors that it holds. An unproven one must be `named` itself."""
        chain = [self._foundry.summary(run)]
        while (after := chain[-1].after) and chain[-1].complete and self._foundry.has(after):
            before = self._foundry.summary(after)
            if before.merged or not (is_ready(self._foundry, before) or before.id in named):
                break
            chain.append(before)
        return (each.id for each in reversed(chain))

    def _land(self, run: str) -> RunSummary:
        summary = self._run(self._foundry.prepare_merge(run))
        # Whoever names an unproven run has settled the doubts that it had then, and no others.
        settled = set(summary.proof.doubts if summary.proof else ())
        for _ in range(REPAIRS * self._repair):
            if self._stopped or not summary.merge_fault:
                break
            summary = self._run(
                self._foundry.prepare_repair(run, interactive=self._interactive), is_repair=True
            )
            if summary.merged:
                break
            if not summary.complete or not settled.issuperset(summary.proof.doubts if summary.proof else ()):
                raise FoundryError(f"its repair ended as {summary.status}: {summary.outcome_detail}")
            summary = summary if self._stopped else self._run(self._foundry.prepare_merge(run))
        return summary

    def _run(self, job: Job, *, is_repair: bool = False) -> RunSummary:
        try:
            return self._drive(job, is_repair) if self._drive else job.run()
        except UsageError as refusal:
            raise FoundryError(str(refusal)) from refusal
        finally:
            self._stopped |= job.was_killed
