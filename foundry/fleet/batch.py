"""A batch: the requests that go to the workers, and the record that the submitting clone keeps of it."""

import fcntl
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from foundry import FoundryError, UsageError
from foundry.fleet.remote import Clone

# A task that has ended has yet to be imported.
OPEN = ("queued", "running", "ended")


class Requests(Struct, forbid_unknown_fields=True):
    """All that a batch can say to a worker. It names a pipeline, and brings no command or setting."""

    base: str
    pipeline: str
    folder: str
    texts: list[str]


class Task(Struct):
    """Its `status` is one of `OPEN`, or else final.

    A final one is that of its `run` when that was imported, or without a run, failed or cancelled.
    """

    number: int
    name: str
    status: str = "queued"
    run: str | None = None
    worker: str | None = None
    attempt: int = 1
    detail: str = ""


class Batch(Struct):
    """Its requests are in `commit`, and its runs land on `target`. Once it `is_over`, it has no ref."""

    id: str
    remote: str
    queue: str
    commit: str
    target: str | None
    tasks: list[Task]
    is_cancelled: bool = False
    is_over: bool = False

    def numbers(self, *statuses: str) -> set[int]:
        return {task.number for task in self.tasks if task.status in statuses}


class Batches:
    """One file for each, in the clone's git folder. Ids sort by age."""

    def __init__(self, clone: Clone) -> None:
        self._folder = Path(
            clone.text("rev-parse", "--path-format=absolute", "--git-common-dir"), "foundry/fleet"
        )

    def chosen(self, named: Sequence[str]) -> list[str]:
        """If none is named, those that are not over, or else the last."""
        ids = sorted(path.stem for path in self._folder.glob("*.json"))
        if unknown := set(named).difference(ids):
            raise UsageError(
                f"This clone has submitted no batch {min(unknown)!r}. See `foundry fleet status`."
            )
        return list(named) or [name for name in ids if not self.load(name).is_over] or ids[-1:]

    def load(self, name: str) -> Batch:
        path = self._folder / f"{name}.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=Batch)
        except msgspec.DecodeError as error:
            raise FoundryError(f"{path} cannot be read ({error}). Move it aside to go on.") from None

    def save(self, batch: Batch) -> None:
        draft = self._folder / "draft"
        draft.write_bytes(msgspec.json.encode(batch))
        draft.replace(self._folder / f"{batch.id}.json")

    def drop(self, batch: Batch) -> None:
        (self._folder / f"{batch.id}.json").unlink()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """For whoever changes one, since `collect` may run beside `run`."""
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(mode=0o700, exist_ok=True)
        with (self._folder / "lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
