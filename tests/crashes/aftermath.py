"""What no crash may leave behind, found without trusting the log."""

from contextlib import closing

import apsw
import psutil

from foundry.testing.sessions import read_session
from tests.support.waiting import wait_until

GRACE_S = 3


class Aftermath:
    def __init__(self, project):
        self.project = project
        # Every process of a run inherits this.
        project.env["CRASH_SCENARIO"] = str(project.outside)
        self.sessions = project.outside / "sessions"
        self.sessions.mkdir()
        # A `setup` command. The agent's own count of its spend would otherwise go with the worktree.
        self.keep_sessions = f'ln -sfn "{self.sessions}" "$FOUNDRY_SCRATCH/scripted-agent"'

    def processes(self):
        mark = self.project.env["CRASH_SCENARIO"]
        found = psutil.process_iter(["environ"])
        return [each for each in found if (each.info["environ"] or {}).get("CRASH_SCENARIO") == mark]

    def check_no_survivor(self):
        wait_until(lambda: not self.processes(), GRACE_S)

    def check_repository(self):
        repo = self.project.repo
        assert len(repo.git("worktree", "list").splitlines()) == 1
        assert repo.git("branch", "--list", "foundry/*") == ""
        with closing(apsw.Connection(str(self.project.history.repository.store.database))) as database:
            assert database.pragma("integrity_check") == "ok"
        self.check_no_survivor()

    def check_spend(self):
        billed = [each.tokens for each in map(read_session, self.sessions.glob("*.jsonl")) if each]
        counted = sum(run.usage.input_tokens for run in self.project.history.runs())
        assert counted == sum(tokens["inputTokens"] for tokens in billed)

    def check_all(self):
        self.check_repository()
        self.check_spend()
