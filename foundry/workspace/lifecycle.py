"""Making and removing a worktree."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from foundry.errors import GitError
from foundry.events.store import Store
from foundry.events.values import Checkpoint
from foundry.system.locks import hold
from foundry.workspace import branch, commits, snapshots, submodules
from foundry.workspace.checkout import copy_sources
from foundry.workspace.files import copy_in, delete, digest
from foundry.workspace.git import Git
from foundry.workspace.memory import State, Turn
from foundry.workspace.repository import CHECKOUT_LINK
from foundry.workspace.site import Site


def create(site: Site, start: Checkpoint | None) -> Checkpoint:
    if _is_complete(site):
        branch.relink(site)
        return snapshots.snapshot(site)[0]
    if not site.memory.exists and site.path.exists():
        raise GitError(f"{site.path} is in the way of this run's worktree. Move it, then try again.")
    start = start or site.memory.state.checkpoint
    head = start.head if start else site.place.base.commit
    is_retry = site.memory.exists
    _start_afresh(site, start)
    if is_retry and (tip := site.shared.commit_of(site.branch_ref)):
        site.keep(commits=tip)
    with hold(site.store.lock_file("worktrees")):
        _unregister(site)
        add = ("worktree", "add", "--quiet", "--no-checkout", "--no-track", "-B", site.place.branch)
        site.shared.run(*add, str(site.path), head)
    site.git.run("read-tree", "--reset", "-u", start.tree if start else head)
    site.memory.state.submodules = submodules.fill(site.git, Path(site.place.checkout))
    # copy2 keeps the index's own time, which git needs to notice an edit of the same size.
    shutil.copy2(site.git_dir / "index", site.index)
    if start:
        site.git.run("read-tree", "--reset", head)
    _copy_files(site)
    checkpoint = snapshots.record(site, head)
    site.memory.state.complete = True
    branch.note_clean_index(site, head)
    return checkpoint


def remove(site: Site, save: bool) -> str | None:
    saved = _save(site) if save else None
    if site.memory.exists:
        # From here on, missing files are not the agent's deletions.
        site.memory.state.complete = False
        site.memory.save()
    delete(site.path)
    with hold(site.store.lock_file("worktrees")):
        _unregister(site)
        site.shared.run("update-ref", "-d", site.branch_ref)
        with suppress(OSError):
            site.path.parent.rmdir()
    (site.private.parent / CHECKOUT_LINK).unlink(missing_ok=True)
    delete(site.private)
    return saved


def forget(git: Git, store: Store, run_id: str) -> None:
    """Deletes a run's checkpoints and its private folder."""
    refs = git.lines("for-each-ref", "--format=delete %(refname)", f"refs/foundry/{run_id}/")
    git.run("update-ref", "--stdin", stdin="".join(f"{line}\n" for line in refs).encode())
    delete(store.run_folder(run_id))


def _is_complete(site: Site) -> bool:
    return site.memory.state.complete and site.path.is_dir()


def _start_afresh(site: Site, start: Checkpoint | None) -> None:
    site.store.root.mkdir(mode=0o700, exist_ok=True)
    site.private.mkdir(parents=True, exist_ok=True)
    site.memory.state = State(checkpoint=start, turn=Turn(number=site.memory.state.turn.number + 1))
    site.memory.save()
    delete(site.path)
    site.index.with_suffix(".lock").unlink(missing_ok=True)
    with suppress(FileExistsError):
        (site.private.parent / CHECKOUT_LINK).symlink_to(site.place.checkout)
    if start:
        site.keep(trees=start.tree, commits=start.head)


def _unregister(site: Site) -> None:
    # `git worktree prune` would also forget the user's worktrees on a disk that is not mounted.
    pointer = site.git_dir / "gitdir"
    if pointer.exists():
        link = site.git_dir / os.fsdecode(pointer.read_bytes()).rstrip("\n")
        if link.is_file():
            raise GitError(f"The run's worktree is now at {link.parent}. Move it back to {site.path}.")
    branch.clear_locks(site)
    delete(site.git_dir)


def _copy_files(site: Site) -> None:
    checkout = Path(site.place.checkout)
    for source in copy_sources(checkout, site.copy):
        _copy(site, checkout, str(source.relative_to(checkout)))
    state = site.memory.state
    for file in (site.path / path for path in state.copied):
        size = file.stat().st_size if file.is_file() else 0
        # A .env that equals the tracked .env.example is no secret.
        if size and site.git.lookup("cat-file", "-e", site.git.text("hash-object", "--", str(file))) is None:
            state.secret_sizes[digest(file)] = size


def _copy(site: Site, checkout: Path, path: str) -> None:
    """What the run's own commit has at a path wins over the user's untracked file."""
    source, target = checkout / path, site.path / path
    if not os.path.lexists(target):
        copy_in(source, site.path, path)
        site.memory.state.copied.add(f"{path}/" if source.is_dir() else path)
    elif source.is_dir() and target.is_dir():
        for child in source.iterdir():
            _copy(site, checkout, f"{path}/{child.name}")


def _save(site: Site) -> str | None:
    """Keeps all work as one commit. The ref is written before anything is deleted, so a repeat finds it."""
    ref = f"{site.refs}/saved"
    tip = site.shared.commit_of(site.branch_ref)
    state = site.memory.state
    if _is_complete(site):
        branch.relink(site)
        last = snapshots.snapshot(site)[0]
    elif not state.complete and (earlier := site.shared.commit_of(ref)):
        return earlier
    elif state.checkpoint:
        last = state.checkpoint
    elif tip:
        last = Checkpoint(commits.tree_of(site, tip), tip)
    else:
        return None
    # The branch is elsewhere if a person left it, or committed and then deleted the worktree.
    parents = list(dict.fromkeys([last.head, *([tip] if tip and not state.turn.open else [])]))
    if last.tree == commits.tree_of(site, last.head) and (len(parents) == 1 or not _is_complete(site)):
        saved = parents[-1]
    else:
        lineage = [word for parent in parents for word in ("-p", parent)]
        message = f"Keep the uncommitted work of {site.run_id}"
        saved = site.shared.text("commit-tree", "--no-gpg-sign", *lineage, "-m", message, last.tree)
    (site.common_dir / f"{ref}.lock").unlink(missing_ok=True)
    site.shared.run("update-ref", ref, saved)
    return saved
