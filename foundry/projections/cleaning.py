"""What a clean did, or in a dry run would do."""

import msgspec


class Removed(msgspec.Struct, frozen=True):
    run: str
    what: tuple[str, ...]
    reason: str
    bytes: int


class Kept(msgspec.Struct, frozen=True):
    """`discard` is the command that gives it up, if there is one."""

    run: str
    reason: str
    discard: str = ""


class Cleaning(msgspec.Struct):
    """`errors` has a line for each run that could not be judged or removed."""

    dry_run: bool
    removed: list[Removed] = []
    kept: list[Kept] = []
    errors: list[str] = []
    locks: int = 0
    letters: int = 0
    compacted: bool = False
    freed_bytes: int = 0
