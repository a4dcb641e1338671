"""Commands in a run's environment, without the run."""

import os
import shlex
import subprocess
import zipfile

from foundry.workspace.environment import run_environment


class Run:
    def __init__(self, repo, inherited=None, worktree=None, package=""):
        self.worktree = worktree or repo.path.parent / "work tree"
        self.private = repo.path / ".git/foundry/run"
        if not self.worktree.exists():
            repo.git("worktree", "add", "-q", "--detach", str(self.worktree))
        self.env = run_environment(
            {**os.environ, **(inherited or {})}, repo.path, self.worktree, self.private, package=package
        )

    def attempt(self, command):
        return subprocess.run(
            command, shell=True, cwd=self.worktree, env=self.env, capture_output=True, text=True
        )

    def output(self, command):
        done = self.attempt(command)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()


def write_wheel(folder, name, metadata=""):
    path, info = folder / f"{name}-2.0-py3-none-any.whl", f"{name}-2.0.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{name}.py", "print('new')\n")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 2.0\n{metadata}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return shlex.quote(str(path))
