"""Runs that do everything a crash could spoil, and what must hold however they were cut.

The first has a forbidden write, an envelope correction, a feedback loop, a question, a commit through a hook,
and an automatic merge onto a base that has moved. The second has a group. The third takes three commands:
it pauses, gets a follow-up, and is repaired through a conflict.
"""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from foundry.events.phase import FeedbackSent, PhaseFinished
from foundry.events.run import BaseTakenIn, Merged, QuestionAnswered, QuestionAsked
from foundry.testing import Turn, envelope, provider_error, say, sneak, write
from tests.crashes.aftermath import Aftermath
from tests.support.driving import FOUNDRY

RUN = ("run", "Write the answer", "-p", "test", "--base", "origin/main")


def cut_at(point):
    return (sys.executable, "-P", Path(__file__).with_name("cut.py"), str(point))


class Scenario:
    # The length of the log varies by a few events.
    EVENTS = range(124, 135)
    MERGE = "auto"
    VERDICTS = {
        "build": ["success"] * 2,
        "test": ["fail", "success"],
        "approve": ["success"],
        "commit": ["success"],
    }

    def __init__(self, project):
        self.project, repo = project, project.repo
        self.history = project.history
        self.aftermath = Aftermath(project)
        # While this file exists, the notifier keeps the run's process alive, for a kill that comes late.
        self.linger = project.outside / "linger"

        repo.commit({"ci/deploy": "safe\n"}, "Protect")
        repo.git("remote", "add", "origin", ".")
        repo.git("fetch", "-q", "origin")
        repo.git("branch", "-q", "--set-upstream-to=origin/main")
        repo.commit({"other.txt": "moved\n"}, "Move the base")
        repo.write({".git/hooks/pre-commit": "#!/bin/sh\ntouch hook.log\n"})
        project.configure(
            f"merge = '{self.MERGE}'\nprotected = ['ci/']\nsetup = '{self.aftermath.keep_sessions}'\n"
            "[commands]\nlint = 'grep -x good answer.txt'\ntypes = 'true'\n"
            "test = 'touch report.txt; sleep 60 & grep -x good answer.txt'\n"
            f"[notify]\nneeds_input = false\ncommand = 'while test -e \"{self.linger}\"; do sleep 0.1; done'"
        )
        self.write_pipeline(project)

    def write_pipeline(self, project):
        project.pipeline(
            'name = "build"\nagent = "builder"\ngates = ["changes_made"]',
            'name = "test"\ncommand = "test"\nfeedback_to = "build"',
            'name = "approve"\nask = "Ship it?"',
            'name = "commit"\ncommit = "{{ build.commit_message }}"',
        )
        report = envelope(summary="done", commit_message="Add the answer")
        project.script(
            Turn(write("answer.txt", "bad\n"), sneak("echo unsafe > ci/deploy"), report, when="<request>"),
            Turn(write("answer.txt", "good\n"), report, when="later phase", repeat=True),
            Turn(say("Understood."), when="ci/deploy"),
            Turn(report, repeat=True),
        )

    def start(self, *arguments, command=FOUNDRY):
        return subprocess.Popen(
            [*command, *arguments],
            cwd=self.project.repo.path,
            env=os.environ | self.project.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )

    def start_cut_at(self, seq):
        return self.start(*RUN, command=cut_at(seq))

    def attend(self, process, until=lambda seq: False):
        """Plays the person who approves, until the process exits or the log is long enough."""
        answered = set()
        while process.poll() is None:
            records = self.history.events("last") if self.history.count() else []
            if until(len(records)):
                return
            # Through the inbox, since `answer` would wait for the run and miss what comes next.
            for question in {r.event.id for r in records if isinstance(r.event, QuestionAsked)} - answered:
                with self.history.repository.store.open_log() as log:
                    log.post(records[0].run, QuestionAnswered(question, approved=True))
                answered.add(question)
            time.sleep(0.01)

    def recover(self):
        """Checks what the crash left, then resumes as a user would, and checks the result."""
        self.aftermath.check_no_survivor()
        if not self.history.count():
            self.attend(self.start(*RUN))
        elif (status := self.history.summary().status) != "accepted":
            assert status == "failed"
            self.attend(self.start("resume", "last"))
        self.check_result()

    def check_result(self):
        repo, run = self.project.repo, self.history.summary()
        assert (run.status, run.merged) == ("accepted", True), run.outcome_detail
        assert repo.git("ls-files").split() == ["README.md", "answer.txt", "ci/deploy", "other.txt"]
        assert (repo.read("answer.txt"), repo.read("ci/deploy")) == ("good\n", "safe\n")
        assert repo.git("status", "--porcelain", "--untracked-files=no") == ""
        assert sorted(repo.git("log", "--format=%s", "origin/main..main").splitlines()) == [
            "Add the answer",
            f"Merge branch '{run.branch}' into main",
            "Move the base",
        ]

        finishes = [each for each in self.project.events(PhaseFinished) if not each.stopped]
        assert {
            e.phase: [f.status for f in finishes if f.phase == e.phase] for e in finishes
        } == self.VERDICTS
        assert len(self.project.events(FeedbackSent)) == len(self.project.events(Merged)) == 1
        assert len(self.project.events(QuestionAnswered)) == ("approve" in self.VERDICTS)
        self.aftermath.check_all()


