"""Driving the `foundry` command on a real repository, as a user would."""

import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import platformdirs

from foundry import History
from foundry.testing import Script, Transcript
from tests.support import fork_server
from tests.support.replaying import assert_runs_replay
from tests.support.waiting import wait_until

FOUNDRY = (sys.executable, "-P", "-m", "foundry")
EXITS = {"accepted": 0, "rejected": 1, "failed": 3, "unproven": 4, "killed": 130}


class Project:
    """`outside` is a scratch folder that is in neither the checkout nor a worktree, and that runs may write.

    On leaving, every run that the test made must replay from its export, and pass `--verify`.
    """

    def __init__(self, repo, outside):
        self.repo = repo
        self.outside = outside
        outside.mkdir(exist_ok=True)
        self.transcript = Transcript(outside / "transcript.jsonl")
        self.env = {"FOUNDRY_SCRIPT": str(outside / "script.json")}
        self._started = []
        # Finding a repository takes a git process, and tests poll.
        self._history_of = cache(History)
        self.command = FOUNDRY
        # A command that Foundry is started through.
        self.launcher = ()
        # Set by a test that damages the log on purpose.
        self.damaged = False
        # In the user's layer, so that a test's own configuration need not repeat it.
        users = platformdirs.user_config_path("foundry", ensure_exists=True) / "config.toml"
        users.write_text(f'harness = "scripted"\nwritable = ["{outside}"]\n[notify]\ndesktop = false\n')

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        for process in self._started:
            process.kill()
            process.communicate()
        if self.history.count(live=True):
            self.foundry("kill", "--all")
        if error is None and not self.damaged:
            assert_runs_replay(self.repo.path, self.outside)

    @property
    def history(self):
        return self._history_of(self.repo.path)

    def configure(self, toml):
        self.repo.write({".foundry/config.toml": toml})

    def agent(self, name, toml):
        self.repo.write({f".foundry/agents/{name}.toml": toml})

    def pipeline(self, *phases, name="test"):
        """Each phase is the TOML under one [[phase]]. `run` uses the pipeline called `test` by default."""
        self.repo.write({f".foundry/pipelines/{name}.toml": "".join(f"[[phase]]\n{p}\n" for p in phases)})

    def script(self, *turns, **options):
        script = Script(*turns, transcript=self.outside / "transcript.jsonl", **options)
        script.save(Path(self.env["FOUNDRY_SCRIPT"]))

    @property
    def environment(self):
        return os.environ | self.env

    def start(self, *arguments, cwd=None, **popen):
        """The command in the background, with its output piped."""
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            [*self.launcher, *self.command, *map(str, arguments)],
            cwd=cwd or self.repo.path,
            env=self.environment,
            text=True,
            **(pipes | popen),
        )
        self._started.append(process)
        return process

    def foundry(self, *arguments, cwd=None, input=None, exits=None):
        """The command, to its end. It is forked, unless the test changes how it starts."""
        is_usual = self.command == FOUNDRY and not self.launcher and input is None
        if is_usual and fork_server.can_run(self.environment):
            done = fork_server.run(list(map(str, arguments)), cwd or self.repo.path, self.environment)
        else:
            process = self.start(*arguments, cwd=cwd, stdin=subprocess.PIPE)
            output = process.communicate(input)
            self._started.remove(process)
            done = subprocess.CompletedProcess(arguments, process.returncode, *output)
        assert "Traceback (most recent call last):\n  File" not in done.stderr, done.stderr
        assert exits in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
        return done

    def json(self, *arguments, exits=0):
        return json.loads(self.foundry(*arguments, "--json", exits=exits).stdout)

    def run(self, *arguments, request="Do the job", pipeline="test", status="accepted"):
        """A whole run, which must end in `status`. Returns the `show --json` document."""
        return self.json("run", request, "-p", pipeline, *arguments, exits=EXITS[status])

    def events(self, kind=object, run="last"):
        return [record.event for record in self.history.events(run) if isinstance(record.event, kind)]

    def wait_for(self, kind, run="last", where=lambda event: True):
        """The first such event, once a run in the background has recorded it."""
        wait_until(self.history.count)
        return wait_until(lambda: next(filter(where, self.events(kind, run)), None))


def phase(document, name):
    return next(each for each in document["phases"] if each["name"] == name)
