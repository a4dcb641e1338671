"""The base's test results, kept so that runs from one base run its suite once between them."""

import hashlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec

from foundry.events.store import Store
from foundry.events.values import Command
from foundry.workspace import untracked
from foundry.workspace.files import digest
from foundry.workspace.proof.results import Results

KEPT = 20
# These choose the tools and packages that the tests get.
_TELLING_VARIABLES = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH")


class Attempt(msgspec.Struct):
    """One run of the test command. Unless `set_up`, `command` is the one that failed before it."""

    command: Command
    exit_code: int | None
    excerpt: str
    output: str
    results: Results = msgspec.field(default_factory=Results)
    set_up: bool = True
    setup_ms: int = 0
    duration_ms: int = 0
    lack: str = ""

    @property
    def has_failures(self) -> bool:
        return any(result in ("failed", "absent") for result in self.results.tests.values())

    @property
    def broke(self) -> bool:
        """Whether it failed for some reason besides the tests that it reports as failed."""
        # A hooked runner keeps its failures out of the exit code. One that only leaves a report cannot.
        explained = "junit" in self.results.runners and self.exit_code is not None and self.has_failures
        return bool(self.results.fault) or (self.exit_code != 0 and not explained)

    @property
    def is_red(self) -> bool:
        return self.broke or self.has_failures


class Baseline:
    """One base's results under one configuration. Hold `lock_file` from looking for them to saving them."""

    def __init__(
        self, store: Store, configuration: object, environ: Mapping[str, str], copies: Iterable[Path]
    ):
        variables = [environ.get(name) for name in _TELLING_VARIABLES]
        files = [digest(file) for source in copies for file in _files(source)]
        self.key = hashlib.sha256(ascii((configuration, variables, files)).encode()).hexdigest()[:32]
        self._file = store.root / "baselines" / f"{self.key}.json"
        self.lock_file = self._file.with_suffix(".lock")

    def load(self) -> Attempt | None:
        try:
            return msgspec.json.decode(self._file.read_bytes(), type=Attempt)
        except (FileNotFoundError, msgspec.DecodeError):
            return None  # It is only a cache, so the suite is run again.

    def save(self, attempt: Attempt) -> None:
        """A suite that broke is not shared, since what it could not run would go unguarded in later runs."""
        if attempt.broke or attempt.lack:
            return
        draft = self._file.with_suffix(".new")
        draft.write_bytes(msgspec.json.encode(attempt))
        draft.replace(self._file)
        for old in sorted(self._file.parent.glob("*.json"), key=_modified)[:-KEPT]:
            old.unlink(missing_ok=True)

    def forget(self) -> None:
        self._file.unlink(missing_ok=True)


def _files(source: Path) -> list[Path]:
    paths = untracked.files_in(source.parent, [source.name + "/" * source.is_dir()])
    return sorted(file for path in paths if (file := source.parent / path).is_file())


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except FileNotFoundError:
        return 0  # Another run has just dropped it.
