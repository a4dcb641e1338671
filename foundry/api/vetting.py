"""Judging an export, which is only a claim.

Its events must follow from the rules and agree with its commits, and each name that reaches git or the disk
must be a plain one.
"""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import astuple

from foundry.api.exporting import FOLDERS
from foundry.api.recording import Recording
from foundry.errors import GitError, LogError, UsageError
from foundry.events.export import REDO, Contents, parse_export
from foundry.events.record import Record
from foundry.events.run import WorktreeRemoved
from foundry.events.spec import Attachment, Base, Place, Plan, RunSpec
from foundry.events.values import COMPLETE, AgentOutput, Checkpoint
from foundry.rules.run import Run
from foundry.workspace import packs
from foundry.workspace.git import Git

_RUN = re.compile(r"run_[0-9a-f]{10}")
_OBJECT = re.compile(r"[0-9a-f]{40}([0-9a-f]{24})?")
_WORD = re.compile(r"[A-Za-z][\w-]*", re.ASCII)
_FILE = re.compile(r"(?!(\.|\.\.|\.git)(/|\Z))[^/\0]+", re.IGNORECASE)
_PATH = re.compile(rf"{_FILE.pattern}(/{_FILE.pattern})*", re.IGNORECASE)
_FOLDER = re.compile("|".join(FOLDERS))


def vetted(export: bytes, name: str) -> tuple[list[Record], Contents]:
    """As far as can be told without git."""
    try:
        records, contents = parse_export(export.splitlines(), name)
        if contents is None:
            raise LogError(
                f"{name} ends without the run's commits: it is cut short, or is from `foundry dump events`. "
                "Make it with `foundry export RUN FILE`."
            )
        for text, form in _names(records, contents):
            if not form.fullmatch(text):
                raise LogError(f"{name} holds the name {text[:80]!r}, which no export would. {REDO}")
        if Recording(records).verify().live:
            raise LogError(f"The run in {name} has not ended.")
    except LogError as error:
        raise UsageError(f"Nothing was imported. {error}") from error
    return records, contents


def take_objects(git: Git, run: Run, contents: Contents, name: str) -> None:
    """No ref leads to them yet, so git forgets those that are refused."""
    try:
        packs.unpack(git, contents.pack)
        agrees = _agrees(git, run, contents)
    except GitError as error:
        raise UsageError(f"Nothing was imported. Git refuses the commits in {name}.\n{error}") from error
    if not agrees:
        raise UsageError(f"Nothing was imported. The commits in {name} are not those of its events. {REDO}")


def _agrees(git: Git, run: Run, contents: Contents) -> bool:
    last, recorded = contents.checkpoint, run.work.checkpoint
    for each in filter(None, (last, contents.worktree)):
        git.tree_of(each.tree), git.tree_of(each.head)  # These raise if one is missing.
    if last.head != recorded.head or bool(contents.worktree) != run.worktree_exists:
        return False
    # Only work that cannot land may lack a file that held a secret.
    can_land = run.finish and run.finish.status in COMPLETE and run.work.is_committed
    return not can_land or (last == recorded and git.tree_of(last.head) == last.tree)


def _names(records: Sequence[Record], contents: Contents) -> Iterator[tuple[str, re.Pattern[str]]]:
    """Each that git, the disk or a suggested command would be given, and the form that it must have."""
    for path in contents.files:
        yield path, _PATH
        yield path.partition("/")[0], _FOLDER
    for value in _within((contents, *(each.event for each in records))):
        match value:
            case RunSpec():
                yield value.id, _RUN
            case Plan():
                yield from ((phase.name, _WORD) for phase in value.phases)
            case Place():
                yield value.folder or "top", _PATH
            case Base():
                yield from ((commit, _OBJECT) for commit in (value.commit, value.joins or value.commit))
                yield from [(value.after, _RUN)] if value.after else ()
            case Checkpoint():
                yield from ((value.tree, _OBJECT), (value.head, _OBJECT))
            case Attachment():
                yield value.name, _FILE
            case WorktreeRemoved(saved_as=str(commit)):
                yield commit, _OBJECT


def _within(value: object) -> Iterator[Struct]:
    if isinstance(value, Struct) and not isinstance(value, AgentOutput):
        yield value
        value = astuple(value)
    for each in value if isinstance(value, tuple) else ():
        yield from _within(each)
