"""Runs a real test command under a `Recorder`, as the proof does."""

import os
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from foundry.workspace.proof.results import Results
from foundry.workspace.proof.runners import Recorder
from tests.support.repos import GitRepo


@dataclass
class Recorded(Results):
    code: int = 0
    output: str = field(default="", repr=False)


@dataclass
class Checkout:
    """`private` holds the files, in `path`, and the recorders' folders."""

    private: Path
    env: dict[str, str]

    @property
    def path(self):
        return self.private / "the tree"

    def write(self, files):
        self.path.mkdir(exist_ok=True)
        GitRepo(self.path).write(files)
        return self

    def run(self, command, env=None):
        return subprocess.run(
            command,
            shell=True,
            cwd=self.path,
            env=env or self.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
        )

    def record(self, command, only=None, junit=None):
        recorder = Recorder(self.private / "results", self.path, junit)
        done = self.run(command, recorder.prepare(self.env, only))
        print(done.stdout)
        return Recorded(**vars(recorder.read()), code=done.returncode, output=done.stdout)


def environment(*programs):
    """The present one, with these folders first on PATH and without what this pytest run has set."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    return env | {"PATH": os.pathsep.join([*map(str, programs), env["PATH"]])}
