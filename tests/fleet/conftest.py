"""A Temporal server, a bare remote, the clone that submits, and workers in clones of their own."""

import json
import os
from contextlib import ExitStack

import psutil
import pytest

from tests.fleet.install import TEMPORAL
from tests.fleet.server import Server
from tests.support.driving import Project
from tests.support.repos import GitRepo
from tests.support.tasks import make_library
from tests.support.waiting import wait_until


class Worker(Project):
    """Its output is in `log`. Every process that it starts inherits MACHINE."""

    def serve(self, *arguments):
        self.log = self.repo.path.with_suffix(".log")
        with self.log.open("w") as log:
            self.process = self.start("fleet", "worker", *arguments, stdout=log, stderr=log)
        wait_until(lambda: self.process.poll() is not None or "Taking tasks" in self.log.read_text())
        assert self.process.poll() is None, self.log.read_text()
        return self

    def processes(self):
        found = psutil.process_iter(["environ"])
        return [each for each in found if (each.info["environ"] or {}).get("MACHINE") == self.env["MACHINE"]]

    def requests(self):
        return [run.request for run in self.history.runs(None)]


class Fleet:
    def __init__(self, home, server, folder, cleanup):
        self.home, self.server, self._folder, self._cleanup = home, server, folder, cleanup
        self.remote, self.workers = GitRepo(folder / "remote.git"), []
        home.env["TEMPORAL_ADDRESS"] = server.address
        home.repo.git("init", "--quiet", "--bare", "--initial-branch=main", str(self.remote.path))
        home.repo.git("remote", "add", "origin", str(self.remote.path))
        self.publish()

    def publish(self):
        self.home.repo.git("add", "--all")
        self.home.repo.git("commit", "--quiet", "--message=Configure")
        self.home.repo.git("push", "--quiet", "--set-upstream", "origin", "main")

    def clone(self, **env):
        path = self._folder / f"worker{len(self.workers)}"
        self.remote.git("clone", "--quiet", "--no-local", ".", str(path))
        worker = self._cleanup.enter_context(Worker(GitRepo(path), self.home.outside))
        worker.env |= self.home.env | {"MACHINE": f"{path.name}-{self.server.port}"} | env
        self.workers.append(worker)
        return worker

    def worker(self, *arguments, **env):
        return self.clone(**env).serve(*arguments)

    def arguments(self, *names):
        requests = (word for name in names for word in ("-m", f"Add {name}"))
        return "fleet", "run", "--remote", "origin", "-p", "build-test", *requests

    def submit(self, *names):
        return self.home.foundry(*self.arguments(*names), "--detach", exits=0)

    def tasks(self, command="status"):
        [batch] = json.loads(self.home.foundry("fleet", command, "--json", exits=0).stdout)
        return batch["tasks"]

    def statuses(self, command="status"):
        return [task["status"] for task in self.tasks(command)]

    def collect_all(self):
        wait_until(lambda: not {"queued", "running"} & set(self.statuses("collect")), 150, every=1)
        return self.tasks()

    def refs(self):
        return self.remote.git("for-each-ref", "--format=%(refname)", "refs/foundry").split()


@pytest.fixture
def fleet(project, tmp_path, monkeypatch):
    if not TEMPORAL.exists():
        pytest.fail(f"{TEMPORAL} is missing. Run: python -m tests.fleet.install", pytrace=False)
    for name in [name for name in os.environ if name.startswith("TEMPORAL_")]:
        monkeypatch.delenv(name)
    with Server(tmp_path) as server, ExitStack() as cleanup:
        yield Fleet(make_library(project), server, tmp_path.resolve(), cleanup)
