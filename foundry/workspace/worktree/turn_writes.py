"""Checking what an agent's turn wrote, and undoing what its boundary forbids.

Whatever is undone is first noted, then moved to a private folder, so that a crash loses neither.
"""

import os
from pathlib import Path

from msgspec import Struct

from foundry.errors import GitError
from foundry.events.values import Change, Checkpoint
from foundry.rules.boundary import Boundary
from foundry.text import listed_paths, printable
from foundry.workspace import diffs
from foundry.workspace.diffs import SUBMODULE, Difference, Kind
from foundry.workspace.files import drop_empty_folders, is_folder, move_out, obstacle
from foundry.workspace.status import Status
from foundry.workspace.untracked import is_cache
from foundry.workspace.worktree import backups, branch, index_only, left_out, ownership, snapshots, submodules
from foundry.workspace.worktree.layout import Layout
from foundry.workspace.worktree.state_file import TurnStart

# Each pass can uncover what a .gitignore hid from the one before.
_PASSES = 20


class TurnWrites(Struct, frozen=True):
    """`changed` is the work that stays. `saved_as` is the private folder that holds what was `undone`."""

    checkpoint: Checkpoint
    changed: tuple[Change, ...]
    undone: tuple[Change, ...]
    saved_as: str | None

    def warnings(self, who: str = "Something outside the phases") -> list[str]:
        """For writes that were settled between turns."""
        if not self.undone:
            return []
        paths = listed_paths([change.path for change in self.undone])
        return [f"{who} changed protected files ({paths}). They were put back; see {self.saved_as}."]


def begin_turn(layout: Layout, boundary: Boundary, status: Status) -> None:
    """`status` is that of the checkpoint which was just recorded."""
    state = layout.state
    inside = {edit.path for edit in submodules.edits_inside(layout.snapshot_git, status)}
    paths = backups.guarded_paths(layout, status, boundary) | (inside - layout.state_file.debris)
    # The file system's clock, which is what file times are compared with, lags the system's.
    clock = layout.private / "clock"
    clock.touch()
    state.turn = TurnStart(
        number=state.turn.number + 1,
        open=True,
        began_ns=clock.stat().st_ctime_ns,
        ignored=set(status.ignored),
        nested={path for path in status.untracked if path.endswith("/")},
        guarded=backups.back_up(layout, paths),
        debris=left_out.debris_marks(layout),
    )
    layout.state_file.save()


def end_turn(layout: Layout, boundary: Boundary, before: Checkpoint, written: tuple[str, ...]) -> TurnWrites:
    if not ownership.is_present(layout):
        _abandon_turn(layout, before)
    ownership.require_present(layout)
    if not layout.state.turn.began_ns:
        # The worktree was rebuilt since, so nothing in it is this turn's doing.
        return TurnWrites(snapshots.snapshot(layout)[0], (), (), None)
    return TurnEnd(layout, boundary, before).settle(written)


def _abandon_turn(layout: Layout, before: Checkpoint) -> None:
    """Takes the turn's unjudged commits off the branch, where a rebuild would take them for a person's."""
    turn, tip = layout.state.turn, layout.shared.commit_of(layout.branch_ref)
    if not turn.open:
        return
    stray = tip if tip != before.head and not ownership.borrower(layout) else None
    if stray:
        layout.pin(commits=stray)
        layout.shared.run("update-ref", layout.branch_ref, before.head)
    turn.open = False
    layout.state_file.save()
    if stray:
        raise GitError(
            f"The worktree {layout.path} was deleted during a turn. Commits that were made since the turn "
            f"began are off the branch, and kept as {stray[:10]}. Resume the run to rebuild the worktree."
        )


