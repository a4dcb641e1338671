"""What `git status` says of a checkout."""

from typing import NamedTuple

from msgspec import Struct

from foundry.workspace.conversions import as_checked_out
from foundry.workspace.git import Git


class StatusEntry(NamedTuple):
    """A tracked path that differs between HEAD, the index and the disk."""

    path: str
    states: str
    submodule: str
    head_mode: str
    index_mode: str
    disk_mode: str

    @property
    def differs_on_disk(self) -> bool:
        """For a submodule, only being on another commit counts."""
        return self.states[1] != "." and not (self.states[1] == "M" and self.submodule.startswith("S."))

    @property
    def has_edits_inside(self) -> bool:
        return self.submodule[2:] != ".."


class Status(Struct):
    """`head` is None on an unborn branch. An untracked folder is always a nested repository."""

    head: str | None = None
    branch: str = ""
    tracked: list[StatusEntry] = []
    untracked: list[str] = []
    ignored: list[str] = []


def read_status(git: Git, *, refresh_index: bool = True) -> Status:
    """One `git status`, parsed. Paths are relative to the top folder, and a folder's ends in a slash."""
    status, blobs = Status(), {}
    for record in git.fields(
        *(() if refresh_index else ("--no-optional-locks",)),
        *("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames"),
        *("--untracked-files=all", "--ignored=matching", "--ignore-submodules=none"),
    ):
        tag, rest = record[0], record[2:]
        if tag == "?":
            status.untracked.append(rest)
        elif tag == "!":
            status.ignored.append(rest)
        elif tag in "1u":
            words = rest.split(" ", 7 if tag == "1" else 9)
            status.tracked.append(StatusEntry(words[-1], *words[:5]))
            if tag == "1" and words[0][1] == "M" and words[3] == words[4]:
                blobs[words[-1]] = words[6]
        elif rest.startswith("branch.oid ") and not rest.endswith("(initial)"):
            status.head = rest.removeprefix("branch.oid ")
        elif rest.startswith("branch.head "):
            status.branch = rest.removeprefix("branch.head ")
    if same := as_checked_out(git, blobs):
        entries = (e._replace(states=f"{e.states[0]}.") if e.path in same else e for e in status.tracked)
        status.tracked = [entry for entry in entries if entry.states != ".."]
    return status
