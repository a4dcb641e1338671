"""Submodules of a worktree: filling them, and seeing what changed inside."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from foundry.errors import GitError
from foundry.workspace import git_config, tool_state
from foundry.workspace.diffs import ABSENT, SUBMODULE, differences
from foundry.workspace.files import is_folder
from foundry.workspace.git import Git, git_dir_of
from foundry.workspace.status import Status, read_status


class Edit(NamedTuple):
    """A changed file in a submodule. `path` is from the worktree's top, and `name` from the submodule's."""

    path: str
    name: str
    git: Git
    in_head: bool
    in_index: bool


def edits_inside(git: Git, status: Status, prefix: str = "") -> Iterator[Edit]:
    for submodule in status.tracked:
        if not submodule.has_edits_inside:
            continue
        inner, folder = git.inside(submodule.path), f"{prefix}{submodule.path}/"
        found = read_status(inner)
        for entry in found.tracked:
            if entry.disk_mode != SUBMODULE or entry.differs_on_disk:
                yield Edit(folder + entry.path, entry.path, inner, entry.head_mode != ABSENT, True)
        yield from (Edit(folder + name, name, inner, False, False) for name in found.untracked)
        yield from edits_inside(inner, found, folder)


def is_published(git: Git, commit: str) -> bool:
    """A commit made in a worktree's submodule exists nowhere else, and goes when the worktree does."""
    return bool(git.text("for-each-ref", "--count=1", "--contains", commit, "refs/remotes", "refs/tags"))


def first_unpublished(git: Git, old: str, new: str) -> str | None:
    """A submodule that `new` moves to a commit which only this worktree has."""
    for found in differences(git, old, new):
        filled = found.new_mode == SUBMODULE and (git.folder / found.path / ".git").exists()
        if filled and not is_published(git.inside(found.path), found.new_id):
            return found.path
    return None


def with_own_work(git: Git, git_dir: Path, folder: str = "modules") -> Iterator[str]:
    """The submodules' git folders in `git_dir` that have the only copy of something, inner ones first."""
    if not is_folder(git_dir / folder):
        return
    for child in filter(is_folder, sorted((git_dir / folder).iterdir())):
        path = f"{folder}/{child.name}"
        is_repository = (child / "HEAD").is_file()
        yield from with_own_work(git, git_dir, f"{path}/modules" if is_repository else path)
        if is_repository and _has_own_work(replace(git, folder=child, git_dir=child, index=None)):
            yield path


def _has_own_work(git: Git) -> bool:
    try:
        # The clone and its first checkout came from elsewhere, though maybe from no branch there.
        first = git.lines("log", "--walk-reflogs", "--format=%H %gs", "HEAD", "--")[-2:]
        given = [row.split()[0] for row in first if row.partition(" ")[2].startswith(("clone", "checkout"))]
        # Stashes are in a reflog too.
        own = git.text(
            "rev-list", "-n1", "HEAD", "--branches", "--reflog", "--not", "--remotes", *given, "--"
        )
        return bool(own or git.text("diff-index", "--cached", "--name-only", "HEAD", "--"))
    except GitError:
        return True


def fill(git: Git, checkout: Path) -> list[str]:
    """Checks out the index's submodules, from the user's copy where that has the commit, and lists them.

    One that the user has left empty stays so, as does one that a sparse checkout leaves out.
    """
    filled: list[str] = []
    if not (git.folder / ".gitmodules").is_file():
        return filled
    listing = git.lookup("config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$")
    for row in (listing or "").split("\0")[:-1]:
        key, _, path = row.partition("\n")
        entry = next(iter(git.index_entries("--", path).values()), None)
        if entry is None or entry.mode != SUBMODULE:
            continue
        if not (git.folder / path / ".git").exists() and (
            (is_folder(checkout / path) and not (checkout / path / ".git").exists())
            or (git.is_sparse and not is_folder(git.folder / path))
        ):
            continue
        _fill_one(git, key.removesuffix(".path"), path, entry.id, checkout / path)
        if (git.folder / path / ".git").exists():
            fill(git.inside(path), checkout / path)
            filled.append(path)
    return filled


def _fill_one(git: Git, section: str, path: str, commit: str, users_copy: Path) -> None:
    # `--init` would write these settings into the configuration that the user's checkout shares.
    update = git.configured(f"{section}.active=true", "core.logAllRefUpdates=true")
    # With extensions.submodulePathConfig, this would lead into the user's git folder.
    own = git.git_dir if git.git_dir and git.git_dir.is_dir() else git_dir_of(git.folder)
    update = update.configured(f"{section}.gitdir={own}/modules/{section.partition('.')[2]}")
    users = replace(git, folder=users_copy, git_dir=None, index=None)
    is_local = (users_copy / ".git").exists() and users.commit_of(commit)
    if is_local:
        update = update.configured(f"{section}.url={users_copy}", "protocol.file.allow=always")
    # Without force, git leaves an emptied submodule empty if its HEAD is already right.
    force = () if (git.folder / path / ".git").exists() else ("--force",)
    try:
        # One that is there already would ask its own remote, which may be offline or lack the commit.
        if is_local and not force and not (inner := git.inside(path)).commit_of(commit):
            inner.configured("protocol.file.allow=always").run("fetch", "--quiet", str(users_copy), commit)
        update.run("submodule", "--quiet", "update", "--checkout", *force, "--", path)
    except GitError as error:
        raise GitError(
            f"Cannot get the submodule {path}. Run `git submodule update --init --recursive` in your "
            f"checkout, and Foundry will copy it from there.\n{error}"
        ) from error
    if is_local and (git.folder / path / ".git").exists():
        _take_over(users, git.inside(path), is_new=bool(force))


def _take_over(users: Git, clone: Git, *, is_new: bool) -> None:
    """Gives a clone the remote of the user's copy, and its filters with their state."""
    own = {each.key: each.value for each in git_config.read(users) if each.scope == "local"}
    if origin := own.get("remote.origin.url"):
        clone.run("config", "remote.origin.url", origin)
    if is_new and (filters := [each for each in own.items() if each[0].startswith("filter.")]):
        git_dir = git_dir_of(clone.folder)
        with (git_dir / "config").open("ab") as config:
            config.write(git_config.config_file(filters))
        tool_state.link(git_dir_of(users.folder), git_dir)
        # Without an index, git writes every file anew.
        (git_dir / "index").unlink(missing_ok=True)
        clone.run("read-tree", "--reset", "-u", "HEAD")