def settle_between_turns(
    layout: Layout, boundary: Boundary, *, new_is_debris: bool
) -> tuple[TurnWrites, Status]:
    """Checks and background jobs run code that an agent wrote, so they too must leave protected files be."""
    before, status = layout.state.checkpoint, snapshots.scan(layout)
    assert before
    if layout.state.setting_up:
        _set_aside_setup_edits(layout, boundary, status)
    status = snapshots.catch_up(layout, status, new_is_debris=new_is_debris)
    tree = snapshots.current_tree(layout)
    found = diffs.differences(layout.git, before.tree, tree)
    forbidden = [d for d in found if boundary.protects(d.path) and SUBMODULE not in (d.old_mode, d.new_mode)]
    saved = layout.store.run_folder(layout.run_id) / "undone" / "checks"
    for difference in forbidden:
        move_out(layout.path, difference.path, saved)
    snapshots.check_out(layout, [(each.old_mode, each.old_id, each.path) for each in forbidden])
    checkpoint = snapshots.record(layout, status.head, None if forbidden else tree)
    return TurnWrites(checkpoint, (), diffs.as_changes(forbidden), str(saved) if forbidden else None), status


def _set_aside_setup_edits(layout: Layout, boundary: Boundary, status: Status) -> None:
    state = layout.state
    for entry in status.tracked:
        is_file = SUBMODULE not in (entry.index_mode, entry.disk_mode)
        if entry.differs_on_disk and is_file and not boundary.protects(entry.path):
            state.setup_edits[entry.path] = backups.inspect(layout, entry.path)
    state.setting_up = False
    layout.state_file.save()


