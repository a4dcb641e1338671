"""Putting git's own state back, whatever commands ran in the worktree. No file of the work is touched."""

import os
import shutil
from pathlib import Path

from foundry.workspace.files import delete, is_folder, move_out, stamp
from foundry.workspace.site import Site
from foundry.workspace.status import Status

_OPERATION_REFS = ("CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD", "AUTO_MERGE", "ORIG_HEAD")
_OPERATION_FILES = ("MERGE_*", "SQUASH_MSG", "BISECT_*", "rebase-merge", "rebase-apply", "sequencer")


def relink(site: Site) -> None:
    """Repairs the links between the worktree and the repository."""
    link = site.path / ".git"
    site.path.mkdir(parents=True, exist_ok=True)
    if is_folder(link) or link.is_symlink():
        move_out(site.path, ".git", site.store.run_folder(site.run_id) / "undone")
    if not link.exists() or _linked_to(link) != site.git_dir.resolve():
        link.write_bytes(os.fsencode(f"gitdir: {site.git_dir}\n"))
    if not (site.git_dir / "HEAD").exists():
        site.git_dir.mkdir(parents=True, exist_ok=True)
        (site.git_dir / "commondir").write_text("../..\n")
        (site.git_dir / "gitdir").write_bytes(os.fsencode(f"{link}\n"))
        (site.git_dir / "HEAD").write_text(f"ref: {site.branch_ref}\n")


def is_undisturbed(site: Site, status: Status, head: str) -> bool:
    state = site.memory.state
    return (
        (status.branch, status.head, state.clean_at) == (site.place.branch, head, head)
        and state.clean_index == stamp(site.git_dir / "index")
        and not _leftovers(site)
    )


def reattach(site: Site, head: str) -> None:
    """Leaves HEAD on the run's branch at `head`, with a clean index and no operation under way."""
    for leftover in _leftovers(site):
        delete(leftover)
    _clear_shared_refs(site)
    site.git.run("symbolic-ref", "HEAD", site.branch_ref)
    updates = [f"update {site.branch_ref} {head}", *(f"delete {name}" for name in _OPERATION_REFS)]
    site.git.run("update-ref", "--no-deref", "--stdin", stdin="\n".join([*updates, ""]).encode())
    site.git.run("reflog", "expire", "--expire=all", "HEAD", site.branch_ref)
    set_index(site, head)
    note_clean_index(site, head)


def set_index(site: Site, tree: str) -> None:
    # The private index has fresh file times, and none of the flags that an agent may have set.
    draft = site.git_dir / "index.lock"
    shutil.copy2(site.index, draft)
    draft.replace(site.git_dir / "index")
    site.git.run("read-tree", "--reset", tree)


def note_clean_index(site: Site, head: str) -> None:
    site.memory.state.clean_at = head
    site.memory.state.clean_index = stamp(site.git_dir / "index")
    site.memory.save()


def clear_locks(site: Site) -> None:
    for lock in _locks(site):
        lock.unlink()


def _locks(site: Site) -> list[Path]:
    branch_lock = site.common_dir / f"{site.branch_ref}.lock"
    return [*site.git_dir.glob("*.lock"), *([branch_lock] if branch_lock.exists() else [])]


def _leftovers(site: Site) -> list[Path]:
    return [*_locks(site), *(path for pattern in _OPERATION_FILES for path in site.git_dir.glob(pattern))]


def _linked_to(link: Path) -> Path:
    return (link.parent / os.fsdecode(link.read_bytes()).removeprefix("gitdir: ").strip("\r\n\0")).resolve()


def _clear_shared_refs(site: Site) -> None:
    """Takes this worktree's stashes off the user's stack, and its commits of copied files off every ref."""
    visited = _visited(site)
    branches = {site.place.branch} | {subject.split()[-1] for _, subject in visited if _is_switch(subject)}
    for stash, subject in _reflog(site, "refs/stash"):
        made_on = subject.partition(":")[0].rpartition(" ")[2]
        if made_on not in branches:
            continue
        leaks = _with_copied_files(site, [stash])
        if made_on == site.place.branch and not leaks:
            site.keep(stashes=stash)
        if made_on == site.place.branch or leaks:
            position = [name for name, _ in _reflog(site, "refs/stash")].index(stash)
            site.git.run("stash", "drop", "--quiet", f"stash@{{{position}}}")
    made = {commit for commit, subject in visited if subject.startswith("commit")}
    for leak in made.intersection(_with_copied_files(site, sorted(made))):
        listing = ("for-each-ref", "--format=%(refname)", "--contains", leak, "refs/heads", "refs/tags")
        for ref in site.git.lines(*listing):
            if ref != site.branch_ref:
                _rewind(site, ref, leak)
    # Branches that were moved off such a commit still reach it through their reflogs.
    for name in branches - {site.place.branch}:
        for position, (commit, _) in reversed(list(enumerate(_reflog(site, f"refs/heads/{name}")))):
            if commit in made and _with_copied_files(site, [commit]):
                site.git.run("reflog", "delete", "--rewrite", f"refs/heads/{name}@{{{position}}}")


def _rewind(site: Site, ref: str, leak: str) -> None:
    """Moves a ref back to where it was before it held `leak`, or deletes it if it always did."""
    for commit, _ in _reflog(site, ref):
        if site.git.lookup("merge-base", "--is-ancestor", leak, commit) is None:
            site.git.run("update-ref", ref, commit)
            return
    site.git.run("update-ref", "-d", ref)


def _visited(site: Site) -> list[tuple[str, str]]:
    if site.git.commit_of("HEAD") is None and site.git.commit_of(site.branch_ref):
        # Git will not read the reflog of an unborn HEAD.
        site.git.run("symbolic-ref", "HEAD", site.branch_ref)
    return _reflog(site, "HEAD")


def _is_switch(subject: str) -> bool:
    return subject.startswith("checkout: moving from ")


def _reflog(site: Site, ref: str) -> list[tuple[str, str]]:
    """Commits and subjects, newest first."""
    rows = site.git.lines("log", "--walk-reflogs", "--ignore-missing", "--format=%H %gs", ref, "--")
    return [(commit, subject) for commit, _, subject in (row.partition(" ") for row in rows)]


def _with_copied_files(site: Site, tips: list[str]) -> list[str]:
    """Commits since the base, at or behind the tips, that touch a copied file."""
    copied = site.memory.state.copied
    if not (copied and tips):
        return []
    return site.git.lines("rev-list", "--full-history", *tips, f"^{site.place.base.commit}", "--", *copied)
