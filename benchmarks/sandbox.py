"""A temporary HOME with a real repository, and the installed `foundry` command to run in it."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import platformdirs

from benchmarks.measure import require
from foundry import History
from foundry.testing import Script, Turn, envelope, read

FOUNDRY = Path(sys.executable).with_name("foundry")
STOPWATCH = Path(__file__).with_name("stopwatch.py")
SCOUT = 'name = "scout"\nagent = "scout"'
REQUEST = "Do the job"
EXITS = {"accepted": 0, "unproven": 4, "rejected": 1, "failed": 3}
# As it was before any sandbox replaced it.
USERS_ENVIRONMENT = dict(os.environ)


class Process(NamedTuple):
    seconds: float
    peak_mb: float
    stdout: str


class Sandbox:
    def __init__(self, home: Path) -> None:
        self.home = home
        self.repo = self.new_repo("repo")

    @property
    def history(self) -> History:
        return History(self.repo)

    def new_repo(self, name: str) -> Path:
        repo = self.home / name
        repo.mkdir()
        (repo / "README.md").write_text("# Sample\n")
        for arguments in (("init", "-b", "main"), ("add", "."), ("commit", "-m", "Begin")):
            self.process("git", *arguments, cwd=repo)
        return repo

    def write(self, path: str, text: str) -> None:
        (self.repo / path).parent.mkdir(parents=True, exist_ok=True)
        (self.repo / path).write_text(text)

    def pipeline(self, name: str, *phases: str) -> None:
        self.write(f".foundry/pipelines/{name}.toml", "".join(f"[[phase]]\n{each}\n" for each in phases))

    def script(self, *turns: Turn) -> None:
        Script(*turns).save(os.environ["FOUNDRY_SCRIPT"])

    def process(self, *command: str | Path, cwd: Path | None = None, exits: int = 0) -> Process:
        """A command from its start to its exit, which must be with that code. Its output is piped."""
        figures = self.home / "stopwatch"
        done = subprocess.run(
            [sys.executable, "-I", "-S", STOPWATCH, figures, *command],
            cwd=cwd or self.repo,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        words = " ".join(map(str, command))
        complaint = f"`{words}` exited with {done.returncode}\n{done.stdout}{done.stderr}"
        require(done.returncode == exits, complaint)
        seconds, peak = map(float, figures.read_text().split())
        return Process(seconds, peak / 1e6, done.stdout)

    def imports(self) -> Process:
        """The yardstick: what any program on Foundry's libraries pays before it does anything."""
        return self.process(sys.executable, "-c", "import trio, pykka, msgspec, apsw, psutil")

    def run(self, pipeline: str, *options: str, phases: int = 1) -> Process:
        """`foundry run`, which must add an accepted run with that many successful phases to the log."""
        before = self.history.count()
        process = self.process(FOUNDRY, "run", REQUEST, "-p", pipeline, *options)
        require(self.history.count() == before + 1, "the run is not in the log")
        summary = self.history.summary()
        passed = sum(phase.status == "success" for phase in summary.phases)
        require((summary.status, passed) == ("accepted", phases), f"{summary.status}, with {passed} phases")
        return process

    def run_tool_calls(self, calls: int) -> str:
        """The id of a new run, in which the scripted agent reads a file that many times."""
        self.pipeline("tools", SCOUT)
        self.script(Turn(*[read("README.md")] * calls, envelope()))
        self.run("tools")
        return self.history.find("last")

    @contextmanager
    def started(self, *arguments: str) -> Iterator[subprocess.Popen[bytes]]:
        """A `foundry` command in the background, for one that prints less than a pipe holds."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen([FOUNDRY, *arguments], cwd=self.repo, **pipes) as process:
            try:
                yield process
            finally:
                process.terminate()


@contextmanager
def sandbox() -> Iterator[Sandbox]:
    """Replaces this process's environment too, since some benchmarks call Foundry directly."""
    kept = {name: os.environ[name] for name in ("PATH", "TMPDIR") if name in os.environ}
    with tempfile.TemporaryDirectory(prefix="foundry-bench-") as folder:
        home = Path(folder).resolve()
        own = {
            "HOME": str(home),
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "FOUNDRY_SCRIPT": str(home / "script.json"),
        }
        with mock.patch.dict(os.environ, kept | own, clear=True):
            # A background gc would disturb the samples that follow it.
            git = "[user]\nname = Bench\nemail = bench@example.invalid\n[gc]\nauto = 0\n"
            (home / ".gitconfig").write_text(git)
            users = platformdirs.user_config_path("foundry", ensure_exists=True) / "config.toml"
            users.write_text('harness = "scripted"\n[notify]\ndesktop = false\n')
            yield Sandbox(home)


def no_ops(count: int) -> list[str]:
    return [f'name = "step{number}"\nrun = "true"' for number in range(count)]
