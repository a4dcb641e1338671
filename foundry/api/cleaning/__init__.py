"""Removing what no run needs any more. Each run is judged and cleaned under its own lock."""

import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec.structs import replace

from foundry.api.cleaning.verdicts import Keep, judge_run, judge_stray
from foundry.api.follower import live_runs
from foundry.errors import FoundryError, LogError, describe
from foundry.events.record import AnyEvent, Record
from foundry.events.run import DiscardRequested, Merged, RunFinished, WorktreeRemoved
from foundry.events.spec import Base, Place, Settings
from foundry.events.values import COMPLETE
from foundry.events.whole_log import WholeLog
from foundry.projections.documents import Cleaning, Kept, Removed
from foundry.queue.changes import append
from foundry.rules.machines import replay
from foundry.rules.run import Run
from foundry.rules.supervisor import was_cut_short
from foundry.system import locks
from foundry.text import encodable
from foundry.workspace.files import delete
from foundry.workspace.leftovers import Inventory, Leftovers, disk_usage
from foundry.workspace.proof.clean_checkout import abandoned, erase_abandoned
from foundry.workspace.repository import Repository
from foundry.workspace.worktree import lifecycle, relocation, rescue
from foundry.workspace.worktree.layout import Layout


def clean(repository: Repository, worktrees: Path, older_than_s: float | None, dry_run: bool) -> Cleaning:
    store = repository.store
    with WholeLog(store.database_or_empty) as known:
        inventory = Inventory(repository, worktrees, known.places())
    # A run creates the log before anything else, so whatever the survey finds is in the log opened after it.
    with WholeLog(store.database_or_empty) as log:
        # In a corrupt log, a run may only seem to be absent.
        log.verify()
        report = _Cleaner(repository, inventory, log, older_than_s, dry_run).clean()
        # Compacting locks writers out, and a live run that waits too long fails.
        if store.database.exists() and not (dry_run or live_runs(store, log)):
            report.compacted = True
            report.freed_bytes += log.compact()
    return report


