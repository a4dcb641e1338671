"""A worktree's saved state, which survives a crash. It is private, and none of it enters git or the log."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec
from msgspec import Struct

from foundry.events.values import Checkpoint
from foundry.workspace.diffs import Kind
from foundry.workspace.files import Stamp, write_atomically


@dataclass
class Backup:
    """A file's mode, and the digest of its bytes or its link's target. `stamp` spares reading it again."""

    mode: int
    content: str
    stamp: Stamp | None = field(default=None, compare=False)


class TurnStart(Struct):
    """How things outside git stood when the latest turn began, and what has been undone since.

    `began_ns` is 0 until a turn begins in this worktree.
    """

    number: int = 0
    open: bool = False
    began_ns: int = 0
    ignored: set[str] = set()
    nested: set[str] = set()
    guarded: dict[str, Backup | None] = {}
    debris: dict[str, str | None] = {}
    undone: dict[str, Kind] = {}


class WorktreeState(Struct):
    """`index_moved` is set while the private index may be ahead of `checkpoint`.

    `clean_index` is the stamp of the real index when it last equalled `clean_at`.
    `followed_index` is its stamp when the private index last took over what only an index can hold.
    `secret_sizes` is by digest, for each copied file whose content git does not have.
    `setup_edits` are tracked files as setup left them. They are no work until something else changes them.
    `plan` are a planner's files, which stay out of the commit whoever edits them.
    """

    complete: bool = False
    checkpoint: Checkpoint | None = None
    index_moved: bool = True
    clean_at: str = ""
    clean_index: Stamp | None = None
    followed_index: Stamp | None = None
    copied: set[str] = set()
    secret_sizes: dict[str, int] = {}
    submodules: list[str] = []
    setting_up: bool = False
    setup_edits: dict[str, Backup | None] = {}
    left_out: dict[str, str | None] = {}
    plan: set[str] = set()
    turn: TurnStart = msgspec.field(default_factory=TurnStart)


class StateFile:
    """Stored by the standard json module, since msgspec cannot encode names that are not UTF-8."""

    def __init__(self, folder: Path) -> None:
        self._state_file = folder / "state.json"
        self._debris_file = folder / "debris.json"

    @property
    def exists(self) -> bool:
        return self._state_file.exists()

    @cached_property
    def state(self) -> WorktreeState:
        if not self.exists:
            return WorktreeState()
        return msgspec.convert(json.loads(self._state_file.read_bytes()), WorktreeState)

    @cached_property
    def debris(self) -> frozenset[str]:
        return frozenset(json.loads(self._debris_file.read_bytes()) if self._debris_file.exists() else ())

    def save(self) -> None:
        write_atomically(self._state_file, json.dumps(msgspec.to_builtins(self.state)))

    def set_debris(self, paths: frozenset[str]) -> None:
        if paths != self.debris:
            write_atomically(self._debris_file, json.dumps(list(paths)))
            self.debris = paths
