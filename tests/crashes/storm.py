"""Features that are built while SIGKILL strikes again and again, the recoveries included.

Each feature is queued. Its builder bends a test, the proof catches that, and a group checks the repair. It
then gets a follow-up, and is merged. After each kill, the user types what the docs say.
"""

import contextlib
import json
import shlex
import sys
import time
from collections import Counter

import psutil

from foundry.events.phase import FeedbackSent
from foundry.events.run import Merged, RunOwned
from foundry.system.process import pids
from foundry.testing import Turn, envelope, write
from tests.crashes.aftermath import Aftermath
from tests.support.waiting import wait_until

FOLLOW_UP = "Also double it"
# A kill comes after up to this many further events, and up to this long after the last of them.
MOST_EVENTS, MOST_DELAY_S = 60, 0.1


def a_test(name, value):
    return (
        f"import unittest\n\n\nclass Test(unittest.TestCase):\n    def test_{name}(self):\n"
        f"        import {name}\n\n        self.assertEqual({name}.VALUE, {value})\n"
    )


def a_module(name, value):
    return {f"{name}.py": f"VALUE = {value}\n", f"test_{name}.py": a_test(name, value)}


def turns_for(feature):
    """The files that the builder writes, by what its prompt holds. The first match counts."""
    return {
        FOLLOW_UP: (a_module(f"double_{feature}", 2), f"Double {feature}"),
        "test_base": (a_module("base", 0) | a_module(feature, 1), f"Add {feature}"),
        "": (a_module("base", 99) | a_module(feature, 1), f"Add {feature}"),
    }


class Storm:
    def __init__(self, project, chance):
        self.project, self.history, self.chance = project, project.history, chance
        self.aftermath = Aftermath(project)
        # The kills, by the command and by the actor of the last event before each.
        self.sent = Counter()
        self.files, self.finished = a_module("base", 0), 0
        project.repo.commit(self.files | {".gitignore": ".foundry/\n__pycache__/\n"}, "Start")
        test = json.dumps(f"{shlex.quote(sys.executable)} -m unittest")
        project.configure(
            f"autonomy = 'high'\nsetup = '{self.aftermath.keep_sessions}'\n"
            f"[commands]\ntest = {test}\nlint = 'sleep 60 & true'"
        )
        project.pipeline(
            'name = "build"\nagent = "builder"',
            'name = "test"\ncommand = "test"\nfeedback_to = "build"',
            'name = "lint"\ncommand = "lint"\ngroup = "checks"',
            'name = "review"\nagent = "reviewer"\ngroup = "checks"',
        )

    def rage(self, kills):
        """Builds features until exactly `kills` have been sent, and finishes the last in peace."""
        while self.sent.total() < kills:
            feature = f"feature{self.finished}"
            self.script(turns_for(feature))
            while command := self.next_command(feature):
                if self.attend(self.project.start(*command), strikes=self.sent.total() < kills):
                    actor = self.history.events("last")[-1].actor if self.events() else "nobody"
                    self.sent[f"{command[0]}, {actor}"] += 1
            self.check(feature)
            self.finished += 1

    def script(self, turns):
        builds = (
            Turn(*map(write, files, files.values()), envelope(commit_message=message), when=when, repeat=True)
            for when, (files, message) in turns.items()
        )
        self.project.script(Turn(envelope(approved=True), agent="reviewer", repeat=True), *builds)

    def next_command(self, feature):
        if self.history.count() == self.finished:
            return "queue", "-m", f"Add {feature}", "-p", "test"
        run = self.history.summary()
        if run.status != "accepted":
            assert run.status == "queued" or run.cause == "crash", (run.status, run.outcome_detail)
            return ("resume", "last") if run.follow_ups else ("queue",)
        if not run.follow_ups:
            return "resume", "last", FOLLOW_UP
        if not run.merged:
            return "merge", "last"
        return None if run.worktree_removed else ("clean",)

    def attend(self, command, strikes):
        """Returns once nothing is running, with whether a kill was sent."""
        # Counting events first spreads the moments over the whole run, however busy the machine is.
        before = len(self.events())
        due = before + self.chance.randrange(MOST_EVENTS)
        wait_until(lambda: not self.at_work(command) or (strikes and len(self.events()) >= due), 300, 0.02)
        time.sleep(self.chance.uniform(0, MOST_DELAY_S))
        victim = self.at_work(command) if strikes else None
        try:
            if victim:
                victim.kill()
        except psutil.NoSuchProcess:
            victim = None
        _, errors = command.communicate()
        assert command.returncode == 0 or (victim and victim.pid == command.pid), errors
        if victim is command:
            # A `queue` that is killed may just have started the run's own process, which goes on.
            wait_until(lambda: not self.aftermath.processes(), 300, 0.1)
        self.aftermath.check_no_survivor()
        assert victim or len(self.events()) > before, f"{command.args[-2:]} did nothing"
        return victim is not None

    def events(self, kind=object):
        return self.project.events(kind) if self.history.count() > self.finished else []

    def at_work(self, command):
        """The process that drives the run, or else the command that is to start it."""
        # Looked at first, since the command exits only once the run's process is in the log.
        is_running = command.poll() is None
        with contextlib.suppress(psutil.NoSuchProcess):
            for owner in self.events(RunOwned)[-1:]:
                if pids.identity(owner.pid) == owner.identity:
                    return psutil.Process(owner.pid)
        return command if is_running else None

    def check(self, feature):
        repo, run = self.project.repo, self.history.summary()
        self.files |= a_module(feature, 1) | a_module(f"double_{feature}", 2)
        assert set(repo.git("ls-files", "*.py").split()) == self.files.keys()
        assert {name: repo.read(name) for name in self.files} == self.files
        assert repo.git("status", "--porcelain") == ""
        subjects = repo.git("log", "--format=%s", f"{run.base_commit}..main").splitlines()
        assert subjects == [f"Double {feature}", f"Add {feature}"]
        assert "2 new tests fail without this change" in self.project.foundry("show").stdout
        assert len(self.project.events(FeedbackSent)) == len(self.project.events(Merged)) == 1
        self.aftermath.check_repository()
