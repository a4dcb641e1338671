"""The folders, refs and saved state of one run's worktree, which every operation on it shares."""

import os
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from foundry.events.spec import Place, Settings
from foundry.events.store import Store
from foundry.rules.boundary import matches
from foundry.workspace import git_config
from foundry.workspace.files import folders_above, write_atomically
from foundry.workspace.git import Git
from foundry.workspace.spare_objects import SpareObjects
from foundry.workspace.untracked import cache_patterns, is_byproduct, is_compiler_output
from foundry.workspace.worktree.state_file import StateFile, WorktreeState


def inherited_file(store: Store, run_id: str) -> Path:
    """The settings that a run's worktree and its clean checkouts take over from the user's checkout."""
    return store.run_folder(run_id) / "worktree" / "inherited-config"


class Layout:
    """`shared` is git in the user's checkout, for objects and refs. `git` is git in the worktree."""

    def __init__(self, place: Place, settings: Settings, store: Store, run_id: str, lock_fd: int | None):
        self.place = place
        self.copy = settings.copy
        self.store = store
        self.run_id = run_id
        self.path = Path(place.worktree)
        self.branch_ref = f"refs/heads/{place.branch}"
        self.refs = f"refs/foundry/{run_id}"
        self.common_dir = store.root.parent
        self.git_dir = self.common_dir / "worktrees" / self.path.name
        self.private = store.run_folder(run_id) / "worktree"
        self.kept = store.run_folder(run_id) / "kept"
        self.index = self.private / "index"
        self.state_file = StateFile(self.private)
        checkout = Path(place.checkout)
        self.spare = SpareObjects(
            self.private / "objects", self.common_dir / "objects", (checkout, self.git_dir)
        )
        self.shared = Git(checkout, () if lock_fd is None else (lock_fd,), spare=self.spare)
        # Naming the git folder keeps git on this repository, whatever became of the worktree's `.git`.
        inherited = inherited_file(store, run_id)
        self.git = replace(self.shared, folder=self.path, git_dir=self.git_dir, inherited=inherited)
        self._has_inherited = False

    @property
    def state(self) -> WorktreeState:
        return self.state_file.state

    def inherit_settings(self) -> None:
        """Once for each launch, so a setting that the user has put right counts after a resume."""
        if not self._has_inherited and self.private.is_dir():
            settings = git_config.inherited(self.users_entries, self.shared.folder)
            write_atomically(inherited_file(self.store, self.run_id), git_config.config_file(settings))
            self._has_inherited = True

    @cached_property
    def users_entries(self) -> list[git_config.Entry]:
        return git_config.read(self.shared)

    @cached_property
    def _users_settings(self) -> dict[str, str | None]:
        return {each.key: each.value for each in self.users_entries}

    @cached_property
    def trusts_modes(self) -> bool:
        return not any(
            git_config.is_off(self._users_settings.get(key)) for key in ("core.filemode", "core.symlinks")
        )

    @property
    def ignores_case(self) -> bool:
        return not git_config.is_off(self._users_settings.get("core.ignorecase", "false"))

    @cached_property
    def snapshot_git(self) -> Git:
        """Git on the private index. It ignores tool caches too, which keeps it out of their folders."""
        configured = self._users_settings.get("core.excludesfile")
        # Path's own expanduser raises on an unknown ~user.
        users = self.shared.folder / os.path.expanduser(configured) if configured else _default_excludes()  # noqa: PTH111
        patterns = users.read_text("utf-8-sig", "surrogateescape") if users.is_file() else ""
        excludes = self.private / "excludes"
        # The user's rules come last, so that what they ignore stays ignored.
        write_atomically(excludes, "\n".join((*cache_patterns(self._base_folders), patterns, "")))
        return replace(self.git, index=self.index).configured(f"core.excludesFile={excludes}")

    @cached_property
    def _base_folders(self) -> frozenset[str]:
        return frozenset(
            self.shared.fields("ls-tree", "-r", "-d", "-z", "--name-only", self.place.base.commit or "HEAD")
        )

    def was_copied(self, path: str) -> bool:
        copied = self.state.copied
        return bool(copied) and not copied.isdisjoint((path, *folders_above(path)))

    def is_copy_path(self, path: str) -> bool:
        return self.was_copied(path) or matches(self.copy, path)

    def is_incidental(self, path: str) -> bool:
        """Whether an untracked path is the plan, debris, a tool's output or a copy, and so no work."""
        return (
            path in self.state.plan
            or path in self.state_file.debris
            or self.is_copy_path(path)
            or is_byproduct(self.path, path, self._base_folders)
            or is_compiler_output(self.path, path)
        )

    def pin(self, **objects: str) -> None:
        """Keeps objects from garbage collection, each as `<refs>/<keyword>/<id>`."""
        for kind, name in objects.items():
            (self.common_dir / self.refs / kind / f"{name}.lock").unlink(missing_ok=True)
        updates = "".join(f"update {self.refs}/{kind}/{name} {name}\n" for kind, name in objects.items())
        self.shared.run("update-ref", "--stdin", stdin=updates.encode())


def _default_excludes() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "git" / "ignore"