class TurnEnd:
    def __init__(self, layout: Layout, boundary: Boundary, before: Checkpoint) -> None:
        self._layout = layout
        self._boundary = boundary
        self._before = before
        self._turn = layout.state.turn
        self._saved = layout.store.run_folder(layout.run_id) / "undone" / str(self._turn.number)

    def settle(self, written: tuple[str, ...]) -> TurnWrites:
        layout, turn, head = self._layout, self._turn, self._before.head
        turn.open = True
        branch.relink(layout)
        # Staging writes the index anyway, which takes a third as long as the scan.
        status = snapshots.scan(layout, refresh_index=False)
        if not branch.is_undisturbed(layout, status, head):
            branch.reattach(layout, head)
        self._refill_submodules()
        edited = self._inside(written)
        wanted = self._claim(edited, status)
        for _ in range(_PASSES):
            self._spare_unignored(status)
            status = snapshots.stage(layout, status, wanted)
            tree = snapshots.current_tree(layout)
            found = diffs.differences(layout.git, self._before.tree, tree)
            if not (self._undo_tracked(found) or self._undo_untracked(status)):
                break
            status, wanted = snapshots.scan(layout), []
        else:
            names = listed_paths(sorted(turn.undone))
            raise GitError(f"Cannot put back {names} in {layout.path}. Is something still writing there?")
        if index_only.matters(layout):
            # The worktree's index must not bring back what was undone.
            branch.reattach(layout, head)
        left_out.note(layout, status, edited)
        turn.open = False
        checkpoint = snapshots.record(layout, head, tree)
        layout.state_file.save()
        undone = tuple(Change(printable(path), kind) for path, kind in sorted(turn.undone.items()))
        saved_as = str(self._saved) if self._saved.exists() else None
        return TurnWrites(checkpoint, diffs.as_changes(found), undone, saved_as)

    def _inside(self, written: tuple[str, ...]) -> set[str]:
        layout = self._layout
        resolved = (Path(os.path.realpath(path)) for path in written if "\0" not in path)
        paths = {str(path.relative_to(layout.path)) for path in resolved if path.is_relative_to(layout.path)}
        return {path for path in paths - layout.state.plan if not layout.was_copied(path)}

    def _claim(self, paths: set[str], status: Status) -> list[str]:
        """What the agent wrote with an edit tool is work, unless the user ignores it."""
        layout = self._layout
        layout.state_file.set_debris(layout.state_file.debris - paths)
        wanted = paths.intersection(status.untracked)
        if caches := [path for path in paths if is_cache(path) and (layout.path / path).is_file()]:
            wanted.update(
                layout.git.fields("ls-files", "-z", "--others", "--exclude-standard", "--", *caches)
            )
        return [path for path in wanted if path not in self._turn.ignored or self._boundary.allows(path)]

    def _refill_submodules(self) -> None:
        """Git sees no change at all in a submodule that lost its `.git`."""
        layout = self._layout
        for path in layout.state.submodules:
            if (layout.path / path / ".git").exists() or not is_folder(layout.path / path):
                continue
            entries = layout.git.tree_entries(self._before.tree, "--", path).values()
            if any(entry.mode == SUBMODULE for entry in entries):
                self._note({path: "modified"})
                self._clear(path, is_new=False)
                (layout.path / path).mkdir()
                submodules.fill(layout.git, Path(layout.place.checkout))

    def _spare_unignored(self, status: Status) -> None:
        """Files that were there all along are neither the agent's work nor its fault."""
        layout = self._layout
        old = [path for path in status.untracked if snapshots.was_only_unignored(layout, path)]
        layout.state_file.set_debris(layout.state_file.debris.union(old))

    def _undo_tracked(self, found: list[Difference]) -> bool:
        layout = self._layout
        forbidden = [difference for difference in found if not self._may_stay(difference)]
        if not forbidden:
            return False
        self._note({difference.path: difference.kind for difference in forbidden})
        # Additions go first, since one may stand where an old file's folder was.
        for difference in sorted(forbidden, key=lambda difference: difference.kind != "added"):
            if difference.old_mode == difference.new_mode == SUBMODULE:
                # This turns the commit's content into edits, which the next pass saves and undoes.
                layout.git.inside(difference.path).run("update-ref", "--no-deref", "HEAD", difference.old_id)
            else:
                self._clear(difference.path, is_new=difference.kind == "added")
        snapshots.check_out(layout, [(each.old_mode, each.old_id, each.path) for each in forbidden])
        if any(each.old_mode == SUBMODULE != each.new_mode for each in forbidden):
            submodules.fill(layout.git, Path(layout.place.checkout))
        return True

    def _may_stay(self, difference: Difference) -> bool:
        if SUBMODULE not in (difference.old_mode, difference.new_mode):
            return self._boundary.allows(difference.path)
        if self._boundary.protects(difference.path) or not self._boundary.allows(f"{difference.path}/"):
            return False
        inner = self._layout.git.inside(difference.path)
        return difference.new_mode != SUBMODULE or submodules.is_published(inner, difference.new_id)

    def _undo_untracked(self, status: Status) -> bool:
        return any([self._undo_guarded(status), self._undo_in_submodules(status), self._undo_nested(status)])

    def _undo_guarded(self, status: Status) -> bool:
        layout, before = self._layout, self._turn.guarded
        new = backups.guarded_paths(layout, status, self._boundary) - layout.state_file.debris
        found = False
        for path in sorted(new.union(before)):
            if self._boundary.allows(path):
                continue
            then, now = before.get(path), backups.inspect(layout, path)
            if then != now:
                found = True
                self._note({path: diffs.kind_of(existed=bool(then), exists=bool(now))})
                self._clear(path, is_new=then is None)
                if then:
                    backups.put_back(layout, path, then)
        return found

    def _undo_in_submodules(self, status: Status) -> bool:
        """No edit in a submodule may stay: the checks would see it, but the run's commit cannot hold it."""
        layout = self._layout
        edits = [
            edit
            for edit in submodules.edits_inside(layout.snapshot_git, status)
            if edit.path not in self._turn.guarded and edit.path not in layout.state_file.debris
        ]
        for edit in edits:
            exists = os.path.lexists(layout.path / edit.path)
            self._note({edit.path: diffs.kind_of(existed=edit.in_head, exists=exists)})
            self._clear(edit.path, is_new=not edit.in_head)
            if edit.in_index:
                edit.git.run("restore", "--source=HEAD", "--staged", "--worktree", "--", edit.name)
        return bool(edits)

    def _undo_nested(self, status: Status) -> bool:
        folders = [path for path in status.untracked if path.endswith("/") and path not in self._turn.nested]
        new = [f"{path}.git" for path in folders if not (self._boundary.allows(path) or is_cache(path))]
        for path in new:
            self._note({path: "added"})
            self._clear(path, is_new=True)
        return bool(new)

    def _note(self, undone: dict[str, Kind]) -> None:
        self._turn.undone = undone | self._turn.undone
        self._layout.state_file.save()

    def _clear(self, path: str, *, is_new: bool) -> None:
        root = self._layout.path
        if is_new and obstacle(root, path):
            return
        move_out(root, path, self._saved)
        if is_new:
            drop_empty_folders(root, path)