class GroupScenario(Scenario):
    EVENTS = range(140, 153)
    VERDICTS = {
        "build": ["success"] * 2,
        "lint": ["fail", "success"],
        "types": ["success"] * 2,
        "style": ["success"] * 2,
        "safety": ["fail", "success"],
    }

    def write_pipeline(self, project):
        member = 'group = "checks"\nfeedback_to = "build"'
        project.pipeline(
            'name = "build"\nagent = "builder"',
            *(f'name = "{name}"\ncommand = "{name}"\n{member}' for name in ("lint", "types")),
            *(f'name = "{name}"\nagent = "reviewer"\n{member}' for name in ("style", "safety")),
        )
        report = envelope(commit_message="Add the answer")
        project.script(
            Turn(write("answer.txt", "good\n"), report, agent="builder", when="later phase", repeat=True),
            Turn(write("answer.txt", "bad\n"), report, agent="builder", repeat=True),
            Turn(envelope(approved=False), agent="reviewer/safety", when=r"\+bad", repeat=True),
            Turn(envelope(approved=True), repeat=True),
        )


class RepairScenario(Scenario):
    EVENTS = range(203, 216)
    MERGE = "ask"
    COMMANDS = {
        "run": RUN,
        "follow-up": ("resume", "last", "Also the notes"),
        "repair": ("merge", "last", "--repair"),
    }

    def write_pipeline(self, project):
        project.pipeline('name = "build"\nagent = "builder"', 'name = "test"\ncommand = "test"')
        limit = provider_error("429 Retry after 0.1s", "model_rate_limited")
        answer = (write("answer.txt", "good\n"), write("other.txt", "ours\n"))
        notes = (write("notes.txt", "notes\n"), envelope(commit_message="Add the notes"))
        project.script(
            Turn(write("other.txt", "both\n"), envelope(), when="These files conflict", repeat=True),
            Turn(*notes, when="Also the notes", repeat=True),
            Turn(*answer, limit, envelope(commit_message="Add the answer"), repeat=True),
        )

    def play(self, point=None, during=COMMANDS):
        """Whether one of the commands `during` was cut at `point`."""
        for name, arguments in self.COMMANDS.items():
            command = cut_at(point) if point and name in during else FOUNDRY
            if (code := self.start(*arguments, command=command).wait()) == -signal.SIGKILL:
                return True
            assert code == 0
        return False

    def recover(self):
        self.aftermath.check_no_survivor()
        foundry, summary = self.project.foundry, self.history.summary
        if (status := summary().status) != "accepted":
            assert status == "failed"
            foundry("resume", "last", exits=0)
        if not summary().follow_ups:
            foundry(*self.COMMANDS["follow-up"], exits=0)
        if not summary().merged:
            foundry(*self.COMMANDS["repair"], exits=0)
        elif not summary().worktree_removed:
            foundry("clean", exits=0)
        self.check_result()

    def check_result(self):
        repo, run = self.project.repo, self.history.summary()
        assert (run.status, run.merged, run.follow_ups) == ("accepted", True, ("Also the notes",))
        files = {"answer.txt": "good\n", "ci/deploy": "safe\n", "notes.txt": "notes\n", "other.txt": "both\n"}
        assert repo.git("ls-files").split() == ["README.md", *files]
        assert {name: repo.read(name) for name in files} == files
        assert repo.git("status", "--porcelain", "--untracked-files=no") == ""

        history = {
            "main": f"Merge branch 'main' into {run.branch}",
            "main^": "Add the notes",
            "main^^": "Add the answer",
            "main^2": "Move the base",
        }
        assert {commit: repo.git("log", "-1", "--format=%s", commit) for commit in history} == history
        assert repo.git("rev-list", "--count", "origin/main..main") == str(len(history))
        assert not re.search(r"^\+(<{7}|={7}|>{7})", repo.git("log", "--all", "-p", "-m"), re.M)

        assert [each.conflicts for each in self.project.events(BaseTakenIn)] == [("other.txt",)]
        assert len(self.project.events(Merged)) == 1
        self.aftermath.check_all()