class _Cleaner:
    def __init__(
        self,
        repository: Repository,
        inventory: Inventory,
        log: WholeLog,
        older_than_s: float | None,
        dry_run: bool,
    ) -> None:
        self._checkout, self._store = str(repository.checkout), repository.store
        self._survey, self._log, self._dry_run = inventory, log, dry_run
        self._cutoff_ms = None if older_than_s is None else (time.time() - older_than_s) * 1000
        self._messages = log.inbox_sizes()
        self._report = Cleaning(dry_run)
        self._lock_fd: int | None = None
        self._dropped: set[str] = set()

    def clean(self) -> Cleaning:
        self._clean_checkouts()
        strays = self._survey.names.union(self._messages)
        for run_id in dict.fromkeys([*self._log.runs(), *sorted(strays)]):
            try:
                with self._claimed(run_id) as free:
                    if free:
                        self._clean(run_id)
                    else:
                        self._keep(run_id, Keep("it is live"))
            except (FoundryError, OSError, ValueError) as error:
                self._report.errors.append(f"{run_id}: {describe(error)}")
        return self._report

    @contextmanager
    def _claimed(self, run_id: str) -> Iterator[bool]:
        path = self._store.lock_file(run_id)
        if self._dry_run:
            yield not locks.is_held(path)
        elif lock := locks.claim(path):
            self._lock_fd = lock.fd
            try:
                yield True
            finally:
                path.unlink(missing_ok=True)
                lock.release()
        else:
            yield False

    def _clean(self, run_id: str) -> None:
        self._report.locks += run_id in self._survey.locks
        try:
            records = self._log.read(run_id)
            run = replay(records).run if records else None
        except LogError as error:
            return self._keep(run_id, Keep(f"it is damaged: {error}"))
        if run and run.queue_state == "queued":
            return self._keep(run_id, Keep("it is queued"))
        if run and run.finish is None:
            return self._keep(run_id, Keep("its owner is gone, and it has not been swept yet"))
        if run:
            self._clean_finished(run, records)
        elif run_id in self._survey.names:
            self._clean_stray(run_id)
        # An answer that was never read still counts when the run is resumed.
        if run_id in self._messages and (run is None or run_id in self._dropped or not was_cut_short(run)):
            self._report.letters += self._messages[run_id]
            if not self._dry_run:
                self._log.clear_inbox(run_id)
        return None

    def _clean_checkouts(self) -> None:
        """A check's clean checkout holds nothing that cannot be made again."""
        for path in abandoned(self._store):
            self._removed(path.name, {"clean checkout": disk_usage(path)}, "left by a check that crashed")
        if not self._dry_run:
            erase_abandoned(self._store)

    def _clean_stray(self, name: str) -> None:
        folder, branch = self._survey.folder(name), self._survey.branch(name)
        place = Place(self._checkout, str(folder), branch, Base("", "", None))
        layout = Layout(place, Settings(), self._store, name, self._lock_fd)
        leftovers = Leftovers(layout, self._survey)
        verdict = judge_stray(layout, leftovers)
        if isinstance(verdict, Keep):
            return self._keep(name, verdict)
        parts = _parts(layout, leftovers) | self._private_parts(name)
        self._remove(layout)
        if not self._dry_run:
            lifecycle.forget(layout.shared, self._store, name)
        return self._removed(name, parts, "not in the log")

    def _clean_finished(self, run: Run, records: list[Record]) -> None:
        assert run.finish
        name, status = run.spec.id, run.finish.status
        # The checkout that the run was started from may be gone.
        place = replace(run.spec.place, checkout=self._checkout)
        layout = Layout(place, run.spec.plan.settings, self._store, name, self._lock_fd)
        ended = max(r.at for r in records if isinstance(r.event, RunFinished | DiscardRequested))
        old = self._cutoff_ms is not None and ended <= self._cutoff_ms
        parts: dict[str, int] = {}
        reason = "its worktree was removed earlier"
        if not run.removed or name in self._survey.branches or name in self._survey.folders:
            if not self._dry_run:
                relocation.follow_move(layout)
                layout.spare.restore()
            leftovers = Leftovers(layout, self._survey)
            verdict = judge_run(run, layout, leftovers)
            if isinstance(verdict, Keep):
                return self._keep(name, Keep(f"{status}, and {verdict.reason}", verdict.discard))
            parts = _parts(layout, leftovers)
            if was_cut_short(run) and not (run.removed or old or verdict.merged_into):
                resumable = Keep(f"{status}, and can be resumed", f"foundry discard {name}")
                return self._keep(name, resumable) if parts else None
            reason = (
                f"merged into {verdict.merged_into}" if verdict.merged_into else f"{status}, with no work"
            )
            self._remove(layout)
            if not self._dry_run:
                self._record_removal(run, len(records), layout, verdict.merged_into)
        if old:
            parts |= {"history": 0} | self._private_parts(name)
            reason = f"{status}, and old"
            self._dropped.add(name)
            if layout.kept.exists():
                self._name_kept_files(layout)
            if not self._dry_run:
                self._log.drop_run(name)
                lifecycle.forget(layout.shared, self._store, name)
        if name not in self._dropped and (overlay := self._store.run_folder(name) / "python").exists():
            parts["virtualenv"] = disk_usage(overlay)
            if not self._dry_run:
                delete(overlay)
        return self._removed(name, parts, reason)

    def _remove(self, layout: Layout) -> None:
        if not self._dry_run:
            lifecycle.remove(layout, save=False)
        if layout.kept.exists() or (self._dry_run and rescue.find(layout)):
            self._name_kept_files(layout)

    def _name_kept_files(self, layout: Layout) -> None:
        """No age removes them, since nobody knows whether their owner has fetched them."""
        if not any(each.run == layout.run_id for each in self._report.kept):
            reason = f"files that only its worktree had are in {layout.kept}"
            self._keep(layout.run_id, Keep(reason, f"rm -rf {shlex.quote(str(layout.kept))}"))

    def _record_removal(self, run: Run, seq: int, layout: Layout, merged_into: str | None) -> None:
        if run.removed:
            return
        events: list[AnyEvent] = [WorktreeRemoved()]
        if merged_into and run.finish and run.finish.status in COMPLETE and not isinstance(run.merge, Merged):
            events.insert(
                0, Merged(merged_into, layout.shared.text("rev-parse", f"refs/heads/{merged_into}"))
            )
        append(self._log, [(run.spec.id, seq, events)])

    def _private_parts(self, name: str) -> dict[str, int]:
        folder = self._store.run_folder(name)
        refs = {"checkpoints": 0} if name in self._survey.refs else {}
        parts = [path for path in folder.glob("*") if path.name != "kept"]
        return refs | ({"run folder": sum(map(disk_usage, parts))} if parts else {})

    def _keep(self, name: str, keep: Keep) -> None:
        reason, discard = (encodable(text) for text in keep)
        self._report.kept.append(Kept(name, reason, discard))

    def _removed(self, name: str, parts: dict[str, int], reason: str) -> None:
        if parts:
            self._report.removed.append(Removed(name, tuple(parts), reason, sum(parts.values())))
            self._report.freed_bytes += sum(parts.values())


def _parts(layout: Layout, leftovers: Leftovers) -> dict[str, int]:
    """The bytes that each part takes, by its name."""
    worktree = {"worktree": disk_usage(layout.path)} if leftovers.has_folder or leftovers.registered else {}
    return worktree | ({"branch": 0} if leftovers.tip else {})
